"""Joining, splitting and repeating arrays."""

import numpy as np

from ksc.python.dispatch import overload
from ksc.python.library.arguments import (
    along,
    as_indices,
    axis_of,
    check_shapes,
    integers,
    into,
    kind,
    numpy_has,
    replaced,
    with_axis,
)
from ksc.python.library.creation import spanned
from ksc.python.operations.creation import iota
from ksc.python.operations.primitives import is_known, known, unsupported
from ksc.python.operations.shapes import rotated

_STENCIL = 4  # the longest roll that is read in place


@overload(np.concatenate)
def concatenate(arrays, /, axis=0, out=None, *, dtype=None):
    if len(arrays) == 0:
        raise ValueError("need at least one array to concatenate")
    parts = [np.ravel(a) if axis is None else np.asarray(a) for a in arrays]
    first = parts[0]
    axis = axis_of(axis or 0, first.ndim)
    # The items of a list whose length the data decides all have one dtype.
    common = np.result_type(*parts) if is_known(len(parts)) else first.dtype
    if dtype is not None and not np.can_cast(common, dtype, "same_kind"):
        raise TypeError("the arrays cannot be cast to `dtype`")
    for part in parts:
        check_shapes(replaced(first.shape, axis, 0), replaced(part.shape, axis, 0), "the arrays")
    shape = replaced(first.shape, axis, sum(part.shape[axis] for part in parts))
    joined, start = np.empty(shape, common if dtype is None else dtype), 0
    for part in parts:
        joined[along(axis, slice(start, start + part.shape[axis]))] = part
        start += part.shape[axis]
    return into(out, joined)


@overload(np.stack)
def stack(arrays, axis=0, out=None, *, dtype=None):
    return np.concatenate([np.expand_dims(a, axis) for a in arrays], axis, out, dtype=dtype)


@overload(np.vstack)
def vstack(tup, *, dtype=None):
    return np.concatenate([np.atleast_2d(a) for a in tup], dtype=dtype)


@overload(np.hstack)
def hstack(tup, *, dtype=None):
    parts = [np.atleast_1d(a) for a in tup]
    if len(parts) == 0:
        raise ValueError("need at least one array to concatenate")
    return np.concatenate(parts, min(1, parts[0].ndim - 1), dtype=dtype)


@overload(np.dstack)
def dstack(tup):
    return np.concatenate([np.atleast_3d(a) for a in tup], 2)


def _column(a):
    return np.reshape(a, (-1, 1)) if np.ndim(a) < 2 else a


@overload(np.column_stack)
def column_stack(tup):
    return np.concatenate([_column(a) for a in tup], 1)


@overload(np.append)
def append(arr, values, axis=None):
    return np.concatenate((arr, values), axis)


def _depth(blocks):
    return 1 + _depth(blocks[0]) if isinstance(blocks, list) else 0


def _rank(blocks):
    return max([_rank(each) for each in blocks]) if isinstance(blocks, list) else np.ndim(blocks)


def _block(blocks, depth, rank):
    if isinstance(blocks, tuple):
        raise TypeError("blocks are arranged by lists, not by tuples")
    if _depth(blocks) != depth:
        raise ValueError("the lists of blocks are nested to different depths")
    if depth == 0:
        return np.array(blocks, ndmin=rank)
    return np.concatenate([_block(each, depth - 1, rank) for each in blocks], -depth)


@overload(np.block)
def block(arrays):
    return _block(arrays, _depth(arrays), max(_depth(arrays), _rank(arrays)))


@overload(type(np.r_).__getitem__)
def joined(self, key):
    """`np.r_` and `np.c_`. Python's numbers take the dtype of the arrays."""
    items = key if isinstance(key, tuple) else (key,)
    if isinstance(items[0], str):
        unsupported("ksc's `r_` and `c_` take no string", "Use np.concatenate.")
    parts = [spanned(x) if isinstance(x, slice) else x for x in items]
    dtype = np.result_type(*[np.asarray(x) if np.ndim(x) else x for x in parts])
    shaped = np.atleast_1d if known(self.axis) == 0 else _column
    return np.concatenate([shaped(np.asarray(x, dtype)) for x in parts], self.axis)


# Splitting. The parts are views, so their number is settled at compile time.


@overload(np.array_split)
def array_split(ary, indices_or_sections, axis=0):
    ary, axis = np.asarray(ary), axis_of(axis, np.ndim(ary))
    if np.ndim(indices_or_sections):
        cuts = integers(indices_or_sections)
    else:
        count = int(known(indices_or_sections, "the number of sections"))
        if count <= 0:
            raise ValueError("the number of sections must be larger than 0")
        each, extra = divmod(ary.shape[axis], count)
        cuts = tuple(k * each + min(k, extra) for k in tuple(range(1, count)))
    ends = zip((0, *cuts), (*cuts, None), strict=True)
    return [ary[along(axis, slice(start, stop))] for start, stop in ends]


@overload(np.split)
def split(ary, indices_or_sections, axis=0):
    if not np.ndim(indices_or_sections) and np.size(ary, axis) % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return np.array_split(ary, indices_or_sections, axis)


@overload(np.hsplit)
def hsplit(ary, indices_or_sections):
    return np.split(ary, indices_or_sections, int(np.ndim(ary) > 1))


