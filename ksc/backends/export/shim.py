"""The Python side of an exported module. Its text is compiled in, so it imports nothing of ksc's.

A *form* says what a value is made of: a list for a tuple, and else a scalar's name with a rank.
"""

import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

ARRAY_NAMES = {"Float": "floats", "Integer": "ints", "Bool": "bools", "Unit": "units"}


class Library:
    def __init__(self, module: Any, prefix: str, dtype: str) -> None:
        self.ffi, self.lib, self.prefix = module.ffi, module.lib, prefix
        self.dtypes = {"Float": dtype, "Integer": "int64", "Bool": "bool"}
        real = "float" if dtype == "float32" else "double"
        self.scalars = {"Float": real, "Integer": "int64_t", "Bool": "_Bool"}

    def function(self, c_name: str, params: dict[str, Any], result: Any) -> Callable[..., Any]:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature([inspect.Parameter(name, kind) for name in params])

        def call(*args: object, **named: object) -> Any:
            alive: list[object] = []
            given = signature.bind(*args, **named).arguments.items()
            passed = [c for name, x in given for c in self.arguments(x, params[name], name, alive)]
            results = [self.new(*leaf) for leaf in leaves(result) if leaf[0] != "Unit"]
            if getattr(self.lib, c_name)(*passed, *results):
                message = self.ffi.string(getattr(self.lib, f"{self.prefix}_error")())
                raise RuntimeError(message.decode(errors="replace"))
            return self.value(result, iter(results))

        call.__signature__ = signature  # type: ignore[attr-defined]
        return call

    def new(self, scalar: str, rank: int) -> Any:
        name = f"{self.prefix}_{ARRAY_NAMES[scalar]}{rank}" if rank else self.scalars[scalar]
        return self.ffi.new(f"{name}*")

    def arguments(self, value: Any, form: Any, name: str, alive: list[object]) -> Iterator[object]:
        if isinstance(form, list):
            if not isinstance(value, tuple | list) or len(value) != len(form):
                raise TypeError(f"{name} must be a tuple of {len(form)}")
            for i, member in enumerate(form):
                yield from self.arguments(value[i], member, f"{name}[{i}]", alive)
            return
        scalar, rank = form
        if scalar == "String":
            if not isinstance(value, str) or "\0" in value:
                raise TypeError(f"{name} must be a str without a null character")
            yield value.encode()
        elif rank:
            array, struct = self.array(value, scalar, rank, name), self.new(scalar, rank)
            alive += array, struct
            struct.data = self.ffi.cast("void*", array.ctypes.data)
            struct.shape = array.shape
            yield struct[0]
        elif scalar != "Unit":
            yield self.array(value, scalar, rank, name).item()

    def array(self, value: object, scalar: str, rank: int, name: str) -> Any:
        wanted = f"a rectangular array of {scalar}s, of rank {rank}" if rank else f"one {scalar}"
        try:
            array = np.asarray(value)
        except ValueError:
            raise TypeError(f"{name} must be {wanted}") from None
        dtype = self.dtypes.get(scalar, array.dtype)
        casts = np.can_cast(array.dtype, dtype, "same_kind" if scalar == "Float" else "safe")
        if array.ndim != rank or (array.size and not casts):
            raise TypeError(f"{name} must be {wanted}, not {array.dtype} of shape {array.shape}")
        return np.require(array, dtype, ["C", "A"])

    def value(self, form: Any, results: Iterator[Any]) -> Any:
        if isinstance(form, list):
            return tuple([self.value(member, results) for member in form])
        scalar, rank = form
        if scalar == "Unit":
            return None
        result = next(results)
        if not rank:
            return result[0]
        shape, dtype = tuple(result.shape), np.dtype(self.dtypes[scalar])
        owned = self.ffi.gc(result.data, getattr(self.lib, f"{self.prefix}_free"))
        return np.ndarray(shape, dtype, self.ffi.buffer(owned, math.prod(shape) * dtype.itemsize))


def leaves(form: Any) -> list[Any]:
    return [leaf for part in form for leaf in leaves(part)] if isinstance(form, list) else [form]


def install(module: Any, prefix: str, dtype: str, functions: list[Any]) -> None:
    library = Library(module, prefix, dtype)
    for name, c_name, doc, params, result in functions:
        function = library.function(c_name, params, result)
        function.__name__ = function.__qualname__ = name
        function.__module__, function.__doc__ = module.__name__, doc
        setattr(module, name, function)
    module.__all__ = [name for name, *_ in functions]
