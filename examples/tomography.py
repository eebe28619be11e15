"""An inverse PDE problem: find the speed of sound inside a body from echoes around its edge."""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import ksc

DT = 0.5  # a cell is 1 wide, so the scheme is stable at speeds below 1.41
PERIOD = 9.0  # of the pulse
ROUGHNESS = 0.002  # the weight of the regulariser


def record(speed, source, sensors, damping, steps):
    """Solves u_tt + damping u_t = speed² Δu after one pulse. Gives what the sensors hear."""
    old, u = np.zeros_like(speed), np.zeros_like(speed)
    heard = np.empty((steps, len(sensors)))
    for t in range(steps):
        laplacian = np.zeros_like(u)
        laplacian[1:-1, 1:-1] = (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
        new = u + (1 - DT * damping) * (u - old) + (DT * speed) ** 2 * laplacian
        phase = np.pi * (t * DT / PERIOD - 1)
        new[source[0], source[1]] += (1 - 2 * phase**2) * np.exp(-(phase**2))
        old, u = u, new
        heard[t] = u[sensors[:, 0], sensors[:, 1]]
    return heard


def misfit(speed, sources, sensors, damping, echoes):
    total = 0.0
    for source, echo in zip(sources, echoes, strict=True):
        total += np.sum((record(speed, source, sensors, damping, len(echo)) - echo) ** 2)
    steep = np.sum((speed[1:] - speed[:-1]) ** 2) + np.sum((speed[:, 1:] - speed[:, :-1]) ** 2)
    return total / len(sources) + ROUGHNESS * steep


def experiment(n):
    """The true speeds, a ring of sensors, and a layer outside it that absorbs the waves."""
    y, x = np.mgrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]
    fast = np.hypot(x + 0.2, y + 0.15) < 0.22
    slow = (abs(x - 0.25) < 0.12) & (abs(y - 0.15) < 0.3)
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    ring = (n - 1) / 2 * (1 + 0.7 * np.column_stack([np.sin(angles), np.cos(angles)]))
    damping = 8 * np.clip(np.hypot(x, y) - 0.75, 0, 0.25) ** 2
    return 1 + 0.15 * fast - 0.12 * slow, ring.round().astype(int), damping


def draw(truth, found, sensors, path):
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    panels = figure.subplots(1, 2)
    for axes, speed, title in zip(panels, (truth, found), ("true", "recovered"), strict=True):
        image = axes.imshow(speed, cmap="RdBu_r", vmin=0.8, vmax=1.2)
        axes.scatter(sensors[:, 1], sensors[:, 0], s=8, color="black")
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=panels, label="speed of sound")
    figure.savefig(path, dpi=100)


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--size", type=int, default=64, help="cells along a side")
    parser.add_argument("--iterations", type=int, default=40)
    parser.add_argument("-o", "--output", default="tomography.png", help="the picture")
    options = parser.parse_args(words)

    truth, sensors, damping = experiment(options.size)
    sources, steps = sensors[::4], int((options.size + 2 * PERIOD) / DT)
    echoes = np.array([record(truth, source, sensors, damping, steps) for source in sources])
    echoes += np.random.default_rng(0).normal(scale=0.002, size=echoes.shape)

    def objective(flat):
        speed = flat.reshape(truth.shape)
        value, gradient = ksc.value_and_grad(misfit)(speed, sources, sensors, damping, echoes)
        return value, gradient.ravel()

    search = minimize(
        objective,
        np.ones(truth.size),
        jac=True,
        bounds=[(0.7, 1.3)] * truth.size,
        options={"maxiter": options.iterations},
    )
    found = search.x.reshape(truth.shape)
    error = np.linalg.norm(found - truth) / np.linalg.norm(1 - truth)
    draw(truth, found, sensors, options.output)
    print(f"{truth.size} unknowns, {search.nfev} gradients; {error:.0%} of the error is left")
    print(f"drew {options.output}")
    return error


if __name__ == "__main__":
    main()
