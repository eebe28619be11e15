"""Split among threads the outermost loop of each nest that may be split and has enough work.

Where several iterations may add to one element, each part adds to its own copy of the buffer. The
copies are added up in order, so results are reproducible.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ksc.lang.errors import CompileError
from ksc.lang.types import INTEGER
from ksc.loops import cost
from ksc.loops.affine import Affine, Reg
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, Mode, Obstacle, Reason
from ksc.loops.edit import Code, with_accesses, with_nested
from ksc.loops.explain import in_words
from ksc.loops.ir import (
    For,
    If,
    Invoke,
    Let,
    Load,
    Parallel,
    Private,
    Product,
    Statement,
    Statements,
    Store,
)
from ksc.loops.schedule.share import Share, outermost_loops

_UNKNOWN_TRIPS = 8
_ENDLESS_WORK = (Affine.of(2**60),)


def choose_threads(body: Statements, context: Context) -> Statements:
    dependences = Dependences(body)

    def schedule(loop: For, share: Share, *, is_split: bool = False) -> list[Statement]:
        """`is_split` says that a loop around this one has the threads."""
        why_not = _why_not(loop, share, dependences, context, is_split=is_split)
        if why_not:
            context.remark(loop, f"not threaded: {why_not}")
        inner = partial(schedule, is_split=is_split or not why_not)
        done = loop
        if not loop.vectors:
            done = with_nested(
                loop, lambda block: outermost_loops(block, share.within(loop), inner)
            )
        return [done] if why_not else _split(done, dependences, context)

    return outermost_loops(body, Share(cost.scalar_cost(body)), schedule)


def _why_not(
    loop: For, share: Share, dependences: Dependences, context: Context, *, is_split: bool
) -> str | None:
    demanded = loop.directive("parallel")
    if demanded and (obstacle := _obstacle(loop, dependences)):
        cause = f"cannot run this loop on threads: {in_words(obstacle)}"
        advice = "move the directive to a loop whose iterations are independent"
        raise CompileError(f"{cause}; {advice}", demanded.span)
    if not (context.target.threaded and (demanded or "parallel" in context.passes)):
        return "threads are switched off"
    if is_split:
        return "a loop around it has the threads"
    if obstacle := _obstacle(loop, dependences):
        return in_words(obstacle)
    is_small = (share.is_nested and loop.is_innermost) or share.is_minor(loop)
    if is_small and not (demanded or context.target.eager):
        return "it is too little of the work"
    return None


def _obstacle(loop: For, dependences: Dependences) -> Obstacle | None:
    if loop.is_boundary or loop.directive("sequential"):
        return Obstacle(Reason.BOUNDARY if loop.is_boundary else Reason.MARKED_SEQUENTIAL)
    summary = dependences.of(loop)
    if summary.obstacle:
        return summary.obstacle
    for statement in loop.inside:
        if isinstance(statement, Invoke):
            return Obstacle(Reason.CALLS, statement)
        if isinstance(statement, Let) and not statement.op.is_pure:
            return Obstacle(Reason.WHOLE_ARRAYS, statement)
    if not loop.local.isdisjoint(summary.sums):
        return Obstacle(Reason.RAGGED_SUM)
    for accesses in dependences.accesses(loop).values():
        for access in accesses:
            is_private = access.mode is Mode.ADD and access.buffer in summary.sums
            if is_private and any(dependences.conflicts(access, loop)):
                return Obstacle(Reason.READS_SUM)
    return None


def _split(loop: For, dependences: Dependences, context: Context) -> list[Statement]:
    assert loop.count and isinstance(loop.stop, Affine)
    summary, target = dependences.of(loop), context.target
    copies = {buffer: replace(buffer) for buffer in summary.sums}
    note = " (each thread sums into its own copy)" if copies else ""
    context.remark(loop, f"threaded{note}")

    def to_copy(access: Load | Store) -> Load | Store:
        """Only sums go there. A fold reads one row of a buffer while it adds to the next."""
        if isinstance(access, Store) and access.accumulate and access.buffer in copies:
            return replace(access, buffer=copies[access.buffer])
        return access

    part = Reg("start", INTEGER, is_size=True), Reg("stop", INTEGER, is_size=True)
    start, stop = map(Affine.of, part)
    own = replace(with_accesses(loop, to_copy), start=start, stop=stop)
    is_forced = target.eager or loop.directive("parallel")
    before = Code()
    sizes = {buffer: before.canonical(dependences.sizes[buffer]) for buffer in copies}
    parallel = Parallel(
        loop.start,
        loop.stop,
        part,
        (own,),
        loop.span,
        work=_ENDLESS_WORK if is_forced else (loop.count, *_work(loop.body, loop.changing)),
        grain=target.width * loop.vectors.count if loop.vectors and not target.eager else 1,
        reductions=tuple(summary.reductions.items()),
        buffers=tuple(Private(new, old, sizes[old]) for old, new in copies.items()),
    )
    return [*before, parallel]


def _work(statements: Statements, changing: frozenset[Reg]) -> tuple[Affine, ...]:
    """Factors that estimate a body's cycles: the counts down its costliest nest, where known."""
    loops = _loops_in(statements)
    if not loops:
        return (Affine.of(1 + int(cost.scalar_cost(statements))),)
    costliest = max(loops, key=lambda loop: cost.scalar_cost((loop,)))
    straight = sum(cost.own_cost(each) for each in statements if not isinstance(each, For))
    if straight > cost.scalar_cost((costliest,)):
        return (Affine.of(int(cost.scalar_cost(statements))),)
    count = costliest.count
    if count is None or count.mentions(changing):
        count = Affine.of(_UNKNOWN_TRIPS)
    return count, *_work(costliest.body, changing)


def _loops_in(statements: Statements) -> list[For]:
    found: list[For] = []
    for statement in statements:
        if isinstance(statement, For):
            found.append(statement)
        elif isinstance(statement, Product):
            found += _loops_in(statement.nest)
        elif isinstance(statement, If):
            found += _loops_in(statement.then + statement.otherwise)
    return found
