"""What `array_api_compat` builds on NumPy's private functions. The rest compiles as it stands."""

import numpy as np
from array_api_compat.numpy import linalg  # type: ignore[import-not-found, unused-ignore]

from ksc.python.dispatch import overload


@overload(linalg.solve)
def solve(x1, x2, /):
    return np.linalg.solve(x1, x2)
