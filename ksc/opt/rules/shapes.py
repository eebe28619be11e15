"""Rewrites of sizes and zeros, which take them from how an array was made and not from the array.

Asking for a size or a zero then keeps no array alive, so that arrays can be fused away and
tapes hold sizes only. Equal sizes also come out as one atom, which is how passes compare them.
"""

from __future__ import annotations

from ksc.lang.ir import ZERO, Atom, Call, Const, If, Var, integer
from ksc.lang.prims import Prim
from ksc.lang.types import Tensor, is_flat, rank_of, scalar_of
from ksc.opt.builder import Builder, rule
from ksc.opt.shapes import Shapes, shape_sources, shaped_like


class InScope(Shapes[Atom]):
    """Extents as atoms that are in scope where the builder stands."""

    def __init__(self, b: Builder) -> None:
        super().__init__(b)
        self._builder = b

    def value(self, number: Atom) -> Atom | None:
        return number if self._builder.in_scope(number) else None

    def measure(self, array: Atom, axis: int) -> Atom | None:
        return self._builder.size(array, axis) if self._builder.in_scope(array) else None


def known_extents(b: Builder, array: Atom) -> tuple[Atom, ...] | None:
    """Atoms in scope for the extents of an array, which may itself be out of scope."""
    return InScope(b).extents(array)


def known_zero(b: Builder, array: Atom) -> Atom | None:
    """A zero in scope that is shaped like an array, which may itself be out of scope."""
    for like in shaped_like(b, array):
        if b.in_scope(like):
            return b.zero_like(like)
        if is_flat(like.type):
            extents = known_extents(b, like)
            return b.prim("$zeros", ZERO[scalar_of(like.type)], *extents) if extents else None
    return None


@rule(Prim.SIZE)
def size_from_definition(b: Builder, call: Call) -> Atom | None:
    """size (build n f)  =  n, and so on"""
    axis, array = call.args
    assert isinstance(axis, Const) and isinstance(axis.value, int)
    return InScope(b).inferred(array, axis.value)


@rule(Prim.ZERO)
def zero_from_definition(b: Builder, call: Call) -> Atom | None:
    """$zero s x  =  $zeros s (size x)  for a flat x;  otherwise x is traced to its origin"""
    zero, array = call.args
    if is_flat(array.type):
        return b.prim("$zeros", zero, *[b.size(array, k) for k in range(rank_of(array.type))])
    for like in shape_sources(b, array):
        if isinstance(like.type, Tensor) and rank_of(like.type) >= rank_of(array.type):
            return b.prim("$zero", zero, like)
    if isinstance(op := b.op_of(array), If) and isinstance(array, Var):
        arms = (op.then, op.otherwise)
        one, other = (known_zero(b, arm.results[b.position_of(array)]) for arm in arms)
        if one and one == other:
            return b.prim("$zero", zero, one)
    return None


@rule(Prim.ZEROS)
def zeros_of_extents(b: Builder, call: Call) -> Atom | None:
    """$zeros s n  =  $zeros s ($extent n), which takes the failure out of `$zeros` itself"""
    zero, *extents = call.args
    if all(map(b.is_non_negative, extents)):
        return None
    return b.prim("$zeros", zero, *[b.prim("$extent", extent) for extent in extents])


@rule(Prim.EXTENT)
def extent_outside_loops(b: Builder, call: Call) -> Atom | None:
    """$extent n  =  n  if it cannot be negative

    An invariant one is checked before its loop, if the loop runs, so that rows share their size.
    """
    (n,) = call.args
    if b.is_non_negative(n):
        return n
    scope = b.scopes[-1]
    if not scope.is_loop or b.level(n) == scope.level:
        return None
    if b.is_printing and any(map(b.facts.prints, scope.bindings)):
        return None
    with b.outside():
        if scope.count:
            n = b.prim("$select", b.prim("gt", scope.count, integer(0)), n, integer(0))
        return b.prim("$extent", n)
