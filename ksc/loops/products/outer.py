"""Write a sum of outer products once, as is the gradient in a matrix that multiplies a few vectors.

    M = 0; (for j, k: M[j, k] += a j * x k); (for j, k: M[j, k] += b j * y k)
      =>   A = a; X = x; B = b; Y = y; for j, k: M[j, k] = 0 + A[j] * X[k] + B[j] * Y[k]

Clearing a large matrix takes as long as a product with it, and adding to it twice as long.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT, INTEGER
from ksc.loops import ops
from ksc.loops.affine import ONE, ZERO, Affine, Reg, product_of
from ksc.loops.context import Context
from ksc.loops.dependence import fills
from ksc.loops.edit import Code, cloned, substituted, with_accesses
from ksc.loops.ir import (
    Alloc,
    For,
    Load,
    Product,
    Statement,
    Statements,
    Store,
    walk,
    within,
    zero_of,
)
from ksc.loops.passes.memory.clears import cleared_by
from ksc.loops.products.lifting import Steps, lifted
from ksc.loops.products.terms import Form, Term


def with_outer_products_together(
    statements: Statements, terms_of: Callable[[For], Iterable[Term]], context: Context
) -> Statements:
    for alloc in [each for each in statements if isinstance(each, Alloc)]:
        buffer, size = alloc.buffer, product_of(alloc.extents)
        if len(alloc.extents) != 2 or buffer.type is not FLOAT:
            continue
        first, *rest = [each for each in statements if _uses(each, buffer)] or [alloc]
        is_clear = cleared_by(first) == (buffer, size)
        nests = {each: each for each in rest}
        nests = nests if is_clear else {first: _adding(first, buffer), **nests}
        terms = list(_outer_products(nests.values(), buffer, size, terms_of))
        if len(terms) > 1 and (is_clear or terms[0][1].prim is not Prim.MUL):  # 0 + -0 is 0
            kept = tuple(each for each in statements if not (is_clear and each is first))
            statements = _written_once(kept, dict(zip(nests, terms, strict=False)), context)
    return statements


def _uses(statement: Statement, buffer: Reg) -> int:
    return sum(buffer in each.reads for each in walk((statement,)))


def _adding(nest: Statement, buffer: Reg) -> Statement:
    """The first term of a sum may have been stored. A nest that adds it would do as well."""

    def change(access: Load | Store) -> Load | Store:
        if isinstance(access, Store) and access.buffer is buffer:
            return replace(access, accumulate=True)
        return access

    return with_accesses(nest, change)


def _outer_products(
    nests: Iterable[Statement], buffer: Reg, size: Affine, terms_of: Callable[[For], Iterable[Term]]
) -> Iterator[tuple[For, Term]]:
    """For as long as each nest only adds one to the whole of a matrix."""
    shapes = set()
    for nest in nests:
        if not (isinstance(nest, For) and _uses(nest, buffer) == 1):
            return
        outer = (term for term in terms_of(nest) if term.form is Form.OUTER)
        term = next((each for each in outer if each.matrix.buffer is buffer), None)
        if not (term and fills(term.matrix.index, (nest, term.inner), size)):
            return
        shapes.add(tuple(loop.count for loop in _by_rows((nest, term.inner), term.matrix.index)))
        if len(shapes) > 1:
            return
        yield nest, term


def _by_rows(loops: Sequence[For], index: Affine) -> Sequence[For]:
    """Two loops, that along a row last."""
    return loops if index.stride(loops[1].index) == ONE else loops[::-1]


def _written_once(
    statements: Statements, nests: Mapping[Statement, tuple[For, Term]], context: Context
) -> Statements:
    """Each nest is a single step, which leaves its vectors in tables."""
    done, products = Code(), list[Product]()
    for each in statements:
        if each not in nests:
            done.append(each)
            continue
        nest, term = nests[each]
        steps = Steps(For(Reg("step", INTEGER, is_index=True), ZERO, ONE, ()), ONE)
        code = lifted(nest, [term], lambda _: False, context, steps=steps)
        done += *steps.before, *(substituted(x, {steps.loop.index: ZERO}, {}) for x in code)
        products += (x for x in steps.after if isinstance(x, Product))
        if len(products) == len(nests):
            done += map(cloned, _sum(products))
    return tuple(done)


def _sum(products: Sequence[Product]) -> Statements:
    first, step = products[0], Code()
    loops, total = _by_rows(first.loops[1:], first.target.index), zero_of(FLOAT)
    for each in products:
        own = _by_rows(each.loops[1:], each.target.index)
        maps = {old.index: Affine.of(new.index) for old, new in zip(own, loops, strict=True)}
        step += (
            substituted(x, {**maps, each.loops[0].index: ZERO}, {}) for x in (each.left, each.right)
        )
        term = step.let(ops.arithmetic(each.prim), FLOAT, each.left.reg, each.right.reg)
        total = step.compute(
            Prim.PLUS, total, step.compute(Prim.NEG, term) if each.is_negated else term
        )
    return within(loops, *step, replace(first.target, value=total, accumulate=False))
