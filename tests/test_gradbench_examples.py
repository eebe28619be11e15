"""The GradBench programs, against references in NumPy and SciPy, and the tool that serves them."""

import json
import runpy
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize, special, stats
from scipy.spatial.transform import Rotation

import ksc
from harness import ROOT, gradbench_inputs, gradbench_ksc
from harness.formats import GMM_PARAMETERS, NESTED_MODES, ba_problem, to_json

load = cache(gradbench_ksc.load)


def answer(name, function, given, backend="interpreter"):
    task = gradbench_ksc.task(load(name, backend=backend), name, function, given)
    return task.output(task.run())


def inputs(name, **sizes):
    return getattr(gradbench_inputs, name)(np.random.default_rng(1), **sizes)


def slopes(reference, given, field):
    """Central differences of a reference in one field: the result's axes, and then one more."""
    x, step = np.asarray(given[field]), 1e-6
    rises = [
        reference(given | {field: x + nudge}) - reference(given | {field: x - nudge})
        for nudge in step * np.eye(x.size).reshape(x.size, *x.shape)
    ]
    return np.stack(rises, axis=-1) / (2 * step)


def assert_slopes(got, expected):
    assert_allclose(got, expected, rtol=1e-5, atol=1e-6)


def gmm(given):
    d = given["d"]
    prior = stats.wishart(d + given["m"] + 1, np.eye(d) / given["gamma"] ** 2)
    total, densities = 0, []
    for mean, q, below in zip(given["mu"], given["q"], given["l"], strict=True):
        factor = np.diag(np.exp(q))
        factor.T[np.triu_indices(d, 1)] = below
        total += prior.logpdf(factor.T @ factor)
        whitened = (given["x"] - mean) @ factor.T
        densities.append(stats.norm.logpdf(whitened).sum(axis=1) + np.linalg.slogdet(factor)[1])
    weights = special.softmax(given["alpha"])[:, None]
    return total + special.logsumexp(densities, axis=0, b=weights).sum()


def test_gmm():
    given = inputs("gmm", d=4, k=2, n=5) | {"m": 2, "gamma": 1.5}
    assert_allclose(answer("gmm", "objective", given), gmm(given), rtol=1e-9)
    gradient = answer("gmm", "jacobian", given)
    for name in GMM_PARAMETERS:
        assert_slopes(gradient[name].ravel(), slopes(gmm, given, name))


def llsq(given):
    t = np.linspace(-1, 1, given["n"])
    return 0.5 * ((np.sign(t) - np.polynomial.polynomial.polyval(t, given["x"])) ** 2).sum()


def lse(given):
    return special.logsumexp(given["x"])


def det(given):
    return np.linalg.det(given["A"].reshape(given["ell"], -1))


@pytest.mark.parametrize(
    ("reference", "given", "field"),
    [
        (llsq, inputs("llsq", n=9, m=4), "x"),
        (lse, {"x": np.array([-900, 800.5, 799, 800.5])}, "x"),
        (det, inputs("det", ell=1), "A"),
        (det, inputs("det", ell=4), "A"),
    ],
)
def test_a_value_and_its_gradient(reference, given, field):
    name = reference.__name__
    assert_allclose(answer(name, "primal", given), reference(given), rtol=1e-10)
    assert_slopes(answer(name, "gradient", given), slopes(reference, given, field))


def test_det_refuses_more_columns_than_an_integer_can_list():
    with pytest.raises(ksc.ExecutionError, match="assert"):
        answer("det", "primal", inputs("det", ell=16))


def ode(given):
    """For y' = M y + b, a Runge-Kutta step is the Taylor polynomial of degree 4."""
    x, h = given["x"], 2 / given["s"]
    system = h * np.diag(x, -1)  # acts on (1, y)
    step = sum(np.linalg.matrix_power(system, k) / special.factorial(k) for k in range(5))
    return np.linalg.matrix_power(step, given["s"])[1:, 0]


def test_ode():
    given = {"x": np.linspace(0.5, 2, 6), "s": 3}
    assert_allclose(answer("ode", "primal", given), ode(given), rtol=1e-10)
    assert_slopes(answer("ode", "gradient", given), slopes(ode, given, "x")[-1])


def test_kmeans_steps_to_the_means_of_the_clusters():
    given = inputs("kmeans", k=3, n=12, d=2)
    points, centroids = given["points"], given["centroids"]
    distances = ((points[:, None] - centroids) ** 2).sum(axis=2)
    means = [points[distances.argmin(axis=1) == k].mean(axis=0) for k in range(3)]
    assert_allclose(answer("kmeans", "cost", given), distances.min(axis=1).sum())
    assert_allclose(centroids - answer("kmeans", "dir", given), means)


