"""The runtime's arrays and boxes, as far as the loop IR can tell.

A deferred sum is worked out at once. But it stays marked as deferred, and remembers the memory that
the runtime would go on reading, so that using it unforced or too late is a fault here too.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ksc.lang.errors import CompilerBug, ExecutionError
from ksc.lang.types import (
    BOOL,
    FLOAT,
    INTEGER,
    STRING,
    UNIT,
    Tensor,
    Type,
    depth,
    flattened,
    rank_of,
    row_type,
    scalar_of,
)
from ksc.loops.dependence import Mode
from ksc.loops.interpreter.memory import POISON, UNWRITTEN, Block, Memory, Pointer, Value
from ksc.loops.ir import WIDE

_MOST_ELEMENTS = 1 << 24


@dataclass(frozen=True, slots=True)
class Array:
    """A flat one points to its scalars, and any other to its rows, whose extents it may lack."""

    data: Pointer
    extents: tuple[int, ...]
    depth: int
    scalar: Type
    is_flat: bool = True
    is_deferred: bool = False
    borrowed: frozenset[Block] = frozenset()


@dataclass(frozen=True, slots=True)
class Box:
    fields: tuple[Value, ...]
    types: tuple[Type, ...]
    borrowed: frozenset[Block]


def same_size(a: int, b: int) -> None:
    if a != b:
        raise ExecutionError(f"sizes {a} and {b} differ")


def volume(extents: Sequence[int]) -> int:
    if min(extents, default=0) < 0:
        raise ExecutionError(f"size {min(extents)} is negative")
    if math.prod(extents) > _MOST_ELEMENTS:
        raise ExecutionError("out of memory")
    return math.prod(extents)


def reachable(value: Value) -> Iterator[Block]:
    if isinstance(value, Array | Box):
        yield from value.borrowed
    if isinstance(value, Array):
        yield value.data.block
    if isinstance(value, Array) and not value.is_flat:
        yield from (block for row in value.data.block.cells for block in reachable(row))


class Runtime:
    def __init__(self, memory: Memory, real: type[np.floating]) -> None:
        self.memory, self.real = memory, real
        self.kinds: dict[Type, type] = {FLOAT: real, INTEGER: int, BOOL: bool}
        self._zeros = {FLOAT: real(0), WIDE: np.float64(0), INTEGER: 0, BOOL: False, STRING: ""}

    def zero(self, scalar: Type) -> Value:
        return self._zeros.get(scalar)

    # Reading

    def live(self, array: Array) -> Array:
        if array is POISON:  # type: ignore[comparison-overlap]
            raise CompilerBug("an array is undefined")
        for block in (array.data.block, *array.borrowed):
            block.require_alive()
        return array

    def extent(self, array: Array, axis: int) -> int:
        if axis < len(array.extents):
            return array.extents[axis]
        return self.extent(self.rows(array)[0], axis - 1) if array.extents[0] else 0

    def data(self, array: Array) -> Pointer:
        if self.live(array).is_deferred or not array.is_flat:
            raise CompilerBug("the buffer of an array that is not flat is opened")
        return array.data

    def row(self, array: Array, index: int) -> Value:
        if not 0 <= index < self.live(array).extents[0]:
            raise CompilerBug(f"row {index} is out of range for size {array.extents[0]}")
        if array.scalar == UNIT and array.depth == 1:
            return None
        if array.depth == 1 or not array.is_flat:
            return self.memory.load(array.data, index)
        offset = array.data.offset + index * math.prod(array.extents[1:])
        return Array(
            Pointer(array.data.block, offset), array.extents[1:], array.depth - 1, array.scalar
        )

    def rows(self, array: Array) -> list[Value]:
        return [self.row(array, index) for index in range(array.extents[0])]

    def scalars(self, array: Array) -> list[Value]:
        rows = self.rows(array)
        return rows if array.depth == 1 else [x for row in rows for x in self.scalars(row)]

    # Making

    def filled(
        self, extents: Sequence[int], scalar: Type, cells: list[Value] | None = None
    ) -> Array:
        cells = [self.zero(scalar)] * volume(extents) if cells is None else cells
        return Array(
            Pointer(self.memory.on_heap("an array", cells)), tuple(extents), len(extents), scalar
        )

    def zeros(self, extents: Sequence[int], scalar: Type) -> Array:
        block = Block("zeros", [self.zero(scalar)] * volume(extents), is_writable=False)
        return Array(Pointer(block), tuple(extents), len(extents), scalar)

    def zeros_like(self, like: Array, scalar: Type) -> Array:
        if self.live(like).is_flat:
            return self.zeros(like.extents, scalar)
        block = Block("zeros", [self.zeros_like(row, scalar) for row in self.rows(like)], False)
        borrowed = like.borrowed if like.is_deferred else frozenset([like.data.block])
        return Array(Pointer(block), like.extents, like.depth, scalar, False, borrowed=borrowed)

    def new_zeros_like(self, like: Array, leaf: Type) -> Array:
        """Flat where the array is, and wherever the type says so."""
        assert isinstance(leaf, Tensor)
        if self.live(like).is_flat or leaf.rank == like.depth:
            return self.filled([self.extent(like, k) for k in range(like.depth)], scalar_of(leaf))
        rows = [self.new_zeros_like(row, row_type(leaf)) for row in self.rows(like)]
        return self._nested(rows, replace(like, scalar=scalar_of(leaf)))

    def _nested(self, rows: list[Value], like: Array) -> Array:
        data = Pointer(self.memory.on_heap("rows", rows))
        return Array(data, like.extents, like.depth, like.scalar, is_flat=False)

    def force(self, array: Array) -> Array:
        """The rows may be deferred in their turn."""
        if not self.live(array).is_deferred:
            return array
        if array.depth == 1:
            return self.filled(array.extents, array.scalar, self.rows(array))
        rows = [replace(row, is_deferred=True, borrowed=array.borrowed) for row in self.rows(array)]
        return self._nested(rows, array)

    def flatten(self, array: Array) -> Array:
        if self.live(array).is_flat and not array.is_deferred:
            return array
        total = self.new_zeros_like(array, Tensor(array.depth, array.scalar))
        self.add_to(total, array)
        return total

    def owned(self, array: Array, leaf: Type) -> Array:
        extents = [self.extent(self.live(array), axis) for axis in range(rank_of(leaf))]
        if len(extents) == array.depth:
            return self.filled(extents, array.scalar, self.scalars(array))
        rows = [self.owned(row, row_type(leaf)) for row in self.rows(array)]
        return self._nested(rows, replace(array, extents=tuple(extents)))

    def set_row(self, array: Array, index: int, row: Array) -> None:
        if self.live(array).is_flat or array.is_deferred:
            raise CompilerBug("a row is replaced in an array that has no list of rows")
        self.memory.store(array.data, index, row)

    def box(self, fields: Sequence[Value], types: Sequence[Type]) -> Box:
        home = frozenset([self.memory.on_heap("a box", [])])
        return Box(tuple(fields), tuple(map(flattened, types)), home)

    def open_box(self, box: Box | None, types: Sequence[Type]) -> Box | None:
        for block in box.borrowed if box else ():
            block.require_alive()
        if box and box.types != tuple(map(flattened, types)):
            raise ExecutionError("this $Bog was made by another forward pass")
        return box

    # Adding

    def add_element(self, pointer: Pointer, index: int, term: Value) -> None:
        cell, cells = self.memory.cell(pointer, index, Mode.ADD), pointer.block.cells
        if cells[cell] is UNWRITTEN:
            raise CompilerBug(f"{pointer.block.name}[{cell}] is added to, but was never written")
        total = self.plus(cells[cell], term)
        cells[cell] = (
            self.real(total) if type(cells[cell]) is self.real and total is not POISON else total
        )

    def add_to(self, target: Array, term: Array) -> None:
        same_size(target.extents[0], self.live(term).extents[0])
        for index, row in enumerate(self.rows(term) if target.scalar != UNIT else ()):
            if target.depth == 1:
                self.add_element(self.data(target), index, row)
            else:
                self.add_to(self.row(target, index), row)

    def plus(self, a: Value, b: Value) -> Value:
        if a is POISON or b is POISON:
            return POISON
        if isinstance(a, Array):
            return self._sum_of_arrays(self.live(a), self.live(b))
        if isinstance(a, Box) and isinstance(b, Box):
            self.open_box(b, a.types)
            total = self.box(
                [self.plus(*pair) for pair in zip(a.fields, b.fields, strict=True)], a.types
            )
            return replace(total, borrowed=total.borrowed | a.borrowed | b.borrowed)
        if b is None or isinstance(b, bool | str | Box):  # these are only copied, by adding to zero
            return a if b is None else b
        return wrapped(a + b) if isinstance(a, int) else a + b

    def _sum_of_arrays(self, a: Array, b: Array) -> Array:
        same_size(a.extents[0], b.extents[0])
        like = max(a, b, key=lambda each: (each.is_flat, each.extents))
        total = self.new_zeros_like(like, _nested_type(like))
        self.add_to(total, a)
        self.add_to(total, b)
        return self._deferred(total, a, b)

    def onehot(self, like: Array, index: int, row: Value) -> Array:
        if not 0 <= index < like.extents[0]:
            raise ExecutionError(f"index {index} is out of range for size {like.extents[0]}")
        total = self.new_zeros_like(like, _nested_type(like))
        if like.depth > 1:
            self.add_to(self.row(total, index), row)
        elif like.scalar != UNIT:
            self.add_element(total.data, index, row)
        return self._deferred(total, row, None if like.is_flat else like)

    def _deferred(self, total: Array, *sources: Value) -> Array:
        borrowed = frozenset(block for source in sources for block in reachable(source))
        return replace(total, is_deferred=True, borrowed=borrowed)

    # The caller's values

    def from_leaf(self, leaf: Value, t: Type) -> Value:
        if not isinstance(t, Tensor):
            return self.kinds[t](leaf) if t in self.kinds else leaf
        scalar, is_flat = scalar_of(t), leaf.ndim == depth(t)
        if is_flat:
            cells = [self.from_leaf(x, scalar) for x in (leaf.flat if scalar != UNIT else ())]
        else:
            cells = [self.from_leaf(row, row_type(t)) for row in leaf]
        block = Block("an argument", cells, is_writable=False)
        return Array(Pointer(block), leaf.shape, depth(t), scalar, is_flat)

    def to_leaf(self, value: Value, t: Type) -> Value:
        """A tensor has an axis for every index if it is flat, and else for each of its own."""
        if value is POISON:
            raise CompilerBug("a result is undefined")
        if not isinstance(t, Tensor):
            return value.item() if isinstance(value, np.generic) else value
        is_flat = self.live(value).is_flat or t.rank == value.depth
        shape = [self.extent(value, axis) for axis in range(value.depth if is_flat else t.rank)]
        if is_flat and scalar_of(t) == UNIT:
            return np.empty(shape, [])
        parts = [value]
        for _ in shape:
            parts = [row for part in parts for row in self.rows(part)]
        element = scalar_of(t) if is_flat else t.element
        kinds: dict[Type, type] = {FLOAT: self.real, INTEGER: np.int64, BOOL: bool}
        leaves = (self.to_leaf(part, element) for part in parts)
        return np.fromiter(leaves, kinds.get(element, object), len(parts)).reshape(shape)


def wrapped(n: int) -> int:
    return n if -(2**63) <= n < 2**63 else (n + 2**63) % 2**64 - 2**63


def _nested_type(array: Array) -> Type:
    """One that promises nothing of the rows' sizes."""
    leaf = array.scalar
    for _ in range(array.depth):
        leaf = Tensor(1, leaf)
    return leaf
