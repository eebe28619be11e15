"""write derivatives as a .ks program

The program is self-contained: it holds each FUNCTION, its derivative and all that they call. With
no FUNCTION, every function that takes and returns a Float is differentiated. With --wrt, the
derivative is a plain function, such as loss_rev_w, which takes the parameters and then the seeds.

  ksc diff model.ks loss --mode fwd -o loss.kso
  ksc diff model.py loss --wrt w --like @w.npy 0.5
"""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace

from ksc.cli import common
from ksc.driver.compiler import Compiler
from ksc.driver.listing import chosen, listing
from ksc.lang.errors import ArgumentError
from ksc.lang.ir import Function
from ksc.lang.names import Derivation
from ksc.lang.types import has_derivative

MODES = ("rev", "fwd", "sufrev", "suffwdpass", "sufrevpass")


def configure(parser: ArgumentParser) -> None:
    common.add_program_options(parser)
    parser.add_argument("functions", metavar="FUNCTION", nargs="*", default=[])
    parser.add_argument("--mode", choices=MODES, default="rev", help="by default, rev")
    parser.add_argument("--wrt", metavar="x,y", help="parameters' names; by default, all")
    common.add_output_option(parser)


def run(options: Namespace) -> int:
    mode = Derivation(options.mode)
    if options.wrt is not None and options.mode.endswith("pass"):
        options.usage_error("--wrt needs --mode rev, fwd or sufrev")

    def derive(compiler: Compiler) -> str:
        functions = chosen(compiler, options.functions)
        if not options.functions:
            functions = list(filter(_is_worth_deriving, functions))
        if options.wrt is None:
            derived = [compiler.table.derived(mode, function) for function in functions]
        else:
            positions = _positions(functions, options.wrt, are_named=bool(options.functions))
            functions = list(positions)
            derived = [compiler.partial_derivative(mode, *pair) for pair in positions.items()]
        return listing(compiler, [*functions, *derived])

    text = common.compile_with(common.program(options), derive)
    is_seen = options.output is None and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    common.write_text(_coloured(text) if is_seen else text, options.output)
    return 0


def _positions(
    functions: list[Function], wrt: str, *, are_named: bool
) -> dict[Function, tuple[int, ...]]:
    """Those of the functions that have these parameters. Some overload of each FUNCTION must."""
    wanted, found = list(dict.fromkeys(name.strip() for name in wrt.split(","))), {}
    for function in functions:
        names = [param.name for param in function.params]
        if set(wanted) <= set(names):
            found[function] = tuple(map(names.index, wanted))
    for function in functions if are_named else ():
        if function.name.base.name not in {f.name.base.name for f in found}:
            listed = ", ".join(param.name for param in function.params)
            raise ArgumentError(f"--wrt {wrt}: the parameters of {function.name} are ({listed})")
    if not found:
        raise ArgumentError(f"--wrt {wrt}: no function with a derivative has these parameters")
    return found


def _coloured(text: str) -> str:
    from pygments import highlight
    from pygments.formatters import TerminalFormatter

    from ksc.interop._lexer import KsLexer

    return highlight(text, KsLexer(), TerminalFormatter())


def _is_worth_deriving(function: Function) -> bool:
    sides = function.arg_leaves, function.result_leaves
    is_plain_def = function.body is not None and not function.name.derivations
    return is_plain_def and all(any(map(has_derivative, side)) for side in sides)
