"""Programs as C++, as shared libraries and as extension modules, used without ksc."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from ksc.backends.toolchain import platform
from ksc.cli import main

MODEL = r"""
; Half the squared error of a linear model. \
(def loss Float ((w : Vec Float) (x : Vec (Vec Float)) (y : Vec Float))
  (let (r (sub (mul x w) y)) (mul 0.5 (dot r r))))
(def stairs (Vec (Vec Integer)) ((first : Integer) (rise : Integer))
  (build 2 (lam (i : Integer) (constVec (add first (mul i rise)) i))))
(def free (Tuple Float Bool) ((int : Vec (Tuple Float Integer)) (lambda : String))
  (tuple (sum (map (lam (p : Tuple Float Integer) (mul p)) int)) (eq lambda "é")))
(def tree-sum Float ((x : Float) (depth : Integer))
  (if (eq depth 0) x (add (tree-sum x (sub depth 1)) (tree-sum (twice x) (sub depth 1)))))
(edef twice Float Float)
(def trues Integer (v : Vec Bool) (sumbuild (size v) (lam (i : Integer) (if (index i v) 1 0))))
(def greeting String () "hello")
"""
TWICE = """#include "knossos.h"
#include "math.h"
namespace ks { Float twice$af(allocator*, Float x) { return ::ldexp(x, 1); } }"""
USE = r"""
#include <stdio.h>
#include "model.h"

int main(void) {
    double w[] = {1, 2}, x[] = {1, 0, 1, 1, 0, 1}, y[] = {0, 0, 1}, value;
    model_floats1 weights = {w, {2}}, targets = {y, {3}}, gradient;
    model_floats2 rows = {x, {3, 2}};
    if (model_loss_grad(weights, rows, targets, &value, &gradient)) return 1;
    printf("%g [%g %g] of %d\n", value, gradient.data[0], gradient.data[1], (int)gradient.shape[0]);
    model_free(gradient.data);
    if (model_loss_grad(weights, rows, targets, NULL, NULL)) return 1;

    targets.shape[0] = 2;
    if (model_loss(weights, rows, targets, &value)) puts(model_error());
    targets.shape[0] = -1;
    if (model_loss(weights, rows, targets, &value)) puts(model_error());
    weights.data = NULL;
    if (model_loss(weights, rows, targets, &value)) puts(model_error());

    model_ints2 steps;
    if (model_stairs(3, 0, &steps)) return 1;
    printf("%d by %d, ends in %d\n", (int)steps.shape[0], (int)steps.shape[1], (int)steps.data[5]);
    model_free(steps.data);
    if (model_stairs(3, 1, &steps)) puts(model_error());

    int64_t counts[] = {10, 100};
    bool same;
    model_floats1 prices = {w, {2}};
    if (model_free_2(prices, (model_ints1){counts, {2}}, "é", &value, &same)) return 1;
    printf("%g %d\n", value, same);
    if (model_free_2(prices, (model_ints1){counts, {1}}, "", &value, &same)) puts(model_error());

    if (model_tree_sum(1, 3, &value)) return 1;
    printf("%g\n", value);
}
"""
EXPECTED = [
    "5.5 [4 4] of 2",
    "model.ks:4:",
    "parameter 'y' has a negative size",
    "parameter 'w' has null data",
    "2 by 3, ends in 1",
    "the result is ragged",
    "210 1",
    "parameter 'int_1' differs in size",
    "27",
]
C = ["gcc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.ks").write_text(MODEL, encoding="utf-8")
    Path("twice.h").write_text(TWICE)
    Path("use.c").write_text(USE, encoding="utf-8")


def build(words):
    try:
        return main(["build", *words.split()])
    except SystemExit as exit:
        return exit.code


def output(*command):
    return subprocess.check_output(command, encoding="utf-8")


def assert_runs(program):
    lines = output(program).splitlines()
    assert [line[: len(start)] for line, start in zip(lines, EXPECTED, strict=True)] == EXPECTED


def test_c_calls_exported_cpp_and_two_exports_share_a_program():
    assert build("model.ks --cpp twice.h --wrt w --emit cpp -o out/model.cpp") == 0
    assert build("model.ks stairs --dtype float32 --emit cpp -o out/other.cpp") == 0
    Path("twice.h").unlink()
    header = Path("out/model.h").read_text(encoding="utf-8")
    assert "// Half the squared error of a linear model.\n// loss(w: (Vec Float), " in header
    assert "greeting" not in header
    compiler, *flags = Path("out/model.cpp").read_text("utf-8").splitlines()[1].split()[1:-2]
    output(*C, "-Iout", "-c", "use.c")
    output(compiler, *flags, "-O0", "out/model.cpp", "out/other.cpp", "use.o", "-o", "use")
    assert_runs("./use")


def test_c_calls_an_exported_library_that_suits_any_cpu(monkeypatch):
    monkeypatch.setenv("KSC_CXXFLAGS", "-Og")
    assert build("model.ks --cpp twice.h --wrt w --threads 2 --emit lib") == 0
    output(*C, "use.c", "-L.", "-lmodel", "-Wl,-rpath,$ORIGIN", "-o", "use")
    assert_runs("./use")
    code = output("objdump", "-d", "libmodel.so")
    functions = code.split("\n\n")
    wide = [text.partition("\n")[0] for text in functions if "%ymm" in text or "%zmm" in text]
    assert "model_loss_grad" in code
    assert all(re.search("model__ks[a-z_]*(32|64)", name) for name in wide)
    assert ("%ymm" in code and "%zmm" in code) == platform.IS_X86


def test_a_module_needs_neither_ksc_nor_a_compiler():
    words = "loss stairs free trues --wrt w,y --dtype float32 --cpu native --emit module -o fast"
    assert build(f"model.ks {words}") == 0
    script = """
