"""Python's operators, for each type of operand, and the truth of a value."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from ksc.python.code import builder, integers
from ksc.python.code.faults import Unsupported, fail, has_been_negative, refuse, require, same_size
from ksc.python.code.logic import both, either, negation
from ksc.python.code.terms import WORD, Bool, as_int
from ksc.python.control.branches import by_cases
from ksc.python.dispatch import attribute, call, intrinsic
from ksc.python.operations import elementwise
from ksc.python.operations.creation import is_sequence
from ksc.python.operations.products import matmul
from ksc.python.operations.text import Text, percent
from ksc.python.values import lists
from ksc.python.values.arrays import Array
from ksc.python.values.cells import Staged, Value
from ksc.python.values.numbers import (
    BOOLEAN,
    FLOAT64,
    INT64,
    Origin,
    Scalar,
    convert,
    is_nonzero,
    is_number,
    python_bool,
    scalar,
)
from ksc.python.values.objects import (
    DICTS,
    Instance,
    Mutable,
    OneOf,
    Range,
    bound,
    description,
    integer,
    is_constant,
    is_instance,
    known,
    new_set,
    set_members,
)

UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.true_divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "matmul": np.matmul,
}
_UNARY = {"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute}
_COMPARISONS = dict(zip(("eq", "ne", "lt", "le", "gt", "ge"), elementwise.COMPARISONS, strict=True))
_MIRRORS = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_ALL = UFUNCS | _UNARY | _COMPARISONS


def truth(value: Value) -> Bool:
    value = bound(value, "this value")
    match value:
        case Scalar():
            return is_nonzero(value)
        case OneOf():
            return truth(by_cases(lambda case: python_bool(truth(case)), value))
        case Array():
            message = (
                "the truth value of an array with {} elements is ambiguous: use any() or all()"
            )
            same_size(integers.product(value.shape), 1, message)
            return truth(value.item((0,) * value.rank))
        case Range():
            return integers.less(0, value.count)
        case Mutable() if lists.is_list(value):
            return integers.less(0, lists.length(lists.content_of(value)))
        case Mutable(kind=kind) if kind in (set, *DICTS):
            return bool(value.fields())
        case Text():
            refuse("ksc cannot test a string that the data decides", "Test the numbers in it.")
    for name in ("__bool__", "__len__"):
        if (found := special(value, name)) is not NotImplemented:
            return truth(found)
        if isinstance(value, Instance) and hasattr(value.kind, name):
            refuse(f"ksc cannot test {description(value)}", "Test it outside, and pass the answer.")
    return bool(value)


def special(value: Value, name: str, *args: Value) -> Value:
    """Calls a method such as `__add__` of an instance of the user's class, if it has one."""
    return call(attribute(value, name), *args) if _defines(value, name) else NotImplemented


def _defines(value: Value, name: str) -> bool:
    if not is_instance(value):
        return False
    if not hasattr(kind := _class_of(value), name):
        attribute(kind, name)  # which guards against the class gaining it
    return hasattr(getattr(kind, name, None), "__code__")


def _class_of(value: Value) -> type:
    return value.kind if isinstance(value, Mutable | Instance) else type(value)


def _by_methods(name: str, a: Value, b: Value) -> Value:
    """The left operand's comes first, unless the right is of a subclass that has its own."""
    mirror = f"__{_MIRRORS.get(name, f'r{name}')}__"
    attempts, left, right = [(a, f"__{name}__", b), (b, mirror, a)], _class_of(a), _class_of(b)
    has_its_own = name in _MIRRORS or getattr(right, mirror, None) != getattr(left, mirror, None)
    if right is not left and issubclass(right, left) and has_its_own:
        attempts.reverse()
    for attempt in attempts:
        if (result := special(*attempt)) is not NotImplemented:
            return result
    if name == "ne" and any(_defines(x, "__eq__") for x in (a, b)):
        return python_bool(negation(truth(binary("eq", a, b))))
    return NotImplemented


