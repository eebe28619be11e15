"""The reference interpreter as a backend."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ksc.api.workroom import deeply
from ksc.backends.interpreter import OutOfSteps, interpret
from ksc.backends.kernel import Outcome, OverBudget, Resources
from ksc.backends.leaves import UNITS, Leaf, Tape, objects
from ksc.lang.ir import Function
from ksc.lang.symbols import Symbols
from ksc.lang.types import BOG, UNIT, Tensor, Type, is_flat, row_type, scalar_of


@dataclass(frozen=True, slots=True)
class Interpreted:
    symbols: Symbols
    function: Function
    floats: str
    resources: Resources

    def run(self, arguments: Sequence[Leaf]) -> Outcome:
        function, budget = self.function, self.resources.work_budget or None
        given = list(map(_argument, arguments, function.arg_leaves))
        try:  # it derives bodies as it meets them, so it is a part of the compiler
            results = deeply(
                lambda: interpret(
                    self.symbols, function, given, dtype=self.floats, max_steps=budget
                )
            )
        except OutOfSteps as error:
            raise OverBudget(str(error)) from None
        return Outcome(list(map(self._result, results, function.result_leaves)), 0, 0)

    def _result(self, value: Any, t: Type) -> Leaf:
        if not isinstance(t, Tensor):
            return self._tape(value) if t is BOG else value
        if not is_flat(t):
            rows = objects([self._result(row, row_type(t)) for row in value], [len(value)])
            return rows if t.rank == 1 else _merge_axes(rows, t.rank)
        if t.element is BOG:
            return _each(self._tape, value)
        return np.empty(value.shape, UNITS) if t.element == UNIT else np.array(value, order="C")

    def _tape(self, box: object) -> Tape | None:
        return None if box is None else Tape(f"interpreter {self.floats}", box)


def _argument(leaf: Leaf, t: Type) -> Any:
    if not isinstance(t, Tensor):
        return leaf.box if isinstance(leaf, Tape) else leaf
    if not is_flat(t):
        return [_argument(row, row_type(t)) for row in leaf]
    return _each(lambda tape: _argument(tape, BOG), leaf) if scalar_of(t) is BOG else leaf


def _each(change: Callable[[Any], object], array: Any) -> Leaf:
    return objects([change(item) for item in array.flat], array.shape)


def _merge_axes(rows: Leaf, rank: int) -> Leaf:
    return np.stack(list(rows)) if len(rows) else objects([], [0] * rank)
