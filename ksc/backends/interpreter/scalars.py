"""The interpreter's scalar primitives, where Python or NumPy has none that means the same.

The prelude names each in a `python` association. Floats and Integers arrive as NumPy scalars.
"""

from __future__ import annotations

import ctypes
import sys
from typing import Any, TypeAlias

import numpy as np

from ksc.lang.errors import ExecutionError

Number: TypeAlias = Any

_WORD = 2**64

# Python's own `lgamma` loses its digits near 1 and 2, and raises an error at a pole.
lgamma = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(("lgamma", ctypes.CDLL(None)))
_fma = ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(("fma", ctypes.CDLL(None)))


def identity(x: object) -> object:
    return x


def discard(*_: object) -> None:
    pass


def select(condition: bool, then: object, otherwise: object) -> object:
    return then if condition else otherwise


def scale(d: Number, x: Number) -> Number:
    return 0.0 if d == 0 else d * x


def scale_both(a: Number, b: Number) -> Number:
    return 0.0 if a == 0 or b == 0 else a * b


def over(d: Number, x: Number) -> Number:
    return 0.0 if d == 0 or abs(x) == np.inf else d / x


def maximum(a: Number, b: Number) -> Number:
    """NaN wins. Of 0 and -0 it is the first, as in C++."""
    return b if b > a or b != b else a


def minimum(a: Number, b: Number) -> Number:
    return b if b < a or b != b else a


def power(x: Number, n: Number) -> Number:
    return np.longdouble(x) ** np.longdouble(n)  # which holds every Integer exactly


def multiply_subtract(a: Number, b: Number, c: Number) -> Number:
    return _fma(a, b, -c)


def gap(x: Number, m: Number) -> Number:
    return 0.0 if x == m else x - m


def gaussian(x: Number) -> Number:
    return np.exp(-(np.longdouble(x) ** 2))


def tanh_slope(x: Number, _: Number) -> Number:
    return np.cosh(np.longdouble(x)) ** -2


def to_integer(x: Number) -> int:
    if not -(2.0**63) <= x < 2.0**63:
        raise ExecutionError(f"{_text(x)} is out of range for an Integer")
    return int(x)


def ranhash(n: Number) -> float:
    v = (3935559000370003845 * int(n) + 2691343689449507681) % _WORD
    v ^= v >> 21
    v ^= (v << 37) % _WORD
    v ^= v >> 4
    v = 4768777513237032717 * v % _WORD
    v ^= (v << 20) % _WORD
    v ^= v >> 41
    v ^= (v << 5) % _WORD
    return v / _WORD


def require(holds: bool, message: str, a: Number, b: Number) -> None:
    if not holds:
        raise ExecutionError(message.replace("{}", str(a), 1).replace("{}", str(b), 1))


def _text(x: Number) -> str:
    if isinstance(x, np.floating):
        return "-nan" if np.isnan(x) and np.signbit(x) else f"{float(x):g}"
    return x if isinstance(x, str) else str(int(x))


def write(x: Number) -> None:
    sys.stdout.write(_text(x))
