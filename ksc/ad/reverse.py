"""Reverse mode: walk a body in single use form backwards, sending cotangents to their sources.

Each variable has one use, and so one cotangent. One that is missing from the map is the symbolic
zero. Only the rule of `dup` adds cotangents, and only that of `elim` starts one afresh.

The forward pass is the same code with its copies erased, and the reverse pass reads its variables
freely. Where the two cannot share a scope (in a branch, a loop or a call), `tape` picks the values
to hand over, and the forward binding gets them as extra outputs.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from ksc.ad.activity import Activity, activity
from ksc.ad.callees import Callees
from ksc.ad.overwrites import Contract, Overwrites
from ksc.ad.rules import Mask, derivative_of, materialised, symbolic, without_units
from ksc.ad.suf import Erasure, own_sharing, sharing
from ksc.ad.tape import Tape, describe_tape
from ksc.ad.undo import Restored, UndoLog
from ksc.lang.errors import Span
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
from ksc.lang.types import BOG, FLOAT, INTEGER, Tensor, Type, has_derivative, is_flat, tangent
from ksc.opt.builder import Atoms, Builder, Scope
from ksc.opt.simplify import Env, Simplifier
from ksc.opt.updates.marks import Owned

Cotangents: TypeAlias = Sequence[Atom | None]


@dataclass(frozen=True, slots=True)
class Sweeps:
    """`reverse` gives the chosen parameters' cotangents from `seeds`, the results' cotangents.

    It runs after `forward`, in the same scope. There is a seed for each result with a derivative.
    To run it elsewhere takes a tape from `plan`, which needs the `overwritten` parameters too.
    """

    params: tuple[Var, ...]
    forward: Block
    seeds: tuple[Var, ...]
    reverse: Block
    overwritten: tuple[Var, ...]
    plan: Callable[[Block, Collection[Var], Block], tuple[Block, Tape]]


def reverse_mode(
    primal: Owned,
    wrt: Mask,
    declared: Sequence[Type],
    contract: Contract,
    callees: Callees,
    *,
    unbounded: bool,
) -> Sweeps:
    """`declared` are the types of the results before the optimiser narrowed them."""
    suf = primal.body
    chosen = [param for param, wanted in zip(suf.params, wrt, strict=True) if wanted]
    seeds = {k: Var("seed", tangent(t)) for k, t in enumerate(declared) if has_derivative(t)}
    discarded = [arg for call in own_sharing(suf.block, Prim.ELIM) for arg in call.args]
    sinks = [*suf.block.results, *discarded]
    found = activity(
        suf.block, chosen, sinks, Derivation.REV, callees.rules, unbounded_seeds=unbounded
    )
    erasure = Erasure(suf.block)
    overwrites = Overwrites(Body(suf.params, erasure.block), primal, contract)

    def swept(logged: Collection[Var] | None) -> tuple[_Sweep, Block]:
        b = callees.rules.builder((*suf.params, *seeds.values()))
        sweep = _Sweep(callees, found, erasure, UndoLog(overwrites, b, logged))
        return sweep, sweep.block(suf.block, [seeds.get(k) for k in range(len(declared))])

    sweep, forward = swept(None)
    if sweep.log.wanted:
        sweep, forward = swept(sweep.log.wanted)
    for remark in sweep.remarks:
        sweep.facts.remark(*remark)
    gradients = [materialised(sweep.b, sweep.cotangents.get(param), param) for param in chosen]
    return Sweeps(
        suf.params,
        forward,
        tuple(seeds.values()),
        sweep.b.scopes[0].block(gradients),
        tuple(suf.params[k] for k in sorted(contract.given | contract.lent)),
        sweep.log.plan,
    )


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
class _Arm:
    """One arm of a branch, whose reverse has been built in `scope`."""

    forward: Block
    scope: Scope
    at_end: Restored
    cotangents: dict[Var, Atom | None]  # of what it captures
    restored: list[Atom]  # the arrays that the branch overwrites


@dataclass(frozen=True, slots=True)
class _Iteration:
    """One iteration of a loop, reversed.

    The reverse gives the cotangents of the `carried` slots, the arrays of the `restored` ones, and
    then the cotangents of the `captured`.
    """

    forward: Block
    tape: Tape
    carried: dict[int, Carry]  # by the position of the forward slot
    restored: dict[int, Carry]
    captured: list[Var]


class _Sweep:
    """The method for each form builds its reverse, and gives its binding in the forward pass."""

    def __init__(self, callees: Callees, found: Activity, erasure: Erasure, log: UndoLog) -> None:
        self.callees, self.rules, self.facts = callees, callees.rules, callees.rules.facts
        self.active, self.unbounded = found.active, found.unbounded
        self.primal, self.value = erasure.bindings, erasure.value
        self.log, self.b = log, log.b
        self.cotangents: dict[Atom, Atom] = {}
        self.remarks: list[tuple[Span | None, str]] = []
        self._consuming: set[Atom] = set()  # the uses that overwrite an array
        self._shaped_like: dict[Atom, Atom] = {}

    def _send(self, use: Atom | None, cotangent: Atom | None) -> None:
        if use and cotangent and use in self.active and symbolic(self.b, cotangent):
            self.cotangents[use] = cotangent

    def _zero(self, use: Atom) -> Atom:
        return self.b.zero_tangent(self._shape(self.value(use)))

    def _shape(self, array: Atom) -> Atom:
        """A ragged array that is overwritten has lost its shape, but its cotangent has it."""
        like = self._shaped_like.get(array, array)
        return like if self.b.in_scope(like) else array

    def _send_state(self, use: Atom, cotangent: Atom | None) -> None:
        """The cotangent of an array that is updated in place is updated in place too."""
        self._send(use, cotangent)
        self._consuming.add(use)
        if cotangent and not is_flat(use.type) and cotangent.type == tangent(use.type):
            self._shaped_like[self.value(use)] = cotangent

    def block(self, block: Block, seeds: Cotangents) -> Block:
        """Build the reverse in the builder's scope, and return the forward pass."""
        forward = {step: self.primal[step] for step in block.bindings if step in self.primal}
        for binding in forward.values():
            self.b.adopt(binding)
        for result, seed in zip(block.results, seeds, strict=True):
            self._send(result, seed)
        saving: dict[Binding, list[Binding]] = {}
        for step in reversed(block.bindings):
            self.b.span = step.span or self.b.span
            incoming = [self.cotangents.pop(out, None) for out in step.outs]
            if step in forward and isinstance(step.op, Call):
                saving[step] = self.log.undo(forward[step])
            if not (any(incoming) or self._discards_active(step) or self._restores(step)):
                continue
            match step.op:
                case Call(_, (source,)) if step not in forward:
                    self._sharing(source, dict(zip(step.outs, incoming, strict=True)))
                case Call(Prim.MOVE, (source,)):
                    self._send_state(source, *incoming)
                case Call(Prim.COPY, (source,)):
                    self._send(source, *incoming)
                case Call() as call:
                    forward[step] = self._call(step, call, incoming)
                case If() as branch:
                    forward[step] = self._branch(step, branch, incoming)
                case Loop() as loop:
                    forward[step] = self._loop(step, loop, incoming)
        bindings = [each for step, own in forward.items() for each in (*saving.get(step, ()), own)]
        return Block(tuple(bindings), tuple(map(self.value, block.results)))

    def _restores(self, step: Binding) -> bool:
        return not isinstance(step.op, Call) and self.log.passes_through(self.primal[step])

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

    def _sharing(self, source: Atom, copies: Mapping[Var, Atom | None]) -> None:
        """x1 ... xn = dup$n x   =>   dx = [rev dup$n] x (dx1 ... dxn),  and `elim` is `dup$0`

        A copy whose cotangent is the symbolic zero might as well not have been made. The sum is
        made in the cotangent of the copy that is overwritten, if there is one.
        """
        state = next((dx for x, dx in copies.items() if dx and x in self._consuming), None)
        terms = [dx for x, dx in copies.items() if dx and x not in self._consuming]
        if len(terms) > 1 or not (terms or state):
            x = self.value(source)
            rule = self.facts.rule(Derivation.REV, sharing(self.facts.symbols, len(terms), x.type))
            assert rule is not None
            terms = list(self.rules.apply(self.b, rule, [x, *(terms or [NOTHING])]))
        if state:
            self._send_state(source, self.b.prim("$add_at", state, *terms) if terms else state)
        else:
            self._send(source, *terms)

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
        operands = [*(map(self._shape, args) if call.prim is Prim.AT else args), *seeds]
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
        contract = self.log.found.contract_of(self.primal[step])
        first, second = self.callees.passes(call.function, wrt, contract, unbounded=unbounded)
        binding = self._taping(step, Call(first, args), [bog])
        gone = contract.given | contract.lent
        kept = [self.b.placeholder(x.type) if k in gone else x for k, x in enumerate(args)]
        gradients = self.b.call(second, [*kept, *seeds, bog])
        uses = [(k, use) for k, use in enumerate(call.args) if use in self.active]
        for (k, use), gradient in zip(uses, gradients, strict=True):
            # The zero tells later passes the shape, which a call's result does not show.
            is_state = k in contract.given
            self._send(
                use, gradient if is_state else self.b.prim("$plus", self._zero(use), gradient)
            )
        return binding

    # Branches

    def _branch(self, step: Binding, branch: If, incoming: Cotangents) -> Binding:
        """y = if c then f x else g x   =>   dx = if c then [rev f] x dy else [rev g] x dy"""
        b, condition = self.b, self.value(branch.condition)
        captured = [use for use in captures(branch) if use in self.active]
        consumed = self.log.consumed_by(self.primal[step])
        later = [self.log.restored.pop(out, None) for out in step.outs]
        arms = []
        for arm, taken in ((branch.then, True), (branch.otherwise, False)):
            at_end = self.log.reaching(map(self.value, arm.results), later)
            with b.branch_scope(condition, taken=taken) as scope:
                forward = self.block(arm, incoming)
            found = {use: self.cotangents.pop(use, None) for use in captured}
            arms.append(_Arm(forward, scope, at_end, found, [*map(self.log.take, consumed)]))
        moved = [use for use in captured if any(arm.cotangents[use] for arm in arms)]
        plans = []
        for each in arms:
            results = [each.cotangents[use] or self._zero(use) for use in moved]
            reverse = each.scope.block([*results, *each.restored])
            plans.append(self.log.plan(each.forward, (), reverse, each.at_end))
        saved = _places(plans[0][1].stored, plans[1][1].stored)
        places = list(dict.fromkeys(saved.values()))
        forwards = [
            self._saving(forward, {saved[var]: var for var in tape.stored}, places)
            for forward, tape in plans
        ]
        binding = self._taping(step, If(condition, *forwards), places)

        def reverse_of(tape: Tape) -> Callable[[], Sequence[Atom]]:
            return lambda: b.copy(tape.reverse, dict(saved))

        hints = [*(f"d{use.name}" for use in moved), *(array.name for array in consumed)]
        outs = b.branch(condition, reverse_of(plans[0][1]), reverse_of(plans[1][1]), hints)
        for use, gradient in zip(moved, outs, strict=False):
            (self._send_state if use in self._consuming else self._send)(use, gradient)
        self.log.restored.update(zip(consumed, outs[len(moved) :], strict=True))
        return binding

    def _saving(self, arm: Block, stored: Mapping[Var, Var], places: Sequence[Var]) -> Block:
        """An arm that also gives what it stores, and placeholders for what only the other does."""
        blanks = Builder(self.facts)
        extra = [stored.get(place) or blanks.placeholder(place.type) for place in places]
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
        states = self.log.states_of(primal)
        restored = {
            position: Carry(replace(slot.param), self.log.take(step.outs[position]))
            for position, slot in states.items()
        }
        with b.loop_scope(
            count, loop.index, (*primal.slots, *carried.values(), *restored.values())
        ):
            one = self._iteration(loop, carried, restored, incoming)
        b.span = step.span or b.span
        self.remarks += [(b.span, decision) for decision in describe_tape(one.forward, one.tape)]

        saved = [Var(f"{var.name}s", Tensor(1, var.type)) for var in one.tape.stored]
        binding = self._taping(step, _stacking(primal, one), saved)
        outs = self._run_backwards(primal, count, one, saved)
        initial = dict(enumerate(incoming)) | dict(zip(carried, outs, strict=False))
        for position, slot in enumerate(loop.slots):
            if isinstance(slot, Carry | Sum):
                self._send(slot.init, initial[position])
        rest = outs[len(carried) :]
        self.log.restored.update(zip((slot.init for slot in states.values()), rest, strict=False))
        for use, gradient in zip(one.captured, rest[len(restored) :], strict=True):
            self._send(use, gradient)
        return binding

    def _iteration(
        self,
        loop: Loop,
        carried: dict[int, Carry],
        restored: dict[int, Carry],
        incoming: Cotangents,
    ) -> _Iteration:
        """Reverse a loop's body, in the builder's innermost scope."""
        b, seeds = self.b, list(incoming)
        for position, (slot, dy) in enumerate(zip(loop.slots, incoming, strict=True)):
            if position in carried:
                seeds[position] = carried[position].param
            elif dy and isinstance(slot, Stack):
                seeds[position] = b.prim("$at", loop.index, dy)
        ends = [self.value(loop.body.results[position]) for position in restored]
        at_end = self.log.reaching(ends, [carry.param for carry in restored.values()])
        forward = self.block(loop.body, seeds)
        states = [slot.param for slot in loop.slots if isinstance(slot, Carry)]
        results = [
            materialised(b, self.cotangents.pop(state, None), state)
            for state in states
            if state in self.active
        ]
        arrays = [
            s.param for k, s in enumerate(loop.slots) if k in restored and isinstance(s, Carry)
        ]
        results += map(self.log.take, arrays)
        captured = [use for use in captures(loop) if use in self.cotangents]
        results += [self.cotangents.pop(use) for use in captured]
        forward, tape = self.log.plan(forward, states, b.scopes[-1].block(results), at_end)
        return _Iteration(forward, tape, carried, restored, captured)

    def _run_backwards(
        self, loop: Loop, count: Atom, one: _Iteration, saved: Sequence[Var]
    ) -> Atoms:
        """Build the reverse loop. It rebinds the forward loop's variables, so it is copied."""
        b = self.b

        def let(var: Var, name: str, *args: Atom) -> Binding:
            return Binding((var,), Call(b.primitive(name, args), args), b.span)

        states = [*one.carried.values(), *one.restored.values()]
        slots: list[Slot] = [*states, *(Sum(self._zero(x)) for x in one.captured)]
        index, prologue = loop.index, []
        if states:
            index = Var("back", INTEGER)
            prologue.append(let(loop.index, "sub", b.prim("sub", count, integer(1)), index))
        for var, array in zip(one.tape.stored, saved, strict=True):
            prologue.append(let(var, "$at", loop.index, array))
        body = Block((*prologue, *one.tape.reverse.bindings), one.tape.reverse.results)
        hints = [carry.param.name for carry in states]
        hints += [f"d{use.name}" for use in one.captured]
        return b.copy_loop(Loop(count, index, tuple(slots), body, loop.directives), {}, hints)


def _places(first: Sequence[Var], second: Sequence[Var]) -> dict[Var, Var]:
    """The output of a branch that holds each variable which one of its arms stores.

    Only one arm runs, so their Floats share outputs. Arrays would lose their known shapes.
    """
    places = {var: Var(var.name, var.type) for var in first}
    spare = [places[var] for var in reversed(first) if var.type is FLOAT]
    for var in second:
        places[var] = spare.pop() if spare and var.type is FLOAT else Var(var.name, var.type)
    return places


def _stacking(loop: Loop, one: _Iteration) -> Loop:
    """The forward loop, which also stacks what each iteration stores."""
    stored = one.tape.stored
    body = Block(one.forward.bindings, (*one.forward.results, *stored))
    return replace(loop, slots=(*loop.slots, *(Stack() for _ in stored)), body=body)
