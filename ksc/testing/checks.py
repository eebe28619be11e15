"""The checks that Python can ask for."""

from __future__ import annotations

import io
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any, TypeAlias

from ksc.api.function import invocation
from ksc.api.guard import guarded
from ksc.api.python import PythonFunction, as_function
from ksc.api.transforms import Differentiable
from ksc.testing.checker import Plan, check, require_parameters
from ksc.testing.inputs import Limits
from ksc.testing.origins import origin
from ksc.testing.reports import complaint
from ksc.testing.subjects import of_function

Ranges: TypeAlias = Mapping[str, tuple[float, float]]
Shapes: TypeAlias = Mapping[str, Sequence[int | None]]


@guarded
def check_gradient(
    function: Differentiable,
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
        like: valid arguments, from which the search for others starts. A Python function needs
            these, or `at`, unless its annotations give its types.
        at: the only arguments to try. Under Hypothesis, those that tell nothing are rejected.
        backend: "cpp" runs everything as compiled code, which takes some seconds to build.
            "both" interprets, and then compares the compiled gradient.
    """
    __tracebackhide__ = True
    limits, chosen = Limits(ranges or {}, shapes or {}), (wrt,) if isinstance(wrt, str) else wrt
    plan = Plan(examples, seed, order, tolerance, chosen, limits, like, at, backend)
    subjects = of_function(function, plan)
    require_parameters([subject.signature for subject in subjects], plan)
    for subject in subjects:
        report = check(subject.program, subject.name, subject.plan)
        if report.passed:
            continue
        hypothesis = sys.modules.get("hypothesis")
        is_drawn = at is not None and hypothesis and hypothesis.currently_in_test_context()
        if is_drawn and hypothesis and not (report.failure or report.error):
            hypothesis.reject()
        raise AssertionError(complaint(report, subject))


@guarded
def find_nan(function: Differentiable, *args: object) -> str | None:
    """Which operation makes the result NaN or infinite, with its source line; None if it is finite.

    The function may be a transform, such as a gradient. It is run by the interpreter.
    """
    if isinstance(function := as_function(function), PythonFunction):
        version, (args, _) = function.specialise(args, {})
        function = version.entry
    call, program = invocation(function, args, {}), function._program

    def search(compiler: Any) -> str | None:
        staged = compiler.stage(call.overload.recipe, call.types)
        return origin(compiler.table, staged, tuple(call.leaves), program.settings.dtype)

    with redirect_stdout(io.StringIO()):
        return program.compile(search)
