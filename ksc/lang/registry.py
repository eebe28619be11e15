"""The registry: all that ksc and its plugins offer by name, and who offers it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from ksc.lang.errors import CompileError, KscError

T = TypeVar("T")

BUILT_IN = "ksc"

_POINTS: list[Point[Any]] = []


class Point(Mapping[str, T], Generic[T]):
    """An extension point. The layer that reads a point declares it, and adds its own entries."""

    def __init__(self, what: str) -> None:
        self.what = what
        self._entries: dict[str, tuple[str, T]] = {}
        self._yielding: dict[str, tuple[str, T]] = {}
        _POINTS.append(self)

    def __getitem__(self, name: str) -> T:
        return self._entries[name][1]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def owner(self, name: str) -> str:
        return self._entries[name][0]

    def add(self, name: str, value: T, owner: str = BUILT_IN, *, yields: bool = False) -> None:
        """An entry that `yields` gives its name up to a plugin, which may have had it first."""
        if yields:
            self._yielding[name] = owner, value
        if name in self and self._entries[name] != self._yielding.get(name):
            raise KscError(f"the {self.what} `{name}` belongs to `{self.owner(name)}` already")
        self._entries[name] = owner, value

    def missing(self, name: str) -> str:
        """What to say of a name that is not here."""
        from difflib import get_close_matches

        if nearest := get_close_matches(name, self, 1):
            return f"there is no {self.what} `{name}`; did you mean `{nearest[0]}`?"
        advice = f"try {', '.join(self)}" if self else "is its plugin installed?"
        return f"there is no {self.what} `{name}`; {advice}"

    def describe(self, name: str) -> str:
        return f"the {self.what} `{name}` of the plugin `{self.owner(name)}`"


class Offer:
    """Entries that wait to be added to their points, all under one owner."""

    def __init__(self) -> None:
        self._entries: list[tuple[Point[Any], str, object]] = []


def accept(offer: Offer, owner: str) -> None:
    for point, name, value in offer._entries:
        point.add(name, value, owner)


def withdraw(owner: str) -> None:
    for point in _POINTS:
        kept = {k: entry for k, entry in point._entries.items() if entry[0] != owner}
        point._entries = kept | {k: e for k, e in point._yielding.items() if k not in kept}


class Obstacle(CompileError):
    """A fault of the program, which a plugin's code met and is not to be blamed for."""


@contextmanager
def blaming(culprit: str, kind: type[KscError] = CompileError) -> Iterator[None]:
    """Runs a plugin's code. Whatever goes wrong there is reported under the plugin's name."""
    try:
        yield
    except (Obstacle, MemoryError):
        raise
    except KscError as error:
        raise kind(f"{culprit} failed: {error}") from error
    except (Exception, SystemExit) as error:
        raise kind(f"{culprit} failed: {type(error).__name__}: {error}") from error
