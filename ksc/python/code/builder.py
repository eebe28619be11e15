"""Writes bindings into the innermost open block, and shares equal calls.

One translation is under way in a context at a time, so the functions here find its builder
themselves.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from ksc.lang.errors import Source, Span
from ksc.lang.printer.unparser import quoted
from ksc.lang.types import INTEGER, Type
from ksc.python.code.terms import (
    COMPLEX,
    WORD,
    Atom,
    Binding,
    Block,
    Call,
    Int,
    Invoke,
    Linear,
    Loop,
    Op,
    Operand,
    Scope,
    Slot,
    Term,
    as_atom,
)

S = TypeVar("S", bound=Scope)

LONGEST_LOOP = 2**45  # more rounds than any program will run


class Builder:
    def __init__(self, root: Scope) -> None:
        self.scopes = [root]
        self.span: Span | None = None  # of the user's code that is being evaluated
        self.serials = itertools.count()
        self.made: dict[Call, Term] = {}
        self.equal: dict[Int, tuple[Int, Scope]] = {}  # sizes that have been checked to agree
        self.masks: list[object] = []  # see Note [Masks]
        self.exceptions: dict[str, type[BaseException]] = {}  # that the program raises, by name
        self.sources: dict[Source, None] = {}  # of the `.ks` functions that it calls
        self.cpp: dict[tuple[str, str], None] = {}  # and the C++ files that go with those
        self.has_doubles = False  # see Note [Precision]
        self.narrowings = 0  # of constants to another number's dtype, where paths have met
        self.stretches = False  # see Note [Broadcasting]
        self.negatives: set[str] = set()  # see Note [Negative numbers]
        self.catching: list[tuple[tuple[type, ...], Scope]] = []  # see Note [Exceptions]
        self.assignments = 0  # to globals
        self.work = 0  # counts what has been staged that may fail at run time
        self.calls = 0  # and of that, the calls of definitions

    def is_open(self, scope: Scope) -> bool:
        return scope.depth < len(self.scopes) and self.scopes[scope.depth] is scope


_current: ContextVar[Builder] = ContextVar("builder")
current = _current.get


@contextmanager
def building(builder: Builder) -> Iterator[Builder]:
    token = _current.set(builder)
    try:
        yield builder
    finally:
        _current.reset(token)


def depth() -> int:
    return len(current().scopes) - 1


@contextmanager
def inside(scope: S) -> Iterator[S]:
    scopes = current().scopes
    assert scope.depth == len(scopes)
    scopes.append(scope)
    try:
        yield scope
    finally:
        scopes.pop()


@contextmanager
def back_in(scope: Scope) -> Iterator[None]:
    """Writes into an outer block, just before the branch or loop that is under way there."""
    builder = current()
    assert builder.is_open(scope)
    usual, builder.scopes = builder.scopes, builder.scopes[: scope.depth + 1]
    try:
        yield
    finally:
        builder.scopes = usual


@contextmanager
def located(span: Span | None) -> Iterator[None]:
    builder = current()
    usual, builder.span = builder.span, span
    try:
        yield
    finally:
        builder.span = usual


def variable(t: Type, name: str = "") -> Term:
    builder = current()
    return Term(t, builder.scopes[-1], next(builder.serials), name)


def bind(op: Op, types: Sequence[Type]) -> tuple[Term, ...]:
    builder, outs = current(), tuple(map(variable, types))
    builder.scopes[-1].bindings.append(Binding(outs, op, builder.span))
    builder.calls += isinstance(op, Invoke)
    return outs


def emit(function: str, t: Type, *args: Atom, floats: bool = False) -> Term:
    """A call with no effect. One that `floats` is cheap and cannot fail."""
    builder, call = current(), Call(function, tuple(map(operand, args)), floats)
    builder.work += not floats
    if (term := builder.made.get(call)) and builder.is_open(term.scope):
        return term
    scope = builder.scopes[-1]
    if floats:
        depths = [each.scope.depth for each in call.operands if isinstance(each, Term)]
        scope = builder.scopes[max(depths, default=0)]
    term = builder.made[call] = Term(t, scope, next(builder.serials), call=call)
    scope.bindings.append(Binding((term,), call, builder.span))
    return term


def compute(function: str, t: Type, *args: Atom) -> Atom:
    return as_atom(emit(function, t, *args))


def perform(function: str, *args: Atom) -> None:
    bind(Call(function, tuple(map(operand, args)), has_effect=True), ())


def operand(atom: Atom) -> Operand:
    match atom:
        case Term():
            return atom
        case Linear():
            return _summed(atom)
        case bool():
            return str(atom).lower()
        case int():
            return str((atom + WORD) % (2 * WORD) - WORD)
        case float() if math.isfinite(atom):
            return repr(atom)
        case float():
            return "+nan.0" if math.isnan(atom) else f"{atom:+}.0"
        case complex():
            return emit("tuple", COMPLEX, atom.real, atom.imag)
    return quoted(atom)


def _summed(linear: Linear) -> Term:
    """Older terms come first, so that a loop's invariant part is a sum of its own."""
    (first, coefficient), *rest = linear.parts
    constant = linear.constant

    def step(function: str, a: Atom, b: Atom) -> Term:
        return emit(function, INTEGER, a, b, floats=True)

    def scaled(term: Term, factor: int) -> Term:
        return term if factor == 1 else step("mul", abs(factor), term)

    total = scaled(first, abs(coefficient))
    if coefficient < 0:
        total = step("sub", constant, total)
    elif constant:
        total = step("add" if constant > 0 else "sub", total, abs(constant))
    for term, coefficient in rest:
        total = step("add" if coefficient > 0 else "sub", total, scaled(term, abs(coefficient)))
    return total


def block(scope: Scope, results: Sequence[Atom]) -> Block:
    """Call this while the scope is open."""
    return Block(scope, tuple(map(operand, results)))


def counter(count: Int | None) -> Term:
    """The index of the loop whose body is the innermost block."""
    index = variable(INTEGER, "i")
    index.floors, index.magnitude = (0,), LONGEST_LOOP
    if count is not None:
        index.ceilings = tuple(bound - 1 for bound in (count, *_unless_zero(count)))
        index.magnitude = min(magnitude(count), LONGEST_LOOP)
    return index


def _unless_zero(count: Int) -> list[Int]:
    """In a loop that runs max(0, n) times, the count is n."""
    match count:
        case Linear(0, ((Term(choices=(0, other)), 1),)):
            return [other]
    return []


def magnitude(n: Int) -> int:
    """A bound on |n|."""
    if isinstance(n, int):
        return abs(n)
    return abs(n.constant) + sum([abs(k) * term.magnitude for term, k in n.parts])


def simple_loop(
    count: Int, slot: Slot, t: Callable[[Atom], Type], body: Callable[[Int], Atom]
) -> Term:
    """A loop with one slot, whose body changes no cell. `t` is given the body's result."""
    with inside(Scope(depth() + 1)) as scope:
        index = counter(count)
        if slot.param:
            slot.param.scope = scope
        result = body(Linear.of(index))
        written = block(scope, [result])
    return bind(Loop(index, operand(count), (slot,), written), [t(result)])[0]
