"""Bounds checks: prove them away, or else make each once for a whole loop.

    for i in 0..n: check 0 <= a + s*i < m     =>     check a, a + s*(n-1) in 0..m, if n > 0

No check is ever dropped unless it is proved.
"""

from __future__ import annotations

from dataclasses import replace

from ksc.lang.prims import Prim
from ksc.loops.affine import ZERO, Affine, Reg, cannot_wrap
from ksc.loops.context import Context
from ksc.loops.edit import with_nested
from ksc.loops.ir import (
    Check,
    For,
    If,
    Invoke,
    Let,
    Statement,
    Statements,
    Test,
    prints,
    regs_of,
    walk,
)
from ksc.loops.ops import COPY, Effect, arithmetic

_SMALL = 2**16
_MAX = arithmetic(Prim.MAX)


class Knowledge:
    """What is known at a point: the ranges of the loops around it, and forms that are >= 0."""

    def __init__(self) -> None:
        self.ranges: dict[Reg, tuple[Affine, Affine]] = {}
        self.facts: list[Affine] = []

    def proves(self, value: Affine, tries: int = 1) -> bool:
        """Whether `value >= 0`. Each index is put at the end of its range that is worst."""
        if any(regs and abs(c) > _SMALL for regs, c in value.terms):
            return False
        for fact in self.facts[-8:] if tries else ():
            if value.mentions(set(fact.regs())) and self.proves(value - fact, tries - 1):
                return True
        for index in reversed(self.ranges):
            if value.mentions((index,)):
                stride = value.stride(index).constant
                if stride is None:
                    return False
                first, last = self.ranges[index]
                return self.proves(value.substitute({index: first if stride > 0 else last}), tries)
        return value.is_natural


def facts_from(comparison: Let, *, holds: bool) -> list[Affine]:
    """The forms that are not negative, given the outcome of a comparison of integers."""
    match comparison.args:
        case (Affine() as a, Affine() as b) if _is_simple(a) and _is_simple(b):
            pass
        case _:
            return []
    match comparison.op.prim, holds:
        case (Prim.LT, True) | (Prim.GTE, False):
            return [b - a - 1]
        case (Prim.GT, True) | (Prim.LTE, False):
            return [a - b - 1]
        case (Prim.LTE, True) | (Prim.GT, False):
            return [b - a]
        case (Prim.GTE, True) | (Prim.LT, False):
            return [a - b]
        case (Prim.EQ, True) | (Prim.NE, False):
            return [a - b, b - a]
        case (Prim.NE, True) | (Prim.EQ, False) if b.constant == 0 and all(
            c > 0 for _, c in a.terms
        ):
            return [a - 1]
    return []


def _is_simple(value: Affine) -> bool:
    """A comparison sees wrapped values, so it speaks only of forms that do not wrap."""
    return cannot_wrap(value) and not (
        value.offset > 0 and any(reg.is_size for reg in value.regs())
    )


def remove_checks(body: Statements, context: Context) -> Statements:
    return _Prover().block(body)


