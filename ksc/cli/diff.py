"""write derivatives as a .ks program

The program is self-contained: it holds each FUNCTION, its derivative and all that they call. With
no FUNCTION, every function that takes and returns a Float is differentiated.

  ksc diff model.ks loss --mode fwd -o loss.kso
"""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace

from ksc.cli import common
from ksc.driver.compiler import Compiler
from ksc.driver.listing import chosen, listing
from ksc.lang.ir import Function
from ksc.lang.names import Derivation
from ksc.lang.types import has_derivative

MODES = ("rev", "fwd", "sufrev", "suffwdpass", "sufrevpass")


def configure(parser: ArgumentParser) -> None:
    common.add_program_options(parser)
    parser.add_argument("functions", metavar="FUNCTION", nargs="*", default=[])
    parser.add_argument("--mode", choices=MODES, default="rev", help="by default, rev")
    common.add_output_option(parser)


def run(options: Namespace) -> int:
    def derive(compiler: Compiler) -> str:
        functions = chosen(compiler, options.functions)
        if not options.functions:
            functions = list(filter(_is_worth_deriving, functions))
        derived = [compiler.table.derived(Derivation(options.mode), f) for f in functions]
        return listing(compiler, [*functions, *derived])

    text = common.compile_with(common.program(options), derive)
    is_seen = options.output is None and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    common.write_text(_coloured(text) if is_seen else text, options.output)
    return 0


def _coloured(text: str) -> str:
    from pygments import highlight
    from pygments.formatters import TerminalFormatter

    from ksc.interop._lexer import KsLexer

    return highlight(text, KsLexer(), TerminalFormatter())


def _is_worth_deriving(function: Function) -> bool:
    sides = function.arg_leaves, function.result_leaves
    is_plain_def = function.body is not None and not function.name.derivations
    return is_plain_def and all(any(map(has_derivative, side)) for side in sides)
