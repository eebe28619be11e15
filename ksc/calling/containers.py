"""The containers that a Python function may take and give."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Hashable, Iterable
from typing import Any


def members(value: Any) -> dict[Hashable, Any] | None:
    """By position, key or field. None for what is not a container."""
    if type(value) in (tuple, list) or (isinstance(value, tuple) and hasattr(value, "_fields")):
        return dict(enumerate(value))
    if type(value) is dict:
        return value
    if dataclasses.is_dataclass(type(value)):
        names = getattr(value, "__dict__", None) or [f.name for f in dataclasses.fields(value)]
        return {name: getattr(value, name) for name in names}
    return None


def with_members(container: Any, items: Iterable[object]) -> Any:
    """A container of the same kind. A class's constructor does not run again."""
    if isinstance(container, tuple):
        return tuple.__new__(type(container), items)
    if isinstance(container, list):
        return list(items)
    fields = dict(zip(members(container) or (), items, strict=True))
    if isinstance(container, dict):
        return fields
    made = copy.copy(container)
    for name, item in fields.items():
        object.__setattr__(made, str(name), item)
    return made


def map_leaves(change: Callable[..., object], first: Any, *others: Any) -> Any:
    """`change` is given the leaves that lie at one place in values of one structure."""
    if members(first) is None:
        return change(first, *others)
    rows = zip(*((members(each) or {}).values() for each in (first, *others)), strict=True)
    return with_members(first, [map_leaves(change, *row) for row in rows])
