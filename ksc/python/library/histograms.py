"""Counting in bins."""

import math

import numpy as np

from ksc.python.dispatch import overload
from ksc.python.library.arguments import as_indices, check_shapes, inexact
from ksc.python.operations.primitives import known, unsupported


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
    edges = _evenly(low - margin, high + margin, bins).astype(np.result_type(low, high, a))
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError("Too many bins for data range: some would have no width")
    return edges


def _evenly(low, high, bins):
    """As `linspace`, but each step is rounded, since a count shows an edge's last bit."""
    dtype = np.result_type(low, high, 1.0)

    def rounded(x):
        return np.asarray(x, float).astype(dtype)

    low, high, k = rounded(low), rounded(high), np.arange(bins + 1)
    step = rounded(rounded(high - low) / int(bins))
    return np.where(k == bins, high, rounded(rounded(rounded(k) * step) + low))


def _ruler(edges, bins):
    """For even bins: how many make a unit, and the share of one that rounding leaves in doubt."""
    if np.ndim(bins):
        return None
    low, high = float(edges[0]), float(edges[-1])
    zoom = 2.0**600 if high - low < 2.0**-600 else 1.0  # so that the scale does not overflow
    scale, limits = bins / ((high - low) * zoom), np.finfo(edges.dtype)
    ulp = float(limits.eps) * max(abs(low), abs(high), bins * float(limits.tiny))
    return low, zoom, scale, 16 * ulp * zoom * scale


def _bin(x, edges, ruler):
    """That of a number which is within the edges. The last bin has both of its own."""
    last = len(edges) - 2
    if ruler is None:
        return min(np.searchsorted(edges, x, "right") - 1, last)
    low, zoom, scale, slack = ruler
    k = min(int(place := (float(x) - low) * zoom * scale), last)
    if slack < place - k < 1 - slack:
        return k
    return k - int(x < edges[k]) + int(k < last and x >= edges[k + 1])


def _histogram(columns, bins, ranges, weights, dtype):
    """The counts and the edges, for points with a coordinate in each column."""
    edges = tuple(map(np.histogram_bin_edges, columns, bins, ranges))
    counts = np.zeros(tuple(len(each) - 1 for each in edges), dtype)
    for each in (*columns[1:], *(() if weights is None else (weights,))):
        check_shapes(columns[0].shape, each.shape, "the samples and their weights")
    rulers, bounds = tuple(map(_ruler, edges, bins)), [(each[0], each[-1]) for each in edges]
    for i in range(columns[0].size):
        point = [column[i] for column in columns]
        if all((low <= x) & (x <= high) for x, (low, high) in zip(point, bounds, strict=True)):
            place = tuple(map(_bin, point, edges, rulers))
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


@overload(np.histogramdd)
def histogramdd(sample, bins=10, range=None, density=None, weights=None):
    if isinstance(sample, np.ndarray):
        columns = (sample,) if sample.ndim == 1 else tuple(sample.T)
    else:
        columns = tuple(map(np.asarray, sample)) if np.ndim(sample[0]) else (np.asarray(sample),)
    bins = tuple(bins) if np.iterable(bins) else (bins,) * len(columns)
    ranges = (None,) * len(columns) if range is None else tuple(range)
    if not len(bins) == len(ranges) == len(columns):
        raise ValueError("there must be bins, and a range, for each coordinate")
    weights = None if weights is None else np.asarray(weights)
    counts, edges = _histogram(columns, bins, ranges, weights, float)
    if known(density, "`density`"):
        volumes = math.prod(np.ix_(*[np.diff(each) for each in edges]))
        return counts / volumes / counts.sum(), list(edges)
    return counts, list(edges)


@overload(np.histogram2d)
def histogram2d(x, y, bins=10, range=None, density=None, weights=None):
    if np.iterable(bins) and known(len(bins), "the number of bins") != 2:
        bins = bins, bins
    counts, edges = np.histogramdd((x, y), bins, range, density, weights)
    return counts, edges[0], edges[1]
