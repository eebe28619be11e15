"""The reference interpreter as a backend."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ksc.backends.interpreter.machine import OutOfSteps, interpret
from ksc.backends.leaves import Leaf, objects
from ksc.calling.kernel import Outcome, OverBudget, Resources
from ksc.driver.compiler_thread import on_compiler_thread
from ksc.lang.ir import Body, Function
from ksc.lang.symbols import Symbols


@dataclass(frozen=True, slots=True)
class Interpreted:
    symbols: Symbols
    function: Function
    floats: str
    resources: Resources
    optimised: Callable[[Function], Body]

    def run(self, arguments: Sequence[Leaf]) -> Outcome:
        work = partial(interpret, self.symbols, self.function, arguments, dtype=self.floats)
        work = partial(work, optimised=self.optimised)
        try:  # it derives bodies as it meets them, so it runs as the compiler does
            results = on_compiler_thread(
                partial(work, max_steps=self.resources.work_budget or None)
            )
        except OutOfSteps as error:
            raise OverBudget(str(error)) from None
        return Outcome(list(map(_unshared, results)), work=0, bytes=0)


def _unshared(leaf: Leaf) -> Leaf:
    """A result may be an argument, a view, or a part of a tape."""
    if not isinstance(leaf, np.ndarray):
        return leaf
    if leaf.dtype == object:
        return objects([_unshared(inner) for inner in leaf.flat], leaf.shape)
    return leaf.copy()
