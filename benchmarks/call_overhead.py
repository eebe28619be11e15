"""What it costs to call a small function, and to get to its first result. Compared with JAX.

A call's time is the least of many rounds, in which the contestants take turns. JAX is jitted, in
float64, given its own arrays and waited for. A first result is timed in fresh processes, from after
the imports to the end of the first call, and is the least of several.

The Python front end runs in every process. So with a warm cache, the first call of a long function
takes all that the front end adds, its own imports included, and little else.
"""

import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import ksc
from harness.report import number, table

SOURCE = """
(def scalar Float (x : Float) (mul x (sin x)))
(def arrays Float ((w : Vec Float) (x : Vec Float) (y : Vec Float))
  (sumbuild (size w) (lam (i : Integer)
    (let (e (sub (mul (index i w) (index i x)) (index i y))) (mul e e)))))
"""
FIRST_RESULT = """
import time, numpy, {library}
{setup}
x = numpy.ones(8)
start = time.perf_counter()
{call}
print(time.perf_counter() - start)
"""
KSC_FIRST = FIRST_RESULT.format(
    library="ksc", setup="", call=f"ksc.grad(ksc.loads({SOURCE!r}).arrays)(x, x, x)"
)
JAX_FIRST = FIRST_RESULT.format(
    library="jax",
    setup="jax.config.update('jax_enable_x64', True)",
    call="jax.jit(jax.grad(lambda w, x, y: ((w * x - y) ** 2).sum()))(x, x, x).block_until_ready()",
)
STAGE = """
    for i in range(1, n - 1):
        flux = rate[i] * (u[i + 1] - 2 * u[i] + u[i - 1])
        if flux > {k}.5:
            flux = np.sqrt(flux)
        v[i] = u[i] + 0.1 * flux
    u[1:-1] = 0.5 * (v[2:] + v[:-2]) - np.tanh(v[1:-1]) / {k}.25
    peak = np.max(np.abs(u))
    weights = np.exp(-rate * u**2)
    total += weights @ u / (1 + peak)
    u *= 1 - 0.01 * weights.mean()"""
LONG_FUNCTION = f"""
def simulate(u, rate):
    n, u, v, total = len(u), u.copy(), np.zeros_like(u), 0.0
{"".join(STAGE.format(k=k) for k in range(20))}
    return total
"""
LONG_FIRST = FIRST_RESULT.format(
    library="ksc", setup=f"np = numpy\n{LONG_FUNCTION}", call="ksc.jit(simulate)(x, x)"
)
ROUNDS, CALLS, PROCESSES = 30, 2000, 5


def squared_error(w, x):
    return ((w - x) ** 2).sum()


def microseconds(own, theirs, args):
    their_args = jax.device_put(args)
    np.testing.assert_allclose(own(*args), theirs(*their_args), rtol=1e-12)
    names = {"own": own, "theirs": theirs, "args": args, "their_args": their_args}
    statements = "own(*args)", "theirs(*their_args).block_until_ready()"
    timers = [timeit.Timer(statement, globals=names) for statement in statements]
    rounds = [[timer.timeit(CALLS) for timer in timers] for _ in range(ROUNDS)]
    return np.min(rounds, axis=0) / CALLS * 1e6


def first_result_milliseconds(script, folder):
    environment = os.environ | {"KSC_CACHE_DIR": str(Path(folder) / "cache")}
    path = Path(folder) / "first.py"  # a Python function needs a file
    path.write_text(script)
    return 1000 * float(subprocess.check_output([sys.executable, path], env=environment))


def main():
    jax.config.update("jax_enable_x64", True)
    m = ksc.loads(SOURCE)
    vectors = tuple(np.random.default_rng(0).normal(size=(3, 8)))
    calls = {
        "gradient of a scalar": (m.scalar, lambda x: x * jnp.sin(x), (0.5,)),
        "gradient with three arrays": (m.arrays, lambda w, x, y: ((w * x - y) ** 2).sum(), vectors),
        "gradient of Python, with two arrays": (squared_error, squared_error, vectors[:2]),
    }
    rows = []
    for name, (own, theirs, args) in calls.items():
        times = microseconds(ksc.grad(own), jax.jit(jax.grad(theirs)), args)
        rows.append([name, *map(number, times)])
    times = microseconds(ksc.jit(squared_error), jax.jit(squared_error), vectors[:2])
    rows.append(["value of Python, with two arrays", *map(number, times)])
    print(table(["call", "ksc (µs)", "JAX (µs)"], rows), end="\n\n")

    scripts = {"ksc, empty cache": KSC_FIRST, "ksc, warm cache": KSC_FIRST, "JAX": JAX_FIRST}
    scripts |= {f"200 lines of Python, {state} cache": LONG_FIRST for state in ("empty", "warm")}
    runs = []
    for _ in range(PROCESSES):
        with tempfile.TemporaryDirectory() as folder:
            runs.append([first_result_milliseconds(script, folder) for script in scripts.values()])
    rows = list(zip(scripts, map(number, np.min(runs, axis=0)), strict=True))
    print(table(["first result", "ms"], rows))


if __name__ == "__main__":
    main()
