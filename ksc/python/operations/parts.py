"""The real and the imaginary parts of arrays."""

from __future__ import annotations

import numpy as np

from ksc.python.dispatch import intrinsic
from ksc.python.values.arrays import Array, formula, kept_order
from ksc.python.values.numbers import parts


@intrinsic()
def part_of(array: Array, which: int) -> Array:
    """NumPy's is a view. This is a copy that is linked to the array: see Note [Aliases]."""
    read, dtype = array.reader(), np.empty(0, array.dtype).real.dtype
    part = formula(array.shape, dtype, lambda index: parts(read(index))[which], kept_order(array))
    part.base.link(array.base.candidates)
    return part
