"""Loops. Each cell that the body changes becomes carried slots.

The layouts of those cells are a fixed point. The body is evaluated with a guess at them, which is
joined with what it leaves behind, until nothing changes; only the last trial is kept. The bases of
arrays need no trials, since their types never change: see `Base.enter`.

Note [Growing lists]
A list that the body only appends to is not carried. Each round starts it empty, what the rounds
leave is stacked, and all of that is appended after the loop. That holds for `xs.append(f(xs[-1]))`
too, since a list whose last item has been asked for keeps it in a cell of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace

from ksc.lang.types import INTEGER, Tensor, Type
from ksc.python.code import builder, integers, tensors
from ksc.python.code.faults import Diverges, Refusal
from ksc.python.code.terms import (
    Atom,
    Bool,
    Int,
    Linear,
    Loop,
    Slot,
    Term,
    as_int,
    terms_in,
    type_of,
)
from ksc.python.control.branches import title
from ksc.python.values import lists
from ksc.python.values.arrays import Base, tensor_in
from ksc.python.values.cells import Cell, Mark, Region, Shared, StaleBefore, Value
from ksc.python.values.layouts import (
    COUNTER,
    Choice,
    Clash,
    Group,
    Layout,
    Leaf,
    Listing,
    Number,
    Rows,
    describe,
    is_data,
    join,
    listing,
    mixes,
    opened,
    words,
)
from ksc.python.values.numbers import INT64, is_number, scalar
from ksc.python.values.objects import ONE_TYPE, Missing, Mutable, Unusable
from ksc.python.values.packing import Packed, Unpacker
from ksc.python.values.sharing import Sharing, Source

_MOST_TRIALS = 16  # a tuple that nests deeper in each round would never settle


@dataclass(frozen=True, slots=True)
class Hints:
    """What the syntax says of a loop's variables. The first only saves trials."""

    assigned: Sequence[Cell] = ()
    dead: Container[Cell] = ()  # at the start of each round, and after the loop
    is_peeled: bool = False  # the first round has run, so the types are as settled as they will be

    def with_dead(self, cells: Container[Cell]) -> Hints:
        return replace(self, dead=_Either(self.dead, cells))


@dataclass(frozen=True, slots=True)
class _Either:
    first: Container[Cell]
    second: Container[Cell]

    def __contains__(self, cell: object) -> bool:
        return cell in self.first or cell in self.second


class Unstable(Refusal):
    """A variable has another type after the first round than before it."""


class Unroll(Exception):
    """The loop whose body is this region is short, and should be written out round by round."""

    def __init__(self, region: Region) -> None:
        self.region = region


def repeat(
    count: Int | None,
    body: Callable[[Int], Bool],
    hints: Hints,
    *,
    stops: bool = False,
    is_unrollable: bool = False,
) -> None:
    """A loop that `stops` runs at least once, and then while its body gives true."""
    loop = _Loop(count, body, hints, stops)
    while True:
        try:
            if loop.settles(is_unrollable):
                break
        except StaleBefore as stale:
            if stale.loop is not loop.trial.region:
                raise
            stale.cell.get()
    with builder.located(loop.span):
        loop.finish()


@dataclass
class _Trial:
    region: Region
    params: list[Term] = field(default_factory=list)
    more: Bool = False
    diverges: bool = False
    final: Packed = field(default_factory=Packed)
    chunks: dict[Mutable, tuple[Layout, Packed]] = field(default_factory=dict)


