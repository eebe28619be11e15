"""Estimate the branch lengths of an evolutionary tree, with a model that is recursive and ragged.

One compiled gradient serves every tree. A tracing framework would unroll and compile each anew.
"""

from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import ksc

model = ksc.load(Path(__file__).with_suffix(".ks"))

SPECIES = "human", "chimp", "gorilla", "mouse", "rat", "dog", "cow"
CHILDREN = [[]] * len(SPECIES) + [[0, 1], [7, 2], [3, 4], [8, 9, 5, 6]]
LENGTHS = np.array([0.02, 0.03, 0.05, 0.10, 0.12, 0.20, 0.24, 0.03, 0.15, 0.30])  # above each node


def evolve(rng, count):
    """Sequences that descend from a random one at the root: a row for each site."""
    bases = {len(CHILDREN) - 1: rng.integers(4, size=count)}
    for node in reversed(range(len(CHILDREN))):
        for child in CHILDREN[node]:
            kept = rng.random(count) < np.exp(-4 / 3 * LENGTHS[child])
            bases[child] = np.where(kept, bases[node], rng.integers(4, size=count))
    return np.stack([bases[leaf] for leaf in range(len(SPECIES))], axis=1)


def fit(children, sites):
    start = np.full(len(children) - 1, 0.1)
    objective = ksc.value_and_grad(model.surprise)
    return minimize(objective, start, (children, sites), jac=True, bounds=[(1e-6, 5)] * len(start))


def show(node, lengths, indent=""):
    for child in CHILDREN[node]:
        name = "" if CHILDREN[child] else SPECIES[child]
        print(f"{indent}+- {lengths[child]:.3f} (truly {LENGTHS[child]:.2f}) {name}".rstrip())
        show(child, lengths, f"{indent}   ")


def main():
    search = fit(CHILDREN, evolve(np.random.default_rng(0), 5000))
    show(len(CHILDREN) - 1, search.x)
    return search.x


if __name__ == "__main__":
    main()
