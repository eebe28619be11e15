"""Tests of numbers, of arrays and of types."""

import numpy as np

from ksc.python.dispatch import kernel, overload


@kernel(np.isnan, "biuf")
def isnan(x):
    return x != x


@kernel(np.isinf, "biuf")
def isinf(x):
    return abs(x) == np.inf


@kernel(np.isfinite, "biuf")
def isfinite(x):
    return abs(x) < np.inf


@overload(np.isposinf)
def isposinf(x, out=None):
    return np.equal(x, np.inf, out=out)


@overload(np.isneginf)
def isneginf(x, out=None):
    return np.equal(x, -np.inf, out=out)


@overload(np.isclose)
def isclose(a, b, rtol=1e-05, atol=1e-08, equal_nan=False):
    a, b = (np.asarray(x) if np.ndim(x) else x for x in (a, b))
    b = b * 1.0
    is_near = (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (a == b)
    return is_near | (np.isnan(a) & np.isnan(b) & bool(equal_nan))


@overload(np.allclose)
def allclose(a, b, rtol=1e-05, atol=1e-08, equal_nan=False):
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@overload(np.array_equal)
def array_equal(a1, a2, equal_nan=False):
    a, b = np.asarray(a1), np.asarray(a2)
    if a.shape != b.shape:
        return False
    return bool(np.all((a == b) | (np.isnan(a) & np.isnan(b) & bool(equal_nan))))


@overload(np.isscalar)
def isscalar(element):
    return isinstance(element, (int, float, complex, str, bytes, np.generic))


@overload(np.iterable)
def iterable(y):
    return y.ndim > 0 if isinstance(y, np.ndarray) else hasattr(y, "__iter__")


@overload(np.iscomplex)
def iscomplex(x):
    return np.asarray(x).imag != 0


@overload(np.isreal)
def isreal(x):
    return np.imag(x) == 0
