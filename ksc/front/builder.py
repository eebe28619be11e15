"""Values as rows of leaves, and the blocks that the checker writes as it goes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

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
)
from ksc.lang.types import UNIT, Tuple, Type, leaves, packed

# Names for a value that is about to be computed: one, or one for each member of a tuple.
Hint: TypeAlias = tuple[str, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Value:
    """What an expression denotes.

    A `lam` and `([D f] x)` have no leaves. They exist only while checking, as their `meaning`.
    """

    type: Type
    atoms: tuple[Atom, ...]
    meaning: Body | Jacobian | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Jacobian:
    function: Function
    point: Value


def variables(t: Type, hint: Hint) -> tuple[Var, ...]:
    """A fresh variable for each leaf."""
    if isinstance(t, Tuple) and len(t.members) == len(hint) > 1:
        named = zip(hint, t.members, strict=True)
        return tuple(Var(name, leaf) for name, member in named for leaf in leaves(member))
    return tuple([Var(hint[0] if len(hint) == 1 else "t", leaf) for leaf in leaves(t)])


def value_of(t: Type, atoms: Sequence[Atom]) -> Value:
    """`(tuple)` is always the constant, so that nothing seems to depend on it."""
    return Value(t, tuple([NOTHING if atom.type == UNIT else atom for atom in atoms]))


def tuple_of(members: Sequence[Value]) -> Value:
    atoms = [atom for member in members for atom in member.atoms] if members else [NOTHING]
    return Value(Tuple(tuple([member.type for member in members])), tuple(atoms))


def argument_of(operands: Sequence[Value]) -> Value:
    """The arity rule."""
    return operands[0] if len(operands) == 1 else tuple_of(operands)


def split(value: Value, types: Sequence[Type]) -> list[Value]:
    """The inverse of `argument_of`."""
    assert leaves(packed(types)) == leaves(value.type)
    parts, start = [], 0
    for t in types:
        end = start + len(leaves(t))
        parts.append(Value(t, value.atoms[start:end]))
        start = end
    return parts


class Builder:
    """Collects the bindings of the innermost block."""

    def __init__(self) -> None:
        self._bindings: list[Binding] = []

    def bind(self, outs: tuple[Var, ...], op: Op, span: Span | None) -> None:
        self._bindings.append(Binding(outs, op, span))

    def emit(self, op: Op, t: Type, span: Span | None, hint: Hint) -> Value:
        outs = variables(t, hint)
        self.bind(outs, op, span)
        return value_of(t, outs)

    def block(self, fill: Callable[[], Value]) -> tuple[Block, Type]:
        """A new block that holds whatever `fill` emits, and the type of its value."""
        outer, self._bindings = self._bindings, []
        try:
            value = fill()
            return Block(tuple(self._bindings), value.atoms), value.type
        finally:
            self._bindings = outer

    def splice(self, body: Body, args: Sequence[Atom]) -> tuple[Atom, ...]:
        """Emit a copy of `body`, applied to `args`."""
        copy = renamed(body.block, dict(zip(body.params, args, strict=True)))
        self._bindings += copy.bindings
        return copy.results


def renamed(block: Block, renaming: dict[Var, Atom]) -> Block:
    """A copy of `block` that binds fresh variables and reads `renaming` for its free ones."""

    def read(atom: Atom) -> Atom:
        return renaming.get(atom, atom) if isinstance(atom, Var) else atom

    def fresh(var: Var) -> Var:
        renaming[var] = copy = Var(var.name, var.type)
        return copy

    def slot_copy(slot: Slot) -> Slot:
        match slot:
            case Carry(param, init):
                return Carry(fresh(param), read(init))
            case Sum(init) if init is not None:
                return Sum(read(init))
            case Stack(extents):
                return Stack(tuple(map(read, extents)))
        return slot

    def op_copy(op: Op) -> Op:
        match op:
            case Call():
                return Call(op.function, tuple(map(read, op.args)))
            case If(condition, then, otherwise):
                return If(read(condition), block_copy(then), block_copy(otherwise))
        count = None if op.count is None else read(op.count)
        return Loop(count, fresh(op.index), tuple(map(slot_copy, op.slots)), block_copy(op.body))

    def block_copy(inner: Block) -> Block:
        bindings = [
            Binding(tuple(map(fresh, b.outs)), op_copy(b.op), b.span) for b in inner.bindings
        ]
        return Block(tuple(bindings), tuple(map(read, inner.results)))

    return block_copy(block)
