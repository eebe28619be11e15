"""The interpreter's primitives for `prelude/python.ks`."""

from __future__ import annotations

import struct
import sys

import numpy as np

from ksc.backends.interpreter.scalars import Number
from ksc.lang.errors import ExecutionError


def _checked(n: int) -> int:
    if not -(2**63) <= n < 2**63:
        raise ExecutionError("an integer has outgrown 64 bits")
    return n


def add(a: Number, b: Number) -> int:
    return _checked(int(a) + int(b))


def sub(a: Number, b: Number) -> int:
    return _checked(int(a) - int(b))


def mul(a: Number, b: Number) -> int:
    return _checked(int(a) * int(b))


def _table_bytes(table: str, i: int) -> bytes:
    if not 0 <= i < len(table) // 16:
        raise ExecutionError("this is past the end of a table")
    return bytes.fromhex(table[16 * i : 16 * i + 16])


def table_integer(table: str, i: int) -> int:
    return int.from_bytes(_table_bytes(table, i), signed=True)


def table_float(table: str, i: int) -> float:
    return float(struct.unpack(">d", _table_bytes(table, i))[0])


def print_shortest(x: Number, is_single: bool) -> None:
    sys.stdout.write(repr(float(str(np.float32(x))) if is_single else float(x)))


def print_as(conversion: str, x: Number) -> None:
    sys.stdout.write(conversion % (int(x) % 2**64 if conversion.endswith("u") else x))


def round_decimal(x: float, digits: int) -> float:
    try:
        return round(float(x), int(digits))
    except OverflowError:
        return float(x) * float("inf")
