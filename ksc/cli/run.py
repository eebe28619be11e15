"""run a function

With no FUNCTION, runs main and discards its value. Any other function's result prints as JSON.

  ksc run model.py loss '[1, 2.5]' @data.npy
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from copy import deepcopy

from ksc.api.function import Function, named
from ksc.cli import common, python, values


def configure(parser: ArgumentParser) -> None:
    common.add_program_options(parser, runs=True)
    parser.add_argument(
        "function", metavar="FUNCTION", nargs="?", default="main", help="such as f or '[rev f]'"
    )
    values.add_arguments(parser)


def run(options: Namespace) -> int:
    function: Function
    if python.is_meant(options):
        function = python.function(
            python.module(options, common.settings(options)), options.function
        )
        args = python.arguments(function, options.args)
    else:
        function = named(common.program(options), options.function)
        args = values.parse(options.args, function)
    result = function(*(deepcopy(args) if options.find_nan else args))  # it may write to them
    if options.function != "main":
        values.show(result)
    common.report_nan(options, function, args)
    return 0
