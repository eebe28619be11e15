"""Arrays as lowering sees them, and the statements that read and write them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias

from ksc.lang.errors import Span
from ksc.lang.ir import NOTHING
from ksc.lang.types import INTEGER, UNIT, Tensor, Type, is_flat, rank_of, row_type, scalar_of
from ksc.loops import ops
from ksc.loops.affine import ZERO, Affine, Reg, cannot_wrap, product_of
from ksc.loops.edit import Code
from ksc.loops.ir import (
    Alloc,
    Check,
    For,
    Let,
    Lifetime,
    Load,
    Operand,
    Statement,
    Store,
    Test,
    loaded_type,
    operand_of,
    zero_of,
)

_WRITTEN_OUT = 4  # a copy this short needs no loop


@dataclass(frozen=True, slots=True)
class Flat:
    """Part of a buffer, in row-major order. Taking a row is arithmetic on the offset.

    `subscripts` lead here from the whole buffer. A buffer that is never written needs none.
    """

    buffer: Reg
    offset: Affine
    extents: tuple[Affine, ...]
    subscripts: tuple[Affine, ...] | None = ()


@dataclass(frozen=True, slots=True)
class Zeros:
    """A flat array of zeros, which needs no memory."""

    scalar: Type
    extents: tuple[Affine, ...]


@dataclass(frozen=True, slots=True)
class Handle:
    """An array whose layout is known at run time. Unless `forced`, it may be deferred."""

    reg: Reg
    extents: tuple[Affine, ...]
    forced: bool = False
    is_zero: bool = False


Array: TypeAlias = Flat | Zeros | Handle
Value: TypeAlias = Operand | Array


@dataclass(eq=False)
class Destination:
    """Where a value belongs. An `empty` one holds nothing yet; to any other, values are added.

    One that `is_old` was not made for this sum, which may touch little of it.
    """

    target: Flat | Handle
    empty: bool
    is_old: bool = False

    @property
    def scalar(self) -> Type:
        target = self.target
        return scalar_of(target.buffer.type if isinstance(target, Flat) else target.reg.type)


class Memory:
    """Appends statements to the block that is being lowered."""

    def __init__(self) -> None:
        self.code = Code()
        self.span: Span | None = None

    def emit(self, statement: Statement) -> None:
        self.code.append(statement)

    @contextmanager
    def block(self) -> Iterator[Code]:
        outer, self.code = self.code, Code()
        yield self.code
        self.code = outer

    @contextmanager
    def blaming(self, span: Span | None) -> Iterator[None]:
        """Errors are reported at this place, if there is one."""
        outer, self.span = self.span, span or self.span
        yield
        self.span = outer

    def let(self, reg: Reg, op: ops.Op, *args: Operand) -> Reg:
        self.emit(Let(reg, op, args, self.span))
        return reg

    def run(self, op: ops.Op, *args: Operand) -> None:
        self.emit(Let(None, op, args, self.span))

    def fixed(self, value: Operand, name: str = "n", *, is_size: bool = False) -> Affine:
        """An integer in a register of its own, which affine maps treat as a symbol."""
        value = self.code.canonical(value) if isinstance(value, Affine) else value
        return Affine.of(self.let(Reg(name, INTEGER, is_size=is_size), ops.COPY, value))

    def check(self, test: Test, *args: Operand, unless_zero: Sequence[Affine] = ()) -> None:
        match test, args:
            case Test.SAME_SIZE, (left, right) if left == right:
                pass
            case Test.EXTENT, (Affine() as n,) if cannot_wrap(n) and n.is_natural:
                pass
            case _:
                sweeps = tuple((ZERO, n) for n in unless_zero if not n.constant)
                self.emit(Check(test, args, self.span, sweeps))

    def same_extents(self, left: Sequence[Affine], right: Sequence[Affine]) -> None:
        """Up to the first empty axis, since rows that do not exist cannot differ."""
        for axis, pair in enumerate(zip(left, right, strict=False)):
            if any(n.constant == 0 for n in left[:axis]):
                break
            self.check(Test.SAME_SIZE, *pair, unless_zero=left[:axis])

    # Making and converting arrays

    def allocate(
        self, name: str, element: Type, extents: Sequence[Affine], lifetime: Lifetime
    ) -> Flat:
        buffer = Reg(name, element, pointer=True)
        self.emit(Alloc(buffer, tuple(extents), lifetime, self.span))
        return Flat(buffer, ZERO, tuple(extents))

    def handle_in(self, reg: Reg, known: Sequence[Affine] = (), *, forced: bool = False) -> Handle:
        extents = list(known[: rank_of(reg.type)])
        for axis in range(len(extents), rank_of(reg.type)):
            size = Reg(f"{reg.name}_size", INTEGER, is_size=True)
            extents.append(Affine.of(self.let(size, ops.EXTENT, reg, Affine.of(axis))))
        return Handle(reg, tuple(extents), forced)

    def value_in(self, reg: Reg, known: Sequence[Affine] = (), *, forced: bool = False) -> Value:
        """The value of a register that is assigned once."""
        if isinstance(reg.type, Tensor):
            return self.handle_in(reg, known, forced=forced)
        return NOTHING if reg.type == UNIT else operand_of(reg)

    def snapshot(
        self, variable: Reg, known: Sequence[Affine] = (), *, forced: bool = False
    ) -> Value:
        """The present value of a register that is assigned more than once."""
        reg = Reg(variable.name, variable.type)
        if reg.type != UNIT:
            self.emit(Let(reg, ops.COPY, (operand_of(variable),)))
        return self.value_in(reg, known, forced=forced)

    def computed(
        self, op: ops.Op, leaf: Type, *args: Operand, known: Sequence[Affine] = ()
    ) -> Value:
        return self.value_in(self.let(Reg("t", leaf), op, *args), known)

    def operand(self, value: Value, view: ops.Op = ops.VIEW) -> Operand:
        """A value in a form that can be passed on, or kept in a register."""
        match value:
            case Handle(reg):
                return reg
            case Flat(buffer, offset, extents):
                reg = Reg(buffer.name, Tensor(len(extents), buffer.type))
                return self.let(
                    reg, view, buffer, ZERO if buffer.type == UNIT else offset, *extents
                )
            case Zeros(scalar, extents):
                return self.let(Reg("zeros", Tensor(len(extents), scalar)), ops.ZEROS, *extents)
        return value

    def opened(self, array: Array) -> Array:
        """An array in a form that can be indexed."""
        if not isinstance(array, Handle):
            return array
        reg = array.reg
        if not array.forced:
            force = ops.FLATTEN if is_flat(reg.type) else ops.FORCE
            reg = self.let(Reg(reg.name, reg.type), force, reg)
        if not is_flat(reg.type):
            return replace(array, reg=reg, forced=True)
        return Flat(self._buffer(ops.DATA, reg, array.extents), ZERO, array.extents, None)

    def writable(self, array: Array) -> Flat | Handle:
        """An owned array, in a form that can be written to."""
        if isinstance(array, Flat) and array.subscripts is not None:
            return array
        reg = self.operand(array)
        assert isinstance(reg, Reg)
        if not is_flat(reg.type):
            return Handle(reg, array.extents, forced=True)
        return Flat(self._buffer(ops.DATA_TO_UPDATE, reg, array.extents), ZERO, array.extents)

    def _buffer(self, op: ops.Op, handle: Reg, extents: Sequence[Affine]) -> Reg:
        return self.let(
            Reg(handle.name, scalar_of(handle.type), pointer=True), op, handle, *extents
        )

    def exported(self, array: Handle) -> Value:
        """An array for code outside the kernel, which reads its rows' extents as they stand."""
        leaf = inner = array.reg.type
        while isinstance(inner, Tensor):
            if rank_of(inner := inner.element) > 1:
                return self.computed(ops.WITH_EXTENTS, leaf, array.reg)
        return array

    def row(self, array: Array, index: Affine, name: str = "row") -> Array:
        """Row `index` of an opened array. A flat scalar is a `Flat` with no extents."""
        match array:
            case Zeros(scalar, extents):
                return Zeros(scalar, extents[1:])
            case Flat():
                return self.flat_row(array, index)
        return self.handle_in(
            self.let(Reg(name, row_type(array.reg.type)), ops.ROW, array.reg, index)
        )

    def flat_row(self, array: Flat, index: Affine) -> Flat:
        stride = product_of(array.extents[1:])
        if not (index * stride).is_canonical():
            stride = self.fixed(stride, "stride")
        subscripts = None if array.subscripts is None else (*array.subscripts, index)
        return Flat(array.buffer, array.offset + index * stride, array.extents[1:], subscripts)

    def read(self, array: Array, name: str) -> Value:
        """Load a row that has turned out to be a scalar."""
        if array.extents:
            return array
        if isinstance(array, Zeros):
            return zero_of(array.scalar)
        assert isinstance(array, Flat)
        reg = Reg(name, loaded_type(array.buffer.type))
        self.emit(Load(reg, array.buffer, array.offset, array.subscripts or ()))
        return operand_of(reg)

    def handle_over_rows(self, rows: Flat, leaf: Type, extents: Sequence[Affine]) -> Handle:
        """The array whose rows are the handles in a buffer."""
        assert len(extents) == rank_of(leaf)
        reg = self.let(Reg(rows.buffer.name, leaf), ops.OF_ROWS, rows.buffer, *extents)
        return Handle(reg, tuple(extents), forced=not is_flat(leaf))

    # Writing to destinations

    def sum_in(self, reg: Reg, known: Sequence[Affine] = ()) -> Destination:
        """The array in a register, as a place to add to."""
        handle = self.handle_in(reg, known, forced=True)
        if not is_flat(reg.type):
            return Destination(handle, empty=False)
        buffer = self._buffer(ops.DATA_TO_ADD_TO, reg, handle.extents)
        return Destination(Flat(buffer, ZERO, handle.extents), empty=False)

    def new_sum(self, name: str, leaf: Type, like: Handle) -> Destination:
        return self.sum_in(self.let(Reg(name, leaf), ops.NEW_ZEROS_LIKE, like.reg), like.extents)

    def destination_row(self, whole: Destination, index: Affine) -> Destination:
        if isinstance(target := whole.target, Flat):
            return replace(whole, target=self.flat_row(target, index))
        row = Reg("row", row_type(target.reg.type))
        return replace(self.sum_in(self.let(row, ops.ROW, target.reg, index)), is_old=whole.is_old)

    def clear(self, destination: Destination) -> None:
        """Make a destination ready to be added to."""
        if destination.empty:
            self._elementwise(Zeros(destination.scalar, destination.target.extents), destination)

    def put(self, value: Value, destination: Destination) -> None:
        target = destination.target
        if not isinstance(value, Flat | Zeros | Handle):
            assert isinstance(target, Flat)
            if destination.empty or value != zero_of(target.buffer.type):
                self._store(target, value, accumulate=not destination.empty)
            destination.empty = False
            return
        self.same_extents(target.extents, value.extents)
        if isinstance(value, Zeros) or (isinstance(value, Handle) and value.is_zero):
            return
        if isinstance(value, Handle) and (value.forced or destination.empty):
            value = self.opened(value)
        if isinstance(value, Flat) and isinstance(target, Flat):
            self._elementwise(value, destination)
            return
        self.clear(destination)
        self.run(ops.ADD_TO, self.operand(target, ops.VIEW_TO_ADD_TO), self.operand(value))

    def _store(self, place: Flat, value: Operand, *, accumulate: bool) -> None:
        if place.buffer.type != UNIT:
            self.emit(Store(place.buffer, place.offset, value, accumulate, place.subscripts or ()))

    def _elementwise(self, source: Flat | Zeros, destination: Destination) -> None:
        target, accumulate = destination.target, not destination.empty
        assert isinstance(target, Flat)
        destination.empty = False
        if target.buffer.type == UNIT:
            return

        def move(k: Affine) -> None:
            element = replace(source, extents=())
            if isinstance(element, Flat):
                element = replace(element, offset=element.offset + k)
            value = self.operand(self.read(element, "x"))
            self._store(replace(target, offset=target.offset + k), value, accumulate=accumulate)

        count = product_of(target.extents)
        if count.constant is not None and count.constant <= _WRITTEN_OUT:
            for k in range(count.constant):
                move(Affine.of(k))
            return
        index = Reg("k", INTEGER, is_index=True)
        with self.block() as body:
            move(Affine.of(index))
        self.emit(For(index, ZERO, self.code.canonical(count), tuple(body)))
