"""Independent samples: cut their loop at each product, so that one serves a whole block of them.

    for i: y = M x[i]; ...      =>      for each block of the i: Y = M X; for i: ...

A block's rows stay in the cache from one product to the next. The samples' loop is the nearest in
which the matrix does not change.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ksc.loops.affine import ONE, Affine, product_of
from ksc.loops.edit import Code, each_loop, with_nested
from ksc.loops.ir import For, Load, Statement, Statements, Store
from ksc.loops.passes.memory.clears import drop_clears
from ksc.loops.passes.nests import if_at_least
from ksc.loops.products.fission import distributed, own_registers
from ksc.loops.products.lifting import lifted
from ksc.loops.products.planner import Planner, matrix_size
from ksc.loops.products.terms import Term, is_plain
from ksc.loops.products.triangles import Triangles
from ksc.loops.vector.pack import packed

_STRIP = 12  # rows in a block of a triangular matrix
_LEAST_STRIPS = 7  # with fewer, its fringes cost more than its rectangles save
_LEAST_WORK = 1000  # multiplications; a smaller product is better off on an outer loop's lanes
_LEAST_SIDE = 4  # the rows, and the samples, that make it worth copying a window's patches


@dataclass(frozen=True, slots=True)
class _Found:
    """A product's matrix and samples, and the least that some sizes must be for it to pay."""

    size: Affine
    samples: Affine
    needs: Mapping[Affine, int]

    @property
    def work(self) -> Affine:
        return product_of((self.samples, self.size))


def over_samples(nest: For, planner: Planner) -> list[Statement] | None:
    """Small products would lose the nest's lanes, so a test of their size chooses."""
    if any(isinstance(each, For) and each.directives for each in (nest, *nest.inside)):
        return None
    found: list[_Found] = []
    inside = with_nested(
        nest, lambda body: each_loop(body, lambda loop: _cut(loop, planner, found) or [loop])
    )
    code: list[Statement] | None = _cut(nest, planner, found) if inside is nest else [inside]
    if not code or planner.is_eager:
        return code
    if not (known := [each for each in found if not each.work.mentions(nest.changing)]):
        return None
    surest = min(known, key=lambda each: len(each.needs))
    least_work = {} if inside is nest else {surest.work: _LEAST_WORK}
    return if_at_least({**surest.needs, **least_work}, tuple(code), nest)


def _cut(loop: For, planner: Planner, found: list[_Found]) -> list[Statement] | None:
    """Adds its products to those `found`."""
    if loop.is_innermost or not (is_plain(loop, planner.least) and planner.can_have_lanes(loop)):
        return None
    context = planner.context

    def with_rows_packed(loop: For) -> For:
        return packed(loop, planner.dependences) if "pack" in context.passes else loop

    if any(isinstance(each, For) and Triangles(each, 1).ragged for each in loop.inside):
        loop = with_rows_packed(loop)  # while the loops over its rows are whole
    sample = _Sample(loop, planner)
    if (new := with_nested(loop, sample.with_products)) is loop:
        return None
    if "clears" in context.passes:  # while each sample's arrays are its own
        new = with_nested(new, lambda body: drop_clears(body, context))
    blocked = planner.in_blocks(
        with_rows_packed(new),
        [each.size for each in sample.found],
        lambda block, room: distributed(block, room, context.target),
    )
    if blocked:
        found += sample.found
        context.remark(loop, "run in blocks, with one matrix product for each")
    return blocked


class _Sample:
    """Lifts, within one iteration of a loop, the products whose matrix is the same in them all."""

    def __init__(self, loop: For, planner: Planner) -> None:
        self.loop, self.planner, self.own = loop, planner, own_registers(loop)
        self.samples, self.found = loop.count or ONE, list[_Found]()

    def with_products(self, statements: Statements) -> Statements:
        done = Code()
        for each in statements:
            if not self.own.isdisjoint(each.reads):
                done.append(each)
            elif isinstance(each, For) and (code := self._rectangle(each) or self._triangle(each)):
                done += code
            else:
                done.append(with_nested(each, self.with_products))
        return tuple(done)

    def _rectangle(self, written: For) -> list[Statement] | None:
        rows = self.planner.opened(written)
        if not (terms := self._shared_terms(rows)):
            return None
        size, needs = matrix_size(rows, terms[0]), {}
        if rows is not written or len(terms[0].columns) > 1:
            needs = dict.fromkeys([self.samples, rows.count or ONE], _LEAST_SIDE)
            needs[product_of((self.samples, size))] = _LEAST_WORK
        self.found.append(_Found(size, self.samples, needs))
        return lifted(rows, terms, self._in_place, self.planner.context)

    def _triangle(self, rows: For) -> Statements | None:
        planner, side = self.planner, rows.count or ONE
        height = 2 if planner.is_eager else _STRIP

        def of_strip(strip: For) -> list[Statement] | None:
            if not (terms := self._shared_terms(strip)):
                return None
            return lifted(strip, terms, self._in_place, planner.context, most=height)

        if not (is_plain(rows, planner.least) and (triangles := Triangles(rows, 1)).are_exact):
            return None
        if code := planner.squared(triangles, height, of_strip):
            needs = {self.samples: _LEAST_SIDE, side: _LEAST_STRIPS * height}
            self.found.append(_Found(product_of((side, side)), self.samples, needs))
        return code

    def _shared_terms(self, rows: For) -> list[Term]:
        def is_shared(term: Term) -> bool:
            matrix = term.matrix
            is_constant = isinstance(matrix, Store) or matrix.buffer not in self.own
            is_alike = not (self._is_private(matrix) or matrix.index.mentions(self.own))
            return is_alike and is_constant and self.own.isdisjoint(term.bounds)

        return list(filter(is_shared, self.planner.terms(rows)))

    def _is_private(self, access: Load | Store) -> bool:
        return access.buffer in self.loop.local & self.own

    def _in_place(self, access: Load | Store) -> bool:
        index = self.loop.index
        moves = access.index.mentions((index,))
        return not access.index.mentions(self.own - {index}) and self._is_private(access) != moves
