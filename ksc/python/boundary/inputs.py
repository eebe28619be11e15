"""Stages what a function takes from outside: its arguments, and whatever it reaches from them.

Note [Guards]
The function is an argument too, and its globals, closure and defaults are reached from it. Each
value that staging reads gets a line of Python that fetches it again, and a *guard*: a test that it
is still of the same kind. Numbers and arrays become parameters of the program. So a translation
serves every call that passes its guards, and can never be stale. For `SCALE * x.sum()`:

    if not (type(f) is c0 and f.__code__ is c1): return None
    v1 = args[0]
    if not (type(v1) is ndarray and v1.dtype == c2 and v1.ndim == 1 and ...): return None
    v2 = f.__globals__[c3]
    if not (type(v2) is c4): return None
    return (v1, v2), ()

Note [Pins]
Staging sometimes needs a constant where it has a parameter, as for `x.sum(axis)`. That input is
then *pinned*: translation starts again with it as a constant, which a guard checks.
"""

from __future__ import annotations

import builtins
import dataclasses
import functools
import sys
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto
from importlib import import_module
from types import BuiltinFunctionType, EllipsisType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

import numpy as np

from ksc.lang.types import Tensor, Tuple, Type, leaves
from ksc.python import transforms
from ksc.python.code import builder, integers, tensors
from ksc.python.code.terms import COMPLEX, WORD, Atom, Term, as_atom, terms_in
from ksc.python.dispatch import SYNONYMS, Applied, call, has_rule
from ksc.python.hooks import Foreign, KsModule, Memory, Step, Wrapper, WrittenInKs
from ksc.python.values.arrays import Order, stored
from ksc.python.values.cells import Shared, Value
from ksc.python.values.layouts import Grid, Layout, Number, Rows
from ksc.python.values.numbers import (
    PYTHON_DTYPES,
    Origin,
    Scalar,
    element_type,
    is_supported,
    note_range,
)
from ksc.python.values.objects import Instance, Mutable, Range, StandIn, Unusable, qualified_name
from ksc.python.values.packing import types_of

_BY_IDENTITY = NoneType, EllipsisType, ModuleType, type, np.ufunc, Enum, WrittenInKs, KsModule
_BY_VALUE = str, bytes, np.dtype, frozenset, slice, np.finfo, np.iinfo, BuiltinFunctionType
_CACHED = type(functools.cache(len))
_ARRAYS = np.ndarray, np.memmap
_LONGEST_UNROLLED = 8  # items of a list of arrays, for which the length is part of its kind
_WIDEST = {"b": "?", "i": "q", "u": "q", "f": "d", "c": "D"}


class Role(Enum):
    ARGUMENT = auto()
    GLOBAL = auto()  # its ints and bools are constants, until they are seen to change
    DEFAULT = auto()  # and here its floats too


@dataclass(frozen=True, slots=True)
class Lent:
    """A mutable object of the caller's."""

    value: Value
    cell: Shared
    initial: Value
    path: str


