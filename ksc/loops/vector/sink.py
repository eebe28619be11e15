"""Compute each vector just before it is used, in a loop that keeps many sums in registers.

    a = x - p; b = y - p; s += a * a; t += b * b    =>    a = x - p; s += a * a; b = y - p; ...

Jamming puts the copies of a statement together, so that all their results are live at once. The
C++ compiler keeps that order, and would spill a sum, which then waits on memory in every step.
"""

from __future__ import annotations

from dataclasses import replace

from ksc.loops.affine import Reg
from ksc.loops.context import Context
from ksc.loops.edit import each_loop
from ksc.loops.ir import Assign, For, Let, Load, Statement, Statements
from ksc.loops.ops import Effect

_MANY_SUMS = 6


def sink_values(body: Statements, context: Context) -> Statements:
    least = 2 if context.target.eager else _MANY_SUMS
    return each_loop(body, lambda loop: [_sunk(loop) if _is_crowded(loop, least) else loop])


def _is_crowded(loop: For, least: int) -> bool:
    """Costly operations are better off side by side, where their latencies overlap."""

    def is_light(each: Statement) -> bool:
        if isinstance(each, Let):
            return each.op.cost <= 1 and each.op.effects in (Effect.NONE, Effect.HINTS)
        return isinstance(each, Load | Assign)

    sums = {each.reg for each in loop.body if isinstance(each, Assign) and each.reg.lanes}
    return len(sums) >= least and all(map(is_light, loop.body))


def _sunk(loop: For) -> For:
    variables = loop.changing - loop.local
    waiting: dict[Reg, Statement] = {}
    done: list[Statement] = []

    def emit(statement: Statement) -> None:
        for reg in sorted(statement.reads, key=lambda reg: reg.number):
            if reg in waiting:
                emit(waiting.pop(reg))
        done.append(statement)

    for each in loop.body:
        if isinstance(each, Let | Load) and each.reg and variables.isdisjoint(each.reads):
            waiting[each.reg] = each
        else:
            emit(each)
    return replace(loop, body=tuple(done))
