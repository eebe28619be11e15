"""What the loops and branches around a place say of its Integers, as linear inequalities.

Note [Wrapping]
Integers wrap round, and inequalities know nothing of that. Algebra is right all the same about
numbers that are far below 2^63. Sizes are, and so is the count of any loop that comes to an end,
and every subscript that is in range. A comparison is trusted only if it is of such numbers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ksc.lang.ir import ZERO, Atom, Call, Const, Var
from ksc.lang.prims import Prim
from ksc.lang.types import INTEGER
from ksc.opt.definitions import Definitions
from ksc.opt.inequalities import Linear, combined, excess, is_feasible

_LONGEST = 8  # terms; a longer sum is an unknown of its own
_SMALL_FACTOR, _SMALL_CONSTANT = 64, 2**40

# For each comparison of a with b, the sign of a - b and the least that it is, if it holds.
ORDERS = {Prim.LT: (-1, 1), Prim.LTE: (-1, 0), Prim.GT: (1, 1), Prim.GTE: (1, 0)}


@dataclass(frozen=True, slots=True)
class Known:
    """Forms that are not negative, and variables that are small: see Note [Wrapping]."""

    facts: tuple[Linear, ...] = ()
    small: frozenset[object] = frozenset()


class Ranges:
    def __init__(self, code: Definitions) -> None:
        self.code = code
        self._linear: dict[Var, Linear] = {}

    def linear(self, atom: Atom) -> Linear:
        if isinstance(atom, Const):
            assert isinstance(atom.value, int)
            return combined(plus=atom.value)
        if atom not in self._linear:
            form = self._expanded(atom)
            self._linear[atom] = form if len(form) <= _LONGEST else {atom: 1}
        return self._linear[atom]

    def _expanded(self, var: Var) -> Linear:
        match self.code.op_of(var):
            case Call(Prim.ADD | Prim.PLUS | Prim.SUB as prim, (a, b)):
                return combined(
                    (1, self.linear(a)), (-1 if prim is Prim.SUB else 1, self.linear(b))
                )
            case Call(Prim.NEG, (a,)):
                return combined((-1, self.linear(a)))
            case Call(Prim.MUL, (a, Const(int(c))) | (Const(int(c)), a)):
                return combined((c, self.linear(a)))
            case Call(Prim.EXTENT | Prim.BOUND, (a, *_)):
                return self.linear(a)
        return {var: 1}

    def is_size(self, unknown: object) -> bool:
        op = self.code.op_of(unknown) if isinstance(unknown, Var) else None
        return isinstance(op, Call) and op.prim is Prim.SIZE

    def is_small(self, form: Linear, known: Known) -> bool:
        return not self._large_parts(form, known)

    def _large_parts(self, form: Linear, known: Known) -> list[object]:
        return [
            x
            for x, c in form.items()
            if abs(c) > (_SMALL_CONSTANT if x is None else _SMALL_FACTOR)
            or not (x is None or x in known.small or self.is_size(x))
        ]

    def in_loop(self, known: Known, index: Var, count: Atom | None) -> Known:
        known = Known((*known.facts, {index: 1}), known.small | {index})
        return self._at_least(count, {index: 1, None: 1}, known) if count else known

    def _at_least(self, count: Atom, least: Linear, known: Known) -> Known:
        """Adds what follows if a small number is at least some positive one."""
        form = self.linear(count)
        known = replace(known, facts=(*known.facts, excess(form, least)))
        match self._large_parts(form, known):
            case [Var() as unknown] if abs(form[unknown]) == 1:
                known = replace(known, small=known.small | {unknown})
        if same := self._if_positive(count):
            other = self.linear(same)
            equal = filter(None, (excess(form, other), excess(other, form)))
            return self._at_least(same, least, replace(known, facts=(*known.facts, *equal)))
        match self.code.op_of(count):
            case Call(Prim.DIV, (a, Const(int(c)))) if 0 < c <= _SMALL_FACTOR:
                return self._at_least(a, combined((c, least)), known)
            case Call(Prim.MIN, operands):  # the greater may be anything, and may have wrapped
                bounds = [each for each in map(self.linear, operands) if self.is_small(each, known)]
                return replace(known, facts=(*known.facts, *(excess(b, form) for b in bounds)))
        return known

    def if_positive(self, number: Atom) -> Iterator[Atom]:
        """A number, and the others that it equals unless it is 0."""
        yield number
        if same := self._if_positive(number):
            yield from self.if_positive(same)

    def _if_positive(self, number: Atom) -> Atom | None:
        """What a number is, given that it is positive."""
        zero = ZERO[INTEGER]
        match self.code.op_of(number):
            case Call(Prim.EXTENT, (a,)):
                return a
            case Call(Prim.MAX, (a, b)) | Call(Prim.SELECT, (_, a, b)) if zero in (a, b):
                return a if b == zero else b
        return None

    def in_branch(self, known: Known, condition: Atom, *, taken: bool) -> Known:
        return Known((*known.facts, *self._implied(condition, known, holds=taken)), known.small)

    def _implied(self, condition: Atom, known: Known, *, holds: bool) -> Sequence[Linear]:
        match self.code.op_of(condition), holds:
            case Call(Prim.NOT, (inner,)), _:
                return self._implied(inner, known, holds=not holds)
            case (Call(Prim.AND, parts), True) | (Call(Prim.OR, parts), False):
                return [fact for part in parts for fact in self._implied(part, known, holds=holds)]
            case Call(Prim() as prim, (a, b)), _ if a.type is b.type is INTEGER:
                return self.comparison(prim, a, b, known, holds=holds) or ()
        return ()

    def comparison(
        self, prim: Prim, left: Atom, right: Atom, known: Known, *, holds: bool
    ) -> list[Linear] | None:
        """The inequalities that say just that a comparison has this outcome, if any do."""
        a, b = self.linear(left), self.linear(right)
        if not (self.is_small(a, known) and self.is_small(b, known)):
            return None
        if prim in ORDERS:
            sign, least = ORDERS[prim]
            high, low = (a, b) if (sign > 0) == holds else (b, a)
            return [excess(high, low, least if holds else 1 - least)]
        is_equal = prim is (Prim.EQ if holds else Prim.NE)
        return [excess(a, b), excess(b, a)] if is_equal else None

    def decides(self, prim: Prim, left: Atom, right: Atom, known: Known) -> bool | None:
        """The outcome of a comparison, if only one is possible."""
        for holds in (True, False):
            if (facts := self.comparison(prim, left, right, known, holds=holds)) is None:
                continue
            facts += known.facts
            sizes = {x: None for fact in facts for x in fact if self.is_size(x)}
            if not is_feasible([*facts, *({size: 1} for size in sizes)]):
                return not holds
        return None
