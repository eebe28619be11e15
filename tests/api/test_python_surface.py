"""Python functions loaded, pickled and checked, from wherever they were defined."""

import copy
import functools
import os
import pickle
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import ksc
from ksc.testing import arguments, check_gradient, find_nan

Vector = np.ndarray[tuple[int], np.dtype[np.float64]]
WEIGHTS = np.array([1.0, 2.0])

quick = functools.partial(ksc.jit, backend="interpreter")


class Spring(NamedTuple):
    stiffness: float
    rest: Vector


def energy(spring: Spring, x: Vector):
    return spring.stiffness * ((x - spring.rest) ** 2).sum()


def python(script, folder, *words):
    path = os.pathsep.join(map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    done = subprocess.run(
        [sys.executable, script, *words],
        cwd=folder,
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": path},
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_module_has_the_functions_that_its_file_defines(tmp_path):
    package = tmp_path / "loaded_package"
    package.mkdir()
    (package / "__init__.py").write_text("")
    (package / "helpers.py").write_text("def twice(x):\n    return 2 * x\n")
    text = (
        "import ksc\nfrom .helpers import twice\n"
        "def f(x):\n    return twice(x) * x\n"
        "@ksc.jit\ndef g(x):\n    return x + 1\n"
        "df = ksc.grad(f)\n"
        "if __name__ == '__main__':\n    raise SystemExit\n"
    )
    (path := package / "model.py").write_text(text)
    before = list(sys.path)
    m = ksc.load(path, backend="interpreter")
    assert isinstance(m, ksc.Module) and dir(m) == ["df", "f", "g"] and sys.path == before
    assert (m.f(3.0), m["g"](3), m.df(3.0)) == (18, 4, 12)
    assert quick(lambda x: m.f(m.g(x)))(2.0) == 18
    with pytest.raises(AttributeError, match="no function 'twice'"):
        m.twice  # noqa: B018
    path.write_text(text.replace("twice(x) * x", "twice(x) + x"))
    assert (ksc.load(path, backend="interpreter").f(3.0), m.f(4)) == (9, 32)
    with pytest.raises(ksc.ArgumentError, match="loaded alone"):
        ksc.load(path, "other.ks")


SENDER = """\
import pickle
import numpy as np
import ksc

TABLE = np.array([1.0, 2.0])
UNUSED = open(__file__)

def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)

def make(scale):
    def loss(w, n=2, *, shift=0.5):
        return scale * sum([power(e, n) for e in w * TABLE]) + shift
    return loss

pair = (lambda x: x + 1), (lambda x: x + 2)
jit = lambda f: ksc.jit(f, backend="interpreter")
module = ksc.load("shapes.py", backend="interpreter")
made = ksc.value_and_grad(jit(make(3.0))), jit(pair[1]), module
with open("made.pickle", "wb") as file:
    pickle.dump(made, file)
"""
SHAPES = """\
from dataclasses import dataclass

@dataclass
class Square:
    side: float

    def area(self):
        return self.side**2

def area(x):
    return Square(x).area()
"""


def test_a_pickle_needs_neither_the_script_nor_its_process(tmp_path):
    (tmp_path / "sender.py").write_text(SENDER)
    (tmp_path / "shapes.py").write_text(SHAPES)
    python("sender.py", tmp_path)
    (tmp_path / "sender.py").write_text("\n" + SENDER.replace("x * power", "x + power"))
    (tmp_path / "shapes.py").unlink()
    made = pickle.loads((tmp_path / "made.pickle").read_bytes())
    for both, second, module in made, pickle.loads(pickle.dumps(made)):
        value, gradient = both(np.ones(2))
        assert (value, list(gradient), second(1)) == (15.5, [6, 24], 3)
        assert ksc.grad(module.area)(3.0) == 6


METHODS = """\
import dataclasses, cloudpickle, ksc

@dataclasses.dataclass
class Line:
    slope: float

    def at(self, x):
        return self.slope * x

slope = ksc.grad(ksc.jit(lambda line: line.at(3.0), backend="interpreter"))
print(cloudpickle.dumps((slope, Line(2.0))).hex())
"""


def test_cloudpickle_sends_a_script_s_classes_too(tmp_path):
    pytest.importorskip("cloudpickle")
    (tmp_path / "methods.py").write_text(METHODS)
    slope, line = pickle.loads(bytes.fromhex(python("methods.py", tmp_path)))
    assert slope(line) == type(line)(3.0)


def test_a_pickle_holds_the_globals_of_its_moment_and_keeps_classes(monkeypatch):
    slope = ksc.grad(quick(lambda s: energy(s, WEIGHTS)))
    stored, copied = pickle.dumps(slope), copy.deepcopy(slope)
    monkeypatch.setitem(globals(), "WEIGHTS", np.zeros(2))
    gradient = pickle.loads(stored)(Spring(1.0, np.zeros(2)))
    assert type(gradient) is Spring and gradient.stiffness == 5
    assert copied(Spring(1.0, np.zeros(2))).stiffness == 0


def test_a_function_without_source_says_so():
    function = quick(eval("lambda x: x"))
    with pytest.raises(ksc.CompileError, match="no source"):
        function(1.0)
    with pytest.raises(ksc.ArgumentError, match="source is missing"):
        pickle.dumps(function)


def test_a_notebook_s_function_compiles_and_pickles():
    shell = pytest.importorskip("IPython").InteractiveShell()
    for power in 2, 3:
        shell.run_cell(f"%xmode Plain\ndef f(x):\n    return x**{power}\n").raise_error()
        slope = ksc.grad(quick(shell.user_ns["f"]))
        assert slope(1.0) == pickle.loads(pickle.dumps(slope))(1.0) == power


def test_check_gradient():
    check_gradient(energy, examples=10, order=2)
    check_gradient(lambda x: (x * WEIGHTS).sum() ** 2, like=(WEIGHTS,), examples=10)
    check_gradient(ksc.grad(energy, "x"), at=(Spring(2.0, WEIGHTS), -WEIGHTS))
    with pytest.raises(ksc.ArgumentError, match="`x` has no annotation"):
        check_gradient(lambda x: x)
    with pytest.raises(ksc.ArgumentError, match="no argument has a float"):
        check_gradient(lambda x: x * 1.0, like=(2,))
    check_gradient(functools.wraps(energy)(lambda *args: energy(*args)), wrt="x", examples=10)
    large = np.ones(600_000)
    with pytest.raises(ksc.CompileError, match="600,000 numbers.*\n.*\n.*\nPass it as an argument"):
        check_gradient(lambda x: x * large.sum(), like=(1.0,))


def test_a_failed_check_gives_python_that_fails_again():
    sine = ksc.custom_vjp(lambda x: np.sin(x), lambda x, d: d * np.sin(x))

    def wrong(p):
        return sine(p["x"]).sum()

    with pytest.raises(AssertionError, match="differs from finite differences") as caught:
        check_gradient(wrong, like=({"x": WEIGHTS},))
    again = str(caught.value).partition("To see it again: ")[2]
    with pytest.raises(AssertionError, match="differs from finite differences"):
        eval(again, globals() | {"wrong": wrong})


@given(arguments(energy))
@settings(deadline=None, max_examples=5, database=None)
def test_drawn_arguments_are_python_s(args):
    assert type(args[0]) is Spring
    assert_allclose(quick(energy)(*args), energy(*args))


def test_find_nan():
    def length(x):
        return np.log(x - 2).sum()

    assert find_nan(length, WEIGHTS + 2) is None
    assert "return np.log(x - 2).sum()" in find_nan(length, WEIGHTS)
