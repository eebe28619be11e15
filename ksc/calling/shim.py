"""The Python side of an exported module, which `bundle` compiles in with all that it imports."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ksc.backends.leaves import UNITS, Leaf, dtype_of
from ksc.calling.arrays import Mismatch, is_array
from ksc.calling.columns import ColumnConversion, from_columns
from ksc.lang.errors import ArgumentError
from ksc.lang.types import STRING, UNIT, Type, depth, leaves, scalar_of


class CConversion(ColumnConversion):
    """C takes no value for a unit, and ends a string at a null character."""

    def _leaf(self, value: Any, t: Type) -> Leaf:
        if t == UNIT:
            return None
        if scalar_of(t) == UNIT and is_array(value) and np.ndim(value) == depth(t):
            return np.empty(np.shape(value), UNITS)
        leaf = super()._leaf(value, t)
        if t is STRING and "\0" in leaf:
            raise Mismatch("holds a null character")
        return leaf


class Library:
    def __init__(self, module: Any, prefix: str, floats: str) -> None:
        self.ffi, self.lib, self.floats = module.ffi, module.lib, floats
        self.error = getattr(self.lib, f"{prefix}_error")
        self.free = getattr(self.lib, f"{prefix}_free")

    def function(self, c_name: str, params: dict[str, Type], result: Type) -> Callable[..., Any]:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature([inspect.Parameter(name, kind) for name in params])
        c_function = getattr(self.lib, c_name)
        c_types = self.ffi.typeof(c_function).args
        returned = [leaf for leaf in leaves(result) if scalar_of(leaf) != UNIT]

        def call(*args: object, **named: object) -> Any:
            if named or len(args) != len(params):
                args = signature.bind(*args, **named).args
            arguments = self.arguments(args, params)  # which keeps their memory alive
            results = list(map(self.ffi.new, c_types[len(arguments) :]))
            if c_function(*map(self.to_c, arguments), *results):
                raise RuntimeError(self.ffi.string(self.error()).decode(errors="replace"))
            return from_columns(result, map(self.from_c, results, returned))

        call.__signature__ = signature  # type: ignore[attr-defined]
        return call

    def arguments(self, args: Sequence[object], params: dict[str, Type]) -> list[Leaf]:
        conversion, pairs = CConversion(self.floats), zip(args, params.items(), strict=True)
        try:
            found = [leaf for value, param in pairs for leaf in conversion.argument(value, *param)]
        except ArgumentError as error:  # a class that the module's user could not name
            raise TypeError(str(error)) from None
        return [leaf for leaf in found if leaf is not None]

    def to_c(self, leaf: Leaf) -> object:
        if isinstance(leaf, np.ndarray):
            return self.ffi.cast("void*", self.ffi.from_buffer(leaf)), leaf.shape
        return leaf.encode() if isinstance(leaf, str) else leaf

    def from_c(self, result: Any, t: Type) -> Leaf:
        if not depth(t):
            return result[0]
        shape, dtype = tuple(result.shape), dtype_of(scalar_of(t), self.floats)
        owned = self.ffi.gc(result.data, self.free)
        return np.ndarray(shape, dtype, self.ffi.buffer(owned, math.prod(shape) * dtype.itemsize))


def install(module: Any, prefix: str, floats: str, functions: list[Any]) -> None:
    library = Library(module, prefix, floats)
    for name, c_name, doc, params, result in functions:
        function = library.function(c_name, params, result)
        function.__name__ = function.__qualname__ = name
        function.__module__, function.__doc__ = module.__name__, doc
        setattr(module, name, function)
    module.__all__ = [name for name, *_ in functions]
