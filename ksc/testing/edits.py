"""Changes to an input: to explore, to repair it, and to make it simpler. See Note [Slots]."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ksc.lang.types import BOOL, FLOAT, INTEGER, STRING, Tensor, Type, row_type
from ksc.testing.inputs import LONGEST, Input, Slot, Space

# Exploring


def varied(space: Space, x: Input, *, wild: bool, same_form: bool = False) -> Input:
    """Another input, perhaps invalid. `wild` allows extreme values and long tensors.

    One of the `same_form` has the same sizes and Integers, which are what is costly to repair.
    """
    random = space.random
    if space.axes and not same_form and random.random() < 0.6:
        x = _reshaped(space, x, wild=wild)
    unusual = random.choice([*space.floats, None]) if wild else ()
    for slot in space.slots:
        if slot.type is FLOAT:
            x = slot.changed(x, _floats(space, slot, wild=unusual in (slot, None)))
        elif slot.type is INTEGER and not same_form and random.random() < 0.4:
            x = slot.changed(x, _integers(space, slot, x))
        elif slot.type in (BOOL, STRING):
            x = space.redrawn(x, slot)
    return x


def _reshaped(space: Space, x: Input, *, wild: bool) -> Input:
    random = space.random
    axis = random.choice(space.axes)
    if axis.ragged and random.random() < 0.4:
        return axis.changed(x, lambda rows: space.rows(axis, rows, random.randrange(5)))
    length = random.choice([1, 2, 2, 3, 3, 4, 5])
    if wild and random.random() < 0.4:
        length = random.choice([0, 0, 7, 9, 12, 17, *(count + 1 for count in space.counts)])
    alike = [other for other in space.axes if _lengths(other, x) == _lengths(axis, x)]
    return space.resized(x, alike if random.random() < 0.4 else [axis], length)


def _floats(space: Space, slot: Slot, *, wild: bool) -> Callable[[float], float]:
    random = space.random
    if not wild:
        keeps_sign = random.random() < 0.3
        return lambda e: (
            float(np.copysign(space.drawn(slot, 1), e)) if keeps_sign else space.drawn(slot, 1)
        )
    scale = random.choice([0.01, 0.1, 3, 3, 10, 10, 30, 100])

    def at_threshold(e: float) -> float:
        factor = 1 + random.uniform(-1, 1) * random.choice([1, 1, 0.1, 0.005, 0.005])
        return float(random.choice([1, 1, 1, -1]) * random.choice(space.thresholds) * factor)

    ways: list[Callable[[float], float]] = [
        lambda e: scale * random.gauss(0, 1),
        lambda e: scale * random.gauss(0, 1),
        lambda e: scale * abs(random.gauss(0, 1)),
        lambda e: -scale * abs(random.gauss(0, 1)),
        lambda e: random.choice([e, e, 0.0, 0.0, 1.0, -1.0]),
        lambda e: random.choice([e, 0.0]),
        *[at_threshold] * 5 * bool(space.thresholds),
    ]
    return random.choice(ways)


def _integers(space: Space, slot: Slot, x: Input) -> Callable[[int], int]:
    random = space.random
    sizes = [length for axis in space.axes for length in _lengths(axis, x)]
    high = random.choice([*sizes, *sizes, *(count + 3 for count in space.counts), 2, 4, 8])
    low = random.choice([0, 0, 0, 0, 1, -1, -high])
    return lambda _: random.randrange(low, max(high, low + 1))


def _lengths(axis: Slot, x: Input) -> set[int]:
    return set(map(len, axis.values(x)))


# Repairing


def in_range(space: Space, x: Input, index: int, size: int) -> Iterator[Input]:
    """What might put an index in range: its tensor is too short, or the index came from `x`."""
    for slot in space.integers:
        if size > 0 and index in slot.values(x):
            yield slot.changed(x, lambda e: e % size)
    yield from _with_length(space, x, size, index + 1)
    if size > 0:
        longer = [axis for axis in space.axes if max(_lengths(axis, x), default=0) > size]
        yield from (space.resized(x, [axis], size) for axis in longer)
        yield space.resized(x, longer, size)
        for slot in space.integers:
            if max(slot.values(x), default=0) > size:
                yield slot.changed(x, lambda e: min(e, size))


def equalised(space: Space, x: Input, a: int, b: int, slack: Sequence[int]) -> Iterator[Input]:
    """What might make `a`, if it is a size or an Integer of the input, equal `b` plus a slack."""
    for wanted in (b + each for each in slack if b + each != a):
        yield from _with_length(space, x, a, wanted)
        for slot in space.integers:
            if a in slot.values(x) and abs(wanted) < 2**63:
                yield slot.changed(x, partial(_swapped, a, wanted))


def _swapped(old: int, new: int, e: int) -> int:
    return new if e == old else e


def _with_length(space: Space, x: Input, old: int, new: int) -> Iterator[Input]:
    axes = [axis for axis in space.axes if old in _lengths(axis, x)]
    if axes and 0 <= new <= LONGEST:
        yield from (space.resized(x, [axis], new) for axis in axes)
        if len(axes) > 1 and new < 10:
            yield space.resized(x, axes, new)


def crossed(space: Space, x: Input, a: float, b: float) -> Iterator[Input]:
    """What might put `a`, if it is a Float of the input, on the other side of `b`."""
    random, side = space.random, 1 if a <= b else -1
    for slot in space.floats:
        if a in slot.values(x) and np.isfinite(b):
            for reach in 1, abs(b) or 3, 0.01, 0:

                def moved(e: float, reach: float = reach) -> float:
                    return e if side * (e - b) > 0 else b + side * reach * random.random()

                yield slot.changed(x, moved)


def guessed(space: Space, x: Input, *, floats_only: bool) -> Input:
    """An input that meets one of the usual preconditions, chosen blindly."""
    random = space.random
    slots = space.floats if floats_only and random.random() < 0.9 else space.slots
    if not slots:
        return x
    if space.floats and random.random() < 0.2:
        change = random.choice(_FLOAT_GUESSES)
        for slot in space.floats:
            x = slot.changed(x, change)
        return x
    slot = random.choice(slots)
    around = [axis for axis in space.axes if slot.path[: len(axis.path)] == axis.path]
    wholes = [(axis, way) for axis in around for way in _ARRAY_GUESSES.get(_flat(axis.type), ())]
    if wholes and random.random() < 0.4:
        axis, way = random.choice(wholes)
        return axis.changed(x, lambda rows: _as_array(way, rows))
    if slot.type is FLOAT:
        return slot.changed(x, random.choice([*_FLOAT_GUESSES, _floats(space, slot, wild=True)]))
    if slot.type is INTEGER:
        return slot.changed(x, _integers(space, slot, x))
    if isinstance(slot.type, Tensor):
        return _reshaped(space, x, wild=False)
    return space.redrawn(x, slot)


_FLOAT_GUESSES: list[Callable[[float], float]] = [
    abs,
    abs,
    lambda e: abs(e) / (1 + abs(e)),
    lambda e: e / (1 + abs(e)) / 3,
    lambda e: 1 + abs(e),
    lambda e: 10 * e,
    lambda e: -e,
]


def _positive_definite(a: Any) -> Any:
    return a @ a.T + np.eye(len(a)) if a.shape[0] == a.shape[1] else a


_ARRAY_GUESSES: dict[tuple[int, Type], list[Callable[[Any], Any]]] = {
    (1, FLOAT): [np.sort, lambda v: np.cumsum(abs(v)), lambda v: abs(v) / abs(v).sum()],
    (2, FLOAT): [_positive_definite, _positive_definite, np.tril, np.triu],
    (1, INTEGER): [
        np.sort,
        lambda v: np.argsort(v),  # a permutation
        lambda v: np.sort(v) - v.min(),  # offsets
        lambda v: v % np.arange(1, len(v) + 1) - 1,  # the parents in a forest
    ],
}


def _flat(t: Type) -> tuple[int, Type]:
    """How many indices it takes to reach what is no tensor, and its type."""
    if not isinstance(t, Tensor):
        return 0, t
    depth, element = _flat(row_type(t))
    return depth + 1, element


def _as_array(change: Callable[[Any], Any], rows: list[Any]) -> Any:
    lengths = {len(row) for row in rows if isinstance(row, list)}
    if not rows or len(lengths) > 1 or 0 in lengths:
        return rows
    changed = change(np.array(rows))
    return changed.tolist() if np.isfinite(changed).all() else rows


# Shrinking


def simpler(space: Space, x: Input) -> Iterator[Input]:
    """Inputs that are smaller or easier to read, the boldest first. Some may equal `x`."""
    for length in sorted({n for axis in space.axes for n in _lengths(axis, x)}, reverse=True):
        alike = [axis for axis in space.axes if length in _lengths(axis, x)]
        for axes in [alike, *([axis] for axis in alike if len(alike) > 1)]:
            for kept in dict.fromkeys([1, length // 2, length - 1]):
                if 0 <= kept < length:
                    yield _sliced(x, axes, slice(kept))
                    yield _sliced(x, axes, slice(length - kept, None))
    for slot in space.integers:
        yield slot.changed(x, lambda e: int(e / 2))
        yield slot.changed(x, lambda e: e - (e > 0) + (e < 0))
    for slot in space.floats:
        yield slot.changed(x, lambda e: float(np.sign(e)))
        yield slot.changed(x, lambda e: float(round(e / 2)) if abs(e) > 2 else e)
        for digits in 1, 2, 4:
            yield slot.changed(x, partial(_rounded, digits))


def _rounded(digits: int, e: float) -> float:
    return float(f"{e:.{digits}g}")


def _sliced(x: Input, axes: Sequence[Slot], part: slice) -> Input:
    for axis in axes:
        x = axis.changed(x, lambda rows: rows[part])
    return x
