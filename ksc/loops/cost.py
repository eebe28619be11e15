"""The cost model: rough cycles for statements, run on scalars or on vectors."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from ksc.lang.prims import Prim
from ksc.loops import ops
from ksc.loops.affine import Affine, Reg
from ksc.loops.divergence import Divergence
from ksc.loops.ir import (
    Alloc,
    Assign,
    For,
    If,
    Invoke,
    Let,
    Load,
    Product,
    Statement,
    Statements,
    Store,
    nested,
    walk,
)

# Code is compiled once for all sizes, so these are guesses.
_USUAL_TRIPS = 32
_DATA_TRIPS = 12  # where the count comes from the data, as in a row of a sparse matrix

ROUND = 0.7  # of a loop
_CHEAP = 0.4  # a processor does several such things at once
_CHEAP_VECTOR = 0.6
_LOOP_START = 2
_VECTOR_START = 4
_LAST_SUM = 6
_SUM_ACROSS = 1.5  # jammed vectors share it
_CALL = 100
_PRODUCT_TERM = 0.1
_STRIDED, _GATHERED = 1.0, 2.0  # for each lane of a load
_STORED = 1.5  # what a store costs, as a multiple of that

_CLAMPS = Prim.MIN, Prim.MAX, Prim.SELECT


Guesses: TypeAlias = Mapping[Affine, int]  # for the counts that are not of the usual size


def data_dependent_counts(body: Statements) -> Guesses:
    from_data: set[Reg] = set()
    counts = []
    for statement in walk(body):
        match statement:
            case Load(reg) | Let(Reg() as reg, ops.ROW):
                from_data.add(reg)
            case Let(Reg() as reg) if not from_data.isdisjoint(statement.reads):
                from_data.add(reg)
            case For(count=Affine() as count) if count.mentions(from_data):
                counts.append(count)
    return dict.fromkeys(counts, _DATA_TRIPS)


def expected(count: Affine, guesses: Guesses | None = None) -> int:
    if count.constant is not None:
        return max(count.constant, 0)
    if guesses and count in guesses:
        return guesses[count]
    return _USUAL_TRIPS // 2 if count.has_index else int(_USUAL_TRIPS**count.degree)


def trips(loop: For, guesses: Guesses | None = None) -> int:
    if loop.is_boundary or loop.is_strips:
        return (
            1 if loop.is_boundary else 2
        )  # a strip's own count has an index, so is taken for half
    return _USUAL_TRIPS if loop.count is None else expected(loop.count, guesses)


def unclamped(value: Affine, lets: Mapping[Reg, Let], moving: Collection[Reg]) -> Affine:
    """What a bound is where no strip or slice is cut short, from some `lets` that it may read."""

    def source(let: Let) -> Affine | None:
        args = [x for x in let.args if isinstance(x, Affine)]
        if not (args and (let.op is ops.COPY or let.op.prim in _CLAMPS)):
            return None
        best = max(args, key=lambda x: (x.mentions(moving), x.constant is None))
        return unclamped(best, lets, moving)

    found = {reg: source(lets[reg]) for reg in value.regs() if reg in lets}
    return value.substitute({reg: x for reg, x in found.items() if x})


def own_cost(statement: Statement) -> float:
    """On scalars, leaving out nested statements."""
    if isinstance(statement, Let):
        return _CHEAP if statement.op.cost == 1 else statement.op.cost
    match statement:
        case Invoke():
            return _CALL
        case Alloc() | For():
            return _LOOP_START
        case Product(loops):
            return _CALL + _PRODUCT_TERM * math.prod(map(trips, loops))
    return _CHEAP


def scalar_cost(statements: Statements) -> float:
    total = 0.0
    for statement in statements:
        total += own_cost(statement)
        if isinstance(statement, For):
            total += trips(statement) * (ROUND + scalar_cost(statement.body))
        elif isinstance(statement, If):
            total += max(scalar_cost(statement.then), scalar_cost(statement.otherwise))
    return total


@dataclass(frozen=True, slots=True)
class OnLanes:
    """The costs of a loop, were it to run on vectors."""

    loop: For
    divergence: Divergence
    width: int
    guesses: Guesses

    def whole(self) -> float:
        """With the sums across lanes that end it."""
        sums = {s.reg for s in self.loop.inside if isinstance(s, Assign)} - self.loop.local
        vectors = -(-trips(self.loop, self.guesses) // self.width)
        each = ROUND + self._cost(self.loop.body, self.width)
        return vectors * each + _VECTOR_START + _LAST_SUM * len(sums)

    def gathering(self, statements: Statements) -> float:
        """The share of some statements' cost that goes on one lane after another."""
        whole, rest = self._cost(statements, self.width), self._cost(statements, 0)
        return 1 - rest / whole if whole else 0

    def inner_arithmetic(self) -> float:
        """The share of the cost that goes on innermost loops, but for those that only gather."""

        def within(statements: Statements) -> float:
            total = 0.0
            for each in statements:
                if not (isinstance(each, For) and each.is_innermost):
                    runs = trips(each, self.guesses) if isinstance(each, For) else 1
                    total += runs * sum(map(within, nested(each)))
                elif self.gathering((each,)) < 0.5:
                    total += self._cost((each,), self.width)
            return total

        return within(self.loop.body) / self._cost(self.loop.body, self.width)

    def _cost(self, statements: Statements, width: int) -> float:
        """For one whole vector of iterations."""
        total = 0.0
        for statement in statements:
            cost, varies = own_cost(statement), self.divergence.affects(statement)
            cost = max(cost, _CHEAP_VECTOR) if varies and cost else cost
            match statement:
                case Let(_, ops.Edef(is_masked=True)):
                    pass
                case Let(_, op) if varies and not op.lanewise:
                    cost = (cost + 2) * width
                case Load() | Store():
                    cost = self._access(statement, cost, width)
                case For(body=body):
                    cost += trips(statement, self.guesses) * (ROUND + self._cost(body, width))
                case If(_, then, otherwise):
                    arms = self._cost(then, width), self._cost(otherwise, width)
                    cost += sum(arms) if varies else max(arms)
            total += cost
        return total

    def _access(self, access: Load | Store, plain: float, width: int) -> float:
        stride, is_store = self.divergence.stride(access.index), isinstance(access, Store)
        step = None if stride is None else stride.constant
        if step == 0:
            return (
                _SUM_ACROSS if is_store and access.buffer not in self.divergence.private else plain
            )
        if step in (1, -1) and access.buffer not in self.divergence.varying:
            return plain if step == 1 else plain + _CHEAP_VECTOR
        return width * (_GATHERED if stride is None else _STRIDED) * (_STORED if is_store else 1)
