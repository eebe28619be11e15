"""The ways in which a loop's result can be kept. Each is set up, fed within the loop, and read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ksc.lang.ir import NOTHING, TRUE, Atom, Carry, Var
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, BOOL, FLOAT, INTEGER, Tensor, row_type, scalar_of
from ksc.loops import ops
from ksc.loops.affine import ONE, ZERO, Affine, Reg
from ksc.loops.ir import Assign, Declare, For, If, Lifetime, Operand, Statements, Test
from ksc.loops.lower.memory import Destination, Flat, Handle, Value, Zeros
from ksc.loops.lower.placement import Placement
from ksc.loops.lower.wide import Total
from ksc.opt.rules.loops import EMPTY_SUM
from ksc.opt.uses import holds_memory


class Slot:
    """By default, a slot's result is dropped."""

    keeps_heap = False  # whether it keeps memory that an iteration allocates
    roots: tuple[Reg, ...] = ()  # if that is reachable only from these registers

    def __init__(self, low: Placement, out: Var) -> None:
        self.low, self.memory, self.out = low, low.memory, out

    def enter(self, index: Affine) -> Destination | None:
        """At the start of an iteration. Gives the place for the block's result, if it has one."""
        self.index = index
        return None

    def leave(self, value: Value) -> None:
        """At its end, with a result that had no place."""

    def close(self, loop: For) -> For:
        """Just before the loop is emitted."""
        return loop

    def finish(self, count: Affine) -> None:
        self.low.values[self.out] = NOTHING


class _Register(Slot):
    """A scalar, or the handle of an array, that is updated in a register."""

    reduction: Prim | None = None
    known: Sequence[Affine] = ()  # extents

    def __init__(self, low: Placement, out: Var, init: Atom | None) -> None:
        super().__init__(low, out)
        self.reg = Reg(out.name, out.type, is_sum=self.reduction is Prim.ADD)
        self.memory.emit(Declare(self.reg, low.operand(init) if init else None))
        self.keeps_heap = holds_memory(out.type)
        self.roots = (self.reg,) if self.keeps_heap and scalar_of(out.type) is not BOG else ()

    def leave(self, value: Value) -> None:
        self.memory.emit(Assign(self.reg, self.memory.operand(value), self.reduction))

    def finish(self, count: Affine) -> None:
        self.low.values[self.out] = self.memory.snapshot(self.reg, self.known)


class Carried(_Register):
    def __init__(self, low: Placement, out: Var, carry: Carry) -> None:
        super().__init__(low, out, carry.init)
        self.param = carry.param
        self.known = low.array(carry.init).extents if carry.keeps_shape else ()

    def enter(self, index: Affine) -> None:
        self.low.values[self.param] = self.memory.snapshot(self.reg, self.known)


class InPlace(Slot):
    """An owned array that stays in its buffer, because each step only updates it."""

    def __init__(self, low: Placement, out: Var, carry: Carry) -> None:
        super().__init__(low, out)
        self.array = low.values[carry.param] = low.array(carry.init)
        self.keeps_heap = scalar_of(out.type) is BOG

    def finish(self, count: Affine) -> None:
        self.low.values[self.out] = self.array


class Reduced(_Register):
    def __init__(self, low: Placement, out: Var, init: Atom, reduction: Prim) -> None:
        self.reduction = reduction
        super().__init__(low, out, init)


class Deferred(_Register):
    """A sum with no buffer. With no `init`, it starts as its first term.

    In float32 each block of terms is summed by itself, and so is each block of those sums.
    """

    def __init__(self, low: Placement, out: Var, init: Atom | None, count: Affine | None) -> None:
        if init is None and count is not None:
            some = low.memory.code.test(Prim.GT, count, ZERO)
            low.memory.check(Test.REQUIRE, some, EMPTY_SUM, ZERO, ZERO)
        super().__init__(low, out, init)
        self.earlier, self.block = int(init is not None), Affine.of(2 * low.target.block)
        self.levels = [self.reg]
        if low.target.float32 and scalar_of(out.type) is FLOAT:
            self.levels += [replace(self.reg), replace(self.reg)]
            self.memory.code += [Declare(reg) for reg in self.levels[1:]]
            self.roots = tuple(self.levels)

    def leave(self, value: Value) -> None:
        self._add(self.levels, self.memory.operand(value), self.index + self.earlier)

    def _add(self, levels: Sequence[Reg], term: Operand, earlier: Affine) -> None:
        """Add to the first level a term that has so many before it."""
        memory, (total, *higher) = self.memory, levels

        def start_block() -> None:
            if higher:
                blocks = memory.code.integer(ops.QUOTIENT, earlier, self.block)
                is_full = memory.code.test(Prim.GT, blocks, ZERO)
                memory.emit(If(is_full, self._block(lambda: self._add(higher, total, blocks - 1))))
            memory.emit(Assign(total, term))

        position = memory.code.integer(ops.REMAINDER, earlier, self.block) if higher else earlier
        is_first = memory.code.test(Prim.EQ, position, ZERO)
        memory.emit(If(is_first, self._block(start_block), self._adding(total, term)))

    def _adding(self, total: Reg, term: Operand) -> Statements:
        with self.memory.block() as code:
            code.append(Assign(total, self.memory.let(replace(total), ops.PLUS, total, term)))
        return tuple(code)

    def _block(self, fill: Callable[[], None]) -> Statements:
        with self.memory.block() as code:
            fill()
        return tuple(code)

    def finish(self, count: Affine) -> None:
        code, terms = self.memory.code, count + self.earlier
        for level in self.levels[1:]:
            terms = code.integer(ops.QUOTIENT, terms - 1, self.block)
            code.append(If(code.test(Prim.GT, terms, ZERO), self._adding(self.reg, level)))
        super().finish(count)


