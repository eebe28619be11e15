"""A sparse Jacobian has the dense one's entries, and costs in proportion to them."""

import pickle
from functools import cache

import numpy as np
import pytest
from scipy import optimize, sparse

import ksc
from ksc.api.function import invocation

SOURCE = """
(def tree Float ((v : Vec Float) (first : Integer) (count : Integer))
  (if (lte count 1)
      (index first v)
      (let (half (div count 2))
        (sin (add (tree v first half) (tree v (add first half) (sub count half)))))))
(def smoothed (Vec Float) ((u : Vec Float) (steps : Integer))
  (fold (lam ((u : Vec Float) (k : Integer))
          (build (size u) (lam (i : Integer)
            (add (index i u)
                 (mul 0.2 (tanh (sub (index (mod (add i 1) (size u)) u) (index i u))))))))
        u steps))
(def running (Vec Float) ((a : Float) (b : Float) (n : Integer))
  (get$2$2 (scan (lam ((s : Float) (k : Integer))
                   (let (t (add s (mul 0.01 (sin (add b (mul a s)))))) (tuple t t)))
                 1.0 (range n))))
(def twisted (Tuple Float Float) (v : Vec Float)
  (fold (lam ((s : Tuple Float Float) (x : Float))
          (let ((a b) s)
            (tuple (add a (mul 0.01 (sin (mul b x)))) (sub b (mul 0.01 (cos (add a x)))))))
        (tuple 0.0 1.0) v))

; Short rows, a stencil, dense columns with a long history, and dense rows that share one.
(def mixed (Tuple (Vec Float) (Vec Float) (Vec Float) (Tuple Float Float) Float) (v : Vec Float)
  (tuple (map (lam (x : Float) (if (gt x 0.0) (div x (index 0 v)) 1.0)) v)
         (smoothed v 10)
         (running (index 1 v) (index 2 v) (size v))
         (twisted v)
         (tree v 0 (size v))))
(def total Float (v : Vec Float) (add (sum (pow (smoothed v 2) 3)) (sum (cos (mul (index 0 v) v)))))

(def products (Tensor 2 Float) (a : Tensor 2 Float) (matmul (sin a) (transpose a)))
(def written (Vec Float) (v : Vec Float)
  (fold (lam ((u : Vec Float) (i : Integer))
          (update (add i 1) (mul (index i u) (index (add i 1) u)) u))
        v (sub (size v) 1)))
(def opaque (Vec Float) (a : Tensor 2 Float)
  (cumsum (solve a (build (get$1$2 (size a)) (lam (i : Integer) (index (tuple 0 i) a))))))
(def rooted (Vec Float) (v : Vec Float)
  (implicit (lam (x : Vec Float) (sub (pow x 3) v)) (cbrt v)))
(def masked (Vec Float) (v : Vec Float)
  (map (lam (x : Float) (let (r (sqrt x)) (if (gt x 0.0) r 0.0))) v))
(def recursive Float (v : Vec Float) (pow (tree v 0 (size v)) 2))

(def laid_out (Vec (Tuple Float Integer Float))
  ((pairs : Vec (Tuple Float Float)) (rows : Vec (Vec Float)) (s : Float))
  (build (size pairs) (lam (i : Integer)
    (let ((x y) (index i pairs)) (tuple (mul x s) i (add y (sum (index i rows))))))))
(def with_aux (Tuple (Vec Float) Integer) (v : Vec Float) (tuple (mul v v) (size v)))

(def clipped Float (x : Float) x)
(def [fwd clipped] Float ((x : Float) (d : Float)) (min d 1.0))
(def clipping (Vec Float) (v : Vec Float) (map (lam (x : Float) (clipped x)) v))
"""
RNG = np.random.default_rng(0)


@cache
def module(backend="interpreter", **options):
    return ksc.loads(SOURCE, backend=backend, **options)


def dense(jacobian, columns):
    if isinstance(jacobian, tuple):
        return np.concatenate([dense(block, columns) for block in jacobian])
    return np.reshape(jacobian, (-1, columns))


def assert_is(matrix, expected):
    assert type(matrix) is sparse.csr_array and matrix.has_canonical_format and matrix.data.all()
    np.testing.assert_allclose(matrix.toarray(), expected, atol=1e-13)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("mixed", 4),
        ("products", (2, 3)),
        ("written", 4),
        ("opaque", (3, 3)),
        ("rooted", 2),
        ("masked", 6),
    ],
)
def test_it_has_the_entries_of_the_dense_one(name, shape):
    f, x = module()[name], RNG.normal(size=shape)
    assert_is(ksc.jacobian(f, sparse=True)(x), dense(ksc.jacobian(f)(x), x.size))


