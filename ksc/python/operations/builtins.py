"""The built-in functions that cannot be written in Python."""

from __future__ import annotations

import contextlib
import functools
import operator
import warnings
from collections.abc import Callable
from functools import reduce
from types import FunctionType

import numpy as np

from ksc.python.code import integers
from ksc.python.code.faults import fail, refuse, require, same_size
from ksc.python.code.logic import negation
from ksc.python.code.terms import Int, as_int
from ksc.python.control.branches import branch
from ksc.python.control.exceptions import attempt
from ksc.python.control.iteration import Body, Items, OneShot, for_each, items_of
from ksc.python.dispatch import Applied, Intrinsic, attribute, call, folded, intrinsic
from ksc.python.operations.creation import as_array
from ksc.python.operations.operators import binary, special, truth
from ksc.python.operations.text import Error, Text
from ksc.python.values.arrays import Array
from ksc.python.values.cells import Staged, Value
from ksc.python.values.numbers import (
    INT64,
    PYTHON_DTYPES,
    PYTHON_TYPES,
    UINT64,
    Origin,
    Scalar,
    convert,
    is_number,
    python_int,
    scalar,
)
from ksc.python.values.objects import (
    Instance,
    Mutable,
    Range,
    StandIn,
    description,
    integer,
    is_instance,
    known,
    present,
    set_members,
)


@intrinsic(range)
def range_(*ends: Value) -> Range:
    if not 1 <= len(ends) <= 3:
        fail(TypeError, "range takes from 1 to 3 arguments")
    given = [integer(end, "an argument of range") for end in ends]
    start, stop, step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
    require(negation(integers.equal(step, 0)), ValueError, "the step of a range must not be zero")
    return Range(start, integers.steps(start, stop, step), step)


@intrinsic()
def enumerate_(iterable: Value, start: Value = 0) -> OneShot:
    items, first = items_of(iterable), integer(start, "`start`")
    return OneShot(
        Items(items.count, lambda i: (python_int(first + i), items.at(i)), items.limit, items.check)
    )


@intrinsic()
def zip_(*iterables: Value, strict: Value = False) -> OneShot:
    each = list(map(items_of, iterables))
    counts: list[Int] = [items.count for items in each] or [0]
    if known(strict, "`strict`"):
        count = reduce(lambda m, n: same_size(m, n, "zip() is given {} items and {}"), counts)
    else:
        count = reduce(integers.minimum, counts)
    limit = min((items.limit for items in each if items.limit is not None), default=None)

    def check() -> None:
        for items in each:
            items.check()

    return OneShot(Items(count, lambda i: tuple(items.at(i) for items in each), limit, check))


@intrinsic(reversed)
def reversed_(sequence: Value) -> OneShot:
    if isinstance(sequence, OneShot):
        fail(TypeError, "an iterator is not reversible")
    items = items_of(sequence)
    return OneShot(
        Items(items.count, lambda i: items.at(items.count - 1 - i), items.limit, items.check)
    )


@intrinsic(map)
def map_(function: Value, *iterables: Value) -> OneShot:
    source = iterables[0] if len(iterables) == 1 else zip_(*iterables)

    def each(body: Body) -> None:
        def run(item: Value) -> None:
            body.run(
                call(
                    function, *(item if len(iterables) > 1 and isinstance(item, tuple) else [item])
                )
            )

        for_each(source, Body(run, body.hints, body.goes_on))

    return OneShot(each)


@intrinsic(functools.partial, takes_none=True)
def partial(function: Value, /, *args: Value, **named: Value) -> Applied:
    return Applied(function, args, named)


QUIET = contextlib.nullcontext()


@intrinsic(np.errstate, warnings.catch_warnings, contextlib.nullcontext)
def _(**options: Value) -> Value:
    """Compiled code gives no warnings, so there is nothing for these managers to do."""
    if any(
        each in ("raise", "error", "call", "log")
        for each in options.values()
        if isinstance(each, str)
    ):
        cause = "compiled code follows IEEE, and raises no floating-point errors"
        refuse(cause, "Test the result with np.isfinite.")
    return QUIET


# Types


@intrinsic(type)
def type_of(value: Value) -> type:
    match value:
        case Scalar():
            return value.python_type
        case Mutable() if issubclass(value.kind, StandIn):
            return value.kind.original
        case Mutable() | Instance() | Error():
            return value.kind
    kinds: dict[type, type] = {Array: np.ndarray, Range: range, Text: str}
    if isinstance(value, Staged):
        return kinds.get(type(value), FunctionType)
    return type(value)


@intrinsic(isinstance)
def isinstance_(value: Value, kinds: Value) -> bool:
    classes = known(kinds, "a class")
    answer = issubclass(type_of(value), classes)  # type: ignore[arg-type]
    if isinstance(value, Scalar) and value.origin is Origin.EITHER:
        as_python = Scalar(value.atom, value.dtype, Origin.PYTHON).python_type
        if answer != issubclass(as_python, classes):  # type: ignore[arg-type]
            refuse("this is Python's number or NumPy's, as the data decides", "Convert it first.")
    return answer


