"""The `%%ks` cell magic. `%load_ext ksc.interop.ipython` adds it to IPython or Jupyter."""

from __future__ import annotations

import shlex
from keyword import iskeyword
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic_arguments import MagicArgumentParser

from ksc.api.module import DTYPES, loads
from ksc.lang.errors import KscError

__all__ = ["load_ipython_extension"]


def load_ipython_extension(shell: Any) -> None:
    parser = MagicArgumentParser("%ks", description="Loads the cell as a .ks program.")
    parser.add_argument("name", nargs="?", help="for the Module; by default each function is named")
    parser.add_argument("--dtype", choices=DTYPES, default="float64", help="what a Float is")
    parser.add_argument("--threads", type=int, metavar="N", help="by default, every core")
    parser.add_argument("--passes", default="default", help="the optimiser's pipeline")
    parser.add_argument("--backend", default="cpp", help="cpp (the default) or interpreter")
    parser.add_argument("--cpp", action="append", default=[], metavar="FILE", help="C++ for edefs")

    def ks(line: str, cell: str) -> None:
        try:
            options = vars(parser.parse_args(shlex.split(line)))
        except ValueError as error:
            raise UsageError(str(error)) from None
        name = options.pop("name")
        if name and (iskeyword(name) or not name.isidentifier()):
            raise UsageError(f"{name!r} cannot be the name of a variable")
        try:
            module = loads(f"\n{cell}", **options)  # the magic itself is the cell's first line
        except KscError as error:
            raise UsageError(str(error)) from None  # which IPython shows without a traceback
        shell.push({name: module} if name else {each: module[each] for each in dir(module)})

    ks.__doc__ = parser.format_help()
    shell.register_magic_function(ks, "cell")
