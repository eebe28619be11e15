"""What several commands share: the options that load a program, and writing output."""

from __future__ import annotations

import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from ksc.api import imports, sources
from ksc.api.function import Function
from ksc.api.module import DTYPES
from ksc.backends.cpp.foreign import UserCode
from ksc.backends.toolchain.compiler import Toolchain
from ksc.cli import python
from ksc.driver.program import Program, Settings, Work
from ksc.driver.progress import progress
from ksc.lang.errors import KscError

T = TypeVar("T")


def add_files(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a .py file, or one or more .ks or .kso files")


def add_program_options(parser: ArgumentParser, *, runs: bool = False) -> None:
    add_files(parser)
    parser.add_argument("--dtype", choices=DTYPES, default="float64", help="what a Float is")
    parser.add_argument("--threads", type=int, metavar="N", help="by default, every core")
    parser.add_argument("--passes", default="default", help="the optimiser's pipeline")
    parser.add_argument(
        "--cpp", action="append", default=[], metavar="FILE", help="C++ that implements edefs"
    )
    if runs:
        parser.add_argument("--backend", default="cpp", help="cpp (the default) or interpreter")
        parser.add_argument(
            "--find-nan", action="store_true", help="say what made the result NaN or infinite"
        )
    else:
        parser.add_argument(
            "--like", nargs="+", metavar="ARG", help="for a .py file, arguments of the right types"
        )
        parser.set_defaults(backend="cpp")


def settings(options: Namespace) -> Settings:
    cpp = sources.cpp_files(options.cpp)
    return Settings(options.dtype, options.threads, options.passes, options.backend, cpp)


def program(options: Namespace) -> Program:
    if python.is_meant(options):
        return python.program(options, settings(options))
    if "output" in options and getattr(options, "like", None):
        options.usage_error("--like is for a .py file: a .ks function declares its types")
    return Program(imports.of_files(options.files), settings(options))


def report_nan(options: Namespace, function: Function, args: Sequence[object]) -> None:
    if options.find_nan:
        from ksc.testing import find_nan

        sys.stdout.flush()
        print(find_nan(function, *args) or "the result is finite", file=sys.stderr)


def compile_with(program: Program, work: Work[T]) -> T:
    """What the commands write is for any CPU, so it assumes the narrowest vectors."""
    with progress("Compiling"):
        return program.compile(work, vector_bytes=16)


def user_code(program: Program, compiler: str | None = None) -> UserCode:
    """Without C++ of the user's, writing C++ needs no C++ compiler."""
    return program.user_code(Toolchain.find(compiler)) if program.settings.cpp else UserCode()


def add_output_option(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="by default, the screen")


def write_text(text: str, path: Path | None) -> None:
    if path is None:
        sys.stdout.write(text)
    else:
        write_texts({path: text})


def write_texts(texts: Mapping[Path, str]) -> None:
    """If one cannot be written, none is."""
    with ExitStack() as drafts:
        for path, text in texts.items():
            drafts.enter_context(replacing(path)).write_text(text, encoding="utf-8")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write, whose file takes the place of `path` only if all goes well."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            yield path
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".ksc-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise KscError(f"cannot write {path}: {error.strerror}") from None
