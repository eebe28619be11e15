"""Random values, and the comparison of results. All are rows of leaves, as backends hold them."""

import zlib

import numpy as np

from generator.author import DOUBLED, FLAT, PADDED
from generator.terms import FLOAT, INTEGER, Below, Tensor, Tuple
from ksc.backends.leaves import UNITS, objects


def arguments(params, sizes, seed, dtype):
    n, m = sizes["n"], sizes["m"]
    sizes = sizes | {FLAT: n * m, PADDED: n + m, DOUBLED: 2 * n}

    def leaves(t, shape, rng):
        match t:
            case Tuple(members):
                return [leaf for member in members for leaf in leaves(member, shape, rng)]
            case Tensor((None,), _):
                rows = [normal((length,), rng, dtype) for length in rng.integers(4, size=shape)]
                return [objects(rows, shape)]
            case Tensor(extents, element):
                return leaves(element, (*shape, *(sizes[extent] for extent in extents)), rng)
            case Below(size):
                return [rng.integers(sizes[size], size=shape)]
        assert t == FLOAT
        return [normal(shape, rng, dtype)]

    found = []
    for name, t in params.items():
        if t == INTEGER:
            found.append(sizes[name])
        else:  # its value does not depend on which other parameters there are
            found += leaves(t, (), np.random.default_rng([seed, zlib.crc32(name.encode())]))
    return tuple(found)


def normal(shape, rng, dtype):
    array = rng.standard_normal(shape).astype(dtype)
    return array if shape else float(array)


def direction(leaf, rng, dtype):
    """A random tangent of a leaf."""
    if not isinstance(leaf, np.ndarray):
        return normal((), rng, dtype) if isinstance(leaf, float) else None
    if leaf.dtype == object:
        return objects([direction(row, rng, dtype) for row in leaf.flat], leaf.shape)
    return normal(leaf.shape, rng, dtype) if leaf.dtype.kind == "f" else np.empty(leaf.shape, UNITS)


def moved(leaf, tangent, step):
    if isinstance(leaf, np.ndarray) and leaf.dtype == object:
        rows = [moved(x, dx, step) for x, dx in zip(leaf.flat, tangent.flat, strict=True)]
        return objects(rows, leaf.shape)
    return leaf + step * tangent if np.asarray(leaf).dtype.kind == "f" else leaf


def numbers(leaves, kinds="f"):
    """In order, the scalars that are of these of NumPy's kinds."""
    found = [np.empty(0, float if kinds == "f" else int)]
    for leaf in map(np.asarray, leaves):
        if leaf.dtype.kind in kinds:
            found.append(leaf.ravel())
        elif leaf.dtype == object and leaf.ndim:
            found.append(numbers(leaf.flat, kinds))
    return np.concatenate(found)


def extents(leaf):
    """A leaf's shape, whether it is held flat or by rows. An empty axis hides those after it."""
    if not isinstance(leaf, np.ndarray):
        return ()
    if leaf.dtype != object or not leaf.size:
        return leaf.shape if leaf.size else leaf.shape[: leaf.shape.index(0) + 1]
    rows = list(map(extents, leaf))
    is_regular = isinstance(rows[0], tuple) and rows.count(rows[0]) == len(rows)
    return (len(rows), *rows[0]) if is_regular else rows


class Value:
    """A row of leaves, taken apart to be compared. Tapes are left out."""

    def __init__(self, leaves):
        self.leaves, self.floats = leaves, numbers(leaves)
        self.exact = list(map(extents, leaves)), numbers(leaves, "ib").tolist()

    def distances(self, other):
        """Of each Float. They are infinite if a shape, an Integer or a Bool differs."""
        if self.exact != other.exact or self.floats.shape != other.floats.shape:
            return np.array([np.inf])
        return np.nan_to_num(np.abs(self.floats - other.floats), nan=np.inf, posinf=np.inf)
