"""Structural edits of blocks that keep their variables, for passes that only move code about."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ksc.lang.ir import Atom, Binding, Block, Call, Carry, If, Op, Slot, Stack, Sum, Var, blocks


def with_blocks(binding: Binding, change: Callable[[Block], Block]) -> Binding:
    """Change a binding's inner blocks. If none changes, this is the very same binding."""
    op = binding.op
    changed = [change(inner) for inner in blocks(op)]
    if isinstance(op, Call) or changed == list(blocks(op)):
        return binding
    op = If(op.condition, *changed) if isinstance(op, If) else replace(op, body=changed[0])
    return Binding(binding.outs, op, binding.span)


def with_bindings(block: Block, bindings: Sequence[Binding]) -> Block:
    """If the bindings are those of the block, this is the very same block."""
    same = tuple(bindings) == block.bindings
    return block if same else Block(tuple(bindings), block.results)


def substitute(block: Block, mapping: Mapping[Var, Atom]) -> Block:
    """Replace variables, dropping the calls that bound them."""

    def atom(old: Atom) -> Atom:
        return mapping.get(old, old) if isinstance(old, Var) else old

    def slot(old: Slot) -> Slot:
        match old:
            case Carry(_, init) | Sum(Var() as init):
                return replace(old, init=atom(init))
            case Stack(extents):
                return Stack(tuple(map(atom, extents)))
        return old

    def operation(op: Op) -> Op:
        match op:
            case Call():
                return Call(op.function, tuple(map(atom, op.args)))
            case If(condition, then, otherwise):
                return If(atom(condition), within(then), within(otherwise))
        count, slots = op.count and atom(op.count), tuple(map(slot, op.slots))
        return replace(op, count=count, slots=slots, body=within(op.body))

    def within(old: Block) -> Block:
        kept = [each for each in old.bindings if not each.outs or each.outs[0] not in mapping]
        bindings = [Binding(each.outs, operation(each.op), each.span) for each in kept]
        return Block(tuple(bindings), tuple(map(atom, old.results)))

    return within(block)
