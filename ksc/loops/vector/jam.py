"""Unroll and jam: take two rows of a nest at a time, so that their inner loops share loads.

    for j: for k: y[j] += W[j, k] * x[k]
      =>   for j step 2: for k: a = x[k]; y[j] += W[j, k] * a; y[j + 1] += W[j + 1, k] * a

A sum into `b[k]` is likewise made once for both. In a triangle, the second row has a step more.
This is done within the loops that run on jammed vectors, where each load is several.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT
from ksc.loops import cost, ops
from ksc.loops.affine import ZERO, Affine, Reg
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, Mode, access_of
from ksc.loops.edit import Code, cloned, each_loop, substituted, with_nested
from ksc.loops.ir import (
    Alloc,
    Assign,
    Check,
    For,
    If,
    Let,
    Load,
    Statement,
    Statements,
    Store,
    defined,
    loaded_type,
    walk,
)

_SHARE = 0.15  # of a nest's cost, below which the copies are not worth compiling
_LARGEST_ROW = 40  # statements in all
_LARGEST_INNER = 12
_MOST_SUMS = 1  # in one inner loop, since each row keeps its own in registers


def unroll_and_jam(body: Statements, context: Context) -> Statements:
    dependences = Dependences(body)

    def within(nest: For) -> list[Statement]:
        if not (nest.vectors and nest.vectors.count > 1 and nest.vectors.masked):
            return [nest]
        least = 0 if context.target.eager else _SHARE * cost.scalar_cost(nest.body)
        return [with_nested(nest, lambda block: _in_pairs(block, least, dependences))]

    return each_loop(body, within)


def _in_pairs(statements: Statements, least: float, dependences: Dependences) -> list[Statement]:
    """Only loops that cost at least so much."""
    done: list[Statement] = []
    for each in statements:
        is_costly = cost.scalar_cost((each,)) >= least
        if isinstance(each, For) and is_costly and _can_pair(each, dependences):
            done += _paired(each, dependences)
            continue
        trips = max(cost.trips(each), 1) if isinstance(each, For) else 1
        inner = partial(_in_pairs, least=least / trips, dependences=dependences)
        done.append(with_nested(each, inner))
    return done


def _can_pair(rows: For, dependences: Dependences) -> bool:
    if rows.is_boundary or rows.is_innermost or rows.directives or len(rows.inside) > _LARGEST_ROW:
        return False
    if rows.count is None or rows.count.constant is not None or dependences.of(rows).obstacle:
        return False
    own = _own(rows, dependences)

    def can_jam(statement: Statement) -> bool:
        match statement:
            case For(_, _, Affine(), body) if statement.is_innermost and not statement.directives:
                return (
                    (own.isdisjoint(statement.reads) or _is_triangle(rows, statement))
                    and len(body) <= _LARGEST_INNER
                    and sum(isinstance(s, Assign) for s in body) <= _MOST_SUMS
                    and not any(isinstance(s, If | Check) for s in body)
                    and any(isinstance(s, Load | Store) and _is_common(s, own) for s in body)
                )
            case If() if not own.isdisjoint(statement.reads):
                return not any(isinstance(s, For) for s in walk((statement,)))
        return not isinstance(statement, For | Alloc)

    return all(map(can_jam, rows.inside))


def _is_triangle(rows: For, inner: For) -> bool:
    """for j in 0..n: for k in 0..j + c, where c is a constant that is not negative"""
    assert isinstance(inner.stop, Affine)
    extra = (inner.stop - Affine.of(rows.index)).constant
    return rows.start == inner.start == ZERO and extra is not None and extra >= 0


def _paired(rows: For, dependences: Dependences) -> list[Statement]:
    """The loop over the pairs, and one over the row that may be left."""
    pairs = cloned(rows)
    own = _own(pairs, dependences)
    regs = {reg: replace(reg) for reg in sorted(own - {pairs.index}, key=lambda reg: reg.number)}
    maps = {old: Affine.of(new) for old, new in regs.items()}
    maps[pairs.index] = Affine.of(pairs.index) + 1

    def jammed(statements: Statements) -> Code:
        code = Code()
        for first in statements:
            second = substituted(first, maps, regs)
            is_shared = own.isdisjoint({*defined(first), *first.reads})
            match first, second:
                case For(stop=Affine() as stop), For() if not is_shared:
                    code += with_nested(first, jammed), cloned(replace(second, start=stop))
                case (For(), _) | (If(), _) if is_shared:
                    code.append(with_nested(first, jammed))
                case (Let() | Load() | Check(), _) if is_shared:
                    code.append(first)
                case Store(buffer, accumulate=True), Store() if (
                    _is_common(first, own) and loaded_type(buffer.type) is FLOAT
                ):
                    total = code.compute(Prim.PLUS, first.value, second.value)
                    code.append(replace(first, value=total))
                case _:
                    code += first, second
        return code

    code = Code()
    assert rows.count
    half = code.integer(ops.QUOTIENT, code.integer(Prim.MAX, rows.count, ZERO), Affine.of(2))
    middle = rows.start + half * 2
    both = replace(pairs, stop=middle, step=2, body=tuple(jammed(pairs.body)))
    return [*code, both, replace(rows, start=middle)]


def _own(rows: For, dependences: Dependences) -> set[Reg]:
    """The registers of which each row needs its own."""
    own = {rows.index}

    def is_alike(statement: Statement) -> bool:
        access = access_of(statement)
        if access and (access.mode is not Mode.READ or any(dependences.conflicts(access, rows))):
            return False
        return own.isdisjoint(statement.reads)

    def visit(statements: Statements) -> None:
        for statement in statements:
            match statement:
                case For(body=body):
                    visit(body)
                case If(_, then, otherwise) if is_alike(statement):
                    visit(then + otherwise)
                case Let() | Load() if is_alike(statement):
                    pass
                case _:
                    own.update(reg for each in walk((statement,)) for reg in defined(each))

    visit(rows.body)
    return own


def _is_common(access: Load | Store, own: set[Reg]) -> bool:
    return access.buffer not in own and not any(
        x.mentions(own) for x in (access.index, *access.subscripts)
    )
