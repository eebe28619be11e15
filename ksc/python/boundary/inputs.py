"""Stages what a function takes from outside: its arguments, and whatever it reaches from them.

Each value is guarded as it is taken. See Note [Guards].
"""

from __future__ import annotations

import builtins
import dataclasses
import functools
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum
from importlib import import_module
from types import BuiltinFunctionType, EllipsisType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any, Protocol

import numpy as np

from ksc.python import transforms
from ksc.python.boundary.guards import Guards
from ksc.python.boundary.parameters import Parameters, Role
from ksc.python.code import builder
from ksc.python.code.faults import refuse
from ksc.python.dispatch import SYNONYMS, Applied, Named, call, has_rule
from ksc.python.hooks import (
    Foreign,
    KsModule,
    Memory,
    Step,
    ThreadLocalNeeded,
    ThreadLocals,
    Wrapper,
    WrittenInKs,
)
from ksc.python.operations.containers import Lookup
from ksc.python.transforms.outline import Derived
from ksc.python.values.arrays import Array
from ksc.python.values.cells import Global, Shared, Value
from ksc.python.values.numbers import PYTHON_DTYPES, is_supported
from ksc.python.values.objects import (
    DICTS,
    Instance,
    Missing,
    Mutable,
    Range,
    StandIn,
    Unusable,
    new_set,
    qualified_name,
)

_BY_IDENTITY = NoneType, EllipsisType, ModuleType, type, np.ufunc, Enum, WrittenInKs, KsModule
_BY_VALUE = str, bytes, np.dtype, frozenset, slice, np.finfo, np.iinfo, BuiltinFunctionType
_CACHED = type(functools.cache(len))
_QUIETENED = np.errstate()(lambda: None).__code__  # of a function with that decorator
_ARRAYS = np.ndarray, np.memmap


@dataclass(frozen=True, slots=True)
class Lent:
    """A mutable object of the caller's."""

    value: Value
    cell: Shared
    initial: Value
    path: str


class _Member(Protocol):
    """Takes a part of a value, whose name is the value's with `suffix`."""

    def __call__(self, part: object, source: str, suffix: str = "") -> Value: ...


