"""Passes as named values, and the ways in which they compose.

pipeline = choice ("," choice)*        one after another
choice   = step ("|" step)*            the first that does not refuse
step     = NAME | NAME ":" ARGUMENT | "fix(" pipeline ")" | "(" pipeline ")"
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

from ksc.lang.errors import CompileError, Span
from ksc.lang.ir import Body, Function
from ksc.lang.registry import Point
from ksc.opt.facts import Facts

_ROUNDS = 12  # `fix` stops here if its passes keep undoing one another


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why a pass could not do its work."""

    reason: str
    span: Span | None = None


class Job(Protocol):
    """One body on its way through a pipeline, as the passes see it.

    Until the job is `final`, the body may yet be differentiated, and so calls of functions with
    hand-written rules must stay calls.
    """

    owner: Function | None
    final: bool

    @property
    def facts(self) -> Facts: ...

    def inline(self, body: Body) -> Body: ...

    def replace(self, body: Body, kind: str) -> Body: ...

    def run_pass(self, step: Pass, body: Body) -> Body | Refusal: ...

    def attempt(self, passes: Pipeline, body: Body) -> Body | Refusal:
        """Passes that refuse leave no trace."""


Transformation: TypeAlias = Callable[[Body, Job, str], Body | Refusal]


@dataclass(frozen=True, slots=True)
class Pass:
    """`run` takes a body, its job and the pass's argument. It gives that very body if it is done.

    A pass with no `run` works on the loop IR, and runs after all others: see `loops.pipeline`.
    A pass that has a `parameter`, such as "CLASS", needs an argument; any other takes none.
    """

    name: str
    run: Transformation | None
    summary: str = ""
    parameter: str = ""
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


@dataclass(frozen=True, slots=True)
class Named:
    name: str
    step: Pipeline

    def __str__(self) -> str:
        return self.name


Pipeline: TypeAlias = Pass | Sequence | Choice | Fix | Named

PASSES: Point[Pass | Named] = Point("pass")


def run(pipeline: Pipeline, body: Body, job: Job) -> Body | Refusal:
    match pipeline:
        case Pass():
            return job.run_pass(pipeline, body)
        case Named(_, step):
            return run(step, body, job)
        case Sequence(steps):
            for step in steps:
                if isinstance(result := run(step, body, job), Refusal):
                    return result
                body = result
        case Choice((*options, last)):
            for option in options:
                if isinstance(result := job.attempt(option, body), Body):
                    return result
            return run(last, body, job)
        case Fix(step):
            for done in range(_ROUNDS):
                result = job.attempt(step, body)
                if isinstance(result, Refusal):  # after a round, that means there is no more to do
                    return body if done else result
                if result is body:
                    break
                body = result
    return body


def passes_of(pipeline: Pipeline, *, within_names: bool = True) -> Iterator[Pass]:
    match pipeline:
        case Pass():
            yield pipeline
        case Named() if not within_names:
            pass
        case Fix(step) | Named(_, step):
            yield from passes_of(step, within_names=within_names)
        case Sequence(parts) | Choice(parts):
            for part in parts:
                yield from passes_of(part, within_names=within_names)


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
        if repeated:
            raise fault("fix needs passes in brackets, as in fix(hoist,fuse)")
        if not tokens or tokens[-1] in "),|":
            raise fault("a pass is missing")
        return named(tokens.pop())

    def named(word: str) -> Pipeline:
        name, colon, argument = word.partition(":")
        if (known := PASSES.get(name)) is None:
            raise fault(PASSES.missing(name))
        if isinstance(known, Pass) and known.parameter:
            if not argument:
                raise fault(f"`{name}` needs an argument: write {name}:{known.parameter}")
            return replace(known, argument=argument)
        if colon:
            raise fault(f"`{name}` takes no argument")
        return known

    pipeline = sequence() if tokens else PASSES["skip"]
    if tokens:
        raise fault(f"unexpected {tokens[-1]}")
    return pipeline
