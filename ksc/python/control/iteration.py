"""What `for` does with each kind of iterable, and whether that becomes a loop or is written out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import singledispatch

from ksc.python.code import integers
from ksc.python.code.faults import Refusal, fail, refuse
from ksc.python.code.logic import both
from ksc.python.code.terms import Atom, Bool, Int, terms_in
from ksc.python.control.branches import branch, by_cases, nothing
from ksc.python.control.loops import Hints, Unroll, Unstable, repeat
from ksc.python.values.cells import Cell, Region, Staged, Value
from ksc.python.values.objects import OneOf, Unusable, description

_SHORT = 16  # rounds of a loop that is written out to keep a container's layout known
_BUDGET = 64  # copies of a body, for all such loops in a nest
_LONGEST = 256  # rounds of a loop that is written out since it would otherwise be refused

_copies: ContextVar[int] = ContextVar("copies", default=1)


@dataclass(frozen=True, slots=True)
class Items:
    """A sequence. If it has a `limit`, `at` needs a constant index, which is below that."""

    count: Int
    at: Callable[[Int], Value]
    limit: int | None = None
    check: Callable[[], None] = nothing  # after each round


@dataclass(frozen=True, slots=True)
class Body:
    """What a `for` does with each item. If it may stop early, `goes_on` says whether it has not."""

    run: Callable[[Value], None]
    hints: Hints = Hints()
    goes_on: Callable[[], Bool] | None = None


class OneShot(Staged):
    """An iterator. It is either a sequence, or a function that gives each item to a body."""

    __slots__ = ("_is_spent", "_source")

    def __init__(self, source: Items | Callable[[Body], object]) -> None:
        super().__init__()
        self._source, self._is_spent = source, Cell(False, "an iterator")

    @property
    def description(self) -> str:
        return "an iterator"

    @property
    def is_sequence(self) -> bool:
        return isinstance(self._source, Items)

    def spend(self) -> Items | Callable[[Body], object]:
        if self._is_spent.value is not False:
            refuse("this iterator has been used already", "Make a list of it, or a new iterator.")
        self._is_spent.write(True)
        return self._source


@singledispatch
def items_of(iterable: Value) -> Items:
    """`operations` says what this is for each type."""
    if isinstance(iterable, Staged) or hasattr(iterable, "__iter__"):
        refuse(
            f"ksc cannot iterate over {description(iterable)}", "Use a list, an array or a range."
        )
    fail(TypeError, f"{description(iterable)} is not iterable")


def for_each(iterable: Value, body: Body) -> None:
    if isinstance(iterable, OneOf | Unusable):
        by_cases(lambda case: for_each(case, body), iterable)
        return
    items = iterable.spend() if isinstance(iterable, OneShot) else items_of(iterable)
    if not isinstance(items, Items):
        items(body)
        return
    run = body.run

    def run_and_check(item: Value) -> None:
        run(item)
        items.check()

    body = replace(body, run=run_and_check)
    count = items.count
    if items.limit is not None or count in (0, 1):
        _written_out(items, body)
    elif isinstance(count, int) and count <= _LONGEST:
        is_short = count <= _SHORT and count * _copies.get() <= _BUDGET
        try:
            _rolled(items, body, is_unrollable=is_short)
        except Refusal:
            _written_out(items, body)
        except Unroll as wish:
            if wish.region.depth != Region.new().depth:
                raise
            _written_out(items, body)
    else:
        try:
            _rolled(items, body)
        except Unstable:
            _peeled(items, body)
        except Refusal as refusal:
            # If it needs the index to be known, then a known count would do.
            inner = {term for atom in refusal.needs for term in terms_in(atom) if term.ceilings}
            refusal.conditions += [count] * bool(inner)
            raise


def prefer_constant(index: Atom) -> None:
    """Has the short loops on which an index depends written out, if there are any."""
    for term in terms_in(index):
        if isinstance(term.scope, Region) and term.scope.is_unrollable:
            raise Unroll(term.scope)


@contextmanager
def _copied(times: int) -> Iterator[None]:
    token = _copies.set(_copies.get() * max(times, 1))
    try:
        yield
    finally:
        _copies.reset(token)


def _written_out(items: Items, body: Body) -> None:
    rounds = items.count if items.limit is None else items.limit
    assert isinstance(rounds, int)
    with _copied(rounds):
        for k in range(rounds):
            runs = both(body.goes_on() if body.goes_on else True, integers.less(k, items.count))
            if runs is False:
                break
            branch(runs, lambda k=k: body.run(items.at(k)))  # type: ignore[misc]


def _rolled(items: Items, body: Body, *, is_unrollable: bool = False) -> None:
    count, goes_on = items.count, body.goes_on

    def one_round(index: Int) -> Bool:
        body.run(items.at(index))
        return both(goes_on(), integers.less(index + 1, count)) if goes_on else True

    def loop() -> None:
        repeat(count, one_round, body.hints, stops=bool(goes_on), is_unrollable=is_unrollable)

    branch(integers.less(0, count) if goes_on else True, loop, nothing, body.hints.dead)


def _peeled(items: Items, body: Body) -> None:
    """The first round stands before the loop, as `total = 0; total += row` needs."""

    def rounds() -> None:
        body.run(items.at(0))
        later = replace(body, hints=replace(body.hints, is_peeled=True))
        rest = Items(integers.maximum(0, items.count - 1), lambda index: items.at(index + 1))
        branch(body.goes_on() if body.goes_on else True, lambda: _rolled(rest, later))

    branch(integers.less(0, items.count), rounds, nothing, body.hints.dead, is_usual=True)


def while_loop(test: Callable[[], Bool], one_round: Callable[[], Bool], hints: Hints) -> None:
    """`one_round` runs the body, and then says whether to go on."""

    def loop(*, is_peeled: bool = False) -> None:
        repeat(None, lambda _: one_round(), replace(hints, is_peeled=is_peeled), stops=True)

    def rounds() -> None:
        try:
            loop()
        except Unstable:
            branch(one_round(), lambda: loop(is_peeled=True), nothing, hints.dead)

    branch(test(), rounds, nothing, hints.dead, is_usual=True)
