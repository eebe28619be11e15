"""Counter-based random numbers."""

from __future__ import annotations

import numpy as np

from ksc.backends.interpreter.arrays import Typed
from ksc.lang.ir import Function

_WORD = 2**64


def random_bits(key: int, position: int) -> int:
    counter, word = divmod(int(position) % _WORD, 4)
    generator = np.random.Philox(key=int(key) % _WORD, counter=counter)
    return int(np.asarray(generator.random_raw(4)).view(np.int64)[word])


@Typed
def unit_fraction(_: Function, floats: str, bits: int) -> float:
    digits = int(np.finfo(floats).nmant) + 1
    return (int(bits) % _WORD >> (64 - digits)) / (1 << digits)
