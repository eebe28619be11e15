"""Split a stencil's loop into its edges and its interior, where no boundary test is left.

for i in 0..n: if i = 0 or i = n-1 then a else b
  =>   for i in 1..n-1: b;   for i in (0, n-1): ...
"""

from __future__ import annotations

from dataclasses import replace

from ksc.lang.ir import FALSE, TRUE, Const
from ksc.lang.types import INTEGER
from ksc.loops.affine import ZERO, Affine, Reg, is_tame
from ksc.loops.ir import (
    For,
    If,
    Let,
    Operand,
    Statement,
    Statements,
    inputs,
    substituted,
    walk,
    with_nested,
)

EDGE = "it is the edge of a stencil"
_WIDEST_EDGE = 8
_WIDE = 32  # a loop that is known to be shorter is mostly edge
_LARGEST_BODY = 600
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
        if isinstance(statement, For) and (parts := _split(statement)):
            *edges, interior = parts
            done += [*edges, with_nested(interior, split_interiors)]
        else:
            done.append(with_nested(statement, split_interiors))
    return tuple(done)


def _split(loop: For) -> list[Statement]:
    """The edges, and last the interior; or nothing if the loop has no boundary tests."""
    stop, body = loop.stop, list(walk(loop.body))
    if (
        not isinstance(stop, Affine)
        or loop.obstacle
        or loop.keeps_heap
        or len(body) > _LARGEST_BODY
    ):
        return []
    outcomes: dict[Operand, Const] = {}
    below = above = 0
    for statement in body:
        match statement:
            case Let(Reg() as reg, name, _, (Affine() as a, Affine() as b)) if (
                name in _HOLDS_FOR_SIGN
            ):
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
    if not outcomes or (stop.constant or _WIDE) < _WIDE:
        return []

    # One loop visits both edges, by skipping over the interior.
    gap, step = Reg("gap", INTEGER), Reg("edge", INTEGER, is_index=True)
    skip = Let(
        loop.index,
        "skip",
        "{0} < {1} ? {0} : {0} + {2}",
        (Affine.of(step), Affine.of(below), Affine.of(gap)),
    )
    edges = replace(
        loop,
        index=step,
        stop=stop - Affine.of(gap),
        body=(skip, *loop.body),
        obstacle=EDGE,
        directives=(),
    )
    return [
        Let(gap, "max", "ks::max({0}, {1})", (stop - below - above, ZERO), simd=True),
        *([edges] if below or above else []),
        replace(
            loop, start=Affine.of(below), stop=stop - above, body=_decided(loop.body, outcomes, {})
        ),
    ]


def _decided(
    statements: Statements, outcomes: dict[Operand, Const], chosen: dict[Reg, Affine]
) -> Statements:
    """Fold in the outcomes of comparisons, and so the `chosen` indices that hang on them."""
    done: list[Statement] = []
    for statement in statements:
        match statement := substituted(statement, chosen):
            case Let(Reg() as reg, "$select", _, (condition, then, otherwise)) if (
                condition in outcomes
            ):
                value = then if outcomes[condition].value else otherwise
                done.append(Let(reg, "copy", "{0}", (value,), cost=0, simd=True))
                if isinstance(value, Affine) and _stays_affine(reg, statements):
                    chosen[reg] = value
            case Let(Reg() as reg, name, _, args):
                known = [outcomes.get(arg) for arg in args]
                decisive = {"and": FALSE, "or": TRUE}.get(name)
                if decisive and (decisive in known or all(known)):
                    outcomes[reg] = (
                        decisive if decisive in known else Const(not decisive.value, decisive.type)
                    )
                elif name == "not" and known[0]:
                    outcomes[reg] = FALSE if known[0].value else TRUE
                if reg in outcomes:
                    statement = Let(reg, "copy", "{0}", (outcomes[reg],), cost=0, simd=True)
                done.append(statement)
            case If(condition, then, otherwise) if condition in outcomes:
                done += _decided(then if outcomes[condition].value else otherwise, outcomes, chosen)
            case _:
                done.append(with_nested(statement, lambda inner: _decided(inner, outcomes, chosen)))
    return tuple(done)


def _stays_affine(reg: Reg, statements: Statements) -> bool:
    """Whether a register is never multiplied by an index, so that an index may take its place."""
    maps = (part for each in walk(statements) for part in inputs(each) if isinstance(part, Affine))
    return not any(part.stride(reg).has_index or part.stride(reg).mentions((reg,)) for part in maps)
