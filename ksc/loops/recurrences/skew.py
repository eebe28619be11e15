"""Run several rows of a two-dimensional recurrence together, each a little behind the one before.

    for i: for j: t[i, j] = f t[i - 1, j] t[i, j - 1]
      =>   for i step 2: for j: t[i, j] = ...; t[i + 1, j - 1] = ...

Each step of a row waits for the last, so one row alone leaves most of the processor idle. Every
element is computed from the same numbers as before.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from ksc.lang.prims import Prim
from ksc.loops import ops
from ksc.loops.affine import ZERO, Affine
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, Mode, Reason
from ksc.loops.edit import Code, cloned, each_loop, substituted
from ksc.loops.ir import Assign, For, Let, Load, Statement, Statements, Store
from ksc.loops.passes.nests import can_sink_the_rest

_MOST_STATEMENTS = 64  # in the rows together; more would not fit in registers
_MOST_ROWS = 4
_LONGEST_LAG = 3


def skew_recurrences(body: Statements, context: Context) -> Statements:
    dependences = Dependences(body)

    def change(outer: For) -> list[Statement]:
        match [each for each in outer.body if isinstance(each, For)]:
            case [inner] if _is_recurrence(outer, inner, dependences, context):
                rows = min(
                    _MOST_STATEMENTS // len(inner.body), 2 if context.target.eager else _MOST_ROWS
                )
                if rows > 1 and (lag := _lag(outer, inner, dependences)):
                    context.remark(outer, f"skewed: {rows} rows run together")
                    return _skewed(outer, inner, rows, lag)
        return [outer]

    return each_loop(body, change)


def _is_recurrence(outer: For, inner: For, dependences: Dependences, context: Context) -> bool:
    """Whether both loops are kept in order, and by nothing but the elements of arrays."""
    if not all(map(_is_plain, inner.body)) or not outer.changing.isdisjoint(inner.reads):
        return False
    for loop in (outer, inner):
        obstacle = dependences.of(loop).obstacle
        if loop.directives or not (obstacle and obstacle.reason is Reason.CARRIED):
            return False
        if not dependences.shares_only_memory(loop):
            return False
    return can_sink_the_rest(outer, dependences, context.target)


def _is_plain(statement: Statement) -> bool:
    """It cannot fail, so no error can come out of its turn."""
    if isinstance(statement, Let):
        return statement.op.is_speculable
    return isinstance(statement, Load | Store | Assign)


def _lag(outer: For, inner: For, dependences: Dependences) -> int | None:
    """The most steps of the inner loop that lie between two accesses to one element."""
    most = 1
    for accesses in dependences.accesses(inner).values():
        writes = [each for each in accesses if each.mode is not Mode.READ]
        for a, b in product(writes, accesses):
            if not a.commutes(b) and (overlap := dependences.overlap(a, b, inner, outer)):
                if overlap.distance is None or abs(overlap.distance) > _LONGEST_LAG:
                    return None
                most = max(most, abs(overlap.distance))
    return most


def _skewed(outer: For, inner: For, rows: int, lag: int) -> list[Statement]:
    """Each group of rows has a triangle at either end, and a strip that they run together."""
    assert outer.count and inner.count and isinstance(inner.stop, Affine)
    code, width = Code(), (rows - 1) * lag
    is_wide = code.test(Prim.GT, inner.count, Affine.of(width))
    count = code.compute(Prim.SELECT, is_wide, code.integer(Prim.MAX, outer.count, ZERO), ZERO)
    assert isinstance(count, Affine)
    whole = code.integer(ops.QUOTIENT, count, Affine.of(rows))
    groups = replace(outer, index=replace(outer.index), start=ZERO, stop=whole)
    first, middle = outer.start + Affine.of(groups.index) * rows, outer.start + whole * rows

    def triangle(start: Affine, stop: Affine) -> For:
        part = replace(inner, start=start, stop=stop, is_boundary=True)
        body = tuple(part if each is inner else each for each in outer.body)
        return cloned(replace(outer, start=first, stop=first + rows, body=body, is_boundary=True))

    behind = (Affine.of(outer.index) - first) * lag
    body = (
        triangle(inner.start, inner.start + width - behind),
        *_strip(outer, inner, first, rows, lag),
        triangle(inner.stop - behind, inner.stop),
    )
    return [*code, replace(groups, body=body), replace(outer, start=middle)]


def _strip(outer: For, inner: For, first: Affine, rows: int, lag: int) -> Code:
    column, position = replace(inner.index), outer.body.index(inner)
    before, steps, after = Code(), Code(), Code()
    for row in range(rows):
        copy = cloned(outer)
        own = copy.body[position]
        assert isinstance(own, For)
        places = {copy.index: first + row, own.index: Affine.of(column) - row * lag}
        parts = copy.body[:position], own.body, copy.body[position + 1 :]
        for code, statements in zip((before, steps, after), parts, strict=True):
            code += [substituted(each, places, {}) for each in statements]
    start = inner.start + (rows - 1) * lag
    return Code([*before, replace(inner, index=column, start=start, body=tuple(steps)), *after])
