"""Values as C and the array frameworks hold them: a tensor of tuples is a tuple of columns.

    (Vec (Tuple Float (Vec Integer)))   ~   (Tuple (Vec Float) (Tensor 2 Integer))

Every array is rectangular, and a result has None where there is no data.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ksc.backends.leaves import Leaf
from ksc.calling.arguments import Conversion
from ksc.calling.arrays import Mismatch, describe
from ksc.lang.types import Tuple, Type, depth, flattened, is_flat, scalar_of, with_scalar


class ColumnConversion(Conversion):
    def _leaves(self, value: Any, t: Type) -> list[Leaf]:
        match scalar_of(t):
            case Tuple(members) if members:
                if not isinstance(value, tuple | list):
                    raise Mismatch(f"is {describe(value)}, not a tuple of {len(members)}")
                columns = super()._leaves(value, Tuple(tuple(with_scalar(t, m) for m in members)))
                shapes = [column.shape[: depth(t)] for column in columns if depth(t)]
                if any(shape != shapes[0] for shape in shapes):
                    raise Mismatch("has arrays that differ in size")
                return columns
        return [self._leaf(value, t if is_flat(t) else flattened(t))]

    def _leaf(self, value: Any, t: Type) -> Leaf:
        [leaf] = super()._leaves(value, t)
        return leaf


def from_columns(t: Type, columns: Iterator[object]) -> Any:
    """The value of type `t`, given each of its leaves that has data."""
    match scalar_of(t):
        case Tuple(members):
            return tuple([from_columns(member, columns) for member in members]) or None
    return next(columns)
