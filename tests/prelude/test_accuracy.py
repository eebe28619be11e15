"""The prelude's functions and rules keep to the bounds that docs/prelude.md states."""

import itertools
import re
from functools import cache
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ksc
from references import REFERENCES, in_c, points, real

DTYPES = ["float64", "float32"]
ENGINES = ["interpreter", "scalars", "lanes"]
COUNT = 40  # points of each of four kinds
inf, nan = np.inf, np.nan
SPECIAL = [0.0, -0.0, inf, -inf, nan, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0]

PAGE = (Path(__file__).parents[2] / "docs/prelude.md").read_text(encoding="utf-8")
BOUNDS = {
    name: (float(value), float(slope))
    for names, value, slope in re.findall(r"^\| `([^|]+)` \| ([\d.]+) \| ([\d.]+) \|", PAGE, re.M)
    for name in names.split("` `")
}
# These round nothing, or only by one of the functions that have a bound.
EXACT = """mod bit_and bit_or bit_xor bit_not shift_left shift_right to_integer bool_to_float lt lte
    gt gte eq ne and or not size index build map map2 fold scan unzip Vec_init constVec deltaVec
    delta diag slice concat buildFromSparse buildFromSparseTupled mymul imin imax transpose get$1$2
    shape ts_add ts_scale ts_neg stop_gradient print dup$2 elim $ranhashdoub filter range
    reshape update update_slice"""

everywhere = pytest.mark.parametrize(("dtype", "engine"), list(itertools.product(DTYPES, ENGINES)))


def program():
    """Every function in one loop, each with a row of operands of its own."""
    definitions, uses = [], []
    for k, reference in enumerate(REFERENCES):
        definitions.append(
            f"(def f{k} Float ((x : Float) (y : Float) (n : Integer)) {reference.call})"
        )
        by_y = f"dy ([fwd f{k}] p (tuple 0.0 1.0 (tuple)))" if reference.second_slope else ""
        uses.append(f"""
          (let ((at (tuple {k} i))
                (p (tuple (index at x) (index at y) (index at n)))
                ((dx dy dn) ([rev f{k}] p 1.0)))
            (tuple (f{k} p) dx ([fwd f{k}] p (tuple 1.0 0.0 (tuple))) {by_y}))""")
    row = " ".join(f"(Tuple{' Float' * (5 if r.second_slope else 3)})" for r in REFERENCES)
    for name, directive in ("scalars", "sequential"), ("lanes", "vectorize"):
        definitions.append(f"""
          (def {name} (Vec (Tuple {row}))
            ((x : Tensor 2 Float) (y : Tensor 2 Float) (n : Tensor 2 Integer))
            ($with "{directive}"
              (build ($size 1 x) (lam (i : Integer) (tuple {"".join(uses)})))))""")
    return "\n".join(definitions)


@cache
def evaluator(dtype, engine):
    """For each function, a row for each point: the value, and then each slope in both modes."""
    backend = "interpreter" if engine == "interpreter" else "cpp"
    module = ksc.loads(program(), dtype=dtype, backend=backend, threads=1)
    function = module.lanes if engine == "lanes" else module.scalars
    return lambda *operands: [
        np.array(rows, dtype) for rows in zip(*function(*operands), strict=True)
    ]


@cache
def operands(dtype):
    return [
        np.array(rows) for rows in zip(*(points(r, dtype, COUNT) for r in REFERENCES), strict=True)
    ]


@cache
def results(dtype, engine):
    return evaluator(dtype, engine)(*operands(dtype))


def exact_row(reference, x, y, n):
    formulas = filter(None, [reference.value, reference.slope, reference.second_slope])
    with mp.workprec(160):
        value, *slopes = (real(formula, mp.mpf(x), mp.mpf(y), n) for formula in formulas)
    return [value, *(np.nan if np.isnan(value) else slope for slope in slopes for _ in range(2))]


@cache
def exact(dtype, k):
    rows = zip(*(each[k].tolist() for each in operands(dtype)), strict=True)
    return np.array([exact_row(REFERENCES[k], *row) for row in rows], np.longdouble)


def ulps(got, wanted, least_size=0):
    """The error in units of the last place. Infinity counts as the first number that overflows."""
    limits = np.finfo(got.dtype)
    beyond = np.ldexp(np.longdouble(1), limits.maxexp)
    got, wanted = (np.clip(np.asarray(x, np.longdouble), -beyond, beyond) for x in (got, wanted))
    size = np.clip(np.maximum(abs(wanted), np.abs(least_size)), limits.tiny, limits.max)
    error = abs(got - wanted) / np.ldexp(np.longdouble(limits.eps), np.frexp(size)[1] - 1)
    return np.where(np.isnan(wanted), 0, np.where(np.isnan(got), inf, error))


