"""prelude/numerics against its page, against NumPy and SciPy, and at its edges."""

import itertools
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg

import ksc
from ksc.front.syntax import Definition
from ksc.front.table import prelude_chapters, prelude_declarations
from ksc.testing import check_gradient
from loading import load

DOCS = Path(__file__).parents[2] / "docs"
PAGE = "".join((DOCS / f"{name}.md").read_text("utf-8") for name in ("numerics", "sparse", "roots"))
ROWS = [
    (name, operands, result)
    for names, operands, result in re.findall(r"^\| `(.+?)` \| `(.+?)` \| `(.+?)` \|", PAGE, re.M)
    for name in names.split("` `")
]
T = "(Tensor 2 Float)"
BACKENDS = ["interpreter", "cpp"]
on_both = pytest.mark.parametrize("backend", BACKENDS)


def test_the_page_gives_each_function_its_type():
    table, nested = load(""), "(Vec (Vec Float))"

    def members(text, sample):
        spelled = re.sub(r"\w+", lambda word: sample.get(word[0], word[0]), text)
        return table.parse_name(f"[f (Tuple {spelled})]").base.arg_type.members

    for m, b, n in (T, "(Vec Float)", "Float"), (nested, T, "Integer"), (T, nested, "Float"):
        sample = {"M": m, "B": b, "N": n, "C": "(Tuple Float Float)"}
        sample |= {"S": "(Tuple (Vec Float) (Vec Integer) (Vec Integer) Integer)", "T": m}
        for name, operands, result in ROWS:
            function = table.resolve(name, members(operands, sample))
            assert (function.result,) == members(result, sample), name
            assert function.define is None or "Lam" in operands or function.body
    public = {name for chapter in prelude_chapters() for name in chapter.names if name[0] != "$"}
    assert public == {name for name, _, _ in ROWS}


def test_each_name_has_one_home():
    seen = {d.name.base for d in prelude_declarations() if isinstance(d, Definition)}
    for chapter in prelude_chapters():
        assert {d.name.base for d in chapter.declarations} == chapter.names
        assert chapter.names.isdisjoint(seen)
        seen |= chapter.names


