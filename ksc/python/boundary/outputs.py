"""Writes the Python that turns a program's results into the function's value and its writes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ksc.lang.errors import ArgumentError
from ksc.lang.types import Tensor, Tuple, leaves
from ksc.python.boundary.inputs import Inputs
from ksc.python.code import builder
from ksc.python.code.faults import refuse
from ksc.python.code.terms import Atom, type_of
from ksc.python.values.cells import Staged, Value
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
from ksc.python.values.numbers import BOOLEAN, FLOAT64, INT64, UINT64, DType, Origin
from ksc.python.values.objects import StandIn, description
from ksc.python.values.packing import types_of
from ksc.python.values.tangents import tangent_layout


def exported(atom: Atom) -> Atom:
    """An array of complex numbers goes out as its real parts and its imaginary parts."""
    t = type_of(atom)
    if isinstance(t, Tensor) and len(leaves(t)) > 1:
        return builder.emit(f"$as {Tuple(leaves(t))}", Tuple(leaves(t)), atom)
    return atom


class Writer:
    """`objects` are the paths of the caller's objects that the code uses, as o[0], o[1]..."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.objects: list[str] = []
        self.made: dict[int, str] = {}  # the variables that hold some values already, by `id`

    def name_of(self, value: Value) -> str | None:
        path = self.inputs.path_of(value)
        return self.object(path) if path else self.made.get(id(value))

    def object(self, path: str) -> str:
        self.objects += [path] * (path not in self.objects)
        return f"o[{self.objects.index(path)}]"

    def value(self, layout: Layout, atoms: Iterator[str], level: int = 0) -> str:
        """`atoms` gives the Python for each atom of the layout."""
        constant = self.inputs.constant
        match layout:
            case Fixed(value) if name := self.name_of(value):
                return name
            case Fixed(value) if isinstance(value, Staged):
                refuse(
                    f"ksc cannot return {description(value)}",
                    "Return numbers, arrays, and containers of them.",
                )
            case Fixed(value):
                return constant(value)
            case Number(dtype, origin):
                number = f"complex(*{next(atoms)})" if dtype.kind == "c" else next(atoms)
                if origin is Origin.PYTHON:
                    return number
                return f"{constant(dtype.type)}({number}{' % 2**64' * (dtype == UINT64)})"
            case Grid(dtype, extents):
                if extents and dtype in (BOOLEAN, INT64, FLOAT64):
                    return next(atoms)
                return f"{constant(_array_of)}({next(atoms)}, {constant(dtype)})"
            case Group(kind, members, keys):
                items = "".join(f"{self.value(member, atoms, level)}, " for member in members)
                if kind is dict:
                    return f"dict(zip({constant(keys)}, ({items})))"
                if kind in (tuple, list, slice):
                    return {tuple: f"({items})", list: f"[{items}]", slice: f"slice({items})"}[kind]
                return f"tuple.__new__({constant(kind)}, ({items}))"
            case Boxed(kind, content) if issubclass(kind, StandIn):
                return f"{constant(kind.restored)}({self.value(content, atoms, level)})"
            case Boxed(kind, content):
                inner = self.value(content, atoms, level)
                return (
                    inner
                    if kind in (list, dict)
                    else f"{constant(record)}({constant(kind)}, {inner})"
                )
            case Listing(item):
                count, columns = next(atoms), list(islice(atoms, len(types_of(item))))
                names = [f"x{level}_{k}" for k in range(len(columns))]
                rows = f"{constant(_rows)}({count}, {''.join(f'{column}, ' for column in columns)})"
                each = self.value(item, iter(names), level + 1)
                return f"[{each} for [{', '.join(names)}] in {rows}]"
            case Choice(options):
                flags = [next(atoms) for _ in options[1:]]
                *cases, last = (self.value(option, atoms, level) for option in options)
                tests = (f"{x} if {flag} else " for x, flag in zip(cases, flags, strict=True))
                return f"({''.join(tests)}{last})"
        for _ in types_of(layout):
            next(atoms)
        return "None"


def _array_of(leaf: Any, dtype: DType) -> Any:
    if dtype.kind != "c":
        return np.asarray(leaf).astype(dtype, copy=False)
    array = np.empty(np.shape(leaf[0]), dtype)
    array.real, array.imag = leaf
    return array


def _rows(count: int | None, *columns: Any) -> Sequence[tuple[Any, ...]]:
    return list(zip(*map(_items, columns), strict=True)) if columns else [()] * (count or 0)


def _items(column: Any) -> Sequence[Any]:
    """A column of complex numbers is a pair."""
    if isinstance(column, tuple):
        return _rows(None, *column)
    is_flat = isinstance(column, np.ndarray) and column.ndim == 1
    return column.tolist() if is_flat else list(column)


def record(kind: type, fields: dict[str, object]) -> object:
    """Its constructor has run already, or in the case of a gradient must not."""
    made: object = object.__new__(kind)
    update(made, fields)
    return made


def store(target: Any, content: Any) -> None:
    """An array that cannot be written is no fault unless the write was reached."""
    try:
        target[...] = content
    except ValueError:
        if not np.array_equal(target, content, equal_nan=True):
            raise


def update(target: Any, fields: dict[str, object]) -> None:
    for name, value in fields.items():
        (operator.setitem if isinstance(target, dict) else object.__setattr__)(target, name, value)


def overwrite(target: Any, content: Any) -> None:
    if isinstance(target, list):
        target[:] = content
    else:
        (target if isinstance(target, dict) else vars(target)).clear()
        update(target, content)


def cotangents(layout: Layout, value: Any) -> Iterator[object]:
    """For each atom of a result, that part of a cotangent of it; or None, which is zero."""
    match layout:
        case _ if value is None or isinstance(tangent_layout(layout), Hidden | Fixed):
            yield from [None] * len(types_of(layout))
        case Number(dtype) | Grid(dtype):
            yield (np.real(value), np.imag(value)) if dtype.kind == "c" else value
        case Boxed(kind, Group(_, _, keys) as content) if (
            isinstance(value, kind) and kind is not dict and keys
        ):
            yield from cotangents(content, {key: getattr(value, str(key)) for key in keys})
        case Boxed(_, content):
            yield from cotangents(content, value)
        case Group(_, members, keys) if isinstance(value, dict) and set(keys) == set(value):
            for member, key in zip(members, keys, strict=True):
                yield from cotangents(member, value[key])
        case Group(_, members, ()) if isinstance(value, tuple | list) and len(value) == len(
            members
        ):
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
            return isinstance(value, kind) and len(value) == len(members)  # type: ignore[arg-type]
    return isinstance(option, Boxed) and isinstance(value, option.kind)


def compiled(
    name: str, params: str, lines: Sequence[str], constants: dict[str, object]
) -> Callable[..., Any]:
    text = "\n    ".join([f"def {name}({params}):", *lines])
    scope: dict[str, Any] = {"asarray": np.asarray, **constants}
    exec(compile(text, f"<ksc {name}>", "exec"), scope)
    function: Callable[..., Any] = scope[name]
    return function
