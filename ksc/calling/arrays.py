"""Reads any library's array as NumPy's, and refuses what would change its meaning on the way."""

from __future__ import annotations

import reprlib
from array import ArrayType
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from ksc.backends.leaves import Array, dtype_of
from ksc.lang.types import BOOL, CSR, INTEGER, Type


class Mismatch(Exception):
    """A value does not fit its type. The cause reads on from the value's name."""

    def __init__(self, cause: str) -> None:
        self.cause = cause
        self.path: list[int] = []  # the indices that lead to the value, innermost first


def is_array(value: object) -> bool:
    """Whether NumPy can take the value whole: an ndarray, or another library's."""
    return hasattr(type(value), "__array__")


def as_array(value: Any) -> Array:
    if type(value) is np.ndarray:
        return value
    try:
        # Dask's own conversion drops a mask.
        array = np.asanyarray(value.compute() if hasattr(value, "__dask_graph__") else value)
    except Exception as error:  # the other library's own, such as for a tensor on a GPU
        raise Mismatch(f"cannot be read as an array: {error}") from None
    if _is_masked(value) or (array is not value and _is_masked(array)):
        raise Mismatch("has masked elements")
    return np.asarray(array)


def _is_masked(value: Any) -> bool:
    """The mask of a structured array has a byte for each field."""
    return hasattr(value, "mask") and bool(np.ravel(np.ma.getmask(value)).view(np.uint8).any())


def list_as_array(value: Any, rank: int) -> Array:
    """NumPy drops the masks of the arrays in a list, so each of those is read first."""
    items, kinds, lengths = [value], {type(value)}, []
    for _ in range(rank):
        if kinds <= {list, tuple}:
            lengths.append(set(map(len, items)))
        elif lists := set(filter(_may_hold_arrays, kinds)):
            items = [item for item in items if type(item) in lists]
            lengths.append(set())
        else:
            break
        items = items[0] if len(items) == 1 else list(chain.from_iterable(items))
        kinds = set(map(type, items))
        for kind in filter(_is_foreign_array, kinds - {float, int, list}):
            for item in items:
                if type(item) is kind:
                    as_array(item)
    if kinds and kinds <= {float, int} and all(len(each) == 1 for each in lengths):
        # NumPy need not look for the shape and the dtype again.
        flat = np.fromiter(items, float if float in kinds else int, len(items))
        return flat.reshape([length for [length] in lengths])
    return np.asarray(value)


def _may_hold_arrays(kind: type) -> bool:
    return issubclass(kind, Sequence) and kind not in (str, bytes, range, memoryview, ArrayType)


def _is_foreign_array(kind: type) -> bool:
    return (
        hasattr(kind, "__array__") and kind is not np.ndarray and not issubclass(kind, np.generic)
    )


def cast(array: Array, scalar: Type, floats: str, *, copy: bool = False) -> Array:
    """The array as a flat leaf of these scalars."""
    dtype = dtype_of(scalar, floats)
    if not array.size:
        return np.empty(array.shape, dtype)
    if array.dtype != dtype:
        require_cast(array.dtype, scalar)
        if scalar is INTEGER and not fits(array, dtype):
            raise Mismatch("holds a number that does not fit in 64 bits")
        return array.astype(dtype, order="C")
    if scalar is BOOL and array.view(np.uint8).max() > 1:  # any byte but 0 is true
        return array.view(np.uint8).astype(bool, order="C")
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned and not copy else array.copy()


def require_cast(dtype: np.dtype[Any], scalar: Type) -> None:
    """A Bool may stand for an Integer, and both for a Float."""
    if not np.can_cast(dtype, dtype_of(scalar, "float64"), "same_kind"):
        raise Mismatch(f"is an array of {dtype}")


def fits(integers: Array, dtype: np.dtype[Any]) -> bool:
    """Whether a cast keeps their values, where NumPy would wrap around."""
    if np.can_cast(integers.dtype, dtype) or not integers.size:
        return True
    limits = np.iinfo(dtype)
    return limits.min <= int(integers.min()) and int(integers.max()) <= limits.max


def wrong_rank(shape: Sequence[int]) -> Mismatch:
    return Mismatch(f"is an array of rank {len(shape)}, with shape {tuple(shape)}")


def describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of rank {value.ndim}"
    if isinstance(value, np.generic):
        value = value.item()
    return "None" if value is None else f"the {type(value).__name__} {reprlib.repr(value)}"


def unless_sparse(value: Any, t: Type) -> Any:
    """Where a sparse matrix is wanted, one of SciPy's stands for its compressed rows."""
    if not (hasattr(value, "tocsr") and t == CSR and len(value.shape) == 2):
        return value
    rows = value.tocsr()
    return rows.data, rows.indices, rows.indptr, rows.shape[1]
