"""Matrices in compressed rows, against SciPy."""

import re
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from scipy import sparse

import ksc
from ksc.testing import check_gradient

CSR = "Tuple (Vec Float) (Vec Integer) (Vec Integer) Integer"
SOURCE = f"""
(def solved (Vec Float) ((a : {CSR}) (b : Vec Float)) (csr_solve a b))
(def energy Float ((a : {CSR}) (b : Vec Float)) (let (x (csr_solve a b)) (dot x x)))
(def all (Tuple ({CSR}) ({CSR}) (Vec Float) (Tensor 2 Float) (Tensor 2 Float))
  ((n : Integer) (rows : Vec Integer) (columns : Vec Integer) (values : Vec Float)
   (b : Tensor 2 Float))
  (let (a (csr (tuple n n) rows columns values))
    (tuple a (csr_transpose a) (csr_mul a (build n (lam (i : Integer) (index (tuple i 0) b))))
           (csr_mul a b) (csr_solve a b))))
(def smooth (Vec Float) ((u : Float) (v : Float) (w : Float))
  (let (a (csr (tuple 2 2) (Vec_init 1 0 0 1 0) (Vec_init 1 1 0 0 0)
               (Vec_init (add 2.0 (sin u)) (sin v) 3.0 (mul 0.1 (sin w)) (cos w))))
    (csr_mul (csr_transpose a) (csr_solve a (Vec_init v (mul u w))))))
(def deep Float ((a : {CSR}) (b : Vec Float) (depth : Integer))
  (if (eq depth 0)
      ($with "parallel" (sumbuild 4 (lam (k : Integer)
        (let ((values indices starts n) a)
          (sum (csr_solve (tuple (mul values (add k 1)) indices starts n) b))))))
      (sqrt (pow (deep a b (sub depth 1)) 2))))
"""
RNG = np.random.default_rng(0)
on_both = pytest.mark.parametrize("backend", ["interpreter", "cpp"])


@cache
def module(backend, **options):
    return ksc.loads(SOURCE, backend=backend, **options)


@on_both
@pytest.mark.parametrize(("n", "diagonal"), [(0, 1), (1, 1), (12, 1e-9), (120, 9), (120, 1e-9)])
def test_they_agree_with_scipy(backend, n, diagonal):
    order = np.arange(n)
    rows = np.concatenate([order, order, RNG.integers(max(n, 1), size=3 * n)])
    columns = np.concatenate([order, order[::-1], RNG.integers(max(n, 1), size=3 * n)])
    values = np.concatenate([np.full(n, diagonal), 0.5 + RNG.random(4 * n)])
    a, b = sparse.csr_array((values, (rows, columns)), (n, n)), RNG.normal(size=(n, 2))
    made, turned, vector, matrix, x = module(backend).all(n, rows, columns, values, b)
    for ours, theirs in (made, a), (turned, a.T.tocsr()):
        for part, expected in zip(
            ours, (theirs.data, theirs.indices, theirs.indptr, n), strict=True
        ):
            np.testing.assert_allclose(part, expected)
    for ours, theirs in (vector, a @ b[:, 0]), (matrix, a @ b), (a @ x, b):
        np.testing.assert_allclose(ours, theirs)


def test_the_rules_are_right_to_second_order():
    check_gradient(module("interpreter").smooth, order=2, examples=3)


@pytest.mark.parametrize(("backend", "dtype"), [("interpreter", "float64"), ("cpp", "float32")])
@pytest.mark.parametrize("copies", [1, 40])
def test_scipys_matrix_is_an_argument_with_a_gradient_in_its_values(backend, dtype, copies):
    dense = np.kron(np.eye(copies), [[0, 2.0, 1], [3, 0, 0], [1, 1, 4]])
    dense, b = np.roll(dense, 4, axis=0), RNG.normal(size=3 * copies)
    a, x = sparse.csr_array(dense), np.linalg.solve(dense, b)
    adjoint = np.linalg.solve(dense.T, 2 * x)
    (da, *rest), db = ksc.grad(module(backend, dtype=dtype).energy, (0, 1))(a.tocoo(), b)
    np.testing.assert_allclose(da, -np.outer(adjoint, x)[a.nonzero()], 1e-4, 1e-5)
    np.testing.assert_allclose(db, adjoint, 1e-4, 1e-5)
    assert rest == [None] * 3


@on_both
@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (([1.0, 2, 2, 4], [0, 1, 0, 1], [0, 2, 4], 2), "the matrix is singular"),
        (([], [], [0, 0, 0], 2), "the matrix is singular"),
        (([1.0], [0], [0, 1], 2), "1 by 2 is not square"),
        (([1.0], [0], [0, 1], 1), "sizes . and . differ"),
        (([1.0, 1], [0, 2], [0, 1, 2], 2), "index 2 is out of range"),
        (([1.0, 1], [0, 1], [0, 3, 2], 2), "size -1 is negative"),
        (([1.0, 1], [0, 1], [1, 1, 2], 2), "the first row starts at 1"),
        (([1.0, 1], [0, 1], [0, 1, 9], 2), "sizes . and . differ"),
    ],
)
def test_a_faulty_matrix_is_a_located_error(backend, matrix, cause):
    with pytest.raises(ksc.ExecutionError, match=rf"<string>:2:\d+: .*{cause}"):
        module(backend).solved(matrix, [1.0, 1.0])


@on_both
def test_nan_propagates(backend):
    assert np.isnan(module(backend).solved(([np.nan, 1], [0, 1], [0, 1, 2], 2), [1.0, 1.0])).all()


def test_the_threads_of_a_recursive_kernel_reach_python():
    deep, a, b = module("cpp", threads=2).deep, sparse.eye(120), np.ones(120)
    assert deep(a, b, 2) == pytest.approx(120 * 25 / 12)
    with pytest.raises(ksc.ExecutionError, match="the matrix is singular"):
        deep(sparse.eye(120, k=1), b, 2)


def test_an_exported_module_needs_scipy_but_no_ksc(command, tmp_path):
    (tmp_path / "m.ks").write_text(SOURCE)
    command("build", "m.ks", "solved", "--emit", "module")
    script = """import sys; sys.modules["ksc"] = None
import m
def solve(): return m.solved(([2.0] * 120, list(range(120)), list(range(121)), 120), [1] * 120)
sys.modules["scipy"] = None
try: solve()
except RuntimeError as error: print(error)
del sys.modules["scipy"]
print(solve().sum())"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert re.fullmatch(
        r"m.ks:2:\d+: SciPy's SuperLU could not run: ModuleNotFound.*\n60.0\n", printed
    )
