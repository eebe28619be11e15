"""Compiling a Python function, and the words that mean something only in compiled code."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ksc.api import sources
from ksc.api.function import Function
from ksc.api.guard import guarded
from ksc.api.module import Paths
from ksc.api.python import PythonFunction
from ksc.driver.program import Settings
from ksc.python.hooks import staged_as

T = TypeVar("T")


@staged_as("jit")
@guarded
def jit(
    function: Callable[..., Any] | None = None,
    *,
    threads: int | None = None,
    passes: str = "default",
    backend: str = "cpp",
    cpp: Paths = (),
) -> Any:
    """A Function that has the results, the writes and the errors of a Python function.

    The options are those of `load`. With no function, it gives a decorator that has them.
    """
    if function is None:
        return partial(jit, threads=threads, passes=passes, backend=backend, cpp=cpp)
    settings = Settings("float64", threads, passes, backend, sources.cpp_files(cpp))
    if isinstance(function, PythonFunction):
        return PythonFunction(function._function, settings, function._steps)
    return function if isinstance(function, Function) else PythonFunction(function, settings)


@staged_as("stop_gradient")
def stop_gradient(value: T) -> T:
    """The value, which compiled code takes to have no derivative."""
    return value
