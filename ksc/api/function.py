"""Functions that Python can call, and the general path of a call."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ksc.api import pickling
from ksc.backends.leaves import Leaf, narrowed
from ksc.calling.arguments import Conversion
from ksc.calling.caller import specialised
from ksc.calling.kernel import Kernel, Outcome, Runner, tape_kind
from ksc.calling.overloads import Overload
from ksc.calling.results import Outline, assemble, outline
from ksc.driver.program import Program
from ksc.driver.shapes import with_row_shapes
from ksc.lang.errors import ArgumentError
from ksc.lang.forks import cached_property
from ksc.lang.types import BOG, Type, leaves, scalar_of
from ksc.python.hooks import KsCode, WrittenInKs
from ksc.transforms.plain import plain_recipe, recipe_from
from ksc.transforms.recipes import Recipe, Transform, argument_type


class Function(WrittenInKs):
    """A function of a program, or a transform of one. It compiles when it is first called."""

    # `__call__` is a slot, so that a call goes straight to the instance's specialised caller.
    __slots__ = ("__call__", "__dict__", "__weakref__")
    __call__: Callable[..., Any]

    def __init__(self, name: str, program: Program, overloads: Sequence[Overload]) -> None:
        self.__name__ = self.__qualname__ = name
        self._program, self._overloads = program, overloads
        self._transformed: dict[Hashable, Function] = {}
        self._specialised: set[Kernel] = set()
        self.__call__ = self._call_generally
        self.__doc__ = "\n".join(f"{name}{_describe(overload)}" for overload in overloads)

    @property
    def __signature__(self) -> inspect.Signature:
        if len(self._overloads) > 1:
            return inspect.signature(lambda *args, **kwargs: None)
        [only] = self._overloads
        return inspect.Signature(only.parameters, return_annotation=str(only.signature.result))

    def __repr__(self) -> str:
        return f"<ksc.Function {self.__name__}{' | '.join(map(_describe, self._overloads))}>"

    def __reduce__(self) -> tuple[Callable[..., Function], tuple[object, ...]]:
        recipes = [plain_recipe(overload.recipe) for overload in self._overloads]
        return _unpickle, (pickling.plain_program(self._program), self.__name__, recipes)

    def _code(self) -> KsCode:
        overloads = [(overload.recipe, overload.signature) for overload in self._overloads]
        return KsCode(self._program.sources, self._program.settings.cpp, overloads)

    def _call_generally(self, /, *args: object, **named: object) -> Any:
        call = invocation(self, args, named)
        value = call.value(call.run())
        kernel = call.runner
        # A caller takes every argument of its types, so no other overload may suit those better.
        exact = len(self._overloads) == 1 or call.exact
        if exact and isinstance(kernel, Kernel) and kernel not in self._specialised:
            self._specialised.add(kernel)
            self.__call__ = specialised(kernel, call.overload, self.__call__)
        return value


@dataclass(frozen=True)
class Invocation:
    """An overload with arguments that fit it."""

    program: Program
    overload: Overload
    args: Sequence[object]
    leaves: list[Leaf]
    exact: bool = True

    @property
    def types(self) -> tuple[Type, ...]:
        """The leaves' types, narrowed wherever the argument is rectangular."""
        declared = leaves(argument_type(self.overload.signature))
        return tuple(map(narrowed, declared, self.leaves))

    @cached_property
    def runner(self) -> Runner:
        return self.program.compiled(self.overload.recipe, self.types).runner

    def run(self) -> Outcome:
        outcome = self.runner.run(self.leaves)
        results = with_row_shapes(self.program, self.overload.recipe, self.leaves, outcome.leaves)
        return Outcome(results, outcome.work, outcome.bytes)

    def outline(self, position: int) -> Outline:
        return outline(self.args[position], self.overload.signature.params[position].type)

    def value(self, outcome: Outcome, outline_of: Callable[[int], Outline] | None = None) -> Any:
        result, form = self.overload.signature.result, self.overload.form
        floats = self.program.settings.dtype
        return assemble(result, iter(outcome.leaves), form, outline_of or self.outline, floats)


def named(program: Program, name: str) -> Function:
    declared = program.declared(name).items()
    return Function(name, program, [Overload(Recipe(typed), sig) for typed, sig in declared])


def conversion(program: Program, *, copy: bool) -> Conversion:
    settings = program.settings
    tapes = tape_kind(settings.dtype) if settings.backend == "cpp" else settings.backend
    return Conversion(settings.dtype, tapes, copy=copy)


def invocation(
    function: Function, args: Sequence[object], named: Mapping[str, object]
) -> Invocation:
    """Chooses the overload that needs the fewest coercions.

    A tape may refer to the arguments, so a function that returns one gets copies of them.
    """
    program = function._program
    fitting: list[tuple[int, Invocation]] = []
    refusals: list[str] = []
    for overload in function._overloads:
        tapes = any(scalar_of(leaf) is BOG for leaf in leaves(overload.signature.result))
        converting = conversion(program, copy=tapes)
        try:
            bound = overload.bind(args, named)
            found = overload.convert(bound, converting)
        except ArgumentError as error:
            refusals.append(str(error))
        else:
            cost = converting.coercions
            fitting.append((cost, Invocation(program, overload, bound, found, exact=cost == 0)))
    if not fitting:
        raise _refusal(function, refusals)
    least = min(cost for cost, _ in fitting)
    best = [call for cost, call in fitting if cost == least]
    if len(best) > 1:
        names = " and ".join(call.overload.recipe.function for call in best)
        raise ArgumentError(
            f"{function.__name__}: the arguments fit {names} equally well; ask for one by that name"
        )
    return best[0]


def transformed(
    function: Function, name: str, key: Hashable, transform: Callable[[Overload], Transform]
) -> Function:
    """Transforms each overload that can be. `transform` raises ArgumentError for the others."""
    if (name, key) not in function._transformed:
        overloads, refusals = [], []
        for overload in function._overloads:
            try:
                overloads.append(overload.applied(transform(overload)))
            except ArgumentError as error:
                refusals.append(str(error))
        if not overloads:
            raise _refusal(function, refusals)
        made = Function(f"{name}({function.__name__})", function._program, overloads)
        function._transformed[name, key] = made
    return function._transformed[name, key]


def _refusal(function: Function, causes: Sequence[str]) -> ArgumentError:
    if len(causes) == 1:
        return ArgumentError(f"{function.__name__}: {causes[0]}")
    pairs = zip(function._overloads, causes, strict=True)
    listed = "".join(f"\n  {overload.recipe.function}: {cause}" for overload, cause in pairs)
    return ArgumentError(f"{function.__name__}: no overload fits{listed}")


def _describe(overload: Overload) -> str:
    params = ", ".join(f"{param.name}: {param.type}" for param in overload.signature.params)
    return f"({params}) -> {overload.signature.result}"


def _unpickle(plain: Mapping[str, Any], name: str, recipes: Sequence[Any]) -> Function:
    """Stored pickles name this function, so it keeps its name and its parameters."""
    program = pickling.program_from(plain)
    overloads = []
    for recipe in map(recipe_from, recipes):
        [signature] = program.declared(recipe.function).values()
        overload = Overload(Recipe(recipe.function), signature)
        for transform in recipe.transforms:
            overload = overload.applied(transform)
        overloads.append(overload)
    return Function(name, program, overloads)
