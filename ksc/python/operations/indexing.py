"""Subscripts of arrays.

Every subscript selects a view. For an integer or a Boolean array among the indices, the view's map
reads that array; NumPy's result is then a copy of the view, and a write goes through it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ksc.lang.types import INTEGER
from ksc.python.code import builder, integers, tensors
from ksc.python.code.faults import fail, refuse, require, same_size
from ksc.python.code.logic import negation
from ksc.python.code.tensors import Index, Shape
from ksc.python.code.terms import Atom, Int, Linear, as_int
from ksc.python.dispatch import intrinsic
from ksc.python.operations import elementwise
from ksc.python.operations.creation import as_array, is_sequence
from ksc.python.values.arrays import Array, Formula, Order, formula, kept_order
from ksc.python.values.cells import Value
from ksc.python.values.masks import Mask, selected, selection_in
from ksc.python.values.numbers import (
    BOOLEAN,
    INT64,
    UINT64,
    Origin,
    Scalar,
    convert,
    held,
    is_number,
    scalar,
)
from ksc.python.values.objects import description, integer, present


@dataclass(frozen=True, slots=True)
class Stride:
    """What a slice selects."""

    start: Int
    count: Int
    step: Int

    def at(self, i: Int) -> Int:
        return self.start + integers.times(self.step, i)


def resolve(key: slice, size: Int) -> Stride:
    """The start need not be clipped on the side where nothing is then selected."""
    step = 1 if key.step is None else integer(key.step, "a slice's step")
    require(negation(integers.equal(step, 0)), ValueError, "slice step cannot be zero")

    def bound(value: Value, default: Int, low: Int | None, high: Int | None) -> Int:
        if value is None:
            return default
        i = integer(value, "a slice's bound")
        is_negative = integers.less(i, 0)
        behind = (
            i + size if low is None or is_negative is False else integers.maximum(low, i + size)
        )
        ahead = i if high is None or is_negative is True else integers.minimum(i, high)
        return integers.choose(is_negative, behind, ahead)

    forwards, ends = integers.less(0, step), []
    if forwards is not False:
        ends.append((bound(key.start, 0, 0, None), bound(key.stop, size, None, size)))
    if forwards is not True:
        ends.append((bound(key.start, size - 1, None, size - 1), bound(key.stop, -1, -1, None)))
    start, stop = (integers.choose(forwards, a, b) for a, b in zip(ends[0], ends[-1], strict=True))
    count = integers.steps(start, stop, step)
    if _is_one_place(key) and not (isinstance(count, int) or builder.current().stretches):
        require(
            integers.equal(count, 1),
            elementwise.Stretch,
            "a slice has {} elements, not {}",
            count,
            1,
        )
        count = 1  # see Note [Broadcasting]
    elif key.start is not None and key.stop is not None and step == 1:
        first, last = (integer(end, "a slice's bound") for end in (key.start, key.stop))
        count = integers.minimum(count, 1) if last - first == 1 else count
    return Stride(start, count, step)


def _is_one_place(key: slice) -> bool:
    """As in `x[:, :1]` and `x[-1:]`."""
    start, stop = 0 if key.start is None else key.start, key.stop
    if key.step is not None or type(start) is not int:
        return False
    return start == -1 if stop is None else type(stop) is int and stop == start + 1 and stop != 0


def position(i: Int, size: Int, *, is_checked_later: bool = False) -> Int:
    """A subscript, wrapped round if it is negative. Its error may wait until it is used."""
    i = integers.choose(integers.less(i, 0), i + size, i)
    if isinstance(i, int) and isinstance(size, int) and not 0 <= i < size:
        fail(IndexError, f"index {i - size * (i < 0)} is out of range for size {size}")
    builder.current().work += is_checked_later
    if is_checked_later or (integers.is_natural(i) and integers.is_natural(size - 1 - i)):
        return i
    return integers.bounded(
        builder.emit("$bound", INTEGER, i, size), integers.MODEST, [0], [size - 1]
    )


@intrinsic(np.nonzero, np.ndarray.nonzero)
def nonzero(a: Value) -> tuple[Array, ...]:
    mask = Mask.of(as_array(a, BOOLEAN))

    def along(axis: int) -> Array:
        return formula((mask.count,), INT64, lambda k: mask.position(k)[axis], is_cheap=True)

    return tuple(map(along, range(len(mask.shape))))


def _item(item: Value) -> Value:
    """One member of a subscript: None, an ellipsis, a slice, an Int, or an array."""
    item = present(item) if not isinstance(item, slice) else item
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if is_sequence(item):
        item = as_array(item)
        item = as_array(item, INT64) if item.shape == (0,) else item
    if not (isinstance(item, Array) or is_number(item)):
        fail(IndexError, f"{description(item)} is not an index")
    dtype, rank = (item.dtype, item.rank) if isinstance(item, Array) else (scalar(item).dtype, 0)
    if dtype == BOOLEAN and not rank:
        refuse("ksc cannot index an array with one bool", "Use `if`, or int() of it.")
    if dtype.kind not in "biu" and rank:
        fail(IndexError, "arrays used as indices must be of integer or Boolean type")
    return item if rank else integer(item, "an index")


def _items(array: Array, key: Value) -> list[Value]:
    """One for each axis, and the Nones. A mask becomes the positions where it is true."""
    given = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    is_mask = [isinstance(item, Array) and item.dtype == BOOLEAN for item in given]
    taken = sum(
        item.rank if isinstance(item, Array) and mask else item is not None and item is not Ellipsis
        for item, mask in zip(given, is_mask, strict=True)
    )
    if taken > array.rank or given.count(Ellipsis) > 1:
        fail(IndexError, f"too many indices for an array of rank {array.rank}")
    items: list[Value] = []
    for item, mask in zip(given, is_mask, strict=True):
        if item is Ellipsis:
            items += [Ellipsis, *[slice(None)] * (array.rank - taken)]
        elif isinstance(item, Array) and mask:
            _check_mask(item, array.shape[_axes(items) :])
            items += nonzero(item)
        else:
            items.append(item)
    return items + [slice(None)] * (array.rank - _axes(items))


def _axes(items: Sequence[Value]) -> int:
    return sum(item is not None and item is not Ellipsis for item in items)


def _check_mask(mask: Array, shape: Shape) -> None:
    for m, n in zip(mask.shape, shape, strict=False):
        same_size(m, n, "a Boolean index has size {} on an axis of size {}", IndexError)


def select(array: Array, key: Value) -> tuple[Array | Index, bool]:
    """A view, or the index of one element; and whether there are arrays in the subscript."""
    items = _items(array, key)
    arrays = [item for item in items if isinstance(item, Array)]
    if arrays or not all(
        item is None or item is Ellipsis or isinstance(item, slice) for item in items
    ):
        array.base.tensor()  # a formula has no checks, and could be read many times over
    block = elementwise.broadcast_shapes((), *(item.shape for item in arrays))

    # The arrays' axes stand where the arrays do if those are side by side, and otherwise first.
    fancy = [k for k, item in enumerate(items) if isinstance(item, Array | int | Linear)]
    first = fancy[0] if arrays and fancy[-1] - fancy[0] == len(fancy) - 1 else -1
    shape: list[Int] = list(block) if first < 0 else []
    start, whole = 0, set()
    picks: list[Callable[[Index], Int]] = []
    for k, item in enumerate(items):
        axis = len(picks)
        if k == first:
            start, shape = len(shape), shape + list(block)
        if item is None:
            shape.append(1)
        elif isinstance(item, slice):
            stride = resolve(item, array.shape[axis])
            if stride == Stride(0, array.shape[axis], 1) and array.is_whole(axis):
                whole.add(len(shape))
            picks.append(_strided(stride, len(shape)))
            shape.append(stride.count)
        elif isinstance(item, Array):
            picks.append(
                _gathered(
                    array,
                    axis,
                    elementwise.reader(item, block, INT64),
                    slice(start, start + len(block)),
                )
            )
        elif isinstance(item, int | Linear):
            i = _place(array, axis, item)
            picks.append(lambda _, i=i: i)  # type: ignore[misc]
    if not shape and Ellipsis not in items:
        return tuple(pick(()) for pick in picks), False
    order = Order.UNKNOWN if arrays else _order(array, items)
    if array.locate is None and all(item is Ellipsis or item == slice(None) for item in items):
        return Array(array.base, array.shape, array.order, is_writeable=array.is_writeable), False
    view = array.view(
        tuple(shape), lambda index: tuple(pick(index) for pick in picks), order, frozenset(whole)
    )
    return view, bool(arrays)


def _strided(stride: Stride, axis: int) -> Callable[[Index], Int]:
    return lambda index: stride.at(index[axis])


def _place(array: Array, axis: int, i: Int) -> Int:
    """Where nothing may read the index, as on a new axis, no check of it would be kept."""
    size, content = array.shape[axis], array.base.value
    if size == 1 or not array.is_writeable or (isinstance(content, Formula) and content.is_cheap):
        require(
            integers.within(i, -size, size - 1),
            IndexError,
            "index {} is out of range for size {}",
            i,
            size,
        )
    return position(i, size, is_checked_later=array.is_whole(axis))


def _gathered(array: Array, axis: int, read: tensors.Reader, axes: slice) -> Callable[[Index], Int]:
    return lambda index: _place(array, axis, as_int(read(index[axes])))


def _order(array: Array, items: Sequence[Value]) -> Order:
    """Rows that follow one another, of a contiguous array, are contiguous."""
    slices = [item for item in items if item is not None and item is not Ellipsis]
    while slices and not isinstance(slices[0], slice):
        del slices[0]
    is_run = all(isinstance(s, slice) and s.step is None for s in slices)
    is_run = is_run and all(s == slice(None) for s in slices[1:])
    if is_run and array.order is Order.CONTIGUOUS:
        return Order.CONTIGUOUS
    is_line = sum(isinstance(item, slice) for item in items) <= 1
    return Order.ROW_MAJOR if is_line else min(array.order, Order.ROW_MAJOR)


def _whole_mask(array: Array, key: Value) -> Mask | None:
    """If the subscript is a Boolean for each element."""
    if not (isinstance(key, Array) and key.dtype == BOOLEAN and key.rank == array.rank > 0):
        return None
    _check_mask(key, array.shape)
    return Mask.of(key)


@intrinsic(np.ndarray.__getitem__)
def read(array: Array, key: Value) -> Value:
    found, is_fancy = select(array, key)
    if not isinstance(found, Array):
        return array.item(found)
    if not is_fancy:
        return found
    if mask := _whole_mask(array, key):
        return selected(mask, array.dtype, found.reader(), array.reader(), is_computed=False)
    leads = (
        not isinstance(key, tuple)
        or all(isinstance(k, slice) for k in key[1:] if not is_number(k))
        and not isinstance(key[0], slice)
    )
    indices = [k for k in (key if isinstance(key, tuple) else (key,)) if isinstance(k, Array)]
    is_plain = leads and kept_order(array, *indices) is Order.CONTIGUOUS
    return found.copy(Order.CONTIGUOUS if is_plain else Order.UNKNOWN)


@intrinsic(np.ndarray.__setitem__)
def write(array: Array, key: Value, value: Value) -> None:
    is_complex = is_number(value) and elementwise.promotion_key(scalar(value)) is complex
    if is_complex and array.dtype.kind in "iuf":
        fail(TypeError, "a complex number cannot be stored in a real array")
    if mask := _whole_mask(array, key):
        if is_number(value):
            filling = Scalar(convert(scalar(value), array.dtype), array.dtype)
            array.overwrite(elementwise.where(key, filling, array))
            return
        source = isinstance(value, Array) and value.dtype == array.dtype and selection_in(value)
        if source and source.mask is mask:
            changed = mask.choosing(source.dense, array.reader())
            array.overwrite(formula(array.shape, array.dtype, changed))
            return
    found, is_fancy = select(array, key)
    if is_number(value) and not is_fancy:
        x = scalar(value)
        # NumPy checks that it fits, as for Python's.
        if array.dtype.kind == "i" and x.dtype != UINT64:
            value = Scalar(x.atom, x.dtype, Origin.PYTHON)
    if not isinstance(found, Array):
        if isinstance(value, Array) and value.rank or is_sequence(value):
            fail(ValueError, "an element of an array cannot be set to a sequence")
        index = found
        found = array.view((), lambda _: index, array.order)
    elementwise.assign(found, value)


@intrinsic(np.ufunc.at)
def at(ufunc: np.ufunc, array: Array, indices: Value, *others: Value) -> None:
    """Unlike `array[indices] += b`, it counts an index each time that it occurs."""
    found, _ = select(array, indices)
    target = found if isinstance(found, Array) else array.view((), lambda _: found, array.order)
    operands = [elementwise.as_operand(other) for other in others]
    dtypes = elementwise.loop_dtypes(ufunc, [array, *operands])
    element = elementwise.kernel_of(ufunc, dtypes)
    readers = [
        elementwise.reader(x, target.shape, t) for x, t in zip(operands, dtypes[1:], strict=False)
    ]

    def updated(tensor: Atom, index: Index) -> Atom:
        old = Scalar(held(tensors.element(tensor, target.place(index)), array.dtype), array.dtype)
        new = element(convert(old, dtypes[0]), *(each(index) for each in readers))
        return convert(Scalar(new, dtypes[-1]), array.dtype)

    target.update(updated)
