"""Where each array is stored, and for how long.

Note [Destinations]
The reverse of `index` is a one-hot array, and a gradient is a sum of very many. Built literally,
each would cost the whole array. But a value that is used once can be given its consumer's
*destination*, and be added straight into it:

    add(zero, d)          nothing              add($plus a b, d)       add(a, d); add(b, d)
    add($onehot i v, d)   add(v, d[i])         add(loop or branch, d)  pass d inward
    add(f x, d)           a variant of f that takes d

The sum at the root of such a tree gets a buffer if the program is going to pay for the whole array
anyway. Otherwise the array is only an alias (a branch picked it, or a helper returned a row), and
the sum is *deferred*: it becomes an O(1) node at run time, which a later `add` walks.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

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
    Var,
    operands,
)
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, UNIT, Tensor, depth, is_flat, scalar_of
from ksc.loops.affine import Affine, Reg
from ksc.loops.ir import Lifetime, Test
from ksc.loops.memory import (
    Destination,
    Flat,
    Handle,
    Memory,
    Value,
    Zeros,
    constant,
    ranks,
    scalar_type,
)
from ksc.loops.uses import Use, Uses, holds_memory


@dataclass(frozen=True, slots=True)
class Sunk:
    """The value of a variable that went straight to its destination."""


class Placement:
    def __init__(self, memory: Memory, uses: Uses, *, is_entry: bool) -> None:
        self.memory, self.uses, self.is_entry = memory, uses, is_entry
        self.values: dict[Atom, Value | Sunk] = {}
        self.results: dict[Block, Sequence[Destination | None]] = {}
        self.roots: dict[Var, Destination] = {}
        self._settled: dict[Var, Destination | None] = {}

    def value(self, atom: Atom) -> Value:
        found = constant(atom) if isinstance(atom, Const) else self.values[atom]
        assert not isinstance(found, Sunk)
        return found

    def integer(self, atom: Atom) -> Affine:
        found = self.value(atom)
        assert isinstance(found, Affine)
        return found

    def _is_ready(self, *atoms: Atom) -> bool:
        return all(
            isinstance(atom, Const) or not isinstance(self.values.get(atom, Sunk()), Sunk)
            for atom in atoms
        )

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
                return self.place(outs[0])
            case Call(Prim.ONEHOT, (_, index, _)) if use.position == 2:
                if self._is_ready(index) and (whole := self.place(outs[0])):
                    self.memory.span, span = use.binding.span, self.memory.span
                    row = self.hot_row(whole, index)
                    self.memory.span = span
                    return row
            case Loop(_, _, slots):
                init = operands(op)[use.position]
                for slot, out in zip(slots, outs, strict=True):
                    if isinstance(slot, Sum) and slot.init is init:
                        return self.place(out)
        return None

    def clear_shared(self, destinations: Sequence[Destination | None]) -> None:
        """Outputs of one binding arrive in any order, so those that share a place must all add."""
        for k, destination in enumerate(destinations):
            if destination and any(destination is other for other in destinations[:k]):
                self.memory.clear(destination)

    def hot_row(self, whole: Destination, index: Atom) -> Destination:
        self.memory.clear(whole)
        self.memory.check(Test.INDEX, self.integer(index), whole.target.extents[0])
        return self.memory.destination_row(whole, self.integer(index))

    def place(self, var: Var) -> Destination | None:
        """A variable's destination, or else a new buffer for it if it deserves one."""
        if found := self.roots.get(var) or self.destination(var):
            return found
        if not (isinstance(var.type, Tensor) and self._deserves_buffer(var)):
            return None
        match self._shape(var, set()):
            case tuple(extents) if is_flat(var.type) or len(extents) == depth(var.type):
                return self.buffer_for(var, extents)
            case Handle(reg, extents):
                zeroed = Reg(var.name, var.type)
                kind = f"{scalar_type(scalar_of(var.type))}, {ranks(var.type)[-1]}"
                code = f"ks::writable_zeros<{kind}>({{ctx}}, {{0}}, {{site}})"
                self.memory.let(zeroed, "allocate", code, reg)
                target = self.memory.value_in(zeroed, extents, forced=True)
                assert isinstance(target, Handle)
                opened = self.memory.opened(target)
                assert not isinstance(opened, Zeros)
                self.roots[var] = Destination(opened, empty=False)
        return self.roots.get(var)

    def buffer_for(self, var: Var, extents: Sequence[Affine]) -> Destination:
        buffer = self.memory.allocate(var.name, scalar_of(var.type), extents, self.lifetime(var))
        self.roots[var] = Destination(buffer, empty=True)
        return self.roots[var]

    def _deserves_buffer(self, var: Var) -> bool:
        made, _ = self.uses.made_by(var)
        if isinstance(made, If):  # its arms may be aliases, which a buffer would have to copy
            return is_flat(var.type) and (
                self._is_tiny(var) or self.uses.is_new(var, self.uses.home[var])
            )
        if var in self.uses.dense or self._is_tiny(var) or self._sums_as_many_as_it_holds(var):
            return True
        return is_flat(var.type) and self.uses.is_new(var, self.uses.home[var])

    def _is_tiny(self, var: Var) -> bool:
        extents = self._shape(var, set()) if is_flat(var.type) else None
        return isinstance(extents, tuple) and all(0 < (n.constant or 0) <= 16 for n in extents)

    def _sums_as_many_as_it_holds(self, var: Var, reach: int = 4) -> bool:
        match self.uses.made_by(var)[0], self.uses.definition.get(var):
            case Call(Prim.PLUS, args), _ if reach:
                return any(
                    isinstance(a, Var) and self._sums_as_many_as_it_holds(a, reach - 1)
                    for a in args
                )
            case Sum(), Binding() as binding if is_flat(var.type):
                extents = self._shape(var, set())
                return isinstance(extents, tuple) and self._ranges_over(binding, extents)
        return False

    def _ranges_over(self, binding: Binding, extents: Sequence[Affine]) -> bool:
        """Whether this is a nest of loops whose counts are about these extents."""
        match binding.op:
            case Loop(count, _, _, body) if count and self._is_ready(count):
                first, *rest = extents
                is_near = (first - self.integer(count)).constant is not None
                return is_near and (
                    not rest or any(self._ranges_over(b, rest) for b in body.bindings)
                )
        return False

    def _shape(self, atom: Atom, seen: set[Atom]) -> tuple[Affine, ...] | Handle | None:
        """An array's extents or a handle shaped like it, from what has been lowered so far."""
        if atom in seen:
            return None
        seen.add(atom)
        match self.values.get(atom):
            case Flat(_, _, extents) | Zeros(_, extents):
                return extents
            case Handle() as handle:
                return handle.extents if is_flat(handle.reg.type) else handle
        sizes: Sequence[Atom | None] = ()
        match self.uses.made_by(atom):
            case Call(Prim.ZEROS, (_, *sizes)), _:
                pass
            case Call(Prim.CONTRACT, args), _:
                sizes = args[:2]
            case Call(Prim.VEC, rows), _ if depth(atom.type) == 1:
                return (Affine.of(len(rows)),)
            case Call(Prim.STACK, rows), _ if is_flat(atom.type):
                inner = self._shape(rows[0], seen)
                return (Affine.of(len(rows)), *inner) if isinstance(inner, tuple) else None
            case Stack() as stack, _ if is_flat(atom.type):
                loop = self.uses.definition[atom].op
                sizes = (loop.count if isinstance(loop, Loop) else None, *stack.extents)
            case (
                Call(Prim.ONEHOT, (like, _, _)) | Call(Prim.ZERO, (_, like)) | Sum(Var() as like),
                _,
            ):
                return self._shape(like, seen)
            case Call(Prim.PLUS, terms), _:  # a less regular term does not show all the extents
                shapes = (self._shape(t, seen) for t in reversed(terms) if t.type == atom.type)
                return next(filter(None, shapes), None)
            case If(), [left, right]:
                one, other = self._shape(left, set(seen)), self._shape(right, set(seen))
                return one if one == other else None
        known = [size for size in sizes if size and self._is_ready(size)]
        return tuple(map(self.integer, known)) if sizes and len(known) == len(sizes) else None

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
                    parent = self.uses.parent.get(use.block)
                    if parent is None:
                        is_whole = self.is_entry and current is var
                        return Lifetime.RESULT if is_whole else Lifetime.HEAP
                    if isinstance(parent[0].op, Loop):
                        return Lifetime.HEAP
                    longest = Lifetime.ITERATION
                aliases = [alias for alias in self.aliases(use) if alias not in seen]
                seen.update(aliases)
                pending += aliases
        return longest

    def aliases(self, use: Use) -> list[Var]:
        binding = use.binding or self.uses.parent[use.block][0]
        outs = list(binding.outs if use.binding else [binding.outs[use.position]])
        if isinstance(loop := binding.op, Loop):
            if use.binding is None and isinstance(loop.slots[use.position], Stack):
                return [out for out in outs if not is_flat(out.type) or scalar_of(out.type) is BOG]
            outs += [slot.param for slot in loop.slots if isinstance(slot, Carry)]
        return [out for out in outs if holds_memory(out.type)]