@pytest.mark.parametrize("name", ["total", "recursive"])
def test_so_has_the_hessian(name):
    f, x = module()[name], RNG.normal(size=5)
    assert_is(ksc.hessian(f, sparse=True)(x), ksc.hessian(f)(x))


def test_rows_that_share_their_work_are_right_and_cheap():
    f = module("cpp", threads=2).mixed
    jacobian, x = ksc.jacobian(f, sparse=True), RNG.normal(size=300)
    assert_is(jacobian(x), dense(ksc.jacobian(f)(x), x.size))
    small, large = (invocation(jacobian, [RNG.normal(size=n)], {}).run() for n in (2000, 32000))
    assert large.work < 20 * small.work and large.bytes < 20 * small.bytes


@pytest.mark.parametrize("solve", ["solve_lower", "solve_upper"])
def test_a_dense_triangle_takes_cubic_time_and_square_memory(solve):
    text = f"(def f (Vec Float) ((b : Vec Float) (t : Tensor 2 Float)) ({solve} t b))"
    jacobian, costs = ksc.jacobian(ksc.loads(text).f, "b", sparse=True), []
    for n in 100, 400:
        t = np.eye(n) + np.tril(RNG.normal(0, 0.02, (n, n)))
        t, b = t if solve == "solve_lower" else t.T.copy(), np.ones(n)
        np.testing.assert_allclose(jacobian(b, t).toarray(), np.linalg.inv(t), atol=1e-12)
        costs.append(invocation(jacobian, [b, t], {}).run())
    small, large = costs
    assert large.work < 80 * small.work and large.bytes < 24 * small.bytes


def test_two_weights_may_have_a_product_that_is_out_of_range():
    def f(x, a, b, c):
        return np.array([(np.sum(x) * a * b + x[1]) * c])

    jacobian, x = ksc.jacobian(f, sparse=True), np.full(1000, 1e-250)
    for big in 1e200, 1e-200:
        np.testing.assert_allclose(jacobian(x, big, big, 1 / big).toarray()[0, 0], big)


def test_floats_are_counted_in_the_order_in_which_they_are_written():
    args = [(2.0, 3.0), (5.0, 7.0)], [[1.0, 1.0], [1.0]], 11.0
    matrix = ksc.jacobian(module().laid_out, ("s", "pairs", "rows"), sparse=True)(*args)
    rows = [
        [2, 11, 0, 0, 0, 0, 0, 0],
        [0, 0, 1, 0, 0, 1, 1, 0],
        [5, 0, 0, 11, 0, 0, 0, 0],
        [0, 0, 0, 0, 1, 0, 0, 1],
    ]
    assert_is(matrix, rows)
    assert ksc.jacobian(module().laid_out, sparse=True)([], [], 1.0).shape == (0, 0)


def test_it_takes_an_aux_and_a_dtype_and_pickles():
    jacobian = ksc.jacobian(module(dtype="float32").with_aux, has_aux=True, sparse=True)
    matrix, count = pickle.loads(pickle.dumps(jacobian))([1.0, 0.0, 3.0])
    assert_is(matrix, np.diag([2, 0, 6]))
    assert (matrix.dtype, count) == (np.float32, 3)


def test_what_it_cannot_do_is_refused():
    m = module()
    with pytest.raises(ksc.CompileError, match="needs forward rules that are linear"):
        ksc.jacobian(m.clipping, sparse=True)([1.0])
    with pytest.raises(ksc.ArgumentError, match="has no blocks"):
        ksc.jacobian(m.masked, sparse=True, blocks=True)
    with pytest.raises(ksc.ArgumentError, match="cannot be transformed again"):
        ksc.vmap(ksc.jacobian(m.masked, sparse=True))


def valley(x):
    return np.concatenate([10 * (x[1:] - x[:-1] ** 2), 1 - x])


def test_scipy_takes_that_of_a_python_function():
    jacobian = ksc.jacobian(ksc.jit(valley, backend="interpreter"), sparse=True)
    assert_is(jacobian(np.array([2.0, 3.0])), [[-40, 10], [-1, 0], [0, -1]])
    np.testing.assert_allclose(optimize.least_squares(valley, np.full(5, 0.8), jacobian).x, 1, 1e-6)
