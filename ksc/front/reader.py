"""The reader: text to nested forms, each of which knows where it stands."""

from __future__ import annotations

import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import sexpdata

from ksc.lang.errors import CompileError, Source, Span
from ksc.lang.limits import (
    FORMAT_VERSION,
    MAX_DERIVATIONS,
    MAX_NESTING,
    MAX_SOURCE_CHARACTERS,
    MAX_TYPE_NESTING,
)


# Nothing changes a node, but `frozen` would slow every load, which reads the whole prelude.
@dataclass(slots=True, eq=False)
class Word:
    text: str
    span: Span


@dataclass(slots=True, eq=False)
class Literal:
    value: bool | int | float | str
    span: Span


@dataclass(slots=True, eq=False)
class Form:
    """`(items)`"""

    items: list[Node]
    span: Span


@dataclass(slots=True, eq=False)
class Bracketed:
    """`[items]`"""

    items: list[Node]
    span: Span


Node: TypeAlias = Word | Literal | Form | Bracketed

_CLOSERS = {"(": ")", "[": "]"}
# No program within the limits has more open brackets: an expression is at most three inside the
# one around it, as in `(let ((x (f)))`. The parser, which knows what each means, is exact.
_DEEPEST = 3 * MAX_NESTING + MAX_TYPE_NESTING + MAX_DERIVATIONS + 8
_TOO_DEEP = (
    f"brackets nest too deep: expressions may nest at most {MAX_NESTING} deep, and types "
    f"{MAX_TYPE_NESTING}\nName the parts of an expression with `let`, which has no limit."
)
_TOKEN = re.compile(r'[^#\s][^()\[\]";# \t\r\n\f\v]*')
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


class NestingError(CompileError):
    """A limit on depth is passed. Nothing after the place is read."""


def read(source: Source, take: Callable[[Node], None] = lambda node: None) -> list[Node]:
    """`take` is given each outermost node as soon as it has been read."""
    if len(source.text) > MAX_SOURCE_CHARACTERS:
        cause = f"the source is longer than the limit of {MAX_SOURCE_CHARACTERS:,} characters"
        raise CompileError(cause, Span(source, 1, 1))
    return _Reader(source, take).read()


class _BodyFollows(Exception):
    """Unwinds the reading of a `let` or an `assert` when its body opens, at `start`."""

    def __init__(self, start: int) -> None:
        self.start = start


