"""Scalar replacement: keep in registers what a loop would load or add to again and again."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT
from ksc.loops.affine import Affine, Reg
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, Mode, access_of
from ksc.loops.edit import Code, each_block, if_it_runs, with_nested
from ksc.loops.ir import (
    Assign,
    Check,
    Declare,
    For,
    Invoke,
    Let,
    Load,
    Statement,
    Statements,
    Store,
    loaded_type,
    walk,
    zero_of,
)


def use_registers(body: Statements, context: Context) -> Statements:
    dependences = Dependences(body)

    def change(block: Statements) -> Statements:
        done: list[Statement] = []
        for statement in block:
            done += _promoted(statement, dependences) if isinstance(statement, For) else [statement]
        return _merge_sums(done)

    return each_block(body, change)


def _promoted(loop: For, dependences: Dependences) -> list[Statement]:
    """for i: x = a[k]; b[k] += f x i    =>    if it runs: x = a[k]; s = sum (f x i); b[k] += s"""

    def may_move(statement: Load | Store) -> bool:
        access = access_of(statement)
        return access is not None and not any(dependences.conflicts(access, loop))

    changing = set(loop.changing)
    before: list[Statement] = []
    totals: dict[tuple[Reg, Affine], tuple[Reg, Store]] = {}
    body: list[Statement] = []
    checked: set[object] = set()  # by the checks that are still in the loop; a load may rely on any
    for statement in loop.body:
        is_invariant = changing.isdisjoint(statement.reads)
        match statement:
            case Load(reg) if is_invariant and not checked and may_move(statement):
                before.append(statement)
                changing.discard(reg)
            case Check() if is_invariant and not any(map(_has_effects, walk(tuple(body)))):
                before.append(statement)  # its operand was loaded here, after `bounds` had run
            case Let(Reg(is_size=True), _, args) if args in checked:  # it is no size before that
                body.append(statement)
            case Let(Reg() as reg, op) if is_invariant and op.is_speculable:
                before.append(statement)
                changing.discard(reg)
            case Store(buffer, index, value) if (
                _is_sum(statement)
                and changing.isdisjoint(statement.reads - {value})
                and may_move(statement)
            ):
                new = Reg("total", FLOAT, is_sum=True)
                total, _ = totals.setdefault((buffer, index), (new, replace(statement, value=new)))
                body.append(Assign(total, value, Prim.ADD))
            case _:
                checked.update([statement.args] if isinstance(statement, Check) else ())
                body.append(statement)
    before += [Declare(total, zero_of(FLOAT)) for total, _ in totals.values()]
    after = [store for _, store in totals.values()]
    whole = [*before, with_nested(loop, lambda _: body), *after]
    touches_memory = after or any(isinstance(statement, Load | Check) for statement in before)
    return if_it_runs(loop, whole) if touches_memory else whole


def _has_effects(statement: Statement) -> bool:
    """Whether it may fail or print, and so must stay before a later check."""
    is_opaque = isinstance(statement, Let) and bool(statement.op.effects)
    return is_opaque or isinstance(statement, Check | Invoke)


def _is_sum(statement: Store) -> bool:
    return statement.accumulate and loaded_type(statement.buffer.type) is FLOAT


def _merge_sums(statements: list[Statement]) -> Statements:
    """b[k] += x; ...; b[k] += y   =>   ...; b[k] += x + y, if b is only added to in between"""
    merged: list[Statement | None] = []
    latest: dict[Reg, dict[Affine, tuple[int, Store]]] = defaultdict(dict)
    for statement in statements:
        if isinstance(statement, Store) and _is_sum(statement):
            if found := latest[statement.buffer].get(statement.index):
                position, earlier = found
                code, merged[position] = Code(), None
                total = code.compute(Prim.PLUS, earlier.value, statement.value)
                merged += code
                statement = replace(statement, value=total)
            latest[statement.buffer][statement.index] = len(merged), statement
        elif latest:
            for access in filter(None, map(access_of, walk((statement,)))):
                if access.mode is not Mode.ADD:
                    latest.pop(access.buffer, None)
        merged.append(statement)
    return tuple(statement for statement in merged if statement)
