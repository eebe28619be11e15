"""Sorting and Fourier transforms."""

from __future__ import annotations

import numpy as np

from ksc.backends.interpreter.arrays import bound
from ksc.backends.leaves import Array
from ksc.lang.errors import ExecutionError


def order_of(v: Array) -> Array:
    return np.argsort(v, kind="stable")


def neighbours_in_order(v: Array, rank: int) -> Array:
    return order_of(v)[[bound(rank, len(v)), min(rank + 1, len(v) - 1)]]


def ranks(v: Array, keys: Array, after_equals: bool) -> Array:
    return np.searchsorted(v, keys, "right" if after_equals else "left")


def _joined(parts: Array, n: int) -> Array:
    if n < 1:
        raise ExecutionError(f"a Fourier transform cannot have the size {n}")
    z: Array = parts[0].astype(complex)
    z.imag = parts[1] if len(parts) == 2 else 0
    return z


def fourier(parts: Array, axis: int, backward: bool) -> Array:
    z = _joined(parts, parts.shape[axis + 1])
    z = np.fft.ifft(z, axis=axis, norm="forward") if backward else np.fft.fft(z, axis=axis)
    return np.stack([z.real, z.imag])


def half_spectrum(parts: Array, axis: int) -> Array:
    z = np.fft.rfft(_joined(parts, parts.shape[axis + 1]).real, axis=axis)
    return np.stack([z.real, z.imag])


def real_waves(parts: Array, axis: int, n: int) -> Array:
    z = np.moveaxis(_joined(parts, n), axis, -1)
    if z.shape[-1] != n // 2 + 1:
        raise ExecutionError(f"sizes {z.shape[-1]} and {n // 2 + 1} differ")
    z[..., 1 : (n + 1) // 2] /= 2
    return np.moveaxis(np.fft.irfft(z, n, norm="forward"), -1, axis)[None]
