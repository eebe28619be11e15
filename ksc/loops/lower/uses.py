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
    Stack,
    Var,
    blocks,
    loop_params,
    operands,
)
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, Tensor, Type, is_flat, scalar_of
from ksc.opt.definitions import Definitions
from ksc.opt.freshness import is_fresh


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
        self.code = Definitions.of(body.block)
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

    def owner(self, block: Block) -> Binding | None:
        """The branch or loop that a block belongs to."""
        return self.parent[block][0] if block in self.parent else None

    def is_indexed_within(self, var: Var, binding: Binding) -> bool:
        uses = self.indexed.get(var, ())
        return any(binding in self.between(use.block, self.home[var]) for use in uses)

    def is_fresh(self, atom: Atom) -> bool:
        return atom in self.home and is_fresh(self.code, atom, self.home[atom].defined)

    def aliases(self, use: Use) -> list[Var]:
        """The variables that may share memory with an array, because of this use of it."""
        binding = use.binding or self.parent[use.block][0]
        outs = list(binding.outs if use.binding else [binding.outs[use.position]])
        if isinstance(loop := binding.op, Loop):
            if use.binding is None and isinstance(loop.slots[use.position], Stack):
                return [out for out in outs if not is_flat(out.type) or scalar_of(out.type) is BOG]
            outs += [slot.param for slot in loop.slots if isinstance(slot, Carry)]
        return [out for out in outs if holds_memory(out.type)]

    def _find_dense(self, results: Collection[Atom]) -> set[Atom]:
        """The arrays that will be wanted element by element, however sparsely they were made.

        A sum that is one of these gets a buffer. Any other is deferred: see Note [Destinations].
        """
        pending = list(results)
        for atom, uses in self.of.items():
            shared = len([use for use in uses if use.block is self.home.get(atom)]) > 1
            if is_flat(atom.type) and (
                shared or self._is_unconditional(self.indexed.get(atom, []), atom)
            ):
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
            match self.code.op_of(atom), self.code.slot_of(atom):
                case If(_, then, otherwise), _:
                    pending += [
                        arm.results[self.code.position_of(atom)] for arm in (then, otherwise)
                    ]
                case _, (_, Stack(), row):
                    pending.append(row)
                case Call(Prim.VEC | Prim.STACK | Prim.PLUS, parts), _:
                    pending += parts
                case Call(Prim.AT, (index, whole)), _ if self._reads_every_row(index, whole, atom):
                    pending.append(whole)
        return dense

    def _is_unconditional(self, uses: list[Use], atom: Atom) -> bool:
        """Whether one of the uses is under no branch that the array itself is not under."""
        return any(
            not any(isinstance(each.op, If) for each in self.between(use.block, self.home[atom]))
            for use in uses
        )

    def _reads_every_row(self, index: Atom, whole: Atom, row: Atom) -> bool:
        """Whether rows are taken in a loop, and not just here and there."""
        path = list(self.between(self.home[row], self.home[whole]))
        in_loop = bool(path) and all(isinstance(each.op, Loop) for each in path)
        return in_loop and isinstance(index, Var) and scalar_of(whole.type) is not BOG
