"""The numerical functions, against NumPy's and SciPy's own."""

import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import scipy.fft
from agreeing import agrees, jit, refusal, slope_agrees
from numpy import fft
from numpy import linalg as la
from scipy import linalg as sl
from scipy import special

import ksc
from ksc.python.dispatch import has_rule

RANDOM = np.random.default_rng(0)
V, W, TALL, CUBE = (RANDOM.standard_normal(s) for s in (7, 4, (4, 2), (2, 3, 4)))
STACK = RANDOM.uniform(-1, 1, (2, 3, 3)) + np.diag([3, 4, 6])
A, B, Z = STACK[0], STACK[1, :, :2], V[:6].reshape(2, 3) + 1j * STACK[0, :2]
GRID = np.linspace(0, 1, 40)
SINGULAR, HOLES = np.array([[1.0, 2.0], [2.0, 4.0]]), np.array([[2, np.nan, 1, 1], [3, 0, 5, 4]])

UNARY = (
    *(special.expit, special.logit, special.entr, special.log1p, special.expm1, special.gamma),
    *(special.gammaln, special.digamma, special.erf, special.erfc, special.erfcx, special.erfinv),
    *(special.erfcinv, special.ndtr, special.log_ndtr, special.ndtri, special.j0, special.j1),
    *(special.y0, special.y1, special.i0, special.i1, special.i0e, special.i1e, special.k0),
    *(special.k1, special.k0e, special.k1e),
)
BINARY = (
    *(special.xlogy, special.xlog1py, special.rel_entr, special.kl_div, special.gammainc),
    *(special.gammaincc, lambda a, x: special.betainc(a + 1, 2, x) + special.betaln(a + 1, x)),
)

