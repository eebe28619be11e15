"""Branches. Each cell that either arm changes becomes results of the `if`."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import replace

from ksc.lang.types import BOOL, FLOAT, INTEGER
from ksc.python.code import builder, integers
from ksc.python.code.faults import Diverges, Refusal
from ksc.python.code.logic import negation
from ksc.python.code.terms import Atom, Binding, Block, Bool, Branch, Call, Term, type_of
from ksc.python.values.arrays import Base
from ksc.python.values.cells import Cell, Mark, Region, Value
from ksc.python.values.layouts import Clash, Layout, Leaf, describe, join
from ksc.python.values.objects import Missing, Unusable
from ksc.python.values.packing import Packed, Sharing, Unpacker

Arm = Callable[[], Value]

ONE_TYPE = "Give it one type on every path; for an array, one dtype and one rank."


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
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    span, result = builder.current().span, Cell(None)
    arms = Region.new(), Region.new()
    for arm, run, taken, other in (
        (arms[0], then, condition, otherwise),
        (arms[1], otherwise, negation(condition), then),
    ):
        try:
            with arm.opened():
                result.write(run())
        except Refusal as refusal:
            refusal.conditions.append(condition)
            raise
        except Diverges:
            # The other arm needs no block of its own, and so nothing is merged.
            _fail_if(taken, arm)
            return other()
    with builder.located(span):
        _merge(condition, arms, dead, is_usual)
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


def layout_in(cell: Cell, depth: int) -> Layout:
    return Leaf(cell.type) if isinstance(cell, Base) else describe(cell.value, depth)


def _merge(
    condition: Term, arms: tuple[Region, Region], dead: Container[Cell], is_usual: bool
) -> None:
    depth = builder.depth()
    changed = [*arms[0].final | arms[1].final]
    cells = [cell for cell in changed if not (cell in dead or isinstance(cell, Mark))]
    described = []
    for arm in arms:
        with arm.opened():
            described.append([layout_in(cell, depth) for cell in cells])
    layouts = list(map(join, *described))
    for k, cell in enumerate(cells):
        if is_usual and isinstance(layouts[k], Clash) and type(cell) is Cell:
            arms[1].final[cell] = Missing.RETYPED
            layouts[k] = join(described[0][k], describe(Missing.RETYPED, depth))

    packs, sharing = (Packed(), Packed()), Sharing(depth)
    for arm, packed in zip(arms, packs, strict=True):
        with arm.opened():
            for cell, layout in zip(cells, layouts, strict=True):
                packed.add(layout, cell.value)
        sharing.note(packed.owners)
    unpacker = Unpacker(_chosen(condition, arms, packs))
    values = [unpacker.take(layout, c.name) for c, layout in zip(cells, layouts, strict=True)]
    sharing.apply(unpacker.cells)

    for cell in changed:
        marks = [arm.final.get(cell) for arm in arms]
        cell.write(marks[0] or marks[1] if isinstance(cell, Mark) else Missing.DEAD)
    for cell, layout, value in zip(cells, layouts, values, strict=True):
        if isinstance(layout, Clash):
            value = Unusable(f"{layout.cause}, as the data decides", ONE_TYPE, (condition,))
            if type(cell) is not Cell:
                value.refuse(f"`{cell.name}`" if cell.name else "a container")
        cell.write(value)


def _chosen(
    condition: Term, arms: tuple[Region, Region], packs: tuple[Packed, Packed]
) -> list[Atom]:
    pairs = list(zip(packs[0].atoms, packs[1].atoms, strict=True))
    types = [type_of(atom) for atom, _ in pairs]
    if not (arms[0].bindings or arms[1].bindings) and set(types) <= {BOOL, INTEGER, FLOAT}:
        return [integers.select(condition, a, b) for a, b in pairs]
    blocks = []
    for arm, packed in zip(arms, packs, strict=True):
        with arm.opened():
            blocks.append(builder.block(arm, packed.atoms))
    return list(builder.bind(Branch(condition, *blocks), types))
