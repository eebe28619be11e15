"""Choose, for each loop nest, the loop that gets the lanes and the loop that gets the threads."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache

from ksc.lang.errors import CompileError
from ksc.lang.types import BOOL
from ksc.loops import cost
from ksc.loops.affine import Affine, Reg
from ksc.loops.bounds import remove_checks
from ksc.loops.clears import drop_clears
from ksc.loops.interior import EDGE, split_interiors
from ksc.loops.ir import (
    Assign,
    For,
    If,
    Let,
    Parallel,
    Procedure,
    Statement,
    Statements,
    Threads,
    changing,
    is_innermost,
    walk,
    with_nested,
)
from ksc.loops.pack import pack_rows
from ksc.loops.registers import drop_unread, promote
from ksc.loops.reuse import reuse_buffers
from ksc.loops.threads import plan_threads, reading_originals
from ksc.loops.tile import tile_marked_loops
from ksc.loops.varying import Variation, variation
from ksc.loops.vectorise import vectorise
from ksc.loops.verifier import verify
from ksc.opt.facts import Facts

_MINOR = 0.03  # a loop with less than this share of the work gets the smallest code
_JAMMED_SIZE = 1200  # the most statements that jamming may make of one loop
_JAMMED_SUMS = 6  # four vectors for each of more would not fit in registers
_WORTH_JAMMING = 0.25  # a share of a loop's cost. More vectors hide latency, but not gathers
_SHORT = 4  # the longest inner loops for which a nest has a second version


@dataclass(frozen=True, slots=True)
class Target:
    width: int  # Floats in a vector
    threaded: bool


def schedule(
    procedure: Procedure, passes: Collection[str], target: Target, facts: Facts
) -> Iterator[tuple[str, ...]]:
    """Changes the procedure in stages, and after each gives the names of the passes that it ran."""

    def apply(stage: str, body: Statements) -> None:
        procedure.body = body
        if os.environ.get("KSC_VERIFY"):
            verify(procedure, stage)

    apply("lowering", drop_unread(procedure.body))
    yield ()
    if "bounds" in passes:
        apply("interiors", split_interiors(procedure.body, procedure.sizes))
        apply("bounds", remove_checks(procedure.body))
    apply("tiling", tile_marked_loops(drop_unread(procedure.body), facts))
    if "bounds" in passes:
        apply("registers", promote(reuse_buffers(drop_clears(procedure.body))))
        yield ("bounds",)
    scheduler = _Scheduler(procedure, passes, target)
    whole = _Place(cost.scalar_cost(procedure.body))
    apply("scheduling", drop_unread(scheduler.block(procedure.body, whole)))
    for loop, decisions in scheduler.decisions.items():
        facts.remark(loop.span, f"a loop: {'; '.join(decisions)}")
    yield tuple(name for name in ("vectorize", "parallel") if name in passes)


@dataclass(frozen=True, slots=True)
class _Lanes:
    loop: For  # with its rows packed
    variation: Variation


@dataclass(frozen=True, slots=True)
class _Place:
    total: float  # the cost of the procedure, were it to come this way
    runs: float = 1  # how often it is expected to be reached
    has_threads: bool = True  # to spare
    is_nested: bool = False


class _Costs:
    """What loops would cost under some guesses at their counts."""

    def __init__(self, scheduler: _Scheduler, guesses: cost.Guesses) -> None:
        self.lanes, self.width, self.guesses = scheduler.lanes, scheduler.target.width, guesses
        self.on_vectors, self.on_scalars = cache(self._on_vectors), cache(self._on_scalars)

    def _on_vectors(self, loop: For) -> float:
        if isinstance(lanes := self.lanes(loop), str):
            return float("inf")
        return cost.vectorised_cost(lanes.loop, lanes.variation, self.width, self.guesses)

    def _on_scalars(self, loop: For) -> float:
        """With the best schedule for what is in it."""
        return cost.trips(loop, self.guesses) * (cost.ROUND + self._best(loop.body))

    def _best(self, statements: Statements) -> float:
        total = 0.0
        for statement in statements:
            total += cost.own_cost(statement)
            match statement:
                case For():
                    total += min(self.on_scalars(statement), self.on_vectors(statement))
                case If(_, then, otherwise):
                    total += max(self._best(then), self._best(otherwise))
        return total


class _Scheduler:
    def __init__(self, procedure: Procedure, passes: Collection[str], target: Target) -> None:
        self.procedure, self.passes, self.target = procedure, passes, target
        self.lanes = cache(self._lanes)
        self.decisions: dict[For, list[str]] = {}
        self.costs = _Costs(self, cost.data_dependent_counts(procedure.body))

    def _lanes(self, loop: For) -> _Lanes | str:
        """The loop as a vectorised one, or why it cannot be."""
        if loop.directive("sequential"):
            return "it is marked sequential"
        if isinstance(found := variation(loop), str):
            return found
        inner = (each for each in walk(loop.body) if isinstance(each, For))
        if not loop.directive("vectorize") and any(each.directive("vectorize") for each in inner):
            return "an inner loop is marked vectorize"
        packed = pack_rows(loop, self.procedure.sizes, bounded=False)
        found = found if packed is loop else variation(packed)
        assert isinstance(found, Variation)
        return _Lanes(packed, found)

    def block(self, statements: Statements, place: _Place) -> Statements:
        done: list[Statement] = []
        for statement in statements:
            if isinstance(statement, For):
                done += self._loop(statement, place)
            else:
                done.append(self._branches(statement, place))
        return tuple(done)

    def _branches(self, statement: Statement, place: _Place) -> Statement:
        """An arm's loops are not minor merely because the other arm's are dear."""

        def arm(body: Statements) -> Statements:
            saved = place.runs * (cost.scalar_cost((statement,)) - cost.scalar_cost(body))
            return self.block(body, replace(place, total=place.total - saved))

        return with_nested(statement, arm)

    def _loop(self, loop: For, place: _Place) -> list[Statement]:
        width = self.target.width
        share = place.runs * cost.scalar_cost((loop,))
        is_minor = share < _MINOR * place.total and not loop.directives
        lanes = self._choose_lanes(loop)
        jam = self._jam(lanes) if lanes and not is_minor else 0
        if lanes:
            jammed = f", {jam} vectors jammed" if jam > 1 else ""
            self._remark(loop, f"vectorised: {width} lanes{jammed}")
            for inner in walk(loop.body):
                if isinstance(inner, For):
                    self._remark(inner, "it runs on the lanes of a loop around it")
        is_small = is_minor or (place.is_nested and is_innermost(loop))
        threads = self._choose_threads(loop, place, width * max(jam, 1) if lanes else 1, is_small)
        start, stop = loop.start, loop.stop
        if threads:
            start, stop = Affine.of(threads.start), Affine.of(threads.stop)

        def on_lanes(jam: int) -> list[Statement]:
            ranged = replace(pack_rows(loop, self.procedure.sizes), start=start, stop=stop)
            return vectorise(ranged, width, jam)

        if lanes:
            code = on_lanes(jam)
        else:
            spare = place.has_threads and not threads
            inside = _Place(place.total, place.runs * cost.trips(loop), spare, is_nested=True)
            code = [replace(loop, start=start, stop=stop, body=self.block(loop.body, inside))]
            if not is_minor and (test := self._for_short_rows(loop)):
                assert test.reg
                code = [test, If(test.reg, tuple(on_lanes(0)), tuple(code))]
        if not threads:
            return code
        assert isinstance(loop.stop, Affine)
        return reading_originals(Parallel(loop.start, loop.stop, threads, tuple(code), loop.span))

    def _choose_lanes(self, loop: For) -> _Lanes | None:
        lanes, demanded = self.lanes(loop), loop.directive("vectorize")
        if isinstance(lanes, str):
            if demanded:
                cause = f"cannot vectorise this loop: {lanes}"
                raise CompileError(f"{cause}; try the directive on an inner loop", demanded.span)
            why = lanes
        elif demanded:
            return lanes
        elif "vectorize" not in self.passes:
            why = "the pipeline has no vectorize"
        elif self.costs.on_vectors(loop) < self.costs.on_scalars(loop):
            return lanes
        elif is_innermost(loop):
            why = "it is short, or would mostly gather and scatter"
        else:
            why = "its inner loops make better use of the lanes"
        self._remark(loop, f"not vectorised: {why}")
        return None

    def _for_short_rows(self, loop: For) -> Let | None:
        """If the inner loops may prove too short for the lanes: a test of whether they are."""
        lanes = self.lanes(loop)
        inner = [each for each in walk(loop.body) if isinstance(each, For)]
        counts = dict.fromkeys(n for each in inner if (n := each.count) and n.constant is None)
        if isinstance(lanes, str) or "vectorize" not in self.passes or len(counts) != 1:
            return None
        (count,) = counts
        if not all(map(is_innermost, inner)) or count.mentions(changing(loop)):
            return None
        costs = _Costs(self, {**self.costs.guesses, count: cost.SHORT_TRIPS})
        if count == loop.count or costs.on_vectors(loop) >= costs.on_scalars(loop):
            return None
        self._remark(loop, f"vectorised after all if its inner loops have at most {_SHORT} steps")
        return Let(Reg("short", BOOL), "lte", "{0} <= {1}", (count, Affine.of(_SHORT)))

    def _choose_threads(
        self, loop: For, place: _Place, grain: int, is_small: bool
    ) -> Threads | None:
        demanded = loop.directive("parallel")
        plan: Threads | str = "it is marked sequential"
        if not loop.directive("sequential"):
            plan = plan_threads(loop, self.procedure, grain)
        if demanded and isinstance(plan, str):
            advice = "move the directive to a loop whose iterations are independent"
            raise CompileError(f"cannot run this loop on threads: {plan}; {advice}", demanded.span)
        if not (self.target.threaded and (demanded or "parallel" in self.passes)):
            plan = "threads are switched off"
        elif not place.has_threads:
            plan = "a loop around it has the threads"
        elif is_small and not demanded and isinstance(plan, Threads):
            plan = "it is too little of the work"
        if isinstance(plan, str):
            self._remark(loop, f"not threaded: {plan}")
            return None
        private = " (each thread sums into its own copy)" if plan.private_buffers else ""
        self._remark(loop, f"threaded{private}")
        return replace(plan, work=(Affine.of(2**60),)) if demanded else plan

    def _jam(self, lanes: _Lanes) -> int:
        loop = lanes.loop
        if (unroll := loop.directive("unroll")) and unroll.amount:
            return unroll.amount
        size = sum(1 for _ in walk(loop.body))
        count = loop.count.constant if loop.count else None
        if count is not None and count < 2 * self.target.width:
            return 0
        model = lanes.variation, self.target.width, self.costs.guesses
        if is_innermost(loop):
            most = 1 if cost.gathering(loop.body, *model) > _WORTH_JAMMING else 4
            return min(most, 4 if size <= 12 else 2 if size <= 40 else 1 if size <= 200 else 0)
        if cost.inner_arithmetic(loop, *model) < _WORTH_JAMMING:
            return 0
        innermost = (s for s in walk(loop.body) if isinstance(s, For) and is_innermost(s))
        sums = max(len({s.reg for s in walk(i.body) if isinstance(s, Assign)}) for i in innermost)
        most = 4 if sums <= _JAMMED_SUMS else 2
        return next((jam for jam in (most, 2) if jam * size <= _JAMMED_SIZE), 0)

    def _remark(self, loop: For, decision: str) -> None:
        if loop.obstacle != EDGE:
            self.decisions.setdefault(loop, []).append(decision)
