"""Find the states of a loop that are only ever added to, so that they can become sums.

    fold (λs x. if p x then s + f x else s) z   =   z + sum (λx. if p x then f x else 0)

A sum may be reordered, and so can have lanes and threads, and keep its digits in float32.
"""

from __future__ import annotations

from collections.abc import Sequence

from ksc.lang.ir import Atom, Binding, Block, Call, Carry, If, Loop, Sum, blocks, operands
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, FLOAT, INTEGER, scalar_of


def accumulators(loop: Loop) -> list[int]:
    """The slots whose result is their state plus terms that do not depend on it."""
    flow = _Flow()
    for position, slot in enumerate(loop.slots):
        if isinstance(slot, Carry) and scalar_of(slot.param.type) in (FLOAT, INTEGER, BOG):
            flow.slot_of[slot.param] = position
    if not flow.slot_of:
        return []
    flow.block(loop.body)
    results = [flow.slot_of.get(result) for result in loop.body.results]
    flow.escaped.update(slot for position, slot in enumerate(results) if slot != position)
    return [k for k, slot in enumerate(results) if slot == k and k not in flow.escaped]


class _Flow:
    def __init__(self) -> None:
        self.slot_of: dict[Atom, int] = {}  # the values that are a slot's state plus something
        self.escaped: set[int | None] = set()  # the slots that are put to any other use

    def block(self, block: Block) -> None:
        for binding in block.bindings:
            for inner in blocks(binding.op):
                self.block(inner)
            self._escape(self._binding(binding))

    def _binding(self, binding: Binding) -> Sequence[Atom]:
        """Gives what it reads in any other way."""
        match op := binding.op:
            case Call(Prim.ADD | Prim.PLUS, (left, right)) if right in self.slot_of:
                self._pass_on(binding.outs[0], right)
                return (left,)
            case Call(Prim.ADD | Prim.PLUS | Prim.SUB, (left, right)):
                self._pass_on(binding.outs[0], left)
                return (right,)
            case Call(Prim.SELECT, (_, then, otherwise)):
                self._pass_on(binding.outs[0], then, otherwise)
                return ()
            case If(_, then, otherwise):
                for out, *arms in zip(binding.outs, then.results, otherwise.results, strict=True):
                    self._pass_on(out, *arms)
                return ()
            case Loop(_, _, slots, body):
                others = [*operands(op), *body.results]
                for slot, out in zip(slots, binding.outs, strict=True):
                    if isinstance(slot, Sum) and slot.init:
                        self._pass_on(out, slot.init)
                        others.remove(slot.init)
                return others
        return operands(op)

    def _pass_on(self, out: Atom, *choices: Atom) -> None:
        first, *others = {self.slot_of.get(choice) for choice in choices}
        if others:
            self._escape(choices)
        elif first is not None:
            self.slot_of[out] = first

    def _escape(self, atoms: Sequence[Atom]) -> None:
        self.escaped.update(map(self.slot_of.get, atoms))
