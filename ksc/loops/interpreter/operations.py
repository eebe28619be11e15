"""What each operation means. An edef's meaning is its `python` association."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import TypeAlias

import numpy as np

from ksc.lang.errors import CompilerBug
from ksc.lang.ir import Function
from ksc.lang.prims import Prim
from ksc.lang.symbols import Symbols
from ksc.lang.types import FLOAT, UNIT, Type, depth, scalar_of
from ksc.loops import ops
from ksc.loops.interpreter.arrays import Array, Runtime
from ksc.loops.interpreter.memory import POISON, Pointer, Value
from ksc.loops.ir import Let, type_of

Meaning: TypeAlias = Callable[..., Value]
Implement: TypeAlias = Callable[[Function], Callable[..., tuple[Value, ...]]]


class Operations:
    def __init__(
        self, runtime: Runtime, width: int, symbols: Symbols, implement: Implement
    ) -> None:
        self.runtime, self.width, self.symbols, self.implement = runtime, width, symbols, implement
        self._of_scalars = cache(self._scalar_meaning)

    def meaning(self, let: Let) -> Meaning:
        op, types = let.op, tuple(map(type_of, let.args))
        result = let.reg.type if let.reg else UNIT
        if isinstance(op, ops.ByLane):
            return self._by_lane(self._of_scalars(op.inner, types[1:], result))
        if op.lanewise and let.reg and let.reg.lanes and not let.reg.pointer:
            one = self._of_scalars(op, types, result)
            return lambda *vectors: list(map(one, *vectors))
        return self._of_vectors(op, result) or self._of_scalars(op, types, result)

    def combine(self, reduction: Prim, leaf: Type) -> Meaning:
        return self._of_scalars(ops.arithmetic(reduction), (leaf, leaf), leaf)

    def call(self, function: Function, *args: Value) -> list[Value]:
        """An edef, on all of its leaves."""
        pairs = zip(args, function.arg_leaves, strict=True)
        leaves = [self._admitted(self.runtime.to_leaf(x, t) if depth(t) else x) for x, t in pairs]
        results = zip(self.implement(function)(*leaves), function.result_leaves, strict=True)
        return [self.runtime.from_leaf(y, t) for y, t in results]

    @staticmethod
    def _admitted(x: Value) -> Value:
        return np.int64(x) if type(x) is int else x

    def _scalar_meaning(self, op: ops.Op, types: tuple[Type, ...], result: Type) -> Meaning:
        if meaning := self._of_arrays(op, types, result):
            return meaning
        if op in (ops.COPY, ops.RARELY):
            return lambda x: x
        if op is ops.FLUSH:
            tiny, zero = np.finfo(self.runtime.real).tiny, self.runtime.zero(FLOAT)
            return lambda x: zero if x is not POISON and abs(x) < tiny else x
        if op is ops.OVER_BY:
            over = self._of_scalars(ops.arithmetic(Prim.OVER), types[:2], result)
            return lambda d, x, r: d * r if _known(d, x, r) and x * r < 2 else over(d, x)
        function = ops.function_of(op, types, self.symbols)
        if any(map(depth, (*types, result))):
            return lambda *args: self.call(function, *args)[0]
        run, admitted, to_value = self.implement(function), self._admitted, self.runtime.from_leaf

        def scalar(*args: Value) -> Value:
            for arg in args:
                if arg is POISON:
                    return _despite_poison(op, args)
            return to_value(run(*map(admitted, args))[0], result)

        return scalar

    def _of_arrays(self, op: ops.Op, types: tuple[Type, ...], result: Type) -> Meaning | None:
        runtime, scalar = self.runtime, scalar_of(result)
        match op:
            case ops.VIEW | ops.VIEW_TO_ADD_TO:
                return lambda b, at, *sizes: Array(
                    Pointer(b.block, b.offset + at), sizes, len(sizes), scalar
                )
            case ops.DATA | ops.DATA_TO_ADD_TO | ops.DATA_TO_UPDATE:
                return self._data
            case ops.OF_ROWS:
                return lambda b, *sizes: Array(b, sizes, depth(result), scalar, is_flat=False)
            case ops.GROW:
                return self._grow
            case ops.PREFETCH:
                return lambda *_: None
            case ops.EXTENT:
                return runtime.extent
            case ops.ROW:
                return self._row
            case ops.ZEROS:
                return lambda *sizes: runtime.zeros(sizes, scalar)
            case ops.ZEROS_LIKE:
                return lambda like: runtime.zeros_like(like, scalar)
            case ops.NEW_ZEROS_LIKE:
                return lambda like: runtime.new_zeros_like(like, result)
            case ops.FORCE:
                return runtime.force
            case ops.FLATTEN:
                return runtime.flatten
            case ops.WITH_EXTENTS:
                return runtime.live
            case ops.OWNED:
                return lambda array: runtime.owned(array, result)
            case ops.SET_ROW:
                return runtime.set_row
            case ops.PLUS:
                return runtime.plus
            case ops.ONEHOT:
                return runtime.onehot
            case ops.ADD_TO:
                return runtime.add_to
            case ops.BOX:
                return lambda *fields: runtime.box(fields, types)
            case ops.OpenBox(fields=fields):
                return lambda box: runtime.open_box(box, fields)
            case ops.Field(position=position):
                return lambda box, default: box.fields[position] if box else default
            case ops.Edef(Prim.CONTRACT):
                return lambda b, at, *operands: self._contract(op.function, b, at, operands)
        return None

    def _of_vectors(self, op: ops.Op, result: Type) -> Meaning | None:
        lanes = range(self.width)
        match op:
            case ops.SPLAT:
                return lambda x: [x] * self.width
            case ops.RAMP:
                return lambda start: [start + lane for lane in lanes]
            case ops.FIRST_LANES:
                return lambda count: [lane < count for lane in lanes]
            case ops.ANY:
                return lambda *masks: any(self.active(mask) for mask in masks)
            case ops.SHIFT:
                return lambda count, earlier, later: (earlier + later)[self.width - count :][
                    : self.width
                ]
            case ops.STORE_ROWS:
                return self._store_rows
            case ops.Across(reduction=reduction):
                combine = self.combine(reduction, result)
                return lambda vector: reduce(combine, vector)
            case ops.ADD_SCALED:
                scale, add = self.combine(Prim.SCALE, FLOAT), self.combine(Prim.ADD, FLOAT)
                return lambda total, d, x: list(map(add, total, map(scale, d, x)))
        return None

    def active(self, mask: Sequence[Value] | None) -> list[int]:
        if mask is not None and POISON in mask:
            raise CompilerBug("a mask is undefined")
        return [lane for lane in range(self.width) if mask is None or mask[lane]]

    def _by_lane(self, one: Meaning) -> Meaning:
        def each(mask: Value, *args: Value) -> Value:
            results: list[Value] = [POISON] * self.width
            for lane in self.active(mask):
                results[lane] = one(*[x[lane] if isinstance(x, list) else x for x in args])
            return results

        return each

    def _data(self, array: Array, *extents: int) -> Pointer:
        if math.prod(extents) != math.prod(array.extents):
            raise CompilerBug(f"an array of the extents {array.extents} is taken to have {extents}")
        return self.runtime.data(array)

    def _row(self, array: Array, index: int) -> Value:
        if array.is_deferred:
            raise CompilerBug("a row is taken of an array that was not forced")
        return self.runtime.row(array, index)

    def _grow(self, tape: Pointer, size: int) -> Pointer:
        if size == 0:
            return Pointer(self.runtime.memory.on_heap("a tape", [POISON]))
        tape.block.require_alive()
        tape.block.cells[size:] = [POISON]
        return tape

    def _contract(
        self, function: Function, buffer: Pointer, at: int, args: Sequence[Value]
    ) -> None:
        (product,) = self.call(function, *args)
        for k, term in enumerate(self.runtime.scalars(product)):
            self.runtime.add_element(buffer, at + k, term)

    def _store_rows(
        self, target: Pointer, at: int, stride: int, source: Pointer, *rest: Value
    ) -> None:
        (start, step, count, mask), memory = rest, self.runtime.memory
        for lane in self.active(mask):
            for k in range(count):
                vector = memory.load(source, start + k * step)
                memory.store(target, at + lane * stride + k, vector[lane])


def _known(*values: Value) -> bool:
    return all(value is not POISON for value in values)


def _despite_poison(op: ops.Op, args: Sequence[Value]) -> Value:
    """Some operations need only one of their operands."""
    if op.effects & ~ops.Effect.FAILS or not (op.lanewise or op.prim is Prim.SELECT):
        raise CompilerBug(f"an operand of {op.name} is undefined")
    first, *rest = args
    match op.prim:
        case Prim.SELECT if first is not POISON:
            return rest[0] if first else rest[1]
        case Prim.SCALE | Prim.OVER if first is not POISON and first == 0:
            return first
        case Prim.BOTH | Prim.AND if known := [x for x in args if x is not POISON and not x]:
            return known[0]
    return POISON
