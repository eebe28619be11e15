"""Put the base cases of a recursive function in place of its calls of itself.

    f x = if p x then r x else ... f y ...
      =>  f x = if p x then r x else ... (if p y then r y else f y) ...

Most calls in a tree of them are its leaves, and cost far more than what they compute.
"""

from __future__ import annotations

from ksc.lang.ir import Binding, Block, Body, Call, Function, Loop, Var, helper, walk
from ksc.opt.dead import prune
from ksc.opt.facts import Facts
from ksc.opt.passes.inline import callees
from ksc.opt.passes.recursion.tails import exits, with_exits
from ksc.opt.simplify import simplify

_LARGEST = 24  # bindings in the base cases, with the tests that lead to them


def inline_base_cases(function: Function, body: Body, facts: Facts) -> Body:
    is_recursive = function in callees(body.block)
    if not is_recursive or not any(map(_is_simple, exits(body.block))):
        return body
    deeper = helper("deeper", function.arg_leaves, function.result_leaves)  # stands for `f y`

    def or_call(way_out: Block) -> Block:
        outs = tuple(Var("t", leaf) for leaf in function.result_leaves)
        call = Block((Binding(outs, Call(deeper, body.params), None),), outs)
        return way_out if _is_simple(way_out) else call

    like = tuple(Var("t", leaf) for leaf in function.result_leaves)
    short = prune(with_exits(body.block, like, or_call), facts)
    if short.size > _LARGEST or not _is_simple(short, deeper) or facts.traits(function).prints:
        return body
    expansions: dict[Function, Body | Function]
    expansions = {function: Body(body.params, short), deeper: function}
    return simplify(body, facts, lambda callee: expansions.get(callee, callee))


def _is_simple(block: Block, *may_call: Function) -> bool:
    has_loop = any(isinstance(binding.op, Loop) for binding in walk(block))
    return not has_loop and all(callee in may_call for callee in callees(block))
