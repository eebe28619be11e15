"""Places in source text, and the errors that users see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

_MOST_ERRORS_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Source:
    """A text that was translated from Python has `places`: where each of its lines came from."""

    name: str
    text: str = field(repr=False)
    places: tuple[Span | None, ...] = field(default=(), repr=False)
    is_python: bool = False


@dataclass(slots=True, unsafe_hash=True)  # every token has one, and `frozen` triples the cost
class Span:
    """A place in a source. Lines and columns count from 1."""

    source: Source
    line: int
    column: int
    length: int = 1

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The source line, or the part of a long one around this place, with a mark beneath."""
        text = self.source.text.removeprefix("\ufeff")
        line = "".join(text.split("\n", self.line)[self.line - 1 : self.line])
        start = 0 if self.column <= 80 else self.column - 40
        shown = "".join(c if c.isprintable() else " " for c in line[start : start + 120]).rstrip()
        indent = self.column - 1 - start
        mark = "^" * max(1, min(self.length, len(shown) - indent))
        return f"    {shown}\n    {' ' * indent}{mark}"


class KscError(Exception):
    """The base of every error that ksc raises."""


class CompileError(KscError):
    """A program cannot be compiled. `file`, `line` and `column` say where, or are None.

    If it has several independent faults, they describe the first, and the message lists all.
    """

    def __init__(
        self, cause: str, span: Span | None = None, others: Sequence[CompileError] = ()
    ) -> None:
        super().__init__(cause, span, others)
        self._cause, self._span, self._others = cause, span, others
        self.file = span.source.name if span else None
        self.line = span.line if span else None
        self.column = span.column if span else None

    def __str__(self) -> str:
        own = self._cause
        if self._span:
            headline, *advice = self._cause.split("\n")
            own = "\n".join([f"{self._span}: {headline}", self._span.excerpt(), *advice])
        shown = [own, *map(str, self._others[: _MOST_ERRORS_SHOWN - 1])]
        if unshown := len(self._others) + 1 - len(shown):
            shown.append(f"... and {unshown} more")
        return "\n".join(shown)


def together(errors: Sequence[CompileError]) -> CompileError:
    """One error that reports all of these, each once."""
    parts = [part for error in errors for part in (error, *error._others)]
    first, *others = dict.fromkeys((part._cause, part._span) for part in parts)
    return CompileError(*first, [CompileError(*other) for other in others])


def reworded(error: CompileError, context: str, span: Span | None) -> CompileError:
    """A fault in code that the user did not write, told at the place that asked for that code."""
    return CompileError(f"{context}: {error._cause}", span)


class ArgumentError(KscError, TypeError):
    """A Python value does not fit the parameter that it was given for."""


class ExecutionError(KscError):
    """A program failed while it ran."""


class CompilerBug(KscError):
    """One of the compiler's own invariants does not hold."""
