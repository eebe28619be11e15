"""The ownership of one body's arrays. See Note [Ownership]."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cache, partial
from typing import TypeAlias

from ksc.lang.ir import (
    Binding,
    Block,
    Body,
    Call,
    Carry,
    Function,
    If,
    Loop,
    Stack,
    Var,
)
from ksc.lang.prims import WRITES, Prim
from ksc.lang.types import BOG, Tensor, Type, is_flat, scalar_of
from ksc.opt.facts import Facts
from ksc.opt.updates.schedule import Schedule
from ksc.opt.updates.sharing import Sharing, takes_shape
from ksc.opt.updates.summaries import Summaries
from ksc.opt.uses import Use, slot_positions

Positions: TypeAlias = frozenset[int]


class _Kind(Enum):
    """What an alias has of an array."""

    PART = auto()  # it is the array or a row. Two rows are the same, or lie apart
    SHAPE = auto()
    ANY = auto()


_Alias: TypeAlias = tuple[Var, _Kind]


def _kind_through(use: Use, kind: _Kind) -> _Kind:
    if kind is _Kind.SHAPE or takes_shape(use):
        return _Kind.SHAPE
    return kind if _takes_row(use) else _Kind.ANY


class Plan:
    """What becomes of each use that consumes an array, in one body."""

    def __init__(
        self,
        sharing: Sharing,
        consumes: Summaries[tuple[Function, Positions], int],
        facts: Facts,
        body: Body,
        given: Positions,
        results: Positions,
        types: Sequence[Type],
    ) -> None:
        self.sharing, self.policy, self.uses = sharing, sharing.policy, sharing.uses(body)
        self._consumes = consumes
        self.schedule = cache(partial(Schedule, facts=facts))
        self.consumers: dict[Use, Type] = {}  # with the type that the array must have
        self.copies: dict[Use, str] = {}  # those that get a copy, and why
        self.rows: dict[Var, str] = {}  # those that are copied as they are taken, and why
        self.demanded: set[Var] = set()
        self.overwritten: set[Var] = set()  # the arrays that are moved, and their aliases
        self._params = {param: k in given for k, param in enumerate(body.params)}
        self._pending: list[Use] = []
        self._noted: dict[Var | Use, str] = {}
        self._visited: set[Var] = set()
        for uses in self.uses.of.values():
            for use in uses:
                self._seed(use)
        for position in sorted(results):
            self._consume(Use(body.block, None, position), types[position])
        while self._pending:
            use = self._pending.pop()
            if reason := self._obstacle(use):
                self.copies[use] = reason

    def _seed(self, use: Use) -> None:
        match use.binding and use.binding.op:
            case Call(prim) as call if prim in WRITES and use.position == 0:
                self._consume(use, call.function.arg_leaves[0])
            case Call() as call if use.binding and self.policy.body_of(call.function):
                self._arguments(use.block, use.binding, call)

    def _consume(self, use: Use, leaf: Type) -> None:
        if use not in self.consumers:
            self.consumers[use] = leaf
            self._pending.append(use)

    def _arguments(self, block: Block, binding: Binding, call: Call) -> None:
        results = frozenset(k for k, out in enumerate(binding.outs) if out in self.demanded)
        for position in sorted(self._consumes[call.function, results]):
            self._consume(Use(block, binding, position), call.function.arg_leaves[position])

    def _obstacle(self, use: Use) -> str | None:
        """Why a use cannot have the array itself. If it can, the demand travels on."""
        array = use.atom
        assert isinstance(array, Var)
        if reason := self._not_owned(array):
            return reason
        if array.type != self.consumers[use]:
            return "its rows must become free to differ in length"
        around = self.uses.between(use.block, self.uses.home[array])
        if any(isinstance(each.op, Loop) for each in around):
            return "it comes from outside a loop, each step of which starts from it"
        if use.binding and isinstance(loop := use.binding.op, Loop) and self.policy.is_rerun(loop):
            return "its loop runs twice"
        self._noted, self._visited = {}, set()
        if late := self._late_use((array, _Kind.PART), use, set()):
            return f"its old value is {self._need(late)}"
        for copied, reason in self._noted.items():
            if isinstance(copied, Var):
                self.rows[copied] = reason
            else:
                self.consumers[copied], self.copies[copied] = self._chosen(copied).type, reason
        self.overwritten |= self._visited
        self._demand(array)
        return None

    # Whose is it?

    def _not_owned(self, array: Var) -> str | None:
        if array in self._params:
            return None if self._params[array] else "it is an argument, which belongs to the caller"
        code, is_new = self.uses.code, is_flat(array.type) and not self.policy.keeps_new_arrays
        match code.op_of(array), code.slot_of(array):
            case (None, _) | (If(), _):
                return None
            case _, (loop, Carry(param), _) if param.type == array.type:
                return "its loop runs twice" if self.policy.is_rerun(loop) else None
            case _, (loop, Stack(), _) if is_new and loop.count:
                return None
            case Call(Prim.VEC | Prim.STACK | Prim.CONTRACT), _ if is_new:
                return None
            case Call(Prim.AT), _:
                return "it is a row of another array"
            case Call(prim) as call, _ if prim in WRITES or self.policy.body_of(call.function):
                if call.function.result_leaves[code.position_of(array)] == array.type:
                    return None
        return "it may share its memory with another array"

    def _demand(self, array: Var) -> None:
        if array in self.demanded:
            return
        self.demanded.add(array)
        code, home = self.uses.code, self.uses.home[array]
        if array in code.carries:
            binding, block = self.uses.parent[home]
            assert isinstance(binding.op, Loop)
            self._demand_state(block, binding, binding.op.slots.index(code.carries[array]))
        match code.definition.get(array):
            case Binding(outs, If(_, then, otherwise)):
                for arm in (then, otherwise):
                    self._consume(Use(arm, None, outs.index(array)), array.type)
            case Binding(outs, Loop()) as binding:
                self._demand_state(home, binding, outs.index(array))
            case Binding(_, Call() as call) as binding if self.policy.body_of(call.function):
                self._arguments(home, binding, call)

    def _demand_state(self, block: Block, binding: Binding, position: int) -> None:
        assert isinstance(loop := binding.op, Loop)
        if isinstance(slot := loop.slots[position], Carry):
            operand = slot_positions(loop)[position]
            assert operand is not None
            self.demanded.add(slot.param)
            self._consume(Use(block, binding, operand), slot.param.type)
            self._consume(Use(loop.body, None, position), slot.param.type)

    # Is it dead?

    def _late_use(self, alias: _Alias, consumer: Use, seen: set[_Alias]) -> Use | None:
        """A use of an array or of its aliases that cannot precede the consumer.

        It leaves out those that a copy of a row, or one in a branch, removes, and notes that copy.
        """
        array, kind = alias
        self._visited.add(array)
        may_move = not (kind is _Kind.PART and array is not consumer.atom and _sets_row(consumer))
        for use in self.uses.of.get(array, ()):
            is_harmless = _is_size(use) or _is_safe_value(use, kind, consumer)
            if use == consumer or is_harmless:
                continue
            precedes = self._precedes(use, consumer, may_move=may_move)
            if precedes is False:
                return use
            gets_a_copy = use in self.consumers and scalar_of(array.type) is not BOG
            for var in self.sharing.aliases(self.uses, use) if precedes else ():
                inner = var, _kind_through(use, kind)
                if gets_a_copy or inner in seen or var in self.rows:
                    continue
                if _takes_row(use):
                    self._follow(inner, var, consumer, seen)
                elif self._is_rarer_choice(use, consumer):
                    self._follow(inner, use, consumer, seen)
                else:
                    seen.add(inner)
                    if late := self._late_use(inner, consumer, seen):
                        return late
        return None

    def _is_rarer_choice(self, use: Use, consumer: Use) -> bool:
        """Whether a branch passes on the array itself, and no more often than the consumer runs."""
        array = consumer.atom
        if use.binding or use.atom is not array or scalar_of(array.type) is BOG:
            return False
        home = self.uses.home[array]
        around = [each.op for each in self.uses.between(use.block, home)]
        return consumer.block is home and bool(around) and all(isinstance(x, If) for x in around)

    def _chosen(self, use: Use) -> Var:
        return self.uses.parent[use.block][0].outs[use.position]

    def _follow(self, alias: _Alias, copied: Var | Use, consumer: Use, seen: set[_Alias]) -> None:
        visited, self._visited = self._visited, set()
        if late := self._late_use(alias, consumer, {alias, *seen}):
            self._noted[copied] = f"its array is overwritten while it is {self._need(late)}"
        else:
            visited |= self._visited
        self._visited = visited

    def _precedes(self, use: Use, consumer: Use, *, may_move: bool) -> bool | None:
        """Puts a use first, if it can be. None says that the two lie in opposite branches."""
        paths = (self.uses.path(each.block, each.binding) for each in (use, consumer))
        for (block, first), (other, second) in zip(*paths, strict=False):
            if block is not other:
                return None
            if first is not second:
                if first is None or second is None:
                    return second is None
                return self.schedule(block).put_before(first, second, may_move=may_move)
        return False

    def _need(self, use: Use) -> str:
        binding = use.binding or self.uses.owner(use.block)
        if binding is None:
            return "a result"
        return f"still needed at {binding.span}" if binding.span else "still needed"


def _is_size(use: Use) -> bool:
    return (
        use.binding is not None and isinstance(op := use.binding.op, Call) and op.prim is Prim.SIZE
    )


def _takes_row(use: Use) -> bool:
    match use.binding:
        case Binding((row,), Call(Prim.AT)):
            return isinstance(row.type, Tensor) and scalar_of(row.type) is not BOG
    return False


def _is_safe_value(use: Use, kind: _Kind, consumer: Use) -> bool:
    """Whether this is what a write writes, and reads nothing that has changed by then."""
    match consumer.binding:
        case Binding(_, Call(prim)) if prim in WRITES and use == replace(consumer, position=1):
            return kind is _Kind.SHAPE or (kind is _Kind.PART and prim is not Prim.ADD_AT)
    return False


def _sets_row(consumer: Use) -> bool:
    """Copying a row costs such a write only a constant factor, and leaves the order as it is."""
    match consumer.binding:
        case Binding(_, Call(Prim.SET | Prim.REPLACE, (_, value, *_))):
            return isinstance(value.type, Tensor)
    return False
