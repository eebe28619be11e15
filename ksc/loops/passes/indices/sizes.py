"""Once two sizes have been checked to be equal, use only the first.

    check n = m; for i in 0..m: a[i]      =>      check n = m; for i in 0..n: a[i]

Later passes compare affine maps by their form, and can then see that a loop covers an array.
"""

from __future__ import annotations

from collections.abc import Mapping

from ksc.lang.prims import Prim
from ksc.loops.affine import Affine, Reg
from ksc.loops.context import Context
from ksc.loops.edit import substituted, with_nested
from ksc.loops.ir import Check, Let, Operand, Statement, Statements, Test, walk


def unify_sizes(body: Statements, context: Context) -> Statements:
    equalities: dict[Operand | None, Let] = {}

    def block(statements: Statements) -> Statements:
        same: dict[Reg, Affine] = {}
        done: list[Statement] = []
        for each in statements:
            if same and any(not inner.reads.isdisjoint(same) for inner in walk((each,))):
                each = substituted(each, same, {})
            done.append(with_nested(each, block))
            if isinstance(each, Let) and each.op.prim is Prim.EQ:
                equalities[each.reg] = each
            sizes = [x.substitute(same) for x in _equal(each, equalities) if isinstance(x, Affine)]
            match sorted(filter(None, map(_register, sizes)), key=lambda reg: reg.number):
                case [old, new] if old is not new and (old.is_size or not new.is_size):
                    step = {new: Affine.of(old)}
                    same = {reg: value.substitute(step) for reg, value in same.items()} | step
        return tuple(done)

    return block(body)


def _equal(statement: Statement, equalities: Mapping[Operand | None, Let]) -> tuple[Operand, ...]:
    """The two values that are equal if a statement has not failed."""
    match statement:
        case Check(Test.SAME_SIZE, args, _, ()):
            return args
        case Check(Test.REQUIRE, (holds, *_), _, ()) if holds in equalities:
            return equalities[holds].args
    return ()


def _register(value: Affine) -> Reg | None:
    reg = next(value.regs(), None)
    return reg if reg and value == Affine.of(reg) and not reg.is_index else None
