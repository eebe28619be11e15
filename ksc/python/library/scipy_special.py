"""`scipy.special`, for real numbers."""

import numpy as np
from scipy import special

from ksc.python.dispatch import kernel, overload
from ksc.python.library.arguments import inexact
from ksc.python.library.numerics import each
from ksc.python.library.sorting import statistic
from ksc.python.operations.kernels import from_prelude
from ksc.python.operations.primitives import known, prelude, unsupported
from ksc.python.transforms.rules import stop_gradient

for _name in ("erf", "erfc", "erfcx", "erfinv", "erfcinv", "ndtr", "ndtri", "log_ndtr", "logit"):
    from_prelude(getattr(special, _name), _name)
for _name in ("xlogy", "xlog1py", "betaln", "gammainc", "gammaincc", "betainc", "log1p", "expm1"):
    from_prelude(getattr(special, _name), _name)
for _name in ("i0", "i1", "i0e", "i1e", "k0e", "k1e"):
    from_prelude(getattr(special, _name), f"bessel_{_name}")
from_prelude(special.expit, "sigmoid")
from_prelude(special.gamma, "$gamma")
from_prelude(special.gammaln, "lgamma")
from_prelude(special.digamma, "digamma")


@kernel(special.log_expit, "f")
def log_expit(x):
    return -prelude("softplus", -x)


def sign_of_gamma(x):
    return -1.0 if x < 0 and np.floor(x) % 2 == 1 else 1.0


@kernel(special.beta, "f")
def beta(a, b):
    sign = sign_of_gamma(a) * sign_of_gamma(b) * sign_of_gamma(a + b)
    return sign * np.exp(special.betaln(a, b))


@overload(special.polygamma)
def polygamma(n, x):
    if np.ndim(n) or np.asarray(n).dtype.kind == "f":
        unsupported("ksc's polygamma takes one order, which is an int", "Call it for each order.")
    return np.asarray(each(lambda at: prelude("polygamma", n, at), np.asarray(x, float), 0))


# Entropies


@kernel(special.entr, "f")
def entr(x):
    return -np.inf if x < 0 else -special.xlogy(x, x)


@kernel(special.rel_entr, "f")
def rel_entr(x, y):
    if x != x or y != y:
        return np.nan
    if x < 0 or y < 0 or (x == np.inf and y < x):
        return np.inf
    if y < 2 * x and x < 2 * y:
        return x * np.log1p((x - y) / y)
    return special.xlogy(x, x) - special.xlogy(x, y)


@kernel(special.kl_div, "f")
def kl_div(x, y):
    return special.rel_entr(x, y) - x + y


@kernel(special.huber, "f")
def huber(delta, r):
    if delta < 0:
        return np.inf
    return 0.5 * r * r if abs(r) <= delta else delta * (abs(r) - 0.5 * delta)


# Bessel functions


def _of_order(name, order):
    return lambda x: prelude(name, order, x)


kernel(special.j0, "f")(_of_order("bessel_j", 0))
kernel(special.j1, "f")(_of_order("bessel_j", 1))
kernel(special.y0, "f")(_of_order("bessel_y", 0))
kernel(special.y1, "f")(_of_order("bessel_y", 1))


@kernel(special.k0, "f")
def k0(x):
    return special.k0e(x) * np.exp(-x)


@kernel(special.k1, "f")
def k1(x):
    return special.k1e(x) * np.exp(-x)


# Softmax. The shift cancels, so it has no derivative; it only keeps `exp` from overflowing.


def shift_of(a, axis):
    greatest = np.max(stop_gradient(a), axis, keepdims=True, initial=-np.inf)
    return np.where(np.isfinite(greatest), greatest, 0)


def real(a):
    if np.iscomplexobj(a):
        unsupported("ksc has this function only for real numbers", "Write out its formula.")
    return inexact(a)


@overload(special.logsumexp)
def logsumexp(a, axis=None, b=None, keepdims=False, return_sign=False):
    a = np.atleast_1d(real(a))
    if b is None and not known(return_sign, "`return_sign`"):
        return statistic(lambda v: prelude("logsumexp", v), a, axis, keepdims).astype(a.dtype)
    weights = 1 if b is None else np.asarray(b)
    shift = shift_of(np.where(weights == 0, -np.inf, a), axis)
    terms = np.where((weights == 0) & ~(a - shift < 700), 0, weights * np.exp(a - shift))
    total = np.sum(terms, axis, keepdims=keepdims)
    shift = shift if known(keepdims, "`keepdims`") else np.sum(shift, axis)
    if known(return_sign, "`return_sign`"):
        return np.log(np.abs(total)) + shift, np.sign(total)
    return np.log(total) + shift


@overload(special.softmax)
def softmax(x, axis=None):
    x = real(x)
    terms = np.exp(x - np.max(stop_gradient(x), axis, keepdims=True))
    return terms / np.sum(terms, axis, keepdims=True)


@overload(special.log_softmax)
def log_softmax(x, axis=None):
    x = real(x)
    shifted = x - shift_of(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
