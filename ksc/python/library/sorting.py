"""Order, order statistics, running totals and convolutions."""

import numpy as np

from ksc.python.dispatch import overload
from ksc.python.library.arguments import axis_of, into, with_axis
from ksc.python.library.numerics import each, each_lane, in_precision_of
from ksc.python.operations.primitives import known, prelude, unsupported


def keys_of(a):
    """Floats or Integers that are ordered as the elements are."""
    a = np.asarray(a)
    if a.dtype.kind == "c":
        unsupported("ksc does not order complex numbers", "Order them by one real key.")
    if a.dtype == np.uint64:
        return a.astype(int) ^ (-(2**63))
    return np.asarray(a, float if a.dtype.kind == "f" else int)


def order_of(v):
    return prelude("argsort", keys_of(v), dtype=int, shape=v.shape)


# Every sort is stable, which every `kind` permits; and a sorted vector is partitioned everywhere.


@overload(np.argsort, np.ndarray.argsort)
def argsort(a, axis=-1, kind=None, *, stable=None):
    return each_lane(order_of, *with_axis(a, axis))


@overload(np.sort)
def sort(a, axis=-1, kind=None, *, stable=None):
    return each_lane(lambda v: v[order_of(v)], *with_axis(a, axis))


@overload(np.ndarray.sort)
def sort_in_place(a, axis=-1, kind=None, *, stable=None):
    a[...] = sort(a, axis_of(axis, a.ndim))


@overload(np.argpartition, np.ndarray.argpartition)
def argpartition(a, kth, axis=-1):
    n = np.size(a, axis)
    if n and np.any((np.asarray(kth) < -n) | (np.asarray(kth) >= n)):
        raise ValueError("`kth` is out of bounds")
    return argsort(a, axis)


@overload(np.partition)
def partition(a, kth, axis=-1):
    a, axis = with_axis(a, axis)
    return np.take_along_axis(a, argpartition(a, kth, axis), axis)


@overload(np.lexsort)
def lexsort(keys, axis=-1):
    order = argsort(keys[0], axis)
    for key in keys[1:]:
        step = argsort(np.take_along_axis(np.asarray(key), order, axis), axis)
        order = np.take_along_axis(order, step, axis)
    return order


def vector(a):
    if np.ndim(a) != 1:
        raise ValueError("this function takes arrays of one axis")
    return np.asarray(a)


def at_once(function, a):
    """The function takes a number or a vector."""
    return function(a) if a.ndim < 2 else function(np.ravel(a)).reshape(a.shape)


@overload(np.searchsorted, np.ndarray.searchsorted)
def searchsorted(a, v, side="left", sorter=None):
    if side not in ("left", "right"):
        raise ValueError("`side` must be 'left' or 'right'")
    a, v = vector(a) if sorter is None else vector(a)[sorter], np.asarray(v)
    table, keys = (
        keys_of(np.asarray(a, np.result_type(a, v))),
        keys_of(v.astype(np.result_type(a, v))),
    )
    return at_once(
        lambda x: prelude("$search", table, x, side == "right", dtype=int, shape=x.shape), keys
    )


@overload(np.interp)
def interp(x, xp, fp, left=None, right=None):
    if np.iscomplexobj(fp):
        unsupported("ksc interpolates only real values", "Interpolate the two parts apart.")
    x, knots, values = (
        np.asarray(x, float),
        np.array(vector(xp), float),
        np.array(vector(fp), float),
    )
    found = at_once(lambda at: prelude("interp", at, knots, values, shape=at.shape), x)
    found = found if left is None else np.where(x < knots[0], left, found)[()]
    return found if right is None else np.where(x > knots[-1], right, found)[()]


# Order statistics


