"""Fit a noisy oscillator to a record with gaps, by the likelihood that a Kalman filter gives."""

import argparse
import math

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import ksc

NAMES = "frequency", "decay", "forcing", "noise"
TRUTH = np.array([0.30, 0.03, 0.25, 0.60])
GUESS = np.array([0.20, 0.10, 0.50, 1.00])


def transition(frequency, decay):
    c, s = math.cos(frequency), math.sin(frequency)
    return math.exp(-decay) * np.array([[c, s], [-s, c]])


def kalman(parameters, readings):
    """Minus the log likelihood, and the position's mean and variance at each time."""
    frequency, decay, forcing, noise = parameters
    F, Q = transition(frequency, decay), forcing**2 * np.eye(2)
    x, P = np.zeros(2), Q / (1 - math.exp(-2 * decay))
    surprise, track = 0.0, np.empty((len(readings), 2))
    for t, reading in enumerate(readings):
        x = F @ x
        P = F @ P @ F.T + Q
        if not math.isnan(reading):
            error, spread = reading - x[0], P[0, 0] + noise**2
            gain = P[:, 0] / spread
            x += gain * error
            P -= np.outer(gain, P[0])
            surprise += 0.5 * (math.log(2 * math.pi * spread) + error**2 / spread)
        track[t] = x[0], P[0, 0]
    return surprise, track


def objective(logs, readings):
    return kalman(np.exp(logs), readings)[0]


def observe(rng, count):
    """The true positions, and readings of which the last 30 in every 150 are lost."""
    frequency, decay, forcing, noise = TRUTH
    F, states = transition(frequency, decay), np.zeros((count, 2))
    for t in range(1, count):
        states[t] = F @ states[t - 1] + rng.normal(scale=forcing, size=2)
    readings = states[:, 0] + rng.normal(scale=noise, size=count)
    readings[np.arange(count) % 150 >= 120] = np.nan
    return states[:, 0], readings


def draw(positions, readings, track, path):
    times, mean, band = np.arange(len(track)), track[:, 0], 2 * np.sqrt(track[:, 1])
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(times, mean - band, mean + band, alpha=0.25, linewidth=0)
    axes.plot(times, mean, label="filtered, ± 2σ")
    axes.plot(times, positions, color="C1", linewidth=1, label="true")
    axes.scatter(times, readings, s=5, color="black", label="readings")
    axes.set(xlabel="time", ylabel="position", xlim=(0, times[-1]))
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--size", type=int, default=20_000, help="times")
    parser.add_argument("-o", "--output", default="kalman.png", help="the picture")
    options = parser.parse_args(words)

    positions, readings = observe(np.random.default_rng(0), options.size)
    both = ksc.value_and_grad(objective)
    search = minimize(both, np.log(GUESS), (readings,), "L-BFGS-B", jac=True)
    found = np.exp(search.x)

    # At the best fit, the Hessian is the inverse of the covariance of the logarithms.
    curvature = ksc.hessian(objective)(search.x, readings)
    errors = found * np.sqrt(np.diag(np.linalg.inv(curvature)))
    for name, value, error, true in zip(NAMES, found, errors, TRUTH, strict=True):
        print(f"{name:>10} {value:.4f} ± {error:.4f}  (truly {true:g})")
    draw(positions[:220], readings[:220], kalman(found, readings[:220])[1], options.output)
    print(f"{search.nfev} gradients; drew {options.output}")
    return found, errors


if __name__ == "__main__":
    main()