class _Loop:
    def __init__(
        self, count: Int | None, body: Callable[[Int], Bool], hints: Hints, stops: bool
    ) -> None:
        self.count, self.body, self.dead, self.stops = count, body, hints.dead, stops
        self.depth, self.span = builder.depth(), builder.current().span
        self.layouts: dict[Cell, Layout] = {
            cell: _counter(opened(describe(cell.value, self.depth)))
            for cell in hints.assigned
            if is_number(cell.value) and cell not in self.dead
        }
        self.is_strict, self.trials = not hints.is_peeled, 0
        self.growing: dict[Mutable, Shared] = {}  # with the cell that stands for the new items
        self._start()

    def _start(self) -> None:
        self.initial, self.sharing = Packed(), Sharing(self.depth)
        with builder.located(self.span):
            for cell, layout in self.layouts.items():
                self.initial.add(layout, cell.value)
        self.initial.sources += [Source([cell], is_many=True) for cell in self.growing.values()]
        self.sharing.note(self.initial.sources)

    def settles(self, is_unrollable: bool) -> bool:
        """Runs one trial."""
        trial = self.trial = _Trial(Region.new(is_loop=True))
        trial.region.is_unrollable = is_unrollable
        narrowings = builder.current().narrowings
        with trial.region.opened():
            self._run(trial)
            left = {cell: describe(cell.value, self.depth) for cell in self._changed()}
        if trial.diverges and trial.region.read.isdisjoint(self.growing):
            return True
        if is_unrollable and any(isinstance(cell, Mutable) for cell in left):
            raise Unroll(trial.region)
        may_have_used_samples = builder.current().narrowings > narrowings
        if self._widens(left) | (may_have_used_samples and self._forgets_samples()):
            self._start()
            return False
        with trial.region.opened(), builder.located(self.span):
            for cell, layout in self.layouts.items():
                trial.final.add(layout, cell.value)
            for cell, members in self.growing.items():
                chunk = self._chunk(left[cell])
                trial.chunks[cell] = chunk, Packed(chunk, cell.value)
                items = trial.chunks[cell][1].candidates
                trial.final.sources.append(Source([members, *items], is_many=True))
        return not self.sharing.note(trial.final.sources)

    def _run(self, trial: _Trial) -> None:
        self.index = builder.counter(self.count)
        trial.params = [builder.variable(type_of(atom)) for atom in self._atoms(self.initial)]
        for param in trial.params:
            param.is_state = True
        unpacker = Unpacker(trial.params)
        for cell, layout in self.layouts.items():
            cell.write(unpacker.take(layout, cell.name))
        self.sharing.apply([*unpacker.cells, *self.growing.values()], unpacker.atoms)
        for cell in self.growing:
            cell.write([])
        try:
            trial.more = self.body(Linear.of(self.index))
        except Diverges:
            trial.diverges = True
            return
        region = trial.region
        for mark in list(region.saved):
            if isinstance(mark, Mark) and (mark.owner in region.read or region.must_settle(mark)):
                mark.owner.settle()

    def _atoms(self, packed: Packed) -> list[Atom]:
        return [*packed.atoms, *self.sharing.flags(packed.sources)]

    def _changed(self) -> list[Cell]:
        saved = self.trial.region.saved
        return [cell for cell in saved if not (isinstance(cell, Base | Mark) or cell in self.dead)]

    def _widens(self, left: dict[Cell, Layout]) -> bool:
        """Takes in what a trial left in each cell. Says whether the guess was too narrow."""
        before = dict(self.layouts), set(self.growing)
        self.trials += 1
        for cell, layout in left.items():
            is_new = cell not in self.layouts
            if is_new and isinstance(cell, Mutable) and cell not in self.trial.region.read:
                self.growing.setdefault(cell, Shared(None, cell.name))
                continue
            if isinstance(cell, Mutable) and cell in self.growing:
                del self.growing[cell]
                continue  # it is read after all, and the next trial will see all of it
            initial = describe(cell.value, self.depth)
            head = self.layouts.get(cell, initial)
            joined = join(head, layout, widens=True)
            is_mixed = mixes(joined, is_data) and not mixes(head, is_data) and self.is_strict
            is_stuck = self.trials > _MOST_TRIALS or (
                isinstance(joined, Choice) and isinstance(cell, Shared)
            )
            if joined != head and (isinstance(joined, Clash) or is_mixed or is_stuck):
                what = joined.cause if isinstance(joined, Clash) else f"is {words(joined)}"
                cause = f"{title(cell)} {what}, in different rounds of this loop"
                raise Unstable(cause, ONE_TYPE, self.span, [self.count or 0])
            if joined != initial or not is_new:
                self.layouts[cell] = joined
        return before != (self.layouts, set(self.growing))

    def _forgets_samples(self) -> bool:
        """A variable's first constant may guide a guess, but later rounds have other values."""
        guessed = {
            cell: replace(layout, sample=None)
            for cell, layout in self.layouts.items()
            if isinstance(layout, Number) and layout.sample is not None
        }
        self.layouts.update(guessed)
        return bool(guessed)

    def _chunk(self, left: Layout) -> Layout:
        """The layout of what one round appends."""
        if isinstance(left, Group) and len(left.members) <= 1:
            return opened(left)
        layout = listing(left)
        if isinstance(layout, Clash):
            Unusable(layout.cause, "Give its items one type.").refuse("a list that this loop grows")
        return layout

    def finish(self) -> None:
        trial, region = self.trial, self.trial.region
        for cell, writes in region.final.items():
            if isinstance(cell, Mark) and writes and cell.owner in region.read:
                raise cell.owner.refusal(writes)  # the next round would read it
        bases = [cell for cell in region.final if isinstance(cell, Base)]
        for cell, (initial, param) in region.entries.items():
            param.twin = None if cell in region.final else builder.operand(initial)

        inits = [*self._atoms(self.initial), *(region.entries[base][0] for base in bases)]
        params = [*trial.params, *(region.entries[base][1] for base in bases)]
        slots = [
            Slot("carry", (builder.operand(x),), p) for x, p in zip(inits, params, strict=True)
        ]
        types: list[Type] = [param.type for param in params]
        with region.opened():
            results: list[Atom] = list(params)
            if not trial.diverges:
                results = [*self._atoms(trial.final), *(tensor_in(base.value) for base in bases)]
            for _, packed in trial.chunks.values():
                results += packed.atoms
                slots += [Slot("stack")] * len(packed.atoms)
                types += [Tensor(1, type_of(atom)) for atom in packed.atoms]
            body = builder.block(region, [trial.more, *results] if self.stops else results)
        if self.stops:
            loop = Loop(self.index, None, (Slot("more"), *slots), body)
            rounds, *outs = builder.bind(loop, [INTEGER, *types])
            self.count = integers.bounded(rounds, builder.LONGEST_LOOP, [1])
        else:
            assert self.count is not None
            outs = list(
                builder.bind(
                    Loop(self.index, builder.operand(self.count), tuple(slots), body), types
                )
            )
        if trial.diverges and self.stops:
            raise Diverges
        if not trial.diverges:
            self._leave(Unpacker(outs), bases)

    def _leave(self, unpacker: Unpacker, bases: Sequence[Base]) -> None:
        """Puts the loop's results in the cells."""
        trial = self.trial
        for cell, value in trial.region.final.items():
            if isinstance(cell, Mark) or cell in self.dead:
                cell.write(value if isinstance(cell, Mark) else Missing.DEAD)
        for cell, layout in self.layouts.items():
            cell.write(unpacker.take(_after(layout, trial.region.final[cell]), cell.name))
        self.sharing.apply([*unpacker.cells, *self.growing.values()], unpacker.atoms)
        for base in bases:
            base.write(unpacker.take(Leaf(base.type), base.name))
        for cell, (chunk, packed) in trial.chunks.items():
            columns = [term for _ in packed.atoms for term in terms_in(next(unpacker.atoms))]
            assert self.count is not None
            items = _flattened(chunk, self.count, columns, self.growing[cell])
            if isinstance(items, Rows):  # they are distinct if each round makes its own
                cells, is_one = packed.candidates, isinstance(chunk, Group)
                is_own = len(set(cells)) == len(cells) and all(c.depth > self.depth for c in cells)
                items.is_distinct = is_own and (
                    is_one or (isinstance(chunk, Listing) and chunk.is_distinct)
                )
            lists.extend(cell, items, knows_last=True)


