"""A cotangent of a function's value, taken apart into one for each result of its program."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ksc.lang.errors import ArgumentError
from ksc.python.values.layouts import (
    Boxed,
    Choice,
    Fixed,
    Grid,
    Group,
    Hidden,
    Layout,
    Listing,
    Number,
)
from ksc.python.values.packing import types_of
from ksc.python.values.tangents import tangent_layout


def cotangents(layout: Layout, value: Any) -> Iterator[object]:
    """For each atom of a result, that part of a cotangent of it; or None, which is zero."""
    match layout:
        case _ if value is None or isinstance(tangent_layout(layout), Hidden | Fixed):
            yield from [None] * len(types_of(layout))
        case Number(dtype) | Grid(dtype):
            yield (np.real(value), np.imag(value)) if dtype.kind == "c" else value
        case Boxed(kind, Group(keys=keys) as content) if keys and _is_record(value, kind):
            yield from cotangents(content, {key: getattr(value, str(key)) for key in keys})
        case Boxed(_, content):
            yield from cotangents(content, value)
        case Group(_, members, keys) if isinstance(value, dict) and set(keys) == set(value):
            for member, key in zip(members, keys, strict=True):
                yield from cotangents(member, value[key])
        case Group(_, members, ()) if _has_length(value, len(members)):
            for member, part in zip(members, value, strict=True):
                yield from cotangents(member, part)
        case Listing(item) if isinstance(value, list):
            rows = [list(cotangents(item, each)) for each in value]
            yield None
            yield from (
                [row[k] for row in rows] if any(row[k] is not None for row in rows) else None
                for k in range(len(types_of(item)))
            )
        case Choice(options):
            yield from [None] * (len(options) - 1)
            fitting = next((option for option in options if _fits(option, value)), None)
            for option in options:
                yield from cotangents(option, value if option is fitting else None)
        case _:
            raise ArgumentError("the cotangent does not have the structure of the function's value")


def _fits(option: Layout, value: Any) -> bool:
    match option:
        case Number(dtype) | Grid(dtype):
            rank = len(option.extents) if isinstance(option, Grid) else 0
            return dtype.kind in "fc" and not isinstance(value, tuple) and np.ndim(value) == rank
        case Group(kind, members):
            return isinstance(value, kind) and _has_length(value, len(members))
    return isinstance(option, Boxed) and isinstance(value, option.kind)


def _is_record(value: object, kind: type) -> bool:
    return not issubclass(kind, dict) and isinstance(value, kind)


def _has_length(value: object, length: int) -> bool:
    return isinstance(value, tuple | list) and len(value) == length
