"""The generator's types and terms.

Its types say more than the language's: a tensor knows its sizes, and an index knows its range.
So a program can index and add tensors without a guard, and still never fail.
"""

import re
from dataclasses import dataclass

FLOAT, INTEGER, BOOL, UNIT = "Float", "Integer", "Bool", "(Tuple)"


@dataclass(frozen=True)
class Below:
    """An Integer from 0 up to, but not including, a size."""

    size: str

    def __str__(self):
        return INTEGER


@dataclass(frozen=True)
class Tuple:
    members: tuple

    def __str__(self):
        return f"(Tuple {' '.join(map(str, self.members))})"


@dataclass(frozen=True)
class Tensor:
    """A size is the text of an Integer; or None, which may be anything, and so may be ragged."""

    sizes: tuple
    element: object

    def __str__(self):
        return f"(Tensor {len(self.sizes)} {self.element})"


def vec(size, element=FLOAT):
    return Tensor((size,), element)


def pair(*members):
    return Tuple(members)


def fits(actual, wanted):
    match actual, wanted:
        case Below(), "Integer":
            return True
        case Tuple(these), Tuple(those):
            return len(these) == len(those) and all(map(fits, these, those))
        case Tensor(these, this), Tensor(those, that) if len(these) == len(those):
            return all(b in (a, None) for a, b in zip(these, those, strict=True)) and fits(
                this, that
            )
    return actual == wanted


def sizes_in(t):
    match t:
        case Below(size):
            return [size]
        case Tuple(members):
            return [size for member in members for size in sizes_in(member)]
        case Tensor(sizes, element):
            return [*sizes, *sizes_in(element)]
    return []


def words(text):
    return re.findall(r"[\w$]+", str(text))


def tangent(t):
    match t:
        case Tuple(members):
            return Tuple(tuple(map(tangent, members)))
        case Tensor(sizes, element):
            return Tensor(sizes, tangent(element))
    return FLOAT if t == FLOAT else UNIT


def is_exact(t):
    """Whether all values of this type have one shape."""
    return None not in sizes_in(t)


def is_summable(t):
    return is_exact(t) and t == tangent(t)


def index_type(sizes):
    indices = tuple(map(Below, sizes))
    return indices[0] if len(indices) == 1 else Tuple(indices)


@dataclass(frozen=True, eq=False)
class Term:
    """Text with typed holes. `simpler` holds texts that may take its place, for shrinking."""

    type: object
    parts: tuple
    simpler: tuple = ()

    def __str__(self):
        return "".join(map(str, self.parts))


def form(*items):
    """The parts of `(item item ...)`. An item is text, a term, or the parts of another form."""
    parts = []
    for item in items:
        parts += [" ", *(item if isinstance(item, tuple) else [item])]
    return ("(", *parts[1:], ")")


def packed(items):
    return items[0] if len(items) == 1 else form("tuple", *items)


def constant(t):
    match t:
        case Tuple(members):
            return f"(tuple {' '.join(map(constant, members))})"
        case Tensor(sizes, element):
            extents = Term(None, (*form("tuple", *(size or "2" for size in sizes)),))
            return f"(constVec {extents if len(sizes) > 1 else sizes[0] or 2} {constant(element)})"
    return {FLOAT: "0.75", BOOL: "true", UNIT: "(tuple)"}.get(t, "0")
