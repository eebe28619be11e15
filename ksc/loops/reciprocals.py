"""Multiply derivatives by one reciprocal, where several are divided by one number.

    $over a x; $over b x; $over c (2 x)    =>    r = 1 / x; a * r; b * r; c * (r / 2)

The program's own divisions stay as they were written. The slope of a square root is what has the 2.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from ksc.lang.ir import Const
from ksc.lang.types import FLOAT
from ksc.loops.affine import Reg
from ksc.loops.ir import Let, Operand, Statement

_SHARERS = 3  # how many must be divided by one number for a new reciprocal to pay
_HALF, _ONE, _TWO = (Const(value, FLOAT) for value in (0.5, 1.0, 2.0))


def share_reciprocals(statements: list[Statement]) -> list[Statement]:
    lets = [each for each in statements if isinstance(each, Let) and each.reg]
    halves: dict[Operand | None, Operand] = {
        let.reg: let.args[1] for let in lets if let.name == "mul" and let.args[0] == _TWO
    }
    divisors = {let: let.args[1] for let in lets if let.name == "$over"}
    inverses = {let: let.args[1] for let in lets if let.name == "div" and let.args[0] == _ONE}
    sharers = Counter(halves.get(x, x) for x in divisors.values())
    shared = {x for x, count in sharers.items() if count >= _SHARERS} | set(inverses.values())
    reciprocals: dict[Operand, Reg] = {}
    done: list[Statement] = []

    def reciprocal(x: Operand, user: Let) -> Reg:
        if x not in reciprocals:
            r = Reg("reciprocal", FLOAT)
            if x in halves and x not in shared:
                args = _HALF, reciprocal(halves[x], user)
                done.append(Let(r, "mul", "{0} * {1}", args, user.span, simd=True))
            else:
                done.append(replace(user, reg=r, name="1 /", code="1 / {0}", args=(x,)))
            reciprocals[x] = r
        return reciprocals[x]

    for statement in statements:
        match statement:
            case Let(args=(_, x)) if statement in inverses and x in sharers:
                args: tuple[Operand, ...] = (reciprocal(x, statement),)
                statement = replace(statement, name="copy", code="{0}", args=args, cost=1)
            case Let(args=(d, x)) if statement in divisors and halves.get(x, x) in shared:
                args = d, x, reciprocal(x, statement)
                statement = replace(statement, code="ks::over_by({0}, {1}, {2})", args=args, cost=1)
        done.append(statement)
    return done
