"""Python values to leaves. Nothing that does not fit its type gets past this module."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from ksc.backends.leaves import Array, Leaf, Tape, dtype_of, objects
from ksc.lang.errors import ArgumentError
from ksc.lang.ir import Param
from ksc.lang.types import (
    BOG,
    BOOL,
    FLOAT,
    INTEGER,
    STRING,
    UNIT,
    Tensor,
    Tuple,
    Type,
    is_flat,
    leaves,
    scalar_of,
)

_KINDS: dict[Type, str] = {FLOAT: "f", INTEGER: "iu", BOOL: "b"}  # NumPy's, needing no coercion
_WIDEST: dict[Type, str] = {FLOAT: "float64", INTEGER: "int64", BOOL: "bool"}


class _Misfit(Exception):
    def __init__(self, cause: str) -> None:
        self.cause = cause
        self.path: list[int] = []  # innermost first


class Conversion:
    """Converts one call's arguments, and counts the coercions, by which overloads are ranked."""

    def __init__(self, floats: str, tapes: str, *, copy: bool) -> None:
        self.floats, self.tapes, self.copy = floats, tapes, copy
        self.coercions = 0
        self.tangent = False

    def argument(self, value: object, param: Param, *, tangent: bool) -> list[Leaf]:
        """In a tangent, None may stand for a tensor without Floats. Its leaves are then None."""
        self.tangent = tangent
        try:
            return self._leaves(value, param.type)
        except _Misfit as misfit:
            path = "".join(f"[{index}]" for index in reversed(misfit.path))
            part = f"{param.name}{path} " if path else "it "
            raise ArgumentError(
                f"parameter '{param.name}' has type {param.type}, but {part}{misfit.cause}"
            ) from None

    def _leaves(self, value: Any, t: Type) -> list[Leaf]:
        match t:
            case Tensor():
                return self._tensor(value, t)
            case Tuple(()) if value is None:
                return [None]
            case Tuple(members):
                items = _items(value, f"a tuple of {len(members)}")
                if len(items) != len(members):
                    raise _Misfit(f"has {len(items)} members, not {len(members)}")
                self.coercions += not isinstance(value, tuple)
                found = [self._part(items[i], member, [i]) for i, member in enumerate(members)]
                return [leaf for part in found for leaf in part] or [None]
        return [self._scalar(value, t)]

    def _part(self, value: object, t: Type, index: Sequence[int]) -> list[Leaf]:
        try:
            return self._leaves(value, t)
        except _Misfit as misfit:
            misfit.path += reversed(index)
            raise

    def _scalar(self, value: Any, t: Type) -> Leaf:
        if is_array(value) and (array := _as_array(value)).ndim == 0:
            value = array.astype(float).item() if _is_other_float(array) else array[()]
        if isinstance(value, np.bool_):
            value = bool(value)
        if t is FLOAT and isinstance(value, Real) and not isinstance(value, np.timedelta64):
            self.coercions += isinstance(value, Integral) + isinstance(value, bool)
            try:
                return float(value)
            except OverflowError:
                raise _Misfit("is too large for a Float") from None
        if t is INTEGER and isinstance(value, Integral) and not isinstance(value, np.timedelta64):
            if not -(2**63) <= int(value) < 2**63:
                raise _Misfit("does not fit in 64 bits")
            self.coercions += isinstance(value, bool)
            return int(value)
        if t is BOOL and isinstance(value, bool):
            return value
        if t is STRING and isinstance(value, str):
            try:
                return value.encode().decode()
            except UnicodeEncodeError:
                raise _Misfit("holds a surrogate, which is not text") from None
        if t is BOG and (value is None or isinstance(value, Tape)):
            if value and value.kind != self.tapes:
                raise _Misfit(f"was saved by other code ({value.kind}, not {self.tapes})")
            return value
        raise _Misfit(f"is {_describe(value)}, not {'an' if t is INTEGER else 'a'} {t}")

    def _tensor(self, value: Any, t: Tensor) -> list[Leaf]:
        scalars = [scalar_of(leaf) for leaf in leaves(t)]
        if value is None and self.tangent and all(scalar == UNIT for scalar in scalars):
            return [None] * len(scalars)
        if all(scalar in _KINDS for scalar in scalars):
            if is_array(value) and (array := _as_array(value)).dtype.kind != "O":
                if not array.dtype.names:
                    self.coercions += not is_flat(leaves(t)[0]) or len(scalars) > 1
                    return self._columns(array, t, 0, array.shape)
            elif t.element in _KINDS and (flat := self._numbers(value, t)) is not None:
                return [flat]
        return self._elements(value, t)

    def _numbers(self, value: object, t: Tensor) -> Array | None:
        """NumPy converts lists quickly. If it objects, `_elements` finds the place."""
        try:
            array = np.asarray(value)
            if array.ndim == t.rank and array.size and array.dtype.kind in "biuf":
                return self._flat(array, t.element)
        except (_Misfit, ValueError, TypeError, RuntimeError):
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
            raise _Misfit(f"is an array of rank {len(whole)}, with shape {whole}")
        return [self._flat(array, t)]

    def _flat(self, array: Array, scalar: Type) -> Array:
        dtype = dtype_of(scalar, self.floats)
        if array.dtype != dtype and array.size:
            if not np.can_cast(array.dtype, _WIDEST[scalar], "same_kind"):
                raise _Misfit(f"is an array of {array.dtype}")
            if scalar is INTEGER and array.dtype.kind == "u" and int(array.max()) >= 2**63:
                raise _Misfit("holds a number that does not fit in 64 bits")
        if array.dtype.kind not in _KINDS[scalar]:
            self.coercions += 1 + (array.dtype.kind == "b" and scalar is FLOAT)
        flags = array.flags
        if array.dtype == dtype and flags.c_contiguous and flags.aligned and not self.copy:
            return array
        return array.astype(dtype, order="C") if array.size else np.empty(array.shape, dtype)

    def _elements(self, value: Any, t: Tensor) -> list[Leaf]:
        level: list[Any] = [value]
        shape: list[int] = []
        for _ in range(t.rank):
            rows: list[Sequence[Any]] = []
            for item in level:
                try:
                    rows.append(_items(item, "a list or an array"))
                    if len(rows[-1]) != len(rows[0]):
                        raise _Misfit(f"has {len(rows[-1])} elements, not {len(rows[0])}")
                except _Misfit as misfit:
                    at = next(i for i, other in enumerate(level) if other is item)
                    misfit.path += reversed([int(i) for i in np.unravel_index(at, shape)])
                    raise
            shape.append(len(rows[0]) if rows else 0)
            level = [item for row in rows for item in row]
        self.coercions += not is_flat(leaves(t)[0]) or isinstance(value, tuple)
        indices = np.ndindex(*shape)
        found = [self._part(item, t.element, at) for item, at in zip(level, indices, strict=True)]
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


