"""The ways to run a function under test.

Note [Engines]
The interpreter starts at once and shows every operation, which is how inputs are repaired, rounding
is measured and rules are blamed. C++ shows nothing and takes seconds to build. It serves for edefs
that have no Python, for functions that are too slow to interpret, and when the user asks for it.
With "both", the interpreter does all that, and one kernel, the gradient, is then held against it.
"""

from __future__ import annotations

import math
import re
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Protocol

import numpy as np

from ksc.backends.interpreter.arrays import laid_out
from ksc.backends.interpreter.decoding import Decoder
from ksc.backends.interpreter.machine import Machine, Observer, OutOfSteps
from ksc.backends.leaves import Leaf, dtype_of, narrowed, objects, rectangular
from ksc.calling.kernel import Kernel, OverBudget
from ksc.driver.program import Program
from ksc.lang.errors import ExecutionError, Span
from ksc.lang.ir import Function
from ksc.lang.prims import Prim
from ksc.lang.symbols import Symbols
from ksc.lang.types import FLOAT, Tensor, Type, depth, has_derivative, is_flat, scalar_of
from ksc.testing.modes import COMPARISONS
from ksc.testing.vectors import Leaves, extents, floats, refilled
from ksc.transforms.recipes import Grad, Pullback, Recipe, Wrt

EPSILON = 2.0**-52

_PIECEWISE = COMPARISONS | {Prim.MAX, Prim.MIN}
_EXACT = {Prim.AT, Prim.SELECT, Prim.UNBOX, Prim.NEG, Prim.TO_FLOAT, Prim.STOP_GRADIENT}
_HUGE = 1e150
_MEMORY_BUDGET = 1 << 30
_EXHAUSTION = re.compile("recursion is too deep|out of memory")


@dataclass(frozen=True, slots=True)
class Comparison:
    left: Any
    right: Any
    holds: bool


@dataclass(frozen=True, slots=True)
class Behaviour:
    """What the checks know of an edef: from its `Prim`, or else from the prelude's associations."""

    is_exact: bool  # it does not round
    has_kinks: bool  # anywhere, for all that is known
    has_kink_at_zero: bool
    is_never_zero: bool  # but by underflow
    compares: bool

    @staticmethod
    def of(symbols: Symbols, function: Function) -> Behaviour:
        graph, singular = (symbols.associate(kind, function) for kind in ("$graph", "$singular"))
        is_piecewise = function.prim in _PIECEWISE or graph == "piecewise linear"
        return Behaviour(
            is_exact=is_piecewise or function.prim in _EXACT,
            has_kinks=is_piecewise or not function.is_primitive,
            has_kink_at_zero=bool(singular) or function.prim is Prim.POW or graph == "kink at 0",
            is_never_zero=graph == "positive",
            compares=function.prim in COMPARISONS,
        )


@dataclass(slots=True)
class Trace:
    """What is known of one run, up to the first Float that is not finite."""

    operations: int = 0
    places: set[tuple[Function, int]] = field(default_factory=set)
    comparisons: deque[Comparison] = field(default_factory=lambda: deque(maxlen=12))
    spoiled: bool = False  # by such a Float
    extreme: bool = False  # some Float's square would overflow or underflow
    smooth: bool = False  # as every operation on a Float was, at its operands

    def note(
        self,
        behaviour: Callable[[Function], Behaviour],
        function: Function,
        args: Leaves,
        results: Leaves,
        place: Span | None,
    ) -> None:
        self.operations += 1
        known, result = behaviour(function), results[0]
        is_made = isinstance(result, float) and not known.is_exact
        is_unusual = is_made and not 1 / _HUGE <= abs(result) <= _HUGE
        if is_unusual and _is_extreme(result, args, known):
            self.extreme = True
        if self.spoiled:
            return
        self.places.add((function, id(place)))
        if known.compares:
            self.comparisons.append(Comparison(args[0], args[1], bool(result)))
        elif function.prim is Prim.REQUIRE:
            self.comparisons.clear()
        if isinstance(args[0], float) and (
            known.has_kinks or (known.has_kink_at_zero and args[0] == 0)
        ):
            self.smooth = False
        self.spoiled = is_unusual and not math.isfinite(result)


def _is_extreme(result: float, args: Leaves, known: Behaviour) -> bool:
    """A mask such as -inf is exact, and so is what comes of it: neither excuses a derivative."""
    if any(isinstance(arg, float) and not math.isfinite(arg) for arg in args):
        return False
    return known.is_never_zero if result == 0 else not math.isnan(result)


class Engine(Protocol):
    """A run raises ExecutionError if it fails, and OverBudget if it outlasts `budget`."""

    budget: int  # for a function; a derivative is allowed more
    allowance: int  # of work, for all that is done with one function
    work: int  # so far
    rounding: float  # of a result, beyond what `shaken` shows

    def run(
        self, function: Function, x: Leaves, budget: int, trace: Trace | None = None
    ) -> Leaves: ...

    def shaken(
        self, function: Function, x: Leaves, budget: int, rng: np.random.Generator
    ) -> Leaves:
        """The results, had each operation been rounded some other way."""


