"""Finds inputs on which a function ends, without an error and with a finite result.

Note [Repair]
A random input seldom meets a real function's preconditions, but the way in which it fails says what
to change. "Index 6 is out of range for size 3" suggests making some axis of size 3 longer; a failed
assertion suggests the same of the numbers that it has just compared. Each suggestion is tried, and
is kept if the run then fails in a new way and no earlier in the code. Inputs that were valid are
kept too, and later ones are variations of them, so the hard work is done once.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ksc.calling.kernel import OverBudget
from ksc.lang.errors import ExecutionError
from ksc.lang.ir import Function
from ksc.testing import edits
from ksc.testing.engines import Engine, Trace
from ksc.testing.inputs import Input, Space
from ksc.testing.vectors import Leaves, floats

ENDLESS = "it does not end within the budget"
NOT_FINITE = "its value is not finite"

_NUMBERS = re.compile(r"(index|size)s? (-?\d+)(?:\D*?(-?\d+))?")
_MOST_FLOATS = 3000


@dataclass(frozen=True, slots=True)
class Run:
    """A function at an input. If that is not valid, `obstacle` says why, and `y` is empty."""

    input: Input
    x: Leaves
    y: Leaves
    trace: Trace
    obstacle: str | None

    @property
    def progress(self) -> tuple[int, int]:
        unmet = sum(not each.holds for each in self.trace.comparisons)
        return len(self.trace.places), -unmet if self._is_assertion else 0

    @property
    def symptom(self) -> object:
        """What a change must affect, if it is to be of any use."""
        if self._is_assertion:
            return self.obstacle, *self.trace.comparisons
        return self.obstacle, self.progress

    @property
    def _is_assertion(self) -> bool:
        return str(self.obstacle).endswith("assertion failed")


class Search:
    def __init__(self, function: Function, space: Space, engine: Engine) -> None:
        self.function, self.space, self.engine = function, space, engine
        self.valid: list[Run] = []
        self.obstacles: Counter[str] = Counter()
        self.longest = 0  # of the valid runs

    def run(self, x: Input, budget: int | None = None) -> Run:
        leaves, trace = self.space.leaves(x), Trace()
        try:
            y = self.engine.run(self.function, leaves, budget or self.engine.budget, trace)
        except OverBudget:
            return Run(x, leaves, (), trace, ENDLESS)
        except ExecutionError as error:
            return Run(x, leaves, (), trace, str(error))
        if not np.isfinite(floats(y)).all():
            return Run(x, leaves, (), trace, NOT_FINITE)
        self.longest = max(self.longest, trace.operations)
        return Run(x, leaves, y, trace, None)

    def next(self, *, wild: bool) -> Run | None:
        """Another valid input, if one turns up soon."""
        space, random = self.space, self.space.random
        is_late = self.engine.work > 2 * self.engine.allowance
        if not self.valid:
            found = self.repaired(space.fresh(), tries=400)
        elif (chance := random.random()) < 0.1 and not is_late:
            found = self.repaired(space.fresh(), tries=12)
        else:
            is_costly = self.longest > self.engine.allowance // 50
            bases = random.choices(self.valid, k=3 if is_costly else 1)
            base = min(bases, key=lambda run: run.trace.operations).input
            found = self.repaired(edits.varied(space, base, wild=wild, same_form=is_late), tries=12)
            if found.obstacle and chance < 0.6:  # the domain may be narrow
                found = self.repaired(space.nearby(base, random.choice([0.3, 0.01])), tries=0)
        if found.obstacle:
            self.obstacles[found.obstacle] += 1
            return None
        if floats(found.x).size and floats(found.y).size and not (wild and self.valid):
            self.valid.append(found)
        return found

    def repaired(self, x: Input, tries: int) -> Run:
        """See Note [Repair]."""
        best = self._try(x)
        seen, endless = {best.symptom}, 0
        while best.obstacle and tries > 0:
            for candidate in islice(self._candidates(best), tries):
                tries -= 1
                run = self._try(candidate)
                if (endless := endless + (run.obstacle is ENDLESS)) > (1 if self.valid else 8):
                    return run
                if not run.obstacle or (run.progress >= best.progress and run.symptom not in seen):
                    best = run
                    seen.add(run.symptom)
                    break
        return best

    def _try(self, x: Input) -> Run:
        """Endless runs are cut short, once it is known how long the others take."""
        x, most = self.space.confined(x), self.engine.budget
        if (
            not self.space.lengths
            and sum(len(s.values(x)) for s in self.space.floats) > _MOST_FLOATS
        ):
            return Run(x, (), (), Trace(), "the input is too large")
        return self.run(x, min(most, most // 20 + 8 * self.longest) if self.valid else most)

    def _candidates(self, run: Run) -> Iterator[Input]:
        suggested = list(islice(self._suggestions(run), 60))
        self.space.random.shuffle(suggested)
        yield from suggested
        x = run.input
        while True:
            x = edits.guessed(self.space, x, floats_only=run.obstacle is NOT_FINITE)
            yield x
            x = run.input if self.space.random.random() < 0.6 else x

    def _suggestions(self, run: Run) -> Iterator[Input]:
        space, x = self.space, run.input
        if run.obstacle is NOT_FINITE:
            return
        # Both engines word their errors alike, and C++ has no other way to tell.
        if (found := _NUMBERS.search(str(run.obstacle).rpartition(": ")[2])) and found[3]:
            a, b = int(found[2]), int(found[3])
            if found[1] == "index":
                yield from edits.in_range(space, x, a, b)
            else:
                yield from edits.equalised(space, x, a, b, [0])
                yield from edits.equalised(space, x, b, a, [0])
            return
        latest = list(dict.fromkeys(reversed(run.trace.comparisons)))
        for each in [each for each in latest if not each.holds][:3] or latest[:3]:
            for a, b in (each.left, each.right), (each.right, each.left):
                if isinstance(a, float):
                    yield from edits.crossed(space, x, float(a), float(b))
                elif isinstance(a, np.integer):
                    yield from edits.equalised(space, x, int(a), int(b), [0, 1, -1])
