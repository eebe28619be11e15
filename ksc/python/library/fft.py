"""`numpy.fft`."""

import numpy as np

from ksc.python.dispatch import overload
from ksc.python.library.arguments import axis_of, integers
from ksc.python.library.numerics import each_lane, in_precision_of
from ksc.python.operations.primitives import build, prelude


def resized(v, n):
    return build(n, lambda j: v[j] if j < len(v) else v.dtype.type(0))


def transformed(function, a, n, axis, norm, is_backward):
    """`function` is given each lane. It transforms so many points, and does not scale them."""
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError("`norm` must be 'backward', 'ortho' or 'forward'")
    if n < 1:
        raise ValueError("a Fourier transform needs at least one point")
    found = each_lane(function, np.asarray(a), axis_of(axis, np.ndim(a)))
    if norm == "ortho":
        found = found * (1 / np.sqrt(n))
    elif (norm == "forward") != is_backward:
        found = found * (1 / n)
    return in_precision_of(found, np.asarray(a))


def of_complex(a, n, axis, norm, is_backward):
    def lane(v):
        z = np.asarray(v if n is None else resized(v, n), complex)
        return prelude("$transform", z, is_backward, dtype=complex, shape=z.shape)

    return transformed(lane, a, np.size(a, axis) if n is None else n, axis, norm, is_backward)


@overload(np.fft.fft)
def fft(a, n=None, axis=-1, norm=None):
    return of_complex(a, n, axis, norm, False)


@overload(np.fft.ifft)
def ifft(a, n=None, axis=-1, norm=None):
    return of_complex(a, n, axis, norm, True)


@overload(np.fft.rfft)
def rfft(a, n=None, axis=-1, norm=None):
    def lane(v):
        x = np.asarray(v if n is None else resized(v, n), float)
        return prelude("rfft", x, dtype=complex, shape=len(x) // 2 + 1)

    if np.iscomplexobj(a):
        raise TypeError("rfft takes real numbers")
    return transformed(lane, a, np.size(a, axis) if n is None else n, axis, norm, False)


@overload(np.fft.irfft)
def irfft(a, n=None, axis=-1, norm=None):
    count = 2 * (np.size(a, axis) - 1) if n is None else int(n)

    def lane(v):
        z = np.asarray(resized(v, count // 2 + 1), complex)
        return prelude("$transform_to_real", z, count, dtype=float, shape=count)

    return transformed(lane, a, count, axis, norm, True)


# Several axes


def sizes_and_axes(a, s, axes):
    if axes is None:
        axes = tuple(range(np.ndim(a) - (np.ndim(a) if s is None else len(s)), np.ndim(a)))
    axes = integers(axes)
    if s is None:
        return (None,) * len(axes), axes
    if len(s) != len(axes):
        raise ValueError("`s` and `axes` must be equally long")
    return tuple(
        [np.size(a, k) if n == -1 else n for n, k in zip(integers(s), axes, strict=True)]
    ), axes


def along_each(function, a, sizes, axes, norm):
    if not axes:
        return np.asarray(a)
    return along_each(function, function(a, sizes[-1], axes[-1], norm), sizes[:-1], axes[:-1], norm)


@overload(np.fft.fftn)
def fftn(a, s=None, axes=None, norm=None):
    return along_each(fft, a, *sizes_and_axes(a, s, axes), norm)


@overload(np.fft.ifftn)
def ifftn(a, s=None, axes=None, norm=None):
    return along_each(ifft, a, *sizes_and_axes(a, s, axes), norm)


@overload(np.fft.rfftn)
def rfftn(a, s=None, axes=None, norm=None):
    sizes, axes = sizes_and_axes(a, s, axes)
    return along_each(fft, rfft(a, sizes[-1], axes[-1], norm), sizes[:-1], axes[:-1], norm)


@overload(np.fft.irfftn)
def irfftn(a, s=None, axes=None, norm=None):
    sizes, axes = sizes_and_axes(a, s, axes)
    return irfft(along_each(ifft, a, sizes[:-1], axes[:-1], norm), sizes[-1], axes[-1], norm)


@overload(np.fft.fft2)
def fft2(a, s=None, axes=(-2, -1), norm=None):
    return fftn(a, s, axes, norm)


@overload(np.fft.ifft2)
def ifft2(a, s=None, axes=(-2, -1), norm=None):
    return ifftn(a, s, axes, norm)


@overload(np.fft.rfft2)
def rfft2(a, s=None, axes=(-2, -1), norm=None):
    return rfftn(a, s, axes, norm)


@overload(np.fft.irfft2)
def irfft2(a, s=None, axes=(-2, -1), norm=None):
    return irfftn(a, s, axes, norm)


# Frequencies


@overload(np.fft.fftfreq)
def fftfreq(n, d=1.0):
    k = np.arange(n)
    return np.where(2 * k < n, k, k - n) * (1.0 / (n * d))


@overload(np.fft.rfftfreq)
def rfftfreq(n, d=1.0):
    return np.arange(n // 2 + 1) * (1.0 / (n * d))


def shifted(x, axes, direction):
    axes = tuple(range(np.ndim(x))) if axes is None else integers(axes)
    return np.roll(x, tuple([direction * (np.size(x, axis) // 2) for axis in axes]), axes)


@overload(np.fft.fftshift)
def fftshift(x, axes=None):
    return shifted(x, axes, 1)


@overload(np.fft.ifftshift)
def ifftshift(x, axes=None):
    return shifted(x, axes, -1)
