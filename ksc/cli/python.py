"""The commands' side of a `.py` file: its functions, their arguments and their programs."""

from __future__ import annotations

import inspect
import re
import sys
from argparse import Namespace
from collections.abc import Collection, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from ksc.api import examples, files
from ksc.api.module import Module, python_module
from ksc.api.python import PythonFunction
from ksc.api.standalone import program_of, standalone
from ksc.calling.containers import map_leaves
from ksc.cli import values
from ksc.cli.tables import read_table
from ksc.driver.program import Program, Settings
from ksc.lang.errors import ArgumentError, CompileError
from ksc.lang.ir import Param
from ksc.lang.types import FLOAT, Tensor

if TYPE_CHECKING:
    from ksc.python.standalone import Standalone

_BASE = re.compile(r"(?:\[\s*\w+\s+)*([^\s\[\]]*)[\s\]]*")  # f, in `f` and `[rev f]`
_SCALARS = bool, int, float, complex


def is_meant(options: Namespace) -> bool:
    return any(map(files.is_python, options.files))


def module(options: Namespace, settings: Settings) -> Module:
    with redirect_stdout(sys.stderr):  # what the file prints as it loads is no part of the output
        return python_module(options.files, settings)


def function(loaded: Module, name: str) -> PythonFunction:
    found = loaded[name]
    assert isinstance(found, PythonFunction)
    return found


def standalones(
    options: Namespace, settings: Settings, names: Sequence[str], like: Sequence[str] | None
) -> list[Standalone]:
    """With no names, of each public function whose annotations say what it takes."""
    loaded = module(options, replace(settings, dtype="float64"))
    if like is not None and not names:
        names = dir(loaded)
        if len(names) != 1:
            options.usage_error("example arguments need a FUNCTION, which comes before them")
    found, wrt = [], names_in(getattr(options, "wrt", None))
    differentiates = getattr(options, "grad", True)
    for name in dict.fromkeys(names or (name for name in dir(loaded) if name[0] != "_")):
        each = function(loaded, name)
        if not (names or examples.parameters(each)):  # such as a script's main
            continue
        try:
            args = (
                None if like is None else arguments(each, like, wrt, differentiates=differentiates)
            )
            found.append(standalone(each, args, name))
        except examples.Unannotated as error:
            if names:
                raise
            print(f"left out {str(error).splitlines()[0]}", file=sys.stderr)
    if not found:
        raise CompileError(
            f"{options.file} has no function whose annotations say what it takes\n"
            "Name a FUNCTION, and give example arguments with --like."
        )
    return found


def program(options: Namespace, settings: Settings) -> Program:
    """That of the FUNCTIONs, whose names in the options become those that they have in it."""
    asked = options.functions if "functions" in options else [options.function]
    names = [base[1] if (base := _BASE.fullmatch(name)) else name for name in asked]
    found = standalones(options, settings, names, options.like)
    if "output" in options:
        if options.output and files.is_python(options.output):
            options.usage_error(f"-o {options.output}: what is written is not Python")
        for each in found:
            _require_exportable(each)
    titles = dict(zip(dict.fromkeys(names), (each.name for each in found), strict=False))
    renamed = [
        titles[base].join(name.rsplit(base, 1)) for name, base in zip(asked, names, strict=True)
    ]
    options.functions = renamed or [each.name for each in found]
    options.function = options.functions[0]
    return program_of(found, settings)


def _require_exportable(function: Standalone) -> None:
    from ksc.python.values.layouts import is_regular

    if not is_regular(function.translation.result):
        raise CompileError(
            f"the data decides the structure of what `{function.name}` returns\n"
            "Return arrays in place of lists that grow, and the same kind of value on every path.",
            function.translation.definition.span,
        )
    for name in function.lost_writes:
        note = f"note: {function.name} writes to a copy of `{name}` here; return it to see that"
        print(note, file=sys.stderr)


def names_in(wrt: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in wrt.split(",")) if wrt else ()


def arguments(
    function: PythonFunction,
    words: Sequence[str],
    wrt: Collection[str] = (),
    *,
    differentiates: bool = False,
) -> list[object]:
    """People write 1 for 1.0. So an argument of `wrt`, or else the first, has some floats."""
    params, title = examples.parameters(function), function.__name__
    try:
        inspect.signature(function).bind(*words)
    except TypeError as error:
        listed = ", ".join(inspect.signature(function).parameters)
        raise ArgumentError(f"{title}: it takes ({listed}): {error}") from None
    params += [inspect.Parameter("args", inspect.Parameter.POSITIONAL_ONLY)] * len(words)
    args = []
    for k, (word, param) in enumerate(zip(words, params, strict=False)):
        hint = param.annotation
        try:
            value = _converted(_read(word, k, param), hint, param.name)
        except ArgumentError as error:
            raise ArgumentError(f"{title}: {error}") from None
        args.append(value)
    if differentiates and not wrt and args:
        is_count = type(args[0]) is int and _has_floats(args)
        wrt = [] if is_count or words[0].lower().endswith((".npy", ".npz")) else [params[0].name]
    return [
        _as_floats(x) if p.name in wrt and p.annotation is p.empty and not _has_floats(x) else x
        for x, p in zip(args, params, strict=False)
    ]


