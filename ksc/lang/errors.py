"""Places in source text, and the errors that users see."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Span:
    """A place in a source. Lines and columns count from 1."""

    source: Source
    line: int
    column: int
    length: int = 1

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


class KscError(Exception):
    """The base of every error that ksc raises."""


class CompileError(KscError):
    """A program cannot be compiled. `file`, `line` and `column` say where, or are None."""

    def __init__(self, cause: str, span: Span | None = None) -> None:
        super().__init__(cause, span)
        self._cause, self._span = cause, span
        self.file = span.source.name if span else None
        self.line = span.line if span else None
        self.column = span.column if span else None

    def __str__(self) -> str:
        return f"{self._span}: {self._cause}" if self._span else self._cause


class ArgumentError(KscError, TypeError):
    """A Python value does not fit the parameter that it was given for."""


class ExecutionError(KscError):
    """A program failed while it ran."""


class CompilerBug(KscError):
    """One of the compiler's own invariants does not hold."""
