"""`($with "tile:N" e)`: visit a nest block by block, so that what a block reads stays in cache.

for i in 0..n: for j in 0..m: s     =>     for each N of the i: for each N of the j: for i: for j: s
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ksc.lang.errors import CompileError
from ksc.lang.ir import ZERO as ZERO_OF
from ksc.lang.types import FLOAT, INTEGER
from ksc.loops.affine import ZERO, Affine, Reg
from ksc.loops.ir import (
    Assign,
    Check,
    Declare,
    For,
    Let,
    Load,
    Statement,
    Statements,
    Store,
    changing,
    inputs,
    regs_of,
    walk,
    with_nested,
)
from ksc.opt.facts import Facts


def tile_marked_loops(statements: Statements, facts: Facts) -> Statements:
    done: list[Statement] = []
    for statement in statements:
        statement = with_nested(statement, lambda inner: tile_marked_loops(inner, facts))
        done += _tiled(statement, facts) if isinstance(statement, For) else [statement]
    return tuple(done)


def _tiled(loop: For, facts: Facts) -> list[Statement]:
    directive = loop.directive("tile")
    if not (directive and (size := directive.amount)):
        return [loop]
    if loop.count is None:
        cause = "cannot tile this loop: its number of steps is not known before it runs"
        raise CompileError(f"{cause}; write it as a fold", directive.span)
    inner = _columns(loop)
    if isinstance(inner, str):
        facts.remark(loop.span, f"tiled by {size}, along its own index alone: {inner}")
        return _in_strips(loop, size, lambda strip: [strip])
    facts.remark(loop.span, f"tiled by {size} x {size}")

    def row_of_tiles(rows: For) -> list[Statement]:
        def one_tile(columns: For) -> list[Statement]:
            return [replace(rows, body=tuple(columns if s is inner else s for s in rows.body))]

        return _in_strips(inner, size, one_tile)

    return _in_strips(loop, size, row_of_tiles)


def _in_strips(loop: For, size: int, code: Callable[[For], list[Statement]]) -> list[Statement]:
    """`code` is given the loop over one strip. Threads go to the loop over the strips."""
    assert loop.count is not None and isinstance(loop.stop, Affine)
    strips, strip, end = (
        Reg("strips", INTEGER),
        Reg("strip", INTEGER, is_index=True),
        Reg("end", INTEGER),
    )
    start = loop.start + Affine.of(strip) * size
    inside = tuple(each for each in loop.directives if each.kind not in ("tile", "parallel"))
    outside = tuple(each for each in loop.directives if each.kind in ("parallel", "sequential"))
    body = (
        Let(end, "min", "ks::min({0}, {1})", (start + size, loop.stop), simd=True),
        *code(replace(loop, start=start, stop=Affine.of(end), directives=inside)),
    )
    return [
        Let(strips, "div", f"({{0}} + {size - 1}) / {size}", (loop.count,)),
        For(
            strip, ZERO, Affine.of(strips), body, None, loop.obstacle, loop.keeps_heap, (), outside
        ),
    ]


def _columns(rows: For) -> For | str:
    """The inner loop, if the rest of the body may run once for each piece of it; or why not."""
    loops = [each for each in rows.body if isinstance(each, For)]
    if len(loops) != 1:
        return "it holds several loops" if loops else "it holds no other loop"
    (inner,) = loops
    if obstacle := rows.obstacle or inner.obstacle:
        return obstacle
    if rows.keeps_heap or inner.keeps_heap:
        return "its iterations make arrays that are ragged or kept on a tape"
    if not changing(rows).isdisjoint(regs_of([inner.start, inner.stop])):
        return "the inner loop's number of steps differs between iterations"
    partial: set[Reg] = set()  # sums over one piece, which may only be added to something
    for statement in rows.body:
        match statement:
            case Declare(reg, init) if init == ZERO_OF[FLOAT]:
                partial.add(reg)
            case Let(Reg() as reg, "copy", _, (value,)) if value in partial:
                partial.add(reg)
            case Assign(_, value, "add") | Store(_, _, value, True) if value in partial:
                pass
            case Let(pure=True) | Load() | Check() if partial.isdisjoint(
                regs_of(inputs(statement))
            ):
                pass
            case For():
                pass
            case _:
                return "each iteration needs all of its inner loop at once"
    summed = all(
        s.reduction == "add" for s in walk(inner.body) if isinstance(s, Assign) and s.reg in partial
    )
    return inner if summed else "each iteration needs all of its inner loop at once"
