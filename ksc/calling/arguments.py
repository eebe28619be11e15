"""Python values to leaves. Nothing that does not fit its type gets past this module.

Note [One conversion]
Every route into compiled code decides here what a value means, and words its refusals alike:

    Conversion                 the API, the command line and Dask
      ColumnConversion         a tensor of tuples is a tuple of arrays
        OperandConversion      PyTorch and JAX, whose own arrays are checked but not read
        CConversion            an exported module, which holds a copy of this code (see `bundle`)

`caller` skips the conversion, but only for values that it would leave as they are.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral, Real
from operator import attrgetter
from typing import Any

import numpy as np

from ksc.backends.leaves import Array, Leaf, Tape, dtype_of, joined, objects
from ksc.calling.arrays import (
    Mismatch,
    as_array,
    cast,
    describe,
    is_array,
    list_as_array,
    unless_sparse,
    wrong_rank,
)
from ksc.lang.errors import ArgumentError
from ksc.lang.types import (
    BOG,
    BOOL,
    FLOAT,
    INTEGER,
    STRING,
    UNIT,
    Scalar,
    Tensor,
    Tuple,
    Type,
    is_flat,
    leaves,
    scalar_of,
)

_KINDS: dict[Type, str] = {FLOAT: "f", INTEGER: "iu", BOOL: "b"}  # NumPy's, needing no coercion
_DTYPE, _RANK, _SHAPE = map(attrgetter, ("dtype", "ndim", "shape"))


class Conversion:
    """Converts one call's arguments, and counts the coercions, by which overloads are ranked."""

    def __init__(self, floats: str, tapes: str = "", *, copy: bool = False) -> None:
        self.floats, self.tapes, self.copy = floats, tapes, copy
        self.coercions = 0
        self.tangent = False

    def argument(self, value: object, name: str, t: Type, *, tangent: bool = False) -> list[Leaf]:
        """In a tangent, None is zero. It stays None for a tensor, whose shape is the primal's."""
        self.tangent = tangent
        try:
            return self._leaves(value, t)
        except Mismatch as mismatch:
            path = "".join(f"[{index}]" for index in reversed(mismatch.path))
            part = f"{name}{path} " if path else "it "
            raise ArgumentError(
                f"parameter '{name}' has type {t}, but {part}{mismatch.cause}"
            ) from None

    def _leaves(self, value: Any, t: Type) -> list[Leaf]:
        if value is None and self.tangent:
            return [0.0 if leaf is FLOAT else None for leaf in leaves(t)]
        match t:
            case Tensor() if _is_plain_array(value, t):
                return [self._flat(value, t.element)]
            case Tensor() if (rows := self._plain_rows(value, t)) is not None:
                self.coercions += 1
                return [rows]
            case Tensor():
                return self._tensor(value, t)
            case Tuple(()) if value is None:
                return [None]
            case Tuple(members):
                items = _items(unless_sparse(value, t), f"a tuple of {len(members)}")
                if len(items) != len(members):
                    raise Mismatch(f"has {len(items)} members, not {len(members)}")
                self.coercions += not isinstance(value, tuple)
                found = [self._part(items[i], member, [i]) for i, member in enumerate(members)]
                return [leaf for part in found for leaf in part] or [None]
        return [self._scalar(value, t)]

    def _part(self, value: object, t: Type, index: Sequence[int]) -> list[Leaf]:
        try:
            return self._leaves(value, t)
        except Mismatch as mismatch:
            mismatch.path += reversed(index)
            raise

    def _scalar(self, value: Any, t: Type) -> Leaf:
        if is_array(value) and (array := as_array(value)).ndim == 0:
            value = array.astype(float).item() if _is_other_float(array) else array[()]
        if isinstance(value, np.bool_):
            value = bool(value)
        if t is FLOAT and isinstance(value, Real) and not isinstance(value, np.timedelta64):
            self.coercions += isinstance(value, Integral) + isinstance(value, bool)
            try:
                return float(value)
            except OverflowError:
                raise Mismatch("is too large for a Float") from None
        if t is INTEGER and isinstance(value, Integral) and not isinstance(value, np.timedelta64):
            if not -(2**63) <= int(value) < 2**63:
                raise Mismatch("does not fit in 64 bits")
            self.coercions += isinstance(value, bool)
            return int(value)
        if t is BOOL and isinstance(value, bool):
            return value
        if t is STRING and isinstance(value, str):
            try:
                return value.encode().decode()
            except UnicodeEncodeError:
                raise Mismatch("holds a surrogate, which is not text") from None
        if t is BOG and (value is None or isinstance(value, Tape)):
            if value and value.kind != self.tapes:
                raise Mismatch(f"was saved by other code ({value.kind}, not {self.tapes})")
            return value
        raise Mismatch(f"is {describe(value)}, not {'an' if t is INTEGER else 'a'} {t}")

    def _tensor(self, value: Any, t: Tensor) -> list[Leaf]:
        scalars = [scalar_of(leaf) for leaf in leaves(t)]
        if all(scalar in _KINDS for scalar in scalars):
            if is_array(value) and (array := as_array(value)).dtype.kind != "O":
                if not array.dtype.names:
                    self.coercions += not is_flat(leaves(t)[0]) or len(scalars) > 1
                    return self._columns(array, t, 0, array.shape)
            elif t.element in _KINDS and (flat := self._numbers(value, t)) is not None:
                return [flat]
        return self._elements(value, t)

    def _plain_rows(self, value: Any, t: Tensor) -> Array | None:
        """A list of arrays that need no conversion, with no step of Python for each.

        If they have one shape they become one array, which gets the faster code.
        """
        row = t.element
        if not (type(value) is list and len(value) > 1 and t.rank == 1 and isinstance(row, Tensor)):
            return None
        if row.element not in (FLOAT, INTEGER) or set(map(type, value)) != {np.ndarray}:
            return None
        kinds = set(map(_DTYPE, value)), set(map(_RANK, value))
        if kinds != ({dtype_of(row.element, self.floats)}, {row.rank}):
            return None
        shape = value[0].shape
        if 0 not in shape and all(map(shape.__eq__, map(_SHAPE, value))):
            return joined(value, value[0].dtype).reshape(-1, *shape)
        return objects(value, [len(value)])

    def _numbers(self, value: object, t: Tensor) -> Array | None:
        """NumPy converts lists quickly. If it objects, `_elements` finds the place."""
        try:
            array = list_as_array(value, t.rank)
            if array.ndim == t.rank and array.size and array.dtype.kind in "biuf":
                return self._flat(array, t.element)
        except (Mismatch, ValueError, TypeError, OverflowError, RuntimeError):
            pass
        return None

    def _columns(self, array: Array, t: Type, axes: int, whole: tuple[int, ...]) -> list[Leaf]:
        """The leaves of a `t` in each element of the first `axes` axes. A tuple takes an axis."""
        match t:
            case Tensor(rank, element):
                return self._columns(array, element, axes + rank, whole)
            case Tuple(members) if array.shape[axes : axes + 1] == (len(members),):
                parts = zip(np.moveaxis(array, axes, 0), members, strict=True)
                return [leaf for part, m in parts for leaf in self._columns(part, m, axes, whole)]
        if isinstance(t, Tuple) or array.ndim != axes:
            raise wrong_rank(whole)
        return [self._flat(array, t)]

    def _flat(self, array: Array, scalar: Type) -> Array:
        if array.dtype.kind not in _KINDS[scalar]:
            self.coercions += 1 + (array.dtype.kind == "b" and scalar is FLOAT)
        return cast(array, scalar, self.floats, copy=self.copy)

    def _elements(self, value: Any, t: Tensor) -> list[Leaf]:
        level: list[Any] = [value]
        shape: list[int] = []
        for _ in range(t.rank):
            rows: list[Sequence[Any]] = []
            for item in level:
                try:
                    rows.append(_items(item, "a list or an array"))
                    if len(rows[-1]) != len(rows[0]):
                        raise Mismatch(f"has {len(rows[-1])} elements, not {len(rows[0])}")
                except Mismatch as mismatch:
                    at = next(i for i, other in enumerate(level) if other is item)
                    mismatch.path += reversed([int(i) for i in np.unravel_index(at, shape)])
                    raise
            shape.append(len(rows[0]) if rows else 0)
            level = [item for row in rows for item in row]
        self.coercions += not is_flat(leaves(t)[0]) or isinstance(value, tuple)
        indices, tangent = np.ndindex(*shape), self.tangent
        self.tangent &= t.element is not FLOAT  # among numbers, None is more likely a missing one
        found = [self._part(item, t.element, at) for item, at in zip(level, indices, strict=True)]
        self.tangent = tangent
        return [
            self._column([element[k] for element in found], leaf, shape)
            for k, leaf in enumerate(leaves(t.element))
        ]

    def _column(self, items: list[Leaf], t: Type, shape: list[int]) -> Array:
        if t == UNIT:
            return np.empty(shape, dtype_of(t, self.floats))
        if t in _KINDS:
            return np.fromiter(items, dtype_of(t, self.floats), math.prod(shape)).reshape(shape)
        return objects(items, shape)


def _is_plain_array(value: object, t: Tensor) -> bool:
    """The usual case, which is worth telling quickly."""
    is_numeric = type(value) is np.ndarray and value.ndim == t.rank and value.dtype.kind in "biuf"
    return is_numeric and isinstance(t.element, Scalar) and t.element in _KINDS


def _is_other_float(array: Array) -> bool:
    """Such as bfloat16, which is no `numbers.Real`."""
    return array.dtype.kind == "V" and bool(np.can_cast(array.dtype, float))


def _items(value: Any, wanted: str) -> Sequence[Any]:
    if isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray | memoryview):
        return value
    if isinstance(value, np.void) and value.dtype.names is not None:
        return [value[name] for name in value.dtype.names]
    if is_array(value) and (array := as_array(value)).ndim:
        return list(array)
    raise Mismatch(f"is {describe(value)}, not {wanted}")
