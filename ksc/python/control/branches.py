"""Branches. Each cell that either arm changes becomes results of the `if`."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain

from ksc.lang.types import BOOL, FLOAT, INTEGER
from ksc.python.code import builder, integers
from ksc.python.code.faults import Diverges, Refusal, fail, refuse
from ksc.python.code.logic import assume, decided, negation
from ksc.python.code.terms import Atom, Binding, Block, Bool, Branch, Call, Directed, Term, type_of
from ksc.python.values.arrays import Base
from ksc.python.values.cells import Cell, Mark, Region, Shared, Value, Write, writes_in
from ksc.python.values.layouts import (
    Choice,
    Clash,
    Layout,
    Leaf,
    describe,
    is_data,
    join,
    mixes,
    words,
)
from ksc.python.values.objects import ONE_TYPE, Missing, OneOf, Unusable, bound
from ksc.python.values.packing import Packed, Unpacker
from ksc.python.values.sharing import Sharing

Arm = Callable[[], Value]


def nothing() -> None:
    """An empty arm."""


def branch(
    condition: Bool,
    then: Arm,
    otherwise: Arm = nothing,
    dead: Container[Cell] = (),
    *,
    is_usual: bool = False,
) -> Value:
    """Gives the value of the arm that is taken. Nothing later reads the cells in `dead`.

    If the first arm `is_usual`, then a variable of another type in the second is an error only
    when the program runs that way.
    """
    if isinstance(condition := decided(condition), bool):
        return then() if condition else otherwise()
    span, result = builder.current().span, Cell(None)
    arms = Region.new(), Region.new()
    for arm, run, taken, other in (
        (arms[0], then, condition, otherwise),
        (arms[1], otherwise, negation(condition), then),
    ):
        try:
            with arm.opened():
                assume(taken)
                result.write(run())
        except Refusal as refusal:
            refusal.conditions.append(condition)
            raise
        except Diverges:
            # The other arm needs no block of its own, and so nothing is merged.
            _fail_if(taken, arm)
            assume(negation(taken))
            return other()
    with builder.located(span):
        _merge(arms, partial(_chosen, condition, arms), dead, (condition,), is_usual=is_usual)
    if isinstance(result.value, Unusable):
        result.value.refuse("this expression")
    return result.value


def _fail_if(condition: Bool, arm: Region) -> None:
    match arm.bindings:
        case [Binding((), Call("$require", (_, *details)) as call, span)] if all(
            not isinstance(each, Term) or each.scope is not arm for each in details
        ):
            with builder.located(span):
                holds = builder.operand(negation(condition))
                builder.bind(replace(call, operands=(holds, *details)), ())
        case _:
            empty = Block(Region.new(), ())
            builder.bind(Branch(builder.operand(condition), Block(arm, ()), empty), ())


def by_cases(function: Callable[..., Value], *values: Value) -> Value:
    """Applies a function that takes no `OneOf`, in a branch for each case."""
    for k, value in enumerate(values):
        if isinstance(value, OneOf | Unusable):
            return _split(function, values[:k], bound(value, "this value"), values[k + 1 :])
    return function(*values)


def _split(
    function: Callable[..., Value], before: Sequence[Value], value: Value, after: Sequence[Value]
) -> Value:
    def run(case: Value) -> Value:
        try:
            return by_cases(function, *before, case, *after)
        except Refusal as refusal:
            if case is not None:
                raise
            fail(TypeError, f"this value is None: {refusal.cause}")

    if not isinstance(value, OneOf):
        return by_cases(function, *before, value, *after)
    # None comes first, since it will probably fail, and then needs no merge.
    holds, first = min(value.cases, key=lambda case: case[1] is not None)
    return branch(holds, partial(run, first), partial(run, value.without(first)))


def title(cell: Cell) -> str:
    return f"`{cell.name}`" if cell.name else "a container"


def directed(directive: str, run: Arm) -> Value:
    """Evaluates an arm as the region of a directive."""
    span, result, arm = builder.current().span, Cell(None), Region.new()
    try:
        with arm.opened():
            result.write(run())
    except Diverges:
        return run()

    def emit(packs: Sequence[list[Atom]]) -> Sequence[Atom]:
        [body] = _blocks([arm], packs)
        return builder.bind(Directed(directive, body), list(map(type_of, packs[0])))

    with builder.located(span):
        _merge([arm], emit)
    return bound(result.value, "the result")


def layout_in(cell: Cell, depth: int) -> Layout:
    return Leaf(cell.type) if isinstance(cell, Base) else describe(cell.value, depth)


def _merge(
    arms: Sequence[Region],
    emit: Callable[[Sequence[list[Atom]]], Sequence[Atom]],
    dead: Container[Cell] = (),
    needs: tuple[Atom, ...] = (),
    *,
    is_usual: bool = False,
) -> None:
    """`emit` is given the atoms of each arm, and gives those of the whole."""
    depth = builder.depth()
    _settle(arms)
    stale = {cell: _writes(cell, arms) for cell in _changed(arms) if isinstance(cell, Mark)}
    cells = [cell for cell in _changed(arms) if not (cell in dead or isinstance(cell, Mark))]
    described = []
    for arm in arms:
        with arm.opened():
            described.append([layout_in(cell, depth) for cell in cells])
    layouts = [reduce(join, each) for each in zip(*described, strict=True)]
    for k, cell in enumerate(cells):
        if (
            is_usual
            and type(cell) is Cell
            and mixes(layouts[k], is_data)
            and not mixes(described[0][k], is_data)
        ):
            arms[1].final[cell] = Missing.RETYPED
            layouts[k] = join(described[0][k], describe(Missing.RETYPED, depth))

    packs, sharing = [Packed() for _ in arms], Sharing(depth)
    for arm, packed in zip(arms, packs, strict=True):
        with arm.opened():
            for cell, layout in zip(cells, layouts, strict=True):
                packed.add(layout, cell.value)
        sharing.note(packed.sources)
    unpacker = Unpacker(emit([[*each.atoms, *sharing.flags(each.sources)] for each in packs]))
    values = [unpacker.take(layout, c.name) for c, layout in zip(cells, layouts, strict=True)]
    sharing.apply(unpacker.cells, unpacker.atoms)

    for mark, writes in stale.items():
        mark.write(tuple(dict.fromkeys(chain(*writes))))
    for cell in _changed(arms):
        if cell in dead:
            cell.write(Missing.DEAD)
    for cell, layout, value in zip(cells, layouts, values, strict=True):
        if isinstance(layout, Clash):
            value = Unusable(layout.cause, ONE_TYPE, needs)
        if isinstance(layout, Clash | Choice) and isinstance(cell, Shared):
            cause = layout.cause if isinstance(layout, Clash) else f"is {words(layout)}"
            refuse(f"{title(cell)} {cause}, as the data decides", ONE_TYPE, needs)
        cell.write(value)


def _changed(arms: Sequence[Region]) -> list[Cell]:
    return list(dict.fromkeys(cell for arm in arms for cell in arm.final))


def _writes(mark: Mark, arms: Sequence[Region]) -> list[tuple[Write, ...]]:
    return [writes_in(arm.final.get(mark, mark.value)) for arm in arms]


def _settle(arms: Sequence[Region]) -> None:
    """A stale cell can wait until after the branch only if every arm would catch it up alike."""
    changed = _changed(arms)
    for mark in changed:
        if isinstance(mark, Mark):
            orders = {
                tuple(each.cell for each in writes) for writes in _writes(mark, arms) if writes
            }
            is_due = (
                len(orders) > 1
                or mark.owner in changed
                or any(arm.must_settle(mark) for arm in arms)
            )
            for arm in arms if is_due else ():
                with arm.opened():
                    mark.owner.settle()


def _blocks(arms: Sequence[Region], packs: Sequence[list[Atom]]) -> list[Block]:
    blocks = []
    for arm, atoms in zip(arms, packs, strict=True):
        with arm.opened():
            blocks.append(builder.block(arm, atoms))
    return blocks


def _chosen(condition: Term, arms: Sequence[Region], packs: Sequence[list[Atom]]) -> Sequence[Atom]:
    types = list(map(type_of, packs[0]))
    if not any(arm.bindings for arm in arms) and set(types) <= {BOOL, INTEGER, FLOAT}:
        return [integers.select(condition, a, b) for a, b in zip(*packs, strict=True)]
    return builder.bind(Branch(condition, *_blocks(arms, packs)), types)
