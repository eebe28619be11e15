"""A loop whose rounds are independent, and give the rows of arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ksc.lang.types import Tensor
from ksc.python.code import builder, integers, tensors
from ksc.python.code.faults import refuse, same_size
from ksc.python.code.terms import Atom, Int, Linear, Loop, Slot, Term, as_int
from ksc.python.control.branches import branch
from ksc.python.values.arrays import Array, stored
from ksc.python.values.cells import Region, Value
from ksc.python.values.layouts import Boxed, Fixed, Grid, Group, Layout, Number, describe, opened
from ksc.python.values.numbers import DType, element_type
from ksc.python.values.objects import Mutable, integer, shape_value
from ksc.python.values.packing import Packed, assembled

RAGGED = "the rows of an array must be equally long, but have the sizes {} and {}"


def stacked(count: Int, body: Callable[[Int], Value]) -> Value:
    """Each number or array in the body's value gains a first axis. The body's writes are undone."""
    depth = builder.depth()
    with Region.new().opened() as region:
        index = builder.counter(count)
        value = body(Linear.of(index))
        layout = opened(describe(value, depth))
        block = builder.block(region, Packed(layout, value).atoms)
    region.check_globals("a function that is mapped over an array")
    slots, types = [], []
    for dtype, extents in _leaves(layout):
        known = [n for n in extents if n is not None]
        row = tensors.tensor_type(len(extents), element_type(dtype))
        is_regular = len(known) == len(extents)
        slots.append(Slot("stack", tuple(map(builder.operand, known)) if is_regular else ()))
        types.append(Tensor(1 + len(known), element_type(dtype)) if is_regular else Tensor(1, row))
    loop = Loop(index, builder.operand(count), tuple(slots), block)
    return _assembled(layout, count, iter(builder.bind(loop, types)))


def _leaves(layout: Layout) -> list[tuple[DType, tuple[Int | None, ...]]]:
    match layout:
        case Number(dtype):
            return [(dtype, ())]
        case Grid(dtype, extents):
            return [(dtype, extents)]
        case Group(_, members):
            return [leaf for member in members for leaf in _leaves(member)]
        case Boxed(_, content):
            return _leaves(content)
        case Fixed():
            return []
    refuse(
        "these values cannot be stacked",
        "Give numbers and arrays, in the same containers each time.",
    )


def _assembled(layout: Layout, count: Int, stacks: Iterator[Term]) -> Value:
    match layout:
        case Group(kind, members, keys):
            return assembled(kind, [_assembled(member, count, stacks) for member in members], keys)
        case Boxed(kind, content):
            return Mutable(kind, _assembled(content, count, stacks))
        case Fixed(value):
            return value
    [(dtype, extents)] = _leaves(layout)
    known = [n for n in extents if n is not None]
    if len(known) == len(extents):
        return stored(next(stacks), (count, *known), dtype)
    return _made_regular(next(stacks), count, len(extents), dtype)


def _made_regular(rows: Term, count: Int, rank: int, dtype: DType) -> Array:
    def shape_at(i: Int) -> tensors.Shape:
        return tuple(integers.size(tensors.element(rows, (i,)), axis) for axis in range(rank))

    first = branch(integers.less(0, count), lambda: shape_value(shape_at(0)), lambda: (0,) * rank)
    assert isinstance(first, tuple)
    shape = tuple(as_int(integer(n, "a size")) for n in first)

    def row(i: Int) -> Atom:
        for m, n in zip(shape, shape_at(i), strict=True):
            same_size(m, n, RAGGED)
        return tensors.element(rows, (i,))

    slot, t = (
        Slot("stack", tuple(map(builder.operand, shape))),
        Tensor(1 + rank, element_type(dtype)),
    )
    return stored(builder.simple_loop(count, slot, lambda _: t, row), (count, *shape), dtype)
