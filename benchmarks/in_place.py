"""Loops that update an array, and their gradients, against the same loops in Numba. One core."""

import argparse
import sys
from functools import partial

from harness import in_place, isolation
from harness.report import number, table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=in_place.INPUTS, default=in_place.INPUTS)
    parser.add_argument("--rounds", type=int, default=5, help="of the three contestants in turn")
    options = parser.parse_args()

    rows = []
    for name in options.only:
        try:
            # A first process fills the cache, so that compiling leaves no peak in the second.
            isolation.call(partial(in_place.warm, name))
            r = isolation.call(partial(in_place.race, name, options.rounds))
        except isolation.Failure as failure:
            sys.exit(f"{name}: {failure}")
        if not (r.value_error < 1e-9 and r.slope_error < 1e-3):
            sys.exit(f"{name}: the value is {r.value_error:.1e} off, the slope {r.slope_error:.1e}")
        times = [1e3 * seconds for seconds in (r.numba, r.function, r.gradient)]
        ratios = r.numba / r.function, r.gradient / r.numba
        rows.append([name, *map(number, (*times, *ratios, r.megabytes))])
    headings = "Numba (ms)", "ksc (ms)", "gradient (ms)", "speed-up", "gradient / Numba"
    print(table(["program", *headings, "gradient's memory (MB)"], rows))


if __name__ == "__main__":
    main()
