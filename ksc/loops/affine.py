"""Registers, and the affine maps that index buffers.

An integer of the loop IR is a sum of terms, each a constant times a product of registers:

    i * m + j + 1

At most one register of a term is a loop index, so the map is affine in the indices, with sizes as
coefficients. The arithmetic here is the only way to make one, and it always gives the canonical
form: like terms merged, zero terms dropped, and the rest in order. So maps compose by
substitution, `i - i` is 0, and equal maps are equal values.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TypeAlias

from ksc.lang.types import Type

_numbers = itertools.count()


@dataclass(frozen=True, slots=True, eq=False)
class Reg:
    """A variable of the loop IR. A `pointer` is a buffer of the type; `lanes` is a vector of it."""

    name: str
    type: Type
    pointer: bool = False
    lanes: bool = False
    is_index: bool = False
    is_size: bool = False  # sizes and indices are never negative
    is_sum: bool = False  # it is only added to, until it is complete
    number: int = field(default_factory=lambda: next(_numbers), init=False)


Product: TypeAlias = tuple[Reg, ...]
Term: TypeAlias = tuple[Product, int]


@dataclass(frozen=True, slots=True)
class Affine:
    terms: tuple[Term, ...]

    @staticmethod
    def of(value: Reg | int) -> Affine:
        if isinstance(value, Reg):
            return Affine((((value,), 1),))
        return Affine((((), value),)) if (value := _wrapped(value)) else Affine(())

    def __add__(self, other: Affine | int) -> Affine:
        terms = _affine(other).terms
        if not (terms and self.terms):
            return Affine(terms) if terms else self
        return _summed(self.terms + terms)

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Affine | int) -> Affine:
        terms = _affine(other).terms
        return _summed([*self.terms, *[(product, -c) for product, c in terms]]) if terms else self

    def __mul__(self, other: Affine | int) -> Affine:
        return _summed(_times(self.terms, _affine(other).terms))

    @property
    def constant(self) -> int | None:
        if not self.terms:
            return 0
        return self.terms[0][1] if len(self.terms) == 1 and not self.terms[0][0] else None

    @property
    def has_index(self) -> bool:
        return any(reg.is_index for reg in self.regs())

    def regs(self) -> Iterator[Reg]:
        return (reg for product, _ in self.terms for reg in product)

    def mentions(self, regs: Collection[Reg]) -> bool:
        return any(reg in regs for product, _ in self.terms for reg in product)

    @property
    def is_natural(self) -> bool:
        """Whether it only adds up products of sizes and indices, and so is not negative."""
        return all(c > 0 and all(r.is_size or r.is_index for r in regs) for regs, c in self.terms)

    @property
    def degree(self) -> int:
        """The most registers that a term multiplies."""
        return max((len(product) for product, _ in self.terms), default=0)

    @property
    def offset(self) -> int:
        """The constant term."""
        return next((c for product, c in self.terms if not product), 0)

    def stride(self, index: Reg) -> Affine:
        """How much the map grows when `index` grows by one."""
        return _summed(
            [
                (tuple([reg for reg in product if reg is not index]), c)
                for product, c in self.terms
                if index in product
            ]
        )

    def substitute(self, mapping: Mapping[Reg, Affine]) -> Affine:
        if not self.mentions(mapping):
            return self
        total: list[Term] = []
        for product, c in self.terms:
            terms = [(tuple([reg for reg in product if reg not in mapping]), c)]
            for reg in product:
                if reg in mapping:
                    terms = _times(terms, mapping[reg].terms)
            total += terms
        return _summed(total)

    def is_canonical(self) -> bool:
        in_order = all(list(product) == sorted(product, key=_order) for product, _ in self.terms)
        linear = all(sum(reg.is_index for reg in product) <= 1 for product, _ in self.terms)
        return in_order and linear and self == _summed(self.terms)

    def text(self, name: Callable[[Reg], str], number: Callable[[int], str] = str) -> str:
        words = []
        for product, c in sorted(self.terms, key=lambda term: not term[0]):
            factors = [name(reg) for reg in product]
            if abs(c) != 1 or not product:
                factors.insert(0, number(abs(c)))
            words += ["-" if c < 0 else "+", " * ".join(factors)]
        if not words:
            return number(0)
        return ("-" if words[0] == "-" else "") + " ".join(words[1:])


def _affine(value: Affine | int) -> Affine:
    return Affine.of(value) if isinstance(value, int) else value


_order = attrgetter("number")


def _wrapped(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def _times(left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
    return [
        (tuple(sorted(p + q, key=_order)) if p and q else p or q, c * d)
        for p, c in left
        for q, d in right
    ]


def _summed(terms: Iterable[Term]) -> Affine:
    merged: dict[Product, int] = {}
    for product, c in terms:
        merged[product] = merged.get(product, 0) + c
    kept = [(product, wrapped) for product, c in merged.items() if (wrapped := _wrapped(c))]
    if len(kept) > 1:
        kept.sort(key=lambda term: [*map(_order, term[0])])
    return Affine(tuple(kept))


ZERO = Affine(())
ONE = Affine.of(1)


def product_of(factors: Iterable[Affine]) -> Affine:
    terms: Sequence[Term] = ONE.terms
    for factor in factors:
        terms = _times(terms, factor.terms)
    return _summed(terms)


def cannot_wrap(value: Affine) -> bool:
    """Whether this has only some terms of `a - b + c`, for sizes or indices a and b and a small c.

    Such a form never overflows to a wrong value that is not negative. The compiler draws
    conclusions by ordinary algebra from no other.
    """
    if not all(reg.is_size or reg.is_index for reg in value.regs()):
        return False
    signs = [c for product, c in value.terms if product]
    small = all(len(product) == 1 or (not product and abs(c) < 2**32) for product, c in value.terms)
    return small and sorted(signs) in ([], [1], [-1], [-1, 1])
