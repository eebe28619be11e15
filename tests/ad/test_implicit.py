"""Roots: their derivatives at every order, and the linear solver behind those."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import ksc

SOURCE = """
(edef found Float Float (cpp "ks::cbrt({0})") (python "numpy:cbrt"))
(def cube_root Float (a : Float) (implicit (lam (x : Float) (sub (pow x 3) a)) (found a)))

(def step (Vec Float) ((x : Vec Float) (p : Vec Float))
  (build (size x) (lam (i : Integer)
    (add (index i p) (mul 0.3 (sin (index (mod (add i 1) (size x)) x)))))))
(def iterated (Vec Float) (p : Vec Float)
  (fold (lam ((x : Vec Float) (k : Integer)) (step x p)) p 32))
(def unrolled Float (p : Vec Float) (sum (pow (iterated p) 3)))
(def fixed Float (p : Vec Float)
  (sum (pow (implicit (lam (x : Vec Float) (sub (step x p) x)) (iterated p)) 3)))

(def nested (Tuple Float (Vec (Vec Float))) ((s : Float) (rows : Vec (Vec Float)))
  (implicit (lam ((t : Float) (y : Vec (Vec Float))) (tuple (sub (log t) s) (sub (div y t) rows)))
            (tuple (exp s) (mul (exp s) rows))))
(def short Float (v : Vec Float) (sum (implicit (lam (x : Vec Float) (slice (sub x v) 0 1)) v)))

; The gradient in b is the solution for the transpose, wherever the root is said to be.
(def weighted Float
  ((b : Vec Float) (a : Tuple (Vec Float) (Vec Integer) (Vec Integer) Integer) (w : Vec Float))
  (dot w (implicit (lam (x : Vec Float) (sub (csr_mul a x) b)) b)))
