"""The polygamma functions, in extended precision. `cpp_runtime/special.h` explains the method."""

from __future__ import annotations

import numpy as np

from ksc.backends.interpreter.scalars import Number
from ksc.lang.errors import ExecutionError

_WEIGHTS = (
    *(1 / 12, -1 / 720, 1 / 30240, -1 / 1209600),
    *(1 / 47900160, -691 / 1307674368000, 1 / 74724249600),
)
_ZERO, _ZERO_ERROR = np.longdouble(1.4616321449683622), 9.549995429965697e-17  # of digamma


def polygamma(order: Number, point: Number) -> Number:
    n, x = int(order), np.longdouble(point)
    if n < 0:
        raise ExecutionError(f"polygamma of the negative order {n}")
    if n > 1000:
        raise ExecutionError(f"polygamma of the order {n}, which is above 1000")
    if n == 0 and abs(x - _ZERO) < 2**-7:  # where the series cancels
        return _digamma_near_zero(x)
    if not x < 0:
        return _series(n, x)
    sign = (-1) ** n
    periodic = _series(n, x - np.floor(x)) - sign * _series(n, np.ceil(x) - x)
    return periodic + sign * _series(n, 1 - x)


def _series(n: int, x: Number) -> Number:
    total = np.longdouble(0)
    while x < 3 * n + 20:
        total += x ** -(n + 1)
        x += 1
    total += (x**-n / n if n else -np.log(x)) + x ** -(n + 1) / 2
    slope = (n + 1) * x ** -(n + 2)
    for j, weight in enumerate(_WEIGHTS):
        total += weight * slope
        slope *= (n + 2 * j + 2) / x * (n + 2 * j + 3) / x
    return -np.prod(-np.arange(1, n + 1, dtype=np.longdouble)) * total


def _digamma_near_zero(x: Number) -> Number:
    step, total = x - _ZERO - _ZERO_ERROR, np.longdouble(0)
    for n in range(9, 0, -1):
        total = (total + _series(n, _ZERO + _ZERO_ERROR)) * step / n
    return total
