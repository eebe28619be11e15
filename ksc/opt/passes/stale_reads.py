"""Read an element from the latest version of its array, where that is sure to be the same.

    fold (λt j. $set t (f a[j]) j) a n     =>     fold (λt j. $set t (f t[j]) j) a n

A loop that reads the array from which it starts would otherwise need a copy of it. So either
all such reads change or none does.
"""

from __future__ import annotations

from collections.abc import Iterator

from ksc.lang.editing import with_bindings, with_blocks
from ksc.lang.ir import Atom, Binding, Block, Body, Call, Loop, Var, blocks, operands, walk
from ksc.lang.prims import Prim
from ksc.lang.types import INTEGER, Tensor, is_flat, row_type
from ksc.opt.facts import Facts
from ksc.opt.simplify import simplify
from ksc.opt.updates.dependence import Access, Dependences
from ksc.opt.updates.states import state_of
from ksc.opt.updates.versions import SAME_SHAPE, Versions, updated_states
from ksc.opt.uses import Uses

_MOST_WRITES = 16  # between the version that is read and the loop; it bounds compile time


def refresh_reads(body: Body, facts: Facts) -> Body:
    block = with_fresh_reads(body, facts)
    return body if block is body.block else simplify(Body(body.params, block), facts)


def with_fresh_reads(body: Body, facts: Facts) -> Block:
    """The very same block, if no read changes."""
    if not body.block.has_writes:
        return body.block
    reader = _Reader(body)

    def reading(binding: Binding) -> list[Binding]:
        if (array := reader.latest.get(binding)) is None:
            return [with_blocks(binding, within)]
        *leading, last = reader.dependences.read(binding).subscripts
        done: list[Binding] = []
        for index in (*leading, last):
            call = Call(facts.symbols.builtin("$at", (INTEGER, array.type)), (index, array))
            is_row = len(done) < len(leading)
            array = Var("row", row_type(array.type)) if is_row else binding.outs[0]
            done.append(Binding((array,), call, binding.span))
        return done

    def within(block: Block) -> Block:
        return with_bindings(block, [new for old in block.bindings for new in reading(old)])

    return within(body.block)


class _Reader:
    def __init__(self, body: Body) -> None:
        self.uses, self.versions = Uses(body), Versions(body.block)
        self.dependences = Dependences(self.uses)
        self.latest: dict[Binding, Atom] = {}  # the version that each read can take instead
        for binding in walk(body.block):
            if isinstance(loop := binding.op, Loop):
                for slot in updated_states(loop, SAME_SHAPE).values():
                    for array, _ in self._earlier(slot.init) if is_flat(slot.param.type) else ():
                        self._refresh(array, loop)

    def _earlier(self, array: Atom) -> Iterator[tuple[Atom, list[Access]]]:
        """An array and the last few versions that led to it, each with the writes since."""
        since: list[Access] = []
        while isinstance(array, Var) and len(since) <= _MOST_WRITES:
            yield array, since
            match self.uses.code.definition.get(array):
                case Binding(_, Call(prim, (earlier, *_))) as write if prim in SAME_SHAPE:
                    array, since = earlier, [*since, *self.dependences.writes(write)]
                case _:
                    return

    def _refresh(self, array: Atom, loop: Loop) -> None:
        code, reads = self.uses.code, []
        for binding in walk(loop.body):
            results = [result for block in blocks(binding.op) for result in block.results]
            if any(
                code.path_to(x)[0] is array
                for x in (*operands(binding.op), *results)
                if _is_array(x)
            ):
                if not (isinstance(binding.op, Call) and binding.op.prim is Prim.AT):
                    return
                reads += [] if _is_array(binding.outs[0]) else [binding]
        # An array that no outer loop carries is copied only once, which beats a loop kept in order.
        is_carried = self.versions.first(array) in code.carries
        found = {read: self._latest(read, loop, is_carried=is_carried) for read in reads}
        if all(found.values()) and not any(
            code.path_to(x)[0] is array for x in loop.body.results if _is_array(x)
        ):
            self.latest |= {read: version for read, version in found.items() if version}

    def _latest(self, binding: Binding, outermost: Loop, *, is_carried: bool) -> Atom | None:
        """The state of the innermost loop around a read that updates its array."""
        dependences, read = self.dependences, self.dependences.read(binding)
        around = dependences.loops_around(read.block)
        array, carriers = read.array, [outermost]
        for loop in around[around.index(outermost) :]:
            if loop not in carriers:
                continue
            starts = [
                (position, slot, since)
                for position, slot in updated_states(loop, SAME_SHAPE).items()
                for earlier, since in self._earlier(slot.init)
                if earlier is array
            ]
            if len(starts) != 1:
                return None
            [(position, slot, since)] = starts
            state = state_of(loop, position, slot)
            writes = [access for each in state.writes for access in dependences.writes(each)]
            if (
                state.escapes
                or any(dependences.may_precede(write, read, ()) for write in since)
                or any(dependences.may_carry(write, read, loop) for write in writes)
                or not is_carried
                and any(dependences.may_carry(read, write, loop) for write in writes)
            ):
                return None
            array, carriers = slot.param, state.loops
        return array


def _is_array(atom: Atom) -> bool:
    return isinstance(atom.type, Tensor)
