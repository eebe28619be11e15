"""Sums and extremes, which stand on `ufunc.reduce`."""

import numpy as np

from ksc.python.dispatch import overload
from ksc.python.library.arguments import into, kind, with_axis
from ksc.python.library.indexing import each_row
from ksc.python.operations.primitives import known, prelude, unsupported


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


@overload(np.ptp)
def ptp(a, axis=None, out=None, keepdims=False):
    a = np.asarray(a)
    return np.subtract(a.max(axis, None, keepdims), a.min(axis, None, keepdims), out=out)


@overload(np.count_nonzero)
def count_nonzero(a, axis=None, *, keepdims=False):
    return np.sum(np.asarray(a, bool), axis, np.intp, None, keepdims)


def _position(name, a, axis, out, keepdims):
    """That of the first extreme element, or of the first NaN."""
    if kind(a) == "c":
        unsupported("ksc cannot order complex numbers", "Use their real parts, or `abs`.")
    rows, k = with_axis(a, axis)
    if rows.shape[k] == 0:
        raise ValueError("an empty sequence has no greatest or least element")
    if rows.dtype == np.uint64:
        rows = (rows ^ np.uint64(2**63)).astype(int)
    numbers = rows.astype(int) if rows.dtype == bool else rows
    found = each_row(lambda row: prelude(name, row, dtype=np.intp), numbers, k)
    if known(keepdims, "`keepdims`") and np.ndim(a):
        found = np.expand_dims(found, tuple(range(np.ndim(a))) if axis is None else k)
    return into(out, found)


@overload(np.argmax, np.ndarray.argmax)
def argmax(a, axis=None, out=None, *, keepdims=False):
    return _position("imax", a, axis, out, keepdims)


@overload(np.argmin, np.ndarray.argmin)
def argmin(a, axis=None, out=None, *, keepdims=False):
    return _position("imin", a, axis, out, keepdims)


# Those that pass over NaN


def without_nan(a, filling):
    a = np.asarray(a)
    return np.where(np.isnan(a), filling, a) if a.dtype.kind in "fc" else a


@overload(np.nansum)
def nansum(a, axis=None, dtype=None, out=None, keepdims=False, initial=None, where=True):
    return np.sum(without_nan(a, 0), axis, dtype, out, keepdims, initial, where)


@overload(np.nanprod)
def nanprod(a, axis=None, dtype=None, out=None, keepdims=False, initial=None, where=True):
    return np.prod(without_nan(a, 1), axis, dtype, out, keepdims, initial, where)


@overload(np.nancumsum)
def nancumsum(a, axis=None, dtype=None, out=None):
    return into(out, np.cumsum(without_nan(a, 0), axis, dtype))


@overload(np.nancumprod)
def nancumprod(a, axis=None, dtype=None, out=None):
    return into(out, np.cumprod(without_nan(a, 1), axis, dtype))


@overload(np.nanmax)
def nanmax(a, axis=None, out=None, keepdims=False, initial=None, where=True):
    return np.fmax.reduce(a, axis, None, out, keepdims, initial, where)


@overload(np.nanmin)
def nanmin(a, axis=None, out=None, keepdims=False, initial=None, where=True):
    return np.fmin.reduce(a, axis, None, out, keepdims, initial, where)


def _some_numbers(a, axis, filling):
    a = np.asarray(a)
    if np.isnan(a).all(axis).any():
        raise ValueError("All-NaN slice encountered")
    return without_nan(a, filling)


@overload(np.nanargmax)
def nanargmax(a, axis=None, out=None, *, keepdims=False):
    return np.argmax(_some_numbers(a, axis, -np.inf), axis, out, keepdims=keepdims)


@overload(np.nanargmin)
def nanargmin(a, axis=None, out=None, *, keepdims=False):
    return np.argmin(_some_numbers(a, axis, np.inf), axis, out, keepdims=keepdims)
