"""Python's built-in functions, and the methods of its containers."""

import builtins
import functools
import operator
import warnings

import numpy as np

from ksc.python.dispatch import folded, overload
from ksc.python.operations.builtins import extreme, members

_NONE_GIVEN = object()

folded(builtins.round, builtins.divmod, builtins.pow, builtins.complex, builtins.issubclass)


@overload(builtins.sum)
def sum_(items, /, start=0):
    for item in items:
        start = start + item
    return start


def _best(values, key, default, is_max):
    items = values[0] if len(values) == 1 else values
    if key is None and isinstance(items, tuple) and items:
        best = items[0]
        for item in items[1:]:
            best = extreme(best, item, is_max)
        return best
    items = items if isinstance(items, (np.ndarray, range)) else list(items)
    if len(items) == 0:
        if default is _NONE_GIVEN:
            raise ValueError("max() or min() of an empty sequence")
        return default
    best = items[0]
    if key is None:
        for item in items[1:]:
            best = extreme(best, item, is_max)
        return best
    score = key(best)
    for item in items[1:]:
        other = key(item)
        if other > score if is_max else other < score:
            best, score = item, other
    return best


@overload(builtins.max)
def max_(*values, key=None, default=_NONE_GIVEN):
    return _best(values, key, default, True)


@overload(builtins.min)
def min_(*values, key=None, default=_NONE_GIVEN):
    return _best(values, key, default, False)


@overload(builtins.any)
def any_(items, /):
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@overload(builtins.all)
def all_(items, /):
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


@overload(builtins.round)
def round_(number, ndigits=None):
    if ndigits is not None:
        return np.round(number, ndigits)
    return int(number) if isinstance(number, (int, np.integer)) else int(np.rint(number))


@overload(builtins.divmod)
def divmod_(a, b, /):
    return a // b, a % b


@overload(builtins.pow)
def pow_(base, exp):
    return base**exp


@overload(builtins.filter)
def filter_(function, items, /):
    return (item for item in items if (item if function is None else function(item)))


@overload(functools.reduce)
def reduce(function, items, initial=_NONE_GIVEN, /):
    if initial is _NONE_GIVEN:
        initial, *items = items
    for item in items:
        initial = function(initial, item)
    return initial


@overload(operator.contains)
def contains(items, value, /):
    if isinstance(items, np.ndarray):
        return bool((items == value).any())
    if isinstance(items, str):
        return items.find(value) >= 0
    return any(item == value for item in members(items))


@overload(list.index, tuple.index)
def index(items, value, /):
    for k, item in enumerate(items):
        if item == value:
            return k
    raise ValueError("the value is not in the sequence")


@overload(list.count, tuple.count)
def count(items, value, /):
    return sum(1 for item in items if item == value)


@overload(list.insert)
def insert(items, k, value, /):
    items[k:k] = [value]


@overload(list.remove)
def remove(items, value, /):
    del items[items.index(value)]


@overload(list.reverse)
def reverse(items, /):
    items[:] = items[::-1]


@overload(list.clear)
def clear(items, /):
    del items[:]


@overload(dict.setdefault)
def setdefault(fields, key, default=None, /):
    if key not in fields:
        fields[key] = default
    return fields[key]


@overload(warnings.simplefilter, warnings.filterwarnings)
def ignore_filter(*args, **named):
    """Compiled code gives no warnings."""


@overload(functools.wraps)
def wraps(wrapped):
    return lambda wrapper: wrapper
