"""Checks the arguments of a public function against its annotations. An int may be NumPy's."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache, wraps
from types import UnionType
from typing import Any, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from ksc.lang.errors import ArgumentError

P = ParamSpec("P")
T = TypeVar("T")


def guarded(function: Callable[P, T]) -> Callable[P, T]:
    signature = inspect.signature(function)
    hints = cache(lambda: get_type_hints(function))

    @wraps(function)
    def checked(*args: P.args, **named: P.kwargs) -> T:
        try:
            bound = signature.bind(*args, **named)
        except TypeError as error:
            known = ", ".join(name for name in signature.parameters if name != "self")
            raise ArgumentError(f"{function.__name__}: {error}; it takes {known}") from None
        for name, given in bound.arguments.items():
            many = signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
            if name != "self" and not many and _takes_int(hints()[name]):
                given = bound.arguments[name] = _with_python_ints(given)
            for value in given if many else [given]:
                if name != "self" and not _plainly_is(value, hints()[name]):
                    _check(value, hints()[name], f"{function.__name__}: argument '{name}'")
        return function(*bound.args, **bound.kwargs)

    return checked


def _takes_int(hint: Any) -> bool:
    return hint is int or any(map(_takes_int, get_args(hint)))


def _with_python_ints(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "iu":
        return value.tolist()
    if isinstance(value, tuple | list):
        return (tuple if isinstance(value, tuple) else list)(map(_with_python_ints, value))
    return value


def _plainly_is(value: object, hint: Any) -> bool:
    """Importing typeguard takes longer than loading a cached program, so it sees only the rest."""
    if isinstance(hint, UnionType):
        return any(_plainly_is(value, option) for option in get_args(hint))
    kind, inner = get_origin(hint) or hint, get_args(hint)
    if not (isinstance(kind, type) and isinstance(value, kind)):
        return False
    return not isinstance(value, tuple | list) or all(
        _plainly_is(item, inner[0] if inner else object) for item in value
    )


def _check(value: object, hint: Any, what: str) -> None:
    from typeguard import CollectionCheckStrategy, TypeCheckError, check_type

    try:
        check_type(value, hint, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)
    except TypeCheckError as error:
        raise ArgumentError(f"{what}: {error}") from None
