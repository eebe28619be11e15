"""Shape inference: an array's extents, from how it is made rather than from the array.

The optimiser asks about arrays that are out of scope, or that it hopes to delete. Lowering asks
about arrays that it has yet to make. Each says what is available at the place where it asks.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, TypeVar

from ksc.lang.ir import Atom, Call, Carry, If, Stack, Sum, Var, integer
from ksc.lang.prims import Prim
from ksc.lang.types import rank_of
from ksc.opt.definitions import Definitions

Extent = TypeVar("Extent")


def shape_sources(code: Definitions, array: Atom) -> tuple[Atom, ...]:
    """The operands from which an array takes its whole shape, ragged or not."""
    match code.op_of(array):
        case Call(Prim.ZERO, (_, like)) | Call(Prim.ONEHOT, (like, _, _)):
            return (like,)
        case Call(Prim.SET | Prim.ADD_AT | Prim.MOVE | Prim.COPY, (like, *_)):
            return (like,)
        case Call(Prim.STOP_GRADIENT | Prim.PLUS, operands):
            return operands
        case Call() as call if call.function.shaped_like is not None:
            return (call.args[call.function.shaped_like],)
    match code.slot_of(array):
        case (_, Sum(Var() as init), _):
            return (init,)
    return ()


def shaped_like(code: Definitions, array: Atom) -> Iterator[Atom]:
    """An array, and then its sources and theirs, depth first."""
    seen, pending = set(), [array]
    while pending:
        if (like := pending.pop()) not in seen:
            seen.add(like)
            yield like
            pending += reversed(shape_sources(code, like))


class Shapes(ABC, Generic[Extent]):
    """The extents that can be known at one place in a program. Answers are remembered."""

    def __init__(self, code: Definitions) -> None:
        self.code = code
        self._inferred: dict[tuple[Atom, int], Extent | None] = {}

    @abstractmethod
    def value(self, number: Atom) -> Extent | None:
        """An Integer as an extent, if it is available."""

    @abstractmethod
    def measure(self, array: Atom, axis: int) -> Extent | None:
        """An extent of an array, if the array is available."""

    def extents(self, array: Atom) -> tuple[Extent, ...] | None:
        """The extents of all the axes that the array's type says are rectangular."""
        found = [self.extent(array, axis) for axis in range(rank_of(array.type))]
        known = tuple(extent for extent in found if extent is not None)
        return known if len(known) == len(found) else None

    def extent(self, array: Atom, axis: int) -> Extent | None:
        measured = self.measure(array, axis)
        return self.inferred(array, axis) if measured is None else measured

    def inferred(self, array: Atom, axis: int) -> Extent | None:
        """An extent that is found without measuring this array."""
        if (array, axis) not in self._inferred:
            self._inferred[array, axis] = self._infer(array, axis)
        return self._inferred[array, axis]

    def _infer(self, array: Atom, axis: int) -> Extent | None:
        for like in shaped_like(self.code, array):
            if isinstance(like, Var) and axis < rank_of(like.type):
                found = None if like is array else self.measure(like, axis)
                if found is not None or (found := self._constructed(like, axis)) is not None:
                    return found
        return None

    def _constructed(self, array: Var, axis: int) -> Extent | None:
        """The extent that the operation which makes an array gives it."""
        code = self.code
        if (carry := code.carries.get(array)) and carry.keeps_shape:
            return self.extent(carry.init, axis)
        match code.op_of(array):
            case Call(Prim.ZEROS, (_, *extents)) | Call(Prim.CONTRACT, (*extents,)):
                return self.value(extents[axis])
            case Call(Prim.VEC | Prim.STACK, rows):
                return self.extent(rows[0], axis - 1) if axis else self.value(integer(len(rows)))
            case Call(Prim.AT, (_, whole)) if rank_of(whole.type) > 1:
                return self.extent(whole, axis + 1)
            case Call(Prim.REPLACE, (whole, *_)):
                return self.extent(whole, axis)
            case If(_, then, otherwise):
                k = code.position_of(array)
                one, other = (self.extent(arm.results[k], axis) for arm in (then, otherwise))
                return one if one == other else None
        match code.slot_of(array):
            case (loop, Stack(row_extents), _):
                count = loop.count or code.definition[array].outs[0]
                return self.value((count, *row_extents)[axis])
            case (_, Carry(_, init, keeps_shape=True), _):
                return self.extent(init, axis)
        return None
