"""Integer arithmetic as the language defines it, where Python's differs.

The prelude names these in `python` associations. They stand here, and not in the interpreter,
because the optimiser folds constants by calling them too.
"""

from __future__ import annotations

from ksc.lang.errors import ExecutionError


def wrapped(n: int) -> int:
    return (n + 2**63) % 2**64 - 2**63


def modulo(a: int, b: int) -> int:
    """The remainder, with the sign of the dividend."""
    if b == 0:
        raise ExecutionError("integer division by zero")
    remainder = abs(int(a)) % abs(int(b))
    return -remainder if a < 0 else remainder


def divide(a: int, b: int) -> int:
    """The quotient, truncated toward zero."""
    return wrapped((int(a) - modulo(a, b)) // int(b))
