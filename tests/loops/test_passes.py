"""Each loop pass keeps a kernel's meaning: with the others, without them, and left out."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import ksc
from compiling import GRADIENT, staged, statements
from ksc.backends.interpreter.machine import interpret
from ksc.driver.pipelines import PASSES
from ksc.loops.ir import For, If, Load
from ksc.loops.pipeline import LOOP_PASSES
from ksc.loops.printer import print_procedures
from ksc.opt.pipeline import parse, passes_of

KERNELS = (Path(__file__).parent / "kernels.ks").read_text(encoding="utf-8")
NAMES = [
    "by_columns",
    "clamped",
    "normalised",
    "pairs",
    "triangles",
    "padded",
    "aligned",
    "decayed",
    "layered",
    "flattened",
    "flattened_by_columns",
    "nearby",
    "overwritten",
    "planar",
]
CORE = "inline,fix(carried-shapes,fix(hoist,contract,fuse),simplify)"
OPTIONAL = [step.name for step in LOOP_PASSES if not step.always]
MATRIX = np.random.default_rng(0).uniform(-0.9, 0.9, (6, 9))


@cache
def acting_passes(name, passes="default", dtype="float64"):
    """The passes that change a kernel's gradient, which is checked after each of them."""
    options = {"vector_bytes": 32, "eager": True, "passes": passes, "dtype": dtype}
    compiler, function = staged(KERNELS, name, GRADIENT, **options)
    leaves, acted = [MATRIX.astype(dtype)], set()
    (expected,) = interpret(compiler.table, function, leaves, dtype=dtype)
    tolerance = (1e-4 if dtype == "float32" else 1e-11) * np.abs(expected).max(initial=1)

    def check(step, before, run):
        if (after := run()) is not before:
            acted.add(step)
            (found,) = compiler.run_loops(after, leaves)
            np.testing.assert_allclose(found, expected, 0, tolerance, False, f"after {step}")
        return after

    compiler.loop_watcher = check
    compiler.procedures(function)
    return acted


def test_each_pass_acts_on_some_kernel_and_can_be_left_out_or_run_alone():
    assert "block-sums" in acting_passes("normalised", dtype="float32")
    for step in OPTIONAL:
        # Products would take the triangles, which some passes are for when they are small.
        most = ",".join([CORE, *(each for each in OPTIONAL if each != "products" or each == step)])
        name = next(name for name in NAMES if step in acting_passes(name, most))
        others = [other for other in OPTIONAL if other != step]
        assert step not in acting_passes(name, ",".join([CORE, *others]))
        assert acting_passes(name, f"{CORE},{step}").isdisjoint(others)


@pytest.mark.parametrize(("old", "new"), [("steady", "carried-shapes"), ("peel", "base-cases")])
def test_a_pass_keeps_the_name_that_it_was_released_with(old, new):
    assert list(passes_of(parse(old))) == [PASSES[new]]


COLUMNS = """(def means (Vec Float) (a : Tensor 2 Float)
  (let ((n m) (size a))
    (build m (lam (j : Integer) (sumbuild n (lam (i : Integer) (index (tuple i j) a)))))))"""


def test_a_walk_down_columns_is_interchanged_if_the_array_is_large():
    def inner_strides(block):
        nests = [s for s in block if isinstance(s, For) and not s.is_innermost]
        inner = [s for nest in nests for s in nest.inside if isinstance(s, For)]
        loads = [(s, loop) for loop in inner for s in loop.inside if isinstance(s, Load)]
        return {load.index.stride(loop.index).constant for load, loop in loads}

    (choice,) = statements(COLUMNS, "means", kind=If, passes=f"{CORE},bounds,interchange")
    assert (inner_strides(choice.then), inner_strides(choice.otherwise)) == ({1}, {None})

    means = ksc.loads(COLUMNS, threads=2).means
    for shape in (3, 5), (0, 70), (700, 131):
        a = np.random.default_rng(0).uniform(size=shape)
        assert means(a) == pytest.approx(a.sum(0), rel=1e-13)


def test_a_sum_that_both_arms_of_a_branch_index_gets_a_buffer():
    text = """
      (def f Float ((v : Vec Float) (n : Integer))
        (let (s (sumbuild n (lam (i : Integer) (deltaVec (size v) i (index i v)))))
          (if (gt n 3) (sin (index 1 s)) (sum (exp s)))))
      (def in_a_loop Float (v : Vec Float) (sumbuild (size v) (lam (n : Integer) (f v n))))"""
    for name in "f", "in_a_loop":
        compiler, function = staged(text, name)
        assert "onehot" not in print_procedures(compiler.procedures(function))


def test_a_sum_that_is_made_once_gets_a_buffer_if_any_path_indexes_it():
    text = """
      (def f Float ((v : Vec Float) (n : Integer))
        (let (s (sumbuild n (lam (i : Integer) (deltaVec (size v) i (index i v)))))
          (sumbuild n (lam (i : Integer) (if (gt (index i v) 0.0) (index (div i 2) s) 0.0)))))"""
    compiler, function = staged(text, "f")
    assert "onehot" not in print_procedures(compiler.procedures(function))


@pytest.mark.parametrize("base", ["(sin v)", "v"])
def test_a_recursion_on_slices_adds_its_gradient_into_buffers(base):
    text = f"""
      (def g (Vec Float) (v : Vec Float)
        (let ((n (size v)) (half (div n 2)))
          (if (lte n 1) {base}
              (sin (concat (g (slice v half (sub n half))) (g (slice v 0 half)))))))
      (def f Float (v : Vec Float) (sum (g v)))
      (def h Float (v : Vec Float)
        (let ((n (size v)) (half (div n 2)))
          (if (eq n 1) (sum {base}) (hypot (h (slice v 0 half)) (h (slice v half (sub n half)))))))
    """
    for name in "fh":
        compiler, function = staged(text, name, GRADIENT)
        assert "onehot" not in print_procedures(compiler.procedures(function))
