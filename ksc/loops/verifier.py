"""The loop IR's invariants: registers are in scope, and every affine map is canonical."""

from __future__ import annotations

from ksc.lang.errors import CompilerBug
from ksc.loops.affine import Affine, Reg
from ksc.loops.ir import (
    Assign,
    For,
    Parallel,
    Procedure,
    Statements,
    defined,
    inputs,
    nested,
    regs_of,
)


def verify(procedure: Procedure, stage: str) -> None:
    def fault(what: str) -> CompilerBug:
        return CompilerBug(f"after {stage}, in {procedure.function}: {what}")

    def block(statements: Statements, outer: set[Reg]) -> None:
        scope = set(outer)
        for statement in statements:
            operands = inputs(statement)
            for operand in operands:
                if isinstance(operand, Affine) and not operand.is_canonical():
                    raise fault(
                        f"{operand.text(lambda reg: reg.name)} is not a canonical affine map"
                    )
            used = regs_of(operands) | ({statement.reg} if isinstance(statement, Assign) else set())
            for reg in used - scope:
                raise fault(f"{reg.name} is not in scope at a {type(statement).__name__}")
            for inner in nested(statement):
                block(inner, scope | set(defined(statement)))
            if not isinstance(statement, For | Parallel):
                scope.update(defined(statement))

    block(procedure.body, {*procedure.params, *procedure.results})
