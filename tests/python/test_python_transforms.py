"""Every transform on Python functions, outside compiled code and inside it."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from agreeing import agrees, assert_same, jit, refusal, slope_agrees

import ksc

X = np.array([0.5, -1.0, 2.0])


class Pair(NamedTuple):
    a: float
    b: np.ndarray


@dataclass
class Model:
    weights: np.ndarray
    name: str = "cubic"
    power: int = 3


def cubic(x, scale=2.0):
    return scale * np.sum(x**3)


def in_place(x):
    x[1:] *= x[:-1]
    return x


def test_a_plain_function_compiles_to_native_code():
    x = X.copy()
    assert ksc.jit(in_place)(x) is x
    assert_same(x, np.array([0.5, -0.5, -2.0]))
    assert_same(ksc.grad(cubic)(X), 6 * X**2)


def test_gradients_by_position_name_and_keyword():
    f = jit(cubic)
    assert_same(ksc.value_and_grad(f, (1, 0))(X, 3.0), (cubic(X, 3.0), (cubic(X, 1.0), 9 * X**2)))
    assert_same(ksc.grad(f, "scale")(X, scale=3.0), cubic(X, 1.0))
    assert_same(ksc.grad(f, 0)(scale=1.0, x=X), 3 * X**2)


def test_a_gradient_has_the_containers_of_its_argument():
    def loss(p):
        return (
            p["pair"].a * np.sum(p["model"].weights ** p["model"].power)
            + sum(p["list"]) * p["pair"].b[0]
        )

    given = {"pair": Pair(2.0, X), "model": Model(X), "list": [1.0, 2.0], "flag": True}
    want = {
        "pair": Pair(float(np.sum(X**3)), np.array([3.0, 0, 0])),
        "model": Model(6 * X**2, None, None),
        "list": [0.5, 0.5],
        "flag": None,
    }
    assert_same(ksc.grad(jit(loss))(given), want)
    assert_same(ksc.vjp(jit(loss), given)[1](1.0), (want,))


def test_a_transform_writes_to_no_argument():
    x = X.copy()
    want = np.array([[1, 0, 0], [-1, 0.5, 0], [0, 2, -1]])
    assert_same(ksc.jacobian(jit(in_place))(x), want)
    assert_same(ksc.jvp(jit(in_place), (x,), (np.ones(3),))[1], want.sum(1))
    assert_same(ksc.vmap(jit(in_place))(np.stack([x, x]))[1], in_place(X.copy()))
    assert_same(x, X)
    slope_agrees(in_place, x)


def test_second_derivatives():
    f = jit(cubic)
    assert_same(ksc.hessian(f)(X), np.diag(12 * X))
    assert_same(ksc.hvp(f)(X, np.ones(3), 1.0), 6 * X)
    assert_same(ksc.grad(ksc.grad(jit(lambda t: t**4)))(2.0), 48.0)
    (xx, xs), (sx, ss) = ksc.hessian(f, (0, 1), blocks=True)(X, 2.0)
    assert_same((xx, xs, sx, ss), (np.diag(12 * X), 3 * X**2, 3 * X**2, 0.0))


def test_aux():
    f = jit(lambda x: (cubic(x), {"count": len(x), "twice": 2 * x}))
    aux = {"count": 3, "twice": 2 * X}
    assert_same(ksc.grad(f, has_aux=True)(X), (6 * X**2, aux))
    assert_same(ksc.value_and_grad(f, has_aux=True)(X), ((cubic(X), aux), 6 * X**2))
    _, pullback, found = ksc.vjp(f, X, has_aux=True)
    assert_same((pullback(1.0), found), ((6 * X**2,), aux))


def test_vmap_of_a_gradient():
    rows = np.stack([X, 2 * X])
    assert_same(ksc.vmap(ksc.grad(jit(cubic)), (0, None))(rows, 1.0), 3 * rows**2)


def test_transforms_inside_a_function_differentiate_again():
    def step(x, k):
        for _ in range(3):
            x = x - 0.01 * ksc.grad(lambda y: k * cubic(y))(x)
        return x

    def by_hand(x, k):
        for _ in range(3):
            x = x - 0.06 * k * x**2
        return x

    assert_same(jit(step)(X, 0.7), by_hand(X, 0.7))
    assert_same(ksc.jacobian(jit(step), (0, 1))(X, 0.7), ksc.jacobian(jit(by_hand), (0, 1))(X, 0.7))


def test_each_transform_inside():
    def all_of_them(x):
        value, pullback = ksc.vjp(in_place, x)
        along = ksc.jvp(cubic, (x, 2.0), (x, None))[1]
        return value, pullback(x)[0], along, ksc.hessian(cubic)(x), ksc.vmap(np.sin)(x)

    want = in_place(X.copy()), np.array([1.5, 3.5, -2]), 3 * cubic(X), np.diag(12 * X), np.sin(X)
    assert_same(jit(all_of_them)(X), want)


def test_stop_gradient():
    def f(x):
        return np.sum(x * ksc.stop_gradient({"x": x})["x"])

    agrees(f, X)
    assert_same(ksc.grad(jit(f))(X), X)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ksc.grad(jit(in_place))(X), "needs a real result, not an array of rank 1"),
        (lambda: ksc.grad(jit(cubic), 2)(X), "wrt is 2, but the number of parameters is 2"),
        (lambda: ksc.grad(jit(cubic), "size")(X), "no such argument"),
        (lambda: ksc.grad(jit(cubic))(3), "write 1.0 for 1"),
        (lambda: ksc.grad(jit(cubic), has_aux=True)(X), "has_aux needs"),
        (lambda: jit(cubic)(), "no argument for 'x'"),
    ],
)
def test_misuse(call, words):
    with pytest.raises(ksc.ArgumentError, match=words):
        call()


def test_a_reverse_rule_serves_both_modes_and_may_call_its_function():
    def rule(x, n, cotangent):
        return 2 * n * cotangent * doubled(x, n), None

    doubled = ksc.custom_vjp(lambda x, n: np.exp(n * x), rule)
    f = jit(lambda x: doubled(x, 3).sum())
    agrees(f.__wrapped__, X)
    assert_same(ksc.grad(f)(X), 6 * np.exp(3 * X))
    assert_same(ksc.jvp(f, (X,), (X,))[1], 6 * np.exp(3 * X) @ X)
    assert_same(ksc.hessian(f)(X), np.diag(36 * np.exp(3 * X)))


def test_a_forward_rule_made_inside_compiled_code():
    def f(x, y):
        rounded = ksc.custom_jvp(
            lambda a, b: np.floor(a) * b + X[0], lambda a, b, da, db: da * b + db * X[2]
        )
        return rounded(x, y)

    assert_same(ksc.value_and_grad(jit(f), (0, 1))(1.5, 3.0), (3.5, (3.0, 2.0)))


def test_a_rule_cannot_speak_for_what_its_function_captures():
    def f(x, y):
        return ksc.custom_vjp(lambda a: a * y, lambda a, g: g)(x)

    assert "uses `y` from around it" in refusal(f, 1.0, 2.0)
    assert "must not write" in refusal(lambda x: ksc.custom_vjp(in_place, lambda a, g: g)(x), X)


def test_checkpoint():
    def orbit(x, steps):
        for _ in range(steps):
            x[1:] = np.sin(x[1:] * x[:-1])
        return x.sum()

    def f(x):
        return ksc.checkpoint(orbit)(x, 5) * x[1]

    agrees(f, X)
    slope_agrees(f, X)
    assert "checkpoint" in jit(f).specialise((X,), {})[0].translation.sources[-1].text


MODULE = ksc.loads("""
(def add Float ((a : Float) (b : Float)) (mul a b))
(def add Integer ((a : Integer) (b : Integer)) 7)
(def split (Tuple Float (Vec (Vec Float))) (p : Tuple Float (Vec Float))
  (let ((s v) p) (tuple (mul s (sum v)) (build (size v) (lam (i : Integer) (slice v 0 i))))))
