"""Lays out nested forms as indented text."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

WIDTH = 100
_DEEPEST_INDENT = 60  # beyond which text would grow with the square of its depth


class Form:
    """`(parts...)`. If it must be broken, the first `heading` parts stay on the opening line."""

    __slots__ = ("heading", "indent", "parts", "width")

    def __init__(
        self,
        parts: Iterable[Doc],
        heading: int = 2,
        indent: int | None = None,
        *,
        tall: bool = False,
    ) -> None:
        """The other parts go under the last of the heading, or else `indent` from the bracket."""
        self.parts, self.heading, self.indent = list(parts), heading, indent
        self.width: int = WIDTH if tall else 1 + sum([width(part) + 1 for part in self.parts])


Doc: TypeAlias = str | Form


def form(*parts: Doc) -> Form:
    return Form(parts)


def width(doc: Doc) -> int:
    return len(doc) if isinstance(doc, str) else doc.width


def render(doc: Doc) -> str:
    pieces: list[str] = []
    _write(doc, 0, pieces)
    return "".join(pieces)


def _flat(doc: Doc) -> str:
    return doc if isinstance(doc, str) else f"({' '.join([_flat(part) for part in doc.parts])})"


def _write(doc: Doc, column: int, pieces: list[str]) -> int:
    """Write a form that starts at `column`, and give the column at which it ends."""
    if isinstance(doc, str) or doc.width < max(WIDTH - column, 24):
        pieces.append(_flat(doc))
        return column + len(pieces[-1])
    pieces.append("(")
    margin, column = column + (doc.indent or 1), column + 1
    small = all(width(part) < 24 for part in doc.parts) and doc.indent is None
    for position, part in enumerate(doc.parts):
        if position and (position < doc.heading or (small and column + width(part) < WIDTH)):
            pieces.append(" ")
            column += 1
            if doc.indent is None and position < doc.heading:
                margin = column if column - margin < 12 else margin + 1
        elif position:
            column = min(margin, _DEEPEST_INDENT)
            pieces.append("\n" + " " * column)
        column = _write(part, column, pieces)
    pieces.append(")")
    return column + 1
