"""The vectors that stand for a widened loop's values, and the sums that are made of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from ksc.lang.ir import TRUE
from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT, INTEGER
from ksc.loops import ops
from ksc.loops.affine import Affine, Reg
from ksc.loops.divergence import divergence_of_marked
from ksc.loops.edit import Code
from ksc.loops.ir import For, Let, Operand, Statements, operand_of, type_of, zero_of

Masks: TypeAlias = Sequence[Reg | None]  # one for each jammed vector; None if all lanes are active


class Values:
    """Each varying register has `jam` vectors. New statements go to `code`."""

    def __init__(self, loop: For, width: int, jam: int) -> None:
        self.divergence, self.width, self.jam = divergence_of_marked(loop), width, jam
        self.code = Code()
        self.in_range: Masks = [None] * jam  # the lanes that are not past the end of the loop
        self.zero_out_of_range: set[Operand] = set()
        self._vectors: dict[Reg, list[Reg]] = {}
        lets = (each for each in loop.inside if isinstance(each, Let) and each.fusable)
        self._fusable: dict[Operand | None, Let] = {let.reg: let for let in lets}

    def block(self, fill: Callable[[], None]) -> Statements:
        outer, self.code = self.code, Code()
        fill()
        inner, self.code = self.code, outer
        return tuple(inner)

    def of(self, reg: Reg) -> list[Reg]:
        """The registers that take its place. A buffer has one, with its vectors interleaved."""
        if reg not in self._vectors:
            self._vectors[reg] = [
                Reg(reg.name, reg.type, reg.pointer, lanes=True, is_sum=reg.is_sum)
                for _ in range(1 if reg.pointer else self.jam)
            ]
        return self._vectors[reg]

    def splat(self, scalar: Operand) -> Operand:
        return operand_of(self.code.let(ops.SPLAT, type_of(scalar), scalar, lanes=True))

    def explicit(self, mask: Reg | None) -> Operand:
        return mask or self.splat(TRUE)

    def first_lane(self, index: Affine, copy: int) -> Affine:
        """The map for lane 0 of one of the jammed vectors."""
        i = self.divergence.index
        return index.substitute({i: Affine.of(i) + copy * self.width})

    def vector(self, operand: Operand, copy: int) -> Operand:
        if not self.divergence.varies(operand):
            return self.splat(operand)
        if isinstance(operand, Reg):
            return self.of(operand)[copy]
        assert isinstance(operand, Affine)
        varying = (reg for reg in operand.regs() if reg in self.divergence.varying)
        mapping = {reg: Affine.of(self.of(reg)[copy]) for reg in varying}
        if operand.mentions((i := self.divergence.index,)):
            start = self.first_lane(Affine.of(i), copy)
            mapping[i] = Affine.of(self.code.let(ops.RAMP, INTEGER, start, lanes=True))
        return operand.substitute(mapping)

    def vectors(self, operand: Operand) -> list[Operand]:
        if not self.divergence.varies(operand):
            return [self.splat(operand)] * self.jam
        return [self.vector(operand, copy) for copy in range(self.jam)]

    def as_needed(self, operand: Operand, copy: int) -> Operand:
        """A vector only if it varies."""
        return self.vector(operand, copy) if self.divergence.varies(operand) else operand

    def select(self, mask: Reg | None, new: Operand, old: Operand) -> Operand:
        return self.code.compute(Prim.SELECT, mask, new, old) if mask else new

    def masked(self, mask: Reg | None, vector: Operand) -> Operand:
        return self.select(mask, vector, self.splat(zero_of(type_of(vector)))) if mask else vector

    def across(self, vector: Operand, reduction: Prim) -> Operand:
        return operand_of(self.code.let(ops.across(reduction), type_of(vector), vector))

    def is_fused_scale(self, term: Operand) -> bool:
        let = self._fusable.get(term)
        return let is not None and let.op.prim is Prim.SCALE and self.divergence.varies(term)

    def added(self, total: Operand | None, term: Operand, copy: int, mask: Reg | None) -> Operand:
        """A vector, if there is one, plus the active lanes of a term."""
        let = self._fusable.get(term)
        if let and let.op.prim is Prim.PLUS:
            first, second = let.args
            return self.added(self.added(total, first, copy, mask), second, copy, mask)
        if let and self.is_fused_scale(term):  # a strong zero is itself a mask
            d, x = (self.vector(arg, copy) for arg in let.args)
            if not (let.args[0] in self.zero_out_of_range and mask is self.in_range[copy]):
                d = self.masked(mask, d)
            if total is None:
                return self.code.let(let.op, FLOAT, d, x, lanes=True)
            return self.code.let(ops.ADD_SCALED, FLOAT, total, d, x, lanes=True)
        vector = self.masked(mask, self.vector(term, copy))
        return self.code.compute(Prim.ADD, total, vector) if total else vector
