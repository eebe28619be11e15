"""say what was done with each loop, and why not

For FUNCTION and then for its gradient, this lists by place what was fused, stored, recomputed,
vectorised, threaded or sent to BLAS. The code is that for this machine and rectangular arguments.

  ksc explain model.py loss --wrt w
  ksc explain model.ks loss --after fuse --time
"""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from textwrap import shorten
from typing import TypeVar

from ksc.backends.toolchain.compiler import Toolchain
from ksc.cli import common
from ksc.driver.compiler import Compiler
from ksc.driver.listing import named, spoken
from ksc.driver.progress import progress
from ksc.lang.errors import ArgumentError, CompileError, Source, Span
from ksc.lang.ir import Body, Function
from ksc.lang.printer import print_body
from ksc.lang.types import FLOAT, Type, flattened, has_derivative, leaves
from ksc.loops.ir import Procedures
from ksc.loops.printer import print_procedures
from ksc.opt.pipeline import PASSES, Job, Pass, Refusal, passes_of
from ksc.transforms.recipes import Grad, Pullback, Recipe, Wrt

T = TypeVar("T")

_THE_REST = "differentiation and lowering"


def configure(parser: ArgumentParser) -> None:
    common.add_program_options(parser)
    parser.add_argument("function", metavar="FUNCTION")
    parser.add_argument("--wrt", metavar="x,y", help="the gradient's parameters; by default, all")
    parser.add_argument(
        "--after", action="append", default=[], metavar="PASS", help="show the IR after this pass"
    )
    parser.add_argument("--time", action="store_true", help="show the CPU time of each pass")


def run(options: Namespace) -> int:
    program = common.program(options)
    vector_bytes = Toolchain.find().vector_bytes()
    with progress("Compiling"):
        lines = program.compile(lambda c: list(_report(c, program.sources, options)), vector_bytes)
    print("\n".join(lines).strip())
    return 0


def _report(compiler: Compiler, sources: Sequence[Source], options: Namespace) -> Iterator[str]:
    afresh = partial(Compiler, sources, compiler.options)  # a compiler does nothing twice
    options.after = list(map(_pass_named, options.after))
    for function in named(compiler, [options.function]):
        recipe = Recipe(str(function.name))
        types = tuple(map(flattened, function.arg_leaves))
        yield f"\n{spoken(function)}"
        yield from _explained(afresh(), recipe, types, options)
        if wrt := _wrt(function, options.wrt):
            yield f"\nits gradient in {', '.join(function.params[k].name for k in wrt)}"
            if function.result is FLOAT:
                recipe = replace(recipe, transforms=(Grad(Wrt(wrt, True), with_value=True),))
            else:
                recipe = replace(recipe, transforms=(Pullback(wrt),))
                types += tuple(map(flattened, filter(has_derivative, function.result_leaves)))
            try:
                yield from _explained(afresh(), recipe, types, options)
            except CompileError as error:  # as when an edef has no rule
                yield f"cannot be compiled: {error}"


def _pass_named(name: str) -> str:
    """The name under which it runs."""
    word = name.partition(":")[0]
    if word not in PASSES:
        raise ArgumentError(f"--after: {PASSES.missing(word)}")
    first, *others = dict.fromkeys(map(str, passes_of(PASSES[word])))
    if others:
        raise ArgumentError(
            f"--after: `{word}` is a pipeline; name one of {first}, {', '.join(others)}"
        )
    return name.replace(word, first, 1)


def _wrt(function: Function, asked: str | None) -> tuple[int, ...]:
    """The positions of the gradient's parameters; none, if there is no gradient."""
    active = {
        param.name: position
        for position, param in enumerate(function.params)
        if any(map(has_derivative, leaves(param.type)))
    }
    if asked is None:
        return tuple(active.values()) if any(map(has_derivative, function.result_leaves)) else ()
    names = dict.fromkeys(name.strip() for name in asked.split(","))
    for name in names:
        if name not in active:
            raise ArgumentError(f"--wrt: {spoken(function)} has no parameter '{name}' with a Float")
    return tuple(active[name] for name in names)


