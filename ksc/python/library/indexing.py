"""Taking, putting and choosing elements, and making the indices to do so."""

import math

import numpy as np

from ksc.python.code import integers as sizes
from ksc.python.dispatch import intrinsic, overload
from ksc.python.library.arguments import (
    along,
    as_indices,
    axis_of,
    check_shapes,
    integers,
    into,
    kind,
    replaced,
    with_axis,
)
from ksc.python.operations.creation import iota
from ksc.python.operations.primitives import build, known, unsupported
from ksc.python.operations.shapes import reshaped


@overload(type(np.s_).__getitem__)
def subscript(self, item):
    return (item,) if known(self.maketuple) and not isinstance(item, tuple) else item


def _brought_within(indices, n, mode):
    if known(mode, "`mode`") not in ("raise", "wrap", "clip"):
        raise ValueError("`mode` must be 'raise', 'wrap' or 'clip'")
    if mode == "raise":
        return indices
    return np.asarray(indices % n if mode == "wrap" else np.clip(indices, 0, n - 1))


@overload(np.take, np.ndarray.take)
def take(a, indices, axis=None, out=None, mode="raise"):
    a, axis = with_axis(a, axis)
    return into(
        out, a[along(axis, _brought_within(as_indices(indices), a.shape[axis], mode))].copy()
    )


@overload(np.compress)
def compress(condition, a, axis=None, out=None):
    if np.ndim(condition) != 1:
        raise ValueError("the condition must be a vector")
    return np.take(a, np.flatnonzero(condition), axis, out)


@overload(np.ndarray.compress)
def compressed(a, condition, axis=None, out=None):
    return np.compress(condition, a, axis, out)


@overload(np.extract)
def extract(condition, arr):
    return np.compress(np.ravel(condition), arr)


def _beside(shape, indices, axis):
    """The subscript that has these indices on one axis, and counts along the others."""
    if indices.ndim != len(shape):
        raise ValueError("the indices and the array must have the same rank")
    if indices.dtype.kind not in "iu":
        raise IndexError("the indices must be integers")
    return replaced(np.indices(shape, sparse=True), axis, indices)


@overload(np.take_along_axis)
def take_along_axis(arr, indices, axis=-1):
    arr, axis = with_axis(arr, axis)
    return arr[_beside(arr.shape, indices, axis)]


@overload(np.put_along_axis)
def put_along_axis(arr, indices, values, axis):
    if axis is None:
        unsupported("ksc's `put_along_axis` needs an axis", "Use np.put.")
    arr[_beside(arr.shape, indices, axis_of(axis, arr.ndim))] = values


@intrinsic()
def _in_a_row(array):
    """A view, even where `ravel` would make a copy."""
    return reshaped(array, (sizes.product(array.shape),))


@overload(np.put, np.ndarray.put)
def put(a, ind, v, mode="raise"):
    places = _brought_within(np.ravel(as_indices(ind)), a.size, mode)
    if np.size(v):
        _in_a_row(a)[places] = np.resize(v, places.shape)


@overload(np.place)
def place(arr, mask, vals):
    check_shapes((arr.size,), (np.size(mask),), "the array and the mask")
    if np.size(vals) == 0 and np.any(mask):
        raise ValueError("cannot insert from an empty array")
    np.put(arr, np.flatnonzero(mask), vals)


@overload(np.putmask)
def putmask(a, /, mask, values):
    check_shapes((a.size,), (np.size(mask),), "the array and the mask")
    if np.size(values):
        np.copyto(
            a, np.resize(np.asarray(values, a.dtype), a.shape), where=np.reshape(mask, a.shape) != 0
        )


@overload(np.copyto)
def copyto(dst, src, casting="same_kind", where=True):
    source = np.asarray(src) if np.ndim(src) else src
    is_weak = type(src) in (int, float, complex) and np.result_type(dst, source) == dst.dtype
    if not (is_weak or np.can_cast(np.result_type(source), dst.dtype, known(casting, "`casting`"))):
        raise TypeError("the source cannot be cast to the dtype of the destination")
    dst[...] = source if where is True else np.where(where, np.asarray(source, dst.dtype), dst)


