"""Changing shapes. `operations.shapes` has `reshape`, `ravel`, `transpose` and `diagonal`."""

import numpy as np

from ksc.python.dispatch import overload
from ksc.python.operations.shapes import axes_of


@overload(np.ndarray.reshape)
def reshape(a, *shape, order="C"):
    return np.reshape(a, shape[0] if len(shape) == 1 else shape, order)


@overload(np.ndarray.transpose)
def transpose(a, *axes):
    return np.transpose(a, axes[0] if len(axes) == 1 else axes or None)


@overload(np.ndarray.flatten)
def flatten(a, order="C"):
    return np.reshape(a, -1, order).copy()


@overload(np.ndarray.fill)
def fill(a, value):
    a[...] = value


@overload(np.flip)
def flip(m, axis=None):
    m = np.asarray(m)
    axes = axes_of(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else None) for k in range(m.ndim))]
