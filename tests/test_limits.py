"""Large programs compile, with work in proportion. Past a limit comes a quick refusal."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ksc
from compiling import GRADIENT, staged, statements
from harness import growing
from ksc.backends.cpp import compact
from ksc.backends.cpp import pieces as cpp_pieces
from ksc.driver.compiler_thread import on_compiler_thread
from ksc.lang import limits
from ksc.loops.ir import If
from ksc.transforms.recipes import Jacobian


def function(body):
    return f"(def f Float (x : Float) {body})"


def gradient_as_cpp(text):
    """The C++ of a gradient, and the number of calls that Python made to write it."""

    def count(frame, event, argument):
        nonlocal made
        made += 1

    def work():
        sys.setprofile(count)
        compiler, gradient = staged(text, "f", GRADIENT)
        return compiler.cpp(gradient).code

    made = 0
    return on_compiler_thread(work), made


def test_a_chain_of_ten_thousand_lets_compiles_and_runs(monkeypatch):
    monkeypatch.delenv("KSC_VERIFY")
    chain = "(let (x (add x x)) (let (x (sub x y)) " * 5000
    f = ksc.loads(f"(def f Integer ((x : Integer) (y : Integer)) {chain} x {')' * 10_000})").f
    assert f(7, 7) == 7


@pytest.mark.parametrize(
    ("program", "size"),
    [
        (growing.ks_line, 15),
        (growing.ks_calls, 30),
        (growing.ks_arms, 13),
        (growing.ks_parameters, 20),
        (growing.ks_tuple, 10),
    ],
)
def test_ten_times_the_program_is_about_ten_times_the_work(program, size, monkeypatch):
    monkeypatch.delenv("KSC_VERIFY")
    gradient_as_cpp(program(2))  # loads the prelude
    (small, small_work), (large, large_work) = map(gradient_as_cpp, map(program, (size, 10 * size)))
    assert large_work < 13 * small_work
    assert len(large) < 20 * len(small)  # pieces must pass their values on
    # What keeps the C++ compiler's share linear is that no function is long.
    functions = re.split(r"static void|noinline", large)
    assert max(text.count("\n") for text in functions) < 2 * cpp_pieces.LONGEST_BLOCK


def test_a_hessian_has_the_code_of_one_mode():
    text = "(def f Float (v : Vec Float) (sin (sum (map (lam (x : Float) (exp x)) v))))"
    assert not statements(text, "f", GRADIENT, Jacobian(GRADIENT.wrt), kind=If, passes="inline")


def test_compact_code_has_few_loops_and_means_the_same(monkeypatch):
    monkeypatch.setattr(compact, "MANY_LOOPS", 4)
    step = "(s (ts_add (shifted s) (ts_add v s)))" * 4
    text = f"""
      (def shifted (Vec Float) (s : Vec Float)
        (build (size s) (lam (i : Integer) (sin (index (mod (mul i i) (size s)) s)))))
      (def f Float (v : Vec Float)
        (sum (fold (lam (a : Tuple (Vec Float) Integer) (let ((s (get$1$2 a)) {step}) s))
                   v (min 2 (size v)))))"""
    compiler, gradient = staged(text, "f", GRADIENT)
    code = compiler.cpp(gradient).code
    assert all(f"ks::{verb}_run" in code for verb in ("fill", "copy", "add"))
    assert "ctx.stack.alloc<" not in code
    compiled, interpreted = (ksc.grad(ksc.loads(text, backend=b).f) for b in ("cpp", "interpreter"))
    for size in (0, 1, 8, 9):
        v = np.linspace(0.1, 0.2, size)
        assert compiled(v) == pytest.approx(interpreted(v), rel=1e-9)


def test_code_that_is_cut_into_pieces_means_the_same(monkeypatch):
    monkeypatch.setattr(cpp_pieces, "LONGEST_BLOCK", 6)
    monkeypatch.setattr(cpp_pieces, "LONGEST_PIECE", 4)
    text = """
      (def halve Float (x : Float) (if (lt x 1.0) x (halve (mul 0.5 (add x (sin x))))))
      (def f Float (v : Vec Float)
        (let (two (Vec_init (index 0 v) (halve (sum v))))
          (sumbuild (size v) (lam (i : Integer) (sin (mul (index i v) (index (mod i 2) two)))))))"""
    compiled, interpreted = (
        ksc.grad(ksc.loads(text, backend=backend).f)([3.0, 1.0, 2.0])
        for backend in ("cpp", "interpreter")
    )
    assert compiled == pytest.approx(interpreted, rel=1e-12)


def test_transforms_stop_at_the_highest_order():
    f = ksc.loads(function("(sin x)"), backend="interpreter").f
    for _ in range(limits.MAX_ORDER):
        f = ksc.grad(f)
    assert f(1.0) == pytest.approx(0.8414709848078965)
    with pytest.raises(ksc.CompileError, match=f"order may be at most {limits.MAX_ORDER}"):
        ksc.grad(f)


CAPPED = """
import resource, sys, ksc
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, -1))
resource.setrlimit(resource.RLIMIT_CPU, (30, -1))
for path in sys.argv[1:]:
    try:
        print("no refusal:", ksc.load(path).f(1.0))
    except ksc.KscError as error:
        print(str(error).splitlines()[0])
"""
EXCESSES = {
    "longer than the limit": " " * (limits.MAX_SOURCE_CHARACTERS + 1),
    "never closed": "(let (x 1) " * 100_000,
    "brackets nest too deep": "(" * 10_000_000,
    "expressions may nest at most": function(f"{'(sin ' * 30_000} x {')' * 30_000}"),
    "a value may have at most": function(f"(let ({'(x (tuple x x))' * 60}) 0.0)"),
    "an order above": "(def f0 Float (x : Float) (sin (exp x)))"
    + "".join(f"(def f{k + 1} Float (x : Float) ([rev f{k}] x 1.0))" for k in range(40))
    + function("(f40 x)"),
    "call its own derivative": function("([rev f] x 1.0)"),
    "recursion is too deep": function("(sin (f (cos x)))"),
}


def test_refusals_come_under_a_cap_on_memory_and_time(tmp_path):
    paths = [tmp_path / f"{number}.ks" for number in range(len(EXCESSES))]
    for path, text in zip(paths, EXCESSES.values(), strict=True):
        path.write_text(text)
    printed = subprocess.check_output([sys.executable, "-c", CAPPED, *paths], text=True)
    for cause, line in zip(EXCESSES, printed.splitlines(), strict=True):
        assert cause in line


def test_the_page_states_each_limit():
    page = (Path(__file__).parents[1] / "docs/limits.md").read_text(encoding="utf-8")
    values = [value for name, value in vars(limits).items() if name.startswith("MAX_")]
    assert [value for value in values if f"| {value:,}" not in page] == []