def _explained(
    compiler: Compiler, recipe: Recipe, types: tuple[Type, ...], options: Namespace
) -> list[str]:
    trace = _Trace(options.after, {step.name for step in passes_of(compiler.pipeline)})
    compiler.optimiser.watcher, compiler.loop_watcher = trace.watch, trace.watch_loops
    compiler.procedures(compiler.stage(recipe, types))
    absent = [f"; {name} did not run" for name in options.after if name not in trace.shown]
    times = trace.times() if options.time else []
    return [*trace.listings, *absent, *_remarks(compiler.optimiser.facts.remarks), *times]


def _remarks(remarks: Collection[tuple[Span, str]]) -> list[str]:
    by_place: dict[tuple[str, int, int], list[str]] = {}
    code: dict[tuple[str, int, int], str] = {}  # one line of NumPy may be many loops
    for span, text in remarks:
        denied = text.partition(": ")[0].removeprefix("not ")
        if text.startswith("not ") and (span, denied) in remarks:
            continue  # a later round did it after all
        place = span.source.name, span.line, span.column
        if text not in by_place.setdefault(place, []):
            by_place[place].append(text)
        if span.source.is_python:
            line = span.source.text.split("\n")[span.line - 1]
            code[place] = "  " + shorten(line[span.column - 1 :][: span.length], 72)
    lines = []
    for place in sorted(by_place):
        lines += ["  {}:{}:{}".format(*place) + code.get(place, "")]
        lines += (f"    {text}" for text in by_place[place])
    return lines or ["  no loops"]


class _Trace:
    """Times each pass, less those that it sets off, and lists the IR after the `wanted` ones."""

    def __init__(self, wanted: Collection[str], named: Collection[str]) -> None:
        self.wanted, self._named = wanted, named
        self.shown: set[str] = set()
        self.listings: list[str] = []
        self._seconds: dict[str, float] = {}
        self._runs: Counter[str] = Counter()
        self._running = [_THE_REST]
        self._mark = time.thread_time()

    def watch(self, step: Pass, job: Job, run: Callable[[], Body | Refusal]) -> Body | Refusal:
        result = self._timed(str(step), run)
        owner = job.owner.name.base.name if job.owner else "code to differentiate"
        if isinstance(result, Refusal):
            self._show({step.name, str(step)}, owner, lambda: f"; refused: {result.reason}")
        else:
            self._show({step.name, str(step)}, owner, partial(print_body, result))
        return result

    def watch_loops(
        self, name: str, before: Procedures, run: Callable[[], Procedures]
    ) -> Procedures:
        """Lowering, and what the pipeline does not name, are timed as the rest."""
        after = self._timed(name if name in self._named else _THE_REST, run)
        for procedure in after:
            owner = procedure.signature.function.name.base.name
            self._show({name}, owner, partial(print_procedures, [procedure]))
        return after

    def _timed(self, name: str, run: Callable[[], T]) -> T:
        self._charge(self._running[-1])
        self._running.append(name)
        result = run()
        self._charge(self._running.pop())
        self._runs[name] += name != _THE_REST
        return result

    def times(self) -> list[str]:
        rows = sorted(self._seconds.items(), key=lambda row: -row[1])
        return [
            f"  {'CPU ms':>8}  {'runs':>4}  pass",
            *(f"  {1e3 * s:8.1f}  {self._runs[name] or '':>4}  {name}" for name, s in rows),
        ]

    def _charge(self, name: str) -> None:
        now = time.thread_time()
        self._seconds[name] = self._seconds.get(name, 0.0) + now - self._mark
        self._mark = now

    def _show(self, names: Collection[str], owner: str, text: Callable[[], str]) -> None:
        if asked := [name for name in self.wanted if name in names]:
            self.shown.update(asked)
            listing = f"; after {asked[0]}: {owner}\n{text().rstrip()}\n"
            if listing not in self.listings[-1:]:  # as it is in each idle round of a `fix`
                self.listings.append(listing)
            self._mark = time.thread_time()
