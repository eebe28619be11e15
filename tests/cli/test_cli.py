"""The command line."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ksc

MODEL = """\
; Größe, in a comment
(def größe Float (x : Float) (mul x x))
(def loss Float ((w : Vec Float) (k : Float) (n : Integer))
\t(mul k (sumbuild n (lam (i : Integer) (größe (index i w))))))
(def greet String (name : String) (if (eq name "é") "héllo" name))
(def main Integer () (print "größe " (größe 3.0) "\\n"))
(gdef fwd [größe Float])"""


@pytest.fixture(autouse=True)
def model(command):
    Path("m.ks").write_text(MODEL, encoding="utf-8")


def test_run_prints_mains_output_and_any_other_result_as_json(command):
    assert command("run", "m.ks") == "größe 9\n"
    assert command("run", "m.ks", "größe", "-1e1") == "100.0\n"
    assert command("run", "m.ks", "größe", "-Infinity") == "Infinity\n"
    assert command("run", "m.ks", "--backend", "interpreter", "greet", '"é"') == '"héllo"\n'


def test_grad_takes_json_and_npy_files(command):
    np.save("w.npy", np.array([1, 2], ">f4"))
    Path("k k.json").write_bytes("\ufeff\r\n3\r\n".encode())
    assert json.loads(command("grad", "m.ks", "loss", "@w.npy", "@k k.json", "2")) == {
        "value": 15.0,
        "grad": {"w": [6.0, 12.0], "k": 5.0, "n": None},
    }
    printed = command("grad", "m.ks", "loss", "--wrt", "k", "[1, 2]", "3", "2")
    assert json.loads(printed)["grad"] == {"k": 5.0}


@pytest.mark.parametrize(
    "saved",
    [MODEL.replace("\n", "\r\n"), MODEL.replace("\n", "\r"), "\ufeff" + MODEL + "\n\n"],
    ids=["CRLF", "CR", "BOM"],
)
def test_source_works_however_it_was_saved(command, saved):
    name = 'my "mödel" $(x) %s.ks'
    Path(name).write_bytes(saved.encode())
    assert command("run", name) == "größe 9\n"
    assert f"{name}:4:" in command("run", name, "loss", "[]", "1", "1", status=1)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le", "utf-32"])
def test_another_encoding_is_named_as_the_cause(command, encoding):
    Path("m.ks").write_text(MODEL, encoding=encoding)
    assert "not UTF-8" in command("run", "m.ks", status=1)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["run", "absent.ks"], 1, "cannot read absent.ks"),
        (["run", "."], 1, "cannot read ."),
        (["run", "m.ks", "los"], 1, "did you mean 'loss'"),
        (["run", "m.ks", "größe", "[1,"], 1, "argument 1:1:4: not JSON"),
        (["run", "m.ks", "größe", "[" * 100_000], 1, "nested too deeply"),
        (["run", "m.ks", "größe", '{"x": 1}'], 1, "parameter 'x'"),
        (["run", "m.ks", "größe", "@absent.json"], 1, "cannot read absent.json"),
        (["run", "m.ks", "größe", "@latin.json"], 1, "not UTF-8"),
        (["run", "m.ks", "größe", "@pickled.npy"], 1, "allow_pickle"),
        (["run", "m.ks", "größe", "latin.json"], 1, "to read the file, write @latin.json"),
        (["run", "m.ks", "größe", "absent.CSV"], 1, "write @absent.CSV"),
        (["check", "m.ks", "größe", "--at", "m.ks"], 1, "write @m.ks"),
        (["run", "m.ks", "[D größe]", "2"], 1, "call [fwd f] or [rev f]"),
        (["explain", "m.ks", "[D größe]"], 1, "a linear map is not data"),
        (["build", "m.ks", "[D größe]", "--emit", "cpp"], 1, "a linear map is not data"),
        (["grad", "m.ks", "greet", '""'], 1, "Float result"),
        (["grad", "m.ks", "größe", "1", "--wrt", "y"], 1, "no parameter 'y'"),
        (["diff", "m.ks", "-o", "m.ks/out.kso"], 1, "cannot write m.ks/out.kso"),
        ([], 2, "usage"),
        (["run", "m.ks", "--fast"], 2, "--fast"),
        (["build", "m.ks"], 2, "--emit"),
        (["--generate-cpp"], 2, "--ks-output-file"),
    ],
)
def test_faults_get_a_message_and_a_status(command, words, status, message):
    Path("latin.json").write_text('"é"', encoding="latin-1")
    np.save("pickled.npy", np.array([None]))
    assert message in command(*words, status=status)


@pytest.mark.parametrize("mode", ["rev", "fwd", "sufrev", "suffwdpass", "sufrevpass"])
def test_diff_writes_a_program_that_loads(command, mode):
    command("diff", "m.ks", "größe", "--mode", mode, "-o", "new/folder/d.kso")
    assert f"(def [{mode} [größe Float]]" in Path("new/folder/d.kso").read_text(encoding="utf-8")
    m = ksc.load("new/folder/d.kso", backend="interpreter")
    assert m["[fwd größe]" if mode == "fwd" else "[rev größe]"](3.0, 1.0) == 6.0


def test_build_writes_each_stage(command):
    assert "(edef [" in command("build", "m.ks", "--emit", "edefs")
    assert "dup" in command("build", "m.ks", "größe", "--emit", "suf")
    assert "for " in command("build", "m.ks", "loss", "--emit", "loops")
    command("build", "m.ks", "--emit", "kso", "-o", "m.kso")
    assert "[fwd [größe Float]]" in Path("m.kso").read_text(encoding="utf-8")
    assert command("run", "m.kso", "--backend", "interpreter") == "größe 9\n"


def test_a_failed_command_leaves_the_output_as_it_was(command):
    Path("out.kso").write_text("before")
    command("diff", "m.ks", "absent", "-o", "out.kso", status=1)
    flags = ["--ks-output-file", "out.kso", "--cpp-output-file", "m.ks/out.cpp", "--all-defs"]
    command("--generate-cpp", "--ks-source-file", "m.ks", *flags, status=1)
    assert Path("out.kso").read_text() == "before"
    assert sorted(path.name for path in Path().iterdir()) == ["m.ks", "out.kso"]


def test_python_dash_m_reports_without_a_traceback(tmp_path):
    (tmp_path / "bad.ks").write_text("(def f Float (x : Float) y)")
    words = [sys.executable, "-m", "ksc", "run", tmp_path / "bad.ks"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith(f"{tmp_path / 'bad.ks'}:1:26: ")


def test_diff_in_some_parameters(command):
    def derived(*words):
        command("diff", "m.ks", *words, "-o", "d.kso")
        return ksc.load("d.kso", backend="interpreter")

    assert derived("loss", "--wrt", "w").loss_rev_w([1, 2], 3, 2, 0.5).tolist() == [3, 6]
    dk, dw = derived("--wrt", "k, w").loss_rev_k_w([1, 2], 3, 2, 1.0)
    assert (dk, dw.tolist()) == (5, [6, 12])
    forward = derived("loss", "--wrt", "k,w", "--mode", "fwd").loss_fwd_k_w
    assert forward([1, 2], 3, 2, d_k=1.0, d_w=[0, 1]) == 17.0
    assert "Rename it" in command("diff", "d.kso", "--wrt", "k,w", "--mode", "fwd", status=1)
    assert "are (w, k, n)" in command("diff", "m.ks", "loss", "--wrt", "x", status=1)
    assert "no function" in command("diff", "m.ks", "--wrt", "", status=1)
    assert "--wrt needs" in command("diff", "m.ks", "--wrt", "w", "--mode", "suffwdpass", status=2)
