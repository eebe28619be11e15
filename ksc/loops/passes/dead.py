"""Dead code elimination: drop unread operations and loads, and the loops that do nothing."""

from __future__ import annotations

from ksc.loops.affine import ZERO, Reg
from ksc.loops.edit import with_nested
from ksc.loops.ir import For, Let, Load, Statement, Statements


def drop_unread(body: Statements) -> Statements:
    read: set[Reg] = set()

    def visit(statements: Statements) -> Statements:
        kept: list[Statement] = []
        for statement in reversed(statements):
            match statement:
                case Let() if statement.reg not in read and statement.op.is_pure:
                    continue
                case Load() if statement.reg not in read:
                    continue
                case For() if statement.count == ZERO:
                    continue
            statement = with_nested(statement, visit)
            if not (isinstance(statement, For) and statement.count and not statement.body):
                kept.append(statement)
                read.update(statement.reads)
        return tuple(reversed(kept))

    return visit(body)
