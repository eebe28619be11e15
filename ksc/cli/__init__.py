"""The `ksc` command.

Each command is a module with `configure(parser)` and `run(options) -> exit status`. Its docstring
is its help.
"""

from __future__ import annotations

import argparse
import io
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from ksc.lang.errors import KscError

COMMANDS = ("run", "grad", "diff", "check", "build", "explain", "passes", "cache")

_DESCRIPTION = "Differentiate programs in Python or the .ks language, and run them as C++."
_EPILOG = """\
`ksc COMMAND --help` describes a command, and `ksc --generate-cpp --help` Knossos's flags.
The exit status is 0; 1 for a fault in the program or its input; 2 for wrong usage.
KSC_CACHE_DIR, KSC_NUM_THREADS, KSC_CXXFLAGS and CXX are honoured."""
_KNOSSOS_MODES = {"--generate-cpp", "--compile-and-run"}
_NEGATIVE_NUMBER = re.compile(r"-(\.?\d|Infinity$)")
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports those signals


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from ksc import __version__

        print("ksc", __version__)
        parser.exit()


def main(words: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a program's text, whatever the locale
    options = _parse(sys.argv[1:] if words is None else words)
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except KscError as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except OSError as error:
        return _fail(f"{error.filename or 'ksc'}: {error.strerror}")
    except MemoryError:
        return _fail("ksc: out of memory")
    except Exception as error:
        if os.environ.get("KSC_VERIFY"):
            raise
        return _fail(f"ksc: internal error: {error!r}. KSC_VERIFY=1 shows where.")
    return status


def _fail(message: str) -> int:
    print(message, file=sys.stderr)
    return 1


def _parse(words: Sequence[str]) -> argparse.Namespace:
    style = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "ksc", description=_DESCRIPTION, epilog=_EPILOG, formatter_class=style
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    if _KNOSSOS_MODES.intersection(words) and words[0] not in COMMANDS:
        knossos = argparse.ArgumentParser("ksc")
        _configure(knossos, import_module("ksc.cli.knossos"))
        return knossos.parse_args(words)
    chosen = [name for name in COMMANDS if name in words[:1]]
    for name in chosen or COMMANDS:
        module = import_module(f"ksc.cli.{name}")
        command = commands.add_parser(name, help=str(module.__doc__).partition("\n")[0])
        _configure(command, module)
    if not chosen:
        return parser.parse_args(words)
    if hasattr(module, "configure_for"):
        module.configure_for(command, words[1:])
    # argparse takes -1e-3 for an option, unless it holds a space, which JSON ignores.
    rest = [f" {word}" if _NEGATIVE_NUMBER.match(word) else word for word in words[1:]]
    return _parse_command(command, rest)


def _parse_command(command: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    """Where a FUNCTION is due, the name of a .ks or .kso file that exists is another FILE."""
    more: list[str] = []
    while True:
        options = vars(command.parse_known_intermixed_args(words)[0])
        word, *_ = options.get("functions") or [options.get("function", "")]
        if not (word.lower().endswith((".ks", ".kso")) and os.access(word, os.F_OK)):
            break
        more.append(word)
        del words[[each is word for each in words].index(True)]
    files = [options.get("file"), *more]
    return command.parse_intermixed_args(words, argparse.Namespace(files=files))


def _configure(parser: argparse.ArgumentParser, command: ModuleType) -> None:
    parser.description = command.__doc__
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.set_defaults(run=command.run, usage_error=parser.error)
    command.configure(parser)
