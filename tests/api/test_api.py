"""The Python surface: modules, functions, transforms, and values on their way in and out."""

import inspect
import pickle
import pydoc
from collections import deque
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ksc

SOURCE = """
(def cube Float (x : Float) (mul x (mul x x)))
(def scaled Float ((w : Vec Float) (k : Float))
  (mul k (sumbuild (size w) (lam (i : Integer) (cube (index i w))))))
(def pick Float ((x : Vec Float) (at : Vec Integer) (on : Bool))
  (if on (sumbuild (size at) (lam (i : Integer) (index (index i at) x))) 0.0))
(def rows Float (a : Vec (Vec Float))
  (sumbuild (size a) (lam (i : Integer) (scaled (index i a) 1.0))))
(def layers Float (ls : Vec (Tuple (Vec (Vec Float)) Float Integer))
  (sumbuild (size ls) (lam (i : Integer) (let ((a b n) (index i ls)) (mul b (rows a))))))
(def points Float (ps : Vec (Tuple Float Float))
  (sumbuild (size ps) (lam (i : Integer) (let ((x y) (index i ps)) (mul x y)))))
(def squares (Vec Float) (x : Vec Float) (map (lam (e : Float) (mul e e)) x))
(def exps (Vec Float) (x : Vec Float) (map (lam (e : Float) (exp e)) x))
(def triangle (Vec (Vec Integer)) (n : Integer)
  (build n (lam (i : Integer) (build i (lam (j : Integer) j)))))
(def tagged (Vec (Tuple String Float)) ((s : Vec String) (x : Float))
  (map (lam (e : String) (tuple e x)) s))
(def matrix (Tensor 2 Float) (a : Tensor 2 Float) a)
(def count (Vec Integer) (a : Vec Integer) a)
(def kind String (x : Float) "Float")
(def kind String (x : Integer) "Integer")
(def kind String (x : Bool) "Bool")
(def kind String (x : Vec Float) "Vec")
(def kind String (x : Vec (Vec Float)) "Vec Vec")
(def kind String (x : Tensor 2 Float) "Tensor")
(def odd::name Float ((x' : Float) (lambda : Float)) (sub x' lambda))
(def kept Float ((x : Vec Float) (keep : Vec (Vec Bool)))
  (sumbuild (size x) (lam (i : Integer) (if (index i (index 0 keep)) (index i x) 0.0))))
(def flipped (Vec Bool) (v : Vec Bool) (map (lam (e : Bool) (not e)) v))
(def nothing (Tuple) () (tuple))
"""
X = np.array([1.0, 2.0, 3.0])


@pytest.fixture(scope="module", params=["cpp", "interpreter"])
def m(request):
    return ksc.loads(SOURCE, backend=request.param)


@pytest.fixture(scope="module")
def native():
    return ksc.loads(SOURCE)


def twice(function, *args):
    """The first call takes the general path, and the second any specialised one."""
    first, second = function(*args), function(*args)
    assert repr(first) == repr(second)
    return second


def test_a_module_has_its_functions_and_nothing_else(native):
    assert {"cube", "odd::name", "kind"} <= set(dir(native))
    assert all(isinstance(getattr(native, name), ksc.Function) for name in dir(native))
    assert native.cube is native["cube"]
    with pytest.raises(AttributeError, match="did you mean 'cube'"):
        _ = native.cubes
    with pytest.raises(KeyError, match="no function 'absent'"):
        native["absent"]


def test_structured_names(m):
    assert m["[rev [cube Float]]"](2.0, 1.0) == m["[rev cube]"](2.0, 1.0) == 12.0
    value, bog = m["[suffwdpass cube]"](2.0)
    assert (value, m["[sufrevpass cube]"](1.0, bog)) == (8.0, 12.0)


def test_signature_help_and_repr(native):
    assert str(inspect.signature(native.scaled)) == "(w: '(Vec Float)', k: 'Float') -> 'Float'"
    assert list(inspect.signature(ksc.hvp(native.scaled)).parameters) == ["w", "d_w", "k"]
    assert "scaled(w: (Vec Float), k: Float) -> Float" in pydoc.render_doc(native.scaled)
    assert repr(ksc.grad(native.cube)) == "<ksc.Function grad(cube)(x: Float) -> Float>"


