"""Knossos's command line

Writes the optimised program as .kso and as self-contained C++. --compile-and-run then builds that
C++ and runs it. The flags may come in any order, and folders are made as needed.
"""

from __future__ import annotations

import subprocess
import sys
from argparse import ArgumentParser, Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ksc.api import imports, sources
from ksc.backends.export import binaries
from ksc.backends.export.knossos import MAIN, Unit, source
from ksc.backends.toolchain.compiler import Toolchain
from ksc.cli import common
from ksc.driver.compiler import Compiler
from ksc.driver.listing import cpp_units, listing, named, own_functions
from ksc.driver.program import Program, Settings
from ksc.lang.errors import CompileError
from ksc.lang.ir import Function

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
    program = Program(imports.of_files(options.ks_source_file), Settings(cpp=headers))
    user = common.user_code(program, options.compiler)

    def roots(compiler: Compiler) -> list[Function]:
        return own_functions(compiler) if options.all_defs else named(compiler, options.used)

    def linked_units(compiler: Compiler) -> list[Unit]:
        """A unit holds all that its function calls, so only a header can need any but main's."""
        mains = [root for root in roots(compiler) if root.name == MAIN]
        if not mains:
            raise CompileError(f"there is no {MAIN} to run")
        return cpp_units(compiler, roots(compiler) if headers else mains, user)

    linked = common.compile_with(program, linked_units) if options.compile_and_run else []

    def texts(compiler: Compiler) -> dict[Path, str]:
        done = {function for function, _ in linked}
        others = cpp_units(compiler, [root for root in roots(compiler) if root not in done], user)
        return {
            options.ks_output_file: listing(compiler, roots(compiler)),
            options.cpp_output_file: source(others + linked, user),
        }

    if not options.compile_and_run:
        common.write_texts(common.compile_with(program, texts))
        return 0

    toolchain = Toolchain.find(options.compiler, target=())
    code = binaries.Source(source(linked, user), [unit for _, unit in linked], user)
    with common.replacing(options.exe_output_file) as draft, ThreadPoolExecutor(1) as pool:
        linking = pool.submit(binaries.executable, toolchain, code, draft)
        written = common.compile_with(program, texts)
        linking.result()
        common.write_texts(written)
    sys.stdout.flush()
    failed = subprocess.run([options.exe_output_file.absolute()]).returncode
    print()
    return 1 if failed else 0


def _header(name: str, output_folder: Path) -> Path:
    """Knossos's C++ compiler looks beside the generated file, and then in src/runtime."""
    places = [Path(name), output_folder / name, Path("src/runtime", name)]
    return next((place for place in places if place.exists()), places[0])