@overload(np.vsplit)
def vsplit(ary, indices_or_sections):
    if np.ndim(ary) < 2:
        raise ValueError("vsplit needs an array with 2 or more axes")
    return np.split(ary, indices_or_sections, 0)


@overload(np.dsplit)
def dsplit(ary, indices_or_sections):
    return np.split(ary, indices_or_sections, 2)


@overload(*numpy_has("unstack"))
def unstack(x, /, *, axis=0):
    return tuple(np.moveaxis(x, axis, 0))


# Repeating


@overload(np.tile)
def tile(A, reps):
    counts = integers(reps)
    tiled = np.array(A, ndmin=len(counts))
    if all(is_known(count) and count == 1 for count in counts):
        return tiled  # which keeps the order of its elements in memory
    for axis, count in enumerate(counts, tiled.ndim - len(counts)):
        tiled = _repeated(tiled, axis, count, axis)
    return tiled


def _repeated(a, axis, count, new_axis):
    """The copies lie along a new axis, which then merges with its neighbour."""
    if is_known(count) and count == 1:
        return a.copy()
    if count < 0:
        raise ValueError("the number of copies must not be negative")
    wide = np.expand_dims(a, new_axis)
    copies = np.broadcast_to(wide, replaced(wide.shape, new_axis, count)).copy()
    return copies.reshape(replaced(a.shape, axis, a.shape[axis] * count))


@overload(np.repeat, np.ndarray.repeat)
def repeat(a, repeats, axis=None):
    a, axis = with_axis(a, axis)
    if np.ndim(repeats) == 0:
        return _repeated(a, axis, int(repeats), axis + 1)
    counts = np.broadcast_to(as_indices(repeats), a.shape[axis])
    if np.any(counts < 0):
        raise ValueError("repeats may not contain negative values")
    sources, start = np.empty(counts.sum(), np.intp), 0
    for i, count in enumerate(counts):
        for k in range(count):
            sources[start + k] = i
        start += int(count)
    return np.take(a, sources, axis)


@overload(np.resize)
def resize(a, new_shape):
    flat, resized = np.ravel(a), np.zeros(new_shape, np.asarray(a).dtype)
    if flat.size:
        resized[...] = flat[iota(resized.size) % flat.size].reshape(resized.shape)
    return resized


@overload(np.roll)
def roll(a, shift, axis=None):
    if axis is None and np.ndim(a) != 1:
        return _in_two_copies(np.ravel(a), 0, sum(integers(shift))).reshape(np.shape(a))
    a, shifts, axes = np.asarray(a), integers(shift), integers(0 if axis is None else axis)
    if len(shifts) == 0 or len(axes) == 0:
        return a.copy("K")
    shifts = shifts * len(axes) if len(shifts) == 1 else shifts
    for k, by in zip(axes * len(shifts) if len(axes) == 1 else axes, shifts, strict=True):
        rolled = rotated if is_known(by) and abs(by) <= _STENCIL else _in_two_copies
        a = rolled(a, axis_of(k, a.ndim), by)
    return a


def _in_two_copies(a, axis, shift):
    n = a.shape[axis]
    k, rolled = shift % max(n, 1), np.empty_like(a)
    rolled[along(axis, slice(k, None))] = a[along(axis, slice(n - k))]
    rolled[along(axis, slice(k))] = a[along(axis, slice(n - k, None))]
    return rolled


# Removing and inserting


@overload(np.delete)
def delete(arr, obj, axis=None):
    arr, axis = with_axis(arr, axis)
    keeps = np.ones(arr.shape[axis], bool)
    if isinstance(obj, slice):
        keeps[obj] = False
    elif kind(obj) == "b":
        check_shapes(np.shape(obj), keeps.shape, "the mask and the axis")
        keeps[obj] = False
    else:
        keeps[as_indices(obj)] = False
    return np.compress(keeps, arr, axis)


@overload(np.insert)
def insert(arr, obj, values, axis=None):
    arr, axis = with_axis(arr, axis)
    n = arr.shape[axis]
    if isinstance(obj, slice) or kind(obj) == "b":
        unsupported("ksc's `insert` takes integer positions", "Use np.arange or np.flatnonzero.")
    places = np.atleast_1d(as_indices(obj))
    if np.any((places < -n) | (places > n)):
        raise IndexError("a position is out of bounds")
    places = np.where(places < 0, places + n, places)
    values = np.array(values, arr.dtype, ndmin=arr.ndim)
    if np.ndim(obj) == 0:
        values = np.moveaxis(values, 0, axis)
    if len(places) == 1:
        places = places[0] + iota(values.shape[axis])
    else:
        places[np.argsort(places, kind="stable")] += iota(len(places))
    is_old = np.ones(n + len(places), bool)
    is_old[places] = False
    grown = np.empty(replaced(arr.shape, axis, len(is_old)), arr.dtype)
    grown[along(axis, places)] = values
    grown[along(axis, is_old)] = arr
    return grown


@overload(np.trim_zeros)
def trim_zeros(filt, trim="fb"):
    if np.ndim(filt) != 1:
        unsupported("ksc's `trim_zeros` takes a vector", "Slice by np.nonzero.")
    start, stop, sides = 0, len(filt), known(trim, "`trim`").lower()
    while "f" in sides and start < stop and filt[start] == 0:
        start += 1
    while "b" in sides and start < stop and filt[stop - 1] == 0:
        stop -= 1
    return filt[start:stop]
