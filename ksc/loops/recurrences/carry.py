"""Hand in a register, from one iteration to the next, an element that a recurrence would reload.

    for i: x = b[i - 1]; b[i] = f x      =>      s = b[-1]; for i: x = s; s = b[i] = f x

A load that waits for a store takes longer than most such steps do. An element that is added to is
loaded and stored instead, so that its new value is in a register too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT, INTEGER
from ksc.loops import ops
from ksc.loops.affine import Affine, Reg
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, access_of
from ksc.loops.edit import Code, if_it_runs, scalar_loops, substituted
from ksc.loops.ir import (
    Assign,
    Check,
    Declare,
    For,
    Let,
    Load,
    Statement,
    Statements,
    Store,
    operand_of,
)

_LARGEST_BODY = 400


def carry_in_registers(body: Statements, context: Context) -> Statements:
    dependences = Dependences(body)
    return scalar_loops(body, lambda loop: _carried(loop, dependences))


def _carried(loop: For, dependences: Dependences) -> Sequence[Statement]:
    if loop.count is None or loop.step != 1 or len(loop.body) > _LARGEST_BODY:
        return [loop]
    before, changed = Code(), dict[Statement, Sequence[Statement]]()
    for position, load in enumerate(loop.body):
        if isinstance(load, Check):  # the first load would come before it
            break
        if isinstance(load, Load) and (store := _source(position, load, loop, dependences)):
            if store in changed:
                continue
            state, first = Reg(load.reg.name, load.reg.type), replace(load.reg)
            start = substituted(replace(load, reg=first), {loop.index: loop.start}, {})
            before += start, Declare(state, operand_of(first))
            changed[load] = [Let(load.reg, ops.COPY, (operand_of(state),))]
            changed[store] = _storing(store, state)
    if not changed:
        return [loop]
    body = tuple(new for old in loop.body for new in changed.get(old, (old,)))
    return if_it_runs(loop, [*before, replace(loop, body=body)])


def _source(position: int, load: Load, loop: For, dependences: Dependences) -> Store | None:
    """The store whose value the load gets in the next iteration, and no other's."""
    read = access_of(load)
    if not read or load.reg.type not in (FLOAT, INTEGER) or load.buffer.type != load.reg.type:
        return None
    if not loop.changing.isdisjoint(load.reads - {loop.index}):
        return None
    following = load.index.substitute({loop.index: Affine.of(loop.index) + 1})
    stores = [(k, each) for k, each in enumerate(loop.body) if isinstance(each, Store)]
    matching = [
        (k, each) for k, each in stores if (each.buffer, each.index) == (load.buffer, following)
    ]
    if not matching or following == load.index:
        return None
    last, source = matching[-1]
    for write in dependences.conflicts(read, loop):
        overlap = dependences.overlap(write, read, loop)
        assert overlap
        is_between = (overlap.distance == 0 and write.position < position) or (
            overlap.distance == 1 and write.position > last
        )
        if overlap.distance is None or is_between:
            return None
    return source if last > position else None


def _storing(store: Store, state: Reg) -> Code:
    code, value = Code(), store.value
    if store.accumulate:
        old = Reg("old", state.type)
        code.append(Load(old, store.buffer, store.index, store.subscripts))
        value = code.compute(Prim.PLUS, operand_of(old), value)
    code += replace(store, value=value, accumulate=False), Assign(state, value)
    return code
