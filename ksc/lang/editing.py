"""Structural edits of blocks, for code that only copies or moves them and simplifies nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from ksc.lang.ir import (
    Atom,
    Binding,
    Block,
    Call,
    Carry,
    If,
    Loop,
    Op,
    Slot,
    Stack,
    Sum,
    Var,
    blocks,
)


def with_blocks(binding: Binding, change: Callable[[Block], Block]) -> Binding:
    """Change a binding's inner blocks. If none changes, this is the very same binding."""
    op = binding.op
    changed = [change(inner) for inner in blocks(op)]
    if isinstance(op, Call) or changed == list(blocks(op)):
        return binding
    op = If(op.condition, *changed) if isinstance(op, If) else replace(op, body=changed[0])
    return Binding(binding.outs, op, binding.span)


def with_operands(op: Op, atoms: Iterable[Atom]) -> Op:
    """An operation with other atoms in place of those that `operands` lists."""
    given = iter(atoms)

    def slot(old: Slot) -> Slot:
        match old:
            case Carry() | Sum() if old.init is not None:
                return replace(old, init=next(given))
            case Stack(extents):
                return Stack(tuple([next(given) for _ in extents]))
        return old

    match op:
        case Call():
            return Call(op.function, tuple(given))
        case If():
            return replace(op, condition=next(given))
    return replace(op, count=op.count and next(given), slots=tuple(map(slot, op.slots)))


def with_bindings(block: Block, bindings: Sequence[Binding]) -> Block:
    """If the bindings are those of the block, this is the very same block."""
    same = tuple(bindings) == block.bindings
    return block if same else Block(tuple(bindings), block.results)


def substitute(block: Block, mapping: Mapping[Var, Atom]) -> Block:
    """Replace variables, dropping the calls that bound them. The others keep their identity."""
    return _rebuilt(block, mapping, lambda var: var)


def renamed(block: Block, mapping: Mapping[Var, Atom]) -> Block:
    """A copy of a block that binds fresh variables, and reads `mapping` for its free ones."""
    renaming = dict(mapping)

    def fresh(var: Var) -> Var:
        renaming[var] = copy = Var(var.name, var.type)
        return copy

    return _rebuilt(block, renaming, fresh)


def _rebuilt(block: Block, mapping: Mapping[Var, Atom], bound: Callable[[Var], Var]) -> Block:
    """Each use of a variable goes through `mapping`, and each definition through `bound`."""

    def atom(old: Atom) -> Atom:
        return mapping.get(old, old) if isinstance(old, Var) else old

    def slot(old: Slot) -> Slot:
        match old:
            case Carry(param, init, keeps_shape):
                return Carry(bound(param), atom(init), keeps_shape)
            case Sum(Var() as init):
                return Sum(atom(init))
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
        return Loop(count, bound(op.index), slots, within(op.body), op.directives)

    def within(old: Block) -> Block:
        bindings = [
            Binding(tuple(map(bound, each.outs)), operation(each.op), each.span)
            for each in old.bindings
            if not (each.outs and each.outs[0] in mapping)
        ]
        return Block(tuple(bindings), tuple(map(atom, old.results)))

    return within(block)
