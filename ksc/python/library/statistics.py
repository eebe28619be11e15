"""Means, variances and covariances."""

import numpy as np

from ksc.python.dispatch import overload
from ksc.python.library.arguments import check_shapes, conjugated, inexact, into, kind
from ksc.python.operations.primitives import is_known, known, unsupported
from ksc.python.operations.shapes import axes_of


def _count(a, axis, keepdims, where):
    if where is True:
        return np.size(a, axis)
    return np.count_nonzero(np.broadcast_to(where, np.shape(a)), axis, keepdims=keepdims)


def _shared(total, count):
    return (total / count).astype(total.dtype)


def _squared(x):
    return (x * np.conjugate(x)).real if kind(x) == "c" else np.square(x)


@overload(np.mean, np.ndarray.mean)
def mean(a, axis=None, dtype=None, out=None, keepdims=False, *, where=True):
    if dtype is None and kind(a) in "biu":
        dtype = float
    total = np.sum(a, axis, dtype, None, keepdims, None, where)
    return into(out, _shared(total, _count(a, axis, keepdims, where)))


@overload(np.var, np.ndarray.var)
def var(
    a,
    axis=None,
    dtype=None,
    out=None,
    ddof=0,
    keepdims=False,
    *,
    where=True,
    mean=None,
    correction=None,
):
    if correction is not None and ddof != 0:
        raise ValueError("`ddof` and `correction` cannot both be given")
    a, ddof = np.asarray(a), ddof if correction is None else correction
    centre = np.mean(a, axis, dtype, None, True, where=where) if mean is None else mean
    squares = np.sum(_squared(a - centre), axis, dtype, None, keepdims, None, where)
    return into(out, _shared(squares, np.maximum(_count(a, axis, keepdims, where) - ddof, 0)))


@overload(np.std, np.ndarray.std)
def std(
    a,
    axis=None,
    dtype=None,
    out=None,
    ddof=0,
    keepdims=False,
    *,
    where=True,
    mean=None,
    correction=None,
):
    variance = var(
        a, axis, dtype, None, ddof, keepdims, where=where, mean=mean, correction=correction
    )
    return into(out, np.sqrt(variance).astype(variance.dtype))


@overload(np.nanmean)
def nanmean(a, axis=None, dtype=None, out=None, keepdims=False, *, where=True):
    a = np.asarray(a)
    return np.mean(a, axis, dtype, out, keepdims, where=~np.isnan(a) & where)


@overload(np.nanvar)
def nanvar(a, axis=None, dtype=None, out=None, ddof=0, keepdims=False, *, where=True):
    a = np.asarray(a)
    counts = ~np.isnan(a) & where
    variance = np.var(np.where(counts, a, 0), axis, dtype, None, ddof, keepdims, where=counts)
    if a.dtype.kind not in "fc":
        return into(out, variance)
    return into(out, np.where(_count(a, axis, keepdims, counts) > ddof, variance, np.nan)[()])


@overload(np.nanstd)
def nanstd(a, axis=None, dtype=None, out=None, ddof=0, keepdims=False, *, where=True):
    return np.sqrt(np.nanvar(a, axis, dtype, None, ddof, keepdims, where=where), out=out)


@overload(np.average)
def average(a, axis=None, weights=None, returned=False, *, keepdims=False):
    a = np.asarray(a)
    if weights is None:
        found = a.mean(axis, keepdims=keepdims)
        scale = found.dtype.type(np.size(a, axis))
    else:
        w = np.asarray(weights)
        dtype = np.result_type(inexact(a), w)
        if w.ndim == a.ndim:
            check_shapes(a.shape, w.shape, "the array and the weights")
        elif axis is None:
            raise TypeError("the axis must be given when the weights have another shape")
        else:
            axes = axes_of(axis, a.ndim)
            check_shapes(tuple(a.shape[k] for k in axes), w.shape, "the axes and the weights")
            w = np.moveaxis(w[(...,) + (None,) * (a.ndim - w.ndim)], tuple(range(w.ndim)), axes)
        scale = w.sum(axis, dtype, keepdims=keepdims)
        if np.any(scale == 0):
            raise ZeroDivisionError("the weights sum to zero")
        found = np.multiply(a, w, dtype=dtype).sum(axis, keepdims=keepdims) / scale
    return (found, np.full(found.shape, scale)[()]) if known(returned, "`returned`") else found


def _variables(m, rowvar, dtype):
    """One in each row."""
    if np.ndim(m) > 2:
        raise ValueError("the observations have more than two axes")
    rows = np.array(m, dtype, ndmin=2)
    return rows if known(rowvar, "`rowvar`") or np.ndim(m) < 2 else rows.T


@overload(np.cov)
def cov(m, y=None, rowvar=True, bias=False, ddof=None, fweights=None, aweights=None, *, dtype=None):
    if dtype is None:
        dtype = np.result_type(np.asarray(m), float, float if y is None else np.asarray(y))
    x = _variables(m, rowvar, dtype)
    if y is not None:
        is_row = np.ndim(y) == 2 and is_known(len(y)) and len(y) == 1
        x = np.concatenate((x, _variables(y, rowvar or is_row, dtype)))
    if ddof is None:
        ddof = 0 if bias else 1
    if fweights is None and aweights is None:
        x = x - x.mean(1, keepdims=True)
        weighted, freedom = x, x.shape[1] - ddof
    else:
        f, a = (np.ones(x.shape[1]) if w is None else inexact(w) for w in (fweights, aweights))
        if np.any(f != np.round(f)):
            raise TypeError("fweights must be whole numbers")
        if np.any(f < 0) or np.any(a < 0):
            raise ValueError("weights cannot be negative")
        w = f * a
        x = x - np.average(x, 1, w, keepdims=True).astype(dtype)
        weighted, freedom = x * w, w.sum() - ddof * (w * a).sum() / w.sum()
    return np.squeeze(x @ conjugated(weighted).T / float(max(freedom, 0)))


@overload(np.corrcoef)
def corrcoef(x, y=None, rowvar=True, *, dtype=None):
    c = np.cov(x, y, rowvar, dtype=dtype)
    if c.dtype.kind == "c":
        unsupported("ksc's `corrcoef` takes real numbers", "Scale the result of np.cov.")
    if c.ndim == 0:
        return c / c
    deviations = np.sqrt(np.diag(c))
    return np.clip(c / deviations[:, None] / deviations, -1, 1)
