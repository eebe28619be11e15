"""The edefs of `prelude/numerics/sparse.ks`. The factors are not kept: each solve makes them."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ksc.backends.interpreter.arrays import bound, extent
from ksc.backends.leaves import Array
from ksc.lang.errors import ExecutionError


def _factorised(values: Array, indices: Array, starts: Array) -> Any:
    """None if the matrix is empty, or holds what is not finite."""
    n = len(starts) - 1
    if not (n and np.isfinite(values).all()):
        return None
    try:
        return splu(sparse.csr_matrix((values.astype(float), indices, starts), (n, n)).tocsc())
    except RuntimeError:
        raise ExecutionError("the matrix is singular") from None


def factors(values: Array, indices: Array, starts: Array) -> Array:
    if starts[0]:
        raise ExecutionError(f"the first row starts at {starts[0]}, not 0")
    for length in np.diff(starts):
        extent(length)
    for column in indices:
        bound(column, len(starts) - 1)
    _factorised(values, indices, starts)
    return np.zeros(0, np.int64)


def solution(
    values: Array, indices: Array, starts: Array, _: Array, b: Array, transposed: bool
) -> Array:
    lu = _factorised(values, indices, starts)
    if lu is None:
        return np.full_like(b, np.nan if b.any() else 0)
    return np.asarray(lu.solve(b.astype(float), "T" if transposed else "N"))
