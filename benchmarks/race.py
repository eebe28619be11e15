"""Race ksc against JAX, NumPy and any GradBench tools, on Linux, and check that the results agree.

It prints its tables. A run of everything also writes them, with a chart, to docs/performance.md.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.progress import track

from harness import ROOT, ceilings, isolation, report
from harness.agreement import difference
from harness.contestants import Contestant, Enzyme, Jax, Ksc, NumPy, Tool
from harness.report import KSC, KSC_LOOPS, KSC_THREADED, Row
from harness.workloads import WORKLOADS, Suite, Workload

TOLERANCES = {Suite.GRADBENCH: 1e-7, Suite.GENERAL: 1e-7, Suite.PRODUCT: 1e-4}
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def parse_arguments() -> argparse.Namespace:
    names = [suite.value for suite in Suite] + list(dict.fromkeys(w.program for w in WORKLOADS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        action="extend",
        nargs="+",
        metavar="NAME",
        help=f"a workload's first words, as in 'gmm d=20', or one of: {', '.join(names)}",
    )
    parser.add_argument("--ksc-only", action="store_true", help="time ksc on one core, unchecked")
    parser.add_argument("--enzyme", action="store_true", help="race PyPI's enzyme-ad too")
    parser.add_argument(
        "--tool",
        action="append",
        nargs=2,
        default=[],
        metavar=("NAME", "COMMAND"),
        help="race a GradBench tool too; may be repeated",
    )
    parser.add_argument(
        "--skip",
        action="append",
        nargs=2,
        default=[],
        metavar=("NAME", "EVAL"),
        help="leave a tool out of an eval, as when it computes something else; may be repeated",
    )
    parser.add_argument("--seconds", type=float, default=0.5, help="how long to repeat each call")
    parser.add_argument(
        "--page", type=Path, help="write to this Markdown file, whatever was raced", metavar="FILE"
    )
    options = parser.parse_args()
    for name in options.only or []:
        if not any(is_named(workload, name) for workload in WORKLOADS):
            parser.error(f"no workload is named {name!r}")
    if options.page is None and not (options.only or options.ksc_only):
        options.page = ROOT / "docs" / "performance.md"
    return options


def is_named(workload: Workload, name: str) -> bool:
    return name == workload.suite.value or f"{workload.name} ".startswith(f"{name} ")


def entrants(workload: Workload, options: argparse.Namespace, caches: Path) -> list[Contestant]:
    own: list[Contestant] = [Ksc(KSC, caches)]
    if workload.suite is Suite.PRODUCT:
        own.append(Ksc(KSC_LOOPS, caches, passes="loops"))
    if options.ksc_only:
        return own
    if workload.on_two_threads and len(isolation.available_cores()) >= 2:
        own.append(Ksc(KSC_THREADED, caches, threads=2))
    tools = [
        Tool(name, command)
        for name, command in options.tool
        if workload.suite is Suite.GRADBENCH and [name, workload.program] not in options.skip
    ]
    if workload.suite is Suite.PRODUCT:
        return [*own, NumPy()]
    return [*own, Jax(), *[Enzyme()] * options.enzyme, *tools]


def race(workload: Workload, contestants: list[Contestant], seconds: float) -> Row:
    """The first contestant that answers sets the result that the others must match."""
    row = Row(workload)
    reference = None
    for contestant in contestants:
        try:
            measurement = contestant.measure(workload, seconds)
        except isolation.Failure as failure:
            row.faults[contestant.name] = str(failure)
            continue
        if measurement is None:
            continue
        reference = reference or (contestant.name, measurement.output)
        gap = difference(reference[1], measurement.output)
        if gap <= TOLERANCES[workload.suite]:
            row.measurements[contestant.name] = replace(measurement, output=None)
        else:
            row.faults[contestant.name] = f"its result differs from {reference[0]}'s by {gap:.1e}"
    return row


def main() -> None:
    options = parse_arguments()
    chosen = [w for w in WORKLOADS if any(is_named(w, name) for name in options.only or [w.name])]
    rows = []
    with TemporaryDirectory() as caches:
        for workload in track(chosen, "racing", console=console):
            row = race(workload, entrants(workload, options, Path(caches)), options.seconds)
            times = (f"{name} {row.milliseconds(name)} ms" for name in row.measurements)
            console.print(f"{workload.name}: {'; '.join(times)}")
            for name, fault in row.faults.items():
                console.print(f"{name} failed on {workload.name}: {fault}", style="red")
            rows.append(row)

    peers = [Jax().name, *[Enzyme().name] * options.enzyme, *(name for name, _ in options.tool)]
    limits = isolation.call(ceilings.measure)
    print(report.markdown(rows, peers, limits))
    if options.page:
        report.publish(rows, peers, limits, options.seconds, options.page)
    sys.exit(any(row.faults for row in rows))


if __name__ == "__main__":
    main()