def test_a_program_parses_only_the_chapters_that_it_uses():
    script = """if True:
        import ksc
        from ksc.front.table import prelude_chapters
        for body in "(sum (exp v))", "(sum (sort v))":
            m = ksc.loads(f"(def f Float (v : Vec Float) {body})", backend="interpreter")
            ksc.grad(m.f)([1.0])
            print(sum("declarations" in vars(chapter) for chapter in prelude_chapters()))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["0", "1"]


# Functions of a matrix. Each is a few matrices, none of which depends on a vector's sign.


def banded(a):
    return np.vstack([np.sin(a[0]), 5 + np.cos(a[0]), a[-1] / 9, np.cos(a[-1])])


def tridiagonal(a):
    return np.diag(a[0, 1:], -1) + np.diag(9 + a[0]) + np.diag(a[-1, 1:], 1)


def eigh(a):
    values, vectors = np.linalg.eigh(a)
    return [values, vectors**2]


def svd(a):
    u, s, vt = np.linalg.svd(a, full_matrices=False)
    return [u**2, s, vt**2]


def parts(z):
    return [z.real, z.imag]


SQUARE = {
    "(solve a (sin a))": lambda a: [np.linalg.solve(a, np.sin(a))],
    "(solve a ($at 0 (cos a)))": lambda a: [np.linalg.solve(a, np.cos(a[0]))],
    "(inv a)": lambda a: [np.linalg.inv(a)],
    "(det (mul -0.25 a))": lambda a: [np.linalg.det(-a / 4)],
    "(slogdet (neg a))": lambda a: np.linalg.slogdet(-a),
    "(cholesky a)": lambda a: [np.linalg.cholesky(a)],
    "(cholesky_solve a (sin a))": lambda a: [scipy.linalg.cho_solve((a, True), np.sin(a))],
    "(solve_upper a ($at 0 (cos a)))": lambda a: [np.linalg.solve(np.triu(a), np.cos(a[0]))],
    "(expm (mul -1.5 a))": lambda a: [scipy.linalg.expm(-1.5 * a)],
    "(let ((s v) (eigh a)) (tuple s (mul v v)))": eigh,
    "(eigvalsh a)": lambda a: [np.linalg.eigvalsh(a)],
    "(solve_banded (banded a) 1 a)": lambda a: [scipy.linalg.solve_banded((2, 1), banded(a), a)],
    "(solve_tridiagonal (rest ($at 0 a)) (add 9.0 ($at 0 a)) (rest (last a)) a)": (
        lambda a: [np.linalg.solve(tridiagonal(a), a)]
    ),
}
OBLONG = {
    "(let ((_ l u) (lu (sin (mul 9.0 a)))) (tuple l u))": lambda a: scipy.linalg.lu(np.sin(9 * a))[
        1:
    ],
    "(qr a)": np.linalg.qr,
    "(let ((u s v) (svd a)) (tuple (mul u u) s (mul v v)))": svd,
    "(svdvals a)": lambda a: [scipy.linalg.svdvals(a)],
    "(lstsq a (sin a))": lambda a: [np.linalg.lstsq(a, np.sin(a), rcond=None)[0]],
    "(norm a)": lambda a: [np.linalg.norm(a)],
}
SEQUENCES = {
    "(sort (last a))": lambda a: [np.sort(a[-1])],
    "(median (last a))": lambda a: [np.median(a[-1])],
    "(quantile (last a) (sigmoid (sum ($at 0 a))))": (
        lambda a: [np.quantile(a[-1], 1 / (1 + np.exp(-a[0].sum())))]
    ),
    "(interp (sin ($at 0 a)) (sort (last a)) (cos (last a)))": (
        lambda a: [np.interp(np.sin(a[0]), np.sort(a[-1]), np.cos(a[-1]))]
    ),
    "(cumprod (last a))": lambda a: [np.cumprod(a[-1])],
    "(convolve (last (transpose a)) (last a))": lambda a: [np.convolve(a[:, -1], a[-1])],
    "(unzip (fft (complex a (sin a))))": lambda a: parts(np.fft.fft2(a + 1j * np.sin(a))),
    "(unzip (ifft (complex ($at 0 a) (last a))))": lambda a: parts(np.fft.ifft(a[0] + 1j * a[-1])),
    "(unzip (map (lam (z : Tuple Float Float) (quotient z)) (complex ($at 0 a) (last a))))": (
        lambda a: parts((z := a[0] + 1j * a[-1]) * np.exp(z / 9) / (z + 9j))
    ),
    "(unzip (rfft (last a)))": lambda a: parts(np.fft.rfft(a[-1])),
    "(irfft (slice (complex ($at 0 a) (last a)) 0 (add 1 (div ($size 1 a) 2))) ($size 1 a))": (
        lambda a: [np.fft.irfft(a[0] + 1j * a[-1], a.shape[1])]
    ),
}
GROUPS = {
    "square": (SQUARE, [(1, 1), (3, 3), (19, 19)]),
    "oblong": (OBLONG, [(1, 1), (4, 4), (5, 2), (2, 5), (21, 18), (18, 21)]),
    "sequences": (SEQUENCES, [(1, 1), (3, 2), (2, 12), (4, 7), (2, 29), (3, 62)]),
}
HELPERS = f"""
(def last (Vec Float) (a : {T}) ($at (sub ($size 0 a) 1) a))
(def rest (Vec Float) (v : Vec Float) (slice v 1 (sub (size v) 1)))
(def quotient (Tuple Float Float) (z : Tuple Float Float)
  (complex_div (complex_mul z (complex_exp (ts_scale (div 1.0 9.0) z))) (ts_add z (tuple 0.0 9.0))))
