"""Decide the choices among Integers that the loops and branches around them settle.

    for i in 0..n: t[if i < 0 then i + n else i]      =>      for i in 0..n: t[i]

The builder puts arithmetic on Integers outside the branches that use it. So each subscript and
each condition is looked at where it is used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ksc.lang.ir import FALSE, TRUE, Atom, Body, Call, Function, Slot, Var, walk
from ksc.lang.prims import WRITES, Prim
from ksc.lang.types import BOOL, INTEGER
from ksc.opt.builder import Atoms, Scope
from ksc.opt.facts import Facts
from ksc.opt.ranges import ORDERS, Known, Ranges
from ksc.opt.simplify import Simplifier

_CHOICES = frozenset({Prim.SELECT, Prim.MIN, Prim.MAX, Prim.EQ, Prim.NE, *ORDERS})
_PASS_ON = frozenset({Prim.ADD, Prim.SUB, Prim.MUL, Prim.NEG, Prim.AND, Prim.OR, Prim.NOT})
_USERS = frozenset({Prim.AT, Prim.ONEHOT, Prim.BOUND, Prim.REQUIRE, Prim.SELECT, *WRITES})
_DEEPEST = 12  # operations; it bounds compile time


def decide(body: Body, facts: Facts) -> Body:
    calls = (binding.op for binding in walk(body.block) if isinstance(binding.op, Call))
    if not any(call.prim in ORDERS and call.args[0].type is INTEGER for call in calls):
        return body
    b = _Decider(facts, body.params)
    results = b.copy(body.block, {})
    return b.body(body.params, results) if b.has_decided else body


class _Decider(Simplifier):
    def __init__(self, facts: Facts, params: Sequence[Var]) -> None:
        super().__init__(facts, params)
        self.ranges, self.has_decided = Ranges(self), False
        self.known = Known()
        self._settled: dict[Atom, Atom] = {}  # given what is known

    @contextmanager
    def _knowing(self, known: Known) -> Iterator[None]:
        outer, self.known, self._settled = (self.known, self._settled), known, {}
        yield
        self.known, self._settled = outer

    @contextmanager
    def loop_scope(self, count: Atom | None, index: Var, slots: Sequence[Slot]) -> Iterator[Scope]:
        known = self.ranges.in_loop(self.known, index, count)
        with super().loop_scope(count, index, slots) as scope, self._knowing(known):
            yield scope

    @contextmanager
    def branch_scope(self, condition: Atom, *, taken: bool) -> Iterator[Scope]:
        known = self.ranges.in_branch(self.known, condition, taken=taken)
        with super().branch_scope(condition, taken=taken) as scope, self._knowing(known):
            yield scope

    def branch(
        self,
        condition: Atom,
        then: Callable[[], Sequence[Atom]],
        otherwise: Callable[[], Sequence[Atom]],
        hints: Sequence[str] = (),
    ) -> Atoms:
        return super().branch(self._settle(condition), then, otherwise, hints)

    def apply(self, function: Function, args: Sequence[Atom], hints: Sequence[str] = ()) -> Atoms:
        if function.prim in _USERS and (
            function.prim is not Prim.SELECT or args[1].type is not INTEGER
        ):
            args = [self._settle(arg) for arg in args]
        return super().apply(function, args, hints)

    def _settle(self, atom: Atom, depth: int = 0) -> Atom:
        call = self.op_of(atom)
        if atom.type not in (INTEGER, BOOL) or not isinstance(call, Call) or depth > _DEEPEST:
            return atom
        if call.prim not in _CHOICES | _PASS_ON or call.args[-1].type not in (INTEGER, BOOL):
            return atom
        if atom not in self._settled:
            args = tuple(self._settle(arg, depth + 1) for arg in call.args)
            found = self._outcome(Call(call.function, args))
            self.has_decided |= found is not None
            same = args == call.args
            self._settled[atom] = found or (atom if same else self.call(call.function, args)[0])
        return self._settled[atom]

    def _outcome(self, call: Call) -> Atom | None:
        match call:
            case Call(Prim.MIN | Prim.MAX as prim, (a, b)):
                for low, high in ((a, b), (b, a)):
                    if self.ranges.decides(Prim.LTE, low, high, self.known):
                        return low if prim is Prim.MIN else high
            case Call(Prim() as prim, (a, b)) if prim in _CHOICES and a.type is INTEGER:
                if (holds := self.ranges.decides(prim, a, b, self.known)) is not None:
                    return TRUE if holds else FALSE
        return None
