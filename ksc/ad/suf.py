"""Single use form: every variable is read exactly once.

    y = mul x x      =>      x1, x2 = dup x
                             y = mul x1 x2

A variable that nothing reads goes to `elim`. Sharing is then explicit, and the reverse pass need
not track it: `dup` reverses to a sum, `elim` to a zero, and each variable has one cotangent.

A branch or a loop counts as one use of what it captures, and is in this form inside.

If the program has its own rule for `dup$n` or `elim` at some type, the form calls the function
that has that rule: see Note [Two scopes].
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cache

from ksc.lang.editing import with_blocks, with_operands
from ksc.lang.errors import Span
from ksc.lang.ir import (
    NOTHING,
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Function,
    Loop,
    Var,
    captures,
    loop_params,
    operands,
    reads,
    walk,
)
from ksc.lang.prims import Prim
from ksc.lang.symbols import Symbols
from ksc.lang.types import UNIT, Type, has_derivative
from ksc.lang.verifier import verify_single_use


def single_use_form(body: Body, symbols: Symbols, *, own_rules: bool = True) -> Body:
    """Without `own_rules`, `dup` and `elim` are always the prelude's."""

    @cache
    def function_for(uses: int, leaf: Type) -> Function:
        function = sharing(symbols, uses, leaf)
        own = symbols.lookup(function.name) if own_rules and has_derivative(leaf) else function
        return own if own.made_from is function else function  # and not one that has its name

    converted = Body(body.params, _convert(body.block, {p: p for p in body.params}, function_for))
    verify_single_use(converted)
    return converted


def sharing(symbols: Symbols, uses: int, leaf: Type) -> Function:
    """The prelude's `dup$n` or `elim`."""
    return symbols.builtin(f"dup${uses}" if uses else "elim", (leaf,))


def own_sharing(block: Block, prim: Prim) -> list[Call]:
    """The calls of `dup` or of `elim` for which the program has its own rule."""
    calls = (binding.op for binding in walk(block) if isinstance(binding.op, Call))
    return [c for c in calls if c.function.made_from and c.function.made_from.prim is prim]


def _convert(
    block: Block, given: dict[Var, Var], function_for: Callable[[int, Type], Function]
) -> Block:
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
        function = function_for(count, var.type)
        outs = [Var(var.name, var.type) for _ in range(count)]
        bindings.append(Binding(tuple(outs) or (Var("_", UNIT),), Call(function, (source,)), span))
        unused_copies[var] = outs  # the last use gets the first copy, as it is the first reversed

    def use(atom: Atom) -> Atom:
        return unused_copies[atom].pop() if isinstance(atom, Var) else atom

    def step(binding: Binding) -> Binding:
        op = binding.op
        inner = {var: unused_copies[var].pop() for var in captures(op)}
        if isinstance(op, Loop):
            inner |= {param: param for param in loop_params(op)}
        renamed = Binding(binding.outs, with_operands(op, map(use, operands(op))), binding.span)
        return with_blocks(renamed, lambda nested: _convert(nested, inner, function_for))

    for var, source in given.items():
        share(var, source, None)
    for binding in block.bindings:
        bindings.append(step(binding))
        for out in binding.outs:
            share(out, out, binding.span)
    return Block(tuple(bindings), tuple(map(use, block.results)))


class Erasure:
    """The forward pass of code in single use form. That of `dup` and `elim` does nothing:

    x1, x2 = dup x;  y = mul x1 x2      =>      y = mul x x
    """

    def __init__(self, block: Block) -> None:
        self._values: dict[Atom, Atom] = {}
        self.bindings: dict[Binding, Binding] = {}  # for each that is not erased
        self.block = self._block(block)

    def value(self, atom: Atom) -> Atom:
        """What a copy is a copy of."""
        return self._values.get(atom, atom)

    def _block(self, block: Block) -> Block:
        kept = []
        for binding in block.bindings:
            match binding.op:
                case Call(Prim.DUP, (source,)):
                    self._values.update(dict.fromkeys(binding.outs, self.value(source)))
                case Call(Prim.ELIM, (_,)):
                    self._values[binding.outs[0]] = NOTHING
                case op:
                    op = with_operands(op, map(self.value, operands(op)))
                    renamed = Binding(binding.outs, op, binding.span)
                    self.bindings[binding] = with_blocks(renamed, self._block)
                    kept.append(self.bindings[binding])
        return Block(tuple(kept), tuple(map(self.value, block.results)))
