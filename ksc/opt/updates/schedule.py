"""The order of a block's bindings, when some must come before others that they now follow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ksc.lang.ir import Binding, Block, Call, reads
from ksc.lang.prims import Prim
from ksc.opt.facts import Facts


class Schedule:
    """A binding that moves up takes along what it reads, and the assertions that it would pass."""

    def __init__(self, block: Block, facts: Facts) -> None:
        self._block, self._facts = block, facts
        self._position = {binding: k for k, binding in enumerate(block.bindings)}
        self._maker = {out: binding for binding in block.bindings for out in binding.outs}
        self._earlier: dict[Binding, list[Binding]] = defaultdict(list)
        self._settled = len(block.bindings)  # so many bindings at the start stay where they are
        self._last_effect: dict[Binding, Binding] | None = None

    def put_before(self, first: Binding, second: Binding, *, may_move: bool) -> bool:
        """Have one binding precede another, if it can."""
        start, end = self._position[second], self._position[first]
        if end > start and not may_move:
            return False
        if end >= min(start, self._settled) and not self._can_precede(first, second):
            return False
        if end > start:
            self._settled = min(self._settled, start)
        self._earlier[second].append(first)
        return True

    def before(self, binding: Binding) -> list[Binding]:
        """Those that were put before it."""
        return self._earlier[binding]

    def _can_precede(self, first: Binding, second: Binding) -> bool:
        limit = self._position[second]
        pending, seen = [first], {first}
        while pending:
            binding = pending.pop()
            is_late = self._position[binding] > limit
            if binding is second or (is_late and self._facts.prints(binding)):
                return False
            for other in self._needs(binding):
                if other not in seen and self._position[other] >= min(limit, self._settled):
                    seen.add(other)
                    pending.append(other)
        return True

    def _needs(self, binding: Binding) -> Iterator[Binding]:
        yield from (self._maker[var] for var in reads(binding.op) if var in self._maker)
        yield from self._earlier[binding]
        if effect := self._effect_before(binding):
            yield effect

    def _effect_before(self, binding: Binding) -> Binding | None:
        if self._last_effect is None:
            self._last_effect, last = {}, None
            for each in self._block.bindings:
                self._last_effect |= {each: last} if last else {}
                is_assertion = isinstance(each.op, Call) and each.op.prim is Prim.REQUIRE
                last = each if is_assertion or self._facts.prints(each) else last
        return self._last_effect.get(binding)

    def bindings(self) -> list[Binding]:
        if self._settled == len(self._block.bindings):
            return list(self._block.bindings)
        done = dict.fromkeys(self._block.bindings[: self._settled])

        def place(binding: Binding) -> None:
            for other in self._needs(binding):
                if other not in done:
                    place(other)
            done[binding] = None

        for binding in self._block.bindings[self._settled :]:
            if binding not in done:
                place(binding)
        return list(done)
