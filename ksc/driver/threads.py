"""How many threads a call may use."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from ksc.backends.toolchain import platform
from ksc.lang.errors import ArgumentError

MAX_THREADS = 1024


def thread_count(asked: int | None) -> int:
    if asked is not None:
        return _checked("threads", str(asked))
    if given := os.environ.get("KSC_NUM_THREADS", "").strip():
        return _checked("KSC_NUM_THREADS", given)
    # This one may be a list, for nested loops. It is not ours, so a bad value is no error.
    shared = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if shared.isdecimal() and int(shared):
        return min(int(shared), MAX_THREADS)
    return min(platform.cores(), cpu_quota(), MAX_THREADS)


def _checked(name: str, given: str) -> int:
    if not (given.isdecimal() and 1 <= int(given) <= MAX_THREADS):
        raise ArgumentError(f"{name} must be a number from 1 to {MAX_THREADS}, not {given!r}")
    return int(given)


@cache
def cpu_quota(root: Path = Path("/")) -> int:
    """The cores' worth of time that a container allows, rounded up."""
    quota = MAX_THREADS
    for files in _quota_files(root):
        with suppress(OSError, ValueError):  # no such file, or "max"
            time, period = map(int, " ".join(file.read_text() for file in files).split())
            if time > 0:
                quota = min(quota, math.ceil(time / period))
    return quota


def _quota_files(root: Path) -> Iterator[list[Path]]:
    """Those of this process's control group and of its ancestors, in either version."""
    groups = root / "proc/self/cgroup"
    for line in os.fsdecode(groups.read_bytes()).splitlines() if groups.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            own = Path(group.lstrip("/"))
            for folder in own, *own.parents:
                yield [root / "sys/fs/cgroup" / controllers / folder / name for name in names]