(def banded {T} (a : {T})
  ($stack (sin ($at 0 a)) (add 5.0 (cos ($at 0 a))) (div (last a) 9.0) (cos (last a))))
(forall (n)
  (def complex (Tensor n (Tuple Float Float)) ((x : Tensor n Float) (y : Tensor n Float))
    (map2 (lam (z : Tuple Float Float) z) x y))
  (def score Float (t : Tensor n Float)
    (let (v (reshape ($count (size t)) t))
      (sumbuild (size v) (lam (k : Integer) (sin (add (index k v) (to_float k))))))))
(def score Float (x : Float) (sin x))
(forall (S U) (def score Float ((s : S) (u : U)) (add (score s) (score u))))
(forall (S U V) (def score Float ((s : S) (u : U) (v : V)) (add (score s) (score u v))))
"""


def score(results):
    return sum(np.sin(np.ravel(x) + np.arange(np.size(x))).sum() for x in results)


def sample(shape):
    """Its lower triangle is definite, and its eigenvalues and singular values lie apart."""
    noise = np.random.default_rng(shape).uniform(-1, 1, shape)
    return noise / len(noise) ** 0.5 + np.eye(*shape) * np.linspace(2, 6, shape[1])


@cache
def compiled(group, backend, dtype="float64"):
    scores = " ".join(f"(score {call})" for call in GROUPS[group][0])
    text = f"""{HELPERS} (def f (Vec Float) (a : {T}) (Vec_init {scores}))
        (def all (Tuple (Vec Float) {T}) ((a : {T}) (w : Vec Float)) (tuple (f a) ([rev f] a w)))"""
    passes = "inline,replace:blas" if backend == "cpp" else "default"  # vectors are slow to compile
    return ksc.loads(text, backend=backend, dtype=dtype, threads=1, passes=passes)


def expected(group, a):
    return np.array([score(reference(a)) for reference in GROUPS[group][0].values()])


@pytest.mark.parametrize("group", GROUPS)
def test_values_and_gradients_in_cpp(group):
    for shape in GROUPS[group][1]:
        a, u = sample(shape), np.cos(7 * sample(shape))
        weights = 1 + np.arange(len(GROUPS[group][0])) / 7
        value, cotangent = compiled(group, "cpp").all(a, weights)
        np.testing.assert_allclose(value, expected(group, a), 1e-10, 1e-10)
        slope = (expected(group, a + 1e-7 * u) - expected(group, a - 1e-7 * u)) / 2e-7
        assert np.sum(cotangent * u) == pytest.approx(slope @ weights, 1e-5)


@pytest.mark.parametrize(
    ("backend", "dtype", "tolerance"), [("interpreter", "float64", 1e-10), ("cpp", "float32", 2e-3)]
)
@pytest.mark.parametrize("group", GROUPS)
def test_values_elsewhere(group, backend, dtype, tolerance):
    for shape in GROUPS[group][1][: 4 if backend == "interpreter" else None]:
        value = compiled(group, backend, dtype).f(sample(shape).astype(dtype))
        np.testing.assert_allclose(value, expected(group, sample(shape)), tolerance, tolerance)


def scored(call):
    text = f"{HELPERS} (def f Float (a : {T}) (score {call}))"
    return ksc.loads(text, backend="interpreter").f


@pytest.mark.parametrize("call", [*SQUARE, *OBLONG, *SEQUENCES])
def test_a_rule_is_right_to_second_order(call):
    text = f"""{HELPERS} (def f Float (a : {T}) (score {call}))
        (def g Float ((a : {T}) (u : {T})) (ts_dot u ([rev f] a 1.0)))
        (def h Float ((a : {T}) (u : {T})) ([fwd g] (tuple a u) (tuple u ($zero_like u))))"""
    m, a = ksc.loads(text, backend="interpreter"), sample((3, 3) if call in SQUARE else (2, 3))
    u = np.cos(7 * a)
    slope = (m.g(a + 1e-6 * u, u) - m.g(a - 1e-6 * u, u)) / 2e-6
    assert m.h(a, u) == pytest.approx(slope, 1e-6)
    assert ksc.jvp(m.f, (a,), (u,))[1] == pytest.approx(m.g(a, u), 1e-10)


def test_a_plugin_is_given_equal_loops():
    flags = [" ".join(three) for three in itertools.product(["true", "false"], repeat=3)]
    calls = ["cholesky a", *(f"substitution a (sin a) {three}" for three in flags)]
    pairs = " ".join(f"(tuple (${call}) ($plain_{call}))" for call in calls)
    text = f"(def f (Vec (Tuple {T} {T})) (a : {T}) (Vec_init {pairs}))"
    for ours, plain in ksc.loads(text, backend="interpreter").f(sample((3, 3))):
        np.testing.assert_allclose(plain, ours)
    table = load("")
    assert table.associate("$plain", table.lookup(table.parse_name(f"[$cholesky {T}]")))


# Edges

EDGES = f"""{HELPERS}
(def solved (Vec Float) ((a : {T}) (b : Vec Float)) (solve a b))
(def definite (Vec Float) ((a : {T}) (b : Vec Float)) (cholesky_solve (cholesky a) b))
(def band (Vec Float) ((a : {T}) (b : Vec Float)) (solve_banded a 0 b))
(def sizes (Tuple Float Float {T} (Vec Float) (Tuple {T} (Vec Float) {T}) (Tuple {T} {T})) (a : {T})
  (let (s (matmul (transpose a) a))
    (tuple (det s) (get$2$2 (slogdet s)) (inv s) (eigvalsh s) (svd a) (qr a))))
