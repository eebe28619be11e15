"""Make one loop of two that walk through memory as one would.

    for i in 0..n: for j in 0..m: b[m * i + j] = f a[m * i + j]
      =>   for k in 0..n * m: b[k] = f a[k]

Short rows then fill whole vectors, and the leading axes of a batch fill whole blocks of samples.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from ksc.lang.types import INTEGER
from ksc.loops.affine import ZERO, Affine, Reg
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences
from ksc.loops.edit import each_loop, substituted, with_accesses
from ksc.loops.ir import For, Load, Statement, Statements, Store, inputs


def collapse_loops(body: Statements, context: Context) -> Statements:
    dependences = Dependences(body)

    def collapsed(outer: For) -> list[Statement]:
        """Subscripts are lost, and with them may be the proof that the steps are independent."""
        match outer.body:
            case (For() as inner,) if whole := _as_one(outer, inner):
                old, new = dependences.of(outer), dependences.including((whole,)).of(whole)
                if not new.obstacle and set(new.sums) <= set(old.sums):
                    context.remark(inner, "made one with the loop around it")
                    return [whole]
        return [outer]

    return each_loop(body, collapsed)


def _as_one(outer: For, inner: For) -> For | None:
    i, j, n, m = outer.index, inner.index, outer.count, inner.count
    if not (n and m and _is_plain(outer) and _is_plain(inner)):
        return None

    def with_known_subscripts(access: Load | Store) -> Load | Store:
        kept = takewhile(lambda x: not x.mentions((i, j)), access.subscripts)
        return replace(access, subscripts=tuple(kept))

    inner = with_accesses(inner, with_known_subscripts)
    maps = [x for each in inner.inside for x in inputs(each) if isinstance(x, Affine)]
    if m.mentions(outer.changing) or any(x.stride(i) != x.stride(j) * m for x in maps):
        return None
    # If an array has an element for each step, their number cannot overflow.
    places = (each.index for each in inner.inside if isinstance(each, Load | Store))
    if not any(place.mentions((j,)) for place in places):
        return None
    k = Reg(j.name, INTEGER, is_index=True)
    steps = substituted(inner, {i: ZERO, j: Affine.of(k)}, {}).body
    return For(k, ZERO, n * m, steps, outer.span or inner.span)


def _is_plain(loop: For) -> bool:
    count = loop.count
    is_size = count is not None and count.is_natural and not count.has_index
    is_special = loop.directives or loop.is_boundary or loop.keeps_heap
    return loop.start == ZERO and is_size and not is_special
