"""Cells, which hold all that can change: variables, and the contents of arrays and containers.

Note [Regions]
The body of a branch or a loop is evaluated in a `Region`, which notes each older cell that is
written in it, and undoes the writes when it closes. So control flow needs no analysis of what a
body may change, through whatever calls and aliases: it looks at what did change.

Note [Aliases]
A view shares its base's cell, so most aliasing is exact. But after `z = x if c else y`, only the
data says whether z is x. Then z gets a cell of its own, which is *linked* to those of x and y. A
write to a cell leaves those that are linked to it stale, and a read of a stale cell is refused.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from ksc.lang.errors import Span
from ksc.python.code import builder
from ksc.python.code.faults import Refusal
from ksc.python.code.terms import Atom, Scope, Term

# Any staged value: an object that is known at compile time, a tuple of values, or a `Staged`.
Value: TypeAlias = object


class Staged:
    """A value that is not simply itself. It means nothing outside the block that made it."""

    __slots__ = ("depth",)

    def __init__(self) -> None:
        self.depth = builder.depth()

    def __post_init__(self) -> None:
        Staged.__init__(self)

    @property
    def description(self) -> str:
        """How a message refers to it."""
        return "a function"

    @property
    def unknowns(self) -> tuple[Atom, ...]:
        """The atoms that keep it from being known at compile time."""
        return ()


class Cell(Staged):
    __slots__ = ("name", "value")

    def __init__(self, value: Value, name: str = "") -> None:
        super().__init__()
        self.value, self.name = value, name

    def write(self, value: Value) -> None:
        here = region()
        if self.depth < here.depth:
            here.saved.setdefault(self, self.value)
        self.value = value


class Mark(Cell):
    """Holds the place of a write that has left its owner stale, or None."""

    __slots__ = ("owner",)

    def __init__(self, owner: Shared) -> None:
        super().__init__(None)
        self.owner = owner

    def refusal(self, write: Value) -> Refusal:
        assert isinstance(write, Span)
        other = f"`{self.owner.name}`" if self.owner.name else "another"
        cause = f"this writes to an object that may or may not be {other}, which is used later"
        advice = "Write to a copy, or to each object by a name that always means it."
        return Refusal(cause, advice, write, ())


class Shared(Cell):
    """The content of a mutable object. See Note [Aliases]."""

    __slots__ = ("links", "stale", "stands_for", "written_at")

    def __init__(self, value: Value, name: str = "") -> None:
        super().__init__(value, name)
        self.links: dict[Shared, None] = {}
        self.stale = Mark(self)
        self.stands_for: Shared | None = None  # if it is a transform's copy of an argument
        self.written_at: Span | None = None  # on any path, even if that was undone

    def get(self) -> Value:
        if self.stale.value:
            raise self.stale.refusal(self.stale.value)
        for loop in region().loops:
            if self.depth < loop.depth and self not in loop.read:
                loop.read.add(self)
                self.enter(loop)
        return self.value

    def enter(self, loop: Region) -> None:
        """Called when a loop first reads this cell."""

    def set(self, value: Value) -> None:
        span = builder.current().span
        for cell in self.candidates:
            cell._note_write(span)
        for other in self.links:
            other.stale.write(other.stale.value or span)
        self.write(value)

    def _note_write(self, span: Span | None) -> None:
        self.written_at = self.written_at or span
        if self.stands_for:
            self.stands_for._note_write(span)

    def link(self, others: Iterable[Shared]) -> None:
        for other in list(others):
            if other is not self:
                self.links[other] = other.links[self] = None

    @property
    def candidates(self) -> list[Shared]:
        """The cells that may hold the same object."""
        return [self, *self.links]


class Region(Scope):
    """See Note [Regions]."""

    __slots__ = ("entries", "final", "is_unrollable", "loops", "read", "saved")

    def __init__(self, depth: int, loops: tuple[Region, ...] = ()) -> None:
        super().__init__(depth)
        self.loops = loops  # that hold it, outermost first
        self.saved: dict[Cell, Value] = {}  # what each written cell held before
        self.final: dict[Cell, Value] = {}  # and what it held when the region closed

        # For a loop
        self.read: set[Shared] = set()
        self.entries: dict[Cell, tuple[Atom, Term]] = {}  # see `Base.enter`
        self.is_unrollable = False

    @staticmethod
    def new(*, is_loop: bool = False) -> Region:
        made = Region(builder.depth() + 1, region().loops)
        made.loops += (made,) * is_loop
        return made

    @contextmanager
    def opened(self) -> Iterator[Region]:
        """It may be opened again, and is then as it was left."""
        for cell, (_, param) in self.entries.items():
            cell.value = param
        for cell, value in self.final.items():
            self.saved[cell], cell.value = cell.value, value
        try:
            with builder.inside(self):
                yield self
        finally:
            for cell, value in self.saved.items():
                self.final[cell], cell.value = cell.value, value
            for cell, (initial, _) in self.entries.items():
                cell.value = initial


def region() -> Region:
    for scope in reversed(builder.current().scopes):
        if isinstance(scope, Region):
            return scope
    raise AssertionError
