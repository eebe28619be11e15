"""Loop interchange: make the inner loop the one that walks along the rows of a large array.

    for j: for i: b[j] += a[i, j]      =>      for i: for j: b[j] += a[i, j]

An array that fits in the cache is better off as it was, with its sums in registers. Sizes are not
known until the code runs, so both nests are kept, and a test chooses.
"""

from __future__ import annotations

from dataclasses import replace

from ksc.lang.types import FLOAT
from ksc.loops import ops
from ksc.loops.affine import Reg
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, Obstacle
from ksc.loops.edit import cloned, with_nested
from ksc.loops.ir import Check, For, Let, Load, Statement, Statements, Store, zero_of
from ksc.loops.passes.nests import if_large, inner_loop
from ksc.opt.facts import COSTLY

_LARGEST_BODY = 24  # statements; more work hides the wait for memory


def interchange_loops(body: Statements, context: Context) -> Statements:
    """A nest that lies within another loop finds its arrays in the cache, so it is left alone."""
    dependences, eager = Dependences(body), context.target.eager

    def visit(statements: Statements) -> Statements:
        done: list[Statement] = []
        for each in statements:
            if not isinstance(each, For):
                done.append(with_nested(each, visit))
            elif eager:  # with no test of the sizes, an empty inner loop would skip these checks
                has_checks = any(isinstance(inner, Check) for inner in each.body)
                new = () if has_checks else _interchanged(each, dependences, context)
                done += new or [with_nested(each, visit)]
            elif _walks_down_columns(each) and (new := _interchanged(each, dependences, context)):
                done += if_large(each, next(x for x in each.body if isinstance(x, For)), new)
            else:
                done.append(each)
        return tuple(done)

    return visit(body)


def _walks_down_columns(outer: For) -> bool:
    loops = [each for each in outer.inside if isinstance(each, For)]
    if len(loops) != 1 or len(outer.inside) > _LARGEST_BODY:
        return False
    if any(isinstance(each, Let) and each.op.cost >= COSTLY for each in outer.inside):
        return False
    places = [each.index for each in loops[0].inside if isinstance(each, Load | Store)]

    def strided(across: Reg, along: Reg) -> int:
        return sum(
            place.stride(across).constant is None and place.stride(along).constant in (1, -1)
            for place in places
        )

    return strided(loops[0].index, outer.index) > strided(outer.index, loops[0].index)


def _interchanged(outer: For, dependences: Dependences, context: Context) -> Statements:
    *clear, outer = _summing_in_place(outer)
    inner = inner_loop(outer, dependences, context.target)
    if isinstance(inner, Obstacle) or outer.count is None:
        return ()
    if any(loop.directives or loop.is_boundary for loop in (outer, inner)):
        return ()
    context.remark(outer, "interchanged with its inner loop, if its arrays are large")
    steps = [new for old in outer.body for new in (inner.body if old is inner else (old,))]
    swapped = replace(inner, body=(replace(outer, body=tuple(steps)),))
    return tuple(map(cloned, (*clear, swapped)))


def _summing_in_place(loop: For) -> list[For]:
    """for j: ...; b[j] = s      =>      for j: b[j] = 0;  for j: ...; b[j] += s"""
    match loop.body:
        case (*_, Let(total, ops.COPY), Store(buffer, _, value, False) as store) if value is total:
            is_plain = loop.changing.isdisjoint(store.reads - {loop.index, value})
            is_alone = sum(buffer in each.reads for each in loop.inside) == 1
            is_own = store.index.stride(loop.index).constant in (1, -1)
            if buffer.type is FLOAT and is_plain and is_alone and is_own:
                clear = replace(loop, body=(replace(store, value=zero_of(FLOAT)),), span=None)
                return [
                    clear,
                    replace(loop, body=(*loop.body[:-1], replace(store, accumulate=True))),
                ]
    return [loop]
