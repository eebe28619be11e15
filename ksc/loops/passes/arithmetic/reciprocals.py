"""Multiply derivatives by one reciprocal, where several are divided by one number.

    $over a x; $over b x; $over c (2 x)    =>    r = 1 / x; a * r; b * r; c * (r / 2)

The program's own divisions stay as they were written. The slope of a square root is what has the 2.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from ksc.lang.ir import Const
from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT
from ksc.loops import ops
from ksc.loops.context import Context
from ksc.loops.edit import Code, each_block
from ksc.loops.ir import Let, Operand, Statements

_SHARERS = 3  # how many must be divided by one number for a new reciprocal to pay
_HALF, _ONE, _TWO = (Const(value, FLOAT) for value in (0.5, 1.0, 2.0))
_DIVIDE = replace(ops.arithmetic(Prim.DIV), cost=4)


def share_reciprocals(body: Statements, context: Context) -> Statements:
    return each_block(body, _shared)


def _shared(statements: Statements) -> Statements:
    def right_operands(prim: Prim, left: Operand | None = None) -> dict[Let, Operand]:
        lets = (each for each in statements if isinstance(each, Let) and each.op.prim is prim)
        return {let: let.args[1] for let in lets if left in (None, let.args[0])}

    if not (divisors := right_operands(Prim.OVER)):
        return statements
    inverses = right_operands(Prim.DIV, _ONE)
    halves: dict[Operand | None, Operand]
    halves = {let.reg: x for let, x in right_operands(Prim.MUL, _TWO).items()}
    sharers = Counter(halves.get(x, x) for x in divisors.values())
    shared = {x for x, count in sharers.items() if count >= _SHARERS} | set(inverses.values())
    reciprocals: dict[Operand, Operand] = {}
    code = Code()

    def reciprocal(x: Operand) -> Operand:
        if x not in reciprocals and x in halves and x not in shared:
            reciprocals[x] = code.compute(Prim.MUL, _HALF, reciprocal(halves[x]))
        elif x not in reciprocals:
            reciprocals[x] = code.let(_DIVIDE, FLOAT, _ONE, x)
        return reciprocals[x]

    for statement in statements:
        match statement:
            case Let(reg, _, (_, x)) if statement in inverses and x in sharers:
                statement = Let(reg, ops.COPY, (reciprocal(x),))
            case Let(reg, _, (d, x)) if statement in divisors and halves.get(x, x) in shared:
                statement = Let(reg, ops.OVER_BY, (d, x, reciprocal(x)))
        code.append(statement)
    return tuple(code)
