"""Estimate a loop's work as a polynomial in sizes, which tells a call whether threads will pay."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ksc.loops import cost
from ksc.loops.affine import ZERO, Affine
from ksc.loops.ir import For, If, Let, Load, Product, Statements, Store, Work

_UNKNOWN_TRIPS = Affine.of(8)
_PRODUCT_TERM = 0.5  # in the cycles of scalar code, which lanes make several times shorter


@dataclass(frozen=True, slots=True)
class _Nest:
    """Some loops, each within the last, and the cycles for a step that is in no others."""

    loops: tuple[For, ...]
    cycles: float

    @property
    def guess(self) -> float:
        return self.cycles * math.prod(map(cost.trips, self.loops))


class Estimate:
    def __init__(self, loop: For) -> None:
        self.loop, self.nests = loop, list(_nests(loop.body, (loop,)))
        self.lets = {each.reg: each for each in loop.inside if isinstance(each, Let) and each.reg}

    def work(self) -> Work:
        terms: dict[tuple[Affine, ...], float] = defaultdict(float)
        for nest in self.nests:
            terms[tuple(count for count, _ in self._counts(nest))] += nest.cycles
        return tuple((*counts, Affine.of(math.ceil(cycles))) for counts, cycles in terms.items())

    def ends(self) -> tuple[Affine, ...]:
        """If a count in its costliest nest follows its index, what that is at either end."""
        costliest = max(self.nests, key=lambda nest: nest.guess)
        return next((ends for _, ends in self._counts(costliest) if ends), ())

    def _counts(self, nest: _Nest) -> Iterator[tuple[Affine, tuple[Affine, ...]]]:
        for depth, each in enumerate(nest.loops):
            count = self._unclamped(each.count or _UNKNOWN_TRIPS)
            ends: tuple[Affine, ...] = ()
            for outer in reversed(nest.loops[:depth]):
                if count.mentions((outer.index,)):
                    edges = map(self._unclamped, (outer.start, outer.start + (outer.count or ZERO)))
                    both = tuple(count.substitute({outer.index: edge}) for edge in edges)
                    ends = both if outer is self.loop and all(map(self._is_known, both)) else ()
                    count = both[count.stride(outer.index).offset >= 0]  # the longer, most likely
            yield count if self._is_known(count) else _UNKNOWN_TRIPS, ends

    def _unclamped(self, value: Affine) -> Affine:
        return cost.unclamped(value, self.lets, self.loop.changing)

    def _is_known(self, value: Affine) -> bool:
        return value.is_canonical() and not value.mentions(self.loop.changing)


def _nests(statements: Statements, around: tuple[For, ...]) -> Iterator[_Nest]:
    """Only the longer arm of a branch counts."""
    # A loop along one array gains nothing on its accesses, since the data must change cores.
    free = (Product, Load, Store) if around[0].is_innermost else Product
    straight = (each for each in statements if not isinstance(each, free))
    yield _Nest(around, max(cost.ROUND, sum(map(cost.own_cost, straight))))
    for statement in statements:
        match statement:
            case For(body=body):
                yield from _nests(body, (*around, statement))
            case Product(loops):
                yield _Nest((*around, *loops), _PRODUCT_TERM)
            case If(_, then, otherwise):
                arms = list(_nests(then, around)), list(_nests(otherwise, around))
                yield from max(arms, key=lambda arm: sum(nest.guess for nest in arm))
