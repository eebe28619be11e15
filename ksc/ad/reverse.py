"""Reverse mode: walk a block in single use form backwards, sending cotangents to their sources.

The forward pass is the program itself, whose variables the reverse pass reads freely. Where the
two cannot share a scope (in a branch, a loop or a call), `tape` picks the values to hand over,
and the forward binding gets them as extra outputs.

A cotangent that is missing from the map is the symbolic zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from ksc.ad.activity import active_variables
from ksc.ad.forward import Mask
from ksc.ad.rules import Rules, materialised, missing_rule, symbolic
from ksc.ad.suf import single_use_form
from ksc.ad.tape import RECOMPUTE, Tape, describe_tape, plan_tape
from ksc.lang.ir import (
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Carry,
    Function,
    If,
    Loop,
    Slot,
    Stack,
    Sum,
    Var,
    captures,
    integer,
    operands,
)
from ksc.lang.names import Derivation
from ksc.lang.types import BOG, INTEGER, Tensor, Type, has_derivative, tangent
from ksc.opt.builder import Builder

Passes: TypeAlias = Callable[[Function, Mask], tuple[Function, Function]]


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
    body: Body, wrt: Mask, declared: Sequence[Type], rules: Rules, passes: Passes
) -> Sweeps:
    """`declared` are the types of the results before the optimiser narrowed them.

    `passes` gives the two passes of a callee that was not inlined: see `Derivatives.passes`.
    """
    chosen = [param for param, wanted in zip(body.params, wrt, strict=True) if wanted]
    results = body.block.results
    seeds = {k: Var("seed", tangent(t)) for k, t in enumerate(declared) if has_derivative(t)}
    active = active_variables(body.block, chosen, results, rules)
    sweep = _Sweep(rules, passes, active, (*body.params, *seeds.values()))
    suf = single_use_form(body, rules.facts.symbols)
    forward = sweep.block(body.block, suf.block, [seeds.get(k) for k in range(len(results))])
    gradients = [materialised(sweep.b, sweep.cotangents.get(param), param) for param in chosen]
    return Sweeps(body.params, forward, tuple(seeds.values()), sweep.b.scopes[0].block(gradients))


def _cotangent_of(var: Var) -> Var:
    return Var(f"d{var.name}", tangent(var.type))


class _Sweep:
    """Each method takes a piece of the program twice: as it was, and in single use form."""

    def __init__(
        self, rules: Rules, passes: Passes, active: set[Atom], params: Sequence[Var]
    ) -> None:
        self.rules, self.passes, self.active = rules, passes, active
        self.facts = rules.facts
        self.b = rules.builder(params)
        self.cotangents: dict[Atom, Atom] = {}
        self.originals: dict[Var, Var] = {}  # of the copies that `dup` makes

    def _send(self, primal: Atom | None, use: Atom | None, cotangent: Atom | None) -> None:
        """Give a cotangent to the single use that stands for `primal`."""
        if use and cotangent and primal in self.active and symbolic(self.b, cotangent):
            self.cotangents[use] = cotangent

    def block(self, block: Block, suf: Block, seeds: Sequence[Atom | None]) -> Block:
        """Build the reverse in the builder's scope, and return the forward pass."""
        b = self.b
        for binding in block.bindings:
            b.adopt(binding)
        for result, use, seed in zip(block.results, suf.results, seeds, strict=True):
            self._send(result, use, seed)
        original = {binding.outs[0]: binding for binding in block.bindings if binding.outs}
        for step in suf.bindings:
            match step.op:
                case Call(_, (Var() as source,)) if step.outs[0] not in original:
                    self.originals.update(
                        dict.fromkeys(step.outs, self.originals.get(source, source))
                    )
        taping: dict[Binding, Binding] = {}
        for step in reversed(suf.bindings):
            incoming = [self.cotangents.pop(out, None) for out in step.outs]
            if not any(incoming):  # as for every `elim`
                continue
            b.span = step.span or b.span
            if step.outs[0] not in original:
                self._dup(operands(step.op)[0], incoming)
                continue
            binding = original[step.outs[0]]
            match binding.op, step.op:
                case Call() as call, Call(_, uses):
                    taping[binding] = self._call(binding, call, uses, incoming)
                case If() as branch, If() as twin:
                    taping[binding] = self._branch(binding, branch, twin, incoming)
                case Loop() as loop, Loop() as twin:
                    taping[binding] = self._loop(binding, loop, twin, incoming)
        return Block(tuple(taping.get(each, each) for each in block.bindings), block.results)

    def _dup(self, source: Atom, incoming: Sequence[Atom | None]) -> None:
        """x1, x2 = dup x   =>   dx = dx1 + dx2"""
        total, *rest = [term for term in reversed(incoming) if term]
        for term in rest:
            total = self.b.prim("$plus", total, term)
        self.cotangents[source] = total

    def _taping(self, binding: Binding, op: Call | If | Loop, saved: Sequence[Var]) -> Binding:
        extended = Binding((*binding.outs, *saved), op, binding.span)
        self.b.adopt(extended)
        return extended

    def _call(
        self, binding: Binding, call: Call, uses: Sequence[Atom], incoming: Sequence[Atom | None]
    ) -> Binding:
        """y = f x   =>   y, bog = [suffwdpass f] x;  ...  dx = [sufrevpass f] dy bog

        With a rule `[rev f]` the arguments are the BOG, and the forward binding stays as it is.
        """
        b, function, outs = self.b, call.function, binding.outs
        seeds = [materialised(b, dy, y) for dy, y in zip(incoming, outs, strict=True)]
        pairs = list(zip(call.args, uses, strict=True))
        first, second, whole, alias = (
            self.facts.rule(Derivation(kind), function)
            for kind in ("suffwdpass", "sufrevpass", "rev", "sufrev")
        )
        if first and second:
            bog = [Var("bog", leaf) for leaf in first.result_leaves[len(outs) :]]
            binding = self._taping(binding, Call(self.rules.silent(first), call.args), bog)
            gradients = self.rules.apply(b, second, [*seeds, *bog])
        elif rule := whole or alias:
            gradients = self.rules.apply(b, rule, [*call.args, *seeds])
        elif function.define:
            first, second = self.passes(function, tuple(arg in self.active for arg in call.args))
            bog = [Var("bog", BOG)]
            binding = self._taping(binding, Call(first, call.args), bog)
            seeds = [seed for seed in seeds if has_derivative(seed.type)]
            pairs = [pair for pair in pairs if pair[0] in self.active]
            gradients = tuple(
                # The zero tells later passes the shape, which a call's result does not show.
                b.prim("$plus", b.zero_tangent(arg), gradient)
                for (arg, _), gradient in zip(
                    pairs, b.call(second, [*call.args, *seeds, *bog]), strict=True
                )
            )
        else:
            raise missing_rule(Derivation.REV, function, binding.span)
        for (arg, use), gradient in zip(pairs, gradients, strict=True):
            self._send(arg, use, gradient)
        return binding

    def _captured(self, twin: If | Loop) -> dict[Var, Var]:
        """The active variables that an operation captures, each with the copy that it is given."""
        pairs = ((self.originals.get(copy, copy), copy) for copy in captures(twin))
        return {var: copy for var, copy in pairs if var in self.active}

    def _branch(
        self, binding: Binding, branch: If, twin: If, incoming: Sequence[Atom | None]
    ) -> Binding:
        """y = if c then f x else g x   =>   dx = if c then [rev f] x dy else [rev g] x dy"""
        b, captured = self.b, self._captured(twin)
        arms = []
        for arm, suf, taken in (
            (branch.then, twin.then, True),
            (branch.otherwise, twin.otherwise, False),
        ):
            with b.branch_scope(branch.condition, taken=taken) as scope:
                forward = self.block(arm, suf, incoming)
                found = {var: self.cotangents.pop(copy, None) for var, copy in captured.items()}
            arms.append((forward, scope, found))
        moved = [var for var in captured if any(found[var] for _, _, found in arms)]

        tapes: list[Tape] = []
        for forward, scope, found in arms:
            reverse = scope.block([found[var] or b.zero_tangent(var) for var in moved])
            tapes.append(plan_tape(forward, (), reverse, self.facts))
        stored = [var for tape in tapes for var in tape.stored]
        saved = [Var(var.name, var.type) for var in stored]
        forwards = []
        for (forward, _, _), tape in zip(arms, tapes, strict=True):
            blanks = Builder(self.facts)
            extra = [var if var in tape.stored else blanks.placeholder(var.type) for var in stored]
            bindings = (*forward.bindings, *blanks.scopes[0].bindings)
            forwards.append(Block(bindings, (*forward.results, *extra)))
        binding = self._taping(binding, If(branch.condition, *forwards), saved)

        def reverse_of(tape: Tape) -> Callable[[], Sequence[Atom]]:
            return lambda: b.copy(tape.reverse, dict(zip(stored, saved, strict=True)))

        hints = [f"d{var.name}" for var in moved]
        gradients = b.branch(branch.condition, reverse_of(tapes[0]), reverse_of(tapes[1]), hints)
        for var, gradient in zip(moved, gradients, strict=True):
            self._send(var, captured[var], gradient)
        return binding

    def _loop(
        self, binding: Binding, loop: Loop, twin: Loop, incoming: Sequence[Atom | None]
    ) -> Binding:
        """The reverse of a loop is a loop, which runs backwards if anything is carried.

        a carried value's cotangent is carried
        a sum's cotangent is that of every term
        a stack's cotangent is read row by row
        a captured variable's cotangent is summed
        """
        b, captured = self.b, self._captured(twin)
        count = loop.count or binding.outs[0]
        carried = {
            position: Carry(_cotangent_of(slot.param), materialised(b, dy, out))
            for position, (slot, dy, out) in enumerate(
                zip(loop.slots, incoming, binding.outs, strict=True)
            )
            if isinstance(slot, Carry) and slot.param in self.active
        }
        params = [slot.param for slot in loop.slots if isinstance(slot, Carry)]
        with b.loop_scope(count, loop.index, (*loop.slots, *carried.values())) as scope:
            seeds: list[Atom | None] = list(incoming)
            for position, (slot, dy) in enumerate(zip(loop.slots, incoming, strict=True)):
                if position in carried:
                    seeds[position] = carried[position].param
                elif dy and isinstance(slot, Stack):
                    seeds[position] = b.prim("$at", loop.index, dy)
            forward = self.block(loop.body, twin.body, seeds)
            results = [
                materialised(b, self.cotangents.pop(slot.param, None), slot.param)
                for slot in loop.slots
                if isinstance(slot, Carry) and slot.param in self.active
            ]
            moved = [var for var, copy in captured.items() if copy in self.cotangents]
            results += [self.cotangents.pop(captured[var]) for var in moved]
        tape = plan_tape(forward, params, scope.block(results), self.facts)
        b.span = binding.span or b.span
        for decision in describe_tape(forward, tape):
            self.facts.remark(b.span, decision)

        saved = [Var(f"{var.name}s", Tensor(1, var.type)) for var in tape.stored]
        taping = replace(
            loop,
            slots=(*loop.slots, *(Stack() for _ in saved)),
            body=Block(forward.bindings, (*forward.results, *tape.stored)),
        )
        binding = self._taping(binding, taping, saved)

        slots: list[Slot] = [*carried.values(), *(Sum(b.zero_tangent(var)) for var in moved)]
        hints = [carry.param.name for carry in carried.values()] + [f"d{v.name}" for v in moved]
        backwards = self._backwards(loop, count, slots, tape, saved)
        outs = iter(b.copy_loop(backwards, {}, hints))
        for position, (slot, use) in enumerate(zip(loop.slots, twin.slots, strict=True)):
            if isinstance(slot, Carry | Sum) and isinstance(use, Carry | Sum):
                dy = next(outs) if position in carried else incoming[position]
                self._send(slot.init, use.init, dy)
        for var, gradient in zip(moved, outs, strict=True):
            self._send(var, captured[var], gradient)
        return binding

    def _backwards(
        self, loop: Loop, count: Atom, slots: Sequence[Slot], tape: Tape, saved: Sequence[Var]
    ) -> Loop:
        """The reverse loop. It rebinds the forward loop's variables, so it must be copied."""

        def let(var: Var, name: str, *args: Atom) -> Binding:
            return Binding((var,), Call(self.b.primitive(name, args), args), self.b.span)

        index, prologue = loop.index, []
        if any(isinstance(slot, Carry) for slot in slots):
            index = Var("back", INTEGER)
            prologue.append(let(loop.index, "sub", self.b.prim("sub", count, integer(1)), index))
        for var, array in zip(tape.stored, saved, strict=True):
            prologue.append(let(var, "$at", loop.index, array))
        body = Block((*prologue, *tape.reverse.bindings), tape.reverse.results)
        directives = tuple(each for each in loop.directives if each != RECOMPUTE)
        return Loop(count, index, tuple(slots), body, directives)
