"""Arrays as sets of numbers."""

import numpy as np

from ksc.python.dispatch import overload
from ksc.python.operations.primitives import known


@overload(np.unique)
def unique(ar, return_index=False, return_inverse=False, return_counts=False, *, equal_nan=True):
    flat = np.ravel(ar)
    order = np.argsort(flat, kind="stable")
    rising, is_first = flat[order], np.ones(len(flat), bool)
    is_first[1:] = (rising[1:] != rising[:-1]) & ~(np.isnan(rising[:-1]) & bool(equal_nan))
    starts = np.flatnonzero(is_first)
    found = (rising[starts],)
    if known(return_index, "`return_index`"):
        found += (order[starts],)
    if known(return_inverse, "`return_inverse`"):
        inverse = np.empty(len(flat), np.intp)
        inverse[order] = np.cumsum(is_first) - 1
        found += (inverse.reshape(np.shape(ar)),)
    if known(return_counts, "`return_counts`"):
        found += (np.diff(starts, append=len(flat)),)
    return found[0] if len(found) == 1 else found


@overload(np.isin)
def isin(element, test_elements, assume_unique=False, invert=False):
    """`assume_unique` is a promise, which this has no need of."""
    element, members = np.asarray(element), np.sort(np.ravel(test_elements))
    found = np.zeros(element.shape, bool)
    if len(members):
        found[...] = np.take(members, np.searchsorted(members, element), mode="clip") == element
    return np.asarray(found != bool(invert))


@overload(np.union1d)
def union1d(ar1, ar2):
    return np.unique(np.append(ar1, ar2))


def _merged(a, b, assume_unique):
    members = np.ravel if known(assume_unique, "`assume_unique`") else np.unique
    return np.sort(np.append(members(a), members(b)))


@overload(np.intersect1d)
def intersect1d(ar1, ar2, assume_unique=False):
    both = _merged(ar1, ar2, assume_unique)
    return both[:-1][both[1:] == both[:-1]]


@overload(np.setxor1d)
def setxor1d(ar1, ar2, assume_unique=False):
    both = _merged(ar1, ar2, assume_unique)
    is_new = np.ones(len(both) + 1, bool)
    is_new[1:-1] = both[1:] != both[:-1]
    return both[is_new[1:] & is_new[:-1]]


@overload(np.setdiff1d)
def setdiff1d(ar1, ar2, assume_unique=False):
    members = np.ravel(ar1) if known(assume_unique, "`assume_unique`") else np.unique(ar1)
    return members[np.isin(members, ar2, invert=True)]
