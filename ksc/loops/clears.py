"""Do not clear an array if the first nest to add to it reaches every element exactly once.

    for k: b[k] = 0;  for i: for j: b[j, i] += x      =>      for i: for j: b[j, i] = 0 + x

That saves two of three passes through memory. Adding zero keeps the sign of a sum of -0.0.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ksc.lang.ir import ZERO as ZERO_OF
from ksc.lang.types import FLOAT
from ksc.loops.affine import ONE, ZERO, Affine, Reg
from ksc.loops.ir import (
    Alloc,
    For,
    If,
    Let,
    Statement,
    Statements,
    Store,
    changing,
    inputs,
    regs_of,
    walk,
    with_nested,
)


def drop_clears(statements: Statements, untouched: frozenset[Reg] = frozenset()) -> Statements:
    """Nothing has used the `untouched` buffers since they were allocated."""
    done: list[Statement | None] = []
    cleared: dict[Reg, tuple[int, Affine]] = {}  # where in `done`, and how many elements
    for statement in statements:
        inherited = untouched if isinstance(statement, If) else frozenset()
        statement = with_nested(statement, partial(drop_clears, untouched=inherited))
        every = list(walk((statement,)))
        used = [reg for each in every for reg in regs_of(inputs(each)) if reg.pointer]
        for buffer in [reg for reg in dict.fromkeys(used) if reg in cleared]:
            position, size = cleared.pop(buffer)
            if used.count(buffer) == 1 and (filling := _filling(statement, buffer, size, ())):
                done[position], (statement,) = None, filling
        match statement:
            case Alloc(buffer):
                untouched |= {buffer}
            case For(k, start, Affine() as size, (Store(buffer, index, value, False),)):
                is_clear = (start, index, value) == (ZERO, Affine.of(k), ZERO_OF[FLOAT])
                if is_clear and buffer in untouched:
                    cleared[buffer] = len(done), size
        untouched -= set(used)
        done.append(statement)
    return tuple(statement for statement in done if statement)


def _filling(statement: Statement, buffer: Reg, size: Affine, nest: tuple[For, ...]) -> Statements:
    """What takes the statement's place, if it holds a sum that reaches all of the buffer."""
    match statement:
        case Store(accumulate=True) if statement.buffer is buffer:
            if _is_each_once(statement.index, nest, size):
                total, terms = Reg("total", FLOAT), (ZERO_OF[FLOAT], statement.value)
                addition = Let(total, "add", "{0} + {1}", terms, simd=True)
                return addition, replace(statement, value=total, accumulate=False)
        case For(body=body):
            for k, inner in enumerate(body):
                if filling := _filling(inner, buffer, size, (*nest, statement)):
                    return (replace(statement, body=(*body[:k], *filling, *body[k + 1 :])),)
    return ()


def _is_each_once(index: Affine, nest: tuple[For, ...], size: Affine) -> bool:
    """Whether the loops' indices, in some order, are the digits of a number below the size."""
    variable = changing(nest[0]) if nest else set()
    left, number, weight = list(nest), ZERO, ONE
    while loop := next((each for each in left if index.stride(each.index) == weight), None):
        if loop.start != ZERO or loop.count is None or loop.count.mentions(variable):
            return False
        left.remove(loop)
        number, weight = number + weight * Affine.of(loop.index), weight * loop.count
    return bool(nest) and not left and (number, weight) == (index, size)
