"""Lowering of primitives: those on arrays and boxes here, and scalar ones by their associations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ksc.lang.errors import CompileError
from ksc.lang.ir import NOTHING, Atom, Binding, Call, Const, Var
from ksc.lang.prims import Prim
from ksc.lang.types import (
    BOG,
    INTEGER,
    STRING,
    UNIT,
    Tensor,
    Type,
    depth,
    is_flat,
    row_type,
    scalar_of,
)
from ksc.loops.affine import Affine, Reg
from ksc.loops.ir import Let, Operand, Test
from ksc.loops.memory import (
    Destination,
    Flat,
    Handle,
    Value,
    Zeros,
    cpp_type,
    holes,
    scalar_type,
    with_extents,
)

if TYPE_CHECKING:
    from ksc.loops.lower import Lowering

_AFFINE = (Prim.ADD, Prim.SUB, Prim.NEG, Prim.MUL, Prim.PLUS)
_AFFINE_TERMS = 8  # a longer sum becomes an ordinary value, which bounds the work per index


def lower_primitive(low: Lowering, binding: Binding, call: Call) -> None:
    out, memory = binding.outs[0], low.memory
    value: Value | None
    match call:
        case Call(Prim.AT, (index, array)):
            opened = low.open(array)
            memory.check(Test.INDEX, low.integer(index), opened.extents[0])
            row = memory.row(opened, low.integer(index), out.name)
            value = NOTHING if out.type == UNIT else memory.read(row, out.name)
        case Call(Prim.SIZE, (Const(int(axis)), array)):
            value = low.array(array).extents[axis]
        case Call(Prim.EXTENT, (n,)):
            value = low.extent(n)
        case Call(Prim.BOUND, (index, size)):
            value = low.integer(index)
            memory.check(Test.INDEX, value, low.integer(size))
        case Call(Prim.REQUIRE, args):
            memory.check(Test.REQUIRE, *_operands(low, args))
            value = NOTHING
        case Call(Prim.STOP_GRADIENT, (x,)):
            value = low.value(x)
        case Call(Prim.ZEROS, (_, *extents)):
            value = Zeros(scalar_of(out.type), tuple(low.extent(n) for n in extents))
        case Call(Prim.ZERO, (_, like)):
            value = _zero_like(low, out, like)
        case Call(Prim.ONEHOT | Prim.PLUS) if isinstance(out.type, Tensor) or out.type is BOG:
            value = _sum(low, out, call)
        case Call(Prim.VEC | Prim.STACK, rows):
            value = _literal(low, out, rows)
        case Call(Prim.CONTRACT):
            _contract(low, out, call)
            value = None
        case Call(Prim.BOX, leaves):
            operands = _operands(low, leaves)
            value = memory.computed(
                "box", BOG, f"ks::box({{ctx}}, {holes(len(operands))})", *operands
            )
        case Call(Prim.UNBOX, (box, *defaults)):
            _unbox(low, binding.outs, box, defaults)
            value = None
        case _:
            value = _affine(low, call) or _scalar(low, binding, call)
    if value:
        low.values[out] = value


def _operands(low: Lowering, atoms: Sequence[Atom]) -> tuple[Operand, ...]:
    return tuple(low.memory.operand(low.value(atom)) for atom in atoms)


def _affine(low: Lowering, call: Call) -> Affine | None:
    """Integer arithmetic composes into affine maps for as long as it stays affine."""
    if call.function.result is not INTEGER or call.prim not in _AFFINE:
        return None
    first, *rest = map(low.integer, call.args)
    match call.prim:
        case Prim.NEG:
            result = -first
        case Prim.SUB:
            result = first - rest[0]
        case Prim.MUL:
            if first.has_index and rest[0].has_index:
                return None
            result = first * rest[0]
        case _:
            result = first + rest[0]
    is_long = len(result.terms) > _AFFINE_TERMS or any(len(p) > 3 for p, _ in result.terms)
    return low.memory.fixed(result) if is_long else result


def _scalar(low: Lowering, binding: Binding, call: Call) -> Value | None:
    function, symbols = call.function, low.facts.symbols
    simd = symbols.associate("simd", function)
    code = simd or symbols.associate("cpp", function)
    if not isinstance(code, str) or len(binding.outs) != 1:
        raise CompileError(f"{function.name} has no C++ for one result", binding.span)
    out, traits = binding.outs[0], low.facts.traits(function)
    reg = None if out.type == UNIT else Reg(out.name, out.type)
    args = tuple(
        low.memory.operand(low.open(a) if depth(a.type) else low.value(a)) for a in call.args
    )
    match call:
        case Call(Prim.DIV | Prim.MOD as name, (_, Const(int(divisor)))) if divisor not in (0, -1):
            code = simd = "{0} / {1}" if name is Prim.DIV else "{0} % {1}"
    label, pure = function.name.base.name, not (traits.prints or traits.checks)
    low.memory.emit(Let(reg, label, code, args, low.memory.span, traits.cost, bool(simd), pure))
    return low.memory.value_in(reg) if reg else NOTHING


def _zero_like(low: Lowering, out: Var, like: Atom) -> Value:
    array, scalar = low.array(like), scalar_of(out.type)
    if len(array.extents) == depth(out.type):
        return Zeros(scalar, array.extents)
    reg = Reg(out.name, out.type)
    code = f"ks::zero_like<{scalar_type(scalar)}>({{ctx}}, {{0}}, {{site}})"
    low.memory.let(reg, "zero", code, low.memory.operand(array))
    return Handle(reg, array.extents, forced=True, is_zero=True)


def _sum(low: Lowering, out: Var, call: Call) -> Value | None:
    memory = low.memory
    if scalar_of(out.type) == UNIT:
        return low.value(call.args[0])
    if destination := low.place(out):
        if call.prim is Prim.PLUS:
            for term in call.args:
                low.deliver(term, destination)
        else:
            like, index, row = call.args
            memory.same_extents(destination.target.extents, low.array(like).extents)
            if not low.is_sunk(row):
                low.deliver(row, low.hot_row(destination, index))
        low.arrived(out, destination)
        return None
    first = call.args[0]
    known = low.array(first).extents if isinstance(first.type, Tensor) else ()
    operands = _operands(low, call.args)
    name = "onehot" if call.prim is Prim.ONEHOT else "plus"
    code = f"ks::{name}({{ctx}}, {holes(len(operands))}, {{site}})"
    return memory.computed(f"deferred {name}", out.type, code, *operands, known=known)


def _literal(low: Lowering, out: Var, rows: Sequence[Atom]) -> Value | None:
    memory, count = low.memory, Affine.of(len(rows))
    assert isinstance(out.type, Tensor)
    inner = low.array(rows[0]).extents[: out.type.rank - 1] if out.type.rank > 1 else ()
    destination = low.destination(out)
    if destination is None and is_flat(out.type):
        destination = low.buffer_for(out, (count, *inner))
    if destination:
        memory.same_extents(destination.target.extents, [count])
        for position, row in enumerate(rows):
            place = memory.destination_row(destination, Affine.of(position))
            low.deliver(row, place)
            memory.clear(place)
        destination.empty = False
        low.arrived(out, destination)
        return None
    handles: Flat = memory.allocate(out.name, row_type(out.type), [count], low.lifetime(out))
    for position, row in enumerate(rows):
        memory.same_extents(inner, low.array(row).extents)
        place = memory.destination_row(Destination(handles, empty=True), Affine.of(position))
        memory.put(memory.operand(low.value(row)), place)
    return memory.handle_over_rows(handles, out.type, (count, *inner))


def _contract(low: Lowering, out: Var, call: Call) -> None:
    memory, by_blas = low.memory, call.function.name.base.name != "$contract"
    extents = [low.extent(n) for n in call.args[:2]]
    destination = low.destination(out)
    if not (destination and isinstance(destination.target, Flat)):
        destination = low.buffer_for(out, extents)
    target = destination.target
    assert isinstance(target, Flat)
    memory.same_extents(target.extents, extents)
    memory.clear(destination)
    factors = [
        memory.operand(low.open(a) if depth(a.type) else low.value(a)) for a in call.args[2:]
    ]
    operands = f"{{0}} + {holes(3, 1)}, {{{{{holes(3, 4)}}}}}, {{{{{holes(3, 7)}}}}}"
    code = f"ks::contract<ks::by_{'blas' if by_blas else 'loops'}>({{ctx}}, {operands}, {{site}})"
    args = target.buffer, target.offset, *extents, *factors
    memory.let(None, call.function.name.base.name, code, *args, pure=False)
    how = "sent to BLAS" if by_blas else "tiled, in ksc's own loops"
    low.facts.remark(memory.span, f"a matrix product: {how}")
    low.arrived(out, destination)


def _unbox(low: Lowering, outs: Sequence[Var], box: Atom, defaults: Sequence[Atom]) -> None:
    memory = low.memory
    (source,) = _operands(low, [box])
    types = ", ".join(cpp_type(out.type) for out in outs)
    opened = Reg("box", BOG)
    memory.let(opened, "unbox", f"ks::open<{types}>({{ctx}}, {{0}}, {{site}})", source)
    offset = 0
    for out, default in zip(outs, defaults, strict=True):
        code = with_extents(f"ks::field({{0}}, {offset}, {{1}})", out.type)
        low.values[out] = memory.computed(
            "field", out.type, code, opened, *_operands(low, [default])
        )
        offset += _words(out.type)


def _words(leaf: Type) -> int:
    """The room that a leaf takes in a box: see `box.h`."""
    return depth(leaf) + 2 if depth(leaf) else 2 if leaf is STRING else 1
