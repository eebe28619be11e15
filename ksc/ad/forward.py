"""Forward mode: compute each active variable's tangent beside it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ksc.ad.activity import Activity, activity
from ksc.ad.callees import Callees
from ksc.ad.rules import Mask, derivative_of, materialised, symbolic
from ksc.lang.ir import Atom, Binding, Block, Body, Call, Carry, If, Loop, Slot, Sum, Var
from ksc.lang.names import Derivation
from ksc.lang.prims import Prim
from ksc.lang.types import has_derivative

_PRODUCTS = (Prim.MUL, Prim.SCALE, Prim.CONTRACT)  # see Note [Zero wins]


def forward_mode(body: Body, wrt: Mask, callees: Callees, *, unbounded: bool) -> Body:
    """(x..., dx... for the chosen x) -> (y..., dy... for each y that has a derivative)"""
    chosen = [param for param, wanted in zip(body.params, wrt, strict=True) if wanted]
    directions = [derivative_of(param) for param in chosen]
    params, results = (*body.params, *directions), body.block.results
    found = activity(
        body.block, chosen, results, Derivation.FWD, callees.rules, unbounded_seeds=unbounded
    )
    sweep = _Sweep(callees, found, params)
    sweep.tangents.update(zip(chosen, directions, strict=True))
    sweep.block(body.block)
    tangents = [sweep.tangent(result) for result in results if has_derivative(result.type)]
    return sweep.b.body(params, [*results, *tangents])


class _Sweep:
    """The primal program keeps its variables; tangents are added to it."""

    def __init__(self, callees: Callees, found: Activity, params: Sequence[Var]) -> None:
        self.callees, self.active, self.unbounded = callees, found.active, found.unbounded
        self.b = callees.rules.builder(params)
        self.tangents: dict[Atom, Atom | None] = {}

    def tangent(self, primal: Atom) -> Atom:
        return materialised(self.b, self.tangents.get(primal), primal)

    def block(self, block: Block) -> None:
        for binding in block.bindings:
            self.b.span = binding.span or self.b.span
            wanted = [k for k, out in enumerate(binding.outs) if out in self.active]
            match binding.op if wanted else None:
                case Call() as call:
                    self._call(binding, call)
                case If() as branch:
                    self._branch(binding, branch, wanted)
                case Loop() as loop:
                    self._loop(binding, loop, wanted)
                case None:
                    self.b.keep(binding)

    def _extend(self, binding: Binding, op: Call | If | Loop, positions: Sequence[int]) -> None:
        """Keep a binding, with `op` giving the tangents of some outputs after them."""
        primals = [binding.outs[position] for position in positions]
        tangents = [derivative_of(primal) for primal in primals]
        self.b.keep(Binding((*binding.outs, *tangents), op, binding.span))
        self.tangents.update(zip(primals, tangents, strict=True))

    def _call(self, binding: Binding, call: Call) -> None:
        """y = f x   =>   y = f x;  dy = [fwd f] x dx"""
        b, function = self.b, call.function
        moving = tuple(self.tangents.get(arg) is not None for arg in call.args)
        unbounded = not self.unbounded.isdisjoint(call.args)
        if not any(moving):
            b.keep(binding)
        elif rule := self.callees.rule(Derivation.FWD, function, binding.span):
            b.keep(binding)
            args = [*call.args, *map(self.tangent, call.args)]
            unbounded = unbounded or call.prim not in _PRODUCTS
            tangents = self.callees.rules.apply(b, rule, args, unbounded=unbounded)
            for out, derivative in zip(binding.outs, tangents, strict=True):
                self.tangents[out] = symbolic(b, derivative) if out in self.active else None
        else:
            directions = [self.tangent(arg) for arg in call.args if self.tangents.get(arg)]
            dual = self.callees.dual(function, moving, unbounded=unbounded)
            outs = [k for k, out in enumerate(binding.outs) if has_derivative(out.type)]
            self._extend(binding, Call(dual, (*call.args, *directions)), outs)

    def _inner(self, block: Block, wanted: Sequence[int]) -> list[Atom]:
        self.block(block)
        return [*block.results, *(self.tangent(block.results[k]) for k in wanted)]

    def _branch(self, binding: Binding, branch: If, wanted: Sequence[int]) -> None:
        """y = if c then a else b   =>   y, dy = if c then (a, da) else (b, db)"""
        arms = []
        for arm, taken in ((branch.then, True), (branch.otherwise, False)):
            with self.b.branch_scope(branch.condition, taken=taken) as scope:
                arms.append(scope.block(self._inner(arm, wanted)))
        self._extend(binding, If(branch.condition, *arms), wanted)

    def _loop(self, binding: Binding, loop: Loop, wanted: Sequence[int]) -> None:
        """A tangent is carried, summed or stacked as its primal is."""
        slots = (*loop.slots, *(self._tangent_slot(loop.slots[k]) for k in wanted))
        with self.b.loop_scope(loop.count, loop.index, slots) as scope:
            body = scope.block(self._inner(loop.body, wanted))
        self._extend(binding, replace(loop, slots=slots, body=body), wanted)

    def _tangent_slot(self, slot: Slot) -> Slot:
        match slot:
            case Carry(param, init):
                carried = self.tangents[param] = derivative_of(param)
                return Carry(carried, self.tangent(init))
            case Sum(init) if init:
                return Sum(self.tangent(init))
        return slot
