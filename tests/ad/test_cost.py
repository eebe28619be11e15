"""A gradient costs a small constant times its function, and compiling costs what the program does.

The interpreter counts operations, and kernels their steps and bytes, so nothing here is timed.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

import ksc
from compiling import GRADIENT, staged, statements
from gradient_cost import KINDS, arguments
from ksc.api.function import invocation
from ksc.api.module import Module
from ksc.backends.interpreter.machine import interpret
from ksc.calling.kernel import OverBudget
from ksc.driver.program import Program, Settings
from ksc.lang.errors import Source
from ksc.opt.builder import Builder

KINDS_FILE = Path(__file__).parents[2] / "benchmarks" / "programs" / "kinds.ks"
SMALL, LARGE = 256, 4096

# Bounds on a derivative's operations over its function's. A step of the two recursions is a few
# products and nothing else, and the derivative of a product is two products and a sum. The fold's
# step is one `tanh`, whose accurate slope is computed twice at second order.
FIRST_ORDER = 4.5
SECOND_ORDER = {"tail_recursion": 18, "tree_recursion": 12, "fold_capturing": 9}  # else 8

# Two neighbours in other rows get equal cotangents, which must not be made once and shared.
GRID = """
(def grid Float ((x : Vec Float) (at : Vec Integer))
  (let ((n (div (size x) 4))
        (u (build (tuple 4 n) (lam (ij : Tuple Integer Integer) (sin (index (get$2$2 ij) x))))))
    (sumbuild (tuple 2 n) (lam (ij : Tuple Integer Integer)
      (let ((i j) ij) (exp (add (index (tuple i j) u) (index (tuple (add i 2) j) u))))))))
"""


PROGRAM = KINDS_FILE.read_text(encoding="utf-8") + GRID

# Each takes a direction too. Reverse over reverse is the gradient of `slope`.
DERIVATIVES = """
(def tangent Float ((x : Vec Float) (at : Vec Integer) (u : Vec Float))
  ([fwd {0}] (tuple x at) (tuple u ($zero_tangent at))))
(def gradient (Vec Float) ((x : Vec Float) (at : Vec Integer) (u : Vec Float))
  (get$1$2 ([rev {0}] (tuple x at) 1.0)))
(def slope Float ((x : Vec Float) (at : Vec Integer) (u : Vec Float)) (dot (gradient x at u) u))
(def over_gradient (Vec Float) ((x : Vec Float) (at : Vec Integer) (u : Vec Float))
  ([fwd gradient] (tuple x at u) (tuple u ($zero_tangent at) ($zero_tangent u))))
"""


def operations(text, name, args, *transforms):
    """The primitives that the optimised code runs: arithmetic, indexing and all."""
    compiler, function = staged(text, name, *transforms)
    optimised, counted = partial(compiler.optimiser.optimised, final=True), []
    interpret(
        compiler.table, function, args, observe=lambda *_: counted.append(1), optimised=optimised
    )
    return len(counted)


@pytest.mark.parametrize("kind", [*KINDS, "grid"])
def test_derivatives_take_a_few_times_the_operations_of_the_function(kind):
    text, (x, at) = PROGRAM + DERIVATIVES.format(kind), arguments(64)
    alone = operations(text, kind, (x, at))

    def ratio(name, *transforms):
        return operations(text, name, (x, at, x), *transforms) / alone

    assert max(ratio("tangent"), ratio("gradient")) < FIRST_ORDER
    second = ratio("over_gradient"), ratio("tangent", GRADIENT), ratio("slope", GRADIENT)
    assert max(second) < SECOND_ORDER.get(kind, 8)


@pytest.fixture(scope="module")
def kinds():
    return ksc.loads(PROGRAM, threads=1)


@pytest.mark.parametrize("kind", [*KINDS, "grid"])
def test_compiled_derivatives_make_no_array_that_they_need_not(kinds, kind):
    """A one-hot array or a sum of arrays is one operation above. Here its elements count."""
    function = kinds[kind]
    gradient, second = ksc.grad(function), ksc.hvp(function)

    def ratios(size):
        """Of steps and of words allocated, at each order, to the function's steps and output."""
        x, at = arguments(size)
        calls = (function, (x, at)), (gradient, (x, at)), (second, (x, x, at))
        alone, *outcomes = (invocation(f, args, {}).run() for f, args in calls)
        return np.array([[each.work, each.bytes / 8] for each in outcomes]) / (alone.work + size)

    small, large = ratios(SMALL), ratios(LARGE)
    assert all(large.sum(1) < 1.25 * small.sum(1)), "a quadratic cost would have grown 16 times"
    assert all(large[:, 0] < [4, 5])
    assert all(large[:, 1] < [12, 24])