def test_keywords(m):
    assert m.scaled(k=2.0, w=X) == m.scaled(X, k=2.0) == 72.0
    assert m["odd::name"](lambda_=1.0, x_=3.0) == m["odd::name"](**{"x'": 3, "lambda": 1}) == 2.0


def test_overloads_are_chosen_by_the_fewest_coercions(m):
    values = [1.0, 1, True, np.float32(1), [1.0], np.ones((2, 2)), [[1.0], []]]
    kinds = ["Float", "Integer", "Bool", "Float", "Vec", "Tensor", "Vec Vec"]
    assert [m.kind(value) for value in values] == kinds
    with pytest.raises(ksc.ArgumentError, match="no overload fits"):
        m.kind("text")


def test_results(m):
    assert twice(m.nothing) == ()
    assert [row.tolist() for row in twice(m.triangle, 3)] == [[], [0], [0, 1]]
    assert m.tagged(["a", "é"], 1.0) == [("a", 1.0), ("é", 1.0)]
    assert m.matrix([]).shape == (0, 0)
    assert twice(m.matrix, np.empty((0, 3))).shape == (0, 3)


def test_what_has_no_derivative_gets_none(m):
    gradient = twice(ksc.grad(m.pick, wrt=("x", "at", 2)), X, np.array([2, 2]), True)
    assert (gradient[0].tolist(), *gradient[1:]) == ([0, 0, 2], None, None)


def test_a_gradient_has_its_arguments_structure(m):
    square = np.array([[1.0, 2.0], [3.0, 4.0]])
    assert_array_equal(twice(ksc.grad(m.rows), square), 3 * square**2, strict=True)
    assert [row.tolist() for row in ksc.grad(m.rows)([[1, 2], []])] == [[3, 12], []]
    [(a, b, n), (ragged, *_)] = ksc.grad(m.layers)([(square, 2.0, 0), ([[1.0], []], 1.0, 0)])
    assert_array_equal(a, 6 * square**2, strict=True)
    assert (b, n, type(ragged)) == (100.0, None, list)
    assert ksc.grad(m.points)([(1.0, 2.0)]) == [(2.0, 1.0)]
    assert_array_equal(ksc.grad(m.points)(square), square[:, ::-1], strict=True)


def test_jvp_takes_tangents_as_gradients_are_given(m):
    assert ksc.jvp(m.pick, (X, [2, 0], True), ([10, 20, 30], None, None)) == (4.0, 40.0)
    with pytest.raises(ksc.ArgumentError, match="'d_x' is not shaped like 'x'"):
        ksc.jvp(m.pick, (X, [2, 0], True), ([10, 20], None, None))


def test_a_pullback_depends_on_nothing_that_its_user_can_change(m):
    x = X.copy()
    y, pullback = ksc.vjp(m.exps, x)
    _, other = ksc.vjp(m.squares, x)
    x[:] = y[:] = 0
    for scale in 1, 2:
        assert_allclose(pullback(np.full(3, scale))[0], scale * np.exp(X), rtol=1e-14)
        assert_array_equal(other(np.full(3, scale))[0], scale * 2 * X)
    with pytest.raises(ksc.ArgumentError, match="not shaped like the function's value"):
        pullback([1.0])


def test_second_order_transforms(m):
    assert_array_equal(twice(ksc.jacobian(m.squares), X), np.diag(2 * X), strict=True)
    assert_array_equal(twice(ksc.hessian(m.scaled), X, 2.0), np.diag(12 * X), strict=True)
    assert_array_equal(twice(ksc.hvp(m.scaled), X, X, 2.0), 12 * X * X)
    with pytest.raises(ksc.ArgumentError, match="not shaped like"):
        ksc.hvp(m.scaled)(X, X[:2], 2.0)


def test_vmap(m):
    batch = np.stack([X, 2 * X])
    both = ksc.vmap(ksc.value_and_grad(m.scaled), in_axes=(0, None))
    values, gradients = twice(both, batch, 1.0)
    assert_array_equal(values, [36.0, 288.0])
    assert_array_equal(gradients, 3 * batch**2, strict=True)
    assert ksc.vmap(m.triangle)([2, 2])[1][1].tolist() == [0]
    assert twice(ksc.vmap(m.scaled), batch, X[:2]).tolist() == [36.0, 576.0]
    with pytest.raises(ksc.ArgumentError, match="2 in 'w' and 3 in 'k'"):
        ksc.vmap(m.scaled)(batch, X)


