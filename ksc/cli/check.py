"""test derivatives against finite differences

Checks each FUNCTION, or all that FILE defines, on random inputs that it finds by itself. It also
tests that associates agree, and that the compiled gradient is the interpreter's. The exit status
is 1 if a check fails or has too few valid inputs.

  ksc check model.ks
  ksc check model.py loss --like @w.npy 0.5
  ksc check model.ks loss --range p=0:1 --shape w=3,_ --order 2
"""

from __future__ import annotations

import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from os.path import realpath
from typing import Any, NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn
from rich.table import Table
from rich.text import Text

from ksc.api import files, sources
from ksc.cli import common, python, values
from ksc.driver import listing
from ksc.driver.threads import thread_count
from ksc.lang.errors import ArgumentError, ExecutionError
from ksc.lang.ir import Function, Origin
from ksc.lang.names import DerivedFun
from ksc.testing import modes
from ksc.testing.checker import BACKENDS, Plan, Report, check, require_parameters
from ksc.testing.inputs import Limits
from ksc.testing.reports import complaint
from ksc.testing.subjects import Subject, of_standalone


def configure(parser: ArgumentParser) -> None:
    usual = Plan()
    add = parser.add_argument
    common.add_files(parser)
    add("functions", metavar="FUNCTION", nargs="*", default=[], help="by default, all of FILE's")
    add("--examples", type=int, default=usual.examples, metavar="N", help="valid inputs to try")
    add("--seed", type=int, default=usual.seed, metavar="N")
    add("--order", type=int, choices=(1, 2), default=1, help="2 checks second derivatives too")
    add("--tolerance", type=float, default=usual.tolerance, metavar="T", help="relative")
    add("--wrt", metavar="x,y", help="parameters' names; by default, all")
    several = partial(add, action="append", default=[])
    several("--range", type=_range, metavar="x=LOW:HIGH", help="the numbers of a parameter")
    several("--shape", type=_shape, metavar="x=3,_", help="the sizes of a parameter; _ is any")
    several("--with", dest="others", metavar="FILE", help="another file of the program")
    several("--cpp", metavar="FILE", help="C++ that implements edefs")
    add("--passes", default="default", help="the optimiser's pipeline")
    add("--backend", choices=BACKENDS, default="both", help="what runs it; by default, both")
    parser.set_defaults(dtype="float64", threads=1)


def configure_for(parser: ArgumentParser, words: Sequence[str]) -> None:
    """A .py file's arguments are a word each, as for `ksc run`. A .ks file's are one JSON list."""
    is_python = any(map(files.is_python, words))
    add = partial(parser.add_argument, metavar="ARG" if is_python else "ARGS")
    form = "a word each" if is_python else "a JSON list or @FILE.json; for a .py FILE, a word each"
    count = "+" if is_python else None
    add("--like", nargs=count, help=f"start from these arguments: {form}")
    add("--at", nargs=count, help="check at these arguments alone")


def _range(text: str) -> tuple[str, tuple[float, float]]:
    name, _, bounds = text.rpartition("=")
    try:
        low, high = map(float, bounds.split(":"))
    except ValueError:
        raise ArgumentTypeError(f"write NAME=LOW:HIGH, not {text!r}") from None
    return name, (low, high)


def _shape(text: str) -> tuple[str, list[int | None]]:
    name, _, sizes = text.rpartition("=")
    try:
        return name, [None if size == "_" else int(size) for size in sizes.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"write NAME=SIZE,SIZE..., not {text!r}") from None


def _arguments(word: str | None) -> list[object] | None:
    if word is None:
        return None
    [given] = values.parse([word])
    if not isinstance(given, list):
        raise ArgumentError(f"--like and --at take a list of all the arguments, not {word}")
    return given


def run(options: Namespace) -> int:
    wrt = options.wrt and tuple(name.strip() for name in options.wrt.split(","))
    limits = Limits(dict(options.range), dict(options.shape))
    try:
        numbers = options.examples, options.seed, options.order, options.tolerance
        plan = Plan(*numbers, wrt, limits, backend=options.backend)
    except ArgumentError as error:
        options.usage_error(str(error))
    options.backend = "cpp"  # of the program, which the plan may run in other ways too
    subjects = (_in_python if python.is_meant(options) else _in_ks)(options, plan)
    require_parameters([subject.signature for subject in subjects], plan)

    with _started(subjects) as pending:
        columns = SpinnerColumn(), TextColumn("Checking"), BarColumn(), MofNCompleteColumn()
        with Progress(
            *columns,
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            disable=not sys.stderr.isatty(),
        ) as progress:
            rows = dict(progress.track(pending, total=len(subjects)))
    ordered = [rows[number] for number in sorted(rows)]
    for row in ordered:
        if row.complaint:
            print(row.complaint, end="\n\n")
    Console(width=None if sys.stdout.isatty() else 10_000).print(_table(ordered))
    return int(any(row.complaint for row in ordered))


