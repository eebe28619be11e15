"""Nests of loops over the indices of a shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from ksc.lang.types import INTEGER, Tensor, Type, index_type, row_type
from ksc.python.code import integers
from ksc.python.code.builder import bind, block, depth, emit, inside, operand, simple_loop, variable
from ksc.python.code.faults import canonical
from ksc.python.code.terms import (
    Atom,
    Block,
    Bool,
    Branch,
    Int,
    Scope,
    Slot,
    Term,
    as_atom,
    type_of,
)

Shape: TypeAlias = tuple[Int, ...]
Index: TypeAlias = tuple[Int, ...]
Reader: TypeAlias = Callable[[Index], Atom]


def tensor_type(rank: int, element: Type) -> Type:
    """A tensor with no axes is its element."""
    return Tensor(rank, element) if rank else element


def unravel(flat: Int, sizes: Sequence[Int]) -> Index:
    index: list[Int] = []
    for n in reversed(sizes[1:]):
        index.append(integers.remainder(flat, n))
        flat = integers.quotient(flat, n)
    return (flat, *reversed(index)) if sizes else ()


def element(tensor: Atom, index: Index) -> Atom:
    for i in index:
        tensor = as_atom(emit("$at", row_type(type_of(tensor)), i, tensor))
    return tensor


def updated(tensor: Atom, index: Index, value: Atom) -> Atom:
    if not index:
        return value
    where = emit("tuple", index_type(len(index)), *index) if len(index) > 1 else index[0]
    return emit("update", type_of(tensor), where, value, tensor)


def vector(items: Sequence[Atom]) -> Term:
    t = type_of(items[0])
    if len(items) == 1:  # the arity rule would spread a lone pair
        return simple_loop(1, Slot("stack"), lambda _: Tensor(1, t), lambda _: items[0])
    return emit("$vec", Tensor(1, t), *items)


def chosen(condition: Bool, a: Atom, b: Atom) -> Atom:
    """As `$select`, for any type."""
    return branch(condition, lambda: a, b)


def branch(condition: Bool, then: Callable[[], Atom], otherwise: Atom) -> Atom:
    """`then` changes no cell."""
    if isinstance(condition, bool):
        return then() if condition else otherwise
    with inside(Scope(depth() + 1)) as scope:
        taken = block(scope, [result := then()])
    other = Block(Scope(depth() + 1), (operand(otherwise),))
    return as_atom(bind(Branch(condition, taken, other), [type_of(result)])[0])


def placeholder(t: Type) -> Atom:
    """Some value of a type, for a place where none is read."""
    return 0 if t is INTEGER else emit(f"$dummy {t}", t)


def tabulate(shape: Shape, read: Reader, outer: Index = ()) -> Atom:
    if len(outer) == len(shape):
        return read(outer)
    count, *inner = map(canonical, shape[len(outer) :])

    def stacked(row: Atom) -> Type:
        t = type_of(row)
        return Tensor(t.rank + 1, t.element) if inner and isinstance(t, Tensor) else Tensor(1, t)

    slot = Slot("stack", tuple(map(operand, inner)))
    return simple_loop(count, slot, stacked, lambda i: tabulate(shape, read, (*outer, i)))


def total(shape: Shape, read: Reader, outer: Index = ()) -> Atom:
    if len(outer) == len(shape):
        return read(outer)
    count = canonical(shape[len(outer)])
    return as_atom(
        simple_loop(count, Slot("sum"), type_of, lambda i: total(shape, read, (*outer, i)))
    )


def fold(shape: Shape, state: Atom, step: Callable[[Atom, Index], Atom], outer: Index = ()) -> Atom:
    """Takes the indices in row-major order."""
    if len(outer) == len(shape):
        return step(state, outer)
    param = variable(type_of(state), state.name if isinstance(state, Term) else "")

    def body(i: Int) -> Atom:
        return fold(shape, as_atom(param), step, (*outer, i))

    slot = Slot("carry", (operand(state),), param)
    return as_atom(simple_loop(canonical(shape[len(outer)]), slot, type_of, body))
