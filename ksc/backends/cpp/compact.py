"""Calls of the runtime in place of the loops that fill, copy or add up a run of Floats.

Note [Compact code]
The C++ compiler spends tens of milliseconds on each loop or allocation that stands inline, and a
call in its place costs a nanosecond or two. So code is *compact* where that is not felt: where it
runs once, and in a body that has many other loops.
"""

from __future__ import annotations

from collections.abc import Callable

from ksc.lang.types import FLOAT
from ksc.loops import ops
from ksc.loops.affine import ONE, ZERO, Reg
from ksc.loops.ir import For, If, Lanes, Let, Load, Operand, Statements, Store, is_vector

MANY_LOOPS = 12


def is_crowded(body: Statements) -> bool:
    return _loops_run(body) >= MANY_LOOPS


def _loops_run(statements: Statements) -> int:
    """The loops that are not in another, along the path that has the fewest."""
    return sum(
        min(_loops_run(each.then), _loops_run(each.otherwise))
        if isinstance(each, If)
        else isinstance(each, For)
        for each in statements
    )


def run_call(loop: For, text: Callable[[Operand], str]) -> str | None:
    """For a loop on one masked vector at a time. A major one has been given several."""

    def start(access: Load | Store, mask: Reg | None) -> str | None:
        buffer, index = access.buffer, access.index
        is_run = access.lanes == Lanes(ONE, mask) and index.stride(loop.index) == ONE
        if not is_run or is_vector(index) or buffer.type is not FLOAT or buffer.lanes:
            return None
        return f"{text(buffer)} + {text(index.substitute({loop.index: ZERO}))}"

    count = loop.count
    if count is None or count.constant is not None or loop.start != ZERO or loop.directives:
        return None
    given: str | None
    match loop.body:
        case Let(mask, ops.FIRST_LANES), Let(reg, ops.SPLAT, (value,)), Store() as store:
            name, given = None if store.accumulate else "fill", text(value)
        case Let(mask, ops.FIRST_LANES), Load(reg) as load, Store() as store:
            name, given = "add" if store.accumulate else "copy", start(load, mask)
        case _:
            return None
    if not (name and given and store.value is reg and (to := start(store, mask))):
        return None
    return f"ks::{name}_run(ctx, {to}, {given}, {text(count)});"
