"""Values as rows of leaves, and the blocks that the checker writes as it goes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ksc.lang.editing import renamed
from ksc.lang.errors import Span
from ksc.lang.ir import (
    NOTHING,
    Atom,
    Binding,
    Block,
    Body,
    Function,
    Op,
    Var,
)
from ksc.lang.types import UNIT, Tuple, Type, leaves, packed

# Names for a value that is about to be computed: one, or one for each member of a tuple.
Hint: TypeAlias = tuple[str, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Value:
    """What an expression denotes.

    A `lam` and `([D f] x)` have no leaves. They exist only while checking, as their `meaning`.
    So does a pack, as the list of its members: see Note [Repetition].
    """

    type: Type
    atoms: tuple[Atom, ...]
    meaning: Body | Jacobian | list[Value] | None = None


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


def members_of(value: Value) -> list[Value]:
    """The members of a tuple. Any other value is its own only member."""
    return split(value, value.type.members) if isinstance(value.type, Tuple) else [value]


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
