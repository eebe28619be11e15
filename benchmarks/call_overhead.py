"""What it costs to call a small function, and to get to its first result. Compared with JAX.

A call's time is the least of many rounds, in which the contestants take turns. JAX is jitted, in
float64, given its own arrays and waited for. A first result is timed in fresh processes, from after
the imports to the end of the first call, and is the least of several.
"""

import os
import subprocess
import sys
import tempfile
import timeit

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
ROUNDS, CALLS, PROCESSES = 30, 2000, 5


def microseconds(own, theirs, args):
    their_args = jax.device_put(args)
    np.testing.assert_allclose(own(*args), theirs(*their_args), rtol=1e-12)
    names = {"own": own, "theirs": theirs, "args": args, "their_args": their_args}
    statements = "own(*args)", "theirs(*their_args).block_until_ready()"
    timers = [timeit.Timer(statement, globals=names) for statement in statements]
    rounds = [[timer.timeit(CALLS) for timer in timers] for _ in range(ROUNDS)]
    return np.min(rounds, axis=0) / CALLS * 1e6


def first_result_milliseconds(script, cache):
    environment = os.environ | {"KSC_CACHE_DIR": cache}
    return 1000 * float(subprocess.check_output([sys.executable, "-c", script], env=environment))


def main():
    jax.config.update("jax_enable_x64", True)
    m = ksc.loads(SOURCE)
    vectors = tuple(np.random.default_rng(0).normal(size=(3, 8)))
    calls = {
        "gradient of a scalar": (m.scalar, lambda x: x * jnp.sin(x), (0.5,)),
        "gradient with three arrays": (m.arrays, lambda w, x, y: ((w * x - y) ** 2).sum(), vectors),
    }
    rows = []
    for name, (own, theirs, args) in calls.items():
        times = microseconds(ksc.grad(own), jax.jit(jax.grad(theirs)), args)
        rows.append([name, *map(number, times)])
    print(table(["call", "ksc (µs)", "JAX (µs)"], rows), end="\n\n")

    scripts = {"ksc, empty cache": KSC_FIRST, "ksc, warm cache": KSC_FIRST, "JAX": JAX_FIRST}
    runs = []
    for _ in range(PROCESSES):
        with tempfile.TemporaryDirectory() as cache:
            runs.append([first_result_milliseconds(script, cache) for script in scripts.values()])
    rows = list(zip(scripts, map(number, np.min(runs, axis=0)), strict=True))
    print(table(["first result", "ms"], rows))


if __name__ == "__main__":
    main()
