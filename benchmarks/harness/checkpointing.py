"""One side of the checkpoint benchmark, for a process of its own."""

from functools import partial

import numpy as np

import ksc
from harness import PROGRAMS
from harness.contestants import Measurement
from harness.timing import peak_megabytes, repeat


def measure(function: str, steps: int, width: int) -> Measurement:
    gradient = ksc.grad(ksc.load(PROGRAMS / "oscillators.ks", threads=1)[function])
    start = np.random.default_rng(0).uniform(size=width)
    time_steps = np.full(steps, 1e-4)
    gradient(start, time_steps[:1])  # The compiler's memory is not the gradient's.
    before = peak_megabytes()
    result, times = repeat(partial(gradient, start, time_steps), min_runs=3, min_seconds=0)
    peak = peak_megabytes()
    return Measurement(min(times) / 1e9, result, None, peak, peak - before)
