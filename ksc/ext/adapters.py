"""Between the compiler and a plugin's functions: each gets a view, and its answer is checked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ksc.backends.cpp.foreign import members
from ksc.backends.leaves import Leaf, Tape, dtype_of
from ksc.calling.kernel import Outcome
from ksc.driver.compiler import Compiler
from ksc.driver.listing import OUTPUTS
from ksc.driver.program import BACKENDS, Compiled, Program
from ksc.ext.view import Block, Refusal, Replacement, Viewer
from ksc.front import parser
from ksc.front.checker.expressions import check_body
from ksc.front.scope import GENERATORS, Instance
from ksc.front.syntax import Definition, View
from ksc.front.table import SymbolTable
from ksc.lang.errors import CompileError, ExecutionError, Source, Span
from ksc.lang.ir import NOTHING, Body, Call, Function, Origin, Param, walk
from ksc.lang.names import BaseFunId, DerivedFun
from ksc.lang.registry import Obstacle, blaming
from ksc.lang.types import BOG, UNIT, Type, depth, is_flat, packed, scalar_of
from ksc.lang.verifier import verify
from ksc.opt import pipeline
from ksc.opt.passes.replace import with_calls
from ksc.opt.pipeline import Job
from ksc.opt.simplify import simplify
from ksc.transforms.recipes import Recipe

T = TypeVar("T")


def declare(
    name: str, write: Callable[[tuple[str, ...]], str | None], argument: Type
) -> str | None:
    with blaming(GENERATORS.describe(name)):
        text = write(tuple(map(str, members(argument))))
        if text is not None:
            parser.parse([Source("<generated>", _answer(text, str))])
        return text


def run_pass(
    name: str, run: Callable[[Block], Sequence[Replacement] | Refusal], body: Body, job: Job, _: str
) -> Body | pipeline.Refusal:
    """Inlining comes first, since a pipeline starts on little more than a call."""
    whole, table = job.inline(body), job.facts.symbols
    assert isinstance(table, SymbolTable)
    with blaming(pipeline.PASSES.describe(name)):
        answer = run(Viewer(table).body(str(job.owner.name) if job.owner else "", whole))
        if isinstance(answer, Refusal):
            return pipeline.Refusal(f"cannot run the pass `{name}`: {answer.reason}", _span(answer))
        replacements = [_answer(each, Replacement) for each in answer]
        if not replacements:
            return body
        calls = {each.step._binding: _call(each, table) for each in replacements}
        changed = Body(whole.params, with_calls(whole.block, calls))
        verify(changed, name)
    return job.inline(changed)


def _call(replacement: Replacement, table: SymbolTable) -> Call:
    """A call of a new function of the prelude, whose body is the expression."""
    args = {name: value._atom for name, value in replacement.values.items()}
    params = tuple(Param(name, arg.type) for name, arg in args.items())
    result = packed([out.type for out in replacement.step._binding.outs])
    listed = " ".join(f"({param.name} : {param.type})" for param in params)
    text = f"(def replacement {result} ({listed})\n{replacement.expression}\n)"
    [definition] = parser.parse([Source("<replacement>", text)])
    assert isinstance(definition, Definition)
    name = DerivedFun((), BaseFunId("replacement", packed([param.type for param in params])))
    function = Function(name, params, result, Origin.PRELUDE)
    body = check_body(table, function, Instance(definition, {}, generated=True), View.PRELUDE)
    function.define = lambda: body
    return Call(function, tuple(args.values()) or (NOTHING,))


def write_output(
    name: str,
    write: Callable[[Sequence[Block]], str | Refusal],
    compiler: Compiler,
    functions: Sequence[Function],
) -> str:
    viewer = _final_viewer(compiler)
    blocks = [viewer.function(function) for function in functions if function.define]
    with blaming(OUTPUTS.describe(name)):
        return _answer(_unless_refused(name, write(blocks)), str)


def build(
    name: str,
    make: Callable[[Block, str], Callable[..., Sequence[Any]] | Refusal],
    program: Program,
    recipe: Recipe,
    leaves: tuple[Type, ...],
) -> Compiled:
    def work(compiler: Compiler) -> Compiled:
        staged, dtype = compiler.stage(recipe, leaves), program.settings.dtype
        block = _final_viewer(compiler).function(staged)
        with blaming(BACKENDS.describe(name)):
            code = _unless_refused(name, make(block, dtype))
        results = compiler.result_leaves(staged)
        return Compiled(_Runner(name, code, results, dtype), results)

    return program.compile(work)


@dataclass(frozen=True, slots=True)
class _Runner:
    backend: str
    code: Callable[..., Sequence[Any]]
    results: tuple[Type, ...]
    floats: str

    def run(self, arguments: Sequence[Leaf]) -> Outcome:
        with blaming(BACKENDS.describe(self.backend), ExecutionError):
            found = self.code(*[a.box if isinstance(a, Tape) else a for a in arguments])
            if len(found) != len(self.results):
                raise ExecutionError(f"it gave {len(found)} results, not {len(self.results)}")
            return Outcome(list(map(self._leaf, found, self.results)), work=0, bytes=0)

    def _leaf(self, value: Any, t: Type) -> Leaf:
        if t is BOG:
            return Tape(self.backend, value)
        if t == UNIT or (depth(t) and not is_flat(t)):
            return value
        array = np.array(value, dtype_of(scalar_of(t), self.floats), order="C")
        if array.ndim != depth(t):
            raise ExecutionError(f"it gave a result with {array.ndim} axes for a {t}")
        return array if array.ndim else array.item()


def _final_viewer(compiler: Compiler) -> Viewer:
    """A backend need not know the primitives that `prelude/plain.ks` has code for."""
    optimiser = compiler.optimiser

    def expand(callee: Function) -> Body | Function:
        plain = compiler.table.associate("$plain", callee)
        return optimiser.optimised(plain, final=True) if isinstance(plain, Function) else callee

    def body_of(function: Function) -> Body:
        body = optimiser.optimised(function, final=True)
        calls = (each.op for each in walk(body.block) if isinstance(each.op, Call))
        is_plain = all(expand(call.function) is call.function for call in calls)
        return body if is_plain else simplify(body, optimiser.facts, expand)

    return Viewer(compiler.table, body_of)


def _unless_refused(backend: str, answer: T | Refusal) -> T:
    if isinstance(answer, Refusal):
        raise Obstacle(f"the {backend} backend cannot take this: {answer.reason}", _span(answer))
    return answer


def _span(refusal: Refusal) -> Span | None:
    return refusal.step._binding.span if refusal.step else None


def _answer(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise CompileError(f"it gave {value!r} where a {kind.__name__} was expected")
    return value