def _on_numbers(name: str, xs: list[Scalar]) -> Value:
    origins, ufunc = {x.origin for x in xs}, _ALL[name]
    is_bool = all(x.dtype == BOOLEAN for x in xs)
    is_arithmetic = name not in ("and", "or", "xor", "abs", *_COMPARISONS)
    if Origin.NUMPY in origins:
        origin = Origin.NUMPY
    elif Origin.EITHER in origins:
        origin = Origin.EITHER
        if is_bool and is_arithmetic:
            refuse(
                "this is Python's bool or NumPy's, as the data decides, and they differ here",
                "Use int() or `not`.",
            )
    else:
        origin = Origin.PYTHON
        if is_bool and (is_arithmetic or name == "abs"):
            xs = [Scalar(convert(x, INT64), INT64, origin) for x in xs]
        if name == "truediv" and all(x.dtype == INT64 for x in xs):
            require(is_nonzero(xs[1]), ZeroDivisionError, "division by zero")
        if name == "pow" and xs[1].dtype == INT64 and _is_negative(xs[1]):
            return _float_power(*xs)
        if name in _COMPARISONS and {x.dtype for x in xs} == {INT64, FLOAT64}:
            xs = _comparable(*xs) if xs[0].dtype == INT64 else _comparable(*xs[::-1])[::-1]
    return elementwise.apply(ufunc, _within_reach(name, xs), origin=origin)


def _comparable(whole: Scalar, x: Scalar) -> list[Scalar]:
    """Python compares an int with a float exactly. Where they round alike, the error decides."""
    n = as_int(whole.atom)
    if builder.magnitude(n) <= 2**53 or (isinstance(n, int) and abs(n) >= WORD):
        return [whole, x]
    rounded = Scalar(convert(whole, FLOAT64), FLOAT64)
    low = binary("and", whole, 2047)  # the rest fits in a float
    high = binary("xor", whole, low)
    error = scalar(binary("add", binary("sub", high, rounded), low))
    is_tie = truth(binary("eq", rounded, x))
    pairs = (error.atom, rounded.atom), (0.0, x.atom)
    return [Scalar(integers.select(is_tie, *pair), FLOAT64) for pair in pairs]


def _is_negative(x: Scalar) -> bool:
    """An exponent that is at most 0 gives a float, or else 1, which equals one."""
    n = as_int(x.atom)
    return not integers.is_natural(n) and (integers.is_natural(-n) or has_been_negative())


def _float_power(x: Scalar, n: Scalar) -> Value:
    """Where Python's would be an int after all, this float must at least equal it."""
    exponent = Scalar(convert(n, FLOAT64), FLOAT64, Origin.PYTHON)
    power = elementwise.apply(np.power, [x, exponent], origin=Origin.PYTHON)
    if x.dtype == INT64 and not integers.is_natural(-as_int(n.atom)):
        is_exact = truth(binary("lt", unary("abs", power), 2.0**53))
        message = "this power has been a float, which cannot hold so large an int\nUse two cases."
        require(either(integers.less(as_int(n.atom), 0), is_exact), Unsupported, message)
    return power


def _within_reach(name: str, xs: list[Scalar]) -> list[Scalar]:
    """A constant beyond 64 bits, such as a mask, can still be compared with."""
    if name not in _COMPARISONS or not any(
        isinstance(x.atom, int) and abs(x.atom) >= WORD for x in xs
    ):
        return xs
    return [Scalar(convert(x, FLOAT64), FLOAT64) if x.origin is Origin.PYTHON else x for x in xs]


