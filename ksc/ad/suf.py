"""Single use form: every variable is read exactly once.

    y = mul x x      =>      x1, x2 = dup x
                             y = mul x1 x2

A variable that nothing reads goes to `elim`. Sharing is then explicit, and the reverse pass need
not track it: `dup` reverses to a sum, `elim` to a zero, and each variable has one cotangent.

A branch or a loop counts as one use of what it captures, and is in this form inside. Bindings
keep their outputs, by which the reverse pass finds their originals.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ksc.lang.errors import Span
from ksc.lang.ir import (
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Carry,
    If,
    Op,
    Slot,
    Stack,
    Sum,
    Var,
    captures,
    loop_params,
    reads,
)
from ksc.lang.symbols import Symbols
from ksc.lang.types import UNIT


def single_use_form(body: Body, symbols: Symbols) -> Body:
    return Body(body.params, _convert(body.block, {p: p for p in body.params}, symbols))


def _convert(block: Block, given: dict[Var, Var], symbols: Symbols) -> Block:
    """`given` maps each variable that the block must consume to the copy that it receives."""
    uses = Counter([var for binding in block.bindings for var in reads(binding.op)])
    uses.update(atom for atom in block.results if isinstance(atom, Var))
    unused_copies: dict[Var, list[Var]] = {}
    bindings: list[Binding] = []

    def share(var: Var, source: Var, span: Span | None) -> None:
        count = uses[var]
        if count == 1:
            unused_copies[var] = [source]
            return
        function = symbols.builtin(f"dup${count}" if count else "elim", (var.type,))
        outs = [Var(var.name, var.type) for _ in range(count)]
        bindings.append(Binding(tuple(outs) or (Var("_", UNIT),), Call(function, (source,)), span))
        unused_copies[var] = outs[::-1]

    def use(atom: Atom) -> Atom:
        return unused_copies[atom].pop() if isinstance(atom, Var) else atom

    def each(atoms: Sequence[Atom]) -> tuple[Atom, ...]:
        return tuple(map(use, atoms))

    def slot(old: Slot) -> Slot:
        match old:
            case Carry(_, init) | Sum(Var() as init):
                return replace(old, init=use(init))
            case Stack(extents):
                return Stack(each(extents))
        return old

    def operation(op: Op) -> Op:
        if isinstance(op, Call):
            return Call(op.function, each(op.args))
        captured = {var: unused_copies[var].pop() for var in captures(op)}
        if isinstance(op, If):
            then, otherwise = (_convert(arm, captured, symbols) for arm in (op.then, op.otherwise))
            return If(use(op.condition), then, otherwise)
        body = _convert(op.body, captured | {p: p for p in loop_params(op)}, symbols)
        count = op.count and use(op.count)
        return replace(op, count=count, slots=tuple(map(slot, op.slots)), body=body)

    for var, source in given.items():
        share(var, source, None)
    for binding in block.bindings:
        bindings.append(Binding(binding.outs, operation(binding.op), binding.span))
        for out in binding.outs:
            share(out, out, binding.span)
    results = each(block.results)
    return Block(tuple(bindings), results)
