"""Making arrays. `operations.creation` has `array`, `asarray`, `zeros` and `empty`."""

import numpy as np

from ksc.python.dispatch import folded, intrinsic, overload
from ksc.python.library.arguments import integers, kind, numpy_has, replaced
from ksc.python.operations.creation import check_device, iota, like
from ksc.python.operations.primitives import known, unsupported
from ksc.python.values.arrays import kept_order

folded(np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types, np.can_cast)
folded(np.min_scalar_type, *numpy_has("isdtype"))


@overload(np.full)
def full(shape, fill_value, dtype=None, order="C", *, device=None):
    check_device(device)
    value = np.asarray(fill_value, dtype)
    if value.ndim:
        return np.broadcast_to(value, shape).copy(order)
    return np.asarray(like(value, value[()], shape=shape), order=order)


@overload(np.ones)
def ones(shape, dtype=None, order="C", *, device=None):
    return full(shape, 1, np.dtype(dtype), order, device=device)


@overload(np.full_like)
def full_like(a, fill_value, dtype=None, order="K", subok=True, shape=None, *, device=None):
    """Compiled code has no subclasses of arrays, so `subok` is true of every result."""
    check_device(device)
    if np.ndim(fill_value):
        made = np.zeros_like(a, dtype, order, subok, shape)
        made[...] = fill_value
        return made
    value = fill_value[()] if isinstance(fill_value, np.ndarray) else fill_value
    return np.asarray(like(a, value, dtype, shape), order=order)


@overload(np.zeros_like, np.empty_like)
def zeros_like(a, dtype=None, order="K", subok=True, shape=None, *, device=None):
    return full_like(a, 0, dtype, order, subok, shape, device=device)


@overload(np.ones_like)
def ones_like(a, dtype=None, order="K", subok=True, shape=None, *, device=None):
    return full_like(a, 1, dtype, order, subok, shape, device=device)


@overload(np.copy)
def copy(a, order="K"):
    return np.array(a, order=order)


@overload(*numpy_has("astype"))
def astype(x, dtype, /, *, copy=True):
    return x.astype(dtype, copy=copy)


@overload(np.ascontiguousarray)
def ascontiguousarray(a, dtype=None):
    return np.atleast_1d(np.asarray(a, dtype, "C"))


@overload(np.asfortranarray)
def asfortranarray(a, dtype=None):
    return np.atleast_1d(np.asarray(a, dtype, "F"))


@intrinsic()
def _perhaps_copied(array):
    """Whether NumPy copies depends on flags that ksc does not follow."""
    return array.copy_or_view(kept_order(array))


@overload(np.require)
def require(a, dtype=None, requirements=None):
    flags = tuple(flag[0].upper() for flag in known(requirements, "`requirements`") or ())
    a = np.asarray(a, dtype, "F" if "F" in flags else "C" if "C" in flags else None)
    return _perhaps_copied(a) if "O" in flags or "W" in flags else a


@overload(np.asarray_chkfinite)
def asarray_chkfinite(a, dtype=None, order=None):
    a = np.asarray(a, dtype, order)
    if not np.isfinite(a).all():
        raise ValueError("array must not contain infs or NaNs")
    return a


@overload(np.fromiter)
def fromiter(iter, dtype, count=-1):
    items = []
    if count != 0:
        for item in iter:
            items.append(item)
            if len(items) == count:
                break
    if len(items) < count:
        raise ValueError("the iterator is too short")
    return np.array(items, dtype)


@overload(np.fromfunction)
def fromfunction(function, shape, *, dtype=float, **kwargs):
    grids = np.indices(shape, dtype, sparse=True)
    return function(*np.meshgrid(*grids, indexing="ij"), **kwargs)


# Ranges


@overload(np.arange)
def arange(start, stop=None, step=1, dtype=None, *, device=None):
    check_device(device)
    if stop is None:
        start, stop = 0, start
    step = 1 if step is None else step
    if step == 0:
        raise ZeroDivisionError("the step of a range must not be zero")
    if kind([start, stop, step]) != "f":
        return np.asarray(int(start) + int(step) * iota(len(range(start, stop, step))), dtype)
    count, dtype = int(np.ceil((stop - start) / step)), np.dtype(dtype)
    # NumPy converts the first two elements, and goes on by their difference.
    first, second = np.asarray(start).astype(dtype), np.asarray(start + step).astype(dtype)
    return np.asarray(first + (second - first) * iota(count), dtype)


