"""Passes as named values, and the ways in which they compose.

    pipeline = choice ("," choice)*        one after another
    choice   = step ("|" step)*            the first that does not refuse
    step     = NAME | NAME ":" ARGUMENT | "fix(" pipeline ")" | "(" pipeline ")"
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from ksc.lang.errors import CompileError, Span
from ksc.lang.ir import Body

if TYPE_CHECKING:
    from ksc.opt.optimiser import Job

_ROUNDS = 12  # `fix` stops here if its passes keep undoing one another


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why a pass could not do its work."""

    reason: str
    span: Span | None = None


Transformation: TypeAlias = Callable[[Body, "Job", str], "Body | Refusal"]


@dataclass(frozen=True, slots=True)
class Pass:
    """`run` takes a body, its job and the pass's argument. It gives that very body if it is done.

    A pass with no `run` works on the loop IR: the back end asks whether the pipeline names it.
    """

    name: str
    run: Transformation | None
    argument: str = ""

    def __str__(self) -> str:
        return f"{self.name}:{self.argument}" if self.argument else self.name


@dataclass(frozen=True, slots=True)
class Sequence:
    steps: tuple[Pipeline, ...]

    def __str__(self) -> str:
        return ",".join(map(str, self.steps))


@dataclass(frozen=True, slots=True)
class Choice:
    options: tuple[Pipeline, ...]

    def __str__(self) -> str:
        return "|".join(f"({p})" if isinstance(p, Sequence) else str(p) for p in self.options)


@dataclass(frozen=True, slots=True)
class Fix:
    step: Pipeline

    def __str__(self) -> str:
        return f"fix({self.step})"


Pipeline: TypeAlias = Pass | Sequence | Choice | Fix

PASSES: dict[str, Pipeline] = {}


def run(pipeline: Pipeline, body: Body, job: Job) -> Body | Refusal:
    result: Body | Refusal = body
    match pipeline:
        case Pass():
            return job.run_pass(pipeline, body)
        case Sequence(steps):
            for step in steps:
                if isinstance(result, Body):
                    result = run(step, result, job)
        case Choice(options):
            for option in options:
                if isinstance(result := run(option, body, job), Body):
                    break
        case Fix(step):
            for _ in range(_ROUNDS):
                result = run(step, body, job)
                if result is body or isinstance(result, Refusal):
                    break
                body = result
    return result


def passes_of(pipeline: Pipeline) -> Iterator[Pass]:
    match pipeline:
        case Pass():
            yield pipeline
        case Fix(step):
            yield from passes_of(step)
        case Sequence(parts) | Choice(parts):
            for part in parts:
                yield from passes_of(part)


def parse(text: str, span: Span | None = None) -> Pipeline:
    tokens = re.findall(r"[(),|]|[^\s(),|]+", text)[::-1]

    def take(token: str) -> bool:
        found = tokens[-1:] == [token]
        if found:
            tokens.pop()
        return found

    def fault(cause: str) -> CompileError:
        return CompileError(f"in the pipeline {text!r}: {cause}", span)

    def separated(separator: str, part: Callable[[], Pipeline]) -> tuple[Pipeline, ...]:
        parts = [part()]
        while take(separator):
            parts.append(part())
        return tuple(parts)

    def sequence() -> Pipeline:
        steps = separated(",", choice)
        return steps[0] if len(steps) == 1 else Sequence(steps)

    def choice() -> Pipeline:
        options = separated("|", step)
        return options[0] if len(options) == 1 else Choice(options)

    def step() -> Pipeline:
        repeated = take("fix")
        if take("("):
            inner = sequence()
            if not take(")"):
                raise fault("a ( is not closed")
            return Fix(inner) if repeated else inner
        if repeated or not tokens or tokens[-1] in "),|":
            raise fault("a pass is missing")
        name, _, argument = tokens.pop().partition(":")
        if (known := PASSES.get(name)) is None:
            nearest = difflib.get_close_matches(name, PASSES, 1) or [", ".join(PASSES)]
            raise fault(f"there is no pass {name}; try {nearest[0]}")
        return Pass(known.name, known.run, argument) if isinstance(known, Pass) else known

    pipeline = sequence() if tokens else Sequence(())
    if tokens:
        raise fault(f"unexpected {tokens[-1]}")
    return pipeline
