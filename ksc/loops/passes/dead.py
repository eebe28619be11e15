"""Dead code elimination: drop the pure operations and the loads whose results nothing reads."""

from __future__ import annotations

from ksc.loops.affine import Reg
from ksc.loops.edit import with_nested
from ksc.loops.ir import Let, Load, Statement, Statements


def drop_unread(body: Statements) -> Statements:
    read: set[Reg] = set()

    def visit(statements: Statements) -> Statements:
        kept: list[Statement] = []
        for statement in reversed(statements):
            match statement:
                case Let(reg, op) if op.is_pure and reg not in read:
                    continue
                case Load(reg) if reg not in read:
                    continue
            kept.append(with_nested(statement, visit))
            read.update(statement.reads)
        return tuple(reversed(kept))

    return visit(body)
