"""`np.ma`."""

import numpy as np

from ksc.python.dispatch import overload


@overload(np.ma.isMaskedArray, np.ma.is_masked)
def is_masked(x):
    """Compiled code refuses a masked array, so what it has is none."""
    return False
