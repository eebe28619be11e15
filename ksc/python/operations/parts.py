"""The real and the imaginary parts of arrays."""

from __future__ import annotations

import numpy as np

from ksc.python.code.tensors import Index
from ksc.python.code.terms import Atom
from ksc.python.dispatch import intrinsic
from ksc.python.operations import elementwise
from ksc.python.values.arrays import Array, formula, kept_order
from ksc.python.values.cells import Value
from ksc.python.values.numbers import pair, parts


@intrinsic()
def part_of(array: Array, which: int) -> Array:
    """NumPy's is a view. This is a copy that is linked to the array: see Note [Aliases]."""
    read, dtype = array.reader(), np.empty(0, array.dtype).real.dtype
    part = formula(array.shape, dtype, lambda index: parts(read(index))[which], kept_order(array))
    part.base.link(array.base.candidates)
    return part


def set_part(array: Array, which: int, value: Value) -> None:
    old = array.reader()
    new = elementwise.reader(
        elementwise.as_operand(value), array.shape, np.empty(0, array.dtype).real.dtype
    )

    def read(index: Index) -> Atom:
        kept = parts(old(index))[1 - which]
        return pair(kept, new(index)) if which else pair(new(index), kept)

    array.overwrite(formula(array.shape, array.dtype, read))
