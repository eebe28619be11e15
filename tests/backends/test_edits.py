"""An edit rebuilds what depends on it, and nothing else."""

import numpy as np
import pytest

import ksc
from ksc.api.files import run_file
from ksc.driver.compiler import Compiler
from ksc.driver.dependencies import part_for
from ksc.lang.errors import Source

PROGRAM = """
(def helper Float (x : Float) (mul x 2.0))
(def other Float (x : Float) (mul x 3.0))
(def [rev other] Float ((x : Float) (d : Float)) (mul d 3.5))
(def [rev helper] Float ((x : Float) (d : Float)) (mul d 2.5))
(def [rev [sin Float]] Float ((x : Float) (d : Float)) (mul d 4.5))
(def named Float (x : Float) (mul x 5.0))
(def it's Float (x : Float) (mul x 6.0))
(def ruled Float (x : Float) (mul x 7.0))
(rule "r" (x : Float) (cos x) (ruled x))
(def f Float ((v : Vec Float) (i : Integer))
  (let (text "[named Float]") (helper (index i v))))
"""


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("3.0", "\n\n9.0", False),
        ("3.5", "9.0", False),
        ("(let", "; a comment\n (let", False),
        *((number, "9.0", True) for number in ("2.0", "2.5", "4.5", "5.0", "6.0", "7.0")),
        ("2.0", "2", True),
        ("(index i v)", "(index i) v", True),
    ],
)
def test_what_a_function_depends_on(old, new, matters):
    def key(text):
        return part_for("[f (Tuple (Vec Float) Integer)]", [Source("p", text)], "sin".__eq__).key

    assert (key(PROGRAM) != key(PROGRAM.replace(old, new))) == matters


def test_a_function_that_moved_is_not_compiled_and_its_messages_move(monkeypatch):
    assert ksc.loads(PROGRAM).f(np.ones(1), 0) == 2.0
    assert ksc.loads(PROGRAM.replace("2.0", "8.0")).f(np.ones(1), 0) == 8.0
    monkeypatch.setattr(Compiler, "stage", None)
    with pytest.raises(ksc.ExecutionError, match="^<string>:14:39: index 1 is out of range"):
        ksc.loads(PROGRAM.replace("3.0", "\n\n9.0")).f(np.ones(1), 1)


def test_so_it_is_in_python(tmp_path, monkeypatch):
    def load(above):
        (tmp_path / "m.py").write_text(f"{above}def f(v, i):\n    return 2.25 * v[i]\n")
        return ksc.jit(run_file(str(tmp_path / "m.py")).f)

    assert load("")(np.ones(1), 0) == 2.25
    monkeypatch.setattr(Compiler, "stage", None)
    with pytest.raises(IndexError, match=r"m\.py:4:"):
        load("def g():\n    pass\n")(np.ones(1), 1)
