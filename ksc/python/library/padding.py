"""`np.pad`."""

import numpy as np

from ksc.python.dispatch import overload
from ksc.python.library.arguments import along, integers
from ksc.python.operations.creation import iota
from ksc.python.operations.primitives import known, unsupported
from ksc.python.operations.shapes import axes_of

_STATISTICS = ("maximum", "minimum", "mean", "median")


def _pairs(given, rank):
    """What comes before and after, for each axis."""
    if isinstance(given, np.ndarray):
        table = np.broadcast_to(given, (rank, 2))
        return tuple((table[k, 0], table[k, 1]) for k in axes_of(None, rank))
    if not isinstance(given, (tuple, list)):
        return ((given, given),) * rank
    rows = tuple(given) if np.ndim(given[0]) else (given,)
    if len(rows) not in (1, rank) or any(len(row) > 2 for row in rows):
        raise ValueError("padding is given by one pair, or by a pair for each axis")
    return tuple((row[0], row[-1]) for row in rows) * (rank if len(rows) == 1 else 1)


def _source(i, n, mode):
    """The position among n elements of which position i is a copy."""
    if mode == "edge":
        return np.clip(i, 0, n - 1)
    if mode == "wrap":
        return i % n
    period = 2 * n if mode == "symmetric" else max(2 * n - 2, 1)
    return np.minimum(i % period, period - (mode == "symmetric") - i % period)


def _margins(inner, axis, widths, mode, values):
    """What comes before and after `inner` on this axis."""
    before, after, n = widths[0], widths[1], inner.shape[axis]
    if mode in ("constant", "empty"):
        return values
    if n == 0 and before + after > 0:
        raise ValueError("an empty axis can be padded only with a constant")
    if mode in _STATISTICS:
        statistic = (np.max, np.min, np.mean, np.median)[_STATISTICS.index(mode)]
        value = statistic(inner, axis, keepdims=True)
        return (np.round(value) if inner.dtype.kind in "iu" else value,) * 2
    if mode == "linear_ramp":
        first, last = np.take(inner, 0, axis), np.take(inner, -1, axis)
        rise = np.linspace(values[0], first, before, False, dtype=inner.dtype, axis=axis)
        fall = np.linspace(values[1], last, after, False, dtype=inner.dtype, axis=axis)
        return rise, np.flip(fall, axis)
    if mode not in ("edge", "wrap", "reflect", "symmetric"):
        unsupported("ksc does not know this mode of padding", "Pad with zeros, and fill them in.")
    sides = iota(before) - before, iota(after) + n
    return tuple(np.take(inner, _source(i, n, mode), axis) for i in sides)


@overload(np.pad)
def pad(array, pad_width, mode="constant", *, constant_values=None, end_values=None):
    a, mode = np.asarray(array), known(mode, "`mode`")
    if (constant_values is not None and mode != "constant") or (
        end_values is not None and mode != "linear_ramp"
    ):
        raise ValueError("this mode of padding does not take that keyword")
    given = constant_values if end_values is None else end_values
    widths = tuple(integers(pair) for pair in _pairs(pad_width, a.ndim))
    if any(min(pair) < 0 for pair in widths):
        raise ValueError("the width of padding cannot be negative")
    extents = tuple(zip(a.shape, widths, strict=True))
    padded = np.zeros(tuple(n + sum(pair) for n, pair in extents), a.dtype)
    middle = tuple(slice(pair[0], pair[0] + n) for n, pair in extents)
    padded[middle] = a
    if mode in ("constant", "empty") and given is None:
        return padded
    for axis, values in enumerate(_pairs(0 if given is None else given, a.ndim)):
        # The earlier axes have been padded already, so the corners come from their margins.
        part = padded[(slice(None),) * (axis + 1) + middle[axis + 1 :]]
        left, right = _margins(part[along(axis, middle[axis])], axis, widths[axis], mode, values)
        part[along(axis, slice(middle[axis].start))] = left
        part[along(axis, slice(middle[axis].stop, None))] = right
    return padded