class Flat:
    """`a.flat`"""

    def __init__(self, array):
        self.row = _in_a_row(array)

    def __len__(self):
        return len(self.row)

    def __iter__(self):
        return (x for x in self.row)

    def __getitem__(self, key):
        return self.row[key].copy()

    def __setitem__(self, key, value):
        if np.ndim(value) == 0:
            self.row[key] = value
        elif np.size(value):
            self.row[key] = np.resize(value, np.shape(self.row[key]))


@overload(np.ndarray.flat)
def flat(a):
    return Flat(a)


# Choosing


@overload(np.choose)
def choose(a, choices, out=None, mode="raise"):
    if not isinstance(choices, np.ndarray):
        dtype = np.result_type(*[np.asarray(x) if np.ndim(x) else x for x in choices])
        choices = np.array(np.broadcast_arrays(*choices), dtype)
    which = _brought_within(as_indices(a), len(choices), mode)
    if np.any((which < 0) | (which >= len(choices))):
        raise ValueError("invalid entry in choice array")
    return into(out, choices[(which, *np.indices(choices.shape[1:], sparse=True))])


@overload(np.ndarray.choose)
def chosen(a, choices, out=None, mode="raise"):
    return np.choose(a, choices, out, mode)


@overload(np.select)
def select(condlist, choicelist, default=0):
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("there must be as many choices as conditions, and at least one")
    choices = [np.asarray(x) if np.ndim(x) else x for x in choicelist]
    found = np.asarray(
        default, np.result_type(*choices, np.asarray(default) if np.ndim(default) else default)
    )
    for condition, choice in zip(reversed(condlist), reversed(choices), strict=True):
        if kind(condition) != "b":
            raise TypeError("a condition must be a Boolean array")
        found = np.where(condition, choice, found)
    return found


def each_row(function, a, axis):
    """The array of `function(row)`, for the rows along an axis. It must write nothing."""
    rows = np.moveaxis(a, axis, -1)
    return build(rows.shape[:-1], lambda *index: function(rows[index]))


# Making indices


@overload(np.flatnonzero)
def flatnonzero(a):
    return np.nonzero(np.ravel(a))[0]


@overload(np.argwhere)
def argwhere(a):
    return np.stack(np.nonzero(np.atleast_1d(a)), 1)[:, : np.ndim(a)]


@overload(np.ix_)
def ix_(*args):
    if any(np.ndim(each) != 1 for each in args):
        raise ValueError("a cross index must have one axis")
    lines = [np.flatnonzero(each) if kind(each) == "b" else each for each in args]
    return np.meshgrid(*lines, copy=False, sparse=True, indexing="ij")


def _unravelled(flat, shape):
    index = ()
    for n in shape[::-1]:
        flat, index = flat // n, (flat % n, *index)
    return index


def _step_of(order):
    if known(order, "`order`") not in ("C", "F"):
        raise ValueError("`order` must be 'C' or 'F'")
    return 1 if order == "C" else -1


@overload(np.unravel_index)
def unravel_index(indices, shape, order="C"):
    flat, shape, step = as_indices(indices), integers(shape), _step_of(order)
    if np.any((flat < 0) | (flat >= math.prod(shape))):
        raise ValueError("an index is out of bounds for an array of this shape")
    return _unravelled(flat, shape[::step])[::step]


@overload(np.ravel_multi_index)
def ravel_multi_index(multi_index, dims, mode="raise", order="C"):
    flat, dims = 0, integers(dims)
    check_shapes((len(multi_index),), (len(dims),), "the indices and the shape")
    modes = (mode,) * len(dims) if isinstance(mode, str) else mode
    for axis, n in tuple(enumerate(dims))[:: _step_of(order)]:
        index = _brought_within(as_indices(multi_index[axis]), n, modes[axis])
        if np.any((index < 0) | (index >= n)):
            raise ValueError("invalid entry in coordinates array")
        flat = flat * n + index
    return flat


@overload(np.diag_indices)
def diag_indices(n, ndim=2):
    return (iota(n),) * ndim


@overload(np.diag_indices_from)
def diag_indices_from(arr):
    if arr.ndim < 2 or any(n != len(arr) for n in arr.shape):
        raise ValueError("the array must have two or more axes, all equally long")
    return np.diag_indices(len(arr), arr.ndim)
