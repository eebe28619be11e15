"""The versions of an array: each update of it gives the next."""

from __future__ import annotations

from collections.abc import Collection

from ksc.lang.ir import Atom, Binding, Block, Call, Carry, If, Loop, blocks, walk
from ksc.lang.prims import WRITES, Prim
from ksc.lang.types import Tensor
from ksc.opt.facts import Facts

SAME_SHAPE = frozenset({Prim.SET, Prim.ADD_AT, Prim.MOVE})
SAME_MEMORY = WRITES | {Prim.MOVE}


class Versions:
    """Traces the arrays of a block back through some kinds of update, on every path.

    The first version is made in some other way, or is the state of a loop around it.
    """

    def __init__(self, block: Block, through: Collection[Prim] = SAME_MEMORY) -> None:
        self._first: dict[Atom, Atom] = {}
        self._through = through
        self._visit(block)

    def first(self, array: Atom) -> Atom:
        return self._first.get(array, array)

    def _visit(self, block: Block) -> None:
        first = self.first
        for binding in block.bindings:
            for inner in blocks(binding.op):
                self._visit(inner)
            match binding.op:
                case Call(prim, (array, *_)) if prim in self._through:
                    self._first[binding.outs[0]] = first(array)
                case If(_, then, otherwise):
                    for out, a, b in zip(
                        binding.outs, then.results, otherwise.results, strict=True
                    ):
                        if first(a) is first(b):
                            self._first[out] = first(a)
                case Loop(_, _, slots, body):
                    for out, slot, result in zip(binding.outs, slots, body.results, strict=True):
                        if isinstance(slot, Carry) and first(result) is slot.param:
                            self._first[out] = first(slot.init)


def updated_states(loop: Loop, through: Collection[Prim] = SAME_MEMORY) -> dict[int, Carry]:
    """The arrays that each step of a loop passes on with nothing but such updates, by slot."""
    states = {
        position: slot
        for position, slot in enumerate(loop.slots)
        if isinstance(slot, Carry) and isinstance(slot.param.type, Tensor)
    }
    if not (states and loop.body.has_writes):
        return {}
    versions, results = Versions(loop.body, through), loop.body.results
    return {k: slot for k, slot in states.items() if versions.first(results[k]) is slot.param}


def overwritten_by(binding: Binding, facts: Facts) -> list[Atom]:
    """The arrays that a binding would like to update in place. This is a guess."""
    every = list(walk(Block((binding,), ())))
    found = [x for each in every if isinstance(each.op, Call) for x in targets(each.op, facts)]
    if found:
        slots = [slot for each in every if isinstance(each.op, Loop) for slot in each.op.slots]
        found += [slot.init for slot in slots if isinstance(slot, Carry)]
    return [atom for atom in found if isinstance(atom.type, Tensor)]


def targets(call: Call, facts: Facts) -> tuple[Atom, ...]:
    if call.prim in WRITES:
        return call.args[:1]
    return call.args if call.function.define and facts.writes(call.function) else ()