class _Prover(Knowledge):
    def __init__(self) -> None:
        super().__init__()
        self.comparisons: dict[object, Let] = {}
        self.available: set[tuple[object, ...]] = set()

    def block(self, statements: Statements, *assumed: Affine) -> Statements:
        depth, available = len(self.facts), self.available
        self.facts += assumed
        self.available = set(available)
        kept: list[Statement] = []
        for statement in statements:
            match statement:
                case Check():
                    kept += self._needed(statement)
                case For():
                    *hoisted, loop = self._loop(statement)
                    for each in hoisted:
                        kept += self._needed(each) if isinstance(each, Check) else [each]
                    kept.append(loop)
                case If(condition, then, otherwise):
                    then = self.block(then, *self._implied(condition, holds=True))
                    otherwise = self.block(otherwise, *self._implied(condition, holds=False))
                    same = (then, otherwise) == (statement.then, statement.otherwise)
                    kept.append(statement if same else If(condition, then, otherwise))
                case _:
                    if isinstance(statement, Let):
                        self.comparisons[statement.reg] = statement
                    kept.append(statement)
        del self.facts[depth:]
        self.available = available
        return tuple(kept)

    def _implied(self, condition: object, *, holds: bool) -> list[Affine]:
        let = self.comparisons.get(condition)
        if let and (let.op.prim, holds) in ((Prim.AND, True), (Prim.OR, False)):
            return [fact for part in let.args for fact in self._implied(part, holds=holds)]
        return facts_from(let, holds=holds) if let else []

    def _needed(self, check: Check) -> list[Check]:
        key = check.test, check.args, check.sweeps
        is_one_value = all(step.constant == 0 for step, _ in check.sweeps)
        if key in self.available or (is_one_value and (*key[:2], ()) in self.available):
            return []
        self.available.add(key)
        match check.test, check.args:
            case Test.INDEX, (Affine() as index, Affine() as size) if not check.sweeps:
                if self.proves(index) and self.proves(size - index - 1):
                    return []
            case Test.EXTENT, (Affine() as n,) if cannot_wrap(n):
                if self.proves(n):
                    return []
                if not check.sweeps:
                    self.facts.append(n)
        return [check]

    def _loop(self, loop: For) -> list[Statement]:
        count = loop.count
        if isinstance(loop.stop, Affine):
            self.ranges[loop.index] = loop.start, loop.stop - 1
        body = self.block(loop.body)
        self.ranges.pop(loop.index, None)
        variable = loop.changing
        hoisted: list[Statement] = []
        kept: list[Statement] = []
        blocked = any(map(prints, loop.inside))  # earlier steps must print before one fails
        for statement in body:
            moved = None
            if count and isinstance(statement, Check) and not blocked:
                moved = self._swept(statement, loop, count, variable)
            if moved:
                hoisted += moved
            elif size := _size_outside(statement, variable):
                hoisted.append(size)
                variable -= {size.reg}
            else:
                kept.append(statement)
                blocked = blocked or _must_come_first(statement)
        return [*hoisted, with_nested(loop, lambda _: kept)]

    def _swept(
        self, check: Check, loop: For, count: Affine, variable: frozenset[Reg]
    ) -> list[Check] | None:
        """The checks that stand for this one in every iteration."""
        first, *rest = check.args
        index = loop.index
        if variable.isdisjoint(check.reads):
            return [replace(check, sweeps=(*check.sweeps, (Affine.of(0), count)))]
        if check.test is not Test.INDEX or not isinstance(first, Affine):
            return None
        if first.mentions(variable - {index}) or not variable.isdisjoint(regs_of(rest)):
            return None
        for position, (step, trips) in enumerate(check.sweeps):
            if step.mentions(variable) or trips.mentions(variable - {index}):
                return None
            if trips.mentions((index,)):
                return self._corners(check, position, loop, count, variable)
        start = first.substitute({index: loop.start})
        return [
            replace(
                check, args=(start, *rest), sweeps=(*check.sweeps, (first.stride(index), count))
            )
        ]

    def _corners(
        self, check: Check, position: int, loop: For, count: Affine, variable: frozenset[Reg]
    ) -> list[Check] | None:
        """A triangular sweep that is never empty is covered by its two ends."""
        step, trips = check.sweeps[position]
        self.ranges[loop.index] = loop.start, loop.start + count - 1
        runs = self.proves(trips - 1)
        del self.ranges[loop.index]
        first, size = check.args
        if not runs or step.constant not in (0, 1, -1) or not isinstance(first, Affine):
            return None
        others = check.sweeps[:position] + check.sweeps[position + 1 :]
        ends = dict.fromkeys([first, first + step * (trips - 1)])
        swept = [
            self._swept(replace(check, args=(end, size), sweeps=others), loop, count, variable)
            for end in ends
        ]
        return [each for part in swept for each in part or ()] if all(swept) else None


def _size_outside(statement: Statement, variable: frozenset[Reg]) -> Let | None:
    """A count follows its check out of a loop. If that does not run, it may be negative."""
    match statement:
        case Let(Reg(is_size=True), op, (n, *_)) if variable.isdisjoint(statement.reads):
            if op is COPY or op is _MAX:
                return replace(statement, op=_MAX, args=(n, ZERO)) if op is COPY else statement
    return None


def _must_come_first(statement: Statement) -> bool:
    """An assertion may be what guards a later index."""
    return any(
        isinstance(each, Invoke)
        or (isinstance(each, Check) and each.test is Test.REQUIRE)
        or (isinstance(each, Let) and bool(each.op.effects & Effect.ASSERTS))
        for each in walk((statement,))
    )
