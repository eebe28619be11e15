"""`scipy.stats`: densities and tails of the usual distributions, and some moments.

A *family* describes a distribution with no location or scale, for shapes that are valid and points
in its support. The methods do the rest, as SciPy's own do.
"""

import numpy as np
from scipy import linalg, special, stats

from ksc.python.dispatch import intrinsic, overload
from ksc.python.library.arguments import inexact
from ksc.python.operations.primitives import known, unsupported

_LOG_2_PI = float(np.log(2 * np.pi))
_FAMILIES = {}


class Family:
    """`tails` gives the probabilities of at most z, and of more than z."""

    shapes = ()

    def support(*shapes):
        return -np.inf, np.inf

    def is_valid(*shapes):
        found = True
        for shape in shapes:
            found = found & (shape > 0)
        return found


class Positive(Family):
    def support(*shapes):
        return 0, np.inf


class Frozen:
    def __init__(self, dist, args, named):
        self.dist, self.args, self.named = dist, args, named


def _family(dist):
    def register(family):
        _FAMILIES[type(dist)] = family
        overload(dist)(lambda *args, **named: Frozen(dist, args, named))
        return family

    return register


@_family(stats.norm)
class Normal(Family):
    def log_density(z):
        return -0.5 * (z * z + _LOG_2_PI)

    def tails(z):
        return special.ndtr(z), special.ndtr(-z)

    def log_tails(z):
        return special.log_ndtr(z), special.log_ndtr(-z)

    def quantiles(p):
        return special.ndtri(p), -special.ndtri(p)


@_family(stats.halfnorm)
class HalfNormal(Positive):
    def log_density(z):
        return np.log(2) + Normal.log_density(z)

    def tails(z):
        return special.erf(z / np.sqrt(2)), 2 * special.ndtr(-z)


@_family(stats.lognorm)
class LogNormal(Positive):
    shapes = ("s",)

    def log_density(z, s):
        return np.where(z == 0, -np.inf, Normal.log_density(np.log(z) / s) - np.log(s * z))

    def tails(z, s):
        return Normal.tails(np.log(z) / s)


@_family(stats.t)
class Student(Family):
    shapes = ("df",)

    def log_density(z, df):
        found = -(df + 1) / 2 * np.log1p(z * z / df) - special.betaln(df / 2, 0.5) - np.log(df) / 2
        return np.where(np.isinf(df), Normal.log_density(z), found)

    def tails(z, df):
        far = special.betainc(df / 2, 0.5, df / (df + z * z)) / 2
        near = 0.5 - special.betainc(0.5, df / 2, z * z / (df + z * z)) / 2
        beyond = np.where(np.isinf(df), special.ndtr(-abs(z)), np.where(abs(z) < 1, near, far))
        centre = z * np.exp(Student.log_density(0.0, df))  # |z| has no slope there
        below = np.where(z == 0, 0.5 + centre, np.where(z < 0, beyond, 1 - beyond))
        return below, np.where(z > 0, beyond, 1 - below)


@_family(stats.cauchy)
class Cauchy(Family):
    def log_density(z):
        return -np.log(np.pi) - 2 * np.log(np.hypot(1, z))

    def tails(z):
        return np.arctan2(1, -z) / np.pi, np.arctan2(1, z) / np.pi


@_family(stats.laplace)
class Laplace(Family):
    def log_density(z):
        return -np.log(2) - abs(z)

    def tails(z):
        left, right = np.exp(z) / 2, np.exp(-z) / 2
        return np.where(z < 0, left, 1 - right), np.where(z < 0, 1 - left, right)


@_family(stats.logistic)
class Logistic(Family):
    def log_density(z):
        return special.log_expit(z) + special.log_expit(-z)

    def tails(z):
        return special.expit(z), special.expit(-z)


@_family(stats.uniform)
class Uniform(Family):
    def support():
        return 0, 1

    def log_density(z):
        return np.zeros_like(z)

    def tails(z):
        return z, 1 - z


@_family(stats.expon)
class Exponential(Positive):
    def log_density(z):
        return -z

    def tails(z):
        return -np.expm1(-z), np.exp(-z)

    def log_tails(z):
        return np.log(-np.expm1(-z)), -z


