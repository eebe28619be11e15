"""A program with its settings. It answers from the cache if it can, and else asks the compiler."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar

from ksc.backends import cache as disk
from ksc.backends.cpp.foreign import UserCode, blame
from ksc.backends.cpp.headers import blame_headers, libraries_of
from ksc.backends.toolchain import building, loading
from ksc.backends.toolchain.compiler import Rejected, Toolchain
from ksc.calling.kernel import Kernel, Resources, Runner
from ksc.driver import plugins
from ksc.driver.compiler_thread import on_compiler_thread
from ksc.driver.options import Options
from ksc.driver.progress import progress
from ksc.driver.threads import thread_count
from ksc.lang import forks, ir
from ksc.lang.errors import ArgumentError, CompileError, KscError, Source
from ksc.lang.forks import cached_property
from ksc.lang.registry import Point
from ksc.lang.resources import PRELUDE
from ksc.lang.types import Type
from ksc.transforms.recipes import Recipe, Signature

if TYPE_CHECKING:  # a warm cache never imports the compiler, which is most of what it saves
    from ksc.backends.cpp.unit import CppUnit
    from ksc.driver.compiler import Compiler
    from ksc.driver.dependencies import Part

T = TypeVar("T")
Work: TypeAlias = Callable[["Compiler"], T]

Declared: TypeAlias = dict[str, Signature]  # by fully typed name


@dataclass(frozen=True, slots=True)
class Settings:
    """What `ksc.load` takes. Nothing here depends on the machine, so it can be pickled."""

    dtype: str = "float64"
    threads: int | None = None
    passes: str = "default"
    backend: str = "cpp"
    cpp: tuple[tuple[str, str], ...] = ()  # the absolute path and the text of each file
    work_budget: int = 0
    memory_budget: int = 0


@dataclass(frozen=True, slots=True)
class Compiled:
    runner: Runner
    results: tuple[Type, ...]  # the leaves, as narrow as the compiler made them


class Program:
    def __init__(self, sources: tuple[Source, ...], settings: Settings) -> None:
        if settings.backend not in BACKENDS:
            plugins.load()
        if settings.backend not in BACKENDS:
            raise ArgumentError(
                f"backend must be one of {list(BACKENDS)}, not {settings.backend!r}"
            )
        self.sources, self.settings = sources, settings
        threads = thread_count(settings.threads)
        self.resources = Resources(threads, settings.work_budget, settings.memory_budget)
        self.options = Options(settings.dtype, threads > 1, settings.passes)
        texts = [(source.name, source.text, *map(str, source.places)) for source in sources]
        self.context = disk.digest(_own_version(), plugins.fingerprint(), self.options)
        self.key = disk.digest(self.context, texts)
        self._compilers: dict[tuple[Options, int], Compiler] = {}
        self._user_code: dict[Toolchain, UserCode] = {}
        self._compiled: dict[tuple[Recipe, tuple[Type, ...]], Compiled] = {}

    @cached_property
    def interface(self) -> dict[str, Declared]:
        """The program's plain functions, by name. Asking for it type checks the program."""

        def list_functions(compiler: Compiler) -> dict[str, Declared]:
            found: dict[str, Declared] = {}
            for function in compiler.table.functions:
                if not function.name.derivations and function.span:  # else it is the prelude's
                    found.setdefault(function.name.base.name, {}).update(_declared([function]))
            return found

        return self._remembered(("interface",), list_functions)

    def declared(self, name: str) -> Declared:
        """The functions that a name may mean. It may be derived, and typed or not."""
        return self.interface.get(name) or self._remembered(
            ("name", name), lambda compiler: _declared(functions_named(compiler, name))
        )

    def compiled(self, recipe: Recipe, leaves: tuple[Type, ...]) -> Compiled:
        found = self._compiled.get((recipe, leaves))
        if found is None:
            found = BACKENDS[self.settings.backend](self, recipe, leaves)
            self._compiled[recipe, leaves] = found
        return found

    def user_code(self, toolchain: Toolchain) -> UserCode:
        if toolchain not in self._user_code:
            files = [Source(*file) for file in self.settings.cpp]
            self._user_code[toolchain] = UserCode.of(files, toolchain)
        return self._user_code[toolchain]

    def compile(self, work: Work[T], vector_bytes: int | None = None) -> T:
        """Gives `work` the compiler. Unless told otherwise, it keeps the target it last had."""
        self.options = options = replace(
            self.options, vector_bytes=vector_bytes or self.options.vector_bytes
        )
        key = options, os.getpid()  # a fork may come halfway through another thread's work

        def run() -> T:
            with forks.postponed():
                from ksc.driver.compiler import Compiler

            if key not in self._compilers:
                self._compilers[key] = Compiler(self.sources, options)
            try:
                return work(self._compilers[key])
            except BaseException:
                self._compilers.pop(key, None)  # its tables may be half made
                raise

        plugins.load()
        return on_compiler_thread(run)

    def _remembered(self, question: tuple[str, ...], answer: Work[T]) -> T:
        name = f"{disk.digest(self.key, question)}.pickle"
        if stored := disk.read(name):
            remembered: T = pickle.loads(stored)
            return remembered
        with progress(f"Checking {', '.join(source.name for source in self.sources)}"):
            found = self.compile(answer, self._start_toolchain())
        disk.write(name, pickle.dumps(found))
        return found

    def _start_toolchain(self) -> int | None:
        """A program that is new to the cache will soon be built. Returns the target's width."""
        if self.settings.backend != "cpp":
            return None
        try:
            toolchain = Toolchain.find()
            vector_bytes = toolchain.vector_bytes()
        except KscError:  # the first call reports it, after any fault in the program itself
            return None
        building.prepare(toolchain)
        return vector_bytes


