"""Writes the Python that turns a program's results into values for the caller."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ksc.lang.types import Tensor, Tuple, leaves
from ksc.python.boundary.inputs import Inputs
from ksc.python.code import builder, integers
from ksc.python.code.faults import refuse
from ksc.python.code.terms import Atom, Linear, Term, type_of
from ksc.python.control.branches import branch
from ksc.python.operations.indexing import position
from ksc.python.values.arrays import Array, Base, Order
from ksc.python.values.cells import Staged, Value
from ksc.python.values.layouts import (
    Boxed,
    Choice,
    Clash,
    Fixed,
    Grid,
    Group,
    Layout,
    Listing,
    Number,
    describe,
    opened,
    parts_of,
)
from ksc.python.values.numbers import BOOLEAN, FLOAT64, INT64, UINT64, DType, Origin, is_double
from ksc.python.values.objects import DICTS, Mutable, StandIn, description, shape_value
from ksc.python.values.packing import Packed, types_of
from ksc.python.values.tangents import tangent_layout

_ADVICE = "Return numbers, arrays, and containers of them."


class Outputs:
    """The program's results are r[0], r[1]..., and the caller's objects o[0], o[1]..."""

    def __init__(self, inputs: Inputs, *, shares: bool) -> None:
        """If it `shares`, an object that the caller has is given back as itself."""
        self.inputs, self.shares = inputs, shares
        self.constant = inputs.guards.constant
        self.results: list[Atom] = []
        self.objects: list[str] = []  # their paths
        self._made: dict[int, tuple[str, Value]] = {}  # values that a variable holds, by `id`

    def layout(self, value: Value) -> Layout:
        layout = opened(describe(value, 0), lambda each: self.shares and bool(self._name_of(each)))
        if isinstance(layout, Clash):
            refuse(f"the result {layout.cause}", _ADVICE)
        return layout

    def returned(self, value: Value) -> str:
        """Adds its atoms to the results, and gives the Python that makes it of them."""
        start, layout = len(self.results), self.layout(value)
        numbers = (x for x in parts_of(layout) if isinstance(x, Number | Grid))
        builder.current().has_doubles |= any(is_double(x.dtype) for x in numbers)
        self.results += map(_exported, Packed(layout, value, trims=True).atoms)
        return self._value(layout, (f"r[{k}]" for k in itertools.count(start)))

    def repeated(self, values: Iterable[Value]) -> list[str]:
        """The lines that make, once and before the rest, each object that these reach twice.

        So too each view that shares its memory with another result, or with the caller.
        """
        lines: list[str] = []
        seen: set[int] = set()
        again: list[Value] = []
        views: dict[Base, dict[int, Array]] = {}

        def make(part: Value, text: str) -> None:
            self._made[id(part)] = (name := f"m{len(lines)}"), part
            lines.append(f"{name} = {text}")

        def visit(part: Value) -> None:
            is_seen = id(part) in seen
            content = part.get() if isinstance(part, Mutable) and not is_seen else part
            if isinstance(content, tuple | list | dict):
                for member in content.values() if isinstance(content, dict) else content:
                    visit(member)
            if isinstance(part, Array):
                views.setdefault(part.base, {})[id(part)] = part
            if is_seen and isinstance(part, Array | Mutable):
                again.append(part)
            seen.add(id(part))

        visit(tuple(values))
        lent = {each.cell: each.value for each in self.inputs.lent}
        for base, arrays in views.items():
            if base in lent or len(arrays) > 1:
                whole = lent.get(base) or next((x for x in arrays.values() if not x.locate), None)
                whole = whole or Array(base, base.shape, Order.CONTIGUOUS)
                if base not in lent:
                    make(whole, self.returned(whole))
                for array in arrays.values():
                    if array is not whole:
                        make(array, self._view(array, str(self._name_of(whole))))
        for part in again:
            if not self._name_of(part):
                make(part, self.returned(part))
        return lines

    def _view(self, array: Array, whole: str) -> str:
        """NumPy's views have strides, which the places of a few elements show."""

        def places() -> Value:
            steps = [integers.minimum(1, n - 1) for n in array.shape]
            units = [
                tuple(step * (k == axis) for k, step in enumerate(steps))
                for axis in range(-1, array.rank)
            ]
            found = [array.place(unit) for unit in units]
            found[0] = tuple(map(position, found[0], array.base.shape))
            return tuple(map(shape_value, found))

        has_any = integers.less(0, integers.product(array.shape))
        parts = shape_value(array.shape), branch(has_any, places), array.is_writeable
        return f"{self.constant(_view_of)}({whole}, *{self.returned(parts)})"

    def gradients(self, args: tuple[Value, ...]) -> str:
        """The Python for a cotangent of the arguments, where `r` has one for each parameter."""
        layout = opened(describe(args, 0))
        places = {param: f"r[{k}]" for k, param in enumerate(self.inputs.parameters.sources)}

        def place(atom: Atom) -> str:
            """Each float is a parameter, or stands for one that is complex."""
            if isinstance(atom, Linear):  # the size of a sparse matrix
                return place(atom.parts[0][0])
            if not isinstance(atom, Term):
                return repr(atom) if isinstance(atom, int) else "None"
            return places.get(atom) or place(atom.call.operands[0] if atom.call else "")

        return self._value(tangent_layout(layout), map(place, Packed(layout, args).atoms))

    def _name_of(self, value: Value) -> str | None:
        path = self.inputs.path_of(value)
        return self.object(path) if path else self._made.get(id(value), [None])[0]

    def object(self, path: str) -> str:
        if path not in self.objects:
            self.objects.append(path)
        return f"o[{self.objects.index(path)}]"

    def _value(self, layout: Layout, atoms: Iterator[str], level: int = 0) -> str:
        """`atoms` gives the Python for each atom of the layout."""
        constant = self.constant
        match layout:
            case Fixed(value) if name := self._name_of(value):
                return name
            case Fixed(value) if isinstance(value, Staged):
                refuse(f"ksc cannot return {description(value)}", _ADVICE)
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
                items = "".join(f"{self._value(member, atoms, level)}, " for member in members)
                if kind is dict:
                    return f"dict(zip({constant(keys)}, ({items})))"
                if kind in (tuple, list, slice):
                    return {tuple: f"({items})", list: f"[{items}]", slice: f"slice({items})"}[kind]
                return f"tuple.__new__({constant(kind)}, ({items}))"
            case Boxed(kind, content) if issubclass(kind, StandIn):
                return f"{constant(kind.restored)}({self._value(content, atoms, level)})"
            case Boxed(kind, content):
                inner = self._value(content, atoms, level)
                if kind in (list, dict):
                    return inner
                if kind in (set, *DICTS):
                    return f"{constant(kind)}({inner})"
                return f"{constant(record)}({constant(kind)}, {inner})"
            case Listing(item):
                count, columns = next(atoms), list(itertools.islice(atoms, len(types_of(item))))
                names = [f"x{level}_{k}" for k in range(len(columns))]
                rows = f"{constant(_rows)}({count}, {''.join(f'{column}, ' for column in columns)})"
                each = self._value(item, iter(names), level + 1)
                return f"[{each} for [{', '.join(names)}] in {rows}]"
            case Choice(options):
                flags = [next(atoms) for _ in options[1:]]
                *cases, last = (self._value(option, atoms, level) for option in options)
                tests = (f"{x} if {flag} else " for x, flag in zip(cases, flags, strict=True))
                return f"({''.join(tests)}{last})"
        for _ in types_of(layout):
            next(atoms)
        return "None"


def _exported(atom: Atom) -> Atom:
    """An array of complex numbers goes out as its real parts and its imaginary parts."""
    t = type_of(atom)
    if isinstance(t, Tensor) and len(leaves(t)) > 1:
        return builder.emit(f"$as {Tuple(leaves(t))}", Tuple(leaves(t)), atom)
    return atom


def _array_of(leaf: Any, dtype: DType) -> Any:
    if dtype.kind != "c":
        return np.asarray(leaf).astype(dtype, copy=False)
    array = np.empty(np.shape(leaf[0]), dtype)
    array.real, array.imag = leaf
    return array


def _view_of(whole: Any, shape: tuple[int, ...], places: Any, is_writeable: bool) -> Any:
    """`places` are those of the first element, and of the next along each axis; or None."""
    if places is None:
        return np.empty(shape, whole.dtype)
    first, *others = places
    strides = [int(np.dot(np.subtract(place, first), whole.strides)) for place in others]
    start = whole[(*(slice(i, None) for i in first), ...)]
    return as_strided(start, shape, strides, writeable=is_writeable)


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


def update(target: Any, fields: dict[str, object]) -> None:
    for name, value in fields.items():
        (operator.setitem if isinstance(target, dict) else object.__setattr__)(target, name, value)
