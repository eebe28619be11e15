"""Every transform on Python functions, outside compiled code and inside it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from agreeing import agrees, assert_same, jit, slope_agrees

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
