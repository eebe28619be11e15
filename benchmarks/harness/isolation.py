"""Processes that have a core to themselves and an allocator that keeps its pages."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import Any

from harness import ROOT

# By default glibc returns large blocks to the system, and a contestant that allocates its
# temporaries afresh then spends most of its time in page faults.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


class Failure(Exception):
    """A process gave no answer. The message says why."""


def available_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def keep_to_cores(count: int) -> None:
    """Starts this process again if it has more, since a BLAS counts them when it is loaded."""
    if len(cores := available_cores()) > count:
        os.sched_setaffinity(0, cores[-count:])
        os.execv(sys.executable, sys.orig_argv)


@contextmanager
def process(command: Sequence[str], cores: int = 1, **options: Any) -> Iterator[subprocess.Popen]:
    """A command with pipes for its input and output. It, and all it starts, get so many cores."""
    allowed = available_cores()[-cores:]
    with TemporaryFile("w+", errors="replace") as complaints:
        try:
            with subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=complaints,
                env={**os.environ, **KEEP_FREED_MEMORY, **options.pop("env", {})},
                preexec_fn=lambda: os.sched_setaffinity(0, allowed),
                **options,
            ) as child:
                yield child
            if child.returncode:
                raise Failure(f"exit status {child.returncode}")
        except (OSError, Failure) as error:
            complaints.seek(0)
            raise Failure(f"{error}\n{complaints.read()}".strip()) from error


def call(function: Callable[[], Any], *, cores: int = 1, cache: Path | None = None) -> Any:
    """The result of a function of this package, in a new process. `cache` is ksc's."""
    environment = {"KSC_CACHE_DIR": str(cache.resolve())} if cache else {}
    with NamedTemporaryFile() as answer:
        command = [sys.executable, "-m", __name__, answer.name]
        with process(command, cores, cwd=ROOT / "benchmarks", env=environment) as child:
            child.communicate(pickle.dumps(function))
        return pickle.load(answer)


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(pickle.load(sys.stdin.buffer)()))
