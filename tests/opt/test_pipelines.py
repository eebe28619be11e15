"""Pipelines, and the commands that show what they do."""

import re
from pathlib import Path

import pytest

import ksc
from ksc.driver.pipelines import PASSES
from ksc.lang.ir import Block, Body
from ksc.opt import pipeline
from ksc.opt.optimiser import Optimiser, Run
from ksc.opt.pipeline import Choice, Fix, Pass, Refusal, Sequence
from loading import load

MODEL = """\
(def softmax_sum Float (v : Vec Float)
  (let ((e (map (lam (x : Float) (exp x)) v))
        (total (sum e)))
    (sumbuild (size v) (lam (i : Integer) (sin (div (index i e) total))))))
(def iterate Float ((x : Float) (v : Vec Float))
  (fold (lam (s : Tuple Float Float) (sin (mul (get$1$2 s) (get$2$2 s)))) x v))
(def product (Tensor 2 Float) ((a : Tensor 2 Float) (b : Tensor 2 Float))
  (matmul a b))
(def count Integer (v : Vec Float) (size v))
(edef opaque Float Float)
(def calls Float (x : Float) (opaque x))
"""


@pytest.fixture
def command(command):
    Path("m.ks").write_text(MODEL)
    return command


@pytest.fixture
def explain(command):
    """The report on a function, and that on its gradient."""

    def explain(*words):
        text = command("explain", "m.ks", *words, "--threads", "2")
        return text.partition("\nits gradient")[::2]

    return explain


def at(report, line):
    """What a report says of the loops on a line."""
    return "".join(re.findall(rf"^  m\.ks:{line}:\d+\n((?:    .*\n?)+)", report, re.MULTILINE))


# Composition


def trace(compose):
    """Runs a pipeline of passes that log their names. Each changes a body a number of times."""
    log = []

    def step(name, changes=1, refuses=False):
        def run(body, job, argument):
            log.append(name)
            if log.count(name) <= changes:
                return Body((), Block((), ()))
            return Refusal(name) if refuses else body

        return Pass(name, run)

    passes = compose(step)
    job = Run(Optimiser(load(""), passes), passes, None, final=True)
    result = pipeline.run(passes, Body((), Block((), ())), job)
    return "".join(log), result.reason if isinstance(result, Refusal) else None


def test_a_sequence_stops_at_a_refusal():
    assert trace(lambda p: Sequence((p("a"), p("b", 0, True), p("c")))) == ("ab", "b")


def test_a_choice_takes_the_first_that_does_not_refuse():
    assert trace(lambda p: Choice((p("a", 0, True), p("b"), p("c")))) == ("ab", None)
    assert trace(lambda p: Choice((p("a", 0, True), p("b", 0, True)))) == ("ab", "b")


def test_a_fixed_point_runs_until_nothing_changes():
    assert trace(lambda p: Fix(Sequence((p("a", 1), p("b", 2))))) == ("ababab", None)
    assert trace(lambda p: Fix(p("a", 2, True))) == ("aaa", None)
    assert trace(lambda p: Fix(p("a", 0, True))) == ("a", "a")
    assert trace(lambda p: Fix(p("a", 10**9)))[1] is None


@pytest.mark.parametrize(
    "text", ["skip", "inline,fix(hoist,fuse|skip)", "(inline,fuse)|default,replace:my-class"]
)
def test_a_pipeline_prints_as_it_is_written(text):
    assert str(pipeline.parse(text.replace(",", " , "))) == text


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("fuze", "no pass `fuze`; did you mean `fuse`"),
        ("inline,", "a pass is missing"),
        ("fix(fuse", "not closed"),
        ("fix", "needs passes in brackets"),
        ("fuse)", "unexpected \\)"),
        ("fuse hoist", "unexpected hoist"),
        ("replace", "write replace:CLASS"),
        ("fuse:3", "takes no argument"),
    ],
)
def test_a_faulty_pipeline_fails_when_the_program_loads(text, fault):
    with pytest.raises(ksc.CompileError, match=fault):
        ksc.loads(MODEL, passes=text, backend="interpreter")


