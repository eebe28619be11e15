"""Complex arithmetic, from that of the real and the imaginary parts; and the module `cmath`."""

import builtins
import cmath

import numpy as np

from ksc.python.dispatch import folded, kernel, overload
from ksc.python.operations.parts import part_of
from ksc.python.operations.primitives import complex_parts as parts
from ksc.python.operations.primitives import is_known, prelude
from ksc.python.operations.primitives import make_complex as made
from ksc.python.transforms.rules import stop_gradient

# Parts


@overload(np.real, np.ndarray.real)
def real(val):
    if not isinstance(val, (np.ndarray, list, tuple)):
        return parts(val)[0] if np.iscomplexobj(val) else val
    z = np.asarray(val)
    return part_of(z, 0) if z.dtype.kind == "c" else z


@overload(np.imag, np.ndarray.imag)
def imag(val):
    if not isinstance(val, (np.ndarray, list, tuple)):
        return parts(val)[1] if np.iscomplexobj(val) else type(val)(0)
    z = np.asarray(val)
    return part_of(z, 1) if z.dtype.kind == "c" else np.zeros_like(z)


@overload(np.iscomplexobj)
def iscomplexobj(x):
    return np.asarray(x).dtype.kind == "c"


@overload(np.isrealobj)
def isrealobj(x):
    return not np.iscomplexobj(x)


@overload(builtins.complex)
def complex_(real=0, imag=0):
    if np.iscomplexobj(real) or np.iscomplexobj(imag):
        return made(real.real - imag.imag, real.imag + imag.real).item()
    return made(real, imag).item()


@overload(np.ndarray.conj, np.ndarray.conjugate)
def conj(a):
    if not np.iscomplexobj(a):
        return a
    return np.conjugate(a).item() if type(a) is complex else np.conjugate(a)


@overload(np.angle)
def angle(z, deg=False):
    radians = np.arctan2(np.imag(z), np.real(z))
    return radians * (180 / np.pi) if deg else radians


# Arithmetic


@kernel(np.conjugate, "biufc")
def conjugate(z):
    return made(z.real, -z.imag) if np.iscomplexobj(z) else z


@kernel(np.negative, "c")
def negative(z):
    return made(-z.real, -z.imag)


@kernel(np.add, "c")
def add(z, w):
    return made(z.real + w.real, z.imag + w.imag)


@kernel(np.subtract, "c")
def subtract(z, w):
    return made(z.real - w.real, z.imag - w.imag)