def errors(dtype, k, got):
    rows = zip(*(each[k].tolist() for each in operands(dtype)), strict=True)
    sizes = [REFERENCES[k].least_size(*row, float(np.finfo(dtype).tiny)) for row in rows]
    return ulps(got, exact(dtype, k), np.reshape(sizes, (len(got), -1)))


def bounds(reference):
    return BOUNDS["(pow x n)" if reference.name == "pow" and not reference.in_c else reference.name]


def test_every_function_has_a_reference_and_a_bound():
    """test_prelude holds the page to the prelude."""
    signatures = PAGE.partition("## Core primitives")[0].partition("## Accuracy")[0]
    listed = {
        n for row in re.findall(r"^\| `(.+?)` \|", signatures, re.M) for n in row.split("` `")
    }
    source = (Path(__file__).parents[2] / "prelude/math.ks").read_text(encoding="utf-8")
    ruled = set(re.findall(r"\(def \[rev (\S+)\]", source))
    wanted = {name for name in listed if name[0] != "$"} | ruled
    tested = {reference.name for reference in REFERENCES} | set(ON_ARRAYS)
    assert wanted - set(EXACT.split()) - tested == set()
    assert set(BOUNDS) == tested | {"(pow x n)"}


@everywhere
def test_values_and_slopes_are_within_their_bounds(dtype, engine):
    faults = []
    for k, (reference, got) in enumerate(zip(REFERENCES, results(dtype, engine), strict=True)):
        assert np.isfinite(exact(dtype, k)[:, 1]).sum() > COUNT / 2, reference.call
        error, (value, slope) = errors(dtype, k, got), bounds(reference)
        for i, column in np.argwhere(error > [value, *[slope] * (got.shape[1] - 1)])[:3]:
            at = [each[k, i] for each in operands(dtype)]
            faults.append(f"{reference.call} at {at}, column {column}: {error[i, column]:.3g} ulp")
    assert faults == []


def test_equal_powers_cancel():
    terms = " ".join(f"(sub (pow (index i a) {n}) (pow (index i b) {n}))" for n in (3, 4, 7, -2))
    f = ksc.loads(f"""(def f (Vec (Tuple Float Float Float Float)) ((a : Vec Float) (b : Vec Float))
                        (build (size a) (lam (i : Integer) (tuple {terms}))))""").f
    a = np.random.default_rng(0).random(50)
    assert_array_equal(f(a, a.copy()), 0)


def test_a_programs_own_rule_for_tanh_replaces_the_saved_slope():
    text = "(def [rev tanh] Float ((x : Float) (d : Float)) d) (def f Float (x : Float) (tanh x))"
    assert ksc.grad(ksc.loads(text, backend="interpreter").f)(3.0) == 1


# Special values


@cache
def at_special_values(dtype, engine):
    """The operands, and each function's results at them. An Integer is from -3 to 3, or from 0."""
    x, y = np.array(list(itertools.product(SPECIAL, SPECIAL)), dtype).T
    n = np.arange(len(x)) % len(SPECIAL) % 7 - 3
    rows = [(x, y, abs(n) if reference.name == "polygamma" else n) for reference in REFERENCES]
    return rows, evaluator(dtype, engine)(*map(np.array, zip(*rows, strict=True)))


def assert_same_kind(got, wanted, message):
    """NaN, infinity and zero must match, with their signs."""
    assert_allclose(got, wanted, 1e-6, err_msg=message)
    is_zero = np.equal(wanted, 0)
    assert_array_equal(np.signbit(got)[is_zero], np.signbit(wanted)[is_zero], message)


@everywhere
def test_special_values_are_those_of_c(dtype, engine):
    for reference, (x, y, n), got in zip(
        REFERENCES, *at_special_values(dtype, engine), strict=True
    ):
        if reference.in_c:
            columns = (x, y) if reference.second_slope else (x,)
        elif reference.name == "pow":
            exponent = reference.call[:-1].split()[-1]
            columns = x, n if exponent == "n" else np.full(len(x), int(exponent))
        else:
            continue
        wanted = [in_c(reference.name, *row) for row in np.transpose(columns).tolist()]
        assert_same_kind(got[:, 0], wanted, reference.call)


