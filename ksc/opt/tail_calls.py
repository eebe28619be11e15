"""Tail recursion as a loop.

f x = if p x then r x else f (g x)
  =>  f x0 = the last y of: loop, carrying x and y:
                 if p x then (stop, x, r x) else (go on, g x, _)
"""

from __future__ import annotations

from ksc.lang.ir import (
    FALSE,
    TRUE,
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Carry,
    Function,
    If,
    Loop,
    More,
    Var,
)
from ksc.lang.types import BOOL, INTEGER, UNIT
from ksc.opt.builder import Builder
from ksc.opt.facts import Facts


def loop_tail_calls(function: Function, body: Body, facts: Facts) -> Body:
    exits = _exits(body.block)
    returns = [block.results for block in exits if not _is_tail_call(block, function)]
    if len(returns) == len(exits):
        return body

    params = tuple(Var(param.name, param.type) for param in body.params)
    b = Builder(facts, params)
    b.span = function.span
    # A result that is always one of the parameters, as an accumulator is, needs no slot.
    sources: list[int] = []
    carried = list(body.params)
    extra: list[int] = []
    for position, leaf in enumerate(function.result_leaves):
        given = {results[position] for results in returns}
        if len(given) == 1 and (only := given.pop()) in body.params:
            sources.append(body.params.index(only))
        else:
            sources.append(len(carried))
            carried.append(Var("result", leaf))
            extra.append(position)
    blanks = tuple(b.placeholder(function.result_leaves[position]) for position in extra)

    def fresh_outs() -> tuple[Var, ...]:
        return Var("more", BOOL), *(Var(var.name, var.type) for var in carried)

    def step(block: Block) -> Block:
        match last := _tail(block):
            case Binding(_, Call(_, args)) if _is_tail_call(block, function):
                return Block(block.bindings[:-1], (TRUE, *args, *blanks))
            case Binding(_, If(condition, then, otherwise), span):
                last = Binding(fresh_outs(), If(condition, step(then), step(otherwise)), span)
                return Block((*block.bindings[:-1], last), last.outs)
        return Block(block.bindings, (FALSE, *body.params, *(block.results[k] for k in extra)))

    slots = (More(), *map(Carry, carried, (*params, *blanks)))
    _, *outs = b.bind_loop(Loop(None, Var("step", INTEGER), slots, step(body.block)))
    return Body(params, b.scopes[0].block([outs[source] for source in sources]))


def _tail(block: Block) -> Binding | None:
    """The last binding, if its outputs are the block's results."""
    if not block.bindings or len(block.bindings[-1].outs) != len(block.results):
        return None
    last = block.bindings[-1]
    pairs: list[tuple[Atom, Atom]] = list(zip(last.outs, block.results, strict=True))
    return last if all(a is b or a.type == b.type == UNIT for a, b in pairs) else None


def _exits(block: Block) -> list[Block]:
    match _tail(block):
        case Binding(_, If(_, then, otherwise)):
            return _exits(then) + _exits(otherwise)
    return [block]


def _is_tail_call(block: Block, function: Function) -> bool:
    last = _tail(block)
    return last is not None and isinstance(last.op, Call) and last.op.function is function
