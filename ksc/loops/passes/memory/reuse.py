"""Let an elementwise loop write over the array that it reads, if nothing reads that again.

    a = alloc n; ...; b = alloc n; for i: b[i] = f a[i]
      =>   b = alloc n; ...; for i: b[i] = f b[i]

So a tape becomes the gradient that is made from it, and less memory passes through the cache.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from ksc.loops.affine import Reg
from ksc.loops.context import Context
from ksc.loops.dependence import Access, Dependences, Mode, Overlap
from ksc.loops.edit import each_loop, with_accesses, with_nested
from ksc.loops.ir import Alloc, For, Lifetime, Load, Product, Statement, Statements, Store, walk


def reuse_buffers(body: Statements, context: Context) -> Statements:
    """Only a procedure's outermost buffers, and a block of samples', are large enough to matter."""
    reused = partial(_reused, dependences=Dependences(body))
    return reused(each_loop(body, lambda x: [with_nested(x, reused) if x.is_strips else x]))


def _reused(body: Statements, dependences: Dependences) -> Statements:
    allocs = {each.buffer: each for each in body if isinstance(each, Alloc)}
    if len(allocs) < 2:
        return body
    ranges = _LiveRanges(body, allocs)
    reused_as: dict[Reg, Reg] = {}
    for loop in body:
        if isinstance(loop, For):
            reused_as.update(_coalescible(loop, ranges, dependences))
    return _coalesced(body, reused_as, allocs) if reused_as else body


class _LiveRanges:
    """For each outermost statement, the buffers that it is the first and the last to touch."""

    def __init__(self, body: Statements, allocs: Mapping[Reg, Alloc]) -> None:
        users: dict[Reg, list[Statement]] = defaultdict(list)
        escaping: set[Reg] = set()  # into a handle, whose uses are not followed
        for statement in body:
            for inner in walk((statement,)):
                for buffer in inner.reads & allocs.keys():
                    users[buffer].append(statement)
                    escaping.update(() if isinstance(inner, Load | Store | Product) else (buffer,))
        self.starting: dict[Statement, list[Alloc]] = defaultdict(list)
        self.ending: dict[Statement, list[Alloc]] = defaultdict(list)
        for buffer, alloc in allocs.items():
            if users[buffer]:
                self.starting[users[buffer][0]].append(alloc)
                if alloc.lifetime is Lifetime.BLOCK and buffer not in escaping:
                    self.ending[users[buffer][-1]].append(alloc)


def _coalescible(
    loop: For, ranges: _LiveRanges, dependences: Dependences
) -> Iterator[tuple[Reg, Reg]]:
    """Pairs of a buffer that dies in the loop, and one that can take its place there."""

    def sole_access(alloc: Alloc, mode: Mode) -> Access | None:
        match dependences.accesses(loop).get(alloc.buffer):
            case [access] if access.mode is mode:
                return access
        return None

    def is_overwritten_at_once(read: Access, write: Access) -> bool:
        """Each element is read in one step of the nest, and then written in the same step."""
        nest, buffer = (loop, *read.loops), write.buffer
        if read.loops != write.loops or not read.index or read.index != write.index:
            return False
        first = next(x for x in nest[-1].inside if not x.reads.isdisjoint((read.buffer, buffer)))
        places = [replace(write, loops=nest[depth:]) for depth in range(1, len(nest) + 1)]
        overlaps = map(dependences.overlap, places, places, nest)
        is_read_first = isinstance(first, Load) and first.buffer is read.buffer
        return is_read_first and all(each == Overlap(0) for each in overlaps)

    if any(isinstance(each, Product) for each in loop.inside):
        return
    dying = {old: read for old in ranges.ending[loop] if (read := sole_access(old, Mode.READ))}
    for new in ranges.starting[loop] if dying else ():
        write = sole_access(new, Mode.WRITE)
        for old, read in dying.items():
            is_alike = (old.buffer.type, old.extents) == (new.buffer.type, new.extents)
            if write and is_alike and is_overwritten_at_once(read, write):
                yield old.buffer, new.buffer
                del dying[old]
                break


def _coalesced(
    body: Statements, reused_as: Mapping[Reg, Reg], allocs: Mapping[Reg, Alloc]
) -> Statements:
    """Each chain of buffers becomes its last, which is allocated where its first was."""

    def last(buffer: Reg) -> Reg:
        while buffer in reused_as:
            buffer = reused_as[buffer]
        return buffer

    reusing = set(reused_as.values())

    def change(statement: Statement) -> Statements:
        if isinstance(statement, Alloc) and (buffer := statement.buffer) in allocs:
            return () if buffer in reusing else (allocs[last(buffer)],)
        return (with_accesses(statement, lambda x: replace(x, buffer=last(x.buffer))),)

    return tuple(new for old in body for new in change(old))
