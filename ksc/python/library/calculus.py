"""Differences and integrals."""

import numpy as np

from ksc.python.dispatch import overload
from ksc.python.library.arguments import (
    along,
    axis_of,
    check_shapes,
    inexact,
    kind,
    numpy_has,
    replaced,
)
from ksc.python.operations.primitives import known, unsupported
from ksc.python.operations.shapes import axes_of


def _ends(a, axis):
    """All but the first, and all but the last."""
    return a[along(axis, slice(1, None))], a[along(axis, slice(-1))]


@overload(np.diff)
def diff(a, n=1, axis=-1, prepend=None, append=None):
    if known(n, "the order of a difference") < 0:
        raise ValueError("the order of a difference must not be negative")
    if n == 0:
        return a
    a, axis = np.asarray(a), axis_of(axis, np.ndim(a))
    if prepend is not None or append is not None:
        edge = replaced(a.shape, axis, 1)
        parts = [x for x in (prepend, a, append) if x is not None]
        a = np.concatenate([x if np.ndim(x) else np.broadcast_to(x, edge) for x in parts], axis)
    differ = np.not_equal if a.dtype == bool else np.subtract
    for _ in (None,) * (n - 1):
        a = differ(*_ends(a, axis))
    return differ(*_ends(a, axis))


@overload(np.ediff1d)
def ediff1d(ary, to_end=None, to_begin=None):
    steps = np.subtract(*_ends(np.ravel(ary), 0))
    parts = [x for x in (to_begin, steps, to_end) if x is not None]
    return np.concatenate(parts, None, dtype=steps.dtype)


def _slopes(f, spacing, edge_order):
    """Along the first axis: those of the parabolas through each three points."""
    if len(f) <= edge_order:
        raise ValueError("a gradient needs more points than `edge_order`")
    slopes = np.empty_like(f)
    if np.ndim(spacing) == 0:
        first = second = last = before_last = spacing
        slopes[1:-1] = (f[2:] - f[:-2]) / (2.0 * spacing)
    else:
        check_shapes(np.shape(spacing), f.shape[:1], "the coordinates and the axis")
        h = np.diff(inexact(spacing))[(...,) + (None,) * (f.ndim - 1)]
        chords = (f[1:] - f[:-1]) / h
        slopes[1:-1] = (h[1:] * chords[:-1] + h[:-1] * chords[1:]) / (h[1:] + h[:-1])
        first, second, last, before_last = h[0], h[edge_order - 1], h[-1], h[-edge_order]
    start, end = (f[1] - f[0]) / first, (f[-1] - f[-2]) / last
    if edge_order == 2:
        start = start + (start - (f[2] - f[1]) / second) * first / (first + second)
        end = end + (end - (f[-2] - f[-3]) / before_last) * last / (last + before_last)
    slopes[0], slopes[-1] = start, end
    return slopes


@overload(np.gradient)
def gradient(f, *varargs, axis=None, edge_order=1):
    if kind(f) == "b":
        raise TypeError("bools cannot be subtracted")
    f, axes = inexact(f), axes_of(axis, np.ndim(f))
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings = spacings * len(axes)
    if len(spacings) != len(axes):
        raise TypeError("a gradient takes one spacing, or one for each axis")
    if known(edge_order, "`edge_order`") not in (1, 2):
        raise ValueError("`edge_order` must be 1 or 2")
    found = tuple(
        np.moveaxis(_slopes(np.moveaxis(f, k, 0), spacing, edge_order), 0, k)
        for k, spacing in zip(axes, spacings, strict=True)
    )
    return found[0] if len(found) == 1 else found


@overload(*numpy_has("trapezoid", "trapz"))
def trapezoid(y, x=None, dx=1.0, axis=-1):
    y, k = np.asarray(y), axis_of(axis, np.ndim(y))
    if x is not None and np.ndim(x) == 1:
        dx = np.diff(x)[(...,) + (None,) * (y.ndim - 1 - k)]
    elif x is not None:
        dx = np.diff(x, axis=axis)
    return (dx * np.add(*_ends(y, k)) / 2.0).sum(axis)


@overload(np.unwrap)
def unwrap(p, discont=None, axis=-1, *, period=2 * np.pi):
    p, axis = np.asarray(p), axis_of(axis, np.ndim(p))
    if np.result_type(p, period).kind != "f":
        unsupported("ksc's `unwrap` works in floats", "Make the period a float.")
    steps, half = np.diff(p, axis=axis), period / 2
    wrapped = np.mod(steps + half, period) - half
    wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    jumps = np.where(np.abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    unwrapped = p.astype(jumps.dtype)
    unwrapped[along(axis, slice(1, None))] += np.cumsum(jumps, axis)
    return unwrapped
