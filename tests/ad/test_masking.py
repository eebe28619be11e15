"""A zero wins over an infinite or NaN factor from either side, so the two modes agree."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ksc
from compiling import GRADIENT, staged
from ksc.lang.ir import Loop, walk
from ksc.lang.prims import Prim

# Each body, and a smooth one that equals it near the point. v starts with two zeros.
CASES = {
    "masked logit": (
        "(logsumexp (mul (index 2 v)"
        "  (build 9 (lam (i : Integer) (if (eq i 4) -inf.0 (index i v))))))",
        "(logsumexp (build 8 (lam (i : Integer) (mul (index 2 v) (index (add i (div i 4)) v)))))",
    ),
    "saturated": (
        "(sum (map (lam (x : Float) (let (y (mul +inf.0 (exp x)))"
        "  (add (add (tanh y) (atan y)) (add (add (sigmoid y) (erf y)) (div x y))))) v))",
        "0.0",
    ),
    "own distance": (
        "(sumbuild 9 (lam (i : Integer) (sumbuild 9 (lam (j : Integer)"
        "  (let (gap (add (to_float (sub i j)) (sub (index i v) (index j v))))"
        "    (exp (neg (sqrt (mul 2.0 (mul gap gap))))))))))",
        "(sumbuild 9 (lam (i : Integer) (sumbuild i (lam (j : Integer)"
        "  (let (gap (add (to_float (sub i j)) (sub (index i v) (index j v))))"
        "    (mul 2.0 (exp (neg (mul (sqrt 2.0) (abs gap))))))))))",
    ),
    "weighted roots": (
        "(sumbuild 9 (lam (i : Integer) (mul (bool_to_float (gt i 1)) (sqrt (index i v)))))",
        "(sumbuild 7 (lam (i : Integer) (sqrt (index (add i 2) v))))",
    ),
    "root in a callee": ("(mul (to_float (sub (size v) 9)) (roots v 0))", "0.0"),
    "zero in a callee": ("(add (index 3 v) (cbrt (nothing v 0)))", "(index 3 v)"),
    "zero matrix": (
        "(let (a (build (tuple (add (size v) 4) 13) (lam (ij : Tuple Integer Integer)"
        "           (mul (index 2 v) (to_float (add ij))))))"
        "  (pow (sum (matmul a (constVec (size a) (to_float (sub (size v) 9))))) 0.5))",
        "0.0",
    ),
    "root that divides": (
        "(sum (map (lam (x : Float) (let ((r (sqrt (mul 0.0 x))) (q (div x r)))"
        "  (add (add x r) (if (gt r 0.0) q 0.0)))) v))",
        "(sum v)",
    ),
}
CALLEES = """
(def roots Float ((v : Vec Float) (i : Integer))
  (if (eq i (size v)) 0.0 (add (roots v (add i 1)) (sqrt (index i v)))))
(def nothing Float ((v : Vec Float) (i : Integer))
  (if (eq i (size v)) 0.0 (add (nothing v (add i 1)) (mul (to_float (div i 99)) (index i v)))))
"""
ROUTES = """
(def along Float ((v : Vec Float) (u : Vec Float)) ([fwd f] v u))
(def slope Float ((v : Vec Float) (u : Vec Float)) (dot ([rev f] v 1.0) u))
(def first (Tuple Float Float) ((v : Vec Float) (u : Vec Float)) (tuple (along v u) (slope v u)))
(def second (Vec Float) ((v : Vec Float) (u : Vec Float))
  (let ((p (tuple v u)) (d (tuple u (ts_scale 0.0 u))))
    (Vec_init ([fwd along] p d) (dot u (get$1$2 ([rev along] p 1.0)))
              ([fwd slope] p d) (dot u (get$1$2 ([rev slope] p 1.0))))))
"""
POINT = np.array([0, 0, 0.5, 0.7, 0.2, 0.9, 0.4, 0.3, 0.6]), np.cos(np.arange(9.0))


def module(body, backend="interpreter"):
    return ksc.loads(f"(def f Float (v : Vec Float) {body}) {CALLEES} {ROUTES}", backend=backend)


@pytest.mark.parametrize("name", CASES)
def test_both_modes_at_both_orders(name):
    masked, smooth = map(module, CASES[name])
    assert_allclose(masked.first(*POINT), smooth.first(*POINT), atol=1e-12, equal_nan=False)
    assert_allclose(masked.second(*POINT), smooth.second(*POINT), atol=1e-12, equal_nan=False)


def test_both_modes_in_compiled_code():
    def total(bodies):
        return f"(sum (Vec_init {' '.join(bodies)}))"

    masked, smooth = map(total, zip(*CASES.values(), strict=True))
    assert_allclose(
        module(masked, "cpp").first(*POINT), module(smooth).first(*POINT), equal_nan=False
    )


@pytest.mark.parametrize(
    ("outer", "is_plain"), [("(log {})", True), ("(div 1.0 (sqrt {}))", True), ("(sqrt {})", False)]
)
def test_products_test_both_factors_only_behind_a_singular_slope(outer, is_plain):
    compiler, gradient = staged(
        f"(def f Float ((u : Vec Float) (v : Vec Float)) {outer.format('(dot u v)')})",
        "f",
        GRADIENT,
    )
    loops = [each.op for each in compiler.optimised(gradient).block.bindings]
    inner = [x.op for loop in loops if isinstance(loop, Loop) for x in walk(loop.body)]
    products = {op.prim for op in inner} & {Prim.SCALE, Prim.BOTH}
    assert products == {Prim.SCALE if is_plain else Prim.BOTH}
