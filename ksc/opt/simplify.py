"""The simplifier: copy a program through a builder, inlining calls and views on the way."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TypeAlias

from ksc.lang.errors import CompileError
from ksc.lang.ir import (
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Carry,
    Const,
    Directive,
    Function,
    If,
    Loop,
    Slot,
    Stack,
    Sum,
    Var,
    integer,
    walk,
)
from ksc.lang.prims import WRITES, Prim
from ksc.lang.types import BOOL, FLOAT, INTEGER, Tensor, Type, depth, is_flat, widest
from ksc.opt.builder import Atoms, Builder, rule
from ksc.opt.dead import prune
from ksc.opt.facts import Facts
from ksc.opt.rules.accumulators import accumulators
from ksc.opt.rules.arrays import SMALL
from ksc.opt.rules.loops import finish_loop
from ksc.opt.rules.scalars import NEGATIVE_ZERO
from ksc.opt.rules.shapes import known_extents
from ksc.opt.rules.updates import puts_back, with_row
from ksc.opt.updates.versions import SAME_SHAPE, overwritten_by, targets, updated_states

Env: TypeAlias = dict[Var, Atom]
Expansion: TypeAlias = Callable[[Function], "Body | Function"]

LOOP_DIRECTIVES = frozenset({"vectorize", "parallel", "sequential", "unroll", "tile", "checkpoint"})
_UNROLLED_SIZE = 400
_KEEP_THEIR_TYPES = frozenset(
    {Prim.UNBOX, Prim.DUP, Prim.ELIM, Prim.CONTRACT, Prim.REPLACE, Prim.MOVE, Prim.COPY}
)


class Simplifier(Builder):
    """`expand` gives, for each function that is called, a body to inline or a function to call.

    Elements of the arrays in `views` are computed where they are read, whatever that costs.
    """

    def __init__(
        self,
        facts: Facts,
        params: Sequence[Var] = (),
        expand: Expansion = lambda function: function,
        views: Collection[Var] = (),
    ) -> None:
        super().__init__(facts, params)
        self.expand = expand
        self.views = set(views)
        self.overwritten: set[Atom] = set()  # so far. To read one again would cost a copy of it
        self._slices: dict[Atom, Block] = {}
        self._region: tuple[Directive, ...] = ()
        self._directed: set[Directive] = set()

    def body(self, params: Sequence[Var], results: Sequence[Atom]) -> Body:
        return Body(tuple(params), prune(self.scopes[0].block(results), self.facts))

    def inline(self, body: Body, args: Sequence[Atom]) -> Atoms:
        return self.copy(body.block, dict(zip(body.params, args, strict=True)))

    def copy(self, block: Block, env: Env) -> Atoms:
        """Build a block again. `env` maps its free variables, and receives those that it binds."""
        caller = self.span
        for binding in block.bindings:
            self.span = binding.span or caller
            for out, new in zip(binding.outs, self._copy_binding(binding, env), strict=True):
                env[out] = new
                if out in self.views and isinstance(new, Var):
                    self.views.add(new)
        self.span = caller
        return self.mapped(block.results, env)

    @staticmethod
    def mapped(atoms: Sequence[Atom], env: Env) -> Atoms:
        return tuple([env.get(atom, atom) if isinstance(atom, Var) else atom for atom in atoms])

    def _copy_binding(self, binding: Binding, env: Env) -> Atoms:
        hints = [out.name for out in binding.outs]
        match binding.op:
            case Call() as call:
                return self.apply(call.function, self.mapped(call.args, env), hints)
            case If(condition, then, otherwise):
                return self.branch(
                    self.mapped((condition,), env)[0],
                    lambda: self.copy(then, env),
                    lambda: self.copy(otherwise, env),
                    hints,
                )
        outer = self.is_printing
        self.is_printing = outer or self.facts.prints(binding)
        results = self.copy_loop(binding.op, env, hints)
        self.is_printing = outer
        return results

    def apply(self, function: Function, args: Sequence[Atom], hints: Sequence[str] = ()) -> Atoms:
        """Call a function or inline it."""
        target = self.expand(function)
        if isinstance(target, Body):
            directive = function.directive
            if directive and directive.kind in LOOP_DIRECTIVES:
                return self._inline_region(directive, target, args)
            return self.inline(target, args)
        prim = target.prim
        if prim in WRITES or target.define:
            self.overwritten.update(targets(Call(target, tuple(args)), self.facts))
        if prim and prim not in _KEEP_THEIR_TYPES and any(isinstance(x.type, Tensor) for x in args):
            target = self.primitive(prim.value, args)  # its operands may have narrowed
        return self.call(target, args, hints)

    def _inline_region(self, directive: Directive, body: Body, args: Sequence[Atom]) -> Atoms:
        outer = self._region
        self._region = (*outer, directive)
        results = self.inline(body, args)
        self._region = outer
        if directive not in self._directed:
            cause = f'cannot honour "{directive}": there is no loop in this region'
            raise CompileError(f"{cause}; put the directive around one", directive.span)
        return results

    def branch(
        self,
        condition: Atom,
        then: Callable[[], Sequence[Atom]],
        otherwise: Callable[[], Sequence[Atom]],
        hints: Sequence[str] = (),
    ) -> Atoms:
        condition = self.conditions.get(condition, condition)
        if isinstance(condition, Const):
            return tuple(then() if condition.value else otherwise())
        with self.branch_scope(condition, taken=True) as first:
            left = then()
        with self.branch_scope(condition, taken=False) as second:
            right = otherwise()

        # Results that both arms take from outside need no branch.
        merged: dict[tuple[Atom, Atom], Atom] = {}
        names: dict[tuple[Atom, Atom], str] = {}
        for position, pair in enumerate(zip(left, right, strict=True)):
            if pair[0] == pair[1]:
                merged[pair] = pair[0]
            elif all(map(self.in_scope, pair)) and pair[0].type in (FLOAT, INTEGER, BOOL):
                merged[pair] = self.prim("$select", condition, *pair)
            else:
                names[pair] = hints[position] if hints else "t"
        op = If(condition, first.block([a for a, _ in names]), second.block([b for _, b in names]))
        types: list[Type] = [widest(a.type, b.type) for a, b in names]
        merged.update(zip(names, self.bind(op, types, list(names.values())), strict=True))
        return tuple(merged[pair] for pair in zip(left, right, strict=True))

    def loop(
        self,
        count: Atom,
        slots: Sequence[Slot],
        body: Callable[[Var], Sequence[Atom]],
        directives: tuple[Directive, ...] = (),
    ) -> Atoms:
        """A counted loop, whose body is built by a function of the index."""
        count, index = self.prim("$extent", count), Var("i", INTEGER)
        with self.loop_scope(count, index, slots) as scope:
            block = scope.block(body(index))
        loop = Loop(count, index, tuple(slots), block, directives)
        return finish_loop(self, loop, ["t"] * len(slots))

    def tabulate(self, count: Atom, rows: Callable[[Var], Sequence[Atom]]) -> Atoms:
        """Stack rows that are wanted whole, and so rectangularly wherever their extents allow."""
        count, index = self.prim("$extent", count), Var("i", INTEGER)
        with self.loop_scope(count, index, ()) as scope:
            block = scope.block(rows(index))
        slots = [
            Stack(is_flat(row.type) and known_extents(self, row) or ()) for row in block.results
        ]
        return finish_loop(self, Loop(count, index, tuple(slots), block), ["t"] * len(slots))

    def copy_loop(self, old: Loop, env: Env, hints: list[str]) -> Atoms:
        directives = tuple(dict.fromkeys(old.directives + self._region))
        self._directed.update(self._region)
        region, self._region = self._region, ()
        count = old.count and self.prim("$extent", *self.mapped((old.count,), env))
        slots = self._copy_slots(old, env)
        index = env[old.index] = Var(old.index.name, INTEGER)
        with self.loop_scope(count, index, slots) as scope:
            block = scope.block(self.copy(old.body, env))
        results = self._improve(Loop(count, index, tuple(slots), block, directives), hints)
        self._region = region
        return results

    def _copy_slots(self, old: Loop, env: Env) -> list[Slot]:
        """A state that is only ever updated keeps the shape and the type that it starts with."""
        slots = [self.copy_slot(slot, env) for slot in old.slots]
        arrays = [s.init for s in slots if isinstance(s, Carry) and isinstance(s.init.type, Tensor)]
        if arrays and overwritten_by(Binding((), old, None), self.facts):
            self.overwritten.update(arrays)
        for position, carry in updated_states(old, SAME_SHAPE).items():
            (init,) = self.mapped([carry.init], env)
            fresh = env[carry.param] = Var(carry.param.name, init.type)
            slots[position] = Carry(fresh, init, keeps_shape=True)
        return slots

    def copy_slot(self, slot: Slot, env: Env) -> Slot:
        match slot:
            case Carry(param, init, keeps_shape):
                fresh = env[param] = Var(param.name, param.type)
                return Carry(fresh, self.mapped((init,), env)[0], keeps_shape)
            case Sum(Var() as init):
                return Sum(env.get(init, init))
            case Stack(extents):
                return Stack(tuple(self.prim("$extent", n) for n in self.mapped(extents, env)))
        return slot

    def _improve(self, loop: Loop, hints: list[str]) -> Atoms:
        """Rules that need the body to be built again; `finish_loop` has the others."""
        pairs = list(zip(loop.slots, loop.body.results, strict=True))
        constant = {
            position: slot
            for position, (slot, result) in enumerate(pairs)
            if isinstance(slot, Carry) and result in (slot.param, slot.init)
        }
        if constant:
            return self._without_carries(loop, constant, hints)
        if isinstance(loop.count, Const) and isinstance(trips := loop.count.value, int):
            small = 0 < trips <= SMALL and trips * loop.body.size <= _UNROLLED_SIZE
            if small and not loop.directives and all(_can_unroll(*pair) for pair in pairs):
                return self._unrolled(loop, trips)
        if added_to := accumulators(loop):
            return self._with_sums(loop, added_to, hints)
        return finish_loop(self, loop, hints)

    def _with_sums(self, loop: Loop, positions: Sequence[int], hints: list[str]) -> Atoms:
        """Each of these states starts from zero in every step, and so gives that step's term."""
        slots = list(loop.slots)
        env: Env = {}
        for position in positions:
            carry = slots[position]
            assert isinstance(carry, Carry)
            if carry.init.type is FLOAT:
                env[carry.param] = NEGATIVE_ZERO
            elif carry.init.type == Tensor(depth(carry.init.type), FLOAT):
                env[carry.param] = self.prim("$zero", NEGATIVE_ZERO, carry.init)
            else:
                env[carry.param] = self.zero_like(carry.init)
            slots[position] = Sum(carry.init)
        return self.copy_loop(replace(loop, slots=tuple(slots)), env, hints)

    def _without_carries(self, loop: Loop, constant: dict[int, Carry], hints: list[str]) -> Atoms:
        """What a loop passes on unchanged is a free variable."""
        kept = [position for position in range(len(loop.slots)) if position not in constant]
        body = Block(loop.body.bindings, tuple(loop.body.results[k] for k in kept))
        rest = replace(loop, slots=tuple(loop.slots[k] for k in kept), body=body)
        env: Env = {carry.param: carry.init for carry in constant.values()}
        outs = dict(zip(kept, self.copy_loop(rest, env, [hints[k] for k in kept]), strict=True))
        return tuple(outs[k] if k in outs else constant[k].init for k in range(len(loop.slots)))

    def _unrolled(self, loop: Loop, trips: int) -> Atoms:
        state: list[list[Atom]] = [
            [slot.init] if isinstance(slot, Carry | Sum) and slot.init else []
            for slot in loop.slots
        ]
        for trip in range(trips):
            env: Env = {loop.index: integer(trip)}
            for slot, values in zip(loop.slots, state, strict=True):
                if isinstance(slot, Carry):
                    env[slot.param] = values[-1]
            for slot, values, new in zip(loop.slots, state, self.copy(loop.body, env), strict=True):
                is_sum = isinstance(slot, Sum) and values
                values.append(self.prim("$plus", values[-1], new) if is_sum else new)
        return tuple(
            self.prim("$stack" if slot.extents else "$vec", *values)
            if isinstance(slot, Stack)
            else values[-1]
            for slot, values in zip(loop.slots, state, strict=True)
        )

    def row_code(self, array: Atom) -> tuple[Loop, Block] | None:
        """The loop that stacks an array, and the part of its body that makes one row."""
        match self.slot_of(array):
            case (loop, Stack(), row) if not loop.sequential and not loop.directives:
                if array not in self._slices:
                    code = Block(loop.body.bindings, (row,))
                    self._slices[array] = prune(code, self.facts, keep_effects=False)
                return loop, self._slices[array]
        return None


