"""NumPy's ufuncs, for one element, and their methods. `operations.kernels` has the arithmetic."""

import builtins

import numpy as np

from ksc.python.code.faults import Unsupported
from ksc.python.dispatch import RULES, kernel, overload
from ksc.python.library.arguments import as_indices, axis_of, inexact, into, kind
from ksc.python.operations import elementwise
from ksc.python.operations.kernels import from_prelude
from ksc.python.operations.primitives import build, known, prelude, unsupported

_LOG_2 = float(np.log(2))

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
from_prelude(np.logaddexp, "logaddexp")


@kernel(np.floor, "biu")
@kernel(np.ceil, "biu")
@kernel(np.trunc, "biu")
def whole(x):
    return x


@overload(np.square)
def square(x):
    return x * x


@kernel(np.remainder, "f")
def remainder(x, y):
    rest = np.fmod(x, y)
    if rest == 0:  # it has the sign of y, and still the slope of the rest
        return np.copysign(0.0, y) - (prelude("stop_gradient", rest) - rest)
    return rest + y if (rest < 0) != (y < 0) else rest


@kernel(np.floor_divide, "f")
def floor_divide(x, y):
    """x / y may be rounded up to a whole number. This quotient is one, but for rounding."""
    rest = np.fmod(x, y)
    quotient = np.rint((x - rest) / y) - (rest != 0 and (rest < 0) != (y < 0))
    return np.floor(x / y) if y == 0 else np.copysign(0.0, x / y) if quotient == 0 else quotient


@kernel(np.fmod, "iu")
def whole_fmod(x, y):
    rest = x % y
    return rest - y if rest != 0 and (x < 0) != (y < 0) else rest


@kernel(np.trunc, "f")
def trunc(x):
    return np.ceil(x) if x < 0 else np.floor(x)


@kernel(np.sign, "iu")
def sign(x):
    return int(x > 0) - int(x < 0)


@kernel(np.reciprocal, "f")
def reciprocal(x):
    return 1 / x


@kernel(np.reciprocal, "iu")
def whole_reciprocal(x):
    if x == 0:
        raise Unsupported("the reciprocal of the integer 0 is not defined: make it a float")
    return x if x == 1 or x == -1 else 0


@overload(np.float_power)
def float_power(x, y):
    return x**y


@kernel(np.exp2, "fc")
def exp2(x):
    return 2.0**x


@kernel(np.logaddexp2, "f")
def logaddexp2(x, y):
    return np.logaddexp(x * _LOG_2, y * _LOG_2) / _LOG_2


@overload(np.deg2rad, np.radians)
def radians(x):
    return x * (np.pi / 180)


@overload(np.rad2deg, np.degrees)
def degrees(x):
    return x * (180 / np.pi)


@kernel(np.fmax, "biuf")
def fmax(x, y):
    return x if np.isnan(y) else y if np.isnan(x) else np.maximum(x, y)


@kernel(np.fmin, "biuf")
def fmin(x, y):
    return x if np.isnan(y) else y if np.isnan(x) else np.minimum(x, y)


@overload(np.heaviside)
def heaviside(x, at_zero):
    return at_zero if x == 0 else x if np.isnan(x) else x.dtype.type(x > 0)


@overload(np.gcd)
def gcd(x, y):
    while y != 0:
        x, y = y, x % y
    return abs(x)


@overload(np.lcm)
def lcm(x, y):
    return abs(x) // np.gcd(x, y) * abs(y)


# The parts of a float


@overload(np.signbit)
def signbit(x):
    return prelude("$signbit", x, dtype=bool)


@overload(np.copysign)
def copysign(x, y):
    return x if np.signbit(x) == np.signbit(y) else -x


