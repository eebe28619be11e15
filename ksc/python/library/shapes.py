"""Changing shapes. `operations.shapes` has `reshape`, `ravel`, `transpose` and `diagonal`."""

import numpy as np

from ksc.python.code.faults import Unsupported
from ksc.python.dispatch import intrinsic, overload
from ksc.python.library.arguments import axis_of, integers, numpy_has, replaced
from ksc.python.operations.primitives import is_known, known, unsupported
from ksc.python.operations.shapes import axes_of
from ksc.python.values.arrays import Order
from ksc.python.values.objects import integer


@overload(np.ndarray.reshape)
def reshape(a, *shape, order="C"):
    return np.reshape(a, shape[0] if len(shape) == 1 else shape, order)


@overload(np.ndarray.transpose)
def transpose(a, *axes):
    return np.transpose(a, axes[0] if len(axes) == 1 else axes or None)


@overload(np.ndarray.flatten)
def flatten(a, order="C"):
    return np.ravel(a, order).copy()


@overload(np.ndarray.fill)
def fill(a, value):
    a[...] = value


@overload(np.flip)
def flip(m, axis=None):
    m = np.asarray(m)
    axes = axes_of(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else None) for k in range(m.ndim))]


@overload(np.flipud)
def flipud(m):
    return np.flip(m, 0)


@overload(np.fliplr)
def fliplr(m):
    return np.flip(m, 1)


@overload(np.rot90)
def rot90(m, k=1, axes=(0, 1)):
    first, second = axes_of(axes, np.ndim(m))
    for _ in (None,) * (known(k, "`k`") % 4):
        m = np.swapaxes(np.flip(m, second), first, second)
    return np.asarray(m)[:]


# Moving axes


@intrinsic()
def _moved(rank, sources, destinations):
    order = [axis for axis in range(rank) if axis not in sources]
    for destination, source in sorted(zip(destinations, sources, strict=True)):
        order.insert(destination, source)
    return tuple(order)


@overload(np.moveaxis)
def moveaxis(a, source, destination):
    sources, destinations = axes_of(source, np.ndim(a)), axes_of(destination, np.ndim(a))
    if len(sources) != len(destinations):
        raise ValueError("`source` and `destination` must have the same number of axes")
    return np.transpose(a, _moved(np.ndim(a), sources, destinations))


@overload(np.swapaxes, np.ndarray.swapaxes)
def swapaxes(a, axis1, axis2):
    first, second = axis_of(axis1, np.ndim(a)), axis_of(axis2, np.ndim(a))
    axes = axes_of(None, np.ndim(a))
    return np.transpose(a, replaced(replaced(axes, first, second), second, first))


@overload(np.rollaxis)
def rollaxis(a, axis, start=0):
    axis, start = axis_of(axis, np.ndim(a)), known(start, "`start`")
    start = start if start == np.ndim(a) else axis_of(start, np.ndim(a))
    return np.moveaxis(a, axis, start - (axis < start))


@overload(*numpy_has("matrix_transpose"), *numpy_has("mT", owner=np.ndarray))
def matrix_transpose(x, /):
    return np.swapaxes(x, -1, -2)


# Axes of extent 1


@intrinsic()
def _subscript(rank, axes, key):
    return (*(key if axis in axes else slice(None) for axis in range(rank)), ...)


@overload(np.expand_dims)
def expand_dims(a, axis):
    rank = np.ndim(a) + len(integers(axis))
    return np.asarray(a)[_subscript(rank, axes_of(axis, rank), None)]


@overload(np.squeeze, np.ndarray.squeeze)
def squeeze(a, axis=None):
    """The rank of the result is settled at compile time. An argument's extents of 1 are known."""
    shape = np.shape(a)
    if axis is None:
        axis = tuple(k for k, n in enumerate(shape) if is_known(n) and n == 1)
        if any(n == 1 for n in shape if not is_known(n)):
            raise Unsupported("ksc cannot squeeze out an extent that is computed: give `axis`")
    axes = axes_of(axis, len(shape))
    if any(shape[k] != 1 for k in axes):
        raise ValueError("cannot squeeze out an axis whose size is not 1")
    return a if isinstance(a, np.generic) else np.asarray(a)[_subscript(len(shape), axes, 0)]


def _each(arrays, subscripts):
    """Gives each array the subscript for its rank, if there is one."""
    found = tuple(
        np.asarray(a)[subscripts[np.ndim(a)]] if np.ndim(a) < len(subscripts) else np.asarray(a)
        for a in arrays
    )
    return found[0] if len(found) == 1 else found


@overload(np.atleast_1d)
def atleast_1d(*arys):
    return _each(arys, (None,))


@overload(np.atleast_2d)
def atleast_2d(*arys):
    return _each(arys, ((None, None), None))


@overload(np.atleast_3d)
def atleast_3d(*arys):
    return _each(arys, ((None, None, None), (None, ..., None), (..., None)))


@overload(np.broadcast_arrays)
def broadcast_arrays(*args):
    shape = np.broadcast_shapes(*[np.shape(a) for a in args])
    return tuple(_widened(np.asarray(a), np.broadcast_to(a, shape)) for a in args)


@intrinsic()
def _widened(array, view):
    """Unlike the result of `broadcast_to`, this one can be written."""
    view.is_writeable = array.is_writeable
    return view


@intrinsic()
def _windows(array, axis, width):
    """A view with one more axis, which runs along the given one."""
    n = integer(width, "a window's size")
    shape = (*replaced(array.shape, axis, array.shape[axis] - n + 1), n)
    array.force()
    view = array.view(shape, lambda i: replaced(i[:-1], axis, i[axis] + i[-1]), Order.UNKNOWN)
    view.is_writeable = False
    return view


@overload(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x, window_shape, axis=None):
    x, widths = np.asarray(x), integers(window_shape)
    axes = axes_of(None, x.ndim) if axis is None else [axis_of(k, x.ndim) for k in integers(axis)]
    for k, width in zip(axes, widths, strict=True):
        if not 0 <= width <= x.shape[k]:
            raise ValueError("a window cannot be larger than the array, or of negative size")
        x = _windows(x, k, width)
    return x


# Attributes


@overload(np.ndarray.itemsize)
def itemsize(a):
    return a.dtype.itemsize


@overload(np.ndarray.nbytes)
def nbytes(a):
    return a.size * a.itemsize


@overload(*numpy_has("device", owner=np.ndarray))
def device(a):
    return "cpu"


@overload(np.ndarray.view)
def view(a, dtype=None):
    if dtype is not None and dtype is not np.ndarray and np.dtype(dtype) != a.dtype:
        unsupported("ksc cannot view an array's bytes as another dtype", "Use `astype`.")
    return a[...]


@overload(np.ndarray.tolist)
def tolist(a):
    return [row.tolist() for row in a] if a.ndim else a.item()
