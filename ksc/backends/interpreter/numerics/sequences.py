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


def fourier(kind: int, n: int, real: Array, imaginary: Array) -> Array:
    if n < 1:
        raise ExecutionError(f"a Fourier transform cannot have the size {n}")
    z = real.astype(complex)
    z.imag = imaginary
    if kind == 3:
        return np.fft.irfft(z, n, norm="forward")[None]
    if kind == 2:
        z = np.fft.rfft(z.real)
    else:
        z = np.fft.ifft(z, norm="forward") if kind else np.fft.fft(z)
    return np.stack([z.real, z.imag])
