"""The time and memory of a first gradient, at a program's usual size and at ten times that."""

import argparse
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import isolation
from harness.growing import FAMILIES, first_gradient
from harness.report import number, table

_HEADER = ["program", "sizes", "ksc (s)", "C++ compiler (s)", "peak memory (MB)", "growth in time"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROGRAM", help=", ".join(FAMILIES))
    names = parser.parse_args().names or list(FAMILIES)
    if unknown := [name for name in names if name not in FAMILIES]:
        parser.error(f"there is no program {unknown[0]!r}")

    rows = []
    with TemporaryDirectory() as cache:
        for name in names:
            sizes = FAMILIES[name].usual, 10 * FAMILIES[name].usual
            try:
                small, large = (
                    isolation.call(partial(first_gradient, name, n), cache=Path(cache))
                    for n in sizes
                )
            except isolation.Failure as failure:
                sys.exit(f"{name}: {failure}")
            figures = [" → ".join(map(number, pair)) for pair in zip(small, large, strict=True)]
            growth = number(sum(large[:2]) / sum(small[:2]))
            rows.append([name.replace("_", ": "), " → ".join(map(str, sizes)), *figures, growth])
    print(table(_HEADER, rows))


if __name__ == "__main__":
    main()
