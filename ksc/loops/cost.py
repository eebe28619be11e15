"""The cost model: rough cycles for statements, run on scalars or on vectors."""

from __future__ import annotations

from ksc.loops.interior import EDGE
from ksc.loops.ir import Alloc, For, If, Invoke, Let, Load, Statement, Statements, Store, inputs
from ksc.loops.varying import Variation

ASSUMED_TRIPS = 32  # code is compiled once for all sizes
LOOP_START = 4
SUM_ACROSS = 3  # jammed vectors share it
_CALL = 100


def trips(loop: For) -> int:
    count = loop.count
    if loop.obstacle == EDGE:
        return 1
    if count is not None and count.constant is not None:
        return max(count.constant, 0)
    return ASSUMED_TRIPS // 2 if count is not None and count.has_index else ASSUMED_TRIPS


def own_cost(statement: Statement) -> float:
    """On scalars, leaving out nested statements."""
    match statement:
        case Let(cost=cost):
            return cost
        case Invoke():
            return _CALL
        case Alloc() | For():
            return LOOP_START
    return 1


def scalar_cost(statements: Statements) -> float:
    total = 0.0
    for statement in statements:
        total += own_cost(statement)
        match statement:
            case For(body=body):
                total += trips(statement) * (1 + scalar_cost(body))
            case If(_, then, otherwise):
                total += max(scalar_cost(then), scalar_cost(otherwise))
    return total


def vector_cost(statements: Statements, variation: Variation, width: int) -> float:
    """For one whole vector of iterations."""
    total = 0.0
    for statement in statements:
        cost, varies = own_cost(statement), variation.varies(*inputs(statement))
        match statement:
            case Let(simd=False) if varies:
                cost = (cost + 2) * width
            case Load(_, buffer, index) | Store(buffer, index):
                stride = variation.stride(index)
                step = None if stride is None else stride.constant
                if step == 0:
                    is_sum = isinstance(statement, Store) and buffer not in variation.local
                    cost = SUM_ACROSS if is_sum else 1
                elif step != 1 or buffer in variation.regs:
                    cost = width * (1.5 if isinstance(statement, Load) else 2.5)
            case For(body=body):
                cost += trips(statement) * (1 + vector_cost(body, variation, width))
            case If(_, then, otherwise):
                arms = [vector_cost(arm, variation, width) for arm in (then, otherwise)]
                cost += sum(arms) if varies else max(arms)
        total += cost
    return total
