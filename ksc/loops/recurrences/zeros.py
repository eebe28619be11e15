"""Skip the rest of an iteration when the derivative that it passes on is zero.

    d = b[i]; ...; b[i - 1] += $both d x      =>      d = b[i]; if d != 0: ...; b[i - 1] += ...

Where a recurrence chooses among its terms, as `min` does, its cotangent is zero but along one path.
"""

from __future__ import annotations

from dataclasses import replace

from ksc.lang.ir import Const
from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT
from ksc.loops import ops
from ksc.loops.affine import Reg
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, Mode
from ksc.loops.edit import Code, scalar_loops
from ksc.loops.ir import (
    Assign,
    Declare,
    For,
    If,
    Let,
    Load,
    Operand,
    Statement,
    Statements,
    Store,
    walk,
    zero_of,
)

_LARGEST_BODY = 400
_ZERO = zero_of(FLOAT)


def skip_zeros(body: Statements, context: Context) -> Statements:
    dependences = Dependences(body)
    return scalar_loops(body, lambda loop: [_skipping(loop, dependences)])


def _skipping(loop: For, dependences: Dependences) -> For:
    sums = {each.buffer for each in loop.inside if isinstance(each, Store) and each.accumulate}
    for load in loop.body if len(loop.inside) <= _LARGEST_BODY else ():
        if isinstance(load, Load) and load.buffer in sums and load.reg.type is FLOAT:
            zeros = _Zeros(load.reg, loop)
            needed = [k for k, each in enumerate(loop.body) if each is load or zeros.matters(each)]
            first, rest = _sunk(loop, needed[-1] + 1, load, dependences)
            if any(map(_chooses, walk(rest))):
                code = Code(first)
                code.append(If(code.test(Prim.NE, load.reg, _ZERO), rest))
                return replace(loop, body=tuple(code))
    return loop


def _chooses(statement: Statement) -> bool:
    is_select = isinstance(statement, Let) and statement.op.prim is Prim.SELECT
    return is_select or isinstance(statement, If)


class _Zeros:
    """The values that are zero if one is. It is shown the statements of an iteration in order."""

    def __init__(self, source: Reg, loop: For) -> None:
        self.known: set[Operand | None] = {source, _ZERO}
        self.local = loop.local

    def matters(self, statement: Statement) -> bool:
        """Whether it may change anything outside the iteration."""
        match statement:
            case Let(reg, op, args):
                self.known |= {reg} if self._is_zero(op, args) else set()
                return not op.is_pure
            case Declare(reg, init):
                self.known |= {reg} if init is None or init in self.known else set()
            case Assign(reg, value, reduction):
                self.known -= set() if value in self.known else {reg}
                return reg not in self.local and not (reduction is Prim.ADD and value in self.known)
            case Store(_, _, value, accumulate):
                return not (accumulate and value in self.known)
            case If(_, then, otherwise):
                return any([self.matters(each) for each in (*then, *otherwise)])  # noqa: C419
        return not isinstance(statement, Load | Declare)

    def _is_zero(self, op: ops.Op, args: tuple[Operand, ...]) -> bool:
        zeros = [arg in self.known for arg in args]
        match op.prim or op:
            case Prim.SCALE | Prim.OVER | Prim.NEG | ops.OVER_BY | ops.COPY:
                return zeros[0]
            case Prim.BOTH:
                return any(zeros)
            case Prim.PLUS | Prim.ADD | Prim.SUB:
                return all(zeros)
            case Prim.SELECT:
                return all(zeros[1:])
            case Prim.MUL:
                return any(zeros) and any(map(_is_finite, args))
        return False


def _is_finite(operand: Operand) -> bool:
    return (
        isinstance(operand, Const)
        and isinstance(operand.value, float)
        and 0 < abs(operand.value) < 1e30
    )


def _sunk(
    loop: For, cut: int, source: Load, dependences: Dependences
) -> tuple[Statements, Statements]:
    """A loop's body in two parts. What only the second needs goes there too, if it can."""
    first, rest, read = list[Statement](), list(loop.body[cut:]), {source.reg}
    groups = dependences.accesses(loop).values()
    written = {
        a.buffer for group in groups for a in group if any(b.mode is not Mode.READ for b in group)
    }
    variables = {each.reg for each in loop.inside if isinstance(each, Assign)}
    for statement in reversed(loop.body[:cut]):
        match statement:
            case Let(reg, op) if (
                op.is_speculable and reg not in read and variables.isdisjoint(statement.reads)
            ):
                rest.insert(0, statement)
            case Load(reg, buffer) if reg not in read and buffer not in written:
                rest.insert(0, statement)
            case _:
                first.insert(0, statement)
                read.update(reg for each in walk((statement,)) for reg in each.reads)
    return tuple(first), tuple(rest)
