"""Tells whether files have changed, without reading them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    path: str
    size: int
    modified_ns: int
    changed_ns: int  # unlike the other time, no copy or archive can set it back


def stamps(paths: Iterable[str | Path]) -> list[Stamp]:
    """Of those that exist."""
    found = []
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116 - pathlib would double the time
            found.append(Stamp(str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return found


def are_current(taken: list[Stamp]) -> bool:
    return stamps(stamp.path for stamp in taken) == taken


def changed_since(paths: list[str], time_ns: int) -> bool:
    found = stamps(paths)
    return len(found) < len(paths) or any(stamp.changed_ns >= time_ns for stamp in found)