import inspect, pickle, sys
sys.modules["ksc"] = sys.modules["cffi"] = None
import fast, numpy as np

value, dw, dy = fast.loss_grad([1, 2], y=[0, 0, 1], x=np.array([[1, 1, 0], [0, 1, 1]]).T)
print(value, dw, dy, dw.dtype, fast.stairs(2, 0).tolist())
print(inspect.signature(fast.free_2), fast.free_2(([1, 2], [10, 100]), "é"))
print(pickle.loads(pickle.dumps(fast.loss)) is fast.loss, fast.loss.__doc__[:16])
print(fast.trues(np.arange(100, dtype="u1").view(bool)))
for call in (
    lambda: fast.stairs(1.5, 0),
    lambda: fast.loss([1], [[1], [1, 2]], [1]),
    lambda: fast.loss([1], [np.ma.array([1], mask=True)], [1]),
    lambda: fast.free_2(([1], [2**63]), ""),
    lambda: fast.free_2(([1], [2]), "\\0"),
    lambda: fast.stairs(-1, 0),
):
    try:
        call()
    except (TypeError, RuntimeError) as error:
        print(type(error).__name__, str(error).partition("but ")[2] or str(error)[:11])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], env={}, encoding="utf-8")
    assert printed.splitlines() == [
        "5.5 [4. 4.] [-1. -3. -1.] float32 [[0, 0], [1, 1]]",
        "(int, lambda_) (210.0, True)",
        "True Half the squared",
        "99",
        "TypeError it is the float 1.5, not an Integer",
        "TypeError x[1] has 2 elements, not 1",
        "TypeError x[0] has masked elements",
        "TypeError int[1][0] does not fit in 64 bits",
        "TypeError it holds a null character",
        "RuntimeError model.ks:6:",
    ]


@pytest.mark.skipif(output("uname", "-m") != "x86_64\n", reason="it names an x86 CPU")
def test_a_named_cpu_gets_wider_vectors(capsys):
    assert build("model.ks loss --emit cpp --cpu x86-64-v3") == 0
    source = capsys.readouterr().out
    assert "-march=x86-64-v3" in source.splitlines()[1]
    assert "#define KS_VECTOR_BYTES 32\n" in source


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("greeting --emit cpp", 1, "cannot be exported: its result holds a String"),
        ("stairs --grad --emit cpp", 1, "there is no gradient"),
        ("tree-sum --emit lib", 1, "twice$af"),
        ("loss --emit lib --cpu abacus", 1, "abacus"),
        ("loss --emit kso --grad", 2, "need --emit cpp, lib or module"),
        ("loss --emit module -o my-model", 2, "could not import"),
        ("stairs --emit cpp -o model.h", 2, "-o names the C++ file"),
        ("stairs --emit cpp -o ks.cpp", 2, "the runtime's"),
        ("stairs --emit cpp --cpp twice.h -o twice.cpp", 2, "twice.h is an input"),
    ],
)
def test_what_cannot_be_exported_gets_a_message_and_no_file(capsys, words, status, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert build(f"model.ks {words}") == status
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
