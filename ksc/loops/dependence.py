"""Dependence analysis: may two accesses touch the same element, and in which iterations?

Every pass that reorders iterations or accesses asks here. The answers err on the side of "yes".

Note [Aliasing]
A buffer from `Alloc` shares its memory with no other buffer that is written. One from `DATA` is
the memory of a value, which nothing changes while it can be read. Those from `DATA_TO_ADD_TO`, the
rows of a ragged sum and the destinations that a procedure is given, may overlap one another.
One from `DATA_TO_UPDATE` is an owned array's. Its earlier values may have had other buffers, but
no loop that reads those can reach this one, unless it carries the array in a register.
An operation that takes a buffer counts as touching all of it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from itertools import product

from ksc.lang.forks import cached_property
from ksc.lang.prims import Prim
from ksc.loops import ops
from ksc.loops.affine import ONE, ZERO, Affine, Reg, product_of
from ksc.loops.ir import (
    Alloc,
    Assign,
    For,
    Invoke,
    Let,
    Load,
    Parallel,
    Statement,
    Statements,
    Store,
    nested,
    prints,
    walk,
)
from ksc.loops.ops import Effect

_OPENERS = ops.DATA, ops.DATA_TO_ADD_TO, ops.DATA_TO_UPDATE
_LARGEST_STRIDE = 2**16  # a larger one might wrap round, and come back to the same element
_MOST_PAIRS = 10_000  # of accesses to one buffer; beyond that they are all taken to conflict


class Mode(Enum):
    READ = auto()
    WRITE = auto()
    ADD = auto()


@dataclass(frozen=True, slots=True)
class Access:
    """With no `index`, it may touch any element that has its `subscripts`.

    Within the loop that is asked about, `loops` are around it, and it lies in the statement of the
    body that is at `position`.
    """

    buffer: Reg
    mode: Mode
    index: Affine | None
    subscripts: tuple[Affine, ...] = ()
    loops: tuple[For, ...] = ()
    position: int = field(default=0, compare=False)

    def commutes(self, other: Access) -> bool:
        return self.mode is other.mode is not Mode.WRITE


@dataclass(frozen=True, slots=True)
class Overlap:
    """Two accesses may touch one element, the second `distance` iterations after the first."""

    distance: int | None  # None for any


class Reason(Enum):
    """Why a loop cannot be reordered, or have the lanes or the threads."""

    UNCOUNTED = auto()
    PRINTS = auto()
    CARRIED = auto()
    KEEPS_HEAP = auto()
    CALLS = auto()
    WHOLE_ARRAYS = auto()
    PRODUCTS = auto()
    RAGGED_SUM = auto()
    READS_SUM = auto()
    DIFFERENT_ARRAYS = auto()
    VARYING_SIZE = auto()
    VARYING_COUNT = auto()
    NOT_NUMBERS = auto()
    BOUNDARY = auto()
    MARKED_SEQUENTIAL = auto()
    INNER_MARKED = auto()
    NO_INNER_LOOP = auto()
    SEVERAL_INNER_LOOPS = auto()
    NEEDS_WHOLE_INNER_LOOP = auto()


@dataclass(frozen=True, slots=True)
class Obstacle:
    reason: Reason
    statement: Statement | None = None  # that is to blame


@dataclass(frozen=True, slots=True)
class Summary:
    """With no `obstacle`, iterations share only reductions, and so may run in any order.

    `sums` are the buffers in which several iterations may add to one element. No two that do are
    further apart than the `reach`, if that is known.
    """

    obstacle: Obstacle | None
    reductions: Mapping[Reg, Prim] = field(default_factory=dict)
    sums: tuple[Reg, ...] = ()
    reach: int | None = None


def access_of(
    statement: Statement, loops: tuple[For, ...] = (), position: int = 0
) -> Access | None:
    match statement:
        case Let() if not statement.op.effects:
            pass
        case Load() | Store():
            is_read = isinstance(statement, Load)
            mode = Mode.READ if is_read else Mode.ADD if _adds(statement) else Mode.WRITE
            index = None if statement.lanes else statement.index
            return Access(statement.buffer, mode, index, statement.subscripts, loops, position)
        case Let(_, op, (Reg(pointer=True) as buffer, *_)):
            for effect, mode in _MODES:
                if op.effects & effect:
                    return Access(buffer, mode, None, (), loops, position)
    return None


_MODES = (Effect.STORES, Mode.WRITE), (Effect.ADDS, Mode.ADD), (Effect.READS, Mode.READ)


def _adds(statement: Statement) -> bool:
    return isinstance(statement, Store) and statement.accumulate


class Dependences:
    """Of the loops in some statements, or of any that are made from them."""

    def __init__(self, statements: Statements) -> None:
        self._statements = statements  # most passes find no loop to ask about
        self.accesses = cache(self._accesses)
        self.of = cache(self._summary)

    def including(self, statements: Sequence[Statement]) -> Dependences:
        """For loops that have new bounds."""
        return Dependences((*self._statements, *statements))

    @cached_property
    def sizes(self) -> dict[Reg, Affine]:
        """Of the buffers, where known."""
        found: dict[Reg, Affine] = {}
        for each in walk(self._statements):
            if isinstance(each, Alloc):
                found[each.buffer] = product_of(each.extents)
            elif isinstance(each, Let) and each.reg and each.reg.pointer and each.op in _OPENERS:
                found[each.reg] = product_of(n for n in each.args[1:] if isinstance(n, Affine))
            elif isinstance(each, Parallel):
                found.update((private.copy, private.size) for private in each.buffers)
        return found

    @cached_property
    def _lets(self) -> list[Let]:
        return [each for each in walk(self._statements) if isinstance(each, Let)]

    @cached_property
    def may_alias(self) -> set[Reg | None]:
        """See Note [Aliasing]."""
        return {let.reg for let in self._lets if let.op is ops.DATA_TO_ADD_TO}

    @cached_property
    def _bounds(self) -> dict[tuple[Prim | None, Affine], Affine]:
        """The first operand of each `min` and `max`, which bounds its result."""
        return {
            (let.op.prim, Affine.of(let.reg)): first
            for let in self._lets
            if let.op.prim in (Prim.MIN, Prim.MAX)
            and let.reg
            and isinstance(first := let.args[0], Affine)
        }

    def _memory(self, buffer: Reg) -> Reg | None:
        """The same for all buffers that may overlap."""
        return None if buffer in self.may_alias else buffer

    def _accesses(self, loop: For) -> Mapping[Reg | None, Sequence[Access]]:
        """Those within a loop, grouped by the memory that they touch."""
        found: dict[Reg | None, list[Access]] = defaultdict(list)

        def visit(statement: Statement, loops: tuple[For, ...], position: int) -> None:
            if access := access_of(statement, loops, position):
                found[self._memory(access.buffer)].append(access)
            loops += (statement,) if isinstance(statement, For) else ()
            for block in nested(statement):
                for inner in block:
                    visit(inner, loops, position)

        for position, statement in enumerate(loop.body):
            visit(statement, (), position)
        return dict(found)

    # Pairs of accesses

    def overlap(self, a: Access, b: Access, loop: For, outer: For | None = None) -> Overlap | None:
        """None if they never meet during one run of the loop, or of an `outer` loop around it."""
        if a.buffer is not b.buffer:
            return Overlap(None) if self._memory(a.buffer) is self._memory(b.buffer) else None
        varying = (outer or loop).changing
        if a.buffer in varying and a.buffer in self.may_alias:
            return Overlap(None)
        distances = {0} if a.buffer in loop.local else set()
        for x, y in _axes(a, b):
            if (found := self._solve(x, y, a, b, loop.index, varying)) is None:
                return None
            distances |= set() if found.distance is None else {found.distance}
        return Overlap(min(distances, default=None)) if len(distances) < 2 else None

    def _solve(
        self, x: Affine, y: Affine, a: Access, b: Access, index: Reg, varying: frozenset[Reg]
    ) -> Overlap | None:
        """When a subscript x of one access equals the subscript y of the other."""
        if _exceeds(x, y, varying) or _exceeds(y, x, varying):
            return None
        stride = x.stride(index)
        if stride == y.stride(index) and stride.constant is not None:
            step, gap = stride.constant, x - y
            is_fixed = all(r is index or r not in varying for each in (x, y) for r in each.regs())
            if is_fixed and step == 0:
                return None if _is_never_zero(gap) else Overlap(None)
            if is_fixed and gap.constant is not None and abs(step) <= _LARGEST_STRIDE:
                return None if gap.constant % step else Overlap(gap.constant // step)
        sides = dict.fromkeys([(x, a.loops), (y, b.loops)])
        for sign in (1, -1):
            ranges = [self._range(each * sign, loops, index, varying) for each, loops in sides]
            if all(p and q and _precedes(p, q, index) for p, q in product(ranges, repeat=2)):
                return Overlap(0)
        return Overlap(None)

    def _range(
        self, value: Affine, loops: Sequence[For], index: Reg, varying: frozenset[Reg]
    ) -> tuple[Affine, Affine] | None:
        """Bounds on what a value takes in the inner loops of one iteration."""
        bounds = [value, value]
        for inner, side in product(reversed(loops), (0, 1)):
            if not bounds[side].mentions((inner.index,)):
                continue
            stride, stop = bounds[side].stride(inner.index), inner.stop
            if not (isinstance(stop, Affine) and (stride.is_natural or (-stride).is_natural)):
                return None
            start = self._bounds.get((Prim.MAX, inner.start), inner.start)
            ends = start, self._bounds.get((Prim.MIN, stop), stop) - 1
            end = ends[side if stride.is_natural else 1 - side]
            bounds[side] = bounds[side].substitute({inner.index: end})
        least, most = bounds
        is_fixed = all(r is index or r not in varying for end in (least, most) for r in end.regs())
        is_affine = is_fixed and least.is_canonical() and most.is_canonical()
        return (least, most) if is_affine else None

    def range_in(self, value: Affine, access: Access, loop: For) -> tuple[Affine, Affine] | None:
        """Bounds on what a value takes where an access is, in a whole run of a loop."""
        return self._range(value, (loop, *access.loops), loop.index, loop.changing)

    def conflicts(self, access: Access, loop: For) -> Iterator[Access]:
        """The accesses in a loop with which this one cannot change places."""
        for other in self.accesses(loop).get(self._memory(access.buffer), ()):
            may_meet = not access.commutes(other) and self.overlap(access, other, loop)
            if may_meet and not self._are_apart(access, other, loop):
                yield other

    def is_free(self, statement: Statement, loops: tuple[For, ...], loop: For) -> bool:
        """Whether a statement, within some `loops`, may change places with all else in a loop."""
        access = access_of(statement, loops)
        return not (access and any(self.conflicts(access, loop)))

    def _are_apart(self, a: Access, b: Access, loop: For) -> bool:
        """Whether, in a strip of a loop, all of one's subscripts come before all of the other's."""
        if loop.start == ZERO or a.buffer is not b.buffer or a.buffer in self.may_alias:
            return False
        for x, y in zip(a.subscripts, b.subscripts, strict=False):
            p, q = self.range_in(x, a, loop), self.range_in(y, b, loop)
            if p and q and any(_is_small_and_natural(v[0] - u[1] - 1) for u, v in ((p, q), (q, p))):
                return True
        return False

    # Whole loops

    def _summary(self, loop: For) -> Summary:
        reductions = _reductions(loop)
        if isinstance(reductions, Obstacle):
            return Summary(reductions)
        sums: dict[Reg, None] = {}
        distances = []
        for a, b, distance in self._carried(loop, loop):
            if not a.commutes(b):
                return Summary(Obstacle(Reason.CARRIED))
            sums.update(dict.fromkeys([a.buffer, b.buffer]))
            distances.append(distance)
        reach = max((abs(each or 0) for each in distances), default=0) if all(distances) else None
        obstacle = Obstacle(Reason.KEEPS_HEAP) if loop.keeps_heap else None
        return Summary(obstacle, reductions, tuple(sums), reach)

    def _carried(self, loop: For, outer: For) -> Iterator[tuple[Access, Access, int | None]]:
        """The pairs, not both reads, that may meet in different iterations; and how far apart."""
        for memory, found in self.accesses(loop).items():
            if memory in loop.local:
                continue
            accesses = list(dict.fromkeys(found))
            writes = [access for access in accesses if access.mode is not Mode.READ]
            if not writes or self._has_own_rows(accesses, loop, outer):
                continue
            if len(writes) * len(accesses) > _MOST_PAIRS:
                yield from ((writes[0], other, None) for other in accesses)
                continue
            for a, b in product(writes, accesses):
                if (overlap := self.overlap(a, b, loop, outer)) and overlap.distance != 0:
                    yield a, b, overlap.distance

    def _has_own_rows(self, accesses: Sequence[Access], loop: For, outer: For) -> bool:
        """The usual case: all have subscripts that only this iteration has."""
        columns = zip(*(access.subscripts for access in accesses), strict=False)
        shared = tuple(column[0] for column in columns if len(set(column)) == 1)
        row = Access(accesses[0].buffer, Mode.WRITE, None, shared)
        is_one_buffer = all(access.buffer is row.buffer for access in accesses)
        return is_one_buffer and self.overlap(row, row, loop, outer) == Overlap(0)

    def shares_only_memory(self, loop: For) -> bool:
        """Whether nothing but its accesses could keep a loop in order."""
        return not (loop.keeps_heap or isinstance(_reductions(loop), Obstacle))

    def can_interchange(self, outer: For, inner: For) -> Obstacle | None:
        """None if no step of `inner` depends on a later one in an earlier iteration of `outer`."""
        obstacle = self.of(inner).obstacle or self.of(outer).obstacle
        if obstacle and obstacle.reason is Reason.CARRIED and not self.of(inner).obstacle:
            is_perfect = not any(access_of(each) for each in outer.body)
            if is_perfect and self.shares_only_memory(outer):
                pairs = self._carried(inner, outer)
                return None if all(a.commutes(b) for a, b, _ in pairs) else obstacle
        return obstacle

    def most_terms(self, buffer: Reg, loop: For) -> float:
        """A bound on how many times one statement of a loop may add to one element of a buffer."""
        most = 0.0
        for access in self.accesses(loop).get(self._memory(buffer), ()):
            terms, nest = 1.0 if access.index else float("inf"), (loop, *access.loops)
            for depth, each in enumerate(nest):
                own = Access(buffer, Mode.ADD, access.index, access.subscripts, nest[depth + 1 :])
                if self.overlap(own, own, each) != Overlap(0):
                    terms *= (each.count and each.count.constant) or float("inf")
            most = max(most, terms)
        return most


def _reductions(loop: For) -> dict[Reg, Prim] | Obstacle:
    """The outer registers that a loop assigns, unless they or its effects need its order."""
    if loop.count is None:
        return Obstacle(Reason.UNCOUNTED)
    found: dict[Reg, Prim] = {}
    obstacle = None
    for statement in loop.inside:
        match statement:
            case Let() | Invoke() if prints(statement):
                return Obstacle(Reason.PRINTS)
            case Assign(reg, _, reduction) if reg not in loop.local:
                if not reduction or found.setdefault(reg, reduction) is not reduction:
                    obstacle = Obstacle(Reason.CARRIED, statement)
    if found and not all(each.reads.isdisjoint(found) for each in loop.inside):
        return Obstacle(Reason.CARRIED)
    return obstacle or found


def _axes(a: Access, b: Access) -> Iterator[tuple[Affine, Affine]]:
    """Pairs of numbers that are all equal if two accesses are to one element."""
    yield from zip(a.subscripts, b.subscripts, strict=False)
    if a.index and b.index:
        yield a.index, b.index


def _exceeds(x: Affine, y: Affine, varying: frozenset[Reg]) -> bool:
    """Whether a subscript is another that stays fixed, plus a constant and some loop indices."""
    if y.mentions(varying):
        return False
    gap = x - y
    is_small = all(len(regs) < 2 and c <= _LARGEST_STRIDE for regs, c in gap.terms)
    has_sizes = any(not reg.is_index for reg in gap.regs())
    return is_small and not has_sizes and (gap - 1).is_natural


def _is_small_and_natural(gap: Affine) -> bool:
    return gap.is_natural and all(len(regs) < 2 and c <= _LARGEST_STRIDE for regs, c in gap.terms)


def _is_never_zero(value: Affine) -> bool:
    is_odd = value.offset % 2 == 1 and all(c % 2 == 0 for regs, c in value.terms if regs)
    return is_odd or bool(value.constant)


def _precedes(first: tuple[Affine, Affine], second: tuple[Affine, Affine], index: Reg) -> bool:
    """Whether one range ends before the other starts in any later iteration."""
    (_, end), (start, _) = first, second
    stride = start.stride(index)
    is_small = all(abs(c) <= _LARGEST_STRIDE for _, c in stride.terms)
    return is_small and stride.is_natural and (start + stride - end - 1).is_natural


def fills(index: Affine, nest: Sequence[For], size: Affine) -> bool:
    """Whether a nest reaches each element below the size once.

    It does if the index is a number in mixed radix, whose digits are the loops' indices.
    """
    left, number, weight = list(nest), ZERO, ONE
    while loop := next((each for each in left if index.stride(each.index) == weight), None):
        if loop.start != ZERO or loop.count is None or loop.count.mentions(nest[0].changing):
            return False
        left.remove(loop)
        number, weight = number + weight * Affine.of(loop.index), weight * loop.count
    return bool(nest) and not left and (number, weight) == (index, size)
