"""Find, in a nest of two loops, the sums that are products with a matrix.

    for j: for k:  y[j] += M[j, k] * x k          the matrix times a vector
                   y[k] += M[j, k] * d j          its transpose times one
                   M[j, k] += d j * x k           an outer product

The last two are the reverse of the first. A vector's elements may be computed. The loop over k may
be a perfect nest, as that over a filter's channels and taps is.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT
from ksc.loops.affine import ONE, Reg, product_of
from ksc.loops.dependence import Dependences
from ksc.loops.ir import (
    MOST_DIGITS,
    Assign,
    Check,
    For,
    Invoke,
    Let,
    Load,
    Operand,
    Statement,
    Statements,
    Store,
    defined,
    loaded_type,
    perfect_nest,
    walk,
)
from ksc.loops.products.summands import PRODUCTS, summands


class Form(Enum):
    DIRECT = auto()
    TRANSPOSED = auto()
    OUTER = auto()


@dataclass(frozen=True, slots=True)
class Vector:
    """`code` computes the element at `index`, and leaves it in `value`.

    If it `stays`, the code needs more of the outer loop's iteration than its index.
    """

    index: Reg
    value: Reg
    code: Statements
    stays: bool = False


Factor = Load | Vector


@dataclass(frozen=True, slots=True)
class Term:
    """`total`, in the loop `inner`, adds up the products of two `factors`."""

    form: Form
    inner: For
    total: Assign | Store
    factors: tuple[Factor, Factor]
    prim: Prim
    is_negated: bool

    @property
    def columns(self) -> tuple[For, ...]:
        return perfect_nest(self.inner)

    @property
    def bounds(self) -> frozenset[Reg]:
        """What the counts of its columns depend on."""
        return frozenset().union(*(loop.reads for loop in self.columns))

    @property
    def matrix(self) -> Load | Store:
        return next(x for x in (*self.factors, self.total) if isinstance(x, Load | Store))


def terms_of(
    outer: For, dependences: Dependences, least: int, block: For | None = None
) -> Iterator[Term]:
    """A loop that is known to take fewer than the `least` steps is better off in registers.

    The bounds of a `block` around the nest may show that its accesses keep apart.
    """
    if not is_plain(outer, least) or outer.keeps_heap:
        return
    for inner in outer.body:
        columns = perfect_nest(inner) if isinstance(inner, For) else ()
        if not (columns and columns[-1].is_innermost and len(columns) <= MOST_DIGITS):
            continue
        size = product_of(loop.count or ONE for loop in columns).constant
        is_even = all(is_plain(x, 1) and outer.changing.isdisjoint(x.reads) for x in columns)
        if (
            is_even
            and (size is None or size >= least)
            and dependences.shares_only_memory(columns[0])
        ):
            nest = _Nest(outer, columns, dependences, least, block)
            yield from filter(None, map(nest.term, columns[-1].body))


def with_perfect_nests(outer: For, dependences: Dependences, least: int) -> For:
    """Takes apart each loop within it of which that makes nothing but terms, or fewer terms."""
    found = Counter(term.inner for term in terms_of(outer, dependences, least))
    for inner in outer.body:
        if not isinstance(inner, For) or may_guard(inner):
            continue
        parts = summands(inner, dependences) or ()
        adds = all(isinstance(each.total, Assign) or each.total.accumulate for each in parts)
        if adds and not 0 < found[inner] <= len(parts):
            nests = [each.nest for each in parts]
            body = (new for old in outer.body for new in (nests if old is inner else [old]))
            changed = replace(outer, body=tuple(body))
            if nests and {t.inner for t in terms_of(changed, dependences, least)} >= set(nests):
                outer = changed
    return outer


def is_plain(loop: For, least: int) -> bool:
    if loop.count is None or loop.directives or loop.is_boundary:
        return False
    return loop.count.constant is None or loop.count.constant >= least


def may_guard(statement: Statement) -> bool:
    """Whether later loads may be in range only because this has not failed."""
    return any(
        isinstance(each, Check | Invoke) or (isinstance(each, Let) and not each.op.is_pure)
        for each in walk((statement,))
    )


class _Nest:
    def __init__(
        self,
        outer: For,
        columns: tuple[For, ...],
        dependences: Dependences,
        least: int,
        block: For | None,
    ) -> None:
        self.outer, self.columns, self.dependences, self.least = outer, columns, dependences, least
        self.block, self.inner, self.step = block, columns[0], columns[-1].body
        self.indices = [loop.index for loop in columns]
        self.before = outer.body[: outer.body.index(self.inner)]
        self.made: dict[Operand, Statement] = {r: s for s in self.step for r in defined(s)}

    def term(self, total: Statement) -> Term | None:
        match total:
            case Assign(reg, value, Prim.ADD) if reg not in self.inner.local:
                pass
            case Store(_, _, value, True):
                pass
            case _:
                return None
        product, is_negated = self._only_for_the_sum(value), False
        if product and product.op.prim is Prim.NEG:
            product, is_negated = self._only_for_the_sum(product.args[0]), True
        if not (product and product.op.prim in PRODUCTS):
            return None
        operands = [self._negated_element(each) or each for each in product.args]
        is_negated ^= sum(x is not y for x, y in zip(operands, product.args, strict=True)) == 1
        left, right = map(self._factor, operands)
        if not (left and right and (form := self._form(total, left, right))):
            return None
        return Term(form, self.inner, total, (left, right), product.op.prim, is_negated)

    def _negated_element(self, value: Operand) -> Reg | None:
        """The matrix's element, where the value is its negative, as in (−M) x."""
        match self.made.get(value):
            case Let(_, op, (Reg() as x,)) if op.prim is Prim.NEG:
                return x if isinstance(self._factor(x), Load) else None
        return None

    def _only_for_the_sum(self, value: Operand) -> Let | None:
        let, readers = self.made.get(value), sum(value in s.reads for s in self.inner.inside)
        is_float = isinstance(value, Reg) and value.type is FLOAT
        return let if isinstance(let, Let) and is_float and readers == 1 else None

    def _form(self, total: Assign | Store, left: Factor, right: Factor) -> Form | None:
        j, k = self.outer.index, self.inner.index
        along = {each.index if isinstance(each, Vector) else None for each in (left, right)}
        if along == {None, k}:  # it will run before the outer loop
            if any(map(may_guard, (*self.before, *self.step))):
                return None
            is_fixed = self.inner.changing.isdisjoint(total.reads - {total.value})
            is_free = isinstance(total, Assign) or self._is_free(total, self.inner)
            return Form.DIRECT if is_fixed and is_free else None
        if not (isinstance(total, Store) and self._is_free(total, self.outer)):
            return None
        if along == {None, j} and self._is_affine(total, *self.indices):
            return Form.TRANSPOSED
        if along == {j, k} and self._is_affine(total, j, *self.indices):
            return Form.OUTER
        return None

    def _factor(self, value: Operand) -> Factor | None:
        outer, inner = self.outer, self.inner
        if not isinstance(value, Reg):
            return None
        load = self.made.get(value)
        if isinstance(load, Load) and self._is_affine(load, outer.index, *self.indices):
            return load if load.buffer.type is FLOAT and self._is_free(load, outer) else None
        if found := self._slice(value, (*self.before, *self.step), outer):
            code, moving = found
            if moving in (set(self.indices), {outer.index}):
                return Vector(outer.index if outer.index in moving else inner.index, value, code)
            if not moving:
                return None
        if (found := self._slice(value, self.step, inner)) and not found[1]:
            return Vector(outer.index, value, found[0], stays=True)
        return None

    def _slice(
        self, value: Reg, statements: Sequence[Statement], loop: For
    ) -> tuple[Statements, set[Reg]] | None:
        """The code for a value, if it may leave the loop, and what it reads that changes there."""
        needed, code = {value}, []
        for statement in reversed(statements):
            if needed.isdisjoint(defined(statement)):
                continue
            match statement:
                case Let(_, op) if op.is_speculable:
                    pass
                case Load() if self._is_free(statement, loop):
                    pass
                case _:
                    return None
            code.append(statement)
            needed = needed.difference(defined(statement)) | statement.reads
        return tuple(reversed(code)), needed & loop.changing

    def _is_affine(self, access: Load | Store, *indices: Reg) -> bool:
        """Whether it moves with just these indices, as the elements of a vector or a matrix do."""
        read = access.reads - {access.value if isinstance(access, Store) else None}
        strides = [access.index.stride(index).constant for index in indices]
        are_small = all(s is not None and abs(s) < self.least for s in strides)
        is_window = len(strides) > len(self.indices) and are_small
        is_number = loaded_type(access.buffer.type) is FLOAT
        moves = read & self.outer.changing == set(indices) and 0 not in strides
        return is_number and moves and not is_window

    def _is_free(self, access: Load | Store, loop: For) -> bool:
        """Whether it may change places with all else in the loop."""
        around = self.columns[loop is self.inner :] if access in self.step else ()
        if (
            self.block
            and loop is self.outer
            and self.dependences.is_free(access, (loop, *around), self.block)
        ):
            return True
        return self.dependences.is_free(access, around, loop)
