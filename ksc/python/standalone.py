"""A Python function as a `.ks` function that needs no Python around it.

A translation's entry relies on its guards, and is passed the globals. Here it gets a caller that
has the Python function's name and parameters, holds the globals' present values as literals, and
asserts what the guards would have tested:

    (def loss Float ((w : Vec Float) (p : Tuple Float Integer))
      (loss.py w (get$1$2 p) (get$2$2 p) 9.81))
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ksc.calling.containers import members, with_members
from ksc.lang.errors import CompileError, Source, Span
from ksc.lang.types import BOOL, INTEGER, Tuple, Type, packed
from ksc.python.code import builder, integers, tensors
from ksc.python.code.faults import require
from ksc.python.code.printer import print_program
from ksc.python.code.terms import Atom, Definition, Invoke, Term, as_atom, as_int, type_of
from ksc.python.dispatch import adopt
from ksc.python.hooks import Memory, Step
from ksc.python.translation import Translation, translate
from ksc.python.values.arrays import Array
from ksc.python.values.cells import Region
from ksc.python.values.layouts import Fixed

MOST_NUMBERS = 500_000  # in the globals of one function, which makes half the longest source


@dataclass(frozen=True, slots=True)
class Parameter:
    """An argument, or a member of one, that holds some number. A container is a Tuple."""

    name: str
    example: Any
    type: Type
    parts: Mapping[object, Parameter] = field(default_factory=dict)  # by key

    def packed(self, value: Any) -> Any:
        """A Python value like the example, as the `.ks` function takes it."""
        if self.parts or not self.name:
            found = members(value) or {}
            return tuple(part.packed(found[key]) for key, part in self.parts.items())
        return (value.real, value.imag) if isinstance(self.type, Tuple) else value

    def unpacked(self, value: Any) -> Any:
        if self.parts or not self.name:
            given = zip(self.parts.items(), value, strict=True)
            found = {key: part.unpacked(item) for (key, part), item in given}
            return with_members(self.example, ((members(self.example) or {}) | found).values())
        if isinstance(self.type, Tuple):
            value = np.asarray(value[0]) + 1j * np.asarray(value[1])
        if not isinstance(self.example, np.ndarray):
            return type(self.example)(value)
        array = np.asarray(value).astype(self.example.dtype)
        return array.reshape(array.shape + (0,) * (self.example.ndim - array.ndim))


@dataclass(frozen=True, slots=True)
class Standalone:
    sources: tuple[Source, ...]
    name: str
    arguments: Parameter  # the tuple of them all
    translation: Translation
    pinned: frozenset[str]  # the inputs, and "NAME.shape", for whose one value it was made
    lost_writes: tuple[str, ...]  # the arrays that it writes to only in a copy


def standalone(
    function: object, steps: Sequence[Step], args: Sequence[object], name: str, pinned: set[str]
) -> Standalone:
    """It is pure. So if the function returns None, this one returns what that writes to."""
    memory = Memory(pinned=set(pinned))
    translated = partial(translate, function, steps, args, {}, memory, ending=f".{name}.py")
    translation = translated(writes=False)
    lost = translation.written
    if translation.result == Fixed(None, None):
        translation, lost = translated(writes=True), ()
    entered = translation.enter(function, args, {})
    assert entered
    with builder.building(builder.Builder(Region(0))) as program:
        program.span = translation.definition.span
        caller = _Caller(translation, memory.pinned)
        arguments = caller.arguments(args)
        source, title, _ = print_program(
            caller.definition(name, arguments, entered[0]), has_company=True, ending=""
        )
    sources = (*translation.sources, source)
    return Standalone(sources, title, arguments, translation, frozenset(memory.pinned), lost)


class _Caller:
    def __init__(self, translation: Translation, pinned: set[str]) -> None:
        self.translation, self.pinned = translation, pinned
        self.entry = translation.definition
        self.inputs = {param.name: param for param in reversed(self.entry.params)}
        self.given: dict[Term, Atom] = {}

    def arguments(self, args: Sequence[object]) -> Parameter:
        found = enumerate(map(self._parameter, self.translation.arguments, args))
        return _container("", tuple(args), {k: part for k, part in found if part})

    def _parameter(self, name: str, value: object) -> Parameter | None:
        if name in self.inputs:
            return Parameter(name, value, self.inputs[name].type)
        if name in self.pinned and isinstance(value, int | np.integer | np.bool_):
            return Parameter(name, value, BOOL if isinstance(value, bool | np.bool_) else INTEGER)
        inner = (members(value) or {}).items()
        parts = {key: part for key, x in inner if (part := self._parameter(f"{name}.{key}", x))}
        return _container(name, value, parts) if parts else None

    def definition(self, name: str, arguments: Parameter, values: Sequence[object]) -> Definition:
        params = tuple(builder.variable(p.type, p.name) for p in arguments.parts.values())
        for part, param in zip(arguments.parts.values(), params, strict=True):
            self._receive(part, param)
        pairs = list(zip(self.entry.params, values, strict=True))
        _require_few({p.name: _count(x) for p, x in pairs if p not in self.given}, self.entry.span)
        atoms = [self.given[p] if p in self.given else _literal(x) for p, x in pairs]
        call = Invoke(self.translation.entry, tuple(map(builder.operand, atoms)))
        [result] = builder.bind(call, [packed(self.entry.result)])
        body = builder.block(builder.current().scopes[0], [result])
        return Definition(name, self.entry.span, params, self.entry.result, body)

    def _receive(self, parameter: Parameter, term: Term) -> None:
        name, example, count = parameter.name, parameter.example, len(parameter.parts)
        for k, part in enumerate(parameter.parts.values(), 1):
            self._receive(part, builder.emit(f"get${k}${count}", part.type, term))
        if parameter.parts:
            return
        if name not in self.inputs:
            same = builder.emit("eq", BOOL, term, np.asarray(example).item())
            require(same, ValueError, f"this was compiled for {name} = {example}")
            return
        self.given[self.inputs[name]] = term
        if term.type is INTEGER and (most := self.inputs[name].magnitude) == integers.MODEST:
            for test in ("lte", term, most), ("gte", term, -most):
                within = builder.emit(test[0], BOOL, *test[1:])
                cause = f"this was compiled for {name} within ±2**31, not {{}}"
                require(within, OverflowError, cause, as_int(as_atom(term)))
        for axis, extent in enumerate(example.shape if isinstance(example, np.ndarray) else ()):
            if extent == 1 or f"{name}.shape" in self.pinned:
                size = integers.size(_first_tensor(term), axis)
                cause = f"this was compiled for {name}.shape[{axis}] = {extent}, not {{}}"
                require(integers.equal(size, extent), ValueError, cause, size)


def _container(name: str, example: object, parts: Mapping[object, Parameter]) -> Parameter:
    return Parameter(name, example, Tuple(tuple(part.type for part in parts.values())), parts)


def _first_tensor(term: Term) -> Term:
    """Of a complex array, its real parts."""
    t = term.type
    return builder.emit("get$1$2", t.members[0], term) if isinstance(t, Tuple) else term


def _count(value: Any) -> int:
    return sum(map(_count, value)) if isinstance(value, tuple | list) else int(np.size(value))


def _require_few(counts: Mapping[str, int], span: Span | None) -> None:
    if sum(counts.values()) > MOST_NUMBERS:
        name = max(counts, key=counts.__getitem__)
        raise CompileError(
            f"`{name}` has {counts[name]:,} numbers, and a program can hold only {MOST_NUMBERS:,}"
            " from outside its arguments\nPass it as an argument.",
            span,
        )


def _literal(value: Any) -> Atom:
    if isinstance(value, tuple):
        items = list(map(_literal, value))
        return builder.emit("tuple", Tuple(tuple(map(type_of, items))), *items)
    if isinstance(value, list):
        rows = [
            _literal(row.astype(row.dtype.kind + "8") if row.dtype != bool else row)
            for row in value
        ]
        return tensors.vector(rows)
    if isinstance(array := adopt(value), Array):
        return array.base.tensor()
    assert isinstance(value, bool | int | float)
    return value
