"""The interpreter's primitives on tensors and boxes, which are held as `leaves` describes.

The prelude names each in a `python` association.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ksc.backends.leaves import UNITS, Array, Leaf, Tape, dtype_of, objects
from ksc.lang.errors import ExecutionError
from ksc.lang.ir import Function
from ksc.lang.types import BOG, FLOAT, STRING, UNIT, Tensor, Type, flattened, is_flat, row_type

Integer: TypeAlias = Any  # Python's, or NumPy's

_Change: TypeAlias = Callable[[Leaf, Type], Leaf]  # given a part of a tensor, and its type
TAPE_KIND = "interpreter"
_MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


class Typed(NamedTuple):
    """An implementation that is first told which instance it is, and the dtype of a Float."""

    run: Callable[..., Leaf]


def extent(n: Integer) -> Integer:
    if n < 0:
        raise ExecutionError(f"size {n} is negative")
    return n


def bound(i: Integer, n: Integer) -> Integer:
    if not 0 <= i < n:
        raise ExecutionError(f"index {i} is out of range for size {n}")
    return i


def _same_shape(left: Sequence[Integer], right: Sequence[Integer]) -> None:
    """Up to the first empty axis. With no rows, a tensor that was nested has lost their sizes."""
    for m, n in zip(left, right, strict=True):
        if m != n:
            raise ExecutionError(f"sizes {m} and {n} differ")
        if m == 0:
            return


def at(i: Integer, x: Array) -> Leaf:
    row: Leaf = x[bound(int(i), len(x))]
    return None if isinstance(row, np.void) else row  # an element of `UNITS`


def size(axis: Integer, x: Array) -> Integer:
    return int(x.shape[axis])


def check_room(shape: Sequence[Integer]) -> None:
    needed = 8 * math.prod([max(1, int(extent(n))) for n in shape])
    if needed > _MEMORY:
        raise ExecutionError(f"out of memory: cannot allocate {needed} bytes")


def _blank(shape: Sequence[Integer], element: Type, floats: str) -> Array:
    """Zeros, or empty places if the elements are tensors."""
    check_room(shape)
    dtype = np.dtype(object) if isinstance(element, Tensor) else dtype_of(element, floats)
    if dtype.hasobject:
        return np.full(shape, "" if element is STRING else None, dtype)
    return np.zeros(shape, dtype)


def stacked(rows: Sequence[Leaf], t: Type, extents: Sequence[Integer], floats: str) -> Array:
    """The tensor of type `t` with these rows, whose leading axes must have these extents."""
    assert isinstance(t, Tensor)
    if t.element is FLOAT and t.rank == 1:  # the usual case, which NumPy does at once
        return np.array(rows, floats)
    result = _blank([len(rows), *extents], t.element, floats)
    for i, row in enumerate(rows):
        if extents:
            row = laid_out(row, row_type(t), floats)
            _same_shape(extents, row.shape)
        if t.element != UNIT and result.size:
            result[i] = row
    return result


def laid_out(x: Leaf, t: Type, floats: str) -> Leaf:
    """The same tensor, as an array with one axis for each leading axis of `t`."""
    if not isinstance(t, Tensor) or x.ndim == t.rank:
        return x
    rows = [laid_out(row, row_type(t), floats) for row in x]
    extents = rows[0].shape if rows and t.rank > 1 else (*x.shape[1:], *[0] * t.rank)
    return stacked(rows, t, extents[: t.rank - 1], floats)


def _zero(x: Array, t: Type, floats: str) -> Array:
    assert isinstance(t, Tensor)
    result = _blank(x.shape[: t.rank], t.element, floats)
    if not is_flat(t):
        for index in np.ndindex(result.shape):
            result[index] = _zero(x[index], t.element, floats)
    return result


def added(a: Leaf, b: Leaf, t: Type, floats: str) -> Leaf:
    """a + b, as a value of type `t`."""
    if t is FLOAT:
        return a + b
    if t is BOG:  # the terms of a sum are added when it is opened, so depth costs no recursion
        return Tape(TAPE_KIND, a.box + b.box) if a and b else a or b
    if not isinstance(t, Tensor):
        return None if t == UNIT else a + b
    a, b = laid_out(a, t, floats), laid_out(b, t, floats)
    _same_shape(a.shape, b.shape)
    if not a.size:
        return max(a, b, key=np.shape)
    if not a.dtype.hasobject:
        return a if a.dtype == UNITS else a + b
    result = np.empty(a.shape, object)
    for index in np.ndindex(a.shape):
        result[index] = added(a[index], b[index], t.element, floats)
    return result


def with_floats(x: Leaf, floats: str) -> Leaf:
    """The same value, with its Floats converted to this dtype."""
    if not isinstance(x, np.ndarray | np.floating):
        return x
    if x.dtype.hasobject:
        return objects([with_floats(inner, floats) for inner in x.flat], x.shape)
    return x.astype(floats, copy=False) if x.dtype.kind == "f" else x


class Total:
    """A sum of values of type `t`. It is kept in float64, so a long one is accurate in float32."""

    def __init__(self, t: Type, floats: str, terms: Iterable[Leaf] = ()) -> None:
        self.type, self.floats, self.is_empty = t, floats, True
        self.so_far: Leaf = None
        for term in terms:
            self.append(term)

    def append(self, term: Leaf) -> None:
        if self.is_empty:
            self.so_far, self.is_empty = self._converted(term, "float64"), False
        else:
            self.so_far = added(self.so_far, term, self.type, "float64")

    def value(self) -> Leaf:
        if self.is_empty:
            raise ExecutionError("an empty sum of tensors has no size")
        return self._converted(self.so_far, self.floats)

    def _converted(self, x: Leaf, floats: str) -> Leaf:
        return x if self.floats == "float64" else with_floats(x, floats)


@Typed
def plus(function: Function, floats: str, a: Leaf, b: Leaf) -> Leaf:
    return added(a, b, function.result, floats)


@Typed
def zeros(function: Function, floats: str, _: Leaf, *extents: Integer) -> Array:
    return _blank(extents, function.arg_leaves[0], floats)


@Typed
def zero(function: Function, floats: str, _: Leaf, x: Array) -> Array:
    return _zero(x, function.result, floats)


@Typed
def onehot(function: Function, floats: str, like: Array, i: Integer, v: Leaf) -> Array:
    result = _zero(like, function.result, floats)
    row, t = at(i, result), row_type(function.result)
    if t != UNIT:
        result[i] = added(row, v, t, floats) if isinstance(t, Tensor) else v
    return result


def _changed(x: Array, t: Type, floats: str, path: Sequence[Integer], change: _Change) -> Leaf:
    """A copy of a tensor, with `change` applied to the part that some indices lead to."""
    if not path:
        return change(x, t)
    result, (i, *rest) = laid_out(x, t, floats).copy(), path
    row = _changed(at(i, result), row_type(t), floats, rest, change)
    if row_type(t) != UNIT and result.size:
        result[i] = row
    return result


@Typed
def update(function: Function, floats: str, x: Array, value: Leaf, *path: Integer) -> Leaf:
    def overwritten(old: Leaf, t: Type) -> Leaf:
        if isinstance(t, Tensor):
            _same_shape(old.shape, value.shape)
        return value

    return _changed(x, function.result, floats, path, overwritten)


@Typed
def replace(function: Function, floats: str, x: Array, value: Leaf, *path: Integer) -> Leaf:
    return _changed(x, function.result, floats, path, lambda _, t: laid_out(value, t, floats))


@Typed
def add_at(function: Function, floats: str, x: Array, term: Leaf, *path: Integer) -> Leaf:
    return _changed(x, function.result, floats, path, lambda old, t: added(old, term, t, floats))


def contract(n: Integer, m: Integer, *operands: Leaf) -> Array:
    (a, a_transposed, a_strong), (b, b_transposed, b_strong) = operands[:3], operands[3:]
    check_room((n, m))
    rows, columns = (a.T if a_transposed else a)[:n], (b.T if b_transposed else b)[:m]
    result = np.zeros((n, m), np.float64)  # whatever the dtype, as in `Total`
    for x, y in zip(rows.T[:, :, None], columns.T[:, None, :], strict=False):
        is_left_out = (a_strong & (x == 0)) | (b_strong & (y == 0))
        result[: len(rows), : len(columns)] += np.where(is_left_out, 0, x * y)
    return result.astype(a.dtype, copy=False)


@Typed
def gather(function: Function, floats: str, *rows: Leaf) -> Array:
    t = function.result
    assert isinstance(t, Tensor)
    return stacked(rows, t, rows[0].shape[: t.rank - 1] if t.rank > 1 else (), floats)


@Typed
def duplicate(function: Function, _: str, *leaves: Leaf) -> Leaf:
    copies = leaves * (len(function.result_leaves) // len(leaves))
    return copies[0] if len(copies) == 1 else copies


@Typed
def box(function: Function, _: str, *leaves: Leaf) -> Tape:
    return Tape(TAPE_KIND, ((function.arg_leaves, leaves),))


@Typed
def unbox(function: Function, floats: str, bog: Tape | None, *defaults: Leaf) -> Leaf:
    wanted, values = function.result_leaves, defaults
    if bog:
        for held, _ in bog.box:
            if held != wanted and list(map(flattened, held)) != list(map(flattened, wanted)):
                raise ExecutionError("this $Bog was saved by another function")
        columns = zip(*[leaves for _, leaves in bog.box], strict=True)
        values = tuple(
            laid_out(Total(t, floats, terms).value(), t, floats)
            for t, terms in zip(wanted, columns, strict=True)
        )
    return values[0] if len(values) == 1 else values
