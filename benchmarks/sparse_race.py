"""Sparse products, solves, Jacobians and Hessians, and roots, against jitted JAX."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.sparse import BCSR
from jax.experimental.sparse.linalg import spsolve as jax_spsolve
from scipy import sparse
from scipy.sparse.linalg import spsolve

import ksc
from harness.agreement import difference
from harness.isolation import keep_to_cores
from harness.report import number, table
from harness.timing import least_seconds

RNG = np.random.default_rng(0)


@dataclass(frozen=True)
class Race:
    name: str
    size: int
    ours: Callable[[], Any]
    theirs: Callable[[], Any]


def with_gradient(name, size, ours, theirs, args, threads) -> Iterator[Race]:
    """`ours` and `theirs` give a float, and are differentiated in their first argument."""
    compiled, on_device = ksc.jit(ours, threads=threads), jax.device_put(args)
    pairs = (compiled, jax.jit(theirs)), (ksc.grad(compiled), jax.jit(jax.grad(theirs)))
    for title, (f, g) in zip((name, f"{name}, gradient"), pairs, strict=True):
        yield Race(
            title, size, lambda f=f: f(*args), lambda g=g: jax.block_until_ready(g(*on_device))
        )


def matrices(side: int, threads: int) -> Iterator[Race]:
    """Laplace's operator on a square grid."""
    line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side))
    a, n = sparse.csr_array(sparse.kronsum(line, line)), side * side
    pattern, x = (a.indices.astype(np.int64), a.indptr.astype(np.int64)), RNG.normal(size=n)

    def product(values, indices, starts, x):
        return np.sum((sparse.csr_array((values, indices, starts), (len(x), len(x))) @ x) ** 2)

    def jax_product(values, indices, starts, x):
        return jnp.sum((BCSR((values, indices, starts), shape=(n, n)) @ x) ** 2)

    def solve(values, indices, starts, x):
        return np.sum(
            spsolve(sparse.csr_array((values, indices, starts), (len(x), len(x))), x) ** 2
        )

    def jax_solve(values, indices, starts, x):
        return jnp.sum(
            jax_spsolve(values, indices.astype(np.int32), starts.astype(np.int32), x) ** 2
        )

    yield from with_gradient("product", n, product, jax_product, (a.data, *pattern, x), threads)
    yield from with_gradient("solve", n, solve, jax_solve, (a.data, *pattern, x), threads)


def roots(n: int, threads: int) -> Iterator[Race]:
    """A fixed point, found by 40 steps. JAX solves for its derivative by GMRES."""

    def root(p):
        x = p
        for _ in range(40):
            x = p + 0.4 * np.tanh(np.roll(x, 1))
        return np.sum(ksc.implicit(lambda x: p + 0.4 * np.tanh(np.roll(x, 1)) - x, x) ** 2)

    def jax_root(p):
        def step(x):
            return p + 0.4 * jnp.tanh(jnp.roll(x, 1))

        def iterate(_, x):
            return jax.lax.fori_loop(0, 40, lambda _, x: step(x), x)

        def gmres(product, b):
            return jax.scipy.sparse.linalg.gmres(product, b, tol=1e-13, solve_method="incremental")[
                0
            ]

        def linear(product, b):
            return jax.lax.custom_linear_solve(product, b, gmres, gmres)

        return jnp.sum(jax.lax.custom_root(lambda x: step(x) - x, p, iterate, linear) ** 2)

    yield from with_gradient("root", n, root, jax_root, (RNG.normal(size=n),), threads)


def jacobians(n: int, threads: int) -> Iterator[Race]:
    """JAX has no sparse Jacobian, so it is told the pattern and a colouring with two colours."""

    def residuals(x, numpy=np):
        return numpy.concatenate([10 * (x[1:] - x[:-1] ** 2), numpy.sin(x)])

    x, colours = RNG.normal(size=n), jnp.eye(2)[np.arange(n) % 2].T
    indices = np.concatenate([np.arange(2 * n - 2) // 2 + np.arange(2 * n - 2) % 2, np.arange(n)])
    starts = np.concatenate([2 * np.arange(n), 2 * n - 1 + np.arange(n)])
    rows, on_device = np.repeat(np.arange(2 * n - 1), np.diff(starts)), jnp.asarray(x)
    places = jnp.asarray(indices % 2), jnp.asarray(rows)

    @jax.jit
    def values(x, colours, places):
        return jax.vmap(lambda v: jax.jvp(lambda x: residuals(x, jnp), (x,), (v,))[1])(colours)[
            places
        ]

    def coloured():
        return sparse.csr_array(
            (np.asarray(values(on_device, colours, places)), indices, starts)
        ).data

    jacobian = ksc.jacobian(ksc.jit(residuals, threads=threads), sparse=True)
    yield Race("Jacobian", n, lambda: jacobian(x).data, coloured)


def hessians(n: int, threads: int) -> Iterator[Race]:
    """This one is tridiagonal, so JAX is given three colours."""

    def energy(x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    x, pattern = RNG.normal(size=n), sparse.csr_array(sparse.diags([1.0] * 3, [-1, 0, 1], (n, n)))
    rows = np.repeat(np.arange(n), np.diff(pattern.indptr))
    given = jax.device_put((x, np.eye(3)[np.arange(n) % 3].T, (pattern.indices % 3, rows)))

    @jax.jit
    def values(x, colours, places):
        return jax.vmap(lambda v: jax.jvp(jax.grad(energy), (x,), (v,))[1])(colours)[places]

    def coloured():
        return sparse.csr_array((np.asarray(values(*given)), pattern.indices, pattern.indptr)).data

    hessian = ksc.hessian(ksc.jit(energy, threads=threads), sparse=True)
    yield Race("Hessian", n, lambda: hessian(x).data, coloured)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1, help="and cores, for both tools")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each row")
    options = parser.parse_args()
    keep_to_cores(options.threads)
    jax.config.update("jax_enable_x64", True)

    rows = []
    derivatives = (jacobians, (100, 300_000)), (hessians, (100, 300_000))
    for kind, sizes in (matrices, (8, 250)), (roots, (6, 100_000)), *derivatives:
        for race in (race for size in sizes for race in kind(size, options.threads)):
            if (gap := difference(np.asarray(race.ours()), np.asarray(race.theirs()))) > 1e-8:
                sys.exit(f"{race.name}: the results differ by {gap:.1e}")
            rounds, end = [], time.perf_counter() + options.seconds
            while len(rounds) < 3 or time.perf_counter() < end:
                rounds.append([least_seconds(run, 1, 0.02) for run in (race.ours, race.theirs)])
            ours, theirs = np.min(rounds, axis=0)
            times = 1e3 * ours, 1e3 * theirs, theirs / ours
            rows.append([race.name, f"{race.size:,}", *map(number, times)])
    print(table(["computation", "unknowns", "ksc (ms)", "JAX (ms)", "speed-up"], rows))


if __name__ == "__main__":
    main()