def functions_named(compiler: Compiler, text: str) -> list[ir.Function]:
    """A name without its base's type means each of the program's overloads."""
    table = compiler.table
    name = table.parse_name(text)
    if name.base.arg_type is not None:
        return [table.lookup(name)]
    bases = dict.fromkeys(function.name.base for function in table.functions)
    found = [table.lookup(replace(name, base=b)) for b in bases if b.name == name.base.name]
    if not found:
        raise CompileError(no_such_function(name.base.name, [base.name for base in bases]))
    return found


def no_such_function(name: str, known: list[str]) -> str:
    from difflib import get_close_matches

    hint = "".join(f": did you mean '{near}'?" for near in get_close_matches(name, known, n=1))
    if name.lower().endswith((".ks", ".kso")):
        hint = ": a FILE must exist, and come before any FUNCTION"
    return f"the program has no function '{name}'{hint}"


def _declared(functions: list[ir.Function]) -> Declared:
    return {str(f.name): Signature(f.params, f.result) for f in functions}


class _Built(NamedTuple):
    library: str
    results: tuple[Type, ...]
    sites: Sequence[str | int]  # a number is that of one of the places in a `Part`


def _native(program: Program, recipe: Recipe, leaves: tuple[Type, ...]) -> Compiled:
    """It is cached under the whole program's text, and under that of the part that it needs."""
    toolchain = Toolchain.find()
    user = program.user_code(toolchain)
    request = program.context, toolchain.fingerprint, user.key, recipe, leaves

    def loaded(key: str, places: Sequence[str] = ()) -> tuple[Kernel, _Built] | None:
        stored = disk.read(f"{disk.digest(request, key)}.pickle")
        built = _Built(*pickle.loads(stored)) if stored else None
        if not (built and (library := loading.load(built.library))):
            return None
        sites = [places[site] if isinstance(site, int) else site for site in built.sites]
        dtype, resources = program.settings.dtype, program.resources
        kernel = Kernel(library, leaves, built.results, dtype, resources, sites)
        return kernel, built._replace(sites=sites)

    def store(key: str, built: _Built, places: Sequence[str] = ()) -> None:
        numbers = {place: k for k, place in enumerate(places)}
        built = built._replace(sites=[numbers.get(str(site), site) for site in built.sites])
        disk.write(f"{disk.digest(request, key)}.pickle", pickle.dumps(tuple(built)))

    def needed(compiler: Compiler) -> Part:
        with forks.postponed():
            from ksc.driver.dependencies import part_for

        is_implicit = (lambda _: True) if plugins.installed() else compiler.table.prelude_has
        return part_for(recipe.function, program.sources, is_implicit)

    def emit(compiler: Compiler) -> tuple[CppUnit, tuple[Type, ...]]:
        staged = compiler.stage(recipe, leaves)
        unit = compiler.cpp(staged)
        user.require(unit.foreign, compiler.table)
        return unit, compiler.result_leaves(staged)

    # This goes round again only if an entry is evicted, or a header edited, meanwhile.
    while not (found := loaded(program.key)):
        with progress(f"Compiling {recipe.function}"):
            vector_bytes = toolchain.vector_bytes()
            building.prepare(toolchain)
            part = program.compile(needed, vector_bytes)
            if moved := loaded(part.key, part.places):
                built = moved[1]
            else:
                unit, results = program.compile(emit, vector_bytes)
                built = _Built(_build(toolchain, unit, user), results, list(unit.sites))
                store(part.key, built, part.places)
        store(program.key, built)
    return Compiled(found[0], found[1].results)


def _build(toolchain: Toolchain, unit: CppUnit, user: UserCode) -> str:
    with forks.postponed():
        from ksc.backends.cpp.translation import kernel_source

    text, flags = kernel_source(unit, user), user.flags if unit.foreign else ()
    if unit.foreign:  # stamps miss a new header that hides an old one
        text += f"// {user.key}\n"
    libraries = [*libraries_of(unit.headers), *(user.libraries if unit.foreign else ())]
    try:
        return building.build(
            toolchain,
            text,
            blas=unit.blas,
            flags=flags,
            libraries=libraries,
            definitions=unit.definitions,
            macros=unit.macros,
        )
    except Rejected as error:
        if unit.foreign:
            raise blame(error, unit.foreign) from None
        raise (blame_headers(error, unit.headers) if unit.headers else error) from None


def _interpreted(program: Program, recipe: Recipe, leaves: tuple[Type, ...]) -> Compiled:
    with forks.postponed():
        from ksc.driver.interpreted import Interpreted

    with progress(f"Compiling {recipe.function}"):
        compiler, staged = program.compile(lambda c: (c, c.stage(recipe, leaves)))
    dtype = program.settings.dtype
    runner = Interpreted(compiler.table, staged, dtype, program.resources, compiler.interpreted)
    return Compiled(runner, staged.result_leaves)


BACKENDS: Point[Callable[[Program, Recipe, tuple[Type, ...]], Compiled]] = Point("backend")
BACKENDS.add("cpp", _native)
BACKENDS.add("interpreter", _interpreted)


@cache
def _own_version() -> str:
    """The compiler's own text, since a checkout changes without changing its version number."""
    return disk.files_digest(Path(__file__).parents[1], ".py") + disk.files_digest(PRELUDE, ".ks")
