"""Convolutions, triangles and sums of outer products, on either side of each threshold."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import ksc
import ksc.cli

Vector = np.ndarray[tuple[int], np.dtype[np.float64]]
Matrix = np.ndarray[tuple[int, int], np.dtype[np.float64]]
rng = np.random.default_rng(0)


@cache
def gradient(function, threads=2):
    return ksc.grad(ksc.jit(function, threads=threads), (0, 1))


def assert_close(found, expected, rtol=1e-11):
    for got, wanted in zip(found, expected, strict=True):
        assert_allclose(got, wanted, 0, rtol * np.abs(wanted).max(initial=1))


# Convolutions


def by_pixels(w, x):
    _, _, height, width = w.shape
    total = 0.0
    for n in range(len(x)):
        for i in range(x.shape[2] - height + 1):
            for j in range(x.shape[3] - width + 1):
                for o in range(len(w)):
                    total += np.sin(np.sum(w[o] * x[n, :, i : i + height, j : j + width]))
    return total


def by_taps(w, x):
    outputs, channels, height, width = w.shape
    rows, columns = x.shape[2] - height + 1, x.shape[3] - width + 1
    out = np.zeros((len(x), outputs, rows, columns), x.dtype)
    for o in range(outputs):
        for c in range(channels):
            for i in range(height):
                for j in range(width):
                    out[:, o] += w[o, c, i, j] * x[:, c, i : i + rows, j : j + columns]
    return np.sum(np.sin(out))


def by_shifted_products(w, x):
    outputs, _, height, width = w.shape
    rows, columns = x.shape[2] - height + 1, x.shape[3] - width + 1
    out = np.zeros((len(x), outputs, rows, columns), x.dtype)
    for i in range(height):
        for j in range(width):
            out += np.einsum("oc,ncyx->noyx", w[:, :, i, j], x[:, :, i : i + rows, j : j + columns])
    return np.sum(np.sin(out))


def by_windows(w, x):
    windows = sliding_window_view(x, (3, 2), axis=(2, 3))
    return np.sum(np.sin(np.einsum("ocij,ncyxij->noyx", w, windows)))


def convolution_gradient(w, x):
    windows = sliding_window_view(x, w.shape[2:], axis=(2, 3))
    d, dx = np.cos(np.einsum("ocij,ncyxij->noyx", w, windows)), np.zeros_like(x)
    for i, j in np.ndindex(w.shape[2:]):
        part = np.einsum("oc,noyx->ncyx", w[:, :, i, j], d)
        dx[:, :, i : i + d.shape[2], j : j + d.shape[3]] += part
    return np.einsum("noyx,ncyxij->ocij", d, windows), dx


@pytest.mark.parametrize("function", [by_pixels, by_taps, by_shifted_products, by_windows])
@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-11), ("float32", 2e-4)])
def test_a_convolution(function, dtype, rtol):
    shapes = [*product((0, 2), (2, 7, 37), (0, 1, 5), (4, 21)), (2, 135, 45, 6), (3, 7, 2, 150)]
    for images, outputs, channels, width in shapes:
        w = rng.normal(0, 0.2, (outputs, channels, 3, 2))
        x = rng.normal(size=(images, channels, 7, width))
        found = gradient(function)(w.astype(dtype), x.astype(dtype))
        assert_close(found, convolution_gradient(w, x), rtol)


def crossed(a, b):
    return np.einsum("aibj,jcid->cabd", a, b)


def test_a_contraction_along_any_axes_is_exact_on_whole_numbers():
    compiled = ksc.jit(crossed, threads=2)
    for n, m, depth in product((1, 3, 13), (2, 12), (0, 3, 17)):
        a, b = (rng.integers(-3, 4, s) * 1.0 for s in ((n, depth, n, depth), (depth, m, depth, m)))
        np.testing.assert_array_equal(compiled(a, b), crossed(a, b))


def test_a_long_float32_contraction_keeps_its_digits():
    a = np.full((3, 700, 2, 700), 0.1, np.float32)
    assert_allclose(ksc.jit(crossed)(a, a.transpose(1, 0, 3, 2).copy()), 4900, rtol=2e-5)


def negated_matrix(w, x):
    return np.sum(np.sin(-x @ w)) + np.sum(np.sin(-x @ -w[:, 0]))


def test_a_matrix_may_be_negated():
    for n, m in (3, 2), (70, 45):
        w, x = rng.normal(0, 0.2, (m, 9)), rng.normal(size=(n, m))
        d = -np.cos(x @ w)
        d[:, 0] += np.cos(x @ w[:, 0])
        assert_close(gradient(negated_matrix)(w, x), (x.T @ d, d @ w.T))


# Triangles


def solved_by_samples(lower, b):
    total = 0.0
    for row in b:
        x = np.zeros(len(row))
        for i in range(len(row)):
            x[i] = (row[i] - lower[i, :i] @ x[:i]) / lower[i, i]
        total += x @ x
    return total


def solved_by_rows(lower, b):
    x = b.T.copy()
    for i in range(len(lower)):
        x[i] = (x[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return np.sum(x**2)


@pytest.mark.parametrize("function", [solved_by_samples, solved_by_rows])
def test_a_triangular_solve_reads_only_its_triangle(function):
    for n, samples in product((0, 5, 64, 84, 131), (1, 9, 70)):
        lower, b = np.tril(rng.normal(0, 0.05, (n, n))) + np.eye(n), rng.normal(size=(samples, n))
        x = np.linalg.solve(lower, b.T)
        db = np.linalg.solve(lower.T, 2 * x)
        lower[np.triu_indices(n, 1)] = np.nan
        assert_close(gradient(function)(lower, b), (-np.tril(db @ x.T), db.T))


def with_earlier(q, k):
    total = 0.0
    for i in range(len(q)):
        total += np.sum(np.sin(k[: i + 1] @ q[i]))
    return total


def with_later(q, k):
    total = 0.0
    for i in range(len(q)):
        total += np.sum(np.sin(k[i + 1 :] @ q[i]))
    return total


@pytest.mark.parametrize(
    ("function", "keeps"), [(with_earlier, np.greater_equal), (with_later, np.less)]
)
def test_each_sample_takes_its_own_rows(function, keeps):
    for n, rows, depth in product((3, 64, 150), (0, 40, 150, 200), (1, 19)):
        q, k = rng.normal(size=(n, depth)), rng.normal(size=(rows, depth))
        d = np.cos(q @ k.T) * keeps.outer(np.arange(n), np.arange(rows))
        assert_close(gradient(function)(q, k), (d @ k, d.T @ q))


def from_column(lower, b, first):
    x = b.copy()
    for i in range(len(lower)):
        x[:, i] = b[:, first:i] @ lower[i, first:i] + b[:, i // 2 : i] @ lower[i, i // 2 : i]
    return x


def test_a_block_whose_rows_have_no_column_in_common():
    compiled = ksc.jit(from_column)
    for n, first in product((64, 97), (1, 3, 70)):
        lower, b = (rng.integers(-3, 4, (rows, n)) * 1.0 for rows in (n, 9))
        np.testing.assert_array_equal(compiled(lower, b, first), from_column(lower, b, first))


def overrunning(q, k):
    total = 0.0
    for i in range(len(q)):
        for j in range(i):
            total += np.sin(q[i] @ k[j])
    return total


def test_a_triangle_that_leaves_its_matrix_is_an_error():
    with pytest.raises(IndexError, match="out of"):
        gradient(overrunning)(np.ones((200, 9)), np.ones((70, 9)))


# Sums


def normal_equations(a, x):
    return np.sum(np.sin((a @ x) @ a))


def test_a_matrix_that_multiplies_two_vectors():
    for n, m in product((0, 3, 300), (0, 5, 300)):
        a, x = rng.normal(0, 0.1, (n, m)), rng.normal(size=m)
        d = np.cos(a @ x @ a)
        expected = np.outer(a @ x, d) + np.outer(a @ d, x), a @ d @ a
        assert_close(gradient(normal_equations)(a, x), expected)


def roughness(u, weights):
    return np.sum(weights * (u[2:] - 2 * u[1:-1] + u[:-2]) ** 2)


def test_threads_meet_at_the_seams_of_a_stencil():
    for shape, threads in product([(3, 4), (7, 90_000), (1001, 301)], (2, 5)):
        u, weights = rng.integers(-9, 9, shape) * 1.0, np.ones((shape[0] - 2, shape[1]))
        bend = np.diff(u, 2, axis=0)
        du = np.diff(np.pad(2 * bend, ((2, 2), (0, 0))), 2, axis=0)
        assert_close(gradient(roughness, threads)(u, weights), (du, bend**2), 0)


def added_up(rows: Matrix, start: Vector):
    total, other = start.copy(), start
    for row in rows:
        for weight in row:
            total += weight * row
        other = other - row
    return total, other


def test_arrays_that_a_loop_adds_up_are_sums_and_so_get_the_threads(capfd):
    ksc.cli.main(["explain", __file__, "added_up"])
    assert "each step needs" not in (text := capfd.readouterr().out) and "vectorised: " in text
    compiled = ksc.jit(added_up, threads=2)
    for n, m in (0, 3), (4, 0), (3000, 40):
        rows, start = rng.integers(-9, 9, (n, m)) * 1.0, np.arange(m) * 1.0
        assert_close(compiled(rows, start), added_up(rows, start), 0)
    with pytest.raises(ValueError, match="broadcast"):
        compiled(np.ones((2, 3)), np.ones(4))
