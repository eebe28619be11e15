"""Numba's own words."""

import warnings

import numba
import numba.typed
import numpy as np

from ksc.python.dispatch import SYNONYMS, overload
from ksc.python.operations.primitives import build

for _name in dir(numba.types):
    if isinstance(_kind := getattr(numba.types, _name), numba.types.Number | numba.types.Boolean):
        SYNONYMS[id(_kind)] = np.dtype(str(_kind)).type
SYNONYMS[id(numba.typed.List)] = list
SYNONYMS[id(numba.objmode)] = warnings.catch_warnings  # its block is compiled like any other


@overload(numba.prange)
def prange(*ends):
    return range(*ends)


def vectorized(function, signatures, *args):
    """What `numba.vectorize` makes of a function. The first signature that fits is used."""
    arrays = np.broadcast_arrays(*args)
    if not signatures:
        return build(arrays[0].shape, lambda *index: function(*[a[index] for a in arrays]))
    for given, result in signatures:
        if all([np.can_cast(a.dtype, code) for a, code in zip(arrays, given, strict=True)]):  # noqa: C419
            cast = [a.astype(code) for a, code in zip(arrays, given, strict=True)]
            return vectorized(function, (), *cast).astype(result)
    raise TypeError("no signature of this ufunc fits its arguments")
