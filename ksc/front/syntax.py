"""The surface syntax: a program as it was written, before types are known."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from ksc.front import patterns
from ksc.front.patterns import Pattern, Schema
from ksc.front.reader import Literal, Word
from ksc.lang.errors import Span
from ksc.lang.ir import Directive
from ksc.lang.names import Derivation


class Name(NamedTuple):
    """A function's name. `type` is the base function's argument type, if it is known."""

    derivations: tuple[Derivation, ...]
    base: str
    type: Pattern | None
    span: Span | None

    def __str__(self) -> str:
        text = self.base if self.type is None else f"[{self.base} {self.type}]"
        for derivation in reversed(self.derivations):
            text = f"[{derivation.value} {text}]"
        return text


class Parameter(NamedTuple):
    name: str
    type: Pattern


class Apply(NamedTuple):
    """A call. `($prelude (f ...))` is one that looks past the program's own functions."""

    name: Name
    operands: tuple[Expr, ...]
    span: Span
    of_prelude: bool = False


class MakeTuple(NamedTuple):
    members: tuple[Expr, ...]
    span: Span


class Conditional(NamedTuple):
    condition: Expr
    then: Expr
    otherwise: Expr
    span: Span


class Bind(NamedTuple):
    """One name for a value, or a list of names for the members of a tuple."""

    target: str | tuple[str, ...]
    value: Expr
    span: Span


class Assert(NamedTuple):
    condition: Expr
    span: Span


class Let(NamedTuple):
    """A whole chain of `let` and `assert`, so that its length costs no depth."""

    steps: tuple[Bind | Assert, ...]
    body: Expr
    span: Span


class Lambda(NamedTuple):
    parameter: Parameter
    body: Expr
    span: Span


class Dummy(NamedTuple):
    type: Pattern
    span: Span


class As(NamedTuple):
    type: Pattern
    value: Expr
    span: Span


class With(NamedTuple):
    directive: Directive
    region: Expr
    span: Span


class LoopSlot(NamedTuple):
    """`(carry NAME init)`, `(sum init)`, `(sum)`, `(stack extent...)` or `(more)`."""

    kind: str
    name: str
    operands: tuple[Expr, ...]
    span: Span


class CoreLoop(NamedTuple):
    counter: str
    rounds: Expr | None
    slots: tuple[LoopSlot, ...]
    body: Expr
    span: Span


Expr: TypeAlias = (
    Literal | Word | Apply | MakeTuple | Conditional | Let | Lambda | Dummy | As | With | CoreLoop
)


class Assoc(NamedTuple):
    """In the class `kind`, `value` stands for the function `name`."""

    kind: str
    name: Name
    value: Name | str | int
    schema: Schema
    span: Span


class Definition(NamedTuple):
    """A `def`, or with no body an `edef`. Its name is fully typed."""

    name: Name
    result: Pattern
    parameters: tuple[Parameter, ...]
    body: Expr | None
    associations: tuple[Assoc, ...]
    schema: Schema
    span: Span


class Gdef(NamedTuple):
    name: Name
    span: Span


class Rule(NamedTuple):
    label: str
    parameters: tuple[Parameter, ...]
    lhs: Expr
    rhs: Expr
    span: Span


Declaration: TypeAlias = Definition | Gdef | Rule | Assoc


def base_type(derivations: tuple[Derivation, ...], argument: Pattern) -> Pattern | None:
    """The base function's argument type, if that of a function derived from it tells."""
    for derivation in derivations:
        if derivation is Derivation.SUFREVPASS:
            return None
        if derivation in (Derivation.FWD, Derivation.REV, Derivation.SUFREV):
            pair = patterns.members(argument)
            if pair is None or len(pair) != 2:
                return None
            argument = pair[0]
    return argument