@_family(stats.weibull_min)
class Weibull(Positive):
    shapes = ("c",)

    def log_density(z, c):
        return np.log(c) + special.xlogy(c - 1, z) - z**c

    def tails(z, c):
        return Exponential.tails(z**c)

    def log_tails(z, c):
        return Exponential.log_tails(z**c)


@_family(stats.gamma)
class Gamma(Positive):
    shapes = ("a",)

    def log_density(z, a):
        return special.xlogy(a - 1, z) - z - special.gammaln(a)

    def tails(z, a):
        return special.gammainc(a, z), special.gammaincc(a, z)


@_family(stats.chi2)
class ChiSquared(Positive):
    shapes = ("df",)

    def log_density(z, df):
        return Gamma.log_density(z / 2, df / 2) - np.log(2)

    def tails(z, df):
        return Gamma.tails(z / 2, df / 2)


@_family(stats.beta)
class Beta(Family):
    shapes = "a", "b"

    def support(a, b):
        return 0, 1

    def log_density(z, a, b):
        return special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z) - special.betaln(a, b)

    def tails(z, a, b):
        return special.betainc(a, b, z), special.betainc(b, a, 1 - z)


@_family(stats.poisson)
class Poisson(Positive):
    shapes = ("mu",)

    def is_valid(mu):
        return mu >= 0

    def log_density(k, mu):
        return special.xlogy(k, mu) - special.gammaln(k + 1) - mu

    def tails(k, mu):
        return Gamma.tails(mu, k + 1)[::-1]


@_family(stats.binom)
class Binomial(Family):
    shapes = "n", "p"

    def support(n, p):
        return 0, n

    def is_valid(n, p):
        return (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1)

    def log_density(k, n, p):
        ways = special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
        return ways + special.xlogy(k, p) + special.xlog1py(n - k, -p)

    def tails(k, n, p):
        return Beta.tails(p, k + 1, n - k)[::-1]


@_family(stats.bernoulli)
class Bernoulli(Family):
    shapes = ("p",)

    def support(p):
        return 0, 1

    def is_valid(p):
        return (p >= 0) & (p <= 1)

    def log_density(k, p):
        return np.where(k == 0, np.log1p(-p), np.log(p))

    def tails(k, p):
        return 1 - p, p


# The methods


@intrinsic()
def _family_of(kind):
    return _FAMILIES.get(kind)


class Call:
    """The arguments of a method, as arrays of floats."""

    def __init__(self, dist, args, named):
        self.family, self.is_discrete = _family_of(type(dist)), isinstance(dist, stats.rv_discrete)
        if self.family is None:
            unsupported("ksc does not know this distribution", "Write out its formula.")
        names = (*self.family.shapes, "loc", "scale")[: -1 if self.is_discrete else None]
        given = dict(zip(names, args, strict=False))
        if len(args) > len(names) or any([key in given or key not in names for key in named]):  # noqa: C419
            raise TypeError("this distribution has other parameters")
        given = {"loc": 0.0, "scale": 1.0} | given | named
        self.loc, self.scale = _floats(given["loc"]), _floats(given["scale"])
        self.shapes = tuple([_floats(given[name]) for name in self.family.shapes])

    def standardised(self, x):
        return (_floats(x) - self.loc) / self.scale

    def checked(self, z, value):
        is_valid = self.family.is_valid(*self.shapes) & (self.scale > 0) & ~np.isnan(z)
        return np.where(is_valid, value, np.nan)[()]


def _floats(x):
    return np.asarray(x, float)[()]


def _log_density(dist, x, /, *args, **named):
    call = Call(dist, args, named)
    z, (low, high) = call.standardised(x), call.family.support(*call.shapes)
    is_inside = (low <= z) & (z <= high) & (z == np.floor(z) if call.is_discrete else True)
    value = call.family.log_density(z, *call.shapes) - np.log(call.scale)
    return call.checked(z, np.where(is_inside, value, -np.inf))


