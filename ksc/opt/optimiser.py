"""Run a pipeline over the functions of a program, each once and only when it is needed."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import TypeAlias

from ksc.lang.errors import CompileError
from ksc.lang.ir import NOTHING, Block, Body, Directive, Function, Origin, Var, helper
from ksc.lang.symbols import Symbols
from ksc.lang.verifier import verify
from ksc.opt import directives, pipeline
from ksc.opt.facts import Facts
from ksc.opt.passes.inline import callees, choose_inlined
from ksc.opt.passes.recursion.tail_calls import loop_tail_calls
from ksc.opt.passes.replace import Replacer
from ksc.opt.passes.rewrite import apply_rewrites
from ksc.opt.pipeline import Job, Pass, Pipeline, Refusal
from ksc.opt.simplify import simplify

# Runs a pass, which it is given along with the job, and may note what it sees.
Watcher: TypeAlias = Callable[[Pass, Job, Callable[[], Body | Refusal]], Body | Refusal]


def is_verifying() -> bool:
    """Tests set KSC_VERIFY, to have the verifiers run after every pass."""
    return bool(os.environ.get("KSC_VERIFY"))


def checked(body: Body, stage: str) -> Body:
    if is_verifying():
        verify(body, stage)
    return body


@dataclass(slots=True)
class Run:
    """The optimiser's `Job`.

    Inlining hides calls and reveals others, and `replace` must see them all wherever it stands.
    So what is inlined after it is replaced too, and what it will replace is not inlined before it.
    """

    optimiser: Optimiser
    passes: Pipeline
    owner: Function | None
    final: bool
    replaced: tuple[str, ...] = ()  # the classes so far
    done: dict[Pass, Body] = field(default_factory=dict)  # the last in which each found no work

    @property
    def facts(self) -> Facts:
        return self.optimiser.facts

    def run(self, body: Body) -> Body:
        result = pipeline.run(self.passes, body, self)
        if isinstance(result, Refusal):
            raise CompileError(
                result.reason, result.span or (self.owner.span if self.owner else None)
            )
        return result

    def attempt(self, passes: Pipeline, body: Body) -> Body | Refusal:
        before = self.replaced
        result = pipeline.run(passes, body, self)
        if isinstance(result, Refusal):
            self.replaced = before
        return result

    def run_pass(self, step: Pass, body: Body) -> Body | Refusal:
        if (run := step.run) is None or self.done.get(step) is body:
            return body
        result = self.optimiser.watcher(step, self, lambda: run(body, self, step.argument))
        if isinstance(result, Body) and result is not body:
            checked(result, str(step))
        elif result is body and not step.argument:  # `replace` is also noted for later passes
            self.done[step] = body
        return result

    def replace(self, body: Body, kind: str) -> Body:
        if kind not in self.replaced:
            self.replaced += (kind,)
        return self.optimiser.replacer.replaced(body, self.owner, [kind])

    def inline(self, body: Body) -> Body:
        replacer = self.optimiser.replacer
        to_come = [kind for kind in classes_of(self.passes) if kind not in self.replaced]

        @cache
        def body_of(function: Function) -> Body | None:
            keeps_rules = not self.final and self.facts.has_rules(function)
            if keeps_rules or replacer.is_replaceable(function, to_come):
                return None
            return replacer.replaced(self.optimiser.prepared(function), function, self.replaced)

        chosen = choose_inlined(body, self.owner, body_of)
        body = simplify(body, self.facts, lambda f: (f in chosen and body_of(f)) or f)
        # Inlining turns mutual recursion into a function that calls itself.
        return loop_tail_calls(self.owner, body, self.facts) if self.owner else body


def classes_of(passes: Pipeline) -> list[str]:
    """The classes that a pipeline replaces."""
    return [step.argument for step in pipeline.passes_of(passes) if step.name == "replace"]


class Optimiser:
    def __init__(self, symbols: Symbols, passes: Pipeline) -> None:
        self.facts = Facts(symbols)
        self.passes = passes
        self.replacer = Replacer(symbols)
        self.watcher: Watcher = lambda step, job, run: run()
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
            body = self._prepared[function] = loop_tail_calls(function, body, self.facts)
            checked(body, "tail calls")
            if function.directive:
                body = self._prepared[function] = self._directed(function, function.directive, body)
        return body

    def _directed(self, region: Function, directive: Directive, body: Body) -> Body:
        """Honours a directive that is not about loops. Those wait until the region is inlined."""
        if directive.kind == "inline":
            for callee in callees(body.block):
                if callee in callees(self.prepared(callee).block):
                    obstacle = f"`{callee.name.base.name}` is recursive"
                    raise directives.refused(directive, obstacle, "write it as a loop")
        if (passes := directives.check(directive)) is None:
            return body
        job = Run(self, passes, region, final=False)
        body = job.run(body)
        if job.replaced:  # the region's callees serve other code too, so it needs copies of them
            body = job.inline(body)
            for callee in callees(body.block):
                inside = [f for f in self.replacer.code_of(callee) if isinstance(f, Function)]
                if any(self._would_change(f, job.replaced) for f in inside):
                    obstacle = f"`{callee.name.base.name}` cannot be inlined here"
                    raise directives.refused(directive, obstacle, "name the pass in --passes")
        return body

    def _would_change(self, function: Function, kinds: tuple[str, ...]) -> bool:
        body = None if function.origin is Origin.DERIVED else function.body
        return body is not None and self.replacer.replaced(body, function, kinds) is not body

    def optimised(self, function: Function, *, final: bool = False) -> Body:
        if (body := self._optimised.get((function, final))) is None:
            body = Run(self, self.passes, function, final).run(self.prepared(function))
            self._optimised[function, final] = body
        return body

    def optimise(self, body: Body) -> Body:
        """Optimise an anonymous body that is about to be differentiated."""
        return Run(self, self.passes, None, final=False).run(body)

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
            twin = self._silent[function] = helper(
                hint, function.arg_leaves, function.result_leaves
            )
            twin.define = self._silent_definition(function)
            twin.span, twin.directive, twin.made_from = function.span, function.directive, function
            self.facts.declare_silent(twin, rules_from=function)
        return self._silent[function]

    def _silent_definition(self, function: Function) -> Callable[[], Body]:
        return lambda: self.silenced(self.prepared(function))
