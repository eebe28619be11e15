"""Fit an ODE's parameters to noisy counts, with SciPy's least squares on ksc's Jacobian."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import least_squares

import ksc

model = ksc.load(Path(__file__).with_suffix(".ks"))

NAMES = "birth", "predation", "death", "conversion", "prey", "predators"
TRUTH = np.array([0.55, 0.028, 0.80, 0.024, 33.0, 6.0])
GUESS = np.array([0.7, 0.04, 0.7, 0.03, 30.0, 8.0])


def observe(rng, intervals):
    exact = np.array(model.simulate(TRUTH, intervals))
    return exact * rng.lognormal(sigma=0.1, size=exact.shape)


def fit(intervals, counts):
    jacobian = ksc.jacobian(model.residuals)
    return least_squares(
        model.residuals,
        GUESS,
        jacobian,
        bounds=(0, np.inf),
        x_scale=GUESS,
        args=(intervals, counts),
    )


def draw(intervals, counts, parameters, path):
    fine = np.full(400, intervals.sum() / 400)
    curves = np.array(model.simulate(parameters, fine))
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    for name, curve, seen in zip(NAMES[4:], curves.T, counts.T, strict=True):
        (line,) = axes.plot(fine.cumsum(), curve, label=name)
        axes.scatter(intervals.cumsum(), seen, s=12, color=line.get_color())
    axes.set(xlabel="years", ylabel="thousands")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(path, dpi=100)


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", default="predator_prey.png", help="the picture")
    options = parser.parse_args(words)

    intervals = np.full(40, 0.5)
    counts = observe(np.random.default_rng(0), intervals)
    search = fit(intervals, counts)
    for name, found, true in zip(NAMES, search.x, TRUTH, strict=True):
        print(f"{name:>10} {found:7.3f}  (truly {true:g})")
    draw(intervals, counts, search.x, options.output)
    print(f"{search.njev} Jacobians; drew {options.output}")
    return search.x


if __name__ == "__main__":
    main()
