"""Bools, which are folded where they are known."""

from __future__ import annotations

from ksc.lang.types import BOOL
from ksc.python.code.builder import current, emit
from ksc.python.code.terms import Bool, Call, Term


def negation(a: Bool) -> Bool:
    match a:
        case bool():
            return not a
        case Term(call=Call("not", (Term() as inner,))):
            return inner
    return emit("not", BOOL, a, floats=True)


def both(a: Bool, b: Bool) -> Bool:
    if isinstance(a, bool):
        return a and b
    return both(b, a) if isinstance(b, bool) else emit("and", BOOL, a, b, floats=True)


def either(a: Bool, b: Bool) -> Bool:
    if isinstance(a, bool):
        return a or b
    return either(b, a) if isinstance(b, bool) else emit("or", BOOL, a, b, floats=True)


def assume(a: Bool) -> None:
    """It holds in the rest of the innermost block."""
    if isinstance(a, Term):
        is_negated = a.call is not None and a.call.function == "not"
        term = negation(a) if is_negated else a
        assert isinstance(term, Term)
        current().scopes[-1].assumed[term] = not is_negated


def decided(a: Bool) -> Bool:
    """Its value, if that has been assumed."""
    match a:
        case Term(call=Call("not", (Term() as inner,))):
            return not known if isinstance(known := decided(inner), bool) else a
        case Term():
            return next(
                (s.assumed[a] for s in current().scopes[a.scope.depth :] if a in s.assumed), a
            )
    return a
