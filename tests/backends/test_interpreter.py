"""What only the interpreter does. The language itself is tested by test_programs."""

import numpy as np
import pytest

import ksc
from ksc.backends.interpreter import machine as interpreter
from ksc.lang.errors import CompileError, ExecutionError
from loading import load, run

COUNT = """
(def count Integer (n : Integer) (if (eq n 0) 0 (add 1 (count (sub n 1)))))
(def spin Integer (n : Integer) (if (eq n 0) 0 (spin (sub n 1))))
"""


def test_recursion_is_not_limited_by_python():
    assert run(load(COUNT), "count", 3000) == (3000,)


def test_only_calls_that_are_not_last_count_as_depth(monkeypatch):
    monkeypatch.setattr(interpreter, "MAX_DEPTH", 50)
    table = load(COUNT)
    assert run(table, "spin", 200) == (0,)
    with pytest.raises(ExecutionError, match="test.ks:2:56: recursion is too deep"):
        run(table, "count", 200)


def test_a_budget_stops_an_endless_program():
    with pytest.raises(interpreter.OutOfSteps):
        run(load(COUNT), "spin", -1, max_steps=500)


def test_the_observer_sees_each_primitive_at_the_programs_call():
    seen = []
    table = load("(def f Float (x : Float)\n  (sqrt\n    (ceil x)))")
    run(
        table,
        "f",
        -4.5,
        observe=lambda f, xs, ys, at: seen.append((f.name.base.name, *xs, at.line)),
    )
    assert seen == [("neg", -4.5, 3), ("floor", 4.5, 3), ("neg", 4.0, 3), ("sqrt", -4.0, 2)]


def test_float32_rounds_every_step():
    table = load("(def f Float (x : Float) (sub (add x 1.0) 1.0))")
    assert run(table, "f", 1e-9, dtype="float32") == (0.0,)
    assert run(table, "f", 1e-9) == (pytest.approx(1e-9),)


def test_float32_sums_are_rounded_once():
    table = load("""
      (def sums (Tuple Float (Vec Float) (Vec (Vec Float))) ((n : Integer) (v : Vec Float))
        (let (ragged (Vec_init v (concat v v)))
          (sumbuild n (lam (i : Integer) (tuple (index 0 v) v ragged)))))
      (def product (Tensor 2 Float) (a : Tensor 2 Float)
        ($contract 1 1 a false false a false false))""")
    tenth = np.float32(0.1)
    scalar, vector, ragged = run(table, "sums", 1024, np.array([tenth]), dtype="float32")
    assert [scalar, *vector, *ragged[0], *ragged[1]] == [1024 * tenth] * 5
    (square,) = run(table, "product", np.full((1, 1024), tenth), dtype="float32")
    assert square == 1024 * (tenth * tenth)
    assert vector.dtype == ragged[1].dtype == square.dtype == np.float32


def test_an_edef_runs_its_python():
    table = load("""(edef gamma Float Float (python "math:gamma"))
                    (edef lost Float Float (python "math:no_such_function"))
                    (edef bare Float Float)""")
    assert run(table, "gamma", 5.0) == (24.0,)
    with pytest.raises(ExecutionError, match="1:7: math:gamma failed"):
        run(table, "gamma", 0.0)
    with pytest.raises(CompileError, match="cannot find 'math:no_such_function'"):
        run(table, "lost", 1.0)
    with pytest.raises(CompileError, match="no implementation of the edef"):
        run(table, "bare", 1.0)


def test_boxes_add_up_and_check_what_they_hold():
    table = load("""
      (def f (Tuple Float (Vec Float)) (v : Vec Float)
        ($unbox ($plus ($plus ($box 1.0 v) ($dummy $Bog)) ($box 2.0 v)) 0.0 v))
      (def empty Float () ($unbox ($dummy $Bog) 7.0))
      (def wrong Integer () ($unbox ($box 1.0) 0))""")
    total, doubled = run(table, "f", np.array([1.0, 2.0]))
    assert (total, doubled.tolist(), run(table, "empty")) == (3.0, [2.0, 4.0], (7.0,))
    with pytest.raises(ExecutionError, match="saved by another function"):
        run(table, "wrong")


def test_stacked_rows_must_have_the_declared_extents():
    table = load("(def f (Tensor 2 Float) (v : Vec Float) ($loop (i 2) ((stack 3)) v))")
    assert run(table, "f", np.ones(3))[0].shape == (2, 3)
    with pytest.raises(ExecutionError, match="sizes 3 and 2 differ"):
        run(table, "f", np.ones(2))


def test_a_tensor_too_large_for_memory_is_refused_at_once():
    table = load("(def f (Vec Float) (n : Integer) (constVec n 0.0))")
    with pytest.raises(ExecutionError, match="out of memory"):
        run(table, "f", 2**62)


def test_an_empty_vector_of_matrices_keeps_no_sizes_to_disagree_with():
    text = """
    (def g Float ((fuel : Integer) (c : Float) (v : Vec (Tensor 2 Float)))
      (if (lte fuel 0) c (let (unused (g (sub fuel 1) c v)) c)))
    (def f Float ((k : Integer) (y : Float))
      (g 3 y (build k (lam (j : Integer) (constVec (tuple 5 2) y)))))"""
    module = ksc.loads(text, backend="interpreter", passes="skip")
    assert module["[rev f]"]((0, 2.0), 1.0) == ((), 1.0)
