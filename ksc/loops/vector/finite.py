"""Test once that a number is finite, in place of testing for zero each tangent that it multiplies.

    s += $scale a x; t += $scale b x; ...    =>    if x - x = 0: s += a * x; t += b * x; ...

With a direction in each lane, the program's own values are scalars, and all the rest are vectors.
A strong zero costs each product two more instructions, but matters only against an infinity or NaN.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT
from ksc.loops.affine import Reg
from ksc.loops.context import Context
from ksc.loops.divergence import Divergence, divergence_of_marked
from ksc.loops.edit import Code, cloned, each_loop
from ksc.loops.ir import For, If, Let, Statement, Statements, defined, zero_of
from ksc.loops.ops import arithmetic

_LEAST_SHARERS = 8  # vectors for each number that is tested


def multiply_by_finite(body: Statements, context: Context) -> Statements:
    def within(nest: For) -> Statements:
        if not nest.vectors or nest.is_innermost:
            return (nest,)
        least = 1 if context.target.eager else _LEAST_SHARERS / nest.vectors.count
        change = partial(_tested, divergence=divergence_of_marked(nest), least=least)
        return each_loop((nest,), lambda loop: [change(loop) if loop.is_innermost else loop])

    return each_loop(body, within)


def _tested(loop: For, divergence: Divergence, least: float) -> For:
    factors: dict[Statement, Reg] = {}
    for each in loop.body:
        match each:
            case Let(_, op, (Reg() as d, Reg() as x)) if op.prim is Prim.SCALE:
                if d in loop.local and divergence.varies(d) and not divergence.varies(x):
                    factors[each] = x
    shared = dict.fromkeys(factors.values())
    if not factors or len(factors) < least * len(shared):
        return loop
    made = (k for k, each in enumerate(loop.body, 1) if any(x in shared for x in defined(each)))
    start = max(made, default=0)
    if loop.step != 1 or any(each in factors for each in loop.body[:start]):
        return loop
    rest = loop.body[start:]
    test = Code(loop.body[:start])
    total = reduce(partial(test.compute, Prim.ADD), (test.compute(Prim.SUB, x, x) for x in shared))
    plain = (
        replace(each, op=arithmetic(Prim.MUL))
        if isinstance(each, Let) and each in factors
        else each
        for each in rest
    )
    branch = cloned(If(test.test(Prim.EQ, total, zero_of(FLOAT)), tuple(plain)))
    return replace(loop, body=(*test, replace(branch, otherwise=rest)))
