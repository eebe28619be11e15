"""What the sweeps of both modes ask about the functions that they meet."""

from __future__ import annotations

from typing import Protocol

from ksc.ad.overwrites import Contract
from ksc.ad.rules import Mask, Rules
from ksc.lang.errors import Span
from ksc.lang.ir import Function
from ksc.lang.names import Derivation


class Callees(Protocol):
    """`wrt` picks the active arguments. `unbounded` is said of the seeds: see Note [Zero wins]."""

    @property
    def rules(self) -> Rules: ...

    def rule(self, mode: Derivation, function: Function, span: Span | None) -> Function | None:
        """The rule that was written or transposed for a mode, or None if the body must serve."""

    def dual(self, function: Function, wrt: Mask, *, unbounded: bool) -> Function:
        """(x..., dx...) -> (y..., dy...), made from the body."""

    def passes(
        self, function: Function, wrt: Mask, contract: Contract, *, unbounded: bool
    ) -> tuple[Function, Function]:
        """x... -> (y..., bog)  and  (x..., dy..., bog) -> dx..., made from the body."""

    def forward_pass(self, function: Function) -> Function:
        """What to call for a hand-written `[suffwdpass f]`."""