def within(megabytes, text):
    """The budget is for each of the two arenas."""
    settings = Settings(threads=1, memory_budget=megabytes << 20)
    return Module(Program((Source("m.ks", text),), settings))


def test_second_derivatives_of_a_factorisation_keep_a_few_matrices(monkeypatch):
    monkeypatch.setenv("KSC_CXXFLAGS", "-O1")
    m = within(
        8,  # n³ numbers are 27 MB
        """(def f Float (a : Tensor 2 Float)
             (let (l (cholesky a))
               (sumbuild ($size 0 a) (lam (i : Integer) (sin (sum (solve_lower l ($at i a))))))))
           (def slope Float ((a : Tensor 2 Float) (u : Tensor 2 Float)) (ts_dot ([rev f] a 1.0) u))
           (def tangent Float ((a : Tensor 2 Float) (u : Tensor 2 Float)) ([fwd f] a u))""",
    )
    u = np.cos(np.arange(150.0**2)).reshape(150, 150)
    a = np.eye(150) + u @ u.T / 150
    np.testing.assert_allclose(ksc.grad(m.slope)(a, u), ksc.grad(m.tangent)(a, u), atol=1e-8)


def test_the_gradient_of_a_solve_keeps_a_few_vectors():
    m = within(
        4,  # half a matrix for each step is 16 MB
        """(def f Float (l : Tensor 2 Float)
             (sum (fold (lam ((b : Vec Float) (i : Integer)) (cholesky_solve l b))
                        (constVec ($size 0 l) 1.0)
                        100)))""",
    )
    expected = -100 * (1 + np.tri(200)) * np.tri(200)
    np.testing.assert_allclose(ksc.grad(m.f)(np.eye(200)), expected)


EVOLUTION = """
(def f Float ((u : Vec Float) (n : Integer))
  (sum ($with "{}"
         ($loop (i n) ((carry s u)) (map (lam (x : Float) (add x (mul 1e-4 (sin x)))) s)))))
(def slope Float ((u : Vec Float) (n : Integer)) (sum (get$1$2 ([rev f] (tuple u n) 1.0))))
(def tangent Float ((u : Vec Float) (n : Integer))
  ([fwd f] (tuple u n) (tuple (constVec (size u) 1.0) (tuple))))
(def curvature Float ((u : Vec Float) (n : Integer)) (sum (get$1$2 ([rev slope] (tuple u n) 1.0))))
"""


def test_checkpoint_survives_further_derivatives(monkeypatch):
    monkeypatch.setenv("KSC_CXXFLAGS", "-O1")
    m, (u, n) = within(6, EVOLUTION.format("checkpoint")), (np.linspace(0.5, 1, 100), 10_000)
    second = ksc.hvp(m.f)(u, np.ones(100), n)
    np.testing.assert_allclose(ksc.grad(m.slope)(u, n), second)
    np.testing.assert_allclose(ksc.grad(m.tangent)(u, n), second)
    above, below = (ksc.hvp(m.f)(u + step, np.ones(100), n) for step in (1e-7, -1e-7))
    np.testing.assert_allclose(ksc.grad(m.curvature)(u, n), (above - below) / 2e-7, atol=1e-5)
    with pytest.raises(OverBudget):  # all the states are 8 MB
        ksc.grad(within(6, EVOLUTION.format("sequential")).f)(u, n)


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
