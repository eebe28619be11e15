"""Checks many programs after every pass, and prints each fault with a small program that has it."""

import argparse
import json
import os
import sys
from collections import Counter
from contextlib import ExitStack
from functools import partial
from itertools import groupby
from pathlib import Path

from generator.campaign import Report, check_block, described, shrunk_case, workers
from generator.cases import BLOCK, Case, blocks, seed_range, target_of
from generator.native import BUILDS

_ROTA = "quick short quick address quick quick long thread quick quick".split()  # noqa: SIM905


def parse_arguments():
    parser = argparse.ArgumentParser("python -m generator", description=__doc__)
    parser.add_argument("seeds", type=seed_range, help="FIRST:STOP, or one seed")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes work at once")
    parser.add_argument("--journal", type=Path, help="a file of results, from which a run resumes")
    parser.add_argument(
        "--compile",
        type=int,
        default=10,
        metavar="N",
        help=f"run one block of {BLOCK} seeds in N as C++ too; 0 for none (default: 10)",
    )
    parser.add_argument("--build", choices=BUILDS, help="of all C++, in place of each in turn")
    parser.add_argument("--no-shrink", dest="shrink", action="store_false")
    return parser.parse_args()


def build_of(seeds, options):
    block = seeds.start // BLOCK
    if not options.compile or block % options.compile:
        return None
    build = _ROTA[block // options.compile % len(_ROTA)]
    is_idle = build == "thread" and not target_of(seeds.start).threaded
    return options.build or ("address" if is_idle else build)


def work(seeds, options):
    return check_block(seeds, build_of(seeds, options))


def read_journal(path):
    """A last line that was cut short is left out."""
    lines = path.read_text().split("\n")[:-1] if path and path.exists() else []
    return [Report(**json.loads(line)) for line in lines]


def run(options):
    wanted = {(seeds.start, seeds.stop): seeds for seeds in blocks(options.seeds)}
    earlier = read_journal(options.journal)
    reports = [report for report in earlier if wanted.pop(tuple(report.seeds), None)]
    with ExitStack() as stack:
        journal = stack.enter_context((options.journal or Path(os.devnull)).open("w", buffering=1))
        journal.writelines(f"{json.dumps(vars(report))}\n" for report in earlier)
        pool, kinds = stack.enter_context(workers(options.jobs)), set()
        for report in pool.imap_unordered(partial(work, options=options), wanted.values()):
            reports.append(report)
            print(json.dumps(vars(report)), file=journal)
            for seed, kind, detail in report.faults:
                fault = Case.of(seed), kind, detail
                if options.shrink and kind not in kinds:  # it is slow, so once for each kind
                    fault = shrunk_case(*fault, report.build)
                kinds.add(kind)
                print(described(*fault), flush=True)
            if len(reports) % 100 == 0:
                print(f"; {len(reports) * BLOCK:,} seeds so far", file=sys.stderr)
    return reports


def summary(reports):
    tally = Counter()
    for report in reports:
        tally.update(report.tally)
    digests = [digest for report in reports for digest in report.digests]
    lines = [
        f"{len(digests):,} programs passed in the interpreters, {len(set(digests)):,} distinct"
    ]
    for heading, keys in groupby(sorted(tally), lambda key: key.partition(": ")[0]):
        counts = {key.partition(": ")[2]: tally[key] for key in keys}
        listed = ", ".join(f"{name} {count:,.0f}" for name, count in counts.items())
        lines.append(f"{heading}: {listed}")
    faults = sorted((kind, seed) for report in reports for seed, kind, _ in report.faults)
    for kind, found in groupby(faults, lambda fault: fault[0]):
        seeds = [seed for _, seed in found]
        lines.append(f"FAULT {kind}: {len(seeds)}, at seeds {' '.join(map(str, seeds[:10]))}")
    return "\n".join(lines)


def main():
    reports = run(parse_arguments())
    print(summary(reports))
    return 1 if any(report.faults for report in reports) else 0


if __name__ == "__main__":
    sys.exit(main())
