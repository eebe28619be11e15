"""Layouts: what is known at compile time of a value that may have come by several paths.

Where paths meet, each one's value is *described*, and the descriptions are *joined*. The joined
layout says which atoms tell the paths apart. `packing` then turns each value into those atoms,
and the results of the branch or loop back into one value.

    2  ⊔  x[0]               =   Number(float64)                                    a Float
    (1, None)  ⊔  (1, x)     =   Group(Fixed(1), Choice(Fixed(None), Fixed(x)))     a Bool
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from ksc.lang.types import Type
from ksc.python.code import builder
from ksc.python.code.builder import magnitude
from ksc.python.code.faults import canonical
from ksc.python.code.integers import is_natural
from ksc.python.code.terms import WORD, Atom, Int, Term, as_int, depth_of
from ksc.python.values.arrays import Array, Order
from ksc.python.values.cells import Shared, Staged, Value
from ksc.python.values.numbers import INT64, DType, Origin, Scalar, is_number, limits, scalar
from ksc.python.values.objects import Mutable, OneOf, an, description, narrowed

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
    sample: Value = field(default=None, compare=False)  # the constant that it describes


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
    spelling: str = ""  # of the keys, which tells 1 from 1.0


@dataclass(frozen=True, slots=True)
class Boxed:
    kind: type
    content: Layout


@dataclass(frozen=True, slots=True)
class Listing:
    """`Rows`"""

    item: Layout
    is_distinct: bool = False


@dataclass(frozen=True, slots=True)
class Choice:
    """`OneOf`. No two options are of one sort. There is a Bool for each but the last."""

    options: tuple[Layout, ...]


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


Layout: TypeAlias = Fixed | Number | Grid | Group | Boxed | Listing | Choice | Leaf | Hidden | Clash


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
    is_distinct: bool = False  # no mutable object is in it twice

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
    return not isinstance(layout, Listing | Choice)


def is_same(a: Value, b: Value) -> bool:
    """0.0 is not -0.0, and 1 is not True."""
    if a is b or type(a) is not type(b):
        return a is b
    return isinstance(a, str | bytes | int | float | complex | np.generic) and repr(a) == repr(b)


def describe(value: Value, depth: int) -> Layout:
    """A value's layout, as the block at `depth` sees it."""
    value = narrowed(value)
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
            return Listing(within(value.item, depth), value.is_distinct)
        case OneOf():
            return _choice([describe(case, depth) for _, case in value.cases])
    if not is_number(value) or isinstance(value, Enum):
        return None
    x, sample = scalar(value), value.sample if isinstance(value, Scalar) else value
    if x.dtype.kind not in "iu":
        return Number(x.dtype, x.origin, sample=sample)
    n = as_int(x.atom)
    return Number(x.dtype, x.origin, min(magnitude(n), WORD), is_natural(n), sample)


def group(kind: type, members: list[Layout], keys: tuple[Value, ...] = ()) -> Layout:
    clash = next((member for member in members if isinstance(member, Clash)), None)
    return clash or Group(kind, tuple(members), keys, repr(keys))


def _choice(options: Sequence[Layout]) -> Layout:
    clash = next((option for option in options if isinstance(option, Clash)), None)
    return clash or (options[0] if len(options) == 1 else Choice(tuple(options)))


def mapped(change: Callable[[Layout], Layout], layout: Layout) -> Layout:
    """Changes the layouts that are directly inside this one."""
    match layout:
        case Group(kind, members, keys, spelling):
            return Group(kind, tuple(map(change, members)), keys, spelling)
        case Boxed(kind, content):
            return Boxed(kind, change(content))
        case Listing(item, is_distinct):
            return Listing(change(item), is_distinct)
        case Choice(options):
            return Choice(tuple(map(change, options)))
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
    options = {sort_of(option): option for option in options_of(a)}
    for option in options_of(b):
        known = options.setdefault(sort := sort_of(option), option)
        if known != option:
            options[sort] = _join_alike(_loosened(known), _loosened(option), widens)
    return _choice(list(options.values()))


def options_of(layout: Layout) -> Sequence[Layout]:
    general = layout.general if isinstance(layout, Fixed) else layout
    return general.options if isinstance(general, Choice) else [layout]


def sort_of(layout: Layout) -> Hashable:
    """Values of one sort can be told apart by numbers and arrays alone."""
    match layout:
        case Fixed(value, None):
            return repr(value) if isinstance(value, str | bytes | np.dtype) else id(value)
        case Fixed(_, general) if general:
            return sort_of(general)
        case Grid(dtype, extents):
            return dtype.str, len(extents)
        case Group(kind, members, keys, spelling) if kind is not list:
            return kind, keys, spelling, len(members)
        case Boxed(kind, content):
            return kind, sort_of(content)
    return "list" if isinstance(layout, Group | Listing) else type(layout).__name__


def parts_of(layout: Layout) -> list[Layout]:
    """The layout, and all that are inside it."""
    found = [layout]

    def visit(inner: Layout) -> Layout:
        found.extend(parts_of(inner))
        return inner

    mapped(visit, layout)
    return found


