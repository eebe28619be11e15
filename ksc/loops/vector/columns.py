"""Copy out, once, the columns that the lanes of an inner loop would gather in every run of it.

    for i: for j in 0..i: f x[j, 0]      =>      a = x[:, 0]; for i: for j in 0..i: f a[j]

That is how the pairs of some points read their coordinates. Sums into a column are collected in
the same way, and scattered at the end. No column is longer than the outer loop, so it costs little.
"""

from __future__ import annotations

from dataclasses import replace

from ksc.lang.types import FLOAT
from ksc.loops.affine import ONE, Affine, Reg
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, Mode, access_of
from ksc.loops.edit import if_it_runs, with_nested
from ksc.loops.ir import For, Load, Statement, Statements, Store, Vectors, loaded_type
from ksc.loops.vector.pack import Line, with_copies


def copy_columns(body: Statements, context: Context) -> Statements:
    dependences = Dependences(body)

    def visit(statements: Statements) -> Statements:
        done: list[Statement] = []
        for each in statements:
            if isinstance(each, For) and each.vectors:
                done.append(each)
            elif isinstance(each, For) and (code := _reading_copies(each, dependences)):
                done += code
            else:
                done.append(with_nested(each, visit))
        return tuple(done)

    return visit(body)


def _reading_copies(outer: For, dependences: Dependences) -> list[Statement]:
    copies: dict[Line, Reg] = {}

    def visit(statement: Statement, around: tuple[For, ...]) -> Statement:
        match statement, around:
            case (Load() | Store()) as access, (For(vectors=Vectors()) as inner,) if (
                found := _column_of(access, inner, outer, dependences)
            ):
                column, place = found
                copy = copies.setdefault(column, Reg("column", column.buffer.type, pointer=True))
                return replace(access, buffer=copy, index=place, subscripts=())
        around += (statement,) if isinstance(statement, For) else ()
        return with_nested(statement, lambda block: [visit(each, around) for each in block])

    new = with_nested(outer, lambda block: [visit(each, ()) for each in block])
    if not copies:
        return []
    return if_it_runs(outer, [*with_copies((new,), copies, dependences, outer.span)])


def _column_of(
    statement: Load | Store, inner: For, outer: For, dependences: Dependences
) -> tuple[Line, Affine] | None:
    """With the element's place in it."""
    access, buffer = access_of(statement, (inner,)), statement.buffer
    if not (access and access.mode is not Mode.WRITE and access.subscripts and outer.count):
        return None
    row, pitch = access.subscripts[0], statement.index.stride(inner.index)
    size = dependences.sizes.get(buffer)
    if row.stride(inner.index) != ONE or pitch == ONE or loaded_type(buffer.type) is not FLOAT:
        return None
    ends = dependences.range_in(row, access, outer)
    if not (ends and size and size.is_canonical()) or buffer in outer.changing:
        return None
    (low, high), start = ends, statement.index - pitch * (row - ends[0])
    spare = (outer.count - (high - low + 1)).constant
    is_fixed = start.is_canonical() and not (start + pitch).mentions(outer.changing)
    if spare is None or spare < 0 or not is_fixed or any(dependences.conflicts(access, outer)):
        return None
    return Line(buffer, start, outer.count, access.mode is Mode.ADD, pitch), row - low
