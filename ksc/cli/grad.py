"""print a function's value and gradient

The function must return a Float. The output is {"value": ..., "grad": {"x": ..., ...}}, with null
for whatever has no derivative.

  ksc grad model.py loss '[1, 2.5]' @data.npy --wrt w
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TypeAlias

from ksc.api.examples import parameters
from ksc.api.function import Function, invocation, named
from ksc.api.transforms import value_and_grad
from ksc.cli import common, python, values
from ksc.lang.errors import ArgumentError

# A function, its arguments, and `wrt` by the name that is shown
Call: TypeAlias = tuple[Function, list[object], dict[str, int | str]]


def configure(parser: ArgumentParser) -> None:
    common.add_program_options(parser, runs=True)
    parser.add_argument("function", metavar="FUNCTION")
    values.add_arguments(parser)
    parser.add_argument("--wrt", metavar="x,y", help="parameters' names; by default, all")


def run(options: Namespace) -> int:
    function, args, wrt = (_in_python if python.is_meant(options) else _in_ks)(options)
    both = value_and_grad(function, tuple(wrt.values()))
    value, gradients = both(*args)
    values.show({"value": value, "grad": dict(zip(wrt, gradients, strict=True))})
    common.report_nan(options, both, args)
    return 0


def _in_python(options: Namespace) -> Call:
    function = python.function(python.module(options, common.settings(options)), options.function)
    asked = python.names_in(options.wrt)
    args = python.arguments(function, options.args, asked, differentiates=True)
    names = [param.name for param in parameters(function)][: len(args)]
    names += (f"args[{k}]" for k in range(len(args) - len(names)))
    for name in asked:
        if name not in names:
            cause = f"--wrt: '{name}' is not among the arguments, ({', '.join(names)})"
            raise ArgumentError(f"{options.function}: {cause}")
    return function, args, {name: names.index(name) for name in asked or names}


def _in_ks(options: Namespace) -> Call:
    program = common.program(options)
    function = named(program, options.function)
    args = values.parse(options.args, function)
    overload = invocation(function, args, {}).overload
    names = tuple(param.name for param in overload.signature.params)
    if options.wrt is not None:
        names = tuple(name.strip() for name in options.wrt.split(","))
    if len(set(names)) < len(names):
        raise ArgumentError(f"{options.function}: --wrt {options.wrt} has a parameter twice")
    return Function(options.function, program, [overload]), args, {name: name for name in names}