@intrinsic(callable)
def callable_(value: Value) -> bool:
    return any("__call__" in vars(kind) for kind in type_of(value).__mro__)


def unless_absent(look_up: Callable[[], Value]) -> Value:
    """Gives NotImplemented if it raises AttributeError, as a property or `__getattr__` may."""
    found: list[Value] = []
    attempt(lambda: found.append(look_up()), (AttributeError,))
    return found[0] if found else NotImplemented


@intrinsic(getattr, takes_none=True)
def get_attribute(value: Value, name: Value, *default: Value) -> Value:
    value = present(value)
    word = str(known(name, "an attribute's name"))
    found = unless_absent(lambda: attribute(value, word)) if default else attribute(value, word)
    if found is NotImplemented and not default:
        fail(AttributeError, f"{description(value)} has no attribute {name!r}")
    return default[0] if found is NotImplemented else found


@intrinsic(hasattr)
def has_attribute(value: Value, name: Value) -> bool:
    word = str(known(name, "an attribute's name"))
    is_property = is_instance(value) and isinstance(getattr(type_of(value), word, None), property)
    return (hasattr(type_of(value), word) and not is_property) or (
        not isinstance(value, Array | Scalar)
        and unless_absent(lambda: attribute(value, word)) is not NotImplemented
    )


# Numbers


def _one_number(value: Value, kind: type) -> Scalar:
    if isinstance(value, Array):
        if value.rank:
            fail(TypeError, "only 0-dimensional arrays can be converted to Python scalars")
        value = value.item(())
    elif (found := special(value, f"__{kind.__name__}__")) is not NotImplemented:
        value = found
    if not is_number(value) or (scalar(value).dtype.kind == "c" and kind is not complex):
        fail(TypeError, f"{description(value)} cannot be converted to {kind.__name__}")
    return scalar(value)


@intrinsic(iter)
def iterator(iterable: Value) -> Value:
    return iterable if isinstance(iterable, OneShot) else OneShot(items_of(iterable))


@intrinsic()
def is_stream(iterable: Value) -> bool:
    """Whether it is an iterator whose items come only one by one, and perhaps for ever."""
    return isinstance(iterable, OneShot) and not iterable.is_sequence


@intrinsic()
def indexed(iterable: Value) -> Value:
    """The number of items, the function that gives each, and the one to call after each round."""
    items = items_of(iterable)

    def at(k: Value) -> Value:
        return items.at(integer(k, "an index"))

    return python_int(items.count), Intrinsic(at), Intrinsic(items.check)


def _to_python(kind: type, value: Value = 0) -> Scalar:
    x, dtype = _one_number(value, kind), PYTHON_DTYPES[kind]
    if x.dtype == UINT64 and kind is int:
        require(
            integers.at_most(0, as_int(x.atom)), OverflowError, "an integer has outgrown 64 bits"
        )
    checked = Scalar(x.atom, x.dtype, Origin.PYTHON) if x.dtype.kind == "f" and kind is int else x
    return Scalar(convert(checked, dtype), dtype, Origin.PYTHON)


def _to_numpy(kind: type, value: Value = 0) -> Value:
    array = as_array(value, np.dtype(kind))
    return array if array.rank else array.item(())


for _kind in (int, float):
    intrinsic(_kind)(functools.partial(_to_python, _kind))
    folded(_kind)
for _kind in {np.dtype(code).type for code in "?bBhHiIlLqQefdFD"}:
    intrinsic(_kind)(functools.partial(_to_numpy, _kind))
    folded(_kind)


@intrinsic(operator.index)
def index(value: Value) -> Value:
    return python_int(integer(value, "this value"))


@intrinsic(np.ndarray.item)
def item(a: Value) -> Value:
    array = as_array(a)
    same_size(integers.product(array.shape), 1, "item() needs an array of size 1, not {}")
    x = array.item((0,) * array.rank)
    return _to_python(PYTHON_TYPES[array.dtype.kind], x)


@intrinsic()
def extreme(best: Value, other: Value, is_max: Value) -> Value:
    """max(best, other) or min(best, other). As in Python, the first wins a tie, or against NaN."""
    wins = truth(binary("gt" if is_max else "lt", other, best))
    found = branch(wins, lambda: other, lambda: best)
    if (
        isinstance(found, Scalar)
        and found.dtype.kind == "i"
        and is_number(best)
        and is_number(other)
    ):
        pair = [as_int(convert(scalar(x), INT64)) for x in (best, other)]
        atom = integers.maximum(*pair) if is_max else integers.minimum(*pair)
        return Scalar(atom, found.dtype, found.origin)
    return found


@intrinsic()
def members(items: Value) -> Value:
    """The items, for a use to which their order does not matter. That of a set is not known."""
    found = set_members(items)
    return items if found is None else tuple(sorted(found, key=repr))
