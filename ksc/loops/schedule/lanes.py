"""Mark, in each loop nest, the loop that gets the lanes. Any may; the outer one usually wins."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from ksc.lang.errors import CompileError
from ksc.lang.prims import Prim
from ksc.loops import cost
from ksc.loops.affine import Affine
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, Obstacle, Reason
from ksc.loops.divergence import Divergence, divergence, divergence_of_marked
from ksc.loops.edit import Code, with_nested
from ksc.loops.explain import in_words
from ksc.loops.ir import Assign, For, If, Let, Statement, Statements, Store, Vectors
from ksc.loops.schedule.share import Share, outermost_loops
from ksc.loops.vector.pack import packed

_JAMMED_SIZE = 1200  # the most statements that jamming may make of one loop
_JAMMED_SUMS = 6  # four vectors for each of more would not fit in registers
_WORTH_JAMMING = 0.25  # a share of a loop's cost. More vectors hide latency, but not gathers
_LIGHT_BLOCK = 20  # the cost of its operations
_SHORT = 16, 8, 4  # the longest inner loops for which a nest may have a second version


def choose_lanes(body: Statements, context: Context) -> Statements:
    scheduler = _Scheduler(body, context)
    return outermost_loops(body, Share(cost.scalar_cost(body)), scheduler.schedule)


class _Scheduler:
    def __init__(self, body: Statements, context: Context) -> None:
        self.context, self.dependences = context, Dependences(body)
        self.is_enabled, self.is_eager = "vectorize" in context.passes, context.target.eager
        self.candidate = cache(self._candidate)
        self.costs = _Costs(self, cost.data_dependent_counts(body))

    def _candidate(self, loop: For) -> tuple[For, Divergence] | Obstacle:
        """The loop as it would run on lanes, or why it cannot."""
        if loop.is_boundary or loop.directive("sequential"):
            return Obstacle(Reason.BOUNDARY if loop.is_boundary else Reason.MARKED_SEQUENTIAL)
        found = self.dependences.of(loop).obstacle or divergence(loop)
        if isinstance(found, Obstacle):
            return found
        inner = (each for each in loop.inside if isinstance(each, For))
        if not loop.directive("vectorize") and any(each.directive("vectorize") for each in inner):
            return Obstacle(Reason.INNER_MARKED)
        final = packed(loop, self.dependences) if "pack" in self.context.passes else loop
        return final, found if final is loop else divergence_of_marked(final)

    def schedule(self, loop: For, share: Share) -> list[Statement]:
        """Where the best loop for the lanes depends on sizes, a test chooses between two nests."""
        is_minor, within = not self.is_eager and share.is_minor(loop), share.within(loop)

        def scalar() -> For:
            return with_nested(loop, lambda body: outermost_loops(body, within, self.schedule))

        if self._gets_lanes(loop):
            if loop.is_block:
                return [self._marked(loop, _jam_of_block(loop))]
            marked = self._marked(loop, 0 if is_minor else self._jam(loop))
            if is_minor or not (loop.count and (count := _sliding_count(loop))):
                return [marked]
            self.context.remark(loop, "not vectorised after all if its window is the longer")
            return _if_at_most(count, loop.count, marked, scalar())
        plain = scalar()
        if is_minor or not (short := self._short_count(loop)):
            return [plain]
        count, most = short
        remark = f"vectorised after all if its inner loops have at most {most} steps"
        self.context.remark(loop, remark)
        return _if_at_most(count, Affine.of(most), replace(loop, vectors=Vectors()), plain)

    def _marked(self, loop: For, jam: int) -> For:
        """With a `jam` of 0 there is only the masked loop, which is half the code."""
        jammed = f", {jam} vectors jammed" if jam > 1 else ""
        self.context.remark(loop, f"vectorised: {self.context.target.width} lanes{jammed}")
        for inner in loop.inside:
            if isinstance(inner, For):
                self.context.remark(inner, "it runs on the lanes of a loop around it")
        return replace(loop, vectors=Vectors(jam, masked=loop.is_block) if jam else Vectors())

    def _gets_lanes(self, loop: For) -> bool:
        demanded = loop.directive("vectorize")
        if isinstance(obstacle := self.candidate(loop), Obstacle):
            why = in_words(obstacle)
            if demanded:
                cause = f"cannot vectorise this loop: {why}; try the directive on an inner loop"
                raise CompileError(cause, demanded.span)
        elif not (demanded or self.is_enabled):
            why = "the pipeline has no vectorize"
        elif demanded or self.is_eager or self.costs.on_vectors(loop) < self.costs.on_scalars(loop):
            return True
        elif loop.is_innermost:
            why = "it is short, or would mostly gather and scatter"
        else:
            why = "its inner loops make better use of the lanes"
        self.context.remark(loop, f"not vectorised: {why}")
        return False

    def _short_count(self, loop: For) -> tuple[Affine, int] | None:
        """The count of the inner loops, and the most for which the lanes are better out here."""
        if not self.is_enabled or isinstance(self.candidate(loop), Obstacle):
            return None
        inner = [each for each in loop.inside if isinstance(each, For)]
        counts = dict.fromkeys(n for each in inner if (n := each.count) and n.constant is None)
        if len(counts) != 1 or not all(each.is_innermost for each in inner):
            return None
        (count,) = counts
        if count.mentions(loop.changing) or count == loop.count:
            return None
        for most in _SHORT:
            typical = most * 3 // 4  # of the counts that the next limit would leave out
            costs = _Costs(self, {**self.costs.guesses, count: typical})
            if costs.on_vectors(loop) < costs.on_scalars(loop):
                return count, most
        return None

    def _jam(self, loop: For) -> int:
        """How many vectors to run together."""
        if (unroll := loop.directive("unroll")) and unroll.amount:
            return unroll.amount
        count = loop.count.constant if loop.count else None
        model = self.costs.model(loop)
        if model is None or (count is not None and count < 2 * self.context.target.width):
            return 0
        inside = model.loop.inside
        if loop.is_innermost:
            most = 1 if model.gathering(loop.body) > _WORTH_JAMMING else 4
            size = len(inside)
            return min(most, 4 if size <= 12 else 2 if size <= 40 else 1 if size <= 200 else 0)
        if not self.is_eager and model.inner_arithmetic() < _WORTH_JAMMING:
            return 0
        innermost = (each for each in inside if isinstance(each, For) and each.is_innermost)
        sums = max(len({s.reg for s in i.inside if isinstance(s, Assign)}) for i in innermost)
        most = 4 if sums <= _JAMMED_SUMS and not self.is_eager else 2
        return next((jam for jam in (most, 2) if jam * len(inside) <= _JAMMED_SIZE), 0)


def _if_at_most(count: Affine, most: Affine, then: For, otherwise: For) -> list[Statement]:
    code = Code()
    test = code.test(Prim.LTE, count, most)
    return [*code, If(test, (then,), (otherwise,))]


def _sliding_count(loop: For) -> Affine | None:
    """That of an inner loop j which adds to b[i + j]. Each vector then waits for the one before.

    One of the two loops is over a window, and the other is far longer. That one needs the lanes.
    """
    for inner in () if loop.directives else loop.inside:
        if isinstance(inner, For) and inner.is_innermost and (count := inner.count):
            stores = (each.index for each in inner.body if isinstance(each, Store))
            indices = loop.index, inner.index
            slides = any(all(x.stride(i).constant in (1, -1) for i in indices) for x in stores)
            if slides and count.constant is None and not count.mentions(loop.changing):
                return count
    return None


def _jam_of_block(loop: For) -> int:
    """Where there is little work, more vectors share the inner loops and the sums across lanes."""
    if loop.is_innermost:
        return 1
    work = sum(each.op.cost for each in loop.inside if isinstance(each, Let))
    return 4 if work < _LIGHT_BLOCK else 2 if work < 4 * _LIGHT_BLOCK else 1


class _Costs:
    """What loops would cost under some guesses at their counts."""

    def __init__(self, scheduler: _Scheduler, guesses: cost.Guesses) -> None:
        self.candidate, self.width = scheduler.candidate, scheduler.context.target.width
        self.guesses = guesses
        self.on_vectors, self.on_scalars = cache(self._on_vectors), cache(self._on_scalars)

    def model(self, loop: For) -> cost.OnLanes | None:
        if isinstance(found := self.candidate(loop), Obstacle):
            return None
        guesses = dict(self.guesses)
        for statement in found[0].body:  # a packed row is as long as its loops, or else its buffer
            match statement:
                case Let(reg, op, (Affine() as count, _)) if reg and op.prim is Prim.MIN:
                    guesses.setdefault(Affine.of(reg), cost.expected(count, guesses))
        return cost.OnLanes(*found, self.width, guesses)

    def _on_vectors(self, loop: For) -> float:
        model = self.model(loop)
        return model.whole() if model else float("inf")

    def _on_scalars(self, loop: For) -> float:
        """With the best schedule for what is in it."""
        return cost.trips(loop, self.guesses) * (cost.ROUND + self._best(loop.body))

    def _best(self, statements: Statements) -> float:
        total = 0.0
        for statement in statements:
            total += cost.own_cost(statement)
            if isinstance(statement, For):
                total += min(self.on_scalars(statement), self.on_vectors(statement))
            elif isinstance(statement, If):
                total += max(self._best(statement.then), self._best(statement.otherwise))
        return total
