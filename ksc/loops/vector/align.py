"""Line up, in registers, a widened loop's sums into neighbouring elements.

The reverse of a stencil adds to b[i-1], b[i] and b[i+1]. As vectors these overlap, and a load that
overlaps a recent store stalls. So each is shifted by its offset, the lanes that fall off its end
wait for the next vector, and every element of b is updated once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ksc.lang.prims import Prim
from ksc.lang.types import BOOL, FLOAT
from ksc.loops import ops
from ksc.loops.affine import ONE, ZERO, Affine, Reg
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, access_of
from ksc.loops.edit import Code, each_loop
from ksc.loops.ir import (
    Assign,
    Declare,
    For,
    If,
    Lanes,
    Operand,
    Statement,
    Statements,
    Store,
    zero_of,
)


@dataclass(frozen=True, slots=True)
class _Neighbours:
    """Sums at `start + shift`, for the start of each jammed vector and each shift."""

    stores: dict[int, Store]
    starts: range
    shifts: list[int]


def align_sums(body: Statements, context: Context) -> Statements:
    dependences = Dependences(body)
    return each_loop(body, lambda loop: _aligned(loop, dependences, context.target.width))


def _aligned(loop: For, dependences: Dependences, width: int) -> list[Statement]:
    groups = list(_neighbours(loop, dependences, width)) if loop.step % width == 0 else []
    if not groups or loop.count is None:
        return [loop]
    moved = {store for group in groups for store in group.stores.values()}
    before, body, after = Code(), Code(s for s in loop.body if s not in moved), Code()
    zero = before.let(ops.SPLAT, FLOAT, zero_of(FLOAT), lanes=True)
    for group in groups:
        waiting = {shift: Reg("waiting", FLOAT, lanes=True) for shift in group.shifts[1:]}
        before += [Declare(reg, zero) for reg in waiting.values()]
        previous: dict[int, Operand] = dict(waiting)
        for start in group.starts:
            current = {shift: group.stores[start + shift].value for shift in waiting}
            total = _shifted_sum(body, group.stores[start].value, previous, current)
            body.append(replace(group.stores[start], value=total))
            previous = current
        body += [Assign(reg, previous[shift]) for shift, reg in waiting.items()]

        first = group.stores[group.starts[0]]
        end = first.index.substitute({loop.index: loop.start + loop.count})
        total = _shifted_sum(after, zero, dict(waiting), dict.fromkeys(waiting, zero))
        mask = after.let(ops.FIRST_LANES, BOOL, Affine.of(group.shifts[-1]), lanes=True)
        after.append(Store(first.buffer, end, total, True, lanes=Lanes(ONE, mask)))
    ran = before.test(Prim.GT, loop.count, ZERO)
    return [*before, replace(loop, body=tuple(body)), If(ran, tuple(after))]


def _shifted_sum(
    code: Code, total: Operand, earlier: dict[int, Operand], later: dict[int, Operand]
) -> Operand:
    for shift in earlier:
        term = code.let(
            ops.SHIFT, FLOAT, Affine.of(shift), earlier[shift], later[shift], lanes=True
        )
        total = code.compute(Prim.ADD, total, term)
    return total


def _neighbours(loop: For, dependences: Dependences, width: int) -> Iterator[_Neighbours]:
    """A loop whose stores have no masks runs on whole vectors only."""
    groups: dict[tuple[Reg, Affine], dict[int, Store]] = defaultdict(dict)
    for store in loop.body:
        if isinstance(store, Store) and store.accumulate and store.lanes == Lanes(ONE, None):
            buffer, index = store.buffer, store.index
            is_fixed = loop.changing.isdisjoint({buffer, *index.regs()} - {loop.index})
            if buffer.type is FLOAT and is_fixed and index.stride(loop.index) == ONE:
                groups[buffer, index - index.offset].setdefault(index.offset, store)
    for stores in groups.values():
        lowest = min(stores)
        shifts = sorted(offset - lowest for offset in stores if offset - lowest < width)
        starts = range(lowest, lowest + loop.step, width)
        if len(shifts) > 1 and set(stores) == {start + k for start in starts for k in shifts}:
            access = access_of(stores[lowest])
            if access and not any(dependences.conflicts(access, loop)):
                yield _Neighbours(stores, starts, shifts)