def is_array(value: object) -> bool:
    """Whether NumPy can take the value whole: an ndarray, or another library's."""
    return hasattr(type(value), "__array__")


def _is_other_float(array: Array) -> bool:
    """Such as bfloat16, which is no `numbers.Real`."""
    return array.dtype.kind == "V" and bool(np.can_cast(array.dtype, float))


def _as_array(value: Any) -> Array:
    if type(value) is not np.ndarray and hasattr(value, "mask") and np.ma.is_masked(value):
        raise _Misfit("has masked elements")
    try:
        return np.asarray(value)
    except Exception as error:  # the other library's own, such as for a tensor on a GPU
        raise _Misfit(f"cannot be read as an array: {error}") from None


def _items(value: Any, wanted: str) -> Sequence[Any]:
    if isinstance(value, list | tuple | range):
        return value
    if isinstance(value, np.void) and value.dtype.names is not None:
        return [value[name] for name in value.dtype.names]
    if is_array(value) and (array := _as_array(value)).ndim:
        return list(array)
    raise _Misfit(f"is {_describe(value)}, not {wanted}")


def _describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of rank {value.ndim}"
    if isinstance(value, np.generic):
        value = value.item()
    return "None" if value is None else f"the {type(value).__name__} {reprlib.repr(value)}"
