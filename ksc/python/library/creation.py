"""Making arrays. `operations.creation` has `array`, `asarray`, `zeros` and `empty`."""

import numpy as np

from ksc.python.dispatch import folded, overload
from ksc.python.operations.creation import iota, like

folded(np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types, np.can_cast)


@overload(np.full)
def full(shape, fill_value, dtype=None):
    value = np.asarray(fill_value, dtype)
    if value.ndim:
        return np.broadcast_to(value, shape).copy()
    return like(value, value[()], shape=shape)


@overload(np.ones)
def ones(shape, dtype=None):
    return np.full(shape, 1, np.dtype(dtype))


@overload(np.zeros_like, np.empty_like)
def zeros_like(a, dtype=None, *, shape=None):
    return like(a, 0, dtype, shape)


@overload(np.ones_like)
def ones_like(a, dtype=None, *, shape=None):
    return like(a, 1, dtype, shape)


@overload(np.copy)
def copy(a):
    return np.array(a)


@overload(np.arange)
def arange(start, stop=None, step=1, dtype=None):
    if stop is None:
        start, stop = 0, start
    if np.asarray([start, stop, step]).dtype.kind != "f":
        return np.asarray(int(start) + int(step) * iota(len(range(start, stop, step))), dtype)
    count = int(np.ceil((stop - start) / step))
    return np.asarray(start + ((start + step) - start) * iota(count).astype(float), dtype)
