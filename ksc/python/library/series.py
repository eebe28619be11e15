"""`np.polynomial`, in which the coefficient of the lowest degree comes first."""

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre

from ksc.python.dispatch import folded, overload
from ksc.python.library.arguments import inexact
from ksc.python.operations.primitives import known

folded(legendre.leggauss, chebyshev.chebgauss, laguerre.laggauss)
folded(hermite.hermgauss, hermite_e.hermegauss)


@overload(np.polynomial.polynomial.polyval)
def rising_polyval(x, c, tensor=True):
    c = np.atleast_1d(inexact(c))
    if c.ndim > 1 and known(tensor, "`tensor`"):
        c = c[(...,) + (None,) * np.ndim(x)]
    return np.polyval(c[::-1], np.asarray(x) if np.ndim(x) else np.result_type(c, x).type(x))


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
