"""Peel a stencil's boundary off its loop, so that the boundary plays no part in the interior.

    for i in 0..n: if i = 0 or i = n-1 then a else b
      =>   for i in (0, n-1): ...;   for i in 1..n-1: b

In the interior, indices that are clamped or that wrap round become affine again.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from ksc.lang.ir import FALSE, TRUE, Const
from ksc.lang.prims import Prim
from ksc.lang.types import INTEGER
from ksc.loops import ops
from ksc.loops.affine import ZERO, Affine, Reg, cannot_wrap
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences
from ksc.loops.edit import Code, cloned, substituted, with_nested
from ksc.loops.ir import Alloc, Declare, For, If, Let, Operand, Statement, Statements, inputs, walk

_WIDEST_BOUNDARY = 8
_SHORTEST_LOOP = 32  # one that is known to be shorter is mostly boundary
_LARGEST_BODY = 600
_HOLDS_FOR_SIGN = {  # of the left operand less the right
    Prim.LT: (-1,),
    Prim.LTE: (-1, 0),
    Prim.GT: (1,),
    Prim.GTE: (0, 1),
    Prim.EQ: (0,),
    Prim.NE: (-1, 1),
}


@dataclass(frozen=True, slots=True)
class _Inside:
    """What an operation gives in all but the first `below` and the last `above` iterations."""

    value: Operand
    below: int
    above: int


def split_interiors(body: Statements, context: Context) -> Statements:
    dependences = Dependences(body)
    settled: dict[Operand, Operand] = {}  # the tests that the interiors of outer loops decided
    variables = {each.reg for each in walk(body) if isinstance(each, Declare)}
    copied: dict[Reg, Reg] = {}  # a checked count has a register of its own

    def visit(statements: Statements) -> Statements:
        done: list[Statement] = []
        for statement in statements:
            match statement:
                case For():
                    *boundary, statement = _split(statement, dependences, settled, copied)
                    done += boundary
                case Let(Reg() as reg, ops.COPY, (value,)) if value in (TRUE, FALSE):
                    settled[reg] = value
                case Let(Reg(is_size=True) as reg, ops.COPY, (Affine() as size,)):
                    sources = (x for x in size.regs() if not (x.is_index or x in variables))
                    copied.update((reg, x) for x in sources if size == Affine.of(x))
            done.append(with_nested(statement, visit))
        return tuple(done)

    return visit(body)


def _split(
    loop: For, dependences: Dependences, settled: dict[Operand, Operand], copied: dict[Reg, Reg]
) -> list[Statement]:
    """The boundary, if the loop does anything special there, and last the interior."""
    stop = loop.stop
    if not isinstance(stop, Affine) or len(loop.inside) > _LARGEST_BODY:
        return [loop]
    sizes = {copied[reg]: Affine.of(reg) for reg in stop.regs() if reg in copied}
    lets = [each for each in loop.inside if isinstance(each, Let)]
    lets = [substituted(each, sizes, {}) for each in lets] if sizes else lets
    found = {let.reg: it for let in lets if let.reg and (it := _inside(let, loop.index, stop))}
    if not found or (stop.constant or _SHORTEST_LOOP) < _SHORTEST_LOOP:
        return [loop]
    is_stencil = not any(isinstance(statement, Alloc) for statement in loop.inside)
    if not is_stencil or dependences.of(loop).obstacle:
        return [loop]
    below = max(0, *(inside.below for inside in found.values()))
    above = max(0, *(inside.above for inside in found.values()))
    known: dict[Operand, Operand] = {reg: inside.value for reg, inside in found.items()}
    interior = _decided(loop.body, settled | known, {})
    return [
        *(_boundary(loop, stop, below, above) if below or above else ()),
        replace(loop, start=Affine.of(below), stop=stop - above, body=interior),
    ]


def _boundary(loop: For, stop: Affine, below: int, above: int) -> Code:
    """One loop visits both ends, by skipping over the interior."""
    code, skip, counter = Code(), Code(), Reg("edge", INTEGER, is_index=True)
    gap, step = code.integer(Prim.MAX, stop - below - above, ZERO), Affine.of(counter)
    is_low = skip.test(Prim.LT, step, Affine.of(below))
    skip.append(Let(loop.index, ops.arithmetic(Prim.SELECT), (is_low, step, step + gap)))
    ends = For(counter, ZERO, stop - gap, (*skip, *loop.body), loop.span, is_boundary=True)
    code.append(cloned(ends))
    return code


def _inside(let: Let, index: Reg, stop: Affine) -> _Inside | None:
    match let:
        case Let(_, ops.Op(Prim() as prim), (Affine() as a, Affine() as b)):
            pass
        case _:
            return None
    if prim is Prim.MOD:  # (i + c) mod n  =  (i + c + n) mod n  =  i + c
        for value in (a, a - stop) if b == stop else ():
            if (offset := _small(value - Affine.of(index))) is not None:
                return _Inside(value, -offset, offset)
        return None
    slope = (a - b).stride(index).constant
    if slope not in (1, -1) or not (cannot_wrap(a) and cannot_wrap(b)):
        return None
    tie = (b - a).substitute({index: ZERO}) * slope  # where a = b
    if (near := _small(tie)) is not None:
        sign, with_tie, without_tie = slope, (near + 1, 0), (near, 0)
    elif (near := _small(stop - tie)) is not None:
        sign, with_tie, without_tie = -slope, (0, near), (0, near - 1)
    else:
        return None
    if prim in (Prim.MAX, Prim.MIN):
        return _Inside(a if (sign > 0) == (prim is Prim.MAX) else b, *without_tie)
    if signs := _HOLDS_FOR_SIGN.get(prim):
        ends = without_tie if (sign in signs) == (0 in signs) else with_tie
        return _Inside(TRUE if sign in signs else FALSE, *ends)
    return None


def _small(value: Affine) -> int | None:
    constant = value.constant
    return constant if constant is not None and abs(constant) < _WIDEST_BOUNDARY else None


def _decided(
    statements: Statements, known: dict[Operand, Operand], indices: dict[Reg, Affine]
) -> Statements:
    """Fold in what is known. The `indices` that hang on it are composed into the affine maps."""
    done: list[Statement] = []
    for statement in statements:
        match statement := substituted(statement, indices, {}) if indices else statement:
            case Let(Reg() as reg) if value := known.get(reg) or _folded(statement, known):
                done.append(Let(reg, ops.COPY, (value,)))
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
    match let.op.prim, [known.get(arg) for arg in let.args]:
        case Prim.SELECT, [Const(condition), _, _]:
            return let.args[1 if condition else 2]
        case Prim.NOT, [Const(value)]:
            return FALSE if value else TRUE
        case Prim.AND | Prim.OR as prim, [left, right]:
            decisive = FALSE if prim is Prim.AND else TRUE
            return decisive if decisive in (left, right) else left and right
    return None


def _stays_affine(reg: Reg, statements: Statements, indices: dict[Reg, Affine]) -> bool:
    """Whether a register is never multiplied by an index, so that an index may take its place."""
    maps = (part for each in walk(statements) for part in inputs(each) if isinstance(part, Affine))
    as_index = indices | {reg: Affine.of(replace(reg, is_index=True))}
    return all(part.substitute(as_index).is_canonical() for part in maps if part.mentions((reg,)))
