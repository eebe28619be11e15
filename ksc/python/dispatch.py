"""What a call or an attribute of a staged value means.

Each function of Python or NumPy that ksc knows has a *rule*, found by identity. A rule is either
an intrinsic, which runs at compile time on staged values, or an overload, which is itself compiled.
A method's rule is that of its descriptor, such as `np.ndarray.sum` or `list.append`.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatch
from importlib import import_module
from types import BuiltinMethodType
from typing import TypeAlias, TypeVar

import numpy as np

from ksc.lang.errors import Span
from ksc.lang.types import BOOL, FLOAT, INTEGER
from ksc.python.code import builder, tensors
from ksc.python.code.faults import fail, refuse
from ksc.python.code.terms import Atom, as_int
from ksc.python.control.branches import by_cases
from ksc.python.hooks import STAGED_AS
from ksc.python.values.arrays import Array, stored
from ksc.python.values.cells import Staged, Value
from ksc.python.values.lists import is_list, new_list
from ksc.python.values.numbers import Scalar, element_type, scalar
from ksc.python.values.objects import Mutable, OneOf, Unusable, description, is_constant

F = TypeVar("F", bound=Callable[..., object])
Named: TypeAlias = Mapping[str, Value]

RULES: dict[Hashable, Value] = {}
FOLDED: set[Hashable] = set()  # pure functions, which are simply called if they are given constants
SYNONYMS: dict[
    int, Value
] = {}  # by `id`, for the objects of other packages that mean one of NumPy's
PENDING: dict[str, str] = {}  # the module with a package's rules, to import once that package is

_MOST_LITERALS = 256  # for one constant array
_CONSTANT_TYPES = str, bytes, tuple, int, float, complex, slice, range, np.generic, np.dtype


@dataclass(frozen=True, slots=True, eq=False)
class Intrinsic:
    run: Callable[..., Value]
    takes_none: bool = False  # it can be given a `OneOf`, which it only passes on or tests


@dataclass(eq=False, slots=True)
class Applied(Staged):
    """A bound method, or a `functools.partial`."""

    function: Value
    args: tuple[Value, ...]
    named: Named


def intrinsic(*targets: object, takes_none: bool = False) -> Callable[[F], F]:
    """Makes a function of staged values the rule of these, and its own."""

    def register(run: F) -> F:
        RULES.update(dict.fromkeys((run, *targets), Intrinsic(run, takes_none)))
        return run

    return register


def overload(*targets: object) -> Callable[[F], F]:
    """Has a function compiled in place of these. For a ufunc, it is given one element of each."""

    def register(function: F) -> F:
        for target in targets:
            if isinstance(target, np.ufunc):
                kernel(target, "biufc")(function)
            else:
                RULES[target] = function
        return function

    return register


def kernel(ufunc: np.ufunc, kinds: str, *, on_arrays: bool = False) -> Callable[[F], F]:
    """As `overload`, where the kind of the dtype of the ufunc's first input is among these.

    One that is `on_arrays` is preferred where an input is an array.
    """
    where = (np.ndarray,) if on_arrays else ()

    def register(function: F) -> F:
        RULES.update({(ufunc, kind, *where): function for kind in kinds})
        return function

    return register


def folded(*functions: object) -> None:
    FOLDED.update(functions)


def load_pending() -> None:
    for package in [package for package in PENDING if package in sys.modules]:
        import_module(PENDING.pop(package))


def has_rule(callee: Value) -> bool:
    if type(callee).__hash__ is None or isinstance(callee, tuple | Staged):
        return False
    if callee not in RULES:
        load_pending()
        if name := STAGED_AS.get(callee):
            RULES[callee] = RULES[import_module("ksc.python.transforms").named(name)]
    return callee in RULES or callee in FOLDED


def call(callee: Value, /, *args: Value, **named: Value) -> Value:
    if isinstance(callee, OneOf | Unusable):
        return by_cases(lambda case: call(case, *args, **named), callee)
    if not (has_rule(callee) or _is_method_of_constant(callee)):
        return invoke(callee, args, named)
    if getattr(RULES.get(callee), "takes_none", False):
        return invoke(RULES[callee], args, named)

    def apply(*values: Value) -> Value:
        return _apply(
            callee, values[: len(args)], dict(zip(named, values[len(args) :], strict=True))
        )

    return by_cases(apply, *args, *named.values())


def _apply(callee: Hashable, args: Sequence[Value], named: Named) -> Value:
    rule = RULES.get(callee)
    if rule is None or callee in FOLDED:
        plain = args if rule else tuple(map(_unstaged, args))
        if is_constant((*plain, *named.values())):
            try:
                with np.errstate(all="ignore"):
                    return adopt(callee(*plain, **named))  # type: ignore[operator]
            except Exception as error:
                if rule is None or not isinstance(error, ArithmeticError | ValueError):
                    fail(type(error), str(error))
        elif rule is None:
            needs = [atom for arg in args if isinstance(arg, Staged) for atom in arg.unknowns]
            cause = f"ksc can call {description(callee)} only on what is known at compile time"
            refuse(cause, "Call it outside, and pass its result in.", needs)
    return invoke(rule or callee, args, named)


def _is_method_of_constant(callee: Value) -> bool:
    return isinstance(callee, BuiltinMethodType) and isinstance(callee.__self__, _CONSTANT_TYPES)


def _unstaged(value: Value) -> Value:
    """A list of constants, as Python's own."""
    content = value.get() if isinstance(value, Mutable) and is_list(value) else None
    if isinstance(content, list) and is_constant(tuple(items := list(map(_unstaged, content)))):
        return items
    return value


