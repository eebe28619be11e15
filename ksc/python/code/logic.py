"""Bools, which are folded where they are known."""

from __future__ import annotations

from ksc.lang.types import BOOL
from ksc.python.code.builder import emit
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
