"""The shapes that JAX and torch.compile are told before a function runs."""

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
def test_a_shape_is_right_and_needs_only_the_values_that_steer_it(m, name):
    operator, arrays = Adapter(m[name]).operator("float64"), [M, X]
    assert operator.shape_inputs == CASES[name][2]
    known = {k: arrays[k] for k in operator.shape_inputs}
    shapes = operator.result_shapes([array.shape for array in arrays], known)
    assert shapes == [result.shape for result in operator.run(arrays)]
