"""How large a program may be, and the room that Python needs to compile one that large."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

FORMAT_VERSION = 1  # of stored programs

MAX_SOURCE_CHARACTERS = 16_000_000
MAX_NESTING = 1000  # of expressions; the body of a `let` or an `assert` does not count
MAX_TYPE_NESTING = 64
MAX_RANK = 32
MAX_LEAVES = 100_000  # of one value
MAX_DERIVATIONS = 16  # in one name
MAX_ORDER = 8  # of a derivative; its code grows by a factor with each order

_FRAMES = 40 * MAX_NESTING
_lock = threading.Lock()
_limits_to_restore: list[int] = []


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """Raise Python's recursion limit to suit `MAX_NESTING`, until the last thread is done."""
    with _lock:
        _limits_to_restore.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_limits_to_restore[0], _FRAMES))
    try:
        yield
    finally:
        with _lock:
            sys.setrecursionlimit(_limits_to_restore.pop())
