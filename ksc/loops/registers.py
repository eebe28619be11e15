"""Keep in registers what a loop would load or add to again and again; drop what nothing reads."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from ksc.lang.ir import ZERO as ZERO_OF
from ksc.lang.types import BOOL, FLOAT
from ksc.loops.affine import ZERO, Affine, Reg
from ksc.loops.ir import (
    Assign,
    Check,
    Declare,
    For,
    If,
    Let,
    Load,
    Statement,
    Statements,
    Store,
    changing,
    inputs,
    regs_of,
    walk,
    with_nested,
)
from ksc.loops.reciprocals import share_reciprocals


def promote(statements: Statements) -> Statements:
    """for i: x = a[k]; b[k] += f x i    =>    if it runs: x = a[k]; s = sum (f x i); b[k] += s"""
    done: list[Statement] = []
    for statement in statements:
        statement = with_nested(statement, promote)
        done += _promoted(statement) if isinstance(statement, For) else [statement]
    return _merge_sums(share_reciprocals(done))


def _merge_sums(statements: list[Statement]) -> Statements:
    """b[k] += x; ...; b[k] += y   =>   ...; b[k] += x + y, unless b is read in between"""
    merged: list[Statement | None] = []
    latest: dict[Reg, dict[Affine, tuple[int, Store]]] = defaultdict(dict)
    for statement in statements:
        if isinstance(statement, Store) and statement.accumulate and statement.buffer.type is FLOAT:
            if found := latest[statement.buffer].get(statement.index):
                position, earlier = found
                total = Reg("total", FLOAT)
                merged[position] = None
                merged.append(
                    Let(total, "add", "{0} + {1}", (earlier.value, statement.value), simd=True)
                )
                statement = replace(statement, value=total)
            latest[statement.buffer][statement.index] = len(merged), statement
        elif latest:  # an array that has been read may pass its buffer on: see `reuse`
            for each in walk((statement,)):
                if isinstance(each, Load):
                    latest.pop(each.buffer, None)
        merged.append(statement)
    return tuple(statement for statement in merged if statement)


def _promoted(loop: For) -> list[Statement]:
    variable = changing(loop)
    written = {each.buffer for each in walk(loop.body) if isinstance(each, Store)}
    before: list[Statement] = []
    after: dict[tuple[Reg, Affine], Store] = {}
    body: list[Statement] = []
    checked = True  # whether no check is left in the loop that a load here might rely on
    for statement in loop.body:
        fixed = variable.isdisjoint(regs_of(inputs(statement)))
        match statement:
            case Load(reg, buffer) if fixed and checked and buffer not in written:
                before.append(statement)
                variable.discard(reg)
                continue
            case Let(Reg() as reg, simd=True) if fixed:
                before.append(statement)
                variable.discard(reg)
                continue
            case Store(buffer, index, value, True) if buffer.type is FLOAT:
                if buffer not in variable and not index.mentions(variable):
                    if (buffer, index) not in after:
                        total = Reg("total", FLOAT)
                        before.append(Declare(total, ZERO_OF[FLOAT]))
                        after[buffer, index] = replace(statement, value=total)
                    sum_so_far = after[buffer, index].value
                    assert isinstance(sum_so_far, Reg)
                    statement = Assign(sum_so_far, value, "add")
            case Check():
                checked = False
        body.append(statement)
    whole = [*before, replace(loop, body=tuple(body)), *after.values()]
    count = loop.count
    touches_memory = after or any(isinstance(statement, Load) for statement in before)
    if count is None or not touches_memory or _is_positive(count):
        return whole
    runs = Reg("runs", BOOL)
    return [Let(runs, "gt", "ks::gt({0}, {1})", (count, ZERO), simd=True), If(runs, tuple(whole))]


def _is_positive(count: Affine) -> bool:
    at_least_one = any(not regs for regs, _ in count.terms)
    return at_least_one and all(c > 0 and all(r.is_index for r in regs) for regs, c in count.terms)


def drop_unread(statements: Statements, read: set[Reg] | None = None) -> Statements:
    read = set() if read is None else read
    kept: list[Statement] = []
    for statement in reversed(statements):
        match statement:
            case Let(reg, pure=True) | Load(reg) if reg not in read:
                continue
        statement = with_nested(statement, lambda inner: drop_unread(inner, read))
        read.update(regs_of(inputs(statement)))
        kept.append(statement)
    return tuple(reversed(kept))
