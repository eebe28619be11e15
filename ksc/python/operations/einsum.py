"""`np.einsum`: its subscripts, and the order in which it contracts."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence
from itertools import combinations
from typing import TypeAlias

import numpy as np

from ksc.python.code.faults import fail, same_size
from ksc.python.code.tensors import Shape
from ksc.python.dispatch import intrinsic
from ksc.python.operations.containers import to_tuple
from ksc.python.operations.creation import as_array
from ksc.python.operations.elementwise import broadcast_shapes, stretched
from ksc.python.operations.products import contract
from ksc.python.values.arrays import Array, Order
from ksc.python.values.cells import Value
from ksc.python.values.objects import known

# A label is a letter; or, for an axis under an ellipsis, its number counted from the last of them.
Labels: TypeAlias = tuple[str, ...]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


def _labels(term: str, hidden: int) -> Labels:
    """The labels of one term, whose ellipsis, if it has one, stands for so many axes."""
    if not (match := _TERM.fullmatch(term)):
        fail(ValueError, "einsum: subscripts are letters, with at most one ellipsis")
    before, ellipsis, after = match.groups()
    return (*before, *map(str, range(-hidden if ellipsis else 0, 0)), *after)


def _parsed(subscripts: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=False)]
    rows = list(map(_labels, terms, hidden))
    if len(terms) != len(ranks) or list(map(len, rows)) != list(ranks):
        fail(ValueError, "einsum: the subscripts do not match the operands and their ranks")
    if not arrow:
        wanted = "..." + "".join(sorted(x for x in given if x.isalpha() and given.count(x) == 1))
    output, present = _labels(wanted, max(hidden)), {label for row in rows for label in row}
    if len(set(output) & present) < len(output) or (max(hidden) and "..." not in wanted):
        fail(ValueError, "einsum: the output has a subscript twice, a new one, or no ellipsis")
    return rows, output


@intrinsic()
def spelt(operands: Sequence[Value]) -> str:
    """The subscripts of a call in which each operand is followed by a list of numbers."""

    def term(numbers: Value) -> str:
        labels = known(to_tuple(numbers), "the subscripts")
        assert isinstance(labels, tuple)
        if not all(k is ... or k in range(len(_LETTERS)) for k in labels):
            fail(ValueError, f"einsum: a subscript must be from 0 to {len(_LETTERS) - 1}")
        return "".join("..." if k is ... else _LETTERS[k] for k in labels)

    output = "->" + term(operands[-1]) if len(operands) % 2 else ""
    return ",".join(map(term, operands[1::2])) + output


@intrinsic()
def einsum(subscripts: Value, operands: Sequence[Value]) -> Value:
    arrays = list(map(as_array, operands))
    rows, output = _parsed(str(known(subscripts, "the subscripts")), [a.rank for a in arrays])
    for array, row in zip(arrays, rows, strict=True):
        for label, n in zip(row, array.shape, strict=True):
            same_size(array.shape[row.index(label)], n, "einsum: a diagonal has sizes {} and {}")
    if len(arrays) == 1 and output and set(rows[0]) == set(output):
        return _relabelled(arrays[0], rows[0], output)
    arrays = _broadcast(arrays, rows)
    dtype = np.result_type(*(array.dtype for array in arrays))
    while len(arrays) > 2:
        i, j = min(combinations(range(len(rows)), 2), key=lambda pair: _cost(rows, output, *pair))
        kept = _needed(rows, output, i, j)
        pair = [as_array(arrays.pop(k), dtype) for k in (j, i)]
        arrays.append(as_array(contract(pair, (rows.pop(j), rows.pop(i)), kept)))
        rows.append(kept)
    found = contract(arrays, tuple(rows), output)
    if isinstance(found, Array) and found.rank > 1:
        found.order = Order.UNKNOWN  # NumPy lays it out like the operands
    return found


def _broadcast(arrays: Sequence[Array], rows: Sequence[Labels]) -> list[Array]:
    """An extent that is known to be 1 stays so, since `contract` need not loop along it."""
    pairs = list(zip(arrays, rows, strict=True))
    sizes: dict[str, Shape] = {}
    for array, row in pairs:
        for label, n in zip(row, array.shape, strict=True):
            sizes[label] = broadcast_shapes(sizes.get(label, ()), (n,))

    def wide(array: Array, row: Labels) -> Shape:
        return tuple(1 if n == 1 else sizes[x][0] for x, n in zip(row, array.shape, strict=True))

    return [stretched(array, wide(array, row)) for array, row in pairs]


def _needed(rows: Sequence[Labels], output: Labels, i: int, j: int) -> Labels:
    """Those of the labels of two operands that another has, or the output."""
    others = {label for k, row in enumerate(rows) if k not in (i, j) for label in row}
    return tuple(dict.fromkeys(x for x in rows[i] + rows[j] if x in others or x in output))


def _cost(rows: Sequence[Labels], output: Labels, i: int, j: int) -> tuple[int, int]:
    """Sizes are not known, so this counts the loops, and then the axes of the result."""
    return len({*rows[i], *rows[j]}), len(_needed(rows, output, i, j))


def _relabelled(array: Array, row: Labels, output: Labels) -> Array:
    """With nothing to sum, the result is a view."""
    shape = tuple(array.shape[row.index(label)] for label in output)
    return array.view(
        shape, lambda index: tuple(index[output.index(x)] for x in row), Order.UNKNOWN
    )
