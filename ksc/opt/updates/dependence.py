"""Dependence analysis of the core IR: may one access precede another to the same element?

It serves what is decided before differentiation: which writes an undo log must record, and which
loops are parallel. The loop IR has its own, for buffers. The answers err on the side of "yes".
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from ksc.lang.ir import Atom, Binding, Block, Call, If, Loop, Sum, Var
from ksc.lang.prims import Prim
from ksc.lang.types import Tensor
from ksc.opt.inequalities import Linear, excess, is_feasible
from ksc.opt.ranges import Known, Ranges
from ksc.opt.uses import Uses


@dataclass(frozen=True, slots=True, eq=False)
class Access:
    """A binding in a block touches every element that has these leading subscripts.

    They are worked out in the block `source`, which is another if they come from a sum of one-hots.
    """

    block: Block
    binding: Binding
    array: Atom
    subscripts: tuple[Atom, ...]
    source: Block


class Dependences:
    def __init__(self, uses: Uses) -> None:
        self.uses, self.ranges = uses, Ranges(uses.code)
        self._known = cache(self._known_in)
        self._depth = cache(lambda block: len(uses.path(block, None)))
        self._positions = cache(lambda block: {each: k for k, each in enumerate(block.bindings)})

    def read(self, binding: Binding) -> Access:
        """Of a call of `$at`."""
        (out,) = binding.outs
        home = self.uses.home[out]
        return Access(home, binding, *self.uses.code.path_to(out), home)

    def writes(self, binding: Binding) -> list[Access]:
        assert isinstance(call := binding.op, Call)
        (array, value, *path), home = call.args, self.uses.home[binding.outs[0]]
        places = self._terms(value, home, ()) if call.prim is Prim.ADD_AT else [((), home)]
        return [Access(home, binding, array, (*path, *more), source) for more, source in places]

    def _terms(
        self, term: Atom, block: Block, path: tuple[Atom, ...]
    ) -> Iterator[tuple[tuple[Atom, ...], Block]]:
        """The places at which a sum of one-hot arrays is not zero."""
        code = self.uses.code
        is_local = isinstance(term.type, Tensor) and self.uses.home.get(term) is block
        match code.op_of(term), code.slot_of(term):
            case Call(Prim.ZEROS | Prim.ZERO), _:
                pass
            case Call(Prim.ONEHOT, (_, index, row)), _ if is_local:
                yield from self._terms(row, block, (*path, index))
            case Call(Prim.PLUS, parts), _ if is_local and len(self.uses.of[term]) == 1:
                for part in parts:
                    yield from self._terms(part, block, path)
            case _, (loop, Sum(Var() as init), inner) if is_local:
                yield from self._terms(init, block, path)
                yield from self._terms(inner, loop.body, path)
            case If(_, then, otherwise), _ if is_local and isinstance(term, Var):
                for arm in (then, otherwise):
                    yield from self._terms(arm.results[code.position_of(term)], arm, path)
            case _:
                yield path, block

    def loops_around(self, block: Block) -> list[Loop]:
        path = self.uses.path(block, None)
        return [each.op for _, each in path if each and isinstance(each.op, Loop)]

    def may_precede(self, a: Access, b: Access, carriers: Collection[Loop]) -> bool:
        """In the same step of every loop around both, or in an earlier step of a `carrier`."""
        paths = (self.uses.path(each.block, each.binding) for each in (a, b))
        for (block, first), (other, second) in zip(*paths, strict=False):
            assert first and second
            if block is not other:
                break
            if first is not second:
                positions = self._positions(block)
                return positions[first] < positions[second] and self._may_meet(a, b, None)
            if (
                isinstance(first.op, Loop)
                and first.op in carriers
                and self.may_carry(a, b, first.op)
            ):
                return True
        return False

    def may_carry(self, a: Access, b: Access, loop: Loop) -> bool:
        """Whether b may touch, in a later step of a loop around both, what a has touched."""
        return self._may_meet(a, b, loop)

    def _may_meet(self, a: Access, b: Access, loop: Loop | None) -> bool:
        def later(form: Linear) -> Linear:
            """What is made within the loop is another number in the later step."""
            return {(x, loop) if is_inner(x) else x: c for x, c in form.items()}

        def is_inner(x: object) -> bool:
            home = self.uses.home.get(x) if isinstance(x, Var) else None
            return bool(loop and home and self._depth(home) >= self._depth(loop.body))

        facts = [*self._known(a.source).facts, *map(later, self._known(b.source).facts)]
        for x, y in zip(
            self._forms(a.subscripts), map(later, self._forms(b.subscripts)), strict=False
        ):
            facts += excess(x, y), excess(y, x)
        if loop:
            facts.append(excess(later({loop.index: 1}), {loop.index: 1}, 1))
        return is_feasible(facts)

    def _forms(self, atoms: Sequence[Atom]) -> Iterator[Linear]:
        return map(self.ranges.linear, atoms)

    def _known_in(self, block: Block) -> Known:
        if block not in self.uses.parent:
            return Known()
        binding, outer = self.uses.parent[block]
        match op := binding.op:
            case If(condition, then):
                return self.ranges.in_branch(self._known(outer), condition, taken=block is then)
        assert isinstance(op, Loop)
        return self.ranges.in_loop(self._known(outer), op.index, op.count)
