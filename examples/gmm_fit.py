"""Fit a mixture of Gaussians to points in the plane, with SciPy's L-BFGS on ksc's gradient."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize
from scipy.special import softmax

import ksc

MODEL = Path(__file__).parent / "gradbench" / "gmm.ks"
GAMMA, EXTRA_DEGREES = 1.0, 0  # a weak prior, which keeps a component from shrinking to a point


def sample_points(rng, count):
    """Three tilted clouds, which hold a half, three tenths and a fifth of the points."""
    means = np.array([[-2.5, 0.0], [2.0, 2.5], [2.5, -2.0]])
    shapes = np.array([[[1.0, 0], [0.9, 0.6]], [[1.2, 0], [-0.4, 0.4]], [[0.4, 0], [0.1, 0.8]]])
    cloud = rng.choice(3, size=count, p=[0.5, 0.3, 0.2])
    return means[cloud] + np.einsum("nij,nj->ni", shapes[cloud], rng.normal(size=(count, 2)))


def spread_out(points, count):
    """Some of the points, each as far as possible from those before it."""
    chosen = points[:1]
    while len(chosen) < count:
        distances = np.linalg.norm(points[:, None] - chosen, axis=2).min(axis=1)
        chosen = np.vstack([chosen, points[distances.argmax()]])
    return chosen


def fit(points, components):
    """The most probable alpha, mu, q and l of gmm.ks, and SciPy's account of the search."""
    model = ksc.load(MODEL)
    objective = ksc.value_and_grad(model.log_posterior, wrt=("alpha", "mu", "q", "l"))

    d = points.shape[1]
    start = [
        np.zeros(components),
        spread_out(points, components),
        np.zeros((components, d)),
        np.zeros((components, d * (d - 1) // 2)),
    ]

    # SciPy wants one flat vector.
    def pack(arrays):
        return np.concatenate([np.ravel(array) for array in arrays])

    def unpack(vector):
        pieces = np.split(vector, np.cumsum([array.size for array in start])[:-1])
        return [piece.reshape(array.shape) for piece, array in zip(pieces, start, strict=True)]

    def loss_and_gradient(vector):
        value, gradient = objective(*unpack(vector), points, GAMMA, EXTRA_DEGREES)
        return -value, -pack(gradient)

    search = minimize(loss_and_gradient, pack(start), jac=True, method="L-BFGS-B")
    return unpack(search.x), search


def draw(points, parameters, path):
    """The points, and each component's ellipses at one and two standard deviations."""
    figure = Figure(figsize=(6, 5), layout="constrained")
    axes = figure.subplots()
    axes.scatter(*points.T, s=4, color="0.6", linewidths=0)
    angles = np.linspace(0, 2 * np.pi, 100)
    circle = np.stack([np.cos(angles), np.sin(angles)])
    alpha, *components = parameters
    for weight, mean, q, below in zip(softmax(alpha), *components, strict=True):
        factor = np.diag(np.exp(q)) + np.diag(below, -1)
        ellipse = np.linalg.solve(factor, circle)  # where |Q (x - mu)| = 1
        (line,) = axes.plot(*(mean[:, None] + ellipse), label=f"weight {weight:.2f}")
        axes.plot(*(mean[:, None] + 2 * ellipse), color=line.get_color(), linestyle="--")
    axes.set_aspect("equal")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=150)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default="gmm_fit.png", help="the picture")
    options = parser.parse_args()

    points = sample_points(np.random.default_rng(0), 2000)
    parameters, search = fit(points, components=3)
    print(f"log posterior {-search.fun:.1f} after {search.nfev} gradients")
    for weight, (x, y) in zip(softmax(parameters[0]), parameters[1], strict=True):
        print(f"weight {weight:.2f} at ({x:5.2f}, {y:5.2f})")
    draw(points, parameters, options.output)
    print(f"drew {options.output}")


if __name__ == "__main__":
    main()
