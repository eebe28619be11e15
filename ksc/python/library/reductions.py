"""Sums, extremes and statistics, which stand on `ufunc.reduce`."""

import numpy as np

from ksc.python.dispatch import overload


@overload(np.sum, np.ndarray.sum)
def sum_(a, axis=None, dtype=None, out=None, keepdims=False, initial=None, where=True):
    return np.add.reduce(a, axis, dtype, out, keepdims, initial, where)


@overload(np.prod, np.ndarray.prod)
def prod(a, axis=None, dtype=None, out=None, keepdims=False, initial=None, where=True):
    return np.multiply.reduce(a, axis, dtype, out, keepdims, initial, where)


@overload(np.max, np.amax, np.ndarray.max)
def max_(a, axis=None, out=None, keepdims=False, initial=None, where=True):
    return np.maximum.reduce(a, axis, None, out, keepdims, initial, where)


@overload(np.min, np.amin, np.ndarray.min)
def min_(a, axis=None, out=None, keepdims=False, initial=None, where=True):
    return np.minimum.reduce(a, axis, None, out, keepdims, initial, where)


@overload(np.any, np.ndarray.any)
def any_(a, axis=None, out=None, keepdims=False, *, where=True):
    return np.logical_or.reduce(a, axis, bool, out, keepdims, None, where)


@overload(np.all, np.ndarray.all)
def all_(a, axis=None, out=None, keepdims=False, *, where=True):
    return np.logical_and.reduce(a, axis, bool, out, keepdims, None, where)


@overload(np.mean, np.ndarray.mean)
def mean(a, axis=None, dtype=None, out=None, keepdims=False):
    if dtype is None and np.asarray(a).dtype.kind in "biu":
        dtype = float
    return np.true_divide(np.sum(a, axis, dtype, None, keepdims), np.size(a, axis), out=out)


@overload(np.var, np.ndarray.var)
def var(a, axis=None, dtype=None, out=None, ddof=0, keepdims=False):
    squares = np.sum(np.square(a - np.mean(a, axis, dtype, None, True)), axis, None, None, keepdims)
    return np.true_divide(squares, max(np.size(a, axis) - ddof, 0), out=out)


@overload(np.std, np.ndarray.std)
def std(a, axis=None, dtype=None, out=None, ddof=0, keepdims=False):
    return np.sqrt(np.var(a, axis, dtype, None, ddof, keepdims), out=out)
