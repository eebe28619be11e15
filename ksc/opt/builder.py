"""The builder, through which all new core IR is made.

It simplifies as it goes. Each call is offered to the rules of its primitive, then looked up
among the calls made so far (common subexpressions), and at last placed in the outermost scope
where it can safely run. So one walk that copies a program through a builder optimises it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

from ksc.lang.errors import Span
from ksc.lang.ir import (
    FALSE,
    NOTHING,
    TRUE,
    ZERO,
    Atom,
    Binding,
    Block,
    Call,
    Carry,
    Const,
    Function,
    Loop,
    More,
    Op,
    Slot,
    Stack,
    Var,
    blocks,
    integer,
    walk,
)
from ksc.lang.prims import Prim
from ksc.lang.types import (
    FLOAT,
    INTEGER,
    Tensor,
    Tuple,
    Type,
    depth,
    row_type,
    scalar_of,
    tangent,
)
from ksc.opt.definitions import Definitions
from ksc.opt.facts import Facts

Atoms: TypeAlias = tuple[Atom, ...]
Rule: TypeAlias = Callable[["Builder", Call], "Atom | Atoms | None"]

RULES: dict[Prim | None, list[Rule]] = defaultdict(list)
_MADE_ON_DEMAND = (Prim.VEC, Prim.BOX, Prim.AT)  # like arithmetic, these stay in their branches


def rule(*primitives: Prim) -> Callable[[Rule], Rule]:
    """Register a rewrite for calls of these primitives. It gives None where it does not apply."""

    def register(rewrite: Rule) -> Rule:
        for primitive in primitives:
            RULES[primitive].append(rewrite)
        return rewrite

    return register


@dataclass(eq=False)
class Scope:
    """A block under construction."""

    level: int
    is_loop: bool = False
    count: Atom | None = None
    is_open: bool = True
    bindings: list[Binding] = field(default_factory=list)
    defined: set[Var] = field(default_factory=set)

    def block(self, results: Sequence[Atom]) -> Block:
        return Block(tuple(self.bindings), tuple(results))


class Builder(Definitions):
    def __init__(self, facts: Facts, params: Sequence[Var] = ()) -> None:
        super().__init__()
        self.facts = facts
        self.span: Span | None = None
        self.scopes = [Scope(0)]
        self.home: dict[Var, Scope] = dict.fromkeys(params, self.scopes[0])
        self.index_below: dict[Var, Atom | None] = {}
        self.conditions: dict[Atom, Const] = {}
        self.non_negative: set[Var] = set()
        self.is_printing = False  # in a loop with output, which must keep its place among failures
        self._made: dict[tuple[Function, Atoms], tuple[Atoms, Scope]] = {}

    # Asking about what has been built

    def in_scope(self, atom: Atom) -> bool:
        return isinstance(atom, Const) or (atom in self.home and self.home[atom].is_open)

    def level(self, atom: Atom) -> int:
        return self.home[atom].level if isinstance(atom, Var) and atom in self.home else 0

    # Scopes

    @contextmanager
    def scope(self, *, is_loop: bool = False, count: Atom | None = None) -> Iterator[Scope]:
        inner = Scope(len(self.scopes), is_loop, count)
        self.scopes.append(inner)
        yield inner
        inner.is_open = False
        self.scopes.pop()

    @contextmanager
    def loop_scope(self, count: Atom | None, index: Var, slots: Sequence[Slot]) -> Iterator[Scope]:
        with self.scope(is_loop=True, count=count) as inner:
            self.introduce(index)
            self.index_below[index] = count
            self.non_negative.add(index)
            for slot in slots:
                if isinstance(slot, Carry):
                    self.introduce(slot.param)
                    self.carries[slot.param] = slot
            yield inner

    @contextmanager
    def branch_scope(self, condition: Atom, *, taken: bool) -> Iterator[Scope]:
        outer = self.conditions
        self.conditions = {**outer, condition: TRUE if taken else FALSE}
        with self.scope() as inner:
            yield inner
        self.conditions = outer

    @contextmanager
    def outside(self) -> Iterator[None]:
        """Build just before the innermost scope."""
        inner = self.scopes.pop()
        inner.is_open = False
        yield
        inner.is_open = True
        self.scopes.append(inner)

    # Making bindings

    def introduce(self, var: Var) -> Var:
        """Declare a variable that the innermost scope gets from outside the builder."""
        self.home[var] = self.scopes[-1]
        return var

    def adopt(self, binding: Binding, scope: Scope | None = None) -> None:
        """Take a binding's outputs to be available in a scope, without adding it to the block."""
        deeply = scope is None  # it was built elsewhere, so what is inside it is new too
        scope = scope or self.scopes[-1]
        scope.defined.update(binding.outs)
        for out in binding.outs:
            self.home[out] = scope
            self.definition[out] = binding
        op = binding.op
        for inner in blocks(op) if deeply else ():
            for nested in walk(inner):
                self.definition.update(dict.fromkeys(nested.outs, nested))
        if isinstance(op, Call) and not self.facts.traits(op.function).prints:
            self._made[op.function, op.args] = _without_units(binding.outs), scope
        if binding.outs and binding.outs[0].type is INTEGER and self._is_non_negative(op):
            self.non_negative.add(binding.outs[0])

    def keep(self, binding: Binding) -> None:
        """Add an existing binding as it is."""
        self.scopes[-1].bindings.append(binding)
        self.adopt(binding)

    def bind(
        self, op: Op, types: Sequence[Type], hints: Sequence[str] = (), scope: Scope | None = None
    ) -> Atoms:
        """Add an operation as it is."""
        names = hints if len(hints) == len(types) else ["t"] * len(types)
        binding = Binding(tuple(map(Var, names, types)), op, self.span)
        (scope or self.scopes[-1]).bindings.append(binding)
        self.adopt(binding, scope or self.scopes[-1])
        return _without_units(binding.outs)

    def call(self, function: Function, args: Sequence[Atom], hints: Sequence[str] = ()) -> Atoms:
        call = Call(function, tuple(args))
        key = function, call.args
        # A one-hot array that is shared has no single destination, and would be made in full.
        if (made := self._made.get(key)) and made[1].is_open and call.prim is not Prim.ONEHOT:
            return made[0]
        for rewrite in RULES.get(function.prim, ()):
            if (rewritten := rewrite(self, call)) is not None:
                results = rewritten if isinstance(rewritten, tuple) else (rewritten,)
                self._made[key] = results, self.scopes[-1]
                return results
        return self.bind(call, function.result_leaves, hints, self._place(call))

    def primitive(self, name: str, args: Sequence[Atom]) -> Function:
        return self.facts.symbols.builtin(name, tuple([arg.type for arg in args]))

    def prim(self, name: str, *args: Atom) -> Atom:
        return self.call(self.primitive(name, args), args)[0]

    def _place(self, call: Call) -> Scope:
        """Work that cannot fail leaves the loops on which it does not depend.

        Sizes and shapes leave branches too, so that they are known wherever they could be.
        """
        level = len(self.scopes) - 1
        if level and (self.facts.is_total(call) or self._is_safe_row(call)):
            earliest = max([self.level(arg) for arg in call.args])
            is_arithmetic = call.function.result is FLOAT or call.prim in _MADE_ON_DEMAND
            while level > earliest and (self.scopes[level].is_loop or not is_arithmetic):
                level -= 1
        return self.scopes[level]

    def _is_safe_row(self, call: Call) -> bool:
        match call:
            case Call(Prim.AT, (Var() as index, array)) if depth(array.type) > 1:
                return index in self.index_below and self.index_below[index] == self.size(array)
        return False

    def _is_non_negative(self, op: Op) -> bool:
        if not isinstance(op, Call):
            return isinstance(op, Loop) and op.count is None
        match op.prim:
            case Prim.SIZE | Prim.EXTENT | Prim.BOUND:
                return True
            case Prim.ADD | Prim.MUL | Prim.DIV | Prim.MOD | Prim.MIN:
                # A sum or product wraps only where it is too large to count or index anything.
                return all(map(self.is_non_negative, op.args)) and all(map(self._is_small, op.args))
            case Prim.MAX:
                return any(map(self.is_non_negative, op.args))
        return False

    def _is_small(self, atom: Atom) -> bool:
        if isinstance(atom, Const):
            return isinstance(atom.value, int) and atom.value < 2**16
        op = self.op_of(atom)
        return atom in self.index_below or (isinstance(op, Call) and op.prim is Prim.SIZE)

    def is_non_negative(self, atom: Atom) -> bool:
        if isinstance(atom, Const):
            return isinstance(atom.value, int) and atom.value >= 0
        return atom in self.non_negative

    def bind_loop(self, loop: Loop, hints: Sequence[str] = ()) -> Atoms:
        types = [_output_type(*pair) for pair in zip(loop.slots, loop.body.results, strict=True)]
        return self.bind(loop, types, hints)

    # Shorthands

    def size(self, array: Atom, axis: int = 0) -> Atom:
        return self.prim("$size", integer(axis), array)

    def if_inside(self, index: Atom, size: Atom, scalar: Atom) -> Atom:
        """The scalar, made to depend on a check of the index, which would else be dropped."""
        if (checked := self.prim("$bound", index, size)) == index:
            return scalar
        return self.prim("$select", self.prim("eq", checked, index), scalar, self.zero_like(scalar))

    def zero_like(self, atom: Atom, scalar: Type | None = None) -> Atom:
        zero = ZERO[scalar or scalar_of(atom.type)]
        return self.prim("$zero", zero, atom) if isinstance(atom.type, Tensor) else zero

    def zero_tangent(self, primal: Atom) -> Atom:
        return self.zero_like(primal, tangent(scalar_of(primal.type)))

    def placeholder(self, leaf: Type) -> Atom:
        """Some value of a type, for a place where none is read."""
        zero = ZERO[scalar_of(leaf)]
        return self.prim("$zeros", zero, *[integer(0)] * depth(leaf)) if depth(leaf) else zero


def _without_units(outs: Sequence[Var]) -> Atoms:
    """The only tuple that is a leaf is the empty one."""
    return tuple([NOTHING if isinstance(out.type, Tuple) else out for out in outs])


def _output_type(slot: Slot, result: Atom) -> Type:
    match slot:
        case More():
            return INTEGER
        case Stack(extents):
            element = result.type
            for _ in extents:
                element = row_type(element)
            return Tensor(1 + len(extents), element)
        case Carry(param):
            return param.type
    return (slot.init or result).type
