"""Knossos's command line

Writes the optimised program as .kso and as self-contained C++. --compile-and-run then builds that
C++ and runs it. The flags may come in any order, and folders are made as needed.
"""

from __future__ import annotations

import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ksc.api import sources
from ksc.api.compiler import Compiler
from ksc.api.listing import cpp_units, listing, named, own_functions
from ksc.api.program import Program, Settings
from ksc.backends import cache
from ksc.backends.foreign import UserCode, blame
from ksc.backends.headers import library_flags
from ksc.backends.standalone import MAIN, Unit, source
from ksc.backends.toolchain import Rejected, Toolchain
from ksc.cli import common
from ksc.lang.errors import CompileError

_BUILT_IN = "prelude.h", "knossos.h"


def configure(parser: ArgumentParser) -> None:
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--generate-cpp", action="store_true")
    mode.add_argument("--compile-and-run", action="store_true")
    parser.add_argument("--ks-source-file", action="append", default=[], metavar="F.ks")
    parser.add_argument("--ks-output-file", type=Path, required=True, metavar="F.kso")
    parser.add_argument(
        "--cpp-include", action="append", default=[], metavar="H", help="C++ that implements edefs"
    )
    parser.add_argument("--cpp-output-file", type=Path, required=True, metavar="F.cpp")
    roots = parser.add_mutually_exclusive_group(required=True)
    roots.add_argument("--all-defs", action="store_true")
    roots.add_argument("--remove-unused", action="store_true", help="keep what --used names")
    parser.add_argument("--used", action="append", default=[], metavar="NAME")
    parser.add_argument("--c++", dest="compiler", help="by default, CXX")
    parser.add_argument("--exe-output-file", type=Path, metavar="EXE")


def run(options: Namespace) -> int:
    if options.compile_and_run and not options.exe_output_file:
        options.usage_error("--compile-and-run needs --exe-output-file")
    names = [name for name in options.cpp_include if Path(name).name not in _BUILT_IN]
    headers = sources.cpp_files(_header(name, options.cpp_output_file.parent) for name in names)
    program = Program(tuple(map(sources.from_file, options.ks_source_file)), Settings(cpp=headers))
    user = common.user_code(program, options.compiler)

    def generate(compiler: Compiler) -> tuple[str, list[Unit]]:
        roots = own_functions(compiler) if options.all_defs else named(compiler, options.used)
        if options.compile_and_run and MAIN not in [root.name for root in roots]:
            raise CompileError(f"there is no {MAIN} to run")
        return listing(compiler, roots), cpp_units(compiler, roots, user)

    kso, units = common.compile_with(program, generate)
    texts = {options.ks_output_file: kso, options.cpp_output_file: source(units, user)}
    if not options.compile_and_run:
        common.write_texts(texts)
        return 0

    # A unit holds all that its function calls, so only a header can need any but main's.
    needed = [(function, unit) for function, unit in units if headers or function.name == MAIN]
    with common.replacing(options.exe_output_file) as draft:
        _link(needed, user, Toolchain.find(options.compiler, target=()), draft)
        common.write_texts(texts)
    sys.stdout.flush()
    failed = subprocess.run([options.exe_output_file.absolute()]).returncode
    print()
    return 1 if failed else 0


def _link(units: list[Unit], user: UserCode, toolchain: Toolchain, executable: Path) -> None:
    linking = toolchain.link_flags(threads=any(unit.threads for _, unit in units), blas=False)
    linking += library_flags(header for _, unit in units for header in unit.headers)
    with cache.workspace() as folder:
        (folder / "program.cpp").write_text(source(units, user), encoding="utf-8")
        try:
            toolchain.run(
                [*toolchain.flags, *user.flags, "program.cpp", *linking, "-o", executable], folder
            )
        except Rejected as error:
            raise blame(error) if user.includes else error from None


def _header(name: str, output_folder: Path) -> Path:
    """Knossos's C++ compiler looks beside the generated file, and then in src/runtime."""
    places = [Path(name), output_folder / name, Path("src/runtime", name)]
    return next((place for place in places if place.exists()), places[0])
