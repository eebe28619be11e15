"""A gradient's time over its function's, for each kind of program, at a size and at ten times it.

A ratio that grows with the size would mean that the gradient does asymptotically more work.
"""

import argparse
import sys
from functools import partial
from statistics import median

import numpy as np
from rich.console import Console
from rich.progress import track

import ksc
from harness import PROGRAMS
from harness.report import number, table
from harness.timing import least_seconds

KINDS = [
    "gather",
    "stencil",
    "sparse_rows",
    "matrix_vector",
    "ragged",
    "aliasing_branch",
    "returned_row",
    "fold_capturing",
    "fold_swapping",
    "moving_average",
    "tail_recursion",
    "tree_recursion",
]


def arguments(size: int):
    rng = np.random.default_rng(0)
    return rng.normal(size=size), rng.integers(size, size=size)


def is_gradient(gradient, function) -> bool:
    """Whether it matches a central difference, along a direction that changes no sign in x."""
    x, at = arguments(64)
    direction, step = x * np.cos(np.arange(len(x))), 1e-6
    rise = function(x + step * direction, at) - function(x - step * direction, at)
    return bool(np.isclose(gradient(x, at) @ direction, rise / (2 * step), rtol=1e-5, atol=1e-7))


def cost(gradient, function, size: int, seconds: float) -> float:
    args = arguments(size)
    over, under = (least_seconds(partial(f, *args), 5, seconds) for f in (gradient, function))
    return over / under


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=20_000, help="the smaller size, 16 or more")
    parser.add_argument("--seconds", type=float, default=0.2, help="how long to repeat each call")
    parser.add_argument("--only", action="append", choices=KINDS, help="may be repeated")
    options = parser.parse_args()
    if options.size < 16:
        parser.error("--size must be 16 or more")

    module = ksc.load(PROGRAMS / "kinds.ks", threads=1)
    sizes = options.size, 10 * options.size
    ratios = {}
    for kind in track(options.only or KINDS, "timing", console=Console(stderr=True)):
        function = module[kind]
        gradient = ksc.grad(function)
        if not is_gradient(gradient, function):
            sys.exit(f"the gradient of {kind} is wrong")
        ratios[kind] = [cost(gradient, function, size, options.seconds) for size in sizes]
    ratios["**median**"] = [median(column) for column in zip(*ratios.values(), strict=True)]
    rows = [[kind, *map(number, pair)] for kind, pair in ratios.items()]
    print(table(["gradient over function", *(f"n = {size:,}" for size in sizes)], rows))


if __name__ == "__main__":
    main()