def statistic(function, a, axis, keepdims):
    """Reduces these axes by a function of a vector of floats."""
    if np.iscomplexobj(a):
        unsupported("ksc does not order complex numbers", "Order them by one real key.")
    a = np.asarray(a, float)
    axes = tuple(range(a.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    kept = a.ndim - len(axes)
    parts = np.moveaxis(a, axes, tuple(range(kept, a.ndim)))
    found = each(lambda part: function(np.ravel(part)), parts, len(axes))
    return np.expand_dims(found, axes) if known(keepdims, "`keepdims`") else found


def without_nan(v):
    return v[v == v]


def median_of(v):
    return prelude("median", v) if len(v) else np.float64(np.nan)


@overload(np.median)
def median(a, axis=None, out=None, overwrite_input=False, keepdims=False):
    return into(out, in_precision_of(statistic(median_of, a, axis, keepdims), np.asarray(a)))


@overload(np.nanmedian)
def nanmedian(a, axis=None, out=None, overwrite_input=False, keepdims=False):
    found = statistic(lambda v: median_of(without_nan(v)), a, axis, keepdims)
    return into(out, in_precision_of(found, np.asarray(a)))


def quantiles(function, a, q, axis, method, keepdims):
    if method != "linear":
        unsupported("ksc has only the linear `method` of quantiles", "Index the sorted array.")
    levels = np.asarray(q, float)
    if not np.all((levels >= 0) & (levels <= 1)):
        raise ValueError("quantiles must be in the range [0, 1]")
    found = each(lambda t: statistic(lambda v: function(v, t), a, axis, keepdims), levels, 0)
    return in_precision_of(
        found, np.asarray(a), q if isinstance(q, (int, float)) else np.asarray(q)
    )


def quantile_of(v, q):
    if not len(v):
        raise IndexError("there is no quantile of an empty array")
    return prelude("quantile", v, q)


@overload(np.quantile)
def quantile(a, q, axis=None, out=None, overwrite_input=False, method="linear", keepdims=False):
    return into(out, quantiles(quantile_of, a, q, axis, method, keepdims))


@overload(np.nanquantile)
def nanquantile(a, q, axis=None, out=None, overwrite_input=False, method="linear", keepdims=False):
    def of_the_rest(v, level):
        rest = without_nan(v)
        return prelude("quantile", rest, level) if len(rest) else np.float64(np.nan)

    return into(out, quantiles(of_the_rest, a, q, axis, method, keepdims))


def fraction(q):
    return q / 100 if isinstance(q, (int, float)) else np.asarray(q) / 100


@overload(np.percentile)
def percentile(a, q, axis=None, out=None, overwrite_input=False, method="linear", keepdims=False):
    return quantile(a, fraction(q), axis, out, overwrite_input, method, keepdims)


@overload(np.nanpercentile)
def nanpercentile(
    a, q, axis=None, out=None, overwrite_input=False, method="linear", keepdims=False
):
    return nanquantile(a, fraction(q), axis, out, overwrite_input, method, keepdims)


# Running totals and convolutions


@overload(np.cumsum, np.ndarray.cumsum)
def cumsum(a, axis=None, dtype=None, out=None):
    return np.add.accumulate(*with_axis(a, axis), dtype, out)


@overload(np.cumprod, np.ndarray.cumprod)
def cumprod(a, axis=None, dtype=None, out=None):
    return np.multiply.accumulate(*with_axis(a, axis), dtype, out)


def convolution(u, v, first, count):
    dtype = np.result_type(u, v)
    if dtype.kind == "c":
        u, v = u.astype(dtype), v.astype(dtype)
        real = convolution(u.real, v.real, first, count) - convolution(u.imag, v.imag, first, count)
        other = convolution(u.real, v.imag, first, count) + convolution(
            u.imag, v.real, first, count
        )
        return real + 1j * other
    held = float if dtype.kind == "f" else int
    u, v = np.asarray(u, held), np.asarray(v, held)
    return np.asarray(prelude("$convolution", u, v, first, count, dtype=held, shape=count), dtype)


def window(u, v, mode, leans_right):
    """The first term that a mode keeps of the whole convolution, and how many."""
    short, long = min(len(u), len(v)), max(len(u), len(v))
    if mode == "full":
        return 0, max(long + short - 1, 0)
    if mode == "same":
        return (short - 1 + leans_right) // 2, long
    if mode != "valid":
        raise ValueError("`mode` must be 'valid', 'same' or 'full'")
    return short - 1, long - short + 1


@overload(np.convolve)
def convolve(a, v, mode="full"):
    a, v = vector(np.atleast_1d(a)), vector(np.atleast_1d(v))
    return convolution(a, v, *window(a, v, mode, 0))


@overload(np.correlate)
def correlate(a, v, mode="valid"):
    a, v = vector(a), vector(v)
    backwards = np.conjugate(v[::-1]) if np.iscomplexobj(v) else v[::-1]
    return convolution(a, backwards, *window(a, v, mode, int(len(a) < len(v))))
