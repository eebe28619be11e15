"""The reader: text to nested forms, each of which knows where it stands."""

from __future__ import annotations

import math
import re
import unicodedata
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import sexpdata

from ksc.lang.errors import CompileError, Source, Span
from ksc.lang.limits import FORMAT_VERSION, MAX_SOURCE_CHARACTERS


@dataclass(frozen=True, slots=True, eq=False)
class Word:
    text: str
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Literal:
    value: bool | int | float | str
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Form:
    """`(items)`"""

    items: list[Node]
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Bracketed:
    """`[items]`"""

    items: list[Node]
    span: Span


Node: TypeAlias = Word | Literal | Form | Bracketed

_CLOSERS = {"(": ")", "[": "]"}
_BLANK = re.compile(r"(?:\s+|;[^\n]*)*+")
_COMMENT_EDGE = re.compile(r"#\||\|#")
_HEADER = re.compile(r"; ksc format (\d{1,9})\b")

_PUNCTUATION = frozenset("_':!$%&*+.,/<=>?@\\^|-~")
_INTEGER = re.compile(r"([-+]?)(?:0[xX]([0-9a-fA-F]+)|0[oO]([0-7]+)|([0-9]+))")
_FLOAT = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_CONSTANTS = {
    "true": True,
    "false": False,
    "+inf.0": math.inf,
    "-inf.0": -math.inf,
    "+nan.0": math.nan,
}

_CONTROL_NAMES = (
    "NUL SOH STX ETX EOT ENQ ACK BEL BS HT LF VT FF CR SO SI "
    "DLE DC1 DC2 DC3 DC4 NAK SYN ETB CAN EM SUB ESC FS GS RS US SP"
)
_NAMED_ESCAPES = {
    **{name: chr(code) for code, name in enumerate(_CONTROL_NAMES.split())},
    **{f"^{chr(64 + code)}": chr(code) for code in range(32)},
    **dict(zip("abfnrtv\\\"'", "\a\b\f\n\r\t\v\\\"'", strict=True)),
    "DEL": "\x7f",
    "&": "",
}
_STRING_BREAK = re.compile(r'["\\\n]')
_CODE_ESCAPE = re.compile(r"x([0-9a-fA-F]+)|o([0-7]+)|([0-9]+)")
_GAP = re.compile(r"\s+\\")


def read(source: Source) -> list[Node]:
    if len(source.text) > MAX_SOURCE_CHARACTERS:
        cause = f"the source is longer than the limit of {MAX_SOURCE_CHARACTERS:,} characters"
        raise CompileError(cause, Span(source, 1, 1))
    return _Reader(source).read()


