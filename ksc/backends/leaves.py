"""Leaves as Python holds them on their way to and from a kernel.

A scalar is a float, int, bool or str; `(tuple)` is None; a `$Bog` is a `Tape`, or None if empty.
A tensor is a C-contiguous, aligned ndarray. If it has an axis for every index it is *flat*, and
holds the scalars. If it has fewer, it is an array of objects, each of them such a tensor again;
where there are several of those, they may have any strides.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ksc.lang.types import BOOL, FLOAT, INTEGER, UNIT, Tensor, Type, depth, flattened

Leaf: TypeAlias = Any
Array: TypeAlias = NDArray[Any]

UNITS = np.dtype([])  # takes no memory
_MOST_JOINED = 2**24  # bytes


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Tape:
    """What a forward pass saved. Only kernels of the same `kind` can read it."""

    kind: str
    box: Any
    owners: object = None  # of the memory that the box refers to

    def __repr__(self) -> str:
        return "<ksc tape>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a tape cannot be pickled: run the forward pass where it is needed")


@cache
def dtype_of(scalar: Type, floats: str) -> np.dtype[Any]:
    if scalar == UNIT:
        return UNITS
    names: dict[Type, str] = {FLOAT: floats, INTEGER: "int64", BOOL: "bool"}
    return np.dtype(names.get(scalar, "object"))


def narrowed(t: Type, leaf: Leaf) -> Type:
    """The type of a leaf, which is flat if the leaf is."""
    return flattened(t) if isinstance(t, Tensor) and leaf.ndim == depth(t) else t


def layout(t: Type) -> int:
    """Bit k is set if a tensor ends with axis k. See Note [Calling convention] in `entry.h`."""
    return (1 + 2 * layout(t.element)) << (t.rank - 1) if isinstance(t, Tensor) else 0


def objects(items: Sequence[object], shape: Sequence[int]) -> Array:
    """An array of exactly these items, which NumPy would otherwise look into."""
    return np.fromiter(items, object, len(items)).reshape(shape)


def joined(parts: Sequence[Leaf], dtype: np.dtype[Any]) -> Array:
    """The numbers of some flat tensors of one dtype, end to end.

    Joining bytes takes a third of NumPy's time for each part, but gets no huge pages.
    """
    step = 1 + len(parts) // 16
    if step * sum(part.nbytes for part in parts[::step]) < _MOST_JOINED:
        with suppress(TypeError):  # from a part that is not contiguous
            return np.frombuffer(bytearray().join(parts), dtype)
    return np.concatenate(parts, axis=None)


def units_like(leaf: Array, depth: int) -> Array:
    if leaf.ndim == depth:
        return np.empty(leaf.shape, UNITS)
    return objects([units_like(inner, depth - leaf.ndim) for inner in leaf.flat], leaf.shape)


def same_shape(a: Array, b: Array, depth: int) -> bool:
    if a.ndim == b.ndim == depth or len(a) != len(b):
        return a.shape == b.shape
    return all(same_shape(x, y, depth - 1) for x, y in zip(a, b, strict=True))


def rectangular(leaf: Array, depth: int, dtype: np.dtype[Any]) -> Array | None:
    """The same tensor, flat, if it can be."""
    if leaf.ndim == depth:
        return leaf
    if leaf.size == 0:
        return np.empty(leaf.shape + (0,) * (depth - leaf.ndim), dtype)
    parts: list[Array] = []
    for inner in leaf.flat:
        part = rectangular(inner, depth - leaf.ndim, dtype)
        if part is None or (parts and part.shape != parts[0].shape):
            return None
        parts.append(part)
    return np.stack(parts).reshape(leaf.shape + parts[0].shape)
