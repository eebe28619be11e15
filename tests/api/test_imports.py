"""Programs of several files."""

import json
import pickle
from pathlib import Path

import pytest

import ksc

FILES = {
    "lib/base.ks": "(def scale Float (x : Float) (mul 2.0 x))",
    "lib/left.ks": '(import "base.ks") (def left Float (x : Float) (scale x))',
    "lib/right.ks": '( ; a comment\nimport #| and another |# "../lib/base.ks")\n'
    "(def right Float (v : Vec Float) (scale (index 1 v)))",
    "main.ks": '; (import "absent.ks")\n(import "lib/left.ks")\n'
    "(def f Float ((x : Float) (v : Vec Float)) (mul (left x) (right v)))\n"
    '(import "lib/right.ks")',
    "more.ks": "(def g Float (x : Float) (left x)) (def h.ks Float () 7.0)",
}
QUICK = "--backend", "interpreter"


@pytest.fixture(autouse=True)
def files(command):
    Path("lib").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)


def load(*paths):
    return ksc.load(*paths, backend="interpreter")


def test_each_file_is_read_once_and_found_from_its_importer(monkeypatch):
    Path("lib/link.ks").symlink_to("../main.ks")
    for paths in ["main.ks"], ["lib/link.ks", "./lib/base.ks", "main.ks"]:
        assert dir(load(*paths)) == ["f", "left", "right", "scale"]
    monkeypatch.chdir("lib")
    assert load("../main.ks").f(1.0, [0, 3]) == 12.0
    assert ksc.loads('(import "left.ks")', backend="interpreter").left(1.0) == 2.0


def test_an_edit_is_seen_and_a_pickle_needs_no_file():
    stored = pickle.dumps(ksc.load("main.ks").left)
    assert ksc.load("main.ks").left(1.0) == 2.0
    Path("lib/base.ks").write_text(FILES["lib/base.ks"].replace("2.0", "3.0"))
    assert ksc.load("main.ks").left(1.0) == 3.0
    Path("lib/base.ks").unlink()
    assert pickle.loads(stored)(1.0) == 2.0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('\n(import "no.ks")', "lib/base.ks:2:9: cannot read lib/no.ks: No such file"),
        ('(import ".")', "lib/base.ks:1:9: cannot read lib: Is a directory"),
        ('(import "\\0")', "lib/base.ks:1:9: this is not the name of a file"),
        ('(import "left.ks")', "1:9: .* cycle: lib/left.ks -> lib/base.ks -> lib/left.ks"),
        ("(import base)", r'lib/base.ks:1:1: expected \(import "FILE"\)'),
        ('(forall (T) (import "left.ks"))', "an `import` cannot stand inside"),
        ("(def scale Float (x : Float) 1)", "lib/base.ks:1:30: `scale` is declared"),
        ('(import "left.ks"', "lib/base.ks:1:1: this `\\(` is never closed"),
        (
            FILES["lib/base.ks"] + "(def left Float (x : Float) x)",
            r"(?s)lib/left.ks:1:25: .* defined twice.* is at lib/base.ks:1:47",
        ),
    ],
)
def test_faults_are_located(text, message):
    Path("lib/base.ks").write_text(text)
    with pytest.raises(ksc.CompileError, match=message):
        load("main.ks")


def test_a_run_time_error_names_the_imported_file():
    with pytest.raises(ksc.ExecutionError, match=r"lib/right\.ks:3:"):
        load("main.ks").f(1.0, [])


def test_several_files_on_the_command_line(command):
    assert command("run", *QUICK, "more.ks", "--threads", "1", "main.ks", "g", "2") == "4.0\n"
    assert command("run", "more.ks", "main.ks", "h.ks", *QUICK) == "7.0\n"
    printed = command("grad", "main.ks", "more.ks", "g", "2", *QUICK)
    assert json.loads(printed)["grad"] == {"x": 2.0}
    assert "[g Float]" in command("explain", "main.ks", "more.ks", "g")
    assert "a FILE must exist" in command("run", "main.ks", "absent.ks", "g", status=1)


def test_check_takes_the_files_that_are_named(command):
    printed = command("check", "more.ks", "./lib/left.ks", "--examples=2", "--backend=interpreter")
    assert [line.split()[0] for line in printed.splitlines()[1:]] == ["g", "h.ks", "left"]


def test_what_is_written_stands_alone_and_spares_the_imports(command):
    assert "is an input" in command(
        "build", "main.ks", "left", "--emit", "cpp", "-o", "lib/base.ks", status=2
    )
    command("diff", "main.ks", "more.ks", "-o", "all.kso")
    Path("lib/base.ks").unlink()
    assert load("all.kso")["[rev g]"](1.0, 1.0) == 2.0
