"""The prelude's scalar functions and their slopes in mpmath, and the points to try them at."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, replace

import mpmath as mp
import numpy as np


@dataclass(frozen=True)
class Reference:
    """`call` is the function's use on the Floats x and y and the Integer n.

    `value` and `slope`, which is by x, take those three. `in_c` names the same function in C.
    `near` are the zeros, the poles and the thresholds of overflow that the points crowd around.
    """

    call: str
    value: Callable
    slope: Callable
    in_c: str | None = None
    near: tuple = ()
    second_slope: Callable | None = None  # by y
    others: Callable | None = None  # chooses (x, y, n) given the usual x
    least_size: Callable = lambda x, y, n, tiny: 0  # of a result, for the unit of its error

    @property
    def name(self):
        return self.call[1:].split()[0].rstrip(")")


def unary(name, value, slope, *near, in_c=True):
    return Reference(
        f"({name} x)", lambda x, *_: value(x), lambda x, *_: slope(x), name if in_c else None, near
    )


def binary(name, value, by_x, by_y, in_c=None, others=None):
    value, by_x, by_y = (lambda x, y, _, f=f: f(x, y) for f in (value, by_x, by_y))
    return Reference(f"({name} x y)", value, by_x, in_c, (1,), by_y, others or _pairs)


def in_c(name, *operands):
    signature = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_double] * len(operands))
    return signature((name, ctypes.CDLL(None)))(*operands)


def real(formula, *operands):
    """In extended precision. NaN stands for a pole, and for a point outside the domain."""
    try:
        value = mp.mpmathify(formula(*operands))
    except (ZeroDivisionError, ValueError):
        return np.nan
    if value.imag or not mp.isfinite(value):
        return np.nan
    fraction, exponent = mp.frexp(value.real)
    high = float(fraction)
    return np.ldexp(np.longdouble(high) + float(fraction - high), max(-9999, min(exponent, 9999)))


def points(reference, dtype, count):
    """Rows of x, y and n: at every scale, of moderate size, and at every distance from `near`."""
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    signs = rng.choice([-1, 1], (4, count))
    centres = rng.choice(reference.near or [1], count)
    ends = [limits.max, limits.max / 3, limits.tiny, limits.tiny / 3, limits.smallest_subnormal]
    x = np.concatenate(
        [
            signs[0] * 2 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp, count),
            signs[1] * 2 ** rng.uniform(-8, np.log2(limits.maxexp), count),
            signs[2] * 2 ** rng.uniform(-3, 3, count),
            centres * (1 + signs[3] * 2 ** -rng.uniform(1, limits.nmant + 2, count)),
            np.outer([1, -1], [*ends, 4 * limits.max**0.5]).ravel(),
        ]
    )
    x, y, n = reference.others(rng, x, limits) if reference.others else (x, 1, 0)
    x, y, n = np.broadcast_arrays(x, y, n)
    return *(np.clip(z, -limits.max, limits.max).astype(dtype) for z in (x, y)), n.astype(np.int64)


def _pairs(rng, x, _):
    return (
        x,
        np.where(rng.random(len(x)) < 0.5, rng.permutation(x), x * rng.uniform(-1, 1, len(x))),
        0,
    )


def _exact_differences(rng, x, _):
    """Two numbers within a factor of 2 subtract exactly."""
    return x, x * rng.uniform(0.6, 1, len(x)) * (rng.random(len(x)) < 0.7), 0


def _reciprocals(rng, x, limits):
    """Half of the products are so near 1 that only their rounding errors tell them from it."""
    return x, np.where(rng.random(len(x)) < 0.5, 1 / np.maximum(abs(x), limits.tiny), 3), 0


def _real_exponents(rng, x, limits):
    """Some keep the power within range, some are small, and a negative base gets a whole one."""
    x = np.where(abs(x.astype(limits.dtype)) == 1, 0.75, x)
    in_range = rng.uniform(-1.05, 1.05, len(x)) * limits.maxexp / np.log2(abs(x))
    y = np.where(rng.random(len(x)) < 0.6, in_range, rng.normal(size=len(x)))
    return x, np.where(x < 0, np.ceil(y), y), 0


def _whole_exponents(choices):
    """A base for each exponent that takes the power anywhere in its range, or a little beyond."""

    def others(rng, x, limits):
        n = np.sort(rng.choice(choices, len(x)))  # so that whole vectors have one exponent
        exponent = rng.uniform(limits.minexp - limits.nmant - 2, limits.maxexp + 2, len(x))
        return np.where(abs(n) > 1, np.sign(x) * 2 ** (exponent / np.where(n, n, 1)), x), 1, n

    return others


def _power(exponent, choices):
    return Reference(
        f"(pow x {exponent})",
        lambda x, _, n: x**n,
        lambda x, _, n: n * x ** (n - 1),
        others=_whole_exponents(choices),
        least_size=lambda x, y, n, tiny: [0, *[abs(n) * tiny] * 2],
    )


def _gamma_like(reference):
    """Below 0, the error near a zero is absolute."""
    return replace(
        reference, least_size=lambda x, y, n, _: real(lambda: mp.factorial(n) * 2**n * (x < 0))
    )


def polygamma(n, x):
    """By the reflection formula for x < 0, where mpmath would take a step for each unit."""
    if x > 0:
        return mp.polygamma(n, x)
    if mp.isint(x):
        raise ZeroDivisionError
    cot = np.polynomial.Polynomial(np.array([mp.mpf(0), mp.mpf(1)]))  # its derivatives, in itself
    for _ in range(n):
        cot = -cot.deriv() * [1, 0, 1]
    at = mp.cospi(x) / mp.sinpi(x)
    return (-1) ** n * mp.polygamma(n, 1 - x) - mp.pi ** (n + 1) * mp.polyval(
        list(cot.coef[::-1]), at
    )


def _orders(rng, x, _):
    """A high order has a value within range only near order / e."""
    n = rng.choice([0, 1, 2, 3, 6, 11, 40, 200], len(x))
    return np.where(n > 20, n / np.e * rng.uniform(0.7, 1.4, len(x)), x), 1, n


def _erfc(x):
    return mp.erfc(max(-100, min(x, 100)))


def _exp(x):
    return mp.exp(max(-(10**4), min(x, 10**4)))


def _sigmoid(x):
    return 1 / (1 + _exp(-x))


def _cosh(x):
    return (_exp(x) + _exp(-x)) / 2


def _sinh(x):
    return mp.sinh(max(-(10**4), min(x, 10**4)))


def _tanh(x):
    return _sinh(x) / _cosh(x)


def _cbrt(x):
    return mp.sign(x) * mp.cbrt(abs(x))


def _lgamma(x):
    return mp.loggamma(x).real


def _wins(x, y):
    return 0.5 if x == y else float(x > y)


OVERFLOW = 709.782712893384, -708.4, -745.13, 88.72284, -87.34, -103.97
TURNS = tuple(np.pi / 2 * k for k in (1, 2, -3, 4, 1001, 10**6))
GAMMA = 1, 2, 1.4616321449683622, -1, -2, -7, -0.504083008264455, -2.4570247382208006

REFERENCES = [
    Reference("(pi)", lambda *_: +mp.pi, lambda *_: 0),
    Reference(
        "(to_float n)",
        lambda x, y, n: n,
        lambda *_: 0,
        others=lambda rng, x, _: (x, 1, rng.integers(-(2**63), 2**63, len(x))),
    ),
    binary("add", mp.fadd, lambda x, y: 1, lambda x, y: 1),
    binary("sub", mp.fsub, lambda x, y: 1, lambda x, y: -1),
    binary("mul", mp.fmul, lambda x, y: y, lambda x, y: x),
    binary("div", mp.fdiv, lambda x, y: 1 / y, lambda x, y: -x / y**2),
    binary("max", max, _wins, lambda x, y: _wins(y, x)),
    binary("min", min, lambda x, y: _wins(y, x), _wins),
    unary("neg", mp.fneg, lambda x: -1, in_c=False),
    unary("abs", abs, mp.sign, in_c=False),
    unary("sign", mp.sign, lambda x: 0, in_c=False),
    unary("floor", mp.floor, lambda x: 0),
    unary("ceil", mp.ceil, lambda x: 0),
    unary("round", mp.nint, lambda x: 0, 0.5, -1.5, 2.5, 2**22 + 0.5, 2**51 + 1.5, in_c=False),
    replace(
        binary(
            "logaddexp",
            lambda x, y: max(x, y) + mp.log1p(_exp(-abs(x - y))),
            lambda x, y: _sigmoid(x - y),
            lambda x, y: _sigmoid(y - x),
            others=_exact_differences,
        ),
        least_size=lambda x, y, *_: [max(x, y), 0, 0, 0, 0],
    ),
    unary("exp", _exp, _exp, *OVERFLOW),
    unary("expm1", lambda x: mp.expm1(x) if abs(x) < 1 else _exp(x) - 1, _exp, *OVERFLOW),
    unary("log", mp.log, lambda x: 1 / x),
    unary("log1p", mp.log1p, lambda x: 1 / (1 + x), -1),
    unary("log2", lambda x: mp.log(x, 2), lambda x: 1 / (x * mp.ln2)),
    unary("log10", mp.log10, lambda x: 1 / (x * mp.ln10)),
    unary("sqrt", mp.sqrt, lambda x: 1 / (2 * mp.sqrt(x))),
    unary("cbrt", _cbrt, lambda x: 1 / (3 * _cbrt(x) ** 2)),
    replace(
        binary(
            "pow",
            mp.power,
            lambda x, y: y * x**y / x,
            lambda x, y: x**y * mp.log(x),
            "pow",
            _real_exponents,
        ),
        least_size=lambda x, y, n, tiny: tiny * np.array([0, y, y, *[np.log(abs(x) or 1)] * 2]),
    ),
    *(_power(n, [n]) for n in (2, 3, 4, -2, 7)),
    _power("n", [-64, -31, -3, -1, 0, 1, 4, 5, 12, 63]),
    _power("n", [*range(-70, 70, 3), 1001, -(10**6) - 1, 2**31, 2**53 + 1, -(2**61) - 255]),
    Reference(
        "(revpow x n 1.0)",
        lambda x, _, n: n * x ** (n - 1),
        lambda x, _, n: n * (n - 1) * x ** (n - 2),
        others=_whole_exponents([-3, 0, 1, 2, 9]),
        least_size=lambda x, y, n, tiny: n * n * tiny,
    ),
    binary(
        "hypot", mp.hypot, lambda x, y: x / mp.hypot(x, y), lambda x, y: y / mp.hypot(x, y), "hypot"
    ),
    unary("sin", mp.sin, mp.cos, *TURNS),
    unary("cos", mp.cos, lambda x: -mp.sin(x), *TURNS),
    unary("tan", mp.tan, lambda x: mp.cos(x) ** -2, *TURNS),
    unary("asin", mp.asin, lambda x: 1 / mp.sqrt(1 - x**2), 1, -1),
    unary("acos", mp.acos, lambda x: -1 / mp.sqrt(1 - x**2), 1, -1),
    unary("atan", mp.atan, lambda x: 1 / (1 + x**2), 1, 1e9),
    binary(
        "atan2", mp.atan2, lambda x, y: y / (x**2 + y**2), lambda x, y: -x / (x**2 + y**2), "atan2"
    ),
    unary("sinh", _sinh, _cosh, 710.4758600739439, -89.41599),
    unary("cosh", _cosh, _sinh, 710.4758600739439, -89.41599),
    unary("tanh", _tanh, lambda x: _cosh(x) ** -2, 0.17, 19, -9, 365, -48),
    unary("asinh", mp.asinh, lambda x: 1 / mp.hypot(x, 1)),
    unary("acosh", mp.acosh, lambda x: 1 / mp.sqrt(x**2 - 1)),
    unary("atanh", mp.atanh, lambda x: 1 / (1 - x**2), 1, -1),
    unary("sigmoid", _sigmoid, lambda x: _sigmoid(x) * _sigmoid(-x), *OVERFLOW, in_c=False),
    unary(
        "softplus", lambda x: max(x, 0) + mp.log1p(_exp(-abs(x))), _sigmoid, *OVERFLOW, in_c=False
    ),
    unary("erf", mp.erf, lambda x: 2 / mp.sqrt(mp.pi) * _exp(-(x**2)), 6, 27, -10),
    unary("erfc", _erfc, lambda x: -2 / mp.sqrt(mp.pi) * _exp(-(x**2)), 6, 27, 10),
    _gamma_like(unary("lgamma", _lgamma, lambda x: polygamma(0, x), *GAMMA)),
    _gamma_like(
        unary("digamma", lambda x: polygamma(0, x), lambda x: polygamma(1, x), *GAMMA, in_c=False)
    ),
    _gamma_like(
        Reference(
            "(polygamma n x)",
            lambda x, _, n: polygamma(n, x),
            lambda x, _, n: polygamma(n + 1, x),
            near=(-1, -2.5, -7, 20),
            others=_orders,
        )
    ),
    Reference(
        "($tanh_slope x (tanh x))",
        lambda x, *_: _cosh(x) ** -2,
        lambda x, *_: -2 * _tanh(x) / _cosh(x) ** 2,
        near=(365, -48),
    ),
    unary(
        "$sigmoid_tail",
        lambda x: _sigmoid(x) if x < 0 else -_sigmoid(-x),
        lambda x: _sigmoid(x) * _sigmoid(-x),
        *OVERFLOW,
        in_c=False,
    ),
    Reference(
        "($slope_by_tail x ($sigmoid_tail x))",
        lambda x, *_: _sigmoid(x) * _sigmoid(-x),
        lambda x, *_: -_sigmoid(x) * _sigmoid(-x) * _tanh(x / 2),
        near=OVERFLOW,
    ),
    replace(
        unary(
            "$gaussian",
            lambda x: _exp(-(x**2)),
            lambda x: -2 * x * _exp(-(x**2)),
            27,
            10,
            in_c=False,
        ),
        least_size=lambda x, y, n, tiny: [0, *[min(abs(x), 30) * tiny] * 2],
    ),
    replace(binary("sub", mp.fsub, lambda x, y: 1, lambda x, y: -1), call="($gap x y)"),
    replace(
        binary("mul", lambda x, y: x * y - 1, lambda x, y: y, lambda x, y: x, others=_reciprocals),
        call="($multiply_subtract x y 1.0)",
    ),
    unary("$one_minus_square", lambda x: 1 - x**2, lambda x: -2 * x, 1, -1, in_c=False),
]
