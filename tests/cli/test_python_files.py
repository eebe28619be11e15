"""The commands on .py files. CPython gives the values, and closed forms the gradients."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ksc

MODEL = """\
from __future__ import annotations
from dataclasses import dataclass
from typing import Literal
import numpy as np
import ksc
from scales import SCALE

print("loading")
Vector = np.ndarray[tuple[int], np.dtype[np.float64]]
Matrix = np.ndarray[tuple[int, int], np.dtype[np.float64]]
TABLE = np.array([[1.0, 2.0], [3.0, -np.inf]])

@dataclass
class Line:
    slope: float
    shift: float

def loss(w: Vector, n: int = 2):
    u = w.copy()
    for _ in range(n):
        u[1:] += u[:-1]
    return SCALE * (u * u).sum() + TABLE[1, 0]

def misfit(line: Line, x: Vector):
    return ((line.slope * x + line.shift) ** 2).sum()

def sum(v: np.ndarray[tuple[Literal[2]], np.dtype[np.float64]]):
    return v.sum() * v[0]

def along(x: Matrix, axis: int):
    return (x * x).sum(axis)

def plain(p, x):
    return (p["w"] * x).sum() + p["b"]

def step(u, k):
    u[1:] += k * u[:-1]

def shown(x):
    return {"line": Line(x.sum(), 1.0), "z": 1j * x[0], "n": np.int32(2), "shape": x.shape}

def scratch(u):
    u *= 2
    return u.sum()

def positive(x):
    return [e for e in x if e > 0]

def _cube(x):
    return x**3

cube = ksc.custom_vjp(_cube, lambda x, d: 2 * x * x * d)

def wrong(p):
    return cube(p["x"][0])

def refused(x):
    try:
        return x[3]
    finally:
        pass

LONG = np.r_[np.arange(300) / 7, np.inf], np.arange(-150, 151) * 2**40, np.arange(301) % 3 > 0

def row(k: int):
    return LONG[0][k], LONG[1][k], LONG[2][k]

def root(x):
    return np.sqrt(x[1] - 5.0)
