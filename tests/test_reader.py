import math

import pytest

from ksc.front import reader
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


def test_depth_costs_no_stack():
    (node,) = nodes("(" * 20_000 + ")" * 20_000)
    assert node.span.length == 40_000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(a\n (b)", r"1:1: this `\(` is never closed"),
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
