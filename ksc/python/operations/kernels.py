"""The kernels of the ufuncs that stand on the prelude's arithmetic. See `elementwise`.

Each is given scalars of the dtype that NumPy computes in. Their origin says whether integers wrap.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ksc.lang.types import BOOL, FLOAT, INTEGER
from ksc.python.code import integers
from ksc.python.code.builder import emit, magnitude
from ksc.python.code.faults import Negative, require
from ksc.python.code.logic import both, either, negation
from ksc.python.code.terms import WORD, Atom, Bool, Int, Linear, as_bool, as_int
from ksc.python.dispatch import intrinsic, kernel
from ksc.python.values.numbers import (
    BOOLEAN,
    UINT64,
    Origin,
    Scalar,
    element_type,
    fitted,
    is_nonzero,
    whole_number,
)


def _kernel(ufunc: np.ufunc, kinds: str, compute: Callable[..., Atom]) -> None:
    """For a kernel whose result has the dtype of its operands."""

    def run(*xs: Scalar) -> Scalar:
        return Scalar(compute(*xs), xs[0].dtype, xs[0].origin)

    kernel(ufunc, kinds)(intrinsic()(run))


def _test(ufunc: np.ufunc, kinds: str, compute: Callable[..., Bool]) -> None:
    kernel(ufunc, kinds)(intrinsic()(lambda *xs: Scalar(compute(*xs), BOOLEAN)))


def _primitive(name: str, *xs: Scalar) -> Atom:
    return emit(name, element_type(xs[0].dtype), *(x.atom for x in xs))


def from_prelude(ufunc: np.ufunc, name: str) -> None:
    """For floats, the ufunc is the prelude's function of this name."""
    _kernel(ufunc, "f", partial(_primitive, name))


# Floats

for _ufunc, _name in {
    np.add: "add",
    np.subtract: "sub",
    np.multiply: "mul",
    np.true_divide: "div",
    np.negative: "neg",
    np.absolute: "abs",
    np.maximum: "max",
    np.minimum: "min",
}.items():
    from_prelude(_ufunc, _name)


def _float_power(x: Scalar, y: Scalar) -> Atom:
    if y.atom == 0.5:
        return emit("sqrt", FLOAT, x.atom)
    if y.atom == 2.0:
        return emit("mul", FLOAT, x.atom, x.atom)
    whole = whole_number(y.atom)
    return emit("pow", FLOAT, x.atom, y.atom if whole is None else whole)


_kernel(np.power, "f", _float_power)
_kernel(np.positive, "iufc", lambda x: x.atom)

# Integers


def _cut(n: Int, like: Scalar) -> Int:
    return fitted(n, like.dtype, wraps=like.origin is Origin.NUMPY)


def _exactly(name: str, most: int, exact: Callable[[], Int], a: Int, b: Int, like: Scalar) -> Int:
    """For a result of at most this magnitude. If that fits, nothing can go wrong."""
    if most < WORD or (isinstance(a, int) and isinstance(b, int)):
        return _cut(exact(), like)
    wraps = like.origin is Origin.NUMPY or like.dtype == UINT64
    term = emit(name if wraps else f"$checked_{name}", INTEGER, a, b)
    is_natural = not wraps and name != "sub" and integers.is_natural(a) and integers.is_natural(b)
    return _cut(integers.bounded(term, WORD, [0] * is_natural), like)


def _add(x: Scalar, y: Scalar) -> Int:
    a, b = as_int(x.atom), as_int(y.atom)
    return _exactly("add", magnitude(a) + magnitude(b), lambda: a + b, a, b, x)


def _subtract(x: Scalar, y: Scalar) -> Int:
    a, b = as_int(x.atom), as_int(y.atom)
    return _exactly("sub", magnitude(a) + magnitude(b), lambda: a - b, a, b, x)


def _multiply(x: Scalar, y: Scalar) -> Int:
    a, b = as_int(x.atom), as_int(y.atom)
    return _exactly("mul", magnitude(a) * magnitude(b), lambda: integers.times(a, b), a, b, x)


def _like(x: Scalar, n: Int) -> Scalar:
    return Scalar(n, x.dtype, x.origin)


def _negative(x: Scalar) -> Int:
    return _subtract(_like(x, 0), x)


def _absolute(x: Scalar) -> Int:
    n = as_int(x.atom)
    if x.dtype.kind == "u" or integers.is_natural(n):
        return n
    return integers.maximum(n, _negative(x))


