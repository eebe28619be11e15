"""Lower core IR to the loop IR. See Note [Destinations] in `placement` for the main idea."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

from ksc.lang import ir
from ksc.lang.ir import NOTHING, Atom, Binding, Block, Body, Call, Function, Var
from ksc.lang.prims import Prim
from ksc.lang.types import UNIT, Tensor, Type, is_flat, scalar_of
from ksc.loops.affine import Affine, Reg, is_tame
from ksc.loops.ir import Assign, Declare, If, Invoke, Procedure, Statements, Test, walk
from ksc.loops.lower_calls import lower_primitive
from ksc.loops.lower_loops import lower_loop
from ksc.loops.memory import Destination, Flat, Handle, Memory, Value, Zeros
from ksc.loops.placement import Placement, Sunk
from ksc.loops.uses import Uses
from ksc.opt.facts import Facts

# For each result, the type of the array that it is to be added to, or None to return it.
Variant: TypeAlias = tuple[Type | None, ...]


def lower(entry: Function, body_of: Callable[[Function], Body], facts: Facts) -> list[Procedure]:
    """The procedures of a kernel. The first is its entry."""
    program = _Program(body_of, facts)
    first = Procedure(entry)
    program.pending.append((first, (None,) * len(entry.result_leaves)))
    done = []
    while program.pending:
        procedure, variant = program.pending.pop()
        Lowering(program, procedure, is_entry=procedure is first).run(variant)
        done.append(procedure)
    _mark_recursion(done)
    return done


def _mark_recursion(procedures: Sequence[Procedure]) -> None:
    callees = {
        procedure: {each.callee for each in walk(procedure.body) if isinstance(each, Invoke)}
        for procedure in procedures
    }
    left = set(procedures)
    while ends := {procedure for procedure in left if left.isdisjoint(callees[procedure])}:
        left -= ends
    for procedure in left:
        procedure.recurses = True


class _Program:
    def __init__(self, body_of: Callable[[Function], Body], facts: Facts) -> None:
        self.body_of, self.facts = body_of, facts
        self.pending: list[tuple[Procedure, Variant]] = []
        self._procedures: dict[tuple[Function, Variant], Procedure] = {}
        self._indexed: dict[Function, Collection[int]] = {}

    def procedure(self, function: Function, variant: Variant) -> Procedure:
        if (function, variant) not in self._procedures:
            made = self._procedures[function, variant] = Procedure(function)
            self.pending.append((made, variant))
        return self._procedures[function, variant]

    def indexes(self, function: Function) -> Collection[int]:
        """The arguments that a function indexes. Its callers force those, once and for all."""
        if function.define is None:
            if not function.is_primitive or function.prim is Prim.CONTRACT:
                return range(len(function.arg_leaves))
            return (1,) if function.prim is Prim.AT else ()
        if function not in self._indexed:
            self._indexed[function] = ()
            body = self.body_of(function)
            indexed = Uses(body, self.indexes, whole=False).indexed
            self._indexed[function] = [k for k, param in enumerate(body.params) if param in indexed]
        return self._indexed[function]


class Lowering(Placement):
    def __init__(self, program: _Program, procedure: Procedure, *, is_entry: bool) -> None:
        self.program, self.procedure, self.facts = program, procedure, program.facts
        self.body = program.body_of(procedure.function)
        uses = Uses(self.body, program.indexes, whole=is_entry)
        super().__init__(Memory(), uses, is_entry=is_entry)
        self._shadowed: list[tuple[Atom, Value | Sunk]] = []

    def run(self, variant: Variant) -> None:
        memory, function = self.memory, self.procedure.function
        memory.span = function.span
        params = [Reg(param.name, param.type) for param in self.body.params]
        for param, reg in zip(self.body.params, params, strict=True):
            self.values[param] = memory.value_in(reg, forced=self.is_entry)
            if self.is_entry and isinstance(param.type, Tensor):
                self.open(param)
        targets = [Reg("into", target) if target else None for target in variant]
        destinations = [self._given(target) if target else None for target in targets]
        results = []
        values = self.block(self.body.block, destinations)
        actual = [result.type for result in self.body.block.results]
        for leaf, value in zip(
            actual if self.is_entry else function.result_leaves, values, strict=True
        ):
            if self.is_entry and isinstance(value, Handle):
                value = memory.opened(value) if is_flat(leaf) else memory.exported(value)
            if value and leaf != UNIT:
                results.append(Reg("result", leaf))
                memory.emit(Assign(results[-1], memory.operand(value)))
        self.procedure.params = tuple(r for r in (*params, *targets) if r and r.type != UNIT)
        self.procedure.results, self.procedure.body = tuple(results), tuple(memory.statements)
        self.procedure.sizes = memory.sizes

    def _given(self, target: Reg) -> Destination:
        handle = self.memory.value_in(target, forced=True)
        assert isinstance(handle, Handle)
        opened = self.memory.opened(handle)
        assert not isinstance(opened, Zeros)
        return Destination(opened, empty=False)

    def open(self, atom: Atom) -> Flat | Zeros | Handle:
        """An array, ready to be indexed here and for the rest of the current block."""
        array = self.array(atom)
        opened = self.memory.opened(array)
        if opened != array:
            self._shadowed.append((atom, array))
            self.values[atom] = opened
        return opened

    def array(self, atom: Atom) -> Flat | Zeros | Handle:
        array = self.value(atom)
        assert isinstance(array, Flat | Zeros | Handle)
        return array

    def extent(self, atom: Atom) -> Affine:
        """A checked count or size, in a form that the bounds prover may reason about."""
        n = self.integer(atom)
        self.memory.check(Test.EXTENT, n)
        return n if is_tame(n) else self.memory.fixed(n, is_size=True)

    def is_sunk(self, atom: Atom) -> bool:
        return isinstance(self.values.get(atom), Sunk)

    def deliver(self, atom: Atom, destination: Destination) -> None:
        """Put a value in a destination, unless it was made there."""
        if not self.is_sunk(atom):
            self.memory.put(self.value(atom), destination)

    def arrived(self, out: Var, destination: Destination) -> None:
        """Record that an output is now complete in its place."""
        if self.roots.get(out) is destination:
            self.memory.clear(destination)
            self.values[out] = destination.target
        else:
            self.values[out] = Sunk()

    def block(
        self,
        block: Block,
        destinations: Sequence[Destination | None],
        results: Sequence[Atom] = (),
        skipped: Collection[Binding] = (),
    ) -> list[Value | None]:
        """Lower a block's bindings. The results that had no destination are returned."""
        self.results[block] = destinations
        mark, span = len(self._shadowed), self.memory.span
        for binding in block.bindings:
            self.memory.span = binding.span or span
            if binding not in skipped:
                self._binding(binding)
        self.memory.span = span
        values: list[Value | None] = []
        for result, destination in zip(results or block.results, destinations, strict=True):
            if destination:
                self.deliver(result, destination)
                self.memory.clear(destination)
            values.append(None if destination else self.value(result))
        while len(self._shadowed) > mark:
            atom, array = self._shadowed.pop()
            self.values[atom] = array
        del self.results[block]
        return values

    def _binding(self, binding: Binding) -> None:
        match op := binding.op:
            case Call() if op.function.define or not self._is_known(op.function):
                self._invoke(binding, op)
            case Call():
                lower_primitive(self, binding, op)
            case ir.If():
                self._branch(binding, op)
            case ir.Loop():
                lower_loop(self, binding, op)

    def _is_known(self, edef: Function) -> bool:
        has_code = any(self.facts.symbols.associate(kind, edef) for kind in ("simd", "cpp"))
        return has_code or edef.prim is not None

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
        destinations = [self._sum_for(out) if function.define else None for out in binding.outs]
        targets = [each and memory.operand(each.target) for each in destinations]
        variant = tuple(target.type if isinstance(target, Reg) else None for target in targets)
        returned = {
            out: Reg(out.name, out.type)
            for out, target in zip(binding.outs, targets, strict=True)
            if not target and out.type != UNIT
        }
        callee = self.program.procedure(function, variant) if function.define else function
        operands = (*map(memory.operand, args), *(target for target in targets if target))
        memory.emit(Invoke(tuple(returned.values()), callee, operands, memory.span))
        for out, target in zip(binding.outs, targets, strict=True):
            if out in returned:
                self.values[out] = memory.value_in(returned[out])
            else:
                self.values[out] = Sunk() if target else NOTHING

    def _sum_for(self, out: Var) -> Destination | None:
        """The sum to which a callee may add this result itself."""
        destination = self.destination(out) if scalar_of(out.type) != UNIT else None
        if destination and destination.empty:
            use = self.uses.only_use(out)
            if not (use and use.binding):
                return None
            self.memory.clear(destination)
        return destination

    def _branch(self, binding: Binding, branch: ir.If) -> None:
        memory = self.memory
        places = [self.place(out) for out in binding.outs]
        self.clear_shared(places)
        regs = [Reg(out.name, out.type) for out in binding.outs]
        for reg, place in zip(regs, places, strict=True):
            if not place and reg.type != UNIT:
                memory.emit(Declare(reg))

        may_be_deferred: set[Reg] = set()

        def arm(block: Block) -> Statements:
            own = [place and Destination(place.target, place.empty) for place in places]
            with memory.block() as statements:
                for reg, value in zip(regs, self.block(block, own), strict=True):
                    if value and reg.type != UNIT:
                        memory.emit(Assign(reg, memory.operand(value)))
                    if isinstance(value, Handle):
                        may_be_deferred.add(reg)
            return tuple(statements)

        condition = memory.operand(self.value(branch.condition))
        memory.emit(If(condition, arm(branch.then), arm(branch.otherwise)))
        for out, reg, place in zip(binding.outs, regs, places, strict=True):
            if place:
                place.empty = False
                self.arrived(out, place)
            else:
                self.values[out] = memory.snapshot(reg, forced=reg not in may_be_deferred)
