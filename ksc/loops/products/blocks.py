"""Run a loop over samples in blocks, so that a product for each becomes one for them all.

    for i: y = M x[i]; ...      =>      for each block of the i: Y = M X; for i: ...

A block's rows stay in the cache from one product to the next. The samples' loop is the nearest in
which the matrix does not change. If its iterations are independent it is cut at every product;
if not, as in a recurrent network, only the products that need no step's result, or whose own no
step needs, can leave it. What is left is a matrix times one vector, and takes its rows in blocks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ksc.lang.prims import Prim
from ksc.lang.types import INTEGER
from ksc.loops import ops
from ksc.loops.affine import ONE, ZERO, Affine, Reg, product_of
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, Obstacle, access_of
from ksc.loops.divergence import divergence
from ksc.loops.edit import Code, each_loop, if_it_runs, with_nested
from ksc.loops.ir import For, Let, Load, Statement, Statements, Store, walk
from ksc.loops.passes.clears import drop_clears
from ksc.loops.passes.nests import if_at_least, if_large, in_strips
from ksc.loops.products.fission import distributed, own_registers
from ksc.loops.products.lifting import Steps, lifted
from ksc.loops.products.outer import with_outer_products_together
from ksc.loops.products.terms import (
    Form,
    Term,
    Vector,
    is_plain,
    may_guard,
    terms_of,
    with_perfect_nests,
)
from ksc.loops.products.triangles import Triangles
from ksc.loops.products.whole import as_whole_products
from ksc.loops.vector.pack import packed

_LEAST_EXTENT = 8
_SAMPLES = 8  # vectors in a block of samples
_MOST_GROWTH = 8  # of that block, for a matrix that each block must fetch from memory
_CACHED = 2**17  # the elements of a matrix that stays in the cache
_ROWS = 32  # in a block of a matrix that multiplies one vector
_COLUMNS = 2048  # in a block of one that a vector multiplies
_STRIP = 12  # rows in a block of a triangular matrix
_LEAST_STRIPS = 7  # with fewer, its fringes cost more than its rectangles save
_STEPS = 32  # in a block of samples that each take more of a matrix, or less
_LEAST_WORK = 1000  # multiplications; a smaller product is better off on an outer loop's lanes
_LEAST_SIDE = 4  # the rows, and the samples, that make it worth copying a window's patches


@dataclass(frozen=True, slots=True)
class _Cut:
    """A product's multiplications, and the least that some sizes must be for it to pay."""

    work: Affine
    needs: Mapping[Affine, int]


def block_products(body: Statements, context: Context) -> Statements:
    if not any(isinstance(each, For) and not each.is_innermost for each in walk(body)):
        return body
    return _Blocker(body, context).block(body)


def _matrix_size(rows: For, term: Term) -> Affine:
    return product_of(loop.count or ONE for loop in (rows, *term.columns))


