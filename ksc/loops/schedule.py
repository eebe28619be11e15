"""Choose, for each loop nest, the loop that gets the lanes and the loop that gets the threads."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache

from ksc.lang.errors import CompileError
from ksc.loops import cost
from ksc.loops.affine import Affine
from ksc.loops.bounds import remove_checks
from ksc.loops.interior import EDGE, split_interiors
from ksc.loops.ir import (
    Assign,
    For,
    If,
    Parallel,
    Procedure,
    Statement,
    Statements,
    is_innermost,
    walk,
    with_nested,
)
from ksc.loops.pack import pack_rows
from ksc.loops.registers import drop_unread, promote
from ksc.loops.threads import plan_threads
from ksc.loops.varying import Variation, variation
from ksc.loops.vectorise import vectorise
from ksc.loops.verifier import verify
from ksc.opt.facts import Facts

_MINOR = 0.03  # a loop with less than this share of the work gets the smallest code
_JAMMED_SIZE = 1200  # the most statements that jamming may make of one loop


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
        apply("interiors", split_interiors(procedure.body))
        apply("bounds", remove_checks(procedure.body))
        apply("registers", promote(drop_unread(procedure.body)))
        yield ("bounds",)
    scheduler = _Scheduler(procedure, passes, target, facts)
    apply(
        "scheduling", drop_unread(scheduler.block(procedure.body, 1.0, threads=True, nested=False))
    )
    for loop, decisions in scheduler.decisions.items():
        facts.remark(loop.span, f"a loop: {'; '.join(decisions)}")
    yield tuple(name for name in ("vectorize", "parallel") if name in passes)


@dataclass(frozen=True, slots=True)
class _Lanes:
    loop: For  # with its rows packed
    variation: Variation
    cost: float


class _Scheduler:
    def __init__(
        self, procedure: Procedure, passes: Collection[str], target: Target, facts: Facts
    ) -> None:
        self.procedure, self.passes, self.target, self.facts = procedure, passes, target, facts
        self.lanes, self.looped = cache(self._lanes), cache(self._looped)
        self.decisions: dict[For, list[str]] = {}
        self.total = cost.scalar_cost(procedure.body)

    def _lanes(self, loop: For) -> _Lanes | str:
        """The loop as a vectorised one, or why it cannot be."""
        if loop.directive("sequential"):
            return "it is marked sequential"
        if isinstance(found := variation(loop), str):
            return found
        for inner in walk(loop.body):
            if (
                isinstance(inner, For)
                and inner.directive("vectorize")
                and not loop.directive("vectorize")
            ):
                return "an inner loop is marked vectorize"
        packed = pack_rows(loop, self.procedure.sizes)
        found = found if packed is loop else variation(packed)
        assert isinstance(found, Variation)
        width = self.target.width
        sums = sum(isinstance(s, Assign) and s.reg not in found.local for s in walk(loop.body))
        vectors = -(-cost.trips(loop) // width)
        total = vectors * (2 + cost.vector_cost(packed.body, found, width)) + 8 + 10 * sums
        return _Lanes(packed, found, total)

    def _looped(self, loop: For) -> float:
        """The cost of the loop on scalars, with the best schedule for what is in it."""
        return cost.trips(loop) * (1 + self._best(loop.body))

    def _best(self, statements: Statements) -> float:
        total = 0.0
        for statement in statements:
            total += cost.own_cost(statement)
            match statement:
                case For():
                    lanes = self.lanes(statement)
                    total += min(
                        self.looped(statement), lanes.cost if isinstance(lanes, _Lanes) else 1e300
                    )
                case If(_, then, otherwise):
                    total += max(self._best(then), self._best(otherwise))
        return total

    def block(
        self, statements: Statements, runs: float, *, threads: bool, nested: bool
    ) -> Statements:
        """`runs` is how often the block is expected to run; `threads`, whether any are to spare."""
        done: list[Statement] = []
        for statement in statements:
            if isinstance(statement, For):
                done += self._loop(statement, runs, threads=threads, nested=nested)
            else:
                done.append(
                    with_nested(
                        statement, lambda s: self.block(s, runs, threads=threads, nested=nested)
                    )
                )
        return tuple(done)

    def _loop(self, loop: For, runs: float, *, threads: bool, nested: bool) -> list[Statement]:
        width = self.target.width
        is_minor = runs * cost.scalar_cost((loop,)) < _MINOR * self.total
        lanes = self._choose_lanes(loop)
        jam = self._jam(lanes, is_minor=is_minor) if lanes else 0
        if lanes:
            self._remark(
                loop, f"vectorised: {width} lanes" + (f", {jam} vectors jammed" if jam > 1 else "")
            )
            for inner in walk(loop.body):
                if isinstance(inner, For):
                    self._remark(inner, "it runs on the lanes of a loop around it")

        plan = plan_threads(loop, self.procedure, width * max(jam, 1) if lanes else 1)
        demanded = loop.directive("parallel")
        if loop.directive("sequential"):
            plan = "it is marked sequential"
        if demanded and isinstance(plan, str):
            raise CompileError(
                f"cannot run this loop on threads: {plan}; move the directive to a loop whose iterations are independent",
                demanded.span,
            )
        if not (self.target.threaded and (demanded or "parallel" in self.passes)):
            plan = "threads are switched off"
        elif not threads:
            plan = "a loop around it has the threads"
        elif (
            not demanded
            and not isinstance(plan, str)
            and (is_minor or (nested and is_innermost(loop)))
        ):
            plan = "it is too little of the work"

        def body(ranged: For) -> list[Statement]:
            if lanes:
                return vectorise(
                    replace(lanes.loop, start=ranged.start, stop=ranged.stop),
                    lanes.variation,
                    width,
                    jam,
                )
            spare = threads and isinstance(plan, str)
            inner = self.block(loop.body, runs * cost.trips(loop), threads=spare, nested=True)
            return [replace(ranged, body=inner)]

        if isinstance(plan, str):
            self._remark(loop, f"not threaded: {plan}")
            return body(loop)
        self._remark(
            loop,
            "threaded" + (" (each thread sums into its own copy)" if plan.private_buffers else ""),
        )
        assert isinstance(loop.stop, Affine)
        if demanded:
            plan = replace(plan, work=(Affine.of(2**60),))
        part = replace(loop, start=Affine.of(plan.start), stop=Affine.of(plan.stop))
        return [Parallel(loop.start, loop.stop, plan, tuple(body(part)), loop.span)]

    def _choose_lanes(self, loop: For) -> _Lanes | None:
        lanes, demanded = self.lanes(loop), loop.directive("vectorize")
        if isinstance(lanes, str):
            if demanded:
                raise CompileError(
                    f"cannot vectorise this loop: {lanes}; try the directive on an inner loop",
                    demanded.span,
                )
            self._remark(loop, f"not vectorised: {lanes}")
        elif demanded or ("vectorize" in self.passes and lanes.cost < self.looped(loop)):
            return lanes
        elif "vectorize" not in self.passes:
            self._remark(loop, "not vectorised: the pipeline has no vectorize")
        else:
            why = (
                "it would mostly gather and scatter"
                if is_innermost(loop)
                else "its inner loops make better use of the lanes"
            )
            self._remark(loop, f"not vectorised: {why}")
        return None

    def _jam(self, lanes: _Lanes, *, is_minor: bool) -> int:
        loop = lanes.loop
        if (unroll := loop.directive("unroll")) and unroll.amount:
            return unroll.amount
        size = sum(1 for _ in walk(loop.body))
        count = loop.count.constant if loop.count else None
        if is_minor or (count is not None and count < 2 * self.target.width):
            return 0
        if is_innermost(loop):
            return 4 if size <= 12 else 2 if size <= 40 else 1 if size <= 200 else 0
        return next(
            (jam for jam in (int(os.environ.get("JAM", 4)), 2) if jam * size <= _JAMMED_SIZE), 0
        )

    def _remark(self, loop: For, decision: str) -> None:
        if loop.obstacle != EDGE:
            self.decisions.setdefault(loop, []).append(decision)
