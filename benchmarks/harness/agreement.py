"""Whether two contestants computed the same thing."""

import numpy as np


def difference(a, b) -> float:
    """The largest gap between two outputs' arrays, as a fraction of that array's largest entry.

    It is infinite if the shapes differ or anything is not finite.
    """
    if isinstance(a, dict):
        same_keys = isinstance(b, dict) and a.keys() == b.keys()
        return max(difference(a[key], b[key]) for key in a) if same_keys else np.inf
    if isinstance(a, tuple):
        return max(map(difference, a, b)) if len(a) == len(b) else np.inf
    a, b = np.asarray(a, dtype=np.float64), np.asarray(b, dtype=np.float64)
    if a.shape != b.shape or not (np.isfinite(a).all() and np.isfinite(b).all()):
        return np.inf
    gap = np.abs(a - b).max(initial=0)
    return float(gap and gap / max(np.abs(a).max(), np.abs(b).max()))
