"""The loops of programs/in_place.ks in Numba, their inputs, and one race between the two."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numba import njit

import ksc
from harness import PROGRAMS
from harness.timing import least_seconds, peak_megabytes

# Without NumPy's model, Numba would test every divisor for zero. It checks no index either way.
compiled = njit(error_model="numpy")


@compiled
def squares(a):
    return a.ravel() @ a.ravel()


@compiled
def eliminate(a, k):
    for i in range(k + 1, len(a)):
        factor = a[i, k] / a[k, k]
        a[i, k] = factor
        for j in range(k + 1, len(a)):
            a[i, j] -= factor * a[k, j]


@compiled
def lu(a):
    a = a.copy()
    for k in range(len(a)):
        eliminate(a, k)
    return squares(a)


@compiled
def lu_pivoted(a):
    a = a.copy()
    for k in range(len(a)):
        p = k + np.argmax(np.abs(a[k:, k]))
        for j in range(len(a)):
            a[k, j], a[p, j] = a[p, j], a[k, j]
        eliminate(a, k)
    return squares(a)


@compiled
def lu_doolittle(a):
    a = a.copy()
    for i in range(len(a)):
        for j in range(len(a)):
            total = 0.0
            for k in range(min(i, j)):
                total += a[i, k] * a[k, j]
            rest = a[i, j] - total
            a[i, j] = rest / a[j, j] if j < i else rest
    return squares(a)


@compiled
def edit_distance(a, b, gap):
    n, m = len(a), len(b)
    t = np.zeros((n + 1, m + 1))
    for i in range(n + 1):
        t[i, 0] = gap * i
    for j in range(m + 1):
        t[0, j] = gap * j
    for i in range(n):
        for j in range(m):
            d = a[i] - b[j]
            t[i + 1, j + 1] = min(min(t[i, j] + d * d, t[i, j + 1] + gap), t[i + 1, j] + gap)
    return t[n, m]


@compiled
def gauss_seidel(u, source, sweeps):
    u = u.copy()
    n, m = u.shape
    for _ in range(sweeps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                vertical, across = u[i - 1, j] + u[i + 1, j], u[i, j - 1] + u[i, j + 1]
                u[i, j] = 0.25 * (vertical + across + source[i, j])
    return squares(u)


@compiled
def deposit(x, y, charge, cells):
    grid = np.zeros((cells + 1, cells + 1))
    for p in range(len(x)):
        px, py = x[p] * cells, y[p] * cells
        i, j = int(px), int(py)
        fx, fy = px - i, py - j
        left, right = charge[p] * (1 - fx), charge[p] * fx
        grid[i, j] += left * (1 - fy)
        grid[i, j + 1] += left * fy
        grid[i + 1, j] += right * (1 - fy)
        grid[i + 1, j + 1] += right * fy
    return squares(grid)


def dominant(rng, n):
    return (rng.standard_normal((n, n)) + n * np.eye(n),)


INPUTS = {
    "lu": partial(dominant, n=1000),
    "lu_pivoted": lambda rng: (rng.standard_normal((1000, 1000)),),
    "lu_doolittle": partial(dominant, n=1000),
    "edit_distance": lambda rng: (rng.standard_normal(1000), rng.standard_normal(1000), 0.5),
    "gauss_seidel": lambda rng: (*rng.standard_normal((2, 300, 300)), 20),
    "deposit": lambda rng: (*rng.uniform(0.01, 0.99, (2, 10**6)), rng.standard_normal(10**6), 128),
}


@dataclass(frozen=True)
class Result:
    numba: float  # seconds
    function: float
    gradient: float
    megabytes: float  # by which the gradient raised the peak
    value_error: float
    slope_error: float  # against a central difference of Numba's function


def warm(name: str) -> tuple:
    """Compiles the gradient, which is with respect to every Float."""
    args = INPUTS[name](np.random.default_rng(0))
    ours = ksc.load(PROGRAMS / "in_place.ks", threads=1)[name]
    moving = tuple(k for k, arg in enumerate(args) if not isinstance(arg, int))
    gradient = ksc.grad(ours, wrt=moving)
    gradient(*(arg[(slice(3),) * arg.ndim] if np.ndim(arg) else arg for arg in args))
    return args, ours, moving, gradient


def race(name: str, rounds: int) -> Result:
    rng, theirs = np.random.default_rng(1), globals()[name]
    args, ours, moving, gradient = warm(name)
    before = peak_megabytes()
    slopes = gradient(*args)
    megabytes = peak_megabytes() - before

    direction = {k: rng.standard_normal(np.shape(args[k])) for k in moving}

    def moved(step: float) -> float:
        return theirs(*(x + step * direction[k] if k in moving else x for k, x in enumerate(args)))

    # A long step may change a pivot or a cell, and a short one drowns in a large value's rounding.
    differences = np.array([(moved(h) - moved(-h)) / (2 * h) for h in (1e-3, 1e-6, 1e-9)])
    slope = sum(np.sum(found * direction[k]) for k, found in zip(moving, slopes, strict=True))
    errors = ours(*args) / theirs(*args) - 1, np.abs(differences / slope - 1).min()

    runs = [partial(f, *args) for f in (theirs, ours, gradient)]
    times = [[least_seconds(run, 1, 0.1) for run in runs] for _ in range(rounds)]
    return Result(*np.min(times, axis=0), megabytes, *map(abs, errors))