class _Reader(sexpdata.Parser):
    """sexpdata reads the lists. Its hooks add positions, block comments and Haskell's strings."""

    def __init__(self, source: Source, take: Callable[[Node], None]) -> None:
        self.source, self.take = source, take
        self.text = source.text.removeprefix("\ufeff")
        self.line_starts = [0, *(end.end() for end in re.finditer("\n", self.text))]
        self.depth = 0
        self.so_far: list[Node] = []  # of the innermost list
        # An apostrophe is a letter like any other, which sexpdata would take for a quotation.
        super().__init__(self.text.replace("'", "_"))  # type: ignore[no-untyped-call]
        self.brackets, self.closing_brackets = _CLOSERS, set(_CLOSERS.values())

    def span(self, start: int, length: int = 1) -> Span:
        line = bisect_right(self.line_starts, start)
        if line <= len(self.source.places) and (origin := self.source.places[line - 1]):
            return origin
        return Span(self.source, line, start - self.line_starts[line - 1] + 1, length)

    def read(self) -> list[Node]:
        self.check_version()
        end, nodes = self.items(0, [])
        if end < len(self.text):
            raise CompileError(f"this `{self.text[end]}` closes nothing", self.span(end))
        return nodes

    def items(self, start: int, before: list[Node]) -> tuple[int, list[Node]]:
        """The nodes that follow `before`, up to a closing bracket or the end, and where that is."""
        self.so_far = before.copy()
        end, found = super().parse_sexp(start)  # type: ignore[no-untyped-call]
        return end, [x.I[0] if type(x) is sexpdata.Brackets else x for x in found if x]

    def noted(self, node: Node) -> Node:
        self.so_far.append(node)
        if not self.depth:
            self.take(node)
        return node

    def parse_sexp(self, i: int) -> tuple[int, Node]:
        """The list that opens just before `i`, and where it closes."""
        outer = self.so_far
        if len(outer) == 2 and self.depth and _starts_chain(outer[0]):
            raise _BodyFollows(i)
        self.depth += 1
        if self.depth > _DEEPEST:
            raise NestingError(_TOO_DEEP, self.span(i - 1))
        end, node = self.chain(i)
        self.depth, self.so_far = self.depth - 1, outer
        return end, self.noted(node)

    def chain(self, start: int) -> tuple[int, Node]:
        """Reads the body of a `let` or an `assert` as a tail call, which takes no stack."""
        waiting: list[tuple[int, list[Node]]] = []
        while True:
            try:
                end, items = self.items(start, [])
                break
            except _BodyFollows as body:
                waiting.append((start, self.so_far))
                start = body.start
        node = self.close(start - 1, end, items)
        for start, before in reversed(waiting):
            end, after = self.items(end + 1, [*before, node])
            node = self.close(start - 1, end, [*before, node, *after])
        return end, node

    def parse_atom(self, i: int) -> tuple[int, Node | None]:
        """Gives None for a block comment, and for white space beyond ASCII."""
        if not (token := _TOKEN.match(self.text, i)):
            return self.skip_comment(i) if self.text[i] == "#" else i + 1, None
        span = self.span(i, token.end() - i)
        try:
            value = _value(token[0])
        except ValueError as fault:
            raise CompileError(str(fault), span) from None
        node = Word(token[0], span) if value is None else Literal(value, span)
        return token.end(), self.noted(node)

    def check_version(self) -> None:
        header = _HEADER.match(self.text)
        if header and int(header[1]) > FORMAT_VERSION:
            cause = (
                f"this program is stored in format {header[1]}, but this ksc reads only up to "
                f"format {FORMAT_VERSION}\nUpgrade ksc, or generate the file again."
            )
            raise CompileError(cause, self.span(0, header.end()))

    def close(self, opened: int, closed: int, items: list[Node]) -> Node:
        opener, closer = self.text[opened], self.text[closed : closed + 1]
        if not closer:
            cause = f"this `{opener}` is never closed: a `{_CLOSERS[opener]}` is missing"
            raise CompileError(cause, self.span(opened))
        span = self.span(opened, closed + 1 - opened)
        if _CLOSERS[opener] != closer:
            cause = f"this `{closer}` does not match the `{opener}` at {span.line}:{span.column}"
            raise CompileError(cause, self.span(closed))
        return Form(items, span) if opener == "(" else Bracketed(items, span)

    def skip_comment(self, start: int) -> int:
        if not self.text.startswith("#|", start):
            raise CompileError("`#` can only start a comment, as `#|`", self.span(start))
        depth = 0
        for edge in _COMMENT_EDGE.finditer(self.text, start):
            depth += 1 if edge[0] == "#|" else -1
            if depth == 0:
                return edge.end()
        raise CompileError("this comment is never closed: a `|#` is missing", self.span(start, 2))

    def parse_str(self, i: int) -> tuple[int, Node]:
        pieces, at = [], i + 1
        while (stop := _STRING_BREAK.search(self.text, at)) and stop[0] != "\n":
            pieces.append(self.text[at : stop.start()])
            if stop[0] == '"':
                span = self.span(i, stop.end() - i)
                return stop.end(), self.noted(Literal("".join(pieces), span))
            at, escaped = self.escape(stop.end())
            pieces.append(escaped)
        raise CompileError('this string has no closing `"` on its line', self.span(i))

    def escape(self, at: int) -> tuple[int, str]:
        """Where the escape after a backslash ends, and what it stands for."""
        if gap := _GAP.match(self.text, at):
            return gap.end(), ""
        if digits := _CODE_ESCAPE.match(self.text, at):
            code = _natural(*digits.groups())
            if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
                span = self.span(at - 1, len(digits[0]) + 1)
                raise CompileError("no character has this code", span)
            return digits.end(), chr(code)
        for end in range(at + 3, at, -1):  # the longest name wins: `\SOH` is not `\SO`, `H`
            if (name := self.text[at:end]) in _NAMED_ESCAPES:
                return at + len(name), _NAMED_ESCAPES[name]
        raise CompileError("unknown escape in a string", self.span(at - 1, 2))


def _starts_chain(head: Node) -> bool:
    return isinstance(head, Word) and head.text in ("let", "assert")


def _natural(hexadecimal: str | None, octal: str | None, decimal: str | None) -> int:
    """The number that one of these spells, or one that is too large for any use."""
    digits = (hexadecimal or octal or decimal or "").lstrip("0")
    return int(digits[:30] or "0", 16 if hexadecimal else 8 if octal else 10)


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
