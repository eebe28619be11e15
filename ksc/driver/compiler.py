"""The compiler's stages, wired together for one program."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ksc.ad.derivatives import Derivatives
from ksc.ad.suf import single_use_form
from ksc.backends.cpp.unit import CppUnit, emit_unit, with_headers
from ksc.driver import pipelines  # noqa: F401  (it registers the passes)
from ksc.driver.options import Options
from ksc.front.library import library
from ksc.front.signatures import is_data
from ksc.front.table import SymbolTable
from ksc.lang.errors import CompileError, Source
from ksc.lang.ir import Body, Call, Function, helper, walk
from ksc.lang.symbols import Symbols
from ksc.lang.types import Tuple, Type
from ksc.loops.ir import Procedure
from ksc.loops.lower import lower
from ksc.loops.printer import print_procedures
from ksc.loops.schedule import Target, schedule
from ksc.opt import pipeline
from ksc.opt.optimiser import Optimiser
from ksc.transforms.recipes import Recipe
from ksc.transforms.staging import stage


class Compiler:
    """Making one type checks the sources. Everything else is done when it is asked for."""

    def __init__(self, sources: Sequence[Source], options: Options) -> None:
        self.options = options
        self.pipeline = pipeline.parse(options.passes)
        self.after_stage: Callable[[tuple[str, ...], Procedure], None] = lambda done, made: None
        self._derivatives: Derivatives | None = None
        self.table = SymbolTable(sources, self._deriver, library())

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

    def procedures(self, function: Function) -> list[Procedure]:
        """The scheduled loops of a function and of all that it calls; its own come first."""
        optimiser, options = self.optimiser, self.options
        found = lower(function, lambda f: optimiser.optimised(f, final=True), optimiser.facts)
        names = {each.name for each in pipeline.passes_of(self.pipeline)}
        width = options.vector_bytes // (4 if options.dtype == "float32" else 8)
        for procedure in found:
            for done in schedule(
                procedure, names, Target(width, options.threaded), optimiser.facts
            ):
                self.after_stage(done, procedure)
        return found

    def loops(self, function: Function) -> str:
        return print_procedures(self.procedures(function))

    def cpp(self, function: Function) -> CppUnit:
        options, procedures = self.options, self.procedures(function)
        unit = emit_unit(procedures, options.dtype, options.vector_bytes, threaded=options.threaded)
        bodies = [self.optimiser.optimised(each.function, final=True) for each in procedures]
        calls = [b.op for body in bodies for b in walk(body.block) if isinstance(b.op, Call)]
        return with_headers(unit, [call.function for call in calls], self.table)
