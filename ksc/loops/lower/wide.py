"""Float64 totals for the float32 arrays that are added to again and again. See Note [Long sums].

The outermost loop or call that adds to a destination gets the total, and passes it inward. The
destination has just been filled with zeros, so a total of its size costs only a constant factor.
"""

from __future__ import annotations

from dataclasses import replace

from ksc.lang.types import FLOAT, with_scalar
from ksc.loops.affine import ZERO, Reg
from ksc.loops.context import Target
from ksc.loops.dependence import Dependences
from ksc.loops.edit import bottom_up, with_nested
from ksc.loops.ir import WIDE, Alloc, For, Lifetime, Statement, Statements, Store
from ksc.loops.lower.memory import Destination, Flat, Handle, Memory


class Total:
    """`inner` is where the terms go. That is the destination itself, unless it is float32."""

    def __init__(self, memory: Memory, destination: Destination, target: Target) -> None:
        self.memory, self.destination, self.inner = memory, destination, destination
        self.most_terms, array = target.block, destination.target
        if destination.is_old or not (target.float32 and destination.scalar is FLOAT):
            return
        if isinstance(array, Handle):
            self.inner = memory.new_sum("total", with_scalar(array.reg.type, WIDE), array)
        else:
            wide = Flat(Reg("total", WIDE, pointer=True), ZERO, array.extents)
            self.inner = Destination(wide, empty=False)

    def narrowed_if_short(self, loop: For) -> For:
        """The loop, adding to the destination after all if no element gets many terms."""
        wide, array = self.inner.target, self.destination.target
        if self.inner is self.destination or isinstance(wide, Handle) or isinstance(array, Handle):
            return loop
        if Dependences((loop,)).most_terms(wide.buffer, loop) > self.most_terms:
            return loop

        def redirected(store: Statement) -> Statements:
            if not (isinstance(store, Store) and store.buffer is wide.buffer):
                return (store,)
            index, subscripts = (
                array.offset + store.index,
                (*(array.subscripts or ()), *store.subscripts),
            )
            return (replace(store, buffer=array.buffer, index=index, subscripts=subscripts),)

        self.inner = self.destination
        return with_nested(loop, lambda body: bottom_up(body, redirected))

    def start(self) -> None:
        wide = self.inner.target
        if self.inner is not self.destination and isinstance(wide, Flat):
            self.memory.emit(Alloc(wide.buffer, wide.extents, Lifetime.BLOCK, self.memory.span))
            self.memory.clear(Destination(wide, empty=True))

    def finish(self) -> None:
        if self.inner is not self.destination:
            self.memory.put(self.inner.target, self.destination)
