"""Fetch ahead what the processor would not."""

from __future__ import annotations

from collections.abc import Sequence

from ksc.loops import ops
from ksc.loops.affine import ONE, ZERO, Affine
from ksc.loops.context import Context
from ksc.loops.divergence import Divergence, divergence_of_marked
from ksc.loops.edit import bottom_up, each_loop, scalar_loops, with_nested
from ksc.loops.ir import For, Let, Load, Statement, Statements, Store

_ROWS_AHEAD = 4
_ELEMENTS_AHEAD = 128
_MOST_STREAMS = 4


def prefetch(body: Statements, context: Context) -> Statements:
    return scalar_loops(_prefetch_rows(body), lambda loop: [_prefetch_streams(loop)])


def _prefetch_streams(loop: For) -> For:
    """A loop that scatters what it computes from a few long vectors waits for those."""
    varying = loop.changing - {loop.index}
    stores = (each for each in loop.body if isinstance(each, Store))
    streams = {
        each.buffer: Let(None, ops.PREFETCH, (each.buffer, each.index + _ELEMENTS_AHEAD))
        for each in loop.body
        if isinstance(each, Load) and each.index == Affine.of(loop.index)
        if each.buffer not in varying
    }
    scatters = any(each.accumulate and each.index.mentions(varying) for each in stores)
    if not (scatters and 0 < len(streams) <= _MOST_STREAMS):
        return loop
    return with_nested(loop, lambda block: (*streams.values(), *block))


def _prefetch_rows(body: Statements) -> Statements:
    """Rows that are read a scalar at a time are too short for the processor to fetch ahead."""

    def within(nest: For) -> Sequence[Statement]:
        if not (nest.vectors and any(isinstance(s, For) and s.step == 2 for s in nest.inside)):
            return [nest]
        divergence = divergence_of_marked(nest)
        return each_loop((nest,), lambda rows: [_prefetching(rows, divergence)])

    return each_loop(body, within)


def _prefetching(pairs: For, divergence: Divergence) -> For:
    ahead = {pairs.index: Affine.of(pairs.index) + _ROWS_AHEAD}

    def fetching(loop: Statement) -> Statements:
        if not (isinstance(loop, For) and loop.start == ZERO):
            return (loop,)
        later = loop.changing - {loop.index}  # not yet defined where the fetches go
        fetches = [
            Let(None, ops.PREFETCH, (each.buffer, each.index.substitute(ahead)))
            for each in loop.body
            if isinstance(each, Load | Store) and each.index.mentions(ahead)
            if not (divergence.varies(each.buffer) or divergence.varies(each.index))
            if each.index.stride(loop.index) == ONE
            if each.buffer not in later and not each.index.mentions(later)
        ]
        return (with_nested(loop, lambda block: (*fetches, *block)),)

    return (
        with_nested(pairs, lambda block: bottom_up(block, fetching)) if pairs.step == 2 else pairs
    )