def _on_sequences(name: str, a: Value, b: Value) -> Value:
    if name == "mul":
        a, b = (b, a) if is_number(a) else (a, b)
        if isinstance(a, tuple):
            return a * as_int_constant(b)
        if lists.is_list(a):
            return lists.new_list(lists.repeated(lists.content_of(a), integer(b, "a count")))
    is_alike = (isinstance(a, tuple) and isinstance(b, tuple)) or (
        lists.is_list(a) and lists.is_list(b)
    )
    if name == "add" and is_alike:
        if isinstance(a, tuple) and isinstance(b, tuple):
            return a + b
        return lists.new_list(lists.concatenated(lists.content_of(a), lists.content_of(b)))
    if (
        name in ("eq", "ne")
        and not is_alike
        and is_sequence(a)
        and is_sequence(b)
        and not all(isinstance(x, Range) for x in (a, b))
    ):
        return name == "ne"
    if name in _COMPARISONS and is_alike:
        return python_bool(_compare_sequences(name, lists.content_of(a), lists.content_of(b)))
    return NotImplemented


def as_int_constant(value: Value) -> int:
    n = integer(known(value, "the length of a tuple"), "a count")
    assert isinstance(n, int)
    return n


def _compare_sequences(name: str, a: lists.Content, b: lists.Content) -> Bool:
    if not (isinstance(a, list) and isinstance(b, list)):
        if name in ("eq", "ne") and [] in (a, b):
            is_empty = integers.equal(lists.length(a), lists.length(b))
            return is_empty if name == "eq" else negation(is_empty)
        advice = "Compare arrays, with np.array_equal."
        refuse(
            "ksc cannot compare lists whose length the data decides",
            advice,
            [lists.length(a), lists.length(b)],
        )
    if name in ("eq", "ne") and len(a) != len(b):
        return name == "ne"
    result: Bool = getattr(operator, name)(len(a), len(b))
    for x, y in reversed(list(zip(a, b, strict=False))):
        same = truth(by_cases(binary, "eq", x, y))
        if name in ("eq", "ne"):
            result = both(same, result) if name == "eq" else either(negation(same), result)
        else:
            result = either(
                both(same, result), both(negation(same), truth(by_cases(binary, name, x, y)))
            )
    return result


def binary(name: str, a: Value, b: Value) -> Value:
    if is_number(a) and is_number(b) and name != "matmul":
        return _on_two_numbers(name, a, b)
    for way in (_by_methods, _on_arrays, _on_constants, _on_sequences, _on_others):
        if (result := way(name, a, b)) is not NotImplemented:
            return result
    needs = [atom for each in (a, b) if isinstance(each, Staged) for atom in each.unknowns]
    cause = f"ksc cannot apply `{name}` to {description(a)} and {description(b)}"
    refuse(cause, "Use numbers and arrays.", needs)


def _on_two_numbers(name: str, a: Value, b: Value) -> Value:
    if (found := _on_constants(name, a, b)) is not NotImplemented:
        return found
    x, y = scalar(a), scalar(b)
    if (name, y.atom) in (("and", 2**64 - 1), ("mod", 2**64)) and x.python_type is int:
        is_natural = integers.at_most(0, as_int(x.atom))
        require(is_natural, OverflowError, "an integer has outgrown 64 bits")
        return a
    return _plain(_on_numbers(name, [x, y]))


def _on_constants(name: str, a: Value, b: Value) -> Value:
    return _folded(name, a, b) if is_constant((a, b)) else NotImplemented


def _on_arrays(name: str, a: Value, b: Value) -> Value:
    def is_numpy(x: Value) -> bool:
        """A sequence times one of NumPy's numbers is repeated, as it is by Python's."""
        is_scalar = is_number(x) and scalar(x).origin is Origin.NUMPY
        return isinstance(x, Array) or (is_scalar and name != "mul")

    are_numeric = all(isinstance(x, Array) or is_number(x) or is_sequence(x) for x in (a, b))
    if not (are_numeric and (is_numpy(a) or is_numpy(b))):
        return NotImplemented
    return matmul(a, b) if name == "matmul" else _plain(elementwise.apply(_ALL[name], [a, b]))


