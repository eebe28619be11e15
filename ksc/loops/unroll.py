"""Take two rows of a nest at a time, so that their inner loops share what both touch.

    for j: for k: y[j] += W[j, k] * x[k]
      =>   for j step 2: for k: a = x[k]; y[j] += W[j, k] * a; y[j + 1] += W[j + 1, k] * a

A sum into `b[k]` is likewise made once for both. In a triangle, the second row has a step more.
"""

from __future__ import annotations

from dataclasses import replace

from ksc.lang.types import FLOAT, INTEGER
from ksc.loops import cost
from ksc.loops.affine import ONE, ZERO, Affine, Reg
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
    changing,
    cloned,
    defined,
    inputs,
    is_innermost,
    regs_of,
    substituted,
    walk,
    with_nested,
)

BOTH_ROWS = "both rows"  # names the sum of two terms, which may be added one after the other

_SHARE = 0.15  # of a nest's cost, below which the copies are not worth compiling
_AHEAD = 4  # rows
_LARGEST_ROW = 40  # statements in all
_LARGEST_INNER = 12
_MOST_SUMS = 1  # in one inner loop, since each row keeps its own in registers


def pair_rows(nest: For) -> For:
    """The nest itself, if it has no rows to pair."""
    least = _SHARE * cost.scalar_cost(nest.body)

    def visit(statements: Statements, runs: float) -> list[Statement]:
        done: list[Statement] = []
        for each in statements:
            if not isinstance(each, For):
                done.append(with_nested(each, lambda inner: visit(inner, runs)))
            elif runs * cost.scalar_cost((each,)) >= least and _can_pair(each):
                done += _paired(each)
            else:
                done.append(replace(each, body=tuple(visit(each.body, runs * cost.trips(each)))))
        return done

    body = tuple(visit(nest.body, 1))
    is_changed = any(isinstance(each, For) and each.step == 2 for each in walk(body))
    return replace(nest, body=body) if is_changed else nest


def with_prefetches(pairs: For) -> For:
    """Rows that are read a scalar at a time are too short for the processor to fetch ahead."""
    ahead = {pairs.index: Affine.of(pairs.index) + _AHEAD}

    def fetching(statement: Statement) -> Statement:
        if not (isinstance(statement, For) and statement.start == ZERO):
            return with_nested(statement, lambda inner: list(map(fetching, inner)))
        later = changing(statement) - {statement.index}  # not yet defined where the fetches go
        places = [
            (each.buffer, each.index.substitute(ahead))
            for each in statement.body
            if isinstance(each, Load | Store) and not (each.lanes or each.buffer.lanes)
            if each.index.mentions(ahead) and each.index.stride(statement.index) == ONE
            if each.buffer not in later and not each.index.mentions(later)
        ]
        code = "__builtin_prefetch({0} + {1})"
        fetches = [Let(None, "prefetch", code, place, pure=False) for place in places]
        return replace(statement, body=(*fetches, *statement.body))

    return replace(pairs, body=tuple(map(fetching, pairs.body)))


def _can_pair(rows: For) -> bool:
    every = list(walk(rows.body))
    if rows.obstacle or rows.keeps_heap or rows.directives or len(every) > _LARGEST_ROW:
        return False
    if rows.count is None or rows.count.constant is not None or is_innermost(rows):
        return False
    own = _own(rows)

    def can_jam(statement: Statement) -> bool:
        match statement:
            case For(_, _, Affine(), body) if is_innermost(statement) and not statement.directives:
                return (
                    (own.isdisjoint(regs_of(inputs(statement))) or _is_triangle(rows, statement))
                    and len(body) <= _LARGEST_INNER
                    and sum(isinstance(s, Assign) for s in body) <= _MOST_SUMS
                    and not any(isinstance(s, If | Check) for s in body)
                    and any(isinstance(s, Load | Store) and _is_common(s, own) for s in body)
                )
            case If(condition) if own.isdisjoint(regs_of([condition])):
                return True
            case If():
                return not any(isinstance(s, For) for s in walk((statement,)))
        return not isinstance(statement, For | Alloc)

    return all(map(can_jam, every))


def _is_triangle(rows: For, inner: For) -> bool:
    """for j in 0..n: for k in 0..j + c, where c is a constant that is not negative"""
    assert isinstance(inner.stop, Affine)
    extra = (inner.stop - Affine.of(rows.index)).constant
    return rows.start == inner.start == ZERO and extra is not None and extra >= 0


def _paired(rows: For) -> tuple[Let, For, For]:
    """How many rows come in pairs; the loop over the pairs; the loop over what is left."""
    main = cloned(rows, {})
    assert isinstance(main, For) and rows.count is not None
    own = _own(main)
    regs = {reg: replace(reg) for reg in own - {main.index}}
    maps = {old: Affine.of(new) for old, new in regs.items()}
    maps[main.index] = Affine.of(main.index) + 1

    def jammed(statements: Statements) -> list[Statement]:
        done: list[Statement] = []
        for first in statements:
            second = substituted(first, maps, regs)
            is_shared = own.isdisjoint({*defined(first), *regs_of(inputs(first))})
            match first, second:
                case For(stop=Affine() as stop), For() if not is_shared:
                    last_step = cloned(replace(second, start=stop), {})
                    done += with_nested(first, jammed), last_step
                case (For(), _) | (If(), _) if is_shared:
                    done.append(with_nested(first, jammed))
                case (Let() | Load() | Check(), _) if is_shared:
                    done.append(first)
                case Store(accumulate=True), Store() if (
                    _is_common(first, own) and first.buffer.type is FLOAT
                ):
                    total, terms = Reg("total", FLOAT), (first.value, second.value)
                    done.append(Let(total, BOTH_ROWS, "{0} + {1}", terms, simd=True))
                    done.append(replace(first, value=total))
                case _:
                    done += first, second
        return done

    even = Reg("even", INTEGER)
    middle = rows.start + Affine.of(even)
    return (
        Let(even, "round", "ks::max({0}, 0l) / 2 * 2", (rows.count,), simd=True),
        replace(main, stop=middle, step=2, body=tuple(jammed(main.body))),
        replace(rows, start=middle),
    )


def _own(rows: For) -> set[Reg]:
    """The registers of which each row needs its own."""
    own = {rows.index}
    changed = {each.buffer for each in walk(rows.body) if isinstance(each, Store)}

    def visit(statements: Statements) -> None:
        for statement in statements:
            is_alike = (own | changed).isdisjoint(regs_of(inputs(statement)))
            match statement:
                case For(body=body):
                    visit(body)
                case If(_, then, otherwise) if is_alike:
                    visit(then + otherwise)
                case Let() | Load() if is_alike:
                    pass
                case _:
                    own.update(reg for each in walk((statement,)) for reg in defined(each))

    visit(rows.body)
    return own


def _is_common(access: Load | Store, own: set[Reg]) -> bool:
    return access.buffer not in own and not access.index.mentions(own)
