"""Polynomials in which the coefficient of the highest power comes first."""

import numpy as np

from ksc.python.dispatch import overload
from ksc.python.operations.creation import iota
from ksc.python.operations.primitives import build, known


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
