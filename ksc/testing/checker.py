"""Checks one function: finds inputs, examines each, and makes the most of a fault."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ksc.ad.rules import CLASSES
from ksc.backends.interpreter.machine import interpret
from ksc.driver.listing import spoken
from ksc.driver.program import Program
from ksc.front.table import SymbolTable
from ksc.lang.errors import ArgumentError, CompileError, ExecutionError
from ksc.lang.ir import Function, Origin
from ksc.lang.names import Derivation
from ksc.lang.prims import Prim
from ksc.lang.types import leaves
from ksc.testing import edits, modes
from ksc.testing.engines import CompiledGradient, Engine, Interpreter, Native
from ksc.testing.inputs import Input, Limits, Space, plain
from ksc.testing.origins import origin
from ksc.testing.properties import Examiner, Fault, Point, Probe, TooSlow, operands
from ksc.testing.search import ENDLESS, Run, Search
from ksc.testing.vectors import Leaves, extents, floats, value_of
from ksc.transforms.recipes import Signature

BACKENDS = "interpreter", "cpp", "both"  # see Note [Engines]
FEWEST = 10  # valid inputs for a pass
_UNCLEAR = "finite differences do not settle, as at a kink or at the edge of the domain"
_IN_COMPILED_CODE = (
    "The interpreter's derivative is right. So the fault is in the compiled code:\n"
    "in an edef's C++, in what a pass puts in place of a function, or in ksc."
)
_SEEDS = 1_000_000


@dataclass(frozen=True, slots=True)
class Plan:
    """The options of `check_gradient`."""

    examples: int = 100
    seed: int = 0
    order: int = 1
    tolerance: float = 1e-5
    wrt: tuple[str, ...] | None = None
    limits: Limits = field(default_factory=Limits)
    like: Sequence[object] | None = None
    at: Sequence[object] | None = None
    backend: str = "interpreter"

    def __post_init__(self) -> None:
        for holds, cause in [
            (self.examples >= 1, "examples must be at least 1"),
            (self.seed >= 0, "seed must not be negative"),
            (self.order in (1, 2), "order must be 1 or 2"),
            (0 < self.tolerance < 1, "tolerance must be between 0 and 1"),
            (self.backend in BACKENDS, "backend must be interpreter or cpp, or else both"),
        ]:
            if not holds:
                raise ArgumentError(cause)


@dataclass(frozen=True, slots=True)
class Failure:
    """A fault, with the input and the seed that show it again."""

    fault: Fault
    input: Input
    seed: int
    blame: str = ""


@dataclass(slots=True)
class Report:
    function: Function
    backend: str = "interpreter"
    modes: Sequence[str] = ()
    valid: int = 0
    needed: int = 0
    set_aside: Counter[str] = field(default_factory=Counter)
    failure: Failure | None = None
    error: str | None = None  # that kept it from being checked at all
    not_compiled: str | None = None  # why, if the plan asked for both backends

    @property
    def passed(self) -> bool:
        return not (self.failure or self.error) and self.valid >= self.needed


def require_parameters(functions: Sequence[Function | Signature], plan: Plan) -> None:
    """Each name in a plan must be that of a parameter of one of the functions."""
    known = dict.fromkeys(param.name for function in functions for param in function.params)
    for name in *plan.limits.ranges, *plan.limits.shapes, *(plan.wrt or ()):
        if name not in known:
            raise ArgumentError(f"there is no parameter '{name}' among ({', '.join(known)})")


def check(program: Program, name: str, plan: Plan) -> Report:
    def work(compiler: Any) -> Report:
        table = compiler.table
        function = table.lookup(table.parse_name(name))
        if modes.has_bog(function):
            return Report(
                function, error="it takes or gives a $Bog: check a function that calls it"
            )
        try:
            if plan.backend != "cpp":
                with suppress(_NeedsCpp):
                    interpreted = _Check(table, function, plan, Interpreter(table))
                    if interpreted.run().passed and plan.backend == "both":
                        interpreted.compare_compiled(program)
                    return interpreted.report
            return _Check(table, function, plan, Native(program)).run()
        except CompileError as error:
            return Report(function, error=str(error))

    with redirect_stdout(io.StringIO()):  # what the function prints
        return program.compile(lambda compiler: np.errstate(all="ignore")(work)(compiler))


class _NeedsCpp(Exception):
    """See Note [Engines]."""


class _Check:
    def __init__(self, table: SymbolTable, function: Function, plan: Plan, engine: Engine) -> None:
        self.table, self.function, self.plan, self.engine = table, function, plan, engine
        self.passed: list[tuple[Run, int, dict[modes.Mode, tuple[Leaves, Leaves]]]] = []
        self.interpreted = isinstance(engine, Interpreter)
        self.examiner = Examiner(table, engine, plan.tolerance)
        self.space = Space(function.params, plan.limits, modes.literals(table, function), plan.seed)
        self.search = Search(function, self.space, engine)
        self.report = Report(function, "interpreter" if self.interpreted else "cpp")

    def run(self) -> Report:
        report, plan = self.report, self.plan
        own = self.examiner.modes(self.function)
        equals = modes.equals_of(self.table, self.function)
        report.modes = [*(mode.name for mode in own), *equals]
        if not report.modes:
            return report
        seconds = [
            (m, each) for m in self._differentiated for each in self.examiner.modes(m.function)
        ]
        report.modes = [*report.modes, *(f"{each.name} {m.name}" for m, each in seconds)]
        code = [f for mode in (*own, *(each for _, each in seconds)) for f in mode.functions]
        if self.interpreted and not modes.is_interpretable(
            self.table, [self.function, *code, *equals.values()]
        ):
            raise _NeedsCpp
        report.needed = 1 if plan.at is not None else min(FEWEST, plan.examples)
        try:
            self._explore()
        except TooSlow as slow:
            if self.interpreted:
                raise _NeedsCpp from None
            report.error = (
                f"{spoken(slow.args[0])} does not end on an input on which the function does"
            )
        if self.interpreted and not report.failure and self._is_slow:
            raise _NeedsCpp
        return report

    def compare_compiled(self, program: Program) -> None:
        """Where the compiled gradient is not the interpreter's, it is examined as that was."""
        report = self.report
        own = self.examiner.modes(self.function)
        mode = next((each for each in own if each.derivation is Derivation.REV), None)
        cases = [
            (run, seed, *answers[mode]) for run, seed, answers in self.passed if mode in answers
        ]
        if not (mode and cases):
            return
        try:
            examples = [given for _, _, given, _ in cases]
            engine = CompiledGradient(self.table, program, self.function, mode.function, examples)
        except CompileError as error:
            report.not_compiled = str(error).partition("\n")[0]
            return
        report.backend, self.engine, self.examiner.engine = "both", engine, engine
        for run, seed, given, expected in cases:
            try:
                if engine.serves(given) and not self._gives(mode.function, given, expected):
                    self._examine(run, seed)
            except Fault as fault:
                failure = self._shrunk(Failure(fault, run.input, seed, _IN_COMPILED_CODE))
                report.failure = replace(failure, fault=self._plainest(failure.fault))
                return
            except TooSlow:
                report.error = f"{spoken(mode.function)} does not end when it is compiled"
                return

    def _gives(self, function: Function, x: Leaves, expected: Leaves) -> bool:
        try:
            found = self.examiner.run(function, x)
        except ExecutionError:
            return False
        return extents(found) == extents(expected) and np.allclose(
            floats(found), floats(expected), rtol=self.plan.tolerance / 10, atol=0, equal_nan=True
        )

    @property
    def _differentiated(self) -> list[modes.Mode]:
        """The modes that are checked as functions in their turn: for order 1, those with rules."""
        return [
            mode
            for mode in self.examiner.modes(self.function)
            if not mode.follows
            if self.plan.order == 2
            or (
                mode.function.origin is not Origin.PRELUDE
                and modes.has_rules(self.table, mode.function)
            )
        ]

    @property
    def _is_slow(self) -> bool:
        report = self.report
        return report.set_aside[ENDLESS] > 0 and report.valid < max(
            report.needed, report.set_aside[ENDLESS]
        )

    def _explore(self) -> None:
        report, plan, engine = self.report, self.plan, self.engine
        self.search.obstacles = report.set_aside
        allowance = engine.allowance * plan.order**2 * max(plan.examples, 50) // 100
        for count, run in enumerate(self._runs()):
            seed = (plan.seed + count) % _SEEDS if plan.at is None else plan.seed + count
            self.examiner.answers = {}
            try:
                if run and self._examine(run, seed):
                    report.valid += 1
                    self.passed.append((run, seed, self.examiner.answers))
                elif run:
                    is_empty = not (floats(run.x).size and floats(run.y).size)
                    report.set_aside["there is no Float in it" if is_empty else _UNCLEAR] += 1
            except Fault as fault:
                assert run is not None
                report.failure = self._explained(self._shrunk(Failure(fault, run.input, seed)))
                return
            spent = engine.work / allowance
            if report.valid >= plan.examples or spent > (
                1 if report.valid >= report.needed else 8 + 4 * report.valid
            ):
                return
            if self.interpreted and self._is_slow and report.set_aside[ENDLESS] > 1 + report.valid:
                return

    def _runs(self) -> Iterator[Run | None]:
        plan, search = self.plan, self.search
        for name, given in ("like", plan.like), ("at", plan.at):
            if given is not None:
                run = search.run(self._given(name, given))
                if run.obstacle is ENDLESS and self.interpreted:
                    raise _NeedsCpp
                if run.obstacle:
                    self.report.error = f"the given input is not valid: {self._obstacle(run)}"
                    return
                search.valid.append(run)
                yield from [run] * (min(plan.examples, FEWEST) if name == "at" else 1)
        for count in range(5 * max(plan.examples, FEWEST) if plan.at is None else 0):
            yield search.next(wild=self.report.valid >= 4 and count % 3 > 0)
            if not search.valid and (count >= 12 or search.obstacles[ENDLESS] >= 3):
                return

    def _given(self, option: str, args: Sequence[object]) -> Input:
        if len(args) != len(self.function.params):
            names = ", ".join(param.name for param in self.function.params)
            raise ArgumentError(f"`{option}` must have an entry for each parameter: ({names})")
        return tuple(plain(value_of(self.space.leaves(args), self.space.type)))

    def _obstacle(self, run: Run) -> str:
        if self.interpreted and run.trace.spoiled:
            with suppress(ExecutionError):
                return f"{run.obstacle}\n{origin(self.table, self.function, run.x)}"
        return str(run.obstacle)

    def _examine(self, run: Run, seed: int) -> bool:
        rng, examiner, params = np.random.default_rng(seed), self.examiner, self.function.params
        wrt = [param for param in params if param.name in (self.plan.wrt or ())] or params
        chosen = [param in wrt for param in params for _ in leaves(param.type)]
        moving = np.repeat(chosen or [False], [floats([leaf]).size for leaf in run.x])
        moving &= np.isfinite(floats(run.x))
        alone = self.plan.at is not None
        point = Point(self.function, run.x, run.y, run.trace, moving)
        if not examiner.examine(point, rng, alone=alone):
            return False
        for mode in sorted(self._differentiated, key=lambda mode: not mode.by_hand):
            probe = Probe(
                rng.normal(size=moving.size) * moving, rng.normal(size=floats(run.y).size)
            )
            seeds = moving if mode.is_forward else np.ones(probe.dy.size, bool)
            inner = examiner.point(
                mode.function, operands(point, probe, mode), np.r_[moving, seeds]
            )
            if not (inner and examiner.examine(inner, rng, alone=alone)):
                return False
        return True

    # After a fault

    def _shrunk(self, failure: Failure) -> Failure:
        if self.plan.at is not None:
            return failure
        kind = failure.fault.mode, failure.fault.problem
        limit, tried = self.engine.work + self.engine.allowance, {repr(failure.input)}
        improved = True
        while improved:
            improved = False
            for x in edits.simpler(self.space, failure.input):
                if self.engine.work > limit:
                    break
                if repr(x) in tried or self.space.confined(x) != x:
                    continue
                tried.add(repr(x))
                try:
                    if not (run := self.search.run(x)).obstacle:
                        self._examine(run, failure.seed)
                except Fault as fault:
                    if (fault.mode, fault.problem) == kind:
                        failure, improved = replace(failure, fault=fault, input=x), True
                        break
        return failure

    def _explained(self, failure: Failure) -> Failure:
        fault = failure.fault
        blame = self._blame(fault)
        if fault.operands and self.interpreted and fault.mode != "sufrevpass":
            blame = f"{blame}\n{origin(self.table, fault.culprit, fault.operands)}"
        return replace(failure, fault=self._plainest(fault), blame=blame)

    def _plainest(self, fault: Fault) -> Fault:
        """The same fault along one coordinate, with a cotangent of ones and zeros if possible."""
        if fault.probe is None or fault.operands:
            return fault
        dx, dy = fault.probe.dx, fault.probe.dy
        directions = [1.0 * (np.arange(dx.size) == k) for k in np.flatnonzero(dx)[:30]]
        cotangents = [1.0 * (np.arange(dy.size) == k) for k in np.flatnonzero(dy)[:30]]
        fault = self._again(fault, [replace(fault.probe, dx=each) for each in directions])
        cotangents += [np.full(dy.size, 2.0), dy.round(1)]
        assert fault.probe is not None
        return self._again(fault, [replace(fault.probe, dy=each) for each in cotangents])

    def _again(self, fault: Fault, probes: Sequence[Probe]) -> Fault:
        """The fault as the first of these probes shows it, if any does."""
        for probe in probes:
            try:
                self.examiner.confirmed(fault.point, probe)
            except Fault as other:
                if (other.mode, other.problem) == (fault.mode, fault.problem):
                    return other
        return fault

    def _blame(self, fault: Fault) -> str:
        """Each function with rules is examined where the faulty run called it, callees first."""
        if fault.probe is None:
            return _accusation("The fault is in", fault.culprit)
        code = modes.reached([fault.point.function])
        suspects = [f for f in code if f is not fault.point.function and self._has_own_rules(f)]
        calls = self._calls(fault.point, suspects)
        for suspect in suspects:
            for seed, x in enumerate(calls[suspect]):
                try:
                    if not modes.has_bog(suspect) and (point := self.examiner.point(suspect, x)):
                        self.examiner.examine(point, np.random.default_rng(seed))
                except Fault as inner:
                    if rule := self._rule_behind(inner):
                        return _accusation("The innermost wrong rule is", rule)
        if rule := self._rule_behind(fault):
            return _accusation("The innermost wrong rule is", rule)
        if any(f.prim is Prim.STOP_GRADIENT for f in code):
            return "No rule was found wrong. The function uses stop_gradient: does it hide a slope?"
        return "No hand-written rule was found wrong."

    def _has_own_rules(self, function: Function) -> bool:
        return function.origin is not Origin.PRELUDE and modes.has_rules(self.table, function)

    def _rule_behind(self, fault: Fault) -> Function | None:
        """A mode takes whichever of its rules is written, or else transposes the other's."""
        if fault.culprit.origin is not Origin.DERIVED:
            return fault.culprit
        forward, reverse = CLASSES[Derivation.FWD], CLASSES[Derivation.REV]
        kinds = forward + reverse if fault.mode == "fwd" else reverse + forward
        rules = (modes.written(self.table, kind, fault.point.function) for kind in kinds)
        return next(filter(None, rules), None)

    def _calls(self, point: Point, suspects: Sequence[Function]) -> dict[Function, list[Leaves]]:
        """Arguments for each suspect: those of the run, or under C++ whatever can be found."""
        calls: dict[Function, list[Leaves]] = {suspect: [] for suspect in suspects}
        if not self.interpreted:
            for suspect in filter(lambda f: not modes.has_bog(f), suspects):
                constants = modes.literals(self.table, suspect)
                search = Search(suspect, Space(suspect.params, Limits(), constants, 0), self.engine)
                runs = [search.next(wild=count > 3) for count in range(30)]
                calls[suspect] = [run.x for run in runs if run]
            return calls

        def enter(function: Function, args: Leaves) -> None:
            if function in calls:
                calls[function].append(
                    tuple(a.item() if isinstance(a, np.generic) else a for a in args)
                )

        interpret(self.table, point.function, point.x, enter=enter)
        return {f: found[:: 1 + len(found) // 30] for f, found in calls.items()}


def _accusation(words: str, function: Function) -> str:
    if not function.span:
        return f"{words} {function.name}, of the prelude or a plugin."
    return f"{words} {spoken(function)}, at {function.span}\n{function.span.excerpt()}"
