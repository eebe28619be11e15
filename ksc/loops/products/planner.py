"""What the ways of finding products share: the sizes that pay, and loops over blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ksc.lang.prims import Prim
from ksc.lang.types import INTEGER
from ksc.loops import ops
from ksc.loops.affine import ONE, ZERO, Affine, Reg, product_of
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, Obstacle
from ksc.loops.divergence import divergence
from ksc.loops.edit import Code, each_loop, if_it_runs
from ksc.loops.ir import For, Let, Statement, Statements
from ksc.loops.passes.nests import in_strips
from ksc.loops.products.terms import Term, terms_of, with_perfect_nests
from ksc.loops.products.triangles import Triangles

_LEAST_EXTENT = 8
_SAMPLES = 8  # vectors in a block of samples
_MOST_GROWTH = 8  # of that block, for a matrix that each block must fetch from memory
_CACHED = 2**17  # the elements of a matrix that stays in the cache


def matrix_size(rows: For, term: Term) -> Affine:
    return product_of(loop.count or ONE for loop in (rows, *term.columns))


class Planner:
    def __init__(self, body: Statements, context: Context) -> None:
        self.context, self.dependences = context, Dependences(body)
        self.is_eager = context.target.eager
        self.least = 2 if self.is_eager else _LEAST_EXTENT
        self.samples = 3 if self.is_eager else _SAMPLES * context.target.width

    def can_have_lanes(self, loop: For) -> bool:
        return not isinstance(self.dependences.of(loop).obstacle or divergence(loop), Obstacle)

    def terms(self, loop: For, block: For | None = None) -> Iterator[Term]:
        return terms_of(loop, self.dependences, self.least, block)

    def opened(self, rows: For) -> For:
        return with_perfect_nests(rows, self.dependences, self.least)

    def squared(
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

    def in_blocks(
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
        total, cached = code.canonical(sum(known, ZERO)), 4 if self.is_eager else _CACHED
        if total.constant is not None and total.constant < cached:
            return Affine.of(self.samples)
        wanted, spare = (
            code.integer(ops.QUOTIENT, code.integer(Prim.MAX, n, ZERO), Affine.of(unit))
            for n, unit in ((total, cached), (loop.count, 2 * self.samples))
        )
        most = code.integer(Prim.MIN, wanted, code.integer(Prim.MAX, spare - 1, ZERO))
        extra = Reg("extra", INTEGER, is_size=True)
        code.append(Let(extra, ops.arithmetic(Prim.MIN), (most, Affine.of(_MOST_GROWTH - 1))))
        return (Affine.of(extra) + 1) * self.samples
