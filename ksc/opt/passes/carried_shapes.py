"""Find the carried arrays that stay rectangular, and those that keep their extents.

The proof is by induction. Suppose that a loop's state is shaped like its initial value, and build
the body. If the next state comes out the same, the supposition holds; if not, try a weaker one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ksc.lang.ir import Atom, Body, Carry, Loop, Slot, Var, walk
from ksc.lang.types import INTEGER, Tensor, conforms, rank_of
from ksc.opt.builder import Atoms
from ksc.opt.facts import Facts
from ksc.opt.rules.shapes import InScope
from ksc.opt.simplify import Env, Simplifier

_NESTED_TRIALS = 3  # each level multiplies the work


def infer_carried_shapes(body: Body, facts: Facts) -> Body:
    loops = (binding.op for binding in walk(body.block) if isinstance(binding.op, Loop))
    if not any(_may_improve(slot) for loop in loops for slot in loop.slots):
        return body
    b = _Prover(facts, body.params)
    results = b.copy(body.block, {})
    return b.body(body.params, results) if b.improved else body


def _may_improve(slot: Slot) -> bool:
    if not (isinstance(slot, Carry) and isinstance(slot.param.type, Tensor)):
        return False
    return not slot.keeps_shape or slot.param.type != slot.init.type


class _Prover(Simplifier):
    def __init__(self, facts: Facts, params: Sequence[Var]) -> None:
        super().__init__(facts, params)
        self.improved = False
        self._trials = 0
        self._proved: dict[Var, Carry] = {}

    def copy_loop(self, old: Loop, env: Env, hints: list[str]) -> Atoms:
        actual = [self.copy_slot(slot, env) for slot in old.slots]
        supposed: dict[int, Carry] = {
            position: Carry(Var(slot.param.name, slot.init.type), slot.init, keeps_shape=True)
            for position, slot in enumerate(actual)
            if isinstance(slot, Carry) and _may_improve(slot) and self._trials < _NESTED_TRIALS
        }
        while supposed and (weaker := self._tried(old, env, actual, supposed)) != supposed:
            supposed = weaker
        self.improved = self.improved or (bool(supposed) and not self._trials)
        self._proved = {_param(old.slots[k]): carry for k, carry in supposed.items()}
        return super().copy_loop(old, env, hints)

    def copy_slot(self, slot: Slot, env: Env) -> Slot:
        if isinstance(slot, Carry) and (proved := self._proved.pop(slot.param, None)):
            env[slot.param] = fresh = Var(proved.param.name, proved.param.type)
            return replace(proved, param=fresh)
        return super().copy_slot(slot, env)

    def _tried(
        self, old: Loop, env: Env, actual: list[Slot], supposed: dict[int, Carry]
    ) -> dict[int, Carry]:
        """The suppositions that a trial leaves standing, some of them weakened."""
        slots = [supposed.get(position, slot) for position, slot in enumerate(actual)]
        for before, slot in zip(old.slots, slots, strict=True):
            if isinstance(slot, Carry):
                env[_param(before)] = slot.param
        count = old.count and self.prim("$extent", *self.mapped([old.count], env))
        index = env[old.index] = Var("i", INTEGER)
        self._trials += 1
        with self.loop_scope(count, index, slots):
            results = self.copy(old.body, env)
        self._trials -= 1

        standing = {}
        for position, carry in supposed.items():
            result, known = results[position], actual[position]
            assert isinstance(known, Carry)
            if not conforms(result.type, carry.param.type):
                carry = Carry(known.param, carry.init, carry.keeps_shape)
            elif result is not carry.param and not self._keeps_shape(carry, result):
                carry = replace(carry, keeps_shape=False)
            if carry.param.type != known.param.type or carry.keeps_shape > known.keeps_shape:
                standing[position] = carry
        return standing

    def _keeps_shape(self, carry: Carry, result: Atom) -> bool:
        shapes = InScope(self)
        return all(
            shapes.extent(result, axis) == self.size(carry.init, axis)
            for axis in range(rank_of(carry.param.type))
        )


def _param(slot: Slot) -> Var:
    assert isinstance(slot, Carry)
    return slot.param
