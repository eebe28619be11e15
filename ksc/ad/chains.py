"""Turn a long else-if chain into a search, whose branches nest to a logarithmic depth.

    if c0 then a0 else (p1; if c1 then a1 else (p2; if c2 then a2 else a3))

    =>  c1 = if not c0 then p1;  c2 = if not (c0 or c1) then p2;  k = the first that holds
        if k < 2 then (if k < 1 then a0 else a1) else (if k < 3 then a2 else a3)

What an arm saves for its reverse leaves through every branch around it, and its code is planned
again at each. So reversing the chain as it stands would take quadratic time, or worse.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ksc.lang.ir import TRUE, Atom, Binding, Block, Body, If, Var, integer, walk
from ksc.opt.builder import Atoms
from ksc.opt.facts import Facts
from ksc.opt.simplify import Env, Simplifier
from ksc.opt.updates.versions import overwritten_by

LONGEST_CHAIN = 12  # of tests; a shorter one runs faster as it is


@dataclass(frozen=True, slots=True)
class _Link:
    """If no earlier arm was taken, `before` runs, and the `arm` is taken if the test is `on`."""

    before: tuple[Binding, ...]
    test: Atom
    on: bool
    arm: Block


def balance_chains(body: Body, facts: Facts) -> Body:
    branches = (each.op for each in walk(body.block) if isinstance(each.op, If))
    if all(len(_chain(branch, facts)[0]) <= LONGEST_CHAIN for branch in branches):
        return body
    b = _Balancer(facts, body.params)
    return b.body(body.params, b.copy(body.block, {}))


def _chain(branch: If, facts: Facts) -> tuple[list[_Link], Block]:
    """The links and the last arm. Every arm gives the results of the whole."""
    links: list[_Link] = []
    before: tuple[Binding, ...] = ()
    then, otherwise = branch.then, branch.otherwise
    while True:
        on = then.size <= otherwise.size
        arm, rest = (then, otherwise) if on else (otherwise, then)
        links.append(_Link(before, branch.condition, on, arm))
        if not (rest.bindings and isinstance(inner := rest.bindings[-1].op, If)):
            return links, rest
        before, outs = rest.bindings[:-1], rest.bindings[-1].outs
        if any(overwritten_by(each, facts) for each in before):  # earlier arms need the old array
            return links, rest
        then, otherwise = (_giving(b, outs, rest.results) for b in (inner.then, inner.otherwise))
        branch = If(inner.condition, then, otherwise)


def _giving(arm: Block, outs: Sequence[Var], results: Sequence[Atom]) -> Block:
    """An arm of the branch that binds `outs`, with the results that follow that branch."""
    if tuple(outs) == results:
        return arm
    own = dict[Atom, Atom](zip(outs, arm.results, strict=True))
    return Block(arm.bindings, tuple([own.get(result, result) for result in results]))


class _Balancer(Simplifier):
    def _copy_binding(self, binding: Binding, env: Env) -> Atoms:
        if isinstance(binding.op, If):
            links, last = _chain(binding.op, self.facts)
            if len(links) > LONGEST_CHAIN:
                return self._search(links, last, env, [out.name for out in binding.outs])
        return super()._copy_binding(binding, env)

    def _search(self, links: list[_Link], last: Block, env: Env, hints: list[str]) -> Atoms:
        arms, chosen = [*(link.arm for link in links), last], self._chosen(links, env)

        def among(start: int, stop: int) -> Atoms:
            if stop - start == 1:
                return self.copy(arms[start], env)
            middle = (start + stop) // 2
            is_early = self.prim("lt", chosen, integer(middle))
            return self.branch(
                is_early, lambda: among(start, middle), lambda: among(middle, stop), hints
            )

        return among(0, len(arms))

    def _chosen(self, links: list[_Link], env: Env) -> Atom:
        """The number of the arm that is taken."""
        reached: Atom = TRUE
        taken = []
        for link in links:
            if link.before:
                self._copy_if(reached, link.before, env)
            (test,) = self.mapped([link.test], env)
            taken.append(test if link.on else self.prim("not", test))
            reached = self.prim("and", reached, self.prim("not", test) if link.on else test)
        chosen: Atom = integer(len(links))
        for number, test in reversed(list(enumerate(taken))):
            chosen = self.prim("$select", test, integer(number), chosen)
        return chosen

    def _copy_if(self, condition: Atom, bindings: tuple[Binding, ...], env: Env) -> None:
        outs = tuple(out for binding in bindings for out in binding.outs)
        found = self.branch(
            condition,
            lambda: self.copy(Block(bindings, outs), env),
            lambda: [self.placeholder(out.type) for out in outs],
            [out.name for out in outs],
        )
        env.update(zip(outs, found, strict=True))