class _Blocker:
    def __init__(self, body: Statements, context: Context) -> None:
        self.context, self.dependences = context, Dependences(body)
        eager = context.target.eager
        self.least, self.rows = (2, 3) if eager else (_LEAST_EXTENT, _ROWS)
        self.samples = 3 if eager else _SAMPLES * context.target.width
        self.cached = 4 if eager else _CACHED
        self.strip, self.side = (2, 1) if eager else (_STRIP, _LEAST_SIDE)
        self.cuts: list[_Cut] = []  # of the nest in hand

    def block(self, statements: Statements) -> Statements:
        """Of code that no loop around it could run on lanes."""
        done = Code()
        for each in with_outer_products_together(statements, self._terms, self.context):
            if not isinstance(each, For) or each.is_innermost:
                done.append(with_nested(each, self.block))
            elif whole := as_whole_products(each, self.dependences, self.context):
                done += whole
            elif self._can_have_lanes(each):
                done += self._independent(each) or self._in_rows(each) or [each]
            else:
                done += self._dependent(each)
        return tuple(done)

    def _can_have_lanes(self, loop: For) -> bool:
        return not isinstance(self.dependences.of(loop).obstacle or divergence(loop), Obstacle)

    def _terms(self, loop: For, block: For | None = None) -> Iterator[Term]:
        return terms_of(loop, self.dependences, self.least, block)

    def _opened(self, rows: For) -> For:
        return with_perfect_nests(rows, self.dependences, self.least)

    def _squared(
        self, triangles: Triangles, size: int, change: Callable[[For], Sequence[Statement] | None]
    ) -> Statements | None:
        """`change` is given the loop over a block, in which the triangles have been squared off."""
        if not (triangles.ragged and triangles.loop.start == ZERO):
            return None
        code, block = triangles.squared(size)
        self.dependences = self.dependences.including(code)
        if not (new := change(block)):
            return None
        self.context.remark(triangles.loop, "run in blocks, each a rectangle and a small triangle")
        return each_loop(tuple(code), lambda each: new if each is block else [each])

    # Independent samples

    def _independent(self, nest: For) -> list[Statement] | None:
        """Small products would lose the nest's lanes, so a test of their size chooses."""
        if any(isinstance(each, For) and each.directives for each in (nest, *nest.inside)):
            return None
        self.cuts = []
        inside = with_nested(nest, lambda body: each_loop(body, lambda x: self._cut(x) or [x]))
        code: list[Statement] | None = self._cut(nest) if inside is nest else [inside]
        if not code or self.context.target.eager:
            return code
        known = [cut for cut in self.cuts if not cut.work.mentions(nest.changing)]
        if not known:
            return None
        cut = min(known, key=lambda cut: len(cut.needs))
        needs = {**cut.needs} if inside is nest else {**cut.needs, cut.work: _LEAST_WORK}
        return if_at_least(needs, tuple(code), nest)

    def _cut(self, loop: For) -> list[Statement] | None:
        if loop.is_innermost or not (is_plain(loop, self.least) and self._can_have_lanes(loop)):
            return None
        samples, matrices = loop.count or ONE, dict[Affine, dict[Affine, int]]()
        if any(isinstance(each, For) and Triangles(each, 1).ragged for each in loop.inside):
            loop = self._packed(loop)  # while the loops over its rows are whole
        own = own_registers(loop)

        def is_alike(access: Load | Store) -> bool:
            return access.buffer not in loop.local & own and not access.index.mentions(own)

        def in_place(access: Load | Store) -> bool:
            is_private = access.buffer in loop.local & own
            return not access.index.mentions(own - {loop.index}) and (
                is_private != access.index.mentions((loop.index,))
            )

        def is_shared(term: Term) -> bool:
            is_constant = isinstance(term.matrix, Store) or term.matrix.buffer not in own
            return is_alike(term.matrix) and is_constant and own.isdisjoint(term.bounds)

        def of_rectangle(written: For) -> list[Statement] | None:
            if not (terms := [*filter(is_shared, self._terms(rows := self._opened(written)))]):
                return None
            matrices[size := _matrix_size(rows, terms[0])] = {}
            if rows is not written or len(terms[0].columns) > 1:
                matrices[size] = dict.fromkeys([samples, rows.count or ONE], self.side)
                matrices[size][product_of((samples, size))] = _LEAST_WORK
            return lifted(rows, terms, in_place, self.context)

        def of_triangle(rows: For) -> Statements | None:
            def of_strip(strip: For) -> list[Statement] | None:
                terms = [*filter(is_shared, self._terms(strip))]
                return (
                    lifted(strip, terms, in_place, self.context, most=self.strip) if terms else None
                )

            if not (is_plain(rows, self.least) and (triangles := Triangles(rows, 1)).are_exact):
                return None
            if code := self._squared(triangles, self.strip, of_strip):
                side = rows.count or ONE
                matrices[product_of((side, side))] = {
                    samples: self.side,
                    side: _LEAST_STRIPS * self.strip,
                }
            return code

        def lift(statements: Statements) -> Statements:
            done = Code()
            for each in statements:
                if not own.isdisjoint(each.reads):
                    done.append(each)
                elif isinstance(each, For) and (code := of_rectangle(each) or of_triangle(each)):
                    done += code
                else:
                    done.append(with_nested(each, lift))
            return tuple(done)

        if (new := with_nested(loop, lift)) is loop:
            return None
        if "clears" in self.context.passes:  # while each sample's arrays are its own
            new = with_nested(new, lambda body: drop_clears(body, self.context))
        target = self.context.target
        blocked = self._in_blocks(
            self._packed(new), [*matrices], lambda block, room: distributed(block, room, target)
        )
        if blocked:
            self.cuts += [_Cut(product_of((samples, size)), x) for size, x in matrices.items()]
            self.context.remark(loop, "run in blocks, with one matrix product for each")
        return blocked

    def _packed(self, loop: For) -> For:
        return packed(loop, self.dependences) if "pack" in self.context.passes else loop

    def _in_blocks(
        self,
        loop: For,
        matrices: list[Affine],
        change: Callable[[For, Affine], Statements | None],
    ) -> list[Statement] | None:
        """`change` is given the loop over one block, and the most samples that one has."""
        assert loop.count
        room, made = Reg("room", INTEGER, is_size=True), []

        def body(block: For) -> list[Statement]:
            made.append(change(block, Affine.of(room)))
            return list(made[0] or ())

        code = Code()
        size = self._block_size(loop, matrices, code)
        code.append(Let(room, ops.arithmetic(Prim.MIN), (loop.count, size)))
        code += in_strips(loop, size, body)
        return if_it_runs(loop, code) if made[0] else None

    def _block_size(self, loop: For, matrices: list[Affine], code: Code) -> Affine:
        """It grows with the matrices' sizes, as long as there are a few blocks for the threads."""
        assert loop.count
        known = [size for size in dict.fromkeys(matrices) if not size.mentions(loop.changing)]
        total = code.canonical(sum(known, ZERO))
        if total.constant is not None and total.constant < self.cached:
            return Affine.of(self.samples)
        wanted, spare = (
            code.integer(ops.QUOTIENT, code.integer(Prim.MAX, n, ZERO), Affine.of(unit))
            for n, unit in ((total, self.cached), (loop.count, 2 * self.samples))
        )
        most = code.integer(Prim.MIN, wanted, code.integer(Prim.MAX, spare - 1, ZERO))
        extra = Reg("extra", INTEGER, is_size=True)
        code.append(Let(extra, ops.arithmetic(Prim.MIN), (most, Affine.of(_MOST_GROWTH - 1))))
        return (Affine.of(extra) + 1) * self.samples

    # Samples that depend on one another

    def _dependent(self, loop: For) -> list[Statement]:
        if not is_plain(loop, self.least):
            return [with_nested(loop, self.block)]
        opened = with_nested(
            loop, lambda body: [self._opened(x) if isinstance(x, For) else x for x in body]
        )
        if leaving := self._leaving(opened):
            self.context.remark(loop, "run in blocks, with some matrix products once for each")
            matrices = [_matrix_size(rows, term) for rows in leaving for term in leaving[rows]]
            return self._in_blocks(opened, matrices, partial(self._around, opened, leaving)) or [
                loop
            ]

        def around(block: For) -> Statements | None:
            found = self._leaving(block)
            return self._around(block, found, block, Affine.of(size)) if found else None

        size = self.samples if self.context.target.eager else _STEPS
        squared = self._squared(Triangles(loop, 2), size, around)
        plain = self._in_rows(loop) or [with_nested(loop, self.block)]
        if not (squared and loop.count):
            return plain
        least = 1 if self.context.target.eager else 2 * size
        return if_at_least({loop.count: least}, squared, *plain)

    def _leaving(self, loop: For) -> dict[For, list[Term]]:
        """The products that can leave a loop, by the loops over their rows."""
        found = {
            rows: [term for term in self._terms(rows, loop) if self._can_leave(term, rows, loop)]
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
                body += lifted(each, leaving[each], in_place, self.context, steps=steps)
            else:
                body.append(each)
        return *steps.before, replace(block, body=self.block(tuple(body))), *steps.after

    def _is_row_of_step(self, access: Load | Store, loop: For) -> bool:
        """Whether it is affine in the loop's index, and nothing in the loop gets in its way."""
        return access.index.mentions((loop.index,)) and self._is_outside(access, loop)

    def _is_outside(self, access: Load | Store, loop: For) -> bool:
        inner = {each.index for each in loop.inside if isinstance(each, For)}
        others = loop.changing - inner - {loop.index}
        if access.buffer in others or access.index.mentions(others):
            return False
        bare = access_of(access)
        every = (each for found in self.dependences.accesses(loop).values() for each in found)
        same = [each for each in every if replace(each, loops=()) == bare]
        return bool(same) and not any(
            x for each in same for x in self.dependences.conflicts(each, loop)
        )

    def _can_leave(self, term: Term, rows: For, loop: For) -> bool:
        matrix = term.matrix
        if matrix.index.mentions((loop.index,)) or not self._is_outside(matrix, loop):
            return False
        if not loop.changing.isdisjoint(rows.reads | term.bounds):
            return False
        match term.form, term.factors, term.total:
            case Form.DIRECT, (Vector(code=(Load() as x,)), _) | (
                _,
                Vector(code=(Load() as x,)),
            ), _:
                is_guarded = any(map(may_guard, loop.body[: loop.body.index(rows)]))
                return not is_guarded and self._is_row_of_step(x, loop)
            case Form.TRANSPOSED, _, Store() as total:
                return self._is_row_of_step(total, loop)
        return term.form is Form.OUTER

    # One vector

    def _in_rows(self, loop: For) -> list[Statement] | None:
        """A matrix that is walked down its columns does better on lanes, unless it is large."""

        def walked_along(term: Term, index: Reg) -> bool:
            return term.matrix.index.stride(index) == ONE

        found = [term for term in self._terms(loop) if len(term.columns) == 1]
        with_vectors = [term for term in found if term.form is not Form.OUTER]
        if terms := [term for term in with_vectors if walked_along(term, term.inner.index)]:
            return self._with_vectors(loop, terms, self.rows)
        if not (terms := [term for term in found if walked_along(term, loop.index)]):
            return None
        if self.context.target.eager:
            return self._with_vectors(loop, terms, self.rows)
        strips = tuple(self._with_vectors(loop, terms, _COLUMNS))
        return if_large(loop, terms[0].inner, strips)

    def _with_vectors(self, loop: For, terms: list[Term], rows: int) -> list[Statement]:
        self.context.remark(loop, "run in blocks, with a matrix times a vector for each")

        def body(block: For) -> list[Statement]:
            return lifted(block, terms, lambda _: True, self.context, most=rows)

        return if_it_runs(loop, in_strips(loop, rows, body))
