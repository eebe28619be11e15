"""`scipy.sparse` in compiled Python."""

import numpy as np
import pytest
from agreeing import assert_same, jit, refusal, slope_agrees
from scipy import sparse
from scipy.sparse import linalg

import ksc

RNG = np.random.default_rng(0)
DENSE = np.array([[3.0, 0, 1, 0], [0, 4, 0, 2], [5, 0, 6, 0], [0, 7, 1, 8]])
X = RNG.normal(size=4)
KINDS = sparse.csr_array, sparse.csc_array, sparse.coo_array, sparse.dia_array, sparse.csr_matrix


def agrees(function, *args):
    """Sparse results must have one class and the same entries."""
    for ours, theirs in zip(jit(function)(*args), function(*args), strict=True):
        if sparse.issparse(theirs):
            assert type(ours) is type(theirs)
            ours, theirs = ours.toarray(), theirs.toarray()
        assert_same(ours, theirs)


def products(a, x):
    columns = np.outer(x, x[:2])
    return a @ x, x @ a, a.T @ columns, columns.T @ a, a.dot(x), a.diagonal(-1), a.sum(), a.shape


def conversions(a):
    rows = a.tocsr()
    is_rows = isinstance(a, sparse.csr_array) and sparse.issparse(a)
    return a.T, a.tocsc(), a.tocoo(), a.toarray(), rows.data, rows.nnz, is_rows, a.format, -a / 2


@pytest.mark.parametrize("kind", KINDS)
def test_each_format_is_an_argument(kind):
    agrees(products, kind(DENSE), X)
    agrees(conversions, kind(DENSE))


def algebra(a, x):
    picked = np.array([3, 0, 3])
    parts = a[1:, ::2], a[picked][:, x > 0], a[np.ix_(picked, picked)]
    parts += (sparse.kron(a, a[:2], "csr"),)
    return a + a.T, a @ a - 2 * a, a - np.outer(x, x), a.sum(axis=0), a.sum(axis=-1), *parts


def made(x):
    bands = sparse.diags([x[1:], 2.0, x], [-1, 0, 2], shape=(4, 5))
    rows = sparse.csr_array((x, np.array([0, 2, 1, 1]), np.array([0, 2, 4])))
    repeated = sparse.csc_matrix((x, ([1, 0, 1, 1], [0, 2, 0, 1])), shape=(3, 3))
    units = sparse.eye(3, 4, 1), sparse.identity(2, format="csr")
    return bands, sparse.diags(x), rows, repeated, repeated.data, repeated * x[:3], *units


def shared(a):
    a.T.data[0], a.tocoo().data[1], a.copy().data[2], a.tocsr().data[3] = -1, -2, -3, -4
    return (a.toarray(),)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_they_share_their_values_where_scipys_do(kind):
    assert_same(jit(shared)(kind(DENSE)), shared(kind(DENSE)))


def test_they_are_made_and_combined():
    agrees(algebra, sparse.csr_array(DENSE), X)
    agrees(made, X)


def rescale(a):
    a *= 2
    a.data[0] = -1


def test_writes_reach_the_callers_matrix():
    ours, theirs = sparse.csr_array(DENSE), sparse.csr_array(DENSE)
    jit(rescale)(ours), rescale(theirs)
    assert_same(ours.toarray(), theirs.toarray())


def rod(stiffness, load):
    """The first node is fixed."""
    n = len(stiffness)
    left, right = np.arange(n), np.arange(1, n + 1)
    places = np.concatenate([left, left, right, right]), np.concatenate([left, right, left, right])
    values = np.concatenate([stiffness, -stiffness, -stiffness, stiffness])
    k = sparse.coo_array((values, places), shape=(n + 1, n + 1)).tocsr()[1:, 1:]
    return linalg.spsolve(k, load) @ linalg.splu(k.tocsc() + sparse.eye(n, k=1)).solve(load, "T")


def test_a_solve_has_derivatives_in_the_values():
    assert jit(rod)(2 + X**2, X) == pytest.approx(rod(2 + X**2, X))
    slope_agrees(rod, 2 + X**2, X)
    with pytest.raises(np.linalg.LinAlgError, match=r"test_python_sparse.py:\d+:\d+: .*singular"):
        jit(rod)(0 * X, X)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_a_gradient_has_the_pattern_of_its_matrix(kind):
    f, a = jit(lambda a, x: x @ (a @ np.exp(x))), kind(DENSE)
    for found in ksc.grad(f)(a, X), ksc.vjp(f, a, X)[1](1.0)[0]:
        assert type(found) is kind
        assert_same(found.toarray(), np.outer(X, np.exp(X)) * (DENSE != 0))


def test_an_entry_that_cancels_keeps_its_derivative():
    slope = ksc.grad(jit(lambda x: (sparse.diags(x) - sparse.eye(2)).sum()))
    assert slope(np.ones(2)).tolist() == [1, 1]


def newton(p):
    def residual(x):
        return x**3 + x + 0.2 * np.roll(x, 1) - p

    x = np.zeros_like(p)
    for _ in range(12):
        x = x - linalg.spsolve(ksc.jacobian(residual, sparse=True)(x), residual(x))
    return ksc.implicit(residual, x)


def test_a_sparse_jacobian_serves_inside_compiled_code():
    x = jit(newton)(X)
    slopes = np.diag(3 * x**2 + 1) + 0.2 * np.roll(np.eye(4), 1, axis=0)
    assert_same(x**3 + x + 0.2 * np.roll(x, 1), X)
    assert_same(ksc.jacobian(jit(newton))(X), np.linalg.inv(slopes))


def test_a_function_of_ks_takes_one():
    m = ksc.loads(
        """(def times (Vec Float) ((a : Tuple (Vec Float) (Vec Integer) (Vec Integer) Integer)
                                   (x : Vec Float)) (csr_mul a x))"""
    )
    assert_same(jit(lambda a, x: m.times(a.T, x))(sparse.csr_array(DENSE), X), X @ DENSE)


def test_faults_and_refusals():
    a = sparse.csr_array(DENSE)
    with pytest.raises(ValueError, match="do not fit"):
        jit(products)(a, X[:3])
    with pytest.raises(ValueError, match="outside the sparse matrix"):
        jit(lambda x: sparse.coo_array((x, ([0, 1, 2, -1], [0, 0, 0, 0])), (3, 3)).sum())(X)
    assert "single entries" in refusal(lambda a: a[0, 1], a)
    assert "Give its entries" in refusal(lambda x: sparse.csr_array(x).sum(), DENSE)
    assert "only by a number" in refusal(lambda a, x: (a * x).sum(), a, X)
    assert "of this format" in refusal(lambda x: sparse.lil_array((2, 2)), X)
    assert "no matrix" in refusal(lambda a: a.sum(), sparse.coo_array(X))
    with pytest.raises(ksc.CompileError, match="cannot be of or in a csr_array"):
        ksc.jacobian(jit(lambda a: a.sum()))(a)
    with pytest.raises(ksc.CompileError, match="a sparse Jacobian cannot be differentiated"):
        ksc.grad(jit(lambda x: ksc.jacobian(np.sin, sparse=True)(x).sum()))(X)
