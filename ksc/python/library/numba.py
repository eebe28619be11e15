"""Numba's own words."""

import numba

from ksc.python.dispatch import overload


@overload(numba.prange)
def prange(*ends):
    return range(*ends)
