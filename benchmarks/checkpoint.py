"""The time and memory of the gradient of a long fold, with and without `checkpoint`."""

import argparse
import sys
from functools import partial

from harness import checkpointing, isolation
from harness.agreement import difference
from harness.report import number, table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000, help="the length of the fold")
    parser.add_argument("--width", type=int, default=1000, help="how many floats its state holds")
    options = parser.parse_args()

    results = {}
    for function in ("stored", "checkpointed"):
        measure = partial(checkpointing.measure, function)
        try:
            # A first process fills the cache, so that compiling leaves no peak in the second.
            isolation.call(partial(measure, 1, 1))
            results[function] = isolation.call(partial(measure, options.steps, options.width))
        except isolation.Failure as failure:
            sys.exit(f"{function}: {failure}")

    stored, checkpointed = results.values()
    if (gap := difference(stored.output, checkpointed.output)) > 1e-10:
        sys.exit(f"the gradients differ by {gap:.1e}")
    rows = [
        [name, *map(number, (r.seconds, r.seconds / stored.seconds, r.growth_megabytes))]
        for name, r in results.items()
    ]
    print(table(["states", "time (s)", "relative time", "peak working memory (MB)"], rows))


if __name__ == "__main__":
    main()
