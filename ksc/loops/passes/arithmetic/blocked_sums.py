"""Add up a float32 register in blocks, and the blocks in float64.

Note [Long sums]
A float32 total of a million terms has no digits left for the next one. So a loop that sums into a
register moves the sum to a float64 total every few steps, which costs a short loop next to nothing.
An array that a loop or a call may add to again and again is summed in a float64 copy, which
lowering makes; and a deferred sum is added up in three levels of blocks.
"""

from __future__ import annotations

from ksc.lang.prims import Prim
from ksc.lang.types import BOOL, FLOAT, INTEGER
from ksc.loops import ops
from ksc.loops.affine import ONE, ZERO, Affine, Reg
from ksc.loops.context import Context
from ksc.loops.edit import Code, each_loop, with_nested
from ksc.loops.ir import (
    WIDE,
    Alloc,
    Assign,
    Declare,
    For,
    If,
    Lifetime,
    Load,
    Statement,
    Statements,
    Store,
    zero_of,
)


def block_sums(body: Statements, context: Context) -> Statements:
    if not context.target.float32:
        return body
    return each_loop(body, lambda loop: _blocked(loop, context.target.block))


def _blocked(loop: For, block: int) -> list[Statement]:
    assigned = dict.fromkeys(each.reg for each in loop.inside if isinstance(each, Assign))
    sums = [reg for reg in assigned if reg.is_sum and reg.type is FLOAT and reg not in loop.local]
    inner = (s for each in loop.inside if isinstance(each, For) for s in each.inside)
    if any(isinstance(each, Assign) and each.reg in sums for each in inner):
        block = 1  # as in a tiled nest, where each step may add a whole block
    stride, count = block * loop.step, loop.count.constant if loop.count else None
    if not sums or (count is not None and count <= stride):
        return [loop]
    before, spill, finish = Code(), Code(), Code()
    for reg in sums:
        total, rounded = (
            Reg("total", WIDE, pointer=True, lanes=reg.lanes),
            Reg("sum", FLOAT, lanes=reg.lanes),
        )
        zero = (
            before.let(ops.SPLAT, FLOAT, zero_of(FLOAT), lanes=True)
            if reg.lanes
            else zero_of(FLOAT)
        )
        before += Alloc(total, (ONE,), Lifetime.BLOCK, None), Store(total, ZERO, zero, False)
        spill += Store(total, ZERO, reg, True), Assign(reg, zero)
        finish += Store(total, ZERO, reg, True), Load(rounded, total, ZERO), Assign(reg, rounded)

    due, first = Reg("due", INTEGER), loop.start + (stride - loop.step)
    spill.append(Assign(due, Affine.of(loop.index) + stride))
    step, after = Code(), Code()
    _if_rarely(step, step.test(Prim.EQ, Affine.of(loop.index), Affine.of(due)), spill)
    _if_rarely(after, after.test(Prim.NE, Affine.of(due), first), finish)
    return [*before, Declare(due, first), with_nested(loop, lambda body: (*body, *step)), *after]


def _if_rarely(code: Code, condition: Reg, then: Code) -> None:
    code.append(If(code.let(ops.RARELY, BOOL, condition), tuple(then)))