SMOOTH = [
    (lambda a, b: (la.solve(a, b), la.solve(a[0], a), la.solve(a, b[:, 0]), la.inv(a)), STACK, B),
    (lambda a: (la.det(a), la.slogdet(a), la.cholesky(a), la.eigvalsh(a, "U")), STACK),
    (lambda a: (la.eigh(a).eigenvectors ** 2, la.qr(a), la.svd(a).S, la.cond(a)), STACK),
    (lambda a: (la.qr(a, "r"), la.pinv(a), la.svd(a.T, False)[2] ** 2), TALL),
    (lambda a: projector(a), TALL),
    (lambda a, b: (la.lstsq(a, b, None), la.lstsq(a.T, a[:2], None), la.matrix_rank(a)), TALL, W),
    (lambda x, y: np.polyfit(x, y, 2, w=1 + x**2), W, V[:4]),
    (lambda a: (la.matrix_power(a, 5), la.matrix_power(a, -2), la.multi_dot([a, a.T, a])), A),
    (
        lambda a: (la.norm(a), la.norm(a, 1, 1), la.norm(a, np.inf, -1, True), la.norm(a, 3, 0)),
        CUBE,
    ),
    (lambda a: (la.norm(a, "nuc", (2, 0), True), la.norm(a[0], 2), la.norm(a[0], -1)), CUBE),
    (lambda a, b: np.abs(la.solve(a + 1j * a.T, b)) + la.inv(a * 1j).imag[:, :2], A, B),
    (lambda a, b: sl.solve_triangular(a, b, "T") + sl.solve_triangular(a, b, 0, True, True), A, B),
    (lambda a, b: sl.cho_solve(sl.cho_factor(a), b) + sl.solve(a, b, True, assume_a="pos"), A, B),
    (lambda a, b: (sl.solve(a, b, assume_a="sym"), sl.inv(a), sl.det(a), sl.expm(a)), A, B),
    (
        lambda a, b: (sl.lu_solve(sl.lu_factor(a), b), sl.lu_solve(sl.lu_factor(a), b, 1)),
        A[[2, 0, 1]],
        B,
    ),
    (lambda a: (sl.lu(a), sl.lu(a.T, True), sl.lu_factor(a), sl.qr(a, mode="economic")), TALL),
    (lambda a, b: sl.solve_banded((0, 1), a[:2] + 9, b), A, B),
    (lambda a: (sl.eigh(a[0], a[1])[1] ** 2, sl.eigvalsh(a[0], lower=False)), STACK),
    (lambda a: (np.sort(a), np.sort(a, 0), np.sort(a, None), np.partition(a, 2)[..., 2]), CUBE),
    (lambda a: (np.median(a), np.median(a, 1), np.median(a, (2, 0), keepdims=True)), CUBE),
    (lambda a, q: (np.quantile(a, q, -1), np.percentile(a, 35)), CUBE, np.array([0.1, 0.8])),
    (lambda x, p: np.interp(x, np.sort(p), p**2) + np.interp(x, np.sort(p), p, 5, x[0]), 2 * V, W),
    (lambda a: (a.cumsum(), np.cumsum(a, 1), np.cumprod(a, -1)), CUBE),
    (lambda u, v: [np.convolve(v, u, mode) for mode in ("full", "same", "valid")], V, W),
    (
        lambda u, v: (np.correlate(u, v), np.correlate(u, v, "same"), np.correlate(v, u, "same")),
        V,
        W,
    ),
    (lambda v: np.abs(fft.fft(v, 9)) + fft.ifft(v, 9, norm="ortho").imag, V),
    (lambda a: fft.irfft2(fft.rfft2(a) ** 2) + scipy.fft.fftn(a, axes=(0, 2)).real, CUBE),
    (lambda v: fft.irfft(fft.rfft(v, 6) * 1j, 7, norm="forward") + fft.fftshift(v), V),
    (lambda a: (special.logsumexp(a, 1), special.softmax(a, 0), special.log_softmax(a)), CUBE),
    (lambda a, b: special.logsumexp(a, -1, b, True, True), CUBE, W),
    (lambda v: special.gamma(v) + special.beta(v, 1.3) + special.polygamma(1, v), V),
    (lambda v: special.rel_entr(v**2, 0.5) + special.huber(0.5, v) + special.log_expit(v), V),
]
OTHERS = [
    (lambda x: [f(x) for f in UNARY], np.array([-1.5, 0, 0.3, 1, 7, np.nan])),
    (lambda x: [f(x[:, None], x) for f in BINARY], np.array([0, 0.3, 0.4, 7, np.nan])),
    (lambda a: (special.logsumexp(a), special.expit(a), special.erf(1)), np.float32(A)),
    (lambda a: special.logsumexp(a, 1), np.array([[-np.inf, -np.inf], [np.inf, 1], [1e4, 0]])),
    (lambda a: (la.svd(a), la.qr(a, "complete"), la.svd(a.T)), TALL),
    (lambda a: (la.inv(a), la.slogdet(a), la.eigvalsh(a), np.median(a)), np.float32(A)),
    (lambda a: (la.det(a), la.norm(a), np.sort(-a), np.convolve(a[0], a[1])), np.int32(9 * A)),
    (lambda a: (la.det(a), la.inv(a), np.sort(a), la.norm(a)), np.zeros((0, 0))),
    (lambda a: (la.slogdet(a), la.lstsq(a, a[0], None), la.matrix_rank(a)), SINGULAR),
    (lambda a: (np.sort(a), a.argsort(kind="stable"), np.median(a, 1), np.nanmedian(a, 1)), HOLES),
    (lambda a: (np.quantile(a, 1.0, 1), np.nanpercentile(a, 0), np.lexsort(a)), HOLES),
    (lambda a: (np.searchsorted(np.sort(a[0]), a), a[1, 1:2].searchsorted(0, "right")), HOLES),
    (lambda a: np.interp(a, [0, 1, 1, 4], [0, 2, 3, 9]), HOLES),
    (lambda a: a.sort(0), CUBE),
    (lambda a: (np.sort(a), np.sort(a > 1)), np.array([2**63 + 1, 0, 5], np.uint64)),
    (lambda z: (fft.ifftn(z), fft.fft2(z, (3, 2)), np.correlate(z[0], z[1, :2], "full")), Z),
    (lambda v: (fft.fft(v), fft.fftfreq(7, 0.5), fft.rfftfreq(len(v)), fft.ifftshift(v)), V),
    (lambda a, s: (la.cond(a, 1), la.cond(a, -2), la.cond(s, np.inf)), STACK, SINGULAR),
    (lambda a, v: sl.block_diag(a, v, 2), TALL, W),
    (lambda n: (scipy.fft.next_fast_len(n), scipy.fft.next_fast_len(n, real=True)), 1093),
    (lambda z: (fft.irfft(z, 8, 0), fft.irfft(z, 1), fft.rfft2(z.real, (1, 5), (1, 0))), Z),
    (lambda x: np.abs(np.polyval(np.polyfit(x, np.exp(x), 16), x) - np.exp(x)) < 1e-11, GRID),
    (lambda x: (np.interp(x, [0, 1], [-np.inf, 1]), np.interp(x, [0, 1], [np.inf] * 2)), GRID),
    (lambda v: (sl.norm(v * 1e200), sl.norm(v * 1e-200) * 1e200, sl.norm(v * 0)), V),
    (lambda v: np.quantile(v, np.float32(0.5)), np.float32(V)),
    (lambda v: (special.gamma(v).astype(int), special.betaln(v, np.inf)), np.arange(1.0, 20)),
    (lambda z: (np.sinh(z), np.cosh(z)), np.array([800 + 0j, -800 + 0j])),
    # Each of these fails.
    (lambda a: la.pinv(a), HOLES),
    (lambda a: la.inv(a), SINGULAR),
    (lambda a: la.cholesky(a), SINGULAR),
    (lambda a: la.det(a), TALL),
    (lambda a: la.solve(a, a), V),
    (lambda a: la.svd(a), HOLES),
    (lambda a, b: la.solve(a, b), A, W),
    (lambda a: sl.solve_triangular(a * 0, a), A),
    (lambda a: sl.det(a[:, :2]), HOLES),
    (lambda v: np.quantile(v, 1.5), V),
    (lambda v: np.convolve(v, v[:0]), V),
    (lambda v: fft.fft(v[:0]), V),
]


