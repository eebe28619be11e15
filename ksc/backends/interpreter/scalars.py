"""The interpreter's scalar primitives, where Python or NumPy has none that means the same.

The prelude names each in a `python` association. Floats and Integers arrive as NumPy scalars.
"""

from __future__ import annotations

import math
import sys
from typing import Any, TypeAlias

import numpy as np

from ksc.lang.errors import ExecutionError

Number: TypeAlias = Any

_WORD = 2**64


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
    return 0.0 if d == 0 else d / x


def power(x: Number, n: Number) -> Number:
    magnitude = np.power(abs(x), float(n))  # a huge n loses its parity as a float
    return np.copysign(magnitude, x) if n % 2 else magnitude


def lgamma(x: Number) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # at a pole, or beyond the largest float
        return math.inf


def modulo(a: Number, b: Number) -> Number:
    if b == 0:
        raise ExecutionError("integer division by zero")
    return np.fmod(a, b)


def divide(a: Number, b: Number) -> Number:
    return (a - modulo(a, b)) // b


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
