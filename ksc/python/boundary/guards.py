"""The Python that runs at every call, to fetch a translation's inputs and see that it serves.

Note [Guards]
The function is an argument too, and its globals, closure and defaults are reached from it. Each
value that staging reads gets a line of Python that fetches it again, and a *guard*: a test that it
is still of the same kind. Numbers and arrays become parameters of the program. So a translation
serves every call that passes its guards, and can never be stale. For `SCALE * x.sum()`:

    if not (type(f) is c0 and f.__code__ is c1): return None
    v1 = args[0]
    if not (type(v1) is ndarray and v1.dtype == c2 and v1.ndim == 1 and ...): return None
    v2 = f.__globals__[c3]
    if not (type(v2) is c4): return None
    return (v1, v2), ()

The variable that holds a value there, such as `v1`, is its *path*.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np


class Guards:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.constants: dict[str, object] = {"asarray": np.asarray}
        self.originals: dict[str, object] = {}  # by path, in this call
        self._names: dict[int, str] = {}
        self._tests: set[str] = set()

    def constant(self, value: object) -> str:
        """A name for it, so that the code holds none of the user's text."""
        name = self._names.setdefault(id(value), f"c{len(self._names)}")
        self.constants[name] = value
        return name

    def fetch(self, value: object, source: str) -> str:
        """Gives it a path. `source` is the Python that fetches it."""
        path = f"v{len(self.lines)}"
        self.lines.append(f"{path} = {source}")
        self.originals[path] = value
        return path

    def require(self, test: str) -> None:
        if test not in self._tests:
            self._tests.add(test)
            self.lines.append(f"if not ({test}): return None")

    def identical(self, source: str, value: object) -> None:
        self.require(f"{source} is {self.constant(value)}")

    def equal(self, source: str, value: object) -> None:
        self.require(f"{source} == {self.constant(value)}")

    def are_identical(self, first: str, second: str) -> bool:
        answer = self.originals[first] is self.originals[second]
        self.require(f"({first} is {second}) is {answer}")
        return answer

    def tried(self) -> list[str]:
        """All the lines. A value that can no longer be fetched fails, as a guard does."""
        return [
            "try:",
            *(f"    {line}" for line in self.lines),
            "except (AttributeError, LookupError, TypeError, ValueError): return None",
        ]

    def compiled(self, name: str, params: str, lines: Sequence[str]) -> Callable[..., Any]:
        """A function that can see the constants."""
        text = "\n    ".join([f"def {name}({params}):", *lines])
        scope: dict[str, Any] = dict(self.constants)
        exec(compile(text, f"<ksc {name}>", "exec"), scope)
        function: Callable[..., Any] = scope[name]
        return function


def tuple_of(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"
