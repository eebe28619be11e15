"""The module `math`. It computes in float64, and gives Python's own numbers."""

import math

import numpy as np

from ksc.python.dispatch import folded, overload

folded(*(each for each in vars(math).values() if callable(each)))


def _like(ufunc):
    return lambda *xs: float(ufunc(*[float(x) for x in xs]))


for _name in ("exp", "expm1", "log1p", "log2", "log10", "sqrt", "cbrt", "fabs", "fmod", "hypot"):
    overload(getattr(math, _name))(_like(getattr(np, _name)))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    overload(getattr(math, _name))(_like(getattr(np, _name)))
    overload(getattr(math, f"a{_name}"))(_like(getattr(np, f"arc{_name}")))
overload(math.atan2)(_like(np.arctan2))
overload(math.pow)(_like(np.power))


@overload(math.log)
def log(x, base=None, /):
    return float(np.log(float(x))) if base is None else math.log(x) / math.log(base)


@overload(math.floor)
def floor(x, /):
    return int(np.floor(x))


@overload(math.ceil)
def ceil(x, /):
    return int(np.ceil(x))