(def spectral Float (a : {T}) (add (sum (exp (get$1$2 (eigh a)))) (sum (log (svdvals a)))))
(def last_vector Float (a : {T}) (sum (pow (last (transpose (get$2$2 (eigh a)))) 4)))
(def masked Float ((a : {T}) (keep : Bool))
  ($select keep (add (sum (solve a a)) (add (sum (eigvalsh a)) (sum (cholesky a)))) 1.0))
(def ordered (Tuple (Vec Integer) Float Integer) (v : Vec Float)
  (tuple (argsort v) (median v) (searchsorted (sort v) 1.0)))
(def edge (Tuple {T} {T} {T}) ((a : {T}) (b : {T}))
  (tuple ([rev spectral] a 1.0) ([rev last_vector] a 1.0)
         (get$1$2 ([rev masked] (tuple b false) 1.0))))
"""


@cache
def edges(backend):
    return ksc.loads(EDGES, backend=backend, threads=1)


@on_both
def test_a_bad_matrix_is_a_located_error(backend):
    m = edges(backend)
    for function, a, cause in [
        (m.solved, [[1.0, 2.0], [2.0, 4.0]], "the matrix is singular"),
        (m.solved, np.ones((2, 3)), "2 by 3 is not square"),
        (m.solved, np.eye(3), "sizes . and . differ"),
        (m.definite, [[1.0, 2.0], [2.0, 1.0]], "not positive definite"),
        (m.band, [[1.0, 0.0]], "the matrix is singular"),
    ]:
        with pytest.raises(ksc.ExecutionError, match=rf":\d+:\d+: .*{cause}"):
            function(a, [1.0, 1.0])
    with pytest.raises(ksc.ExecutionError, match="not positive definite"):
        m.definite(np.diag(np.arange(19.0, -1, -1) - 0.5), np.ones(20))


@on_both
def test_empty_matrices_and_nan(backend):
    det, log_det, inverse, values, (u, s, vt), (q, r) = edges(backend).sizes(np.zeros((3, 0)))
    shapes = [x.shape for x in (inverse, values, u, s, vt, q, r)]
    assert (det, log_det, shapes) == (1, 0, [(0, 0), (0,), (3, 0), (0,), (0, 0), (3, 0), (0, 0)])
    for n in 2, 18:
        det, _, inverse, values, (_, s, _), (_, r) = edges(backend).sizes(np.full((n, n), np.nan))
        assert all(np.isnan(x).all() for x in (det, inverse, values, s, r[0]))


@on_both
def test_repeated_values_and_masked_nan_spoil_no_gradient(backend):
    x = np.array([0.3, -0.5, 0.1, 0.7])
    a = np.eye(4) + np.outer(x, x)
    spectral, vector, masked = edges(backend).edge(a, np.full((10, 10), np.nan))
    both = scipy.linalg.expm(a)
    np.testing.assert_allclose(spectral, np.tril(both) + np.tril(both, -1) + np.linalg.inv(a))
    u = np.cos(7 * a)
    ahead, behind = (np.sum(np.linalg.eigh(a + h * u)[1][:, -1] ** 4) for h in (1e-6, -1e-6))
    assert np.sum(vector * u) == pytest.approx((ahead - behind) / 2e-6, 1e-6)
    assert not masked.any()


def test_the_vectors_of_a_repeated_value_have_no_finite_derivative():
    x = np.array([0.3, -0.5, 0.1])
    gradient = ksc.grad(scored("(get$2$2 (eigh a))"))(np.eye(3) + np.outer(x, x))
    assert not np.isfinite(gradient[2]).any()


def test_a_singular_determinant_has_every_derivative():
    f = ksc.loads(f"(def f Float (a : {T}) (det a))", backend="interpreter").f
    signs = np.zeros((3, 3, 3))
    for order in itertools.permutations(range(3)):
        signs[order] = np.linalg.det(np.eye(3)[[*order]])
    regular, gradient, hessian = sample((3, 3)), ksc.grad(f), ksc.hessian(f)
    for rank in range(3):
        a = regular[:, :rank] @ regular[:rank]
        second = np.einsum("ikm,jln,mn->ijkl", signs, signs, a)
        np.testing.assert_allclose(gradient(a), np.einsum("ijkl,kl", second, a) / 2, atol=1e-11)
        np.testing.assert_allclose(hessian(a), second, atol=1e-11)
    scaled = np.array([[1e10, 1e10], [1.0, 2.0]])
    np.testing.assert_allclose(gradient(scaled), [[2, -1], [-1e10, 1e10]], 1e-14)


def test_a_determinant_survives_bad_conditioning_and_scaling():
    f = ksc.loads(f"(def f Float (a : {T}) (det a))", backend="interpreter").f
    t = np.linspace(0, 1, 12)
    a = np.exp(-((t[:, None] - t) ** 2)) + 1e-6 * np.eye(12)
    inverse, det, u = np.linalg.inv(a), np.linalg.det(a), np.cos(7 * a)
    gradient, second = ksc.jvp(ksc.grad(f), (a,), (u,))
    for got, wanted in (
        (gradient, inverse),
        (second, np.sum(inverse * u) * inverse - inverse @ u @ inverse),
    ):
        np.testing.assert_allclose(got / det, wanted, atol=1e-6 * abs(wanted).max())
    for big in 1e200, 1e-200:
        assert f(np.diag([big, big, -1 / big, 1 / big])) == pytest.approx(-1)


def test_the_exponential_of_a_badly_scaled_matrix():
    f = ksc.loads(f"(def f {T} (a : {T}) (expm a))", backend="interpreter").f
    np.testing.assert_allclose(f([[1, 1e17], [0, -1]]), [[np.e, 1e17 * np.sinh(1)], [0, 1 / np.e]])
    assert f([[0, 1e9], [0, 0]]).tolist() == [[1, 1e9], [0, 1]]


def test_a_masked_infinity_spoils_no_gradient_of_a_convolution():
    text = "(def f Float ((u : Vec Float) (v : Vec Float)) (index 1 (convolve u v)))"
    gradient = ksc.grad(ksc.loads(text, backend="interpreter").f, (0, 1))
    assert [g.tolist() for g in gradient([1, 2, np.inf], [3, 4])] == [[4, 3, 0], [2, 1]]


# The runtime's own routines, on both sides of each size at which they change method.

ROUTINES = f"""
(def factors (Tuple (Tuple {T} {T}) (Tuple {T} (Vec Float) {T}) (Tuple (Vec Float) {T})) (a : {T})
  (tuple (qr a) ($svd a true) ($eigh (matmul (transpose a) a) true)))