def _has_floats(value: object) -> bool:
    kinds: list[str] = []
    map_leaves(lambda leaf: kinds.append(np.asarray(leaf).dtype.kind), value)
    return not {"f", "c"}.isdisjoint(kinds)


def _as_floats(value: object) -> object:
    def widened(leaf: Any) -> object:
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "iu":
            return leaf.astype(float)
        return float(leaf) if type(leaf) is int and abs(leaf) < 2**1000 else leaf

    return map_leaves(widened, value)


def _read(word: str, position: int, param: inspect.Parameter) -> object:
    """A table has floats and no axis of one element, as for np.loadtxt, unless annotated."""
    extents, kind = examples.array_type(param.annotation)[0], examples.kind_of(param.annotation)
    rank = 0 if kind in _SCALARS else len(extents) if kind is np.ndarray and extents else None
    if not word.lower().endswith((".csv", ".tsv")) or not word.startswith("@"):
        return values.parse_one(word, position, [Param(param.name, FLOAT)])
    with values.reading(word, position):
        t = FLOAT if rank == 0 else Tensor(min(rank or 2, 2), FLOAT)
        table = np.asarray(read_table(Path(word[1:]), [t]))
    if rank is None:
        table = table.squeeze()
    return table.item() if not table.ndim else table


def _converted(value: Any, hint: Any, name: str) -> object:
    """Lists of numbers are arrays, unless the annotation says otherwise."""
    kind, hints = examples.kind_of(hint), examples.member_hints(hint)
    if isinstance(kind, type) and (kind in _SCALARS or kind in np.sctypeDict.values()):
        number = _array(value, 0, np.dtype(kind), name)[()]
        return number.item() if kind in _SCALARS else number
    if kind is np.ndarray:
        extents, dtype = examples.array_type(hint)
        return _array(value, None if extents is None else len(extents), dtype, name)
    if hints:
        given = dict(zip(hints, value, strict=False)) if isinstance(value, list) else value
        if not isinstance(given, dict) or not set(given) <= set(hints) or len(given) < len(value):
            raise ArgumentError(f"`{name}` must have the members ({', '.join(map(str, hints))})")
        items = {key: _converted(x, hints[key], f"{name}.{key}") for key, x in given.items()}
        try:
            return examples.constructed(hint, items)
        except Exception as error:
            raise ArgumentError(f"`{name}` cannot be made: {error}") from None
    if isinstance(value, dict):
        inner = get_args(hint)[-1] if kind is dict and get_args(hint) else None
        return {key: _converted(x, inner, f"{name}.{key}") for key, x in value.items()}
    if not isinstance(value, list):
        return value
    if kind not in (list, tuple) and (array := _numbers(value)) is not None:
        return array
    inner = next(iter(get_args(hint)), None) if kind in (list, tuple) else None
    rows = [_converted(x, inner, f"{name}[{k}]") for k, x in enumerate(value)]
    return tuple(rows) if kind is tuple else rows


def _numbers(value: object) -> np.ndarray[Any, Any] | None:
    try:
        array = np.asarray(value)
    except ValueError:  # it is ragged
        return None
    return array if array.dtype.kind in "biufc" else None


def _array(value: object, rank: int | None, dtype: np.dtype[Any] | None, name: str) -> Any:
    array = _numbers(value)
    if array is not None and rank and array.ndim < rank and not array.size:
        array = array.reshape(array.shape + (0,) * (rank - array.ndim))
    if array is None or rank not in (None, array.ndim):
        what = "a number" if rank == 0 else f"an array of rank {rank}" if rank else "an array"
        shape = "" if array is None else f", but has the shape {array.shape}"
        raise ArgumentError(f"`{name}` must be {what}{shape}")
    if dtype is None:
        return array
    with np.errstate(all="ignore"):
        cast = (array if dtype.kind == "c" else array.real).astype(dtype)
    is_rounded = dtype.kind in "fc" and np.can_cast(array.dtype, dtype, "same_kind")
    if not (is_rounded or np.array_equal(cast, array)):
        raise ArgumentError(f"`{name}` has a number that is no {dtype}")
    return cast
