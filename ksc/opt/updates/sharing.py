"""Which arrays may share memory, within a function and through its calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from ksc.lang.ir import (
    Binding,
    Body,
    Call,
    Function,
    Loop,
    Var,
)
from ksc.lang.prims import WRITES, Prim
from ksc.lang.types import BOG, scalar_of
from ksc.opt.updates.summaries import Summaries
from ksc.opt.uses import Use, Uses, holds_memory


@dataclass(frozen=True, slots=True)
class Policy:
    """`body_of` gives None for a function that is opaque.

    The zeros of a ragged array share its list of rows, which matters only if rows are replaced.
    An array that `is_kept` is never overwritten, and a loop that `is_rerun` overwrites no input.
    """

    body_of: Callable[[Function], Body | None]
    replaces_rows: bool
    keeps_new_arrays: bool = False
    is_rerun: Callable[[Loop], bool] = lambda loop: False


class Sharing:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.uses = cache(Uses)
        self.escapes: Summaries[Function, tuple[int, int]] = Summaries(self._escapes)

    def _escapes(self, function: Function) -> Iterator[tuple[int, int]]:
        """The pairs of an argument and a result that may share memory."""
        body = self.policy.body_of(function)
        assert body is not None
        for position, param in enumerate(body.params):
            shared = self.reach(body, [param])
            yield from ((position, k) for k, y in enumerate(body.block.results) if y in shared)

    def reach(self, body: Body, arrays: Iterable[Var]) -> set[Var]:
        """Some of a body's variables, and all that may share their memory."""
        uses, pending = self.uses(body), [var for var in arrays if holds_memory(var.type)]
        found = set(pending)
        while pending:
            for use in uses.of.get(pending.pop(), ()):
                if use.binding or use.block is not body.block:
                    new = [var for var in self.aliases(uses, use) if var not in found]
                    found.update(new)
                    pending += new
        return found

    def aliases(self, uses: Uses, use: Use) -> list[Var]:
        """Leaves out a later version, which has the array's memory only once the array is dead."""
        match use.binding:
            case Binding(_, Call(prim)) if prim in WRITES and scalar_of(use.atom.type) is not BOG:
                return []
            case Binding() if takes_shape(use) and not self.policy.replaces_rows:
                return []
            case Binding(outs, Call() as call) if self.policy.body_of(call.function):
                pairs = sorted(self.escapes[call.function])
                return [outs[result] for arg, result in pairs if arg == use.position]
        return uses.aliases(use)


def takes_shape(use: Use) -> bool:
    match use.binding and use.binding.op, use.position:
        case (Call(Prim.ZERO), 1) | (Call(Prim.ONEHOT), 0):
            return True
    return False
