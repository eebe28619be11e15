"""Long float32 sums keep their digits, and equal products cancel."""

import numpy as np
import pytest

import ksc
from compiling import GRADIENT, statements
from ksc.lang.prims import Prim
from ksc.loops.ir import WIDE, Alloc, Let

N = 3_000_000
TENTH = float(np.float32(0.1))

SUMS = """
(def on_lanes Float (v : Vec Float) (sum v))
(def on_scalars Float (v : Vec Float) ($with "sequential" (sum v)))
(def folded Float (v : Vec Float) (fold (lam (p : Tuple Float Float) (add p)) 0.0 v))
(def filtered Float (v : Vec Float)
  (fold (lam (p : Tuple Float Float) (let ((s x) p) (if (gt x 0.0) (add s x) s))) 0.0 v))
(def until_negative Float ((v : Vec Float) (i : Integer) (s : Float))
  (if (or (eq i (size v)) (lt (index (min i 5) v) 0.0))
      s
      (until_negative v (add i 1) (add s (index i v)))))
(def uncounted Float (v : Vec Float) (until_negative v 0 0.0))
(def inner Float (v : Vec Float)
  (max ($with "vectorize" (build 5 (lam (k : Integer)
    (sumbuild (size v) (lam (i : Integer) (mul (index i v) (to_float (min k 1))))))))))
(def tiled Float (v : Vec Float)
  ($with "tile:4" (sumbuild (tuple 2 (div (size v) 2)) (lam (ij : Tuple Integer Integer)
    (let ((i j) ij) (index (add i (mul 2 j)) v))))))
(def in_large_tiles Float (v : Vec Float)
  ($with "tile:100" (sumbuild (tuple 250 (div (size v) 250)) (lam (ij : Tuple Integer Integer)
    (let ((i j) ij) (index (add i (mul 250 j)) v))))))
(def mapped Float (v : Vec Float)
  (max (fold (lam (p : Tuple (Vec Float) Float)
               (map (lam (y : Float) (add y (get$2$2 p))) (get$1$2 p)))
             (constVec (min (size v) 5) 0.0)
             v)))
(def of_vectors Float (v : Vec Float)
  (max (sumbuild (size v) (lam (i : Integer)
    (build (min (size v) 9) (lam (j : Integer) (max (index i v) (index j v))))))))
(def of_aliases Float (v : Vec Float)
  (let (rows (Vec_init (slice v 0 2) (slice v 0 (min (size v) 2))))
    (index 1 (sumbuild (size v) (lam (i : Integer) (index (mod i 2) rows))))))
(def scattered Float (v : Vec Float)
  (max (sumbuild (size v) (lam (i : Integer)
    (deltaVec 1000 (to_integer (index i v)) (index i v))))))
(def product Float (v : Vec Float)
  (let (a (build (tuple (min (size v) 1) (size v)) (lam (ij : Tuple Integer Integer) 1.0)))
    (sum (matmul a (build (tuple (size v) (min (size v) 1)) (lam (ij : Tuple Integer Integer)
      (index (get$1$2 ij) v)))))))
"""
SHAPES = "on_lanes on_scalars folded filtered uncounted inner tiled of_vectors of_aliases"
SHAPES += " scattered product in_large_tiles mapped"


@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_sum_in_any_shape_of_loop(threads):
    names = SHAPES.split()
    calls = " ".join(f"({name} v)" for name in names)
    text = f"{SUMS}(def every (Vec Float) (v : Vec Float) (Vec_init {calls}))"
    totals = ksc.loads(text, dtype="float32", threads=threads).every(np.full(N, TENTH, "f4"))
    errors = dict(zip(names, np.abs(totals / np.float64(N * TENTH) - 1), strict=True))
    assert {name: error for name, error in errors.items() if not error < 1e-5} == {}


GRADIENTS = """
(def halves Float ((w : Vec Float) (low : Integer) (high : Integer))
  (let (middle (div (add low high) 2))
    (if (eq middle low) (index 1 w) (add (halves w low middle) (halves w middle high)))))
(def f Float ((w : Vec Float) (ragged : Vec (Vec Float)) (n : Integer))
  (mul 0.1 (add (halves w 0 n)
                (sumbuild n (lam (i : Integer)
                  (add (index (mul 2 (mod i 2)) w) (index 0 (index (mod i 2) ragged))))))))
"""


def test_a_gradient_that_many_terms_share():
    f = ksc.loads(GRADIENTS, dtype="float32", threads=2).f
    dense, ragged = ksc.grad(f, wrt=(0, 1))(np.ones(3), [[1.0], [1.0, 2.0]], N)
    np.testing.assert_allclose(dense / (N * TENTH), [0.5, 1, 0.5], 1e-5)
    np.testing.assert_allclose(np.concatenate(ragged) / (N * TENTH), [0.5, 0.5, 0], 1e-5)


@pytest.mark.parametrize("passes", ["default", "loops"])
def test_a_product_of_long_rows_and_one_that_a_nan_slows_down(passes):
    text = """(def f Float ((w : Tensor 2 Float) (x : Tensor 2 Float))
      (let (y (matmul x w))
        (sumbuild (size y) (lam (ij : Tuple Integer Integer)
          (if (eq (get$1$2 ij) 0) 0.0 (sin (index ij y)))))))"""
    gradient = ksc.grad(ksc.loads(text, dtype="float32", passes=passes).f)
    x = np.full((N, 2), TENTH, "f4")
    for x[0] in TENTH, np.nan:
        np.testing.assert_allclose(gradient(np.zeros((2, 2)), x), (N - 1) * TENTH, 1e-5)


