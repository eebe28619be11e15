"""How a body's arrays are used, which decides how they are stored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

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
    blocks,
    loop_params,
    operands,
)
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, Tensor, Type, is_flat, scalar_of


def holds_memory(leaf: Type) -> bool:
    return isinstance(leaf, Tensor) or leaf is BOG


@dataclass(frozen=True, slots=True)
class Use:
    """An operand of `binding`, or if that is None, a result of `block`."""

    block: Block
    binding: Binding | None
    position: int


class Uses:
    """`indexes` says which arguments a callee indexes; `whole` results are wanted in memory."""

    def __init__(
        self, body: Body, indexes: Callable[[Function], Collection[int]], *, whole: bool
    ) -> None:
        self.of: dict[Atom, list[Use]] = defaultdict(list)
        self.definition: dict[Atom, Binding] = {}
        self.home: dict[Atom, Block] = dict.fromkeys(body.params, body.block)
        self.parent: dict[Block, tuple[Binding, Block]] = {}
        self.indexed: dict[Atom, list[Use]] = defaultdict(list)
        self._indexes = indexes
        self._visit(body.block)
        self.dense = self._find_dense(body.block.results if whole else ())

    def _visit(self, block: Block) -> None:
        for binding in block.bindings:
            op = binding.op
            for position, atom in enumerate(operands(op)):
                if holds_memory(atom.type):
                    use = Use(block, binding, position)
                    self.of[atom].append(use)
                    if isinstance(op, Call) and position in self._indexes(op.function):
                        self.indexed[atom].append(use)
            for inner in blocks(op):
                self.parent[inner] = binding, block
                self.home.update(
                    dict.fromkeys(loop_params(op) if isinstance(op, Loop) else (), inner)
                )
                self._visit(inner)
            self.definition.update(dict.fromkeys(binding.outs, binding))
            self.home.update(dict.fromkeys(binding.outs, block))
        for position, atom in enumerate(block.results):
            if holds_memory(atom.type):
                self.of[atom].append(Use(block, None, position))

    def between(self, block: Block, outer: Block) -> Iterator[Binding]:
        """The branches and loops that lead from a block out to one that contains it."""
        while block is not outer:
            binding, block = self.parent[block]
            yield binding

    def only_use(self, var: Var) -> Use | None:
        """The use of a variable that has just one, in its own block."""
        match self.of.get(var):
            case [use] if use.block is self.home[var]:
                return use
        return None

    def made_by(self, atom: Atom) -> tuple[Call | If | Slot | None, list[Atom]]:
        """The call, branch or slot that makes a value, and the block results that go into it."""
        binding = self.definition.get(atom)
        if binding is None or not isinstance(atom, Var):
            return None, []
        op, position = binding.op, binding.outs.index(atom)
        results = [inner.results[position] for inner in blocks(op)]
        return op.slots[position] if isinstance(op, Loop) else op, results

    def is_new(self, atom: Atom, block: Block) -> bool:
        """Whether a block makes all of an array's elements, so that storing it costs no more."""
        if self.home.get(atom) is not block:
            return False
        match self.made_by(atom):
            case Call(Prim.VEC | Prim.STACK | Prim.CONTRACT) | Stack(), _:
                return True
            case Call(Prim.PLUS, args), _:
                return any(self.is_new(arg, block) for arg in args)
            case Sum(init), [term] if init:
                (body,) = blocks(self.definition[atom].op)
                return self.is_new(term, body) or self.is_new(init, block)
            case If(_, then, otherwise), [left, right]:
                return self.is_new(left, then) and self.is_new(right, otherwise)
        return False

    def _find_dense(self, results: Collection[Atom]) -> set[Atom]:
        """The arrays that will be wanted element by element, however sparsely they were made.

        A sum that is one of these gets a buffer. Any other is deferred: see Note [Destinations].
        """
        pending = list(results)
        for atom, uses in self.of.items():
            shared = len([use for use in uses if use.block is self.home.get(atom)]) > 1
            if is_flat(atom.type) and (shared or self._surely(self.indexed.get(atom, []), atom)):
                pending.append(atom)
        dense: set[Atom] = set()
        carried = {
            slot.param: (slot.init, result)
            for block, (binding, _) in self.parent.items()
            if isinstance(binding.op, Loop)
            for slot, result in zip(binding.op.slots, block.results, strict=True)
            if isinstance(slot, Carry)
        }
        while pending:
            atom = pending.pop()
            if atom in dense or not isinstance(atom, Var):
                continue
            dense.add(atom)
            pending += carried.get(atom, ())
            match self.made_by(atom):
                case If() | Stack(), parts:
                    pending += parts
                case Call(Prim.VEC | Prim.STACK | Prim.PLUS, parts_of), _:
                    pending += parts_of
                case Call(Prim.AT, (index, whole)), _ if self._covers(index, whole, atom):
                    pending.append(whole)
        return dense

    def _surely(self, uses: list[Use], atom: Atom) -> bool:
        """Whether one of the uses is under no branch that the array itself is not under."""
        return any(
            not any(isinstance(each.op, If) for each in self.between(use.block, self.home[atom]))
            for use in uses
        )

    def _covers(self, index: Atom, whole: Atom, row: Atom) -> bool:
        """Whether rows are taken in a loop, and not just here and there."""
        path = list(self.between(self.home[row], self.home[whole]))
        in_loop = bool(path) and all(isinstance(each.op, Loop) for each in path)
        return in_loop and isinstance(index, Var) and scalar_of(whole.type) is not BOG
