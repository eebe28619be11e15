"""Numba's own words."""

import numba
import numba.typed
import numpy as np

from ksc.python.dispatch import SYNONYMS, overload
from ksc.python.operations.primitives import build

for _name in dir(numba.types):
    if isinstance(_kind := getattr(numba.types, _name), numba.types.Number | numba.types.Boolean):
        SYNONYMS[id(_kind)] = np.dtype(str(_kind)).type
SYNONYMS[id(numba.typed.List)] = list


@overload(numba.prange)
def prange(*ends):
    return range(*ends)


def vectorized(function, *args):
    """What `numba.vectorize` makes of a function."""
    arrays = np.broadcast_arrays(*args)
    return build(arrays[0].shape, lambda *index: function(*[a[index] for a in arrays]))
