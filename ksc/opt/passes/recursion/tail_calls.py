"""Tail recursion as a loop.

f x = if p x then r x else f (g x)
  =>  f x0 = the last y of: loop, carrying x and y:
                 if p x then (stop, x, r x) else (go on, g x, _)
"""

from __future__ import annotations

from ksc.lang.ir import (
    FALSE,
    TRUE,
    Block,
    Body,
    Carry,
    Function,
    Loop,
    More,
    Slot,
    Var,
)
from ksc.lang.types import BOOL, INTEGER
from ksc.opt.builder import Builder
from ksc.opt.facts import Facts
from ksc.opt.passes.recursion.counting import as_counted_loop
from ksc.opt.passes.recursion.tails import exits, tail_call, with_exits


def loop_tail_calls(function: Function, body: Body, facts: Facts) -> Body:
    ways_out = exits(body.block)
    returns = [block.results for block in ways_out if not tail_call(block, function)]
    if len(returns) == len(ways_out):
        return body
    if counted := as_counted_loop(function, body, facts):
        return counted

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

    def step(block: Block) -> Block:
        if call := tail_call(block, function):
            return Block(block.bindings[:-1], (TRUE, *call.args, *blanks))
        return Block(block.bindings, (FALSE, *body.params, *(block.results[k] for k in extra)))

    steps = with_exits(body.block, (Var("more", BOOL), *carried), step)
    slots: tuple[Slot, ...] = (More(), *map(Carry, carried, (*params, *blanks)))
    _, *outs = b.bind_loop(Loop(None, Var("step", INTEGER), slots, steps))
    return Body(params, b.scopes[0].block([outs[source] for source in sources]))
