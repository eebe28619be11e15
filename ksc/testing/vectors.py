"""The Floats of a row of leaves as one vector, so that derivatives are plain linear algebra."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from ksc.backends.leaves import Array, Leaf, objects, units_like
from ksc.calling.results import Nesting, Part, assemble
from ksc.lang.types import FLOAT, Tensor, Type, depth, scalar_of

Leaves: TypeAlias = tuple[Leaf, ...]


def floats(leaves: Sequence[Leaf]) -> Array:
    return np.concatenate([np.empty(0), *(part for leaf in leaves for part in _parts(leaf))])


def _parts(leaf: Leaf) -> Iterator[Array]:
    if isinstance(leaf, float):
        yield np.array([leaf])
    elif isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f":
        yield leaf.ravel()
    elif isinstance(leaf, np.ndarray) and leaf.dtype.kind == "O":
        for inner in leaf.flat:
            yield from _parts(inner)


def refilled(leaves: Sequence[Leaf], vector: Array) -> Leaves:
    """The same leaves, with these Floats in place of their own."""
    used = 0

    def refill(leaf: Leaf) -> Leaf:
        nonlocal used
        if isinstance(leaf, float):
            used += 1
            return float(vector[used - 1])
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f":
            used += leaf.size
            return vector[used - leaf.size : used].reshape(leaf.shape)
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "O":
            return objects([refill(inner) for inner in leaf.flat], leaf.shape)
        return leaf

    return tuple(map(refill, leaves))


def tangent_of(leaves: Sequence[Leaf], types: Sequence[Type], vector: Array) -> Leaves:
    """The tangent of these leaves that holds these Floats."""

    def tangent(leaf: Leaf, t: Type) -> Leaf:
        if scalar_of(t) is FLOAT:
            return leaf
        return units_like(leaf, depth(t)) if isinstance(t, Tensor) else None

    return tuple(map(tangent, refilled(leaves, vector), types))


def extents(leaves: Sequence[Leaf]) -> list[Any]:
    """Equal for leaves of equal shapes, whether or not their rows are held in one array."""
    return [_extents(leaf) if isinstance(leaf, np.ndarray) else None for leaf in leaves]


def _extents(leaf: Array) -> list[Any]:
    return extents(list(leaf)) if leaf.ndim > 1 or leaf.dtype.hasobject else [None] * len(leaf)


def discrete(leaves: Sequence[Leaf]) -> list[Any]:
    """The Integers, Bools and Strings, in order."""
    found: list[Any] = []
    for leaf in leaves:
        if isinstance(leaf, np.ndarray):
            found += discrete(leaf.ravel().tolist()) if leaf.dtype.kind in "Oib" else []
        elif isinstance(leaf, int | str):
            found.append(leaf)
    return found


def value_of(leaves: Sequence[Leaf], t: Type) -> Any:
    """As a Python caller would get it."""
    return assemble(t, iter(leaves), Part(), lambda _: Nesting.LISTS, "float64")