class _Reader(sexpdata.Parser):
    """sexpdata's scanner, with positions, block comments, Haskell's strings and no recursion."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.text.removeprefix("\ufeff"))  # type: ignore[no-untyped-call]
        self.source = source
        self.line_starts = [0, *(end.end() for end in re.finditer("\n", self.string))]
        # A backslash is a letter like any other, and `#` can only start a comment.
        self.atom_end = set('()[]";# \t\r\n\f\v')
        self.atom_end_or_escape_re = re.compile(r'[()\[\]";# \t\r\n\f\v]')

    def span(self, start: int, length: int = 1) -> Span:
        line = bisect_right(self.line_starts, start)
        return Span(self.source, line, start - self.line_starts[line - 1] + 1, length)

    def read(self) -> list[Node]:
        self.check_version()
        text: str = self.string
        items: list[Node] = []
        unclosed: list[tuple[int, list[Node]]] = []  # where each opened, and what came before
        at = 0
        while (blank := _BLANK.match(text, at)) and (start := blank.end()) < len(text):
            char, at = text[start], start + 1
            if char in "([":
                unclosed.append((start, items))
                items = []
            elif char in ")]":
                if not unclosed:
                    raise CompileError(f"this `{char}` closes nothing", self.span(start))
                opened, outer = unclosed.pop()
                outer.append(self.close(opened, start, items))
                items = outer
            elif char == '"':
                at, value = self.parse_str(start)
                items.append(Literal(value, self.span(start, at - start)))
            elif char == "#":
                at = self.skip_comment(start)
            else:
                at, token = self.parse_atom(start)  # type: ignore[no-untyped-call]
                items.append(_word_or_literal(token, self.span(start, at - start)))
        if unclosed:
            opened = unclosed[-1][0]
            cause = (
                f"this `{text[opened]}` is never closed: a `{_CLOSERS[text[opened]]}` is missing"
            )
            raise CompileError(cause, self.span(opened))
        return items

    def check_version(self) -> None:
        header = _HEADER.match(self.string)
        if header and int(header[1]) > FORMAT_VERSION:
            cause = (
                f"this program is stored in format {header[1]}, but this ksc reads only up to "
                f"format {FORMAT_VERSION}\nUpgrade ksc, or generate the file again."
            )
            raise CompileError(cause, self.span(0, header.end()))

    def close(self, opened: int, closed: int, items: list[Node]) -> Node:
        opener, closer = self.string[opened], self.string[closed]
        span = self.span(opened, closed + 1 - opened)
        if _CLOSERS[opener] != closer:
            cause = f"this `{closer}` does not match the `{opener}` at {span.line}:{span.column}"
            raise CompileError(cause, self.span(closed))
        return Form(items, span) if opener == "(" else Bracketed(items, span)

    def skip_comment(self, start: int) -> int:
        if not self.string.startswith("#|", start):
            raise CompileError("`#` can only start a comment, as `#|`", self.span(start))
        depth = 0
        for edge in _COMMENT_EDGE.finditer(self.string, start):
            depth += 1 if edge[0] == "#|" else -1
            if depth == 0:
                return edge.end()
        raise CompileError("this comment is never closed: a `|#` is missing", self.span(start, 2))

    def atom(self, token: str) -> str:
        return token

    def parse_str(self, i: int) -> tuple[int, str]:
        pieces, at = [], i + 1
        while (stop := _STRING_BREAK.search(self.string, at)) and stop[0] != "\n":
            pieces.append(self.string[at : stop.start()])
            if stop[0] == '"':
                return stop.end(), "".join(pieces)
            at, escaped = self.escape(stop.end())
            pieces.append(escaped)
        raise CompileError('this string has no closing `"` on its line', self.span(i))

    def escape(self, at: int) -> tuple[int, str]:
        """Where the escape after a backslash ends, and what it stands for."""
        if gap := _GAP.match(self.string, at):
            return gap.end(), ""
        if digits := _CODE_ESCAPE.match(self.string, at):
            code = _natural(*digits.groups())
            if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
                span = self.span(at - 1, len(digits[0]) + 1)
                raise CompileError("no character has this code", span)
            return digits.end(), chr(code)
        for end in range(at + 3, at, -1):  # the longest name wins: `\SOH` is not `\SO`, `H`
            if (name := self.string[at:end]) in _NAMED_ESCAPES:
                return at + len(name), _NAMED_ESCAPES[name]
        raise CompileError("unknown escape in a string", self.span(at - 1, 2))


def _natural(hexadecimal: str | None, octal: str | None, decimal: str | None) -> int:
    """The number that one of these spells, or one that is too large for any use."""
    digits = (hexadecimal or octal or decimal or "").lstrip("0")
    return int(digits[:30] or "0", 16 if hexadecimal else 8 if octal else 10)


def _word_or_literal(token: str, span: Span) -> Node:
    try:
        value = _value(token)
    except ValueError as fault:
        raise CompileError(str(fault), span) from None
    return Word(token, span) if value is None else Literal(value, span)


@lru_cache(maxsize=4096)
def _value(token: str) -> bool | int | float | None:
    """The value of a literal, or None for a name."""
    if token in _CONSTANTS:
        return _CONSTANTS[token]
    if integer := _INTEGER.fullmatch(token):
        value = _natural(*integer.groups()[1:]) * (-1 if integer[1] == "-" else 1)
        if not -(2**63) <= value < 2**63:
            raise ValueError("this literal is out of range for a 64-bit Integer")
        return value
    if _FLOAT.fullmatch(token):
        if math.isinf(float(token)):
            raise ValueError("this literal is out of range for a Float\nInfinity is `+inf.0`.")
        return float(token)
    if token[0].isdigit():
        raise ValueError("this is not a number, and a name cannot start with a digit")
    for char in token:
        if not (char in _PUNCTUATION or unicodedata.category(char)[0] in "LMN"):
            raise ValueError(f"a name cannot hold the character {char!r} (U+{ord(char):04X})")
    return None
