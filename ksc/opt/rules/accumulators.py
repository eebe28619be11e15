"""Find the states of a loop that are only ever added to, so that they can become sums.

    fold (λs x. if p x then s + f x else s) z          =   z + sum (λx. if p x then f x else 0)
    fold (λs x. build (size s) (λi. s[i] + f x i)) z   =   z + sum (λx. build (size z) (f x))

A sum may be reordered, and so can have lanes and threads, and keep its digits in float32.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ksc.lang.ir import (
    Atom,
    Binding,
    Block,
    Call,
    Carry,
    Const,
    If,
    Loop,
    Stack,
    Sum,
    blocks,
    operands,
)
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, FLOAT, INTEGER, scalar_of


@dataclass(frozen=True, slots=True)
class _Part:
    """The state of a slot, or the row or the element of it that the indices lead to."""

    slot: int
    indices: tuple[Atom, ...] = ()


def accumulators(loop: Loop) -> list[int]:
    """The slots whose result is their state plus terms that do not depend on it."""
    flow = _Flow()
    for position, slot in enumerate(loop.slots):
        if isinstance(slot, Carry) and scalar_of(slot.param.type) in (FLOAT, INTEGER, BOG):
            flow.part_of[slot.param] = _Part(position)
    if not flow.part_of:
        return []
    flow.block(loop.body)
    results = loop.body.results
    kept = {k for k, result in enumerate(results) if flow.part_of.get(result) == _Part(k)}
    flow.escape([result for k, result in enumerate(results) if k not in kept])
    return sorted(kept - flow.escaped)


class _Flow:
    def __init__(self) -> None:
        self.part_of: dict[Atom, _Part] = {}  # the values that are a part of a state plus something
        self.size_of: dict[Atom | None, set[tuple[_Part, object]]] = {}  # along an axis
        self.compared: dict[Atom, Sequence[Atom]] = {}  # by each test for equality
        self.escaped: set[int] = set()  # the slots that are put to any other use

    def block(self, block: Block) -> None:
        for binding in block.bindings:
            known = self.size_of
            for inner in blocks(binding.op):
                self.size_of = dict(known)  # what it checks holds only there
                self.block(inner)
            self.size_of = known
            self._note_equal_sizes(binding)
            self.escape(self._binding(binding))

    def _note_equal_sizes(self, binding: Binding) -> None:
        match binding.op:
            case Call(Prim.EQ, pair):
                self.compared[binding.outs[0]] = pair
            case Call(Prim.REQUIRE, (holds, *_)) if sizes := self.compared.get(holds):
                parts = {part for size in sizes for part in self.size_of.get(size, ())}
                self.size_of.update(dict.fromkeys(sizes, parts))

    def _binding(self, binding: Binding) -> Sequence[Atom]:
        """Gives what it reads in any other way."""
        if isinstance(op := binding.op, Call) and self.part_of.keys().isdisjoint(op.args):
            return ()
        match op:
            case Call(Prim.ADD | Prim.PLUS, (left, right)) if right in self.part_of:
                self._pass_on(binding.outs[0], right)
                return (left,)
            case Call(Prim.ADD | Prim.PLUS | Prim.SUB, (left, right)):
                self._pass_on(binding.outs[0], left)
                return (right,)
            case Call(Prim.SELECT, (_, then, otherwise)):
                self._pass_on(binding.outs[0], then, otherwise)
                return ()
            case Call(Prim.AT, (index, whole)) if part := self.part_of.get(whole):
                self.part_of[binding.outs[0]] = replace(part, indices=(*part.indices, index))
                return (index,)
            case Call(Prim.SIZE, (Const(axis), whole)) if whole in self.part_of:
                self.size_of[binding.outs[0]] = {(self.part_of[whole], axis)}
                return ()
            case If(_, then, otherwise):
                for out, *arms in zip(binding.outs, then.results, otherwise.results, strict=True):
                    self._pass_on(out, *arms)
                return ()
            case Loop(_, _, _, body):
                others = [*operands(op), *body.results]
                for passed in self._through(op, binding.outs):
                    others.remove(passed)
                return others
        return operands(op)

    def _through(self, loop: Loop, outs: Sequence[Atom]) -> Iterator[Atom]:
        """What an inner loop passes on: the start of a sum, and rows that it stacks again."""
        for slot, result, out in zip(loop.slots, loop.body.results, outs, strict=True):
            match slot, self.part_of.get(result):
                case Sum(init), _ if init:
                    self._pass_on(out, init)
                    yield init
                case Stack(), _Part(position, (*outer, loop.index)):
                    if self._is_size(loop.count, whole := _Part(position, tuple(outer))):
                        self.part_of[out] = whole
                        yield result

    def _is_size(self, count: Atom | None, part: _Part) -> bool:
        return any(
            (_Part(part.slot, part.indices[:k]), len(part.indices) - k)
            in self.size_of.get(count, ())
            for k in range(len(part.indices) + 1)
        )

    def _pass_on(self, out: Atom, *choices: Atom) -> None:
        first, *others = {self.part_of.get(choice) for choice in choices}
        if others:
            self.escape(choices)
        elif first is not None:
            self.part_of[out] = first

    def escape(self, atoms: Sequence[Atom]) -> None:
        self.escaped.update(self.part_of[atom].slot for atom in atoms if atom in self.part_of)
