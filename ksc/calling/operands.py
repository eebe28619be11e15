"""Arguments for an array framework, whose own arrays may be traced, and so are only checked."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ksc.calling.arrays import (
    Mismatch,
    as_array,
    cast,
    describe,
    is_array,
    require_cast,
    wrong_rank,
)
from ksc.calling.columns import ColumnConversion
from ksc.lang.types import FLOAT, Tuple, Type, depth, scalar_of

# NumPy's dtype for one of the framework's own values, or else None. It may raise Mismatch.
OwnDtype: TypeAlias = Callable[[Any], "np.dtype[Any] | None"]


@dataclass(frozen=True, slots=True)
class Operand:
    """One of the framework's own values, or else a number or an ndarray."""

    value: Any
    is_float: bool  # it was given as one, so it has a say in what a Float is

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(getattr(self.value, "shape", ()))


class OperandConversion(ColumnConversion):
    """Gives an `Operand` for each leaf. Floats keep their width, for the framework to promote."""

    def __init__(self, own_dtype: OwnDtype) -> None:
        super().__init__("float64")
        self.own_dtype = own_dtype

    def _leaf(self, value: Any, t: Type) -> Operand:
        scalar, dtype = scalar_of(t), self.own_dtype(value)
        if dtype is not None:
            require_cast(dtype, scalar)
        elif is_array(value):
            array = as_array(value)
            dtype = array.dtype
            keeps_width = _is_float(dtype) and dtype.itemsize < 8
            value = cast(array, scalar, dtype.name if keeps_width else "float64")
        elif depth(t):  # a list could hide traced values
            raise Mismatch(f"is {describe(value)}, not an array")
        else:
            return Operand(self._scalar(value, t), isinstance(value, float))
        operand = Operand(value, scalar is FLOAT and _is_float(dtype))
        if len(operand.shape) != depth(t):
            raise wrong_rank(operand.shape)
        return operand


def _is_float(dtype: np.dtype[Any]) -> bool:
    """Its kind would not tell, for bfloat16."""
    return np.can_cast(dtype, float, "same_kind") and not np.can_cast(dtype, int, "same_kind")


def places(name: str, t: Type) -> Iterator[str]:
    """How a message names each operand of a parameter."""
    match scalar_of(t):
        case Tuple(members):
            for i, member in enumerate(members):
                yield from places(f"{name}[{i}]", member)
        case _:
            yield name
