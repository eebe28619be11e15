"""Lowering of loops. Each slot is set up before the loop, fed within it, and read after it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ksc.lang.ir import (
    NOTHING,
    TRUE,
    Atom,
    Binding,
    Call,
    Carry,
    Loop,
    More,
    Stack,
    Sum,
    Var,
    captures,
)
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, BOOL, INTEGER, UNIT, Tensor, is_flat, row_type, scalar_of
from ksc.loops.affine import ZERO, Affine, Reg
from ksc.loops.ir import Assign, Declare, For, Let, Lifetime, Test
from ksc.loops.memory import Destination, Flat, Handle, Value, Zeros
from ksc.loops.uses import holds_memory
from ksc.opt.rules.loops import EMPTY_SUM, extrema

if TYPE_CHECKING:
    from ksc.loops.lower import Lowering


class _Slot:
    """By default, a slot's result is dropped."""

    escapes = False  # whether memory that an iteration allocates is kept
    handle: Reg | None = None  # if it is kept only through this register
    in_order: str | None = None  # why the iterations must run in order

    def __init__(self, low: Lowering, out: Var) -> None:
        self.low, self.memory, self.out = low, low.memory, out

    def enter(self, index: Affine) -> Destination | None:
        return None

    def leave(self, value: Value | None) -> None:
        pass

    def finish(self, count: Affine) -> None:
        self.low.values[self.out] = NOTHING


class _Register(_Slot):
    """A scalar, or the handle of an array, that is updated in a register."""

    def __init__(
        self, low: Lowering, out: Var, init: Atom | None, param: Var | None = None
    ) -> None:
        super().__init__(low, out)
        self.reg, self.param, self.known = Reg(out.name, out.type), param, ()
        self.memory.emit(Declare(self.reg, self.memory.operand(low.value(init)) if init else None))
        self.escapes = holds_memory(out.type)
        self.handle = self.reg if self.escapes and scalar_of(out.type) is not BOG else None

    known: Sequence[Affine]

    def finish(self, count: Affine) -> None:
        self.low.values[self.out] = self.memory.snapshot(self.reg, self.known)


class _Carried(_Register):
    in_order = "each step needs the result of the one before"

    def __init__(self, low: Lowering, out: Var, carry: Carry) -> None:
        super().__init__(low, out, carry.init, carry.param)
        self.known = low.array(carry.init).extents if carry.keeps_shape else ()

    def enter(self, index: Affine) -> None:
        assert self.param
        self.low.values[self.param] = self.memory.snapshot(self.reg, self.known)

    def leave(self, value: Value | None) -> None:
        assert value
        self.memory.emit(Assign(self.reg, self.memory.operand(value)))


class _Reduced(_Register):
    def __init__(self, low: Lowering, out: Var, init: Atom, reduction: str) -> None:
        super().__init__(low, out, init)
        self.reduction = reduction

    def leave(self, value: Value | None) -> None:
        assert value
        self.memory.emit(Assign(self.reg, self.memory.operand(value), self.reduction))


class _Deferred(_Register):
    """A sum with no buffer. With no `init`, it starts as its first term."""

    in_order = "it sums arrays that are only aliases, whose sum is deferred"

    def __init__(self, low: Lowering, out: Var, init: Atom | None, count: Affine | None) -> None:
        if init is None and count is not None:
            some = Reg("some", BOOL)
            low.memory.let(some, "gt", "{0} > 0", count)
            low.memory.check(Test.REQUIRE, some, EMPTY_SUM, ZERO, ZERO)
        super().__init__(low, out, init)
        self.has_init = init is not None

    def enter(self, index: Affine) -> None:
        self.index = index

    def leave(self, value: Value | None) -> None:
        assert value
        total = "ks::plus({ctx}, {0}, {1}, {site})"
        code = total if self.has_init else f"{{2}} == 0 ? {{1}} : {total}"
        added = Reg(self.out.name, self.out.type)
        self.memory.let(
            added, "deferred plus", code, self.reg, self.memory.operand(value), self.index
        )
        self.memory.emit(Assign(self.reg, self.memory.operand(self.memory.value_in(added))))


class _InPlace(_Slot):
    """A sum that is accumulated in a destination, or a stack whose rows go to one."""

    def __init__(self, low: Lowering, out: Var, destination: Destination, *, by_rows: bool) -> None:
        super().__init__(low, out)
        self.destination, self.by_rows = destination, by_rows
        self.escapes = scalar_of(out.type) is BOG
        self.empty = destination.empty
        destination.empty = False

    def enter(self, index: Affine) -> Destination:
        whole = Destination(self.destination.target, self.empty)
        return self.memory.destination_row(whole, index) if self.by_rows else whole

    def finish(self, count: Affine) -> None:
        self.low.arrived(self.out, self.destination)


