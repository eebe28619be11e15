"""The special functions against mpmath and SciPy, and random numbers against NumPy's."""

from functools import cache

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import ksc

on_both = pytest.mark.parametrize("backend", ["interpreter", "cpp"])


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


# Curves through each function, which cross its branches between x = 0.3 and x = 0.9.
CURVES = {
    "(xlogy x (sin x))": lambda x: x * mp.log(mp.sin(x)),
    "(xlog1py x x)": lambda x: x * mp.log1p(x),
    "(logit x)": lambda x: mp.log(x / (1 - x)),
    "(betaln x (exp (mul 14.0 x)))": lambda x: mp.log(mp.beta(x, mp.exp(14 * x))),
    "(log_ndtr (mul -20.0 x))": lambda x: mp.log(mp.ncdf(-20 * x)),
    "(log_ndtr (mul 7.0 x))": lambda x: mp.log(mp.ncdf(7 * x)),
    "(erfcx (mul 7.0 x))": lambda x: mp.exp(49 * x * x) * mp.erfc(7 * x),
    "(ndtri x)": lambda x: mp.sqrt(2) * mp.erfinv(2 * x - 1),
    "(erfinv (neg (pow x 6)))": lambda x: mp.erfinv(-(x**6)),
    "(gammainc (add x 0.2) (mul 2.5 x))": lambda x: lower_gamma(x + 0.2, 2.5 * x),
    "(gammaincc (mul 30.0 x) 20.0)": lambda x: 1 - lower_gamma(30 * x, 20),
    "(betainc (exp x) (div 2.0 x) (sub x 0.1))": lambda x: lower_beta(mp.exp(x), 2 / x, x - 0.1),
    "(bessel_j 1 (sub x 0.3))": lambda x: mp.besselj(1, x - 0.3),
    "(bessel_y 0 (mul 9.0 x))": lambda x: mp.bessely(0, 9 * x),
    "(bessel_i0 (mul 5.0 (sub x 0.3)))": lambda x: mp.besseli(0, 5 * (x - 0.3)),
    "(bessel_i0e (mul -2.0 x))": lambda x: mp.besseli(0, 2 * x) * mp.exp(-2 * x),
    "(bessel_k0e (mul 3.0 x))": lambda x: mp.besselk(0, 3 * x) * mp.exp(3 * x),
}


@on_both
def test_values_and_two_derivatives(backend):
    curves = " ".join(
        f"""(def f{k} Float (x : Float) {curve}) (def g{k} Float (x : Float) ([rev f{k}] x 1.0))"""
        for k, curve in enumerate(CURVES)
    )
    second = "([fwd g{k}] x 1.0)" if backend == "interpreter" else "0.0"  # which is slow to compile
    rows = " ".join(
        f"(Vec_init (f{k} x) (g{k} x) {second.format(k=k)})" for k in range(len(CURVES))
    )
    text = f"{curves} (def all (Vec (Vec Float)) (x : Float) (Vec_init {rows}))"
    function, orders = ksc.loads(text, backend=backend).all, 3 if backend == "interpreter" else 2
    for x in 0.3, 0.9:
        for curve, got, wanted in zip(CURVES, function(x), derivatives(x), strict=True):
            assert got[:orders] == pytest.approx(wanted[:orders], rel=1e-10, abs=1e-25), curve


@cache
def derivatives(x):
    with mp.workdps(25):
        return [[float(y) for y in mp.diffs(f, mp.mpf(x), 2)] for f in CURVES.values()]


