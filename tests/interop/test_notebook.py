"""The cell magic, and the colouring of source text."""

import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from pygments.token import Token

import ksc
from ksc.cli import main

ROOT = Path(__file__).parents[2]
CUBE = "(def cube Float (x : Float) (mul x (mul x x)))"


@pytest.fixture(scope="module")
def lexer():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return EntryPoint("ks", project["entry-points"]["pygments.lexers"]["ks"], "").load()()


@pytest.fixture
def shell(tmp_path, monkeypatch):
    shells = pytest.importorskip("IPython.core.interactiveshell")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it
    shell = shells.InteractiveShell()
    shell.run_line_magic("load_ext", "ksc.interop.ipython")
    return shell


def test_a_cell_defines_its_functions_or_a_module(shell):
    assert shell.run_cell(f"%%ks --backend interpreter\n{CUBE}").success
    assert ksc.grad(shell.user_ns["cube"])(2.0) == 12
    assert shell.run_cell(f"%%ks m --dtype 'float32' --backend interpreter\n{CUBE}").success
    assert shell.user_ns["m"].cube(1e20) == float("inf")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%%ks\n(def f Float (x : Float)\n  y)", ":3:3: "),
        (f"%%ks --dtype half\n{CUBE}", "invalid choice"),
        (f"%%ks 1st\n{CUBE}", "cannot be the name"),
    ],
)
def test_a_faulty_cell_gets_a_message_without_a_traceback(shell, capsys, cell, message):
    assert not shell.run_cell(cell).success
    shown = "".join(capsys.readouterr())
    assert message in shown
    assert "Traceback" not in shown


def test_tokens(lexer):
    text = (
        r"""(def [rev f] Float (x' : Vec) #| a #| b |# |# (if true (define -1 .5e3) "\"x")) ; c"""
    )
    found = {word: kind for kind, word in lexer.get_tokens(text)}
    expected = {
        "def": Token.Keyword.Declaration,
        "rev": Token.Name.Decorator,
        "Float": Token.Keyword.Type,
        "x'": Token.Name.Variable,
        " b ": Token.Comment.Multiline,
        "if": Token.Keyword,
        "true": Token.Keyword.Constant,
        "define": Token.Name.Function,
        "-1": Token.Number.Integer,
        ".5e3": Token.Number.Float,
        '\\"': Token.String.Escape,
        "; c": Token.Comment.Single,
    }
    assert {word: found[word] for word in expected} == expected


def test_the_projects_programs_have_no_stray_character(lexer):
    paths = [*ROOT.glob("prelude/*.ks"), *ROOT.glob("tests/programs/*.ks")]
    tokens = [token for path in paths for token in lexer.get_tokens(path.read_text("utf-8"))]
    assert tokens
    assert [word for kind, word in tokens if kind is Token.Error] == []


def test_diff_is_coloured_on_a_terminal_only(tmp_path, monkeypatch, capsys):
    def diff():
        assert main(["diff", str(tmp_path / "cube.ks")]) == 0
        return capsys.readouterr().out

    (tmp_path / "cube.ks").write_text(CUBE)
    monkeypatch.delenv("NO_COLOR", raising=False)
    plain = diff()
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "\x1b[" not in plain
    assert "\x1b[34mdef\x1b[" in diff()
    monkeypatch.setenv("NO_COLOR", "1")
    assert diff() == plain