def lstm(given):
    text, (into, out, shift) = given["sequence"], given["extra_params"]
    layers = given["main_params"].reshape(-1, 2, 4, text.shape[1])
    states = given["state"].reshape(len(layers), 2, -1).copy()
    total = 0
    for character, following in zip(text, text[1:], strict=False):
        x = character * into
        for (weights, biases), (hidden, cells) in zip(layers, states, strict=True):
            gates = np.array([x, hidden, x, hidden]) * weights + biases
            forget, admit, output = special.expit(gates[:3])
            cells[:] = cells * forget + admit * np.tanh(gates[3])
            x = hidden[:] = output * np.tanh(cells)
        y = x * out + shift
        total -= following @ (y - np.log(2 + np.exp(y).sum()))
    return total / text[1:].size


def test_lstm():
    given = inputs("lstm", layers=2, characters=5, bits=3)
    assert_allclose(answer("lstm", "objective", given), lstm(given), rtol=1e-10)
    expected = np.concatenate([slopes(lstm, given, f) for f in ("main_params", "extra_params")])
    assert_slopes(answer("lstm", "jacobian", given), expected)


def ba(given):
    """Every error of a problem whose cameras, points and weights are one vector of unknowns."""
    cameras, points, weights = np.split(given["unknowns"], [22, 31])
    camera = cameras.reshape(-1, 11)[given["pairs"][:, 0]]
    point = points.reshape(-1, 3)[given["pairs"][:, 1]]
    position = Rotation.from_rotvec(camera[:, :3]).apply(point - camera[:, 3:6])
    u = position[:, :2] / position[:, 2:]
    rho = (u**2).sum(axis=1)
    scale = camera[:, 6] * (1 + camera[:, 9] * rho + camera[:, 10] * rho**2)
    errors = weights[:, None] * (scale[:, None] * u + camera[:, 7:9] - given["features"])
    return np.concatenate([errors.ravel(), 1 - weights**2])


def test_ba_summarises_its_sparse_matrix():
    p = 12
    got = answer("ba", "jacobian", inputs("ba", n=2, m=3, p=p))
    offsets = [*range(0, 30 * p, 15), *range(30 * p, 31 * p)]
    assert_array_equal(got["rows"], [*offsets[:30], 31 * p])
    assert_array_equal(got["cols"], [*range(11), 22, 23, 24, 31] * 2 + [31 + p - 1])


def test_ba_with_distinct_cameras_one_of_them_unrotated():
    *arrays, pairs, weights, features = ba_problem(inputs("ba", n=2, m=3, p=4))
    rng = np.random.default_rng(2)
    cameras, points, weights = (a * rng.uniform(0.8, 1.2, a.shape) for a in (*arrays, weights))
    cameras[1, :3] = 0
    problem = cameras, points, pairs, weights, features
    unknowns = np.concatenate([cameras.ravel(), points.ravel(), weights])
    given = {"unknowns": unknowns, "pairs": pairs, "features": features}
    module = load("ba", backend="interpreter")

    reprojection, weight_errors = ksc.vmap(module.errors, (None, None, 0, 0, 0))(*problem)
    assert_allclose(np.append(np.transpose(reprojection), weight_errors), ba(given))

    rows = ksc.vmap(module.jacobian_rows, (None, None, 0, 0, 0, 0, None))
    upper, lower = rows(*problem, np.arange(4), 4)
    values, columns, ends = map(np.append, upper, lower)
    dense = np.zeros((len(ends), len(unknowns)))
    dense[np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0)), columns] = values
    assert_slopes(dense, slopes(ba, given, "unknowns"))


def ht(given):
    theta, data, model = given["theta"], given["data"], given["data"]["model"]
    angles = np.zeros((22, 2))
    for finger, (flexion, abduction, middle, tip) in enumerate(theta[6:].reshape(5, 4)):
        angles[2 + 4 * finger : 5 + 4 * finger] = [flexion, abduction], [middle, 0], [tip, 0]
    absolutes = {-1: np.eye(4)}
    for bone, turn in enumerate(Rotation.from_euler("xz", angles).as_matrix()):
        relative = model["base_relatives"][bone] @ linalg.block_diag(turn, 1)
        absolutes[bone] = absolutes[model["parents"][bone]] @ relative
    moves = np.array(list(absolutes.values())[1:]) @ model["inverse_base_absolutes"]
    vertices = np.einsum("vb,bij,vj->vi", model["weights"], moves[:, :3], model["base_positions"])
    vertices[:, 0] *= -1 if model["is_mirrored"] else 1
    vertices = Rotation.from_rotvec(theta[:3]).apply(vertices) + theta[3:6]
    if not len(given["us"]):
        return (data["points"] - vertices[data["correspondences"]]).ravel()
    corners = vertices[model["triangles"][data["correspondences"]]]
    shares = np.column_stack([given["us"], 1 - given["us"].sum(axis=1)])
    return (data["points"] - np.einsum("pc,pci->pi", shares, corners)).ravel()


