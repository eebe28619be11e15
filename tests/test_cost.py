"""A gradient costs a small constant times its function, and compiling costs what the program does.

Kernels count the steps of their loops and the bytes that they allocate, so nothing here is timed.
"""

from pathlib import Path

import numpy as np
import pytest

import ksc
from compiling import GRADIENT, statements
from gradient_cost import KINDS, arguments
from ksc.api.function import invocation
from ksc.opt.builder import Builder

KINDS_FILE = Path(__file__).parents[1] / "benchmarks" / "programs" / "kinds.ks"
SMALL, LARGE = 256, 4096

# Two neighbours in other rows get equal cotangents, which must not be made once and shared.
GRID = """
(def grid Float ((x : Vec Float) (at : Vec Integer))
  (let ((n (div (size x) 4))
        (u (build (tuple 4 n) (lam (ij : Tuple Integer Integer) (sin (index (get$2$2 ij) x))))))
    (sumbuild (tuple 2 n) (lam (ij : Tuple Integer Integer)
      (let ((i j) ij) (exp (add (index (tuple i j) u) (index (tuple (add i 2) j) u))))))))
"""


@pytest.fixture(scope="module")
def kinds():
    return ksc.loads(KINDS_FILE.read_text(encoding="utf-8") + GRID, threads=1)


def cost(function, *args):
    """Steps, and words of memory."""
    outcome = invocation(function, args, {}).run()
    return outcome.work + outcome.bytes // 8


@pytest.mark.parametrize("kind", [*KINDS, "grid"])
def test_derivatives_cost_a_constant_times_the_function(kinds, kind):
    function = kinds[kind]
    gradient = ksc.grad(function)
    second = ksc.hvp(function)

    def ratios(size):
        x, at = arguments(size)
        alone = cost(function, x, at) + size  # with the size of the output
        return np.array([cost(gradient, x, at), cost(second, x, x, at)]) / alone

    small, large = ratios(SMALL), ratios(LARGE)
    assert all(large < 1.25 * small), "a quadratic cost would have grown 16 times"
    assert all(large < [60, 150])


def chain_of_lets(length):
    steps = " ".join(f"(x{k + 1} (sin (mul x{k} x0)))" for k in range(length))
    return f"(def f Float (x0 : Float) (let ({steps}) x{length}))"


def chain_of_calls(length):
    """Each function calls the one before it twice, so inlining them all would never end."""
    calls = (f"(def f{k + 1} Float (x : Float) (f{k} (f{k} (sin x))))" for k in range(length))
    last = f"(def f Float (x : Float) (f{length} x))"
    return "\n".join(["(def f0 Float (x : Float) (cos x))", *calls, last])


def chain_of_loops(length):
    step = "(v{1} (build (size v{0}) (lam (i : Integer) (sin (mul (index i v{0}) (sum v{0}))))))"
    steps = " ".join(step.format(k, k + 1) for k in range(length))
    return f"(def f Float (v0 : Vec Float) (let ({steps}) (sum v{length})))"


@pytest.mark.parametrize(
    ("program", "length"), [(chain_of_lets, 50), (chain_of_calls, 15), (chain_of_loops, 5)]
)
def test_compiling_is_linear(program, length, monkeypatch):
    built = []
    call = Builder.call
    monkeypatch.setattr(Builder, "call", lambda *args: built.append(1) or call(*args))

    def work_and_size(length):
        built.clear()
        size = len(statements(program(length), "f", GRADIENT))
        return np.array([len(built), size])

    assert all(work_and_size(4 * length) < 6.5 * work_and_size(length))
