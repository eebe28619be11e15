"""Hoist costly invariant work out of loops. (The builder hoists whatever cannot fail.)

    loop n (λi. let y = costly x in ...)   =>   let y = if n > 0 then costly x else _ in loop n ...

The guard keeps a loop that never runs from failing, and from costing anything.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from ksc.lang.ir import ZERO, Atom, Binding, Block, Body, Loop, integer, loop_params, reads, walk
from ksc.lang.types import is_flat, scalar_of
from ksc.opt.builder import Atoms
from ksc.opt.facts import COSTLY, Facts
from ksc.opt.rules.shapes import known_extents
from ksc.opt.simplify import Env, Simplifier


def hoist(body: Body, facts: Facts) -> Body:
    loops = [binding.op for binding in walk(body.block) if isinstance(binding.op, Loop)]
    plans = {loop: plan for loop in loops if (plan := _invariants(loop, facts))}
    if not plans:
        return body
    b = _Hoister(facts, body, plans)
    return b.body(body.params, b.copy(body.block, {}))


def _invariants(loop: Loop, facts: Facts) -> list[Binding]:
    """The costly bindings that are the same in every iteration, with those that they need."""
    varying = set(loop_params(loop))
    invariant = []
    for binding in loop.body.bindings:
        if varying.isdisjoint(reads(binding.op)):
            invariant.append(binding)
        else:
            varying.update(binding.outs)
    if all(facts.cost(binding) < COSTLY for binding in invariant):
        return []
    # What follows output stays after it, since it might fail.
    silent = set(takewhile(lambda binding: not facts.prints(binding), loop.body.bindings))
    invariant = [binding for binding in invariant if binding in silent]
    needed: set[Atom] = set()
    chosen = []
    for binding in reversed(invariant):
        if (
            facts.cost(binding) >= COSTLY
            or facts.checks(binding)
            or needed.intersection(binding.outs)
        ):
            chosen.append(binding)
            needed.update(reads(binding.op))
    return chosen[::-1]


class _Hoister(Simplifier):
    def __init__(self, facts: Facts, body: Body, plans: dict[Loop, list[Binding]]) -> None:
        super().__init__(facts, body.params)
        self._plans = plans

    def copy_loop(self, old: Loop, env: Env, hints: list[str]) -> Atoms:
        if not (moved := self._plans.get(old)):
            return super().copy_loop(old, env, hints)
        outs = tuple(out for binding in moved for out in binding.outs)
        made: list[Atom] = []

        def compute() -> Atoms:
            made.extend(self.copy(Block(tuple(moved), outs), env))
            return tuple(made)

        if old.count is None:
            compute()
        else:
            (count,) = self.copy(Block((), (old.count,)), env)
            runs = self.prim("gt", count, integer(0))
            values = self.branch(runs, compute, lambda: [*map(self._unread, made or outs)])
            env.update(zip(outs, values, strict=True))
        gone = set(moved)
        rest = tuple(binding for binding in old.body.bindings if binding not in gone)
        return super().copy_loop(replace(old, body=Block(rest, old.body.results)), env, hints)

    def _unread(self, value: Atom) -> Atom:
        """Something for the arm that is never read, of the same size if that can be known."""
        if value in self.home:
            if self.in_scope(value):
                return value
            if is_flat(value.type) and (extents := known_extents(self, value)):
                return self.prim("$zeros", ZERO[scalar_of(value.type)], *extents)
        return self.placeholder(value.type)
