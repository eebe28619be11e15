"""Split among threads the outermost loop of each nest that may be split and has enough work.

Where several iterations may add to one element, each part adds to its own copy of the buffer. The
copies are added up in order, so results are reproducible. But in the reverse of a stencil only
neighbouring iterations meet. So there each part leaves its last few, the seam, for a second round.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ksc.lang.errors import CompileError
from ksc.lang.prims import Prim
from ksc.lang.types import INTEGER
from ksc.loops import cost
from ksc.loops.affine import ZERO, Affine, Reg
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, Mode, Obstacle, Reason
from ksc.loops.edit import Code, with_accesses, with_nested
from ksc.loops.explain import in_words
from ksc.loops.ir import (
    Check,
    For,
    Invoke,
    Let,
    Load,
    Parallel,
    Private,
    Statement,
    Statements,
    Store,
)
from ksc.loops.ops import Effect, arithmetic
from ksc.loops.schedule.share import Share, outermost_loops
from ksc.loops.schedule.work import Estimate

_WIDEST_SEAM = 16
_ENDLESS_WORK = ((Affine.of(2**60),),)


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
    is_row = loop.is_innermost and (loop.count or ZERO).degree < 2
    is_small = (share.is_nested and is_row) or share.is_minor(loop)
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
    seam = summary.reach or 0
    if seam > _WIDEST_SEAM or any(map(_may_fail, loop.inside)):  # errors must come in order
        seam = 0
    copies = {} if seam else {buffer: replace(buffer) for buffer in summary.sums}
    note = " (each thread sums into its own copy)" if copies else ""
    context.remark(loop, f"threaded{note}")

    def to_copy(access: Load | Store) -> Load | Store:
        """Only sums go there. A fold reads one row of a buffer while it adds to the next."""
        if isinstance(access, Store) and access.accumulate and access.buffer in copies:
            return replace(access, buffer=copies[access.buffer])
        return access

    part = Reg("start", INTEGER, is_size=True), Reg("stop", INTEGER, is_size=True)
    rounds = For(Reg("round", INTEGER, is_index=True), ZERO, Affine.of(2), (), is_boundary=True)
    (start, stop), before, body = map(Affine.of, part), Code(), Code()
    if seam:
        is_first = body.test(Prim.EQ, Affine.of(rounds.index), ZERO)
        edge = _choice(body, body.test(Prim.EQ, stop, loop.stop), stop, stop - seam)
        start, stop = _choice(body, is_first, start, edge), _choice(body, is_first, edge, stop)
    body.append(replace(with_accesses(loop, to_copy), start=start, stop=stop))
    estimate = Estimate(loop)
    sizes = {buffer: before.canonical(dependences.sizes[buffer]) for buffer in copies}
    parallel = Parallel(
        loop.start,
        loop.stop,
        part,
        tuple(body),
        loop.span,
        work=_ENDLESS_WORK if target.eager or loop.directive("parallel") else estimate.work(),
        grain=target.width * loop.vectors.count if loop.vectors and not target.eager else 1,
        reductions=tuple(summary.reductions.items()),
        buffers=tuple(Private(new, old, sizes[old]) for old, new in copies.items()),
        least=max(2 * seam, 1),
        ends=() if seam else estimate.ends(),
    )
    return [*before, replace(rounds, body=(parallel,)) if seam else parallel]


def _may_fail(statement: Statement) -> bool:
    fails = isinstance(statement, Let) and Effect.FAILS in statement.op.effects
    return fails or isinstance(statement, Check)


def _choice(code: Code, condition: Reg, this: Affine, other: Affine) -> Affine:
    reg = Reg("edge", INTEGER, is_size=True)
    code.append(Let(reg, arithmetic(Prim.SELECT), (condition, this, other)))
    return Affine.of(reg)