BYTES = np.resize(np.array([0, 1, 2, 128, 255, 0, 64], np.uint8), 75)


def test_any_byte_but_zero_is_true(m):
    x, truths = np.arange(75.0), BYTES.view(bool)
    for keep in truths[None], np.repeat(truths, 2)[None, ::2], [truths, truths[:1]]:
        assert twice(m.kept, x, keep) == x[BYTES > 0].sum()
    assert twice(m.flipped, truths).tobytes() == (BYTES == 0).tobytes()
    assert twice(m.flipped, BYTES[1:3].view(bool)).tobytes() == b"\0\0"
    assert_array_equal(m.count(truths), BYTES > 0)
    assert BYTES.max() == 255


def test_float32():
    m = ksc.loads(SOURCE, dtype=np.float32)
    assert_array_equal(twice(m.squares, X.astype("f4")), (X * X).astype("f4"), strict=True)
    assert m.squares([0.1])[0] == np.float32(0.1) ** 2


def unaligned(array):
    moved = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    moved[...] = array
    return moved


A = np.arange(6.0).reshape(2, 3)
LAYOUTS = {
    "fortran": np.asfortranarray(A),
    "strided": np.repeat(A, 2, axis=1)[:, ::2],
    "reversed": A[::-1, ::-1],
    "broadcast": np.broadcast_to(X, (2, 3)),
    "read-only": np.frombuffer(A.tobytes()).reshape(2, 3),
    "byte-swapped": A.astype(A.dtype.newbyteorder()),
    "unaligned": unaligned(A),
    "objects": A.astype(object),
    "lists of arrays": list(A),
    "buffer": memoryview(A),
    "lists": A.tolist(),
    "mixed lists": [(0, 1.5, 2**70), range(3)],
    "a list and an array": [[0, 1, 2], X],
    "unmasked": np.ma.array(A),
    "unmasked rows": list(np.ma.array(A, mask=False)),
    **{dtype: A.astype(dtype) for dtype in ["f2", "f4", "longdouble", "i1", "u8", "bool"]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_and_real_dtype_gives_the_right_result(native, layout):
    twice(native.matrix, A)
    given = LAYOUTS[layout]
    result = native.matrix(given)
    assert_array_equal(result, np.array(given, float), strict=True)
    assert not np.shares_memory(result, given)


MASKED = np.ma.array(X, mask=[0, 1, 0])


class Variable:
    """Like netCDF's, whose mask shows only once it is read."""

    def __array__(self, dtype=None, copy=None):
        return MASKED


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("cube", [], "no argument for 'x'"),
        ("cube", [1.0, 2.0], r"takes \(x\), but was given 2"),
        ("cube", [None], "'x'.* is None"),
        ("cube", ["1"], "'x'.* is the str"),
        ("cube", [1j], "'x'.* is the complex"),
        ("cube", [10**400], "'x'.* too large"),
        ("cube", [X], "'x'.* rank 1"),
        ("triangle", [2.0], "'n'.* is the float 2.0"),
        ("triangle", [2**63], "'n'.* 64 bits"),
        ("count", [X], "'a'.* float64"),
        ("count", [[1, 2.5]], r"a\[1\] is the float"),
        ("count", [[2**63]], r"a\[0\] does not fit"),
        ("count", [np.array([2**63], "u8")], "64 bits"),
        ("squares", [A], "'x'.* rank 2"),
        ("squares", [1.0], "'x'.* not a list or an array"),
        ("squares", [X.astype(complex)], "'x'.* complex128"),
        ("squares", [np.array(["1"])], "'x'.* array of <U1"),
        ("squares", [X.astype("m8[s]")], "'x'.* timedelta"),
        ("squares", [MASKED], "'x'.* masked"),
        ("squares", [Variable()], "'x'.* masked"),
        ("squares", [list(MASKED)], r"x\[1\] has masked"),
        ("cube", [np.ma.masked], "'x'.* masked"),
        ("matrix", [[X, MASKED]], r"a\[1\] has masked"),
        ("matrix", [(X, Variable())], r"a\[1\] has masked"),
        ("matrix", [deque([X, tuple(MASKED)])], r"a\[1\]\[1\] has masked"),
        ("rows", [[[1.0], MASKED]], r"a\[1\] has masked"),
        ("layers", [[([MASKED], 1.0, 0)]], r"ls\[0\]\[0\]\[0\] has masked"),
        ("points", [[MASKED[:2]]], r"ps\[0\] has masked"),
        ("points", [np.ma.array([(1, 2)], "f8,f8", mask=[(0, 1)])], "'ps'.* masked"),
        ("squares", ["12"], "'x'.* is the str"),
        ("matrix", [[[1.0], [1.0, 2.0]]], r"a\[1\] has 2 elements, not 1"),
        ("rows", [[[1.0], [None]]], r"a\[1\]\[0\] is None"),
        ("points", [[(1.0,)]], r"ps\[0\] has 1 members"),
        ("pick", [X, [0], 1], "'on'.* is the int"),
    ],
)
def test_a_misfit_names_its_parameter(native, name, args, message):
    with pytest.raises(ksc.ArgumentError, match=message):
        native[name](*args)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda m: ksc.grad("f"), "'function'"),
        (lambda m: ksc.grad(m.squares), "needs a Float result"),
        (lambda m: ksc.grad(m.cube, wrt=1), "wrt is 1"),
        (lambda m: ksc.grad(m.cube, wrt="y"), "no parameter 'y'"),
        (lambda m: ksc.grad(m.cube, wrt=(0, "x")), "twice"),
        (lambda m: ksc.grad(m.cube, wrt=(0, 1.5)), "'wrt'"),
        (lambda m: ksc.vmap(m.cube, in_axes=1), "only axis 0"),
        (lambda m: ksc.vmap(m.cube, in_axes=(None,)), "must be mapped"),
        (lambda m: ksc.jvp(m.cube, 1.0, 1.0), "'primals'"),
        (lambda m: ksc.vjp(m.cube), "no argument for 'x'"),
        (lambda m: m.cube(1.0, x=1.0), "twice"),
        (lambda m: ksc.loads(b""), "'text'"),
        (lambda m: ksc.loads("", dtype="int8"), "dtype"),
        (lambda m: ksc.loads("", threads=0), "threads"),
        (lambda m: ksc.loads("", backend="gpu"), "backend"),
    ],
)
def test_misuse_is_an_argument_error(native, misuse, message):
    with pytest.raises(ksc.ArgumentError, match=message):
        misuse(native)


