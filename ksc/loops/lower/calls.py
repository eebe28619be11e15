"""Lowering of primitives: the structural forms here, and any other as the operation that it is."""

from __future__ import annotations

from collections.abc import Sequence

from ksc.lang.errors import CompileError
from ksc.lang.ir import NOTHING, Atom, Binding, Call, Const, Var, integer
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, FLOAT, INTEGER, UNIT, Tensor, depth, is_flat, row_type, scalar_of
from ksc.loops import ops
from ksc.loops.affine import Affine, Reg
from ksc.loops.ir import Lifetime, Test
from ksc.loops.lower.memory import Destination, Flat, Handle, Value, Zeros
from ksc.loops.lower.placement import Placement
from ksc.loops.lower.updates import lower_update

_AFFINE = Prim.ADD, Prim.SUB, Prim.NEG, Prim.MUL, Prim.PLUS
_AFFINE_TERMS = 8  # a longer sum becomes an ordinary value, which bounds the work per index


def lower_primitive(low: Placement, binding: Binding, call: Call) -> None:
    out, memory = binding.outs[0], low.memory
    value: Value | None = None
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
            memory.check(Test.REQUIRE, *map(low.operand, args))
            value = NOTHING
        case Call(Prim.STOP_GRADIENT | Prim.DUP, leaves):
            for position, copy in enumerate(binding.outs):
                low.values[copy] = low.value(leaves[position % len(leaves)])
        case Call(Prim.ELIM):
            value = NOTHING
        case Call(Prim.ZEROS, (_, *extents)):
            value = Zeros(scalar_of(out.type), tuple(map(low.extent, extents)))
        case Call(Prim.ZERO, (_, like)):
            value = _zero_like(low, out, like)
        case Call(Prim.PLUS | Prim.ONEHOT, (first, *_)) if scalar_of(out.type) == UNIT:
            value = low.value(first)
        case Call(Prim.ONEHOT | Prim.PLUS) if isinstance(out.type, Tensor) or out.type is BOG:
            _sum(low, binding, call)
        case Call(Prim.VEC | Prim.STACK, rows):
            _literal(low, out, rows)
        case Call(Prim.SET | Prim.REPLACE | Prim.ADD_AT | Prim.MOVE | Prim.COPY):
            lower_update(low, out, call)
        case Call(Prim.CONTRACT):
            _contract(low, out, call)
        case Call(Prim.BOX, leaves):
            value = memory.computed(ops.BOX, BOG, *map(low.operand, leaves))
        case Call(Prim.UNBOX, (box, *defaults)):
            _unbox(low, binding.outs, box, defaults)
        case _:
            value = _affine(low, call) or _edef(low, binding, call)
    if value:
        low.values[out] = value


def _affine(low: Placement, call: Call) -> Affine | None:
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


def _edef(low: Placement, binding: Binding, call: Call) -> Value:
    function, symbols = call.function, low.facts.symbols
    lanewise = symbols.associate("simd", function) is not None
    if not (lanewise or symbols.associate("cpp", function)) or len(binding.outs) != 1:
        raise CompileError(f"{function.name} has no C++ for one result", binding.span)
    match call:
        case Call(Prim.DIV | Prim.MOD, (_, Const(int(divisor)))) if divisor not in (0, -1):
            op = ops.QUOTIENT if call.prim is Prim.DIV else ops.REMAINDER
        case _:
            traits, is_masked = low.facts.traits(function), symbols.associate("$masked", function)
            op = ops.edef(function, traits, lanewise=lanewise, is_masked=bool(is_masked))
    (out,), args = binding.outs, map(low.opened_operand, call.args)
    if out.type == UNIT:
        low.memory.run(op, *args)
        return NOTHING
    is_size = call.prim is Prim.MAX and integer(0) in call.args  # as a range's count is
    return low.memory.value_in(low.memory.let(Reg(out.name, out.type, is_size=is_size), op, *args))


