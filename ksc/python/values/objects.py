"""The other staged values: containers, and what a variable may hold after paths have met."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from types import ModuleType
from typing import ClassVar, NoReturn

from ksc.python.code.faults import Unsupported, fail, refuse, require
from ksc.python.code.logic import decided, negation
from ksc.python.code.terms import Atom, Bool, Int, as_int
from ksc.python.values.arrays import Array
from ksc.python.values.cells import Cell, Region, Shared, Staged, Value, region
from ksc.python.values.numbers import INT64, Scalar, convert, python_int, scalar

ONE_TYPE = "Give it one type on every path; for an array, one dtype and one rank."
UNWATCHED = object()
DICTS = dict, OrderedDict


class Mutable(Shared):
    """A list, a dict, a set, or an instance with fields.

    Its content is a Python list or dict of values, which is replaced and never changed. A list
    whose length the data decides holds `Rows`.
    """

    __slots__ = ("kind", "last", "written_in")

    def __init__(self, kind: type, content: Value) -> None:
        super().__init__(content)
        self.kind = kind
        self.last = Cell(UNWATCHED, "the last item")  # see Note [Growing lists]
        self.written_in: Region | None = None  # most recently

    def set(self, value: Value) -> None:
        super().set(value)
        self.written_in = region()
        if self.last.value is not UNWATCHED:
            self.last.write(Missing.UNBOUND)

    @property
    def description(self) -> str:
        return an(self.kind.__name__)

    def fields(self) -> dict[Value, Value]:
        content = self.get()
        assert isinstance(content, dict)
        return content


def new_set(members: Iterable[Value]) -> Mutable:
    return Mutable(set, dict.fromkeys(sorted(members, key=repr)))


def set_members(value: Value) -> frozenset[Value] | None:
    """If it is a set, frozen or not."""
    if isinstance(value, Mutable) and value.kind is set:
        return frozenset(value.fields())
    return value if isinstance(value, frozenset) else None


class StandIn:
    """The kind of a `Mutable` that stands for an object of a library, such as a sparse matrix.

    A derivative of one is of the same kind, and has the same integers.
    """

    of: ClassVar[dict[type, type[StandIn]]] = {}  # by their originals
    original: ClassVar[type]
    fields: ClassVar[tuple[str, ...]]
    taken_apart: ClassVar[Callable[[object], tuple[object, ...]]]  # into those fields
    restored: ClassVar[Callable[[dict[str, object]], object]]


class Instance(Staged):
    """An object of the caller's, such as a function. Its attributes are read as they are needed.

    `path` names it in the code that checks each call. See Note [Guards].
    """

    __slots__ = ("name", "original", "path")

    def __init__(self, original: object, path: str, name: str) -> None:
        self.original, self.path, self.name, self.depth = original, path, name, 0

    @property
    def kind(self) -> type:
        return type(self.original)

    @property
    def description(self) -> str:
        return an(self.kind.__name__)


def is_instance(value: Value) -> bool:
    """Whether the value's class is the user's."""
    if isinstance(value, Mutable):
        return value.kind not in (list, set, *DICTS)
    return isinstance(value, Instance) or (isinstance(value, tuple) and type(value) is not tuple)


@dataclass(eq=False, slots=True)
class Range(Staged):
    start: Int
    count: Int
    step: Int

    @property
    def description(self) -> str:
        return "a range"

    @property
    def unknowns(self) -> tuple[Atom, ...]:
        return self.start, self.count, self.step


class Missing(Enum):
    """Why a variable has no value."""

    UNBOUND = "has no value yet"
    RETYPED = "would have another type, since a loop that sets it was empty"
    DEAD = "is read by a function that outlives its loop or branch"


@dataclass(eq=False, slots=True)
class OneOf(Staged):
    """Values of different sorts, such as None and a number. Exactly one's condition holds."""

    cases: tuple[tuple[Bool, Value], ...]

    @property
    def description(self) -> str:
        return " or ".join(description(value) for _, value in self.cases)

    @property
    def unknowns(self) -> tuple[Atom, ...]:
        return tuple(condition for condition, _ in self.cases)

    def without(self, value: Value) -> Value:
        """For where it is known not to be this one."""
        rest = tuple(case for case in self.cases if case[1] is not value)
        return rest[0][1] if len(rest) == 1 else OneOf(rest)


