"""print a function's value and gradient

The function must return a Float. The output is {"value": ..., "grad": {"x": ..., ...}}, with null
for whatever has no derivative.

  ksc grad model.ks loss '[1, 2.5]' @data.npy --wrt w
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from ksc.api.function import Function, invocation, named
from ksc.api.transforms import value_and_grad
from ksc.cli import common, values


def configure(parser: ArgumentParser) -> None:
    common.add_program_options(parser, runs=True)
    parser.add_argument("function", metavar="FUNCTION")
    values.add_arguments(parser)
    parser.add_argument("--wrt", metavar="x,y", help="parameters' names; by default, all")


def run(options: Namespace) -> int:
    program = common.program(options)
    function = named(program, options.function)
    args = values.parse(options.args, function)
    overload = invocation(function, args, {}).overload
    names = tuple(param.name for param in overload.signature.params)
    if options.wrt is not None:
        names = tuple(name.strip() for name in options.wrt.split(","))
    both = value_and_grad(Function(options.function, program, [overload]), names)
    value, gradients = both(*args)
    values.show({"value": value, "grad": dict(zip(names, gradients, strict=True))})
    common.report_nan(options, both, args)
    return 0
