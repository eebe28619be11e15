"""Steps that depend on one another, as in a recurrent network: some products can leave their loop.

    for t: h = f (W h + U x[t])
      =>   for each block of the t: Y = U X; for t: h = f (W h + Y[t])

They are those that need no step's result, and those whose own no step needs.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from ksc.loops.affine import Affine
from ksc.loops.dependence import access_of
from ksc.loops.edit import Code, with_nested
from ksc.loops.ir import For, Load, Statement, Statements, Store
from ksc.loops.passes.nests import if_at_least
from ksc.loops.products.lifting import Steps, lifted
from ksc.loops.products.planner import Planner, matrix_size
from ksc.loops.products.terms import Form, Term, Vector, may_guard
from ksc.loops.products.triangles import Triangles

_STEPS = 32  # in a block of steps that each take more of a matrix, or less


class Recurrences:
    """`rest` finds the products in what stays in a step."""

    def __init__(self, planner: Planner, rest: Callable[[Statements], Statements]) -> None:
        self.planner, self.rest = planner, rest

    def of_rectangles(self, loop: For) -> list[Statement] | None:
        planner = self.planner

        def opened(body: Statements) -> list[Statement]:
            return [planner.opened(each) if isinstance(each, For) else each for each in body]

        if not (leaving := self._leaving(loop := with_nested(loop, opened))):
            return None
        planner.context.remark(loop, "run in blocks, with some matrix products once for each")
        matrices = [matrix_size(rows, term) for rows in leaving for term in leaving[rows]]
        return planner.in_blocks(loop, matrices, partial(self._around, loop, leaving))

    def of_triangles(self, loop: For, plain: list[Statement]) -> list[Statement]:
        """A short loop, or one that has none, runs the `plain` code."""
        planner = self.planner
        size, least = (planner.samples, 1) if planner.is_eager else (_STEPS, 2 * _STEPS)

        def around(block: For) -> Statements | None:
            leaving = self._leaving(block)
            return self._around(block, leaving, block, Affine.of(size)) if leaving else None

        squared = planner.squared(Triangles(loop, 2), size, around)
        return (
            if_at_least({loop.count: least}, squared, *plain) if squared and loop.count else plain
        )

    def _leaving(self, loop: For) -> dict[For, list[Term]]:
        """The products that can leave a loop, by the loops over their rows."""
        found = {
            rows: [
                term for term in self.planner.terms(rows, loop) if self._can_leave(term, rows, loop)
            ]
            for rows in loop.body
            if isinstance(rows, For)
        }
        return {rows: terms for rows, terms in found.items() if terms}

    def _around(
        self, loop: For, leaving: Mapping[For, list[Term]], block: For, room: Affine
    ) -> Statements:
        """A block of a loop's steps, with the products before it and after it."""
        steps, body, in_place = Steps(block, room), Code(), partial(self._is_row_of_step, loop=loop)
        for each in block.body:
            if isinstance(each, For) and each in leaving:
                body += lifted(each, leaving[each], in_place, self.planner.context, steps=steps)
            else:
                body.append(each)
        return *steps.before, replace(block, body=self.rest(tuple(body))), *steps.after

    def _is_row_of_step(self, access: Load | Store, loop: For) -> bool:
        """Whether it is affine in the loop's index, and nothing in the loop gets in its way."""
        return access.index.mentions((loop.index,)) and self._is_outside(access, loop)

    def _is_outside(self, access: Load | Store, loop: For) -> bool:
        inner = {each.index for each in loop.inside if isinstance(each, For)}
        others = loop.changing - inner - {loop.index}
        if access.buffer in others or access.index.mentions(others):
            return False
        bare, dependences = access_of(access), self.planner.dependences
        every = (each for found in dependences.accesses(loop).values() for each in found)
        same = [each for each in every if replace(each, loops=()) == bare]  # with their loops
        return bool(same) and not any(x for each in same for x in dependences.conflicts(each, loop))

    def _can_leave(self, term: Term, rows: For, loop: For) -> bool:
        matrix = term.matrix
        if matrix.index.mentions((loop.index,)) or not self._is_outside(matrix, loop):
            return False
        if not loop.changing.isdisjoint(rows.reads | term.bounds):
            return False
        vector = next(each for each in term.factors if isinstance(each, Vector))
        match term.form, vector.code, term.total:
            case Form.DIRECT, (Load() as x,), _:
                is_guarded = any(map(may_guard, loop.body[: loop.body.index(rows)]))
                return not is_guarded and self._is_row_of_step(x, loop)
            case Form.TRANSPOSED, _, Store() as total:
                return self._is_row_of_step(total, loop)
        return term.form is Form.OUTER
