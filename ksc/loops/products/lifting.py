"""Lift products out of the nest that they were found in.

    for j: (for k: s += M[j, k] * x k); d = f s; (for k: y[k] += M[j, k] * d)
      =>   X = x;  S = M X;  (for j: s += S[j]; D[j] = f s);  y += Mᵀ D

A vector gets a table, unless it is a row or a column of some array already.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT, INTEGER
from ksc.loops import ops
from ksc.loops.affine import ZERO, Affine, Reg
from ksc.loops.context import Context
from ksc.loops.edit import Code, cloned, if_it_runs
from ksc.loops.ir import (
    Alloc,
    For,
    Let,
    Lifetime,
    Load,
    Product,
    Statement,
    Store,
    perfect_nest,
    within,
)
from ksc.loops.products.terms import Factor, Form, Term, Vector

# Whether a product may use an array where it lies, and so needs no table.
InPlace = Callable[[Load | Store], bool]


@dataclass(frozen=True, slots=True)
class Steps:
    """A loop of at most `room` steps, and the code that will go before it and after it."""

    loop: For
    room: Affine
    before: Code = field(default_factory=Code)
    after: Code = field(default_factory=Code)


def for_all(product: Product, loop: For) -> Product:
    return cloned(replace(product, loops=(replace(loop, body=()), *product.loops)))


def lifted(
    outer: For,
    terms: Sequence[Term],
    in_place: InPlace,
    context: Context,
    *,
    most: int | None = None,
    steps: Steps | None = None,
) -> list[Statement]:
    """The outer loop may be known to take at `most` so many steps.

    The products leave any `steps` around it too, and then the tables have a row for each.
    """
    lifter = _Lifter(outer, in_place, context, most, steps)
    for term in terms:
        lifter.lift(term)
    taken, body = {term.total for term in terms}, Code()
    for each in outer.body:
        if isinstance(each, For) and each in lifter.following:
            columns = perfect_nest(each)
            rest = [statement for statement in columns[-1].body if statement not in taken]
            body += () if all(map(_is_inert, rest)) else within(columns, *rest)
            body += lifter.following[each]
        else:
            body.append(each)
    is_needed = not all(map(_is_inert, body))
    code = [*lifter.before, *[replace(outer, body=tuple(body))] * is_needed, *lifter.after]
    return if_it_runs(outer, code) if lifter.touches_columns else code


def _if_they_run(loops: Sequence[For], statements: list[Statement]) -> list[Statement]:
    for loop in reversed(loops):
        statements = if_it_runs(loop, statements)
    return statements


def _is_inert(statement: Statement) -> bool:
    return isinstance(statement, Load) or (isinstance(statement, Let) and statement.op.is_pure)


class _Lifter:
    def __init__(
        self, outer: For, in_place: InPlace, context: Context, most: int | None, steps: Steps | None
    ) -> None:
        self.outer, self.in_place, self.most, self.steps = outer, in_place, most, steps
        self.flushes = "flush" in context.passes
        self.before, self.after = Code(), Code()
        self.following: dict[For, list[Statement]] = defaultdict(list)  # each inner loop
        self.touches_columns = False  # with a loop that the nest would not run if it had no rows
        self._tables: dict[Reg, Load] = {}

    def lift(self, term: Term) -> None:
        columns, total = term.columns, term.total
        code = self.before if term.form is Form.DIRECT else self.after
        strengths = term.prim is not Prim.MUL, term.prim is Prim.BOTH
        left, right = (
            self._operand(factor, columns, code, is_strong=is_strong)
            for factor, is_strong in zip(term.factors, strengths, strict=True)
        )
        following, afterwards = self.following[term.inner], Code()
        if term.form is Form.DIRECT:
            target = self._table((self.outer,), self.before)
            found = Load(Reg("sum", FLOAT), target.buffer, target.index)
            addition: list[Statement] = [found, replace(total, value=found.reg)]
            following += _if_they_run(columns, addition) if isinstance(total, Store) else addition
        elif isinstance(total, Store) and (term.form is Form.OUTER or self.in_place(total)):
            target = total
        else:
            target = self._table(columns, code)
            found = Load(Reg("sum", FLOAT), target.buffer, target.index)
            afterwards += within(columns, found, replace(total, value=found.reg))
        loops = tuple(replace(each, body=()) for each in (self.outer, *columns))
        target = replace(target, value=Reg("term", FLOAT))
        product = Product(loops, left, right, term.prim, term.is_negated, target)
        if self.steps:
            code = self.steps.before if term.form is Form.DIRECT else self.steps.after
            product = for_all(product, self.steps.loop)
        code += map(cloned, (product, *afterwards))

    def _table(self, loops: tuple[For, ...], code: Code) -> Store:
        """A place for each step of a nest."""
        is_row = loops[0] is self.outer
        self.touches_columns |= not is_row
        steps, code = self.steps, self.steps.before if self.steps else code
        extents = [steps.room] if steps else []
        place = Affine.of(steps.loop.index) - steps.loop.start if steps else ZERO
        for loop in loops:
            assert loop.count
            size = Affine.of(self.most) if self.most and is_row else loop.count
            if size.has_index or not size.is_natural:
                length = Reg("length", INTEGER, is_size=True)
                code.append(Let(length, ops.arithmetic(Prim.MAX), (size, ZERO)))
                size = Affine.of(length)
            extents.append(size)
            place = place * size + Affine.of(loop.index) - loop.start
        buffer = Reg("table", FLOAT, pointer=True)
        code.append(Alloc(buffer, tuple(extents), Lifetime.BLOCK, None))
        return Store(buffer, place, ZERO, False)

    def _operand(
        self, factor: Factor, columns: tuple[For, ...], code: Code, *, is_strong: bool
    ) -> Load:
        match factor:
            case Load():
                return factor
            case Vector(_, _, (Load(Reg(), Reg(type=element)) as load,), False):
                if element is FLOAT and self.in_place(load):
                    return load
        if factor.index is not self.outer.index or factor.value not in self._tables:
            self._tables[factor.value] = self._tabulate(factor, columns, code, is_strong=is_strong)
        return replace(self._tables[factor.value], reg=Reg(factor.value.name, FLOAT))

    def _tabulate(
        self, vector: Vector, columns: tuple[For, ...], code: Code, *, is_strong: bool
    ) -> Load:
        is_row, inner = vector.index is self.outer.index, columns[0]
        place = self._table((self.outer,), self.before) if is_row else self._table(columns, code)
        is_known = is_row and vector.value not in inner.local
        step, value = Code(() if is_known else vector.code), vector.value
        if is_strong and self.flushes:  # see `vector/subnormals.py`
            value = step.let(ops.FLUSH, FLOAT, value)
        step.append(replace(place, value=value))
        if not is_row:
            code += map(cloned, within(columns, *step))
        elif is_known:
            self.following[inner] += step
        else:
            own = cloned(replace(inner, body=tuple(s for s in step if s not in self.outer.body)))
            self.following[inner] += _if_they_run(columns, [*own.body])
        return Load(vector.value, place.buffer, place.index)