def _can_unroll(slot: Slot, row: Atom) -> bool:
    """`$stack` needs rows that agree in every extent."""
    return not isinstance(slot, Stack) or len(slot.extents) in (0, depth(row.type))


_INDEX_ARITHMETIC = frozenset({Prim.ADD, Prim.SUB, Prim.MUL, Prim.BOUND, Prim.EXTENT, Prim.SIZE})


def _only_moves_data(code: Block) -> bool:
    """Whether each element is some other array's, found by arithmetic on the indices."""
    for binding in walk(code):
        match binding.op:
            case Call(Prim.AT) if (
                binding.outs[0].type is not INTEGER or binding.outs == code.results
            ):
                pass
            case Call(prim) if prim in _INDEX_ARITHMETIC and binding.outs[0].type is INTEGER:
                pass
            case Loop(_, _, (Stack(),), _, ()):
                pass
            case _:
                return False
    return True


@rule(Prim.AT)
def element_of_view(b: Builder, call: Call) -> Atom | None:
    """(build n f)[i]  =  f ($bound i n)  where f costs next to nothing

    A row that would itself have to be built is left alone until its elements are asked for.
    """
    assert isinstance(b, Simplifier)
    array, leading = b.path_to(call.args[1])
    indices = (*leading, call.args[0])
    found = None if b.is_printing else b.row_code(array)
    if not found or not (array in b.views or _only_moves_data(found[1])):
        return None
    loop, code = found
    if b.overwritten and not b.overwritten.isdisjoint(b.path_to(var)[0] for var in code.free):
        return None
    is_row = isinstance(call.function.result, Tensor)
    if is_row and any(isinstance(x.op, Loop) for x in walk(code)):
        return None
    assert loop.count is not None
    checked = b.prim("$bound", indices[0], loop.count)
    # Code that ignores its index would leave the check unused, and so it would be dropped.
    loses_check = checked != indices[0] and loop.index not in code.free
    if loses_check and is_row:
        return None
    (element,) = b.copy(code, {loop.index: checked})
    for inner in indices[1:]:
        element = b.prim("$at", inner, element)
    return b.if_inside(indices[0], loop.count, element) if loses_check else element


@rule(Prim.SET, Prim.REPLACE)
def write_within_branch(b: Builder, call: Call) -> Atom | None:
    """$set t (if c then r else s) i  =  if c then $set t r i else $set t s i"""
    assert isinstance(b, Simplifier)
    row = call.args[1]
    if not (isinstance(op := b.op_of(row), If) and row in b.scopes[-1].defined):
        return None

    def arm(block: Block) -> Callable[[], Atoms]:
        return lambda: (with_row(b, call, *b.copy(block, {})),)

    return (
        b.branch(op.condition, arm(op.then), arm(op.otherwise))[0] if puts_back(b, call) else None
    )


def simplify(
    body: Body, facts: Facts, expand: Expansion = lambda f: f, views: Collection[Var] = ()
) -> Body:
    b = Simplifier(facts, body.params, expand, views)
    return b.body(body.params, b.copy(body.block, {}))
