"""Rewrites of the primitives on tensors and boxes."""

from __future__ import annotations

from ksc.lang.ir import NOTHING, Atom, Call, Const, Stack, Var, integer
from ksc.lang.prims import Prim
from ksc.lang.types import BOOL, STRING, UNIT, Tensor, conforms, depth, is_flat, rank_of, scalar_of
from ksc.opt.builder import Atoms, Builder, rule
from ksc.opt.freshness import is_fresh
from ksc.opt.rules.shapes import known_extents

SMALL = 4  # vectors this short are taken apart into scalars


def _small_size(b: Builder, array: Atom) -> int:
    """The length of a small flat array, and 0 for any other."""
    if not is_flat(array.type):
        return 0
    sizes = [b.size(array, axis) for axis in range(rank_of(array.type))]
    values = [size.value if isinstance(size, Const) else 0 for size in sizes]
    small = [value for value in values if isinstance(value, int) and 0 < value <= SMALL]
    return small[0] if len(small) == len(values) <= 2 else 0


def _is_literal(b: Builder, array: Atom) -> bool:
    op = b.op_of(array)
    return isinstance(op, Call) and op.prim in (Prim.VEC, Prim.STACK)


def _is_stacked(b: Builder, array: Atom) -> bool:
    made = b.slot_of(array)
    return made is not None and isinstance(made[1], Stack)


@rule(Prim.BOUND)
def index_in_range(b: Builder, call: Call) -> Atom | None:
    """$bound i n  =  i  where 0 <= i < n is plain to see"""
    match call.args:
        case (Const(int(i)) as index, Const(int(n))) if 0 <= i < n:
            return index
        case (Var() as index, size) if b.index_below.get(index) == size:
            return index
    return None


@rule(Prim.AT)
def row_of_known_array(b: Builder, call: Call) -> Atom | None:
    """[x, y][1]  =  y;  zeros[i]  =  0;  (a + b)[i]  =  a[i] + b[i], so that a can be fused"""
    index, array = call.args
    if call.function.result == UNIT:
        return NOTHING
    match b.op_of(array), index:
        case Call(Prim.VEC | Prim.STACK, rows), Const(int(i)) if 0 <= i < len(rows):
            return rows[i]
        case Call(Prim.ZEROS, (zero, size, *rest)), _ if _surely_inside(b, index, size):
            return b.prim("$zeros", zero, *rest) if rest else zero
        case Call(Prim.ONEHOT, (like, at, row)), _ if depth(array.type) == 1:
            if _surely_inside(b, index, b.size(like)):
                same = b.prim("eq", index, b.prim("$bound", at, b.size(like)))
                return b.prim("$select", same, row, b.zero_like(row))
        case Call(Prim.PLUS, (left, right)), _ if depth(array.type) == 1:
            if (_is_stacked(b, left) or _is_stacked(b, right)) and b.size(left) == b.size(right):
                return b.prim("$plus", b.prim("$at", index, left), b.prim("$at", index, right))
    return None


def _surely_inside(b: Builder, index: Atom, size: Atom) -> bool:
    return index_in_range(b, Call(b.primitive("$bound", (index, size)), (index, size))) is not None


@rule(Prim.VEC)
def rectangular_literal(b: Builder, call: Call) -> Atom | None:
    """$vec a b  =  $stack a b  for new rows of one shape"""
    rows = call.args
    if not all(is_flat(row.type) for row in rows):
        return None
    if not all(is_fresh(b, row, b.scopes[-1].defined) or _small_size(b, row) for row in rows):
        return None
    return b.prim("$stack", *rows) if len({known_extents(b, row) for row in rows}) == 1 else None


@rule(Prim.ONEHOT)
def onehot(b: Builder, call: Call) -> Atom | None:
    """The shape operand becomes a zero;  $onehot z i 0  =  z;  a small one is written out"""
    like, index, row = call.args
    zero = b.zero_like(like)
    if zero != like:
        return b.prim("$onehot", zero, index, row)
    if b.is_zero(row) and isinstance(row, Const):
        return zero
    size = 0 if scalar_of(like.type) in (BOOL, STRING) else _small_size(b, like)  # no `$plus`
    if isinstance(index, Const) and index.value in range(size):
        blank = b.prim("$at", index, zero)
        rows = [b.prim("$plus", blank, row) if k == index.value else blank for k in range(size)]
        return b.prim("$vec", *rows)
    return None


@rule(Prim.PLUS)
def plus_of_arrays(b: Builder, call: Call) -> Atom | None:
    """$plus z x  =  x  where x is known to be shaped like the zero z;  [a, b] + [c, d] = ..."""
    left, right = call.args
    if not isinstance(left.type, Tensor):
        return None
    if scalar_of(left.type) == UNIT:
        return left
    for zero, other in (call.args, call.args[::-1]):
        fits = b.is_zero(zero) and conforms(other.type, zero.type)
        if fits and b.zero_like(other) == b.zero_like(zero):
            return other
    size = _small_size(b, left)
    if size and _is_literal(b, left) and _is_literal(b, right) and _small_size(b, right) == size:
        rows = [[b.prim("$at", integer(k), side) for side in call.args] for k in range(size)]
        return b.prim("$vec", *[b.prim("$plus", *pair) for pair in rows])
    return None


@rule(Prim.UNBOX)
def unbox_of_box(b: Builder, call: Call) -> Atoms | None:
    """$unbox ($box x...) d...  =  x...;  $unbox empty d...  =  d..."""
    box, *defaults = call.args
    if isinstance(box, Const):
        return tuple(defaults)
    match b.op_of(box):
        case Call(Prim.BOX, leaves) if len(leaves) == len(defaults):
            types = call.function.result_leaves
            if all(conforms(leaf.type, t) for leaf, t in zip(leaves, types, strict=True)):
                return leaves
    return None
