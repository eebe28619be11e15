"""Arrays as lowering sees them, and the statements that read and write them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias

from ksc.lang.errors import Span
from ksc.lang.ir import NOTHING, Const
from ksc.lang.ir import ZERO as ZERO_OF
from ksc.lang.types import INTEGER, UNIT, Tensor, Type, depth, is_flat, rank_of, row_type, scalar_of
from ksc.loops.affine import ZERO, Affine, Reg, is_tame, product_of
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
    operand_of,
)

_WRITTEN_OUT = 4  # a copy this short needs no loop


@dataclass(frozen=True, slots=True)
class Flat:
    """Part of a buffer, in row-major order. Taking a row is arithmetic on the offset."""

    buffer: Reg
    offset: Affine
    extents: tuple[Affine, ...]
    path: tuple[Affine, ...] = ()


@dataclass(frozen=True, slots=True)
class Zeros:
    """A flat array of zeros, which needs no memory."""

    scalar: Type
    extents: tuple[Affine, ...]


@dataclass(frozen=True, slots=True)
class Handle:
    """A `ks::Array`, whose layout is known at run time. Unless `forced`, it may be deferred."""

    reg: Reg
    extents: tuple[Affine, ...]
    forced: bool = False
    is_zero: bool = False


Array: TypeAlias = Flat | Zeros | Handle
Value: TypeAlias = Operand | Array


@dataclass(eq=False)
class Destination:
    """Where a value belongs. An `empty` one holds nothing yet; to any other, values are added."""

    target: Flat | Handle
    empty: bool


def constant(value: Const) -> Operand:
    number = value.value
    return Affine.of(number) if value.type is INTEGER and isinstance(number, int) else value


def scalar_type(scalar: Type) -> str:
    return "ks::Unit" if scalar == UNIT else f"ks::{str(scalar).removeprefix('$')}"


def cpp_type(leaf: Type) -> str:
    scalar = scalar_type(scalar_of(leaf))
    return f"ks::Array<{depth(leaf)}, {scalar}>" if depth(leaf) else scalar


def ranks(leaf: Type) -> list[int]:
    """Those of the tensors in a leaf, outermost first."""
    return [leaf.rank, *ranks(leaf.element)] if isinstance(leaf, Tensor) else []


def with_extents(code: str, leaf: Type) -> str:
    """Code for a handle that may lack some of the extents that its type promises."""
    return f"ks::with_extents<{rank_of(leaf)}>({code})" if rank_of(leaf) > 1 else code


def holes(count: int, start: int = 0) -> str:
    """Places for so many operands in a `Let`'s code."""
    return ", ".join(f"{{{k}}}" for k in range(start, start + count))