"""
RNG = np.random.default_rng(0)


@cache
def module(backend="interpreter", dtype="float64"):
    return ksc.loads(SOURCE, backend=backend, dtype=dtype, threads=1)


def test_the_code_that_found_the_root_is_not_differentiated():
    f, expected = module().cube_root, [2, 1 / 12, -1 / 144, 5 / 3456]
    for wanted in expected:
        assert f(8.0) == pytest.approx(wanted)
        f = ksc.grad(f)
    assert ksc.jvp(module().cube_root, (8.0,), (3.0,)) == pytest.approx((2, 1 / 4))


@pytest.mark.parametrize("size", [0, 1, 3])
def test_a_fixed_point_has_the_derivatives_of_its_iteration(size):
    m, (p, v) = module(), RNG.normal(size=(2, size))
    np.testing.assert_allclose(ksc.grad(m.fixed)(p), ksc.grad(m.unrolled)(p))
    np.testing.assert_allclose(ksc.hvp(m.fixed)(p, v), ksc.hvp(m.unrolled)(p, v))


def test_a_root_may_have_any_structure():
    _, pullback = ksc.vjp(module().nested, 0.0, [[1.0, 2.0], [], [3.0]])
    slope, rows = pullback((1.0, [[1.0, 10.0], [], [100.0]]))
    assert slope == pytest.approx(322) and list(map(len, rows)) == [2, 0, 1]
    np.testing.assert_allclose(np.concatenate(rows), [1, 10, 100])
    with pytest.raises(ksc.ExecutionError, match=r"<string>:17:\d+: sizes 1 and 2 differ"):
        ksc.grad(module().short)([1.0, 2.0])


def test_a_stored_derivative_differentiates_again(command, tmp_path):
    (tmp_path / "m.ks").write_text(SOURCE)
    command("diff", "m.ks", "fixed", "-o", "m.kso")
    reverse, p = ksc.load("m.kso", backend="interpreter")["[rev fixed]"], np.array([0.3, -0.7])
    column, _ = ksc.vjp(reverse, p, 1.0)[1](np.array([1.0, 0]))
    np.testing.assert_allclose(column, ksc.hessian(module().unrolled)(p)[0])


def bands(n, *values):
    return sparse.diags(values, range(-(len(values) // 2), len(values) // 2 + 1), (n, n))


MATRICES = {
    "small and badly scaled": sparse.diags(10.0 ** np.arange(-12, 12)) @ bands(24, 1, 3, -1),
    "diagonal": sparse.diags(10.0 ** RNG.uniform(-3, 3, 5000)),
    "Laplace's": bands(2000, -1, 2, -1),
    "indefinite": bands(300, -1, 1.5, -1),
    "convection": sparse.kronsum(bands(40, -1.6, 2, -0.4), bands(40, -1.2, 2, -0.8)),
    "skew": bands(100, -1, 0, 1),
    "random": sparse.csr_array(RNG.normal(size=(150, 150))),
}


@pytest.mark.parametrize("name", MATRICES)
def test_the_solver_is_as_good_as_a_direct_one(name):
    a = MATRICES[name].tocsr()
    w = RNG.normal(size=a.shape[0])
    expected = spsolve(a.T.tocsc(), w)
    np.testing.assert_allclose(ksc.grad(module("cpp").weighted)(w, a, w), expected, rtol=1e-6)


@pytest.mark.parametrize("n", [3, 200])
def test_a_singular_jacobian_is_an_error_unless_nothing_reads_the_root(n):
    slope, a = ksc.grad(module("cpp").weighted), bands(n, -1, 2, -1).tolil()
    a[0, 0] = a[-1, -1] = 1
    w = 1 + RNG.random(n)
    with pytest.raises(ksc.ExecutionError, match=r"<string>:22:\d+: .*is singular"):
        slope(w, a, w)
    assert not slope(w, a, 0 * w).any()
    a[1, 1] = np.nan
    assert np.isnan(slope(w, a, w)).any()


def test_the_solver_stops_at_the_precision_of_its_dtype():
    a, w = bands(80, -0.5, 4, 1).tocsr(), RNG.normal(size=80)
    found = ksc.grad(module(dtype="float32").weighted)(w, a, w)
    np.testing.assert_allclose(a.T @ found, w, atol=1e-5)


def anomalies(mean, orbit):
    def residual(x):
        return {
            "e": x["e"] - orbit["eccentricity"] * np.sin(x["e"]) - mean,
            "s": x["s"] - x["e"].sum(),
        }

    e = mean.copy()
    for _ in range(60):
        e = mean + orbit["eccentricity"] * np.sin(e)
    return ksc.implicit(residual, {"e": e, "s": e.sum()})["s"]


def test_python_has_roots_in_containers():
    mean, e = RNG.normal(size=3), 0.3
    f = ksc.jit(anomalies, backend="interpreter")
    assert f(mean, {"eccentricity": e}) == pytest.approx(anomalies(mean, {"eccentricity": e}))
    ahead, behind = (anomalies(mean, {"eccentricity": e + h}) for h in (1e-6, -1e-6))
    slope = ksc.grad(f, wrt=1)(mean, {"eccentricity": e})["eccentricity"]
    assert slope == pytest.approx((ahead - behind) / 2e-6)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda a: ksc.implicit(lambda x: x - a, 1), "a solution must be a float"),
        (lambda a: ksc.implicit(lambda x: (x, a), a), "the residual must have the structure"),
        (lambda a: ksc.implicit(lambda x: None, a), "the residual must have the structure"),
    ],
)
def test_python_refuses_what_is_no_system_of_equations(function, cause):
    with pytest.raises(ksc.ArgumentError, match=rf"test_implicit.py:\d+:\d+: {cause}"):
        ksc.jit(function, backend="interpreter")(2.0)


def test_a_list_may_be_the_residual_of_an_array():
    def side(area, found):
        return ksc.implicit(lambda x: [x[0] * x[1] - area, x[0] - x[1]], found)[0]

    assert ksc.grad(ksc.jit(side, backend="interpreter"))(4.0, np.array([2.0, 2.0])) == 0.25
