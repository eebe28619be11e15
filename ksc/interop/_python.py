"""A Python function as an array framework's. Each kind of call goes to its translation's entry."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ksc.api.function import Function
from ksc.api.python import PythonFunction
from ksc.calling.arrays import Mismatch
from ksc.calling.containers import map_leaves
from ksc.calling.operands import OwnDtype
from ksc.lang.errors import ArgumentError, ExecutionError
from ksc.python.boundary.outputs import record
from ksc.python.hooks import Foreign
from ksc.python.values.layouts import Boxed, Fixed, Grid, Group, Layout, Number, is_regular
from ksc.python.values.packing import types_of


@dataclass(frozen=True, slots=True)
class Framework:
    own_dtype: OwnDtype
    widest: Callable[[Any], Any]  # one of its arrays, with the widest floats that it has
    narrowed: Callable[[Any, Sequence[Any]], Any]  # a result, with the floats of these arguments
    operator: Callable[[Function], Callable[..., Any]]


class Bridge:
    def __init__(self, function: PythonFunction, framework: Framework) -> None:
        self.function, self.framework = function, framework
        self._operators: dict[Function, Callable[..., Any]] = {}

    def __call__(self, args: Sequence[object], named: Mapping[str, object]) -> Any:
        function, framework = self.function, self.framework
        arrays: list[Any] = []

        def foreign(value: Any) -> object:
            if (dtype := framework.own_dtype(value)) is None:
                return value
            arrays.append(value)
            dtype = framework.own_dtype(wide := framework.widest(value)) or dtype
            # The operator has one kind of Float, even where JAX allows only 32 bits.
            dtype = np.promote_types(dtype, float) if dtype.kind in "fc" else dtype
            return Foreign(wide, dtype, tuple(map(int, getattr(value, "shape", ()))))

        try:
            given, keywords = map_leaves(foreign, (tuple(args), dict(named)))
        except Mismatch as error:
            raise ArgumentError(f"{function.__name__}: an argument {error}") from None
        version, (leaves, _) = function.specialise(given, keywords, writes=False)
        entry, layout = version.entry, version.translation.result
        if not is_regular(layout):
            cause = (
                "the data decides the structure of its result: return arrays, not lists that grow"
            )
            raise ArgumentError(f"{function.__name__}: {cause}")
        if entry not in self._operators:
            self._operators[entry] = framework.operator(
                Function(function.__name__, entry._program, entry._overloads)
            )
        try:
            results = self._operators[entry](*leaves)
        except ExecutionError as error:
            function.raise_unless_mended(error, version, writes=False)
            return self(args, named)
        atoms = [results] if len(version.translation.definition.result) == 1 else results
        return map_leaves(lambda y: framework.narrowed(y, arrays), _value(layout, iter(atoms)))


def _value(layout: Layout, atoms: Iterator[Any]) -> Any:
    match layout:
        case Number(dtype) | Grid(dtype):
            atom = next(atoms)
            return atom[0] + 1j * atom[1] if dtype.kind == "c" else atom
        case Group(kind, members, keys):
            items = [_value(member, atoms) for member in members]
            if kind is dict:
                return dict(zip(keys, items, strict=True))
            return items if kind is list else tuple.__new__(kind, items)
        case Boxed(kind, content):
            inner = _value(content, atoms)
            return inner if kind in (list, dict) else record(kind, inner)
        case Fixed(value):
            return value
    for _ in types_of(layout):
        next(atoms)
    return None
