"""Random arguments for the programs of benchmarks/programs, each named after its file."""

from itertools import pairwise

import numpy as np


def dense(rng, batch, inputs, width):
    classes = 10
    layers = tuple(
        (rng.normal(scale=before**-0.5, size=(before, after)), rng.normal(scale=0.1, size=after))
        for before, after in pairwise([inputs, width, width, classes])
    )
    return layers, rng.normal(size=(batch, inputs)), rng.integers(classes, size=batch)


def convolution(rng, batch, channels, side):
    """Filters of 3 x 3, and twice as many channels out as in."""
    return (
        rng.normal(scale=0.1, size=(2 * channels, channels, 3, 3)),
        rng.normal(size=(batch, channels, side, side)),
        rng.uniform(size=(batch, 2 * channels, side - 2, side - 2)),
    )


def diffusion(rng, side, steps):
    return rng.uniform(size=(side, side)), rng.uniform(size=(side, side)), np.full(steps, 0.02)


def ratings(rng, users, items, known, rank):
    return (
        (rng.normal(size=(users, rank)), rng.normal(size=(items, rank))),
        rng.integers(users, size=known),
        rng.integers(items, size=known),
        rng.uniform(1, 5, size=known),
    )


def gravity(rng, bodies):
    return rng.normal(size=(bodies, 3)), rng.uniform(0.5, 2, size=bodies), 0.01


def recurrent(rng, steps, inputs, width):
    parameters = (
        rng.normal(scale=0.8 * width**-0.5, size=(width, width)),
        rng.normal(scale=inputs**-0.5, size=(width, inputs)),
        rng.normal(scale=0.1, size=width),
        rng.normal(size=width),
    )
    return parameters, rng.normal(size=(steps, inputs)), rng.normal(size=steps)


def options(rng, n):
    market = rng.uniform(50, 150, size=n), rng.uniform(0.1, 0.5, size=n)
    return market, rng.uniform(50, 150, size=n), rng.uniform(0.25, 3, size=n), 0.03


def paths(rng, paths, steps):
    return (0.03, 0.2, 0.5), rng.normal(size=(paths, steps)), 1.05


def product(rng, n):
    return tuple(rng.standard_normal((2, n, n), dtype=np.float32))