class Memory:
    """Appends statements to the block that is being lowered."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.span: Span | None = None
        self.sizes: dict[Reg, Affine] = {}

    def emit(self, statement: Statement) -> None:
        self.statements.append(statement)

    @contextmanager
    def block(self) -> Iterator[list[Statement]]:
        outer, self.statements = self.statements, []
        yield self.statements
        self.statements = outer

    def let(self, reg: Reg | None, name: str, code: str, *args: Operand, pure: bool = True) -> None:
        self.emit(Let(reg, name, code, args, self.span, pure=pure))

    def fixed(self, value: Operand, name: str = "n", *, is_size: bool = False) -> Affine:
        """An integer in a register of its own, which affine maps treat as a symbol."""
        reg = Reg(name, INTEGER, is_size=is_size)
        self.emit(Let(reg, "copy", "{0}", (value,), self.span, cost=0, simd=True))
        return Affine.of(reg)

    def check(self, test: Test, *args: Operand, unless_zero: Sequence[Affine] = ()) -> None:
        match test, args:
            case Test.SAME_SIZE, (left, right) if left == right:
                pass
            case Test.EXTENT, (Affine() as n,) if is_tame(n) and all(c > 0 for _, c in n.terms):
                pass
            case _:
                sweeps = tuple((ZERO, n) for n in unless_zero if not n.constant)
                self.emit(Check(test, args, self.span, sweeps))

    def same_extents(self, left: Sequence[Affine], right: Sequence[Affine]) -> None:
        """Up to the first empty axis, since rows that do not exist cannot differ."""
        for axis, pair in enumerate(zip(left, right, strict=False)):
            self.check(Test.SAME_SIZE, *pair, unless_zero=left[:axis])

    # Making and converting arrays

    def allocate(
        self, name: str, element: Type, extents: Sequence[Affine], lifetime: Lifetime
    ) -> Flat:
        buffer = Reg(name, element, pointer=True)
        self.emit(Alloc(buffer, tuple(extents), lifetime, self.span))
        self.sizes[buffer] = product_of(extents)
        return Flat(buffer, ZERO, tuple(extents))

    def value_in(self, reg: Reg, known: Sequence[Affine] = (), *, forced: bool = False) -> Value:
        """The value of a register that is assigned once."""
        if not isinstance(reg.type, Tensor):
            return NOTHING if reg.type == UNIT else operand_of(reg)
        extents = list(known[: reg.type.rank])
        for axis in range(len(extents), reg.type.rank):
            size = Reg(f"{reg.name}_size", INTEGER, is_size=True)
            self.let(size, "size", f"{{0}}.dim[{axis}]", reg)
            extents.append(Affine.of(size))
        return Handle(reg, tuple(extents), forced)

    def snapshot(
        self, variable: Reg, known: Sequence[Affine] = (), *, forced: bool = False
    ) -> Value:
        """The present value of a register that is assigned more than once."""
        reg = Reg(variable.name, variable.type)
        if reg.type != UNIT:
            self.emit(Let(reg, "copy", "{0}", (operand_of(variable),), cost=0, simd=True))
        return self.value_in(reg, known, forced=forced)

    def computed(
        self, name: str, leaf: Type, code: str, *args: Operand, known: Sequence[Affine] = ()
    ) -> Value:
        """The result of a function of the runtime."""
        reg = Reg("t", leaf)
        self.let(reg, name, code, *args)
        return self.value_in(reg, known)

    def operand(self, value: Value) -> Operand:
        """A value in a form that can be passed on, or kept in a register."""
        match value:
            case Handle(reg):
                return reg
            case Flat(buffer, offset, extents):
                reg = Reg(buffer.name, Tensor(len(extents), buffer.type))
                code = f"ks::view<{len(extents)}>({{0}} + {{1}}, {holes(len(extents), 2)})"
                self.let(
                    reg, "view", code, buffer, ZERO if buffer.type == UNIT else offset, *extents
                )
                return reg
            case Zeros(scalar, extents):
                reg = Reg("zeros", Tensor(len(extents), scalar))
                code = f"ks::zeros<{scalar_type(scalar)}>({{ctx}}, {{site}}, {holes(len(extents))})"
                self.let(reg, "zeros", code, *extents)
                return reg
        return value

    def opened(self, array: Array) -> Array:
        """An array in a form that can be indexed."""
        if not isinstance(array, Handle):
            return array
        reg = array.reg
        if not array.forced:
            reg = Reg(reg.name, reg.type)
            force = "flatten" if is_flat(reg.type) else "force"
            self.let(reg, "force", f"ks::{force}({{ctx}}, {{0}}, {{site}})", array.reg)
        if not is_flat(reg.type):
            return replace(array, reg=reg, forced=True)
        buffer = Reg(reg.name, scalar_of(reg.type), pointer=True)
        self.let(buffer, "data", "ks::data({0})", reg)
        self.sizes[buffer] = product_of(array.extents)
        return Flat(buffer, ZERO, array.extents)

    def exported(self, array: Handle) -> Value:
        """An array for code outside the kernel, which reads its rows' extents as they stand."""
        leaf = array.reg.type
        if max(ranks(leaf)[1:], default=1) == 1:
            return array
        levels = ", ".join(map(str, ranks(leaf)))
        code = f"ks::with_all_extents<{levels}>({{ctx}}, {{0}}, {{site}})"
        return self.computed("extents", leaf, code, array.reg)

    def row(self, array: Array, index: Affine, name: str = "row", *, forced: bool = False) -> Array:
        """Row `index` of an opened array. A flat scalar is a `Flat` with no extents."""
        match array:
            case Zeros(scalar, extents):
                return Zeros(scalar, extents[1:])
            case Flat(buffer, offset, (_, *rest), path):
                stride = product_of(rest)
                if not (index * stride).is_canonical():
                    stride = self.fixed(stride, "stride")
                return Flat(buffer, offset + index * stride, tuple(rest), (*path, index))
        assert isinstance(array, Handle)
        reg = Reg(name, row_type(array.reg.type))
        self.let(reg, "row", with_extents("ks::row({ctx}, {0}, {1})", reg.type), array.reg, index)
        found = self.value_in(reg, forced=forced)
        assert isinstance(found, Handle)
        return found

    def read(self, array: Array, name: str) -> Value:
        """Load a row that has turned out to be a scalar."""
        if array.extents:
            return array
        if isinstance(array, Zeros):
            return constant(ZERO_OF[array.scalar])
        assert isinstance(array, Flat)
        reg = Reg(name, array.buffer.type)
        self.emit(Load(reg, array.buffer, array.offset))
        return operand_of(reg)

    # Writing to destinations

    def destination_row(self, whole: Destination, index: Affine) -> Destination:
        target = self.opened(self.row(whole.target, index, forced=True))
        assert not isinstance(target, Zeros)
        return Destination(target, whole.empty)

    def clear(self, destination: Destination) -> None:
        """Make a destination ready to be added to."""
        if destination.empty:
            target = destination.target
            assert isinstance(target, Flat)
            self._elementwise(Zeros(target.buffer.type, target.extents), destination)

    def put(self, value: Value, destination: Destination) -> None:
        target = destination.target
        if not isinstance(value, Flat | Zeros | Handle):
            assert isinstance(target, Flat)
            is_nothing = not destination.empty and value in (ZERO, ZERO_OF[target.buffer.type])
            if target.buffer.type != UNIT and not is_nothing:
                self.emit(
                    Store(target.buffer, target.offset, value, not destination.empty, target.path)
                )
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
        arrays = self.operand(target), self.operand(value)
        self.let(None, "add", "ks::add_to({ctx}, {0}, {1}, {site})", *arrays, pure=False)

    def _elementwise(self, source: Flat | Zeros, destination: Destination) -> None:
        target = destination.target
        assert isinstance(target, Flat)
        count = product_of(target.extents)
        index = Reg("k", INTEGER, is_index=True)
        written_out = count.constant is not None and count.constant <= _WRITTEN_OUT
        steps = (
            [Affine.of(k) for k in range(count.constant or 0)]
            if written_out
            else [Affine.of(index)]
        )
        with self.block() as body:
            for step in steps if target.buffer.type != UNIT else ():
                element = replace(source, extents=())
                if isinstance(element, Flat):
                    element = replace(element, offset=element.offset + step)
                value = self.operand(self.read(element, "x"))
                where = target.offset + step
                self.emit(Store(target.buffer, where, value, not destination.empty, target.path))
        if written_out or not body:
            self.statements += body
        else:
            if not count.is_canonical():
                count = self.fixed(count)
            self.emit(For(index, ZERO, count, tuple(body), None))
        destination.empty = False

    def handle_over_rows(self, rows: Flat, leaf: Type, extents: Sequence[Affine]) -> Handle:
        """The array whose rows are the handles in a buffer."""
        reg = Reg(rows.buffer.name, leaf)
        assert len(extents) == rank_of(leaf)
        self.let(
            reg, "rows", f"ks::of_rows({{0}}, {holes(len(extents), 1)})", rows.buffer, *extents
        )
        return Handle(reg, tuple(extents), forced=not is_flat(leaf))
