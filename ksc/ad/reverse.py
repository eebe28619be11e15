"""Reverse mode: walk a body in single use form backwards, sending cotangents to their sources.

Each variable has one use, and so one cotangent. One that is missing from the map is the symbolic
zero. Only the rule of `dup` adds cotangents, and only that of `elim` starts one afresh.

The forward pass is the same code with its copies erased, and the reverse pass reads its variables
freely. Where the two cannot share a scope (in a branch, a loop or a call), `tape` picks the values
to hand over, and the forward binding gets them as extra outputs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from ksc.ad.activity import Activity, activity
from ksc.ad.callees import Callees
from ksc.ad.rules import Mask, derivative_of, materialised, symbolic, without_units
from ksc.ad.suf import Erasure, own_sharing, sharing
from ksc.ad.tape import Tape, describe_tape, plan_tape
from ksc.lang.ir import (
    NOTHING,
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Carry,
    Function,
    If,
    Loop,
    Op,
    Slot,
    Stack,
    Sum,
    Var,
    captures,
    integer,
)
from ksc.lang.names import Derivation
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, INTEGER, Tensor, Type, has_derivative, tangent
from ksc.opt.builder import Atoms, Builder
from ksc.opt.simplify import Env, Simplifier

Cotangents: TypeAlias = Sequence[Atom | None]


@dataclass(frozen=True, slots=True)
class Sweeps:
    """`reverse` gives the chosen parameters' cotangents from `seeds`, the results' cotangents.

    It runs after `forward`, in the same scope. There is a seed for each result with a derivative.
    """

    params: tuple[Var, ...]
    forward: Block
    seeds: tuple[Var, ...]
    reverse: Block


def reverse_mode(
    suf: Body, wrt: Mask, declared: Sequence[Type], callees: Callees, *, unbounded: bool
) -> Sweeps:
    """`declared` are the types of the results before the optimiser narrowed them."""
    chosen = [param for param, wanted in zip(suf.params, wrt, strict=True) if wanted]
    seeds = {k: Var("seed", tangent(t)) for k, t in enumerate(declared) if has_derivative(t)}
    discarded = [arg for call in own_sharing(suf.block, Prim.ELIM) for arg in call.args]
    sinks = [*suf.block.results, *discarded]
    found = activity(
        suf.block, chosen, sinks, Derivation.REV, callees.rules, unbounded_seeds=unbounded
    )
    sweep = _Sweep(callees, found, Erasure(suf.block), (*suf.params, *seeds.values()))
    forward = sweep.block(suf.block, [seeds.get(k) for k in range(len(declared))])
    gradients = [materialised(sweep.b, sweep.cotangents.get(param), param) for param in chosen]
    return Sweeps(suf.params, forward, tuple(seeds.values()), sweep.b.scopes[0].block(gradients))


def run_forward(
    b: Simplifier, sweeps: Sweeps, args: Sequence[Atom]
) -> tuple[Atoms, Callable[[Sequence[Atom]], Atoms]]:
    """Inline the forward pass. The function returned inlines the reverse, as often as wanted."""
    env: Env = dict(zip(sweeps.params, args, strict=True))
    results = b.copy(sweeps.forward, env)

    def pull_back(seeds: Sequence[Atom]) -> Atoms:
        return b.copy(sweeps.reverse, env | dict(zip(sweeps.seeds, seeds, strict=True)))

    return results, pull_back


@dataclass(frozen=True, slots=True)
class _Iteration:
    """One iteration of a loop, reversed.

    The reverse gives the cotangents of the `carried` slots, and then those of the `captured`.
    """

    forward: Block
    tape: Tape
    carried: dict[int, Carry]  # by the position of the forward slot
    captured: list[Var]


class _Sweep:
    """The method for each form builds its reverse, and gives its binding in the forward pass."""

    def __init__(
        self, callees: Callees, found: Activity, erasure: Erasure, params: Sequence[Var]
    ) -> None:
        self.callees, self.rules, self.facts = callees, callees.rules, callees.rules.facts
        self.active, self.unbounded = found.active, found.unbounded
        self.primal, self.value = erasure.bindings, erasure.value
        self.b = self.rules.builder(params)
        self.cotangents: dict[Atom, Atom] = {}

    def _send(self, use: Atom | None, cotangent: Atom | None) -> None:
        if use and cotangent and use in self.active and symbolic(self.b, cotangent):
            self.cotangents[use] = cotangent

    def _zero(self, use: Atom) -> Atom:
        return self.b.zero_tangent(self.value(use))

    def block(self, block: Block, seeds: Cotangents) -> Block:
        """Build the reverse in the builder's scope, and return the forward pass."""
        forward = {step: self.primal[step] for step in block.bindings if step in self.primal}
        for binding in forward.values():
            self.b.adopt(binding)
        for result, seed in zip(block.results, seeds, strict=True):
            self._send(result, seed)
        for step in reversed(block.bindings):
            incoming = [self.cotangents.pop(out, None) for out in step.outs]
            if not (any(incoming) or self._discards_active(step)):
                continue
            self.b.span = step.span or self.b.span
            match step.op:
                case Call(_, (source,)) if step not in forward:
                    self._sharing(source, [each for each in incoming if each])
                case Call() as call:
                    forward[step] = self._call(step, call, incoming)
                case If() as branch:
                    forward[step] = self._branch(step, branch, incoming)
                case Loop() as loop:
                    forward[step] = self._loop(step, loop, incoming)
        return Block(tuple(forward.values()), tuple(map(self.value, block.results)))

    def _discards_active(self, step: Binding) -> bool:
        """`elim` has no cotangent to wait for, and its rule may give one all the same."""
        if not isinstance(call := step.op, Call) or self.active.isdisjoint(call.args):
            return False
        return (call.function.made_from or call.function).prim is Prim.ELIM

    def _taping(self, step: Binding, op: Op, saved: Sequence[Var]) -> Binding:
        """A forward binding with another operation, which gives `saved` too."""
        extended = Binding((*step.outs, *saved), op, step.span)
        self.b.adopt(extended)
        return extended

    # Calls

    def _sharing(self, source: Atom, incoming: Sequence[Atom]) -> None:
        """x1 ... xn = dup$n x   =>   dx = [rev dup$n] x (dx1 ... dxn),  and `elim` is `dup$0`

        A copy whose cotangent is the symbolic zero might as well not have been made.
        """
        if len(incoming) == 1:
            self.cotangents[source] = incoming[0]
            return
        x = self.value(source)
        rule = self.facts.rule(Derivation.REV, sharing(self.facts.symbols, len(incoming), x.type))
        assert rule is not None
        self._send(source, *self.rules.apply(self.b, rule, [x, *(incoming or [NOTHING])]))

    def _call(self, step: Binding, call: Call, incoming: Cotangents) -> Binding:
        """y = f x   =>   y = f x;  ...  dx = [rev f] x dy

        or, given the passes,  y, bog = [suffwdpass f] x;  ...  dx = [sufrevpass f] dy bog
        """
        b, function, binding = self.b, call.function, self.primal[step]
        # A primitive's own passes keep a `$Bog`. An equal function's may keep something cheaper.
        twin = self.facts.symbols.associate("$reversed_as", function)
        function = twin if function.is_primitive and isinstance(twin, Function) else function
        args = tuple(map(self.value, call.args))
        seeds = [materialised(b, dy, y) for dy, y in zip(incoming, step.outs, strict=True)]
        unbounded = not self.unbounded.isdisjoint(step.outs)
        rule = self.callees.rule(Derivation.REV, function, step.span)
        if rule is None:
            return self._call_by_body(step, call, without_units(seeds), unbounded=unbounded)
        operands = [*args, *seeds]
        if rule is self.facts.rule(Derivation.SUFREVPASS, function):
            first = self.callees.forward_pass(function)
            bog = [Var("bog", leaf) for leaf in first.result_leaves[len(seeds) :]]
            binding, operands = self._taping(step, Call(first, args), bog), [*seeds, *bog]
        gradients = self.rules.apply(b, rule, operands, unbounded=unbounded)
        for use, gradient in zip(call.args, gradients, strict=True):
            self._send(use, gradient)
        return binding

    def _call_by_body(
        self, step: Binding, call: Call, seeds: Sequence[Atom], *, unbounded: bool
    ) -> Binding:
        """Generated passes get the arguments again, and give cotangents for the active ones."""
        args, bog = tuple(map(self.value, call.args)), Var("bog", BOG)
        wrt = tuple(use in self.active for use in call.args)
        first, second = self.callees.passes(call.function, wrt, unbounded=unbounded)
        binding = self._taping(step, Call(first, args), [bog])
        gradients = self.b.call(second, [*args, *seeds, bog])
        uses = [use for use in call.args if use in self.active]
        for use, gradient in zip(uses, gradients, strict=True):
            # The zero tells later passes the shape, which a call's result does not show.
            self._send(use, self.b.prim("$plus", self._zero(use), gradient))
        return binding

    # Branches

    def _branch(self, step: Binding, branch: If, incoming: Cotangents) -> Binding:
        """y = if c then f x else g x   =>   dx = if c then [rev f] x dy else [rev g] x dy"""
        b, condition = self.b, self.value(branch.condition)
        captured = [use for use in captures(branch) if use in self.active]
        arms = []
        for arm, taken in ((branch.then, True), (branch.otherwise, False)):
            with b.branch_scope(condition, taken=taken) as scope:
                forward = self.block(arm, incoming)
            arms.append((forward, scope, {use: self.cotangents.pop(use, None) for use in captured}))
        moved = [use for use in captured if any(found[use] for _, _, found in arms)]

        tapes: list[Tape] = []
        for forward, scope, found in arms:
            reverse = scope.block([found[use] or self._zero(use) for use in moved])
            tapes.append(plan_tape(forward, (), reverse, self.facts))
        saved = {var: Var(var.name, var.type) for tape in tapes for var in tape.stored}
        forwards = [self._saving(arm[0], t, [*saved]) for arm, t in zip(arms, tapes, strict=True)]
        binding = self._taping(step, If(condition, *forwards), [*saved.values()])

        def reverse_of(tape: Tape) -> Callable[[], Sequence[Atom]]:
            return lambda: b.copy(tape.reverse, dict(saved))

        hints = [f"d{use.name}" for use in moved]
        gradients = b.branch(condition, reverse_of(tapes[0]), reverse_of(tapes[1]), hints)
        for use, gradient in zip(moved, gradients, strict=True):
            self._send(use, gradient)
        return binding

    def _saving(self, arm: Block, tape: Tape, stored: Sequence[Var]) -> Block:
        """An arm that also gives what it stores, and placeholders for what the other does."""
        blanks = Builder(self.facts)
        extra = [var if var in tape.stored else blanks.placeholder(var.type) for var in stored]
        return Block((*arm.bindings, *blanks.scopes[0].bindings), (*arm.results, *extra))

    # Loops

    def _loop(self, step: Binding, loop: Loop, incoming: Cotangents) -> Binding:
        """The reverse of a loop is a loop, which runs backwards if anything is carried.

        a carried value's cotangent is carried
        a sum's cotangent is that of every term
        a stack's cotangent is read row by row
        a captured variable's cotangent is summed
        """
        b, primal = self.b, self.primal[step].op
        assert isinstance(primal, Loop)
        count = primal.count or step.outs[0]
        carried = {
            position: Carry(derivative_of(slot.param), materialised(b, incoming[position], out))
            for position, (slot, out) in enumerate(zip(loop.slots, step.outs, strict=True))
            if isinstance(slot, Carry) and slot.param in self.active
        }
        with b.loop_scope(count, loop.index, (*primal.slots, *carried.values())):
            one = self._iteration(loop, carried, incoming)
        b.span = step.span or b.span
        for decision in describe_tape(one.forward, one.tape):
            self.facts.remark(b.span, decision)

        saved = [Var(f"{var.name}s", Tensor(1, var.type)) for var in one.tape.stored]
        binding = self._taping(step, _stacking(primal, one), saved)
        outs = self._run_backwards(primal, count, one, saved)
        initial = dict(enumerate(incoming)) | dict(zip(carried, outs, strict=False))
        for position, slot in enumerate(loop.slots):
            if isinstance(slot, Carry | Sum):
                self._send(slot.init, initial[position])
        for use, gradient in zip(one.captured, outs[len(carried) :], strict=True):
            self._send(use, gradient)
        return binding

    def _iteration(self, loop: Loop, carried: dict[int, Carry], incoming: Cotangents) -> _Iteration:
        """Reverse a loop's body, in the builder's innermost scope."""
        b, seeds = self.b, list(incoming)
        for position, (slot, dy) in enumerate(zip(loop.slots, incoming, strict=True)):
            if position in carried:
                seeds[position] = carried[position].param
            elif dy and isinstance(slot, Stack):
                seeds[position] = b.prim("$at", loop.index, dy)
        forward = self.block(loop.body, seeds)
        states = [slot.param for slot in loop.slots if isinstance(slot, Carry)]
        results = [
            materialised(b, self.cotangents.pop(state, None), state)
            for state in states
            if state in self.active
        ]
        captured = [use for use in captures(loop) if use in self.cotangents]
        results += [self.cotangents.pop(use) for use in captured]
        tape = plan_tape(forward, states, b.scopes[-1].block(results), self.facts)
        return _Iteration(forward, tape, carried, captured)

    def _run_backwards(
        self, loop: Loop, count: Atom, one: _Iteration, saved: Sequence[Var]
    ) -> Atoms:
        """Build the reverse loop. It rebinds the forward loop's variables, so it is copied."""
        b = self.b

        def let(var: Var, name: str, *args: Atom) -> Binding:
            return Binding((var,), Call(b.primitive(name, args), args), b.span)

        slots: list[Slot] = [*one.carried.values(), *(Sum(self._zero(x)) for x in one.captured)]
        index, prologue = loop.index, []
        if one.carried:
            index = Var("back", INTEGER)
            prologue.append(let(loop.index, "sub", b.prim("sub", count, integer(1)), index))
        for var, array in zip(one.tape.stored, saved, strict=True):
            prologue.append(let(var, "$at", loop.index, array))
        body = Block((*prologue, *one.tape.reverse.bindings), one.tape.reverse.results)
        hints = [carry.param.name for carry in one.carried.values()]
        hints += [f"d{use.name}" for use in one.captured]
        return b.copy_loop(Loop(count, index, tuple(slots), body, loop.directives), {}, hints)


def _stacking(loop: Loop, one: _Iteration) -> Loop:
    """The forward loop, which also stacks what each iteration stores."""
    stored = one.tape.stored
    body = Block(one.forward.bindings, (*one.forward.results, *stored))
    return replace(loop, slots=(*loop.slots, *(Stack() for _ in stored)), body=body)
