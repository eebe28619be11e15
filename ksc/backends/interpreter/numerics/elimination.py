"""Triangular solves, and the Cholesky and LU factors. As in C++, some zeros win over a NaN."""

from __future__ import annotations

import numpy as np

from ksc.backends.leaves import Array


def _over(d: Array, x: Array) -> Array:
    return np.where((d == 0) | np.isinf(x), 0, d / x)


def substituted(t: Array, b: Array, lower: bool, transposed: bool, strong: bool) -> Array:
    t, x, n = t.T if transposed else t, b.copy(), len(b)
    for i in range(n) if lower != transposed else reversed(range(n)):
        known = slice(i) if lower != transposed else slice(i + 1, n)
        weights, rows = t[i, known, None], x[known]
        terms = np.where(strong & ((weights == 0) | (rows == 0)), 0, weights * rows)
        rest = x[i] - terms.sum(0)
        x[i] = _over(rest, t[i, i]) if strong else rest / t[i, i]
    return x


def cholesky(a: Array) -> Array:
    factor = np.zeros_like(a)
    for j in range(len(a)):
        rest = a[j:, j] - (factor[j:, :j] * factor[j, :j]).sum(1)
        factor[j:, j] = _over(rest, np.sqrt(rest[0]))
    return factor


def eliminated(a: Array) -> Array:
    n, m = a.shape
    f = np.zeros((n + 1, m + 1), a.dtype)
    f[:n, :m], f[:, m] = a, [*range(n), 1]
    for k in range(min(n, m)):
        if (best := k + int(np.argmax(abs(f[k:n, k])))) != k:
            f[[k, best]], f[n, m] = f[[best, k]], -f[n, m]
        f[k + 1 : n, k] = _over(f[k + 1 : n, k], f[k, k])
        f[k + 1 : n, k + 1 : m] -= np.outer(f[k + 1 : n, k], f[k, k + 1 : m])
    return f


def solved(_: Array, factors: Array, b: Array, transposed: bool, strong: bool) -> Array:
    upper, order = factors[:-1, :-1], factors[:-1, -1].astype(int)
    lower = np.where(np.eye(len(b)), 1, upper)
    if not transposed:
        half = substituted(lower, b[order], True, False, strong)
        return substituted(upper, half, False, False, strong)
    half = substituted(upper, b, False, True, strong)
    return substituted(lower, half, True, True, strong)[np.argsort(order)]
