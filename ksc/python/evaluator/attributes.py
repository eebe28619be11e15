"""Attributes of each type of staged value, and the identity of objects."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
from dataclasses import dataclass
from enum import Enum
from types import FunctionType, MemberDescriptorType, ModuleType

import numpy as np

from ksc.python.boundary import inputs
from ksc.python.boundary.parameters import Role
from ksc.python.code.faults import fail, is_caught, refuse
from ksc.python.code.logic import negation
from ksc.python.code.terms import as_bool
from ksc.python.dispatch import Applied, adopt, attribute, call, has_rule, intrinsic, method_of
from ksc.python.hooks import Wrapper
from ksc.python.operations import shapes
from ksc.python.operations.builtins import type_of, unless_absent
from ksc.python.operations.parts import set_part
from ksc.python.values.arrays import Array
from ksc.python.values.cells import Shared, Staged, Value
from ksc.python.values.numbers import (
    BOOLEAN,
    PYTHON_TYPES,
    Origin,
    Scalar,
    is_number,
    python_bool,
    python_int,
)
from ksc.python.values.objects import (
    DICTS,
    Instance,
    Mutable,
    Range,
    description,
    is_instance,
    present,
)

# Nobody changes what these packages hold, so it needs no guards.
_STABLE = frozenset(
    {
        "numpy",
        "scipy",
        "math",
        "cmath",
        "operator",
        "functools",
        "itertools",
        "numba",
        "ksc",
        "builtins",
    }
)
_ABSENT = object()
_PROPERTIES = property, functools.cached_property  # noqa: TID251


def get_attribute(value: Value, name: str) -> Value:
    found = attribute(value := present(value), name)
    if found is NotImplemented:
        _fail_if_absent(value, name)
        refuse(
            f"{description(value)} has no attribute `{name}` that ksc can see",
            "Read it outside, and pass it in.",
        )
    return found


def _fail_if_absent(owner: Value, name: str) -> None:
    """For a `try` that asks what an object is like. With none, a refusal comes sooner."""
    kind = type_of(owner)
    is_closed = not kind.__dictoffset__ and _is_built_in(kind)
    if isinstance(owner, Scalar) and owner.origin is Origin.EITHER:
        is_closed = not hasattr(Scalar(owner.atom, owner.dtype, Origin.PYTHON).python_type, name)
    if is_closed and not hasattr(kind, name) and is_caught(AttributeError):
        fail(AttributeError, f"{kind.__name__!r} object has no attribute {name!r}")


def _is_built_in(kind: type) -> bool:
    return kind.__module__ in ("builtins", "numpy") and not hasattr(kind, "__getattr__")


@attribute.register(object)
def _(value: object, name: str) -> Value:
    """Of what is known at compile time."""
    if isinstance(value, Staged):
        return NotImplemented
    descriptor = getattr(type(value), name, None)
    if (
        isinstance(value, np.generic)
        and has_rule(getattr(np.ndarray, name, None))
        and callable(descriptor)
    ):
        return method_of(np.ndarray, value, name)
    if not isinstance(value, type | ModuleType | np.dtype) and has_rule(descriptor):
        return method_of(type(value), value, name)
    found = getattr(value, name, NotImplemented)
    home = (
        value.__name__
        if isinstance(value, ModuleType)
        else value.__module__
        if isinstance(value, type | Enum)
        else "builtins"
    )
    may_change = isinstance(found, np.ndarray | list | dict) and not isinstance(value, ModuleType)
    if home.partition(".")[0] in _STABLE and not may_change:
        return adopt(found)
    if _is_global(value, name) and (cell := inputs.current().global_cell(vars(value), name)):
        return cell.read()
    return _fetched(
        found,
        inputs.current().guards.constant(value),
        name,
        f"{getattr(value, '__name__', '')}.{name}",
        Role.GLOBAL,
    )


def _is_global(owner: Value, name: str) -> bool:
    return (
        isinstance(owner, ModuleType)
        and owner.__name__.partition(".")[0] not in _STABLE
        and name in vars(owner)
        and not hasattr(type(owner), name)
    )


def _fetched(found: object, owner: str, name: str, title: str, role: Role) -> Value:
    taker = inputs.current()
    key = taker.guards.constant(sys.intern(name))
    if found is NotImplemented:
        taker.guards.require(f"not hasattr({owner}, {key})")
        return NotImplemented
    return taker.take(found, f"getattr({owner}, {key})", title, role)


@attribute.register(Array)
@attribute.register(Scalar)
def _(value: Array | Scalar, name: str) -> Value:
    if isinstance(value, Scalar) and not hasattr(value.python_type, name):
        return NotImplemented
    is_numpy = hasattr(np.ndarray, name)
    return method_of(
        np.ndarray if is_numpy or isinstance(value, Array) else PYTHON_TYPES[value.dtype.kind],
        value,
        name,
    )


@attribute.register
def _(value: slice, name: str) -> Value:
    return getattr(value, name) if name in ("start", "stop", "step") else NotImplemented


@attribute.register
def _(value: Range, name: str) -> Value:
    return python_int(getattr(value, name)) if name in ("start", "step") else NotImplemented


@attribute.register(tuple)
def _(value: tuple[Value, ...], name: str) -> Value:
    kind = type(value)
    fields: tuple[str, ...] = getattr(kind, "_fields", ())
    if name in fields:
        return value[fields.index(name)]
    if fields and name in ("_replace", "_asdict"):
        return Applied(_replace if name == "_replace" else _as_dict, (value,), {})
    is_inherited = getattr(kind, name, None) is getattr(tuple, name, _ABSENT)
    return method_of(tuple, value, name) if is_inherited else _of_class(value, kind, name)


@intrinsic(dataclasses.replace, takes_none=True)
def _replace(record: Value, /, **changes: Value) -> Value:
    if isinstance(record, tuple):
        return call(
            type(record), **{str(k): v for k, v in _as_dict(record).fields().items()} | changes
        )
    if not (isinstance(record, Mutable) and dataclasses.is_dataclass(record.kind)):
        fail(TypeError, f"{description(record)} is no dataclass")
    given = {f.name: record.fields()[f.name] for f in dataclasses.fields(record.kind) if f.init}
    return call(record.kind, **{**given, **changes})


@intrinsic()
def _as_dict(record: tuple[Value, ...]) -> Mutable:
    return Mutable(dict, dict(zip(getattr(record, "_fields"), record, strict=True)))  # noqa: B009


@attribute.register
def _(value: Mutable, name: str) -> Value:
    if not is_instance(value):
        return method_of(dict if value.kind in DICTS else value.kind, value, name)
    is_property = isinstance(inspect.getattr_static(value.kind, name, None), property)
    return (
        value.fields()[name]
        if name in value.fields() and not is_property
        else _of_class(value, value.kind, name)
    )


@attribute.register
def _(value: Instance, name: str) -> Value:
    original = value.original
    of_class = inspect.getattr_static(value.kind, name, _ABSENT)
    is_stored = name in getattr(original, "__dict__", ()) and not isinstance(of_class, property)
    if is_stored or not _is_code(of_class):
        found = getattr(original, name, NotImplemented)
        return _fetched(found, value.path, name, f"{value.name}.{name}", Role.ARGUMENT)
    if hasattr(original, "__dict__") and not isinstance(of_class, property):
        guards = inputs.current().guards
        guards.require(f"{guards.constant(sys.intern(name))} not in {value.path}.__dict__")
    return _of_class(value, value.kind, name)


def _is_code(declared: object) -> bool:
    """Whether an attribute of a class is a method or a property, which is compiled and not read."""
    return isinstance(declared, (FunctionType, Wrapper, *_PROPERTIES)) or hasattr(
        declared, "py_func"
    )


def _of_class(value: Value, kind: type, name: str) -> Value:
    """An attribute that an instance has from its class."""
    declared = inspect.getattr_static(kind, name, _ABSENT)
    if name == "__class__":
        return kind
    if isinstance(declared, _PROPERTIES):
        getter = "fget" if isinstance(declared, property) else "func"
        taker = inputs.current()
        owner, key = map(taker.guards.constant, (kind, sys.intern(name)))
        source = f"getattr({owner}, {key}).{getter}"
        function = taker.take(getattr(declared, getter), source, name)
        if not hasattr(kind, "__getattr__"):
            found = call(function, value)
        elif (found := unless_absent(lambda: call(function, value))) is NotImplemented:
            return call(attribute(type_of(value), "__getattr__"), value, name)
        if getter == "func" and isinstance(value, Mutable):
            _set_field(value, name, found)
        return found
    if _is_code(declared):
        return Applied(attribute(kind, name), (value,), {})
    is_computed = hasattr(declared, "__get__") and not isinstance(
        declared, staticmethod | classmethod
    )
    fallback = inspect.getattr_static(kind, "__getattr__", None) if declared is _ABSENT else None
    if isinstance(fallback, FunctionType):
        attribute(kind, name)  # which guards against the class gaining it
        return call(attribute(kind, "__getattr__"), value, name)
    if is_computed or fallback:
        refuse(
            f"ksc cannot work out the attribute `{name}` of {description(value)}",
            "Use a field or a property.",
        )
    if declared is _ABSENT:
        return NotImplemented
    return attribute(kind, name)


def set_attribute(owner: Value, name: str, value: Value) -> None:
    if isinstance(owner, Array) and name == "shape" and not inputs.current().path_of(owner):
        shapes.set_shape(owner, value)
        return
    if isinstance(owner, Array) and name in ("real", "imag") and owner.dtype.kind == "c":
        set_part(owner, int(name == "imag"), value)
        return
    if isinstance(owner, Mutable) and is_instance(owner):
        is_plain = not hasattr(owner.kind.__setattr__, "__code__")
        declared = inspect.getattr_static(owner.kind, name, None)
        if isinstance(declared, property) and declared.fset:
            call(declared.fset, owner, value)
            return
        if is_plain and (
            isinstance(declared, MemberDescriptorType) or not hasattr(declared, "__set__")
        ):
            _set_field(owner, name, value)
            return
    if type(owner) is ModuleType and _is_global(owner, name):
        inputs.current().assign_global(vars(owner), name, value)
        return
    _fail_if_absent(owner, name)
    refuse(
        f"ksc cannot set the attribute `{name}` of {description(owner)}",
        "Return the value, or keep it in an array or a dataclass.",
    )


def is_identical(a: Value, b: Value) -> Value:
    """a is b"""
    if not isinstance(a, Staged):
        a, b = b, a
    if a is b and not isinstance(a, Scalar):
        return True
    if isinstance(a, Scalar) and isinstance(b, bool) and a.origin is not Origin.EITHER:
        is_bool = a.origin is Origin.PYTHON and a.dtype == BOOLEAN
        return is_bool and python_bool(as_bool(a.atom) if b else negation(as_bool(a.atom)))
    cells = [x.base if isinstance(x, Array) else x for x in (a, b)]
    is_linked = isinstance(cells[0], Shared) and cells[1] in cells[0].links
    if is_linked or (isinstance(a, Scalar) and is_number(b)):
        refuse(
            "only the data decides whether these are one object", "Compare values, or keep a flag."
        )
    taker = inputs.current()
    if (first := taker.path_of(a)) and (second := taker.path_of(b)):
        return taker.guards.are_identical(first, second)
    return False


@dataclass(eq=False, slots=True)
class _Super(Staged):
    after: Value
    instance: Value


intrinsic(super)(_Super)


@attribute.register
def _(proxy: _Super, name: str) -> Value:
    bases = type_of(proxy.instance).__mro__
    base = next((k for k in bases[bases.index(proxy.after) + 1 :] if name in vars(k)), None)
    if base is object:
        return Applied(getattr(object, name), (proxy.instance,), {})
    return _of_class(proxy.instance, base, name) if base else NotImplemented


@intrinsic(object.__setattr__, takes_none=True)
def _set_field(owner: Value, name: Value, value: Value) -> None:
    if not (isinstance(owner, Mutable) and is_instance(owner)):
        refuse(f"ksc cannot set an attribute of {description(owner)}", "Keep it in a dataclass.")
    owner.set({**owner.fields(), name: value})


intrinsic(object.__init__)(lambda instance: None)
