"""Split a stencil's loop into its edges and its interior, where the boundary plays no part.

    for i in 0..n: if i = 0 or i = n-1 then a else b
      =>   for i in (0, n-1): ...;   for i in 1..n-1: b

In the interior, indices that are clamped or that wrap round become affine again.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from ksc.lang.ir import FALSE, TRUE, Const
from ksc.lang.types import INTEGER
from ksc.loops.affine import ZERO, Affine, Reg, is_tame
from ksc.loops.ir import (
    Alloc,
    For,
    If,
    Let,
    Operand,
    Statement,
    Statements,
    cloned,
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


@dataclass(frozen=True, slots=True)
class _Inside:
    """What an operation gives in all but the first `below` and the last `above` iterations."""

    value: Operand
    below: int
    above: int


def split_interiors(statements: Statements, sizes: dict[Reg, Affine]) -> Statements:
    done: list[Statement] = []
    for statement in statements:
        if isinstance(statement, For) and (parts := _split(statement, sizes)):
            *edges, statement = parts
            done += edges
        done.append(with_nested(statement, lambda inner: split_interiors(inner, sizes)))
    return tuple(done)


def _split(loop: For, sizes: dict[Reg, Affine]) -> list[Statement]:
    """The edges, and last the interior; or nothing if the loop does nothing at its boundary."""
    stop, body = loop.stop, list(walk(loop.body))
    if not isinstance(stop, Affine) or loop.obstacle or loop.keeps_heap:
        return []
    lets = [each for each in body if isinstance(each, Let)]
    found = {let.reg: it for let in lets if let.reg and (it := _inside(let, loop.index, stop))}
    if not found or (stop.constant or _WIDE) < _WIDE or len(body) > _LARGEST_BODY:
        return []
    if any(isinstance(statement, Alloc) for statement in body):  # then it is no stencil
        return []
    below = max(0, *(inside.below for inside in found.values()))
    above = max(0, *(inside.above for inside in found.values()))

    # One loop visits both edges, by skipping over the interior.
    gap, step = Reg("gap", INTEGER), Reg("edge", INTEGER, is_index=True)
    operands = Affine.of(step), Affine.of(below), Affine.of(gap)
    skip = Let(loop.index, "skip", "{0} < {1} ? {0} : {0} + {2}", operands)
    edges = For(step, ZERO, stop - Affine.of(gap), (skip, *loop.body), loop.span, EDGE)
    known: dict[Operand, Operand] = {reg: inside.value for reg, inside in found.items()}
    interior = _decided(loop.body, known, {})
    return [
        Let(gap, "max", "ks::max({0}, {1})", (stop - below - above, ZERO), simd=True),
        *([cloned(edges, sizes)] if below or above else []),
        replace(loop, start=Affine.of(below), stop=stop - above, body=interior),
    ]


def _inside(let: Let, index: Reg, stop: Affine) -> _Inside | None:
    match let.args:
        case (Affine() as a, Affine() as b):
            pass
        case _:
            return None
    if let.name == "mod":  # (i + c) mod n  =  (i + c + n) mod n  =  i + c
        for value in (a, a - stop) if b == stop else ():
            if (offset := _small(value - Affine.of(index))) is not None:
                return _Inside(value, -offset, offset)
        return None
    slope = (a - b).stride(index).constant
    if slope not in (1, -1) or not (is_tame(a) and is_tame(b)):
        return None
    tie = (b - a).substitute({index: ZERO}) * slope  # where a = b
    if (near := _small(tie)) is not None:
        sign, edges = slope, (near + 1, 0)
    elif (near := _small(stop - tie)) is not None:
        sign, edges = -slope, (0, near)
    else:
        return None
    if let.name in ("max", "min"):
        return _Inside(a if (sign > 0) == (let.name == "max") else b, *edges)
    if let.name in _HOLDS_FOR_SIGN:
        return _Inside(TRUE if sign in _HOLDS_FOR_SIGN[let.name] else FALSE, *edges)
    return None


def _small(value: Affine) -> int | None:
    constant = value.constant
    return constant if constant is not None and abs(constant) < _WIDEST_EDGE else None


def _decided(
    statements: Statements, known: dict[Operand, Operand], indices: dict[Reg, Affine]
) -> Statements:
    """Fold in what is known. The `indices` that hang on it are composed into the affine maps."""
    done: list[Statement] = []
    for statement in statements:
        match statement := substituted(statement, indices, {}) if indices else statement:
            case Let(Reg() as reg) if value := known.get(reg) or _folded(statement, known):
                done.append(Let(reg, "copy", "{0}", (value,), cost=0, simd=True))
                if value in (TRUE, FALSE):
                    known[reg] = value
                elif isinstance(value, Affine) and _stays_affine(reg, statements, indices):
                    indices[reg] = value
            case If(condition, then, otherwise) if condition in known:
                done += _decided(then if known[condition] == TRUE else otherwise, known, indices)
            case _:
                done.append(with_nested(statement, lambda inner: _decided(inner, known, indices)))
    return tuple(done)


def _folded(let: Let, known: dict[Operand, Operand]) -> Operand | None:
    match let.name, [known.get(arg) for arg in let.args]:
        case "$select", [Const(condition), _, _]:
            return let.args[1 if condition else 2]
        case "not", [Const(value)]:
            return FALSE if value else TRUE
        case "and" | "or", [left, right]:
            decisive = FALSE if let.name == "and" else TRUE
            return decisive if decisive in (left, right) else left and right
    return None


def _stays_affine(reg: Reg, statements: Statements, indices: dict[Reg, Affine]) -> bool:
    """Whether a register is never multiplied by an index, so that an index may take its place."""
    maps = (part for each in walk(statements) for part in inputs(each) if isinstance(part, Affine))
    factors = (part.substitute(indices).stride(reg) for part in maps)
    return not any(factor.has_index or factor.mentions((reg,)) for factor in factors)
