"""Boolean masks, and what they select.

Note [Masks]
`x[mask]` is in general a gather, at positions that take a pass of their own to find. But a
selection is mostly summed, or worked on and put back under the same mask. So its formula also has
a *dense* form, which gives an element by its place in the mask. Elementwise operations keep that
form, and then a sum or a write is one loop over the mask, with a branch in it.
"""

from __future__ import annotations

from collections.abc import Sequence

from ksc.lang.types import INTEGER, Tensor
from ksc.python.code import builder, integers, tensors
from ksc.python.code.faults import canonical
from ksc.python.code.tensors import Index, Reader, Shape
from ksc.python.code.terms import Atom, Linear, Scope, as_bool, as_int
from ksc.python.values.arrays import Array, Base, Formula, Order, formula
from ksc.python.values.cells import region
from ksc.python.values.numbers import DType, element_type

_RECALLED = 4  # how many earlier masks a new one is compared with


class Mask:
    def __init__(self, shape: Shape, read: Reader) -> None:
        self.shape, self.read = shape, read
        self._home, self._positions = builder.current().scopes[-1], list[Atom]()
        ones = tensors.total(shape, lambda index: integers.choose(as_bool(read(index)), 1, 0))
        self.count = integers.natural(as_int(ones))

    @staticmethod
    def of(array: Array) -> Mask:
        """Equal masks are one object, even where the program spells `x > 0` out again."""
        b, read = builder.current(), array.reader()
        known = [each for each in b.masks if isinstance(each, Mask) and b.is_open(each._home)]
        for mask in known[-_RECALLED:]:
            if mask._is(array.shape, read):
                return mask
        b.masks.append(made := Mask(array.shape, read))
        return made

    def _is(self, shape: Shape, read: Reader) -> bool:
        """The builder shares equal calls, so equal formulas give the same variable."""
        if [*map(canonical, shape)] != [*map(canonical, self.shape)]:
            return False
        with builder.inside(Scope(builder.depth() + 1)):
            index = tuple(Linear.of(builder.counter(n)) for n in shape)
            return read(index) == self.read(index)

    def position(self, k: Index) -> Index:
        """Of the kth element that is true."""
        if not self._positions:
            with builder.back_in(self._home):
                size = (integers.product(self.shape),)
                flat = tensors.tabulate(
                    size, lambda i: self.read(tensors.unravel(i[0], self.shape))
                )
                found = builder.emit("$positions", Tensor(1, INTEGER), self.count, flat)
            self._positions.append(found)
        place = integers.natural(as_int(tensors.element(self._positions[0], k)))
        return tensors.unravel(place, self.shape)

    def choosing(self, selected: Reader, otherwise: Reader) -> Reader:
        """What is not selected is not computed, and so cannot fail."""
        return lambda i: tensors.branch(as_bool(self.read(i)), lambda: selected(i), otherwise(i))


class Selection(Formula):
    """See Note [Masks]. It `is_computed` unless it only picks elements."""

    def __init__(
        self, mask: Mask, dtype: DType, read: Reader, dense: Reader, *, is_computed: bool
    ) -> None:
        super().__init__((mask.count,), element_type(dtype), read, is_cheap=False)
        self.mask, self.dense, self.is_computed = mask, dense, is_computed
        self.loops = region().loops


def selected(mask: Mask, dtype: DType, read: Reader, dense: Reader, *, is_computed: bool) -> Array:
    content = Selection(mask, dtype, read, dense, is_computed=is_computed)
    return Array(Base(content, content.shape, dtype), content.shape, Order.CONTIGUOUS)


def selection_in(array: Array) -> Selection | None:
    """A loop that it was made outside of should read the few elements, not the whole mask."""
    content = array.base.get() if array.locate is None else None
    return content if isinstance(content, Selection) and content.loops == region().loops else None


def common_mask(arrays: Sequence[Array]) -> Mask | None:
    """The one that selected them all. What has been computed and stored is not computed again."""
    found = [selection_in(array) for array in arrays]
    masks = {x.mask if x and not (x.is_computed and x.tensor) else None for x in found}
    return masks.pop() if len(masks) == 1 else None


def spread(array: Array) -> Array:
    """The dense form of a selection. It may be read only where the mask is true."""
    content = selection_in(array)
    assert content
    return formula(content.mask.shape, array.dtype, content.dense, is_cheap=True)
