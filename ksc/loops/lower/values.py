"""What each variable of the core IR has been lowered to so far."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ksc.lang.ir import Atom, Call, Const
from ksc.lang.prims import Prim
from ksc.lang.types import Tensor
from ksc.loops.affine import Affine, cannot_wrap
from ksc.loops.ir import Operand, Test, constant
from ksc.loops.lower.memory import Array, Flat, Handle, Memory, Value, Zeros
from ksc.loops.lower.storage import Storage
from ksc.opt.shapes import Shapes


@dataclass(frozen=True, slots=True)
class Sunk:
    """The value of a variable that went straight to its destination."""


class Values:
    def __init__(self, uses: Storage) -> None:
        self.memory, self.uses = Memory(), uses
        self.values: dict[Atom, Value | Sunk] = {}
        self._shadowed: list[tuple[Atom, Value]] = []

    def is_sunk(self, atom: Atom) -> bool:
        return isinstance(self.values.get(atom), Sunk)

    def is_ready(self, atom: Atom) -> bool:
        return isinstance(atom, Const) or (atom in self.values and not self.is_sunk(atom))

    def value(self, atom: Atom) -> Value:
        found = constant(atom) if isinstance(atom, Const) else self.values[atom]
        assert not isinstance(found, Sunk)
        return found

    def integer(self, atom: Atom) -> Affine:
        found = self.value(atom)
        assert isinstance(found, Affine)
        return found

    def array(self, atom: Atom) -> Array:
        found = self.value(atom)
        assert isinstance(found, Flat | Zeros | Handle)
        return found

    def operand(self, atom: Atom) -> Operand:
        return self.memory.operand(self.value(atom))

    def extent(self, atom: Atom) -> Affine:
        """A checked count or size, in a form that the bounds prover may reason about."""
        n = self.integer(atom)
        self.memory.check(Test.EXTENT, n)
        return n if cannot_wrap(n) else self.memory.fixed(n, is_size=True)

    def open(self, atom: Atom) -> Array:
        """An array, ready to be indexed here and for the rest of the current scope."""
        array = self.array(atom)
        opened = self.memory.opened(array)
        if opened != array:
            self._shadowed.append((atom, array))
            self.values[atom] = opened
        return opened

    def opened_operand(self, atom: Atom) -> Operand:
        is_array = isinstance(atom.type, Tensor)
        return self.memory.operand(self.open(atom) if is_array else self.value(atom))

    @contextmanager
    def scope(self) -> Iterator[None]:
        mark = len(self._shadowed)
        yield
        while len(self._shadowed) > mark:
            atom, array = self._shadowed.pop()
            self.values[atom] = array

    # Sizes, of arrays that may not have been made yet

    def extents(self, array: Atom) -> tuple[Affine, ...] | None:
        return _ShapesSoFar(self).extents(array)

    def number(self, atom: Atom) -> Affine | None:
        return _ShapesSoFar(self).value(atom)

    def extents_ahead(self, array: Atom) -> tuple[Affine, ...] | None:
        """Those that an array will have, unless one turns out to be negative."""
        return _ShapesAhead(self).extents(array)


class _ShapesSoFar(Shapes[Affine]):
    def __init__(self, lowered: Values) -> None:
        super().__init__(lowered.uses.code)
        self._lowered = lowered

    def value(self, number: Atom) -> Affine | None:
        if self._lowered.is_ready(number):
            return self._lowered.integer(number)
        match self.code.op_of(number):
            case Call(Prim.SIZE, (Const(int(axis)), array)):
                return self.extent(array, axis)
        return None

    def measure(self, array: Atom, axis: int) -> Affine | None:
        return self._lowered.array(array).extents[axis] if self._lowered.is_ready(array) else None


class _ShapesAhead(_ShapesSoFar):
    def value(self, number: Atom) -> Affine | None:
        match super().value(number) or self.code.op_of(number):
            case Affine() as known:
                return known
            case Call(Prim.EXTENT, (n,)):
                return self.value(n)
            case Call(Prim.ADD, (left, right)) if (a := self.value(left)) and (
                b := self.value(right)
            ):
                return a + b
        return None
