"""What must hold of a function at one valid input."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from ksc.backends.leaves import Array
from ksc.calling.kernel import OverBudget
from ksc.front.table import SymbolTable
from ksc.lang.errors import ExecutionError
from ksc.lang.ir import Function
from ksc.lang.names import Derivation
from ksc.lang.types import FLOAT, scalar_of
from ksc.testing.differences import judge
from ksc.testing.engines import EPSILON, Engine, Trace
from ksc.testing.modes import Mode, equals_of, modes_of, written
from ksc.testing.vectors import Leaves, discrete, extents, floats, refilled, tangent_of, value_of

Runner: TypeAlias = Callable[[Function, Leaves], Leaves]

_DERIVATIVE_BUDGET = 10  # as a multiple of its function's
_NUDGE = 1e-4


class TooSlow(Exception):
    """The function ended, but a derivative or an associate did not."""


@dataclass(frozen=True, slots=True)
class Point:
    function: Function
    x: Leaves
    y: Leaves
    trace: Trace
    moving: Array  # for each Float of x, whether the derivative in it is checked

    def direction(self, dx: Array) -> Leaves:
        return tangent_of(self.x, self.function.arg_leaves, dx)

    def cotangent(self, dy: Array) -> Leaves:
        return tangent_of(self.y, self.function.result_leaves, dy)

    @property
    def scales(self) -> Array:
        """How far each Float may move. A share of its size keeps it in most domains."""
        sizes = abs(floats(self.x))
        return np.where((sizes > 0) & np.isfinite(sizes), sizes, 1.0)


@dataclass(frozen=True, slots=True)
class Probe:
    """A direction and a cotangent. Only a `full` one shows whether the function has a kink."""

    dx: Array
    dy: Array
    full: bool = False


@dataclass(eq=False)
class Fault(Exception):
    """`culprit` gave what is wrong: a derived function, or an associate."""

    point: Point
    mode: str
    culprit: Function
    problem: str
    details: dict[str, Any]
    probe: Probe | None = None
    operands: Leaves | None = None  # on which the culprit gave a NaN or an infinity


class Examiner:
    """Raises Fault for what is wrong."""

    def __init__(self, table: SymbolTable, engine: Engine, tolerance: float) -> None:
        self.table, self.engine, self.tolerance = table, engine, tolerance
        self.modes = cache(partial(modes_of, table))
        self.slopes: list[float] = []  # the first that were found right
        self.answers: dict[Mode, tuple[Leaves, Leaves]] = {}  # operands, and what each mode gave

    def run(self, function: Function, x: Leaves) -> Leaves:
        try:
            return self.engine.run(function, x, _DERIVATIVE_BUDGET * self.engine.budget)
        except OverBudget:
            raise TooSlow(function) from None

    def point(self, function: Function, x: Leaves, moving: Array | None = None) -> Point | None:
        trace = Trace()
        try:
            y = self.engine.run(function, x, _DERIVATIVE_BUDGET * self.engine.budget, trace)
        except ExecutionError:
            return None
        moving = np.isfinite(floats(x)) if moving is None else moving
        return Point(function, x, y, trace, moving) if np.isfinite(floats(y)).all() else None

    def examine(self, point: Point, rng: np.random.Generator, *, alone: bool = False) -> bool:
        """Whether the point told anything.

        If it is the only one, every mode must be finite there, since no other point will tell.
        """
        self._check_values(point, rng)
        if not self.modes(point.function):
            return True
        probes = _probes(point, rng)
        told = [self.confirmed(point, probe) for probe in probes]
        if alone and not told[0] and not self._is_finite(point, probes[0]):
            return False
        return any(told) and bool(point.moving.any()) and floats(point.y).size > 0

    def _is_finite(self, point: Point, probe: Probe) -> bool:
        try:
            claims = [self._claims(point, probe, m, self.run) for m in self.modes(point.function)]
        except (ExecutionError, Fault):
            return False
        return all(np.isfinite(each).all() for each in claims)

    def confirmed(self, point: Point, probe: Probe) -> bool:
        """A fault at one point alone, on the edge of a branch, is a kink that has been hidden.

        For `if` differentiates the branch taken, and `(if (eq x 0.0) 0.0 x)` has no slope at 0.
        """
        try:
            return self._check_slopes(point, probe)
        except Fault as fault:
            if point.trace.extreme:  # where even a right rule may overflow
                return False
            if point.trace.smooth or fault.operands:
                raise
            rng = np.random.default_rng(0)
            for _ in range(4):
                nudge = _NUDGE * point.scales * rng.normal(size=probe.dx.size) * (probe.dx != 0)
                x = refilled(point.x, floats(point.x) + nudge)
                nearby = self.point(point.function, x, point.moving)
                if nearby and extents(nearby.y) == extents(point.y):
                    try:
                        self._check_slopes(nearby, probe)
                    except Fault:
                        raise fault from None
                    break
            return False

    # Values

    def _check_values(self, point: Point, rng: np.random.Generator) -> None:
        function, y = point.function, point.y
        for kind, other in equals_of(self.table, function).items():
            self._check_value(point, kind, other, y, rng)
        if first := written(self.table, Derivation.SUFFWDPASS, function):
            self._check_value(point, "suffwdpass", first, y, rng)
        if shape := written(self.table, Derivation.SHAPE, function):
            expected = self.table.builtin("shape", (function.result,))
            self._check_value(point, "shape", shape, self.run(expected, y), rng)

    def _check_value(
        self, point: Point, kind: str, other: Function, wanted: Leaves, rng: np.random.Generator
    ) -> None:
        def value(run: Runner, x: Leaves) -> Leaves:
            return run(other, x)[: len(wanted)]

        try:
            given = value(self.run, point.x)
        except ExecutionError as error:
            raise Fault(point, kind, other, "fails", {"error": str(error)}) from None
        if extents(given) == extents(wanted) and discrete(given) == discrete(wanted):
            excess = abs(floats(given) - floats(wanted)) - self.tolerance * abs(floats(wanted))
            if (excess <= 0).all():
                return
            noise = self._rounding(point, lambda run, x: floats(run(point.function, x)))
            noise += self._rounding(point, lambda run, x: floats(value(run, x)))
            if point.trace.extreme or (excess <= 10 * noise + self.tolerance**2).all():
                return
        t = other.result if kind == "shape" else point.function.result
        details = {"expected": value_of(wanted, t), "actual": value_of(given, t)}
        raise Fault(point, kind, other, "gives another value", details)

    def _rounding(self, point: Point, compute: Callable[[Runner, Leaves], Array]) -> Array:
        """How much a result changes if the input and each operation are rounded otherwise."""
        rng, x = np.random.default_rng(0), floats(point.x)
        usual = compute(self.run, point.x)
        noise = np.full(usual.size, self.engine.rounding)
        shaken = partial(
            self.engine.shaken, budget=_DERIVATIVE_BUDGET * self.engine.budget, rng=rng
        )
        for _ in range(4):
            nearby = refilled(
                point.x, x * (1 + EPSILON * rng.uniform(-2, 2, x.size) * point.moving)
            )
            try:
                other = compute(shaken, nearby)
            except (ExecutionError, Fault):  # the point is on an edge
                continue
            if other.shape == usual.shape:
                noise = np.fmax(noise, abs(other - usual))
        return noise

    # Derivatives

    def derivative(self, point: Point, probe: Probe, mode: Mode, run: Runner) -> Leaves:
        if mode.follows:
            bog = run(mode.follows, point.x)[len(point.y) :]
            return run(mode.function, (*point.cotangent(probe.dy), *bog))
        given = operands(point, probe, mode)
        found = run(mode.function, given)
        self.answers.setdefault(mode, (given, found))
        return found

    def _claims(self, point: Point, probe: Probe, mode: Mode, run: Runner) -> Array:
        """Forward, each result's slope. In reverse, the terms of that of cotangent · result."""
        derivative = self.derivative(point, probe, mode, run)
        function = point.function
        like, types = (
            (point.y, function.result_leaves) if mode.is_forward else (point.x, function.arg_leaves)
        )
        shapes = zip(extents(derivative), extents(like), types, strict=True)
        if any(a != b and scalar_of(t) is FLOAT for a, b, t in shapes):
            t = function.result if mode.is_forward else function.arg_type
            shown = value_of(derivative, mode.function.result)
            details = {"expected the shape of": value_of(like, t), "actual": shown}
            raise Fault(point, mode.name, mode.function, "has the wrong shape", details, probe)
        slopes = floats(derivative)
        return slopes if mode.is_forward else np.where(probe.dx != 0, slopes * probe.dx, 0)

    def _check_slopes(self, point: Point, probe: Probe) -> bool:
        """All the modes' claims are judged together, so that they share the function's values."""
        modes, errors = self.modes(point.function), {}
        count = floats(point.y).size
        terms: dict[Mode, Array] = {}
        for mode in modes:
            try:
                terms[mode] = self._claims(point, probe, mode, self.run)
            except ExecutionError as error:
                terms[mode], errors[mode] = np.full(count, np.nan), str(error)
        if not probe.full and not all(np.isfinite(each).all() for each in terms.values()):
            return False

        def side_by_side(of: Callable[[Mode], Array], weights: Array | float = 1.0) -> Array:
            return np.concatenate(
                [of(m) if m.is_forward else [np.sum(of(m) * weights)] for m in modes]
            )

        def curve(step: float) -> Array | None:
            x = refilled(point.x, floats(point.x) + step / reach * probe.dx)
            try:
                y = self.engine.run(point.function, x, budget)
            except ExecutionError:
                return None
            values = floats(y)
            is_valid = values.size == count and np.isfinite(values).all()
            return side_by_side(lambda _: values, probe.dy) if is_valid else None

        def claimed(run: Runner, x: Leaves) -> Array:
            return side_by_side(lambda m: self._claims(replace(point, x=x), probe, m, run))

        @cache
        def rounding() -> tuple[Array, Array]:
            noise = self._rounding(point, lambda run, x: floats(run(point.function, x)))
            noise += EPSILON * abs(floats(point.y))
            of_claims = np.zeros(claims.size) if errors else self._rounding(point, claimed)
            return side_by_side(lambda _: noise, abs(probe.dy)), of_claims / reach

        # The curve is scaled to move no Float by more than its own size in a unit of time.
        reach = np.max(abs(probe.dx) / point.scales, initial=0) or 1.0
        budget = self.engine.budget // 10 + 10 * point.trace.operations
        claims = side_by_side(terms.__getitem__) / reach
        owners = [mode for mode in modes for _ in range(count if mode.is_forward else 1)]
        sizes = side_by_side(lambda m: np.zeros(count) if m.is_forward else abs(terms[m])) / reach
        weights = side_by_side(lambda _: np.ones(count), abs(probe.dy))
        negligible = (
            self.tolerance / 10 * (self._usual_slope * weights + np.nan_to_num(sizes, posinf=0))
        )
        centre = side_by_side(lambda _: floats(point.y), probe.dy)
        found = judge(curve, centre, claims, self.tolerance, negligible, rounding)

        for mode in sorted(modes, key=lambda mode: not mode.by_hand):  # a transpose only echoes
            own = np.array([owner is mode for owner in owners], bool)
            is_finite = np.isfinite(claims[own]).all()
            if found.wrong[own].any() and (is_finite or (found.wrong | found.right).all()):
                expected, doubt = found.slope[own] * reach, found.error[own] * reach
                raise self._wrong_slope(point, probe, mode, expected, doubt, errors.get(mode))
        if modes[0].is_forward and not errors:
            self._check_identity(point, probe, terms, lambda: rounding()[1] * reach, reach)
        if (
            found.right.all()
            and len(self.slopes) < 9
            and (steepest := abs(claims / weights).max(initial=0))
        ):
            self.slopes.append(steepest)
        return bool(found.right.all())

    @property
    def _usual_slope(self) -> float:
        """Beside this, a slope may be too small to matter, as it is in a tail that was cut off."""
        return min(1.0, statistics.median(self.slopes or [0.0]))

    def _check_identity(
        self,
        point: Point,
        probe: Probe,
        terms: dict[Mode, Array],
        rounding: Callable[[], Array],
        reach: float,
    ) -> None:
        """cotangent · (J direction) = (Jᵀ cotangent) · direction, with no step to choose."""
        (_, pushed), *reverse = terms.items()
        for position, (mode, pulled) in enumerate(reverse):
            left, right = pushed @ probe.dy, pulled.sum()
            size = (
                abs(pushed) @ abs(probe.dy)
                + abs(pulled).sum()
                + self._usual_slope * reach * abs(probe.dy).sum()
            )
            excess = abs(left - right) - 10 * self.tolerance * size
            if excess > 0:
                noise = rounding()
                if excess > 10 * (
                    noise[: pushed.size] @ abs(probe.dy) + noise[pushed.size + position]
                ):
                    details = {"cotangent · fwd": left, "gradient · direction": right}
                    problem = "disagrees with forward mode"
                    raise Fault(point, mode.name, mode.function, problem, details, probe)

    def _wrong_slope(
        self,
        point: Point,
        probe: Probe,
        mode: Mode,
        expected: Array,
        error: Array,
        failure: str | None,
    ) -> Fault:
        fault = partial(Fault, point, mode.name, mode.function, probe=probe)
        if failure:
            return fault("fails where the function does not", {"error": failure})
        derivative = self.derivative(point, probe, mode, self.run)
        claims = self._claims(point, probe, mode, self.run)
        shown = value_of(derivative, mode.function.result)
        if mode.is_forward:
            details = {"expected": value_of(point.cotangent(expected), mode.function.result)}
            details |= {"actual": shown}
        else:
            details = {"gradient": shown, "expected": expected[0], "actual": claims.sum()}
        details["error of expected"] = float(f"{error.max():.0e}")
        if np.isfinite(claims).all():
            return fault("differs from finite differences", details)
        problem = "is not finite where the function is smooth"
        return fault(problem, details, operands=operands(point, probe, mode))


