"""The functions of `scipy.special` that count."""

import math

import numpy as np
from scipy import special

from ksc.python.dispatch import overload
from ksc.python.library.arguments import kind
from ksc.python.operations.primitives import build, known, unsupported


def _falling(n, k):
    """n (n - 1) ... (n - k + 1) / k!, in an order that keeps a count exact."""
    found = 1.0
    for i in range(1, k + 1):
        found = found * (n - k + i) / i
    return found


def _each(function, *args):
    if any([kind(a) not in "iu" for a in args]):  # noqa: C419
        unsupported("ksc counts only with integers", "Write it with scipy.special.gammaln.")
    arrays = np.broadcast_arrays(*args)
    return build(arrays[0].shape, lambda *i: np.float64(function(*[int(a[i]) for a in arrays])))


@overload(special.comb)
def comb(N, k, *, exact=False):
    if known(exact, "`exact`"):
        return math.comb(N, k) if 0 <= k <= N else 0
    return _each(lambda n, k: _falling(n, min(k, n - k)) if 0 <= k <= n else 0.0, N, k)


@overload(special.factorial)
def factorial(n, exact=False):
    if known(exact, "`exact`"):
        return math.factorial(n) if n >= 0 else 0
    return np.where(np.asarray(n) < 0, 0.0, _gamma(np.asarray(n, float) + 1))[()]


def _gamma(x):
    """That of `math` is exact for whole numbers."""
    return build(np.shape(x), lambda *i: np.float64(math.gamma(x[i])))
