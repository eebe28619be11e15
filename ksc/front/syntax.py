"""The surface syntax: a program as it was written, before types are known."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Generic, TypeAlias, TypeVar

from ksc.front import patterns
from ksc.front.patterns import Pattern, Schema
from ksc.front.reader import Literal, Word
from ksc.lang.errors import Span
from ksc.lang.ir import Directive
from ksc.lang.names import Derivation
from ksc.lang.prims import Prim

T = TypeVar("T", covariant=True)


class View(IntEnum):
    """Which functions some code can name. Each view adds to the one before, and may hide it."""

    BUILTIN = 0  # ksc's own prelude
    PRELUDE = 1  # with what plugins add
    PROGRAM = 2


@dataclass(frozen=True, slots=True, eq=False)
class Name:
    """A function's name. `type` is the base function's argument type, if it is known."""

    derivations: tuple[Derivation, ...]
    base: str
    type: Pattern | None
    span: Span | None
    numbers: tuple[str, ...] = ()  # the variables in a name such as `get$i$n`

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
    """A call. `($prelude (f ...))` looks past the program's functions, and two past a plugin's."""

    name: Name
    operands: tuple[Operand, ...]
    span: Span
    view: View = View.PROGRAM


@dataclass(frozen=True, slots=True, eq=False)
class MakeTuple:
    members: tuple[Operand, ...]
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Conditional:
    condition: Expr
    then: Expr
    otherwise: Expr
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Bind:
    """One name for a value, or a list of names for the members of a tuple.

    The name at the position `pack` takes all the members that the others leave.
    """

    target: str | tuple[str, ...]
    value: Expr
    span: Span
    pack: int | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Assert:
    condition: Expr
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Let:
    """A whole chain of `let` and `assert`, so that its length costs no depth."""

    steps: tuple[Step, ...]
    body: Expr
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Lambda:
    parameters: tuple[Parameter, ...]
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
    operands: tuple[Operand, ...]
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class CoreLoop:
    counter: str
    rounds: Expr | None
    slots: tuple[LoopSlot, ...]
    body: Expr
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Repeat(Generic[T]):
    """`item ...`, once for each member of the packs among `words`. See Note [Repetition]."""

    item: T
    words: frozenset[str]


@dataclass(frozen=True, slots=True, eq=False)
class Position:
    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Member:
    number: str
    whole: Expr
    span: Span


Expr: TypeAlias = (
    Literal | Word | Apply | MakeTuple | Conditional | Let | Lambda | Dummy | As | With | CoreLoop
) | (Position | Member)
Operand: TypeAlias = Expr | Repeat[Expr]
Step: TypeAlias = Bind | Assert | Repeat[Bind]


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
    body: Callable[[], Expr] | None
    associations: tuple[Assoc, ...]
    schema: Schema
    span: Span
    prim: Prim | None = None  # see Note [Prims]
    takes: str = ""  # see Note [Repetition]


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


@dataclass(frozen=True, slots=True, eq=False)
class Import:
    """It declares nothing: whoever gathered the program's sources has read the file."""

    span: Span


@dataclass(frozen=True, slots=True, eq=False)
class Original:
    """The names that the prelude had from the first. See Note [Later functions]."""

    names: frozenset[str]
    span: Span


Declaration: TypeAlias = Definition | Gdef | Rule | Assoc | Import | Original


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