@pytest.mark.parametrize(
    ("index", "is_wide"), [("(add i 1)", False), ("(to_integer (index i v))", True)]
)
def test_only_an_array_that_may_get_many_terms_is_summed_in_float64(index, is_wide):
    text = f"""(def f Float (v : Vec Float)
      (sumbuild (sub (size v) 1) (lam (i : Integer) (mul (index i v) (index {index} v)))))"""
    allocs = statements(text, "f", GRADIENT, kind=Alloc, dtype="float32")
    assert any(alloc.buffer.type == WIDE for alloc in allocs) == is_wide


CANCELLING = """
(edef times Float (Tuple Float Float) (simd "{0} * {1}"))
(def zeros (Vec Float) ((a : Float) (b : Float) (c : Float) (d : Float))
  (Vec_init (sub (mul a c) (mul b d))
            (add (mul a c) (neg (mul b d)))
            (sub (pow a 2) (pow b 2))
            (sub (pow a 3) (pow b 3))
            (sub (times a c) (times b d))
            (dot (Vec_init a (neg b)) (Vec_init c d))
            (ts_add (ts_scale a c) (ts_scale (neg b) d))
            (get$1$4 ([rev difference] (tuple a b c d) b))
            ([fwd difference] (tuple a b c d) (tuple b 0.0 0.0 0.0))))
(def difference Float ((x : Float) (y : Float) (c : Float) (d : Float)) (sub (mul x c) (mul x d)))
(def f (Tuple (Vec Float) (Vec (Vec Float)) (Vec Float) (Vec Float))
  ((a : Vec Float) (b : Vec Float) (c : Vec Float) (d : Vec Float))
  (let (top (max (mul (index 0 c) a)))
    (tuple (zeros (index 0 a) (index 0 b) (index 0 c) (index 0 d))
           ($with "vectorize" (build (size a) (lam (i : Integer)
             (zeros (index i a) (index i b) (index i c) (index i d)))))
           (ts_add (ts_scale (index 0 c) a) (ts_scale (neg (index 0 d)) b))
           (Vec_init (max (map (lam (x : Float) (sub (mul (index 0 d) x) top)) b))))))
"""


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_equal_products_cancel(dtype):
    f = ksc.loads(CANCELLING, dtype=dtype, threads=1).f
    for a, c in np.random.default_rng(0).uniform(1, 2, (5, 2, 37)):
        for zeros in f(a, a.copy(), c, c.copy()):
            np.testing.assert_array_equal(zeros, 0)


def test_equal_products_cancel_in_a_gradient():
    text = """(def f Float ((x : Vec Float) (a : Vec Float) (b : Vec Float))
      (mul 0.3 (sub (dot x a) (dot x b))))"""
    a = np.random.default_rng(0).uniform(1, 2, 37)
    np.testing.assert_array_equal(ksc.grad(ksc.loads(text).f)(a, a, a.copy()), 0)


@pytest.mark.parametrize(
    ("body", "fused"),
    [
        ("(dot v v)", True),
        (
            "(fold (lam (p : Tuple Float Float) (add (mul (get$1$2 p) 0.3) (get$2$2 p))) 0.0 v)",
            True,
        ),
        ("(sum (map (lam (x : Float) (sin (add (mul x x) 1.0))) v))", False),
    ],
)
def test_only_the_products_of_an_accumulation_are_fused(body, fused):
    lets = statements(f"(def f Float (v : Vec Float) {body})", "f", kind=Let)
    assert {let.fusable for let in lets if let.op.prim is Prim.MUL} == {fused}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_root_is_compared_as_it_is_rounded(dtype):
    tests = {"lt": np.less, "lte": np.less_equal, "gt": np.greater, "gte": np.greater_equal}
    limits = {f"{test}{k}": (test, c) for test in tests for k, c in enumerate((0.1, 3.0, 1e-5))}
    text = "".join(
        f"(def {name} (Vec Bool) (v : Vec Float)"
        f"  (map (lam (x : Float) ({test} (sqrt x) {c:.9f})) v))"
        for name, (test, c) in limits.items()
    )
    module = ksc.loads(text, dtype=dtype)
    for name, (test, c) in limits.items():
        square = np.array(c, dtype) ** 2
        x = np.r_[square + np.spacing(square) * np.arange(-9, 9), 0, -0.0, -1, np.inf, np.nan]
        with np.errstate(invalid="ignore"):
            expected = tests[test](np.sqrt(x.astype(dtype)), np.array(c, dtype))
        np.testing.assert_array_equal(module[name](x.astype(dtype)), expected)


def test_a_direction_that_leaves_an_element_still_is_not_spoiled_by_its_infinite_weight():
    def mixed(v, weights):
        moved = np.sin(v)
        total = np.zeros(4)
        for k in range(len(v)):
            total += np.array([moved[k, 0], moved[k, 1], moved[k, 2], moved[k, 3]]) * weights[k]
        return np.concatenate([total, v.ravel(), v.ravel()])

    v, weights = np.zeros((5, 4)), np.array([1.0, 2.0, np.inf, 4.0, np.nan])
    expected = np.where(np.eye(4)[:, None], weights[:, None], 0)
    np.testing.assert_array_equal(ksc.jacobian(ksc.jit(mixed))(v, weights)[:4], expected)
