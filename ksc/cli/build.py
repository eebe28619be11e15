"""write what a stage of the compiler makes

  edefs   the edefs that were generated for the primitives in use
  suf     the functions in single use form
  kso     the optimised program, which loads and runs again
  loops   the loops that become C++
  cpp     self-contained C++, and its C header
  lib     a shared library, and its C header
  module  a Python extension module that needs neither ksc nor a compiler

With no FUNCTION, it takes every function of the program, and each gdef.

  ksc build model.ks '[rev loss]' --emit loops
  ksc build model.py loss --wrt w --emit lib -o libmodel.so
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from ksc.cli import common, export
from ksc.driver import plugins
from ksc.driver.compiler import Compiler
from ksc.driver.listing import OUTPUTS, chosen, listing
from ksc.lang.ir import Function
from ksc.lang.printer import print_edef, print_program
from ksc.transforms.recipes import Recipe


def configure(parser: ArgumentParser) -> None:
    common.add_program_options(parser)
    parser.add_argument("functions", metavar="FUNCTION", nargs="*", default=[])
    parser.add_argument("--emit", required=True, metavar="STAGE", help="or a plugin's output")
    common.add_output_option(parser)
    export.configure(parser)


def run(options: Namespace) -> int:
    if options.emit in _EXPORTS:
        _EXPORTS[options.emit](options)
        return 0
    plugins.load()
    if options.emit not in OUTPUTS:
        options.usage_error(f"--emit must be one of {', '.join([*_EXPORTS, *OUTPUTS])}")
    if options.grad or options.wrt or options.cpu:
        options.usage_error("--grad, --wrt and --cpu need --emit cpp, lib or module")

    def work(compiler: Compiler) -> str:
        return OUTPUTS[options.emit](compiler, chosen(compiler, options.functions))

    common.write_text(common.compile_with(common.program(options), work), options.output)
    return 0


def _edefs(compiler: Compiler, functions: list[Function]) -> str:
    for function in functions:
        function.body  # noqa: B018 - deriving it generates edefs
    return "".join(f"{print_edef(instance)}\n" for instance in list(compiler.table.instances))


def _suf(compiler: Compiler, functions: list[Function]) -> str:
    definitions = [(f, compiler.suf(f) if f.body else None) for f in functions]
    return print_program(definitions, compiler.table)


def _loops(compiler: Compiler, functions: list[Function]) -> str:
    staged = [compiler.stage(Recipe(str(f.name)), f.arg_leaves) for f in functions if f.body]
    return "\n".join(map(compiler.loops, staged))


OUTPUTS.add("edefs", _edefs)
OUTPUTS.add("suf", _suf)
OUTPUTS.add("kso", listing)
OUTPUTS.add("loops", _loops)
_EXPORTS = {"cpp": export.cpp, "lib": export.lib, "module": export.module}
