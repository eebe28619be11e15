"""Lowering of loops: choose how each result is kept, and put the body between the slots."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from ksc.lang import ir
from ksc.lang.ir import NOTHING, Atom, Binding, Call, Carry, Loop, More, Stack, Sum, Var, captures
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, INTEGER, UNIT, is_flat, scalar_of
from ksc.loops.affine import ZERO, Affine, Reg
from ksc.loops.ir import For
from ksc.loops.lower import slots
from ksc.loops.lower.memory import Destination, Value
from ksc.loops.lower.placement import Placement
from ksc.loops.lower.slots import Slot
from ksc.opt.rules.loops import extrema
from ksc.opt.uses import holds_memory

# Given the results' destinations, the results to take for the body's own, and bindings to skip.
LowerBody: TypeAlias = Callable[
    [Sequence[Destination | None], Sequence[Atom], Sequence[Binding]], Sequence[Value | None]
]


def lower_loop(low: Placement, binding: Binding, loop: Loop, lower_body: LowerBody) -> None:
    memory, count = low.memory, low.extent(loop.count) if loop.count else None
    _prepare_arrays(low, binding, loop)
    updates = extrema(loop) or {}  # these become reductions, of their other operands
    chosen = _slots(low, binding, loop, count, updates)
    counter = next((slot for slot in chosen if isinstance(slot, slots.Counter)), None)

    index = Reg(loop.index.name, INTEGER, is_index=True)
    low.values[loop.index] = Affine.of(index)
    with memory.block() as body:
        destinations = [slot.enter(Affine.of(index)) for slot in chosen]
        values = lower_body(destinations, _results(loop, updates), list(updates.values()))
        for slot, value in zip(chosen, values, strict=True):
            if value:
                slot.leave(value)

    stop = counter.more if counter else count
    assert stop
    keepers = [slot for slot in chosen if slot.keeps_heap]
    roots = tuple(reg for slot in keepers for reg in slot.roots if all(k.roots for k in keepers))
    statement = For(
        index, ZERO, stop, tuple(body), memory.span, 1, loop.directives, bool(keepers), roots
    )
    for slot in chosen:
        statement = slot.close(statement)
    memory.emit(statement)

    trips = counter.total() if counter else count
    assert trips
    for slot in sorted(chosen, key=lambda each: isinstance(each, slots.State)):  # it sets its tape
        slot.finish(trips)


def _prepare_arrays(low: Placement, binding: Binding, loop: Loop) -> None:
    """Force, once and not in every iteration, what the loop indexes; and clear shared sums."""
    for var in captures(loop):
        if low.uses.is_indexed_within(var, binding):
            low.open(var)
    pairs = zip(loop.slots, binding.outs, strict=True)
    low.clear_shared([low.destination(out) for slot, out in pairs if isinstance(slot, Sum | Stack)])


def _results(loop: Loop, updates: dict[int, Binding]) -> list[Atom]:
    results = list(loop.body.results)
    for position, update in updates.items():
        slot = loop.slots[position]
        assert isinstance(slot, Carry)
        results[position] = next(x for x in ir.operands(update.op) if x is not slot.param)
    return results


def _slots(
    low: Placement, binding: Binding, loop: Loop, count: Affine | None, updates: dict[int, Binding]
) -> list[Slot]:
    """The carried ones come first, since one may serve for a stack too."""
    made: dict[int, Slot] = {}
    numbered = list(enumerate(zip(loop.slots, binding.outs, strict=True)))
    for position, (slot, out) in numbered:
        match slot, updates.get(position):
            case Carry(_, init), Binding(_, Call(Prim() as reduction)):
                made[position] = slots.Reduced(low, out, init, reduction)
            case Carry(param), _ if out.type == UNIT:
                low.values[param], made[position] = NOTHING, Slot(low, out)
            case Carry(param) as carry, _ if param in low.owned.demanded:
                stays = low.uses.versions.first(loop.body.results[position]) is param
                kind = slots.InPlace if stays and is_flat(param.type) else slots.Carried
                made[position] = kind(low, out, carry)
            case Carry() as carry, _ if not _is_state(low, loop, carry, position):
                made[position] = slots.Carried(low, out, carry)
            case Carry() as carry, _:
                tape = _tape_of(low, binding, loop, carry) if count else None
                made[position] = slots.State(
                    low, out, carry, (tape, count) if tape and count else None
                )
                if tape:
                    made[binding.outs.index(tape)] = Slot(low, tape)
    for position, (slot, out) in numbered:
        if position not in made:
            made[position] = _other_slot(low, out, slot, count)
    return [made[position] for position in range(len(numbered))]


def _is_state(low: Placement, loop: Loop, carry: Carry, position: int) -> bool:
    leaf = carry.param.type
    if not (carry.keeps_shape and is_flat(leaf)) or scalar_of(leaf) is BOG:
        return False
    is_remade = _is_remade(low, loop, loop.body.results[position])
    return is_remade and not _outlives_step(low, loop, carry.param)


def _tape_of(low: Placement, binding: Binding, loop: Loop, carry: Carry) -> Var | None:
    """The output that stacks every state, if it needs a buffer of its own."""
    for slot, row, out in zip(loop.slots, loop.body.results, binding.outs, strict=True):
        holds_states = isinstance(slot, Stack) and row is carry.param and is_flat(out.type)
        if holds_states and not low.destination(out):
            return out
    return None


def _is_remade(low: Placement, loop: Loop, result: Atom) -> bool:
    """Whether each step makes a whole new state, or a sum that would get a buffer of its own."""
    if low.uses.home.get(result) is not loop.body:
        return False
    match low.uses.code.op_of(result), low.uses.code.slot_of(result):
        case (Call(Prim.PLUS), _) | (_, (_, Sum(), _)) if result in low.uses.dense:
            return True
    return low.uses.is_fresh(result)


def _outlives_step(low: Placement, loop: Loop, param: Var) -> bool:
    """Whether a carried array, or part of it, may be kept when its step is over."""
    pending, seen = [param], {param}
    while pending:
        for use in low.uses.of.get(pending.pop(), ()):
            if use.binding is None and use.block is loop.body:
                slot, row = loop.slots[use.position], loop.body.results[use.position].type
                is_copied = isinstance(slot, Stack) and slot.extents and loop.count and is_flat(row)
                if not is_copied or scalar_of(row) is BOG:
                    return True
            else:
                aliases = [alias for alias in low.uses.aliases(use) if alias not in seen]
                seen.update(aliases)
                pending += aliases
    return False


def _other_slot(low: Placement, out: Var, slot: ir.Slot, count: Affine | None) -> Slot:
    match slot:
        case More():
            return slots.Counter(low, out)
        case Sum() if out.type == UNIT:
            return Slot(low, out)
        case Sum(init) if init and not holds_memory(out.type):
            return slots.Reduced(low, out, init, Prim.ADD)
        case Sum(init) if init and (destination := low.place(out)):
            return slots.Summed(low, out, init, destination)
        case Sum(init):
            return slots.Deferred(low, out, init, count)
    assert isinstance(slot, Stack)
    inner = [low.extent(extent) for extent in slot.extents]
    if count is not None:
        destination = low.destination(out)
        if destination is None and is_flat(out.type):
            destination = low.buffer_for(out, (count, *inner))
        if destination:
            low.check_fit(out, destination, (count, *inner))
            return slots.Stacked(low, out, destination)
    return slots.Rows(low, out, count, inner)