def mixes(layout: Layout, counts: Callable[[Layout], bool]) -> bool:
    """Whether some part of the value may be of several sorts, among those that count."""
    return any(isinstance(x, Choice) and sum(map(counts, x.options)) > 1 for x in parts_of(layout))


def is_data(layout: Layout) -> bool:
    """Whether it is a number or holds some, unlike None, a string or a function."""
    return not isinstance(layout, Fixed) or layout.general is not None


def _loosened(layout: Layout) -> Layout:
    return (layout.general or layout) if isinstance(layout, Fixed) else layout


def _join_alike(a: Layout, b: Layout, widens: bool) -> Layout:
    match a, b:
        case Number(), Number():
            return _join_numbers(a, b, widens)
        case Grid(), Grid():
            extents = (m if m == n else None for m, n in zip(a.extents, b.extents, strict=True))
            return Grid(a.dtype, tuple(extents), min(a.order, b.order))
        case Group(), Group() if len(a.members) == len(b.members):
            members = [join(x, y, widens=widens) for x, y in zip(a.members, b.members, strict=True)]
            return group(a.kind, members, a.keys)
        case Boxed(), Boxed():
            content = join(a.content, b.content, widens=widens)
            return content if isinstance(content, Clash) else Boxed(a.kind, content)
    return listing(a, b, widens=widens) if sort_of(a) == "list" else a


def listing(*lists: Layout, widens: bool = False) -> Layout:
    """The layout of a list that is one of these, of which some has an item."""
    items: list[Layout] = []
    for each in map(opened, lists):
        if isinstance(each, Clash):
            return each
        items += each.members if isinstance(each, Group) else []
        items += [each.item] if isinstance(each, Listing) else []
    item = reduce(partial(join, widens=widens), items)
    if isinstance(item, Clash):
        return Clash(f"has an item that {item.cause}")
    return Listing(item, all(map(_is_distinct, lists)))


def _is_distinct(content: Layout) -> bool:
    """Of a list whose length is known, it is told only for arrays and for lists of numbers."""
    if isinstance(content, Fixed) and content.general:
        return _is_distinct(content.general)
    if not isinstance(content, Group):
        return isinstance(content, Listing) and content.is_distinct
    cells: list[Shared] = []
    for member in content.members:
        match member, opened(member):
            case Fixed(Array(base=base)), _:
                cells += base.candidates
            case Fixed(Mutable() as box), Boxed(_, inner) if all(
                isinstance(x, Number) for x in _items(inner)
            ):
                cells += box.candidates
            case _, general if not isinstance(general, Number):
                return False
    return len(set(cells)) == len(cells)


def _items(content: Layout) -> Sequence[Layout]:
    return (
        content.members
        if isinstance(content, Group)
        else [content.item]
        if isinstance(content, Listing)
        else [content]
    )


def _join_numbers(a: Number, b: Number, widens: bool) -> Number:
    """Python's constant takes the other's dtype if it fits, as the 0 that starts a sum does."""
    dtype = np.result_type(*(y.dtype if _fits(x, y) else x.dtype for x, y in ((a, b), (b, a))))
    builder.current().narrowings += dtype != np.result_type(a.dtype, b.dtype)
    origin = a.origin if a.origin is b.origin else Origin.EITHER
    if dtype.kind in "fc":
        return Number(dtype, Origin.PYTHON if origin is Origin.PYTHON else Origin.NUMPY)
    if dtype.kind == "b":
        return Number(dtype, origin)
    most = max(a.magnitude, b.magnitude)
    if widens:
        is_counter = COUNTER <= a.magnitude <= 2 * COUNTER and most <= a.magnitude + STEP
        most = a.magnitude if is_counter else COUNTER if most <= COUNTER else WORD
    return Number(dtype, origin, most if dtype == INT64 else WORD, a.is_natural and b.is_natural)


def _fits(constant: Number, other: Number) -> bool:
    sample = constant.sample
    if type(sample) not in (int, float) or other.origin is Origin.PYTHON:
        return False
    assert isinstance(sample, int | float)
    if other.dtype.kind in "iu":
        low, high = limits(other.dtype)
        return isinstance(sample, int) and low <= sample <= high
    with np.errstate(all="ignore"):
        return other.dtype.kind != "b" and other.dtype.type(sample).item() == sample


def words(layout: Layout) -> str:
    match layout:
        case Fixed(value, general):
            return words(general) if general else description(value)
        case Number():
            return "a number"
        case Grid(dtype, extents):
            return f"an array of {dtype} with rank {len(extents)}"
        case Group(kind, members, keys):
            return (
                f"a dict or a set with the keys {list(keys)}"
                if keys
                else f"a {kind.__name__} of {len(members)}"
            )
        case Boxed(kind):
            return an(kind.__name__)
        case Choice(options):
            return " or ".join(map(words, options))
    return "a list"
