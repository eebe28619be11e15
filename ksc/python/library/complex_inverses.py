"""The inverse circular and hyperbolic functions of complex numbers.

They are made of the square roots of 1 ± z, as Kahan showed, so that nothing cancels and the sign
of a zero picks the side of a cut.
"""

import cmath

import numpy as np

from ksc.python.dispatch import kernel, overload
from ksc.python.library.complex import _like, _turned
from ksc.python.operations.primitives import make_complex as made


def _roots(z):
    return np.sqrt(made(1 - z.real, -z.imag)), np.sqrt(made(1 + z.real, z.imag))


@kernel(np.arcsin, "c")
def arcsin(z):
    a, b = _roots(z)
    return made(np.arctan2(z.real, (a * b).real), np.arcsinh((np.conjugate(a) * b).imag))


@kernel(np.arccos, "c")
def arccos(z):
    a, b = _roots(z)
    return made(2 * np.arctan2(a.real, b.real), np.arcsinh((a * np.conjugate(b)).imag))


@kernel(np.arccosh, "c")
def arccosh(z):
    a, b = np.sqrt(made(z.real - 1, z.imag)), _roots(z)[1]
    return made(np.arcsinh((np.conjugate(a) * b).real), 2 * np.arctan2(a.imag, b.real))


@kernel(np.arctanh, "c")
def arctanh(z):
    """Its real part is odd, and is found where the argument of `log1p` is not near -1."""
    x, y = z.real, z.imag
    sign = -1.0 if x < 0 else 1.0
    real = np.log1p(4 * sign * x / ((1 - sign * x) ** 2 + y * y)) / 4
    return made(sign * real, np.arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2)


@kernel(np.arcsinh, "c")
def arcsinh(z):
    return _turned(np.arcsin, z)


@kernel(np.arctan, "c")
def arctan(z):
    return _turned(np.arctanh, z)


for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    overload(getattr(cmath, f"a{_name}"))(_like(getattr(np, f"arc{_name}")))
