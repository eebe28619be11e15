"""A race's results as Markdown tables and a chart."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

from harness.ceilings import Ceilings
from harness.contestants import MIN_RUNS, Measurement
from harness.workloads import Suite, Workload

KSC, KSC_THREADED, KSC_LOOPS = "ksc", "ksc, 2 threads", "ksc, no BLAS"
BEGIN, END = "<!-- race: begin -->", "<!-- race: end -->"


@dataclass
class Row:
    """A workload's measurements by contestant. One that failed or disagreed has a fault instead."""

    workload: Workload
    measurements: dict[str, Measurement] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)

    def figure(self, contestant: str, quantity: str = "seconds") -> float | None:
        return getattr(self.measurements.get(contestant), quantity, None)

    def milliseconds(self, contestant: str) -> str:
        seconds = self.figure(contestant)
        return "failed" if contestant in self.faults else number(seconds and 1000 * seconds)

    def speedup(self, contestant: str, rivals: Sequence[str]) -> float | None:
        """How many times as fast as the fastest rival."""
        own = self.figure(contestant)
        times = [seconds for rival in rivals if (seconds := self.figure(rival))]
        return min(times) / own if own and times else None


def number(value: float | None) -> str:
    """Three significant digits, and never an exponent."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if value >= 999.5 else f"{value:#.3g}".rstrip(".")


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])


def markdown(rows: Sequence[Row], peers: Sequence[str], ceilings: Ceilings) -> str:
    gradbench, general, product = ([r for r in rows if r.workload.suite is s] for s in Suite)
    threaded = [row for row in rows if KSC_THREADED in row.measurements | row.faults]
    sections = [
        ("GradBench derivatives", gradbench, lambda some: _times(some, peers)),
        ("Gradients of other programs", general, _general),
        ("The float32 matrix product", product, _product),
        ("The ceilings", gradbench + general, lambda some: _shares(some, ceilings)),
        ("Two threads", threaded, _threads),
        ("Compiling and memory", gradbench + general, _resources),
    ]
    return "\n\n".join(f"### {title}\n\n{text(some)}" for title, some, text in sections if some)


def _times(rows: Sequence[Row], peers: Sequence[str]) -> str:
    names = [KSC, *peers]
    return table(
        ["workload", *(f"{name} (ms)" for name in names), "speed-up"],
        [
            [r.workload.name, *map(r.milliseconds, names), number(r.speedup(KSC, peers))]
            for r in rows
        ],
    )


def _general(rows: Sequence[Row]) -> str:
    speedups = [row.speedup(KSC, ["JAX"]) for row in rows]
    text = _times(rows, ["JAX"])
    if None in speedups:
        return text
    return f"{text}\n\nThe geometric mean of the speed-ups is {number(geometric_mean(speedups))}."


def _product(rows: Sequence[Row]) -> str:
    own = [KSC, KSC_LOOPS]
    return table(
        ["spelling", *(f"{name} (ms)" for name in [*own, "NumPy"]), "speed-up", "without BLAS"],
        [
            [
                row.workload.name,
                *map(row.milliseconds, [*own, "NumPy"]),
                *(number(row.speedup(name, ["NumPy"])) for name in own),
            ]
            for row in rows
        ],
    )


def _shares(rows: Sequence[Row], ceilings: Ceilings) -> str:
    timed = {r.workload.name: ceilings.shares(r.workload, t) for r in rows if (t := r.figure(KSC))}
    cells = [
        [name, *(f"{share:.0%}" if share else "–" for share in shares)]
        for name, shares in timed.items()
        if any(shares)
    ]
    return f"""\
On one core, NumPy's matrix product does {number(ceilings.multiply_adds / 1e9)} billion \
multiply-adds a second, and a large copy reads and writes {number(ceilings.bytes / 1e9)} GB.
These are ksc's shares of that, by the counts in `benchmarks/harness/ceilings.py`. A dash means \
that there is little of it, and over 100% that the data stays in a cache.

{table(["workload", "of the peak", "of the bandwidth"], cells)}"""


def _threads(rows: Sequence[Row]) -> str:
    return table(
        ["workload", "two threads (ms)", "speed-up over one"],
        [
            [r.workload.name, r.milliseconds(KSC_THREADED), number(r.speedup(KSC_THREADED, [KSC]))]
            for r in rows
        ],
    )


def _resources(rows: Sequence[Row]) -> str:
    titles = {
        "first_call": "first call (s)",
        "peak_megabytes": "peak (MB)",
        "growth_megabytes": "growth (MB)",
    }
    columns = [(name, quantity) for quantity in titles for name in (KSC, "JAX")]
    return table(
        ["workload", *(f"{name} {titles[quantity]}" for name, quantity in columns)],
        [[r.workload.name, *(number(r.figure(*column)) for column in columns)] for r in rows],
    )


def method(seconds: float) -> str:
    """The machine, and what the tables' columns mean."""
    processor = next(
        (
            line.partition(":")[2].strip()
            for line in Path("/proc/cpuinfo").read_text().splitlines()
            if line.startswith("model name")
        ),
        platform.machine(),
    )
    return f"""\
Measured by `python benchmarks/race.py` on {processor}, with JAX {version("jax")} and NumPy \
{version("numpy")}.

- Each contestant has a process of its own, pinned to one core, in which glibc keeps freed memory.
- A time is the least of at least {MIN_RUNS} runs and {seconds:g} s, in float64 unless stated. \
Every result is compared with ksc's.
- A speed-up is the fastest peer's time over ksc's. A dash means that there is nothing to measure.
- A first call goes from source to the first result, with an empty cache. ksc compiles a program \
once for all its workloads.
- The peak is the whole process's resident memory. Growth is the part that came after the imports \
and the inputs: the compiler's, the working memory and the result."""


def draw(rows: Sequence[Row], peers: Sequence[str], path: Path) -> None:
    """A bar from 1 to each speed-up, on a logarithmic axis."""
    import matplotlib
    from matplotlib.figure import Figure

    groups = [
        (Suite.GRADBENCH, "GradBench, against the fastest peer", "#1f6fb2"),
        (Suite.GENERAL, "other programs, against JAX", "#d9822b"),
    ]
    figure = Figure(figsize=(9, 7), layout="constrained")
    axes = figure.subplots()
    for suite, label, colour in groups:
        speedups = {
            row.workload.name: speedup
            for row in rows
            if row.workload.suite is suite and (speedup := row.speedup(KSC, peers))
        }
        lengths = [speedup - 1 for speedup in speedups.values()]
        bars = axes.barh(list(speedups), lengths, left=1, color=colour, label=label)
        axes.bar_label(bars, [f"{number(speedup)}×" for speedup in speedups.values()], padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel("how many times as fast ksc computes the derivative, on one core")
    axes.use_sticky_edges = False
    axes.margins(x=0.12, y=0.01)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "race"}):
        figure.savefig(path, metadata={"Date": None})


def publish(
    rows: Sequence[Row], peers: Sequence[str], ceilings: Ceilings, seconds: float, page: Path
) -> None:
    """Replace what stands between the page's markers, or add it at the end."""
    chart = page.with_suffix(".svg")
    draw(rows, peers, chart)
    before, _, rest = (page.read_text(encoding="utf-8") if page.exists() else "").partition(BEGIN)
    after = rest.partition(END)[2] or "\n"
    tables = markdown(rows, peers, ceilings)
    parts = [BEGIN, f"![Speed-ups]({chart.name})", method(seconds), tables, END]
    page.write_text(before + "\n\n".join(parts) + after, encoding="utf-8")