@kernel(np.multiply, "c")
def multiply(z, w):
    return made(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


@kernel(np.multiply, "c", on_arrays=True)
def fused_multiply(z, w):
    """NumPy's vector loops leave these two products unrounded, which an iterated map magnifies."""
    real = prelude("$multiply_subtract", z.real, w.real, z.imag * w.imag)
    return made(real, prelude("$multiply_subtract", z.real, w.imag, -(z.imag * w.real)))


@kernel(np.square, "c", on_arrays=True)
def fused_square(z):
    return fused_multiply(z, z)


@kernel(np.true_divide, "c")
def divide(z, w):
    """Both are scaled by the larger part of w, so that its square cannot overflow."""
    scale = stop_gradient(np.maximum(abs(w.real), abs(w.imag)))
    if scale == np.inf and np.isfinite(z) and (np.isfinite(w.real) or np.isfinite(w.imag)):
        return made(0.0, 0.0)
    scale = scale if 0 < scale < np.inf else 1.0
    a, b, c, d = z.real / scale, z.imag / scale, w.real / scale, w.imag / scale
    square = c * c + d * d
    if square == 0:
        return made(a / abs(c), b / abs(d))
    return made((a * c + b * d) / square, (b * c - a * d) / square)


@kernel(np.reciprocal, "c")
def reciprocal(z):
    return 1 / z


@kernel(np.absolute, "c")
def absolute(z):
    return np.hypot(z.real, z.imag)


@kernel(np.sign, "c")
def sign(z):
    return z / abs(z) if z != 0 else z


@kernel(np.rint, "c")
def rint(z):
    return made(np.rint(z.real), np.rint(z.imag))


@kernel(np.equal, "c")
def equal(z, w):
    return (z.real == w.real) & (z.imag == w.imag)


@kernel(np.not_equal, "c")
def not_equal(z, w):
    return (z.real != w.real) | (z.imag != w.imag)


@kernel(np.isnan, "c")
def isnan(z):
    return z != z


@kernel(np.isinf, "c")
def isinf(z):
    return (abs(z.real) == np.inf) | (abs(z.imag) == np.inf)


@kernel(np.isfinite, "c")
def isfinite(z):
    return (abs(z.real) < np.inf) & (abs(z.imag) < np.inf)


# Exponentials and powers


def _wave(size, angle):
    """size × sin(angle), which is 0 on the real axis even if the size has overflowed."""
    return size * np.sin(angle) if abs(size) < np.inf or angle else 0.0


@kernel(np.exp, "c")
def exp(z):
    size = np.exp(z.real)
    return made(size * np.cos(z.imag), _wave(size, z.imag))


@kernel(np.log, "c")
def log(z):
    return made(np.log(abs(z)), np.arctan2(z.imag, z.real))


@kernel(np.log10, "c")
def log10(z):
    return np.log(z) / np.log(10.0)


@kernel(np.log2, "c")
def log2(z):
    return np.log(z) / np.log(2.0)


@kernel(np.sqrt, "c")
def sqrt(z):
    """The root's larger part comes from a sum that does not cancel, and the other from that."""
    large = np.sqrt(0.5 * abs(z) + 0.5 * (z.real if z.real >= 0 else -z.real))
    small = z.imag / (2 * large) if large else z.imag
    if z.real >= 0:
        return made(large, small)
    is_below = z.imag < 0 or 1 / z.imag < 0  # the sign of a zero picks the side of the cut
    return made(-small, -large) if is_below else made(small, large)


@kernel(np.power, "c")
def power(z, w):
    if is_known(w) and w.imag == 0 and w.real in (1, 2, 3, 4):
        return z * z ** (int(w.real) - 1) if w.real > 1 else z
    if w.imag == 0 and abs(w.real) < 100 and w.real == np.floor(w.real):
        # The exponent's own slope is kept by a factor that is 1.
        whole, n = made(1.0, 0.0), int(w.real)
        for _ in range(abs(n)):
            whole = whole * z
        whole = whole if n >= 0 else 1 / whole
        return whole * np.exp((w - n) * np.log(z)) if z != 0 and not is_known(w) else whole
    if z == 0:
        return made(1.0 if w == 0 else 0.0, 0.0) if w == 0 or w.real > 0 else made(np.nan, np.nan)
    return np.exp(w * np.log(z)) + 0j


@kernel(np.power, "c", on_arrays=True)
def fused_power(z, w):
    """NumPy squares an array by multiplying."""
    return fused_square(z) if is_known(w) and w == 2 else power(z, w)


# Circular and hyperbolic functions


@kernel(np.sinh, "c")
def sinh(z):
    return made(np.sinh(z.real) * np.cos(z.imag), _wave(np.cosh(z.real), z.imag))


@kernel(np.cosh, "c")
def cosh(z):
    return made(np.cosh(z.real) * np.cos(z.imag), _wave(np.sinh(z.real), z.imag))


@kernel(np.tanh, "c")
def tanh(z):
    t, u = np.tanh(z.real), np.tan(z.imag)
    square = 1 + (t * u) ** 2
    return made(t * (1 + u * u) / square, u / np.cosh(z.real) ** 2 / square)


def _turned(function, z):
    """-i f(iz)"""
    w = function(made(-z.imag, z.real))
    return made(w.imag, -w.real)


@kernel(np.sin, "c")
def sin(z):
    return _turned(np.sinh, z)


@kernel(np.cos, "c")
def cos(z):
    return np.cosh(made(-z.imag, z.real))


@kernel(np.tan, "c")
def tan(z):
    return _turned(np.tanh, z)


# cmath

folded(*(each for each in vars(cmath).values() if callable(each)))


def _like(ufunc):
    return lambda z: ufunc(complex(z)).item()


for _name in ("exp", "sqrt", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    overload(getattr(cmath, _name))(_like(getattr(np, _name)))
for _name in ("isnan", "isinf", "isfinite"):
    overload(getattr(cmath, _name))(_like(getattr(np, _name)))
overload(cmath.phase)(_like(np.angle))


@overload(cmath.log)
def cmath_log(z, base=None, /):
    return np.log(complex(z)).item() if base is None else cmath.log(z) / cmath.log(base)


@overload(cmath.polar)
def polar(z, /):
    return abs(complex(z)), cmath.phase(z)


@overload(cmath.rect)
def rect(r, phi, /):
    return complex(r * np.cos(phi), r * np.sin(phi))