"""
QUICK = "--backend", "interpreter"
ROW = 4 / 7, -146 * 2**40, True
W = np.array([1.0, 2.0, 3.0])


@pytest.fixture(autouse=True)
def model(command, monkeypatch):
    Path("model.py").write_text(MODEL)
    Path("scales.py").write_text("SCALE = 0.5\n")
    monkeypatch.delitem(sys.modules, "scales", raising=False)


def printed(command, *words):
    return json.loads(command(*words, *QUICK))


def line_of(text):
    return f"model.py:{1 + MODEL[: MODEL.index(text)].count(chr(10))}:"


def test_run_and_grad(command):
    # Two steps make (1, 4, 8) of (1, 2, 3).
    assert printed(command, "run", "model.py", "loss", "[1, 2, 3]") == 43.5
    assert printed(command, "grad", "model.py", "loss", "[1, 2, 3]", "2") == {
        "value": 43.5,
        "grad": {"w": [17, 20, 8], "n": None},
    }
    found = printed(command, "grad", "model.py", "misfit", '{"slope": 2, "shift": 1}', "[1]")
    assert found["grad"] == {"line": {"slope": 6, "shift": 6}, "x": [12]}
    assert printed(command, "run", "model.py", "shown", "[2.0]") == {
        "line": {"slope": 2, "shift": 1},
        "z": {"real": 0, "imag": 2},
        "n": 2,
        "shape": [1],
    }


def test_whole_numbers_are_floats_where_a_gradient_is_wanted(command):
    Path("x.csv").write_text("x\n3\n4\n")
    np.save("x.npy", [3, 4])
    words = "grad", "model.py", "plain", '{"w": [1, 2], "b": 0}'
    slopes = {"p": {"w": [3, 4], "b": 1}, "x": [1, 2]}
    assert printed(command, *words, "@x.csv")["grad"] == slopes
    assert printed(command, *words, "@x.npy")["grad"] == slopes | {"x": None}
    assert printed(command, *words, "[3, 4]", "--wrt", "x")["grad"] == {"x": [1, 2]}


def test_what_diff_writes_loads_again(command):
    command("diff", "model.py", "loss", "misfit", "sum", "row", "-o", "all.kso")
    m = ksc.load("all.kso", backend="interpreter")
    assert m.loss(W, 2) == 43.5
    assert_allclose(m["[rev loss]"]((W, 2), 1.0)[0], [17, 20, 8])
    assert_allclose(ksc.hessian(m.loss)(W, 0), np.eye(3))
    assert ksc.grad(m.misfit)((2.0, 1.0), [1.0]) == (6, 6)
    assert (m.row(4), m.row(300)[0]) == (ROW, np.inf)
    assert m.sum([2.0, 3.0]) == 10
    with pytest.raises(ksc.ExecutionError, match=r"compiled for v.shape\[0\] = 2, not 3"):
        m.sum(W)


def test_with_no_function_all_that_are_annotated_are_taken(command, capfd):
    text = "def main(): input()\ndef let(x: float): return x * x\ndef f(x): return x\n"
    Path("few.py").write_text(text)
    assert ksc.cli.main(["diff", "few.py"]) == 0
    program, notes = capfd.readouterr()
    assert notes == "left out f: `x` has no annotation\n"
    assert program == command("diff", "few.py", "let")
    assert "not Python" in command("diff", "few.py", "-o", "few.py", status=2)
    assert Path("few.py").read_text() == text


def test_a_program_asserts_what_it_was_compiled_for(command):
    command("build", "model.py", "along", "--emit", "kso", "-o", "a.kso", "--like", "[[1, 2]]", "1")
    along = ksc.load("a.kso", backend="interpreter").along
    assert_allclose(along([W], 1), [14])
    with pytest.raises(ksc.ExecutionError, match="compiled for axis = 1"):
        along([W], 0)
    with pytest.raises(ksc.ExecutionError, match=r"compiled for x.shape\[0\] = 1, not 2"):
        along([W, W], 1)


def test_a_function_that_returns_nothing_gives_what_it_writes(command, capfd):
    command("diff", "model.py", "step", "-o", "step.kso", "--like", "[1, 2]", "0.5")
    assert_allclose(ksc.load("step.kso", backend="interpreter").step(W, 2.0), [1, 4, 7])
    ksc.cli.main(["diff", "model.py", "scratch", "--like", "[1, 2]"])
    assert "scratch writes to a copy of `u`" in capfd.readouterr().err


def test_check_takes_annotations_or_examples(command):
    quickly = "--examples=10", "--backend=interpreter"
    table = command("check", "model.py", "loss", "misfit", "sum", *quickly)
    assert [row.split()[-1] for row in table.splitlines()[1:]] == ["ok"] * 3
    assert "ok" in command(
        "check", "model.py", "along", "--examples", "10", "--like", "[[1, 2]]", "1"
    )


def test_check_blames_a_python_rule_and_says_how_to_see_it_again(command, capfd):
    assert ksc.cli.main(["check", "model.py", "wrong", "--like", '{"x": [1, 2], "s": "a"}']) == 1
    report = capfd.readouterr().out
    assert report.startswith("wrong: the ") and "[rev" not in report
    assert f"rule is the reverse derivative of _cube, at {line_of('cube = ')}" in report
    again = shlex.split(report.partition("To see it again: ksc ")[2].splitlines()[0])
    assert ksc.cli.main(again) == 1
    assert "differs from finite differences" in capfd.readouterr().out


def test_explain_and_find_nan_speak_of_python(command, capfd):
    text = command("explain", "model.py", "loss")
    assert text.startswith("loss\n") and "its gradient in w" in text and "$" not in text
    assert f"{line_of('u[1:] += u')}9  u[1:] += u[:-1]" in text
    ksc.cli.main(["run", "model.py", "root", "[1.0, 2.0]", "--find-nan", *QUICK])
    assert line_of("np.sqrt") in capfd.readouterr().err


def test_exports(command, monkeypatch):
    monkeypatch.setenv("KSC_CXXFLAGS", "-O0")
    command(
        "build", "model.py", "loss", "misfit", "row", "--grad", "--emit", "module", "-o", "out/fast"
    )
    script = "from fast import *; print(loss_grad([1, 2, 3], 2), misfit((2, 1), [1]), row(4))"
    done = subprocess.run([sys.executable, "-c", script], cwd="out", capture_output=True, text=True)
    assert done.stdout == f"(43.5, array([17., 20.,  8.])) 9.0 {ROW}\n", done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run model.py los", "no function 'los': did you mean 'loss'?"),
        ("run model.py SCALE", "no function 'SCALE'"),
        ("run model.py loss", "loss: it takes (w, n): missing a required argument: 'w'"),
        ("run model.py loss [[1]]", "`w` must be an array of rank 1, but has the shape (1, 1)"),
        ("run model.py loss [1] 0.5", "`n` has a number that is no int64"),
        ('run model.py misfit {"a":1} [1]', "`line` must have the members (slope, shift)"),
        ("run model.py loss @no.csv", "cannot read no.csv"),
        ("run model.py loss [1] --dtype float32", "pass it arrays of float32"),
        ("run model.py refused [1]", line_of("try:")),
        ("run model.py root [1] --backend interpreter", line_of("np.sqrt")),
        ("grad model.py loss [1] --wrt v", "'v' is not among the arguments, (w)"),
        ("grad model.py along [[1]] 0", "a gradient needs a real result"),
        ("diff model.py plain", "plain: `p` has no annotation\nGive example arguments"),
        ("diff model.py along", "`axis` must be known at compile time"),
        ("diff model.py positive --like [1]", "the data decides the structure"),
        ("check scales.py", "no function whose annotations say what it takes"),
        ("run absent.py", "cannot read absent.py"),
    ],
)
def test_bad_input(command, words, cause):
    assert cause in command(*words.split(), status=1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"x = 1\ndef f(:\n", "bad.py:2:7: invalid syntax"),
        (b"\nimport nowhere\n", "bad.py:2:1: loading the file raised ModuleNotFoundError"),
        (b"import sys\nsys.exit(3)\n", "bad.py:2:1: loading the file raised SystemExit"),
        (b"x = '\xe9'\n", "bad.py is not UTF-8 text"),
        (b"x = 1\0\n", "bad.py"),
    ],
)
def test_a_file_that_does_not_load(command, text, cause):
    Path("bad.py").write_bytes(text)
    assert command("run", "bad.py", status=1).startswith(cause)
