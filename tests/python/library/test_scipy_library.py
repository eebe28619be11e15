"""SciPy's distributions, moments, filters and counts, against the originals."""

import numpy as np
import pytest
from agreeing import agrees, refusal, slope_agrees
from scipy import signal, special, stats

POINTS = np.array([-3.0, 0.0, 0.25, 0.5, 1.0, 1.7, 2.0, 9.0, np.nan])
X = np.array([[0.7, -1.3], [2.1, 0.4], [-0.2, 0.9], [1.5, 3.0], [0.1, -0.8]])
COV = np.array([[2.0, 0.3], [0.3, 1.0]])
CONTINUOUS = {
    stats.norm: (),
    stats.halfnorm: (),
    stats.cauchy: (),
    stats.laplace: (),
    stats.logistic: (),
    stats.uniform: (),
    stats.expon: (),
    stats.lognorm: (0.7,),
    stats.t: (3.5,),
    stats.weibull_min: (1.5,),
    stats.gamma: (2.5,),
    stats.chi2: (3.0,),
    stats.beta: (2.0, 3.5),
}
DISCRETE = {stats.poisson: (1.3,), stats.binom: (2, 0.3), stats.bernoulli: (0.3,)}


@pytest.mark.parametrize("dist", CONTINUOUS, ids=lambda dist: dist.name)
def test_a_continuous_distribution(dist):
    def all_of(x, scale, *shapes):
        frozen = dist(*shapes, 0.25, scale=scale)
        return dist.logpdf(x, *shapes, scale=scale), frozen.cdf(x), frozen.logsf(x)

    agrees(all_of, POINTS, np.array([[1.0], [1.5], [-1.0]]), *CONTINUOUS[dist])


@pytest.mark.parametrize("dist", DISCRETE, ids=lambda dist: dist.name)
def test_a_discrete_distribution(dist):
    def all_of(k, *shapes):
        return dist.pmf(k, *shapes), dist.sf(k, *shapes, loc=1), dist.logcdf(k, *shapes)

    agrees(all_of, POINTS[:-1], *DISCRETE[dist])


def test_a_likelihood_has_slopes():
    prior = stats.gamma(2.0, scale=3.0)

    def likelihood(x, mean, scale):
        x = np.concatenate([x, [mean]])  # at the centre of the distribution
        fit = (
            stats.norm.logpdf(x, mean, scale) + stats.t.cdf(x, 4, mean) + stats.norm.ppf(1 / scale)
        )
        return fit.sum() + prior.logpdf(scale) + stats.expon.pdf(x).sum()

    agrees(likelihood, X[:, 0], 0.3, 1.5)
    slope_agrees(likelihood, X[:, 0], 0.3, 1.5)


def test_several_variables():
    def densities(x, cov):
        normal = stats.multivariate_normal
        lone = normal.pdf(x[:, 0], 0.5, cov[0, 0]), normal.logpdf(x[0], x[1], np.diag(cov))
        return normal(x[0], cov).logpdf(x), lone

    agrees(densities, X, COV)


def test_what_a_distribution_lacks_is_refused():
    assert "this distribution" in refusal(lambda x: stats.rice.pdf(x, 1.0), X)
    assert "quantiles" in refusal(lambda x: stats.t.ppf(x, 3), X)


def test_moments():
    def moments(x):
        return stats.skew(x), stats.skew(x, None, False), stats.kurtosis(x, 0, False, False)

    agrees(moments, X)
    agrees(moments, np.ones((5, 2)))


def test_filters():
    def filtered(b, a, x):
        return signal.lfilter(b, a, x[:, 0]), signal.lfilter(a, b, x, 0, x[:2])

    args = np.array([1.5, 0.4]), np.array([2.0, -0.5, 0.1]), X
    agrees(filtered, *args)
    slope_agrees(filtered, *args)


def test_counts():
    def counts(n, k):
        exact = special.comb(n, 3, exact=True), special.factorial(n, exact=True)
        return exact, special.comb(n, k), special.factorial(k), np.zeros(1, np.common_type(k))

    agrees(counts, 12, np.array([-1, 0, 5, 12, 13]))
