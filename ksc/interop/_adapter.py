"""The Python side of an operator: a Function's arguments to arrays, and arrays to its result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ksc.api.function import Function
from ksc.api.module import DTYPES
from ksc.calling.columns import from_columns
from ksc.calling.operands import Operand, OperandConversion, OwnDtype, places
from ksc.driver.program import Program
from ksc.interop._operator import Operator
from ksc.lang.errors import ArgumentError
from ksc.lang.types import BOOL, FLOAT, INTEGER, UNIT, leaves, scalar_of
from ksc.transforms.recipes import Leafwise

_NUMBERS = {FLOAT, INTEGER, BOOL}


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
            if any(scalar_of(leaf) not in _NUMBERS for leaf in leaves(param.type)):
                raise self.refusal(f"parameter '{param.name}' has type {param.type}: no array does")
        returned = {scalar_of(leaf) for leaf in leaves(result)} - {UNIT}
        if not returned or not returned <= _NUMBERS:
            raise self.refusal(f"the result has type {result}: no array does")
        if not params:
            raise self.refusal("an operator needs a parameter")
        self.default_dtype = function._program.settings.dtype
        self.places = [place for param in params for place in places(param.name, param.type)]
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

    def operands(
        self, args: Sequence[object], named: Mapping[str, object], own_dtype: OwnDtype
    ) -> list[Operand]:
        conversion = OperandConversion(own_dtype)
        try:
            pairs = zip(
                self.overload.bind(args, named), self.overload.signature.params, strict=True
            )
            return [x for value, p in pairs for x in conversion.argument(value, p.name, p.type)]
        except ArgumentError as error:
            raise self.refusal(str(error)) from None

    def result(self, arrays: Sequence[object]) -> Any:
        return from_columns(self.overload.signature.result, iter(arrays))


def describe(wrapper: Any, function: Function) -> None:
    """Gives a wrapper the function's name, help and signature."""
    wrapper.__name__ = wrapper.__qualname__ = function.__name__
    wrapper.__doc__, wrapper.__signature__ = function.__doc__, function.__signature__
