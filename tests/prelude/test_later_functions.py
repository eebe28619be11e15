"""The elementwise functions, and programs that had a name before the prelude gained it."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ksc

PAGE = (Path(__file__).parents[2] / "docs/prelude.md").read_text(encoding="utf-8")
SECTION = PAGE.partition("## Elementwise")[2].partition("\n## ")[0]


def interpreted(text):
    return ksc.loads(text, backend="interpreter")


def test_an_elementwise_function_is_its_namesake_on_each_element():
    calls = []
    for names, operands in re.findall(r"^\| `(.+?)` \| `(.+?)`", SECTION, re.M):
        if "Integer" not in operands and names != "to_integer":
            kinds = re.findall(r"\(.+?\)|\w+", operands)
            words = " ".join("ab"[k] if kind[0] == "(" else "x" for k, kind in enumerate(kinds))
            calls += [f"({name} {words})" for name in names.split("` `")]
    assert len(calls) > 55
    m = interpreted(
        "".join(
            f"(def f (Vec {t}) ((a : {t}) (b : {t}) (x : Float)) (Vec_init {' '.join(calls)}))"
            for t in ("Float", "(Vec (Tensor 2 Float))")
        )
    )
    a, b = np.random.default_rng(0).uniform(0, 2, (2, 2, 1, 2))
    wanted = [m.f(p, q, 0.7) for p, q in zip(a.ravel(), b.ravel(), strict=True)]
    assert_array_equal(np.reshape(m.f(a, b, 0.7), (len(calls), -1)).T, wanted)


def test_unequal_sizes_are_an_error_at_the_call():
    m = interpreted("(def f Float ((u : Vec Float) (v : Vec Float))\n  (sum (add u v)))")
    for function in m.f, ksc.grad(m.f):
        with pytest.raises(ksc.ExecutionError, match=r"<string>:2:8: .*sizes 1 and 2 differ"):
            function([1.0], [1.0, 2.0])


def test_logaddexp_has_two_derivatives_at_infinities():
    f = interpreted("(def f Float ((x : Float) (y : Float)) (logaddexp x y))").f
    inf, hessian = np.inf, ksc.hessian(f, (0, 1), blocks=True)
    for x, y, share in (
        (inf, 0, 1),
        (-inf, 0, 0),
        (-inf, inf, 0),
        (inf, inf, 0.5),
        (-inf, -inf, 0.5),
    ):
        curvature = share * (1 - share)
        assert ksc.grad(f, (0, 1))(x, y) == (share, 1 - share)
        assert ksc.jvp(f, (x, y), (1.0, 0.0))[1] == share
        assert hessian(x, y) == ((curvature, -curvature), (-curvature, curvature))


VEC = "(Vec Float)"
# Each has an f whose value and slope at 2.5 are these.
OWN = {
    "the same type": ("(def round Float (x : Float) (mul x x)) {f} (round x))", 6.25, 5),
    "another type": ("(def range Float (x : Float) (mul x x)) {f} (range x))", 6.25, 5),
    "another arity": (
        "(def reshape Float () 2.0) (def filter Float ((x : Float) (y : Float)) (mul x y))"
        "{f} (filter (reshape) x))",
        5,
        2,
    ),
    "a schema": (
        "(forall (T) (def log T (v : Vec T) (index 0 v))) {f} (log (Vec_init x)))",
        2.5,
        1,
    ),
    "its own rules": (
        f"(def add {VEC} ((u : {VEC}) (v : {VEC})) u)"
        f"(def [rev add] (Tuple {VEC} {VEC}) ((p : Tuple {VEC} {VEC}) (d : {VEC})) (tuple d d))"
        "{f} (sum (add (Vec_init x) (Vec_init x))))",
        2.5,
        2,
    ),
    "no rules of the prelude's": (
        "(def logaddexp Float ((x : Float) (y : Float)) (mul x y)) {f} (logaddexp x 2.0))",
        5,
        2,
    ),
    "an edef": (
        '(edef round Float Float (python "numpy:ceil"))'
        "(def [rev round] Float ((x : Float) (d : Float)) d) {f} (round x))",
        3,
        1,
    ),
    "an elementwise edef": (
        f'(edef abs {VEC} {VEC} (python "numpy:negative"))'
        f"(def [rev abs] {VEC} ((v : {VEC}) (d : {VEC})) (ts_neg d))"
        "{f} (sum (abs (Vec_init x))))",
        -2.5,
        -1,
    ),
    "an untyped name": (
        "(def through Float ((x : Float) (d : Float)) d) (assoc rev floor through)"
        "(gdef fwd sin) {f} (floor x))",
        2,
        1,
    ),
    "variables": (
        "(def g Float ((range : Float) (import : Float)) (let (update (mul range import)) update))"
        "{f} (g x x))",
        6.25,
        5,
    ),
    "update and import": (
        f"(def update {VEC} ((i : Integer) (x : Float) (v : {VEC})) (mul x v))"
        "(def import Float (x : Float) x) {f} (import (sum (update 0 x (Vec_init x)))))",
        6.25,
        5,
    ),
    "beside the prelude's": (
        "(def round Float (x : Float) x) {f} (add (round x) (sum (round (Vec_init x)))))",
        4.5,
        1,
    ),
}


@pytest.mark.parametrize("case", OWN)
def test_a_program_keeps_its_own(case, command):
    text, *wanted = OWN[case]
    Path("m.ks").write_text(text.replace("{f}", "(def f Float (x : Float)"))
    command("build", "m.ks", "--emit", "kso", "-o", "all.kso")
    command("diff", "m.ks", "f", "-o", "f.kso")
    for name in "m.ks", "all.kso", "f.kso":
        m = ksc.load(name, backend="interpreter")
        assert [m.f(2.5), m["[rev f]"](2.5, 1.0)] == wanted, name


def test_an_edef_keeps_its_cpp(tmp_path):
    header = tmp_path / "round.h"
    header.write_text("namespace ks { Float round$af(allocator*, Float x) { return x + 1; } }")
    text = "(edef round Float Float) (def f Float (x : Float) (round x))"
    assert ksc.loads(text, cpp=[header]).f(2.5) == 3.5