class Inputs:
    def __init__(
        self,
        memory: Memory,
        pinned: set[str],
        twins: Iterable[int],
        thread_locals: ThreadLocals | None,
    ) -> None:
        """`twins` are the `id`s of written objects that are reached twice. Each has one cell."""
        self.guards = Guards()
        self.parameters = Parameters(self.guards, memory, pinned)
        self.lent: list[Lent] = []
        self.globals: dict[str, Global] = {}  # by the Python that fetches each
        self._twins = dict.fromkeys(twins, "")  # with the path of the first
        self._thread_locals = thread_locals
        self._taken: dict[str, Value] = {}
        self._instances: dict[int, Instance] = {}

    def take(self, value: object, source: str, name: str, role: Role = Role.ARGUMENT) -> Value:
        """`source` is the Python that fetches the value."""
        if source in self._taken:
            return self._taken[source]
        if first := self._twins.get(id(value)):
            self.guards.require(f"{source} is {first}")
            staged = next(each.value for each in self.lent if each.path == first)
        else:
            path = self.guards.fetch(value, source)
            with builder.back_in(builder.current().scopes[0]):
                staged = self._stage(value, path, name, role)
            if id(value) in self._twins:
                self._twins[id(value)] = path
        self._taken[source] = staged
        return staged

    def take_function(self, function: FunctionType) -> Instance:
        """One that staging has come by without reading a name, even if it has a rule."""
        known = self._instances.get(id(function))
        return known or self._instance(function, self.guards.constant(function), "")

    def take_global(self, function: Instance, name: str) -> Value:
        """Gives NotImplemented if there is none."""
        assert isinstance(function.original, FunctionType)
        cell = self.global_cell(function.original.__globals__, name)
        return cell.read() if cell else getattr(builtins, name, NotImplemented)

    def global_cell(self, home: dict[str, Any], name: str) -> Global | None:
        scope, key = self.guards.constant(home), self.guards.constant(sys.intern(name))
        if name not in home:
            self.guards.require(f"{key} not in {scope}")
            return None
        if (source := f"{scope}[{key}]") not in self.globals:
            value = self.take(home[name], source, f"{home.get('__name__')}.{name}", Role.GLOBAL)
            self.globals[source] = Global(value, name, home)
        return self.globals[source]

    def assign_global(self, home: dict[str, Any], name: str, value: Value) -> None:
        if isinstance(value, Missing):
            refuse(f"ksc cannot delete the global `{name}`", "Set it to None.")
        if not (cell := self.global_cell(home, name)):
            refuse(f"ksc cannot create the global `{name}`", "Give it a value before the call.")
        cell.assign(value)

    def path_of(self, value: Value) -> str | None:
        """If it is one of the caller's objects."""
        if isinstance(value, Instance):
            return value.path
        return next((each.path for each in self.lent if each.value is value), None)

    def _stage(self, value: Any, path: str, name: str, role: Role) -> Value:
        guards, kind = self.guards, type(value)

        def member(part: object, source: str, suffix: str = "") -> Value:
            return self.take(part, source, name + suffix, role)

        if id(value) in SYNONYMS or _is_known_by_identity(value):
            guards.identical(path, value)
            return SYNONYMS.get(id(value), value)
        if value is sys.modules:
            guards.identical(path, value)
            return Lookup(lambda key: self._module(path, key))
        guards.identical(f"type({path})", kind)
        if kind is range or isinstance(value, _BY_VALUE):
            guards.equal(path, value)
            return Range(value.start, len(value), value.step) if kind is range else value
        if kind in PYTHON_DTYPES or (isinstance(value, np.generic) and is_supported(value.dtype)):
            return self.parameters.number(value, path, name, role)
        if (kind in _ARRAYS or kind is Foreign) and is_supported(value.dtype):
            array = self.parameters.array(value, path, name)
            if isinstance(array, Array):
                self.lent.append(Lent(array, array.base, array.base.value, path))
            return array
        if kind is tuple or (isinstance(value, tuple) and hasattr(kind, "_fields")):
            return tuple.__new__(kind, self._items(value, path, member))
        if _stand_in(kind) and value.ndim != 2:
            self.guards.require(f"{path}.ndim != 2")
            return Unusable("is a sparse array that is no matrix", "Reshape it to two axes.")
        if box := self._mutable(value, path, name, member):
            box.name = name
            self.lent.append(Lent(box, box, box.value, path))
            return box
        if (function := self._wrapped(value, path, member)) is not None:
            return function
        return self._unusable(value, path) or self._instance(value, path, name)

    def _module(self, modules: str, name: Value) -> Value:
        """Only the entries that are asked for are guarded, since every import adds one."""
        source = f"{modules}.get({self.guards.constant(name)})"
        return self.take(sys.modules.get(str(name)), source, str(name))

    def _items(self, items: Any, path: str, member: _Member) -> list[Value]:
        self.guards.require(f"len({path}) == {len(items)}")
        return [member(each, f"{path}[{k}]", f".{k}") for k, each in enumerate(items)]

    def _mutable(self, value: Any, path: str, name: str, member: _Member) -> Mutable | None:
        """A list, a dict, a set, a dataclass or a sparse matrix."""
        guards, kind = self.guards, type(value)
        if kind is list:
            rows = self.parameters.rows(value, path, name)
            return Mutable(list, rows or self._items(value, path, member))
        if kind is set:
            guards.equal(path, frozenset(value))
            if not all(type(each) is str for each in value):  # 1 equals 1.0
                guards.equal(f"sorted(map(repr, {path}))", sorted(map(repr, value)))
            return new_set(value)
        if stand_in := _stand_in(kind):
            guards.require(f"{path}.ndim == 2")
            source = f"{guards.constant(stand_in.taken_apart)}({path})"
            staged = member(stand_in.taken_apart(value), source)
            assert isinstance(staged, tuple)
            return Mutable(stand_in, dict(zip(stand_in.fields, staged, strict=True)))
        if kind in DICTS:
            guards.equal(f"tuple({path})", tuple(value))
            if not all(type(key) is str for key in value):  # 1 equals 1.0
                guards.equal(f"repr(tuple({path}))", repr(tuple(value)))
            parts, source = value, "{}[{}]"
        elif dataclasses.is_dataclass(kind) and is_plain_class(kind):
            if hasattr(value, "__dict__"):
                guards.equal(f"tuple({path}.__dict__)", keys := tuple(vars(value)))
            else:
                keys = tuple(field.name for field in dataclasses.fields(kind))
            parts, source = {key: getattr(value, key) for key in keys}, "getattr({}, {})"
        else:
            return None
        fields = {
            key: member(part, source.format(path, guards.constant(key)), f".{key}")
            for key, part in parts.items()
        }
        return Mutable(kind, fields)

    def _wrapped(self, value: Any, path: str, member: _Member) -> Value | None:
        """Something callable that stands for another function."""
        kind = type(value)
        is_numba = kind.__module__.startswith("numba.")
        if isinstance(value, Wrapper):
            self.guards.equal(f"{path}._steps", value._steps)
            return transformed(member(value._function, f"{path}._function"), value._steps)
        if kind is MethodType:
            receiver = member(value.__self__, f"{path}.__self__", ".self")
            return Applied(member(value.__func__, f"{path}.__func__"), (receiver,), {})
        if kind is functools.partial:
            args = member(value.args, f"{path}.args", ".args")
            named = member(value.keywords, f"{path}.keywords", ".keywords")
            assert isinstance(args, tuple) and isinstance(named, Mutable)
            keywords = {str(key): each for key, each in named.fields().items()}
            return Applied(member(value.func, f"{path}.func"), args, keywords)
        if kind is FunctionType and value.__code__ is _QUIETENED:
            self.guards.identical(f"{path}.__code__", _QUIETENED)
            return member(value.__wrapped__, f"{path}.__wrapped__")
        if kind is _CACHED:
            return _cached(member(value.__wrapped__, f"{path}.__wrapped__"))
        if is_numba and hasattr(value, "py_func"):
            return member(value.py_func, f"{path}.py_func")
        if is_numba and kind.__name__ == "DUFunc":
            function = member(value._dispatcher.py_func, f"{path}._dispatcher.py_func")
            self.guards.identical(path, value)
            signatures = tuple(tuple(each.split("->")) for each in value.types if value._frozen)
            vectorized = import_module("ksc.python.library.numba").vectorized
            return Applied(vectorized, (function, signatures), {})
        return None

    def _unusable(self, value: Any, path: str) -> Unusable | None:
        kind, advice = type(value), "Pass a NumPy array of numbers: see np.asarray."
        if kind.__module__.startswith("numba.typed"):
            return Unusable("is one of Numba's typed containers", "Pass a list or a dict.")
        if isinstance(value, threading.local) and self._thread_locals is None:
            return Unusable("belongs to a thread, and no call says which", "Pass its values in.")
        if kind in _ARRAYS:
            self.guards.equal(f"{path}.dtype", value.dtype)
            return Unusable(f"is an array of {value.dtype}", advice)
        if hasattr(kind, "__array__"):
            return Unusable(f"is a {qualified_name(kind)}", advice)
        return None

    def _instance(self, value: object, path: str, name: str) -> Instance:
        """An object that is met twice is one value, or a recursive closure would never end."""
        if known := self._instances.get(id(value)):
            self.guards.require(f"{path} is {known.path}")
            return known
        if isinstance(value, threading.local) and self._thread_locals is not None:
            if (fields := self._thread_locals.get(id(value))) is None:
                raise ThreadLocalNeeded(value)
            vars(value).update(fields)
        if isinstance(value, FunctionType):
            self.guards.identical(f"{path}.__code__", value.__code__)
            self.guards.identical(f"{path}.__globals__", value.__globals__)
            name = value.__qualname__
        self._instances[id(value)] = Instance(value, path, name)
        return self._instances[id(value)]