def narrowed(value: Value) -> Value:
    """Without the cases that the tests on the way here have ruled out."""
    for condition, case in value.cases if isinstance(value, OneOf) else ():
        if (holds := decided(condition)) is True:
            return case
        if holds is False and isinstance(value, OneOf):
            value = value.without(case)
    return value


@dataclass(eq=False, slots=True)
class Unusable(Staged):
    """What ksc cannot stage. That is no fault until it is used."""

    cause: str
    advice: str
    needs: tuple[Atom, ...] = ()

    def refuse(self, name: str) -> NoReturn:
        refuse(f"{name} {self.cause}", self.advice, self.needs)


def bound(value: Value, name: str) -> Value:
    """What a read of a variable gives."""
    for missing in Missing if isinstance(value, OneOf) else ():
        value = _required(value, missing, _error(missing), f"{name} {missing.value}")
    if value is Missing.DEAD:
        refuse(f"{name} {Missing.DEAD.value}", "Pass the value to that function as an argument.")
    if isinstance(value, Missing):
        fail(_error(value), f"{name} {value.value}")
    if isinstance(value, Unusable):
        value.refuse(name)
    return value


def _error(missing: Missing) -> type[Exception]:
    return UnboundLocalError if missing is Missing.UNBOUND else Unsupported


def _required(value: Value, absent: Value, kind: type[Exception], message: str) -> Value:
    if isinstance(value := narrowed(value), OneOf):
        for condition, case in value.cases:
            if case is absent:
                require(negation(condition), kind, message)
                return value.without(case)
    return value


def present(value: Value) -> Value:
    """The value, for a use that would fail on None, and that takes only one sort of value."""
    if not isinstance(value, OneOf | Unusable):
        return value
    value = _required(bound(value, "this value"), None, TypeError, "this value is None")
    if isinstance(value, OneOf):
        refuse(f"this is {value.description}, as the data decides", ONE_TYPE, value.unknowns)
    return value


def description(value: Value) -> str:
    if isinstance(value, Staged):
        return value.description
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    if isinstance(value, ModuleType | type) or callable(value):
        return f"`{qualified_name(value)}`"
    return "None" if value is None else f"the {type(value).__name__} {value!r:.40}"


def an(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiouAEIOU' else 'a'} {noun}"


def qualified_name(thing: object) -> str:
    name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", type(thing).__name__)
    module = getattr(thing, "__module__", None) or "builtins"
    return str(name) if module == "builtins" else f"{module}.{name}"


def is_constant(value: Value) -> bool:
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    return (
        all(map(is_constant, value)) if isinstance(value, tuple) else not isinstance(value, Staged)
    )


def known(value: Value, role: str) -> Value:
    """A value that must be known at compile time. A list of such is given as a tuple."""
    value = present(value)
    if isinstance(value, Mutable) and value.kind is list:
        content = value.get()
        value = tuple(content) if isinstance(content, list) else content
    if type(value) is tuple:
        return tuple(known(member, role) for member in value)
    if isinstance(value, Staged):
        advice = "Make it a constant, or an argument that is an int, a bool or a string."
        refuse(f"{role} must be known when the function is compiled", advice, value.unknowns)
    return value


def integer(value: Value, role: str) -> Int:
    """What Python takes for an index or a size."""
    value = present(value)
    if isinstance(value, Array) and not value.rank:
        value = value.item(())
    if not (isinstance(value, Scalar) or hasattr(type(value), "__index__")):
        fail(TypeError, f"{role} must be an integer, not {description(value)}")
    x = value if isinstance(value, Scalar) else scalar(value.__index__())  # type: ignore[attr-defined]
    if x.dtype.kind not in "biu":
        cause = f"{role} must be an integer, not {description(value)}"
        refuse(cause, "Convert it with int(), or keep it an integer on every path.")
    if isinstance(x.atom, int):
        return max(-(2**62), min(int(x.atom), 2**62))
    return as_int(convert(x, INT64))


def shape_value(shape: tuple[Int, ...]) -> tuple[Value, ...]:
    return tuple(map(python_int, shape))
