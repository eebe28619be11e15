"""The registry: all that ksc and its plugins offer by name, and who offers it."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

from ksc.lang.errors import KscError

T = TypeVar("T")

BUILT_IN = "ksc"

_POINTS: list[Point[Any]] = []


class Point(Mapping[str, T], Generic[T]):
    """An extension point. The layer that reads a point declares it, and adds its own entries."""

    def __init__(self, what: str) -> None:
        self.what = what
        self._entries: dict[str, tuple[str, T]] = {}
        _POINTS.append(self)

    def __getitem__(self, name: str) -> T:
        return self._entries[name][1]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def owner(self, name: str) -> str:
        return self._entries[name][0]

    def add(self, name: str, value: T, owner: str = BUILT_IN) -> None:
        if name in self:
            raise KscError(f"`{self.owner(name)}` already has a {self.what} called `{name}`")
        self._entries[name] = owner, value

    def missing(self, name: str) -> str:
        """What to say of a name that is not here."""
        nearest = difflib.get_close_matches(name, self, 1)
        advice = f"did you mean `{nearest[0]}`?" if nearest else f"try {', '.join(self)}"
        return f"there is no {self.what} `{name}`; {advice}"


def withdraw(owner: str) -> None:
    for point in _POINTS:
        point._entries = {k: entry for k, entry in point._entries.items() if entry[0] != owner}
