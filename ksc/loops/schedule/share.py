"""Each loop's share of a procedure's work, which says how much code it deserves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ksc.loops import cost
from ksc.loops.edit import with_nested
from ksc.loops.ir import For, Statement, Statements

_MINOR = 0.03
_MINOR_NEST = 0.002  # a deeper nest may be no more work, as when its innermost loop has three steps


@dataclass(frozen=True, slots=True)
class Share:
    total: float  # the cost of the procedure, were it to come this way
    runs: float = 1  # how often it is expected to be reached
    is_nested: bool = False

    def within(self, loop: For) -> Share:
        return Share(self.total, self.runs * cost.trips(loop), is_nested=True)

    def is_minor(self, loop: For) -> bool:
        least = _MINOR if self.is_nested or loop.is_innermost else _MINOR_NEST
        return not loop.directives and self.runs * cost.scalar_cost((loop,)) < least * self.total


def outermost_loops(
    statements: Statements, share: Share, change: Callable[[For, Share], Sequence[Statement]]
) -> Statements:
    """Change the loops that lie in no other, each knowing its share."""

    def branch(statement: Statement) -> Statement:
        def arm(body: Statements) -> Statements:
            """Its loops are not minor merely because the other arm's are costly."""
            saved = share.runs * (cost.scalar_cost((statement,)) - cost.scalar_cost(body))
            return outermost_loops(body, replace(share, total=share.total - saved), change)

        return with_nested(statement, arm)

    done: list[Statement] = []
    for statement in statements:
        done += change(statement, share) if isinstance(statement, For) else [branch(statement)]
    return tuple(done)
