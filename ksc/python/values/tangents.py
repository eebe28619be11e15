"""Derivatives of a staged value. They have its structure, with None for all but its floats."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ksc.python.code import integers
from ksc.python.code.faults import misuse, refuse, same_size
from ksc.python.code.tensors import element, tabulate
from ksc.python.code.terms import Atom, as_int
from ksc.python.values.arrays import Array
from ksc.python.values.cells import Value
from ksc.python.values.layouts import (
    Boxed,
    Fixed,
    Grid,
    Group,
    Hidden,
    Layout,
    Listing,
    Number,
    Rows,
    mapped,
)
from ksc.python.values.numbers import Scalar, convert, element_type, is_number, scalar
from ksc.python.values.objects import Mutable, StandIn, description
from ksc.python.values.packing import as_rows, assembled, types_of

_KEEP = object()


def tangent_layout(layout: Layout) -> Layout:
    """It has an atom for each of the value's. Only those that hold floats are derivatives."""
    match layout:
        case Number(dtype) | Grid(dtype) if dtype.kind not in "fc":
            return Hidden(layout)
        case Boxed(_, Listing(item)) if isinstance(tangent_layout(item), Hidden):
            return Hidden(layout)
        case Boxed(kind) if issubclass(kind, StandIn):
            return layout
        case Boxed(kind) if kind is set:
            return Hidden(layout)
        case Fixed():
            return Fixed(None, None)
    return mapped(tangent_layout, layout)


def tree_map(change: Callable[[Value], Value], tree: Value, other: Value = _KEEP) -> Value:
    """Changes each number, array and `Rows`. Whatever else is no container becomes `other`."""
    if isinstance(tree, Mutable) and tree.kind is not set:
        if other is not _KEEP and issubclass(tree.kind, StandIn):
            refuse(f"a dense Jacobian cannot be of or in {tree.description}", "Use its `.data`.")
        content = tree.get()
        return (
            change(content)
            if isinstance(content, Rows)
            else Mutable(tree.kind, tree_map(change, content, other))
        )
    if isinstance(tree, dict):
        return {key: tree_map(change, member, other) for key, member in tree.items()}
    if isinstance(tree, tuple | list):
        return assembled(type(tree), [tree_map(change, member, other) for member in tree])
    if isinstance(tree, Array) or is_number(tree):
        return change(tree)
    return tree if other is _KEEP else other


def pack_tangent(
    layout: Layout, primal: Sequence[Atom], value: Value, of: str, what: str = "a tangent"
) -> list[Atom | None]:
    """For each atom of the primal, that of the user's tangent; or None, which is zero."""
    return list(_tangent_atoms(layout, iter(primal), value, of, what))


def _tangent_atoms(
    layout: Layout, primal: Iterator[Atom], value: Value, of: str, what: str
) -> Iterator[Atom | None]:
    mismatch = f"{what} is not shaped like {of}: an axis has the size {{}}, not {{}}"
    content = value.get() if isinstance(value, Mutable) else value
    if value is None or isinstance(tangent_layout(layout), Hidden | Fixed):
        for _ in types_of(layout):
            next(primal)
            yield None
        return
    match layout, content:
        case Number(dtype), _ if is_number(value) or (isinstance(value, Array) and not value.rank):
            next(primal)
            yield convert(scalar(value.item(()) if isinstance(value, Array) else value), dtype)
        case Grid(dtype, extents), Array() as array if array.rank == len(extents):
            like = next(primal)
            for axis, n in enumerate(array.shape):
                same_size(n, integers.size(like, axis), mismatch)
            read = array.reader()
            is_alike = element_type(array.dtype) == element_type(dtype)
            yield (
                array.tensor()
                if is_alike
                else tabulate(array.shape, lambda i: convert(Scalar(read(i), array.dtype), dtype))
            )
        case Boxed(kind), _ if issubclass(kind, StandIn):
            cause = f"ksc cannot take a tangent or a cotangent of a {kind.__name__}"
            refuse(cause, "Pass its `.data`, and make the matrix inside the function.")
        case Boxed(_, inner), _:
            yield from _tangent_atoms(inner, primal, content, of, what)
        case Group(_, members, keys), dict() if set(keys) == set(content):
            for member, key in zip(members, keys, strict=True):
                yield from _tangent_atoms(member, primal, content[key], of, what)
        case Group(_, members, ()), tuple() | list() if len(members) == len(content):
            for member, part in zip(members, content, strict=True):
                yield from _tangent_atoms(member, primal, part, of, what)
        case Listing(item), Rows() | list():
            rows, count = as_rows(content, item), as_int(next(primal))
            same_size(rows.count, count, mismatch)
            yield None
            for column in rows.columns:
                next(primal)
                yield tabulate((count,), partial(element, column))
        case _:
            needs = content.unknowns if isinstance(content, Rows) else ()
            misuse(f"{what} must have the structure of {of}, but has {description(value)}", needs)
