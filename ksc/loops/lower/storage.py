"""How a body's arrays are used, which decides how they are stored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection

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
    Sum,
    Var,
)
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, is_flat, scalar_of
from ksc.opt.definitions import Definitions
from ksc.opt.freshness import is_fresh
from ksc.opt.updates.versions import Versions
from ksc.opt.uses import Use, Uses


def is_sum(code: Definitions, array: Atom) -> bool:
    """Whether, on every path, an array is made by adding to zeros."""
    match code.op_of(array), code.slot_of(array):
        case If(_, then, otherwise), _ if isinstance(array, Var):
            k = code.position_of(array)
            return all(is_sum(code, arm.results[k]) for arm in (then, otherwise))
        case (Call(Prim.ONEHOT | Prim.PLUS), _) | (_, (_, Sum(), _)):
            return True
    return code.is_zero(array)


class Storage(Uses):
    """`indexes` says which arguments a callee indexes; `whole` results are wanted in memory."""

    def __init__(
        self, body: Body, indexes: Callable[[Function], Collection[int]], *, whole: bool
    ) -> None:
        super().__init__(body)
        self.indexed: dict[Atom, list[Use]] = defaultdict(list)
        for atom, uses in self.of.items():
            for use in uses:
                call = use.binding and use.binding.op
                if isinstance(call, Call) and use.position in indexes(call.function):
                    self.indexed[atom].append(use)
        self.dense = self._find_dense(body.block, whole=whole)
        self.versions = Versions(body.block)

    def is_indexed_within(self, var: Var, binding: Binding) -> bool:
        uses = self.indexed.get(var, ())
        return any(binding in self.between(use.block, self.home[var]) for use in uses)

    def is_fresh(self, atom: Atom) -> bool:
        return atom in self.home and is_fresh(self.code, atom, self.home[atom].defined)

    def _find_dense(self, top: Block, *, whole: bool) -> set[Atom]:
        """The arrays that will be wanted element by element, however sparsely they were made.

        A sum that is one of these gets a buffer. Any other is deferred: see Note [Destinations].
        """
        pending = list(top.results if whole else ())
        for atom, uses in self.of.items():
            shared = len([use for use in uses if use.block is self.home.get(atom)]) > 1
            indexed = self.indexed.get(atom, [])
            # What a whole call makes only once is worth a buffer if it is indexed on any path.
            is_wanted = indexed and (
                (whole and self._runs_once(self.home[atom], top))
                or self._is_unconditional(indexed, atom)
            )
            if is_flat(atom.type) and (shared or is_wanted):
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
                case Call(Prim.AT, (index, rows)), _ if self._reads_every_row(index, rows, atom):
                    pending.append(rows)
        return dense

    def _runs_once(self, block: Block, top: Block) -> bool:
        return all(isinstance(each.op, If) for each in self.between(block, top))

    def _is_unconditional(self, uses: list[Use], atom: Atom) -> bool:
        """Whether every way through the branches below the array's block leads to a use."""
        pending = [use.block for use in uses]
        using: set[Block] = set()
        while pending:
            if (block := pending.pop()) is self.home[atom]:
                return True
            if block not in using:
                using.add(block)
                binding, outer = self.parent[block]
                op = binding.op
                if not isinstance(op, If) or {op.then, op.otherwise} <= using:
                    pending.append(outer)
        return False

    def _reads_every_row(self, index: Atom, whole: Atom, row: Atom) -> bool:
        """Whether rows are taken in a loop, and not just here and there."""
        path = list(self.between(self.home[row], self.home[whole]))
        in_loop = bool(path) and all(isinstance(each.op, Loop) for each in path)
        return in_loop and isinstance(index, Var) and scalar_of(whole.type) is not BOG
