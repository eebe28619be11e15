"""Python's built-in functions, and the methods of its containers."""

import builtins
import functools
import operator
import warnings

import numpy as np

from ksc.python.dispatch import folded, overload
from ksc.python.operations import text
from ksc.python.operations.builtins import enumerate_, extreme, indexed, is_stream, members, zip_
from ksc.python.operations.primitives import prelude

_NONE_GIVEN = object()

folded(builtins.round, builtins.divmod, builtins.pow, builtins.complex, builtins.issubclass)


@overload(builtins.sum)
def sum_(items, /, start=0):
    for item in items:
        start = start + item
    return start


def _best(values, key, default, is_max):
    items = values[0] if len(values) == 1 else values
    items = members(items) if key is None else items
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
    if ndigits is None:
        return int(number) if isinstance(number, (int, np.integer)) else int(np.rint(number))
    if isinstance(number, (np.generic, np.ndarray)):
        return np.round(number, ndigits)
    if isinstance(number, float):
        return float(prelude("$round_decimal", number, ndigits, dtype=float))
    if ndigits >= 0:
        return int(number)
    unit = 10 ** abs(ndigits)
    count, rest = divmod(number, unit)
    return (count + (rest > unit - rest or (rest == unit - rest and count % 2 == 1))) * unit


@overload(builtins.divmod)
def divmod_(a, b, /):
    return a // b, a % b


@overload(builtins.pow)
def pow_(base, exp, mod=None):
    if mod is None:
        return base**exp
    if exp < 0:
        text.unsupported_here("ksc cannot invert a number modulo another", "Do that outside.")
    power, square = 1 % mod, base % mod
    while exp:
        power, square, exp = (
            power * square % mod if exp & 1 else power,
            square * square % mod,
            exp >> 1,
        )
    return power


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
        return text.has_part(items, value)
    if not isinstance(items, (tuple, list, dict, range, set, frozenset)) and hasattr(
        items, "__contains__"
    ):
        return bool(items.__contains__(value))
    return any(item == value for item in members(items))


def _enumerated(items, count):
    for item in items:
        yield count, item
        count += 1  # noqa: SIM113


@overload(builtins.enumerate)
def enumerate__(iterable, start=0):
    return _enumerated(iterable, start) if is_stream(iterable) else enumerate_(iterable, start)


def _zipped(stream, place, others):
    count, row, check = indexed(others)
    for k, item in enumerate(stream):
        if k >= count:
            return
        yield *row(k)[:place], item, *row(k)[place:]
        check()


@overload(builtins.zip)
def zip__(*iterables, strict=False):
    for k, iterable in enumerate(iterables):
        if is_stream(iterable) and len(iterables) > 1 and not strict:
            return _zipped(iterable, k, zip_(*iterables[:k], *iterables[k + 1 :]))
    return zip_(*iterables, strict=strict)


@overload(builtins.next)
def next_(iterator, default=_NONE_GIVEN, /):
    for item in iterator:
        return item
    if default is _NONE_GIVEN:
        raise StopIteration
    return default


@overload(builtins.sorted)
def sorted_(iterable, /, *, key=None, reverse=False):
    """A merge sort of the positions, from the bottom up. It is stable, as Python's is."""
    items = list(members(iterable) if key is None else iterable)
    n = len(items)
    if n < 2:
        return items
    keys = items if key is None else [key(item) for item in items]
    order, width = np.arange(n), 1
    while width < n:
        merged = np.empty_like(order)
        for start in range(0, n, 2 * width):
            i, j = start, min(start + width, n)
            middle, end = j, min(j + width, n)
            for k in range(start, end):
                takes_right = i == middle
                if i < middle and j < end:
                    left, right = keys[order[i]], keys[order[j]]
                    takes_right = bool(left < right if reverse else right < left)
                merged[k] = order[j] if takes_right else order[i]
                i, j = i + (not takes_right), j + takes_right
        order, width = merged, 2 * width
    return [items[k] for k in order]


@overload(list.sort)
def sort(items, /, *, key=None, reverse=False):
    items[:] = sorted(items, key=key, reverse=reverse)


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


@overload(warnings.warn)
def warn(message, category=None, stacklevel=1):
    text.unsupported_here(
        "compiled code cannot give a warning", "Raise an error, or return a flag."
    )


@overload(int.bit_length)
def bit_length(n, /):
    count = 0
    while n:
        n, count = abs(n) >> 1, count + 1
    return count


@overload(float.is_integer)
def is_integer(x, /):
    return bool(x - np.floor(x) == 0)


@overload(operator.itemgetter)
def itemgetter(key, /):
    return lambda items: items[key]


@overload(operator.attrgetter)
def attrgetter(name, /):
    return lambda owner: functools.reduce(getattr, name.split("."), owner)
