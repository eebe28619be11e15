"""Staged arrays.

Note [Bases and views]
An array is a *base*, which is a cell that holds an immutable tensor, and a map from its own
indices to the base's. A view is another map into the same base, and a write puts an updated tensor
in the cell. A reader keeps the tensor that was there when it was made, so `x[1:] += x[:-1]` is
right by construction. The optimiser finds where the update can be in place.

Note [Formulas]
The result of an elementwise operation is a base that holds a `Formula` for its elements, and no
tensor yet. So a whole expression becomes one nest of loops. A formula is *forced* into a tensor
where it could be read more than once: when it gets a name, is indexed, or is broadcast.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from ksc.lang.types import Type
from ksc.python.code import builder, integers, tensors
from ksc.python.code.faults import canonical, fail
from ksc.python.code.tensors import Index, Reader, Shape
from ksc.python.code.terms import Atom, Linear, Term, as_atom, type_of
from ksc.python.values.cells import Region, Shared, Staged, StaleBefore, Value, region, writes_in
from ksc.python.values.numbers import DType, Scalar, element_type, held, is_double


class Order(IntEnum):
    """What is known of NumPy's strides. It decides whether `reshape` gives a view or a copy."""

    UNKNOWN = 0
    ROW_MAJOR = 1  # perhaps with gaps
    CONTIGUOUS = 2


class Formula:
    """See Note [Formulas]. A cheap one may be read any number of times."""

    def __init__(self, shape: Shape, t: Type, read: Reader, *, is_cheap: bool) -> None:
        self.shape, self.type, self.is_cheap = shape, tensors.tensor_type(len(shape), t), is_cheap
        self.tensor: Atom | None = None
        self.state: Term | None = None  # that it adds to: see `Array.adds_to`
        self._read = read
        self._home, self._span = builder.current().scopes[-1], builder.current().span
        builder.current().work += 1

    def at(self, index: Index) -> Atom:
        if self.tensor is not None and not self.is_cheap:
            return tensors.element(self.tensor, index)
        with builder.located(self._span):
            return self._read(index)

    def forced(self) -> Atom:
        """The tensor is made where Python would have made it, whichever block asks."""
        if self.tensor is None:
            with builder.back_in(self._home), builder.located(self._span):
                shape = tuple(
                    integers.size(self.state, axis) if self.state and not isinstance(n, int) else n
                    for axis, n in enumerate(self.shape)
                )
                self.tensor = tensors.tabulate(shape, self._read)
            if isinstance(self.tensor, Term):
                self.tensor.is_state = self.state is not None
        return self.tensor


def tensor_in(content: Value) -> Atom:
    if isinstance(content, Formula):
        return content.forced()
    assert isinstance(content, Term | Linear | int | float | complex)
    return content


class Base(Shared):
    """See Note [Bases and views]. Its shape and dtype never change."""

    __slots__ = ("dtype", "shape")

    def __init__(self, content: Atom | Formula, shape: Shape, dtype: DType) -> None:
        super().__init__(content)
        self.shape, self.dtype = shape, dtype
        builder.current().has_doubles |= is_double(dtype) and bool(shape)

    @property
    def type(self) -> Type:
        return tensors.tensor_type(len(self.shape), element_type(self.dtype))

    def enter(self, loop: Region) -> None:
        """The loop may go on to write this base, so it reads a parameter in place of the tensor."""
        initial = tensor_in(self.value)
        param = Term(type_of(initial), loop, next(builder.current().serials), self.name)
        loop.entries[self] = initial, param
        self.value = as_atom(param)

    def tensor(self) -> Atom:
        return tensor_in(self.get())

    def catch_up(self) -> None:
        if not self.can_catch_up():
            raise self.refusal(self.stale.value)
        tensor = tensor_in(self.value)
        for other, _, loops in writes_in(self.stale.value):
            assert other and (is_same := self.links[other]) is not None
            for loop in region().loops:
                if loop not in loops:
                    raise StaleBefore(self, loop)
            tensor = tensors.chosen(is_same, tensor_in(other.peek()), tensor)
        self.write(tensor)
        self.stale.write(())


