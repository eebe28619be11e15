"""For the interpreter."""

import math

from scipy.special import lambertw


def lambert_w(x: float) -> float:
    if x <= -1 / math.e:
        return -1.0 if x == -1 / math.e else math.nan
    return float(lambertw(x, tol=1e-14).real)
