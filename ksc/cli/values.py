"""Arguments from JSON and from files, and results as JSON."""

from __future__ import annotations

import csv
import dataclasses
import json
import os
import zlib
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ksc.api.function import Function
from ksc.calling.containers import members
from ksc.cli.tables import read_table
from ksc.lang.errors import ArgumentError
from ksc.lang.ir import Param

_SUFFIXES = (".json", ".csv", ".tsv", ".npy", ".npz")


def add_arguments(parser: ArgumentParser) -> None:
    forms = f"JSON, or @FILE: {', '.join(_SUFFIXES)}"
    parser.add_argument("args", metavar="ARG", nargs="*", default=[], help=forms)


def parse(words: Sequence[str], function: Function | None = None) -> list[object]:
    """The function's parameters say how to lay out a table, and which array of several is meant."""
    signatures = [overload.signature for overload in function._overloads] if function else []
    fitting = [each.params for each in signatures if len(each.params) == len(words)]
    return [parse_one(word, k, [params[k] for params in fitting]) for k, word in enumerate(words)]


def show(value: object) -> None:
    print(json.dumps(value, default=_plain, ensure_ascii=False))


def parse_one(word: str, position: int, params: Sequence[Param]) -> object:
    with reading(word, position):
        return _read(Path(word[1:]), params) if word.startswith("@") else json.loads(word)


@contextmanager
def reading(word: str, position: int) -> Iterator[None]:
    """Whatever goes wrong inside is told as a fault of this argument."""
    is_file = word.startswith("@")
    place = word[1:] if is_file else f"argument {position + 1}"
    try:
        yield
    except json.JSONDecodeError as error:
        if not is_file and (word.lower().endswith(_SUFFIXES) or os.access(word, os.F_OK)):
            raise ArgumentError(f"{place} is not JSON: to read the file, write @{word}") from None
        raise ArgumentError(
            f"{place}:{error.lineno}:{error.colno}: not JSON: {error.msg}"
        ) from None
    except UnicodeDecodeError:
        raise ArgumentError(f"{place} is not UTF-8 text: save it with that encoding") from None
    except RecursionError:
        raise ArgumentError(f"{place} is nested too deeply") from None
    except OSError as error:
        raise ArgumentError(f"cannot read {place}: {error.strerror or error}") from None
    except (
        ValueError,
        OverflowError,
        EOFError,
        MemoryError,
        csv.Error,
        BadZipFile,
        zlib.error,
    ) as error:
        raise ArgumentError(f"cannot read {place}: {error}") from None


def _read(path: Path, params: Sequence[Param]) -> object:
    match path.suffix.lower():
        case ".csv" | ".tsv":
            return read_table(path, [param.type for param in params])
        case ".npy":
            with path.open("rb") as file:
                return np.lib.format.read_array(file, allow_pickle=False)
        case ".npz":
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return archive[_member(path, archive.files, params)]
    return json.loads(path.read_bytes())


def _member(path: Path, names: Sequence[str], params: Sequence[Param]) -> str:
    """The only array of an archive, or else the one that has the parameter's name."""
    wanted = dict.fromkeys(param.name for param in params)
    found = [name for name in names if name in wanted or len(names) == 1]
    if len(found) != 1:
        named = "".join(f", or name it '{name}'" for name in wanted)
        raise ArgumentError(f"{path} holds the arrays {list(names)}: save one alone{named}")
    return found[0]


def _plain(value: object) -> object:
    if isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return members(value) if dataclasses.is_dataclass(type(value)) else repr(value)
