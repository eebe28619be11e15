"""Square off a triangle: in a block of rows, split off the columns that they all have.

    for i in s..e: for j in 0..i: f i j
      =>   for i in s..e: (for j in 0..s: f i j); (for j in s..i: f i j)

The rectangle can then be a matrix product, and the fringe is small. Nothing changes its order, so
this serves a triangular solve too. A row that is a slice, and so starts at some column, is
indexed by the column first. Its ends may be any function of the row's index: a first loop over the
block finds the columns in common, and makes the checks that would otherwise guard the product.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from ksc.lang.prims import Prim
from ksc.lang.types import INTEGER
from ksc.loops import ops
from ksc.loops.affine import ZERO, Affine, Reg
from ksc.loops.cost import unclamped
from ksc.loops.edit import Code, cloned, substituted, with_nested
from ksc.loops.ir import (
    Assign,
    Check,
    Declare,
    For,
    Let,
    Load,
    Statement,
    Statements,
    inputs,
)
from ksc.loops.passes.nests import in_strips
from ksc.loops.products.summands import PRODUCTS
from ksc.loops.products.terms import may_guard

_ENDLESS = Affine.of(2**62)


class Triangles:
    """The sums of products in a loop whose lengths follow its index, and nothing else in it.

    They are the innermost loops that lie `depth` deep, and any between.
    """

    def __init__(self, loop: For, depth: int) -> None:
        self.loop = loop
        self.header: dict[Reg, Let] = {}  # what follows from the index alone
        for each in loop.body:
            if isinstance(each, Let) and each.reg and each.op.is_speculable and self._knows(each):
                self.header[each.reg] = each
        self.ragged = set(filter(self._is_ragged, _sums(loop.body, depth)))

    @property
    def are_exact(self) -> bool:
        """Whether the rectangles' edges follow from the block's, with no loop to find them."""
        ends = (x for each in self.ragged for x in (each.count or ZERO, self._shift(each)))
        return all(_is_tame(end) and not end.mentions(self.header) for end in ends)

    def _knows(self, statement: Statement) -> bool:
        return statement.reads & self.loop.changing <= {self.loop.index, *self.header}

    def _is_ragged(self, loop: For) -> bool:
        is_plain = loop.start == ZERO and not (loop.directives or loop.is_boundary)
        if not (is_plain and loop.count and self._knows(loop)):
            return False
        return self.estimate(loop.count).stride(self.loop.index).constant in (1, -1)

    def estimate(self, value: Affine) -> Affine:
        return unclamped(value, self.header, self.loop.changing)

    def squared(self, size: int) -> tuple[list[Statement], For]:
        """Code that runs the loop in blocks of a size, and the loop over one block within it."""
        blocks: list[For] = []

        def strip(block: For) -> list[Statement]:
            edges, body, checks = _Edges(self, block, size), Code(), self._checks(block)
            for each in block.body:
                parts = () if each in checks else self._split(each, edges, body)
                body += parts
            step = *self.header.values(), *checks, *edges.step
            blocks.append(replace(block, body=tuple(body)))
            first = cloned(replace(block, body=step, span=None))
            return [*edges.before, first, *edges.after, *blocks]

        return in_strips(self.loop, size, strip), blocks[0]

    def _checks(self, block: For) -> list[Statement]:
        """Those that need only the index, up to the first that may depend on more."""
        guards = filter(may_guard, block.body)
        return list(takewhile(lambda x: isinstance(x, Check) and self._knows(x), guards))

    def _split(self, loop: Statement, edges: _Edges, before: Code) -> list[Statement]:
        """Into the fringe before the rectangle, the rectangle, and the fringe after it."""
        if not isinstance(loop, For):
            return [loop]
        shift = self._shift(loop) if loop in self.ragged else None
        loop = with_nested(
            loop, lambda body: [y for x in body for y in self._split(x, edges, before)]
        )
        if shift is None or not (count := loop.count) or not (middle := _shifted(loop, shift)):
            return [loop]
        low, high = edges.over_block(Prim.MAX, shift), edges.over_block(Prim.MIN, shift + count)

        def position(column: Affine) -> Affine:
            reg = Reg("fringe", INTEGER, is_size=True)
            at_most = before.integer(Prim.MIN, column - shift, count)
            before.append(Let(reg, ops.arithmetic(Prim.MAX), (at_most, ZERO)))
            return Affine.of(reg)

        parts: list[Statement] = [replace(middle, start=low, stop=high)]
        if shift != ZERO:
            parts.insert(0, cloned(replace(loop, stop=position(low))))
        if high != shift + count:
            parts.append(cloned(replace(loop, start=position(before.integer(Prim.MAX, low, high)))))
        return parts

    def _shift(self, loop: For) -> Affine:
        """The column at which a row starts, in the first array that is read at a moving one."""
        for inner in [each for each in loop.inside if isinstance(each, For)] or [loop]:
            for subscript in (x for s in inner.body if isinstance(s, Load) for x in s.subscripts):
                shift = subscript - Affine.of(loop.index)
                moving = self.loop.changing.intersection(shift.regs())
                if moving and moving <= {self.loop.index, *self.header}:
                    return shift
        return ZERO


def _shifted(loop: For, shift: Affine) -> For | None:
    """A copy whose index is so much greater. None if some map would multiply two indices."""
    loop = cloned(loop)
    moved = {loop.index: Affine.of(loop.index) - shift}
    loop = replace(loop, body=tuple(substituted(each, moved, {}) for each in loop.body))
    used = (x for each in loop.inside for x in inputs(each) if isinstance(x, Affine))
    return loop if all(x.is_canonical() for x in used) else None


def _sums(statements: Statements, depth: int) -> Iterator[For]:
    for loop in statements:
        if not isinstance(loop, For):
            continue
        if depth > 1 and (inner := list(_sums(loop.body, depth - 1))):
            yield from (loop, *inner)
        elif depth == 1 and loop.is_innermost and any(map(_is_product, loop.body)):
            yield loop


def _is_product(statement: Statement) -> bool:
    return isinstance(statement, Let) and statement.op.prim in PRODUCTS


class _Edges:
    """Of the rectangle. Code goes `before` a loop over the block, in its `step`, and `after`."""

    def __init__(self, triangles: Triangles, block: For, size: int) -> None:
        self.triangles, self.block, self.size = triangles, block, size
        self.before, self.step, self.after = Code(), Code(), Code()
        self.found: dict[tuple[Prim, Affine], Affine] = {}

    def over_block(self, prim: Prim, value: Affine) -> Affine:
        """No more than the least of a value, or no less than the greatest and than zero."""
        if (prim, value) not in self.found:
            self.found[prim, value] = self._extreme(prim, value)
        return self.found[prim, value]

    def _extreme(self, prim: Prim, value: Affine) -> Affine:
        """The estimate comes first, where dependence analysis looks for a bound."""
        block, estimate = self.block, self.triangles.estimate(value)
        slope = estimate.stride(block.index).constant
        is_last = slope is not None and (slope > 0) == (prim is Prim.MAX)
        bound = estimate.substitute({block.index: block.start + (self.size - 1) * is_last})
        is_known = slope in (-1, 0, 1) and not bound.mentions(block.changing)
        if is_known and estimate == value and _is_tame(value):
            is_done = prim is Prim.MIN or bound.is_natural
            return bound if is_done else self.after.integer(prim, bound, ZERO)
        variable = Reg("edge", INTEGER)
        self.before.append(Declare(variable, _ENDLESS if prim is Prim.MIN else ZERO))
        self.step.append(Assign(variable, value, prim))
        found = self.after.integer(ops.COPY, Affine.of(variable))
        return self.after.integer(prim, bound, found) if is_known else found


def _is_tame(value: Affine) -> bool:
    """Whether it only adds up small multiples of sizes and indices, and so cannot wrap round."""
    are_small = all(len(regs) < 2 and abs(c) < 2**16 for regs, c in value.terms)
    return are_small and all(reg.is_size or reg.is_index for reg in value.regs())
