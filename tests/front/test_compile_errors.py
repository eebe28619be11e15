"""What a faulty program is told. In faulty/, `; error: TEXT` marks each line that must be named."""

import pickle
import re
from pathlib import Path

import pytest

from ksc.driver.compiler_thread import on_compiler_thread
from ksc.front.table import SymbolTable
from ksc.lang import errors, limits
from ksc.lang.errors import CompileError, Source
from loading import load, no_deriver, run

FAULTY = sorted((Path(__file__).parent / "faulty").glob("*.ks"))


def fault(text):
    with pytest.raises(CompileError) as raised:
        load(text)
    return raised.value


@pytest.mark.parametrize("path", FAULTY, ids=lambda path: path.stem)
def test_each_fault_is_named_and_no_other(path, monkeypatch):
    monkeypatch.setattr(errors, "_MOST_ERRORS_SHOWN", 100)
    lines = [line.partition("; error: ") for line in path.read_text().splitlines()]
    expected = {n: words.replace(r"\n", "\n") for n, (_, _, words) in enumerate(lines, 1) if words}
    with pytest.raises(CompileError) as raised:
        SymbolTable([Source(path.name, "\n".join(code for code, _, _ in lines))], no_deriver)
    _, *parts = re.split(rf"^{path.name}:(\d+):\d+: ", str(raised.value), flags=re.M)
    assert list(map(int, parts[::2])) == list(expected)
    for words, message in zip(expected.values(), parts[1::2], strict=True):
        assert words in message


def test_a_message_shows_the_line_and_the_mend():
    error = fault("\ufeff(def f Float (x : Float)\r\n\t(mul x (sqtr x)))\r\n")
    assert (error.file, error.line, error.column) == ("test.ks", 2, 10)
    assert str(error).splitlines() == [
        "test.ks:2:10: unknown function `sqtr`",
        "     (mul x (sqtr x)))",
        "             ^^^^",
        "Did you mean `sqrt`?",
    ]


def test_a_long_line_is_shown_around_the_mark():
    _, line, mark = str(fault(f"(def f Float () {' ' * 5000}oops{' ' * 5000})")).splitlines()
    assert line[mark.index("^") :] == "oops"
    assert len(line) < 130


def test_independent_faults_of_one_function_come_together_and_their_effects_do_not():
    error = fault(
        "(def f Float (x : Float) (let ((a (first x)) (b (sin a))) (add (second b) third)))"
    )
    assert re.findall(r"unknown \w+ `(\w+)`", str(error)) == ["first", "third"]
    assert str(error).count("test.ks") == 2


def test_only_so_many_faults_are_shown():
    message = str(fault("".join(f"(def f{k} Float () x)\n" for k in range(25))))
    assert message.count("unknown variable") == 20
    assert message.endswith("... and 5 more")


def test_errors_pickle():
    error = fault("(def f Float () x) (def g Float () y)")
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.line, copy.column) == (str(error), 1, 17)


def test_a_chain_of_lets_and_asserts_has_no_limit():
    chain = (
        "(let (n (add n 1)) " + "(let (m n) (let (n m) " * 4 + "(let () "
    ) * 1000 + "(assert true " * 1100
    table = load(f"(def f Integer (n : Integer) {chain} n {')' * 11_100})")
    assert run(table, "f", 5) == (1005,)


def test_nesting_works_up_to_its_limit():
    def nested(depth):
        return f"(def f Integer (b : Bool) {'(if b ' * depth}7{' 0)' * depth})"

    assert on_compiler_thread(lambda: run(load(nested(limits.MAX_NESTING)), "f", True)) == (7,)
    assert "may nest at most 1000" in str(
        on_compiler_thread(lambda: fault(nested(limits.MAX_NESTING + 1)))
    )


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"($dummy {'(Vec ' * 100}Float{')' * 100})", "types may nest at most"),
        (f"(let ({'(x (tuple x))' * 100}) 0.0)", "types may nest at most"),
        (f"(let ({'(x (constVec 1 x))' * 100}) 0.0)", "types may nest at most"),
        (f"(let ({'(x (tuple x x))' * 40}) 0.0)", "a value may have at most"),
        (f"({'[fwd ' * 20}f{']' * 20} x)", "at most 16 derivations"),
    ],
    ids=["written", "tuples", "tensors", "doubling", "derivations"],
)
def test_types_and_names_are_limited(body, words):
    assert words in str(fault(f"(def f Float (x : Float) {body})"))
