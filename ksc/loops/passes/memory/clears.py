"""Do not clear an array if the first nest to add to it reaches every element exactly once.

    for k: b[k] = 0;  for i: for j: b[j, i] += x      =>      for i: for j: b[j, i] = 0 + x

That saves two of three passes through memory. Adding zero keeps the sign of a sum of -0.0.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT
from ksc.loops.affine import ZERO, Affine, Reg
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, fills
from ksc.loops.edit import Code, with_nested
from ksc.loops.ir import Alloc, For, If, Product, Statement, Statements, Store, walk, zero_of


def drop_clears(body: Statements, context: Context) -> Statements:
    return _block(body, Dependences(body), frozenset())


def _block(statements: Statements, dependences: Dependences, unused: frozenset[Reg]) -> Statements:
    """Nothing has touched the `unused` buffers since they were allocated."""
    done: list[Statement | None] = []
    cleared: dict[Reg, tuple[int, Affine]] = {}  # where in `done`, and how many elements
    for statement in statements:
        inherited = unused if isinstance(statement, If) else frozenset()
        statement = with_nested(
            statement, partial(_block, dependences=dependences, unused=inherited)
        )
        inside = walk((statement,)) if unused or cleared else ()
        used = [r for s in inside if not isinstance(s, Product) for r in s.reads if r.pointer]
        for buffer in [reg for reg in cleared if reg in used]:
            position, size = cleared.pop(buffer)
            new = _filling(statement, buffer, size, ()) if used.count(buffer) == 1 else ()
            if new and _obstacles(new, dependences) == _obstacles((statement,), dependences):
                done[position], (statement,) = None, new
        if isinstance(statement, Alloc):
            unused |= {statement.buffer}
        elif (clear := cleared_by(statement)) and clear[0] in unused:
            cleared[clear[0]] = len(done), clear[1]
        unused -= set(used)
        done.append(statement)
    return tuple(statement for statement in done if statement)


def cleared_by(statement: Statement) -> tuple[Reg, Affine] | None:
    """The buffer that a loop fills with zeros, and how many."""
    match statement:
        case For(k, start, Affine() as size, (Store(buffer, index, value, False),)):
            if (start, index, value) == (ZERO, Affine.of(k), zero_of(FLOAT)):
                return buffer, size
    return None


def _filling(statement: Statement, buffer: Reg, size: Affine, nest: tuple[For, ...]) -> Statements:
    """What takes the statement's place, if it holds a sum that reaches all of the buffer."""
    match statement:
        case Store(accumulate=True) if statement.buffer is buffer:
            if fills(statement.index, nest, size):
                code = Code()
                total = code.compute(Prim.PLUS, zero_of(FLOAT), statement.value)
                return *code, replace(statement, value=total, accumulate=False)
        case Product(loops, target=Store(accumulate=True) as target) if target.buffer is buffer:
            along = [loop for loop in loops if target.index.mentions((loop.index,))]
            if not nest and len(along) == 1 and fills(target.index, along, size):
                return (replace(statement, target=replace(target, accumulate=False)),)
        case For(body=body):
            for k, inner in enumerate(body):
                if filling := _filling(inner, buffer, size, (*nest, statement)):
                    return (replace(statement, body=(*body[:k], *filling, *body[k + 1 :])),)
    return ()


def _obstacles(statements: Statements, dependences: Dependences) -> int:
    """Sums may be made in any order. Stores may not, unless they are seen to be apart."""
    loops = (each for each in walk(statements) if isinstance(each, For))
    return sum(dependences.of(loop).obstacle is not None for loop in loops)
