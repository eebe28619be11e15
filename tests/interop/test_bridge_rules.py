"""PyTorch and JAX get every derivative from a hand-written rule, whichever mode it is for.

Each body hides its derivative, so a route that ignored the rule would give zeros.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ksc

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")

SOURCE = """
(def back Float (x : Float) (stop_gradient (sin x)))
(def [rev back] Float ((x : Float) (d : Float)) (mul d (cos x)))
(def ahead (Vec Float) (v : Vec Float) (stop_gradient (exp v)))
(def [fwd ahead] (Vec Float) ((v : Vec Float) (d : Vec Float))
  (build (size v) (lam (i : Integer) (mul (index i d) (exp (index i v))))))
(def split Float (x : Float) (stop_gradient (mul x x)))
(def [suffwdpass split] (Tuple Float Float) (x : Float) (tuple (split x) (mul 2.0 x)))
(def [sufrevpass [split Float]] Float ((d : Float) (slope : Float)) (mul d slope))
(def f Float (v : Vec Float) (mul (back (index 0 v)) (add (split (index 1 v)) (sum (ahead v)))))
"""
V = np.array([0.3, -0.7])
SIN, COS, EXP = np.sin(V[0]), np.cos(V[0]), np.exp(V)
SUM, SLOPE = V[1] ** 2 + EXP.sum(), 2 * V[1] + EXP[1]
GRADIENT = [COS * SUM + SIN * EXP[0], SIN * SLOPE]
HESSIAN = [
    [2 * COS * EXP[0] + SIN * (EXP[0] - SUM), COS * SLOPE],
    [COS * SLOPE, SIN * (2 + EXP[1])],
]


def assert_every_order_of_modes_agrees(modes, f, v):
    for inner in modes:
        assert_allclose(inner(f)(v), GRADIENT, rtol=1e-12)
        for outer in modes:
            assert_allclose(outer(inner(f))(v), HESSIAN, rtol=1e-12)


def test_torch():
    torch = pytest.importorskip("torch")
    from ksc.interop.torch import as_torch

    f, v = as_torch(ksc.loads(SOURCE, backend="interpreter").f), torch.tensor(V)
    assert_every_order_of_modes_agrees([torch.func.jacfwd, torch.func.jacrev], f, v)
    for vectorize in False, True:
        hessian = torch.autograd.functional.hessian(f, v, vectorize=vectorize)
        assert_allclose(hessian, HESSIAN, rtol=1e-12)


def test_jax():
    jax = pytest.importorskip("jax")
    from ksc.interop.jax import as_jax

    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    try:
        f = as_jax(ksc.loads(SOURCE, threads=1).f)
        assert_every_order_of_modes_agrees([jax.jacfwd, jax.jacrev], f, V)
    finally:
        jax.config.update("jax_enable_x64", before)