class _Rows(_Slot):
    """A stack of handles; or, in a loop with no count, a stack that grows."""

    def __init__(
        self, low: Lowering, out: Var, count: Affine | None, inner: Sequence[Affine]
    ) -> None:
        super().__init__(low, out)
        self.inner, self.element = inner, row_type(out.type)
        self.escapes = count is None or holds_memory(self.element)
        self.growing = count is None
        if count is None:
            self.buffer = Reg(out.name, self.element, pointer=True)
            self.memory.emit(Declare(self.buffer))
        else:
            self.buffer = self.memory.allocate(
                out.name, self.element, [count], low.lifetime(out)
            ).buffer

    def enter(self, index: Affine) -> None:
        self.index = index

    def leave(self, value: Value | None) -> None:
        assert value
        if isinstance(value, Flat | Zeros | Handle):
            self.memory.same_extents(self.inner, value.extents)
        operand = self.memory.operand(value)
        if self.growing:
            code = "ks::push({ctx}, {0}, {1}, {2}, {site})"
            self.memory.let(None, "push", code, self.buffer, self.index, operand, pure=False)
        else:
            row = Flat(self.buffer, self.index, (), (self.index,))
            self.memory.put(operand, Destination(row, empty=True))

    def finish(self, count: Affine) -> None:
        rows = Flat(self.buffer, ZERO, (count,))
        if isinstance(self.element, Tensor):
            handle = self.memory.handle_over_rows(rows, self.out.type, (count, *self.inner))
            self.low.values[self.out] = self.memory.opened(handle)
        else:
            self.low.values[self.out] = rows


class _State(_Slot):
    """A carried array that keeps its shape, and is made anew by each step.

    It alternates between two rows of a buffer. If a tape wants every state, it has a row for each.
    """

    in_order = _Carried.in_order

    def __init__(
        self, low: Lowering, out: Var, carry: Carry, tape: tuple[Var, Affine] | None
    ) -> None:
        super().__init__(low, out)
        self.param, self.tape = carry.param, tape
        extents = low.array(carry.init).extents
        lifetimes = [low.lifetime(out), *([low.lifetime(tape[0])] if tape else [])]
        lifetime = max(lifetimes, key=lambda each: each.value)
        rows = tape[1] + 1 if tape else Affine.of(2)
        self.states = self.memory.allocate(
            out.name,
            scalar_of(out.type),
            (rows, *extents),
            Lifetime.HEAP if lifetime is Lifetime.RESULT else lifetime,
        )
        first = Destination(self._state(ZERO), empty=True)
        self.memory.put(low.value(carry.init), first)
        self.memory.clear(first)

    def _state(self, step: Affine) -> Flat:
        if not self.tape and step.constant is not None:
            step = Affine.of(step.constant % 2)
        elif not self.tape:
            parity = Reg("parity", INTEGER, is_size=True)
            self.memory.emit(Let(parity, "bit_and", "{0} & {1}", (step, Affine.of(1)), simd=True))
            step = Affine.of(parity)
        row = self.memory.row(self.states, step)
        assert isinstance(row, Flat)
        return row

    def enter(self, index: Affine) -> Destination:
        self.low.values[self.param] = self._state(index)
        return Destination(self._state(index + 1), empty=True)

    def finish(self, count: Affine) -> None:
        self.low.values[self.out] = self._state(count)
        if self.tape:
            self.low.values[self.tape[0]] = replace(
                self.states, extents=(count, *self.states.extents[1:])
            )


class _Counter(_Slot):
    in_order = "its number of steps depends on the data"

    def __init__(self, low: Lowering, out: Var) -> None:
        super().__init__(low, out)
        self.more, self.steps = Reg("more", BOOL), Reg("steps", INTEGER)
        self.memory.emit(Declare(self.more, TRUE))
        self.memory.emit(Declare(self.steps, ZERO))

    def enter(self, index: Affine) -> None:
        self.memory.emit(Assign(self.steps, index + 1))

    def leave(self, value: Value | None) -> None:
        assert value
        self.memory.emit(Assign(self.more, self.memory.operand(value)))

    def total(self) -> Affine:
        return self.memory.fixed(Affine.of(self.steps), "steps", is_size=True)

    def finish(self, count: Affine) -> None:
        self.low.values[self.out] = count


