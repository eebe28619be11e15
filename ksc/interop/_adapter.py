"""The Python side of an operator: a Function's arguments to arrays, and arrays to its result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ksc.api.function import Function
from ksc.api.module import DTYPES
from ksc.driver.program import Program
from ksc.interop._operator import Extents, Operator
from ksc.lang.errors import ArgumentError
from ksc.lang.types import (
    BOOL,
    FLOAT,
    INTEGER,
    UNIT,
    Tensor,
    Tuple,
    Type,
    leaves,
    scalar_of,
)
from ksc.transforms.recipes import Leafwise

_KINDS: dict[Type, str] = {FLOAT: "fiub", INTEGER: "iub", BOOL: "b"}  # NumPy's


@dataclass(frozen=True, slots=True)
class Operand:
    """A number or an array, of any library, that has the rank of its leaf."""

    value: Any
    scalar: Type
    place: str


class Adapter:
    """A tensor of tuples is given and returned as a tuple of arrays."""

    def __init__(self, function: Function) -> None:
        self.function, self.name = function, function.__name__
        if len(function._overloads) > 1:
            names = " or ".join(f'"{each.recipe.function}"' for each in function._overloads)
            raise ArgumentError(f"{self.name} is overloaded: ask its module for {names}")
        [self.overload] = function._overloads
        params, result = self.overload.signature.params, self.overload.signature.result
        for param in params:
            if any(scalar_of(leaf) not in _KINDS for leaf in leaves(param.type)):
                raise self.refusal(f"parameter '{param.name}' has type {param.type}: no array does")
        returned = {scalar_of(leaf) for leaf in leaves(result)} - {UNIT}
        if not returned or not returned <= set(_KINDS):
            raise self.refusal(f"the result has type {result}: no array does")
        if not params:
            raise self.refusal("an operator needs a parameter")
        self.default_dtype = function._program.settings.dtype
        self._operators: dict[str, Operator] = {}

    def refusal(self, cause: str) -> ArgumentError:
        return ArgumentError(f"{self.name}: {cause}")

    def operator(self, dtype: str) -> Operator:
        """The function, with this for its Float."""
        if dtype not in self._operators:
            if dtype not in DTYPES:
                raise self.refusal(f"it computes in {' or '.join(DTYPES)}, not {dtype}")
            program = self.function._program
            if dtype != self.default_dtype:
                program = Program(program.sources, replace(program.settings, dtype=dtype))
            whole = Operator(program, self.overload.recipe, self.overload.signature)
            self._operators.setdefault(dtype, whole.applied(Leafwise()))
        return self._operators[dtype]

    def operands(self, args: Sequence[object], named: Mapping[str, object]) -> list[Operand]:
        try:
            bound = self.overload.bind(args, named)
        except ArgumentError as error:
            raise self.refusal(str(error)) from None
        pairs = zip(bound, self.overload.signature.params, strict=True)
        return [leaf for value, p in pairs for leaf in self._split(value, p.type, 0, p.name)]

    def _split(self, value: Any, t: Type, axes: int, place: str) -> list[Operand]:
        match t:
            case Tensor(rank, element):
                return self._split(value, element, axes + rank, place)
            case Tuple(members):
                if not isinstance(value, tuple | list) or len(value) != len(members):
                    raise self.refusal(f"{place} must be a tuple of {len(members)}")
                found = [
                    leaf
                    for i, member in enumerate(members)
                    for leaf in self._split(value[i], member, axes, f"{place}[{i}]")
                ]
                if any(_shape(o.value)[:axes] != _shape(found[0].value)[:axes] for o in found):
                    raise self.refusal(f"the arrays of {place} differ in size")
                return found
        wanted = f"{place} must be {f'an array of rank {axes}' if axes else 'a scalar'}"
        if not any(hasattr(value, name) for name in ("dtype", "__float__", "__index__")):
            raise self.refusal(f"{wanted}, not a {type(value).__name__}")
        if len(_shape(value)) != axes:
            raise self.refusal(f"{wanted}, but has shape {_shape(value)}")
        return [Operand(value, t, place)]

    def check_kind(self, operand: Operand, kind: str, dtype: object) -> None:
        if kind not in _KINDS[operand.scalar]:
            raise self.refusal(f"{operand.place} must hold {operand.scalar}s, not {dtype}")

    def result(self, arrays: Sequence[object]) -> Any:
        return _joined(self.overload.signature.result, iter(arrays))

    def describe(self, wrapper: Any) -> None:
        """Gives a wrapper the function's name, help and signature."""
        wrapper.__name__ = wrapper.__qualname__ = self.name
        wrapper.__doc__, wrapper.__signature__ = self.function.__doc__, self.function.__signature__


def _shape(value: Any) -> Extents:
    return tuple(getattr(value, "shape", ()))


def _joined(t: Type, arrays: Iterator[object]) -> Any:
    match scalar_of(t):
        case Tuple(members):
            return tuple([_joined(member, arrays) for member in members]) if members else None
    return next(arrays)