def operands(point: Point, probe: Probe, mode: Mode) -> Leaves:
    """Those of `[fwd f]` or `[rev f]`."""
    seed = point.direction(probe.dx) if mode.is_forward else point.cotangent(probe.dy)
    return *point.x, *seed


def _probes(point: Point, rng: np.random.Generator) -> Sequence[Probe]:
    """One that moves everything, and one in which a small slope cannot hide behind a large."""
    dx, dy = _random(rng, point.moving.size) * point.scales, _random(rng, floats(point.y).size)
    dx, dy = (each * rng.choice([1, 1, 1, 0.01, 100]) for each in (dx, dy))  # rules are linear
    probes = [Probe(dx * point.moving, dy, full=True)]
    if point.moving.any() and dy.size and point.moving.sum() + dy.size > 2:
        part = _part(point.x, point.moving, rng)
        weights = _part(point.y, np.ones(dy.size, bool), rng) | (rng.random() < 0.5)
        probes.append(Probe(dx * part, _random(rng, dy.size) * weights))
    return probes


def _random(rng: np.random.Generator, count: int) -> Array:
    """Of either sign, and never so small as to test nothing."""
    return np.copysign(rng.uniform(0.25, 1, count), rng.normal(size=count))


def _part(leaves: Leaves, allowed: Array, rng: np.random.Generator) -> Array:
    """A mask of the Floats of one leaf, or of one of them."""
    owners = np.repeat(np.arange(len(leaves)), [floats([leaf]).size for leaf in leaves])
    mask: Array = owners == rng.choice(np.unique(owners[allowed]))
    if rng.random() < 0.5:
        mask = np.arange(mask.size) == rng.choice(np.flatnonzero(mask))
    return mask
