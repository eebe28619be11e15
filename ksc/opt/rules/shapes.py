"""Shapes, worked out from how an array was made rather than from the array.

Asking for a size or a zero then keeps no array alive, so that arrays can be fused away and
tapes hold sizes only. Equal sizes also come out as one atom, which is how passes compare them.
"""

from __future__ import annotations

from ksc.lang.ir import ZERO, Atom, Call, Carry, Const, If, Stack, Sum, Var, integer
from ksc.lang.prims import Prim
from ksc.lang.types import Tensor, is_flat, rank_of, scalar_of
from ksc.opt.builder import Builder, rule


def _shaped_like(b: Builder, array: Atom) -> list[Atom]:
    """Other arrays that have the very shape of this one."""
    match b.op_of(array):
        case Call(Prim.ZERO, (_, like)) | Call(Prim.ONEHOT, (like, _, _)):
            return [like]
        case Call(Prim.STOP_GRADIENT, (like,)):
            return [like]
        case Call(Prim.PLUS, (left, right)):
            return [left, right]
    match b.slot_of(array):
        case (_, Sum(Var() as init), _):
            return [init]
    return []


def _derived_extent(b: Builder, array: Atom, axis: int) -> Atom | None:
    assert isinstance(array, Var)
    for like in _shaped_like(b, array):
        if axis < rank_of(like.type):
            return known_extent(b, like, axis)
    if (carry := b.carries.get(array)) and carry.steady:
        return known_extent(b, carry.init, axis)
    match b.op_of(array):
        case Call(Prim.ZEROS, (_, *extents)):
            return extents[axis]
        case Call(Prim.CONTRACT, extents):
            return extents[axis]
        case Call(Prim.VEC | Prim.STACK, rows):
            return known_extent(b, rows[0], axis - 1) if axis else integer(len(rows))
        case Call(Prim.AT, (_, whole)) if rank_of(whole.type) > 1:
            return known_extent(b, whole, axis + 1)
        case If(_, then, otherwise):
            position = b.position_of(array)
            one, other = (known_extent(b, arm.results[position], axis) for arm in (then, otherwise))
            return one if one == other else None
    match b.slot_of(array):
        case (loop, Stack(extents), _):
            return extents[axis - 1] if axis else loop.count or b.definition[array].outs[0]
        case (_, Carry(_, init, True), _):
            return known_extent(b, init, axis)
    return None


def known_extent(b: Builder, array: Atom, axis: int) -> Atom | None:
    """An atom in scope for an extent of an array, which may itself be out of scope."""
    if b.in_scope(array):
        return b.size(array, axis)
    extent = (
        _derived_extent(b, array, axis) if array in b.definition or array in b.carries else None
    )
    return extent if extent and b.in_scope(extent) else None


def known_extents(b: Builder, array: Atom) -> tuple[Atom, ...] | None:
    found = [known_extent(b, array, axis) for axis in range(rank_of(array.type))]
    extents = tuple(extent for extent in found if extent)
    return extents if len(extents) == len(found) else None


def known_zero(b: Builder, array: Atom) -> Atom | None:
    """A zero in scope that is shaped like an array, which may itself be out of scope."""
    if b.in_scope(array):
        return b.zero_like(array)
    if is_flat(array.type) and (extents := known_extents(b, array)):
        return b.prim("$zeros", ZERO[scalar_of(array.type)], *extents)
    likes = _shaped_like(b, array)
    return known_zero(b, likes[0]) if likes else None


@rule(Prim.SIZE)
def size_from_definition(b: Builder, call: Call) -> Atom | None:
    """size (build n f)  =  n, and so on"""
    axis, array = call.args
    assert isinstance(axis, Const) and isinstance(axis.value, int)
    extent = _derived_extent(b, array, axis.value)
    return extent if extent and b.in_scope(extent) else None


@rule(Prim.ZERO)
def zero_from_definition(b: Builder, call: Call) -> Atom | None:
    """$zero s x  =  $zeros s (size x)  for a flat x;  otherwise x is traced to its origin"""
    zero, array = call.args
    if is_flat(array.type):
        return b.prim("$zeros", zero, *[b.size(array, k) for k in range(rank_of(array.type))])
    for like in _shaped_like(b, array):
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