class Summed(Slot):
    """A sum whose terms are added to its destination."""

    def __init__(self, low: Placement, out: Var, init: Atom, destination: Destination) -> None:
        super().__init__(low, out)
        with self.memory.blaming(low.consumer_of(out)):
            low.deliver(init, destination)
        self.memory.clear(destination)
        self.total = Total(self.memory, destination, low.target)
        self.keeps_heap = scalar_of(out.type) is BOG

    def enter(self, index: Affine) -> Destination:
        return replace(self.total.inner, empty=False)

    def close(self, loop: For) -> For:
        loop = self.total.narrowed_if_short(loop)
        self.total.start()
        return loop

    def finish(self, count: Affine) -> None:
        self.total.finish()
        self.low.arrived(self.out, self.total.destination)


class Stacked(Slot):
    """A stack whose rows go to those of its destination."""

    def __init__(self, low: Placement, out: Var, destination: Destination) -> None:
        super().__init__(low, out)
        self.destination, self.whole = destination, replace(destination)
        self.keeps_heap = scalar_of(out.type) is BOG
        destination.empty = False

    def enter(self, index: Affine) -> Destination:
        return self.memory.destination_row(self.whole, index)

    def finish(self, count: Affine) -> None:
        self.low.arrived(self.out, self.destination)


class Rows(Slot):
    """A stack of handles; or, in a loop with no count, a stack that grows."""

    def __init__(
        self, low: Placement, out: Var, count: Affine | None, inner: Sequence[Affine]
    ) -> None:
        super().__init__(low, out)
        self.inner, self.element, self.grows = inner, row_type(out.type), count is None
        self.keeps_heap = self.grows or holds_memory(self.element)
        if count is None:
            self.buffer = Reg(out.name, self.element, pointer=True)
            self.memory.emit(Declare(self.buffer))
        else:
            lifetime = low.lifetime(out)
            self.buffer = self.memory.allocate(out.name, self.element, [count], lifetime).buffer

    def leave(self, value: Value) -> None:
        memory, buffer = self.memory, self.buffer
        if isinstance(value, Flat | Zeros | Handle):
            memory.same_extents(self.inner, value.extents)
        if self.grows:
            buffer = memory.let(replace(buffer), ops.GROW, buffer, self.index)
            memory.emit(Assign(self.buffer, buffer))
        place = Flat(buffer, self.index, (), (self.index,))
        memory.put(memory.operand(value), Destination(place, empty=True))

    def finish(self, count: Affine) -> None:
        rows = Flat(self.buffer, ZERO, (count,))
        if isinstance(self.element, Tensor):
            handle = self.memory.handle_over_rows(rows, self.out.type, (count, *self.inner))
            self.low.values[self.out] = self.memory.opened(handle)
        else:
            self.low.values[self.out] = rows


class State(Slot):
    """A carried array that keeps its shape, and is made anew by each step.

    It alternates between two rows of a buffer. If a tape wants every state, it has a row for each.
    """

    def __init__(
        self, low: Placement, out: Var, carry: Carry, tape: tuple[Var, Affine] | None
    ) -> None:
        super().__init__(low, out)
        self.param, self.tape = carry.param, tape
        lifetimes = [low.lifetime(out), *([low.lifetime(tape[0])] if tape else [])]
        lifetime = max(lifetimes, key=lambda each: each.value)
        self.states = self.memory.allocate(
            out.name,
            scalar_of(out.type),
            (tape[1] + 1 if tape else Affine.of(2), *low.array(carry.init).extents),
            Lifetime.HEAP if lifetime is Lifetime.RESULT else lifetime,
        )
        first = Destination(self.memory.flat_row(self.states, ZERO), empty=True)
        self.memory.put(low.value(carry.init), first)
        self.memory.clear(first)

    def _row(self, step: Affine) -> Affine:
        if self.tape:
            return step
        if step.constant is not None:
            return Affine.of(step.constant % 2)
        parity = Reg("parity", INTEGER, is_size=True)
        return Affine.of(self.memory.let(parity, ops.REMAINDER, step, Affine.of(2)))

    def enter(self, index: Affine) -> Destination:
        row = self._row(index)
        self.low.values[self.param] = self.memory.flat_row(self.states, row)
        following = row + 1 if self.tape else ONE - row
        return Destination(self.memory.flat_row(self.states, following), empty=True)

    def finish(self, count: Affine) -> None:
        self.low.values[self.out] = self.memory.flat_row(self.states, self._row(count))
        if self.tape:
            extents = count, *self.states.extents[1:]
            self.low.values[self.tape[0]] = replace(self.states, extents=extents)


class Counter(Slot):
    """Of a loop that runs while `more` holds."""

    def __init__(self, low: Placement, out: Var) -> None:
        super().__init__(low, out)
        self.more, self.steps = Reg("more", BOOL), Reg("steps", INTEGER)
        self.memory.code += Declare(self.more, TRUE), Declare(self.steps, ZERO)

    def enter(self, index: Affine) -> None:
        self.memory.emit(Assign(self.steps, index + 1))

    def leave(self, value: Value) -> None:
        self.memory.emit(Assign(self.more, self.memory.operand(value)))

    def total(self) -> Affine:
        return self.memory.fixed(Affine.of(self.steps), "steps", is_size=True)

    def finish(self, count: Affine) -> None:
        self.low.values[self.out] = count
