"""Transpose into lanes, once, a row that a vectorised loop would otherwise gather many times.

    for i: for k: for c: f x[i, c]   =>   for i: (for c: row[c] = x[i, c]); for k: for c: f row[c]

Sums into such a row are collected the same way, and scattered once at the end.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ksc.lang.errors import Span
from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT, INTEGER
from ksc.loops import ops
from ksc.loops.affine import ONE, ZERO, Affine, Reg
from ksc.loops.context import Context
from ksc.loops.dependence import Access, Dependences, Mode, access_of
from ksc.loops.edit import Code, each_loop, with_nested
from ksc.loops.ir import (
    Alloc,
    For,
    If,
    Let,
    Lifetime,
    Load,
    Statement,
    Statements,
    Store,
    loaded_type,
    zero_of,
)


@dataclass(frozen=True, slots=True)
class Line:
    """A row of an array; or a column, whose elements are a `pitch` apart."""

    buffer: Reg
    start: Affine
    length: Affine  # a bound on what is touched, so the line may overhang its buffer
    is_sum: bool
    pitch: Affine = ONE


def pack_rows(body: Statements, context: Context) -> Statements:
    dependences = Dependences(body)
    return each_loop(body, lambda loop: [packed(loop, dependences) if loop.vectors else loop])


def packed(loop: For, dependences: Dependences) -> For:
    copies: dict[Line, Reg] = {}

    def visit(statement: Statement, around: tuple[For, ...], position: int) -> Statement:
        if isinstance(statement, Load | Store) and len(around) > 1:
            access = access_of(statement, around, position)
            if access and (row := _row_of(access, loop)) and _may_move(access, loop, dependences):
                copy = copies.setdefault(row, Reg("packed", row.buffer.type, pointer=True))
                index = statement.index - row.start
                return replace(statement, buffer=copy, index=index, subscripts=())
        around += (statement,) if isinstance(statement, For) else ()
        return with_nested(statement, lambda block: [visit(s, around, position) for s in block])

    body = [visit(statement, (), position) for position, statement in enumerate(loop.body)]
    if not copies:
        return loop
    return replace(loop, body=with_copies(tuple(body), copies, dependences, loop.span))


def with_copies(
    body: Statements, copies: Mapping[Line, Reg], dependences: Dependences, span: Span | None
) -> Statements:
    """Fills the copies of some lines before a body, and adds those of sums back after it."""
    before, after = Code(), Code()
    for row, copy in copies.items():
        size = dependences.sizes[row.buffer]
        length = _bounded_length(before, row, size)
        before.append(Alloc(copy, (length,), Lifetime.BLOCK, span))
        column = Reg("c", INTEGER, is_index=True)
        here = Affine.of(column)
        if row.is_sum:
            before.append(For(column, ZERO, length, (Store(copy, here, zero_of(FLOAT), False),)))
            after.append(For(column, ZERO, length, _scatter(row, copy, here)))
        else:
            before.append(For(column, ZERO, length, _gather(row, copy, here, size)))
    return *before, *body, *after


def _gather(row: Line, copy: Reg, column: Affine, size: Affine) -> Statements:
    code, x, place = Code(), Reg("x", FLOAT), row.start + row.pitch * column
    is_inside = code.test(
        Prim.AND, code.test(Prim.GTE, place, ZERO), code.test(Prim.LT, place, size)
    )
    move = Load(x, row.buffer, place, speculative=True), Store(copy, column, x, False)
    return *code, If(is_inside, move)


def _scatter(row: Line, copy: Reg, column: Affine) -> Statements:
    """What overhangs the row is zero. Adding that could undo another thread's sum."""
    code = Code([Load(x := Reg("x", FLOAT), copy, column)])
    is_term = code.test(Prim.NE, x, zero_of(FLOAT))
    return *code, If(is_term, (Store(row.buffer, row.start + row.pitch * column, x, True),))


def _bounded_length(code: Code, row: Line, size: Affine) -> Affine:
    """A count from another array may be huge if its loop never runs; no row outgrows its buffer."""
    if row.length.constant is not None or not row.start.is_natural:
        return row.length
    length = Reg("length", INTEGER, is_size=True)
    code.append(Let(length, ops.arithmetic(Prim.MIN), (row.length, size)))
    return Affine.of(length)


def _may_move(access: Access, loop: For, dependences: Dependences) -> bool:
    """A load goes to the start of the iteration, and a sum to its end."""
    size = dependences.sizes.get(access.buffer)
    if size is None or not size.is_canonical():
        return False
    others = [other.position for other in dependences.conflicts(access, loop)]
    if access.mode is Mode.READ:
        return all(position > access.position for position in others)
    return all(position < access.position for position in others)


def _row_of(access: Access, loop: For) -> Line | None:
    place, buffer = access.index, access.buffer
    if place is None or access.mode is Mode.WRITE or place.stride(loop.index).constant in (0, 1):
        return None
    if loaded_type(buffer.type) is not FLOAT or buffer in loop.changing:
        return None
    moving = [inner for inner in access.loops if place.mentions((inner.index,))]
    if len(moving) != 1 or place.stride(moving[0].index).constant != 1:
        return None
    start, length = place.substitute({moving[0].index: ZERO}), _longest(moving[0], access.loops)
    if length is None or not length.is_natural or length.has_index:
        return None
    if length.mentions(loop.changing) or start.mentions(loop.changing - {loop.index}):
        return None
    return Line(buffer, start, length, access.mode is Mode.ADD)


def _longest(loop: For, around: tuple[For, ...]) -> Affine | None:
    """A triangular loop is longest in the last iteration of the loop around it."""
    length = loop.count if loop.start == ZERO else None
    for outer in reversed(around):
        if length and length.mentions((outer.index,)):
            if not isinstance(outer.stop, Affine) or length.stride(outer.index).constant != 1:
                return None
            length = length.substitute({outer.index: outer.stop - 1})
    return length