class Inputs:
    def __init__(self, memory: Memory, pinned: set[str], twins: Iterable[int] = ()) -> None:
        """`twins` are the `id`s of written objects that are reached twice. Each has one cell."""
        self.twins = dict.fromkeys(twins, "")  # with the path of the first
        self.memory, self.pinned = memory, pinned
        self.takes_arguments = False
        self.lines: list[str] = []
        self.constants: dict[str, object] = {}
        self.params: list[Term] = []
        self.leaves: list[str] = []  # the Python for each parameter
        self.originals: dict[str, object] = {}  # by path, in this call
        self.lent: list[Lent] = []
        self.pinnable: dict[Term, str] = {}
        self.lists: set[str] = set()  # whose length is not known
        self._taken: dict[str, Value] = {}
        self._instances: dict[int, Instance] = {}
        self._names: dict[int, str] = {}

    def constant(self, value: object) -> str:
        """A name for it, so that the code holds none of the user's text."""
        name = self._names.setdefault(id(value), f"c{len(self._names)}")
        self.constants[name] = value
        return name

    def guard(self, test: str) -> None:
        self.lines.append(f"if not ({test}): return None")

    def take(self, value: object, source: str, name: str, role: Role = Role.ARGUMENT) -> Value:
        """`source` is the Python that fetches the value."""
        if source not in self._taken and id(value) in self.twins and self.twins[id(value)]:
            self.guard(f"{source} is {self.twins[id(value)]}")
            self._taken[source] = next(
                x.value for x in self.lent if x.path == self.twins[id(value)]
            )
        if source not in self._taken:
            path = f"v{len(self.lines)}"
            self.lines.append(f"{path} = {source}")
            self.originals[path] = value
            with builder.back_in(builder.current().scopes[0]):
                self._taken[source] = self._stage(value, path, name, role)
            if id(value) in self.twins:
                self.twins[id(value)] = path
        return self._taken[source]

    def take_function(self, function: FunctionType) -> Instance:
        """One that staging has come by without reading a name, even if it has a rule."""
        return self._instances.get(id(function)) or self._instance(
            function, self.constant(function), ""
        )

    def take_global(self, function: Instance, name: str) -> Value:
        """Gives NotImplemented if there is none."""
        assert isinstance(function.original, FunctionType)
        scope, key = function.original.__globals__, self.constant(sys.intern(name))
        if name in scope:
            title = f"{scope.get('__name__')}.{name}"
            return self.take(scope[name], f"{self.constant(scope)}[{key}]", title, Role.GLOBAL)
        if (test := f"{key} not in {self.constant(scope)}") not in self._taken:
            self._taken[test] = None
            self.guard(test)
        return getattr(builtins, name, NotImplemented)

    def _stage(self, value: Any, path: str, name: str, role: Role) -> Value:
        kind = type(value)
        if isinstance(value, Wrapper):
            self.guard(f"type({path}) is {self.constant(kind)}")
            self.guard(f"{path}._steps == {self.constant(value._steps)}")
            return transformed(
                self.take(value._function, f"{path}._function", name, role), value._steps
            )
        if id(value) in SYNONYMS:
            self.guard(f"{path} is {self.constant(value)}")
            return SYNONYMS[id(value)]
        if kind is set:
            self.guard(f"type({path}) is set and {path} == {self.constant(frozenset(value))}")
            return frozenset(value)
        if isinstance(value, _BY_VALUE):
            self.guard(
                f"type({path}) is {self.constant(kind)} and {path} == {self.constant(value)}"
            )
            return value
        if (
            isinstance(value, _BY_IDENTITY)
            or (callable(value) and has_rule(value))
            or _is_numpy_object(value)
        ):
            self.guard(f"{path} is {self.constant(value)}")
            return value
        self.guard(f"type({path}) is {self.constant(kind)}")
        if kind in PYTHON_DTYPES or (isinstance(value, np.generic) and is_supported(value.dtype)):
            return self._number(value, path, name, role)
        if (kind in _ARRAYS or kind is Foreign) and is_supported(value.dtype):
            return self._array(value, path, name)
        if kind is list and (item := self._common_item(value, path, name)):
            return self._lend(Mutable(list, self._rows(item, path, name)), path, name)

        def member(source: str, suffix: str, each: object) -> Value:
            return self.take(each, source, f"{name}{suffix}", role)

        if kind is list or (
            isinstance(value, tuple) and (kind is tuple or hasattr(kind, "_fields"))
        ):
            self.guard(f"len({path}) == {len(value)}")
            items = [member(f"{path}[{k}]", f".{k}", each) for k, each in enumerate(value)]
            return (
                self._lend(Mutable(list, items), path, name)
                if kind is list
                else tuple.__new__(kind, items)
            )
        if kind in (dict, OrderedDict):
            self.guard(f"tuple({path}) == {self.constant(tuple(value))}")
            fields = {
                key: member(f"{path}[{self.constant(key)}]", f".{key}", each)
                for key, each in value.items()
            }
            return self._lend(Mutable(dict, fields), path, name)
        if dataclasses.is_dataclass(kind) and is_plain_class(kind):
            keys = tuple(
                getattr(value, "__dict__", None) or (f.name for f in dataclasses.fields(kind))
            )
            if hasattr(value, "__dict__"):
                self.guard(f"tuple({path}.__dict__) == {self.constant(keys)}")
            fields = {
                key: member(
                    f"getattr({path}, {self.constant(key)})", f".{key}", getattr(value, key)
                )
                for key in keys
            }
            return self._lend(Mutable(kind, fields), path, name)
        if stand_in := _stand_in(value):
            self.guard(f"{path}.ndim == 2")
            source = f"{self.constant(stand_in.taken_apart)}({path})"
            parts = member(source, "", stand_in.taken_apart(value))
            assert isinstance(parts, tuple)
            return self._lend(
                Mutable(stand_in, dict(zip(stand_in.fields, parts, strict=True))), path, name
            )
        if kind is range:
            self.guard(f"{path} == {self.constant(value)}")
            return Range(value.start, len(value), value.step)
        if kind is MethodType:
            receiver = member(f"{path}.__self__", ".self", value.__self__)
            return Applied(member(f"{path}.__func__", "", value.__func__), (receiver,), {})
        if kind is functools.partial:
            args, named = (
                member(f"{path}.{part}", f".{part}", getattr(value, part))
                for part in ("args", "keywords")
            )
            assert isinstance(args, tuple) and isinstance(named, Mutable)
            keywords = {str(key): each for key, each in named.fields().items()}
            return Applied(member(f"{path}.func", "", value.func), args, keywords)
        if kind.__module__.startswith("numba.") and hasattr(value, "py_func"):
            return member(f"{path}.py_func", "", value.py_func)
        if kind.__module__.startswith("numba.") and kind.__name__ == "DUFunc":
            function = member(f"{path}._dispatcher.py_func", "", value._dispatcher.py_func)
            return Applied(import_module("ksc.python.library.numba").vectorized, (function,), {})
        if kind.__module__.startswith("numba.typed"):
            return Unusable("is one of Numba's typed containers", "Pass a list or a dict.")
        if isinstance(value, _CACHED):
            return member(f"{path}.__wrapped__", "", value.__wrapped__)
        if hasattr(kind, "__array__"):
            what = f"an array of {value.dtype}" if kind in _ARRAYS else f"a {qualified_name(kind)}"
            self.guard(
                f"{path}.dtype == {self.constant(value.dtype)}" if kind in _ARRAYS else "True"
            )
            return Unusable(f"is {what}", "Pass a NumPy array of numbers: see np.asarray.")
        return self._instance(value, path, name)

    def _instance(self, value: object, path: str, name: str) -> Instance:
        """An object that is met twice is one value, or a recursive closure would never end."""
        if known := self._instances.get(id(value)):
            self.guard(f"{path} is {known.path}")
            return known
        if isinstance(value, FunctionType):
            self.guard(f"{path}.__code__ is {self.constant(value.__code__)}")
            self.guard(f"{path}.__globals__ is {self.constant(value.__globals__)}")
            name = value.__qualname__
        self._instances[id(value)] = Instance(value, path, name)
        return self._instances[id(value)]

    def _lend(self, box: Mutable, path: str, name: str) -> Mutable:
        box.name = name
        self.lent.append(Lent(box, box, box.value, path))
        return box

    def _param(self, t: Type, leaf: str, name: str) -> Term:
        """Complex numbers come as their real parts and their imaginary parts."""
        is_complex = len(leaves(t)) > 1 and t != COMPLEX
        param = builder.variable(
            Tuple(leaves(t)) if is_complex else t, name.removeprefix("__main__.")
        )
        param.is_inert = not self.takes_arguments
        self.params.append(param)
        self.leaves.append(f"({leaf}.real, {leaf}.imag)" if len(leaves(t)) > 1 else leaf)
        return builder.emit(f"$as {t}", t, param) if is_complex else param

    def _is_constant(self, value: Any, name: str, role: Role) -> bool:
        if type(value) is int and not -WORD <= value < WORD:
            return True
        if name in self.pinned and isinstance(value, int | np.integer | np.bool_):
            return True
        if role is Role.ARGUMENT or (
            role is Role.GLOBAL and isinstance(value, float | complex | np.inexact)
        ):
            return False
        if self.memory.constants.setdefault(name, repr(value)) != repr(value):
            self.memory.varying.add(name)
        return name not in self.memory.varying

    def _number(self, value: Any, path: str, name: str, role: Role) -> Value:
        if self._is_constant(value, name, role):
            same = self.constant(value)
            self.guard(f"{path} is {same} or repr({path}) == repr({same})")
            return value
        is_python = type(value) in PYTHON_DTYPES
        dtype = PYTHON_DTYPES[type(value)] if is_python else value.dtype
        leaf = (
            path
            if is_python
            else f"{path}.astype({_WIDEST[dtype.kind]!r}).item()"
            if dtype.kind == "u"
            else f"{path}.item()"
        )
        param = self._param(element_type(dtype), leaf, name)
        note_range(param, dtype)
        if dtype.kind in "biu":
            self.pinnable[param] = name
        if dtype.kind == "i" and dtype.itemsize == 8:
            most = integers.MODEST if abs(int(value)) <= integers.MODEST else WORD
            self.guard(f"{-most} <= {path} <= {min(most, WORD - 1)}")
            param.magnitude = most
        return Scalar(as_atom(param), dtype, Origin.PYTHON if is_python else Origin.NUMPY)

    def _array(self, value: Any, path: str, name: str) -> Value:
        dtype, rank, is_foreign = value.dtype, value.ndim, isinstance(value, Foreign)
        is_contiguous = is_foreign or value.flags.c_contiguous
        tests = [f"{path}.dtype == {self.constant(dtype)}", f"{path}.ndim == {rank}"]
        if not is_foreign:
            tests.append(f"{'' if is_contiguous else 'not '}{path}.flags.c_contiguous")
        is_pinned = f"{name}.shape" in self.pinned
        if is_pinned:
            tests.append(f"{path}.shape == {value.shape}")
        elif 1 in value.shape:
            tests += [
                f"{path}.shape[{k}] {'==' if n == 1 else '!='} 1" for k, n in enumerate(value.shape)
            ]
        else:
            tests.append(f"1 not in {path}.shape")
        self.guard(" and ".join(tests))
        widest = "floats" if dtype.kind == "f" else repr(_WIDEST[dtype.kind])
        is_ready = is_contiguous and dtype == _WIDEST[dtype.kind] and type(value) is np.ndarray
        leaf = path if is_ready else f"asarray({path}).astype({widest}, 'C', copy=False)"
        leaf = f"{path}.value" if is_foreign else leaf if rank else f"{leaf}.item()"
        tensor = self._param(tensors.tensor_type(rank, element_type(dtype)), leaf, name)
        if is_foreign and not rank:  # which is the only kind of number that it has
            note_range(tensor, dtype)
            return Scalar(as_atom(tensor), dtype, Origin.NUMPY)
        shape = [
            n if n == 1 or is_pinned else integers.size(tensor, k)
            for k, n in enumerate(value.shape)
        ]
        self.pinnable.update((term, f"{name}.shape") for n in shape for term in terms_in(n))
        array = stored(as_atom(tensor), tuple(shape), dtype.newbyteorder("="))
        array.order = (
            Order.CONTIGUOUS if is_contiguous else Order.UNKNOWN if rank > 1 else Order.ROW_MAJOR
        )
        array.base.name = name
        self.lent.append(Lent(array, array.base, array.base.value, path))
        return array

    def _common_item(self, items: list[Any], path: str, name: str) -> Layout | None:
        """The layout of the items, if the list's length need not be known."""
        if name in self.pinned or len(kinds := set(map(type, items))) != 1:
            return None
        [kind], first = kinds, items[0]
        same_type = f"set(map(type, {path})) == {self.constant(kinds)}"
        if kind in (float, bool, np.float64) or (kind is int and max(map(abs, items)) < WORD):
            self.guard(same_type + f" and max(map(abs, {path})) < {WORD}" * (kind is int))
            return Number(np.dtype(kind), Origin.NUMPY if kind is np.float64 else Origin.PYTHON)
        if kind is not np.ndarray or len(items) <= _LONGEST_UNROLLED:
            return None
        sorts = {(each.dtype, each.ndim) for each in items}
        if (
            len(sorts) > 1
            or not first.ndim
            or first.dtype.kind not in "bif"
            or not is_supported(first.dtype)
        ):
            return None
        self.guard(
            f"{same_type} and {{(x.dtype, x.ndim) for x in {path}}} == {self.constant(sorts)}"
        )
        return Grid(first.dtype, (None,) * first.ndim, Order.UNKNOWN)

    def _rows(self, item: Layout, path: str, name: str) -> Rows:
        assert isinstance(item, Number | Grid)
        leaf = path if isinstance(item, Grid) else f"asarray({path}, {self.constant(item.dtype)})"
        column = self._param(Tensor(1, *types_of(item)), leaf, name)
        count = integers.size(column, 0)
        self.pinnable.update(dict.fromkeys(terms_in(count), name))
        self.lists.add(name)
        return Rows(count, item, (column,), Shared(None, name))

    def pins_for(self, atoms: Iterable[Atom]) -> set[str]:
        """The inputs on which these atoms depend, for each atom that depends on nothing else."""
        return {name for atom in atoms for name in self._inputs_under(atom) or ()}

    def _inputs_under(self, atom: Atom) -> set[str] | None:
        found, seen, pending = set(), set(), terms_in(atom)
        while pending:
            if (term := pending.pop()) in seen:
                continue
            seen.add(term)
            if term in self.pinnable:
                found.add(self.pinnable[term])
            elif term.original is not None:
                pending += terms_in(term.original)
            elif term.call:
                pending += [each for each in term.call.operands if isinstance(each, Term)]
            else:
                return None
        return found

    def are_identical(self, first: str, second: str) -> bool:
        answer = self.originals[first] is self.originals[second]
        self.guard(f"({first} is {second}) is {answer}")
        return answer

    def path_of(self, value: Value) -> str | None:
        """The name that the guards have for one of the caller's objects."""
        if isinstance(value, Instance):
            return value.path
        return next((each.path for each in self.lent if each.value is value), None)


