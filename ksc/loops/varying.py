"""Whether a loop can run with one iteration in each lane of a vector, and what would then vary.

A value that is the same in all lanes stays a scalar. Inner loops must be alike in all lanes too;
branches need not be, since they can be masked.
"""

from __future__ import annotations

from dataclasses import dataclass

from ksc.lang.types import BOOL, FLOAT, INTEGER
from ksc.loops.affine import Affine, Reg
from ksc.loops.ir import (
    Alloc,
    Assign,
    Check,
    Declare,
    For,
    If,
    Invoke,
    Let,
    Load,
    Operand,
    Statement,
    Statements,
    Store,
    inputs,
    regs_of,
)


@dataclass(frozen=True, slots=True)
class Variation:
    """`regs` differ between lanes. A buffer among them is local, and holds a vector per element."""

    index: Reg
    regs: frozenset[Reg]
    local: frozenset[Reg]

    def varies(self, *operands: Operand) -> bool:
        return any(reg is self.index or reg in self.regs for reg in regs_of(operands))

    def stride(self, index: Affine) -> Affine | None:
        """The distance between neighbouring lanes' elements, if it is the same for all."""
        return None if index.mentions(self.regs) else index.stride(self.index)


class _Obstacle(Exception):
    pass


def variation(loop: For) -> Variation | str:
    """What varies, or else why the loop cannot be vectorised."""
    if loop.obstacle or loop.keeps_heap:
        return loop.obstacle or "its iterations make arrays that are ragged or kept on a tape"
    analysis = _Analysis(loop.index)
    try:
        while True:
            known = len(analysis.varying)
            analysis.block(loop.body, 0)
            if len(analysis.varying) == known:
                varying = frozenset(analysis.varying - {loop.index})
                return Variation(loop.index, varying, frozenset(analysis.masks_at))
    except _Obstacle as obstacle:
        return str(obstacle)


class _Analysis:
    def __init__(self, index: Reg) -> None:
        self.varying = {index}
        self.masks_at: dict[Reg, int] = {}  # how many masks were in force where each was declared

    def _varies(self, statement: Statement) -> bool:
        return not self.varying.isdisjoint(regs_of(inputs(statement)))

    def _mark(self, reg: Reg) -> None:
        if reg.type not in (FLOAT, INTEGER, BOOL):
            raise _Obstacle("its iterations work on different arrays, which may be ragged")
        self.varying.add(reg)

    def block(self, statements: Statements, masks: int) -> None:
        for statement in statements:
            varies = self._varies(statement)
            match statement:
                case Invoke():
                    raise _Obstacle(statement.obstacle)
                case Let(name="allocate"):  # the lanes would all add to one array
                    raise _Obstacle("each iteration sums into an array that may be ragged")
                case Let(reg, name, _, args, pure=pure):
                    uses_arrays = any(isinstance(arg, Reg) and arg.pointer for arg in args)
                    if not pure or (varies and (reg is None or reg.pointer or uses_arrays)):
                        raise _Obstacle(f"its iterations work on whole arrays ({name})")
                    if varies and reg:
                        self._mark(reg)
                case Declare(reg):
                    self.masks_at[reg] = masks
                    if varies:
                        self._mark(reg)
                case Alloc(buffer):
                    self.masks_at[buffer] = masks
                    if varies:
                        raise _Obstacle("it makes an array whose size differs between iterations")
                case Assign(reg) | Store(reg) if reg in self.masks_at:
                    if varies or masks > self.masks_at[reg]:
                        self._mark(reg)
                case Store(buffer) if buffer.type not in (FLOAT, INTEGER, BOOL):
                    raise _Obstacle(f"it stores a {buffer.type}")
                case Load(reg) if varies:
                    self._mark(reg)
                case For(body=body):
                    if varies:
                        raise _Obstacle(
                            "an inner loop's number of steps differs between iterations"
                        )
                    self.block(body, masks)
                case If(_, then, otherwise):
                    self.block(then, masks + varies)
                    self.block(otherwise, masks + varies)
                case Check() | Assign() | Store() | Load():
                    pass
