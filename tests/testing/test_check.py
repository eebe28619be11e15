"""`ksc check` and `ksc.testing`: no false alarms, no misses, and reports that help."""

import re
import shlex
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import find, given, settings

import ksc
from ksc.cli import main
from ksc.testing import arguments, check_gradient, find_nan, values

CHECKS = Path(__file__).parent / "checks"
RIGHT = re.findall(r"^\(e?def (\w+)", (CHECKS / "right.ks").read_text(), re.M)
WRONG = dict(re.findall(r"^; (\w+): (.+)$", (CHECKS / "wrong.ks").read_text(), re.M))
QUICKLY = settings(max_examples=15, deadline=None, derandomize=True, database=None)

CUBE = """
(def cube Float (x : Float) (mul x (mul x x)))
(def [rev cube] Float ((x : Float) (d : Float)) (mul d (mul 3.003 (mul x x))))
(def total Float ((v : Vec Float) (scale : Float))
  (mul scale (sum (map (lam (x : Float) (cube x)) v))))
"""
GATHER = """
(def gather Float ((v : Vec Float) (w : Vec Float) (at : Vec Integer))
  (mul (dot v w) (sum (map (lam (i : Integer) (log (index i v))) at))))
"""


@cache
def load(name):
    return ksc.load(CHECKS / name, backend="interpreter")


def loads(text, **options):
    return ksc.loads(text, backend="interpreter", **options)


def complaint(function, **options):
    with pytest.raises(AssertionError) as raised:
        check_gradient(function, **options)
    return str(raised.value)


@pytest.fixture
def run_ksc(tmp_path, monkeypatch, capsys):
    """Runs ksc in a folder that holds the program, as model.ks. Gives the status and the output."""
    monkeypatch.chdir(tmp_path)

    def run(text, line):
        Path("model.ks").write_text(text)
        return main(shlex.split(line)), "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("name", RIGHT)
def test_right_derivatives_pass(name, capsys):
    check_gradient(load("right.ks")[name], examples=15)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("name", WRONG)
def test_wrong_derivatives_fail(name):
    examples = 10 if "too few" in WRONG[name] else 100
    said = complaint(load("wrong.ks")[name], examples=examples).replace(f"{CHECKS}/", "")
    assert WRONG[name] in said


def test_a_failure_is_small_and_its_command_shows_it_again(run_ksc):
    status, output = run_ksc(CUBE, "check model.ks total")
    assert status == 1
    assert re.search(r"^  v +\[-?1\.0\]$", output, re.M)
    expected, actual = (
        float(re.search(rf"  {k} +(.+)", output)[1]) for k in ("expected", "actual")
    )
    assert (abs(expected), abs(actual)) == (3.0, 3.003)
    assert "The innermost wrong rule is [rev [cube Float]], at model.ks:3:" in output
    status, again = run_ksc(CUBE, re.search(r"To see it again: ksc (.+)", output)[1])
    assert status == 1
    assert again.split("\n\n")[0] == output.split("\n\n")[0]


def test_the_table_has_every_function_of_the_file_alone(run_ksc):
    Path("library.ks").write_text(CUBE)
    text = "(def f Float (x : Float) (sin x)) (def g Integer (n : Integer) n)"
    status, output = run_ksc(
        text, "check model.ks --with library.ks --examples 7 --backend interpreter"
    )
    assert status == 0
    rows = [line.split() for line in output.splitlines()[1:]]
    assert rows == [["f", "fwd,", "rev", "7", "0", "ok"], ["g", "0", "0", "no", "derivative"]]


def test_a_rule_for_a_function_of_the_prelude_is_checked(run_ksc):
    status, output = run_ksc("(def [rev tan] Float ((x : Float) (d : Float)) d)", "check model.ks")
    assert status == 1
    assert "wrong rule is [rev [tan Float]], at model.ks:1:" in output


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--range z=0:1", "there is no parameter 'z'"),
        ("--range v=1:0", "two finite numbers, in order"),
        ("--shape v=2,2", "must have 1 sizes"),
        ("--at [1]", "an entry for each parameter"),
        ("--like 3", "a list of all the arguments"),
        ("--at [1,2]", "parameter 'v' has type (Vec Float)"),
    ],
)
def test_bad_options_are_explained(run_ksc, options, words):
    status, output = run_ksc(CUBE, f"check model.ks total {options}")
    assert status == 1
    assert words in output


