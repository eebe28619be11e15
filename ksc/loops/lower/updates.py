"""Lowering of updates. Each is given an owned array, and writes to it: see Note [Ownership]."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ksc.lang.ir import Atom, Call, Var
from ksc.lang.prims import Prim
from ksc.lang.types import Type, is_flat, row_type
from ksc.loops import ops
from ksc.loops.affine import Reg
from ksc.loops.ir import Test
from ksc.loops.lower.memory import Array, Destination, Flat, Handle, Zeros
from ksc.loops.lower.placement import Placement


def lower_update(low: Placement, out: Var, call: Call) -> None:
    memory = low.memory
    match call:
        case Call(Prim.COPY, (array,)):
            _copy(low, out, array)
            return
        case Call(Prim.MOVE, (array,)):
            low.values[out] = memory.writable(low.array(array))
            return
        case Call(Prim.SET, (array, value, *path)):
            part = _part(low, array, path)
            place = Destination(part, empty=True)
            memory.put(low.value(value), place)
            memory.clear(place)
        case Call(Prim.REPLACE, (array, row, *path, last)):
            rows, leaf = _part(low, array, path), out.type
            assert isinstance(rows, Handle)
            memory.check(Test.INDEX, low.integer(last), rows.extents[0])
            for _ in (*path, last):
                leaf = row_type(leaf)
            memory.run(ops.SET_ROW, rows.reg, low.integer(last), _owned(low, row, leaf))
        case Call(Prim.ADD_AT, (array, term, *path)) if not low.is_sunk(term):
            low.deliver(term, low.part(low.uses.home[out], array, path))
    low.values[out] = low.value(call.args[0])


def _part(low: Placement, array: Atom, path: Sequence[Atom]) -> Flat | Handle:
    memory = low.memory
    part = memory.writable(low.array(array))
    for index in map(low.integer, path):
        memory.check(Test.INDEX, index, part.extents[0])
        part = memory.writable(memory.row(part, index))
    return part


def _owned(low: Placement, array: Atom, leaf: Type) -> Reg:
    name = array.name if isinstance(array, Var) else "copy"
    return low.memory.let(Reg(name, leaf), ops.OWNED, low.operand(array))


def _copy(low: Placement, out: Var, array: Atom) -> None:
    """An array that has no other use is made in the copy's buffer to begin with."""
    if not (low.is_sunk(array) or _is_zero(low.array(array))):
        word = re.sub(r"\.\d+$", "", out.name)  # each version of a variable has a number
        name = f"`{word}`" if word != "t" else "an array"
        low.facts.remark(low.memory.span, f"copies {name}: {low.owned.reasons[out]}")
    if is_flat(out.type):
        place = low.roots.get(out) or low.buffer_for(out, low.array(array).extents)
        low.deliver(array, place)
        low.arrived(out, place)
    else:
        low.values[out] = low.memory.handle_in(_owned(low, array, out.type), forced=True)


def _is_zero(array: Array) -> bool:
    return isinstance(array, Zeros) or (isinstance(array, Handle) and array.is_zero)
