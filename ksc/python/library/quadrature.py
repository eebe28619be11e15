"""`scipy.integrate`: the integrals of samples."""

import numpy as np
from scipy import integrate

from ksc.python.dispatch import overload
from ksc.python.library.arguments import axis_of, check_shapes
from ksc.python.library.calculus import trapezoid

overload(integrate.trapezoid)(trapezoid)


def _samples(y, x, dx, axis):
    """The values and the widths between them, along the last axis."""
    values = np.moveaxis(y, axis_of(axis, np.ndim(y)), -1)
    if values.shape[-1] == 0:
        raise ValueError("at least one point is required")
    if x is None:
        return values, np.full(values.shape[-1] - 1, dx, np.result_type(values, dx))
    points = np.asarray(x) if np.ndim(x) == 1 else np.moveaxis(x, axis, -1)
    check_shapes(points.shape[-1:], values.shape[-1:], "the points and the values")
    return values, np.diff(points)


@overload(integrate.cumulative_trapezoid)
def cumulative_trapezoid(y, x=None, dx=1.0, axis=-1, initial=None):
    y, h = _samples(y, x, dx, axis)
    areas = np.cumsum(h * (y[..., 1:] + y[..., :-1]) / 2.0, -1)
    if initial is not None:
        if initial != 0:
            raise ValueError("`initial` must be None or 0")
        areas = np.pad(areas, ((0, 0),) * (areas.ndim - 1) + ((1, 0),))
    return np.moveaxis(areas, -1, axis)


@overload(integrate.simpson)
def simpson(y, x=None, *, dx=1.0, axis=-1):
    """A parabola spans each two intervals. An odd one out has that of the last three points."""
    y, h = _samples(y, x, dx, axis)
    y, h = y * 1.0, h * 1.0
    n = y.shape[-1]
    if n <= 2:
        return (h * (y[..., 1:] + y[..., :-1]) / 2).sum(-1)
    end = (n - 1) // 2 * 2
    a, b = h[..., 0:end:2], h[..., 1:end:2]
    left, middle, right = y[..., 0:end:2], y[..., 1:end:2], y[..., 2 : end + 1 : 2]
    weighted = left * (2 - b / a) + middle * (a + b) ** 2 / (a * b) + right * (2 - a / b)
    total = ((a + b) / 6 * weighted).sum(-1)
    if n % 2:
        return total
    a, b = h[..., -2], h[..., -1]
    rest = y[..., -1] * (2 * b + 3 * a) / (a + b) + y[..., -2] * (b + 3 * a) / a
    return total + b / 6 * (rest - y[..., -3] * b * b / (a * (a + b)))
