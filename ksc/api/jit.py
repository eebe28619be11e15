"""Compiling a Python function, and the words that mean something only in compiled code."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, update_wrapper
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


@staged_as("implicit")
@guarded
def implicit(residual: Callable[[T], object], solution: T) -> T:
    """The solution, which compiled code differentiates as a root of `residual`.

    Its derivatives are in what `residual` takes from around it. The code that found the solution
    is not differentiated. The residual has the solution's structure and shapes.
    """
    return solution


@staged_as("custom_vjp")
@guarded
def custom_vjp(function: Callable[..., T], rule: Callable[..., Any]) -> Callable[..., T]:
    """The function, with `rule(*args, cotangent)` as its reverse derivative.

    The rule gives the argument's gradient, or for several arguments a tuple of them; None is zero.
    Keyword arguments are passed to both, and have no derivatives. Forward mode transposes the rule.
    """
    return update_wrapper(partial(_with_rule, "rev", function, rule), function)


@staged_as("custom_jvp")
@guarded
def custom_jvp(function: Callable[..., T], rule: Callable[..., Any]) -> Callable[..., T]:
    """The function, with `rule(*args, *tangents)`, the result's tangent, as its derivative."""
    return update_wrapper(partial(_with_rule, "fwd", function, rule), function)


@staged_as("with_rule")
def _with_rule(
    mode: str, function: Callable[..., T], rule: object, /, *args: object, **named: object
) -> T:
    """Stored pickles name this function, so it keeps its name and its parameters."""
    return function(*args, **named)


@staged_as("checkpoint")
@guarded
def checkpoint(function: Callable[..., T]) -> Callable[..., T]:
    """The function; but a gradient keeps only about √n of the n states of its outer loops."""
    return update_wrapper(partial(_checkpointed, function), function)


@staged_as("checkpointed")
def _checkpointed(function: Callable[..., T], /, *args: object, **named: object) -> T:
    """Stored pickles name this function, so it keeps its name and its parameters."""
    return function(*args, **named)
