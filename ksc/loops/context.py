"""What every loop pass is given beside its statements."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from ksc.lang.errors import Span
from ksc.loops.affine import Reg
from ksc.loops.ir import For


@dataclass(frozen=True, slots=True)
class Target:
    width: int  # Floats in a vector
    threaded: bool
    float32: bool = False
    eager: bool = False  # do all that is legal, however little it gains; for testing the passes

    @property
    def block(self) -> int:
        """The most terms that are added up in float32: see Note [Long sums]."""
        return 2 if self.eager else 128


@dataclass(frozen=True, slots=True)
class Context:
    """`passes` are the names in the pipeline. A loop's `decisions` are found by its index."""

    target: Target
    passes: Collection[str]
    decisions: dict[tuple[Reg, Span | None], dict[str, None]] = field(default_factory=dict)

    def remark(self, loop: For, decision: str) -> None:
        if not loop.is_boundary:
            self.decisions.setdefault((loop.index, loop.span), {})[decision] = None
