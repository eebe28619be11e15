"""Transforms go into SciPy's solvers as they are. The examples do the same with compiled code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares, minimize

import ksc

SOURCE = """
(def misfit (Vec Float) ((p : Vec Float) (a : Float))
  (Vec_init (sub a (index 0 p)) (mul 10.0 (sub (index 1 p) (pow (index 0 p) 2)))))
(def rosenbrock Float ((p : Vec Float) (a : Float)) (let (r (misfit p a)) (dot r r)))
; Stiff. The second component decays at rate k towards the first, which is exp(-t).
(def decay (Vec Float) ((t : Float) (y : Vec Float) (k : Float))
  (Vec_init (neg (index 0 y)) (mul k (sub (index 0 y) (index 1 y)))))
"""


@pytest.fixture(scope="module")
def m():
    return ksc.loads(SOURCE, backend="interpreter")


@pytest.mark.parametrize("method", ["trust-ncg", "Newton-CG"])
def test_minimize(m, method):
    objective, hessp = ksc.value_and_grad(m.rosenbrock), ksc.hvp(m.rosenbrock)
    search = minimize(objective, [-1, 1], (2,), method, jac=True, hessp=hessp, tol=1e-10)
    assert search.nhev > 0
    assert_allclose(search.x, [2, 4], rtol=1e-6)


def test_least_squares(m):
    search = least_squares(m.misfit, [-1, 1], ksc.jacobian(m.misfit), kwargs={"a": 2})
    assert_allclose(search.x, [2, 4])
    assert_allclose(search.jac, [[-1, 0], [-40, 10]])


def test_solve_ivp(m):
    jac, k = ksc.jacobian(m.decay, wrt="y"), 1e6
    solution = solve_ivp(m.decay, (0, 1), [1, 0], "Radau", jac=jac, args=(k,), rtol=1e-8)
    assert solution.njev > 0
    assert solution.nfev < 2000  # a wrong Jacobian would need about k steps
    assert_allclose(solution.y[:, -1], np.exp(-1) * np.array([1, k / (k - 1)]), rtol=1e-6)