def _tail(side, is_log):
    ends = (-np.inf, 0.0) if is_log else (0.0, 1.0)

    def method(dist, x, /, *args, **named):
        call = Call(dist, args, named)
        z, (low, high) = call.standardised(x), call.family.support(*call.shapes)
        point = np.floor(z) if call.is_discrete else z
        if is_log and hasattr(call.family, "log_tails"):
            value = call.family.log_tails(point, *call.shapes)[side]
        else:
            tails = call.family.tails(point, *call.shapes)
            value = _logarithm(tails[side], tails[1 - side]) if is_log else tails[side]
        is_below = z < low if call.is_discrete else z <= low
        value = np.where(is_below, ends[side], np.where(z >= high, ends[1 - side], value))
        return call.checked(z, value)

    return method


def _logarithm(p, rest):
    return np.where(p < 0.5, np.log(p), np.log1p(-rest))


def _quantile(side):
    def method(dist, q, /, *args, **named):
        call = Call(dist, args, named)
        if not hasattr(call.family, "quantiles"):
            unsupported("ksc has only the normal distribution's quantiles", "Find them outside.")
        z = call.family.quantiles(_floats(q), *call.shapes)[side]
        return call.checked(z, call.loc + call.scale * z)

    return method


def _frozen(name):
    return lambda self, x: getattr(self.dist, name)(x, *self.args, **self.named)


_METHODS = {
    "logpdf": _log_density,
    "logpmf": _log_density,
    "pdf": lambda *args, **named: np.exp(_log_density(*args, **named)),
    "pmf": lambda *args, **named: np.exp(_log_density(*args, **named)),
    "cdf": _tail(0, False),
    "sf": _tail(1, False),
    "logcdf": _tail(0, True),
    "logsf": _tail(1, True),
    "ppf": _quantile(0),
    "isf": _quantile(1),
}
for _name, _method in _METHODS.items():
    setattr(Frozen, _name, _frozen(_name))
    for _kind in (stats.rv_continuous, stats.rv_discrete):
        if hasattr(_kind, _name):
            overload(getattr(_kind, _name))(_method)


# Several variables


@overload(stats.multivariate_normal)
def multivariate_normal(mean=None, cov=1):
    return Frozen(stats.multivariate_normal, (mean, cov), {})


@overload(type(stats.multivariate_normal).logpdf)
def multivariate_logpdf(dist, x, mean=None, cov=1):
    cov = np.asarray(cov, float)
    mean = np.zeros(len(cov) if cov.ndim else 1) if mean is None else np.atleast_1d(mean)
    if mean.ndim != 1 or cov.ndim > 2:
        raise ValueError("the mean must be a vector, and the covariance at most a matrix")
    factor = np.linalg.cholesky(cov if cov.ndim == 2 else np.eye(len(mean)) * cov)
    x = np.atleast_1d(np.asarray(x, float))
    is_single = x.ndim == 1 and known(len(mean) != 1 or len(x) == 1, "the number of variables")
    gaps = (x if x.ndim > 1 else x[None] if is_single else x[:, None]) - mean
    z = linalg.solve_triangular(factor, gaps.reshape(-1, len(mean)).T, lower=True)
    found = np.sum(Normal.log_density(z), axis=0) - np.sum(np.log(np.diag(factor)))
    return np.squeeze(found.reshape(gaps.shape[:-1]))[()]


@overload(type(stats.multivariate_normal).pdf)
def multivariate_pdf(dist, x, mean=None, cov=1):
    return np.exp(multivariate_logpdf(dist, x, mean, cov))


# Moments


def _standard_moment(a, axis, order):
    """It is NaN where the spread is lost in the rounding of the mean."""
    a = inexact(a)
    mean = a.mean(axis, keepdims=True)
    variance = np.mean((a - mean) ** 2, axis)
    is_lost = variance <= (np.finfo(a.dtype).eps * mean.sum(axis)) ** 2
    moment = np.mean((a - mean) ** order, axis) / variance ** (order / 2)
    return np.where(is_lost, np.nan, moment)[()], float(np.size(a, axis))


@overload(stats.skew)
def skew(a, axis=0, bias=True):
    found, n = _standard_moment(a, axis, 3)
    return found if bias or n <= 2 else ((n - 1) * n) ** 0.5 / (n - 2) * found


@overload(stats.kurtosis)
def kurtosis(a, axis=0, fisher=True, bias=True):
    found, n = _standard_moment(a, axis, 4)
    if not bias and n > 3:
        found = ((n * n - 1) * found - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3)) + 3
    return found - 3 if fisher else found
