"""How near a time is to what the core and its memory allow."""

from dataclasses import dataclass

import numpy as np

from harness.timing import least_seconds
from harness.workloads import Workload

_WORD = 8

# In a derivative's sums of products, for the programs that are mostly those.
_MULTIPLY_ADDS = {
    "gmm": lambda d, k, n: 3 * n * k * d * (d + 1) / 2,
    "kmeans": lambda k, n, d: n * k * d,
    "llsq": lambda n, m: 3 * n * m,
    "ht": lambda vertices, points: 26 * (22 * 12 * vertices + 9 * points),
    "dense": lambda batch, inputs, width: batch * width * (2 * inputs + 3 * width + 30),
    "convolution": lambda batch, channels, side: 4 * batch * (3 * channels * (side - 2)) ** 2,
    "ratings": lambda users, items, known, rank: 3 * known * rank,
    "recurrent": lambda steps, inputs, width: steps * width * (3 * width + 2 * inputs),
}
# In its large arguments and results, and in a time loop's states, which are written and read once.
_NUMBERS = {
    "lse": lambda n: 2 * n,
    "lstm": lambda layers, characters, bits: 4 * layers * characters * bits,
    "ba": lambda n, m, p: 36 * p,
    "ode": lambda n, s: 2 * n * s,
    "ht": lambda vertices, points: 28 * 3 * points,
    "diffusion": lambda side, steps: 2 * steps * side**2,
    "ratings": lambda users, items, known, rank: 3 * known + 2 * (users + items) * rank,
    "options": lambda n: 6 * n,
    "paths": lambda paths, steps: paths * steps,
}


@dataclass(frozen=True)
class Ceilings:
    """Each is for one second."""

    multiply_adds: float
    bytes: float

    def shares(self, workload: Workload, seconds: float) -> list[float | None]:
        """Of the peak and of the bandwidth, where they have been counted."""
        return [
            counts[workload.program](**workload.sizes) / rate / seconds
            if workload.program in counts
            else None
            for counts, rate in (
                (_MULTIPLY_ADDS, self.multiply_adds),
                (_NUMBERS, self.bytes / _WORD),
            )
        ]


def measure() -> Ceilings:
    """By NumPy's matrix product, and by a copy that is too large for any cache."""
    a, source = np.ones((1536, 1536)), np.ones(2**25)
    target = source.copy()
    product = least_seconds(lambda: a @ a, 3, 1.0)
    copy = least_seconds(lambda: np.copyto(target, source), 3, 1.0)
    return Ceilings(len(a) ** 3 / product, 2 * source.nbytes / copy)
