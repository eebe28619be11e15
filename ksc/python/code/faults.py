"""The two ways for a function to go wrong: ksc refuses it, or it raises an exception."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from ksc.lang.errors import ArgumentError, CompileError, KscError, Span
from ksc.python.code.builder import current, depth, perform
from ksc.python.code.integers import equal
from ksc.python.code.logic import assume, decided
from ksc.python.code.terms import Atom, Bool, Int, Linear


class Refusal(Exception):
    """ksc cannot do what Python would. It might, if the atoms in `needs` were constants."""

    def __init__(self, cause: str, advice: str, span: Span | None, needs: Sequence[Atom]) -> None:
        self.cause, self.advice, self.span, self.needs = cause, advice, span, needs
        self.conditions: list[Atom] = []  # of the branches that lead to it
        self.callers: list[Span] = []  # innermost first

    def error(self) -> KscError:
        callers = [f"It is called from {span}." for span in dict.fromkeys(self.callers)]
        return CompileError("\n".join([self.cause, self.advice, *callers[:8]]), self.span)


class Misuse(Refusal):
    """A transform has been given what it cannot take."""

    def error(self) -> KscError:
        return ArgumentError(f"{self.span}: {self.cause}" if self.span else self.cause)


class Diverges(Exception):
    """The code that has just been written always fails, so nothing follows it."""


class Unsupported(Exception):
    """Stands, at run time, for a refusal that only the data could show."""


def refuse(cause: str, advice: str, needs: Sequence[Atom] = ()) -> NoReturn:
    raise Refusal(cause, advice, current().span, needs)


def misuse(cause: str, needs: Sequence[Atom] = ()) -> NoReturn:
    raise Misuse(cause, "", current().span, needs)


def require(holds: Bool, kind: type[BaseException], message: str, a: Int = 0, b: Int = 0) -> None:
    """Raises `kind` at run time unless the condition holds. `a` and `b` fill the message's {}."""
    if (holds := decided(holds)) is True:
        return
    known, name = current().exceptions, kind.__name__
    while known.setdefault(name, kind) is not kind:
        name += "_"
    perform("$require", holds, f"{name}: {message}", a, b)
    if holds is False:
        raise Diverges
    assume(holds)


def fail(kind: type[BaseException], message: str, a: Int = 0, b: Int = 0) -> NoReturn:
    require(False, kind, message, a, b)
    raise AssertionError


def refuse_if_reached(cause: str, advice: str) -> NoReturn:
    """For what programs put on paths that are seldom taken, such as a warning."""
    if not depth():
        refuse(cause, advice)
    fail(Unsupported, f"{cause}\n{advice}")


def canonical(size: Int) -> Int:
    """The oldest of the sizes that this one has been checked to equal."""
    builder = current()
    while (found := builder.equal.get(size)) and builder.is_open(found[1]):
        size = found[0]
    return size


def same_size(a: Int, b: Int, message: str, kind: type[BaseException] = ValueError) -> Int:
    """Checks that two sizes agree, and gives the older, which more of the program can see."""
    older, newer = sorted((canonical(a), canonical(b)), key=_age)
    if older != newer:
        require(equal(a, b), kind, message, a, b)
        current().equal[newer] = older, current().scopes[-1]
    return min((a, b), key=_age)


def _age(size: Int) -> int:
    return size.parts[-1][0].serial if isinstance(size, Linear) else -1