class Interpreter:
    budget, allowance, rounding = 25_000, 150_000, 0.0

    def __init__(self, symbols: Symbols) -> None:
        self.decoder, self.work = Decoder(symbols, "float64"), 0
        self.behaviour = cache(partial(Behaviour.of, symbols))

    def run(self, function: Function, x: Leaves, budget: int, trace: Trace | None = None) -> Leaves:
        if trace is None:
            return self._run(function, x, budget, None)
        trace.smooth = True
        return self._run(function, x, budget, partial(trace.note, self.behaviour))

    def shaken(
        self, function: Function, x: Leaves, budget: int, rng: np.random.Generator
    ) -> Leaves:
        def shake(called: Function, args: Leaves, results: Leaves, _: Span | None) -> Leaves | None:
            if self.behaviour(called).is_exact or not isinstance(results[0], float):
                return None
            return results[0] * (1 + EPSILON * rng.uniform(-2, 2)), *results[1:]

        return self._run(function, x, budget, shake)

    def _run(self, function: Function, x: Leaves, budget: int, observe: Observer | None) -> Leaves:
        machine = Machine(self.decoder, budget, observe)
        try:
            return machine.run(function, x)
        except OutOfSteps as error:
            raise OverBudget(str(error)) from None
        finally:
            self.work += machine.operations


class Native:
    """A function itself is built with no passes, which might drop a loop that never ends."""

    budget, allowance, rounding = 5_000_000, 50_000_000, EPSILON

    def __init__(self, program: Program) -> None:
        self.program, self.work = program, 0
        self.plain = Program(program.sources, replace(program.settings, passes=""))

    def run(self, function: Function, x: Leaves, budget: int, trace: Trace | None = None) -> Leaves:
        program = self.program if function.name.derivations else self.plain
        kernel = _kernel(program, Recipe(str(function.name)), function.arg_leaves, budget)
        self.work += self.allowance // 20_000  # for the call itself
        try:
            outcome = kernel.run(list(map(_as_declared, x, function.arg_leaves)))
        except OverBudget:
            self.work += budget
            raise
        except ExecutionError as error:
            if _EXHAUSTION.search(str(error)):
                self.work += budget
                raise OverBudget(str(error)) from None
            raise
        self.work += outcome.work
        if trace:
            trace.operations = outcome.work
        return tuple(outcome.leaves)

    def shaken(
        self, function: Function, x: Leaves, budget: int, rng: np.random.Generator
    ) -> Leaves:
        return self.run(function, x, budget)


class CompiledGradient(Interpreter):
    """For `[rev f]` it runs what `ksc.grad` would, if the operands have the kernel's types.

    That is chosen to serve most of the `examples`, which are operands too.
    """

    def __init__(
        self,
        symbols: Symbols,
        program: Program,
        function: Function,
        reverse: Function,
        examples: Sequence[Leaves],
    ) -> None:
        super().__init__(symbols)
        self.function, self.reverse = function, reverse
        [(self.types, _)] = Counter([self._given(x)[1] for x in examples]).most_common(1)
        wrt = tuple(range(len(function.params)))
        gradient = Grad(Wrt(wrt, True), False) if function.result is FLOAT else Pullback(wrt)
        usual = Program(program.sources, replace(program.settings, threads=None))
        recipe = Recipe(str(function.name), (gradient,))
        self.kernel = _kernel(usual, recipe, self.types, Native.allowance)

    def _given(self, operands: Leaves) -> tuple[list[Leaf], tuple[Type, ...]]:
        """The kernel's arguments, rectangular where they can be, and their types."""
        count, is_scalar = len(self.function.arg_leaves), self.function.result is FLOAT
        pairs = [
            (_as_narrow(leaf, t), t)
            for k, (leaf, t) in enumerate(zip(operands, self.reverse.arg_leaves, strict=True))
            if k < count or (has_derivative(t) and not is_scalar)
        ]
        return [leaf for leaf, _ in pairs], tuple(narrowed(t, leaf) for leaf, t in pairs)

    def serves(self, operands: Leaves) -> bool:
        return self._given(operands)[1] == self.types

    def run(self, function: Function, x: Leaves, budget: int, trace: Trace | None = None) -> Leaves:
        if function is not self.reverse or not self.serves(x):
            return super().run(function, x, budget, trace)
        found = self.kernel.run(self._given(x)[0]).leaves
        is_scalar = self.function.result is FLOAT
        return refilled(found, x[-1] * floats(found)) if is_scalar else tuple(found)

    def shaken(
        self, function: Function, x: Leaves, budget: int, rng: np.random.Generator
    ) -> Leaves:
        """The kernel's results move as far as the interpreter's do."""
        shaken = super().shaken(function, x, budget, rng)
        if function is not self.reverse:
            return shaken
        found, usual = self.run(function, x, budget), super().run(function, x, budget)
        if not extents(found) == extents(shaken) == extents(usual):
            return found
        return refilled(found, floats(found) + (floats(shaken) - floats(usual)))


def _kernel(program: Program, recipe: Recipe, types: tuple[Type, ...], budget: int) -> Kernel:
    kernel = program.compiled(recipe, types).runner
    assert isinstance(kernel, Kernel)
    return kernel.within(
        replace(program.resources, work_budget=budget, memory_budget=_MEMORY_BUDGET)
    )


def _as_narrow(leaf: Leaf, t: Type) -> Leaf:
    if isinstance(t, Tensor):
        flat = rectangular(leaf, depth(t), dtype_of(scalar_of(t), "float64"))
        return _as_declared(leaf, t) if flat is None else np.ascontiguousarray(flat)
    return leaf


def _as_declared(leaf: Leaf, t: Type) -> Leaf:
    """A result may be flat although its type allows ragged rows; an argument may not."""
    if not isinstance(t, Tensor):
        return leaf
    leaf = laid_out(leaf, t, "float64")
    if is_flat(t):
        return np.ascontiguousarray(leaf)
    return objects([_as_declared(row, t.element) for row in leaf.flat], leaf.shape)