EDGES = [-np.inf, -1.0, 0.0, 1e-300, 0.5, 1.0, 3.0, 40.0, np.inf, np.nan]
AT_EDGES = {
    "(ndtri x)": special.ndtri,
    "(erfinv x)": special.erfinv,
    "(erfcinv x)": special.erfcinv,
    "(erfcx x)": special.erfcx,
    "(log_ndtr x)": special.log_ndtr,
    "(logit x)": special.logit,
    "(xlogy 0.0 x)": lambda x: special.xlogy(0, x),
    "(gammainc 2.0 x)": lambda x: special.gammainc(2, x),
    "(gammaincc (min x 9.0) 2.0)": lambda x: special.gammaincc(min(x, 9), 2),
    "(gammainc 1e6 (mul x 999000.0))": lambda x: special.gammainc(1e6, x * 999000),
    "(gammaincc 1e-12 x)": lambda x: special.gammaincc(1e-12, x),
    "(betainc 3.0 1e-4 (mul x 0.99999))": lambda x: special.betainc(3, 1e-4, x * 0.99999),
    "(betainc 2.0 0.5 x)": lambda x: special.betainc(2, 0.5, x),
    "(betainc 1e6 1.001e6 x)": lambda x: special.betainc(1e6, 1.001e6, x),
    "(bessel_i1e x)": special.i1e,
    "(bessel_k1e x)": special.k1e,
    "(normal_logpdf x 1.0 2.0)": stats.norm(1, 2).logpdf,
    "(lognormal_logpdf x 0.0 2.0)": stats.lognorm(2).logpdf,
    "(laplace_logpdf x 1.0 2.0)": stats.laplace(1, 2).logpdf,
    "(student_t_logpdf x 3.0 1.0 2.0)": stats.t(3, 1, 2).logpdf,
    "(gamma_logpdf (min x 50.0) 3.0 2.0)": lambda x: stats.gamma(3, 0, 0.5).logpdf(min(x, 50)),
    "(beta_logpdf x 1.0 3.0)": stats.beta(1, 3).logpdf,
    "(poisson_logpmf 3 (min x 50.0))": lambda x: stats.poisson.logpmf(3, min(x, 50)),
    "(binomial_logpmf 2 5 x)": lambda x: stats.binom.logpmf(2, 5, x),
    "(normal_logpdf (Vec_init (atan x) 1.0) (Vec_init 0.0 2.0) ($stack (Vec_init 2.0 0.0) (Vec_init 1.0 3.0)))": (  # noqa: E501
        lambda x: stats.multivariate_normal([0, 2], [[4, 2], [2, 10]]).logpdf([np.arctan(x), 1])
    ),
}


@on_both
def test_the_ends_of_domains(backend):
    text = f"(def f (Vec Float) (x : Float) (Vec_init {' '.join(AT_EDGES)}))"
    function = ksc.loads(text, backend=backend).f
    got = np.array([function(x) for x in EDGES])
    for (call, reference), column in zip(AT_EDGES.items(), got.T, strict=True):
        with np.errstate(all="ignore"):
            wanted = [reference(x) for x in EDGES]
        np.testing.assert_allclose(column, wanted, 1e-8 if "1e" in call else 1e-13, err_msg=call)


def test_a_density_has_no_gradient_outside_its_support():
    text = """(def f Float ((x : Float) (p : Float))
                (exp (add (gamma_logpdf x p p) (add (beta_logpdf x p p) (lognormal_logpdf x p p)))))
              (def g Float (p : Float) (add (binomial_logpmf 0 4 p) (poisson_logpmf 0 p)))"""
    m = ksc.loads(text, backend="interpreter")
    assert ksc.grad(m.f, wrt=(0, 1))(-1.0, 2.0) == (0, 0)
    assert ksc.grad(m.g)(0.0) == -5


@pytest.mark.parametrize(
    ("backend", "dtype"), [("interpreter", "float64"), ("cpp", "float64"), ("cpp", "float32")]
)
def test_random_numbers_are_those_of_numpy(backend, dtype):
    text = """(def f (Vec (Tuple Float Float)) ((key : Integer) (n : Integer))
                (build n (lam (i : Integer)
                  (tuple (random_uniform key i) (random_normal key i)))))"""
    draw = ksc.loads(text, backend=backend, dtype=dtype).f
    for key in 0, -7:
        uniform, normal = np.transpose(draw(key, 9 if backend == "interpreter" else 20_000))
        wanted = np.random.Generator(np.random.Philox(key=key % 2**64)).random(len(uniform))
        np.testing.assert_allclose(uniform, wanted, 0, 0 if dtype == "float64" else 2**-24)
        assert stats.kstest(normal, "norm").pvalue > 0.001
