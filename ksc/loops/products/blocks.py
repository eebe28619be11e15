"""Run a loop over samples in blocks, so that a product for each becomes one for them all.

    for i: y = M x[i]; ...      =>      for each block of the i: Y = M X; for i: ...

A block's rows stay in the cache from one product to the next. The samples' loop is the nearest in
which the matrix does not change. If its iterations are independent it is cut at every product;
if not, as in a recurrent network, only the products that need no step's result, or whose own no
step needs, can leave it. What is left is a matrix times one vector, and takes its rows in blocks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from ksc.lang.prims import Prim
from ksc.lang.types import INTEGER
from ksc.loops import ops
from ksc.loops.affine import ONE, ZERO, Affine, Reg, product_of
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, Obstacle, access_of
from ksc.loops.divergence import divergence
from ksc.loops.edit import Code, cloned, each_loop, if_it_runs, with_nested
from ksc.loops.ir import For, If, Let, Load, Statement, Statements, Store, walk
from ksc.loops.passes.nests import if_large, in_strips
from ksc.loops.products.fission import distributed, own_registers
from ksc.loops.products.lifting import Steps, lifted
from ksc.loops.products.terms import Form, Term, Vector, is_plain, may_guard, terms_of
from ksc.loops.vector.pack import packed

_LEAST_EXTENT = 8
_SAMPLES = 8  # vectors in a block of samples
_MOST_GROWTH = 8  # of that block, for a matrix that each block must fetch from memory
_CACHED = 2**17  # the elements of a matrix that stays in the cache
_ROWS = 32  # in a block of a matrix that multiplies one vector
_COLUMNS = 2048  # in a block of one that a vector multiplies
_LEAST_WORK = 1000  # multiplications; a smaller product is better off on an outer loop's lanes


def block_products(body: Statements, context: Context) -> Statements:
    if not any(isinstance(each, For) and not each.is_innermost for each in walk(body)):
        return body
    return _Blocker(body, context).block(body)


def _matrix_size(rows: For, term: Term) -> Affine:
    return product_of(loop.count or ONE for loop in (rows, term.inner))


class _Blocker:
    def __init__(self, body: Statements, context: Context) -> None:
        self.context, self.dependences = context, Dependences(body)
        eager = context.target.eager
        self.least, self.rows = (2, 3) if eager else (_LEAST_EXTENT, _ROWS)
        self.samples = 3 if eager else _SAMPLES * context.target.width
        self.cached = 4 if eager else _CACHED
        self.work: list[Affine] = []  # of each product for a loop with independent iterations

    def block(self, statements: Statements) -> Statements:
        """Of code that no loop around it could run on lanes."""
        done = Code()
        for each in statements:
            if not isinstance(each, For) or each.is_innermost:
                done.append(with_nested(each, self.block))
            elif self._can_have_lanes(each):
                done += self._independent(each) or self._in_rows(each) or [each]
            else:
                done += self._dependent(each)
        return tuple(done)

    def _can_have_lanes(self, loop: For) -> bool:
        return not isinstance(self.dependences.of(loop).obstacle or divergence(loop), Obstacle)

    def _terms(self, loop: For) -> Iterator[Term]:
        return terms_of(loop, self.dependences, self.least)

    # Independent samples

    def _independent(self, nest: For) -> list[Statement] | None:
        """Small products within the nest would lose its lanes, so a test of their size chooses."""
        if any(isinstance(each, For) and each.directives for each in (nest, *nest.inside)):
            return None
        self.work = []
        inside = with_nested(nest, lambda body: each_loop(body, lambda x: self._cut(x) or [x]))
        if inside is nest:
            return self._cut(nest)
        if self.context.target.eager:
            return [inside]
        sizes = [each for each in self.work if not each.mentions(nest.changing)]
        if not sizes:
            return None
        code = Code()
        is_large = code.test(Prim.GTE, code.canonical(sizes[0]), Affine.of(_LEAST_WORK))
        return [*code, If(is_large, (cloned(inside),), (nest,))]

    def _cut(self, loop: For) -> list[Statement] | None:
        if loop.is_innermost or not (is_plain(loop, self.least) and self._can_have_lanes(loop)):
            return None
        own, matrices = own_registers(loop), []

        def is_alike(access: Load | Store) -> bool:
            return access.buffer not in loop.local & own and not access.index.mentions(own)

        def in_place(access: Load | Store) -> bool:
            is_private = access.buffer in loop.local & own
            return not access.index.mentions(own - {loop.index}) and (
                is_private != access.index.mentions((loop.index,))
            )

        def is_shared(term: Term) -> bool:
            is_constant = isinstance(term.matrix, Store) or term.matrix.buffer not in own
            return is_alike(term.matrix) and is_constant and own.isdisjoint(term.inner.reads)

        def lift(statements: Statements) -> Statements:
            done = Code()
            for each in statements:
                if not own.isdisjoint(each.reads):
                    done.append(each)
                elif isinstance(each, For) and (terms := [*filter(is_shared, self._terms(each))]):
                    matrices.append(_matrix_size(each, terms[0]))
                    done += lifted(each, terms, in_place, self.context)
                else:
                    done.append(with_nested(each, lift))
            return tuple(done)

        if (new := with_nested(loop, lift)) is loop:
            return None
        new = packed(new, self.dependences) if "pack" in self.context.passes else new
        target = self.context.target
        blocked = self._in_blocks(
            new, matrices, lambda block, room: distributed(block, room, target)
        )
        if blocked:
            self.work += [product_of((loop.count or ONE, size)) for size in matrices]
            self.context.remark(loop, "run in blocks, with one matrix product for each")
        return blocked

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
        rows = [each for each in loop.body if isinstance(each, For) and is_plain(loop, self.least)]
        leaving = {
            each: [term for term in self._terms(each) if self._can_leave(term, each, loop)]
            for each in rows
        }
        if not any(leaving.values()):
            return self._in_rows(loop) or [with_nested(loop, self.block)]
        self.context.remark(loop, "run in blocks, with some matrix products once for each")
        in_place = partial(self._is_row_of_step, loop=loop)

        def around(block: For, room: Affine) -> Statements:
            steps, body = Steps(block, room), Code()
            for each in block.body:
                if isinstance(each, For) and leaving.get(each):
                    body += lifted(each, leaving[each], in_place, self.context, steps=steps)
                else:
                    body.append(each)
            return *steps.before, replace(block, body=self.block(tuple(body))), *steps.after

        matrices = [_matrix_size(each, term) for each, terms in leaving.items() for term in terms]
        return self._in_blocks(loop, matrices, around) or [loop]

    def _is_row_of_step(self, access: Load | Store, loop: For) -> bool:
        """Whether it is affine in the loop's index, and nothing in the loop gets in its way."""
        return access.index.mentions((loop.index,)) and self._is_outside(access, loop)

    def _is_outside(self, access: Load | Store, loop: For) -> bool:
        inner = {each.index for each in loop.inside if isinstance(each, For)}
        others = loop.changing - inner - {loop.index}
        if access.buffer in others or access.index.mentions(others):
            return False
        found = access_of(replace(access, subscripts=()))
        return found is not None and not any(self.dependences.conflicts(found, loop))

    def _can_leave(self, term: Term, rows: For, loop: For) -> bool:
        matrix = term.matrix
        if matrix.index.mentions((loop.index,)) or not self._is_outside(matrix, loop):
            return False
        if not loop.changing.isdisjoint(rows.reads | term.inner.reads):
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

        found = list(self._terms(loop))
        with_vectors = [term for term in found if term.form is not Form.OUTER]
        if terms := [term for term in with_vectors if walked_along(term, term.inner.index)]:
            return self._with_vectors(loop, terms, self.rows)
        if not (terms := [term for term in found if walked_along(term, loop.index)]):
            return None
        if self.context.target.eager:
            return self._with_vectors(loop, terms, self.rows)
        strips = tuple(self._with_vectors(loop, terms, _COLUMNS))
        return if_large(cloned(loop), terms[0].inner, strips)

    def _with_vectors(self, loop: For, terms: list[Term], rows: int) -> list[Statement]:
        self.context.remark(loop, "run in blocks, with a matrix times a vector for each")

        def body(block: For) -> list[Statement]:
            return lifted(block, terms, lambda _: True, self.context, most=rows)

        return if_it_runs(loop, in_strips(loop, rows, body))
