"""What the library is written with, besides Python and NumPy. These exist only in compiled code."""

from __future__ import annotations

from ksc.python.code import builder, tensors
from ksc.python.code.faults import refuse
from ksc.python.code.tensors import Index, Shape
from ksc.python.code.terms import Atom, as_atom
from ksc.python.control.maps import stacked
from ksc.python.dispatch import call, intrinsic
from ksc.python.operations.creation import as_shape, dtype_of
from ksc.python.operations.elementwise import as_operand
from ksc.python.values import objects
from ksc.python.values.arrays import Array, stored
from ksc.python.values.cells import Value
from ksc.python.values.numbers import (
    COMPLEX128,
    FLOAT64,
    Scalar,
    convert,
    element_type,
    pair,
    parts,
    scalar,
)
from ksc.python.values.objects import is_constant, shape_value


@intrinsic()
def build(shape: Value, element: Value) -> Value:
    """The array of `element(i, j, ...)`, which may be a number or an array, and writes nothing."""

    def nest(sizes: Shape, outer: Index) -> Value:
        if not sizes:
            return call(element, *shape_value(outer))
        return stacked(sizes[0], lambda i: nest(sizes[1:], (*outer, i)))

    return nest(as_shape(shape), ())


@intrinsic()
def prelude(name: str, *args: Value, dtype: Value = None, shape: Value = ()) -> Value:
    """Calls a function of the prelude on numbers and arrays.

    Its result has this shape, and this dtype or else that of the last argument.
    """
    operands = list(map(as_operand, args))
    result = operands[-1].dtype if dtype is None else dtype_of(dtype)
    sizes = as_shape(shape)
    atoms: list[Atom] = [x.tensor() if isinstance(x, Array) else x.atom for x in operands]
    found = builder.emit(name, tensors.tensor_type(len(sizes), element_type(result)), *atoms)
    return stored(found, sizes, result) if sizes else Scalar(as_atom(found), result)


@intrinsic()
def known(value: Value, role: str = "this value") -> Value:
    """The value, which must be known at compile time. `role` names it in the refusal."""
    return objects.known(value, role)


@intrinsic(takes_none=True)
def is_known(value: Value) -> bool:
    return is_constant(value)


@intrinsic()
def unsupported(cause: str, advice: str) -> None:
    """Refuses the call, if compiling reaches this."""
    refuse(cause, advice)


@intrinsic()
def complex_parts(z: Value) -> Value:
    """The real and the imaginary part of one number."""
    x = scalar(z)
    dtype = x.dtype.type(0).real.dtype if x.dtype.kind == "c" else FLOAT64
    return tuple(Scalar(part, dtype, x.origin).plain() for part in parts(convert(x, COMPLEX128)))


@intrinsic()
def make_complex(real: Value, imaginary: Value) -> Value:
    return Scalar(pair(*(convert(scalar(x), FLOAT64) for x in (real, imaginary))), COMPLEX128)
