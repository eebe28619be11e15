"""Let an elementwise loop write over the array that it reads, if nothing reads that again.

    a = alloc n; ...; b = alloc n; for i: b[i] = f a[i]
      =>   b = alloc n; ...; for i: b[i] = f b[i]

So a tape becomes the gradient that is made from it, and less memory passes through the cache.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from ksc.loops.affine import Affine, Reg
from ksc.loops.ir import (
    Alloc,
    For,
    Lifetime,
    Load,
    Statement,
    Statements,
    Store,
    inputs,
    regs_of,
    walk,
    with_nested,
)


def reuse_buffers(statements: Statements) -> Statements:
    """Only a procedure's outermost buffers are large enough for it to matter."""
    last_use: dict[Reg, Statement] = {}
    first_use: dict[Reg, Statement] = {}
    viewed: set[Reg] = set()
    for statement in statements:
        for inner in walk((statement,)):
            for buffer in (reg for reg in regs_of(inputs(inner)) if reg.pointer):
                last_use[buffer] = statement
                first_use.setdefault(buffer, statement)
                if not isinstance(inner, Load | Store):
                    viewed.add(buffer)
    allocs = {each.buffer: each for each in statements if isinstance(each, Alloc)}
    heirs: dict[Reg, Reg] = {}
    for loop in (each for each in statements if isinstance(each, For) and not each.obstacle):
        dying: list[Alloc] = []
        for access in _elementwise(loop):
            if (alloc := allocs.get(buffer := access.buffer)) is None:
                continue
            if isinstance(access, Load):
                is_private = alloc.lifetime is Lifetime.BLOCK and buffer not in viewed
                dying += [alloc] if is_private and last_use[buffer] is loop else []
            elif first_use[buffer] is loop and not access.accumulate:
                shape = buffer.type, alloc.extents
                if old := next((a for a in dying if (a.buffer.type, a.extents) == shape), None):
                    dying.remove(old)
                    heirs[old.buffer] = buffer

    def final(buffer: Reg) -> Reg:
        while buffer in heirs:
            buffer = heirs[buffer]
        return buffer

    def renamed(statement: Statement) -> Statement:
        if isinstance(statement, Alloc) and statement.buffer in heirs:
            return allocs[final(statement.buffer)]
        if isinstance(statement, Load | Store):
            return replace(statement, buffer=final(statement.buffer))
        return with_nested(statement, lambda inner: list(map(renamed, inner)))

    inherited = {allocs[heir] for heir in heirs.values()}
    return tuple(renamed(s) for s in statements if s not in inherited) if heirs else statements


def _elementwise(loop: For) -> list[Load | Store]:
    """In order, each access at the loop's index that is the loop's only access to its buffer."""
    counts = Counter(each.buffer for each in walk(loop.body) if isinstance(each, Load | Store))
    accesses = (each for each in loop.body if isinstance(each, Load | Store))
    return [a for a in accesses if a.index == Affine.of(loop.index) and counts[a.buffer] == 1]
