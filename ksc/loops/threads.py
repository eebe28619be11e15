"""Whether a loop can be split among threads, and what each of them needs a copy of.

A buffer is shared if every iteration writes only its own row, as it must if it overwrites any.
Any other is private to each part, and the parts are summed in order, so results are reproducible.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from ksc.lang.types import INTEGER
from ksc.loops.affine import Affine, Reg
from ksc.loops.cost import own_cost, scalar_cost
from ksc.loops.ir import (
    Alloc,
    Assign,
    For,
    If,
    Invoke,
    Let,
    Load,
    Parallel,
    Procedure,
    Statement,
    Statements,
    Store,
    Threads,
    changing,
    defined,
    substituted,
    walk,
    with_nested,
)


def plan_threads(loop: For, procedure: Procedure, grain: int) -> Threads | str:
    """The plan, or else why the loop must run on one thread."""
    count = loop.count
    if loop.obstacle or loop.keeps_heap or count is None:
        return loop.obstacle or "its iterations make arrays that are ragged or kept on a tape"
    local = {reg for statement in walk(loop.body) for reg in defined(statement)}
    allocated = {each.buffer for each in walk(procedure.body) if isinstance(each, Alloc)}
    variable = changing(loop)
    reduced: dict[Reg, str] = {}
    stores: dict[Reg, list[Store]] = defaultdict(list)
    for statement in walk(loop.body):
        match statement:
            case Invoke():
                return statement.obstacle
            case Let(pure=False):
                return "its iterations add to arrays that may be ragged"
            case Assign(reg, _, str(reduction)) if reg not in local:
                reduced[reg] = reduction
            case Store(buffer) if buffer not in local:
                stores[buffer].append(statement)
            case Store(buffer) if buffer not in allocated:
                return "its iterations add to arrays that may be ragged"
    private = [
        (buffer, procedure.sizes[buffer])
        for buffer, writes in stores.items()
        if all(write.accumulate for write in writes)
        and not (buffer in allocated and _owns_rows(loop.index, writes, variable))
    ]
    work = count, *_work(loop.body, variable)
    start, stop = Reg("start", INTEGER, is_size=True), Reg("stop", INTEGER, is_size=True)
    return Threads(work, grain, tuple(reduced.items()), tuple(private), start, stop)


def reading_originals(parallel: Parallel) -> list[Statement]:
    """Only sums go to a part's copy. A fold reads one row of a buffer while it adds to the next."""
    originals = {buffer: replace(buffer) for buffer, _ in parallel.threads.private_buffers}

    def visit(statement: Statement) -> Statement:
        if isinstance(statement, Load | Let):
            return substituted(statement, {}, originals)
        return with_nested(statement, lambda inner: list(map(visit, inner)))

    aliases = [Let(new, "copy", "{0}", (old,), cost=0) for old, new in originals.items()]
    return [*aliases, visit(parallel) if originals else parallel]


def _owns_rows(index: Reg, writes: list[Store], variable: set[Reg]) -> bool:
    """Whether, along some axis, every write is at one position that is the iteration's own."""
    for positions in zip(*(write.path for write in writes), strict=False):
        first = positions[0]
        is_alike = len(set(positions)) == 1 and not first.mentions(variable - {index})
        if is_alike and first.stride(index).constant in (1, -1):
            return True
    return False


def _work(statements: Statements, variable: set[Reg]) -> tuple[Affine, ...]:
    """Factors that estimate a body's cycles: the counts down its costliest nest, where known."""
    loops = _outermost_loops(statements)
    if not loops:
        return (Affine.of(1 + int(scalar_cost(statements))),)
    deepest = max(loops, key=lambda loop: scalar_cost((loop,)))
    count = deepest.count
    known = count is not None and not count.mentions(variable)
    straight = sum(own_cost(each) for each in statements if not isinstance(each, For))
    if straight > scalar_cost((deepest,)):
        return (Affine.of(int(scalar_cost(statements))),)
    return count if known and count else Affine.of(_UNKNOWN_TRIPS), *_work(deepest.body, variable)


_UNKNOWN_TRIPS = 8


def _outermost_loops(statements: Statements) -> list[For]:
    found: list[For] = []
    for statement in statements:
        match statement:
            case For():
                found.append(statement)
            case If(_, then, otherwise):
                found += _outermost_loops(then) + _outermost_loops(otherwise)
    return found