def lower_loop(low: Lowering, binding: Binding, loop: Loop) -> None:
    memory = low.memory
    count = low.extent(loop.count) if loop.count else None
    for var in captures(loop):
        if any(
            binding in low.uses.between(u.block, low.uses.home[var])
            for u in low.uses.indexed.get(var, ())
        ):
            low.open(var)  # forced once, and not in every iteration

    filled = [
        out
        for slot, out in zip(loop.slots, binding.outs, strict=True)
        if isinstance(slot, Sum | Stack)
    ]
    low.clear_shared([low.destination(out) for out in filled])

    running = extrema(loop) or {}
    results = list(loop.body.results)
    slots: dict[int, _Slot] = {}
    for position, (slot, out) in enumerate(zip(loop.slots, binding.outs, strict=True)):
        if isinstance(slot, Carry) and position in running:
            update = running[position].op
            assert isinstance(update, Call) and update.prim
            results[position] = next(arg for arg in update.args if arg is not slot.param)
            slots[position] = _Reduced(low, out, slot.init, update.prim.value)
        elif isinstance(slot, Carry):
            slots |= _carry_slots(low, binding, loop, position, count)
    for position, (slot, out) in enumerate(zip(loop.slots, binding.outs, strict=True)):
        if position not in slots:
            slots[position] = _other_slot(low, out, slot, count)
    ordered = [slots[position] for position in range(len(loop.slots))]

    index = Reg(loop.index.name, INTEGER, is_index=True)
    low.values[loop.index] = Affine.of(index)
    with memory.block() as body:
        destinations = [slot.enter(Affine.of(index)) for slot in ordered]
        skipped = set(running.values())
        values = low.block(loop.body, destinations, results, skipped)
        for lowered, value in zip(ordered, values, strict=True):
            lowered.leave(value)

    kept = [slot for slot in ordered if slot.escapes]
    handles = tuple(slot.handle for slot in kept if slot.handle)
    obstacle = next((slot.in_order for slot in ordered if slot.in_order), None)
    counter = ordered[0] if ordered and isinstance(ordered[0], _Counter) else None
    stop = counter.more if counter else count
    assert stop is not None
    memory.emit(
        For(
            index,
            ZERO,
            stop,
            tuple(body),
            memory.span,
            "it prints" if low.facts.prints(binding) else obstacle,
            keeps_heap=bool(kept),
            carried=handles if len(handles) == len(kept) else (),
            directives=loop.directives,
        )
    )
    trips = counter.total() if counter else count
    assert trips is not None
    for lowered in sorted(ordered, key=lambda each: isinstance(each, _State)):
        lowered.finish(trips)


def _carry_slots(
    low: Lowering, binding: Binding, loop: Loop, position: int, count: Affine | None
) -> dict[int, _Slot]:
    carry, out, result = loop.slots[position], binding.outs[position], loop.body.results[position]
    assert isinstance(carry, Carry)
    if out.type == UNIT:
        low.values[carry.param] = NOTHING
        return {position: _Slot(low, out)}
    is_state = carry.keeps_shape and is_flat(out.type) and scalar_of(out.type) is not BOG
    if not (is_state and _is_remade(low, loop, result)) or _outlives_step(low, loop, carry.param):
        return {position: _Carried(low, out, carry)}
    for other, (slot, row) in enumerate(zip(loop.slots, loop.body.results, strict=True)):
        tape = binding.outs[other]
        holds_states = isinstance(slot, Stack) and row is carry.param and is_flat(tape.type)
        if holds_states and count is not None and not low.destination(tape):
            return {position: _State(low, out, carry, (tape, count)), other: _Slot(low, tape)}
    return {position: _State(low, out, carry, None)}


def _is_remade(low: Lowering, loop: Loop, result: Atom) -> bool:
    """Whether each step makes a whole new state, or a sum that would get a buffer of its own."""
    made, _ = low.uses.made_by(result)
    is_sum = isinstance(made, Sum) or (isinstance(made, Call) and made.prim is Prim.PLUS)
    is_local = low.uses.home.get(result) is loop.body
    return low.uses.is_new(result, loop.body) or (is_sum and is_local and result in low.uses.dense)


def _outlives_step(low: Lowering, loop: Loop, param: Var) -> bool:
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
                aliases = [alias for alias in low.aliases(use) if alias not in seen]
                seen.update(aliases)
                pending += aliases
    return False


def _other_slot(low: Lowering, out: Var, slot: object, count: Affine | None) -> _Slot:
    memory = low.memory
    match slot:
        case More():
            return _Counter(low, out)
        case Sum(_) if out.type == UNIT:
            return _Slot(low, out)
        case Sum(init) if init and not holds_memory(out.type):
            return _Reduced(low, out, init, "add")
        case Sum(init) if init and (destination := low.place(out)):
            low.deliver(init, destination)
            memory.clear(destination)
            return _InPlace(low, out, destination, by_rows=False)
        case Sum(init):
            return _Deferred(low, out, init, count)
    assert isinstance(slot, Stack)
    inner = [low.extent(extent) for extent in slot.extents]
    if count is not None:
        destination = low.destination(out)
        if destination is None and is_flat(out.type):
            destination = low.buffer_for(out, (count, *inner))
        if destination:
            memory.same_extents(destination.target.extents, (count, *inner))
            return _InPlace(low, out, destination, by_rows=True)
    return _Rows(low, out, count, inner)