@pytest.mark.parametrize("options", ["--examples 0", "--range v=1", "--shape v=x", "--seed -1"])
def test_wrong_usage_has_its_own_status(run_ksc, options):
    with pytest.raises(SystemExit, match="2"):
        run_ksc(CUBE, f"check model.ks {options}")


def test_the_seed_decides_the_inputs():
    f = load("wrong.ks").in_a_band
    assert complaint(f, seed=1) == complaint(f, seed=1) != complaint(f, seed=2)


def test_a_wrong_rule_can_be_avoided_or_tolerated():
    check_gradient(loads(CUBE).total, wrt="scale", examples=10)
    check_gradient(loads(CUBE).cube, tolerance=0.01, examples=10)
    check_gradient(load("wrong.ks").clipped, ranges={"x": (-20, 20)}, examples=30)
    check_gradient(load("wrong.ks").not_square, shapes={"a": (3, 3)}, examples=10)


def test_an_example_shows_the_way_into_a_domain_that_cannot_be_found():
    f = loads("(def f Float (x : Float) (sqrt (sub 1e-2 (pow (sub (cbrt x) 170.0) 2))))").f
    assert "too few valid inputs: 0" in complaint(f)
    check_gradient(f, like=(170.0**3,), examples=20)
    assert "(sqrt -28560.99) gave nan" in complaint(f, like=(1.0,))


def test_second_order_finds_a_rule_that_is_right_only_in_value():
    f = loads("""
        (def f Float (x : Float) (sin x))
        (def [rev f] Float ((x : Float) (d : Float)) (mul d (cos (stop_gradient x))))""").f
    check_gradient(f, examples=10)
    assert "[fwd [rev [f Float]]] differs" in complaint(f, order=2)


def test_the_modes_must_agree_where_finite_differences_allow_either():
    f = loads("""
        (def f Float (x : Float) (div (floor (mul x 1e7)) 1e7))
        (def [fwd f] Float ((x : Float) (d : Float)) 0.0)
        (def [rev f] Float ((x : Float) (d : Float)) d)""").f
    assert "disagrees with forward mode" in complaint(f)


def test_a_float32_program_is_checked_in_float64():
    check_gradient(loads(GATHER, dtype="float32").gather, examples=10)


def test_a_transform_is_refused():
    with pytest.raises(ksc.ArgumentError, match="order=2"):
        check_gradient(ksc.grad(loads(CUBE).cube))


def test_an_edef_in_cpp_is_checked_as_cpp(run_ksc):
    text = """
        (edef twice Float Float (cpp "2 * {0}"))
        (def [rev twice] Float ((x : Float) (d : Float)) (mul d (if (gt x 0.0) 2.0 1.0)))"""
    status, output = run_ksc(text, "check model.ks")
    assert status == 1
    assert "rev in C++" in output
    assert re.search(r"expected +2\.0\n +actual +1\.0\n", output)


def test_values_are_ragged_and_fit_their_type():
    t = "(Tuple (Vec (Vec Float)) (Tensor 2 (Tuple Integer String)) (Tensor 3 Bool) (Tuple))"
    same = loads(f"(def same {t} (x : {t}) x)").same

    @QUICKLY
    @given(values(t, max_size=3))
    def fits(x):
        rows, table, cube, _ = same(x)
        assert [list(row) for row in rows] == [list(row) for row in x[0]]
        assert table == x[1]
        assert np.array_equal(cube, x[2])

    fits()
    rows = find(values("Vec (Vec Bool)"), lambda v: len(set(map(len, v))) > 1, settings=QUICKLY)
    assert sorted(map(len, rows)) == [0, 1]


@pytest.mark.parametrize("text", ["Real", "(Vec", "(Lam Float Float)", "$Bog"])
def test_values_need_a_type_of_data(text):
    with pytest.raises(ksc.ArgumentError):
        values(text)


