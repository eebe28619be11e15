"""Knossos's programs and build scripts: its prelude, its flags and its C++ names."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import ksc

PRELUDE = Path(__file__).parent / "knossos/prelude.ks"
PROGRAM = """
(def image (Vec Float) ((m : Tensor 2 Float) (v : Vec Float)) (sub (mul m v) 1.0))
(def score Float ((m : Tensor 2 Float) (v : Vec Float))
  (if (or (not (lt 0 (size v))) (lt (index 0 v) 0.0))
      (pi)
      (add (lgamma (max (image m v))) (mul 2.0 (erf (index 0 v))))))
(gdef fwd [score (Tuple (Tensor 2 Float) (Vec Float))])
(def kinks Float (v : Vec Float) (add (abs (index 0 v)) (max v)))
(def linear (Vec Float) ((m : Tensor 2 Float) (v : Vec Float)) (mul m v))
"""
SCALE = """
(edef scale (Vec Float) (Tuple Float (Vec Float)))
(edef unused Float Float)
(def calls_unused Float (x : Float) (unused x))
(def int Float () 1.0)
(def total Float (v : Vec Float) (sum (scale 2.0 v)))
(gdef rev [total (Vec Float)])
(def [rev scale] (Tuple Float (Vec Float)) ((s : Tuple Float (Vec Float)) (d : Vec Float))
  (let ((k v) s) (tuple (ts_dot v d) (scale k d))))
"""
SCALE_H = """
namespace ks {
tensor<1, Float> scale$afT1f(allocator* alloc, Float k, tensor<1, Float> v) {
    auto result = tensor<1, Float>::create(alloc, v.size());
    for (int i = 0; i < v.size(); ++i) result[i] = k * v[i];
    return result;
}
}
"""


def after_prelude(text):
    return ksc.loads(PRELUDE.read_text() + text, backend="interpreter")


@pytest.fixture(scope="module")
def m():
    return after_prelude(PROGRAM)


def test_the_preludes_edefs_mean_our_functions_and_derivatives(m):
    a, v = np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([1.0, 0.5])
    slope = special.digamma(4) * a[1] + [4 / np.sqrt(np.pi) / np.e, 0]
    assert m.score(a, v) == pytest.approx(np.log(6) + 2 * special.erf(1))
    assert ksc.grad(m.score, "v")(a, v) == pytest.approx(slope)
    assert m["[fwd score]"]((a, v), (0 * a, v)) == pytest.approx(slope @ v)
    curvature = special.polygamma(1, 4) * 16
    assert ksc.hessian(m.score, "v")(a, v)[1, 1] == pytest.approx(curvature)


def test_the_preludes_rules_are_honoured(m):
    assert ksc.grad(m.kinks)([0.0, 0.0]).tolist() == [0.0, 0.0]  # -1 + 1, and no share of the tie
    ours = ksc.loads(PROGRAM, backend="interpreter")
    assert ksc.grad(ours.kinks)([0.0, 0.0]).tolist() == [0.5, 0.5]


def test_a_wrong_signature_matters_only_when_its_rule_is_needed(m):
    assert m["[shape linear]"](np.ones((3, 2)), np.ones(2)) == 3
    with pytest.raises(ksc.CompileError, match=r"`\[fwd or\]` takes"):
        after_prelude("(def f (Tuple) () ([fwd or] (tuple true true) (tuple (tuple) (tuple))))")
    wrong = after_prelude("""
        (edef e Float Float)
        (def [fwd e] Bool ((x : Float) (dx : Float)) true)
        (def f Float (x : Float) (e x))""")
    with pytest.raises(ksc.CompileError, match=r"must have the type \(Float, Float\) -> Float"):
        ksc.jvp(wrong.f, [1.0], [1.0])


def test_a_shape_needs_no_values_and_follows_an_edefs_rule():
    m = ksc.loads(
        """
        (edef opaque Float Float)
        (edef rows (Tuple Float (Vec (Tensor 2 Float))) Integer)
        (def [shape rows] (Tuple (Tuple) (Vec (Tuple Integer Integer))) (n : Integer)
          (tuple (tuple) (build n (lam (i : Integer) (tuple i 7)))))
        (def f (Tuple (Vec Float) (Vec (Tensor 2 Float))) (n : Integer)
          (tuple (constVec n (opaque 1.0)) (get$2$2 (rows (add n 1)))))""",
        backend="interpreter",
    )
    assert m["[shape f]"](1) == (1, [(0, 7), (1, 7)])


def test_rules_are_applied_and_rewriting_ends_although_they_loop(command):
    Path("rules.ks").write_text("""
        (edef absent Float Float)
        (def same Float (x : Float) x)
        (rule "known" (x : Float) (absent x) (mul 3.0 (same x)))
        (rule "swap" ((a : Float) (b : Float)) (mul a b) (mul b a))
        (rule "grow" (x : Float) (same x) (same (same x)))
        (def f Float (x : Float) (absent x))""")
    command("build", "rules.ks", "f", "--emit", "kso", "-o", "rules.kso")
    assert ksc.load("rules.kso", backend="interpreter").f(2.0) == 6.0


def test_flags_compile_and_run_after_the_prelude(command):
    Path("scale.ks").write_text(SCALE)
    Path("main.ks").write_text("(def main Integer () (print ([rev total] (Vec_init 1.0 2.0) 3.0)))")
    Path("scale.h").write_text('#include "knossos.h"\n' + SCALE_H)
    flags = """--ks-source-file scale.ks --ks-source-file main.ks --ks-output-file obj/a.kso
        --cpp-include prelude.h --cpp-include scale.h --cpp-output-file obj/a.cpp --all-defs
        --c++ g++ --exe-output-file bin/a"""
    printed = command("--compile-and-run", "--ks-source-file", str(PRELUDE), *flags.split())
    assert printed == "[6, 6]\n"
    assert subprocess.check_output(["bin/a"]) == b"[6, 6]"
    assert ksc.load("obj/a.kso", cpp=["scale.h"]).total([1, 2]) == 6.0


def test_generated_cpp_is_called_by_knossos_names(command):
    Path("scale.ks").write_text(SCALE)
    Path("scale.h").write_text(SCALE_H)
    flags = """--generate-cpp --ks-source-file scale.ks --ks-output-file a.kso --cpp-include scale.h
        --cpp-output-file a.cpp --remove-unused --used"""
    command(*flags.split(), "[rev [total (Vec Float)]]")
    assert "calls_unused" not in Path("a.kso").read_text()
    Path("use.cpp").write_text("""
        #include "a.cpp"
        int main() {
            ks::allocator alloc;
            auto d = ks::rev$total$aT1f(&alloc, ks::tensor<1, ks::Float>::create(&alloc, 3), 5.0);
            printf("%ld %g", d.size(), d[2]);
        }""")
    subprocess.run(["g++", "-std=c++17", "-w", "use.cpp"], check=True)
    assert subprocess.check_output(["./a.out"]) == b"3 10"
