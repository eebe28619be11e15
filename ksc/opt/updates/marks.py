"""Write a plan into its body, as the marks `$move` and `$copy`. See Note [Ownership]."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from ksc.lang.editing import with_blocks, with_operands
from ksc.lang.errors import Span
from ksc.lang.ir import Atom, Binding, Block, Body, Call, Function, Var, helper, operands
from ksc.lang.prims import Prim
from ksc.lang.types import Type
from ksc.opt.updates.plan import Plan, Positions
from ksc.opt.uses import Use


@dataclass(frozen=True, slots=True)
class Owned:
    """A body with its marks."""

    body: Body
    demanded: Collection[Var] = ()  # the variables that must be owned
    overwritten: Collection[Var] = ()  # those whose memory may be written to
    reasons: Mapping[Var, str] = field(default_factory=dict)  # for each copy

    def demanded_of(self, binding: Binding) -> Positions:
        return frozenset(k for k, out in enumerate(binding.outs) if out in self.demanded)


def with_marks(body: Body, plan: Plan) -> Owned:
    marker = _Marker(plan)
    block, overwritten = marker.block(body.block), plan.overwritten - plan.rows.keys()
    return Owned(Body(body.params, block), plan.demanded, overwritten, marker.reasons)


@cache
def _mark_of(prim: Prim, operand: Type, result: Type) -> Function:
    """No program can name a mark, and so none can claim to own an array."""
    mark = helper(prim.value, [operand], [result])
    mark.prim = prim
    return mark


class _Marker:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.reasons: dict[Var, str] = {}

    def _mark(self, out: Var, array: Atom, reason: str | None, span: Span | None) -> Binding:
        if reason:
            self.reasons[out] = reason
        function = _mark_of(Prim.COPY if reason else Prim.MOVE, array.type, out.type)
        return Binding((out,), Call(function, (array,)), span)

    def _marked(
        self, block: Block, binding: Binding | None, atoms: Sequence[Atom], marks: list[Binding]
    ) -> list[Atom]:
        """Some operands or results, with a new mark for each that is consumed."""
        place = binding or self.plan.uses.owner(block)
        found, span = list(atoms), place.span if place else None
        for position, atom in enumerate(atoms):
            use = Use(block, binding, position)
            if isinstance(atom, Var) and (leaf := self.plan.consumers.get(use)):
                found[position] = out = Var(atom.name, leaf)
                marks.append(self._mark(out, atom, self.plan.copies.get(use), span))
        return found

    def block(self, block: Block) -> Block:
        order = self.plan.schedule(block).bindings()
        position = {binding: k for k, binding in enumerate(order)}
        marks_before: dict[int, list[Binding]] = defaultdict(list)
        groups = []
        for k, binding in enumerate(order):
            marks = marks_before[self._earliest(block, binding, position) if _adds(binding) else k]
            groups.append(self._binding(block, binding, marks))
        last: list[Binding] = []
        results = self._marked(block, None, block.results, last)
        bindings = [each for k, group in enumerate(groups) for each in (*marks_before[k], *group)]
        return Block((*bindings, *last), tuple(results))

    def _binding(self, block: Block, binding: Binding, marks: list[Binding]) -> list[Binding]:
        match binding:
            case Binding((row,), op, span) if reason := self.plan.rows.get(row):
                alias = Var(row.name, row.type)
                return [Binding((alias,), op, span), self._mark(row, alias, reason, span)]
        op = with_operands(binding.op, self._marked(block, binding, operands(binding.op), marks))
        return [with_blocks(Binding(binding.outs, op, binding.span), self.block)]

    def _earliest(self, block: Block, binding: Binding, position: Mapping[Binding, int]) -> int:
        """A term that is computed after the mark can go straight into the array."""
        array = operands(binding.op)[0]
        maker = self.plan.uses.code.definition.get(array) if isinstance(array, Var) else None
        earlier = [*([maker] if maker else []), *self.plan.schedule(block).before(binding)]
        return max((position[each] + 1 for each in earlier if each in position), default=0)


def _adds(binding: Binding) -> bool:
    return isinstance(binding.op, Call) and binding.op.prim is Prim.ADD_AT
