"""`($with "tile:N" e)`: visit a nest block by block, so that what a block reads stays in cache.

for i in 0..n: for j in 0..m: s     =>     for each N of the i: for each N of the j: for i: for j: s
"""

from __future__ import annotations

from dataclasses import replace

from ksc.lang.errors import CompileError
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, Obstacle
from ksc.loops.edit import each_loop
from ksc.loops.explain import in_words
from ksc.loops.ir import For, Statement, Statements
from ksc.loops.passes.nests import in_strips, inner_loop


def tile_marked_loops(body: Statements, context: Context) -> Statements:
    def tiled(loop: For) -> list[Statement]:
        directive = loop.directive("tile")
        if not (directive and directive.amount):
            return [loop]
        if loop.count is None:
            cause = "cannot tile this loop: its number of steps is not known before it runs"
            raise CompileError(f"{cause}; write it as a fold", directive.span)
        return _tiled(loop, directive.amount, Dependences(body), context)

    return each_loop(body, tiled)


def _tiled(loop: For, size: int, dependences: Dependences, context: Context) -> list[Statement]:
    inner = inner_loop(loop, dependences, context.target)
    if isinstance(inner, Obstacle):
        context.remark(loop, f"tiled by {size}, along its own index alone: {in_words(inner)}")
        return in_strips(loop, size, lambda strip: [strip])
    context.remark(loop, f"tiled by {size} x {size}")

    def row_of_tiles(rows: For) -> list[Statement]:
        def one_tile(columns: For) -> list[Statement]:
            return [replace(rows, body=tuple(columns if s is inner else s for s in rows.body))]

        return in_strips(inner, size, one_tile)

    return in_strips(loop, size, row_of_tiles)
