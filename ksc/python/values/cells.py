"""Cells, which hold all that can change: variables, and the contents of arrays and containers.

Note [Regions]
The body of a branch or a loop is evaluated in a `Region`, which notes each older cell that is
written in it, and undoes the writes when it closes. So control flow needs no analysis of what a
body may change, through whatever calls and aliases: it looks at what did change.

Note [Aliases]
A view shares its base's cell, so most aliasing is exact. But after `z = x if c else y`, only the
data says whether z is x. Then z gets a cell of its own, which is *linked* to those of x and y, and
a write to a cell leaves those that are linked to it stale. A link between two whole arrays has a
Bool that says whether they are one, by which a stale base catches up when it is next read; that is
how a loop swaps two buffers. Any other read of a stale cell is refused.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from ksc.lang.errors import Span
from ksc.python.code import builder
from ksc.python.code.faults import Refusal, refuse
from ksc.python.code.terms import Atom, Bool, Scope, Term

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
    __slots__ = ("born", "name", "value")

    def __init__(self, value: Value, name: str = "") -> None:
        super().__init__()
        self.value, self.name = value, name
        self.born = next(builder.current().serials)

    def read(self) -> Value:
        region().uses.append((self, False))
        return self.value

    def write(self, value: Value) -> None:
        here = region()
        here.uses.append((self, True))
        if self.depth < here.depth:
            here.saved.setdefault(self, self.value)
        self.value = value


class Global(Cell):
    """A variable of a module, whose globals are `home`. It is older than all that is staged."""

    __slots__ = ("home", "initial", "written_at")

    def __init__(self, value: Value, name: str, home: dict[str, object]) -> None:
        super().__init__(value, name)
        self.home, self.initial, self.depth, self.born = home, value, 0, -1
        self.written_at: Span | None = None

    @property
    def has_changed(self) -> bool:
        return self.value is not self.initial

    def assign(self, value: Value) -> None:
        program = builder.current()
        self.written_at = program.span
        program.assignments += 1
        self.write(value)


class Write(NamedTuple):
    """To a linked cell; or with None, to one from which there is no catching up."""

    cell: Shared | None
    span: Span | None
    loops: tuple[Region, ...] = ()  # that were open at the first such write


class Mark(Cell):
    """Holds the writes that have left its owner stale, in order."""

    __slots__ = ("owner",)

    def __init__(self, owner: Shared) -> None:
        super().__init__(())
        self.owner = owner


class StaleBefore(Exception):
    """A loop reads a cell that was stale when it began, and so must first catch up."""

    def __init__(self, cell: Shared, loop: Region) -> None:
        self.cell, self.loop = cell, loop


def writes_in(content: Value) -> tuple[Write, ...]:
    assert isinstance(content, tuple)
    return content


class Shared(Cell):
    """The content of a mutable object. See Note [Aliases]."""

    __slots__ = ("is_cached", "links", "scope", "stale", "written_at")

    def __init__(self, value: Value, name: str = "") -> None:
        super().__init__(value, name)
        self.scope = builder.current().scopes[-1]
        self.links: dict[Shared, Bool | None] = {}
        self.stale = Mark(self)
        self.written_at: Span | None = None  # on any path, even if that was undone
        self.is_cached = False  # by `functools.cache`

    def get(self) -> Value:
        self.peek()
        if self.stale.value:
            self.catch_up()
        return self.value

    def peek(self) -> Value:
        """The content, even if it is stale."""
        here = region()
        here.uses.append((self, False))
        for loop in here.loops:
            if self.depth < loop.depth and self not in loop.read:
                loop.read.add(self)
                self.enter(loop)
        return self.value

    def enter(self, loop: Region) -> None:
        """Called when a loop first reads this cell."""

    def catch_up(self) -> None:
        raise self.refusal(self.stale.value)

    def refusal(self, writes: Value) -> Refusal:
        other = f"`{self.name}`" if self.name else "another"
        cause = f"this writes to an object that may or may not be {other}, which is used later"
        advice = "Write to a copy, or to each object by a name that always means it."
        return Refusal(cause, advice, writes_in(writes)[0].span, ())

    def settle(self) -> None:
        """Catches up now, since it could not later; or else gives up."""
        writes = writes_in(self.stale.value)
        if writes and self.can_catch_up():
            self.get()
        elif writes:
            self.stale.write((Write(None, writes[0].span),))

    def can_catch_up(self) -> bool:
        is_open, others = builder.current().is_open, (x.cell for x in writes_in(self.stale.value))
        return all(x and is_open(x.scope) and self.links[x] is not None for x in others)

    def set(self, value: Value) -> None:
        span = builder.current().span
        for cell in self.candidates:
            if cell.is_cached:
                refuse("this writes to what a cached function has given", "Write to a copy.")
            cell.written_at = cell.written_at or span
        for other in self.candidates[1:]:
            region().uses.append((other, True))
            writes = {each.cell: each for each in writes_in(other.stale.value)}
            own = writes.pop(self, Write(self, span, region().loops))
            other.stale.write((*writes.values(), own))
        self.write(value)

    def link(self, others: Iterable[Shared], flag: Bool | None = None) -> None:
        for other in list(others):
            if other is not self:
                self.links[other] = other.links[self] = flag

    @property
    def candidates(self) -> list[Shared]:
        """The cells that may hold the same object, this one first."""
        is_open = builder.current().is_open
        return [self, *(other for other in self.links if is_open(other.scope))]


class Region(Scope):
    """See Note [Regions]."""

    __slots__ = ("entries", "final", "is_unrollable", "loops", "read", "saved", "uses")

    def __init__(self, depth: int, loops: tuple[Region, ...] = ()) -> None:
        super().__init__(depth)
        self.loops = loops  # that hold it, outermost first
        self.saved: dict[Cell, Value] = {}  # what each written cell held before
        self.final: dict[Cell, Value] = {}  # and what it held when the region closed
        self.uses: list[tuple[Cell, bool]] = []  # all regions' reads, and with True their writes

        # For a loop
        self.read: set[Shared] = set()
        self.entries: dict[Cell, tuple[Atom, Term]] = {}  # see `Base.enter`
        self.is_unrollable = False

    @staticmethod
    def new(*, is_loop: bool = False) -> Region:
        made = Region(builder.depth() + 1, region().loops)
        made.loops += (made,) * is_loop
        made.uses = region().uses
        return made

    def check_globals(self, where: str) -> None:
        """For a region whose writes are undone, though Python would keep them."""
        for cell, value in self.final.items():
            if isinstance(cell, Global) and value is not cell.value:
                cause = f"ksc cannot assign to the global `{cell.name}` in {where}"
                raise Refusal(cause, "Return the value instead.", cell.written_at, ())

    def must_settle(self, mark: Mark) -> bool:
        """Whether the cell that was written will be out of reach once this region has closed."""
        writes = writes_in(self.final.get(mark, mark.value))
        return any(each.cell and each.cell.depth >= self.depth for each in writes)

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