def test_arguments_meet_the_preconditions():
    gather, sizes = loads(GATHER).gather, set()

    @QUICKLY
    @given(arguments(gather, shapes={"at": (2,)}))
    def holds(args):
        v, w, at = args
        assert len(v) == len(w) and len(at) == 2 and all(v[at] > 0) and all(at >= 0)
        sizes.add(len(v))

    holds()
    assert len(sizes) > 1


def test_under_hypothesis_a_kink_is_rejected_and_a_fault_is_not():
    kinked = loads("(def f Float (x : Float) (if (gt x 0.0) x 0.0))").f
    assert "too few valid inputs" in complaint(kinked, at=(0.0,))
    QUICKLY(given(values("Float"))(lambda x: check_gradient(kinked, at=(x,), examples=1)))()
    cube = loads(CUBE).cube
    with pytest.raises(AssertionError, match="differs"):
        QUICKLY(given(values("Float"))(lambda x: check_gradient(cube, at=(x,), examples=1)))()


MASKED = """(def f Float ((x : Float) (y : Float))
  (let ((masked (log x))
        (root (sqrt y)))
    (add (if (gt x 0.0) masked x) root)))"""


def test_the_nan_that_reaches_the_result_is_found():
    f = loads(MASKED).f
    assert find_nan(f, -1.0, 4.0) is None
    assert find_nan(f, -1.0, -4.0).startswith("<string>:3:15: (sqrt -4.0) gave nan\n")
    assert find_nan(f, 1.0, np.inf) == "an argument is NaN or infinite"


def test_an_infinite_gradient_is_traced_to_its_line(run_ksc):
    status, output = run_ksc(MASKED, "grad model.ks f -1 0 --find-nan --backend interpreter")
    assert status == 0
    assert "model.ks:3:15: (div 1.0 0.0) gave inf\n" in output
    assert "(root (sqrt y))" in output


TEMPERED = """
(def shifted Float (x : Float) x)
(def [fwd shifted] Float ((x : Float) (d : Float)) {})
(def [rev shifted] Float ((x : Float) (d : Float)) {})
(def f Float ((t : Float) (logits : Vec Float)) (logsumexp (mul (shifted t) logits)))
"""


@pytest.mark.parametrize("x", [1.0, 1e200])
@pytest.mark.parametrize("broken", [None, 0, 1])
def test_every_mode_must_be_finite_at_a_given_point(run_ksc, broken, x):
    rules = ["(div (mul d (sub x 2.0)) (sub x 2.0))" if k == broken else "d" for k in range(2)]
    line = f"check model.ks f --at '[2, [-Infinity, {-x}, 0.5, 0.2]]'"
    status, output = run_ksc(TEMPERED.format(*rules), line)
    assert status == (broken is not None), output
    if broken is not None and x == 1:
        assert f"[{('fwd', 'rev')[broken]} [f " in output and "is not finite" in output


NEGATED = """
(edef negated Float Float (python "operator:neg") (cpp "{}"))
(def [rev negated] Float ((x : Float) (d : Float)) (neg d))
(def row Float (v : Vec Float) (sum (map (lam (x : Float) (sin (negated x))) v)))
(def rows (Vec Float) (m : Vec (Vec Float)) (map (lam (v : Vec Float) (row v)) m))
"""


def test_the_command_compiles_the_gradients_of_the_outermost_functions(run_ksc):
    status, output = run_ksc(NEGATED.format("-({0})"), "check model.ks --examples 15")
    assert status == 0
    assert re.findall(r"^(\w+) .*compiled rev", output, re.M) == ["rows"]


def test_a_fault_that_only_the_compiled_code_has_is_found(run_ksc):
    text = NEGATED.format("1 - {0}")
    assert run_ksc(text, "check model.ks row --examples 15 --backend interpreter")[0] == 0
    status, output = run_ksc(text, "check model.ks row --examples 15")
    assert status == 1 and "the fault is in the compiled code" in output
    assert run_ksc(text, re.search(r"To see it again: ksc (.+)", output)[1])[0] == 1


def test_with_no_compiler_the_command_says_what_it_left_out(run_ksc, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    status, output = run_ksc(NEGATED.format("-({0})"), "check model.ks row --examples 15")
    assert status == 0 and "ok, but not compiled: the C++ compiler" in output
