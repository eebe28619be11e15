"""Time the race's workloads with this checkout of ksc and with another, turn and turn about.

Both stay loaded, each in its own process on the same cores, so a busy spell slows them alike.
"""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from harness import ROOT, isolation
from harness.contestants import Ksc
from harness.timing import least_seconds
from harness.workloads import WORKLOADS, Workload

TURN_SECONDS = 0.1


def serve(workload: Workload, threads: int) -> None:
    """For each line of input, take a turn and print its least time."""
    task = Ksc("ksc", Path(), threads).task(workload, workload.inputs())
    for _ in sys.stdin:
        print(least_seconds(task.run, 1, TURN_SECONDS), flush=True)


def least_times(
    workload: Workload, checkouts: list[Path], options: argparse.Namespace, cache: Path
) -> list[float]:
    command = [sys.executable, __file__, ".", "--serve", workload.name]
    command += ["--threads", str(options.threads)]
    with ExitStack() as stack:
        servers = [
            stack.enter_context(
                isolation.process(
                    command,
                    options.threads,
                    text=True,
                    env={"PYTHONPATH": str(checkout), "KSC_CACHE_DIR": str(cache)},
                )
            )
            for checkout in checkouts
        ]

        def turn(server) -> float:
            print(file=server.stdin, flush=True)
            return float(server.stdout.readline() or "nan")

        rounds = [list(map(turn, servers)) for _ in range(options.rounds + 1)]
    return [min(times) for times in zip(*rounds[1:], strict=True)]  # the first round compiles


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the folder of the other ksc")
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of workloads' names")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cache", type=Path, help="keep compiled code here between runs")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(next(w for w in WORKLOADS if w.name == options.serve), options.threads)

    print("| workload | other (ms) | this (ms) | speed-up |\n| --- | ---: | ---: | ---: |")
    ratios = []
    with TemporaryDirectory() as scratch:
        checkouts, cache = [options.checkout.resolve(), ROOT], options.cache or Path(scratch)
        for workload in (w for w in WORKLOADS if w.name.startswith(tuple(options.only))):
            other, this = least_times(workload, checkouts, options, cache.resolve())
            ratios.append(other / this)
            cells = workload.name, f"{1e3 * other:.3g}", f"{1e3 * this:.3g}", f"{ratios[-1]:.2f}"
            print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nThe geometric mean of the speed-ups is {geometric_mean(ratios):.2f}.")
    return None


if __name__ == "__main__":
    main()
