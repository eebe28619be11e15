"""Shapes that are known without a run: for JAX, for torch.compile, and for an empty batch."""

import numpy as np
import pytest

import ksc
from ksc.interop._adapter import Adapter

M, X = np.arange(1.0, 7.0).reshape(2, 3), np.array([3.0, 1.0, 2.0])
VEC, MATRIX = "(Vec Float)", "(Vec (Vec Float))"
ROWS = "(lam (p : Tuple (Vec Float) (Vec Float)) (let ((h row) p) {}))"

# The result's type and body, in m and x; and the arguments whose values the shape depends on.
CASES = {
    "product": (MATRIX, "(matmul m (transpose m))", ()),
    "alike_arms": (VEC, "(if (gt (sum x) 1.0) (exp x) (softmax x))", ()),
    "until_small": (VEC, "(if (gt (sum x) 1.0) (until_small m (mul 0.5 x)) x)", ()),
    "growing": (VEC, f"(fold {ROWS.format('(concat (softmax h) row)')} x m)", ()),
    "pairs": (f"(Vec (Tuple Float {VEC}))", f"(map (lam (r : {VEC}) (tuple (sum r) x)) m)", ()),
    "unlike_arms": (VEC, "(if (gt (sum x) 1.0) (slice x 0 1) x)", (1,)),
    "counted": (VEC, "(constVec (to_integer (sum (index 0 m))) (sum x))", (0,)),
    "until_large": (VEC, "(if (lt (sum x) 9.0) (until_large m (concat x x)) x)", (1,)),
    "recursive": (VEC, "(if (lt (sum x) 9.0) (concat x (recursive m (exp x))) x)", (0, 1)),
}


@pytest.fixture(scope="module")
def m():
    definitions = (
        f"(def {name} {result} ((m : {MATRIX}) (x : {VEC})) {body})"
        for name, (result, body, _) in CASES.items()
    )
    return ksc.loads("\n".join(definitions), backend="interpreter")


@pytest.mark.parametrize("name", CASES)
def test_a_shape_is_right_and_needs_only_the_values_that_it_depends_on(m, name):
    operator, arrays = Adapter(m[name]).operator("float64"), [M, X]
    assert operator.shapes.inputs == CASES[name][2]
    known = {k: arrays[k] for k in operator.shapes.inputs}
    shapes = operator.shapes.of_results([array.shape for array in arrays], known)
    assert shapes == [result.shape for result in operator.run(arrays)]


@pytest.mark.parametrize("name", [name for name in CASES if name != "pairs"])
def test_an_empty_batch_has_the_shape_of_its_rows_unless_they_decide_it(m, name):
    row = np.shape(m[name](M, X))
    for mapped in 0, 1:
        args = [np.empty((0, *x.shape)) if k == mapped else x for k, x in enumerate([M, X])]
        batched = ksc.vmap(m[name], in_axes=[0 if k == mapped else None for k in (0, 1)])
        assert batched(*args).shape == (0, *([0] * len(row) if mapped in CASES[name][2] else row))


def test_transforms_keep_the_shape_of_an_empty_batch(m):
    f, none = ksc.vmap(m.until_small, (None, 0)), np.empty((0, 3))
    for outer in (0, 2), (2, 0), (0, 0):
        assert ksc.vmap(f, (None, 0))(M, np.ones((*outer, 3))).shape == (*outer, 3)
    assert [y.shape for y in ksc.jvp(f, (M, none), (M, none))] == [(0, 3)] * 2
    y, pullback = ksc.vjp(f, M, none)
    assert [x.shape for x in (y, *pullback(none))] == [(0, 3), (2, 3), (0, 3)]
    assert ksc.jacobian(f)(M, none).shape == (0, 3, 2, 3)
    assert ksc.vmap(ksc.jacobian(m.alike_arms, "x"), (None, 0))(M, none).shape == (0, 3, 3)
    assert ksc.vmap(m.product, (0, None))([], X).shape == (0, 0, 0)


def test_an_empty_batch_keeps_its_shape_after_a_full_one_in_cpp():
    m = ksc.loads("(def fill (Vec Float) ((x : Float) (n : Integer)) (constVec n x))")
    fill = ksc.vmap(m.fill, (0, None))
    assert [fill(np.ones(count), 4).shape for count in (2, 0, 0)] == [(2, 4), (0, 4), (0, 4)]
