"""Tail recursion that counts up or down to a bound is a loop whose count is known beforehand.

    f i x = if i < n then f (i + 1) (g i x) else r x   =>   r (loop (n - i) (λk x. g (i + k) x))

It then gets all that a fold gets: a tape of one piece, hoisted checks, lanes and checkpoints.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ksc.lang.ir import (
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Carry,
    Const,
    Function,
    If,
    Var,
    integer,
    walk,
)
from ksc.lang.prims import Prim
from ksc.lang.types import INTEGER, UNIT
from ksc.opt.builder import Atoms
from ksc.opt.dead import prune
from ksc.opt.facts import Facts
from ksc.opt.passes.recursion.tails import exits, tail, tail_call, with_exits
from ksc.opt.simplify import Env, Simplifier

_NEGATED = {
    Prim.LT: Prim.GTE,
    Prim.GTE: Prim.LT,
    Prim.GT: Prim.LTE,
    Prim.LTE: Prim.GT,
    Prim.EQ: Prim.NE,
    Prim.NE: Prim.EQ,
}
_MIRRORED = {
    Prim.LT: Prim.GT,
    Prim.GT: Prim.LT,
    Prim.LTE: Prim.GTE,
    Prim.GTE: Prim.LTE,
    Prim.EQ: Prim.EQ,
    Prim.NE: Prim.NE,
}
_ENDLESS = integer(2**63 - 1)


@dataclass(frozen=True, slots=True)
class _Counter:
    """The recursion goes on while `param * step` stands in the `relation` to `bound * step`."""

    param: Var
    step: int
    relation: Prim  # LT, LTE or NE
    bound: Block


def as_counted_loop(function: Function, body: Body, facts: Facts) -> Body | None:
    last = tail(body.block)
    if last is None or not isinstance(test := last.op, If):
        return None
    goes_on = any(tail_call(block, function) for block in exits(test.then))
    again, done = (test.then, test.otherwise) if goes_on else (test.otherwise, test.then)
    calls = [call for block in exits(again) if (call := tail_call(block, function))]
    if len(calls) < len(exits(again)) or any(tail_call(block, function) for block in exits(done)):
        return None
    passed = {
        param: args
        for param, *args in zip(body.params, *(call.args for call in calls), strict=True)
        if param.type != UNIT and set(args) != {param}
    }
    before = body.block.bindings[:-1]
    counter = _counter(body.block, before, test.condition, passed, facts, goes_on=goes_on)
    carried = tuple(param for param in passed if counter and param is not counter.param)
    if not (counter and carried):
        return None

    def passing_on(block: Block) -> Block:
        call = tail_call(block, function)
        assert call
        return Block(block.bindings[:-1], tuple(call.args[body.params.index(p)] for p in carried))

    step = with_exits(again, carried, passing_on)
    b = Simplifier(facts, body.params)
    b.span = function.span
    slots = [Carry(Var(param.name, param.type), param) for param in carried]

    def run(block: Block, steps: Atom, state: Sequence[Atom]) -> Atoms:
        env: Env = dict(zip(carried, state, strict=True))
        env[counter.param] = b.prim("add" if counter.step > 0 else "sub", counter.param, steps)
        return b.copy(Block(before + block.bindings, block.results), env)

    distance, count = _trips(b, counter)
    state = b.loop(count, slots, lambda k: run(step, k, [slot.param for slot in slots]))
    return b.body(body.params, run(done, distance if counter.relation is Prim.NE else count, state))


def _counter(
    block: Block,
    before: tuple[Binding, ...],
    condition: Atom,
    passed: dict[Var, list[Atom]],
    facts: Facts,
    *,
    goes_on: bool,
) -> _Counter | None:
    """`passed` has, for each parameter that changes, what each tail call passes for it."""
    made: dict[Atom, object] = {out: each.op for each in walk(block) for out in each.outs}

    def step_of(param: Var, arg: Atom) -> int:
        match made.get(arg):
            case Call(Prim.ADD, (x, Const(int(c))) | (Const(int(c)), x)) if x is param:
                return c
            case Call(Prim.SUB, (x, Const(int(c)))) if x is param:
                return -c
        return 0

    match made.get(condition):
        case Call(Prim() as test, (left, right)) if test in _NEGATED and left.type is INTEGER:
            test = test if goes_on else _NEGATED[test]
        case _:
            return None
    for param, limit, relation in ((left, right, test), (right, left, _MIRRORED[test])):
        if isinstance(param, Var) and param in passed:
            step, *others = {step_of(param, arg) for arg in passed[param]}
            relation = relation if step > 0 else _MIRRORED[relation]
            bound = prune(Block(before, (limit,)), facts, keep_effects=False)
            is_fixed = passed.keys().isdisjoint(bound.free)
            is_silent = not any(map(facts.prints, before))
            if abs(step) == 1 and not others and relation in (Prim.LT, Prim.LTE, Prim.NE):
                return _Counter(param, step, relation, bound) if is_fixed and is_silent else None
    return None


def _trips(b: Simplifier, counter: _Counter) -> tuple[Atom, Atom]:
    """How far the bound is, and how many steps are taken. One that has been passed is never met."""
    (bound,) = b.copy(counter.bound, {})
    high, low = (bound, counter.param) if counter.step > 0 else (counter.param, bound)
    distance = b.prim("sub", high, low)
    steps = b.prim("add", distance, integer(int(counter.relation is Prim.LTE)))
    if counter.relation is Prim.NE:  # the counter may wrap round on its way
        return distance, b.prim("$select", b.prim("gte", distance, integer(0)), steps, _ENDLESS)
    return distance, b.prim("$select", b.prim("gte", high, low), steps, integer(0))
