"""Lower core IR to the loop IR. See Note [Destinations] in `placement` for the main idea."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ksc.lang import ir
from ksc.lang.ir import NOTHING, Atom, Binding, Block, Body, Call, Function, Var
from ksc.lang.prims import WRITES, Prim
from ksc.lang.types import UNIT, Tensor, Type, is_flat, scalar_of
from ksc.loops import ops
from ksc.loops.affine import Reg
from ksc.loops.context import Target
from ksc.loops.ir import (
    Assign,
    Declare,
    If,
    Invoke,
    Procedure,
    Signature,
    Statements,
    type_of,
    walk,
)
from ksc.loops.lower.calls import lower_primitive
from ksc.loops.lower.loops import lower_loop
from ksc.loops.lower.memory import Destination, Handle, Value
from ksc.loops.lower.placement import Placement
from ksc.loops.lower.storage import Storage, is_sum
from ksc.loops.lower.values import Sunk
from ksc.loops.lower.wide import Total
from ksc.loops.passes.dead import drop_unread
from ksc.opt.definitions import Definitions
from ksc.opt.facts import Facts
from ksc.opt.passes.inline import calls_reached
from ksc.opt.updates.marks import Owned
from ksc.opt.updates.ownership import Ownership
from ksc.opt.updates.plan import Positions
from ksc.opt.updates.sharing import Policy


@dataclass(frozen=True, slots=True)
class Variant:
    """What a caller wants of a function's results."""

    sums: tuple[Type | None, ...]  # the type of the array to add each to, or None to return it
    demanded: Positions = frozenset()  # see Note [Ownership]


def lower(
    entry: Function, body_of: Callable[[Function], Body], facts: Facts, target: Target
) -> tuple[Procedure, ...]:
    """The procedures of a kernel. The first is its entry."""
    program = _Program(entry, body_of, facts, target)
    first = Signature(entry)
    program.pending.append((first, Variant((None,) * len(entry.result_leaves))))
    done = []
    while program.pending:
        signature, variant = program.pending.pop()
        body = _Lowering(program, signature, variant, is_entry=signature is first).run()
        done.append(Procedure(signature, drop_unread(body)))
    _mark_recursion(done)
    return tuple(done)


def _mark_recursion(procedures: Sequence[Procedure]) -> None:
    callees = {
        procedure.signature: {s.callee for s in walk(procedure.body) if isinstance(s, Invoke)}
        for procedure in procedures
    }
    left = set(callees)
    while ends := {signature for signature in left if left.isdisjoint(callees[signature])}:
        left -= ends
    for signature in left:
        signature.recurses = True


class _Program:
    def __init__(
        self, entry: Function, body_of: Callable[[Function], Body], facts: Facts, target: Target
    ) -> None:
        self.body_of, self.facts, self.target = body_of, facts, target
        prims = {call.prim for call in calls_reached(body_of(entry), body_of)}
        policy = Policy(lambda f: body_of(f) if f.define else None, Prim.REPLACE in prims)
        self._ownership = Ownership(policy, facts) if prims & WRITES else None
        self.pending: list[tuple[Signature, Variant]] = []
        self._signatures: dict[tuple[Function, Variant], Signature] = {}
        self._indexed: dict[Function, Collection[int]] = {}

    def owned(self, function: Function, variant: Variant, *, is_entry: bool) -> Owned:
        if self._ownership is None:
            return Owned(self.body_of(function))
        return self._ownership.marked(
            self.body_of(function),
            frozenset() if is_entry else self._ownership.consumes[function, variant.demanded],
            variant.demanded,
            function.result_leaves,
        )

    def signature(self, function: Function, variant: Variant) -> Signature:
        if (function, variant) not in self._signatures:
            made = self._signatures[function, variant] = Signature(function)
            self.pending.append((made, variant))
        return self._signatures[function, variant]

    def indexes(self, function: Function) -> Collection[int]:
        """The arguments that a function indexes. Its callers force those, once and for all."""
        if function.define is None:
            if function.prim in (None, Prim.CONTRACT):
                return [k for k, t in enumerate(function.arg_leaves) if isinstance(t, Tensor)]
            return (1,) if function.prim is Prim.AT else ()
        if function not in self._indexed:
            self._indexed[function] = ()
            body = self.body_of(function)
            indexed = Storage(body, self.indexes, whole=False).indexed
            self._indexed[function] = [k for k, param in enumerate(body.params) if param in indexed]
        return self._indexed[function]


