"""Lets a process fork while another of its threads is compiling.

Note [Forks]
A child has only the thread that forked, so a lock that another thread held is never released. Each
lock that the compiler can hold is dealt with in one of three ways:
- Our own are made anew in the child: see `Lock`.
- Python's own cannot be, so a fork waits for the short steps that hold one, such as an import: see
  `postponed`. It never waits for a whole compile, nor for a call.
- Python 3.11's `functools.cached_property` holds one for as long as it computes. Ours has none.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

_LONGEST_WAIT_SECONDS = 10  # a step may itself be waiting for a lock that the forking thread holds

_changed = threading.Condition()
_postponing: list[int] = []  # threads


class Lock:
    """A reentrant lock that is free in a child. It is never collected, so it suits a global."""

    def __init__(self) -> None:
        self._renew()
        os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self._lock = threading.RLock()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            yield


@contextmanager
def postponed() -> Iterator[None]:
    """No other thread forks within this block. Any number may be in such blocks at once."""
    with _changed:
        _postponing.append(threading.get_ident())
    try:
        yield
    finally:
        with _changed:
            _postponing.remove(threading.get_ident())
            _changed.notify_all()


def _before_fork() -> None:
    _changed.acquire()
    _changed.wait_for(lambda: set(_postponing) <= {threading.get_ident()}, _LONGEST_WAIT_SECONDS)


def _in_child() -> None:
    _postponing[:] = [thread for thread in _postponing if thread == threading.get_ident()]
    _changed.release()


os.register_at_fork(before=_before_fork, after_in_parent=_changed.release, after_in_child=_in_child)

if TYPE_CHECKING:
    from functools import cached_property as cached_property  # noqa: TID251
else:

    class cached_property:
        """As in Python 3.12: threads that ask at once may each compute the value."""

        def __init__(self, compute: Callable[[Any], object]) -> None:
            self.compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            return vars(instance).setdefault(self.compute.__name__, self.compute(instance))
