"""Run a pipeline over the functions of a program, each once and only when it is needed."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass

from ksc.lang.errors import CompileError
from ksc.lang.ir import NOTHING, Block, Body, Function, Origin, Var, helper
from ksc.lang.symbols import Symbols
from ksc.lang.verifier import verify
from ksc.opt import pipeline
from ksc.opt.facts import Facts
from ksc.opt.inline import choose_inlined
from ksc.opt.pipeline import Pass, Pipeline, Refusal
from ksc.opt.rewrite import apply_rewrites
from ksc.opt.simplify import LOOP_DIRECTIVES, simplify
from ksc.opt.tail_calls import loop_tail_calls


def checked(body: Body, stage: str) -> Body:
    """Tests set KSC_VERIFY, to have the verifier run after every pass."""
    if os.environ.get("KSC_VERIFY"):
        verify(body, stage)
    return body


@dataclass(frozen=True, slots=True)
class Job:
    """One body on its way through the pipeline.

    Until the job is `final`, the body may yet be differentiated, and so calls of functions with
    hand-written rules must stay calls.
    """

    optimiser: Optimiser
    owner: Function | None
    final: bool

    @property
    def facts(self) -> Facts:
        return self.optimiser.facts

    def run_pass(self, step: Pass, body: Body) -> Body | Refusal:
        result = step.run(body, self, step.argument) if step.run else body
        if isinstance(result, Body) and result is not body:
            checked(result, str(step))
        return result

    def inline(self, body: Body) -> Body:
        def body_of(function: Function) -> Body | None:
            if not self.final and self.facts.has_rules(function):
                return None
            return self.optimiser.prepared(function)

        chosen = choose_inlined(body, self.owner, body_of)
        body = simplify(body, self.facts, lambda f: self.optimiser.prepared(f) if f in chosen else f)
        # Inlining turns mutual recursion into a function that calls itself.
        return loop_tail_calls(self.owner, body, self.facts) if self.owner else body


class Optimiser:
    def __init__(self, symbols: Symbols, passes: Pipeline) -> None:
        self.facts = Facts(symbols)
        self.passes = passes
        self._prepared: dict[Function, Body] = {}
        self._optimised: dict[tuple[Function, bool], Body] = {}
        self._silent: dict[Function, Function] = {}

    def prepared(self, function: Function) -> Body:
        """A body after the steps that give the language its meaning, which no pipeline skips."""
        if (body := self._prepared.get(function)) is None:
            body = function.body
            assert body is not None
            if function.origin is Origin.USER or function.directive:
                body = apply_rewrites(body, self.facts)
            body = loop_tail_calls(function, body, self.facts)
            directive = function.directive
            if directive and directive.kind not in LOOP_DIRECTIVES | {"inline"}:
                body = self._run(pipeline.parse(str(directive), directive.span), body, function)
            self._prepared[function] = checked(body, "tail calls")
        return body

    def optimised(self, function: Function, *, final: bool = False) -> Body:
        if (body := self._optimised.get((function, final))) is None:
            body = self._run(self.passes, self.prepared(function), function, final=final)
            self._optimised[function, final] = body
        return body

    def optimise(self, body: Body) -> Body:
        """Optimise an anonymous body that is about to be differentiated."""
        return self._run(self.passes, body, None)

    def _run(
        self, passes: Pipeline, body: Body, owner: Function | None, *, final: bool = False
    ) -> Body:
        result = pipeline.run(passes, body, Job(self, owner, final))
        if isinstance(result, Refusal):
            region = owner.directive.span if owner and owner.directive else None
            raise CompileError(result.reason, result.span or region or (owner and owner.span))
        return result

    def silenced(self, body: Body) -> Body:
        """The same computation with no output. Derivatives are silent."""
        return simplify(body, self.facts, self.without_output)

    def without_output(self, function: Function) -> Body | Function:
        if not self.facts.traits(function).prints:
            return function
        if function.define is None:
            return Body(tuple(Var("x", t) for t in function.arg_leaves), Block((), (NOTHING,)))
        if function not in self._silent:
            hint = f"{function.name.base.name}$silent"
            twin = self._silent[function] = helper(hint, function.arg_leaves, function.result_leaves)
            twin.define = self._silent_definition(function)
            twin.span, twin.directive = function.span, function.directive
            self.facts.declare_silent(twin, rules_from=function)
        return self._silent[function]

    def _silent_definition(self, function: Function) -> Callable[[], Body]:
        return lambda: self.silenced(self.prepared(function))