class _Lowering(Placement):
    def __init__(
        self, program: _Program, signature: Signature, variant: Variant, *, is_entry: bool
    ) -> None:
        self.program, self.signature, self.variant = program, signature, variant
        owned = program.owned(signature.function, variant, is_entry=is_entry)
        self.body, uses = owned.body, Storage(owned.body, program.indexes, whole=is_entry)
        super().__init__(owned, uses, program.facts, program.target, is_entry=is_entry)

    def run(self) -> Statements:
        memory, function = self.memory, self.signature.function
        memory.span = function.span
        params = [Reg(param.name, param.type) for param in self.body.params]
        for param, reg in zip(self.body.params, params, strict=True):
            self.values[param] = memory.value_in(reg, forced=self.is_entry)
            if self.is_entry and isinstance(param.type, Tensor):
                self.open(param)
        sums = [Reg("into", leaf) if leaf else None for leaf in self.variant.sums]
        places = [replace(memory.sum_in(reg), is_old=True) if reg else None for reg in sums]
        values = self._block(self.body.block, places)
        actual = [result.type for result in self.body.block.results]
        results = []
        for leaf, value in zip(
            actual if self.is_entry else function.result_leaves, values, strict=True
        ):
            if self.is_entry and isinstance(value, Handle):
                value = memory.opened(value) if is_flat(leaf) else memory.exported(value)
            if value and leaf != UNIT:
                results.append(Reg("result", leaf))
                memory.emit(Assign(results[-1], memory.operand(value)))
        self.signature.params = tuple(r for r in (*params, *sums) if r and r.type != UNIT)
        self.signature.results = tuple(results)
        return tuple(memory.code)

    def _block(
        self,
        block: Block,
        destinations: Sequence[Destination | None],
        results: Sequence[Atom] = (),
        skipped: Collection[Binding] = (),
    ) -> list[Value | None]:
        """Lower a block's bindings. The results that had no destination are returned."""
        self.results[block] = destinations
        values: list[Value | None] = []
        with self.scope():
            for binding in block.bindings:
                if binding not in skipped:
                    with self.memory.blaming(binding.span):
                        self._binding(binding)
            pairs = zip(results or block.results, destinations, strict=True)
            for position, (result, destination) in enumerate(pairs):
                if destination:
                    with self.memory.blaming(self.consumer_of_result(block, position)):
                        self.deliver(result, destination)
                    self.memory.clear(destination)
                values.append(None if destination else self.value(result))
        del self.results[block]
        return values

    def _binding(self, binding: Binding) -> None:
        match op := binding.op:
            case Call() if op.function.define or not self._is_operation(op.function):
                self._invoke(binding, op)
            case Call():
                lower_primitive(self, binding, op)
            case ir.If():
                self._branch(binding, op)
            case ir.Loop():
                lower_loop(self, binding, op, partial(self._block, op.body))

    def _is_operation(self, edef: Function) -> bool:
        """Any other edef is a function in the user's C++."""
        associate = self.facts.symbols.associate
        return bool(edef.prim or associate("simd", edef) or associate("cpp", edef))

    def _invoke(self, binding: Binding, call: Call) -> None:
        memory, function = self.memory, call.function
        indexed = self.program.indexes(function)
        args = [
            self.open(arg) if k in indexed and isinstance(arg.type, Tensor) else self.value(arg)
            for k, arg in enumerate(call.args)
            if arg.type != UNIT
        ]
        if not function.define:
            args = [memory.exported(arg) if isinstance(arg, Handle) else arg for arg in args]
        totals = {
            out: total
            for k, out in enumerate(binding.outs)
            if function.define and (total := self._total(out, function, k))
        }
        sums = {
            out: memory.operand(t.inner.target, ops.VIEW_TO_ADD_TO) for out, t in totals.items()
        }
        types = tuple(type_of(sums[out]) if out in sums else None for out in binding.outs)
        variant = Variant(types, self.owned.demanded_of(binding))
        returned = {
            y: Reg(y.name, y.type) for y in binding.outs if y not in sums and y.type != UNIT
        }
        callee = self.program.signature(function, variant) if function.define else function
        operands = *map(memory.operand, args), *sums.values()
        prints = self.facts.traits(function).prints
        memory.emit(Invoke(tuple(returned.values()), callee, operands, memory.span, prints))
        for out in binding.outs:
            if out in totals:
                totals[out].finish()
                self.values[out] = Sunk()
            else:
                self.values[out] = memory.value_in(returned[out]) if out in returned else NOTHING

    def _total(self, out: Var, callee: Function, position: int) -> Total | None:
        """The sum to which a callee may add this result itself."""
        destination = self.destination(out) if scalar_of(out.type) != UNIT else None
        use = self.uses.only_use(out)
        if destination is None:
            return None
        if destination.empty and not (use and use.binding):  # then only a sum is worth clearing it
            block = self.program.body_of(callee).block
            if not is_sum(Definitions.of(block), block.results[position]):
                return None
        self.memory.clear(destination)
        total = Total(self.memory, destination, self.target)
        total.start()
        return total

    def _branch(self, binding: Binding, branch: ir.If) -> None:
        memory = self.memory
        staying = {out: array for out in binding.outs if (array := self._staying(out))}
        places = [None if out in staying else self.place(out) for out in binding.outs]
        self.clear_shared(places)
        regs = [Reg(out.name, UNIT if out in staying else out.type) for out in binding.outs]
        for reg, place in zip(regs, places, strict=True):
            if not place and reg.type != UNIT:
                memory.emit(Declare(reg))
        may_be_deferred: set[Reg] = set()

        def arm(block: Block) -> Statements:
            own = [place and replace(place) for place in places]
            with memory.block() as statements:
                for reg, value in zip(regs, self._block(block, own), strict=True):
                    if value and reg.type != UNIT:
                        memory.emit(Assign(reg, memory.operand(value)))
                    if isinstance(value, Handle):
                        may_be_deferred.add(reg)
            return tuple(statements)

        memory.emit(If(self.operand(branch.condition), arm(branch.then), arm(branch.otherwise)))
        for out, reg, place in zip(binding.outs, regs, places, strict=True):
            if place:
                place.empty = False
                self.arrived(out, place)
            else:
                is_forced = reg not in may_be_deferred
                self.values[out] = staying.get(out) or memory.snapshot(reg, forced=is_forced)

    def _staying(self, out: Var) -> Value | None:
        """The array that both arms of a branch give, updated in place or not at all."""
        first = self.uses.versions.first(out)
        if first is out or not is_flat(out.type) or out not in self.owned.demanded:
            return None
        return self.memory.writable(self.array(first))
