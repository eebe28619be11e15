"""Python functions as pickles.

Note [Snapshots]
Python pickles a function as its name, which means nothing to another process if it comes from a
script, a notebook or a closure; and bytecode changes with each Python. So the user's function is
stored as the text of its file, its place there, and the values of the globals, the free variables
and the defaults that it uses. Those may be functions again. Installed functions go by name.

Classes, and so their instances, must stay those that the receiver knows. They are left to the
pickler that asked, which may be Python's or cloudpickle. If that sends a class's methods as
bytecode, the receiver looks for their source in the texts that it has been sent.

Stored pickles name `function_at`, `fill` and `same`, so they keep their names and parameters.
"""

from __future__ import annotations

import dis
import io
import pickle
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from ksc.api import files
from ksc.lang.errors import ArgumentError
from ksc.python.code.faults import Refusal
from ksc.python.dispatch import has_rule
from ksc.python.evaluator import source
from ksc.python.hooks import STAGED_AS

_INSTALLED = (
    str(Path(__file__).parents[1]),
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)


def dump(value: object, reducers: Mapping[type, Callable[[Any], Any]]) -> tuple[bytes, list[type]]:
    """A pickle, and the classes that it refers to by position."""
    stream = io.BytesIO()
    pickler = _Pickler(stream, reducers)
    pickler.dump(value)
    return stream.getvalue(), pickler.classes


def load(data: bytes, classes: Sequence[type]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> type:
            return classes[position]

    return Unpickler(io.BytesIO(data)).load()


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, reducers: Mapping[type, Callable[[Any], Any]]) -> None:
        super().__init__(stream, protocol=5)
        self.reducers = reducers
        self.classes: list[type] = []

    def persistent_id(self, value: object) -> int | None:
        if not isinstance(value, type) or files.origin_of(value.__module__):
            return None
        self.classes += [value] * (value not in self.classes)
        return self.classes.index(value)

    def reducer_override(self, value: Any) -> Any:
        if reducer := self.reducers.get(type(value)):
            return reducer(value)
        if isinstance(value, ModuleType):
            origin = files.origin_of(value.__name__)
            return (files.module_of, origin) if origin else (import_module, (value.__name__,))
        if isinstance(value, type):  # of a file that was loaded, and has no name to import
            return reduce, (getattr, value.__qualname__.split("."), sys.modules[value.__module__])
        if type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
            return same, (value.py_func,)
        if isinstance(value, FunctionType) and not _goes_by_name(value):
            return _reduced(value)
        return NotImplemented


def _goes_by_name(function: FunctionType) -> bool:
    """One that has a rule is known by its identity."""
    module = sys.modules.get(function.__module__)
    found = reduce(lambda x, name: getattr(x, name, None), function.__qualname__.split("."), module)
    is_installed = function.__code__.co_filename.startswith(_INSTALLED)
    has_name = (found is function) and not files.origin_of(function.__module__)  # type: ignore[comparison-overlap]
    return has_name and (is_installed or function in STAGED_AS or has_rule(function))


def _reduced(function: FunctionType) -> tuple[object, ...]:
    try:
        file, node = source.find(function)
    except (Refusal, LookupError):  # a refusal looks for the translation that is under way
        raise ArgumentError(
            f"`{function.__qualname__}` cannot be pickled: its source is missing or has changed"
        ) from None
    scope, free = function.__globals__, {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is not yet bound
            free[name] = cell.cell_contents
    used = ["__name__", *_global_names(file.code(node))]
    state = {
        "globals": {name: scope[name] for name in used if name in scope},
        "free": free,
        "defaults": function.__defaults__,
        "keywords": function.__kwdefaults__,
    }
    place = file.source.name, file.source.text, node.lineno, node.col_offset
    return function_at, place, state, None, None, fill


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def function_at(path: str, text: str, line: int, column: int) -> FunctionType:
    code = source.code_at(path, text, line, column)
    return FunctionType(code, {}, closure=tuple(CellType() for _ in code.co_freevars))


def fill(function: FunctionType, state: Mapping[str, Any]) -> None:
    """This comes second, since the state may hold the function itself."""
    function.__globals__.update(state["globals"])
    function.__module__ = state["globals"].get("__name__", "")
    function.__defaults__, function.__kwdefaults__ = state["defaults"], state["keywords"]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in state["free"]:
            cell.cell_contents = state["free"][name]


def same(value: object) -> object:
    return value
