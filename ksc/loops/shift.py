"""Line up, in registers, a vectorised loop's sums into neighbouring elements.

The reverse of a stencil adds to b[i-1], b[i] and b[i+1]. As vectors these overlap, and a load that
overlaps a recent store stalls. So each is shifted by its offset, the lanes that fall off its end
wait for the next vector, and every element of b is updated once.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from ksc.lang.ir import ZERO as ZERO_OF
from ksc.lang.types import BOOL, FLOAT
from ksc.loops.affine import ONE, Affine, Reg
from ksc.loops.ir import Assign, Declare, For, If, Lanes, Let, Operand, Statement, Store, changing


def align_sums(loop: For, width: int) -> list[Statement]:
    """The loop has whole vectors only."""
    variable = changing(loop) - {loop.index}
    groups: dict[tuple[Reg, Affine], dict[int, Store]] = defaultdict(dict)
    for statement in loop.body:
        match statement:
            case Store(buffer, index, _, True, _, Lanes(stride, None)) if (
                stride == ONE and buffer.type is FLOAT
            ):
                offset = next((c for regs, c in index.terms if not regs), 0)
                if buffer not in variable and not index.mentions(variable):
                    groups[buffer, index - offset].setdefault(offset, statement)

    before: list[Statement] = []
    body, after = list(loop.body), list[Statement]()
    for stores in groups.values():
        lowest = min(stores)
        shifts = sorted(offset - lowest for offset in stores if offset - lowest < width)
        starts = range(lowest, lowest + loop.step, width)
        if len(shifts) < 2 or set(stores) != {
            start + shift for start in starts for shift in shifts
        }:
            continue
        zero = _let(before, "ks::splat({0})", ZERO_OF[FLOAT])
        waiting = {shift: Reg("waiting", FLOAT, lanes=True) for shift in shifts[1:]}
        before += [Declare(reg, zero) for reg in waiting.values()]
        body = [statement for statement in body if statement not in stores.values()]
        previous: dict[int, Operand] = dict(waiting)
        for start in starts:
            total = stores[start].value
            for shift in shifts[1:]:
                value = stores[start + shift].value
                total = _let(
                    body, f"{{0}} + ks::shift<{shift}>({{1}}, {{2}})", total, previous[shift], value
                )
                previous[shift] = value
            body.append(replace(stores[start], value=total))
        body += [Assign(reg, previous[shift]) for shift, reg in waiting.items()]

        total = zero
        for shift, reg in waiting.items():
            total = _let(after, f"{{0}} + ks::shift<{shift}>({{1}}, {{2}})", total, reg, zero)
        mask = Reg("first", BOOL, lanes=True)
        after.append(Let(mask, "first", "ks::first_lanes({0})", (Affine.of(shifts[-1]),)))
        assert isinstance(loop.stop, Affine)
        end = stores[lowest].index.substitute({loop.index: loop.stop})
        after.append(replace(stores[lowest], index=end, value=total, lanes=Lanes(ONE, mask)))
    if not after or loop.count is None:
        return [loop]
    ran = Reg("ran", BOOL)
    test = Let(ran, "gt", "{0} > 0", (loop.count,))
    return [*before, replace(loop, body=tuple(body)), test, If(ran, tuple(after))]


def _let(statements: list[Statement], code: str, *args: Operand) -> Reg:
    reg = Reg("lined up", FLOAT, lanes=True)
    statements.append(Let(reg, "shift and add" if args[1:] else "splat", code, args))
    return reg
