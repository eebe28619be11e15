"""What the modules that stand on `prelude/numerics` share: stacks of matrices, and lanes."""

import numpy as np

from ksc.lang.types import FLOAT, Tuple
from ksc.python.code import builder, tensors
from ksc.python.code.terms import as_atom
from ksc.python.dispatch import intrinsic
from ksc.python.operations.creation import as_shape
from ksc.python.operations.primitives import build
from ksc.python.values.arrays import stored
from ksc.python.values.numbers import FLOAT64, Scalar


@intrinsic()
def several(name, shapes, *arrays):
    """As `prelude`, for a function that gives a tuple of Floats and tensors of these shapes."""
    sizes = list(map(as_shape, shapes))
    types = tuple(tensors.tensor_type(len(shape), FLOAT) for shape in sizes)
    found = builder.emit(name, Tuple(types), *(array.tensor() for array in arrays))
    members = [builder.emit(f"get${k}${len(types)}", t, found) for k, t in enumerate(types, 1)]
    return tuple(
        stored(member, shape, FLOAT64) if shape else Scalar(as_atom(member), FLOAT64).plain()
        for member, shape in zip(members, sizes, strict=True)
    )


def each(function, a, rank):
    """The function of each part of an array that has its last `rank` axes."""
    if a.ndim == rank:
        return function(a)
    return build(a.shape[: a.ndim - rank], lambda *i: function(a[i]))


def each_lane(function, a, axis):
    """The same along one axis, for a function that gives a vector."""
    return np.moveaxis(each(function, np.moveaxis(a, axis, -1), 1), -1, axis)


def in_precision_of(value, *given):
    """The prelude computes in Floats. NumPy gives float32 for float32."""
    if isinstance(value, tuple):
        return tuple([in_precision_of(member, *given) for member in value])
    dtype = np.result_type(*given)
    if dtype == np.float32 or dtype == np.complex64:
        return value.astype(np.complex64 if np.iscomplexobj(value) else np.float32)
    return value
