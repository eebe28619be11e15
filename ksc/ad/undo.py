"""Undo the forward pass's writes while the reverse is built. See Note [Overwritten arrays].

    u = $set t x i       =>       old = t[i];  u = $set t x i;  ...  t' = $set u' old i

Here t' is t *restored*: it has t's value at every element that is read again. It starts as the
final array, and goes back through branches and loops as a cotangent does.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from ksc.ad.overwrites import Overwrites
from ksc.ad.tape import Tape, plan_tape
from ksc.lang.editing import substitute
from ksc.lang.ir import (
    Atom,
    Binding,
    Block,
    Call,
    Carry,
    Const,
    Loop,
    Var,
    blocks,
    captures,
    operands,
    reads,
    walk,
)
from ksc.lang.prims import WRITES, Prim
from ksc.lang.types import Tensor, row_type
from ksc.opt.dead import prune
from ksc.opt.simplify import Simplifier

Restored: TypeAlias = Mapping[Atom, Atom]


class UndoLog:
    """It records the `logged` writes. With None it finds the `wanted` ones, for a second try."""

    def __init__(self, found: Overwrites, b: Simplifier, logged: Collection[Var] | None) -> None:
        self.found, self.b, self.logged = found, b, logged
        self.wanted: set[Var] = set()
        self.restored: dict[Atom, Atom] = {}

    # Restoring

    def take(self, array: Atom) -> Atom:
        """A version that nothing overwrites stands for itself."""
        return self.restored.pop(array, array)

    def reaching(self, results: Iterable[Atom], later: Sequence[Atom | None]) -> Restored:
        """Start on a block, some of whose results are restored. Gives all that is known there."""
        self.restored.update((x, array) for x, array in zip(results, later, strict=True) if array)
        return dict(self.restored)

    def undo(self, binding: Binding) -> list[Binding]:
        """Go back through a call. Gives the bindings that must precede it in the forward pass."""
        match binding:
            case Binding((out,), Call(Prim.MOVE, (array,))) if self.found.is_restorable(array):
                self.restored[array] = self.take(out)
            case Binding((out,), Call(prim, (array, *_)) as write) if prim in WRITES:
                if self.found.is_restorable(array):
                    self.restored[array] = self.take(out)
                if out in (self.logged or ()):
                    return self._log(write)
        return []

    def _log(self, write: Call) -> list[Binding]:
        b, (array, _, *path) = self.b, write.args
        saving, old = [], array
        for index in path:
            read = Call(b.primitive("$at", (index, old)), (index, old))
            old = Var("old", row_type(old.type))
            saving.append(Binding((old,), read, b.span))
            b.adopt(saving[-1])
            self.found.volatile.update([old] if isinstance(old.type, Tensor) else ())
        if not path:
            self.restored[array] = old
            return []
        args = self.restored[array], old, *path
        function = write.function if write.prim is Prim.REPLACE else b.primitive("$set", args)
        (self.restored[array],) = b.call(function, args)
        return saving

    def consumed_by(self, branch: Binding) -> list[Var]:
        """The outer arrays that a branch may overwrite, if they are restored."""
        arrays = [x for x in captures(branch.op) if x in self.found.moved]
        inside = {x for arm in blocks(branch.op) for x in _moved_in(arm)} if arrays else set()
        return [x for x in arrays if x in inside and self.found.is_restorable(x)]

    def states_of(self, loop: Loop) -> dict[int, Carry]:
        """The arrays that a loop overwrites, if they are restored, by slot."""
        return {
            position: slot
            for position, slot in enumerate(loop.slots)
            if isinstance(slot, Carry) and self.found.is_restorable(slot.param)
            if slot.param in self.found.owned.demanded
        }

    def passes_through(self, binding: Binding) -> bool:
        if isinstance(loop := binding.op, Loop):
            return bool(self.states_of(loop))
        return bool(self.found.moved and self.consumed_by(binding))

    # Reading again

    def plan(
        self,
        forward: Block,
        unsaved: Collection[Var],
        reverse: Block,
        at_end: Restored | None = None,
    ) -> tuple[Block, Tape]:
        """A block's tape, given the arrays as they are restored when its reverse starts.

        The outermost block runs once, and stores what it has read.
        """
        facts, volatile = self.b.facts, self.found.volatile
        if not volatile:
            return forward, plan_tape(forward, unsaved, reverse, facts)
        forward, reverse = self._with_shapes(forward, prune(reverse, facts))
        if at_end is None:
            return forward, plan_tape(forward, unsaved, reverse, facts, volatile)
        replay = _Replay(self, forward, at_end)
        bindings = [new for old in forward.bindings for new in replay.of(old)]
        tape = plan_tape(Block(tuple(bindings), forward.results), unsaved, reverse, facts, volatile)
        for binding in walk(tape.reverse):
            self.wanted.update(*(replay.logs.get(out, ()) for out in binding.outs))
        return forward, tape

    def _with_shapes(self, forward: Block, reverse: Block) -> tuple[Block, Block]:
        """Measure in the forward pass the volatile arrays whose shapes the reverse asks for."""
        volatile, homes = self.found.volatile, self.found.uses.home
        moved: dict[Binding, None] = {}
        for binding in reverse.bindings:
            match binding:
                case Binding((out,), Call(Prim.SIZE | Prim.ZERO | Prim.AT as prim, (first, array))):
                    if array in volatile and (isinstance(first, Const) or first in homes):
                        moved[binding] = None
                        volatile.update([out] if prim is Prim.AT and _is_row(out) else ())
        rest = tuple(binding for binding in reverse.bindings if binding not in moved)
        return Block((*forward.bindings, *moved), forward.results), Block(rest, reverse.results)


class _Replay:
    """A block's bindings, reading restored arrays in place of volatile ones wherever they can."""

    def __init__(self, log: UndoLog, forward: Block, at_end: Restored) -> None:
        self.found, self.logged, self.at_end = log.found, log.logged, at_end
        self.logs: dict[Var, frozenset[Var]] = {}  # for each element that can be read again
        self._moved = set(_moved_in(forward))
        first = self.found.versions.first
        self._last = {first(out): out for binding in forward.bindings for out in binding.outs}

    def of(self, binding: Binding) -> Sequence[Binding]:
        arrays = [var for var in reads(binding.op) if var in self.found.volatile]
        if not (arrays and self._can_replay(binding)):
            return [binding]
        rows: list[Binding] = []
        mapping = {array: self._stand_in(array, rows) for array in arrays}
        return [*rows, *substitute(Block((binding,), ()), mapping).bindings]

    def _stand_in(self, array: Atom, rows: list[Binding]) -> Atom:
        match self.found.uses.code.op_of(array):
            case Call(Prim.AT, (index, whole)) as call:
                read = Call(call.function, (index, self._stand_in(whole, rows)))
                rows.append(Binding((Var("row", array.type),), read, None))
                return rows[-1].outs[0]
        restored = self._restored(array)
        assert restored
        return restored

    def _last_version(self, array: Atom) -> Atom:
        return self._last.get(self.found.versions.first(array), array)

    def _restored(self, array: Atom) -> Atom | None:
        last = self._last_version(array)
        is_gone = last in self.found.marked or last in self._moved
        return self.at_end.get(last, None if is_gone else last)

    def _can_replay(self, whole: Binding) -> bool:
        """Whether it only reads elements of volatile arrays, each of which is still there."""
        volatile, homes = self.found.volatile, self.found.uses.home
        if not whole.outs or whole.outs[0] not in homes or not volatile.isdisjoint(whole.outs):
            return False
        logs = {}
        for binding in walk(Block((whole,), ())):
            results = [result for block in blocks(binding.op) for result in block.results]
            if volatile.isdisjoint([*operands(binding.op), *results]):
                continue
            match binding:
                case Binding((out,), Call(Prim.AT, (_, array))) if out in homes:
                    root = self.found.uses.code.path_to(array)[0]
                    if not (root in self.found.moved and self._restored(root)):
                        return False
                    if not _is_row(out):
                        logs[out] = self._log_for(out, root, homes[whole.outs[0]])
                    elif out not in volatile:  # so that its uses are not seen here
                        return False
                case _:
                    return False
        usable = {element: log for element, log in logs.items() if log is not None}
        self.logs |= usable
        return len(usable) == len(logs) and bool(logs)

    def _log_for(self, element: Var, array: Atom, block: Block) -> frozenset[Var] | None:
        log = self.found.log_for(element)
        if log is None or not (self.logged is None or log.issubset(self.logged)):
            return None
        is_last = self._last_version(array) is array
        return log if is_last or not (log and self.found.changes_within(element, block)) else None


def _moved_in(block: Block) -> Iterator[Atom]:
    calls = (binding.op for binding in walk(block) if isinstance(binding.op, Call))
    return (call.args[0] for call in calls if call.prim is Prim.MOVE)


def _is_row(var: Var) -> bool:
    return isinstance(var.type, Tensor)
