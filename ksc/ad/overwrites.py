"""Which arrays a forward pass overwrites, and what it takes to read them again in the reverse.

Note [Overwritten arrays]
To keep an array that is later updated in place would cost a copy at every step. So the reverse
pass gets what was read from one in another way:

1. From the final array, if nothing overwrites the element after it is read.
2. From the final array with some writes undone, if those are no more frequent than the read. Each
   saves what it overwrote in an *undo log*, which is a part of the tape like any other.
3. From the tape itself, which stores the scalar that was read.

The first is the second with an empty log. Only the reads that the reverse does need count.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from ksc.ad.tape import RECOMPUTE
from ksc.lang.ir import Atom, Binding, Block, Body, Call, Carry, Function, If, Loop, Var, walk
from ksc.lang.prims import WRITES, Prim
from ksc.lang.types import Tensor, Type, depth
from ksc.opt.freshness import is_fresh
from ksc.opt.optimiser import Optimiser
from ksc.opt.passes.inline import callees
from ksc.opt.updates.dependence import Access, Dependences
from ksc.opt.updates.marks import Owned
from ksc.opt.updates.ownership import Ownership
from ksc.opt.updates.plan import Positions
from ksc.opt.updates.sharing import Policy
from ksc.opt.updates.versions import Versions
from ksc.opt.uses import Uses


@dataclass(frozen=True, slots=True)
class Contract:
    """What a caller does with the arrays of a call, by their positions.

    It gives up the `given` arguments. It goes on to overwrite the `lent` ones, and the `demanded`
    results.
    """

    given: Positions = frozenset()
    lent: Positions = frozenset()
    demanded: Positions = frozenset()

    def __bool__(self) -> bool:
        return bool(self.given or self.lent or self.demanded)


NO_CONTRACT = Contract()


class Marker:
    """Marks what a forward pass will overwrite. A wrong guess would cost a copy, and no more."""

    def __init__(self, optimiser: Optimiser) -> None:
        self.facts = facts = optimiser.facts

        def body_of(function: Function) -> Body | None:
            is_opaque = function.define is None or facts.has_rules(function)
            return None if is_opaque else optimiser.optimised(function)

        # To keep an array that has just been made costs only a constant factor.
        policy = Policy(
            body_of,
            replaces_rows=False,
            keeps_new_arrays=True,
            is_rerun=lambda loop: RECOMPUTE in loop.directives,
        )
        self._ownership = Ownership(policy, facts)

    def marked(self, body: Body, contract: Contract, declared: Sequence[Type]) -> Owned:
        writes = body.block.has_writes or any(map(self.facts.writes, callees(body.block)))
        if not (writes or contract):
            return Owned(body)
        owned = self._ownership.marked(body, contract.given, contract.demanded, declared)
        lent = self._ownership.sharing.reach(owned.body, [body.params[k] for k in contract.lent])
        return replace(owned, overwritten={*owned.overwritten, *lent})


class Overwrites:
    """Of a forward pass with its marks. A *family* is all the versions that may share a buffer.

    No `volatile` array is sure to hold its value until the reverse pass.
    """

    def __init__(self, body: Body, owned: Owned, contract: Contract) -> None:
        self.uses, self.versions, self.owned = Uses(body), Versions(body.block), owned
        self.dependences = Dependences(self.uses)
        self._is_callee = bool(contract.given)
        self.marked: set[Atom] = set()  # the results of marks
        self.moved: set[Atom] = set()
        self.volatile: set[Atom] = set(owned.overwritten)
        self._parent: dict[Atom, Atom] = {}  # a forest of families
        for binding in walk(body.block):
            match binding:
                case Binding((out,), Call(Prim.MOVE, (array,))):
                    self.marked.add(out)
                    self.moved.add(array)
                    self.volatile.add(out)
                case Binding((out,), Call(Prim.COPY)):
                    self.marked.add(out)
            for earlier, later in self._steps(binding):
                self._parent[self._family(later)] = self._family(earlier)

        self._writes: dict[Atom, list[Access]] = defaultdict(list)
        self._carriers: dict[Atom, set[Loop]] = defaultdict(set)
        passed_on = list(body.block.results)
        for binding in walk(body.block):
            match op := binding.op:
                case Call(prim, (array, *_)) if prim in WRITES:
                    self._writes[self._family(array)] += self.dependences.writes(binding)
                case Call(None, args):
                    passed_on += args
                case Loop(_, _, slots):
                    for slot in (slot for slot in slots if isinstance(slot, Carry)):
                        self._carriers[self._family(slot.param)].add(op)
        lost = [*(body.params[k] for k in contract.lent), *self.marked.intersection(passed_on)]
        self._restorable = set(map(self._family, self.moved)) - set(map(self._family, lost))
        self.log_for = cache(self._log_for)

    def _steps(self, binding: Binding) -> Iterator[tuple[Atom, Atom]]:
        """The pairs of versions of which a binding makes one from the other."""
        match binding.op:
            case Call(prim, (array, *_)) if prim is Prim.MOVE or prim in WRITES:
                yield array, binding.outs[0]
            case If(_, then, otherwise):
                for out, *results in zip(
                    binding.outs, then.results, otherwise.results, strict=True
                ):
                    yield from ((result, out) for result in results if out in self.owned.demanded)
            case Loop(_, _, slots, body):
                for out, slot, result in zip(binding.outs, slots, body.results, strict=True):
                    if isinstance(slot, Carry) and slot.param in self.owned.demanded:
                        yield from ((each, slot.param) for each in (slot.init, result, out))

    def _family(self, array: Atom) -> Atom:
        while (parent := self._parent.get(array, array)) is not array:
            self._parent[array] = self._parent.get(parent, parent)
            array = parent
        return array

    def is_restorable(self, array: Atom) -> bool:
        """Whether no other function overwrites it, so that all its writes can be undone here."""
        return self._family(array) in self._restorable

    def contract_of(self, binding: Binding) -> Contract:
        assert isinstance(call := binding.op, Call)
        given = frozenset(k for k, arg in enumerate(call.args) if arg in self.marked)
        lent = frozenset(k for k, arg in enumerate(call.args) if arg in self.volatile) - given
        return Contract(given, lent, self.owned.demanded_of(binding))

    def _log_for(self, element: Var) -> frozenset[Var] | None:
        """The writes to undo if an element is to be read again, or None if it is better stored."""
        read = self.dependences.read(self.uses.code.definition[element])
        if read.array not in self.moved or not self.is_restorable(read.array):
            return None
        family, found = self._family(read.array), set[Var]()
        for write in self._writes[family]:
            out = write.binding.outs[0]
            if out not in found and self.dependences.may_precede(
                read, write, self._carriers[family]
            ):
                if self._frequency(write) > len(self.dependences.loops_around(read.block)):
                    return None
                found.add(out)
        return frozenset(found)

    def _frequency(self, write: Access) -> float:
        """How many scalars its log would hold, as a power of the usual count of a loop."""
        assert isinstance(call := write.binding.op, Call)
        value, loops = call.args[1], self.dependences.loops_around(write.block)
        if call.prim is Prim.ADD_AT and isinstance(value.type, Tensor):
            # The whole part would be saved, of which the term may touch very little.
            is_once = not self._is_callee and self._carriers[self._family(write.array)].isdisjoint(
                loops
            )
            if not (is_once or is_fresh(self.uses.code, value, write.block.defined)):
                return float("inf")
        return len(loops) + depth(value.type)

    def changes_within(self, element: Var, block: Block) -> bool:
        """Whether an element may be overwritten after it is read, before a block around it ends."""
        read = self.dependences.read(self.uses.code.definition[element])
        return any(
            any(around is block for around, _ in self.uses.path(write.block, None))
            and self.dependences.may_precede(read, write, ())
            for write in self._writes[self._family(read.array)]
        )
