"""The module `itertools`, as generators."""

import itertools

from ksc.python.dispatch import overload
from ksc.python.operations.primitives import is_known, known

_ENDLESS = 2**45  # more items than any program will take


@overload(itertools.count)
def count(start=0, step=1):
    if isinstance(start, int) and isinstance(step, int) and is_known(step) and step:
        return iter(range(start, start + step * _ENDLESS, step))
    return itertools.accumulate(itertools.repeat(step), initial=start)


@overload(itertools.repeat)
def repeat(object, times=None):
    for _ in itertools.count() if times is None else range(times):
        yield object


@overload(itertools.chain)
def chain(*iterables):
    for iterable in iterables:
        yield from iterable


@overload(itertools.islice)
def islice(iterable, /, *ends):
    wanted = slice(*ends)
    start, step = wanted.start or 0, wanted.step or 1
    if wanted.stop == 0:
        return
    for k, item in enumerate(iterable):
        if k >= start and (k - start) % step == 0:
            yield item
        if k + 1 == wanted.stop:
            return


@overload(itertools.pairwise)
def pairwise(iterable, /):
    before = None
    for item in iterable:
        if before is not None:
            yield before[0], item
        before = (item,)


@overload(itertools.accumulate)
def accumulate(iterable, func=None, *, initial=None):
    total = initial
    if initial is not None:
        yield initial
    for item in iterable:
        total = item if total is None else total + item if func is None else func(total, item)
        yield total


def _pool(iterable):
    return iterable if isinstance(iterable, (range, tuple)) else list(iterable)


def _product(pools):
    if not pools:
        yield ()
        return
    for item in pools[0]:
        for rest in _product(pools[1:]):
            yield item, *rest


@overload(itertools.product)
def product(*iterables, repeat=1):
    return _product(tuple(map(_pool, iterables)) * repeat)


def _combinations(pool, start, r, gap):
    if r == 0:
        yield ()
        return
    for k in range(start, len(pool)):
        for rest in _combinations(pool, k + gap, r - 1, gap):
            yield pool[k], *rest


@overload(itertools.combinations)
def combinations(iterable, r):
    return _combinations(_pool(iterable), 0, known(r, "`r`"), 1)


@overload(itertools.combinations_with_replacement)
def combinations_with_replacement(iterable, r):
    return _combinations(_pool(iterable), 0, known(r, "`r`"), 0)
