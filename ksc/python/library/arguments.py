"""What many of NumPy's functions do with their arguments: axes, dtypes, sizes and `out`."""

import numpy as np

from ksc.python.code.faults import fail, same_size
from ksc.python.dispatch import intrinsic, overload
from ksc.python.operations import elementwise, shapes
from ksc.python.operations.creation import dtype_of, integers_of
from ksc.python.values.arrays import Array
from ksc.python.values.numbers import is_number
from ksc.python.values.objects import integer, shape_value

ABSENT = object()  # a default, where None has a meaning

axis_of = intrinsic()(shapes.axis_of)


def numpy_has(*names, owner=np):
    """Those of these functions that this version of NumPy has."""
    return [vars(owner)[name] for name in names if name in vars(owner)]


@intrinsic()
def integers(value):
    """One integer or several, as a tuple."""
    return shape_value(tuple(integers_of(value, "a shape or a list of axes")))


@intrinsic()
def along(axis, key):
    """The subscript that has this key on one axis."""
    return (slice(None),) * axis + (key,)


@intrinsic()
def replaced(items, axis, *new):
    return (*items[:axis], *new, *items[axis + 1 :])


@intrinsic()
def check_shapes(first, second, what):
    """Raises ValueError unless they are equal. The compiler then knows that they are."""
    if len(first) != len(second):
        fail(ValueError, f"{what} must have one rank, but have {len(first)} and {len(second)}")
    for m, n in zip(first, second, strict=True):
        message = f"{what} do not fit: an axis has the sizes {{}} and {{}}"
        same_size(integer(m, "a size"), integer(n, "a size"), message)


@intrinsic(takes_none=True)
def into(out, value):
    """The value; or else `out`, once the value has been put in it."""
    if out is None:
        return value
    result = elementwise.as_operand(value)
    if isinstance(out, Array):
        shape = shape_value(elementwise.shape_of(result))
        check_shapes(shape, shape_value(out.shape), "the result and `out`")
    return elementwise.store(result, out, "this function")


@intrinsic(np.result_type)
def result_type(*arrays_and_dtypes):
    def sample(value):
        if not (isinstance(value, Array) or is_number(value)):
            return dtype_of(value)
        key = elementwise.promotion_key(elementwise.as_operand(value))
        return key() if isinstance(key, type) else key

    return np.result_type(*map(sample, arrays_and_dtypes))


@overload(np.common_type)
def common_type(*arrays):
    return np.result_type(*[inexact(a) for a in arrays]).type


def kind(a):
    return np.asarray(a).dtype.kind


def inexact(a):
    """An array of floats or of complex numbers."""
    return np.asarray(a, None if kind(a) in "fc" else float)


def conjugated(a):
    return np.conjugate(a) if kind(a) == "c" else a


def with_axis(a, axis):
    """An array and one of its axes. None stands for the only axis of its elements in order."""
    if axis is None or np.ndim(a) == 0:
        return np.reshape(a, -1), axis_of(axis or 0, 1)
    return np.asarray(a), axis_of(axis, np.ndim(a))


def as_indices(indices):
    is_empty = isinstance(indices, (list, tuple)) and len(indices) == 0
    if kind(indices) in "fc" and not is_empty:
        raise TypeError("indices must be integers")
    return np.asarray(indices, np.intp)
