"""Facts about functions that may call one another, as the least solution of their equations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

Key = TypeVar("Key")
Fact = TypeVar("Fact")


class Summaries(Generic[Key, Fact]):
    """`find` may ask for other summaries, as known so far. It runs again whenever they grow."""

    def __init__(self, find: Callable[[Key], Iterable[Fact]]) -> None:
        self._find = find
        self._known: dict[Key, frozenset[Fact]] = {}
        self._askers: dict[Key, dict[Key, None]] = defaultdict(dict)
        self._pending: dict[Key, None] = {}
        self._current: Key | None = None

    def __getitem__(self, key: Key) -> frozenset[Fact]:
        if key not in self._known:
            self._known[key], self._pending[key] = frozenset(), None
        if self._current is None:
            self._solve()
        else:
            self._askers[key][self._current] = None
        return self._known[key]

    def _solve(self) -> None:
        while self._pending:
            self._current = key = next(reversed(self._pending))
            del self._pending[key]
            try:
                found = self._known[key].union(self._find(key))
            except BaseException:  # what is half solved must not be taken for an answer
                self._known, self._pending = {}, {}
                raise
            finally:
                self._current = None
            if found != self._known[key]:
                self._known[key] = found
                self._pending |= self._askers[key]