@overload(np.ldexp)
def ldexp(x, exponent):
    """In three steps, since 2**exponent may be no float where the result is one."""
    n = min(max(int(exponent), -2200), 2200)
    third = 2.0 ** float(n // 3)
    return x * 2.0 ** float(n - 2 * (n // 3)) * third * third


@overload(np.spacing)
def spacing(x):
    """The gap to the next float of this dtype, away from zero."""
    limits, size = np.finfo(x.dtype), abs(x)
    gap = np.ldexp(1.0, np.frexp(max(size, limits.tiny))[1] - 1 - limits.nmant)
    return np.nan if not np.isfinite(x) else -gap if x < 0 else gap


def frexp(x, /):
    x = np.fabs(x).dtype.type(x)
    size = np.where(np.isfinite(x) & (x != 0), np.abs(x), 0.5)
    guess = np.floor(np.log2(size)).astype(np.intc)  # rounding may make it one too great
    exponent = guess + (np.ldexp(size, -guess) >= 1)
    return np.ldexp(x, -exponent), exponent


def modf(x, /):
    x = np.fabs(x).dtype.type(x)
    return np.copysign(np.where(np.isinf(x), 0, x - np.trunc(x)), x), np.trunc(x)


def divmod_(x1, x2, /):
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


RULES.update({np.frexp: frexp, np.modf: modf, np.divmod: divmod_})  # they have two results


# Methods


@overload(np.ufunc.accumulate)
def accumulate(ufunc, array, axis=0, dtype=None, out=None):
    if dtype is None and out is not None:
        dtype = out.dtype
    found = np.array(array, ufunc.reduce(np.ones(1, np.asarray(array).dtype), dtype=dtype).dtype)
    rows = np.moveaxis(found, axis_of(axis, found.ndim), 0)
    for i in range(1, len(rows)):
        rows[i] = ufunc(rows[i - 1], rows[i])
    return into(out, found)


@overload(np.ufunc.reduceat)
def reduceat(ufunc, array, indices, axis=0, dtype=None, out=None):
    rows, starts = np.moveaxis(array, axis_of(axis, np.ndim(array)), 0), as_indices(indices)
    if np.any((starts < 0) | (starts >= len(rows))):
        raise IndexError("an index of reduceat is out of bounds")
    stops = np.maximum(np.append(starts, len(rows))[1:], starts + 1)
    found = build(len(starts), lambda k: ufunc.reduce(rows[starts[k] : stops[k]], dtype=dtype))
    return into(out, np.moveaxis(found, 0, axis))


@overload(np.ufunc.outer)
def outer(ufunc, a, b, /, **options):
    a, b = np.asarray(a), np.asarray(b)
    return ufunc(a[(...,) + (None,) * b.ndim], b, **options)


# Functions of each element that are not ufuncs


@overload(np.where)
def where(condition, *choices):
    return elementwise.where(condition, *choices) if choices else np.nonzero(condition)


@overload(np.clip, np.ndarray.clip)
def clip(a, a_min=None, a_max=None, out=None, *, min=None, max=None):
    low, high = (a_min, a_max) if min is None and max is None else (min, max)
    if kind(a) in "iu":  # a bound that its dtype cannot hold is no bound
        limits = np.iinfo(np.asarray(a).dtype)
        low = builtins.max(low, limits.min) if type(low) is int and limits.bits < 64 else low
        high = builtins.min(high, limits.max) if type(high) is int and limits.bits < 64 else high
    above = a if low is None else np.maximum(a, low)
    return np.positive(above, out=out) if high is None else np.minimum(above, high, out=out)


@overload(np.round, np.around, np.ndarray.round)
def round_(a, decimals=0, out=None):
    a, scale = np.asarray(a), 10.0 ** float(abs(decimals))
    if a.dtype.kind in "iu":
        return into(
            out, np.positive(a) if decimals >= 0 else (np.rint(a / scale) * scale).astype(a.dtype)
        )
    return into(out, np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale)


@overload(np.real_if_close)
def real_if_close(a):
    if kind(a) == "c":
        unsupported("the data would decide the dtype of `real_if_close`", "Take `.real`.")
    return np.asarray(a)


@overload(np.fix)
def fix(x, out=None):
    return np.trunc(x, out=out)


@overload(np.sinc)
def sinc(x):
    """Near 0 the quotient's derivatives lose their digits, and those of the series do not."""
    y = np.pi * inexact(x)
    is_small = np.abs(y) < 0.01
    far, square = np.where(is_small, 1, y), np.where(is_small, y, 0) ** 2
    series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42))
    return np.where(is_small, series, np.sin(far) / far)[()]


@overload(np.nan_to_num)
def nan_to_num(x, copy=True, nan=0.0, posinf=None, neginf=None):
    x = np.array(x) if known(copy, "`copy`") else np.asarray(x)
    if kind(x) == "c":
        unsupported("ksc's `nan_to_num` takes real numbers", "Apply it to each part.")
    if kind(x) == "f":
        high = np.finfo(x.dtype).max if posinf is None else posinf
        low = np.finfo(x.dtype).min if neginf is None else neginf
        x[...] = np.where(np.isnan(x), nan, np.where(np.isinf(x), np.where(x > 0, high, low), x))
    return x if x.ndim else x[()]
