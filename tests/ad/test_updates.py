"""Updates are in place at every order, and the tape holds what was overwritten and needed.

The loop IR's interpreter counts the elements that are touched and allocated, so nothing is timed.
"""

from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from compiling import GRADIENT, staged
from ksc import ExecutionError
from ksc.loops.interpreter import arrays, machine, memory

PROGRAM = Path(__file__).with_name("updates.ks").read_text(encoding="utf-8")
BENCHMARKS = (Path(__file__).parents[2] / "benchmarks/programs/in_place.ks").read_text("utf-8")
KINDS = """running prefix_sums scattered windows swapped rows ragged_cells replaced_rows divided
until ragged_swaps best_so_far""".split()  # noqa: SIM905

DERIVATIVES = """
(def value Float ((x : Vec Float) (at : Vec Integer)) ({0} x at))
(def gradient (Vec Float) ((x : Vec Float) (at : Vec Integer))
  (get$1$2 ([rev {0}] (tuple x at) 1.0)))
(def tangent Float ((x : Vec Float) (at : Vec Integer))
  ([fwd {0}] (tuple x at) (tuple (stop_gradient x) ($zero_tangent at))))
(def slope Float ((x : Vec Float) (at : Vec Integer)) (dot (gradient x at) (stop_gradient x)))
"""


@pytest.fixture
def counts(monkeypatch):
    """A deferred sum takes constant time in C++. What it takes the interpreter is left out."""
    found, cell, volume = Counter(), memory.Memory.cell, arrays.volume

    def uncounted(method):
        def run(*args):
            before, result = found["touched"], method(*args)
            found["touched"] = before + 1
            return result

        return run

    def allocated(extents):
        found["allocated"] += volume(extents)
        return volume(extents)

    monkeypatch.setattr(memory.Memory, "cell", lambda *args: found.update(touched=1) or cell(*args))
    monkeypatch.setattr(machine, "volume", allocated)
    for name in ("onehot", "zeros_like", "_sum_of_arrays"):
        monkeypatch.setattr(arrays.Runtime, name, uncounted(getattr(arrays.Runtime, name)))
    return found


@cache
def compiled(text, name, *transforms):
    compiler, function = staged(text, name, *transforms)
    return compiler, compiler.procedures(function)


def run(counts, text, name, args, *transforms):
    compiler, procedures = compiled(text, name, *transforms)
    counts.clear()
    return compiler.run_loops(procedures, args), Counter(counts)


def copies(compiler):
    return [text for _, text in compiler.optimiser.facts.remarks if text.startswith("copies")]


@pytest.mark.parametrize("kind", KINDS)
def test_every_order_takes_linear_time(kind, counts):
    text, rng = PROGRAM + DERIVATIVES.format(kind), np.random.default_rng(0)
    small, large = ((rng.standard_normal(n), rng.integers(n, size=n)) for n in (12, 36))
    results, bound = [], 5.5 if kind == "windows" else 3.7  # whose steps are a few less than n
    for name, *transforms in (["value"], ["gradient"], ["tangent", GRADIENT], ["slope", GRADIENT]):
        (_, few), (result, many) = (run(counts, text, name, x, *transforms) for x in (small, large))
        if (kind, name) != ("replaced_rows", "slope"):  # the limit that docs/updates.md states
            assert many["touched"] < bound * few["touched"], f"{name} copies at each step"
        results.append(result[0])
    np.testing.assert_allclose(results[2], results[3], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", ["lu", "lu_pivoted", "lu_doolittle"])
def test_the_tape_of_a_factorisation_is_a_few_matrices(name, counts):
    a = np.random.default_rng(0).standard_normal((18, 18))
    _, found = run(counts, BENCHMARKS, name, (a,), GRADIENT)
    assert found["allocated"] < 6 * a.size, "its reads are 12 times as many as its elements"


def test_a_linear_sweep_and_a_table_keep_no_tape(counts):
    u, x = np.ones((8, 8)), np.arange(9.0)
    assert run(counts, BENCHMARKS, "gauss_seidel", (u, u, 9), GRADIENT)[1]["allocated"] == u.size
    assert (
        run(counts, BENCHMARKS, "edit_distance", (x, x, 1.0), GRADIENT)[1]["allocated"]
        < 2 * 100 + 20
    )


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("(update 0 1.0 x)", "copies `x`: it is an argument"),
        ("(let (v (sin x)) (add (update 0 1.0 v) v))", "its old value is still needed at m.ks:1"),
        ("(let (v (sin x)) (map (lam (e : Float) (sum (update 0 e v))) x))", "from outside a loop"),
        ("(update 0 1.0 (index (imax x) (Vec_init (sin x) (cos x))))", "a row of another array"),
    ],
)
def test_each_copy_is_explained(body, reason):
    compiler, _ = compiled(f"(def f (Vec Float) (x : Vec Float) {body})", "f")
    [remark] = copies(compiler)
    assert reason in remark


def test_a_read_of_what_was_just_written_checks_its_index(counts):
    text = "(def f Float ((x : Vec Float) (i : Integer)) (index i (update i 1.0 x)))"
    assert run(counts, text, "f", (np.zeros(2), 1))[0] == (1.0,)
    with pytest.raises(ExecutionError, match="index 5 is out of range for size 2"):
        run(counts, text, "f", (np.zeros(2), 5))


def test_an_array_that_has_just_been_made_is_not_copied():
    body = "(let ((v (sin x)) (w (update 0 1.0 v))) (update 1 (index 0 v) w))"
    assert copies(compiled(f"(def f (Vec Float) (x : Vec Float) {body})", "f")[0]) == []
