"""What the later stages ask of the symbol table, and what it asks of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from ksc.lang.errors import Span
from ksc.lang.ir import Body, Function
from ksc.lang.names import Derivation, DerivedFun
from ksc.lang.types import Type

Associate: TypeAlias = Function | str | int


@dataclass(frozen=True, slots=True)
class Rewrite:
    """A `rule` declaration. Both sides have the same parameter types and result types."""

    label: str
    lhs: Body
    rhs: Body
    span: Span | None


class Symbols(Protocol):
    """The one symbol table: the program, the prelude, and every edef generated so far."""

    @property
    def rewrites(self) -> Sequence[Rewrite]:
        """The program's `rule` declarations, in order."""

    def builtin(self, name: str, operands: tuple[Type, ...]) -> Function:
        """ksc's own function of this name for these operands, whatever hides it."""

    def lookup(self, name: DerivedFun, span: Span | None = None) -> Function:
        """The function that the program means by a fully typed name."""

    def derived(self, derivation: Derivation, function: Function) -> Function:
        """The hand-written function with this derived name, or else one to be generated."""

    def associate(self, kind: str, function: Function) -> Associate | None:
        """What stands for `function` in the class `kind`.

        A derivation's name is a class too, which holds the hand-written rules and no others.
        """

    def associates(self, function: Function) -> dict[str, Associate]:
        """What stands for `function` in each class in which anything does."""


class Deriver(Protocol):
    """Generates derived functions. The table knows their signatures, and asks only for bodies."""

    def derive(self, derivation: Derivation, function: Function) -> Body:
        """The body of `[derivation function]`. A generated BOG always has the type `$Bog`."""