@overload(np.linspace)
def linspace(start, stop, num=50, endpoint=True, retstep=False, dtype=None, axis=0, *, device=None):
    check_device(device)
    if num < 0:
        raise ValueError("the number of samples must not be negative")
    ends = [np.asarray(end) if np.ndim(end) else end for end in (start, stop)]
    working = np.result_type(*ends, 1.0)
    start, stop = np.asarray(start, working), np.asarray(stop, working)
    gaps = int(num) - 1 if endpoint else int(num)
    step = (stop - start) / max(gaps, 1)
    k = iota(num)[(...,) + (None,) * step.ndim]
    y = np.where(k == max(gaps, 1), stop, k.astype(working) * step + start)
    if dtype is not None:
        y = (np.floor(y) if np.dtype(dtype).kind in "iu" else y).astype(dtype)
    y = np.moveaxis(y, 0, axis)
    return (y, step * (1.0 if gaps > 0 else np.nan)) if known(retstep, "`retstep`") else y


@overload(np.logspace)
def logspace(start, stop, num=50, endpoint=True, base=10.0, dtype=None, axis=0):
    if np.ndim(base):
        unsupported("ksc's `logspace` takes one base", "Raise the bases to a `linspace`.")
    return np.asarray(np.power(base, np.linspace(start, stop, num, endpoint, axis=axis)), dtype)


@overload(np.geomspace)
def geomspace(start, stop, num=50, endpoint=True, dtype=None, axis=0):
    if "c" in (kind(start), kind(stop), np.dtype(dtype).kind):
        unsupported("ksc's `geomspace` takes real numbers", "Take `exp` of a `linspace`.")
    start, stop = np.asarray(start, float), np.asarray(stop, float)
    if np.any(start == 0) or np.any(stop == 0):
        raise ValueError("a geometric sequence cannot include zero")
    sign = np.sign(start)
    y = sign * np.logspace(np.log10(start * sign), np.log10(stop * sign), num, endpoint)
    y[:1] = start
    if endpoint and num > 1:
        y[-1] = stop
    return np.asarray(np.moveaxis(y, 0, axis), dtype)


def spanned(key):
    """What a slice stands for in `np.r_` and `np.mgrid`. An imaginary step is a count."""
    start = 0 if key.start is None else key.start
    if isinstance(key.step, complex):
        return np.linspace(start, key.stop, int(abs(key.step)))
    return np.arange(start, key.stop, key.step)


# Grids


@overload(np.meshgrid)
def meshgrid(*xi, copy=True, sparse=False, indexing="xy"):
    if known(indexing, "`indexing`") not in ("xy", "ij"):
        raise ValueError("`indexing` must be 'xy' or 'ij'")
    axes = tuple(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        axes = (1, 0) + axes[2:]
    ones = (1,) * len(xi)
    grids = tuple(np.reshape(x, replaced(ones, k, -1)) for x, k in zip(xi, axes, strict=True))
    if not known(sparse, "`sparse`"):
        grids = np.broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if known(copy, "`copy`") else grids


@overload(np.indices)
def indices(dimensions, dtype=int, sparse=False):
    lines = [np.arange(n, dtype=dtype) for n in integers(dimensions)]
    grids = np.meshgrid(*lines, sparse=sparse, indexing="ij")
    return grids if known(sparse, "`sparse`") else np.array(grids)


@overload(type(np.mgrid).__getitem__)
def grid(self, key):
    if isinstance(key, slice):
        return spanned(key)
    lines = [spanned(each) for each in key]
    dtype = np.result_type(*lines)
    grids = np.meshgrid(*[x.astype(dtype) for x in lines], sparse=self.sparse, indexing="ij")
    return grids if known(self.sparse) else np.array(grids)


# Windows

folded(np.kaiser)


def _centred(count):
    """From -1 to 1."""
    return (2.0 * iota(count) + (1 - count)) / max(count - 1, 1)


@overload(np.bartlett)
def bartlett(M):
    return 1 - np.abs(_centred(M))


@overload(np.hanning)
def hanning(M):
    return 0.5 + 0.5 * np.cos(np.pi * _centred(M))


@overload(np.hamming)
def hamming(M):
    return 0.54 + 0.46 * np.cos(np.pi * _centred(M))


@overload(np.blackman)
def blackman(M):
    angle = np.pi * _centred(M)
    return 0.42 + 0.5 * np.cos(angle) + 0.08 * np.cos(2 * angle)