def test_a_linear_map_cannot_be_called(m):
    linear = m["[D cube]"]
    for call in linear, ksc.jacobian(linear), lambda x: ksc.vmap(linear)([x]):
        with pytest.raises(ksc.CompileError, match=r"has no code(.|\n)*\[fwd f\]"):
            call(2.0)


def test_pickles_hold_source_and_a_format_version(native):
    function = ksc.vmap(ksc.value_and_grad(native.scaled), in_axes=(0, None))
    assert pickle.loads(pickle.dumps(function))(X[None], 1.0)[0].tolist() == [36.0]
    assert pickle.loads(pickle.dumps(native)).cube(2.0) == 8.0
    restore, (plain, *rest) = function.__reduce__()
    assert plain["sources"] == [("<string>", SOURCE)]
    with pytest.raises(ksc.CompileError, match="format 2"):
        restore(plain | {"format": 2}, *rest)


@pytest.mark.parametrize("backend", ["cpp", "interpreter"])
def test_lists_of_arrays_of_any_strides_and_lengths(backend):
    gradient, table = (
        ksc.grad(ksc.loads(SOURCE, backend=backend).rows),
        np.arange(24.0).reshape(4, 6),
    )
    for rows in (
        list(table),
        list(table.T),
        [table[0, ::-2], table[:0, 0], table[:, 1]],
        [table[0, :0]] * 2,
    ):
        found = gradient(rows)
        assert type(found) is list
        for got, row in zip(found, rows, strict=True):
            assert_array_equal(got, 3 * row**2, strict=True)


def test_the_package_knows_its_version():
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8")
    assert f'version = "{ksc.__version__}"' in project


def test_a_refusal_shows_none_of_the_compilers_frames():
    with pytest.raises(ksc.CompileError) as refusal:
        ksc.grad(lambda x: np.random.normal() * x)(1.0)
    assert not any("ksc/python" in str(frame.path) for frame in refusal.traceback)
