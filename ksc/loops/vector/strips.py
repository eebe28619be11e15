"""Strip-mining: a loop on several vectors at a time leaves its last iterations to a loop on one.

for i in 0..n: s      =>      for i in 0..m: s;  for i in m..n: s      for a multiple m of the step
"""

from __future__ import annotations

from dataclasses import replace

from ksc.lang.prims import Prim
from ksc.loops import ops
from ksc.loops.affine import ZERO, Affine
from ksc.loops.context import Context
from ksc.loops.edit import Code, each_loop
from ksc.loops.ir import For, Statement, Statements, Vectors


def strip_mine(body: Statements, context: Context) -> Statements:
    return each_loop(body, lambda loop: _strips(loop, context))


def _strips(loop: For, context: Context) -> list[Statement]:
    if not loop.vectors or loop.vectors.masked or loop.count is None:
        return [loop]
    jam, width = loop.vectors.count, context.target.width
    # A nest waits on its inner loops, so several vectors take little longer than one. Masks cost it
    # little, too, if the machine has them. So its last step need only be more than half full.
    masked = not loop.is_innermost and jam > 1 and (width >= 4 or context.target.eager)
    step, least = jam * width, jam // 2 * width + 1
    slack = step - least if masked else 0
    code = Code()
    count = code.integer(Prim.MAX, loop.count, ZERO)
    steps = code.integer(ops.QUOTIENT, count + slack, Affine.of(step))
    middle = loop.start + code.integer(Prim.MIN, loop.count, steps * step)
    return [
        *code,
        replace(loop, stop=middle, vectors=Vectors(jam, masked)),
        replace(loop, start=middle, vectors=Vectors(resumes=True)),
    ]
