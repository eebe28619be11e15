"""All that a loop does with an array that it updates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from ksc.lang.ir import Atom, Binding, Block, Body, Call, Carry, If, Loop, More, reads
from ksc.lang.prims import WRITES, Prim
from ksc.lang.types import Tensor
from ksc.opt.updates.dependence import Access, Dependences
from ksc.opt.updates.versions import updated_states
from ksc.opt.uses import Uses


@dataclass(slots=True)
class State:
    """`reads` take a row or an element of a version. If it `escapes`, a version has another use."""

    versions: set[Atom]
    reads: list[Binding] = field(default_factory=list)
    writes: list[Binding] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)  # within, that carry it
    escapes: bool = False

    def visit(self, block: Block, passed_on: set[int]) -> None:
        """Only the results at these positions may be versions."""
        versions = self.versions
        for binding in block.bindings:
            if versions.isdisjoint(reads(binding.op)):
                continue
            match binding.op:
                case Call(Prim.SIZE):
                    pass
                case Call(Prim.AT):
                    self.reads.append(binding)
                case Call(prim, (_, value, *_)) if prim in WRITES and value not in versions:
                    self.writes.append(binding)
                    versions.add(binding.outs[0])
                case Call():
                    self.escapes = True
                case If(_, then, otherwise):
                    self._branch(binding, then, otherwise)
                case Loop() as loop:
                    self._loop(binding, loop)
        given = {k for k, result in enumerate(block.results) if result in versions}
        self.escapes |= not given <= passed_on

    def _branch(self, binding: Binding, *arms: Block) -> None:
        for arm in arms:
            self.visit(arm, set(range(len(binding.outs))))
        for out, *results in zip(binding.outs, *(arm.results for arm in arms), strict=True):
            if self.versions.issuperset(results):
                self.versions.add(out)
            else:
                self.escapes |= not self.versions.isdisjoint(results)

    def _loop(self, binding: Binding, loop: Loop) -> None:
        own = {k: slot for k, slot in updated_states(loop).items() if slot.init in self.versions}
        others = [slot for k, slot in enumerate(loop.slots) if k not in own]
        self.escapes |= any(getattr(slot, "init", None) in self.versions for slot in others)
        self.loops += [loop] * bool(own)
        self.versions.update(slot.param for slot in own.values())
        self.visit(loop.body, set(own))
        self.versions.update(binding.outs[k] for k in own)


def state_of(loop: Loop, position: int, slot: Carry) -> State:
    """Of one of the `updated_states`."""
    state = State({slot.param})
    state.visit(loop.body, {position})
    return state


def element_reads(read: Binding, dependences: Dependences) -> Iterator[Access]:
    """The accesses that come of taking a row. One that is put to another use counts whole."""
    (out,) = read.outs
    users = [use.binding for use in dependences.uses.of.get(out, ())]
    calls = [each for each in users if each and isinstance(each.op, Call)]
    deeper = [each for each in calls if isinstance(each.op, Call) and each.op.prim is Prim.AT]
    if not isinstance(out.type, Tensor) or len(deeper) < len(users):
        yield dependences.read(read)
    for each in deeper:
        yield from element_reads(each, dependences)


def alone(binding: Binding) -> Body:
    """A body of one binding, for an analysis that needs nothing around it."""
    return Body(tuple(reads(binding.op)), Block((binding,), binding.outs))


def updates_independently(binding: Binding) -> bool:
    """Whether a loop carries only arrays, of which each step has some elements to itself."""
    assert isinstance(loop := binding.op, Loop)
    states = updated_states(loop)
    if not states or len(states) < sum(isinstance(slot, Carry | More) for slot in loop.slots):
        return False
    dependences = Dependences(Uses(alone(binding)))
    for position, slot in states.items():
        state = state_of(loop, position, slot)
        writes = [access for each in state.writes for access in dependences.writes(each)]
        others = [access for each in state.reads for access in element_reads(each, dependences)]
        if state.escapes or any(
            dependences.may_carry(a, b, loop) or dependences.may_carry(b, a, loop)
            for a in writes
            for b in (*writes, *others)
        ):
            return False
    return True
