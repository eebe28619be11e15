"""A Jacobian picks its mode by size, which must not change its value."""

import numpy as np
import pytest

import ksc

SOURCE = """
(def backward Float (x : Float) (floor x))
(def [rev backward] Float ((x : Float) (d : Float)) d)
(def forward Float (x : Float) (floor x))
(def [fwd forward] Float ((x : Float) (d : Float)) d)
(edef opaque Float Float (python "builtins:float"))
(def [rev opaque] Float ((x : Float) (d : Float)) d)

(def backwards (Vec Float) (v : Vec Float) (map (lam (x : Float) (backward x)) v))
(def forwards (Vec Float) (v : Vec Float) (map (lam (x : Float) (forward x)) v))
(def opaques (Vec Float) (v : Vec Float) (map (lam (x : Float) (opaque x)) v))
(def squares Float (v : Vec Float) (dot (opaques v) (opaques v)))
(def boxed (Tuple (Vec Float) $Bog) (v : Vec Float) ([suffwdpass exp] v))
"""


@pytest.fixture(scope="module")
def module():
    return ksc.loads(SOURCE, backend="interpreter")


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("name", ["backwards", "forwards", "opaques"])
def test_a_rule_for_one_mode_applies_at_every_size(module, name, size):
    found = ksc.jacobian(getattr(module, name))(np.full(size, 1.5))
    assert found.tolist() == np.eye(size).tolist()


def test_a_hessian_needs_only_reverse_rules(module):
    assert ksc.hessian(module.squares)([1.0, 2.0]).tolist() == [[2.0, 0.0], [0.0, 2.0]]


@pytest.mark.parametrize("size", [1, 3])
def test_a_box_in_the_result_is_passed_over(module, size):
    found, _ = ksc.jacobian(module.boxed)(np.zeros(size))
    assert found.tolist() == np.eye(size).tolist()
