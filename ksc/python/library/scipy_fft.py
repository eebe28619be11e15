"""`scipy.fft` takes its first four arguments as `numpy.fft` does."""

import scipy.fft

from ksc.python.dispatch import overload
from ksc.python.library import fft

for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix in ("", "2", "n"):
        overload(getattr(scipy.fft, _name + _suffix))(getattr(fft, _name + _suffix))
overload(scipy.fft.fftfreq)(fft.fftfreq)
overload(scipy.fft.rfftfreq)(fft.rfftfreq)
overload(scipy.fft.fftshift)(fft.fftshift)
overload(scipy.fft.ifftshift)(fft.ifftshift)
