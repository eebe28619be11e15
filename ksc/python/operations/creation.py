"""Making arrays, and turning other values into them."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from functools import reduce

import numpy as np

from ksc.lang.types import Tensor
from ksc.python.code import builder, integers, tensors
from ksc.python.code.faults import fail, refuse, require, same_size
from ksc.python.code.tensors import Shape
from ksc.python.code.terms import Int, as_int
from ksc.python.control.iteration import items_of
from ksc.python.control.maps import RAGGED, stacked
from ksc.python.dispatch import intrinsic
from ksc.python.values import lists
from ksc.python.values.arrays import Array, Order, formula, kept_order, stored
from ksc.python.values.cells import Value
from ksc.python.values.numbers import (
    FLOAT64,
    INT64,
    DType,
    Scalar,
    convert,
    element_type,
    is_number,
    scalar,
)
from ksc.python.values.objects import Range, description, integer, known, present


def dtype_of(value: Value) -> DType:
    """What NumPy takes for a `dtype` argument."""
    try:
        dtype: DType = np.dtype(known(value, "a dtype"))  # type: ignore[call-overload]
    except TypeError as error:
        fail(TypeError, str(error))
    element_type(dtype)
    return dtype


def integers_of(value: Value, role: str) -> list[Int]:
    """One integer, or a sequence of them whose length is known."""
    if is_number(value) or (isinstance(value, Array) and not value.rank):
        return [integer(value, role)]
    items = items_of(present(value))
    if not isinstance(items.count, int):
        advice = "Give it as a tuple."
        refuse(f"the length of {role} must be known at compile time", advice, [items.count])
    return [integer(items.at(k), role) for k in range(items.count)]


def as_shape(value: Value) -> Shape:
    sizes = integers_of(value, "a shape")
    for n in sizes:
        require(integers.at_most(0, n), ValueError, "an array cannot have the negative size {}", n)
    return tuple(integers.maximum(0, n) for n in sizes)


def is_sequence(value: Value) -> bool:
    return isinstance(value, tuple | Range) or lists.is_list(value)


def as_array(value: Value, dtype: DType | None = None) -> Array:
    """As `np.asarray`."""
    value = present(value)
    if isinstance(value, Array):
        return value if dtype is None or dtype == value.dtype else cast(value, dtype)
    if is_number(value):
        x = scalar(value)
        dtype = x.dtype if dtype is None else dtype
        return stored(convert(x, dtype), (), dtype)
    if not is_sequence(value):
        refuse(f"ksc cannot make an array of {description(value)}", "An array holds only numbers.")
    items = items_of(value)
    if items.limit is None:
        rows = stacked(items.count, lambda i: as_array(items.at(i), dtype))
        assert isinstance(rows, Array)
        return rows
    return _gathered([items.at(k) for k in range(items.limit)], dtype)


def _gathered(values: Sequence[Value], dtype: DType | None) -> Array:
    rows = [as_array(value, dtype) for value in values]
    if not rows:
        return filled((0,), 0, FLOAT64 if dtype is None else dtype)
    dtype = np.result_type(*(row.dtype for row in rows))
    if len({row.rank for row in rows}) > 1:
        fail(ValueError, "the rows of an array must all have the same rank")
    shape = tuple(
        reduce(lambda m, n: same_size(m, n, RAGGED), sizes)
        for sizes in zip(*(row.shape for row in rows), strict=True)
    )
    atoms = [as_array(row, dtype).tensor() for row in rows]
    if not shape:
        return stored(tensors.vector(atoms), (len(rows),), dtype)
    if dtype.kind == "c":  # `$stack` takes no pairs
        ragged = tensors.vector(atoms)
        return formula((len(rows), *shape), dtype, lambda index: tensors.element(ragged, index))
    t = Tensor(1 + len(shape), element_type(dtype))
    return stored(builder.emit("$stack", t, *atoms), (len(rows), *shape), dtype)


def cast(array: Array, dtype: DType) -> Array:
    read, source = array.reader(), array.dtype
    if element_type(dtype) == element_type(source) and np.can_cast(source, dtype):
        return stored(array.tensor(), array.shape, dtype, kept_order(array))
    return formula(
        array.shape, dtype, lambda i: convert(Scalar(read(i), source), dtype), kept_order(array)
    )


def filled(shape: Shape, value: Value, dtype: DType) -> Array:
    atom = convert(scalar(value), dtype)
    if shape and repr(atom) in ("0", "0.0", "False"):
        zeros = builder.emit("$zeros", Tensor(len(shape), element_type(dtype)), atom, *shape)
        return stored(zeros, shape, dtype)
    return formula(shape, dtype, lambda _: atom, is_cheap=True)


@intrinsic()
def check_device(device: Value) -> None:
    if known(device, "`device`") not in (None, "cpu"):
        fail(ValueError, 'the only device is "cpu"')


@intrinsic(np.asarray, np.asanyarray)
def asarray(
    a: Value, dtype: Value = None, order: Value = None, *, copy: Value = None, device: Value = None
) -> Array:
    check_device(device)
    if isinstance(copy, Enum):  # NumPy's own names for the three choices
        copy = {"ALWAYS": True, "NEVER": False}.get(copy.name)
    found = as_array(a, None if dtype is None else dtype_of(dtype))
    order = known(order, "`order`")
    if found is a and order == "C" and found.order < Order.CONTIGUOUS and not known(copy, "`copy`"):
        return found.copy_or_view()
    if found is a and known(copy, "`copy`"):
        found = found.copy(kept_order(found))
    elif found is a and order == "F" and found.rank > 1:
        return found.copy_or_view(Order.UNKNOWN)
    if found is not a and order in ("C", "F") and found.rank > 1:
        found.order = Order.CONTIGUOUS if order == "C" else Order.UNKNOWN
    return found


@intrinsic(np.array)
def array(
    object: Value, dtype: Value = None, *, copy: Value = True, order: Value = "K", ndmin: Value = 0
) -> Array:
    found = asarray(object, dtype, order, copy=copy)
    extra = as_int(integer(known(ndmin, "`ndmin`"), "`ndmin`")) - found.rank
    if not isinstance(extra, int) or extra <= 0:
        return found
    return found.view((1,) * extra + found.shape, lambda index: index[extra:], found.order)


@intrinsic(np.ndarray.astype)
def astype(a: Value, dtype: Value, *, copy: Value = True) -> Value:
    found = asarray(a, dtype, copy=known(copy, "`copy`") or None)
    return found if isinstance(a, Array) else found.item(())


@intrinsic(np.ndarray.copy)
def copy(a: Value, order: Value = "C") -> Value:
    return asarray(a, None, order, copy=True) if isinstance(a, Array) else a


@intrinsic(np.zeros, np.empty, np.ndarray)
def zeros(shape: Value, dtype: Value = None, order: Value = "C", *, device: Value = None) -> Array:
    check_device(device)
    made = filled(as_shape(shape), 0, dtype_of(dtype))
    if known(order, "`order`") == "F" and made.rank > 1:
        made.order = Order.UNKNOWN
    return made


@intrinsic()
def like(model: Value, value: Value, dtype: Value = None, shape: Value = None) -> Array:
    """An array that is full of one number, and otherwise like the model."""
    a = as_array(model)
    sizes = a.shape if shape is None else as_shape(shape)
    made = filled(sizes, value, a.dtype if dtype is None else dtype_of(dtype))
    made.order = kept_order(a) if made.rank > 1 else made.order
    return made


@intrinsic()
def iota(count: Value) -> Array:
    """np.arange(count)"""
    size = integers.maximum(0, integer(count, "a count"))
    return formula((size,), INT64, lambda index: index[0], is_cheap=True)