@singledispatch
def invoke(callee: Value, args: Sequence[Value], named: Named) -> Value:
    """Calls what has no rule. The parts that define a type of function say how."""
    if not (callable(callee) or isinstance(callee, Staged)):
        fail(TypeError, f"{description(callee)} is not callable")
    advice = "Call it outside and pass its result in, or give it a body with ksc.ext.overload."
    refuse(f"ksc cannot call {description(callee)}", advice)


@invoke.register
def _(callee: Intrinsic, args: Sequence[Value], named: Named) -> Value:
    try:
        result = callee.run(*args, **named)
    except (TypeError, ValueError, AttributeError, LookupError, AssertionError) as error:
        # An intrinsic is written for the usual arguments, and stumbles over any others.
        cause = str(error).removeprefix(f"{getattr(callee.run, '__name__', '')}()").strip()
        advice = "Leave out what is not essential, and give it numbers and arrays."
        if "keyword argument" in cause:
            advice = f"In ksc it takes {', '.join(inspect.signature(callee.run).parameters)}."
        refuse(f"ksc cannot make this call: {cause or 'an argument is of the wrong type'}", advice)
    return result.plain() if isinstance(result, Scalar) else result


@invoke.register
def _(callee: Applied, args: Sequence[Value], named: Named) -> Value:
    return call(callee.function, *callee.args, *args, **{**callee.named, **named})


@singledispatch
def parameter_names(callee: Value) -> Sequence[str]:
    """Those of the parameters that can be given by position, as far as they are known."""
    return ()


@parameter_names.register
def _(callee: Applied) -> Sequence[str]:
    return parameter_names(callee.function)[len(callee.args) :]


@singledispatch
def origin(callee: Value) -> tuple[str, Span] | None:
    """The name of the user's function that it calls, and the place where that is defined."""
    return None


@origin.register
def _(callee: Applied) -> tuple[str, Span] | None:
    return next(filter(None, map(origin, (callee.function, *callee.args))), None)


@singledispatch
def attribute(value: Value, name: str) -> Value:
    """Gives NotImplemented if there is none. `evaluator.attributes` says what each type has."""
    return NotImplemented


def method_of(kind: type, value: Value, name: str) -> Value:
    """An attribute that a built-in type defines."""
    if not hasattr(kind, name):
        return NotImplemented
    descriptor = getattr(kind, name)
    if not has_rule(descriptor):
        cause = f"ksc does not know the attribute `{name}` of {description(value)}"
        refuse(cause, "Use a function that does the same, or add it with ksc.ext.overload.")
    return (
        call(descriptor, value)
        if inspect.isdatadescriptor(descriptor)
        else Applied(descriptor, (value,), {})
    )


def adopt(value: object) -> Value:
    """Stages what Python has computed at compile time."""
    if id(value) in SYNONYMS:
        return SYNONYMS[id(value)]
    if isinstance(value, np.ndarray):
        return _constant_array(value)
    if type(value) is list:
        return new_list(list(map(adopt, value)))
    if type(value) is dict:
        return Mutable(dict, {key: adopt(member) for key, member in value.items()})
    return tuple.__new__(type(value), map(adopt, value)) if type(value) is tuple else value


def _table(array: np.ndarray[tuple[int, ...], np.dtype[np.generic]]) -> Atom:
    """Its numbers, as a vector that is decoded from one string."""
    t = element_type(array.dtype)
    digits = array.astype(">f8" if t is FLOAT else ">i8").tobytes().hex()

    def read(index: tensors.Index) -> Atom:
        if t is FLOAT:
            return builder.compute("$table_float", FLOAT, digits, *index)
        number = builder.compute("$table_integer", INTEGER, digits, *index)
        return builder.compute("ne", BOOL, number, 0) if t is BOOL else number

    return tensors.tabulate((array.size,), read)


def _constant_array(array: np.ndarray[tuple[int, ...], np.dtype[np.generic]]) -> Array:
    if not array.size:
        return stored(
            tensors.tabulate(array.shape, lambda _: tensors.placeholder(element_type(array.dtype))),
            array.shape,
            array.dtype,
        )
    is_long = array.size > _MOST_LITERALS and array.dtype.kind != "c"
    flat = _table(array) if is_long else tensors.vector([scalar(x).atom for x in array.flat])
    strides = [array[(0,) * (axis + 1)].size for axis in range(array.ndim)]

    def read(index: tensors.Index) -> Atom:
        return tensors.element(
            flat, (as_int(sum(i * k for i, k in zip(index, strides, strict=True))),)
        )

    return stored(
        flat if array.ndim == 1 else tensors.tabulate(array.shape, read), array.shape, array.dtype
    )
