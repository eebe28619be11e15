"""Inner loops that compute the same costly numbers in each step of an outer loop."""

import math
from itertools import product

import numpy as np
import pytest
from agreeing import agrees, jit, slope_agrees

import ksc

RNG = np.random.default_rng(0)


def mixture(x, mean, log_scale):
    total = 0.0
    for i in range(len(x)):
        for k in range(len(mean)):
            square = 0.0
            for d in range(1, x.shape[1]):
                square += ((x[i, d] - mean[k, d]) / math.exp(log_scale[k, d - 1])) ** 2
            total += math.exp(-square) * math.cos(mean[k, 0])
    return total


@pytest.mark.parametrize(("n", "k", "d"), list(product((0, 1, 21), (0, 1, 9), (1, 2, 11))))
def test_a_table_has_an_axis_for_each_inner_loop(n, k, d):
    args = RNG.normal(size=(n, d)), RNG.normal(size=(k, d)), RNG.normal(size=(k + 1, d + 2))
    agrees(mixture, *args, backend="cpp")
    slope_agrees(mixture, *args, backend="cpp")


def weighted(x, w, count):
    total = 0.0
    for i in range(len(x)):
        for j in range(count):
            assert w[j] > 0
            total += math.sin(x[i] * math.log(w[j]))
    return total


@pytest.mark.parametrize("backend", ["interpreter", "cpp"])
@pytest.mark.parametrize(("w", "count"), [([1.0, 2.0], 3), ([1.0], 10**15), ([1.0, -2.0], 2)])
def test_a_table_fails_only_if_its_loop_runs(backend, w, count):
    assert agrees(weighted, np.empty(0), np.array(w), count, backend=backend) == 0
    assert isinstance(agrees(weighted, np.ones(2), np.array(w), count, backend=backend), Exception)


def test_an_array_that_the_outer_loop_writes_is_read_afresh():
    def f(x, w):
        total = 0.0
        for i in range(len(x)):
            for j in range(len(w)):
                total += x[i] * math.sin(w[j])
            w[i % len(w)] += total
        return total

    agrees(f, RNG.normal(size=7), RNG.normal(size=6), backend="cpp")


def test_a_masked_entry_of_a_table_has_no_derivative():
    def f(w, x):
        total = 0.0
        for i in range(len(x)):
            for j in range(len(w)):
                root = np.sqrt(w[j])
                total += np.where(x[i] < w[j], x[i] * root, 0.0)
        return total

    slope = ksc.grad(jit(f, "cpp"))(np.array([0.0, 4.0, -1.0]), np.array([1.0, 3.0]))
    np.testing.assert_array_equal(slope, [0.0, 1.0, 0.0])


def shifted(x, w, row, start, count):
    total = 0.0
    for i in range(len(x)):
        for j, element in enumerate(w[0, start:]):
            total += math.sin(x[i] * math.exp(element) / w[row, 0] + j)
        for j in range(count):
            total += math.sin(x[i] * math.exp(w[row, j + 1]))
    return total


@pytest.mark.parametrize(("row", "start", "count"), list(product((0, 2), (0, 2, 9), (0, 5, 6))))
def test_a_table_stops_where_its_array_does(row, start, count):
    agrees(shifted, RNG.normal(size=3), RNG.normal(size=(2, 6)), row, start, count, backend="cpp")


def test_a_test_still_comes_before_what_it_guards():
    def too_long(x, w, count):
        total = 0.0
        for i in range(len(x)):
            if i + count > len(w):
                raise ValueError("too long")
            for j in range(count):
                total += x[i] * math.exp(w[j])
        return total

    def endless(x, w):
        total = 0.0
        for i in range(len(x)):
            for j in range(len(w)):
                assert w[j] > x[i]
                v = w[j]
                while v < 1.0:
                    v *= 2
                total += math.sin(x[i] * v)
        return total

    assert isinstance(agrees(too_long, np.ones(2), np.ones(3), 4, backend="cpp"), ValueError)
    assert isinstance(agrees(endless, np.full(2, 0.1), np.array([0.3, 0.0])), AssertionError)


def test_an_index_is_checked_where_it_is_used():
    def before_a_test(x, w, count):
        total = 0.0
        for i in range(len(x)):
            for j in range(count):
                a = w[j]
                if j >= len(w):
                    raise ValueError("too late")
                total += math.sin(x[i] * math.exp(a))
        return total

    def before_an_empty_loop(x, w, s):
        total = 0.0
        for i in range(len(x)):
            for j in range(len(s)):
                a = w[j]
                for k in range(s.shape[1]):
                    total += math.sin(x[i] * math.exp(a * s[j, k]))
        return total

    x = np.ones(2)
    assert isinstance(agrees(before_a_test, x, x, 4), IndexError)
    assert isinstance(agrees(before_an_empty_loop, x, x, np.ones((3, 0))), IndexError)