def _unsigned(divide: Callable[[Int, Int], Int], a: Int, b: Int) -> Int:
    """Half of a is not too large for an Integer, and twice its quotient is at most 1 short."""

    def wrapping(name: str, m: Int, n: Int) -> Int:
        return Linear.of(emit(name, INTEGER, m, n))

    half = _right_shift(Scalar(a, UINT64), Scalar(1, UINT64))
    rough = integers.choose(integers.less(b, 0), 0, wrapping("mul", 2, wrapping("div", half, b)))
    is_exact = _less(
        Scalar(wrapping("sub", a, wrapping("mul", rough, b)), UINT64), Scalar(b, UINT64)
    )
    quotient = wrapping("add", rough, integers.choose(is_exact, 0, 1))
    return (
        quotient
        if divide is integers.quotient
        else wrapping("sub", a, wrapping("mul", quotient, b))
    )


def _divided(divide: Callable[[Int, Int], Int], x: Scalar, y: Scalar) -> Int:
    """NumPy gives 0 where Python raises ZeroDivisionError."""
    if x.dtype == UINT64:
        divide = partial(_unsigned, divide)
    a, b = as_int(x.atom), as_int(y.atom)
    if x.origin is Origin.NUMPY:
        is_zero = integers.equal(b, 0)
        return _cut(integers.choose(is_zero, 0, divide(a, integers.choose(is_zero, 1, b))), x)
    if divide is integers.quotient and magnitude(a) >= WORD and not integers.is_natural(b):
        overflows = both(integers.equal(a, -WORD), integers.equal(b, -1))
        require(negation(overflows), OverflowError, "an integer has outgrown 64 bits")
    return divide(a, b)


def _integer_power(x: Scalar, y: Scalar) -> Int:
    exponent = as_int(y.atom)
    if isinstance(exponent, int) and 0 <= exponent <= 4:
        result: Int = 1
        for _ in range(exponent):
            result = _multiply(_like(x, result), x)
        return result
    if x.origin is Origin.NUMPY:
        message = "integers to negative integer powers are not allowed"
        require(y.dtype == UINT64 or integers.at_most(0, exponent), ValueError, message)
        return _cut(Linear.of(emit("$wrapping_pow", INTEGER, x.atom, exponent)), x)
    if x.atom in (1, -1):
        return integers.choose(
            integers.equal(integers.remainder(exponent, 2), 0), 1, as_int(x.atom)
        )
    message = "an int to the negative power {} is a float, so make the base one"
    require(integers.at_most(0, exponent), Negative, message, exponent)
    power = emit("$checked_pow", INTEGER, x.atom, exponent)
    return _cut(integers.bounded(power, WORD, [0] * integers.is_natural(as_int(x.atom))), x)


def _require_shift(y: Scalar) -> None:
    if y.origin is not Origin.NUMPY:
        require(integers.at_most(0, as_int(y.atom)), ValueError, "negative shift count")


def _left_shift(x: Scalar, y: Scalar) -> Int:
    _require_shift(y)
    if isinstance(y.atom, int) and 0 <= y.atom < 63:
        return _multiply(x, _like(x, 1 << y.atom))
    shifted = Linear.of(emit("shift_left", INTEGER, x.atom, y.atom))
    if x.origin is not Origin.NUMPY:
        back = Linear.of(emit("shift_right", INTEGER, shifted, y.atom))
        require(
            integers.equal(back, as_int(x.atom)), OverflowError, "an integer has outgrown 64 bits"
        )
    return _cut(shifted, x)


def _right_shift(x: Scalar, y: Scalar) -> Int:
    _require_shift(y)
    n, shifted = as_int(x.atom), emit("shift_right", INTEGER, x.atom, y.atom)
    if x.dtype != UINT64:
        return integers.bounded(shifted, magnitude(n), [0] * integers.is_natural(n))
    is_long = negation(integers.within(as_int(y.atom), 0, 63))
    high = integers.choose(
        is_long, -1, Linear.of(emit("shift_left", INTEGER, -1, emit("sub", INTEGER, 64, y.atom)))
    )
    return Linear.of(emit("bit_and", INTEGER, shifted, emit("bit_not", INTEGER, high)))


def _bitwise(name: str, x: Scalar, y: Scalar) -> Int:
    term, operands = emit(name, INTEGER, x.atom, y.atom), [as_int(x.atom), as_int(y.atom)]
    naturals = list(filter(integers.is_natural, operands))
    if name == "bit_and" and naturals:
        return integers.bounded(term, min(map(magnitude, naturals)), [0], naturals)
    most = 2 ** max(map(magnitude, operands)).bit_length()
    return integers.bounded(term, most, [0] * (len(naturals) == 2))


