"""The module `math`. It computes in float64, and gives Python's own numbers."""

import cmath
import math
import operator

import numpy as np

from ksc.python.dispatch import folded, overload
from ksc.python.operations.primitives import prelude

_MOST_PARTS = 2100  # one for each exponent of a float

folded(*(each for each in vars(math).values() if callable(each)))


def _like(ufunc):
    return lambda *xs: float(ufunc(*[float(x) for x in xs]))


def _of_prelude(name):
    return lambda x: float(prelude(name, float(x)))


for _name in ("exp", "expm1", "log1p", "log2", "log10", "sqrt", "cbrt", "fabs", "fmod"):
    overload(getattr(math, _name))(_like(getattr(np, _name)))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    overload(getattr(math, _name))(_like(getattr(np, _name)))
    overload(getattr(math, f"a{_name}"))(_like(getattr(np, f"arc{_name}")))
for _name in ("exp2", "copysign", "degrees", "radians"):
    overload(getattr(math, _name))(_like(getattr(np, _name)))
for _name in ("erf", "erfc", "lgamma"):
    overload(getattr(math, _name))(_of_prelude(_name))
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


@overload(math.trunc)
def trunc(x, /):
    return int(x)


@overload(math.isnan)
def isnan(x, /):
    return bool(np.isnan(float(x)))


@overload(math.isinf)
def isinf(x, /):
    return bool(np.isinf(float(x)))


@overload(math.isfinite)
def isfinite(x, /):
    return bool(np.isfinite(float(x)))


@overload(math.ulp)
def ulp(x, /):
    return math.inf if math.isinf(x) else float(np.spacing(abs(float(x))))


@overload(math.remainder)
def remainder(x, y, /):
    """From the nearest multiple of y; or at a tie, the even one."""
    size, step = abs(float(x)), abs(float(y))
    rest, is_odd = math.fmod(size, step), math.fmod(size, 2 * step) >= step
    goes_up = rest > step - rest or (rest == step - rest and is_odd)
    return math.copysign(1.0, x) * (rest - step if goes_up else rest)


@overload(math.isclose, cmath.isclose)
def isclose(a, b, *, rel_tol=1e-09, abs_tol=0.0):
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = [complex(x) if np.iscomplexobj(x) else float(x) for x in (a, b)]
    bound = max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return bool(a == b or (np.isfinite(a) and np.isfinite(b) and abs(a - b) <= bound))


@overload(math.modf)
def modf(x, /):
    return tuple(float(part) for part in np.modf(float(x)))


@overload(math.frexp)
def frexp(x, /):
    fraction, exponent = np.frexp(float(x))
    return float(fraction), int(exponent)


@overload(math.ldexp)
def ldexp(x, i, /):
    return float(np.ldexp(float(x), i))


@overload(math.hypot)
def hypot(*coordinates):
    length = abs(float(coordinates[0])) if coordinates else 0.0
    for x in coordinates[1:]:
        length = float(np.hypot(length, float(x)))
    return length


@overload(math.dist)
def dist(p, q, /):
    length = 0.0
    for x, y in zip(p, q, strict=True):
        gap = float(x) - float(y)
        length = length if gap == 0 and length == 0 else math.hypot(length, gap)
    return length


@overload(math.gamma)
def gamma(x, /):
    return float(prelude("$gamma", float(x)))


@overload(math.fsum)
def fsum(seq, /):
    """The sum is held exactly, as floats that do not overlap. Its slope is the plain sum's."""
    plain, parts, count = 0.0, np.zeros(_MOST_PARTS), 0
    for item in seq:
        plain += float(item)
        if math.isfinite(plain):
            x, kept = float(prelude("stop_gradient", float(item))), 0
            for k in range(count):
                big, small = (x, parts[k]) if abs(x) >= abs(parts[k]) else (parts[k], x)
                x = float(big + small)
                parts[kept] = small - (x - big)
                kept += int(parts[kept] != 0)
            parts[kept], count = x, kept + 1
    exact = 0.0
    for k in range(count):
        exact += float(parts[k])
    return (
        exact + (plain - prelude("stop_gradient", plain).item()) if math.isfinite(plain) else plain
    )


@overload(math.prod)
def prod(iterable, /, *, start=1):
    for item in iterable:
        start = start * item
    return start


# Integers


def _natural(n):
    if operator.index(n) < 0:
        raise ValueError("this function is not defined for negative numbers")
    return operator.index(n)


@overload(math.gcd)
def gcd(*integers):
    divisor = 0
    for n in integers:
        divisor = int(np.gcd(divisor, operator.index(n)))
    return divisor


@overload(math.lcm)
def lcm(*integers):
    multiple = 1
    for n in integers:
        multiple = multiple // max(math.gcd(multiple, n), 1) * abs(operator.index(n))
    return multiple


@overload(math.isqrt)
def isqrt(n, /):
    root = int(math.sqrt(_natural(n)))
    return root - 1 if root * root > n else root


@overload(math.factorial)
def factorial(n, /):
    return math.prod(range(2, _natural(n) + 1))


@overload(math.perm)
def perm(n, k=None, /):
    n, k = _natural(n), _natural(n if k is None else k)
    return 0 if k > n else math.prod(range(n - k + 1, n + 1))


@overload(math.comb)
def comb(n, k, /):
    """C(n, i + 1) = C(n, i) (n - i) / (i + 1). Dividing first keeps each step within the result."""
    n, k, count = _natural(n), _natural(k), 1
    for i in range(min(k, n - k)):
        common = math.gcd(count, i + 1)
        count = count // common * ((n - i) // ((i + 1) // common))
    return 0 if k > n else count
