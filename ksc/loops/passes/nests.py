"""What tiling, interchange and skewing need: a nest whose inner loop can be run piece by piece.

    for i: s = 0; (for j: s += f i j); b[i] += s

The statements around the inner loop then run once for each piece. So they must be pure, or else
add a piece's sum to something.
"""

from __future__ import annotations

from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT
from ksc.loops import ops
from ksc.loops.affine import Reg
from ksc.loops.context import Target
from ksc.loops.dependence import Dependences, Obstacle, Reason, access_of
from ksc.loops.ir import WIDE, Assign, Check, Declare, For, Let, Load, Store, Test, zero_of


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
