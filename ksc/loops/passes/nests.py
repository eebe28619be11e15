"""What tiling, interchange and skewing need: a nest whose inner loop can be run piece by piece.

    for i: s = 0; (for j: s += f i j); b[i] += s

The statements around the inner loop then run once for each piece. So they must be pure, or else
add a piece's sum to something.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce

from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT, INTEGER
from ksc.loops import ops
from ksc.loops.affine import ZERO, Affine, Reg
from ksc.loops.context import Target
from ksc.loops.dependence import Dependences, Obstacle, Reason, access_of
from ksc.loops.edit import Code, cloned
from ksc.loops.ir import (
    WIDE,
    Assign,
    Check,
    Declare,
    For,
    If,
    Let,
    Load,
    Statement,
    Statements,
    Store,
    Test,
    zero_of,
)

_LEAST_ROW = 64  # elements
_LEAST_ARRAY = 2**16


def inner_loop(outer: For, dependences: Dependences, target: Target) -> For | Obstacle:
    """The loop within, if pieces of it may run in any order with the outer loop's iterations."""
    loops = [each for each in outer.body if isinstance(each, For)]
    if len(loops) != 1:
        return Obstacle(Reason.SEVERAL_INNER_LOOPS if loops else Reason.NO_INNER_LOOP)
    (inner,) = loops
    if obstacle := dependences.can_interchange(outer, inner):
        return obstacle
    if not outer.changing.isdisjoint(inner.reads):
        return Obstacle(Reason.VARYING_COUNT)
    if not can_sink_the_rest(outer, dependences, target):
        return Obstacle(Reason.NEEDS_WHOLE_INNER_LOOP)
    return inner


def can_sink_the_rest(outer: For, dependences: Dependences, target: Target) -> bool:
    partial: set[Reg] = set()  # sums over one piece
    for statement in outer.body:
        reads_no_partial = partial.isdisjoint(statement.reads)
        if (access := access_of(statement)) and any(dependences.conflicts(access, outer)):
            return False
        match statement:
            case Declare(Reg(is_sum=True) as reg, init) if init == zero_of(FLOAT):
                partial.add(reg)
            case Let(Reg() as reg, ops.COPY, (value,)) if value in partial:
                partial.add(reg)
            case Assign(_, value, Prim.ADD) if value in partial:
                pass
            case Store(buffer, _, value, True) if value in partial:
                if target.float32 and buffer.type != WIDE:  # see Note [Long sums]
                    return False
            case Let(_, op) if (
                op.is_pure and reads_no_partial and not op.effects & ops.Effect.ALLOCATES
            ):
                pass
            case Check(test) if test is not Test.REQUIRE:
                pass
            case Load() | For():
                pass
            case _:
                return False
    return True


def in_strips(
    loop: For, size: int | Affine, code: Callable[[For], list[Statement]]
) -> list[Statement]:
    """`code` is given the loop over one strip. Threads go to the loop over the strips."""
    assert loop.count is not None and isinstance(loop.stop, Affine)
    within = tuple(each for each in loop.directives if each.kind not in ("tile", "parallel"))
    around = tuple(each for each in loop.directives if each.kind in ("parallel", "sequential"))
    before, body, strip = Code(), Code(), Reg("strip", INTEGER, is_index=True)
    size = Affine.of(size) if isinstance(size, int) else size
    # An empty loop has one empty strip, since the checks around an inner loop must still run.
    last = before.integer(Prim.MAX, loop.count - 1, ZERO)
    strips = before.integer(ops.QUOTIENT, last, size) + 1
    start = loop.start + Affine.of(strip) * size
    stop = body.integer(Prim.MIN, start + size, loop.stop)
    body += code(replace(loop, start=start, stop=stop, directives=within))
    outer = For(strip, ZERO, strips, tuple(body), directives=around, is_strips=True)
    return [*before, replace(outer, keeps_heap=loop.keeps_heap, roots=loop.roots)]


def if_large(outer: For, inner: For, other: Statements) -> list[Statement]:
    """Other code for a nest that walks down the columns of an array, if that outgrows the cache."""
    assert outer.count and inner.count
    sizes = {outer.count: _LEAST_ROW, outer.count * inner.count: _LEAST_ARRAY}
    return if_at_least(sizes, other, outer)


def if_at_least(
    sizes: Mapping[Affine, int], other: Statements, *plain: Statement
) -> list[Statement]:
    """Other code in place of the plain, when each of some sizes is at least so much."""
    code = Code()
    tests = [code.test(Prim.GTE, code.canonical(n), Affine.of(least)) for n, least in sizes.items()]
    if not tests:
        return list(other)
    are_large = reduce(partial(code.test, Prim.AND), tests)
    return [*code, replace(cloned(If(are_large, other)), otherwise=plain)]
