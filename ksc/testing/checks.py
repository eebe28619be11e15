"""The checks that Python can ask for."""

from __future__ import annotations

import io
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from ksc.api.function import Function, invocation
from ksc.api.guard import guarded
from ksc.driver.program import Program
from ksc.lang.errors import ArgumentError
from ksc.testing.checker import Plan, check, require_parameters
from ksc.testing.inputs import Limits
from ksc.testing.origins import origin
from ksc.testing.reports import complaint

Ranges: TypeAlias = Mapping[str, tuple[float, float]]
Shapes: TypeAlias = Mapping[str, Sequence[int | None]]

_TWINS: WeakKeyDictionary[Program, Program] = WeakKeyDictionary()


@guarded
def check_gradient(
    function: Function,
    *,
    examples: int = 100,
    seed: int = 0,
    order: int = 1,
    tolerance: float = 1e-5,
    wrt: str | tuple[str, ...] | None = None,
    ranges: Ranges | None = None,
    shapes: Shapes | None = None,
    like: Sequence[object] | None = None,
    at: Sequence[object] | None = None,
    backend: str = "interpreter",
) -> None:
    """Raises AssertionError if a derivative is wrong, or if too few valid inputs are found.

    Args:
        examples: how many valid inputs to try. A costly function gets fewer.
        order: 2 checks the derivatives of the derivatives too.
        tolerance: the relative error that is allowed.
        wrt: the names of the parameters whose derivatives are checked; by default, all.
        ranges: the least and the greatest number that a parameter may hold, by its name.
        shapes: the size of each of a parameter's axes, or None for any.
        like: valid arguments, from which the search for others starts.
        at: the only arguments to try. Under Hypothesis, those that tell nothing are rejected.
        backend: "cpp" checks the compiled code, which takes some seconds to build.
    """
    __tracebackhide__ = True
    limits, chosen = Limits(ranges or {}, shapes or {}), (wrt,) if isinstance(wrt, str) else wrt
    plan = Plan(examples, seed, order, tolerance, chosen, limits, like, at, backend)
    program, names = subjects(function, like if at is None else at)
    require_parameters([program.declared(name)[name] for name in names], plan)
    for name in names:
        report = check(program, name, plan)
        if report.passed:
            continue
        hypothesis = sys.modules.get("hypothesis")
        is_drawn = at is not None and hypothesis and hypothesis.currently_in_test_context()
        if is_drawn and hypothesis and not (report.failure or report.error):
            hypothesis.reject()
        raise AssertionError(complaint(report, program, plan))


def subjects(function: Function, args: Sequence[object] | None = None) -> tuple[Program, list[str]]:
    """The names of its overloads, or of the one that fits, in a program that has 64-bit Floats."""
    overloads = function._overloads if args is None else [invocation(function, args, {}).overload]
    if overloads[0].recipe.transforms:
        raise ArgumentError(
            f"{function.__name__} is a transform: give the program's own function, "
            "with order=2 for the derivatives of its gradient"
        )
    own = function._program
    if own not in _TWINS:
        settings = replace(own.settings, dtype="float64", backend="cpp", threads=1)
        _TWINS[own] = Program(own.sources, settings)
    return _TWINS[own], [overload.recipe.function for overload in overloads]


@guarded
def find_nan(function: Function, *args: object) -> str | None:
    """Which operation makes the result NaN or infinite, with its source line; None if it is finite.

    The function may be a transform, such as a gradient. It is run by the interpreter.
    """
    call, program = invocation(function, args, {}), function._program

    def search(compiler: Any) -> str | None:
        staged = compiler.stage(call.overload.recipe, call.types)
        return origin(compiler.table, staged, tuple(call.leaves), program.settings.dtype)

    with redirect_stdout(io.StringIO()):
        return program.compile(search)
