"""`numpy.fft`. Between steps an array is *split*: its parts lie along a new first axis."""

import numpy as np

from ksc.python.dispatch import overload
from ksc.python.library.arguments import axis_of, integers
from ksc.python.library.numerics import in_precision_of
from ksc.python.operations.primitives import build, make_complex, prelude


def split(a):
    a = np.asarray(a)
    return np.stack([np.asarray(a.real, float), np.asarray(a.imag, float)])


def at(axis, key):
    """The index of a split array along one of the others."""
    return (slice(None),) * (axis + 1) + (key,)


def resized(z, n, axis):
    if n is None:
        return z
    kept = at(axis, slice(min(n, z.shape[axis + 1])))
    padded = np.zeros(with_length(z, len(z), axis, n))
    padded[kept] = z[kept]
    return padded


def points(n):
    if n < 1:
        raise ValueError("a Fourier transform needs at least one point")
    return n


def transformed(z, sizes, axes, is_backward):
    """Along each of these axes, unscaled; and the number of the points."""
    if not axes:
        return z, 1
    axis = axis_of(axes[-1], z.ndim - 1)
    n = points(z.shape[axis + 1] if sizes[-1] is None else sizes[-1])
    z = resized(z, sizes[-1], axis)
    z = prelude("$fourier", z, axis, is_backward, dtype=float, shape=z.shape)
    z, others = transformed(z, sizes[:-1], axes[:-1], is_backward)
    return z, n * others


def scaled(z, n, norm, is_backward):
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError("`norm` must be 'backward', 'ortho' or 'forward'")
    if norm == "ortho":
        return z * (1 / np.sqrt(n))
    return z * (1 / n) if (norm == "forward") != is_backward else z


def joined(z, n, norm, is_backward, like):
    def element(*i):
        return make_complex(
            scaled(z[0, *i], n, norm, is_backward), scaled(z[1, *i], n, norm, is_backward)
        )

    return in_precision_of(build(z.shape[1:], element), np.asarray(like))


def of_complex(a, sizes, axes, norm, is_backward):
    if not axes:
        return np.asarray(a)
    return joined(*transformed(split(a), sizes, axes, is_backward), norm, is_backward, a)


def with_length(z, parts, axis, n):
    return (parts, *z.shape[1 : axis + 1], n, *z.shape[axis + 2 :])


def from_real(a, sizes, axes, norm):
    if np.iscomplexobj(a):
        raise TypeError("rfft takes real numbers")
    axis = axis_of(axes[-1], np.ndim(a))
    n = points(np.size(a, axis) if sizes[-1] is None else sizes[-1])
    x = resized(np.asarray(a, float)[None], sizes[-1], axis)
    half = prelude(
        "$half_spectrum", x, axis, dtype=float, shape=with_length(x, 2, axis, n // 2 + 1)
    )
    z, others = transformed(half, sizes[:-1], axes[:-1], False)
    return joined(z, n * others, norm, False, a)


def to_real(a, sizes, axes, norm):
    """A term of half a spectrum also stands for its conjugate, unless it is its own."""

    def term(*i):
        k = i[axis + 1]
        times = scaled(1.0 if (k == 0) | (2 * k == n) else 2.0, n * others, norm, True)
        return half[i] * times if k < half.shape[axis + 1] else np.float64(0)

    axis = axis_of(axes[-1], np.ndim(a))
    n = points(2 * (np.size(a, axis) - 1) if sizes[-1] is None else int(sizes[-1]))
    half, others = transformed(split(a), sizes[:-1], axes[:-1], True)
    z = build(with_length(half, 2, axis, n // 2 + 1), term)
    x = prelude("$real_waves", z, axis, n, dtype=float, shape=with_length(z, 1, axis, n))
    return in_precision_of(x[0], np.asarray(a))


@overload(np.fft.fft)
def fft(a, n=None, axis=-1, norm=None):
    return of_complex(a, (n,), (axis,), norm, False)


@overload(np.fft.ifft)
def ifft(a, n=None, axis=-1, norm=None):
    return of_complex(a, (n,), (axis,), norm, True)


@overload(np.fft.rfft)
def rfft(a, n=None, axis=-1, norm=None):
    return from_real(a, (n,), (axis,), norm)


@overload(np.fft.irfft)
def irfft(a, n=None, axis=-1, norm=None):
    return to_real(a, (n,), (axis,), norm)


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


@overload(np.fft.fftn)
def fftn(a, s=None, axes=None, norm=None):
    return of_complex(a, *sizes_and_axes(a, s, axes), norm, False)


@overload(np.fft.ifftn)
def ifftn(a, s=None, axes=None, norm=None):
    return of_complex(a, *sizes_and_axes(a, s, axes), norm, True)


@overload(np.fft.rfftn)
def rfftn(a, s=None, axes=None, norm=None):
    return from_real(a, *sizes_and_axes(a, s, axes), norm)


@overload(np.fft.irfftn)
def irfftn(a, s=None, axes=None, norm=None):
    return to_real(a, *sizes_and_axes(a, s, axes), norm)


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