def _zero_like(low: Placement, out: Var, like: Atom) -> Value:
    array = low.array(like)
    if len(array.extents) == depth(out.type):
        return Zeros(scalar_of(out.type), array.extents)
    reg = low.memory.let(Reg(out.name, out.type), ops.ZEROS_LIKE, low.operand(like))
    return Handle(reg, array.extents, forced=True, is_zero=True)


def _sum(low: Placement, binding: Binding, call: Call) -> None:
    (out,), first, memory = binding.outs, call.args[0], low.memory
    if call.prim is Prim.PLUS and isinstance(out.type, Tensor):
        low.check_terms(binding)
    if not (destination := low.place(out)):
        op = ops.ONEHOT if call.prim is Prim.ONEHOT else ops.PLUS
        known = low.array(first).extents if isinstance(first.type, Tensor) else ()
        low.values[out] = memory.computed(op, out.type, *map(low.operand, call.args), known=known)
        return
    if call.prim is Prim.PLUS:
        for term in call.args:
            with memory.blaming(low.consumer_of_term(binding)):
                low.deliver(term, destination)
    else:
        _, index, row = call.args
        low.check_fit(out, destination, low.array(first).extents)
        if not low.is_sunk(row):
            low.deliver(row, low.onehot_row(destination, index))
    low.arrived(out, destination)


def _literal(low: Placement, out: Var, rows: Sequence[Atom]) -> None:
    memory, count = low.memory, Affine.of(len(rows))
    assert isinstance(out.type, Tensor)
    inner = low.array(rows[0]).extents[: out.type.rank - 1] if out.type.rank > 1 else ()
    for row in rows if inner else ():
        memory.same_extents(inner, low.array(row).extents)
    destination = low.destination(out)
    if destination is None and is_flat(out.type):
        destination = low.buffer_for(out, (count, *inner))
    if destination is None:
        handles = memory.allocate(out.name, row_type(out.type), [count], low.lifetime(out))
        for position, row in enumerate(rows):
            place = Destination(memory.flat_row(handles, Affine.of(position)), empty=True)
            memory.put(low.operand(row), place)
        low.values[out] = memory.handle_over_rows(handles, out.type, (count, *inner))
        return
    low.check_fit(out, destination, (count, *inner))
    for position, row in enumerate(rows):
        place = memory.destination_row(destination, Affine.of(position))
        with memory.blaming(low.consumer_of(out)):
            low.deliver(row, place)
        memory.clear(place)
    destination.empty = False
    low.arrived(out, destination)


def _contract(low: Placement, out: Var, call: Call) -> None:
    memory, extents = low.memory, [low.extent(n) for n in call.args[:2]]
    destination = direct = low.destination(out) or low.buffer_for(out, extents)
    low.check_fit(out, destination, extents)
    if not (isinstance(destination.target, Flat) and destination.scalar is FLOAT):
        direct = Destination(memory.allocate(out.name, FLOAT, extents, Lifetime.BLOCK), empty=True)
    target = direct.target
    assert isinstance(target, Flat)
    memory.clear(direct)
    factors = map(low.opened_operand, call.args[2:])
    memory.run(ops.contraction(call.function), target.buffer, target.offset, *extents, *factors)
    if direct is not destination:
        with memory.blaming(low.consumer_of(out)):
            memory.put(target, destination)
    library = low.facts.symbols.associate("$library", call.function)
    how = f"sent to {library}" if library else "tiled, in ksc's own loops"
    low.facts.remark(memory.span, f"a matrix product: {how}")
    low.arrived(out, destination)


def _unbox(low: Placement, outs: Sequence[Var], box: Atom, defaults: Sequence[Atom]) -> None:
    memory, fields = low.memory, tuple(out.type for out in outs)
    opened = memory.let(Reg("box", BOG), ops.open_box(fields), low.operand(box))
    for position, (out, default) in enumerate(zip(outs, defaults, strict=True)):
        op = ops.field(fields, position)
        low.values[out] = memory.computed(op, out.type, opened, low.operand(default))
