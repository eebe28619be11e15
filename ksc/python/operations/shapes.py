"""The views that change an array's shape, and its attributes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ksc.python.code import builder, integers
from ksc.python.code.faults import (
    Negative,
    canonical,
    fail,
    has_been_negative,
    refuse,
    require,
    same_size,
)
from ksc.python.code.logic import negation
from ksc.python.code.tensors import Index, Shape, unravel
from ksc.python.code.terms import Atom, Int
from ksc.python.dispatch import intrinsic
from ksc.python.operations.creation import as_array, integers_of
from ksc.python.values.arrays import Array, Order, formula, kept_order
from ksc.python.values.cells import Value
from ksc.python.values.numbers import python_int
from ksc.python.values.objects import integer, known, shape_value

_RESHAPE = "cannot reshape an array of size {} into one of size {}"
_AMBIGUOUS = "-1 is ambiguous beside a size of 0"


def axis_of(value: Value, rank: int) -> int:
    axis = integer(known(value, "an axis"), "an axis")
    assert isinstance(axis, int)
    if not -rank <= axis < rank:
        fail(np.exceptions.AxisError, f"axis {axis} is out of bounds for an array of rank {rank}")
    return axis % rank


@intrinsic()
def axes_of(value: Value, rank: int) -> tuple[int, ...]:
    """None, an axis or several, as numbers from 0."""
    if value is None:
        return tuple(range(rank))
    given = known(value, "an axis")
    axes = tuple(axis_of(each, rank) for each in (given if isinstance(given, tuple) else [given]))
    if len(set(axes)) < len(axes):
        fail(ValueError, "an axis is repeated")
    return axes


@intrinsic(np.ndarray.shape, np.shape)
def shape(a: Value) -> Value:
    return shape_value(as_array(a).shape)


@intrinsic(np.ndarray.ndim, np.ndim)
def ndim(a: Value) -> Value:
    return as_array(a).rank


@intrinsic(np.ndarray.size, np.size)
def size(a: Value, axis: Value = None) -> Value:
    sizes = as_array(a).shape
    return python_int(integers.product(sizes[k] for k in axes_of(axis, len(sizes))))


@intrinsic(np.ndarray.dtype)
def dtype(a: Value) -> Value:
    return as_array(a).dtype


@intrinsic(np.transpose, np.ndarray.T)
def transpose(a: Value, axes: Value = None) -> Array:
    array = as_array(a)
    order = axes_of(axes, array.rank)[:: -1 if axes is None else 1]
    if len(order) != array.rank:
        fail(ValueError, "axes don't match array")
    long = [axis for axis in order if array.shape[axis] != 1]
    return array.view(
        tuple(array.shape[axis] for axis in order),
        lambda index: tuple(index[order.index(axis)] for axis in range(len(order))),
        array.order if long == sorted(long) else Order.UNKNOWN,
        frozenset(k for k, axis in enumerate(order) if array.is_whole(axis)),
    )


@intrinsic(np.diagonal, np.ndarray.diagonal)
def diagonal(a: Value, offset: Value = 0, axis1: Value = 0, axis2: Value = 1) -> Array:
    array, k = as_array(a), integer(offset, "an offset")
    first, second = axes_of((axis1, axis2), array.rank)
    starts = {first: integers.maximum(0, -k), second: integers.maximum(0, k)}
    count = integers.maximum(0, integers.minimum(*(array.shape[x] - s for x, s in starts.items())))
    rest = [axis for axis in range(array.rank) if axis not in starts]

    def locate(index: Index) -> Index:
        return tuple(
            starts[x] + index[-1] if x in starts else index[rest.index(x)]
            for x in range(array.rank)
        )

    view = array.view((*(array.shape[x] for x in rest), count), locate, Order.UNKNOWN)
    view.is_writeable = False
    return view


@intrinsic()
def rotated(a: Value, axis: int, by: Value) -> Array:
    """np.roll by a few places, as a formula.

    The `wrapped` place is always right. But the test lets the `interior` pass find a stencil.
    """
    array, shift = as_array(a), integer(by, "a shift")
    array.force()
    read, n = array.reader(), array.shape[axis]
    first = integers.remainder(-shift, integers.maximum(n, 1))

    def element(index: Index) -> Atom:
        i, j = index[axis] - shift, index[axis] + first
        wrapped = integers.choose(integers.less(j, n), j, j - n)
        place = integers.choose(integers.within(i, 0, n - 1), i, wrapped)
        return read((*index[:axis], place, *index[axis + 1 :]))

    return formula(array.shape, array.dtype, element, kept_order(array))


def _ravel(index: Sequence[Int], sizes: Sequence[Int]) -> Int:
    flat: Int = 0
    for i, n in zip(index, sizes, strict=True):
        flat = integers.times(flat, n) + i
    return flat


def reshaped(array: Array, target: Shape) -> Array:
    """A view, whatever the strides. Only the axes that do not match at either end are mixed."""
    return _reshaped(array, target)[0]


def _reshaped(array: Array, target: Shape) -> tuple[Array, bool]:
    """Says too whether any axes are merged."""
    old, new = ([k for k, n in enumerate(sizes) if n != 1] for sizes in (array.shape, target))
    matched: dict[int, int] = {}
    for end in (0, -1):
        while old and new and canonical(array.shape[old[end]]) == canonical(target[new[end]]):
            matched[old.pop(end)] = new.pop(end)
    if old or new:
        same_size(integers.product(array.shape), integers.product(target), _RESHAPE)

    def locate(index: Index) -> Index:
        flat = _ravel([index[k] for k in new], [target[k] for k in new])
        found = dict(zip(old, unravel(flat, [array.shape[k] for k in old]), strict=True))
        return tuple(
            index[matched[k]] if k in matched else found.get(k, 0) for k in range(array.rank)
        )

    if array.shape == target:
        return Array(
            array.base, target, array.order, array.locate, array.whole_axes, array.is_writeable
        ), False
    whole = frozenset(to for axis, to in matched.items() if array.is_whole(axis))
    return array.view(target, locate, array.order, whole), len(old) > 1


@intrinsic(np.reshape)
def reshape(a: Value, shape: Value, order: Value = "C") -> Array:
    array = as_array(a)
    if known(order, "`order`") == "F":
        return transpose(
            reshape(transpose(array), shape_value(tuple(integers_of(shape, "a shape")))[::-1])
        )
    if order != "C":
        refuse(f"ksc cannot reshape in the order {order!r}", "Use 'C' or 'F'.")
    view, merges = _reshaped(array, _completed(integers_of(shape, "a shape"), array))
    return view.copy_or_view() if merges and array.order < Order.CONTIGUOUS else view


def _completed(sizes: list[Int], array: Array) -> Shape:
    """The shape, with a size for its -1."""
    if has_been_negative():
        return _completed_at_run_time(sizes, array)
    for n in sizes:
        if not isinstance(n, int):
            message = "the size {} stands for the rest of the array, so write it as a constant"
            require(integers.at_most(0, n), Negative, message, n)
    free = [k for k, n in enumerate(sizes) if isinstance(n, int) and n < 0]
    if len(free) > 1:
        fail(ValueError, "can only specify one unknown dimension")
    sizes = [integers.maximum(0, n) for n in sizes]
    for k in free:
        have, others = list(array.shape), sizes[:k] + sizes[k + 1 :]
        require(negation(integers.equal(integers.product(others), 0)), ValueError, _AMBIGUOUS)
        for n in list(others):
            if n in have:
                have.remove(n)
                others.remove(n)
        sizes[k] = integers.quotient(integers.product(have), integers.product(others))
    return tuple(sizes)


def _completed_at_run_time(sizes: list[Int], array: Array) -> Shape:
    """See Note [Negative numbers]."""
    free = [integers.less(n, 0) for n in sizes]
    count: Int = sum(integers.choose(is_free, 1, 0) for is_free in free)
    require(integers.at_most(count, 1), ValueError, "can only specify one unknown dimension")
    given = integers.product(integers.choose(x, 1, n) for x, n in zip(free, sizes, strict=True))
    require(integers.at_most(count, given), ValueError, _AMBIGUOUS)
    rest = integers.quotient(integers.product(array.shape), integers.maximum(1, given))
    return tuple(
        integers.maximum(0, integers.choose(x, rest, n)) for x, n in zip(free, sizes, strict=True)
    )


@intrinsic(np.ravel, np.ndarray.ravel)
def ravel(a: Value, order: Value = "C") -> Array:
    """Unlike `reshape`, it copies whatever is not contiguous."""
    array = as_array(a)
    if known(order, "`order`") in ("A", "K") and (
        array.rank < 2 or array.order is Order.CONTIGUOUS
    ):
        order = "C"
    flat = reshape(array, -1, order)
    is_view = flat.base is array.base and (array.order < Order.CONTIGUOUS or order != "C")
    return flat.copy_or_view() if is_view else flat


def set_shape(array: Array, value: Value) -> None:
    """array.shape = value"""
    if array.depth < builder.depth() or array.order < Order.CONTIGUOUS:
        refuse("ksc cannot set the shape of this array here", "Write `a = a.reshape(...)`.")
    view = reshape(replace(array), value)  # a view's map may read its parent's shape later
    array.shape, array.locate, array.whole_axes = view.shape, view.locate, view.whole_axes
