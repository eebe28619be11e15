"""The names that the array API standard gave to what NumPy had."""

import numpy as np

from ksc.python.dispatch import overload
from ksc.python.library.arguments import into, numpy_has, with_axis


def _cumulative(ufunc):
    def running(x, /, *, axis=None, dtype=None, out=None, include_initial=False):
        if axis is None and np.ndim(x) > 1:
            raise ValueError("an array with several axes needs `axis`")
        x, axis = with_axis(x, axis)
        found = ufunc.accumulate(x, axis, dtype)
        if include_initial:
            first = np.full_like(found.sum(axis, keepdims=True), ufunc.identity, found.dtype)
            found = np.concatenate([first, found], axis)
        return into(out, found)

    return running


overload(*numpy_has("cumulative_sum"))(_cumulative(np.add))
overload(*numpy_has("cumulative_prod"))(_cumulative(np.multiply))


def _of_linalg(function):
    return overload(*numpy_has(function.__name__, owner=np.linalg))(function)


@_of_linalg
def matmul(x1, x2, /):
    return np.matmul(x1, x2)


@_of_linalg
def matrix_transpose(x, /):
    return np.matrix_transpose(x)


@_of_linalg
def tensordot(x1, x2, /, *, axes=2):
    return np.tensordot(x1, x2, axes)


@_of_linalg
def vecdot(x1, x2, /, *, axis=-1):
    return np.vecdot(x1, x2, axis=axis)


@_of_linalg
def outer(x1, x2, /):
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("an outer product takes two vectors")
    return np.outer(x1, x2)


@_of_linalg
def cross(x1, x2, /, *, axis=-1):
    if np.shape(x1)[axis] != 3 or np.shape(x2)[axis] != 3:
        raise ValueError("a cross product takes vectors of three numbers")
    return np.cross(x1, x2, axis=axis)


@_of_linalg
def diagonal(x, /, *, offset=0):
    return np.diagonal(x, offset, -2, -1)


@_of_linalg
def trace(x, /, *, offset=0, dtype=None):
    return np.trace(x, offset, -2, -1, dtype)
