"""Take apart a nest that only adds up products, into a perfect nest for each of them.

    for c: t = 0; (for k in 0..2: t += w[c, k] * x[c, k]); s += t
    for c: s += w[c, 0] * x[c, 0] + w[c, 1] * x[c, 1]
      =>   for c: for k in 0..2: s += w[c, k] * x[c, k]

The second undoes the optimiser's unrolling of a short loop, such as that over a filter's taps.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT, INTEGER
from ksc.loops import ops
from ksc.loops.affine import ZERO, Affine, Reg
from ksc.loops.dependence import Dependences
from ksc.loops.edit import Code, cloned
from ksc.loops.ir import (
    Assign,
    Check,
    Declare,
    For,
    Let,
    Load,
    Operand,
    Statement,
    Statements,
    Store,
    defined,
    within,
    zero_of,
)

PRODUCTS = Prim.MUL, Prim.SCALE, Prim.BOTH

_Place = tuple[Affine, ...]  # the indices and subscripts of some accesses


@dataclass(frozen=True, slots=True)
class Summand:
    """In each step of the `loops`, `code` gives the operands of a `product` for the `total`."""

    loops: tuple[For, ...]
    code: Statements
    product: Let
    is_negated: bool
    total: Assign | Store

    @property
    def nest(self) -> For:
        step, value = Code([*self.code, self.product]), self.product.reg
        assert value
        term = step.compute(Prim.NEG, value) if self.is_negated else value
        (nest,) = within(self.loops, *step, replace(self.total, value=term))
        assert isinstance(nest, For)
        return cloned(nest)


def summands(nest: For, dependences: Dependences) -> list[Summand] | None:
    """None if it does anything else but make checks. A total may be a store of a whole sum."""
    reader = _Reader(nest, dependences)
    if not reader.read(nest, ()):
        return None
    groups: dict[Hashable, list[Summand]] = defaultdict(list)
    for total, loops in reader.totals:
        for each in reader.terms(total.value, loops, total, is_negated=False):
            if each is None:
                return None
            groups[_shape(each)].append(each)
    return [each for group in groups.values() for each in _rolled(group, nest) or group]


class _Reader:
    def __init__(self, nest: For, dependences: Dependences) -> None:
        self.nest, self.dependences = nest, dependences
        self.made = {reg: each for each in nest.inside for reg in defined(each)}
        self.totals: list[tuple[Assign | Store, tuple[For, ...]]] = []
        self.declared: dict[Operand, tuple[For, ...]] = {}  # the sums within it, and their loops
        self.additions: dict[Operand, list[tuple[Operand, tuple[For, ...]]]] = defaultdict(list)

    def read(self, statement: Statement, loops: tuple[For, ...]) -> bool:
        stores = isinstance(statement, Store) and not statement.accumulate
        if not (stores or self.dependences.is_free(statement, loops[1:], self.nest)):
            return False
        match statement:
            case For(count=Affine(), directives=(), is_boundary=False, keeps_heap=False):
                is_even = not loops or self.nest.changing.isdisjoint(statement.reads)
                return is_even and all(self.read(x, (*loops, statement)) for x in statement.body)
            case Declare(Reg(is_sum=True) as reg, init) if init == zero_of(FLOAT):
                self.declared[reg] = loops
            case Assign(reg, value, Prim.ADD) if reg in self.declared:
                self.additions[reg].append((value, loops))
            case Assign(reg, _, Prim.ADD) if not any(reg in x.reads for x in self.nest.inside):
                self.totals.append((statement, loops))
            case Store(buffer, accumulate=adds) if adds or self._is_stored_once(buffer, loops):
                self.totals.append((statement, loops))
                return self._code(statement.reads - {statement.value}) == ()
            case Let(_, op):
                return op.is_speculable
            case Check():
                return self._code(statement.reads) is not None
            case _:
                return isinstance(statement, Load)
        return True

    def _is_stored_once(self, buffer: Reg, loops: tuple[For, ...]) -> bool:
        is_alone = sum(buffer in each.reads for each in self.nest.inside) == 1
        is_alone = is_alone and buffer not in self.dependences.may_alias
        return is_alone and not any(self.dependences.of(loop).obstacle for loop in loops)

    def terms(
        self, value: Operand, loops: tuple[For, ...], total: Assign | Store, *, is_negated: bool
    ) -> Iterator[Summand | None]:
        """The products that a value is the sum of, with None for any term that is not one."""
        match self.made.get(value) if isinstance(value, Reg) and value.type is FLOAT else None:
            case Let(_, op, args) if op.prim in (Prim.PLUS, Prim.NEG):
                for arg in args:
                    flips = op.prim is Prim.NEG
                    yield from self.terms(arg, loops, total, is_negated=is_negated != flips)
            case Let(_, ops.COPY, (variable,)) if self.declared.get(variable) == loops:
                for term, inner in self.additions[variable] or [(variable, loops)]:
                    yield from self.terms(term, inner, total, is_negated=is_negated)
            case Let(_, op) as product if op.prim in PRODUCTS:
                code = self._code(product.reads)
                yield None if code is None else Summand(loops, code, product, is_negated, total)
            case _:
                yield None

    def _code(self, regs: frozenset[Reg]) -> Statements | None:
        """What computes some registers in the nest; None if they come from a sum."""
        needed, code = set(regs), []
        for each in reversed(self.nest.inside):
            if not (isinstance(each, For) or needed.isdisjoint(defined(each))):
                code.append(each)
                needed |= each.reads
        return tuple(reversed(code)) if needed.isdisjoint(self.declared) else None


# Rolling up


def _shape(term: Summand) -> Hashable:
    """Equal for the summands that differ only in where they load and store."""
    loads = {each.reg: each.buffer for each in term.code if isinstance(each, Load)}
    if len(loads) != len(term.code) or not set(loads) <= set(term.product.args):
        return term
    factors = tuple(loads.get(x, x) if isinstance(x, Reg) else x for x in term.product.args)
    total = term.total.reg if isinstance(term.total, Assign) else term.total.buffer
    ranks = tuple(len(each.subscripts) for each in _accesses(term))
    return term.loops, factors, term.product.op.prim, term.is_negated, total, ranks


def _accesses(term: Summand) -> list[Load | Store]:
    made = {reg: each for each in term.code for reg in defined(each)}
    factors = [made.get(x) for x in dict.fromkeys(term.product.args) if isinstance(x, Reg)]
    return [each for each in (*factors, term.total) if isinstance(each, Load | Store)]


def _rolled(group: Sequence[Summand], nest: For) -> list[Summand] | None:
    """One summand for them all, if their places lie on a grid."""
    places = [tuple(x for a in _accesses(t) for x in (a.index, *a.subscripts)) for t in group]
    if len(group) < 2 or not places[0]:
        return None
    first = group[0]
    if (places[1][0] - places[0][0]).offset < 0:  # reverse mode turns them round
        first, places = group[-1], places[::-1]
    grid = _grid(places)
    if not grid or any(x.has_index or x.mentions(nest.changing) for _, by in grid for x in by):
        return None
    loops, place = list(first.loops), places[0]
    for count, step in grid:
        tap = Reg("tap", INTEGER, is_index=True)
        loops.append(For(tap, ZERO, Affine.of(count), (), nest.span))
        place = tuple(x + by * Affine.of(tap) for x, by in zip(place, step, strict=True))
    parts = iter(place)
    *code, total = (
        replace(each, index=next(parts), subscripts=tuple(next(parts) for _ in each.subscripts))
        if isinstance(each, Load | Store)
        else each
        for each in dict.fromkeys([*_accesses(first), first.total])
    )
    assert isinstance(total, Assign | Store)
    return [replace(first, loops=tuple(loops), code=tuple(code), total=total)]


def _grid(places: Sequence[_Place]) -> list[tuple[int, _Place]] | None:
    """The counts and the steps of the loops, outermost first, that visit the places in order."""
    if len(places) == 1:
        return []
    steps = [
        tuple(y - x for x, y in zip(*pair, strict=True))
        for pair in zip(places, places[1:], strict=False)
    ]
    count = 1 + next((k for k, step in enumerate(steps) if step != steps[0]), len(steps))
    is_even = all(step == steps[0] for k, step in enumerate(steps, 1) if k % count)
    outer = _grid(places[::count]) if is_even and len(places) % count == 0 else None
    return None if outer is None else [*outer, (count, steps[0])]
