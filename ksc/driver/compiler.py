"""The compiler's stages, wired together for one program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from ksc.ad.derivatives import Derivatives
from ksc.ad.suf import single_use_form
from ksc.backends.cpp.unit import CppUnit, emit_unit, with_headers
from ksc.backends.leaves import Leaf
from ksc.driver import pipelines  # noqa: F401  (it registers the passes)
from ksc.driver.options import Options
from ksc.front.library import library
from ksc.front.signatures import is_data
from ksc.front.table import SymbolTable
from ksc.lang import forks
from ksc.lang.errors import CompileError, Source
from ksc.lang.ir import Body, Call, Function, helper, walk
from ksc.lang.names import Derivation
from ksc.lang.symbols import Symbols
from ksc.lang.types import Tuple, Type
from ksc.loops.context import Context, Target
from ksc.loops.ir import Procedures
from ksc.loops.lower.procedures import lower
from ksc.loops.pipeline import LOOP_PASSES
from ksc.opt import pipeline
from ksc.opt.optimiser import Optimiser, is_verifying
from ksc.transforms.partials import partial_derivative
from ksc.transforms.plain import recipe_in
from ksc.transforms.recipes import Recipe
from ksc.transforms.staging import stage

# Runs lowering or a loop pass, which it is given with its name and input; it may look on.
LoopWatcher: TypeAlias = Callable[[str, Procedures, Callable[[], Procedures]], Procedures]


class Compiler:
    """Making one type checks the sources. Everything else is done when it is asked for."""

    def __init__(self, sources: Sequence[Source], options: Options) -> None:
        self.options = options
        self.pipeline = pipeline.parse(options.passes)
        self.loop_watcher: LoopWatcher = lambda name, before, run: run()
        is_float32 = options.dtype == "float32"
        width = options.vector_bytes // (4 if is_float32 else 8)
        self.target = Target(width, options.threaded, is_float32, options.eager)
        self._derivatives: Derivatives | None = None
        self.table = SymbolTable(sources, self._deriver, library())
        for kind, function, recipe in self.table.associations:
            if kind == "$is" and not function.define:
                function.define = partial(self._derived_body, function, str(recipe))
                del function.body  # which was None when the program was checked

    def _derived_body(self, function: Function, text: str) -> Body:
        """See Note [Transforms in text]."""
        try:
            recipe = recipe_in(text)
        except (ValueError, TypeError, SyntaxError, LookupError):
            raise CompileError(
                "the associate in the class `$is` is no recipe", function.span
            ) from None
        body = self.stage(recipe, function.arg_leaves).body
        assert body
        return body

    def _deriver(self, symbols: Symbols) -> Derivatives:
        self._derivatives = self._derivatives or Derivatives(Optimiser(symbols, self.pipeline))
        return self._derivatives

    @property
    def optimiser(self) -> Optimiser:
        return self._deriver(self.table).optimiser

    def stage(self, recipe: Recipe, arg_leaves: tuple[Type, ...]) -> Function:
        """A recipe's code, for arguments whose types may be narrower than its signature's."""
        derivatives = self._deriver(self.table)
        function = self.table.lookup(self.table.parse_name(recipe.function))
        if not is_data(Tuple((function.arg_type, function.result))):
            cause = f"`{function.name}` has no code, since a function or a linear map is not data"
            raise CompileError(f"{cause}\nTo apply [D f], call [fwd f] or [rev f].", function.span)
        staged = stage(function, recipe.transforms, derivatives)
        names = staged.names or ["unit"]
        body = derivatives.trace(arg_leaves, staged.code, names)
        entry = helper(function.name.base.name, arg_leaves, [y.type for y in body.block.results])
        entry.define, entry.span = lambda: body, function.span
        return entry

    def partial_derivative(
        self, mode: Derivation, function: Function, wrt: tuple[int, ...]
    ) -> Function:
        self.table.derived(mode, function)  # which refuses what has no derivatives
        found = partial_derivative(self._deriver(self.table), mode, function, wrt)
        for other in self.table.functions:
            if other.name == found.name:
                cause = (
                    f"the derivative would be named `{found.name.base.name}`, as this function is"
                )
                raise CompileError(f"{cause}\nRename it.", other.span)
        return found

    def optimised(self, function: Function) -> Body:
        """Functions with hand-written rules are still called, so this can be differentiated."""
        passes = self._deriver(self.table).forward_passes
        return passes.unwrapped(self.optimiser.optimised(function))

    def interpreted(self, function: Function) -> Body:
        """The body as it was written, but for the passes that the user has asked for."""
        if self.options.passes != "default":
            return self.optimiser.optimised(function, final=True)
        assert function.body is not None
        return self.optimiser.prepared(function) if function.directive else function.body

    def result_leaves(self, function: Function) -> tuple[Type, ...]:
        """Narrower than was declared wherever a result turns out to be rectangular."""
        return tuple(y.type for y in self.optimiser.optimised(function, final=True).block.results)

    def suf(self, function: Function) -> Body:
        return single_use_form(self.optimised(function), self.table)

    def procedures(self, function: Function) -> Procedures:
        """The final loops of a function and of all that it calls; its own come first."""
        optimiser, names = self.optimiser, {step.name for step in pipeline.passes_of(self.pipeline)}
        context, body_of = Context(self.target, names), partial(optimiser.optimised, final=True)
        lowering = partial(lower, function, body_of, optimiser.facts, self.target)
        found = self._run_stage("lower", (), lowering)
        for step in LOOP_PASSES:
            if step.always or step.has_directive or step.name in names:
                found = self._run_stage(step.name, found, partial(step.run, found, context))
        for (_, span), decisions in context.decisions.items():
            optimiser.facts.remark(span, f"a loop: {'; '.join(decisions)}")
        return found

    def _run_stage(
        self, name: str, before: Procedures, run: Callable[[], Procedures]
    ) -> Procedures:
        def verified() -> Procedures:
            after = run()
            if is_verifying():
                with forks.postponed():
                    from ksc.loops.verifier import verify

                for procedure in set(after).difference(before):
                    verify(procedure, name)
            return after

        return self.loop_watcher(name, before, verified)

    def run_loops(self, procedures: Procedures, leaves: Sequence[Leaf]) -> tuple[Leaf, ...]:
        """Interpret procedures, as they are after any pass, on the leaves of their argument."""
        with forks.postponed():  # a first call needs neither
            from ksc.backends.interpreter.machine import implementations
            from ksc.loops.interpreter.machine import run_procedures

        implement = implementations(self.table, self.options.dtype)
        return run_procedures(procedures, leaves, self.target, self.table, implement)

    def loops(self, function: Function) -> str:
        with forks.postponed():
            from ksc.loops.printer import print_procedures

        return print_procedures(self.procedures(function))

    def cpp(self, function: Function) -> CppUnit:
        return self.unit(self.procedures(function))

    def unit(self, procedures: Procedures) -> CppUnit:
        unit = emit_unit(procedures, self.table, self.target)
        bodies = [self.optimiser.optimised(p.signature.function, final=True) for p in procedures]
        calls = [b.op for body in bodies for b in walk(body.block) if isinstance(b.op, Call)]
        return with_headers(unit, [call.function for call in calls], self.table)
