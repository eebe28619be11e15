"""Put together again a position that was taken apart into subscripts, as `reshape` does.

q = k div m;  r = k mod m;  check q < n;  check r < m;  a[m * q + r]
  =>   check k < n * m;  a[k]
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from ksc.lang.prims import Prim
from ksc.loops import ops
from ksc.loops.affine import Affine, Reg
from ksc.loops.context import Context
from ksc.loops.edit import each_block
from ksc.loops.ir import Check, Let, Load, Statement, Statements, Store, Test


@dataclass(frozen=True, slots=True)
class _Division:
    """number = divisor * quotient + remainder"""

    number: Affine
    divisor: Affine
    quotient: Reg
    remainder: Reg


def ravel_subscripts(body: Statements, context: Context) -> Statements:
    return each_block(body, _ravelled)


def _ravelled(statements: Statements) -> Statements:
    """A quotient may be divided in its turn, so the last division is undone first."""
    for division in reversed(_divisions(statements)):
        undone = tuple(_undone(each, division) for each in statements)
        if undone != statements:
            statements = _with_one_check(undone, division)
    return statements


def _divisions(statements: Statements) -> list[_Division]:
    quotients: dict[tuple[Affine, Affine], Reg] = {}
    remainders: dict[tuple[Affine, Affine], Reg] = {}
    for each in statements:
        match each:
            case Let(Reg() as reg, op, (Affine() as k, Affine() as m)) if _is_size(m):
                if op is ops.QUOTIENT or op.prim is Prim.DIV:
                    quotients[k, m] = reg
                elif op is ops.REMAINDER or op.prim is Prim.MOD:
                    remainders[k, m] = reg
    return [
        _Division(*key, q, remainders[key]) for key, q in quotients.items() if key in remainders
    ]


def _is_size(n: Affine) -> bool:
    return n.is_natural and not n.has_index


def _undone(statement: Statement, division: _Division) -> Statement:
    rest = division.number - division.divisor * Affine.of(division.quotient)

    def ravelled(access: Load | Store) -> Load | Store:
        index = access.index.substitute({division.remainder: rest})
        if index is access.index or index.mentions((division.quotient,)):
            return access
        return replace(access, index=index, subscripts=()) if index.is_canonical() else access

    return ravelled(statement) if isinstance(statement, Load | Store) else statement


def _with_one_check(statements: Statements, division: _Division) -> Statements:
    of_remainder = Affine.of(division.remainder), division.divisor
    checks = [each for each in statements if isinstance(each, Check) and not each.sweeps]
    spans = {each.span for each in checks if (each.test, each.args) == (Test.INDEX, of_remainder)}
    done: list[Statement] = []
    is_checked = False
    for each in statements:
        match each:
            case Check(Test.INDEX, (q, Affine() as n), span, ()) if span in spans:
                if q == Affine.of(division.quotient) and _is_size(n):
                    each = replace(each, args=(division.number, n * division.divisor))
                    is_checked = True
                elif is_checked and each.args == of_remainder:
                    continue
        done.append(each)
    return tuple(done)
