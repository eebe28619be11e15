"""Which calls to inline.

A function is inlined where that adds at most a fixed amount of code to the program, so compile
time stays linear even when every function calls the one before it twice. Bodies are inlined as
they were written, from the root down, and so each is simplified once per copy and no more.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

from ksc.lang.ir import Block, Body, Call, Function, Origin, walk

_GROWTH = 500  # bindings that all the copies of one function may add
_TINY = 16
_CHAIN = 100  # the longest chain of calls that is inlined into one body


def callees(block: Block) -> list[Function]:
    """The defined functions that a block calls, once for each call."""
    ops = (binding.op for binding in walk(block))
    return [op.function for op in ops if isinstance(op, Call) and op.function.define]


def calls_reached(root: Body, body_of: Callable[[Function], Body | None]) -> Iterator[Call]:
    """The calls of edefs, and of the functions to which `body_of` gives no body to search."""
    pending = [root]
    searched: set[Function] = set()
    while pending:
        for binding in walk(pending.pop().block):
            if isinstance(call := binding.op, Call) and call.function not in searched:
                if call.function.define and (body := body_of(call.function)):
                    searched.add(call.function)
                    pending.append(body)
                else:
                    yield call


def choose_inlined(
    root: Body, owner: Function | None, body_of: Callable[[Function], Body | None]
) -> set[Function]:
    """`body_of` gives None for a function that must stay a call."""
    order, calls, recursive = _call_graph(root, owner, body_of)
    sites = Counter(callees(root.block))
    for function in order:
        sites.update(calls[function])
    forced = {
        callee
        for function in order
        if function.directive and function.directive.kind == "inline"
        for callee in calls[function]
    }
    size: dict[Function, int] = {}
    chain: dict[Function, int] = {}
    for function in order:
        body = body_of(function)
        assert body is not None
        inlined = [callee for callee in calls[function] if callee in size]
        total = body.block.size + sum(size[callee] for callee in inlined)
        length = 1 + max((chain[callee] for callee in inlined), default=0)
        # The prelude has no places of its own: its errors are reported at the user's call.
        is_part = function.origin is Origin.PRELUDE or function.directive or function.residual
        required = is_part or function in forced
        worthwhile = total <= _TINY or total * (sites[function] - 1) <= _GROWTH
        if function not in recursive and (required or (worthwhile and length <= _CHAIN)):
            size[function], chain[function] = total, length
    return set(size)


def _call_graph(
    root: Body, owner: Function | None, body_of: Callable[[Function], Body | None]
) -> tuple[list[Function], dict[Function, list[Function]], set[Function]]:
    """The reachable functions, callees first; their calls; and one function from each cycle."""
    order: list[Function] = []
    calls: dict[Function, list[Function]] = {}
    recursive: set[Function] = set()
    path: dict[Function | None, list[Function]] = {owner: callees(root.block)}
    while path:
        caller = next(reversed(path))
        if not path[caller]:
            del path[caller]
            if caller and path:
                order.append(caller)
        elif (callee := path[caller].pop()) in path:
            recursive.add(callee)
        elif callee not in calls and (body := body_of(callee)):
            calls[callee] = callees(body.block)
            path[callee] = list(calls[callee])
    return order, calls, recursive
