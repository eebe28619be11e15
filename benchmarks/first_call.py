"""How long a first derivative takes in ksc, with an empty cache and a warm one, and in JAX.

Each time is from a fresh process, and is the least of several. A first result goes from the source
to the end of the first call, after the imports. A warm start goes from after NumPy's import to the
same point, less the time of a second call. With --npbench, the first calls of NPBench's kernels, at
their smallest size, are raced against Numba's.
"""

import argparse
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from harness import first_results, isolation
from harness.first_results import InPython
from harness.npbench_kernels import Kernel
from harness.report import number, table
from harness.workloads import WORKLOADS, Suite

_BY_PROGRAM = {w.program: w for w in reversed(WORKLOADS) if w.suite is not Suite.PRODUCT}
CASES = [
    InPython("grad", "log_sum_exp"),
    InPython("hessian", "rosenbrock"),
    *reversed(_BY_PROGRAM.values()),
]


def seconds(case, clock, cores):
    """Those of ksc's first result, of JAX's, and of a warm start."""
    run, own = partial(isolation.call, cores=cores), partial(first_results.of_ksc, case, clock)
    with TemporaryDirectory() as cache:
        cold = run(partial(own, counts_import=False), cache=Path(cache))
        warm = run(partial(own, counts_import=True), cache=Path(cache))
    return cold, run(partial(first_results.of_jax, case, clock)), warm


def against_numba(folder, clock, cores):
    """A kernel that Numba cannot compile is left out."""
    rows = []
    for name in sorted(path.stem for path in folder.glob("bench_info/*.json")):
        first = partial(first_results.of_kernel, Kernel(folder.resolve(), name, "S"), clock)
        with TemporaryDirectory() as cache:
            ours = isolation.call(partial(first, "ksc"), cores=cores, cache=Path(cache))
        with suppress(isolation.Failure):
            rows.append([name, ours, isolation.call(partial(first, "Numba"), cores=cores)])
    rows.append(["**geometric mean**", *(geometric_mean(row[k] for row in rows) for k in (1, 2))])
    cells = [[name, *map(number, times)] for name, *times in rows]
    return table(["kernel", "ksc first call (s)", "Numba (s)"], cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the first words of workloads; by default, all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cores", type=int, default=len(isolation.available_cores()))
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    parser.add_argument("--npbench", type=Path, metavar="FOLDER", help="a checkout of it")
    options = parser.parse_args()
    clock = first_results.processor_time if options.cpu_time else time.perf_counter
    if options.npbench:
        print(against_numba(options.npbench, clock, options.cores))
        return
    rows = []
    for case in CASES:
        if case.name.startswith(tuple(options.names or [""])):
            rounds = [seconds(case, clock, options.cores) for _ in range(options.rounds)]
            least = [None if None in times else min(times) for times in zip(*rounds, strict=True)]
            rows.append([case.name, *map(number, least)])
    print(table(["workload", "ksc first result (s)", "JAX (s)", "ksc warm start (s)"], rows))


if __name__ == "__main__":
    main()
