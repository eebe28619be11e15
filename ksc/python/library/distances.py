"""`scipy.spatial.distance`: the distances between the rows of matrices."""

import numpy as np
from scipy.spatial import distance

from ksc.python.dispatch import overload
from ksc.python.library.arguments import check_shapes
from ksc.python.operations.primitives import build, known, unsupported


def _between(u, v, metric):
    if callable(metric):
        return float(metric(u, v))
    if known(metric, "`metric`") == "sqeuclidean":
        return np.sum(np.square(u - v))
    if metric == "euclidean":
        square = np.sum(np.square(u - v))
        return 0.0 if square == 0 else np.sqrt(square)  # a point's distance from itself is constant
    if metric == "cityblock":
        return np.sum(np.abs(u - v))
    if metric == "chebyshev":
        return np.max(np.abs(u - v))
    if metric == "cosine":
        return 1 - min(max(u @ v / np.sqrt((u @ u) * (v @ v)), -1.0), 1.0)
    unsupported(f"ksc does not know the metric {metric!r}", "Give a function of two vectors.")


def _points(x, metric):
    if np.ndim(x) != 2:
        raise ValueError("the points must be the rows of a matrix")
    if np.iscomplexobj(x) and not callable(metric):
        raise ValueError("the points must be real")
    return np.asarray(x, None if callable(metric) else float)


@overload(distance.cdist)
def cdist(XA, XB, metric="euclidean"):
    a, b = _points(XA, metric), _points(XB, metric)
    check_shapes(a.shape[1:], b.shape[1:], "the points")
    return build((len(a), len(b)), lambda i, j: _between(a[i], b[j], metric))


@overload(distance.pdist)
def pdist(X, metric="euclidean"):
    x = _points(X, metric)
    first, second = np.triu_indices(len(x), 1)
    return build(len(first), lambda k: _between(x[first[k]], x[second[k]], metric))


@overload(distance.squareform)
def squareform(X, *, checks=True):
    x = np.asarray(X)
    if x.ndim == 2:
        check_shapes(x.shape, x.shape[::-1], "the sides of a matrix of distances")
        if checks and (np.any(x != x.T) or np.any(np.diag(x) != 0)):
            raise ValueError("a matrix of distances must be symmetric, with a diagonal of zeros")
        return x[np.triu_indices(len(x), 1)]
    n = max(int(np.ceil(np.sqrt(2 * len(x)))), 1)
    if x.ndim != 1 or n * (n - 1) != 2 * len(x):
        raise ValueError("there must be one distance for each pair of points")
    upper = np.zeros((n, n), x.dtype)
    upper[np.triu_indices(n, 1)] = x
    return upper + upper.T
