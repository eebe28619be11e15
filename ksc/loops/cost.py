"""The cost model: rough cycles for statements, run on scalars or on vectors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

from ksc.loops.affine import Affine, Reg
from ksc.loops.interior import EDGE
from ksc.loops.ir import (
    Alloc,
    Assign,
    For,
    If,
    Invoke,
    Let,
    Load,
    Statement,
    Statements,
    Store,
    defined,
    inputs,
    is_innermost,
    nested,
    regs_of,
    walk,
)
from ksc.loops.varying import Variation

# Code is compiled once for all sizes, so these are guesses.
_USUAL_TRIPS = 32
_DATA_TRIPS = 12  # where the count comes from the data, as in a row of a sparse matrix
SHORT_TRIPS = 3  # as for a point in space

ROUND = 0.7  # of a loop
_CHEAP = 0.4  # a processor does several such things at once
_CHEAP_VECTOR = 0.6
_LOOP_START = 2
_VECTOR_START = 4
_LAST_SUM = 6
_SUM_ACROSS = 1.5  # jammed vectors share it
_CALL = 100
_STRIDED, _GATHERED = 1.0, 2.0  # for each lane of a load
_STORED = 1.5  # what a store costs, as a multiple of that


Guesses: TypeAlias = Mapping[Affine, int]  # for the counts that are not of the usual size


def data_dependent_counts(body: Statements) -> Guesses:
    from_data: set[Reg] = set()
    for statement in walk(body):
        is_read = isinstance(statement, Load) or (
            isinstance(statement, Let) and statement.name == "row"
        )
        if is_read or (
            isinstance(statement, Let) and not from_data.isdisjoint(regs_of(statement.args))
        ):
            from_data.update(defined(statement))
    counts = (each.count for each in walk(body) if isinstance(each, For))
    return {count: _DATA_TRIPS for count in counts if count and count.mentions(from_data)}


def trips(loop: For, guesses: Guesses | None = None) -> int:
    count = loop.count
    if loop.obstacle == EDGE:
        return 1
    if count is None:
        return _USUAL_TRIPS
    if count.constant is not None:
        return max(count.constant, 0)
    if guesses and count in guesses:
        return guesses[count]
    return _USUAL_TRIPS // 2 if count.has_index else _USUAL_TRIPS


def own_cost(statement: Statement) -> float:
    """On scalars, leaving out nested statements."""
    match statement:
        case Let(cost=cost) if cost != 1:
            return cost
        case Invoke():
            return _CALL
        case Alloc() | For():
            return _LOOP_START
    return _CHEAP


def scalar_cost(statements: Statements) -> float:
    total = 0.0
    for statement in statements:
        total += own_cost(statement)
        match statement:
            case For(body=body):
                total += trips(statement) * (ROUND + scalar_cost(body))
            case If(_, then, otherwise):
                total += max(scalar_cost(then), scalar_cost(otherwise))
    return total


def vector_cost(
    statements: Statements, variation: Variation, width: int, guesses: Guesses
) -> float:
    """For one whole vector of iterations."""
    total = 0.0
    for statement in statements:
        cost, varies = own_cost(statement), variation.varies(*inputs(statement))
        cost = max(cost, _CHEAP_VECTOR) if varies and cost else cost
        match statement:
            case Let(simd=False) if varies:
                cost = (cost + 2) * width
            case Load(_, buffer, index) | Store(buffer, index):
                stride = variation.stride(index)
                step = None if stride is None else stride.constant
                if step == 0 and isinstance(statement, Store) and buffer not in variation.local:
                    cost = _SUM_ACROSS
                elif step != 0 and (step != 1 or buffer in variation.regs):
                    cost = width * (_GATHERED if stride is None else _STRIDED)
                    cost *= _STORED if isinstance(statement, Store) else 1
            case For(body=body):
                inner = vector_cost(body, variation, width, guesses)
                cost += trips(statement, guesses) * (ROUND + inner)
            case If(_, then, otherwise):
                arms = [vector_cost(arm, variation, width, guesses) for arm in (then, otherwise)]
                cost += sum(arms) if varies else max(arms)
        total += cost
    return total


def vectorised_cost(loop: For, variation: Variation, width: int, guesses: Guesses) -> float:
    """For the whole loop, with the sums across lanes that end it."""
    sums = {s.reg for s in walk(loop.body) if isinstance(s, Assign)} - variation.local
    vectors = -(-trips(loop, guesses) // width)
    each = ROUND + vector_cost(loop.body, variation, width, guesses)
    return vectors * each + _VECTOR_START + _LAST_SUM * len(sums)


def gathering(statements: Statements, variation: Variation, width: int, guesses: Guesses) -> float:
    """The share of a vector's cost that goes on one lane after another."""
    whole, rest = (vector_cost(statements, variation, n, guesses) for n in (width, 0))
    return 1 - rest / whole if whole else 0


def inner_arithmetic(loop: For, variation: Variation, width: int, guesses: Guesses) -> float:
    """The share of a vector's cost that goes on innermost loops, but for those that only gather."""

    def within(statements: Statements) -> float:
        total = 0.0
        for each in statements:
            if not (isinstance(each, For) and is_innermost(each)):
                runs = trips(each, guesses) if isinstance(each, For) else 1
                total += runs * sum(map(within, nested(each)))
            elif gathering((each,), variation, width, guesses) < 0.5:
                total += vector_cost((each,), variation, width, guesses)
        return total

    return within(loop.body) / vector_cost(loop.body, variation, width, guesses)
