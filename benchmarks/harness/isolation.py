"""Processes that have a core to themselves and an allocator that keeps its pages."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness import ROOT

# By default glibc returns large blocks to the system, and a contestant that allocates its
# temporaries afresh then spends most of its time in page faults.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


class Failure(Exception):
    """A process gave no answer. The message says why."""


def available_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def run(
    command: Sequence[str],
    *,
    cores: int = 1,
    stdin: bytes = b"",
    cwd: Path | None = None,
    environment: Mapping[str, str] | None = None,
) -> bytes:
    """What a command prints when it, and all that it starts, may use so many cores."""
    allowed = available_cores()[-cores:]
    try:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            cwd=cwd,
            env={**os.environ, **KEEP_FREED_MEMORY, **(environment or {})},
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
    except OSError as error:
        raise Failure(str(error)) from error
    if done.returncode:
        raise Failure(f"exit status {done.returncode}\n{done.stderr.decode(errors='replace')}")
    return done.stdout


def call(function: Callable[[], Any], *, cores: int = 1, cache: Path | None = None) -> Any:
    """The result of a function of this package, in a new process. `cache` is ksc's."""
    with TemporaryDirectory() as folder:
        answer = Path(folder, "answer")
        run(
            [sys.executable, "-m", __name__, str(answer)],
            cores=cores,
            stdin=pickle.dumps(function),
            cwd=ROOT / "benchmarks",
            environment={"KSC_CACHE_DIR": str(cache.resolve())} if cache else None,
        )
        return pickle.loads(answer.read_bytes())


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(pickle.load(sys.stdin.buffer)()))