def test_ht_at_mirrored_vertices():
    given = inputs("ht", vertices=5, points=3) | {"us": []}
    given["data"]["correspondences"] %= 5
    given["data"]["model"]["is_mirrored"] = True
    assert_allclose(answer("ht", "objective", given), ht(given))


def test_ht_on_triangles():
    given = inputs("ht", vertices=5, points=10)
    assert_allclose(answer("ht", "objective", given), ht(given))
    own_us = slopes(ht, given, "us").reshape(30, 10, 2)[np.arange(30), np.arange(30) // 3]
    expected = np.column_stack([own_us, slopes(ht, given, "theta")])
    assert_slopes(answer("ht", "jacobian", given, "cpp"), expected)


def landing(w):
    charges = np.array([[10, 10 - w], [10, 0]])
    x, v = np.array([0.0, 8.0]), np.array([0.75, 0.0])
    while x[1] + 0.1 * v[1] > 0:
        force = sum(gap / np.linalg.norm(gap) ** 3 for gap in x - charges)
        x, v = x + 0.1 * v, v + 0.1 * force
    return x[0] - v[0] * x[1] / v[1]


@pytest.mark.parametrize("modes", NESTED_MODES)
def test_the_particle_lands_on_the_origin(modes):
    expected = optimize.brentq(landing, 0.1, 0.3)
    assert_allclose(answer("particle", modes, {"w": 0.0}, "cpp"), expected, atol=1e-4)


@pytest.mark.parametrize("modes", NESTED_MODES)
def test_the_saddle_is_at_the_origin(modes):
    """Both searches descend the same bowl from the same start, so they stop at the same point."""
    x0, x1, y0, y1 = answer("saddle", modes, {"start": [2.0, -0.5]}, "cpp")
    assert 0 < np.hypot(x0, x1) < 1e-4
    assert_allclose([x0 / x1, y0, y1], [-4, x0, x1])


def test_the_tool_follows_the_protocol():
    given = inputs("gmm", d=2, k=2, n=3) | {"min_runs": 3, "min_seconds": 0}
    messages = [
        {"kind": "start", "eval": "hello"},
        {"kind": "define", "module": "hello"},
        {"kind": "evaluate", "module": "hello", "function": "double", "input": 3},
        {"kind": "analysis", "of": 2, "valid": True},
        {"kind": "define", "module": "../hello"},
        {"kind": "evaluate", "module": "hello", "function": "triple", "input": 3},
        {"kind": "evaluate", "module": "gmm", "function": "jacobian", "input": {}},
        {"kind": "evaluate", "module": "gmm", "function": "jacobian", "input": given},
    ]
    lines = "".join(to_json({"id": i} | message) + "\n" for i, message in enumerate(messages))
    command = [sys.executable, ROOT / "benchmarks" / "gradbench_tool.py"]
    printed = subprocess.check_output(command, input=lines, text=True)
    replies = [json.loads(line) for line in printed.splitlines()]

    assert [reply.pop("id") for reply in replies] == list(range(len(messages)))
    start, define, double, analysis, *refusals, jacobian = replies
    assert (start, define, analysis) == ({"tool": "ksc"}, {"success": True}, {})
    assert double["output"] == 6
    for refusal, word in zip(refusals, ["../hello", "triple", "alpha"], strict=True):
        assert not refusal["success"] and word in refusal["error"]
    assert [timing["name"] for timing in jacobian["timings"]] == ["evaluate"] * 3
    assert_slopes(np.ravel(jacobian["output"]["mu"]), slopes(gmm, given, "mu"))


def test_the_fit_finds_the_clouds(tmp_path):
    example = runpy.run_path(str(ROOT / "examples" / "gmm_fit.py"))
    points = example["sample_points"](np.random.default_rng(0), 1000)
    parameters, _ = example["fit"](points, 3)
    weights, means = special.softmax(parameters[0]), parameters[1]
    assert_allclose(np.sort(weights), [0.2, 0.3, 0.5], atol=0.05)
    assert_allclose(means[np.argsort(weights)], [[2.5, -2], [2, 2.5], [-2.5, 0]], atol=0.2)
    example["draw"](points, parameters, tmp_path / "fit.svg")
    assert f"weight {weights.max():.2f}" in (tmp_path / "fit.svg").read_text()