(def total Float (rows : Vec (Vec Float)) (sum (map (lam (v : Vec Float) (dot v v)) rows)))
""")
TOTAL_SLOPE = ksc.grad(MODULE.total)


def test_functions_of_a_module_are_called_as_python_calls_them():
    def f(x):
        first, rows = MODULE.split((x[0], x))
        sums = MODULE.total(rows) + MODULE["total"]([x, x[1:]]) + MODULE.add(len(x), 1)
        return MODULE.add(first, b=2) + sums + rows[2][1] + TOTAL_SLOPE(x[None] * x[1]).sum()

    agrees(f, X, exact_types=False)
    slope_agrees(f, X)


@pytest.mark.parametrize("transform", [ksc.grad, ksc.jacobian, ksc.hessian])
def test_several_arguments_with_no_floats_are_a_mistake(transform):
    with pytest.raises(ksc.ArgumentError, match="has no floats"):
        transform(jit(lambda x, m, n: x * m * n), (1, 2))(1.0, 2, 3)


def test_an_unknown_keyword_is_answered_with_the_known_ones():
    with pytest.raises(ksc.ArgumentError, match="'argnums'; it takes function, wrt, has_aux"):
        ksc.grad(np.sum, argnums=0)
    assert "function, wrt, has_aux" in refusal(lambda x: ksc.grad(np.sum, argnums=0)(x), X)


def test_a_result_may_be_a_number_or_an_array_with_no_axes():
    slope = ksc.grad(jit(lambda x: max(x, 1.0)))
    assert [slope(np.array(2.0)), slope(np.array(0.5))] == [1, 0]


def test_a_gradient_is_in_an_ordered_dict_if_its_argument_is():
    found = ksc.grad(jit(lambda p: p["b"] * p["a"]))(OrderedDict(b=2.0, a=3.0))
    assert_same(found, OrderedDict(b=3.0, a=2.0))


def test_a_rule_that_is_not_linear_is_explained_in_pythons_words():
    square = ksc.custom_vjp(lambda x: x * x, lambda x, d: d * d * x)
    with pytest.warns(UserWarning, match="not evidently linear in its cotangent") as caught:
        assert ksc.jvp(jit(square), (3.0,), (1.0,)) == (9, 6)
    assert caught[0].filename == __file__


def test_what_stop_gradient_gives_does_not_follow_a_write():
    def held(x):
        y = ksc.stop_gradient(x)
        return (x * y).sum()

    def written(x):
        y = ksc.stop_gradient(x)
        x *= 2
        return y.sum()

    assert_same(ksc.grad(jit(held))(X), X)
    assert "may or may not be" in refusal(written, X.copy())
