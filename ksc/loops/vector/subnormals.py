"""Flush to zero the subnormal derivatives that an inner loop would multiply again and again.

On Intel's processors a product with a subnormal factor takes a hundred times as long as any other.
The weights of a softmax often underflow, and inner loops multiply each of them many times; one such
lane in thirty made the gradient of a mixture ten times slower. So in a nest on jammed vectors, the
d of each `$scale d x` is flushed before an inner loop in which it does not change. The program's
own values never are, and the processor's mode is not touched.
"""

from __future__ import annotations

from dataclasses import replace

from ksc.lang.prims import Prim
from ksc.loops import ops
from ksc.loops.affine import Reg
from ksc.loops.context import Context
from ksc.loops.divergence import divergence_of_marked
from ksc.loops.edit import bottom_up, each_loop, with_nested
from ksc.loops.ir import For, Let, Load, Operand, Statement, Statements


def flush_subnormals(body: Statements, context: Context) -> Statements:
    def within(nest: For) -> list[Statement]:
        is_jammed = nest.vectors and nest.vectors.count > 1 and not nest.is_innermost
        return [_flushed(nest) if is_jammed else nest]

    return each_loop(body, within)


def _flushed(nest: For) -> For:
    reused: dict[Statement, Operand] = {
        each: each.args[0]
        for loop in nest.inside
        if isinstance(loop, For)
        for each in loop.inside
        if isinstance(each, Let) and each.op.prim is Prim.SCALE
        if each.args[0] not in loop.changing
    }
    varying = divergence_of_marked(nest).varying.intersection(reused.values())
    made = [each.reg for each in nest.inside if isinstance(each, Let | Load)]
    flushed: dict[Operand | None, Reg] = {d: replace(d) for d in made if d and d in varying}

    def change(statement: Statement) -> Statements:
        new = statement
        if isinstance(statement, Let) and (d := flushed.get(reused.get(statement))):
            new = replace(statement, args=(d, statement.args[1]))
        if isinstance(statement, Let | Load) and statement.reg and statement.reg in flushed:
            return new, Let(flushed[statement.reg], ops.FLUSH, (statement.reg,))
        return (new,)

    return with_nested(nest, lambda block: bottom_up(block, change))