def projector(a):
    rest, other = la.svd(a)[0][:, 2:], la.qr(a, "complete")[0][:, 2:]
    return rest @ rest.T + other @ other.T


def cases(rows):
    return pytest.mark.parametrize("case", rows, ids=lambda row: row[0].__code__.co_firstlineno)


@cases(SMOOTH + OTHERS)
def test_values_and_errors(case):
    agrees(*case)


@cases(SMOOTH)
def test_slopes(case):
    slope_agrees(*case)


def test_a_convolution_has_a_sparse_jacobian():
    f = jit(lambda v: np.convolve(v, np.array([1.0, -2.0, 1.0])) ** 2)
    np.testing.assert_allclose(ksc.jacobian(f, sparse=True)(V).toarray(), ksc.jacobian(f)(V))


def test_what_is_refused():
    assert "only real matrices" in refusal(lambda z: la.eigh(z @ z.T), Z)
    assert "`method`" in refusal(lambda v: np.quantile(v, 0.5, method="nearest"), V)
    with pytest.raises(ksc.ExecutionError, match="drops more than rounding"):
        ksc.grad(jit(lambda a: la.pinv(a, 0.9).sum()))(A)


def test_the_page_lists_only_what_compiles():
    page = (Path(__file__).parents[2] / "docs/numerics.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `((?:numpy|scipy)[.\w]*)` \| `(.+)` \|$", page, re.M)
    listed = [getattr(import_module(m), name) for m, names in rows for name in names.split("` `")]
    assert len(listed) > 70
    assert [f for f in listed if not (isinstance(f, np.ufunc) or has_rule(f))] == []


def test_small_determinants_in_a_loop():
    def energy(a):
        return sum([np.linalg.det(each @ each + each) ** 2 for each in a])

    for n in 2, 3, 4:
        a = np.random.default_rng(n).normal(size=(11, n, n))
        a[0, :, 0] = 0
        agrees(energy, a, backend="cpp")
        slope_agrees(energy, a)
    nearly_parallel = 1 + 1e-6 * np.array([[0.0, 1, 0], [0, 0, 2], [3, 0, 1]])
    found = jit(lambda a: np.linalg.det(a))(nearly_parallel)
    assert found == pytest.approx(np.linalg.det(nearly_parallel), rel=1e-8, abs=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_histogram_counts_what_lies_on_its_edges_as_numpy_does(dtype):
    histogram, tiny = jit(lambda a, n: np.histogram(a, n)), np.finfo(dtype).tiny
    for values in np.linspace(1000, 1001, 11), np.arange(101) / 100, np.arange(7) * tiny:
        for n in 1, 6, 10, 100:
            found, wanted = (f(values.astype(dtype), n) for f in (histogram, np.histogram))
            assert all(map(np.array_equal, found, wanted))
    with pytest.raises(ValueError, match="Too many bins"):
        histogram(np.full(3, 1e20, dtype), 3)
