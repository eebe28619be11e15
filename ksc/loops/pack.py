"""Transpose into lanes, once, a row that a vectorised loop would otherwise gather many times.

    for i: for k: for c: f x[i, c]   =>   for i: (for c: row[c] = x[i, c]); for k: for c: f row[c]

Sums into such a row are collected the same way, and scattered once at the end.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ksc.lang.ir import ZERO as ZERO_OF
from ksc.lang.types import BOOL, FLOAT, INTEGER
from ksc.loops.affine import ZERO, Affine, Reg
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
    changing,
    with_nested,
)


@dataclass(frozen=True, slots=True)
class _Row:
    buffer: Reg
    start: Affine  # for the current iteration of the vectorised loop
    length: Affine
    is_sum: bool


def pack_rows(loop: For, sizes: Mapping[Reg, Affine], *, bounded: bool = True) -> For:
    """Unless `bounded`, the rows keep their loops' counts, which is what `cost` has guesses for."""
    variable = changing(loop)
    packed: dict[_Row, Reg] = {}

    def visit(statements: Statements, around: tuple[For, ...]) -> list[Statement]:
        done: list[Statement] = []
        for statement in statements:
            match statement:
                case For(body=body):
                    statement = replace(statement, body=tuple(visit(body, (*around, statement))))
                case Load() | Store(accumulate=True) if statement.buffer in sizes:
                    if row := _row_of(statement, loop.index, around, variable):
                        copy = packed.setdefault(row, Reg("packed", FLOAT, pointer=True))
                        statement = replace(
                            statement, buffer=copy, index=statement.index - row.start
                        )
                case _:
                    statement = with_nested(statement, lambda inner: visit(inner, around))
            done.append(statement)
        return done

    body = visit(loop.body, ())
    for row, copy in packed.items():
        length, limit = _bounded_length(row, sizes[row.buffer]) if bounded else (row.length, ())
        column = Reg("c", INTEGER, is_index=True)
        here, there, x = Affine.of(column), row.start + Affine.of(column), Reg("x", FLOAT)
        inside = Reg("inside", BOOL)
        # The row's length is only a bound on what is read, so it may overhang the buffer.
        test = Let(inside, "inside", "ks::inside({0}, {1})", (there, sizes[row.buffer]), simd=True)
        fill: Statements = (
            test,
            If(inside, (Load(x, row.buffer, there, packs=True), Store(copy, here, x, False))),
        )
        if row.is_sum:
            fill = (Store(copy, here, ZERO_OF[FLOAT], False),)
            # What overhangs the row is zero. Adding that could undo another thread's sum.
            added = Reg("added", BOOL)
            flush = (
                Load(x, copy, here),
                Let(added, "ne", "ks::ne({0}, {1})", (x, ZERO_OF[FLOAT]), simd=True),
                If(added, (Store(row.buffer, there, x, True),)),
            )
            body.append(For(column, ZERO, length, flush, None))
        allocation = Alloc(copy, (length,), Lifetime.BLOCK, loop.span)
        body[:0] = *limit, allocation, For(column, ZERO, length, fill, None)
    return replace(loop, body=tuple(body)) if packed else loop


def _bounded_length(row: _Row, size: Affine) -> tuple[Affine, Statements]:
    """A count from another array may be huge if its loop never runs; no row outgrows its buffer."""
    starts_inside = all(
        c > 0 and all(reg.is_size or reg.is_index for reg in regs) for regs, c in row.start.terms
    )
    if row.length.constant is not None or not starts_inside:
        return row.length, ()
    length = Reg("length", INTEGER, is_size=True)
    return Affine.of(length), (Let(length, "min", "ks::min({0}, {1})", (row.length, size)),)


def _row_of(
    access: Load | Store, index: Reg, around: tuple[For, ...], variable: set[Reg]
) -> _Row | None:
    position = access.index
    if access.buffer.type is not FLOAT or access.buffer in variable:
        return None
    if position.stride(index).constant in (0, 1):
        return None
    moving = [inner for inner in around if position.mentions((inner.index,))]
    if len(moving) != 1 or len(around) < 2 or position.stride(moving[0].index).constant != 1:
        return None
    start = position.substitute({moving[0].index: ZERO})
    length = moving[0].stop if moving[0].start == ZERO else None
    for outer in reversed(around):  # a triangular loop is longest at one end of its outer loop
        if isinstance(length, Affine) and length.mentions((outer.index,)):
            grows = length.stride(outer.index).constant == 1
            last = outer.stop - 1 if isinstance(outer.stop, Affine) and grows else None
            length = last and length.substitute({outer.index: last})
    if (
        not isinstance(length, Affine)
        or length.mentions(variable)
        or start.mentions(variable - {index})
    ):
        return None
    if not all(c > 0 and all(reg.is_size for reg in regs) for regs, c in length.terms):
        return None
    return _Row(access.buffer, start, length, isinstance(access, Store))
