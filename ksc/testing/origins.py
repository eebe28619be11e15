"""Finds the operation that made a result NaN or infinite."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ksc.backends.interpreter.machine import interpret
from ksc.lang.errors import ExecutionError, Span
from ksc.lang.ir import Function
from ksc.lang.prims import Prim
from ksc.lang.symbols import Symbols
from ksc.testing.vectors import Leaves, floats

_MOST_SUSPECTS = 20
_AS_USERS_KNOW_IT: dict[Prim | None, Prim] = {
    Prim.OVER: Prim.DIV,
    Prim.SCALE: Prim.MUL,
    Prim.BOTH: Prim.MUL,
    Prim.PLUS: Prim.ADD,
}


@dataclass(frozen=True, slots=True)
class Suspect:
    """An operation that gave a NaN or an infinity although it was given neither."""

    function: Function
    args: Leaves
    result: float
    place: Span | None

    def __str__(self) -> str:
        known = _AS_USERS_KNOW_IT.get(self.function.prim)
        name = known.value if known else self.function.name.base.name
        operands = " ".join("..." if np.ndim(arg) else str(arg) for arg in self.args)
        call = f"({name} {operands}) gave {self.result}"
        return f"{self.place}: {call}\n{self.place.excerpt()}" if self.place else call


def origin(symbols: Symbols, function: Function, x: Leaves, dtype: str = "float64") -> str | None:
    """None if the result is finite.

    The first suspect may be harmless, as when a branch masks it. So each in turn is left to act
    alone, with the results of the others made finite, until one spoils the result by itself.
    """
    suspects: dict[object, Suspect] = {}

    def spoils(only: object) -> bool:
        def observe(
            called: Function, args: Leaves, ys: Leaves, place: Span | None
        ) -> Leaves | None:
            made = [y for y in ys if isinstance(y, np.floating) and not math.isfinite(y)]
            if not made or not _is_finite(args):
                return None
            if only is None:
                suspects.setdefault((called, place), Suspect(called, args, float(made[0]), place))
            if only in (None, (called, place)):
                return None
            return tuple(type(y)(1) if isinstance(y, np.floating) else y for y in ys)

        steps = None if only is None else 100_000_000
        return not _is_finite(
            interpret(symbols, function, x, dtype=dtype, max_steps=steps, observe=observe)
        )

    if not spoils(None):
        return None
    for key in list(suspects)[: _MOST_SUSPECTS * (len(suspects) > 1)]:
        with suppress(ExecutionError):
            if spoils(key):
                return str(suspects[key])
    if suspects:
        return str(next(iter(suspects.values())))
    if not _is_finite(x):
        return "an argument is NaN or infinite"
    return "no one operation is to blame: a literal is not finite, or a sum overflowed"


def _is_finite(leaves: Leaves) -> bool:
    scalars = [float(leaf) if isinstance(leaf, np.floating) else leaf for leaf in leaves]
    return bool(np.isfinite(floats(scalars)).all())
