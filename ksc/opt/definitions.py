"""The binding that defines each variable, which is all that the analyses of arrays look at.

A builder knows this of what it has built so far. `Definitions.of` finds it for a finished block.
"""

from __future__ import annotations

from ksc.lang.ir import Atom, Binding, Block, Call, Carry, Const, Loop, Op, Slot, Var, walk
from ksc.lang.prims import Prim


class Definitions:
    def __init__(self) -> None:
        self.definition: dict[Var, Binding] = {}
        self.carries: dict[Var, Carry] = {}  # by the parameter that holds the state

    @staticmethod
    def of(block: Block) -> Definitions:
        found = Definitions()
        for binding in walk(block):
            found.definition.update(dict.fromkeys(binding.outs, binding))
            if isinstance(loop := binding.op, Loop):
                found.carries |= {s.param: s for s in loop.slots if isinstance(s, Carry)}
        return found

    def op_of(self, atom: Atom) -> Op | None:
        binding = self.definition.get(atom) if isinstance(atom, Var) else None
        return binding.op if binding else None

    def position_of(self, var: Var) -> int:
        return self.definition[var].outs.index(var)

    def path_to(self, part: Atom) -> tuple[Atom, tuple[Atom, ...]]:
        """The array that an element or a row is taken from, and the indices that lead to it."""
        indices: tuple[Atom, ...] = ()
        while isinstance(op := self.op_of(part), Call) and op.prim is Prim.AT:
            indices, part = (op.args[0], *indices), op.args[1]
        return part, indices

    def slot_of(self, atom: Atom) -> tuple[Loop, Slot, Atom] | None:
        """The loop, slot and block result that make a loop's output."""
        loop = self.op_of(atom)
        if not isinstance(loop, Loop) or not isinstance(atom, Var):
            return None
        position = self.position_of(atom)
        return loop, loop.slots[position], loop.body.results[position]

    def equations(self, test: Atom) -> list[tuple[Atom, Atom]]:
        """The pairs that are equal if a test holds."""
        match self.op_of(test):
            case Call(Prim.EQ, (left, right)):
                return [(left, right)]
            case Call(Prim.AND, (left, right)):
                return self.equations(left) + self.equations(right)
        return []

    def is_zero(self, atom: Atom) -> bool:
        if isinstance(atom, Const):
            return not atom.value
        op = self.op_of(atom)
        return isinstance(op, Call) and op.prim in (Prim.ZEROS, Prim.ZERO)
