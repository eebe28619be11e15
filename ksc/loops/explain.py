"""Obstacles in words, for `ksc explain` and for a directive that cannot be honoured."""

from __future__ import annotations

from ksc.loops.dependence import Obstacle, Reason
from ksc.loops.ir import Invoke, Let, Signature

_WORDS = {
    Reason.UNCOUNTED: "its number of steps depends on the data",
    Reason.PRINTS: "it prints",
    Reason.CARRIED: "each step needs the result of the one before",
    Reason.KEEPS_HEAP: "its iterations make arrays that are ragged or kept on a tape",
    Reason.WHOLE_ARRAYS: "its iterations work on whole arrays",
    Reason.PRODUCTS: "its matrix products have the lanes",
    Reason.RAGGED_SUM: "its iterations add to arrays that may be ragged",
    Reason.READS_SUM: "its iterations read what they add to",
    Reason.DIFFERENT_ARRAYS: "its iterations work on different arrays, which may be ragged",
    Reason.VARYING_SIZE: "it makes an array whose size differs between iterations",
    Reason.VARYING_COUNT: "an inner loop's number of steps differs between iterations",
    Reason.NOT_NUMBERS: "it stores values that no vector can hold",
    Reason.BOUNDARY: "it is the boundary of a stencil",
    Reason.MARKED_SEQUENTIAL: "it is marked sequential",
    Reason.INNER_MARKED: "an inner loop is marked vectorize",
    Reason.NO_INNER_LOOP: "it holds no other loop",
    Reason.SEVERAL_INNER_LOOPS: "it holds several loops",
    Reason.NEEDS_WHOLE_INNER_LOOP: "each iteration needs all of its inner loop at once",
}


def in_words(obstacle: Obstacle) -> str:
    match obstacle:
        case Obstacle(Reason.CALLS, Invoke(_, callee) as call):
            why = "is written in C++"
            if isinstance(callee, Signature):
                why = "is recursive" if callee.recurses else "is too large to inline"
            return f"it calls `{call.function.written_name}`, which {why}"
        case Obstacle(Reason.WHOLE_ARRAYS, Let(_, op)):
            return f"{_WORDS[obstacle.reason]} ({op.name})"
    return _WORDS[obstacle.reason]