def _on_others(name: str, a: Value, b: Value) -> Value:
    if None not in (sets := (set_members(a), set_members(b))):
        found = _folded(name, *sets)
        return new_set(found) if isinstance(found, frozenset) and isinstance(a, Mutable) else found
    match name, a, b:
        case "or", Mutable() as left, Mutable() as right if {left.kind, right.kind} <= {*DICTS}:
            kind = right.kind if left.kind is dict else left.kind
            return Mutable(kind, left.fields() | right.fields())
        case "mod", str(template), _:
            return percent(template, b)
        case "add", str() | Text() as first, str() | Text() as second:
            return Text.joined([first, second])
        case "eq" | "ne", _, _ if not any(isinstance(x, Array | Text) for x in (a, b)):
            if any(x is None or isinstance(x, str | type) for x in (a, b)):
                return name == "ne"
    return NotImplemented


def _plain(value: Value) -> Value:
    return value.plain() if isinstance(value, Scalar) else value


def _folded(name: str, *args: Value) -> Value:
    """Python's own answer; or NotImplemented where IEEE arithmetic has another."""
    is_numeric = all(map(is_number, args))
    try:
        with np.errstate(all="ignore"):
            result = getattr(operator, f"__{name}__")(*args)
    except (ZeroDivisionError, OverflowError) as error:
        if is_numeric and (name == "truediv" or any(isinstance(x, float | complex) for x in args)):
            return NotImplemented
        fail(type(error), str(error))
    except (TypeError, ValueError) as error:
        fail(type(error), str(error))
    return result


def unary(name: str, a: Value) -> Value:
    if is_constant(a):
        return _folded(name, a)
    if isinstance(a, Scalar):
        return _plain(_on_numbers(name, [a]))
    if isinstance(a, Array):
        return _plain(elementwise.apply(_UNARY[name], [a]))
    if (result := special(a, f"__{name}__")) is NotImplemented:
        refuse(f"ksc cannot apply `{name}` to {description(a)}", "Use numbers and arrays.")
    return result


def in_place(name: str, a: Value, b: Value) -> Value:
    """a op= b"""
    if isinstance(a, Array):
        new = elementwise.as_operand(binary(name, a, b))
        if isinstance(new, Array) and name in ("add", "sub") and a.base.depth < builder.depth():
            new.adds_to(a, in_place=True)
        return elementwise.store(new, a, UFUNCS[name].__name__)
    if isinstance(a, Mutable) and lists.is_list(a) and name in ("add", "mul"):
        if (found := _on_arrays(name, a, b)) is not NotImplemented:  # NumPy's method comes first
            return found
        if name == "add":
            call(list.extend, a, b)
        else:
            a.set(lists.repeated(lists.content_of(a), integer(b, "a count")))
        return a
    if isinstance(a, Mutable) and a.kind in DICTS and name == "or":
        call(dict.update, a, b)
        return a
    if isinstance(a, Mutable) and a.kind is set and set_members(b) is not None:
        a.set(dict.fromkeys(set_members(binary(name, a, b)) or ()))
        return a
    result = special(a, f"__i{name}__", b)
    return binary(name, a, b) if result is NotImplemented else result


def _register(name: str, rule: Callable[..., Value], *others: object) -> None:
    intrinsic(getattr(operator, f"__{name}__"), *others)(rule)


for _name in (*UFUNCS, *_COMPARISONS):
    _register(_name, partial(binary, _name))
for _name in UFUNCS:
    _register(f"i{_name}", partial(in_place, _name))
for _name in _UNARY:
    _register(_name, partial(unary, _name), *[abs] * (_name == "abs"))


@intrinsic(operator.not_, takes_none=True)
def _(value: Value) -> Value:
    return python_bool(negation(truth(value)))


@intrinsic(bool, operator.truth, takes_none=True)
def _(value: Value = False) -> Value:
    return python_bool(truth(value))