def _is_known_by_identity(value: object) -> bool:
    if isinstance(value, (Wrapper, *_BY_VALUE, np.ndarray, np.generic)):
        return False
    module = value.__module__ if isinstance(value, FunctionType) else type(value).__module__
    is_numpy = str(module).split(".")[0] == "numpy"  # one of its functions, or such as `np.mgrid`
    return is_numpy or isinstance(value, _BY_IDENTITY) or (callable(value) and has_rule(value))


def _cached(function: Value) -> Value:
    """It runs at every call, which is the same as long as nothing writes to what it gives."""

    def keep(part: Value) -> None:
        if isinstance(cell := part.base if isinstance(part, Array) else part, Shared):
            cell.is_cached = True
        content = part.value if isinstance(part, Mutable) else part
        if isinstance(content, tuple | list | dict):
            for member in content.values() if isinstance(content, dict) else content:
                keep(member)

    def run(args: Sequence[Value], named: Named) -> Value:
        before = builder.current().assignments
        keep(result := call(function, *args, **named))
        if builder.current().assignments > before:
            refuse("this cached function assigns to a global", "Return the value instead.")
        return result

    return Derived(function, run)


def _stand_in(kind: type) -> type[StandIn] | None:
    has_rule(kind)  # which loads what the library knows of that class's package
    return StandIn.of.get(kind)


def is_plain_class(kind: type) -> bool:
    """Whether its instances are made, and their fields stored and read, in the usual way."""
    hooks = [getattr(kind, name) for name in ("__new__", "__getattribute__", "__setattr__")]
    codes = [getattr(hook, "__code__", None) for hook in (*hooks, type(kind).__call__)]
    declared = [each for base in kind.__mro__ for each in vars(base).values()]
    has_descriptors = any(
        hasattr(getattr(type(each), "__set__", None), "__code__") for each in declared
    )
    return not has_descriptors and all(code.co_filename.startswith("<") for code in codes if code)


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
