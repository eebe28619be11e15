"""Structured names: what was derived, how, and from which function at which argument type."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from ksc.lang.types import Type


class Derivation(Enum):
    FWD = "fwd"
    REV = "rev"
    SUFREV = "sufrev"
    SUFFWDPASS = "suffwdpass"
    SUFREVPASS = "sufrevpass"
    SHAPE = "shape"
    CL = "CL"
    D = "D"


@dataclass(frozen=True, slots=True)
class BaseFunId:
    """A function that is derived from no other. Its type is None only before type checking."""

    name: str
    arg_type: Type | None

    def __str__(self) -> str:
        return self.name if self.arg_type is None else f"[{self.name} {self.arg_type}]"


@dataclass(frozen=True, slots=True)
class DerivedFun:
    """Anything callable. Derivations are outermost first: `[fwd [rev f]]` has (FWD, REV)."""

    derivations: tuple[Derivation, ...]
    base: BaseFunId

    def derived(self, derivation: Derivation) -> DerivedFun:
        return DerivedFun((derivation, *self.derivations), self.base)

    @property
    def inner(self) -> DerivedFun:
        """The function to which the outermost derivation applies."""
        return DerivedFun(self.derivations[1:], self.base)

    def __str__(self) -> str:
        opened = "".join(f"[{derivation.value} " for derivation in self.derivations)
        return f"{opened}{self.base}{']' * len(self.derivations)}"
