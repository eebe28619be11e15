"""What is to be checked: a function of a program that has 64-bit Floats, with its plan."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from ksc.api.function import invocation
from ksc.api.python import PythonFunction, as_function
from ksc.api.standalone import program_of, standalone
from ksc.driver.program import Program, Settings
from ksc.lang.errors import ArgumentError
from ksc.lang.types import INTEGER, Tensor, has_derivative, leaves
from ksc.testing.checker import Plan
from ksc.testing.inputs import Limits
from ksc.transforms.recipes import Signature

if TYPE_CHECKING:
    from ksc.python.standalone import Parameter, Standalone

_TWINS: WeakKeyDictionary[Program, Program] = WeakKeyDictionary()
_shared = lru_cache(maxsize=16)(Program)  # Hypothesis asks for one check after another


@dataclass(frozen=True, slots=True)
class Subject:
    program: Program
    name: str  # with its type
    plan: Plan
    arguments: Parameter | None = None  # of the Python function that it was made from
    file: str = ""  # of that function, if the command line asked

    @property
    def signature(self) -> Signature:
        return self.program.declared(self.name)[self.name]

    @property
    def title(self) -> str:
        return self.name.rpartition("[")[2].split()[0]


def of_function(function: Callable[..., Any], plan: Plan) -> list[Subject]:
    """Its overloads, or the one that fits the plan's arguments."""
    args = plan.like if plan.at is None else plan.at
    if isinstance(function := as_function(function), PythonFunction):
        return [of_standalone(standalone(function, args), function._settings, plan)]
    overloads = function._overloads if args is None else [invocation(function, args, {}).overload]
    if overloads[0].recipe.transforms:
        raise ArgumentError(
            f"{function.__name__} is a transform: give the program's own function, "
            "with order=2 for the derivatives of its gradient"
        )
    own = function._program
    if own not in _TWINS:
        _TWINS[own] = Program(own.sources, _for_checks(own.settings))
    return [Subject(_TWINS[own], overload.recipe.function, plan) for overload in overloads]


def of_standalone(function: Standalone, settings: Settings, plan: Plan) -> Subject:
    """The search keeps to the sizes and the values for which the function was compiled."""
    program, arguments = program_of([function], _for_checks(settings)), function.arguments
    program = _shared(program.sources, program.settings)
    given = plan.like if plan.at is None else plan.at
    if given is not None and not any(map(has_derivative, leaves(arguments.type))):
        raise ArgumentError(f"{function.name}: no argument has a float to check: write 1.0 for 1")
    ranges, shapes = dict(plan.limits.ranges), dict(plan.limits.shapes)
    for param in arguments.parts.values():
        name, example = param.name, param.example
        if param.type is INTEGER and name in function.pinned:
            ranges.setdefault(name, (example, example))
        elif isinstance(param.type, Tensor) and isinstance(example, np.ndarray):
            is_fixed = f"{name}.shape" in function.pinned
            shapes.setdefault(name, [n if is_fixed or n == 1 else None for n in example.shape])
    like, at = (None if x is None else arguments.packed(tuple(x)) for x in (plan.like, plan.at))
    [name] = program.declared(function.name)
    plan = replace(plan, limits=Limits(ranges, shapes), like=like, at=at)
    return Subject(program, name, plan, arguments)


def _for_checks(settings: Settings) -> Settings:
    return replace(settings, dtype="float64", backend="cpp", threads=1)
