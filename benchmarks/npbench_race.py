"""Race NPBench's kernels against NumPy and Numba, and their gradients against JAX's.

Each contestant has a process of its own on the same cores, and they take turns. A gradient is that
of the sum of the squares of all that a kernel returns or writes, with respect to its float arrays.
"""

import argparse
import select
import sys
from contextlib import ExitStack, suppress
from math import inf, isfinite
from pathlib import Path
from statistics import geometric_mean

from harness import isolation
from harness.npbench_kernels import VERSIONS, Kernel
from harness.timing import peak_megabytes

TURN_SECONDS = 0.1
HEADINGS = (
    "kernel",
    "ksc (ms)",
    "NumPy (ms)",
    "Numba (ms)",
    "speed-up",
    "gradient over function",
    "gradient's speed-up over JAX",
    "its memory over JAX's",
)


def serve(kernel: Kernel, contestant: str, threads: int) -> None:
    """For each line of input, take a turn, and print its least time and the peak memory so far."""
    run = kernel.timer(contestant, threads)
    for _ in sys.stdin:
        times = [run()]
        while sum(times) < TURN_SECONDS and len(times) < 20:
            times.append(run())
        print(min(times), peak_megabytes(), flush=True)


def measured(name: str, options: argparse.Namespace) -> dict[str, tuple[float, float]]:
    """One that fails, or takes too long over a turn, has no entry."""
    found: dict[str, tuple[float, float]] = {}
    threads = dict.fromkeys(("OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), str(options.threads))
    with suppress(isolation.Failure), ExitStack() as stack:
        servers = {}
        for contestant in options.contestants:
            command = [sys.executable, __file__, str(options.folder), "--only", name]
            command += ["--size", options.size, "--threads", str(options.threads)]
            servers[contestant] = stack.enter_context(
                isolation.process(
                    [*command, "--serve", contestant], options.threads, text=True, env=threads
                )
            )
        for round_ in range(options.rounds + 1):  # the first compiles
            for contestant, server in list(servers.items()):
                with suppress(BrokenPipeError):
                    print(file=server.stdin, flush=True)
                is_ready = select.select([server.stdout], [], [], options.patience)[0]
                if not (answer := is_ready and server.stdout.readline()):
                    servers.pop(contestant).kill()
                elif round_:
                    seconds, peak = map(float, answer.split())
                    found[contestant] = min(seconds, found.get(contestant, (inf,))[0]), peak
    return found


def figures(found: dict[str, tuple[float, float]]) -> list[float]:
    def time(prefix: str) -> float:
        return min((found[name][0] for name in found if name.startswith(prefix)), default=inf)

    (ours, _), (slope, peak), (jax, jax_peak) = (
        found.get(name, (inf, inf)) for name in ("ksc", "ksc gradient", "JAX gradient")
    )
    times = ours, time("NumPy"), time("Numba")
    ratios = min(times[1:]) / ours, slope / ours, jax / slope, peak / jax_peak
    return [*(1e3 * each for each in times), *ratios]


def is_known(figure: float) -> bool:
    return isfinite(figure) and figure > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a checkout of spcl/npbench")
    parser.add_argument("--only", nargs="+", help="the names of some kernels")
    parser.add_argument("--size", default="M")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--patience", type=float, default=60, help="the seconds for one turn")
    parser.add_argument("--contestants", nargs="+", choices=VERSIONS)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    names = options.only or sorted(path.stem for path in options.folder.glob("bench_info/*.json"))
    if options.serve:
        return serve(Kernel(options.folder, *names, options.size), options.serve, options.threads)
    everyone = [name for name in VERSIONS if options.threads > 1 or "Numba " not in name]
    options.contestants = options.contestants or everyone

    def row(*cells: str) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)

    row(*HEADINGS)
    row("---", *["---:"] * (len(HEADINGS) - 1))
    rows = []
    for name in names:
        rows.append(figures(measured(name, options)))
        row(name, *(f"{x:.3g}" if is_known(x) else "–" for x in rows[-1]))
    columns = [list(filter(is_known, column)) for column in zip(*rows, strict=True)][3:]
    row(
        "**geometric mean**",
        "",
        "",
        "",
        *(f"{geometric_mean(c):.2f}" if c else "–" for c in columns),
    )
    return None


if __name__ == "__main__":
    main()