@everywhere
def test_special_values_that_c_does_not_give(dtype, engine):
    rows, results = at_special_values(dtype, engine)
    got = {
        r.name: (*row, result[:, 0])
        for r, row, result in zip(REFERENCES, rows, results, strict=True)
    }
    for name, wanted in {  # at 0, -0, inf, -inf and NaN
        "abs": [0.0, 0.0, inf, inf, nan],
        "sign": [0.0, -0.0, 1, -1, nan],
        "sigmoid": [0.5, 0.5, 1, 0.0, nan],
        "softplus": [np.log(2), np.log(2), inf, 0.0, nan],
        "digamma": [-inf, inf, inf, nan, nan],
    }.items():
        assert_same_kind(got[name][-1][:: len(SPECIAL)][:5], wanted, name)
    for name, beats in ("max", np.greater), ("min", np.less):
        x, y, _, value = got[name]
        assert_same_kind(value, np.where(np.isnan(y) | beats(y, x), y, x), name)
    x, _, _, value = got["round"]
    assert_same_kind(value, np.round(x), "round")
    x, y, _, value = got["logaddexp"]
    with np.errstate(invalid="ignore"):
        assert_allclose(value, np.logaddexp(x, y), 1e-6)
    x, _, n, value = got["polygamma"]
    assert_array_equal(value[(x == inf) & (n > 0)], 0)
    at_poles = np.isin(x, [-1, -2, -3])
    assert_array_equal(value[at_poles], np.where(n[at_poles] % 2, inf, nan))


@everywhere
def test_slopes_at_zero_and_infinity_are_their_limits(dtype, engine):
    """Kinks, and the conventions for powers of 0, are in tests/programs/kinks.ks."""
    skipped = "abs max min div $gap pow revpow sin cos tan lgamma digamma polygamma".split()  # noqa: SIM905
    near = {0: mp.ldexp(1, -4000), inf: mp.ldexp(1, 4000)}
    for reference, row, got in zip(REFERENCES, *at_special_values(dtype, engine), strict=True):
        for x, y, n, result in zip(*(each.tolist() for each in row), got, strict=True):
            is_repeat = y != 2 and not reference.second_slope
            if reference.name in skipped or is_repeat or np.isnan(result[0]) or x == y == 0:
                continue
            point = [near.get(abs(z), abs(z)) * np.copysign(1, z) for z in (x, y)]
            wanted = np.array(exact_row(reference, *point, n), np.longdouble)
            with np.errstate(over="ignore"):
                wanted = wanted.astype(dtype)
            assert ulps(result, wanted)[1:].max() <= bounds(reference)[1], (reference.call, x, y)


# Functions of arrays

ARRAYS = """
(def softly (Tuple Float (Vec Float) (Vec Float) (Vec Float)) (v : Vec Float)
  (tuple (logsumexp v) (softmax v) ([rev logsumexp] v 1.0)
         (build (size v) (lam (i : Integer) ([fwd logsumexp] v (deltaVec (size v) i 1.0))))))
(def one_by_one (Vec (Tuple Float (Vec Float) (Vec Float) (Vec Float))) (m : Tensor 2 Float)
  (build ($size 0 m) (lam (i : Integer) (softly ($at i m)))))
(def running (Tuple (Vec Float) (Vec Float) (Vec Float)) (v : Vec Float)
  (tuple (cumsum v) ([fwd [cumsum (Vec Float)]] v v) ([rev [cumsum (Vec Float)]] v v)))
(def linear (Tuple (Tuple {types}) (Tuple {types})) ((a : Tensor 2 Float) (v : Vec Float))
  (tuple (all a v) ([fwd all] (tuple a v) (tuple a v))))
(def all (Tuple {types}) ((a : Tensor 2 Float) (v : Vec Float)) (tuple {calls}))
"""
# Each has its type, its call, its value, and its degree: along its own operands, the slope of a
# homogeneous function is its degree times its value.
LINEAR = {
    "sum": ("Float", "(sum v)", lambda a, v: [sum(v)], 1),
    "sumbuild": ("Float", "(sumbuild 6 (lam (i : Integer) (index i v)))", lambda a, v: [sum(v)], 1),
    "dot": ("Float", "(dot v v)", lambda a, v: v.T * v, 2),
    "ts_dot": ("Float", "(ts_dot v v)", lambda a, v: v.T * v, 2),
    "matmul": ("(Tensor 2 Float)", "(matmul a a)", lambda a, v: a * a, 2),
    "cholesky": ("(Tensor 2 Float)", "(cholesky a)", lambda a, v: mp.cholesky(a), 0.5),
    "solve_lower": ("(Vec Float)", "(solve_lower a v)", lambda a, v: solved(np.tril, a, v), 0),
    "solve_upper": ("(Vec Float)", "(solve_upper a v)", lambda a, v: solved(np.triu, a, v), 0),
}
ON_ARRAYS = ["logsumexp", "softmax", "cumsum", *LINEAR]
on_both = pytest.mark.parametrize(
    ("dtype", "backend"), list(itertools.product(DTYPES, ["interpreter", "cpp"]))
)


def solved(triangle, a, v):
    return mp.lu_solve(mp.matrix(triangle(a.tolist()).tolist()), v)


def extended(numbers):
    return np.array([real(lambda x: x, x) for x in numbers], np.longdouble)


