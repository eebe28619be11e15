"""Where a body uses its arrays and boxes, and what may share memory with them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ksc.lang.ir import (
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Carry,
    If,
    Loop,
    More,
    Stack,
    Var,
    blocks,
    loop_params,
    operands,
)
from ksc.lang.prims import WRITES, Prim
from ksc.lang.types import BOG, Tensor, Type, is_flat, scalar_of
from ksc.opt.definitions import Definitions

_ALWAYS_NEW = (Prim.VEC, Prim.STACK, Prim.CONTRACT, Prim.ZERO)  # if the result is flat


def holds_memory(leaf: Type) -> bool:
    return isinstance(leaf, Tensor) or leaf is BOG


@dataclass(frozen=True, slots=True)
class Use:
    """An operand of `binding`, or if that is None, a result of `block`."""

    block: Block
    binding: Binding | None
    position: int

    @property
    def atom(self) -> Atom:
        return (operands(self.binding.op) if self.binding else self.block.results)[self.position]


class Uses:
    def __init__(self, body: Body) -> None:
        self.of: dict[Atom, list[Use]] = defaultdict(list)
        self.code = Definitions.of(body.block)
        self.home: dict[Atom, Block] = dict.fromkeys(body.params, body.block)
        self.parent: dict[Block, tuple[Binding, Block]] = {}
        self._visit(body.block)

    def _visit(self, block: Block) -> None:
        for binding in block.bindings:
            op = binding.op
            for position, atom in enumerate(operands(op)):
                if holds_memory(atom.type):
                    self.of[atom].append(Use(block, binding, position))
            for inner in blocks(op):
                self.parent[inner] = binding, block
                self.home.update(
                    dict.fromkeys(loop_params(op) if isinstance(op, Loop) else (), inner)
                )
                self._visit(inner)
            self.home.update(dict.fromkeys(binding.outs, block))
        for position, atom in enumerate(block.results):
            if holds_memory(atom.type):
                self.of[atom].append(Use(block, None, position))

    def between(self, block: Block, outer: Block) -> Iterator[Binding]:
        """The branches and loops that lead from a block out to one that contains it."""
        while block is not outer:
            binding, block = self.parent[block]
            yield binding

    def path(self, block: Block, binding: Binding | None) -> list[tuple[Block, Binding | None]]:
        """The blocks around a place, outermost first, each with its binding that leads there."""
        found = [(block, binding)]
        while block in self.parent:
            binding, block = self.parent[block]
            found.append((block, binding))
        return found[::-1]

    def only_use(self, var: Var) -> Use | None:
        """The use of a variable that has just one, in its own block."""
        match self.of.get(var):
            case [use] if use.block is self.home[var]:
                return use
        return None

    def owner(self, block: Block) -> Binding | None:
        """The branch or loop that a block belongs to."""
        return self.parent[block][0] if block in self.parent else None

    def aliases(self, use: Use) -> list[Var]:
        """The variables that may share memory with an array, because of this use of it."""
        binding = use.binding or self.parent[use.block][0]
        holders = [out for out in binding.outs if holds_memory(out.type)]
        has_boxes = scalar_of(use.atom.type) is BOG  # a copy of them still reaches what they hold
        match binding.op:
            case Call() if has_boxes:
                return holders
            case Call(prim) if prim is Prim.COPY or (prim in WRITES and use.position):
                return []
            case Call(prim):
                return [y for y in holders if not (prim in _ALWAYS_NEW and is_flat(y.type))]
            case If():
                return [binding.outs[use.position]]
        loop = binding.op
        position = slot_positions(loop).index(use.position) if use.binding else use.position
        match loop.slots[position], binding.outs[position]:
            case Carry(param), out:
                return [param, out]
            case Stack(), out if is_flat(out.type) and not has_boxes:
                return []
        return [binding.outs[position]]


def slot_positions(loop: Loop) -> list[int | None]:
    """For each slot, where its initial value stands among the loop's operands, if it has one."""
    found: list[int | None] = []
    position = int(loop.count is not None)
    for slot in loop.slots:
        has_init = not isinstance(slot, Stack | More) and slot.init is not None
        found.append(position if has_init else None)
        position += len(slot.extents) if isinstance(slot, Stack) else has_init
    return found