def is_plain_class(kind: type) -> bool:
    """Whether its instances are made, and their fields stored and read, in the usual way."""
    hooks = [getattr(kind, name) for name in ("__new__", "__getattribute__", "__setattr__")]
    codes = [getattr(hook, "__code__", None) for hook in (*hooks, type(kind).__call__)]
    declared = [each for base in kind.__mro__ for each in vars(base).values()]
    has_descriptors = any(
        hasattr(getattr(type(each), "__set__", None), "__code__") for each in declared
    )
    return not has_descriptors and all(code.co_filename.startswith("<") for code in codes if code)


def _stand_in(value: Any) -> type[StandIn] | None:
    has_rule(type(value))  # which loads what the library knows of that class's package
    found = StandIn.of.get(type(value))
    return found if found and value.ndim == 2 else None


def _is_numpy_object(value: object) -> bool:
    """Such as one of its functions, or `np.mgrid`."""
    module = value.__module__ if isinstance(value, FunctionType) else type(value).__module__
    return str(module).split(".")[0] == "numpy" and not isinstance(value, np.ndarray | np.generic)


def transformed(function: Value, steps: Iterable[Step]) -> Value:
    for name, options in steps:
        function = call(transforms.named(name), function, **dict(options))
    return function


_current: ContextVar[Inputs] = ContextVar("inputs")
current = _current.get


@contextmanager
def taking(inputs: Inputs) -> Iterator[None]:
    token = _current.set(inputs)
    try:
        yield
    finally:
        _current.reset(token)
