"""The surface syntax: a program as it was written, before types are known."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from ksc.front import patterns
from ksc.front.patterns import Pattern, Schema
from ksc.front.reader import Literal, Word
from ksc.lang.errors import Span
from ksc.lang.ir import Directive
from ksc.lang.names import Derivation


@dataclass(frozen=True, slots=True, eq=False)
class Name:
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


@dataclass(frozen=True, slots=True, eq=False)
class Parameter:
    name: str
    type: Pattern


@dataclass(frozen=True, slots=True, eq=False)
class Apply:
    """A call. `($prelude (f ...))` is one that looks past the program's own functions."""

    name: Name
    operands: tuple[Expr, ...]
    span: Span
    of_prelude: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class MakeTuple:
    members: tuple[Expr, ...]
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Conditional:
    condition: Expr
    then: Expr
    otherwise: Expr
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Bind:
    """One name for a value, or a list of names for the members of a tuple."""

    target: str | tuple[str, ...]
    value: Expr
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Assert:
    condition: Expr
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Let:
    """A whole chain of `let` and `assert`, so that its length costs no depth."""

    steps: tuple[Bind | Assert, ...]
    body: Expr
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Lambda:
    parameter: Parameter
    body: Expr
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Dummy:
    type: Pattern
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class As:
    type: Pattern
    value: Expr
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class With:
    directive: Directive
    region: Expr
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class LoopSlot:
    """`(carry NAME init)`, `(sum init)`, `(sum)`, `(stack extent...)` or `(more)`."""

    kind: str
    name: str
    operands: tuple[Expr, ...]
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class CoreLoop:
    counter: str
    rounds: Expr | None
    slots: tuple[LoopSlot, ...]
    body: Expr
    span: Span


Expr: TypeAlias = (
    Literal | Word | Apply | MakeTuple | Conditional | Let | Lambda | Dummy | As | With | CoreLoop
)


@dataclass(frozen=True, slots=True, eq=False)
class Assoc:
    """In the class `kind`, `value` stands for the function `name`."""

    kind: str
    name: Name
    value: Name | str | int
    schema: Schema
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Definition:
    """A `def`, or with no body an `edef`. Its name is fully typed."""

    name: Name
    result: Pattern
    parameters: tuple[Parameter, ...]
    body: Expr | None
    associations: tuple[Assoc, ...]
    schema: Schema
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Gdef:
    name: Name
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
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
