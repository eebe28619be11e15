"""`wrt`, None as a zero tangent, `has_aux` and `blocks`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ksc

SOURCE = """
(def form Float ((u : Vec Float) (v : Vec Float)) (mul (dot u u) (index 0 v)))
(def paired Float (p : Tuple (Vec Float) (Tuple Integer (Vec Float)))
  (let ((u rest) p) (form u (get$2$2 rest))))
(def both (Tuple (Vec Float) Integer Float) ((u : Vec Float) (v : Vec Float))
  (tuple (ts_scale (index 0 v) u) (size u) (form u v)))
(def layers Float (ls : Vec (Tuple (Vec (Vec Float)) Float))
  (sum (map (lam ((a : Vec (Vec Float)) (b : Float))
    (mul b (sum (map (lam (row : Vec Float) (sum row)) a)))) ls)))
(def points Float (ps : Vec (Tuple Float Float))
  (sum (map (lam ((x : Float) (y : Float)) (mul x y)) ps)))
(edef opaque Float Float (python "math:cos"))
(def noted (Tuple Float (Tuple String (Vec Float))) ((u : Vec Float) (v : Vec Float))
  (tuple (form u v) (tuple "roots" (map (lam (e : Float) (sqrt (sub e 1.0))) u))))
(def ruleless (Tuple Float Float) (x : Float) (tuple (mul x x) (opaque x)))
(def cubed (Tuple Float Float) (x : Float) (tuple (mul x x) (mul x (mul x x))))
(def constant Float () 7.0)
(def rows (Tuple (Vec Float) (Vec Float)) (u : Vec Float) (tuple (ts_scale 2.0 u) (constVec 5 1.0)))
"""
U, V = np.array([1.0, 2.0]), np.array([3.0, 4.0, 5.0])
UU, UV = 6 * np.eye(2), np.outer(2 * U, [1, 0, 0])


@pytest.fixture(scope="module")
def m():
    return ksc.loads(SOURCE, backend="interpreter")


def plain(value):
    if isinstance(value, tuple | list):
        return type(value)(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray) else value


def test_jvp_takes_a_tangent_for_each_of_wrt(m):
    assert ksc.jvp(m.form, (U, V), ([1, 1],), wrt="u") == (15.0, 18.0)
    assert ksc.jvp(m.form, (U, V), ([2, 0, 0],), wrt=-1) == (15.0, 10.0)
    assert ksc.jvp(m.form, (U, V), ([2, 0, 0], [1, 1]), wrt=("v", "u")) == (15.0, 28.0)
    assert ksc.jvp(m.constant, (), ()) == (7.0, 0.0)
    with pytest.raises(ksc.ArgumentError, match="each parameter in wrt, so 1"):
        ksc.jvp(m.form, (U, V), (U, None), wrt="u")


def test_none_is_a_zero_tangent(m):
    assert ksc.jvp(m.form, (U, V), (None, [2, 0, 0])) == (15.0, 10.0)
    assert plain(ksc.jvp(m.both, (U, V), (None, None))[1]) == ([0, 0], None, 0.0)
    assert ksc.jvp(m.paired, [(U, (7, V))], [([1, 1], None)]) == (15.0, 18.0)
    assert ksc.jvp(m.paired, [(U, (7, V))], [(None, (None, [2, 0, 0]))]) == (15.0, 10.0)
    ls = [([[1.0], [2.0, 3.0]], 2.0), (np.ones((2, 2)), 5.0), ([], 1.0)]
    assert ksc.jvp(m.layers, [ls], [[(None, 1.0), ([None, [1, 1]], None), None]])[1] == 16.0


@pytest.mark.parametrize(
    ("tangent", "message"),
    [
        ([None, None], "not shaped like"),
        ([([None, None], None)], "not shaped like"),
        ([([[None]], None)], r"d_ls\[0\]\[0\]\[0\]\[0\] is None"),
    ],
)
def test_none_hides_no_misfit(m, tangent, message):
    with pytest.raises(ksc.ArgumentError, match=message):
        ksc.jvp(m.layers, [[([[1.0]], 2.0)]], [tangent])


def test_none_is_a_zero_cotangent_and_direction(m):
    _, pullback = ksc.vjp(m.both, U, V)
    assert plain(pullback((None, None, 1.0))) == ([6, 12], [5, 0, 0])
    assert plain(pullback(([1, 0], None, None))) == ([3, 0], [1, 0, 0])
    assert plain(pullback(None)) == ([0, 0], [0, 0, 0])
    assert plain(ksc.hvp(m.form, ("u", "v"))(U, None, V, [1, 0, 0])) == ([2, 4], [0, 0, 0])


def test_has_aux(m):
    aux = "roots", [0.0, 1.0]  # whose derivative is infinite
    assert plain(ksc.grad(m.noted, has_aux=True)(U, V)) == ([6, 12], aux)
    assert plain(ksc.value_and_grad(m.noted, "v", has_aux=True)(U, V)) == ((15, aux), [5, 0, 0])
    assert plain(ksc.jacobian(m.noted, has_aux=True)(U, V)) == ([6, 12], aux)
    assert plain(ksc.hessian(m.noted, has_aux=True)(U, V)) == (UU.tolist(), aux)
    assert plain(ksc.jvp(m.noted, (U, V), ([1, 1], None), has_aux=True)) == (15, 18, aux)
    value, pullback, found = ksc.vjp(m.noted, U, V, has_aux=True)
    assert plain((value, pullback(1.0), found)) == (15, ([6, 12], [5, 0, 0]), aux)
    with pytest.raises(ksc.ArgumentError, match=r"has_aux needs a result \(Tuple VALUE AUX\)"):
        ksc.grad(m.form, has_aux=True)
    with pytest.raises(ksc.ArgumentError, match="try has_aux"):
        ksc.grad(m.noted)


def test_an_aux_needs_no_rule_but_an_outer_transform_differentiates_it(m):
    assert ksc.grad(m.ruleless, has_aux=True)(0.0) == (0.0, 1.0)
    assert ksc.jacobian(ksc.grad(m.cubed, has_aux=True))(2.0) == (2.0, 12.0)


def test_an_empty_batch_has_the_shapes_of_aux_and_blocks(m):
    found = ksc.vmap(ksc.jacobian(m.rows, has_aux=True))(np.empty((0, 2)))
    assert [each.shape for each in found] == [(0, 2, 2), (0, 5)]
    value, pullback, aux = ksc.vjp(ksc.vmap(m.rows), np.empty((0, 2)), has_aux=True)
    assert (value.shape, len(pullback(value)[0]), aux.shape) == ((0, 2), 0, (0, 5))
    batched = ksc.vmap(ksc.hessian(m.form, (0, 1), blocks=True))
    shapes = [b.shape for row in batched(np.empty((0, 2)), np.empty((0, 3))) for b in row]
    assert shapes == [(0, 2, 2), (0, 2, 3), (0, 3, 2), (0, 3, 3)]


def test_blocks(m):
    uu, uv, vu, vv = plain([UU, UV, UV.T, np.zeros((3, 3))])
    assert plain(ksc.hessian(m.form, (0, 1), blocks=True)(U, V)) == ((uu, uv), (vu, vv))
    assert plain(ksc.hessian(m.form, (1, 0), blocks=True)(U, V)) == ((vv, vu), (uv, uu))
    found = ksc.hessian(m.paired, blocks=True)((U, (7, V)))
    assert plain(found) == ((uu, (None, uv)), (None, (vu, (None, vv))))
    (_, of_u_in_v), count, (of_form_in_u, _) = ksc.jacobian(m.both, (0, 1), blocks=True)(U, V)
    assert plain((of_u_in_v, count, of_form_in_u)) == ((UV / 2).tolist(), None, [6, 12])
    (xx, xy), _ = ksc.hessian(m.points, blocks=True)([(1, 2), (3, 4), (5, 6)])
    assert_array_equal([xx, xy], [np.zeros((3, 3)), np.eye(3)])


def test_without_blocks_there_is_a_jacobian_for_each_of_wrt(m):
    in_u, in_v = ksc.hessian(m.form, (0, 1))(U, V)
    assert plain((in_u[1], in_v[0])) == (UV.T.tolist(), UV.tolist())


def test_they_compile_and_pickle():
    native = ksc.loads(SOURCE)
    hessian = pickle.loads(
        pickle.dumps(ksc.hessian(native.noted, (0, 1), has_aux=True, blocks=True))
    )
    for _ in range(2):
        ((_, uv), _), (word, roots) = hessian(U, V)
        assert_allclose(uv, UV)
        assert (word, roots.tolist()) == ("roots", [0, 1])
    both = pickle.loads(pickle.dumps(ksc.value_and_grad(native.cubed, has_aux=True)))
    assert both(2.0) == both(2.0) == ((4.0, 8.0), 4.0)
