"""Matrix products, at sizes on either side of each tile, block and slice."""

from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ksc
from compiling import GRADIENT, statements
from ksc.loops.ir import Product

TEXT = Path(__file__).with_name("products.ks").read_text(encoding="utf-8")
FLAGS = False, True
rng = np.random.default_rng(0)


@cache
def module(dtype="float64"):
    return ksc.loads(TEXT, dtype=dtype, threads=2)


@cache
def gradient(name, dtype="float64"):
    return ksc.grad(module(dtype)[name])


def whole(a, b, transposed, strong=(False, False), dtype="float64"):
    """a bᵀ, from operands that are laid out as asked."""
    stored = [
        np.ascontiguousarray(x.T if t else x) for x, t in zip((a, b), transposed, strict=True)
    ]
    left, right = zip(stored, transposed, strong, strict=True)
    return module(dtype).whole(len(a), len(b), *left, *right)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_every_shape_and_layout_is_exact_on_whole_numbers(dtype):
    shapes = [*product((1, 2, 7, 41), (1, 3, 17, 33, 70), (0, 1, 9, 35))]
    shapes += (1, 600, 19), (1, 70, 2100), (45, 530, 270), (330, 330, 330), (2, 3, 9000)
    for (n, m, depth), transposed in product(shapes, product(FLAGS, repeat=2)):
        a, b = (rng.integers(-3, 4, (rows, depth)).astype(dtype) for rows in (n, m))
        assert np.array_equal(whole(a, b, transposed, dtype=dtype), a @ b.T), (n, m, depth)


@pytest.mark.parametrize(
    ("n", "m", "depth"), [(1, 9, 20), (9, 1, 20), (13, 40, 5), (330, 330, 330)]
)
def test_only_a_strong_zero_wins_against_an_infinity(n, m, depth):
    a, b = (
        rng.integers(1, 4, (n, depth)).astype(float),
        rng.integers(1, 4, (m, depth)).astype(float),
    )
    a[:, 2] = b[:, 3] = 0
    expected = a @ b.T
    b[-1, 2] = a[0, 3] = np.inf
    for transposed, strong in product(product(FLAGS, repeat=2), repeat=2):
        wanted = expected.copy()
        wanted[:, -1] *= 1 if strong[0] else np.nan
        wanted[0] *= 1 if strong[1] else np.nan
        np.testing.assert_array_equal(whole(a, b, transposed, strong), wanted)


def test_a_matrix_times_its_transpose():
    for n, transposed in product((383, 385, 601), FLAGS):
        a = rng.integers(-9, 9, (n, 200)).astype(float)
        stored = np.ascontiguousarray(a.T if transposed else a)
        np.testing.assert_array_equal(module().gram(stored, transposed), a @ a.T)


def test_a_vector_times_a_large_matrix():
    for n, m in (3, 70), (1000, 67), (37, 2100):
        x, a = (rng.integers(-9, 9, shape).astype(float) for shape in (n, (n, m)))
        np.testing.assert_array_equal(module().by_columns(x, a), x @ a)


def test_a_long_float32_product_keeps_its_digits():
    a = np.full((2, 3_000_000), 0.1, np.float32)
    for transposed in product(FLAGS, repeat=2):
        assert_allclose(whole(a, a, transposed, dtype="float32"), 30_000, rtol=2e-5)


@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-11), ("float32", 2e-4)])
def test_layers_for_each_sample(dtype, rtol):
    for samples, inputs, width in product((0, 1, 63, 130, 3000), (0, 3, 37), (1, 50)):
        w, v, x = (rng.normal(size=shape) for shape in ((width, inputs), (9, width), (20, inputs)))
        at = rng.integers(len(x), size=samples)
        h = np.tanh(x[at] @ w.T)
        dz = np.exp(h @ v.T) / np.exp(h @ v.T).sum(1, keepdims=True)
        da, dx = dz @ v * (1 - h * h), np.zeros_like(x)
        np.add.at(dx, at, da @ w)
        found = gradient("layers", dtype)((w, v, x), at)
        for got, expected in zip(found, (da.T @ x[at], dz.T @ h, dx), strict=True):
            assert_allclose(got, expected, 0, rtol * np.abs(expected).max(initial=1))


def test_a_recurrence():
    for steps, inputs, width in product((1, 64, 150), (2, 19), (5, 70)):
        w, u = rng.normal(0, width**-0.5, (width, width)), rng.normal(size=(width, inputs))
        x, hs = rng.normal(size=(steps, inputs)), [np.zeros(width)]
        for row in x:
            hs.append(np.tanh(w @ hs[-1] + u @ row))
        da, dh = np.empty((steps, width)), np.ones(width)
        for t in reversed(range(steps)):
            da[t] = dh * (1 - hs[t + 1] ** 2)
            dh = da[t] @ w
        expected = da.T @ np.array(hs[:-1]), da.T @ x, da @ u
        for got, wanted in zip(gradient("recurrent")((w, u, x)), expected, strict=True):
            assert_allclose(got, wanted, 1e-9, 1e-11)


def test_a_masked_row_spoils_no_gradient():
    for n, d in product((1, 33, 100), (3, 300)):
        w, x, weights = rng.normal(size=d), rng.normal(size=(n, d)), rng.normal(size=n)
        expected = (np.maximum(weights, 0) * np.cos(x @ w)) @ x
        x[weights <= 0, 1] = np.nan
        assert_allclose(gradient("regression")(w, x, weights), expected, 1e-10, 1e-12)


@pytest.mark.parametrize("side", [3, 20])
def test_a_batch_of_small_or_large_products(side):
    a, b = rng.normal(size=(2, 11, side, side))
    expected = np.cos(a @ b) @ b.transpose(0, 2, 1)
    assert_allclose(gradient("batched")(a, b), expected, 1e-10, 1e-12)


@pytest.mark.parametrize(
    ("name", "for_blocks", "for_one"),
    [("layers", 6, 0), ("recurrent", 4, 2), ("regression", 0, 2), ("batched", 2, 0)],
)
def test_the_products_are_found(name, for_blocks, for_one):
    found = statements(TEXT, name, GRADIENT, kind=Product)
    assert sorted(len(each.loops) for each in found) == [2] * for_one + [3] * for_blocks


@pytest.mark.parametrize(("name", "loops"), [("filtered", 4), ("earlier_rows", 3), ("solved", 3)])
def test_a_window_or_a_triangle_makes_a_product_and_two_more_in_reverse(name, loops):
    found = statements(TEXT, name, GRADIENT, kind=Product)
    assert sum(len(each.loops) == loops for each in found) == 3