@dataclass(eq=False, slots=True)
class Array(Staged):
    base: Base
    shape: Shape
    order: Order
    locate: Callable[[Index], Index] | None = None  # None if the array is its whole base
    whole_axes: frozenset[int] = frozenset()  # those of a view that are whole axes of the base
    is_writeable: bool = True

    @property
    def dtype(self) -> DType:
        return self.base.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def description(self) -> str:
        return f"an array of rank {self.rank}"

    def is_whole(self, axis: int) -> bool:
        """Whether an index that is out of range on this axis is out of range in the base too."""
        return self.locate is None or axis in self.whole_axes

    def place(self, index: Index) -> Index:
        return self.locate(index) if self.locate else index

    def view(
        self,
        shape: Shape,
        locate: Callable[[Index], Index],
        order: Order,
        whole_axes: frozenset[int] = frozenset(),
    ) -> Array:
        """`locate` maps the view's indices to this array's."""
        place = self.locate
        composed = (lambda index: place(locate(index))) if place else locate
        return Array(self.base, shape, order, composed, whole_axes, self.is_writeable)

    def force(self) -> None:
        content = self.base.value
        if isinstance(content, Formula) and not content.is_cheap:
            content.forced()

    def adds_to(self, total: Array, *, in_place: bool = False) -> None:
        """Notes that this new array is `total` plus something, which a loop may be adding up.

        It then takes its extents from that, not from others that are only checked to be equal.
        So the optimiser sees that the loop's state keeps its shape, and can make it a sum.
        """
        formula, old = self.base.value, total.base.value
        is_whole = total.locate is None and total.rank == self.rank
        if not (isinstance(formula, Formula) and is_whole) or builder.current().stretches:
            return
        if [*map(canonical, total.shape)] != [*map(canonical, self.shape)]:
            return
        if isinstance(old, Formula):
            formula.state = formula.state or old.state
        elif isinstance(old, Term) and (old.is_state or in_place):
            formula.state = old

    def reader(self) -> Reader:
        """Reads the elements as they are now, whatever is written later."""
        content, locate, dtype = self.base.get(), self.locate, self.dtype

        def read(index: Index) -> Atom:
            place = locate(index) if locate else index
            if isinstance(content, Formula):
                return content.at(place)
            return held(tensors.element(tensor_in(content), place), dtype)

        return read

    def item(self, index: Index) -> Value:
        atom = tensors.element(self.base.tensor(), self.place(index))
        return Scalar(held(atom, self.dtype), self.dtype).plain()

    def tensor(self) -> Atom:
        if self.locate is None:
            return self.base.tensor()
        return tensors.tabulate(self.shape, self.reader())

    def copy(self, order: Order = Order.CONTIGUOUS) -> Array:
        if self.locate is None:
            self.force()
            content = self.base.get()
            shared = content if isinstance(content, Formula) else tensor_in(content)
            return _whole(Base(shared, self.shape, self.dtype), order)
        return formula(self.shape, self.dtype, self.reader(), order)

    def copy_or_view(self, order: Order = Order.CONTIGUOUS) -> Array:
        """For where NumPy copies or not by strides that ksc does not know."""
        copy = self.copy(order)
        copy.base.link(self.base.candidates)
        return copy

    def update(self, element: Callable[[Atom, Index], Atom]) -> None:
        """Writes each element in turn. `element` is given the base as it then is."""
        self._check_writeable()

        def step(tensor: Atom, index: Index) -> Atom:
            return tensors.updated(tensor, self.place(index), element(tensor, index))

        self.base.set(tensors.fold(self.shape, self.base.tensor(), step))

    def overwrite(self, source: Array) -> None:
        """The source has this array's shape and dtype. It is computed whole before any write."""
        if self.locate is None:
            self._check_writeable()
            content: Value = source.tensor()
            is_new = isinstance(self.base.get(), Formula) and self.base.depth == builder.depth()
            if is_new and source.locate is None and source.base.depth == builder.depth():
                content = source.base.get()  # so `x[mask] *= 2` keeps its dense form
            self.base.set(content)
            return
        if source.base is self.base:
            source = source.copy()
        source.force()
        read = source.reader()
        self.update(lambda _, index: read(index))

    def _check_writeable(self) -> None:
        if not self.is_writeable:
            fail(ValueError, "assignment destination is read-only")


def _whole(base: Base, order: Order) -> Array:
    return Array(base, base.shape, order if len(base.shape) > 1 else Order.CONTIGUOUS)


def stored(tensor: Atom, shape: Shape, dtype: DType, order: Order = Order.CONTIGUOUS) -> Array:
    return _whole(Base(tensor, shape, dtype), order)


def formula(
    shape: Shape,
    dtype: DType,
    read: Reader,
    order: Order = Order.CONTIGUOUS,
    *,
    is_cheap: bool = False,
) -> Array:
    """`read` may run later, so it must read no cell: only readers that exist already."""
    content = Formula(shape, element_type(dtype), read, is_cheap=is_cheap)
    return _whole(Base(content, shape, dtype), order)


def kept_order(*arrays: Array) -> Order:
    """That of a new array which NumPy lays out like these."""
    is_row_major = all(array.order >= Order.ROW_MAJOR for array in arrays)
    return Order.CONTIGUOUS if is_row_major else Order.UNKNOWN
