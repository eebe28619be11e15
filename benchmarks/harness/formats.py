"""GradBench's inputs as arrays, and results as its outputs, for ksc and JAX alike."""

import json

import numpy as np


def to_json(value) -> str:
    return json.dumps(value, default=lambda array: array.tolist())


def floats(given, *names):
    return [np.asarray(given[name], dtype=np.float64) for name in names]


def integers(given, *names):
    return [np.asarray(given[name], dtype=np.int64) for name in names]


GMM_PARAMETERS = ("alpha", "mu", "q", "l")


def gmm_gradient(gradient):
    return dict(zip(GMM_PARAMETERS, gradient, strict=True))


def ba_problem(given):
    """Cameras, points, pairs, weights and features. The eval sends one of each, to be copied."""
    camera, point, weight, feature = floats(given, "cam", "x", "w", "feat")
    i = np.arange(given["p"])
    return (
        np.tile(camera, (given["n"], 1)),
        np.tile(point, (given["m"], 1)),
        np.stack([i % given["n"], i % given["m"]], axis=1),
        np.full(given["p"], weight),
        np.tile(feature, (given["p"], 1)),
    )


def ba_errors(errors):
    (across, down), weight_errors = errors
    return {
        "reproj_error": {"elements": [across[0], down[0]], "repeated": len(across)},
        "w_err": {"element": weight_errors[0], "repeated": len(weight_errors)},
    }


def ba_jacobian(blocks):
    """The first 30 entries and the last of each array of the sparse matrix.

    `blocks` holds the values, columns and end offsets of the reprojection rows, and then of the
    weights' rows.
    """
    (values, columns, ends), (weight_values, weight_columns, weight_ends) = blocks

    def summary(*pieces):
        first = np.concatenate([np.ravel(piece)[:30] for piece in pieces])[:30]
        return np.append(first, pieces[-1][-1])

    return {
        "rows": summary(0, ends, weight_ends),
        "cols": summary(columns, weight_columns),
        "vals": summary(values, weight_values),
    }


def ht_problem(given):
    """The arguments of ht.ks's `vertex_residuals`, and any more that `surface_residuals` takes."""
    data = given["data"]
    model = data["model"]
    theta, us = floats(given, "theta", "us")
    parents, triangles = integers(model, "parents", "triangles")
    skeleton = parents, *floats(model, "base_relatives", "inverse_base_absolutes")
    mesh = *floats(model, "base_positions", "weights"), model["is_mirrored"]
    common = theta, skeleton, mesh, *floats(data, "points"), *integers(data, "correspondences")
    return common, (triangles, us, np.zeros(2)) if us.size else ()


def ht_jacobian(blocks):
    """Blocks indexed by point, axis and column, side by side as one matrix."""
    return np.concatenate([np.reshape(block, (3 * len(block), -1)) for block in blocks], axis=1)


def lstm_problem(given):
    """The arguments of lstm.ks's `loss`."""
    main, ends, state, text = floats(given, "main_params", "extra_params", "state", "sequence")
    gates = main.reshape(len(main), 4, -1)
    arrays = gates[0::2], gates[1::2], ends, state[0::2], state[1::2], text
    return [np.ascontiguousarray(array) for array in arrays]


def lstm_gradient(gradient):
    weights, biases, ends = gradient
    return np.concatenate([np.stack([weights, biases], axis=1).ravel(), np.ravel(ends)])


# Whether the outer and the inner derivative are taken in forward mode.
NESTED_MODES = {"ff": (True, True), "fr": (True, False), "rf": (False, True), "rr": (False, False)}
