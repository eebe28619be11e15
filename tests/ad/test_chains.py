"""A long else-if chain is reversed as a search. Forward mode takes it as it is."""

import numpy as np
import pytest

import ksc
from ksc.ad import chains

ARMS = chains.LONGEST_CHAIN + 3


def chain(link, last):
    """`link` has a hole for the rest of the chain."""
    for k in reversed(range(ARMS)):
        last = link.format(k=k, rest=last)
    return last


X, Y = "(x (index 0 v))", "(y (index 1 v))"
CHAINS = {
    "plain": chain("(if (lt x {k}.0) (mul y (sin (mul x {k}.5))) {rest})", "(exp y)"),
    "in the first arm": chain("(if (gte x {k}.0) {rest} (mul y (sin (mul x {k}.5))))", "y"),
    "with values that later arms read": chain(
        "(let (y (add (sin y) x)) (if (lt (add x (mul 0.1 (cos y))) {k}.0) (mul x y) {rest}))", "y"
    ),
    "with tests that would fail too early": chain(
        "(let (y (sqrt (assert (gt x {k}.0) (sub x {k}.0)))) (if (lt y 1.0) (mul y x) {rest}))", "y"
    ),
    "of which some arms leave a result alone": "(let ((a b) {}) (mul a (sin b)))".format(
        chain(
            "(if (lt x {k}.0) (tuple (sin x) (exp y)) (let ((a b) {rest}) (tuple y a)))",
            "(tuple x y)",
        )
    ),
    "that updates an array": "(let (w {}) (dot w w))".format(
        chain("(if (lt x {k}.0) (update (mod {k} 2) (mul {k}.5 (sin y)) v) {rest})", "v")
    ),
}


@pytest.mark.parametrize("name", CHAINS)
def test_every_arm_has_its_gradient(name):
    text = f"(def f Float (v : Vec Float) (let ({X} {Y}) {CHAINS[name]}))"
    f = ksc.loads(text, backend="interpreter").f
    for v in np.c_[np.arange(ARMS + 1) + 0.3, np.full(ARMS + 1, 0.7)]:
        value, gradient = ksc.value_and_grad(f)(v)
        slopes = [ksc.jvp(f, (v,), (direction,))[1] for direction in np.eye(2)]
        assert [value, *gradient] == pytest.approx([f(v), *slopes], rel=1e-12)
