"""Raise loops that update an array to sums and stacks, which later passes know much more about.

    fold (λt i. $add_at t (f i) (g i)) u n   =   $add_at u (sumbuild n (λi. $onehot (g i) (f i)))
    fold (λt i. $set t (f i t[i]) i) u n     =   build n (λi. f i u[i])      if n = size u

A loop that is not raised gets its lanes and threads all the same, if the loop IR's dependence
analysis allows. So an array that an outer loop updates is mostly left in place.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ksc.lang.editing import with_blocks, with_operands
from ksc.lang.ir import (
    ZERO,
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Carry,
    If,
    Loop,
    Slot,
    Stack,
    Sum,
    Var,
    blocks,
    operands,
)
from ksc.lang.prims import WRITES, Prim
from ksc.lang.types import FLOAT, Tensor, depth, is_flat, row_type
from ksc.opt.builder import Atoms
from ksc.opt.facts import Facts
from ksc.opt.rules.scalars import NEGATIVE_ZERO
from ksc.opt.simplify import Env, Simplifier
from ksc.opt.updates.states import State, state_of
from ksc.opt.updates.versions import updated_states


def raise_updates(body: Body, facts: Facts, *, final: bool) -> Body:
    if not body.block.has_writes:
        return body
    b = _Raiser(facts, body, final=final)
    results = b.copy(body.block, {})
    return b.body(body.params, results) if b.has_raised else body


class _Raiser(Simplifier):
    def __init__(self, facts: Facts, body: Body, *, final: bool) -> None:
        super().__init__(facts, body.params)
        self.final, self.has_raised = final, False

    def copy_loop(self, old: Loop, env: Env, hints: list[str]) -> Atoms:
        for position, slot in updated_states(old).items():
            (init,) = self.mapped([slot.init], env)
            if not is_flat(init.type) or (state := state_of(old, position, slot)).escapes:
                continue
            if write := self._adds_to_one_element(old, state, init, env):
                return self._as_total(old, position, write, env, hints)
            is_inner = self._is_carried(init)
            if _only_adds(state) and (not is_inner or (self.final and _may_be_product(state))):
                return self._as_sum(old, position, state, env, hints)
            # Reverse mode keeps whole states more cheaply than it logs each of their elements.
            if not (is_inner and self.final) and self._fills(old, state, init, env):
                return self._as_stack(old, position, state, env, hints)
        return super().copy_loop(old, env, hints)

    def _is_carried(self, array: Atom) -> bool:
        """Whether it is a version of the state of a loop around."""
        while array not in self.carries:
            match self.op_of(array), self.slot_of(array):
                case Call(prim, (earlier, *_)), _ if prim in WRITES:
                    array = earlier
                case _, (_, Carry(_, earlier), _):
                    array = earlier
                case op, _:
                    return isinstance(op, If) and any(scope.is_loop for scope in self.scopes)
        return True

    def _raised(self, remark: str) -> None:
        self.has_raised = True
        self.facts.remark(self.span, remark)

    # Sums

    def _as_sum(self, old: Loop, position: int, state: State, env: Env, hints: list[str]) -> Atoms:
        """The state starts from zero, and each write adds a one-hot. The builder does the rest."""
        self._raised("it only adds into its array, and so is a sum")
        slot = old.slots[position]
        assert isinstance(slot, Carry)
        (init,), zero = self.mapped([slot.init], env), Var("zero", slot.param.type)
        env[zero] = self.zero_like(init)
        writes = set(state.writes)

        def adding(binding: Binding) -> Sequence[Binding]:
            if binding not in writes:
                return [with_blocks(binding, within)]
            assert isinstance(call := binding.op, Call)
            array, term, *path = call.args
            code = _Code(self, binding)
            likes: list[Atom] = [zero]
            for index in path[:-1]:
                likes.append(code.call("$at", index, likes[-1]))
            for like, index in reversed([*zip(likes, path, strict=False)]):
                term = code.call("$onehot", like, index, term)
            code.call("$plus", array, term, out=binding.outs[0])
            return code.bindings

        def within(block: Block) -> Block:
            return Block(
                tuple(new for each in block.bindings for new in adding(each)), block.results
            )

        loop = _with_slot(old, position, replace(slot, init=zero), within(old.body))
        outs = list(self.copy_loop(loop, env, hints))
        outs[position] = self.prim("$add_at", init, outs[position])
        return tuple(outs)

    def _adds_to_one_element(self, loop: Loop, state: State, init: Atom, env: Env) -> Call | None:
        """The only write, if each step adds to the element that was set just before the loop."""
        match state.writes, self.op_of(init):
            case [Binding(_, Call(Prim.ADD_AT, (_, term, *path)) as write) as binding], Call(
                Prim.SET, (_, _, *last)
            ):
                is_plain = binding in loop.body.bindings and not (state.reads or _is_array(term))
                return write if is_plain and list(self.mapped(path, env)) == last else None
        return None

    def _as_total(self, old: Loop, position: int, write: Call, env: Env, hints: list[str]) -> Atoms:
        """fold (λt k. $add_at t (f k) i) u n  =  $add_at u (sumbuild n f) i"""
        self._raised("it only adds to one element, and so is a sum")
        slot, (_, term, *path) = old.slots[position], write.args
        assert isinstance(slot, Carry)
        (env[slot.param],) = self.mapped([slot.init], env)
        results = (*old.body.results[:position], term, *old.body.results[position + 1 :])
        zero = NEGATIVE_ZERO if term.type is FLOAT else ZERO[term.type]
        loop = _with_slot(old, position, Sum(zero), Block(old.body.bindings, results))
        outs = list(super().copy_loop(loop, env, hints))
        outs[position] = self.prim(
            "$add_at", env[slot.param], outs[position], *self.mapped(path, env)
        )
        return tuple(outs)

    # Stacks

    def _fills(self, loop: Loop, state: State, init: Atom, env: Env) -> bool:
        """Whether a nest of loops, one for each axis, has each element in one step alone."""

        def is_whole(count: Atom | None, axis: int) -> bool:
            return count is not None and self.mapped([count], env) == (self.size(init, axis),)

        def within(block: Block, indices: tuple[Atom, ...]) -> bool:
            for binding in block.bindings:
                inner = indices
                if binding in state.reads:
                    if operands(binding.op)[0] is not loop.index:
                        return False
                elif binding in state.writes:
                    _, value, *path = operands(binding.op)
                    is_plain = not _is_array(value) or _only_sets_rows(state)
                    if tuple(path) != indices or not is_plain:
                        return False
                elif binding.op in state.loops and len(indices) < depth(init.type):
                    assert isinstance(binding.op, Loop)
                    if not is_whole(binding.op.count, len(indices)):
                        return False
                    inner = (*indices, binding.op.index)
                elif len(indices) < depth(init.type) and state.versions.intersection(binding.outs):
                    return False  # a branch, which might leave a row alone
                if not all(within(nested, inner) for nested in blocks(binding.op)):
                    return False
            return True

        return is_whole(loop.count, 0) and within(loop.body, (loop.index,))

    def _as_stack(
        self, old: Loop, position: int, state: State, env: Env, hints: list[str]
    ) -> Atoms:
        """Each step updates only its own row, which takes the place of every version."""
        self._raised("it writes each element of its array once, and so builds it")
        slot = old.slots[position]
        assert isinstance(slot, Carry)
        (init,) = self.mapped([slot.init], env)
        extents = tuple(self.size(init, axis) for axis in range(1, depth(init.type)))
        whole = Var(slot.param.name, init.type)
        env[whole] = init
        rows = _Rows(self, state, whole)
        first = _Code(self, None)
        first.call("$at", old.index, whole, out=rows.of(slot.param))
        body = rows.block(old.body)
        body = Block((*first.bindings, *body.bindings), body.results)
        return self.copy_loop(_with_slot(old, position, Stack(extents), body), env, hints)


def _is_array(atom: Atom) -> bool:
    return isinstance(atom.type, Tensor)


def _prims(state: State) -> set[Prim | None]:
    return {each.op.prim for each in state.writes if isinstance(each.op, Call)}


def _only_adds(state: State) -> bool:
    return _prims(state) == {Prim.ADD_AT} and not state.reads


def _only_sets_rows(state: State) -> bool:
    """Then it is the stack that checks the size of each."""
    return _prims(state) == {Prim.SET} and len(state.writes) == 1 and not state.reads


def _may_be_product(state: State) -> bool:
    return len(state.writes) == 1 and len(state.loops) == 2


def _with_slot(loop: Loop, position: int, slot: Slot, body: Block) -> Loop:
    slots = (*loop.slots[:position], slot, *loop.slots[position + 1 :])
    return replace(loop, slots=slots, body=body)


class _Code:
    """Bindings that are yet to be copied through the builder, at the place of another."""

    def __init__(self, b: Simplifier, place: Binding | None) -> None:
        self.b, self.span = b, place.span if place else None
        self.bindings: list[Binding] = []

    def call(self, name: str, *args: Atom, out: Var | None = None) -> Var:
        function = self.b.primitive(name, args)
        out = out or Var("t", function.result)
        self.bindings.append(Binding((out,), Call(function, args), self.span))
        return out


class _Rows:
    """Puts one row of each version of a state in place of the version."""

    def __init__(self, b: Simplifier, state: State, whole: Var) -> None:
        self.b, self.state, self.whole = b, state, whole
        self.rows: dict[Atom, Atom] = {
            each: Var(whole.name, row_type(whole.type)) for each in state.versions
        }

    def of(self, var: Var) -> Var:
        row = self.rows.get(var, var)
        assert isinstance(row, Var)
        return row

    def atoms(self, atoms: Sequence[Atom]) -> tuple[Atom, ...]:
        return tuple(self.rows.get(atom, atom) for atom in atoms)

    def block(self, block: Block) -> Block:
        bindings = [new for old in block.bindings for new in self._binding(old)]
        return Block(tuple(bindings), self.atoms(block.results))

    def _binding(self, binding: Binding) -> Sequence[Binding]:
        code, op = _Code(self.b, binding), binding.op
        match op:
            case Call(Prim.SIZE, (axis, array)) if array in self.state.versions:
                code.call("$size", axis, self.whole, out=binding.outs[0])
            case Call(Prim.AT, (_, array)) if array in self.state.versions:
                self.rows[binding.outs[0]] = self.rows[array]
            case Call(Prim() as prim, (array, value, _, *path)) if array in self.state.versions:
                (out,), args = binding.outs, self.atoms([array, value, *path])
                if path or prim is Prim.ADD_AT:
                    code.call(prim.value if path else "add", *args, out=self.of(out))
                else:
                    self.rows[out] = args[1]
            case _:
                op = with_operands(op, self.atoms(operands(op)))
                if isinstance(op, Loop):
                    op = replace(op, slots=tuple(map(self._slot, op.slots)))
                outs = tuple(map(self.of, binding.outs))
                return [with_blocks(Binding(outs, op, binding.span), self.block)]
        return code.bindings

    def _slot(self, slot: Slot) -> Slot:
        if isinstance(slot, Carry) and slot.param in self.rows:
            return Carry(self.of(slot.param), slot.init)
        return slot
