"""Staged numbers, and conversion between dtypes.

Every integer dtype is held in an Integer, and cut to its width after each operation. A uint64 is
held as its bits. Every floating dtype is held in a Float, and a complex number in a pair.

Note [Precision]
A program has one width of Float. It is 32 bits if no array and no variable of the program has a
wider dtype. Otherwise float32 work is done in 64 bits, and only a conversion to float32 rounds.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from ksc.lang.types import BOOL, FLOAT, INTEGER, Type
from ksc.python.code import integers
from ksc.python.code.builder import compute, emit
from ksc.python.code.faults import fail, refuse, require
from ksc.python.code.logic import either, negation
from ksc.python.code.terms import (
    COMPLEX,
    WORD,
    Atom,
    Bool,
    Call,
    Int,
    Linear,
    Term,
    as_bool,
    as_int,
    depth_of,
)
from ksc.python.values.cells import Staged, Value

DType: TypeAlias = "np.dtype[Any]"

BOOLEAN, INT64, UINT64, FLOAT64, COMPLEX128 = map(np.dtype, "?qQdD")
PYTHON_DTYPES: dict[type, DType] = {bool: BOOLEAN, int: INT64, float: FLOAT64, complex: COMPLEX128}
PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_TYPES: dict[str, Type] = {"b": BOOL, "i": INTEGER, "u": INTEGER, "f": FLOAT, "c": COMPLEX}


class Origin(Enum):
    """Python's numbers take the dtype of what they meet, and its ints never wrap round."""

    PYTHON = auto()
    NUMPY = auto()
    EITHER = auto()  # the data decides; it keeps its dtype, but must not wrap


@dataclass(eq=False, slots=True)
class Scalar(Staged):
    atom: Atom
    dtype: DType
    origin: Origin = Origin.NUMPY
    sample: Value = None  # the constant that it starts as, if it is a loop's first guess

    def __post_init__(self) -> None:
        self.depth = depth_of(self.atom)  # type: ignore[misc]
        if isinstance(self.atom, Term) and is_double(self.dtype):
            self.atom.is_double = True

    @property
    def python_type(self) -> type:
        is_python = self.origin is Origin.PYTHON
        return PYTHON_TYPES[self.dtype.kind] if is_python else self.dtype.type

    @property
    def description(self) -> str:
        return f"a number of type {self.python_type.__name__}"

    @property
    def unknowns(self) -> tuple[Atom, ...]:
        return (self.atom,)

    def plain(self) -> Value:
        """A constant is staged as itself."""
        if isinstance(self.atom, Term | Linear):
            return self
        if self.origin is Origin.PYTHON:
            return self.atom
        with np.errstate(all="ignore"):
            is_bits = isinstance(self.atom, int) and self.dtype == UINT64
            return (
                np.array(self.atom, INT64)[()].view(UINT64)
                if is_bits
                else self.dtype.type(self.atom)
            )


def is_double(dtype: DType) -> bool:
    return dtype.char in "dD"


def is_supported(dtype: DType) -> bool:
    return dtype.kind in _TYPES and dtype.itemsize <= (16 if dtype.kind == "c" else 8)


def element_type(dtype: DType) -> Type:
    if not is_supported(dtype):
        refuse(f"the dtype {dtype} is not supported", "Use bools, or numbers of at most 64 bits.")
    return _TYPES[dtype.kind]


def is_number(value: Value) -> bool:
    return isinstance(value, Scalar | int | float | complex | np.bool_ | np.number)


def scalar(value: Value) -> Scalar:
    if isinstance(value, Scalar):
        return value
    if isinstance(value, np.generic):
        element_type(value.dtype)
        atom = value.view(INT64).item() if value.dtype == UINT64 else value.item()
        return Scalar(atom, value.dtype)
    kind = next(kind for kind in PYTHON_DTYPES if isinstance(value, kind))
    return Scalar(kind(value), PYTHON_DTYPES[kind], Origin.PYTHON)


def python_int(n: Int) -> Value:
    return n if isinstance(n, int) else Scalar(n, INT64, Origin.PYTHON)


def python_bool(truth: Bool) -> Value:
    return truth if isinstance(truth, bool) else Scalar(truth, BOOLEAN, Origin.PYTHON)


@cache
def limits(dtype: DType) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def held(atom: Atom, dtype: DType) -> Atom:
    """Notes that an element that has just been read is in the range of its dtype."""
    match atom:
        case Linear(0, ((Term(call=Call("$at")) as term, 1),)):
            note_range(term, dtype)
    return atom


def note_range(term: Term, dtype: DType) -> None:
    if dtype.kind in "iu" and dtype.itemsize < 8:
        low, high = limits(dtype)
        integers.bounded(term, high + 1, [low], [high])


