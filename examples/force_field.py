"""Simulate a chain molecule from its energy alone, and fit its force field to noisy forces."""

import argparse
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import ksc


class Field(NamedTuple):
    stretch: float  # a bond's stiffness
    length: float  # and its length at rest
    bend: float  # an angle's stiffness
    cosine: float  # and its cosine at rest
    twist: float  # the barrier of a torsion
    depth: float  # of the Lennard-Jones well
    size: float  # of an atom


TRUTH = Field(stretch=200.0, length=1.0, bend=30.0, cosine=0.35, twist=0.8, depth=1.0, size=1.3)
GUESS = Field(stretch=100.0, length=1.1, bend=10.0, cosine=0.5, twist=0.3, depth=0.5, size=1.1)
DT = 0.005


def cosines(vectors):
    """Of the angle between each row and the next."""
    units = vectors / np.sqrt(np.sum(vectors**2, axis=1, keepdims=True))
    return np.sum(units[:-1] * units[1:], axis=1)


def energy(x, field):
    bonds = x[1:] - x[:-1]
    lengths = np.sqrt(np.sum(bonds**2, axis=1))
    torsions = cosines(np.cross(bonds[:-1], bonds[1:]))
    total = field.stretch * np.sum((lengths - field.length) ** 2)
    total += field.bend * np.sum((cosines(bonds) - field.cosine) ** 2)
    total += field.twist * np.sum(1 + 4 * torsions**3 - 3 * torsions)
    for i in range(len(x)):
        for j in range(i + 4, len(x)):
            near = (field.size**2 / np.sum((x[i] - x[j]) ** 2)) ** 3
            total += 4 * field.depth * (near**2 - near)
    return total


@ksc.jit
def simulate(x, v, field, frames, steps):
    """Moves x and v in place, by leapfrog. Gives each frame's positions, forces and energies."""
    positions, forces = np.empty((frames, *x.shape)), np.empty((frames, *x.shape))
    energies = np.empty((frames, 2))
    for frame in range(frames):
        for _ in range(steps):
            x += DT / 2 * v
            v -= DT * ksc.grad(energy)(x, field)
            x += DT / 2 * v
        potential, slope = ksc.value_and_grad(energy)(x, field)
        positions[frame], forces[frame] = x, -slope
        energies[frame] = potential, np.sum(v**2) / 2
    return positions, forces, energies


def mismatch(field, positions, forces):
    """The forces are a gradient already, so the gradient of this is of second order."""
    total = 0.0
    for x, force in zip(positions, forces, strict=True):
        total += np.mean((ksc.grad(energy)(x, field) + force) ** 2)
    return total / len(positions)


def objective(logs, positions, forces):
    """The search is in logarithms, since the parameters differ so much in size."""
    field = Field(*np.exp(logs))
    value, slopes = ksc.value_and_grad(mismatch)(field, positions, forces)
    return value, np.multiply(slopes, field)


def zigzag(atoms):
    k = np.arange(atoms)
    return np.column_stack([0.82 * k, 0.57 * (k % 2), np.zeros(atoms)])


def draw(x, times, energies, path):
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(1, 2))
    centred = x - x.mean(axis=0)
    up, across, _ = np.linalg.svd(centred)[2] @ centred.T  # its broadest side
    left.plot(across, up, color="grey", zorder=0)
    left.scatter(across, up, c=np.arange(len(x)), s=70, clip_on=False)
    left.set_aspect("equal")
    left.set_axis_off()
    curves = {"potential": energies[:, 0], "kinetic": energies[:, 1], "total": energies.sum(1)}
    for name, curve in curves.items():
        right.plot(times, curve, label=name, linewidth=1)
    right.set(xlabel="time", ylabel="energy")
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--atoms", type=int, default=30)
    parser.add_argument("--frames", type=int, default=200, help="of 200 steps each")
    parser.add_argument("-o", "--output", default="force_field.png", help="the picture")
    options = parser.parse_args(words)

    rng = np.random.default_rng(0)
    x, v = zigzag(options.atoms), rng.normal(size=(options.atoms, 3))
    positions, forces, energies = simulate(x, v, TRUTH, options.frames, 200)
    drift = np.ptp(energies.sum(axis=1)) / energies[:, 1].mean()
    print(f"the total energy stays within {drift:.1%} of the mean kinetic energy")

    forces += rng.normal(size=forces.shape)
    search = minimize(objective, np.log(GUESS), (positions, forces), jac=True)
    found = Field(*np.exp(search.x))
    for name, value, true in zip(Field._fields, found, TRUTH, strict=True):
        print(f"{name:>8} {value:8.3f}  (truly {true:g})")
    draw(x, 200 * DT * np.arange(1, options.frames + 1), energies, options.output)
    print(f"{search.nfev} gradients; drew {options.output}")
    return drift, found


if __name__ == "__main__":
    main()
