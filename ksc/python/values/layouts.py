"""Layouts: what is known at compile time of a value that may have come by several paths.

Where paths meet, each one's value is *described*, and the descriptions are *joined*. The joined
layout says which atoms tell the paths apart. `packing` then turns each value into those atoms,
and the results of the branch or loop back into one value.

    2  ⊔  x[0]               =   Number(float64)                              a Float
    (1, None)  ⊔  (1, x)     =   Group(Fixed(1), Partial(None, Fixed(x)))     a Bool
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ksc.lang.types import Type
from ksc.python.code.builder import magnitude
from ksc.python.code.faults import canonical
from ksc.python.code.integers import is_natural
from ksc.python.code.terms import WORD, Atom, Int, Term, as_int, depth_of
from ksc.python.values.arrays import Array, Order
from ksc.python.values.cells import Shared, Staged, Value
from ksc.python.values.numbers import INT64, DType, Origin, is_number, limits, scalar
from ksc.python.values.objects import Maybe, Missing, Mutable, description

# An int that starts below COUNTER, and moves by at most STEP in each round, never overflows.
COUNTER, STEP = 2**60, 2**16


@dataclass(frozen=True, slots=True, eq=False)
class Fixed:
    """The same value on every path. `general` describes it in case another path has another."""

    value: Value
    general: Layout | None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and is_same(self.value, other.value)


@dataclass(frozen=True, slots=True)
class Number:
    dtype: DType
    origin: Origin
    magnitude: int = WORD
    is_natural: bool = False


@dataclass(frozen=True, slots=True)
class Grid:
    """An array. An extent is None where the paths differ."""

    dtype: DType
    extents: tuple[Int | None, ...]
    order: Order


@dataclass(frozen=True, slots=True)
class Group:
    """A tuple or a slice, or the content of a `Mutable`. That of a dict has `keys`."""

    kind: type
    members: tuple[Layout, ...]
    keys: tuple[Value, ...] = ()


@dataclass(frozen=True, slots=True)
class Boxed:
    kind: type
    content: Layout


@dataclass(frozen=True, slots=True)
class Listing:
    """`Rows`"""

    item: Layout


@dataclass(frozen=True, slots=True)
class Partial:
    """`Maybe`"""

    absent: Missing | None
    present: Layout


@dataclass(frozen=True, slots=True)
class Leaf:
    """The tensor in an array's base."""

    type: Type


@dataclass(frozen=True, slots=True)
class Hidden:
    """None, in place of what has no derivative. It takes as many atoms as that does."""

    inner: Layout


@dataclass(frozen=True, slots=True)
class Clash:
    """No one layout fits."""

    cause: str


Layout: TypeAlias = (
    Fixed | Number | Grid | Group | Boxed | Listing | Partial | Leaf | Hidden | Clash
)


@dataclass(eq=False, slots=True)
class Rows(Staged):
    """The items of a list whose length the data decides: a column for each atom of `item`.

    The columns may be longer than `count`. They hold copies, so `members` is linked to each
    mutable object among the items. See Note [Aliases].
    """

    count: Int
    item: Layout
    columns: tuple[Term, ...]
    members: Shared

    @property
    def unknowns(self) -> tuple[Atom, ...]:
        return (self.count,)


def is_regular(layout: Layout) -> bool:
    """Whether its value is just its atoms, in containers that the data has no say in."""
    match layout:
        case Group(_, members):
            return all(map(is_regular, members))
        case Boxed(_, content):
            return is_regular(content)
    return not isinstance(layout, Listing | Partial)


def is_same(a: Value, b: Value) -> bool:
    """0.0 is not -0.0, and 1 is not True."""
    if a is b or type(a) is not type(b):
        return a is b
    return isinstance(a, str | bytes | int | float | complex | np.generic) and repr(a) == repr(b)


def describe(value: Value, depth: int) -> Layout:
    """A value's layout, as the block at `depth` sees it."""
    if isinstance(value, tuple | list):
        return group(type(value), [describe(member, depth) for member in value])
    if isinstance(value, slice):
        return group(slice, [describe(x, depth) for x in (value.start, value.stop, value.step)])
    if isinstance(value, dict):
        return group(dict, [describe(member, depth) for member in value.values()], tuple(value))
    general = _general(value, depth)
    if not isinstance(value, Staged) or value.depth <= depth:
        return Fixed(value, general)
    return general or Clash(f"is {description(value)} that was made in a loop or a branch")


def _general(value: Value, depth: int) -> Layout | None:
    match value:
        case Array():
            return within(Grid(value.dtype, value.shape, value.order), depth)
        case Mutable():
            content = describe(value.value, depth)
            return content if isinstance(content, Clash) else Boxed(value.kind, content)
        case Rows():
            return Listing(within(value.item, depth))
        case Maybe():
            return _partial(value.absent, describe(value.value, depth))
    if not is_number(value):
        return None
    x = scalar(value)
    if x.dtype.kind not in "iu":
        return Number(x.dtype, x.origin)
    n = as_int(x.atom)
    return Number(x.dtype, x.origin, min(magnitude(n), WORD), is_natural(n))


def group(kind: type, members: list[Layout], keys: tuple[Value, ...] = ()) -> Layout:
    clash = next((member for member in members if isinstance(member, Clash)), None)
    return clash or Group(kind, tuple(members), keys)


def _partial(absent: Missing | None, present: Layout) -> Layout:
    return present if isinstance(present, Clash) else Partial(absent, present)