@pytest.mark.parametrize("passes", ["", *(name for name in PASSES if name != "replace")])
def test_each_pass_alone_keeps_values_and_gradients(passes):
    def run(passes):
        module = ksc.loads(MODEL, passes=passes, backend="interpreter")
        value, gradient = ksc.value_and_grad(module.softmax_sum)([0.5, 1.0, 2.0])
        return [module.softmax_sum([0.5, 1.0, 2.0]), value, *gradient]

    assert run(f"inline,{passes or 'skip'}") == pytest.approx(run("default"))
    assert run(passes) == pytest.approx(run("default"))


def test_the_default_as_it_is_printed_is_the_default(command):
    listed = dict(re.findall(r"^(\w+) += (.+)$", command("passes"), re.MULTILINE))
    spelt_out = listed["default"].replace("loops", listed["loops"])
    assert "fix(" in spelt_out

    def loops(passes):
        return command("build", "m.ks", "softmax_sum", "--emit", "loops", "--passes", passes)

    assert loops(spelt_out) == loops("default") != loops("inline")


# Explanations


def test_explain_says_what_was_fused_and_why_not(explain):
    function, _ = explain("softmax_sum")
    assert "fused into the loop at m.ks:3:" in at(function, 2)
    assert "not fused with the loop at m.ks:" in at(function, 4)
    assert "fused" not in explain("softmax_sum", "--passes", "inline")[0]


def test_explain_says_what_a_gradient_stores_and_recomputes(explain):
    function, gradient = explain("iterate")
    assert "stored" not in function
    assert gradient.startswith(" in x, v\n")
    assert "at each step: its state" in at(gradient, 6)
    assert re.search("recomputed .*`mul`", at(gradient, 6))


def test_explain_says_what_was_vectorised_and_threaded_and_why_not(explain):
    for report in explain("softmax_sum"):
        assert re.search(r": vectorised: \d+ lanes.*; threaded", at(report, 4))
    for report in explain("iterate"):
        for denied in "not vectorised", "not threaded":
            assert f"{denied}: each step needs the result of the one before" in at(report, 6)


def test_explain_says_which_lowering_a_matrix_product_got(explain):
    assert all("sent to BLAS" in at(report, 8) for report in explain("product", "--wrt", "b"))
    for report in explain("product", "--passes", "loops"):
        assert "a matrix product" in at(report, 8) and "sent to BLAS" not in report


def test_explain_copes_with_functions_that_have_no_gradient(explain):
    assert explain("count") == ("[count (Vec Float)]\n  no loops\n", "")
    assert re.search("cannot be compiled: m.ks:11:.*has no rule", explain("calls")[1])


def test_the_ir_is_shown_after_any_pass(explain):
    names = "inline", "fuse", "replace:blas", "bounds", "parallel"
    function, _ = explain("softmax_sum", *(f"--after={name}" for name in names))

    def shown(name):
        return function.split(f"; after {name}: softmax_sum\n")[-1].partition("\n\n")[0]

    assert shown("inline").count("(lam (") > shown("fuse").count("(lam (") > 1
    assert "threads, for" not in shown("bounds") and "for i in" in shown("bounds")
    assert "threads, for" in shown("parallel")
    assert "(lam" in shown("replace:blas")
    assert "; fuse did not run" in explain("count", "--after", "fuse", "--passes", "inline")[0]


def test_each_pass_is_timed(explain):
    function, _ = explain("softmax_sum", "--time", "--passes", "inline,fuse,fuse,bounds")
    rows = re.findall(r"^ +\d+\.\d +(\d+)  (.+)$", function, re.MULTILINE)
    assert sorted(rows) == [("1", "bounds"), ("1", "inline"), ("2", "fuse")]


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        (["absent"], "no function 'absent'"),
        (["iterate", "--wrt", "y"], "no parameter 'y'"),
        (["iterate", "--after", "fuze"], "did you mean `fuse`"),
        (["iterate", "--after", "default"], "is a pipeline"),
    ],
)
def test_explain_refuses_what_is_not_there(command, words, fault):
    assert fault in command("explain", "m.ks", *words, status=1)
