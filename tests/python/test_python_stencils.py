"""Rolls, slices of one place, and batches: spellings that are compiled in a way of their own."""

from itertools import product

import numpy as np
import pytest
from agreeing import agrees, slope_agrees

import ksc

RNG = np.random.default_rng(0)


def rolls(u):
    along_rows = np.roll(u, 1, 1) * np.roll(u, -4, 1) + 3 * np.roll(u, 5, 1)
    return along_rows + np.roll(u, (-1, 2), (0, 1)) * np.roll(u, 1) + np.roll(u, 0, 0)


@pytest.mark.parametrize("shape", list(product((0, 1, 2, 5), (0, 1, 3, 4, 5, 41))))
def test_a_roll_may_be_longer_than_its_axis(shape):
    u = RNG.normal(size=shape)
    agrees(rolls, u, backend="cpp")
    slope_agrees(rolls, u, backend="cpp")


def test_a_roll_is_a_copy():
    def f(u):
        v = np.roll(u, 1)
        u[0] = 9.0
        w = np.roll(v, -2)
        w[1] = 7.0
        u[:] = np.roll(u, 1) - v
        u += np.roll(u, 1)
        return u, v, w

    agrees(f, RNG.normal(size=40), backend="cpp")
    slope_agrees(f, RNG.normal(size=40), backend="cpp")


def test_so_is_a_roll_by_nothing():
    def f(u):
        for rolled in np.roll(u, ()), np.roll(u, (), ()), np.roll(u, 0):
            rolled += 1

    agrees(f, np.zeros(3))


def column_times(g, x, k):
    return g[:, k : k + 1] * x


def column_added(g, x, k):
    x += g[:, k : k + 1]


def column_contracted(g, x, k):
    return np.einsum("ij,ij->i", g[:, k : k + 1], x)


def column_grown(g, x, k):
    total = g[:, k : k + 1].copy()
    for _ in range(len(g)):
        total = total + x
    return total


@pytest.mark.parametrize("function", [column_times, column_added, column_contracted, column_grown])
def test_a_slice_of_at_most_one_place_broadcasts(function):
    for k, columns in product((0, 2, 3, -1, -2, -4), (4, 0, 1)):
        g, x = RNG.normal(size=(2, 3)), RNG.normal(size=(2, columns))
        agrees(lambda g, x, k: function(g, x, k), g, x, k)  # which has learnt from no other call
    slope_agrees(function, RNG.normal(size=(2, 3)), RNG.normal(size=(2, 4)), 1)


def test_a_computed_extent_of_one_broadcasts_in_einsum():
    def f(g, x, k):
        return np.einsum("ij,ij->i", g[:, :k], x)

    for k in 2, 3, 1:
        agrees(f, RNG.normal(size=(2, 3)), RNG.normal(size=(2, 3)), k)


def test_only_the_mask_of_a_sum_stretches():
    def f(a, mask):
        return np.sum(a, where=mask)

    assert agrees(f, np.ones((3, 4)), np.ones((3, 1), bool)) == 12
    assert isinstance(agrees(f, np.ones((3, 1)), np.ones((3, 4), bool)), ValueError)
    assert isinstance(agrees(f, np.ones(3), np.ones((1, 3), bool)), ValueError)


def batched(w, x):
    return np.sum(np.sin(x @ w))


@pytest.mark.parametrize("batch", [(0, 3), (3, 0), (2, 2), (41, 3), (3, 41)])
def test_the_leading_axes_of_a_batch_are_one_loop_over_samples(batch):
    w, x = RNG.normal(size=(33, 35)), RNG.normal(size=(*batch, 33))
    dw, dx = ksc.grad(ksc.jit(batched, threads=2), (0, 1))(w, x)
    d = np.cos(x @ w)
    np.testing.assert_allclose(dw, np.einsum("abi,abj->ij", x, d), atol=1e-11)
    np.testing.assert_allclose(dx, d @ w.T, atol=1e-11)


def blurred(w, x):
    rows, columns = len(x) - len(w) + 1, x.shape[1] - w.shape[1] + 1
    out = np.zeros((rows, columns))
    for i in range(len(w)):
        for j in range(w.shape[1]):
            out += w[i, j] * x[i : i + rows, j : j + columns]
    return out


@pytest.mark.parametrize("taps", [1, 3, 20, 21, 37])
def test_a_window_may_be_shorter_or_longer_than_its_travel(taps):
    slope_agrees(blurred, RNG.normal(size=(2, taps)), RNG.normal(size=(5, 40)), backend="cpp")
