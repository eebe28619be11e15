"""`scipy.signal`: recursive filters."""

import numpy as np
from scipy import signal

from ksc.python.dispatch import overload
from ksc.python.library.arguments import check_shapes, inexact


@overload(signal.lfilter)
def lfilter(b, a, x, axis=-1, zi=None):
    """`delays[k]` is what the samples so far add to the output k steps ahead."""
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.moveaxis(x, axis, 0)
    if b.ndim != 1 or a.ndim != 1 or not (len(a) and len(b)):
        raise ValueError("the coefficients of a filter must be vectors that are not empty")
    dtype = inexact(np.zeros(0, np.result_type(b, a, x, x if zi is None else np.asarray(zi)))).dtype
    order = max(len(a), len(b)) - 1
    forward, back = np.zeros(order + 1, dtype), np.zeros(order + 1, dtype)
    forward[: len(b)], back[: len(a)] = b / a[0], a / a[0]
    delays, y = np.zeros((order + 1, *x.shape[1:]), dtype), np.zeros(x.shape, dtype)
    if zi is not None:
        first = np.moveaxis(np.asarray(zi), axis, 0)
        check_shapes(first.shape[:1], (order,), "`zi` and the filter")
        delays[:order] = first
    for i in range(len(x)):
        y[i] = forward[0] * x[i] + delays[0]
        for k in range(order):
            delays[k] = delays[k + 1] + forward[k + 1] * x[i] - back[k + 1] * y[i]
    y = np.moveaxis(y, 0, axis)
    return y if zi is None else (y, np.moveaxis(delays[:order], 0, axis))