@cache
def arrays(dtype, backend):
    types, calls, _, _ = zip(*LINEAR.values(), strict=True)
    text = ARRAYS.format(types=" ".join(types), calls=" ".join(calls))
    return ksc.loads(text, dtype=dtype, backend=backend, threads=1)


def softly(dtype, backend, rows):
    return arrays(dtype, backend).one_by_one(np.array(rows, dtype))


@on_both
@pytest.mark.parametrize("size", [2, 19])
def test_logsumexp_and_its_gradient(dtype, backend, size):
    """The elements are multiples of 1/64, so their differences are exact."""
    rng = np.random.default_rng(0)
    spreads, peaks = [1, 30, 80, 700], [0, 0, 5, -900, 3e4]
    rows = [
        peak - np.round(64 * rng.permutation([0, *rng.uniform(0.5, 1, size - 1) * spread])) / 64
        for spread, peak in itertools.product(spreads, peaks)
    ]
    for row, (value, *shares) in zip(rows, softly(dtype, backend, rows), strict=True):
        with mp.workprec(1200):
            terms = [mp.exp(x) for x in row]
            wanted = real(mp.log, sum(terms)), extended(term / sum(terms) for term in terms)
        assert ulps(np.array(value, dtype), wanted[0]) <= BOUNDS["logsumexp"][0]
        assert ulps(shares[0], wanted[1]).max() <= BOUNDS["softmax"][0]
        assert ulps(np.array(shares[1:]), wanted[1]).max() <= BOUNDS["logsumexp"][1]


@on_both
@pytest.mark.parametrize("padding", [0, 14])
def test_the_greatest_elements_share_the_gradient_even_if_infinite(dtype, backend, padding):
    largest = np.finfo(dtype).max
    cases = [
        ([inf, 1, -inf], inf, [1, 0, 0]),
        ([inf, largest, inf], inf, [0.5, 0, 0.5]),
        ([largest, -largest, largest], largest, [0.5, 0, 0.5]),
        ([0, -inf, -0.0], np.log(2), [0.5, 0, 0.5]),
        ([-inf, -inf, -inf], -inf, 1 / (3 + padding)),
        ([inf, nan, 1], nan, nan),
    ]
    rows = [[*row, *[-inf] * padding] for row, _, _ in cases]
    for (_, value, share), got in zip(cases, softly(dtype, backend, rows), strict=True):
        assert_allclose(got[0], value, 1e-6)
        for shares in got[1:]:
            assert_allclose(shares, np.pad(share, (0, padding)) if np.ndim(share) else share, 1e-6)


@pytest.mark.parametrize("v", [[0.0, -3.0, 1.5], [2.0, 2.0, -1.0], [0.0, -inf, 0.0]])
def test_the_hessian_of_logsumexp_is_the_jacobian_of_softmax(v):
    module = ksc.loads(
        """(def f Float (v : Vec Float) (logsumexp v))
           (def g (Vec Float) (v : Vec Float) (softmax v))
           (def rows (Vec (Vec Float)) (v : Vec Float)
             (build 3 (lam (i : Integer)
               (get$1$2 ([rev [rev f]] (tuple v 1.0) (deltaVec 3 i 1.0))))))""",
        backend="interpreter",
    )
    p = np.exp(v) / np.exp(v).sum()
    for got in ksc.hessian(module.f)(v), module.rows(v), ksc.jacobian(module.g)(v):
        assert_allclose(got, np.diag(p) - np.outer(p, p), 1e-14)


@on_both
def test_running_sums_do_not_drift(dtype, backend):
    running = arrays(dtype, backend).running
    v = np.full(3000 if backend == "interpreter" else 10**6, 0.1, dtype)
    wanted = np.longdouble(v[0]) * np.arange(1, len(v) + 1)
    value, forward, reverse = running(v)
    assert ulps(value, wanted).max() <= BOUNDS["cumsum"][0]
    assert ulps(np.array([forward, reverse[::-1]]), wanted).max() <= BOUNDS["cumsum"][1]
    assert_array_equal(running([1, inf, 1, -inf, 1])[0], [1, inf, inf, nan, nan])


@on_both
def test_sums_and_linear_algebra(dtype, backend):
    rng = np.random.default_rng(0)
    a, v = rng.random((6, 6)), (1 + rng.random(6)).astype(dtype)
    a = (a + a.T + 8 * np.eye(6)).astype(dtype)
    values, slopes = arrays(dtype, backend).linear(a, v)
    for name, value, slope in zip(LINEAR, values, slopes, strict=True):
        *_, formula, degree = LINEAR[name]
        with mp.workprec(160):
            wanted = extended(formula(mp.matrix(a.tolist()), mp.matrix(v.tolist())))
        for got, factor, bound in zip((value, slope), (1, degree), BOUNDS[name], strict=True):
            assert (
                ulps(np.ravel(np.array(got, dtype)), factor * wanted, wanted.max()).max() <= bound
            ), name
