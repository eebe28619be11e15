"""Means, variances and histograms."""

import numpy as np

from ksc.python.code.faults import Unsupported
from ksc.python.dispatch import overload
from ksc.python.library.arguments import as_indices, check_shapes, conjugated, inexact, into, kind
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
def var(a, axis=None, dtype=None, out=None, ddof=0, keepdims=False, *, where=True, mean=None):
    a = np.asarray(a)
    centre = np.mean(a, axis, dtype, None, True, where=where) if mean is None else mean
    squares = np.sum(_squared(a - centre), axis, dtype, None, keepdims, None, where)
    return into(out, _shared(squares, np.maximum(_count(a, axis, keepdims, where) - ddof, 0)))


@overload(np.std, np.ndarray.std)
def std(a, axis=None, dtype=None, out=None, ddof=0, keepdims=False, *, where=True, mean=None):
    variance = np.var(a, axis, dtype, None, ddof, keepdims, where=where, mean=mean)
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


# Histograms


@overload(np.bincount)
def bincount(x, /, weights=None, minlength=0):
    x = as_indices(x)
    if x.ndim != 1 or minlength < 0 or np.any(x < 0):
        raise ValueError("bincount takes a vector and a length, with nothing negative")
    if weights is not None:
        check_shapes(x.shape, np.shape(weights), "the numbers and the weights")
    counts = np.zeros(max(x.max(initial=-1) + 1, minlength), np.intp if weights is None else float)
    np.add.at(counts, x, 1 if weights is None else weights)
    return counts


@overload(np.digitize)
def digitize(x, bins, right=False):
    bins, side = np.asarray(bins), "left" if known(right, "`right`") else "right"
    if np.all(bins[:-1] <= bins[1:]):
        return np.searchsorted(bins, x, side)
    if not np.all(bins[:-1] >= bins[1:]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    return len(bins) - np.searchsorted(bins[::-1], x, side)


@overload(np.histogram_bin_edges)
def histogram_bin_edges(a, bins=10, range=None):
    if isinstance(bins, str):
        unsupported("ksc cannot estimate the number of bins", "Give their number, or their edges.")
    if np.ndim(bins):
        edges = np.asarray(bins)
        if edges.ndim != 1 or np.any(edges[:-1] > edges[1:]):
            raise ValueError("the edges of the bins must be a vector that never falls")
        return edges
    a = inexact(a)
    if range is not None:
        low, high = range
    else:
        low, high = (a.min(), a.max()) if a.size else (0.0, 1.0)
    if bins < 1 or not (low <= high and np.isfinite(low) and np.isfinite(high)):
        raise ValueError("a histogram needs at least one bin, and a finite range")
    margin = 0.5 if low == high else 0.0
    return np.linspace(low - margin, high + margin, bins + 1, dtype=np.result_type(low, high, a))


def _bin(x, edges, is_even):
    """That of a number which is within the edges. The last bin has both of its own."""
    last = len(edges) - 2
    if not is_even:
        return min(np.searchsorted(edges, x, "right") - 1, last)
    k = min(int((x - edges[0]) / (edges[-1] - edges[0]) * (last + 1)), last)
    return k - int(x < edges[k]) + int(k < last and x >= edges[k + 1])  # the quotient is rounded


def _histogram(columns, bins, ranges, weights, dtype):
    """The counts and the edges, for points with a coordinate in each column."""
    edges = tuple(map(np.histogram_bin_edges, columns, bins, ranges))
    counts = np.zeros(tuple(len(each) - 1 for each in edges), dtype)
    for each in (*columns[1:], *(() if weights is None else (weights,))):
        check_shapes(columns[0].shape, each.shape, "the samples and their weights")
    for i in range(len(columns[0])):
        point = tuple(zip([column[i] for column in columns], edges, bins, strict=True))
        if all(ends[0] <= x <= ends[-1] for x, ends, _ in point):
            place = tuple(_bin(x, ends, np.ndim(n) == 0) for x, ends, n in point)
            counts[place] += 1 if weights is None else weights[i]
    return counts, edges


@overload(np.histogram)
def histogram(a, bins=10, range=None, density=None, weights=None):
    if weights is not None:
        check_shapes(np.shape(a), np.shape(weights), "the samples and their weights")
        weights = np.ravel(weights)
    dtype = np.intp if weights is None else weights.dtype
    counts, (edges,) = _histogram((np.ravel(a),), (bins,), (range,), weights, dtype)
    if known(density, "`density`"):
        return counts / np.diff(edges).astype(float) / counts.sum(), edges
    return counts, edges


@overload(np.histogram2d)
def histogram2d(x, y, bins=10, range=None, density=None, weights=None):
    is_pair = isinstance(bins, (tuple, list)) and known(len(bins), "the number of bins") == 2
    if isinstance(bins, np.ndarray) and (bins.ndim == 2 or len(bins) == 2):
        raise Unsupported("ksc's `histogram2d` takes a pair of bins as a tuple or a list")
    columns = np.asarray(x), np.asarray(y)
    weights = None if weights is None else np.asarray(weights)
    ranges = (None, None) if range is None else (range[0], range[1])
    counts, edges = _histogram(
        columns, tuple(bins) if is_pair else (bins, bins), ranges, weights, float
    )
    if known(density, "`density`"):
        counts = counts / np.outer(np.diff(edges[0]), np.diff(edges[1])) / counts.sum()
    return counts, *edges
