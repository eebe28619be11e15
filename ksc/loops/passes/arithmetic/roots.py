"""Compare a square in place of its root, as in a test of a distance or of convergence.

    sqrt x <= c    =>    0 <= x <= T        for the greatest T whose rounded root is at most c

A rounded root never falls as x grows, so the answer is the same for every x.
"""

from __future__ import annotations

from collections import Counter

import numpy as np

from ksc.lang.ir import Const
from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT
from ksc.loops import ops
from ksc.loops.affine import Reg
from ksc.loops.context import Context
from ksc.loops.edit import Code, bottom_up
from ksc.loops.ir import Let, Operand, Statement, Statements, walk, zero_of

_ORDERS = Prim.LT, Prim.LTE, Prim.GT, Prim.GTE
_RANGE = 1e15  # of the numbers whose squares are normal in either dtype


def compare_squares(body: Statements, context: Context) -> Statements:
    lets = (each for each in walk(body) if isinstance(each, Let) and each.op.prim is Prim.SQRT)
    squares: dict[Operand | None, Operand] = {let.reg: let.args[0] for let in lets}
    if not squares:
        return body
    readers = Counter(reg for each in walk(body) for reg in each.reads)
    real = np.float32 if context.target.float32 else np.float64

    def change(statement: Statement) -> Statements:
        match statement:
            case Let(reg, ops.Op(prim), (Reg() as root, Const(float(c)))) if prim in _ORDERS:
                if root in squares and readers[root] == 1 and 1 / _RANGE < c < _RANGE:
                    code, x = Code(), squares[root]
                    is_strict = prim in (Prim.LT, Prim.GTE)
                    limit = Const(_last_square(real(c), is_strict=is_strict), FLOAT)
                    if prim in (Prim.GT, Prim.GTE):
                        holds = code.test(Prim.GT, x, limit)
                    else:
                        ends = code.test(Prim.LTE, x, limit), code.test(Prim.GTE, x, zero_of(FLOAT))
                        holds = code.test(Prim.AND, *ends)
                    return *code, Let(reg, ops.COPY, (holds,))
        return (statement,)

    return bottom_up(body, change)


def _last_square(c: np.float32 | np.float64, *, is_strict: bool) -> float:
    """The greatest number whose root is at most c, or else less than it."""
    x = c * c
    while np.sqrt(x) <= c:
        x = np.nextafter(x, 2 * x)
    while np.sqrt(x) > c or (is_strict and np.sqrt(x) == c):
        x = np.nextafter(x, x / 2)
    return float(x)