(def solves (Tuple {T} {T}) ((a : {T}) (bands : {T}) (b : {T}) (lower : Bool) (turned : Bool))
  (tuple ($substituted a b lower turned false) (solve_banded bands 1 b)))
(def waves (Vec (Tensor 3 Float))
  ((z : Tensor 3 Float) (x : Tensor 3 Float) (axis : Integer) (n : Integer))
  (let (half ($half_spectrum x axis))
    (Vec_init ($fourier z axis false) ($fourier z axis true) half ($real_waves half axis n))))
(def places (Vec Integer) ((v : Vec Float) (xs : Vec Float) (right : Bool)) ($search v xs right))
"""
RANDOM = np.random.default_rng(0)


@cache
def routines(backend="cpp"):
    return ksc.loads(ROUTINES, backend=backend, threads=3, passes="inline")


def test_small_factors_of_every_kind():
    for n, m in itertools.product([1, 2, 3, 8, 9, 16, 17], repeat=2):
        g = RANDOM.normal(size=(n, m))
        kinds = [g, 0 * g, 0 * g + 1, np.eye(n, m), g * 1e-3 ** np.arange(m), g[:, :1] * g[0]]
        for a, scale in itertools.product(kinds, [1, 1e100, 1e-100]):
            (q, r), (u, s, vt), (values, v) = routines().factors(a * scale)
            for got, wanted in [
                *[(q @ r / scale, a), (u * s @ vt / scale, a)],
                *[(v * values @ v.T / scale**2, a.T @ a), (s / scale, scipy.linalg.svdvals(a))],
                *[(x.T @ x, np.eye(x.shape[1])) for x in (q, u, vt.T, v)],
            ]:
                assert abs(got - wanted).max() < 1e-11
            assert (np.diff(values) >= 0).all()
        np.testing.assert_allclose(routines().factors(g)[0][0], np.linalg.qr(g)[0], atol=1e-12)


def test_triangular_and_tridiagonal_solves_of_every_size():
    flags = [False, True]
    for n, m, lower, turned in itertools.product([1, 2, 8, 9, 13, 41], [1, 2, 19], flags, flags):
        a, bands, b = sample((n, n)), RANDOM.normal(size=(3, n)), RANDOM.normal(size=(n, m))
        x, y = routines().solves(a, bands, b, lower, turned)
        np.testing.assert_allclose(x, scipy.linalg.solve_triangular(a, b, int(turned), lower))
        np.testing.assert_allclose(y, scipy.linalg.solve_banded((1, 1), bands, b))


def test_transforms_of_every_length():
    shapes = [(count, n) for n in range(1, 70) for count in (1, 3, 21)]
    for shape, axis in itertools.product(
        [*shapes, (300, 307), (3, 264), (2, 300), (9, 20_001), (1, 200_000)], (0, 1)
    ):
        z = RANDOM.normal(size=(2, *shape))
        both = (routines(backend).waves(z, z[:1], axis, shape[axis]) for backend in BACKENDS)
        for wanted, got in zip(*both, strict=True):
            assert abs(np.asarray(got) - wanted).max() <= 1e-13 * abs(np.asarray(wanted)).max()


def test_many_searches_at_once():
    for n, side in itertools.product(range(20), ["left", "right"]):
        v, xs = RANDOM.choice([-np.inf, -0.0, 0, 1, 2, np.inf, np.nan], (2, 30))
        v = np.sort(v[:n])
        assert (routines().places(v, xs, side == "right") == np.searchsorted(v, xs, side)).all()


def test_least_squares_of_deficient_rank():
    """The product of two factors keeps its rank as they move."""
    call = "(let (low (matmul a (transpose a))) (lstsq low (sin low)))"
    a = sample((4, 2))
    low = a @ a.T
    assert scored(call)(a) == pytest.approx(score([np.linalg.pinv(low, 1e-12) @ np.sin(low)]))
    check_gradient(scored(call), at=[a])


def test_a_column_of_the_factor_does_not_depend_on_later_pivots():
    a, u = np.array([[4.0, 0.0], [2.0, -9.0]]), np.ones((2, 2))
    text = f"(def f {T} ((a : {T}) (u : {T})) ($factor_tangent a u))"
    assert ksc.loads(text, backend="interpreter").f(a, u)[:, 0].tolist() == [0.25, 0.375]


@on_both
def test_ties_keep_their_order_and_nan_is_last(backend):
    ordered = edges(backend).ordered
    order, median, place = ordered([np.nan, 1.0, 0.0, -np.inf, -0.0, 1.0, -np.nan, -2.0])
    assert (order.tolist(), np.isnan(median), place) == ([3, 7, 2, 4, 1, 5, 0, 6], True, 4)
    v = np.random.default_rng(0).integers(-9, 9, 500).astype(float)
    order, median, place = ordered(v)
    assert (order == np.argsort(v, kind="stable")).all()
    assert (median, place) == (np.median(v), np.sum(v < 1))
    with pytest.raises(ksc.ExecutionError, match="median of an empty vector"):
        ordered([])


def test_a_search_finds_every_place():
    text = """(def f (Vec Integer) (n : Integer)
                (map (lam (x : Integer) (searchsorted (div (range n) 2) x))
                     (range -1 (add n 1))))"""
    search = ksc.loads(text, backend="interpreter").f
    for n in range(18):
        assert (search(n) == np.searchsorted(np.arange(n) // 2, np.arange(-1, n + 1))).all()


def test_an_export_needs_no_ksc(command):
    calls = "cholesky a", "solve a a", "eigvalsh a", "sort (last a)", "unzip (rfft (last a))"
    scores = " ".join(f"(score ({call}))" for call in calls)
    Path("m.ks").write_text(f"{HELPERS} (def f (Vec Float) (a : {T}) (Vec_init {scores}))")
    command("build", "m.ks", "f", "--emit", "module")
    a = sample((20, 20))
    np.save("a.npy", a)
    script = "import sys; sys.modules['ksc'] = None; import m, numpy; "
    script += "print(*m.f(numpy.load('a.npy')))"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    results = [np.linalg.cholesky(a)], [np.eye(20)], [np.linalg.eigvalsh(a)], [np.sort(a[-1])]
    wanted = [*map(score, results), score(parts(np.fft.rfft(a[-1])))]
    np.testing.assert_allclose(list(map(float, printed)), wanted, 1e-9)


@pytest.mark.parametrize("backend", ["interpreter", "cpp"])
def test_a_small_determinant_overflows_only_if_its_value_does(backend):
    det = ksc.loads("(def f Float (a : Tensor 2 Float) (det a))", backend=backend).f
    scales = itertools.product([1e-200, 1e-20, 1, 1e200], repeat=3)
    matrices = [np.diag(each) for each in scales if abs(np.log10(each).sum()) < 300]
    matrices += np.full((2, 2), 1e160), 1e154 * np.array([[1.9, 2], [2, 1.9]])
    for a in matrices:
        assert det(a) == pytest.approx(np.linalg.det(a), rel=1e-12, abs=0)
