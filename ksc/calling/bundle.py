"""The Python text of an exported module. It converts arguments with a copy of ksc's own code."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from importlib import import_module

from ksc.backends.export.header import CFunction, Interface
from ksc.calling import shim
from ksc.calling.overloads import python_name
from ksc.lang.types import Scalar, Tensor, Tuple, Type, packed


def bundle(interface: Interface) -> str:
    """A program that gives the extension in its variable `module` its functions."""
    functions = ", ".join(_entry(function, interface.prefix) for function in interface.functions)
    call = f"install(module, {interface.prefix!r}, {interface.dtype!r}, [{functions}])"
    return "\n".join(["from __future__ import annotations", *_inlined(shim.__name__, set()), call])


def _inlined(name: str, seen: set[str]) -> Iterator[str]:
    """A module's statements, with those of ksc's modules in place of their imports.

    They come to share one namespace, so no two of them may give a name different meanings.
    """
    if name in seen:
        return
    seen.add(name)
    for statement in ast.parse(inspect.getsource(import_module(name))).body:
        match statement:
            case ast.ImportFrom(str(other)) if other.startswith("ksc."):
                yield from _inlined(other, seen)
            case ast.ImportFrom("__future__"):
                pass
            case _:
                yield ast.unparse(statement)


def _entry(function: CFunction, prefix: str) -> str:
    export = function.export
    params: dict[str, Type] = {}
    for param in export.params:
        params[python_name(param.name, params)] = param.type
    name = python_name(function.name.removeprefix(f"{prefix}_"), ["ffi", "lib"])
    doc = "\n".join(export.comment)
    types = ", ".join(f"{param!r}: {_expression(t)}" for param, t in params.items())
    result = _expression(packed([result.type for result in export.results]))
    return f"({name!r}, {function.name!r}, {doc!r}, {{{types}}}, {result})"


def _expression(t: Type) -> str:
    match t:
        case Tensor(rank, element):
            return f"Tensor({rank}, {_expression(element)})"
        case Tuple(members):
            return f"Tuple(({''.join(f'{_expression(member)}, ' for member in members)}))"
    assert isinstance(t, Scalar)
    return f"Scalar.{t.name}"
