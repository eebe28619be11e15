"""The numerical functions and their gradients, small and large, against jitted JAX."""

import argparse
import sys
import time
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import jax.scipy
import numpy as np
import scipy.linalg
import scipy.special

import ksc
from harness.agreement import difference
from harness.report import number, table

OURS = SimpleNamespace(np=np, linalg=scipy.linalg, special=scipy.special)
THEIRS = SimpleNamespace(np=jnp, linalg=jax.scipy.linalg, special=jax.scipy.special)


def matrices(*shape):
    a = np.random.default_rng(0).standard_normal(shape)
    return a @ np.swapaxes(a, -1, -2) / shape[-1] + np.eye(shape[-1])


def fractions(n):
    return np.random.default_rng(0).uniform(0.05, 0.95, n)


MATRICES = {
    "1000 of 4 × 4": partial(matrices, 1000, 4, 4),
    "300 × 300": partial(matrices, 300, 300),
}
VECTORS = {"100": partial(fractions, 100), "100,000": partial(fractions, 100_000)}


def functions(lib):
    xp, la, special = lib.np, lib.linalg, lib.special

    def symmetric(a):
        return a + xp.swapaxes(a, -1, -2)

    on_matrices = {
        "solve": lambda a: xp.linalg.solve(a, a[..., :1] ** 2),
        "inv": lambda a: xp.linalg.inv(a),
        "slogdet": lambda a: xp.linalg.slogdet(a)[1],
        "det": lambda a: xp.linalg.det(a / 2),
        "cholesky": lambda a: xp.linalg.cholesky(symmetric(a)),
        "qr": lambda a: xp.linalg.qr(a)[1],
        "eigh": lambda a: xp.linalg.eigh(symmetric(a))[1] ** 2,
        "svdvals": lambda a: xp.linalg.svd(a, compute_uv=False),
        "expm": lambda a: la.expm(-a),
    }
    on_vectors = {
        "sort": lambda v: xp.sort(v) * v,
        "median": lambda v: xp.median(v),
        "interp": lambda v: xp.interp(v, xp.linspace(0.0, 1.0, len(v)), v),
        "cumsum": lambda v: xp.cumsum(v),
        "convolve": lambda v: xp.convolve(v, v[:31]),
        "rfft": lambda v: xp.fft.irfft(xp.fft.rfft(v) ** 2),
        "log_ndtr": lambda v: special.log_ndtr(-5 * v),
        "gammainc": lambda v: special.gammainc(2.5, 5 * v),
    }
    groups = (on_matrices, MATRICES), (on_vectors, VECTORS)
    return {name: (squares(xp, f), sizes) for group, sizes in groups for name, f in group.items()}


def squares(xp, function):
    return lambda x: xp.sum(function(x) ** 2)


def seconds(call):
    """The least of the calls in a fifth of a second."""
    times = []
    while len(times) < 3 or sum(times) < 0.2:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def race(title, ours, theirs, x):
    """Our time in microseconds, and how many times as long JAX takes."""
    held = jnp.asarray(x)
    if (gap := difference(np.asarray(ours(x)), np.asarray(theirs(held)))) > 1e-6:
        sys.exit(f"{title}: the results differ by {gap:.1e}")
    taken = seconds(lambda: ours(x))
    return number(taken * 1e6), number(seconds(lambda: theirs(held).block_until_ready()) / taken)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default, all")
    names = parser.parse_args().names or functions(OURS)
    jax.config.update("jax_enable_x64", True)

    rows = []
    for name in names:
        (ours, sizes), (theirs, _) = functions(OURS)[name], functions(THEIRS)[name]
        for size, make in sizes.items():
            value = race(name, ksc.jit(ours), jax.jit(theirs), make())
            gradient = race(name, ksc.grad(ours), jax.jit(jax.grad(theirs)), make())
            rows.append([name, size, *value, *gradient])
    print(table(["function", "size", "value (µs)", "speed-up", "gradient (µs)", "speed-up"], rows))


if __name__ == "__main__":
    main()
