"""A program's run-time errors, as the exceptions that Python would have raised."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from numpy.linalg import LinAlgError

from ksc.lang.errors import ExecutionError
from ksc.python.code.faults import Negative, Unsupported
from ksc.python.hooks import Memory
from ksc.python.operations.elementwise import Stretch

# The prelude's own checks, by the words of their messages.
_CAUSES: dict[str, type[Exception]] = {
    "nan is out of range for an Integer": ValueError,
    "is out of range for an Integer": OverflowError,
    "outgrown 64 bits": OverflowError,
    "is out of range": IndexError,
    "division by zero": ZeroDivisionError,
    "recursion is too deep": RecursionError,
    "out of memory": MemoryError,
    "is negative": ValueError,
    " differ": ValueError,
    "of an empty vector": ValueError,
    "is not square": LinAlgError,
    "is singular": LinAlgError,
    "is not positive definite": LinAlgError,
    "did not converge": LinAlgError,
}
_NAMED = re.compile(r"(.*?:\d+:\d+: |)(\w+): (.*)", re.DOTALL)


def cause_of(
    error: ExecutionError, raised: Mapping[str, type[BaseException]]
) -> tuple[type[BaseException] | None, str]:
    """The class that Python would raise, and the message without that class's name."""
    if (named := _NAMED.fullmatch(str(error))) and named[2] in raised:
        return raised[named[2]], named[1] + (named[3] or raised[named[2]].__name__)
    return next((kind for words, kind in _CAUSES.items() if words in str(error)), None), str(error)


def learns(memory: Memory, kind: type[BaseException] | None, message: str) -> bool:
    """Whether the error only shows that a more general translation is needed, as it then notes."""
    place = message.rpartition(": ")[0]
    if kind is Stretch and not memory.stretches and "1" in re.findall(r"\d+", message)[-2:]:
        memory.stretches = True
        return True
    if kind is Negative and place not in memory.negatives:
        memory.negatives.add(place)
        return True
    return False


def python_error(kind: type[BaseException] | None, message: str) -> ExecutionError:
    """Stored pickles name this function, so it keeps its name and its parameters."""
    if kind in (None, Unsupported, Negative):
        return ExecutionError(message)
    both = _both(ValueError if kind is Stretch else kind)  # type: ignore[arg-type]
    error: ExecutionError = _built_in_base(both).__new__(both)
    error.args = (message,)
    return error


def _built_in_base(kind: Any) -> Any:
    """The one that lays out its instances."""
    return kind if kind.__module__ == "builtins" else _built_in_base(kind.__base__)


@cache
def _both(kind: type[BaseException]) -> type[ExecutionError]:
    """The user's class may have a constructor of any kind, so it is never called."""

    def reduced(self: BaseException) -> tuple[Callable[..., object], tuple[object, ...]]:
        return python_error, (kind, str(self))

    members = {"__str__": BaseException.__str__, "__reduce__": reduced, "__module__": "ksc"}
    bases: tuple[type, ...] = ExecutionError, kind
    if issubclass(kind, ExecutionError):
        bases = (kind,)
    elif issubclass(ExecutionError, kind):
        bases = (ExecutionError,)
    return type(kind.__name__, bases, members)
