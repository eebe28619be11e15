"""run a function

With no FUNCTION, runs main and discards its value. Any other function's result prints as JSON.

  ksc run model.ks loss '[1, 2.5]' @data.npy
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from ksc.api.function import named
from ksc.cli import common, values


def configure(parser: ArgumentParser) -> None:
    common.add_program_options(parser, runs=True)
    parser.add_argument(
        "function", metavar="FUNCTION", nargs="?", default="main", help="such as f or '[rev f]'"
    )
    values.add_arguments(parser)


def run(options: Namespace) -> int:
    function = named(common.program(options), options.function)
    args = values.parse(options.args, function)
    result = function(*args)
    if options.function != "main":
        values.show(result)
    common.report_nan(options, function, args)
    return 0
