"""Arguments of the types that a function's annotations give, for when there is no call."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from ksc.lang.errors import ArgumentError

_NUMBERS = {bool: True, int: 2, float: 1.0, complex: 1j}
_FREE_EXTENT = 2  # an extent of 1 gets code of its own
_POSITIONAL = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD


class Unannotated(ArgumentError):
    """The annotations do not say what a function takes."""


def parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Those that can be given by position, with their annotations evaluated where they can be."""
    found = [p for p in inspect.signature(function).parameters.values() if p.kind in _POSITIONAL]
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    return [p.replace(annotation=_evaluated(p.annotation, scope)) for p in found]


def _evaluated(hint: object, scope: dict[str, Any]) -> object:
    if isinstance(hint, str):
        with suppress(Exception):  # as for a name that is imported only for a type checker
            hint = eval(hint, scope)
    return get_args(hint)[0] if get_origin(hint) is Annotated else hint


def array_type(hint: Any) -> tuple[tuple[Any, ...] | None, np.dtype[Any] | None]:
    """The annotations of the extents, and the dtype. Each is None if it is not given."""
    hint = _expanded(hint)
    shape, dtype = get_args(hint) if len(get_args(hint)) == 2 else (None, None)
    is_ranked = get_origin(shape) is tuple and ... not in get_args(shape)
    scalar = next(iter(get_args(dtype)), None)
    is_concrete = scalar in np.sctypeDict.values() or scalar in _NUMBERS
    return get_args(shape) if is_ranked else None, np.dtype(scalar) if is_concrete else None


def _expanded(hint: Any) -> Any:
    """What an alias of a `type` statement stands for."""
    alias = get_origin(hint) or hint
    if not hasattr(alias, "__value__"):
        return hint
    return _expanded(alias.__value__[get_args(hint)] if get_args(hint) else alias.__value__)


def kind_of(hint: Any) -> Any:
    """`tuple`, for `tuple[int, float]`."""
    return get_origin(_expanded(hint)) or _expanded(hint)


def member_hints(hint: Any) -> dict[Any, Any] | None:
    """Those of a tuple, by position; of a named tuple, a TypedDict or a dataclass, by name."""
    hint = _expanded(hint)
    if get_origin(hint) is tuple and ... not in get_args(hint):
        return dict(enumerate(get_args(hint)))
    if not isinstance(hint, type):
        return None
    if dataclasses.is_dataclass(hint):
        names = [field.name for field in dataclasses.fields(hint) if field.init]
    else:
        is_typed_dict = issubclass(hint, dict) and hasattr(hint, "__total__")
        names = list(hint.__annotations__ if is_typed_dict else getattr(hint, "_fields", ()))
    hints = {}
    with suppress(NameError):
        hints = get_type_hints(hint) if names else {}
    return {name: hints.get(name) for name in names} or None


def constructed(hint: Any, items: dict[Any, object]) -> object:
    return tuple(items.values()) if kind_of(hint) is tuple else kind_of(hint)(**items)


@dataclasses.dataclass
class Examples:
    """The names are those that the front end gives to inputs. See Note [Pins]."""

    args: list[object] = dataclasses.field(default_factory=list)
    pinned: set[str] = dataclasses.field(default_factory=set)
    made_up: set[str] = dataclasses.field(default_factory=set)

    @staticmethod
    def of(function: Callable[..., Any]) -> Examples:
        """A parameter that has only a default is left to it."""
        examples, params = Examples(), parameters(function)
        while params and params[-1].annotation is params[-1].empty is not params[-1].default:
            params.pop()
        for param in params:
            hint, default = param.annotation, param.default
            if default is param.empty:
                examples.args.append(examples._value(hint, param.name))
            else:
                is_whole = hint is float and isinstance(default, int)
                examples.args.append(float(default) if is_whole else default)
        return examples

    def _value(self, hint: Any, name: str) -> object:
        kind = kind_of(hint)
        self.made_up.add(name)
        if isinstance(kind, type) and kind in _NUMBERS:
            return _NUMBERS[kind]
        if isinstance(kind, type) and kind in np.sctypeDict.values():
            return kind(1)
        if kind is np.ndarray:
            extents, dtype = array_type(hint)
            if extents is None or dtype is None:
                raise Unannotated(f"the annotation of `{name}` does not give its rank and dtype")
            return np.ones(tuple(self._shape(extents, name)), dtype)
        if kind is list and get_args(hint) in [(float,), (int,), (bool,)]:
            return [_NUMBERS[get_args(hint)[0]]] * _FREE_EXTENT
        if hints := member_hints(hint):
            is_tuple = issubclass(kind, tuple)
            items = {
                key: self._value(inner, f"{name}.{k if is_tuple else key}")
                for k, (key, inner) in enumerate(hints.items())
            }
            try:
                return constructed(hint, items)
            except Exception as error:
                raise Unannotated(f"no example of `{name}` can be made: {error!r}") from None
        if hint in (inspect.Parameter.empty, None):
            raise Unannotated(f"`{name}` has no annotation")
        raise Unannotated(f"the annotation of `{name}`, {hint}, does not say enough")

    def _shape(self, extents: tuple[Any, ...], name: str) -> Iterator[int]:
        is_literal = [get_origin(extent) is Literal for extent in extents]
        (self.pinned if all(is_literal) else self.made_up).add(f"{name}.shape")
        for extent, is_given in zip(extents, is_literal, strict=True):
            yield get_args(extent)[0] if is_given else _FREE_EXTENT
