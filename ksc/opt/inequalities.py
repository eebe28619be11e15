"""Whether some linear inequalities over the integers can all hold, by Fourier-Motzkin elimination.

    x + a >= 0  and  -x + b >= 0     =>     a + b >= 0

The answer errs on the side of "yes".
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeAlias

# Each unknown has its coefficient, and None has the constant term. No coefficient is 0.
Linear: TypeAlias = Mapping[Hashable, int]

_MOST_INEQUALITIES = 200  # each elimination may square their number
_LARGEST_COEFFICIENT = 2**12


def combined(*terms: tuple[int, Linear], plus: int = 0) -> Linear:
    """The sum of some multiples of linear forms."""
    total: dict[Hashable, int] = {None: plus}
    for factor, form in terms:
        for unknown, c in form.items():
            total[unknown] = total.get(unknown, 0) + factor * c
    return {unknown: c for unknown, c in total.items() if c}


def excess(a: Linear, b: Linear, least: int = 0) -> Linear:
    """What is not negative if a >= b + least."""
    return combined((1, a), (-1, b), plus=-least)


def is_feasible(forms: Iterable[Linear]) -> bool:
    """Whether none of these need be negative."""
    while True:
        tightest: dict[frozenset[tuple[Hashable, int]], Linear] = {}
        for form in filter(_is_moderate, map(_tightened, forms)):
            key = frozenset((unknown, c) for unknown, c in form.items() if unknown is not None)
            if form.get(None, 0) < 0 and not key:
                return False
            if key and form.get(None, 0) <= tightest.get(key, form).get(None, 0):
                tightest[key] = form
        if not 0 < len(tightest) <= _MOST_INEQUALITIES:
            return True
        forms = _without_an_unknown(list(tightest.values()))


def _tightened(form: Linear) -> Linear:
    """2 x - 1 >= 0  =>  x - 1 >= 0"""
    divisor = math.gcd(*(c for unknown, c in form.items() if unknown is not None))
    return form if divisor < 2 else {x: c // divisor for x, c in form.items() if c // divisor}


def _is_moderate(form: Linear) -> bool:
    """Large multiples of numbers that fit in 64 bits might have wrapped round."""
    return all(abs(c) < (2**48 if x is None else _LARGEST_COEFFICIENT) for x, c in form.items())


def _without_an_unknown(forms: list[Linear]) -> list[Linear]:
    """Takes the one that leaves the fewest."""
    signs = Counter((x, c > 0) for form in forms for x, c in form.items() if x is not None)
    x = min((x for x, _ in signs), key=lambda x: signs[x, True] * signs[x, False])
    lower, upper = ([form for form in forms if form.get(x, 0) * sign > 0] for sign in (1, -1))
    kept = [form for form in forms if x not in form]
    return kept + [combined((-b[x], a), (a[x], b)) for a in lower for b in upper]
