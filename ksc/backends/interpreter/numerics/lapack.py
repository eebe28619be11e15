"""What C++ has from LAPACK, by way of NumPy and SciPy."""

from __future__ import annotations

import numpy as np

from ksc.backends.leaves import Array
from ksc.lang.errors import ExecutionError


def rounding_of(v: Array) -> float:
    return float(np.finfo(v.dtype).eps * np.max(abs(v), initial=0))


def reflections(a: Array) -> Array:
    packed = np.zeros((a.shape[1] + 1, len(a)), a.dtype)
    if a.size:
        packed[:-1], packed[-1, : min(a.shape)] = np.linalg.qr(a, "raw")
    return packed


def reflected(packed: Array, full: bool) -> Array:
    n, k = packed.shape[1], min(len(packed) - 1, packed.shape[1])
    columns = np.eye(n if full else k, n)
    for i in reversed(range(k)):
        v = np.concatenate([[1], packed[i, i + 1 :]])
        columns[i:, i:] -= packed[-1, i] * np.outer(columns[i:, i:] @ v, v)
    return columns


def diagonalised(a: Array, vectors: bool, _: bool) -> Array:
    if not np.isfinite(np.tril(a)).all():
        return np.full((1 + vectors * len(a), len(a)), np.nan)
    if not vectors:
        return np.linalg.eigvalsh(a)[None]
    values, columns = np.linalg.eigh(a)
    return np.vstack([values, columns.T])


def singular(a: Array, vectors: bool, full: bool, _: bool) -> Array:
    n, m = a.shape
    result = np.zeros((max(n, m) if vectors and full else min(n, m), 1 + vectors * (n + m)))
    if not np.isfinite(a).all():
        return result + np.nan
    if not vectors:
        return np.linalg.svd(a, compute_uv=False)[:, None]
    u, s, vt = np.linalg.svd(a, full)
    result[: len(s), 0], result[: len(u.T), 1 : 1 + n], result[: len(vt), 1 + n :] = s, u.T, vt
    return result


def band_solved(bands: Array, above: int, b: Array, strong: bool) -> Array:
    from scipy.linalg.lapack import dgbsv  # which is slow to import

    if not b.size:
        return b
    below = len(bands) - 1 - above
    _, _, x, is_singular = dgbsv(below, above, np.pad(bands, [(below, 0), (0, 0)]), b)
    if is_singular:
        raise ExecutionError("the matrix is singular")
    return np.where(strong & (b == 0).all(0), 0, x)
