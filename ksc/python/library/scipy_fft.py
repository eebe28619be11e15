"""`scipy.fft` takes its first four arguments as `numpy.fft` does."""

import scipy.fft

from ksc.python.dispatch import overload
from ksc.python.library import fft
from ksc.python.operations.primitives import known

for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix in ("", "2", "n"):
        overload(getattr(scipy.fft, _name + _suffix))(getattr(fft, _name + _suffix))
overload(scipy.fft.fftfreq)(fft.fftfreq)
overload(scipy.fft.rfftfreq)(fft.rfftfreq)
overload(scipy.fft.fftshift)(fft.fftshift)
overload(scipy.fft.ifftshift)(fft.ifftshift)


@overload(scipy.fft.next_fast_len)
def next_fast_len(target, real=False):
    """SciPy's fast sizes have no prime factor above 5 if they are real, and else none above 11."""
    if target < 0:
        raise ValueError("a size must not be negative")
    size = int(target)
    while size > 1 and not is_product_of(
        (2, 3, 5) if known(real, "`real`") else (2, 3, 5, 7, 11), size
    ):
        size += 1
    return size


def is_product_of(primes, n):
    for prime in primes:
        while n % prime == 0:
            n //= prime
    return n == 1
