"""Divergence analysis: with one iteration of a loop in each lane, what differs between lanes?

A value that is the same in all lanes stays a scalar. Inner loops must be alike in all lanes too;
branches need not be, since they can be masked.
"""

from __future__ import annotations

from dataclasses import dataclass

from ksc.lang.types import BOOL, FLOAT, INTEGER
from ksc.loops import ops
from ksc.loops.affine import Affine, Reg
from ksc.loops.dependence import Obstacle, Reason
from ksc.loops.ir import (
    WIDE,
    Alloc,
    Assign,
    Declare,
    For,
    If,
    Invoke,
    Let,
    Load,
    Operand,
    Product,
    Statement,
    Statements,
    Store,
    regs_of,
)

_IN_VECTORS = FLOAT, INTEGER, BOOL, WIDE
_SHARED = {
    ops.NEW_ZEROS_LIKE: Reason.RAGGED_SUM,  # the lanes would all add to one array
    ops.DATA_TO_UPDATE: Reason.WHOLE_ARRAYS,  # or all write to one
    ops.OWNED: Reason.WHOLE_ARRAYS,
    ops.GROW: Reason.UNCOUNTED,  # they would all write to one tape
}


@dataclass(frozen=True, slots=True)
class Divergence:
    """`private` variables and buffers belong to one iteration. A `varying` buffer has vectors."""

    index: Reg
    varying: frozenset[Reg]
    private: frozenset[Reg]

    def varies(self, operand: Operand) -> bool:
        return any(reg is self.index or reg in self.varying for reg in regs_of([operand]))

    def affects(self, statement: Statement) -> bool:
        return self.index in statement.reads or not self.varying.isdisjoint(statement.reads)

    def stride(self, index: Affine) -> Affine | None:
        """The distance between neighbouring lanes' elements, if it is the same for all."""
        return None if index.mentions(self.varying) else index.stride(self.index)


def divergence(loop: For) -> Divergence | Obstacle:
    """What varies, or else why vectors cannot express the loop. Its order is not looked at."""
    analysis, known = _Analysis(loop.index), 0
    while known < len(analysis.varying):
        known = len(analysis.varying)
        if obstacle := analysis.block(loop.body, 0):
            return obstacle
    varying = frozenset(analysis.varying - {loop.index})
    return Divergence(loop.index, varying, frozenset(analysis.masks_at))


def divergence_of_marked(loop: For) -> Divergence:
    found = divergence(loop)
    assert isinstance(found, Divergence)
    return found


class _Analysis:
    def __init__(self, index: Reg) -> None:
        self.varying = {index}
        self.masks_at: dict[Reg, int] = {}  # how many masks were in force where each was declared

    def block(self, statements: Statements, masks: int) -> Obstacle | None:
        for statement in statements:
            found = self._statement(statement, masks)
            if found:
                return Obstacle(found, statement) if isinstance(found, Reason) else found
        return None

    def _statement(self, statement: Statement, masks: int) -> Obstacle | Reason | None:
        varies = not self.varying.isdisjoint(statement.reads)
        match statement:
            case Let(reg, op):
                if op in _SHARED:
                    return _SHARED[op]
                if op is ops.PREFETCH and not varies:
                    return None
                if not (reg and op.is_pure):
                    return Reason.WHOLE_ARRAYS
                if varies and any(each.pointer for each in (reg, *statement.reads)):
                    return Reason.WHOLE_ARRAYS
                return self._mark(reg) if varies else None
            case Load(reg) if varies:
                return self._mark(reg)
            case Declare(reg):
                self.masks_at[reg] = masks
                return self._mark(reg) if varies else None
            case Alloc(buffer):
                self.masks_at[buffer] = masks
                return Reason.VARYING_SIZE if varies else None
            case Assign(reg) | Store(reg) if reg in self.masks_at:
                return self._mark(reg) if varies or masks > self.masks_at[reg] else None
            case Store(buffer) if buffer.type not in _IN_VECTORS:
                return Reason.NOT_NUMBERS
            case For(body=body):
                return Reason.VARYING_COUNT if varies else self.block(body, masks)
            case If(_, then, otherwise):
                return self.block(then + otherwise, masks + varies)
            case Product():
                return Reason.PRODUCTS
            case Invoke():
                return Reason.CALLS
        return None

    def _mark(self, reg: Reg) -> Reason | None:
        self.varying.add(reg)
        return None if reg.type in _IN_VECTORS else Reason.DIFFERENT_ARRAYS
