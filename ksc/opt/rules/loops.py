"""Rewrites of a loop's slots, applied when its body has been built."""

from __future__ import annotations

from collections import Counter

from ksc.lang.ir import (
    ZERO,
    Atom,
    Binding,
    Block,
    Call,
    Carry,
    Const,
    Loop,
    Slot,
    Stack,
    Sum,
    integer,
    reads,
)
from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT, INTEGER, STRING, depth, is_flat, rank_of, scalar_of
from ksc.opt.builder import Atoms, Builder
from ksc.opt.freshness import is_fresh
from ksc.opt.rules.shapes import known_extents, known_zero

EMPTY_SUM = Const("an empty sum of tensors has no size", STRING)


def finish_loop(b: Builder, loop: Loop, hints: list[str]) -> Atoms:
    """Add a loop, each of whose slots is first put in its best form."""
    positions: dict[tuple[Slot, Atom], int] = {}
    names: list[str] = []

    def add(slot: Slot, result: Atom, hint: str) -> int:
        position = positions.setdefault((slot, result), len(names))
        if position == len(names):
            names.append(hint)
        return position

    # Each output becomes a sum of atoms and of new outputs, which are given by position.
    sums: list[list[Atom | int]] = []
    for slot, result, hint in zip(loop.slots, loop.body.results, hints, strict=True):
        match slot:
            case Sum():
                parts = _sum_parts(b, loop, slot, result)
                sums.append([add(*p, hint) if isinstance(p, tuple) else p for p in parts])
            case Stack() if whole := _copied_array(b, loop, slot, result) or _zeros(
                b, loop, slot, result
            ):
                sums.append([whole])
            case Stack(()) if is_flat(result.type) and _has_fresh_rows(b, loop, result):
                sums.append([add(Stack(known_extents(b, result) or ()), result, hint)])
            case _:
                sums.append([add(slot, result, hint)])
    body = Block(loop.body.bindings, tuple([result for _, result in positions]))
    loop = Loop(loop.count, loop.index, tuple([s for s, _ in positions]), body, loop.directives)
    outs = b.bind_loop(loop, names)

    def total(parts: list[Atom | int]) -> Atom:
        first, *rest = [outs[part] if isinstance(part, int) else part for part in parts]
        for part in rest:
            first = b.prim("$plus", first, part)
        return first

    return tuple(map(total, sums))


def _has_fresh_rows(b: Builder, loop: Loop, row: Atom) -> bool:
    """Whether each iteration makes a row anew, or the state that the row is."""
    for slot, result in zip(loop.slots, loop.body.results, strict=True):
        if isinstance(slot, Carry) and slot.param is row and slot.keeps_shape:
            row = result
    return loop.count is not None and is_fresh(b, row, loop.body.defined)


def _use_counts(block: Block) -> Counter[Atom]:
    return Counter([*block.results, *(var for each in block.bindings for var in reads(each.op))])


def extrema(loop: Loop) -> dict[int, Binding] | None:
    """The bindings that update a loop's running maxima and minima, by slot.

    Iterations that share nothing else may run in any order. None says that these may not.
    """
    if not loop.sequential:
        return {}
    uses = _use_counts(loop.body)
    made: dict[Atom, Binding] = {out: each for each in loop.body.bindings for out in each.outs}
    found = {}
    for position, (slot, result) in enumerate(zip(loop.slots, loop.body.results, strict=True)):
        if isinstance(slot, Sum | Stack):
            continue
        if not (
            isinstance(slot, Carry) and result in made and uses[slot.param] == uses[result] == 1
        ):
            return None
        match made[result].op:
            case Call(Prim.MAX | Prim.MIN, (left, right)) if slot.param in (left, right):
                found[position] = made[result]
            case _:
                return None
    return found


def _copied_array(b: Builder, loop: Loop, slot: Stack, row: Atom) -> Atom | None:
    """build (size x) (λi. x[i])  =  x"""
    match b.op_of(row):
        case Call(Prim.AT, (loop.index, whole)) if b.in_scope(whole) and not loop.directives:
            extents = tuple(b.size(whole, axis) for axis in range(rank_of(whole.type)))
            if (loop.count, *slot.extents) == extents[: 1 + len(slot.extents)]:
                return whole
    return None


def _zeros(b: Builder, loop: Loop, slot: Stack, row: Atom) -> Atom | None:
    """build n (λi. 0)  =  $zeros 0 n"""
    zero = ZERO.get(scalar_of(row.type))
    if not (loop.count and zero and zero.type in (FLOAT, INTEGER)) or loop.directives:
        return None
    match b.op_of(row):
        case Call(Prim.ZEROS, (_, *extents)) if tuple(extents) == slot.extents:
            return b.prim("$zeros", zero, loop.count, *extents)
    return b.prim("$zeros", zero, loop.count) if row == zero else None


def _sum_parts(b: Builder, loop: Loop, slot: Sum, term: Atom) -> list[Atom | tuple[Slot, Atom]]:
    """sumbuild n (λi. $onehot (zeros n) i x)  =  build n (λi. x), also within a sum of terms"""
    init = slot.init
    if init is None and loop.count and (init := known_zero(b, term)):
        some = b.prim("gt", loop.count, integer(0))
        b.prim("$require", some, EMPTY_SUM, integer(0), integer(0))
    if init is None:
        return [(slot, term)]
    if isinstance(term, Const) and b.is_zero(term):
        return [init]
    if not is_flat(init.type) or b.size(init) != loop.count:
        return [(Sum(init), term)]
    match b.op_of(term):
        case Call(Prim.ONEHOT, (like, loop.index, row)) if like == b.zero_like(init):
            if depth(like.type) == 1:
                return [init, (Stack(), row)]
            extents = tuple(b.size(init, axis) for axis in range(1, rank_of(init.type)))
            if is_fresh(b, row, loop.body.defined) and known_extents(b, row) == extents:
                return [init, (Stack(extents), row)]
    return [(Sum(init), term)]
