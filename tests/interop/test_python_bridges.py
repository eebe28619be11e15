"""Python functions in PyTorch, JAX and Dask."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ksc

WEIGHTS = np.array([1.0, 2.0, 3.0])


@dataclass
class Result:
    total: float
    states: np.ndarray


def smooth(p, steps, *, name="square"):
    u = p["u"]
    for _ in range(steps):
        u[1:] += max(p["k"], 0.0) * u[:-1]
    return Result((WEIGHTS * u**2).sum() if name == "square" else 0.0, u)


def squares(p, x, *, scale=1.0):
    return scale * ((x @ p["w"] + p["b"]) ** 2).sum()


# One step makes u = (1, 3, 3) of (1, 1, 1), with k = 2.
TOTAL, SLOPE_U, SLOPE_K = 46, [26, 48, 18], 30


def test_torch(monkeypatch):
    torch = pytest.importorskip("torch")
    from ksc.interop.torch import as_torch

    f = pickle.loads(pickle.dumps(as_torch(ksc.jit(smooth, backend="interpreter"))))
    p = {"u": torch.ones(3, requires_grad=True), "k": torch.tensor(2.0, requires_grad=True)}
    result = f(p, 1, name="square")
    result.total.backward()
    assert type(result) is Result and result.total.dtype == torch.float32
    assert (result.total, p["u"].grad.tolist(), p["k"].grad) == (TOTAL, SLOPE_U, SLOPE_K)
    assert p["u"].tolist() == [1, 1, 1]

    f = as_torch(ksc.jit(smooth, backend="interpreter"))
    monkeypatch.setitem(globals(), "WEIGHTS", 2 * WEIGHTS)
    total = torch.compile(lambda u: f({"u": u, "k": 2.0}, 1).total, backend="aot_eager")
    assert total(torch.ones(3)) == 2 * TOTAL
    batched = torch.func.vmap(lambda u: f({"u": u, "k": 2.0}, 1).states)(torch.ones(2, 3))
    assert batched.tolist() == [[1, 3, 3]] * 2
    with pytest.raises(ValueError, match="test_python_bridges.py") as caught:
        f({"u": torch.ones(2), "k": 2.0}, 1)
    assert isinstance(caught.value, ksc.ExecutionError)


def test_float32_tensors_do_not_narrow_float64_work():
    torch = pytest.importorskip("torch")
    from ksc.interop.torch import as_torch

    f = as_torch(ksc.jit(lambda x: (np.full(1, 1e9) + x).sum() - 1e9, backend="interpreter"))
    assert f(torch.ones(1)) == 1


def test_jax(monkeypatch):
    jax = pytest.importorskip("jax")
    from ksc.interop.jax import as_jax

    monkeypatch.setenv("KSC_CXXFLAGS", "-O0")
    f = as_jax(smooth)
    slopes = jax.jit(jax.grad(lambda p: f(p, 1).total))({"u": np.ones(3), "k": 2.0})
    assert (slopes["u"].tolist(), slopes["k"]) == (SLOPE_U, SLOPE_K)


def test_dask():
    da = pytest.importorskip("dask.array")
    from ksc.interop.dask import value_and_grad

    x, p = np.arange(10.0).reshape(5, 2), {"w": np.array([1.0, -2.0]), "b": 0.5}
    objective = value_and_grad(ksc.jit(squares, backend="interpreter"))
    value, slopes = objective(p, da.from_array(x, chunks=2), scale=0.5)
    errors = x @ p["w"] + p["b"]
    assert_allclose(
        [value, slopes["b"], *slopes["w"]], [errors @ errors / 2, errors.sum(), *errors @ x]
    )
    with pytest.raises(ksc.ArgumentError, match="'x' is a Dask array"):
        value_and_grad(squares, "x")(p, da.from_array(x))