class _Row(NamedTuple):
    """A report as text, which can pass from one process to another."""

    name: DerivedFun
    cells: tuple[str, str, str]
    result: Text
    complaint: str | None


def _checked(subject: Subject) -> _Row:
    report = check(subject.program, subject.name, subject.plan)
    where = {"cpp": " in C++", "both": ", compiled rev"}.get(report.backend, "")
    cells = ", ".join(report.modes) + where, str(report.valid), str(report.set_aside.total())
    fault = None if report.passed else complaint(report, subject)
    return _Row(report.function.name, cells, _result(report), fault)


_inherited: list[Subject] = []  # by a worker, since a program's tables cannot be pickled


@contextmanager
def _started(subjects: Sequence[Subject]) -> Iterator[Iterator[tuple[int, _Row]]]:
    """Gives the rows by number as they come, from a process for each core."""
    if (workers := min(thread_count(None), len(subjects))) < 2:
        yield enumerate(map(_checked, subjects))
        return
    pool = ProcessPoolExecutor(workers, get_context("fork"), _start_worker, (subjects,))
    try:
        # A file's last functions call the others, and take longest.
        numbers = {pool.submit(_check_inherited, k): k for k in reversed(range(len(subjects)))}
        yield ((numbers[future], future.result()) for future in as_completed(numbers))
    except BrokenProcessPool:
        raise ExecutionError("a check crashed: give one FUNCTION at a time, to see which") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(subjects: Sequence[Subject]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a word
    _inherited[:] = subjects


def _check_inherited(number: int) -> _Row:
    return _checked(_inherited[number])


def _in_ks(options: Namespace, plan: Plan) -> list[Subject]:
    plan = replace(plan, like=_arguments(options.like), at=_arguments(options.at))
    checked = set(map(sources.name_of, options.files))
    options.files = [*(o for o in options.others if not _among(o, options.files)), *options.files]
    program = common.program(options)
    functions = program.compile(partial(_chosen, options.functions, checked))
    # The code of the others is compiled as part of these.
    whole = options.functions and functions
    whole = whole or program.compile(lambda compiler: modes.outermost(compiler.table, functions))
    inner = replace(plan, backend="interpreter") if plan.backend == "both" else plan
    return [Subject(program, str(f.name), plan if f in whole else inner) for f in functions]


def _in_python(options: Namespace, plan: Plan) -> list[Subject]:
    if options.others or (options.like and options.at):
        options.usage_error("a .py file takes no --with, and only one of --like and --at")
    settings, words = common.settings(options), options.at or options.like
    subjects = []
    for found in python.standalones(options, settings, options.functions, words):
        args = found.arguments.example
        given = replace(plan, like=options.like and args, at=options.at and args)
        subjects.append(replace(of_standalone(found, settings, given), file=options.file))
    return subjects


def _among(path: str, paths: list[str]) -> bool:
    return realpath(path) in map(realpath, paths)


def _chosen(names: list[str], files: set[str], compiler: Any) -> list[Function]:
    """A rule or an associate is checked with its subject, which may be the prelude's."""
    if names:
        return listing.named(compiler, names)
    table = compiler.table
    found = [f for f in table.functions if f.origin is Origin.USER and not f.name.derivations]
    found = [f for f in found if f.span and f.span.source.name in files]
    found += [
        table.lookup(DerivedFun((), subject.name.base))
        for _, subject, other in table.associations
        if isinstance(other, Function) and other.span and other.span.source.name in files
    ]
    return [function for function in dict.fromkeys(found) if not modes.has_bog(function)]


def _table(rows: list[_Row]) -> Table:
    table = Table("function", "checked", box=None, pad_edge=False)
    table.add_column("inputs", justify="right")
    table.add_column("set aside", justify="right")
    table.add_column("result")
    words = [row.name.base.name for row in rows]
    for row, word in zip(rows, words, strict=True):
        label = word if words.count(word) == 1 and not row.name.derivations else str(row.name)
        table.add_row(*map(Text, (label, *row.cells)), row.result)
    return table


def _result(report: Report) -> Text:
    if report.not_compiled:
        return Text(f"ok, but not compiled: {report.not_compiled}", "yellow")
    if report.passed:
        return Text("ok", "green") if report.modes else Text("no derivative", "dim")
    return Text("FAILED" if report.failure or report.error else "TOO FEW INPUTS", "bold red")