def _counter(layout: Layout) -> Layout:
    if isinstance(layout, Number) and layout.dtype == INT64:
        return replace(layout, magnitude=max(layout.magnitude, COUNTER))
    return layout


def _after(layout: Layout, last: Value) -> Layout:
    """An empty loop leaves a number with the type that any other would."""
    if isinstance(layout, Number) and is_number(last) and scalar(last).dtype == layout.dtype:
        layout = replace(layout, origin=scalar(last).origin)
    return replace(layout, sample=None) if isinstance(layout, Number) else layout


def _flattened(chunk: Layout, rounds: Int, stacks: list[Term], members: Shared) -> lists.Content:
    """All that the rounds appended."""
    if isinstance(chunk, Group):
        return Rows(rounds, chunk.members[0], tuple(stacks), members) if chunk.members else []
    assert isinstance(chunk, Listing)
    counts, *stacks = stacks
    places = builder.emit("$places", Tensor(2, INTEGER), counts)
    count = integers.size(places, 0)

    def column(stack: Term) -> list[Term]:
        def read(index: tensors.Index) -> Atom:
            where = tuple(as_int(tensors.element(places, (*index, k))) for k in (0, 1))
            return tensors.element(stack, where)

        return terms_in(tensors.tabulate((count,), read))

    return Rows(count, chunk.item, tuple(term for s in stacks for term in column(s)), members)
