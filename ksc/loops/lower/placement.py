"""Where each array is stored, and for how long.

Note [Destinations]
The reverse of `index` is a one-hot array, and a gradient is a sum of very many. Built literally,
each would cost the whole array. But a value that is used once can be given its consumer's
*destination*, and be added straight into it:

    add(zero, d)          nothing              add($plus a b, d)       add(a, d); add(b, d)
    add($onehot i v, d)   add(v, d[i])         add(loop or branch, d)  pass d inward
    add(f x, d)           a variant of f that takes d

The sum at the root of such a tree gets a buffer if the program works on the whole array anyway.
Otherwise the array is only an alias (a branch picked it, or a helper returned a row), and the sum
is *deferred*: it becomes an O(1) node at run time, which a later `add` walks.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ksc.lang.errors import Span
from ksc.lang.ir import Atom, Binding, Block, Call, If, Loop, Stack, Sum, Var, operands
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, UNIT, Tensor, is_flat, rank_of, scalar_of
from ksc.loops.affine import ZERO, Affine
from ksc.loops.context import Target
from ksc.loops.ir import Lifetime, Test
from ksc.loops.lower.memory import Destination, Flat, Handle, Value
from ksc.loops.lower.storage import Storage
from ksc.loops.lower.values import Sunk, Values
from ksc.opt.facts import Facts
from ksc.opt.ranges import Ranges
from ksc.opt.shapes import shaped_like
from ksc.opt.updates.marks import Owned
from ksc.opt.uses import Use

_TINY = 16  # elements along each axis


class Placement(Values):
    def __init__(
        self, owned: Owned, uses: Storage, facts: Facts, target: Target, *, is_entry: bool
    ) -> None:
        super().__init__(uses)
        self.owned = owned
        self.facts, self.target, self.is_entry = facts, target, is_entry
        self.results: dict[Block, Sequence[Destination | None]] = {}  # of the open blocks
        self.roots: dict[Var, Destination] = {}
        self._settled: dict[Var, Destination | None] = {}
        self._checked: set[Binding] = set()  # sums whose terms have been checked to be of one size

    # Finding destinations

    def destination(self, var: Var) -> Destination | None:
        """The place that a variable's only consumer has for it."""
        if var in self._settled:
            return self._settled[var]
        use = self.uses.only_use(var) if isinstance(var.type, Tensor) else None
        found = self._from_consumer(use) if use else None
        if found or not use:
            self._settled[var] = found
        return found

    def _from_consumer(self, use: Use) -> Destination | None:
        if use.binding is None:
            return self.results[use.block][use.position]
        op, outs = use.binding.op, use.binding.outs
        match op:
            case Call() if outs and scalar_of(outs[0].type) == UNIT:
                pass  # a sum of these is just its first operand
            case Call(Prim.PLUS):
                self.check_terms(use.binding)
                return self.place(outs[0])
            case Call(Prim.ONEHOT, (_, index, _)) if use.position == 2:
                if self._can_be_ready(index) and (whole := self.place(outs[0])):
                    with self.memory.blaming(use.binding.span):
                        return self.onehot_row(whole, index)
            case Call(Prim.COPY) if is_flat(outs[0].type) and (extents := self.extents(outs[0])):
                return self.roots.get(outs[0]) or self.buffer_for(outs[0], extents)
            case Call(Prim.ADD_AT, (array, _, *path)) if use.position == 1:
                if all(map(self.is_ready, (array := self._before_additions(array), *path))):
                    with self.memory.blaming(use.binding.span):
                        return self.part(use.block, array, path)
            case Loop(_, _, slots):
                init = operands(op)[use.position]
                for slot, out in zip(slots, outs, strict=True):
                    if isinstance(slot, Sum) and slot.init is init:
                        return self.place(out)
        return None

    def _can_be_ready(self, index: Atom) -> bool:
        """An index may be worked out after its term. A sum or a difference can be had sooner."""
        match None if self.is_ready(index) else self.uses.code.op_of(index):
            case Call(Prim.ADD | Prim.SUB as prim, (x, y)) if isinstance(index, Var):
                if self._can_be_ready(x) and self._can_be_ready(y):
                    sign = 1 if prim is Prim.ADD else -1
                    self.values[index] = self.integer(x) + self.integer(y) * sign
        return self.is_ready(index)

    def _before_additions(self, array: Atom) -> Atom:
        """The earliest version since which an array has only been added to. Those commute."""
        while not self.is_ready(array):
            match self.uses.code.op_of(array):
                case Call(Prim.MOVE, (Var() as total,)) if self.uses.only_use(total):
                    pass
                case _:
                    break
            match self.uses.code.op_of(total):
                case Call(Prim.ADD_AT, (earlier, *_)):
                    array = earlier
                case _:
                    break
        return array

    def part(self, block: Block, array: Atom, path: Sequence[Atom]) -> Destination:
        """The part of an owned array that some indices lead to, as a place to add to."""
        whole = self.array(array)
        assert isinstance(whole, Flat | Handle)
        is_once = self.is_entry and self.uses.owner(block) is None
        place = Destination(whole, empty=False, is_old=not is_once)
        if isinstance(whole, Handle):
            place = replace(self.memory.sum_in(whole.reg, whole.extents), is_old=place.is_old)
        for index in path:
            place = self.onehot_row(place, index)
        return place

    def onehot_row(self, whole: Destination, index: Atom) -> Destination:
        self.memory.clear(whole)
        self.memory.check(Test.INDEX, self.integer(index), whole.target.extents[0])
        return self.memory.destination_row(whole, self.integer(index))

    def place(self, var: Var) -> Destination | None:
        """A variable's destination, or else a new buffer for it if it deserves one."""
        if found := self.roots.get(var) or self.destination(var):
            return found
        if not (isinstance(var.type, Tensor) and self._deserves_buffer(var)):
            return None
        for like in (var,) if is_flat(var.type) else shaped_like(self.uses.code, var):
            if is_flat(like.type) and (extents := self.extents(like)):
                return self.buffer_for(var, extents)
            handle = self.values.get(like)
            if isinstance(handle, Handle) and rank_of(like.type) >= rank_of(var.type):
                self.roots[var] = self.memory.new_sum(var.name, var.type, handle)
                return self.roots[var]
        return None

    def buffer_for(self, var: Var, extents: Sequence[Affine]) -> Destination:
        buffer = self.memory.allocate(var.name, scalar_of(var.type), extents, self.lifetime(var))
        self.roots[var] = Destination(buffer, empty=True)
        return self.roots[var]

    def _deserves_buffer(self, var: Var) -> bool:
        is_cheap = is_flat(var.type) and (self._is_tiny(var) or self.uses.is_fresh(var))
        if isinstance(self.uses.code.op_of(var), If):  # a buffer would copy arms that are aliases
            return is_cheap
        if is_cheap or var in self.uses.dense:
            return True
        return self._has_a_term_for_each_element(var) or self._is_made_of_pieces(var)

    def _is_tiny(self, var: Var) -> bool:
        extents = self.extents(var)
        return extents is not None and all(0 < (n.constant or 0) <= _TINY for n in extents)

    def _summing_loops(self, var: Atom, reach: int = 4) -> Iterator[tuple[Atom, Loop]]:
        """The terms of a sum that loops add up, each with its loop."""
        match self.uses.code.op_of(var), self.uses.code.slot_of(var):
            case Call(Prim.PLUS, terms), _ if reach:
                for term in terms:
                    yield from self._summing_loops(term, reach - 1)
            case _, (loop, Sum(), _):
                yield var, loop

    def _counts(self, loop: Loop) -> list[Affine]:
        """The known forms of a loop's count, the plainest last."""
        forms = Ranges(self.uses.code).if_positive(loop.count) if loop.count else ()
        return list(filter(None, map(self.number, forms)))

    def _has_a_term_for_each_element(self, var: Var) -> bool:
        return any(
            is_flat(term.type)
            and (extents := self.extents(term))
            and self._ranges_over(loop, extents)
            for term, loop in self._summing_loops(var)
        )

    def _is_made_of_pieces(self, var: Var) -> bool:
        """Whether it adds up loops whose counts come to its length, as its slices' reverses do."""
        loops = (loop for _, loop in self._summing_loops(var) if isinstance(loop.count, Var))
        counts = (n for loop in loops for n in self._counts(loop)[-1:])
        return is_flat(var.type) and self.extents(var) == (sum(counts, ZERO),)

    def _ranges_over(self, loop: Loop, extents: Sequence[Affine]) -> bool:
        """Whether this is a nest of loops whose counts are about these extents."""
        first, *rest = extents
        if not any((first - count).constant is not None for count in self._counts(loop)):
            return False
        inner = (each.op for each in loop.body.bindings if isinstance(each.op, Loop))
        return not rest or any(self._ranges_over(each, rest) for each in inner)

    # Filling destinations

    def clear_shared(self, destinations: Sequence[Destination | None]) -> None:
        """Outputs of one binding arrive in any order, so those that share a place must all add."""
        for k, destination in enumerate(destinations):
            if destination and any(destination is other for other in destinations[:k]):
                self.memory.clear(destination)

    def deliver(self, atom: Atom, destination: Destination) -> None:
        """Put a value in a destination, unless it was made there."""
        if not self.is_sunk(atom):
            self.memory.put(self.value(atom), destination)

    def arrived(self, out: Var, destination: Destination) -> None:
        """Record that an output is now complete in its place."""
        value: Value | Sunk = Sunk()
        if self.roots.get(out) is destination:
            self.memory.clear(destination)
            value = destination.target
        self.values[out] = value

    # A value that is made in its destination must fit before it is made. But if it does not, the
    # program fails later, where the value is used, and that is the place to report.

    def check_fit(self, var: Var, destination: Destination, extents: Sequence[Affine]) -> None:
        with self.memory.blaming(self.consumer_of(var)):
            self.memory.same_extents(destination.target.extents, extents)

    def check_terms(self, plus: Binding) -> bool:
        """Check a sum's terms against each other, inner sums first, if their sizes are known."""
        if plus in self._checked:
            return True
        terms = operands(plus.op)
        left, right = map(self.extents_ahead, terms)
        if not (left and right and all(map(self._check_within, terms))):
            return False
        self._checked.add(plus)
        with self.memory.blaming(plus.span):
            self.memory.same_extents(left, right)
        return True

    def _check_within(self, term: Atom) -> bool:
        """A sum in a branch can be checked only once the branch is taken."""
        if not isinstance(term, Var) or term in self.values:
            return True
        match self.uses.code.op_of(term):
            case Call(Prim.PLUS):
                return self.check_terms(self.uses.code.definition[term])
        return not self._ends_in_sum(term)

    def _ends_in_sum(self, atom: Atom) -> bool:
        pending, seen = [atom], {atom}
        while pending:
            match self.uses.code.op_of(atom := pending.pop()):
                case If(_, then, otherwise) if isinstance(atom, Var) and atom not in self.values:
                    position = self.uses.code.position_of(atom)
                    results = {arm.results[position] for arm in (then, otherwise)}
                    pending += results - seen
                    seen |= results
                case Call(Prim.PLUS) if atom not in self.values:
                    return True
        return False

    def consumer_of(self, var: Var) -> Span | None:
        """The place of the first operation that has yet to check a variable's size."""
        match self.uses.only_use(var):
            case Use(_, Binding() as binding):
                return self.consumer_of_term(binding)
            case Use(block, None, position):
                return self.consumer_of_result(block, position)
        return None

    def consumer_of_term(self, binding: Binding) -> Span | None:
        return binding in self._checked and self.consumer_of(binding.outs[0]) or binding.span

    def consumer_of_result(self, block: Block, position: int) -> Span | None:
        match owner := self.uses.owner(block):
            case Binding(_, Loop(_, _, slots)) if slots[position] != Stack():
                return owner.span
            case Binding(outs):  # a branch passes its result on, as a stack does its ragged rows
                return self.consumer_of(outs[position])
        return None

    def lifetime(self, var: Var) -> Lifetime:
        """How long an array's memory may be reached, through everything that can alias it."""
        longest = Lifetime.BLOCK
        pending, seen = [var], {var}
        while pending:
            current = pending.pop()
            for use in self.uses.of.get(current, ()):
                if use.binding is None and use.block in self.results:
                    if self.results[use.block][use.position] and scalar_of(current.type) is not BOG:
                        continue
                    owner = self.uses.owner(use.block)
                    if owner is None:
                        is_whole = self.is_entry and var in (
                            current,
                            self.uses.versions.first(current),
                        )
                        return Lifetime.RESULT if is_whole else Lifetime.HEAP
                    if isinstance(owner.op, Loop):
                        return Lifetime.HEAP
                    longest = Lifetime.ITERATION
                aliases = [alias for alias in self.uses.aliases(use) if alias not in seen]
                seen.update(aliases)
                pending += aliases
        return longest
