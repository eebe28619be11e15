"""Dead store elimination, for the zero that the reverse of a write leaves in its cotangent.

    for i: d = b[i]; b[i] = 0; ...      =>      for i: d = b[i]; ...        if that ends b's life

The nest then only reads the buffer, which may make it a product.
"""

from __future__ import annotations

from ksc.lang.types import FLOAT
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences
from ksc.loops.edit import bottom_up, each_block
from ksc.loops.ir import Alloc, For, Lifetime, Load, Statement, Statements, Store, walk, zero_of


def drop_dead_stores(body: Statements, context: Context) -> Statements:
    dependences = Dependences(body)
    zeros = (x for x in walk(body) if isinstance(x, Store) and x.value == zero_of(FLOAT))
    cleared = {store.buffer for store in zeros}

    def is_dead(store: Statement, nest: Statement) -> bool:
        """No later iteration can read what it stores, if they are all independent."""
        loops = (each for each in walk((nest,)) if isinstance(each, For) and store in each.inside)
        return isinstance(store, Store) and not any(dependences.of(x).obstacle for x in loops)

    def change(block: Statements) -> Statements:
        dead = set()
        for alloc in block:
            if (
                isinstance(alloc, Alloc)
                and alloc.lifetime is Lifetime.BLOCK
                and alloc.buffer in cleared
            ):
                uses = [(x, top) for top in block for x in walk((top,)) if alloc.buffer in x.reads]
                escapes = not all(isinstance(use, Load | Store) for use, _ in uses)
                if not escapes and is_dead(*uses[-1]):
                    dead.add(uses[-1][0])
        return bottom_up(block, lambda each: () if each in dead else (each,)) if dead else block

    return each_block(body, change)
