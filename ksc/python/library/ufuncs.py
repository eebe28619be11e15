"""NumPy's ufuncs, for one element, and their methods. `operations.kernels` has the arithmetic."""

import numpy as np

from ksc.python.dispatch import kernel, overload
from ksc.python.operations import elementwise
from ksc.python.operations.kernels import from_prelude

for _name in ("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "cbrt", "hypot"):
    from_prelude(getattr(np, _name), _name)
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    from_prelude(getattr(np, _name), _name)
    from_prelude(getattr(np, f"arc{_name}"), f"a{_name}")
from_prelude(np.arctan2, "atan2")
from_prelude(np.fabs, "abs")
from_prelude(np.sign, "sign")
from_prelude(np.floor, "floor")
from_prelude(np.ceil, "ceil")
from_prelude(np.rint, "round")
from_prelude(np.fmod, "$fmod")


@kernel(np.floor, "biu")
@kernel(np.ceil, "biu")
def whole(x):
    return x


@overload(np.square)
def square(x):
    return x * x


@kernel(np.remainder, "f")
def remainder(x, y):
    rest = np.fmod(x, y)
    return rest + y if rest != 0 and (rest < 0) != (y < 0) else rest


@kernel(np.floor_divide, "f")
def floor_divide(x, y):
    """x / y may be rounded up to a whole number. This quotient is one, but for rounding."""
    rest = np.fmod(x, y)
    quotient = np.rint((x - rest) / y) - (rest != 0 and (rest < 0) != (y < 0))
    return quotient if y != 0 else np.floor(x / y)


@overload(np.ufunc.outer)
def outer(ufunc, a, b, /, **options):
    a, b = np.asarray(a), np.asarray(b)
    return ufunc(a[(...,) + (None,) * b.ndim], b, **options)


@overload(np.where)
def where(condition, *choices):
    return elementwise.where(condition, *choices) if choices else np.nonzero(condition)


@overload(np.clip, np.ndarray.clip)
def clip(a, a_min=None, a_max=None, out=None, *, min=None, max=None):
    low, high = (a_min, a_max) if min is None and max is None else (min, max)
    above = a if low is None else np.maximum(a, low)
    return np.positive(above, out=out) if high is None else np.minimum(above, high, out=out)
