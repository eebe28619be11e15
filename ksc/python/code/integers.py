"""Arithmetic on sizes and subscripts, and what can be seen of their signs.

Python wraps a negative subscript round and clips a slice to its array. Most programs do neither,
and a little linear reasoning shows it: then no test is written, and equal sizes are equal values.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from ksc.lang.types import BOOL, FLOAT, INTEGER
from ksc.python.code.builder import emit, magnitude
from ksc.python.code.logic import both, negation
from ksc.python.code.terms import (
    COMPLEX,
    WORD,
    Atom,
    Bool,
    Int,
    Linear,
    Term,
    as_int,
    terms_in,
    type_of,
)

MODEST = 2**31  # sizes are taken to be below this, but only to tell what cannot overflow
_LONGEST_PROOF = 6


def is_natural(n: Int, steps: int = _LONGEST_PROOF) -> bool:
    """Whether n >= 0 can be shown, by putting bounds for the newest term, again and again."""
    if isinstance(n, int):
        return n >= 0
    if not steps:
        return False
    term, k = n.parts[-1]
    rest = Linear(n.constant, n.parts[:-1]) if len(n.parts) > 1 else n.constant
    bounds = term.floors if k > 0 else term.ceilings
    if any(is_natural(rest + bound * k, steps - 1) for bound in bounds):
        return True
    is_new = bool(term.choices) and term.choices != bounds
    return is_new and all(is_natural(rest + choice * k, steps - 1) for choice in term.choices)


def bounded(
    term: Term, most: int, floors: Iterable[Int] = (), ceilings: Iterable[Int] = ()
) -> Linear:
    """Records what is known of a term."""
    term.magnitude = min(term.magnitude, most)
    term.floors, term.ceilings = term.floors or tuple(floors), term.ceilings or tuple(ceilings)
    return Linear.of(term)


def size(tensor: Atom, axis: int) -> Int:
    return bounded(emit("$size", INTEGER, axis, tensor, floats=True), MODEST, [0])


def less(a: Int, b: Int) -> Bool:
    if is_natural(b - a - 1):
        return True
    return not is_natural(a - b) and emit("lt", BOOL, a, b, floats=True)


def at_most(a: Int, b: Int) -> Bool:
    return negation(less(b, a))


def equal(a: Int, b: Int) -> Bool:
    if a == b:
        return True
    differ = is_natural(a - b - 1) or is_natural(b - a - 1)
    return not differ and emit("eq", BOOL, a, b, floats=True)


def within(n: Int, low: Int, high: Int) -> Bool:
    return both(at_most(low, n), at_most(n, high))


def _one_of(function: str, a: Int, b: Int, *condition: Bool) -> Term:
    term = emit(function, INTEGER, *condition, a, b, floats=True)
    term.choices, term.magnitude = (a, b), min(max(magnitude(a), magnitude(b)), WORD)
    return term


def maximum(a: Int, b: Int) -> Int:
    if is_natural(a - b) or is_natural(b - a):
        return a if is_natural(a - b) else b
    match a, b:
        case 0, Linear(c, ((Term(floors=(0, inner), choices=(0, _)), 1),)) if c < 0:
            return maximum(0, inner + c)  # max(0, max(0, n) - 1) = max(0, n - 1)
    return bounded(_one_of("max", a, b), WORD, floors=(a, b))


def minimum(a: Int, b: Int) -> Int:
    if is_natural(a - b) or is_natural(b - a):
        return b if is_natural(a - b) else a
    return bounded(_one_of("min", a, b), WORD, ceilings=(a, b))


def choose(condition: Bool, a: Int, b: Int) -> Int:
    if isinstance(condition, bool) or a == b:
        return a if condition else b
    return Linear.of(_one_of("$select", a, b, condition))


def select(condition: Bool, a: Atom, b: Atom) -> Atom:
    """For scalars of any type. Both have been computed."""
    if isinstance(condition, bool):
        return a if condition else b
    t = type_of(a)
    if t is INTEGER:
        return choose(condition, as_int(a), as_int(b))
    if t is BOOL and isinstance(a, bool) and isinstance(b, bool):
        return a if a == b else condition if a else negation(condition)
    if t == COMPLEX:
        pairs = ([emit(f"get${k}$2", FLOAT, z) for z in (a, b)] for k in (1, 2))
        return emit("tuple", COMPLEX, *(select(condition, *pair) for pair in pairs))
    return emit("$select", t, condition, a, b)


def times(a: Int, b: Int) -> Int:
    """For a product that cannot overflow."""
    if isinstance(a, int):
        return b * a
    if isinstance(b, int):
        return a * b
    a, b = sorted((a, b), key=lambda factor: factor.parts[-1][0].serial)
    floors = [0] if is_natural(a) and is_natural(b) else []
    return bounded(emit("mul", INTEGER, a, b, floats=True), magnitude(a) * magnitude(b), floors)


def product(factors: Iterable[Int]) -> Int:
    """How many elements an array has."""
    one: Int = 1
    return reduce(times, factors, one)


def _truncated(function: str, a: Int, b: Int) -> Term:
    return emit(function, INTEGER, a, b, floats=isinstance(b, int) and b != 0)


def _rounds_up(a: Int, b: Int) -> Bool:
    """Whether the quotient that `div` gives, which is rounded towards 0, is above the floor."""
    rest = Linear.of(_truncated("mod", a, b))
    if is_natural(b):
        return not is_natural(a) and less(rest, 0)
    flag = select(less(b, 0), less(0, rest), less(rest, 0))
    assert isinstance(flag, bool | Term)
    return flag


def quotient(a: Int, b: Int) -> Int:
    """a // b"""
    if isinstance(b, int) and (b == 1 or (b and isinstance(a, int))):
        return a // b if isinstance(a, int) else a
    most = magnitude(a) // abs(b) + 1 if isinstance(b, int) and b else magnitude(a)
    if is_natural(a) and is_natural(b):
        return bounded(_truncated("div", a, b), most, [0], [a])
    rounded = bounded(_truncated("div", a, b), most)
    return choose(_rounds_up(a, b), rounded - 1, rounded)


def remainder(a: Int, b: Int) -> Int:
    """a % b"""
    if isinstance(a, int) and isinstance(b, int) and b:
        return a % b
    rest = _truncated("mod", a, b)
    if not (is_natural(a) and is_natural(b)):
        moved = emit("add", INTEGER, rest, b)
        rest = emit("$select", INTEGER, _rounds_up(a, b), moved, rest)
    if is_natural(b):
        return bounded(rest, magnitude(b), [0], [b - 1])
    return bounded(rest, magnitude(b))


def steps(start: Int, stop: Int, step: Int) -> Int:
    """len(range(start, stop, step)), for a step that is not 0"""
    forwards = less(0, step)
    distance, stride = choose(forwards, stop - start, start - stop), choose(forwards, step, -step)
    if stride == 1:
        return maximum(0, distance)
    return maximum(0, quotient(maximum(0, distance) + stride - 1, stride))


def natural(n: Int) -> Int:
    """Records that a term which has been read from somewhere is a valid index or size."""
    for term in terms_in(n):
        bounded(term, MODEST, [0])
    return n
