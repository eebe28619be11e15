"""Polynomials. Outside `np.polynomial`, the coefficient of the highest power comes first."""

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre

from ksc.python.dispatch import folded, overload
from ksc.python.library.arguments import inexact
from ksc.python.operations.creation import iota
from ksc.python.operations.primitives import build, known

folded(legendre.leggauss, chebyshev.chebgauss, laguerre.laggauss)
folded(hermite.hermgauss, hermite_e.hermegauss)


@overload(np.polyval)
def polyval(p, x):
    p, x = np.asarray(p), np.asarray(x)
    if p.ndim > 1:
        y = np.zeros(np.broadcast_shapes(p.shape[1:], x.shape), np.result_type(p, x))
        for row in p:
            y = y * x + row
        return y

    def horner(*index):
        point, y = x[index], np.result_type(p, x).type(0)
        for coefficient in p:
            y = y * point + coefficient
        return y

    return build(x.shape, horner)


@overload(np.polynomial.polynomial.polyval)
def rising_polyval(x, c, tensor=True):
    c = np.atleast_1d(inexact(c))
    if c.ndim > 1 and known(tensor, "`tensor`"):
        c = c[(...,) + (None,) * np.ndim(x)]
    return np.polyval(c[::-1], np.asarray(x) if np.ndim(x) else np.result_type(c, x).type(x))


@overload(np.polyder)
def polyder(p, m=1):
    if known(m, "the order of a derivative") < 0:
        raise ValueError("the order of a derivative must not be negative")
    p = np.asarray(p)
    for _ in (None,) * m:
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@overload(np.polyint)
def polyint(p, m=1, k=None):
    if known(m, "the order of an integral") < 0:
        raise ValueError("the order of an integral must not be negative")
    p, constants = np.asarray(p), np.atleast_1d(0.0 if k is None else k)
    if 1 != len(constants) < m:
        raise ValueError("k must be one constant, or one for each integration")
    for i in tuple(range(m)):
        p = np.append(p / (len(p) - iota(len(p))), constants[min(i, len(constants) - 1)])
    return p


def _aligned(a1, a2):
    a1, a2 = np.atleast_1d(a1, a2)
    return tuple(np.pad(a, (max(len(a1), len(a2)) - len(a), 0)) for a in (a1, a2))


@overload(np.polyadd)
def polyadd(a1, a2):
    return np.add(*_aligned(a1, a2))


@overload(np.polysub)
def polysub(a1, a2):
    return np.subtract(*_aligned(a1, a2))


@overload(np.polymul)
def polymul(a1, a2):
    """Leading zeros are dropped, but one coefficient is always left."""
    trimmed = [
        a[min(len(a) - len(np.trim_zeros(a, "f")), len(a) - 1) :] for a in np.atleast_1d(a1, a2)
    ]
    return np.convolve(*trimmed)


def _series(step):
    """Evaluates a series of polynomials, of which `step(k, x, p, q)` gives the one after p."""

    def evaluate(x, c, tensor=True):
        c, x = np.atleast_1d(inexact(c)), np.asarray(x) if np.ndim(x) else x
        if c.ndim > 1 and known(tensor, "`tensor`"):
            c = c[(...,) + (None,) * np.ndim(x)]
        before = np.zeros(np.shape(x), np.result_type(c, x))[()]
        p = before + 1
        total = c[0] * p
        for k in range(len(c) - 1):
            p, before = step(k, x, p, before), p
            total = total + c[k + 1] * p
        return total

    return evaluate


overload(chebyshev.chebval)(_series(lambda k, x, p, q: min(k + 1, 2) * p * x - q))
overload(legendre.legval)(_series(lambda k, x, p, q: ((2 * k + 1) * p * x - k * q) / (k + 1)))
overload(hermite.hermval)(_series(lambda k, x, p, q: 2 * (p * x - k * q)))
overload(hermite_e.hermeval)(_series(lambda k, x, p, q: p * x - k * q))
overload(laguerre.lagval)(_series(lambda k, x, p, q: ((2 * k + 1) * p - p * x - k * q) / (k + 1)))
