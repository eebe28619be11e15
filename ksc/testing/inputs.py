"""The arguments that a function might take: drawing them at random, and changing them.

Note [Slots]
An input is a tuple of plain values: a tensor is nested lists. A *slot* is one node of the
parameters' types, such as "the rows of x" or "the Floats of x", and stands for every value at that
node. Preconditions mostly speak of slots (all rows have three elements; all weights are positive),
so inputs are changed a slot at a time, which also keeps a rectangular tensor rectangular.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from ksc.calling.arguments import Conversion
from ksc.lang.errors import ArgumentError
from ksc.lang.ir import Param
from ksc.lang.types import BOOL, FLOAT, INTEGER, STRING, Tensor, Tuple, Type, row_type
from ksc.testing.vectors import Leaves

Input: TypeAlias = tuple[Any, ...]
Path: TypeAlias = tuple[int | None, ...]  # a member's position, or None for every row

LONGEST = 300  # axis that is made without being asked for


@dataclass(frozen=True, slots=True)
class Slot:
    """See Note [Slots]."""

    path: Path
    type: Type
    ragged: bool  # whether its tensors may differ in length

    def values(self, x: Input) -> list[Any]:
        found: list[Any] = [x]
        for step in self.path:
            found = [row for v in found for row in v] if step is None else [v[step] for v in found]
        return found

    def changed(self, x: Input, change: Callable[[Any], Any]) -> Input:
        def inside(value: Any, path: Path) -> Any:
            if not path:
                return change(value)
            if path[0] is None:
                return [inside(row, path[1:]) for row in value]
            return tuple(inside(v, path[1:]) if k == path[0] else v for k, v in enumerate(value))

        return tuple(inside(x, self.path))


@dataclass(frozen=True, slots=True)
class Limits:
    """What the user says of some parameters, by name. An extent of None is free."""

    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[int | None]] = field(default_factory=dict)


def _slots(t: Type, path: Path, ragged: bool) -> Iterator[Slot]:
    if isinstance(t, Tuple):
        for position, member in enumerate(t.members):
            yield from _slots(member, (*path, position), ragged)
        return
    yield Slot(path, t, ragged)
    if isinstance(t, Tensor):
        yield from _slots(row_type(t), (*path, None), ragged=t.rank == 1)


class Space:
    """`constants` are the program's literals, near which its behaviour is likely to change."""

    def __init__(
        self, params: Sequence[Param], limits: Limits, constants: Sequence[Any], seed: int
    ) -> None:
        self.params, self.random = params, random.Random(seed)
        self.type = Tuple(tuple(param.type for param in params))
        self.slots = list(_slots(self.type, (), ragged=False))
        self.axes = [slot for slot in self.slots if isinstance(slot.type, Tensor)]
        self.floats = [slot for slot in self.slots if slot.type is FLOAT]
        self.integers = [slot for slot in self.slots if slot.type is INTEGER]
        self.thresholds = [c for c in constants if isinstance(c, float) and 0 < abs(c) < 1e6]
        self.counts = [c for c in constants if type(c) is int and 2 < c <= 100]
        self.words = ["", "a", *(c for c in constants if isinstance(c, str))]
        self.ranges: dict[Path, Sequence[float]] = {}
        self.lengths: dict[Slot, int] = {}
        for position, param in enumerate(params):
            own = [slot for slot in self.slots if slot.path[0] == position]
            if param.name in limits.ranges:
                self._limit_range(param, own, limits.ranges[param.name])
            if param.name in limits.shapes:
                self._limit_shape(param, own, limits.shapes[param.name])

    def _limit_range(self, param: Param, slots: list[Slot], bounds: Sequence[float]) -> None:
        if len(bounds) != 2 or not -1e300 < bounds[0] <= bounds[1] < 1e300:
            raise ArgumentError(f"the range of '{param.name}' must be two finite numbers, in order")
        low, high = bounds
        numeric = [slot for slot in slots if slot.type is FLOAT] or [
            slot for slot in slots if slot.type is INTEGER and math.ceil(low) <= high
        ]
        if not numeric:
            raise ArgumentError(f"'{param.name}' can hold no number from {low} to {high}")
        self.ranges.update({slot.path: bounds for slot in numeric})

    def _limit_shape(self, param: Param, slots: list[Slot], shape: Sequence[int | None]) -> None:
        axes = [slot for slot in slots if slot in self.axes]
        if len(shape) != len(axes) or any(n is not None and n < 0 for n in shape):
            raise ArgumentError(
                f"the shape of '{param.name}' must have {len(axes)} sizes, none negative: "
                f"it has the type {param.type}"
            )
        self.lengths.update({axis: n for axis, n in zip(axes, shape, strict=True) if n is not None})

    def leaves(self, x: Sequence[object]) -> Leaves:
        conversion = Conversion("float64")
        pairs = zip(x, self.params, strict=True)
        found = [leaf for v, p in pairs for leaf in conversion.argument(v, p.name, p.type)]
        return tuple(found or [None])

    def confined(self, x: Input) -> Input:
        """The nearest input that keeps to the user's limits."""
        for axis, length in self.lengths.items():
            x = self.resized(x, [axis], length)
        for slot in self.slots:
            if slot.path in self.ranges:
                x = slot.changed(x, partial(self._within_range, slot))
        return x

    def _within_range(self, slot: Slot, number: float) -> float:
        low, high = self.ranges[slot.path]
        return number if low <= number <= high else self.drawn(slot, 1)

    # Drawing

    def fresh(self) -> Input:
        """All sizes are equal, and all Integers below them, which is what most functions need."""
        return tuple(self._draw(self.type, (), self.random.choice([1, 2, 2, 3, 3, 4])))

    def drawn(self, slot: Slot, size: int) -> Any:
        return self._draw(slot.type, slot.path, size)

    def redrawn(self, x: Input, slot: Slot) -> Input:
        return slot.changed(x, lambda _: self.drawn(slot, 1))

    def _draw(self, t: Type, path: Path, size: int) -> Any:
        match t:
            case Tuple(members):
                return tuple(self._draw(m, (*path, k), size) for k, m in enumerate(members))
            case Tensor():
                return [self._draw(row_type(t), (*path, None), size) for _ in range(size)]
        if path in self.ranges:
            low, high = self.ranges[path]
            if t is FLOAT:
                return self.random.uniform(low, high)
            return self.random.randint(math.ceil(low), math.floor(high))
        if t is FLOAT:
            return self.random.gauss(0, 1)
        if t is INTEGER:
            return self.random.randrange(size + (None not in path))
        assert t in (BOOL, STRING)
        return self.random.choice([False, True] if t is BOOL else self.words)

    def resized(self, x: Input, axes: Sequence[Slot], length: int) -> Input:
        for axis in axes:
            x = axis.changed(x, partial(self.rows, axis, length=length))
        return x

    def rows(self, axis: Slot, rows: list[Any], length: int) -> list[Any]:
        """New rows are like the old, whose shapes, signs and ranges are likely to be valid."""
        assert isinstance(axis.type, Tensor)
        more = range(length - len(rows))
        if rows:
            return rows[:length] + [self.nearby(self.random.choice(rows)) for _ in more]
        return [self._draw(row_type(axis.type), (*axis.path, None), 2) for _ in more]

    def nearby(self, value: Any, spread: float = 0.3) -> Any:
        if isinstance(value, tuple | list):
            return type(value)(self.nearby(each, spread) for each in value)
        if isinstance(value, float):
            return value * (1 + self.random.uniform(-spread, spread))
        return value


def plain(value: Any) -> Any:
    """A value of a Python caller's, with lists for its arrays."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return type(value)(map(plain, value)) if isinstance(value, tuple | list) else value
