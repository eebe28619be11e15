"""Applying the user's functions to the parts of arrays."""

import math

import numpy as np

from ksc.python.dispatch import call, invoke, overload
from ksc.python.library.arguments import axis_of, integers
from ksc.python.operations.primitives import known, unsupported


@overload(np.piecewise)
def piecewise(x, condlist, funclist, *args, **kw):
    """Each function is given only the elements for which its condition holds."""
    x = np.asarray(x)
    is_one = np.ndim(condlist) == 0 or (np.ndim(condlist[0]) == 0 and x.ndim > 0)
    masks = [np.ravel(each) != 0 for each in ([condlist] if is_one else condlist)]
    if known(len(funclist) - len(masks), "the number of conditions") == 1:
        masks.append(~np.any(masks, 0))
    row, y = x.ravel(), np.zeros(x.size, x.dtype)
    for piece, mask in zip(funclist, masks, strict=True):
        if not callable(piece):
            y[mask] = piece
        elif mask.any():
            y[mask] = piece(row[mask], *args, **kw)
    return y.reshape(x.shape)


@overload(np.apply_along_axis)
def apply_along_axis(func1d, axis, arr, *args, **kwargs):
    axis = axis_of(axis, np.ndim(arr))
    rows = np.moveaxis(arr, axis, -1)
    count = math.prod(rows.shape[:-1])
    if count == 0:
        raise ValueError("cannot apply a function along an axis when another is empty")
    results = [
        np.array(func1d(rows[_place(k, rows.shape[:-1])], *args, **kwargs)) for k in range(count)
    ]
    found = np.array(results)
    found = found.reshape(rows.shape[:-1] + found.shape[1:])
    new = tuple(range(rows.ndim - 1, found.ndim))
    return np.moveaxis(found, new, tuple(range(axis, axis + len(new))))


def _place(k, shape):
    return np.unravel_index(k, shape) if shape else ()


@overload(np.apply_over_axes)
def apply_over_axes(func, a, axes):
    a = np.asarray(a)
    for given in integers(axes):
        axis = axis_of(given, a.ndim)
        found = func(a, axis)
        a = found if found.ndim == a.ndim else np.expand_dims(found, axis)
    return a


def _vectorized(function, otypes, cache, args, named):
    """The function is given Python's numbers. With no `otypes`, it has one result, or a tuple."""
    arrays = np.broadcast_arrays(*args, *named.values())
    shape = arrays[0].shape
    if otypes is None and arrays[0].size == 0:
        raise ValueError("cannot call `vectorize` on empty inputs unless `otypes` is set")

    def element(k):
        items = tuple(a[_place(k, shape)].item() for a in arrays)
        return function(*items[: len(args)], **dict(zip(named, items[len(args) :], strict=True)))

    if otypes is None and not cache:
        element(0)  # NumPy finds the dtype by a call of its own, whose effects stay
    results = [element(k) for k in range(arrays[0].size)]
    if otypes is not None and len(otypes) == 1:
        return np.array(results, otypes[0]).reshape(shape)
    if not isinstance(results[0], tuple):
        return np.array(results).reshape(shape)
    return tuple(
        np.array([each[j] for each in results], otypes and otypes[j]).reshape(shape)
        for j in tuple(range(len(results[0])))
    )


@overload(np.vectorize)
def vectorize(pyfunc, otypes=None, *, cache=False):
    return lambda *args, **named: _vectorized(pyfunc, otypes, cache, args, named)


@invoke.register(np.vectorize)
def _(made, args, named):
    """A call of one that was made outside."""
    if made.signature is not None or made.excluded:
        unsupported("ksc's `vectorize` has no `signature` or `excluded`", "Write a loop.")
    otypes = made.otypes and tuple(made.otypes)
    return call(call(vectorize, made.pyfunc, otypes, cache=bool(made.cache)), *args, **named)
