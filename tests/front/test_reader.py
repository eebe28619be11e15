import math

import pytest

from ksc.driver.compiler_thread import on_compiler_thread
from ksc.front import reader
from ksc.front.parser import parse
from ksc.front.reader import Bracketed, Form, Literal, Word, read
from ksc.lang.errors import CompileError, Source


def nodes(text):
    return read(Source("test.ks", text))


def plain(node):
    match node:
        case Form(items):
            return tuple(map(plain, items))
        case Bracketed(items):
            return list(map(plain, items))
    return node.text if isinstance(node, Word) else node.value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("010", 10),
        ("-0x1F", -31),
        ("+0o17", 15),
        ("-9223372036854775808", -(2**63)),
        ("0" * 5000 + "1", 1),
        ("1.", 1.0),
        ("-.5", -0.5),
        ("1e6", 1e6),
        ("2.5E-3", 0.0025),
        ("-inf.0", -math.inf),
        ("true", True),
        (r'"\n\t\\\"\'\a\b\f\v\r"', "\n\t\\\"'\a\b\f\v\r"),
        (r'"\65\x41\o101\49\&2"', "AAA12"),
        (r'"\NUL\SOH\SO\&H\DEL\^A"', "\0\1\x0eH\x7f\1"),
        ('"a\\ \r\n \\"', "a"),
        ('"; #| (é"', "; #| (é"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_literals(text, value):
    (node,) = nodes(text)
    assert isinstance(node, Literal)
    assert (node.value, type(node.value)) == (value, type(value))


@pytest.mark.parametrize(
    "name",
    ["t", "nil", "inf", "nan", "'x", "x'", "a\\b", "aten::add", "-", "+x", "e5", "größe", "."],
)
def test_names_are_only_names(name):
    (node,) = nodes(name)
    assert isinstance(node, Word)
    assert node.text == name


def test_comments_nest_and_end_an_atom():
    (node,) = nodes('(a#| x #| " |# ; |#b ; |# (\n[c]"d")')
    assert plain(node) == ("a", "b", ["c"], "d")


def test_positions_survive_a_mark_tabs_and_crlf():
    (node,) = nodes("\ufeff(é\r\n\t#|\r\n|# xyz)")
    places = [(n.span.line, n.span.column, n.span.length) for n in node.items]
    assert places == [(1, 2, 1), (3, 4, 3)]


def test_a_chain_costs_no_stack_and_no_depth():
    (node,) = nodes("(#||#let (x 1) (assert x " * 10_000 + "x" + " y)" * 20_000)
    for _ in range(20_000):
        *_, node, after = node.items
        assert after.text == "y"
    assert node.text == "x"


def test_only_a_list_can_begin_a_chain():
    assert list(map(plain, nodes("let x (a) [let x [b] (c)]"))) == [
        "let",
        "x",
        ("a",),
        ["let", "x", ["b"], ("c",)],
    ]


NESTS = [
    "(",
    "[rev ",
    "(neg ",
    "(Vec ",
    "(if true 1 ",
    "(let ",
    "(let (x ",
    "(let (((a b) ",
    "(let (x 1) (neg ",
    "(let (x 1) x ",
    "(let (x 1) (neg x) ",
    "(assert ",
    "(build 1 (lam (i : Integer) ",
    "($loop (i 1) ((carry x ",
]


@pytest.mark.parametrize("opening", NESTS)
def test_reading_stops_where_brackets_are_too_deep(opening):
    text = "(def f Float () " + f"{opening}\n" * 10_000 + "{"
    with pytest.raises(CompileError, match="may nest at most") as caught:
        on_compiler_thread(lambda: nodes(text))
    assert caught.value.line < 3200


@pytest.mark.parametrize(
    "body", ["(neg " * 1001 + "1" + ")" * 1001, "($dummy " + "(Vec " * 65 + "Float" + ")" * 66]
)
def test_reading_stops_after_a_declaration_that_is_too_deep(body):
    source = Source("test.ks", f"(def f) (def f Float () {body}) {{")
    with pytest.raises(CompileError, match=r"(?s)expected \(def.*may nest at most"):
        on_compiler_thread(lambda: parse([source]))


def test_the_deepest_program_is_read():
    t = "(Vec " * 63 + "Float" + ")" * 63
    innermost = f"({'[CL ' * 16}[f {t}]{']' * 16})"
    text = f"(forall (T) (def f T () {'(let ((y 1) (x ' * 999}{innermost}{')) x)' * 999}))"
    assert len(on_compiler_thread(lambda: parse([Source("test.ks", text)]))) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(a\n (b)", r"1:1: this `\(` is never closed"),
        ("(let (x 1)\n (f x)", r"1:1: this `\(` is never closed"),
        ("(let x [f x))", r"1:12: .* does not match the `\[` at 1:8"),
        ("(a))", r"1:4: this `\)` closes nothing"),
        ("(a\n [b)", r"2:4: .* does not match the `\[` at 2:2"),
        ('x "a\nb"', "1:3: this string has no closing"),
        ('"a\\', "1:3: unknown escape"),
        (r'"\q"', "1:2: unknown escape"),
        (r'"\xD800"', "no character has this code"),
        (r'"\1114112"', "no character has this code"),
        ("#| #| |#", "1:1: this comment is never closed"),
        ("#t", "can only start a comment"),
        ("9223372036854775808", "out of range"),
        ("9" * 5000, "out of range"),
        ("1e999", "out of range"),
        ("2x", "cannot start with a digit"),
        ("a{b", r"U\+007B"),
        ("; ksc format 2\n(what", "format 2.*\n.*\n.*\nUpgrade"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_faults(text, message):
    with pytest.raises(CompileError, match=message):
        nodes(text)


def test_source_size_is_limited(monkeypatch):
    monkeypatch.setattr(reader, "MAX_SOURCE_CHARACTERS", 10)
    assert len(nodes("x " * 5)) == 5
    with pytest.raises(CompileError, match="longer than the limit"):
        nodes("x " * 6)
