"""Diagonals and triangles."""

import numpy as np

from ksc.python.dispatch import overload
from ksc.python.library.arguments import into
from ksc.python.operations.creation import check_device, iota
from ksc.python.operations.primitives import known


def _offsets(rows, columns):
    """For each place in a matrix, the diagonal that it is on."""
    return iota(rows if columns is None else columns) - iota(rows)[:, None]


@overload(np.eye)
def eye(N, M=None, k=0, dtype=float, order="C", *, device=None):
    check_device(device)
    if N < 0 or (M is not None and M < 0):
        raise ValueError("negative dimensions are not allowed")
    return np.asarray(_offsets(N, M) == k, np.dtype(dtype), order)


@overload(np.identity)
def identity(n, dtype=None):
    return np.eye(n, dtype=dtype)


@overload(np.tri)
def tri(N, M=None, k=0, dtype=float):
    return np.asarray(_offsets(N, M) <= k, np.dtype(dtype))


@overload(np.tril)
def tril(m, k=0):
    offsets = _offsets(np.shape(m)[-2:][0], np.shape(m)[-1])
    return np.where(offsets <= k, m, np.asarray(m).dtype.type(0))


@overload(np.triu)
def triu(m, k=0):
    offsets = _offsets(np.shape(m)[-2:][0], np.shape(m)[-1])
    return np.where(offsets >= k, m, np.asarray(m).dtype.type(0))


@overload(np.tril_indices)
def tril_indices(n, k=0, m=None):
    return np.nonzero(_offsets(n, m) <= k)


@overload(np.triu_indices)
def triu_indices(n, k=0, m=None):
    return np.nonzero(_offsets(n, m) >= k)


@overload(np.tril_indices_from)
def tril_indices_from(arr, k=0):
    rows, columns = arr.shape
    return np.tril_indices(rows, k, columns)


@overload(np.triu_indices_from)
def triu_indices_from(arr, k=0):
    rows, columns = arr.shape
    return np.triu_indices(rows, k, columns)


@overload(np.diag)
def diag(v, k=0):
    if np.ndim(v) not in (1, 2):
        raise ValueError("the input must have one axis or two")
    return np.diagflat(v, k) if np.ndim(v) == 1 else np.diagonal(v, k)


@overload(np.diagflat)
def diagflat(v, k=0):
    v = np.ravel(v)
    matrix = np.zeros((len(v) + abs(k),) * 2, v.dtype)
    for i, x in enumerate(v):
        matrix[i + max(-k, 0), i + max(k, 0)] = x
    return matrix


@overload(np.fill_diagonal)
def fill_diagonal(a, val, wrap=False):
    if known(wrap, "`wrap`") and a.ndim == 2:
        a.flat[:: a.shape[1] + 1] = val
        return
    places = np.diag_indices(min(a.shape)) if a.ndim == 2 else np.diag_indices_from(a)
    if np.size(val):
        a[places] = np.resize(val, len(places[0])) if np.ndim(val) else val


@overload(np.trace, np.ndarray.trace)
def trace(a, offset=0, axis1=0, axis2=1, dtype=None, out=None):
    return into(out, np.diagonal(a, offset, axis1, axis2).sum(-1, dtype))


@overload(np.vander)
def vander(x, N=None, increasing=False):
    if np.ndim(x) != 1:
        raise ValueError("x must be a vector")
    x = np.asarray(x)
    powers = np.ones((len(x), len(x) if N is None else N), np.promote_types(x.dtype, int))
    for k in range(1, powers.shape[1]):
        powers[:, k] = powers[:, k - 1] * x
    return powers if increasing else powers[:, ::-1].copy()
