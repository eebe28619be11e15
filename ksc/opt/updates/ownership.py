"""Ownership analysis: which updates can write in place, and where an array must be copied first.

Note [Ownership]
A write *consumes* its array. That is safe if the array is *owned*, so that nothing else shares its
memory, and if nothing uses it afterwards. The demand for an owned array starts at each write and
travels backwards:

    the result of a branch       demands   the result of each arm
    the state of a loop          demands   its initial value, and the result of each step
    the result of a call         demands   the callee's result, in a variant of the callee
    a parameter                  demands   the argument of every call

It ends at an array that was just made. Where it cannot go on, the array is copied, and that is as
far outside loops and calls as it can be. Before it gives up, it tries two cheaper things: a later
read of the old array moves before the write, and a row that outlives the write is copied alone.

Each use that consumes an array gets it from a mark, `$move t` or `$copy t`. Both mean t, and the
builder erases them. So the analysis is made afresh for lowering, and for reverse mode.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial

from ksc.lang.ir import Body, Function
from ksc.lang.types import Type
from ksc.opt.facts import Facts
from ksc.opt.updates.marks import Owned, with_marks
from ksc.opt.updates.plan import Plan, Positions
from ksc.opt.updates.sharing import Policy, Sharing
from ksc.opt.updates.summaries import Summaries


class Ownership:
    def __init__(self, policy: Policy, facts: Facts) -> None:
        self.sharing = Sharing(policy)
        self.consumes: Summaries[tuple[Function, Positions], int] = Summaries(self._consumes)
        self._plan = partial(Plan, self.sharing, self.consumes, facts)

    def marked(
        self, body: Body, given: Positions, demanded: Positions, types: Sequence[Type]
    ) -> Owned:
        """The caller gives up some arguments, and demands some results, of these types."""
        return with_marks(body, self._plan(body, given, demanded, types))

    def _consumes(self, variant: tuple[Function, Positions]) -> Collection[int]:
        """The arguments that a function would overwrite, if these results are demanded of it."""
        function, demanded = variant
        body = self.sharing.policy.body_of(function)
        assert body is not None
        given = frozenset(range(len(body.params)))
        plan = self._plan(body, given, demanded, function.result_leaves)
        return [k for k, param in enumerate(body.params) if param in plan.demanded]