def mapped(change: Callable[[Layout], Layout], layout: Layout) -> Layout:
    """Changes the layouts that are directly inside this one."""
    match layout:
        case Group(kind, members, keys):
            return Group(kind, tuple(map(change, members)), keys)
        case Boxed(kind, content):
            return Boxed(kind, change(content))
        case Listing(item):
            return Listing(change(item))
        case Partial(absent, present):
            return Partial(absent, change(present))
    return layout


def within(layout: Layout, depth: int) -> Layout:
    """Forgets the extents that the block at `depth` cannot see."""
    if not isinstance(layout, Grid):
        return mapped(lambda inner: within(inner, depth), layout)
    oldest = (None if n is None else canonical(n) for n in layout.extents)
    extents = tuple(None if n is None or depth_of(n) > depth else n for n in oldest)
    return replace(layout, extents=extents)


def opened(layout: Layout, keeps: Callable[[Value], bool] = lambda _: False) -> Layout:
    """A layout in which all that could vary does."""
    if isinstance(layout, Fixed) and layout.general and not keeps(layout.value):
        return opened(layout.general, keeps)
    return mapped(lambda inner: opened(inner, keeps), layout)


def join(a: Layout, b: Layout, *, widens: bool = False) -> Layout:
    """The least layout above both. If it `widens`, a chain of joins onto `a` soon settles."""
    if a == b or isinstance(a, Clash):
        return a
    if isinstance(b, Clash):
        return b
    for absent in (*Missing, None):
        (a_may, a_rest), (b_may, b_rest) = _split(a, absent), _split(b, absent)
        if a_may or b_may:
            rest = join(a_rest, b_rest, widens=widens) if a_rest and b_rest else a_rest or b_rest
            return _partial(absent, rest) if rest else a
    x, y = _loosened(a, b), _loosened(b, a)
    return (x and y and _join_alike(x, y, widens)) or Clash(f"is {_words(a)} or {_words(b)}")


def _split(layout: Layout, absent: Missing | None) -> tuple[bool, Layout | None]:
    """Whether the value may be this absent one, and what else it may be."""
    match layout:
        case Fixed(value) if value is absent:
            return True, None
        case Fixed(_, Partial() as general):
            return _split(general, absent)
        case Partial() if layout.absent is absent:
            return True, layout.present
    return False, layout


def _loosened(layout: Layout, other: Layout) -> Layout | None:
    """A constant that does not fit the other's integer dtype keeps all its bits."""
    match layout, other.general if isinstance(other, Fixed) else other:
        case Fixed(int(n), Number() as number), Number(dtype) if dtype.kind in "iu":
            low, high = limits(dtype)
            return number if low <= n <= high else replace(number, origin=Origin.EITHER)
    return layout.general if isinstance(layout, Fixed) else layout


def _join_alike(a: Layout, b: Layout, widens: bool) -> Layout | None:
    match a, b:
        case Number(), Number():
            return _join_numbers(a, b, widens)
        case Grid(), Grid() if a.dtype == b.dtype and len(a.extents) == len(b.extents):
            pairs = zip(a.extents, b.extents, strict=True)
            return Grid(
                a.dtype, tuple(m if m == n else None for m, n in pairs), min(a.order, b.order)
            )
        case Group(), Group() if (a.kind, a.keys, len(a.members)) == (
            b.kind,
            b.keys,
            len(b.members),
        ):
            members = [join(x, y, widens=widens) for x, y in zip(a.members, b.members, strict=True)]
            return group(a.kind, members, a.keys)
        case Boxed(), Boxed() if a.kind is b.kind:
            content = join(a.content, b.content, widens=widens)
            return content if isinstance(content, Clash) else Boxed(a.kind, content)
    is_list = [isinstance(x, Listing) or (isinstance(x, Group) and x.kind is list) for x in (a, b)]
    return listing(a, b, widens=widens) if all(is_list) else None


def listing(*lists: Layout, widens: bool = False) -> Layout:
    """The layout of a list that has the items of all these, of which there is at least one."""
    items: list[Layout] = []
    for each in lists:
        each = opened(each)
        items += each.members if isinstance(each, Group) else []
        items += [each.item] if isinstance(each, Listing) else []
        if isinstance(each, Clash):
            return each
    item = items[0]
    for other in items[1:]:
        item = join(item, other, widens=widens)
    return Clash(f"has an item that {item.cause}") if isinstance(item, Clash) else Listing(item)


def _join_numbers(a: Number, b: Number, widens: bool) -> Number:
    """Python's numbers take the other's dtype, as they do in arithmetic."""
    samples = (x.dtype.type(0).item() if x.origin is Origin.PYTHON else x.dtype for x in (a, b))
    dtype = np.result_type(*samples)
    origin = a.origin if a.origin is b.origin else Origin.EITHER
    if dtype.kind in "fc":
        return Number(dtype, Origin.PYTHON if origin is Origin.PYTHON else Origin.NUMPY)
    if dtype.kind == "b":
        return Number(dtype, origin)
    most = max(a.magnitude, b.magnitude)
    if widens:
        is_counter = a.magnitude >= COUNTER and most <= a.magnitude + STEP
        most = a.magnitude if is_counter else COUNTER if most <= COUNTER else WORD
    return Number(dtype, origin, most if dtype == INT64 else WORD, a.is_natural and b.is_natural)


def _words(layout: Layout) -> str:
    match layout:
        case Fixed(value, general):
            return _words(general) if general else description(value)
        case Number():
            return "a number"
        case Grid(dtype, extents):
            return f"an array of {dtype} with rank {len(extents)}"
        case Group(kind, members, keys):
            return (
                f"a dict with the keys {list(keys)}"
                if keys
                else f"a {kind.__name__} of {len(members)}"
            )
        case Boxed(kind):
            return f"a {kind.__name__}"
    return "a list"
