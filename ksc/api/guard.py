"""Checks the arguments of a public function against its annotations."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache, wraps
from types import UnionType
from typing import Any, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

from ksc.lang.errors import ArgumentError

P = ParamSpec("P")
T = TypeVar("T")


def guarded(function: Callable[P, T]) -> Callable[P, T]:
    signature = inspect.signature(function)
    hints = cache(lambda: get_type_hints(function))

    @wraps(function)
    def checked(*args: P.args, **named: P.kwargs) -> T:
        for name, given in signature.bind(*args, **named).arguments.items():
            many = signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
            for value in given if many else [given]:
                if name != "self" and not _plainly_is(value, hints()[name]):
                    _check(value, hints()[name], f"{function.__name__}: argument '{name}'")
        return function(*args, **named)

    return checked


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
