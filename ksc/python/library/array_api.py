"""The helpers with which SciPy's own functions serve several array libraries.

They inspect their arguments with `try` and caches, which do not compile. For NumPy's arrays they
come to little, and with them much of SciPy compiles as it stands. They are private, so each is
registered only if this SciPy has it.
"""

import numpy as np
from scipy._lib import _array_api

from ksc.python.dispatch import overload
from ksc.python.library.arguments import numpy_has
from ksc.python.operations.primitives import known


def _helper(function):
    return overload(*numpy_has(function.__name__, owner=_array_api))(function)


@_helper
def array_namespace(*arrays):
    return np


@_helper
def is_numpy(xp):
    return xp is np


@_helper
def xp_device(x):
    return "cpu"


@_helper
def xp_size(x):
    return np.size(x)


@_helper
def xp_result_type(*args, force_floating=False, xp):
    samples = [np.asarray(a) if np.iterable(a) else a for a in args if a is not None]
    return np.result_type(*samples, *(1.0,) * known(force_floating))


@_helper
def xp_promote(*args, broadcast=False, force_floating=False, xp):
    dtype = xp_result_type(*args, force_floating=force_floating, xp=xp)
    arrays = tuple(a if a is None else np.asarray(a, dtype) for a in args)
    if known(broadcast):
        shape = np.broadcast_shapes(*[a.shape for a in arrays if a is not None])
        arrays = tuple(a if a is None else np.broadcast_to(a, shape) for a in arrays)
    return arrays[0] if len(arrays) == 1 else arrays


@_helper
def _asarray(array, dtype=None, order=None, copy=None, *, xp=None, check_finite=False, subok=False):
    found = np.asarray(array, dtype, order, copy=copy or None)
    return np.asarray_chkfinite(found) if check_finite else found
