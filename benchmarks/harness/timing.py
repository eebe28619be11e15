"""How a computation is timed, and its memory read."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Task:
    """A computation whose inputs are ready. Only `run` is timed, and it does all the arithmetic.

    `output` rearranges a result into the form in which contestants are compared.
    """

    run: Callable[[], Any]
    output: Callable[[Any], Any] = lambda result: result


def repeat(run: Callable[[], Any], min_runs: int, min_seconds: float) -> tuple[Any, list[int]]:
    """The last result, and each run's nanoseconds. It runs at least once."""
    times: list[int] = []
    total = 0
    while True:
        start = time.perf_counter_ns()
        result = run()
        times.append(time.perf_counter_ns() - start)
        total += times[-1]
        if len(times) >= min_runs and total >= min_seconds * 1e9:
            return result, times
        del result  # Two results alive at once would double the peak memory.


def least_seconds(run: Callable[[], Any], min_runs: int, min_seconds: float) -> float:
    return min(repeat(run, min_runs, min_seconds)[1]) / 1e9


def peak_megabytes() -> float:
    """This process's largest resident size so far.

    `getrusage` will not do: its figure starts from that of the parent process.
    """
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6
