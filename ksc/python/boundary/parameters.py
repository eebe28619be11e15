"""The caller's numbers and arrays, as parameters of the program.

Note [Pins]
Staging sometimes needs a constant where it has a parameter, as for `x.sum(axis)`. That input is
then *pinned*: translation starts again with it as a constant, which a guard checks.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, auto
from typing import Any

import numpy as np

from ksc.lang.types import Tensor, Tuple, Type, leaves
from ksc.python.boundary.guards import Guards
from ksc.python.code import builder, integers, tensors
from ksc.python.code.terms import COMPLEX, WORD, Atom, Term, as_atom, terms_in
from ksc.python.hooks import Foreign, Memory
from ksc.python.values.arrays import Array, Order, stored
from ksc.python.values.cells import Shared, Value
from ksc.python.values.layouts import Grid, Number, Rows
from ksc.python.values.numbers import (
    PYTHON_DTYPES,
    Origin,
    Scalar,
    element_type,
    is_supported,
    note_range,
)
from ksc.python.values.packing import types_of

FLOATS = "floats"  # the constant that holds their dtype, once it is known. See Note [Precision]
_LONGEST_UNROLLED = 8  # items of a list of arrays, for which the length is part of its kind
_WIDEST = {"b": "?", "i": "q", "u": "q", "f": "d", "c": "D"}


class Role(Enum):
    ARGUMENT = auto()
    GLOBAL = auto()  # its ints and bools are constants, until they are seen to change
    DEFAULT = auto()  # and here its floats too


class Parameters:
    def __init__(self, guards: Guards, memory: Memory, pinned: set[str]) -> None:
        self.guards, self.memory, self.pinned = guards, memory, pinned
        self.are_arguments = False  # those that are being made
        self.sources: dict[Term, str] = {}  # the Python for each
        self.lists: set[str] = set()  # whose length is not known
        self._pinnable: dict[Term, str] = {}

    def number(self, value: Any, path: str, name: str, role: Role) -> Value:
        if self._is_constant(value, name, role):
            same = self.guards.constant(value)
            self.guards.require(f"{path} is {same} or repr({path}) == repr({same})")
            return value
        if type(value) in PYTHON_DTYPES:
            dtype, origin, source = PYTHON_DTYPES[type(value)], Origin.PYTHON, path
        else:
            dtype, origin = value.dtype, Origin.NUMPY
            source = f"{path}.astype('q').item()" if dtype.kind == "u" else f"{path}.item()"
        param = self._add(element_type(dtype), source, name)
        note_range(param, dtype)
        if dtype.kind in "biu":
            self._pinnable[param] = name
        if dtype.kind == "i" and dtype.itemsize == 8:
            most = integers.MODEST if abs(int(value)) <= integers.MODEST else WORD
            self.guards.require(f"{-most} <= {path} <= {min(most, WORD - 1)}")
            param.magnitude = most
        return Scalar(as_atom(param), dtype, origin)

    def _is_constant(self, value: Any, name: str, role: Role) -> bool:
        if type(value) is int and not -WORD <= value < WORD:
            return True
        if name in self.pinned and isinstance(value, int | np.integer | np.bool_):
            return True
        is_inexact = isinstance(value, float | complex | np.inexact)
        if role is Role.ARGUMENT or (role is Role.GLOBAL and is_inexact):
            return False
        if self.memory.constants.setdefault(name, repr(value)) != repr(value):
            self.memory.varying.add(name)
        return name not in self.memory.varying

    def array(self, value: Any, path: str, name: str) -> Array | Scalar:
        """Its kind is its dtype, its rank, whether it is contiguous, and which extents are 1."""
        dtype, rank, is_foreign = value.dtype, value.ndim, isinstance(value, Foreign)
        is_contiguous = is_foreign or value.flags.c_contiguous
        is_pinned = f"{name}.shape" in self.pinned
        self.guards.equal(f"{path}.dtype", dtype)
        self.guards.require(f"{path}.ndim == {rank} and {_shape_test(value, path, is_pinned)}")
        if not is_foreign:
            self.guards.require(f"{'' if is_contiguous else 'not '}{path}.flags.c_contiguous")
        t = tensors.tensor_type(rank, element_type(dtype))
        tensor = self._add(t, _converted(value, path), name)
        if is_foreign and not rank:  # which is the only kind of number that it has
            note_range(tensor, dtype)
            return Scalar(as_atom(tensor), dtype, Origin.NUMPY)
        shape = tuple(
            n if n == 1 or is_pinned else integers.size(tensor, k)
            for k, n in enumerate(value.shape)
        )
        self._pinnable.update((term, f"{name}.shape") for n in shape for term in terms_in(n))
        array = stored(as_atom(tensor), shape, dtype.newbyteorder("="))
        if is_contiguous:
            array.order = Order.CONTIGUOUS
        else:
            array.order = Order.UNKNOWN if rank > 1 else Order.ROW_MAJOR
        array.base.name = name
        return array

    def rows(self, items: list[Any], path: str, name: str) -> Rows | None:
        """A list whose length need not be known, if its items are all of one kind."""
        kinds = set(map(type, items))
        if name in self.pinned or len(kinds) != 1 or not (item := _common_layout(items)):
            return None
        self.guards.equal(f"set(map(type, {path}))", kinds)
        if isinstance(item, Grid):
            source = path
            self.guards.equal(f"{{x.dtype for x in {path}}}", {item.dtype})
            self.guards.equal(f"{{x.ndim for x in {path}}}", {len(item.extents)})
        else:
            source = f"asarray({path}, {self.guards.constant(item.dtype)})"
        if kinds == {int}:
            self.guards.require(f"max(map(abs, {path})) < {WORD}")
        column = self._add(Tensor(1, *types_of(item)), source, name)
        count = integers.size(column, 0)
        self._pinnable.update(dict.fromkeys(terms_in(count), name))
        self.lists.add(name)
        return Rows(count, item, (column,), Shared(None, name))

    def _add(self, t: Type, source: str, name: str) -> Term:
        """Complex numbers come as their real parts and their imaginary parts."""
        is_complex = len(leaves(t)) > 1
        given = Tuple(leaves(t)) if is_complex and t != COMPLEX else t
        param = builder.variable(given, name.removeprefix("__main__."))
        param.is_inert = not self.are_arguments
        self.sources[param] = f"({source}.real, {source}.imag)" if is_complex else source
        return param if given is t else builder.emit(f"$as {t}", t, param)

    def pins_for(self, atoms: Iterable[Atom]) -> set[str]:
        """The inputs on which these atoms depend, for each atom that depends on nothing else."""
        return {name for atom in atoms for name in self._inputs_under(atom) or ()}

    def _inputs_under(self, atom: Atom) -> set[str] | None:
        found, seen, pending = set(), set(), terms_in(atom)
        while pending:
            if (term := pending.pop()) in seen:
                continue
            seen.add(term)
            if term in self._pinnable:
                found.add(self._pinnable[term])
            elif term.original is not None:
                pending += terms_in(term.original)
            elif term.call:
                pending += [each for each in term.call.operands if isinstance(each, Term)]
            else:
                return None
        return found


def _shape_test(array: Any, path: str, is_pinned: bool) -> str:
    if is_pinned:
        return f"{path}.shape == {array.shape}"
    if 1 not in array.shape:
        return f"1 not in {path}.shape"
    return " and ".join(
        f"{path}.shape[{k}] {'==' if n == 1 else '!='} 1" for k, n in enumerate(array.shape)
    )


def _converted(array: Any, path: str) -> str:
    """The Python that gives it as the program takes it."""
    if isinstance(array, Foreign):
        return f"{path}.value"
    widest = _WIDEST[array.dtype.kind]
    if not (type(array) is np.ndarray and array.flags.c_contiguous and array.dtype == widest):
        dtype = FLOATS if array.dtype.kind == "f" else repr(widest)
        path = f"asarray({path}).astype({dtype}, 'C', copy=False)"
    return path if array.ndim else f"{path}.item()"


def _common_layout(items: list[Any]) -> Number | Grid | None:
    """Of items that have one class."""
    first, kind = items[0], type(items[0])
    if kind in (float, bool, np.float64) or (kind is int and max(map(abs, items)) < WORD):
        return Number(np.dtype(kind), Origin.NUMPY if kind is np.float64 else Origin.PYTHON)
    if kind is not np.ndarray or len(items) <= _LONGEST_UNROLLED:
        return None
    are_alike = len({(each.dtype, each.ndim) for each in items}) == 1
    if are_alike and first.ndim and first.dtype.kind in "bif" and is_supported(first.dtype):
        return Grid(first.dtype, (None,) * first.ndim, Order.UNKNOWN)
    return None
