"""Random inputs in the formats of GradBench's evals, with arrays in place of lists."""

import numpy as np


def gmm(rng, d, k, n):
    return {
        "d": d,
        "k": k,
        "n": n,
        "m": 0,
        "gamma": 1.0,
        "x": rng.normal(size=(n, d)),
        "alpha": rng.normal(size=k),
        "mu": rng.uniform(size=(k, d)),
        "q": rng.normal(size=(k, d)),
        "l": rng.normal(size=(k, d * (d - 1) // 2)),
    }


def ba(rng, n, m, p):
    """A camera that looks from afar, roughly along its z axis, at a point near the origin."""
    rotation = rng.normal(scale=0.3, size=3)
    centre = rng.normal(size=3) - [0, 0, 40]
    lens = [500, 0, 0, 0, 0] + rng.normal(size=5) * [20, 5, 5, 0.05, 0.005]
    return {
        "n": n,
        "m": m,
        "p": p,
        "cam": np.concatenate([rotation, centre, lens]),
        "x": rng.normal(size=3),
        "w": rng.uniform(0.3, 0.9),
        "feat": rng.normal(scale=100, size=2),
    }


def ht(rng, vertices, points):
    """A made-up hand: a wrist, five chains of four bones and a forearm, under a random mesh."""
    parents = [-1, *(0 if bone % 4 == 1 else bone - 1 for bone in range(1, 21)), 0]
    bones = len(parents)
    relatives = np.tile(np.eye(4), (bones, 1, 1))
    relatives[:, :3, :3] = np.linalg.qr(rng.normal(size=(bones, 3, 3))).Q
    relatives[:, :3, 3] = rng.normal(scale=0.3, size=(bones, 3))
    absolutes = []
    for parent, relative in zip(parents, relatives, strict=True):
        absolutes.append(relative if parent < 0 else absolutes[parent] @ relative)

    # Each vertex follows a few bones, and each triangle joins vertices that are stored nearby.
    weights = np.zeros((vertices, bones))
    followed = rng.integers(bones, size=(vertices, 4))
    np.put_along_axis(weights, followed, rng.uniform(0.1, 1, size=followed.shape), axis=1)
    triangles = (np.arange(2 * vertices)[:, None] // 2 + rng.permutation(16)[:3]) % vertices
    model = {
        "bone_count": bones,
        "bone_names": [f"bone{bone}" for bone in range(bones)],
        "parents": np.array(parents),
        "base_relatives": relatives,
        "inverse_base_absolutes": np.linalg.inv(absolutes),
        "base_positions": np.column_stack([rng.normal(size=(vertices, 3)), np.ones(vertices)]),
        "weights": weights / weights.sum(axis=1, keepdims=True),
        "triangles": triangles,
        "is_mirrored": False,
    }
    return {
        "theta": rng.normal(scale=0.5, size=26),
        "us": rng.uniform(0, 0.5, size=(points, 2)),
        "data": {
            "model": model,
            "correspondences": rng.integers(len(triangles), size=points),
            "points": rng.normal(size=(points, 3)),
        },
    }


def lstm(rng, layers, characters, bits):
    return {
        "main_params": rng.uniform(size=(2 * layers, 4 * bits)),
        "extra_params": rng.uniform(size=(3, bits)),
        "state": rng.uniform(size=(2 * layers, bits)),
        "sequence": rng.integers(2, size=(characters, bits)).astype(float),
    }


def llsq(rng, n, m):
    return {"x": rng.uniform(size=m), "n": n}


def lse(rng, n):
    return {"x": rng.uniform(size=n)}


def det(rng, ell):
    return {"A": rng.uniform(size=ell * ell), "ell": ell}


def ode(rng, n, s):
    return {"x": rng.uniform(size=n), "s": s}


def kmeans(rng, k, n, d):
    """The centroids are some of the points, so that no cluster is empty."""
    points = rng.uniform(size=(n, d))
    return {"points": points, "centroids": points[rng.choice(n, size=k, replace=False)]}


def particle(rng):
    return {"w": 0.0}


def saddle(rng):
    return {"start": [1.0, 1.0]}
