"""The ways out of a function: its tail calls of itself, and its returns."""

from __future__ import annotations

from collections.abc import Callable

from ksc.lang.ir import Atom, Binding, Block, Call, Function, If, Var
from ksc.lang.types import UNIT


def tail(block: Block) -> Binding | None:
    """The last binding, if its outputs are the block's results."""
    if not block.bindings or len(block.bindings[-1].outs) != len(block.results):
        return None
    last = block.bindings[-1]
    pairs: list[tuple[Atom, Atom]] = list(zip(last.outs, block.results, strict=True))
    return last if all(a is b or a.type == b.type == UNIT for a, b in pairs) else None


def exits(block: Block) -> list[Block]:
    match tail(block):
        case Binding(_, If(_, then, otherwise)):
            return exits(then) + exits(otherwise)
    return [block]


def tail_call(block: Block, function: Function) -> Call | None:
    match tail(block):
        case Binding(_, Call() as call) if call.function is function:
            return call
    return None


def with_exits(block: Block, like: tuple[Var, ...], change: Callable[[Block], Block]) -> Block:
    """Change every exit to one whose results are typed and named `like` some variables."""
    match tail(block):
        case Binding(_, If(condition, then, otherwise), span):
            arms = with_exits(then, like, change), with_exits(otherwise, like, change)
            outs = tuple(Var(var.name, var.type) for var in like)
            return Block((*block.bindings[:-1], Binding(outs, If(condition, *arms), span)), outs)
    return change(block)
