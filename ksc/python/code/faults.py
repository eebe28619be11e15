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


class Negative(Unsupported):
    """Note [Negative numbers]
    In Python `2 ** n` is an int or a float, and `x.reshape(n)` has n elements or all of them, as
    the sign of n says. Where that is not known, n is taken not to be negative. If it turns out to
    be, the call compiles again with the general code in that place.
    """


class Caught(Exception):
    """The code that is being staged always raises this, and the `try` at `level` catches it."""

    def __init__(self, kind: type[BaseException], message: str, level: int) -> None:
        self.kind, self.message, self.level = kind, message, level


def has_been_negative() -> bool:
    """See Note [Negative numbers]."""
    return str(current().span) in current().negatives


def is_caught(kind: type[BaseException]) -> bool:
    return any(issubclass(kind, kinds) for kinds, _ in current().catching)


def refuse_to_catch(kind: type[BaseException], needs: Sequence[Atom] = ()) -> NoReturn:
    cause = f"ksc cannot catch this {kind.__name__}, since the data decides whether it is raised"
    refuse(cause, "Test with `if` for what would raise it.", needs)


def refuse(cause: str, advice: str, needs: Sequence[Atom] = ()) -> NoReturn:
    raise Refusal(cause, advice, current().span, needs)


def misuse(cause: str, needs: Sequence[Atom] = ()) -> NoReturn:
    raise Misuse(cause, "", current().span, needs)


def require(holds: Bool, kind: type[BaseException], message: str, a: Int = 0, b: Int = 0) -> None:
    """Raises `kind` at run time unless the condition holds. `a` and `b` fill the message's {}."""
    if (holds := decided(holds)) is True:
        return
    for level, (kinds, scope) in reversed(list(enumerate(current().catching))):
        if issubclass(kind, kinds) and not issubclass(kind, Unsupported):
            if holds is not False or scope is not current().scopes[-1]:
                refuse_to_catch(kind, [holds])
            raise Caught(kind, message.replace("{}", "..."), level)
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
