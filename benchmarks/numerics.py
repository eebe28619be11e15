"""The numerical functions and their gradients, small and large, against jitted JAX."""

import argparse
import sys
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
from harness.isolation import keep_to_cores
from harness.report import number, table
from harness.timing import least_seconds


def tridiagonal(below, diagonal, above, b):
    """Each vector has an entry for each row."""
    bands = np.stack([np.roll(above, 1), diagonal, np.roll(below, -1)])
    return scipy.linalg.solve_banded((1, 1), bands, b, check_finite=False)


def jax_tridiagonal(below, diagonal, above, b):
    below, above = below.at[0].set(0), above.at[-1].set(0)
    return jax.lax.linalg.tridiagonal_solve(below, diagonal, above, b[:, None])


OURS = SimpleNamespace(np=np, linalg=scipy.linalg, special=scipy.special, tridiagonal=tridiagonal)
THEIRS = SimpleNamespace(
    np=jnp, linalg=jax.scipy.linalg, special=jax.scipy.special, tridiagonal=jax_tridiagonal
)


def matrices(*shape):
    a = np.random.default_rng(0).standard_normal(shape)
    return a @ np.swapaxes(a, -1, -2) / shape[-1] + np.eye(shape[-1])


def fractions(n):
    return np.random.default_rng(0).uniform(0.05, 0.95, n)


MATRICES = {
    "1000 of 4 × 4": partial(matrices, 1000, 4, 4),
    "300 × 300": partial(matrices, 300, 300),
}
MATRIX = {"4 × 4": partial(matrices, 4, 4), "300 × 300": partial(matrices, 300, 300)}
VECTORS = {"100": partial(fractions, 100), "100,000": partial(fractions, 100_000)}
SIGNALS = VECTORS | {"10,007": partial(fractions, 10_007)}  # a prime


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
        "qr": lambda a: xp.add(*xp.linalg.qr(a)) * a,
        "eigh": lambda a: xp.linalg.eigh(symmetric(a))[1] ** 2,
        "eigvalsh": lambda a: xp.linalg.eigvalsh(symmetric(a)),
        "svdvals": lambda a: xp.linalg.svd(a, compute_uv=False),
        "expm": lambda a: la.expm(-a),
    }
    on_a_matrix = {
        "lu": lambda a: la.lu(a)[2],
        "cho_solve": lambda a: la.cho_solve(la.cho_factor(symmetric(a)), a[0]),
        "svd": lambda a: xp.linalg.svd(a, full_matrices=False)[0] ** 2,
        "lstsq": lambda a: xp.linalg.lstsq(a[:, : len(a) // 2], a[-1], rcond=None)[0],
        "fft2": lambda a: xp.fft.fft2(a).real * a,
    }
    on_vectors = {
        "tridiagonal": lambda v: lib.tridiagonal(v, 2 + v, 1 - v, v),
        "sort": lambda v: xp.sort(v) * v,
        "searchsorted": lambda v: xp.searchsorted(xp.linspace(0.0, 1.0, len(v)), v) * v,
        "median": lambda v: xp.median(v),
        "quantile": lambda v: xp.quantile(v, xp.array([0.1, 0.5, 0.9])),
        "interp": lambda v: xp.interp(v, xp.linspace(0.0, 1.0, len(v)), v),
        "cumsum": lambda v: xp.cumsum(v),
        "cumprod": lambda v: xp.cumprod(1 + (v - 0.5) / 99),
        "convolve": lambda v: xp.convolve(v, v[:31]),
        "digamma": lambda v: special.digamma(5 * v),
        "betaln": lambda v: special.betaln(5 * v, 1 + v),
        "erfc": lambda v: special.erfc(5 * v),
        "erfinv": lambda v: special.erfinv(v),
        "log_ndtr": lambda v: special.log_ndtr(-5 * v),
        "xlogy": lambda v: special.xlogy(v, 1 - v),
        "gammainc": lambda v: special.gammainc(2.5, 5 * v),
        "betainc": lambda v: special.betainc(2.5, 4.0, v),
        "i0e": lambda v: special.i0e(12 * v),
    }
    on_signals = {
        "fft": lambda v: xp.fft.fft(v + 1j * v[::-1]).real * v,
        "rfft": lambda v: xp.fft.irfft(xp.fft.rfft(v) ** 2, len(v)),
    }
    groups = (
        (on_matrices, MATRICES),
        (on_a_matrix, MATRIX),
        (on_vectors, VECTORS),
        (on_signals, SIGNALS),
    )
    return {name: (squares(xp, f), sizes) for group, sizes in groups for name, f in group.items()}


def squares(xp, function):
    return lambda x: xp.sum(function(x) ** 2)


def race(title, ours, theirs, x):
    """Our time in microseconds, and how many times as long JAX takes."""
    held = jnp.asarray(x)
    if (gap := difference(np.asarray(ours(x)), np.asarray(theirs(held)))) > 1e-6:
        sys.exit(f"{title}: the results differ by {gap:.1e}")
    runs = lambda: ours(x), lambda: theirs(held).block_until_ready()
    own, rival = np.min([[least_seconds(run, 2, 0.02) for run in runs] for _ in range(4)], axis=0)
    return number(own * 1e6), number(rival / own)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default, all")
    parser.add_argument("--threads", type=int, default=1, help="and cores, for both tools")
    options = parser.parse_args()
    keep_to_cores(options.threads)
    jax.config.update("jax_enable_x64", True)

    rows = []
    for name in options.names or functions(OURS):
        (ours, sizes), (theirs, _) = functions(OURS)[name], functions(THEIRS)[name]
        ours = ksc.jit(ours, threads=options.threads)
        for size, make in sizes.items():
            value = race(name, ours, jax.jit(theirs), make())
            gradient = race(name, ksc.grad(ours), jax.jit(jax.grad(theirs)), make())
            rows.append([name, size, *value, *gradient])
    print(table(["function", "size", "value (µs)", "speed-up", "gradient (µs)", "speed-up"], rows))


if __name__ == "__main__":
    main()