def _less(x: Scalar, y: Scalar) -> Bool:
    a, b = as_int(x.atom), as_int(y.atom)
    if UINT64 not in (x.dtype, y.dtype):
        return integers.less(a, b)
    # Those at or above 2**63 look negative.
    a_is_high, b_is_high = (_is_high(each) for each in (x, y))
    alike = negation(
        either(both(a_is_high, negation(b_is_high)), both(b_is_high, negation(a_is_high)))
    )
    return as_bool(integers.select(alike, integers.less(a, b), b_is_high))


def _is_high(x: Scalar) -> Bool:
    return x.dtype == UINT64 and integers.less(as_int(x.atom), 0)


def _equal(x: Scalar, y: Scalar) -> Bool:
    same_bits = integers.equal(as_int(x.atom), as_int(y.atom))
    return (
        same_bits
        if x.dtype == y.dtype
        else both(same_bits, negation(either(_is_high(x), _is_high(y))))
    )


def _extreme(x: Scalar, y: Scalar, *, is_max: bool) -> Int:
    a, b = as_int(x.atom), as_int(y.atom)
    if x.dtype == UINT64:
        return integers.choose(_less(x, y), *((b, a) if is_max else (a, b)))
    return integers.maximum(a, b) if is_max else integers.minimum(a, b)


_INTEGER_KERNELS: dict[np.ufunc, Callable[..., Int]] = {
    np.add: _add,
    np.subtract: _subtract,
    np.multiply: _multiply,
    np.negative: _negative,
    np.absolute: _absolute,
    np.floor_divide: partial(_divided, integers.quotient),
    np.remainder: partial(_divided, integers.remainder),
    np.power: _integer_power,
    np.maximum: partial(_extreme, is_max=True),
    np.minimum: partial(_extreme, is_max=False),
    np.left_shift: _left_shift,
    np.right_shift: _right_shift,
    np.bitwise_and: partial(_bitwise, "bit_and"),
    np.bitwise_or: partial(_bitwise, "bit_or"),
    np.bitwise_xor: partial(_bitwise, "bit_xor"),
    np.invert: lambda x: _cut(_bitwise("bit_xor", x, _like(x, -1)), x),
}
for _ufunc, _compute in _INTEGER_KERNELS.items():
    _kernel(_ufunc, "iu", _compute)

# Comparison and logic

_COMPARISONS: dict[np.ufunc, tuple[str, Callable[[Scalar, Scalar], Bool]]] = {
    np.equal: ("eq", _equal),
    np.not_equal: ("ne", lambda x, y: negation(_equal(x, y))),
    np.less: ("lt", _less),
    np.greater: ("gt", lambda x, y: _less(y, x)),
    np.less_equal: ("lte", lambda x, y: negation(_less(y, x))),
    np.greater_equal: ("gte", lambda x, y: negation(_less(x, y))),
}


def _compare_floats(name: str, x: Scalar, y: Scalar) -> Bool:
    return emit(name, BOOL, x.atom, y.atom)


def _compare_bools(compare: Callable[[Scalar, Scalar], Bool], *xs: Scalar) -> Bool:
    return compare(*(Scalar(integers.choose(as_bool(x.atom), 1, 0), np.dtype(int)) for x in xs))


for _ufunc, (_name, _compare) in _COMPARISONS.items():
    _test(_ufunc, "iu", _compare)
    _test(_ufunc, "f", partial(_compare_floats, _name))
    _test(_ufunc, "b", partial(_compare_bools, _compare))


def _logic(connective: Callable[..., Bool], *xs: Scalar) -> Bool:
    return connective(*map(is_nonzero, xs))


def _differ(a: Bool, b: Bool) -> Bool:
    return emit("ne", BOOL, a, b)


_CONNECTIVES: list[tuple[Callable[..., Bool], np.ufunc, list[np.ufunc]]] = [
    (both, np.logical_and, [np.bitwise_and, np.multiply, np.minimum]),
    (either, np.logical_or, [np.bitwise_or, np.add, np.maximum]),
    (_differ, np.logical_xor, [np.bitwise_xor]),
    (negation, np.logical_not, [np.invert]),
]
for _connective, _logical, _on_bools in _CONNECTIVES:
    _test(_logical, "biufc", partial(_logic, _connective))
    for _ufunc in _on_bools:
        _test(_ufunc, "b", partial(_logic, _connective))
_kernel(np.absolute, "b", lambda x: x.atom)