def fitted(n: Int, dtype: DType, *, wraps: bool) -> Int:
    """An Integer as a value of an integer dtype. If it does not fit, it wraps or is an error."""
    low, high = limits(dtype)
    if isinstance(n, int):
        if not (wraps or low <= n <= high):
            fail(OverflowError, f"the integer {n} is out of bounds for {dtype}")
        low = low if dtype.itemsize < 8 else -WORD
        return (n - low) % (1 << 8 * dtype.itemsize) + low
    if dtype == INT64 or (dtype == UINT64 and wraps):
        return n
    if not wraps:
        fits = integers.at_most(0, n) if dtype == UINT64 else integers.within(n, low, high)
        require(fits, OverflowError, f"the integer {{}} is out of bounds for {dtype}", n)
        return n
    if integers.is_natural(n - low) and integers.is_natural(high - n):
        return n
    bits = emit("bit_and", INTEGER, emit("sub", INTEGER, n, low) if low else n, high - low)
    return integers.bounded(bits, high - low, [0], [high - low]) + low


def parts(z: Atom) -> tuple[Atom, Atom]:
    if isinstance(z, complex):
        return z.real, z.imag
    return emit("get$1$2", FLOAT, z), emit("get$2$2", FLOAT, z)


def pair(real: Atom, imaginary: Atom) -> Atom:
    if isinstance(real, float) and isinstance(imaginary, float):
        return complex(real, imaginary)
    return emit("tuple", COMPLEX, real, imaginary)


def is_nonzero(x: Scalar) -> Bool:
    if not isinstance(x.atom, Term | Linear):
        return bool(x.atom)
    if x.dtype.kind in "iu":
        return negation(integers.equal(as_int(x.atom), 0))
    if x.dtype.kind == "c":
        return either(*(emit("ne", BOOL, part, 0.0) for part in parts(x.atom)))
    return as_bool(x.atom) if x.dtype.kind == "b" else emit("ne", BOOL, x.atom, 0.0)


def convert(x: Scalar, dtype: DType) -> Atom:
    """As `astype` does; but a Python int that does not fit is an error."""
    source, target, atom = x.dtype.kind, dtype.kind, x.atom
    element_type(dtype)
    if target == "b":
        return is_nonzero(x)
    if source == "c" and target == "c" and dtype.itemsize >= x.dtype.itemsize:
        return atom
    if "c" in (source, target):
        halves = parts(atom) if source == "c" else (atom, 0.0)
        given, wanted = (np.empty(0, each).real.dtype for each in (x.dtype, dtype))
        real = convert(Scalar(halves[0], given, x.origin), wanted)
        return (
            pair(real, halves[1] if source != "c" else convert(Scalar(halves[1], given), wanted))
            if target == "c"
            else real
        )
    if source == "b":
        return integers.select(as_bool(atom), *((1.0, 0.0) if target == "f" else (1, 0)))
    if target == "f":
        return _to_float(x, dtype)
    if source == "f":
        return fitted(_truncated(x, dtype), dtype, wraps=x.origin is not Origin.PYTHON)
    if np.can_cast(x.dtype, dtype) and not (isinstance(atom, int) and x.origin is Origin.PYTHON):
        return atom
    return fitted(as_int(atom), dtype, wraps=x.origin is not Origin.PYTHON)


def _truncated(x: Scalar, dtype: DType) -> Int:
    atom = x.atom
    if isinstance(atom, float) and abs(atom) < WORD:
        return int(atom)
    if x.origin is not Origin.PYTHON:
        if dtype == UINT64:  # whose upper half is held as negative numbers
            is_high = emit("gte", BOOL, atom, float(WORD))
            atom = integers.select(is_high, emit("sub", FLOAT, atom, 2.0 * WORD), atom)
        fits = emit("lt", BOOL, emit("abs", FLOAT, atom), float(WORD))
        atom = integers.select(fits, atom, float(-WORD))  # NumPy gives the least, and goes on
    return as_int(compute("to_integer", INTEGER, atom))


def _to_float(x: Scalar, dtype: DType) -> Atom:
    atom = x.atom
    if isinstance(atom, int | float):
        try:
            with np.errstate(all="ignore"):
                return float(dtype.type(x.plain()))
        except OverflowError as error:
            fail(OverflowError, str(error))
    if x.dtype.kind != "f":
        signed = emit("to_float", FLOAT, atom)
        is_high = x.dtype == UINT64 and integers.less(as_int(atom), 0)
        atom = (
            signed
            if is_high is False
            else integers.select(is_high, emit("add", FLOAT, signed, 2.0**64), signed)
        )
    if dtype == FLOAT64 or np.can_cast(x.dtype, dtype):
        return atom
    if dtype.itemsize < 4 and x.origin is Origin.NUMPY:
        refuse("ksc cannot round to float16", "Use float32, or convert the result outside.")
    return emit("$single", FLOAT, atom)


def whole_number(x: Atom) -> Atom | None:
    """The Integer that a Float is known to equal."""
    match x:
        case float() if x.is_integer() and abs(x) < 2**31:
            return int(x)
        case Term(call=Call("to_float", (Term() as n,))):
            return n
    return None
