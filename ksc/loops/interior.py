"""Split a stencil's loop into its edges and its interior, where no boundary test is left.

    for i in 0..n: if i = 0 or i = n-1 then a else b
      =>   for i in 0..1: ...;   for i in 1..n-1: b;   for i in n-1..n: ...
"""

from __future__ import annotations

from dataclasses import replace

from ksc.lang.ir import FALSE, TRUE, Const
from ksc.lang.types import INTEGER
from ksc.loops.affine import ZERO, Affine, Reg, is_tame
from ksc.loops.ir import For, If, Let, Operand, Statement, Statements, is_innermost, walk, with_nested

EDGE = "it is the edge of a stencil"
_WIDEST_EDGE = 8
_LARGEST_BODY = 300
_HOLDS_FOR_SIGN = {
    "lt": (-1,),
    "lte": (-1, 0),
    "gt": (1,),
    "gte": (0, 1),
    "eq": (0,),
    "ne": (-1, 1),
}


def split_interiors(statements: Statements) -> Statements:
    done: list[Statement] = []
    for statement in statements:
        if isinstance(statement, For) and is_innermost(statement):
            done += _split(statement)
        else:
            done.append(with_nested(statement, split_interiors))
    return tuple(done)


def _split(loop: For) -> list[Statement]:
    stop, body = loop.stop, list(walk(loop.body))
    if not isinstance(stop, Affine) or loop.obstacle or len(body) > _LARGEST_BODY:
        return [loop]
    outcomes: dict[Operand, Const] = {}
    below = above = 0
    for statement in body:
        match statement:
            case Let(Reg() as reg, name, _, (Affine() as a, Affine() as b)) if name in _HOLDS_FOR_SIGN:
                difference = a - b
                slope = difference.stride(loop.index).constant
                if slope not in (1, -1) or not (is_tame(a) and is_tame(b)):
                    continue
                tie = -difference.substitute({loop.index: ZERO}) * slope  # where a = b
                if (near := tie.constant) is not None and abs(near) < _WIDEST_EDGE:
                    below, sign = max(below, near + 1), slope
                elif (near := (stop - tie).constant) is not None and abs(near) < _WIDEST_EDGE:
                    above, sign = max(above, near), -slope
                else:
                    continue
                outcomes[reg] = TRUE if sign in _HOLDS_FOR_SIGN[name] else FALSE
    if not outcomes or not any(isinstance(statement, If) for statement in body):
        return [loop]

    low, high = Reg("low", INTEGER, is_size=True), Reg("high", INTEGER, is_size=True)
    first, last = Affine.of(low), Affine.of(high)
    edge = replace(loop, obstacle=EDGE, directives=())
    return [
        Let(low, "min", "ks::min({0}, {1})", (Affine.of(below), stop), simd=True),
        Let(high, "max", "ks::max({0}, {1})", (first, stop - above), simd=True),
        *([replace(edge, stop=first)] if below else []),
        replace(loop, start=Affine.of(below), stop=stop - above, body=_decided(loop.body, outcomes)),
        *([replace(edge, start=last)] if above else []),
    ]


def _decided(statements: Statements, outcomes: dict[Operand, Const]) -> Statements:
    done: list[Statement] = []
    for statement in statements:
        match statement:
            case Let(Reg() as reg, name, _, args):
                known = [outcomes.get(arg) for arg in args]
                decisive = {"and": FALSE, "or": TRUE}.get(name)
                if decisive and (decisive in known or all(known)):
                    outcomes[reg] = decisive if decisive in known else Const(not decisive.value, decisive.type)
                elif name == "not" and known[0]:
                    outcomes[reg] = FALSE if known[0].value else TRUE
                if reg in outcomes:
                    statement = Let(reg, "copy", "{0}", (outcomes[reg],), cost=0, simd=True)
                done.append(statement)
            case If(condition, then, otherwise) if condition in outcomes:
                done += _decided(then if outcomes[condition].value else otherwise, outcomes)
            case _:
                done.append(with_nested(statement, lambda inner: _decided(inner, outcomes)))
    return tuple(done)
