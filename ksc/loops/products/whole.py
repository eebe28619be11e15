"""Make one product of a whole nest that contracts two tensors, whatever the order of its loops.

    for o: for c: for k: for x: y[o, x] += w[o, c, k] * u[c, x + k]

Each loop moves two of the three arrays, and that says which axis of the product it belongs to:
here o is the rows, x the columns, and c and k the depth. One that moves all three stays a loop.
So does the outermost that moves no window, until it has had its chance of the threads.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ksc.lang.types import FLOAT
from ksc.loops.affine import Reg, product_of
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences
from ksc.loops.edit import Code, bottom_up, cloned, each_loop
from ksc.loops.ir import (
    MOST_DIGITS,
    Check,
    For,
    Let,
    Load,
    Product,
    Statement,
    Statements,
    Store,
    loaded_type,
    within,
    zero_of,
)
from ksc.loops.passes.nests import if_at_least
from ksc.loops.products.summands import Summand, summands

_LEAST_SIDE = 6


def as_whole_products(
    nest: For, dependences: Dependences, context: Context
) -> list[Statement] | None:
    """A nest of three loops is left to `samples.py`, and one with a short axis to the lanes."""
    terms = summands(nest, dependences) or ()
    products = [found for term in terms if (found := _product(term, nest))]
    if len(products) < len(terms) or not products:
        return None
    axes = [axis for each in products for axis in each.axes]
    if not all(0 < len(axis) <= MOST_DIGITS for axis in axes) or max(map(len, axes)) == 1:
        return None
    sides = [product_of(loop.count for loop in axis if loop.count) for axis in axes]
    least = 1 if context.target.eager else _LEAST_SIDE
    if any(side.constant is not None and side.constant < least for side in sides):
        return None
    context.remark(nest, "made a product of two tensors, if no axis is short")
    code = Code(bottom_up((nest,), lambda x: [x] * isinstance(x, For | Let | Load | Check)))
    for total, loops in {term.total: term.loops for term in terms}.items():
        if isinstance(total, Store) and not total.accumulate:
            along = [loop for loop in loops if total.index.mentions((loop.index,))]
            code += within(along, replace(total, value=zero_of(FLOAT)))
    for product in products:
        batch = [loop for loop in product.loops if not any(loop in axis for axis in product.axes)]
        outside = batch or [min(product.loops, key=partial(_slides, product))]
        inside = tuple(loop for loop in product.loops if loop not in outside)
        code += within(outside, replace(product, loops=inside))
    return if_at_least(dict.fromkeys(sides, least), tuple(map(cloned, code)), nest)


def _slides(product: Product, loop: For) -> bool:
    """Whether its index is added to another, as k and x are in u[c, x + k]."""
    others = [each.index for each in product.loops if each is not loop]
    places = (each.index for each in (product.left, product.right, product.target))
    moved = (place for place in places if place.mentions((loop.index,)))
    return any(place.stride(loop.index) in map(place.stride, others) for place in moved)


def _product(term: Summand, nest: For) -> Product | None:
    loads = {each.reg: each for each in term.code if isinstance(each, Load)}
    prim, target = term.product.op.prim, term.total
    factors = [loads[x] for x in term.product.args if isinstance(x, Reg) and x in loads]
    if not (prim and len(factors) == len(term.code) == 2 and isinstance(target, Store)):
        return None
    left, right = factors
    if (left.buffer.type, right.buffer.type, loaded_type(target.buffer.type)) != (FLOAT,) * 3:
        return None
    if term.is_negated and not target.accumulate:  # the sign of a zero would change
        return None
    for loop in term.loops:
        if sum(each.index.mentions((loop.index,)) for each in (left, right, target)) < 2:
            return None
    target = replace(target, value=Reg("term", FLOAT), accumulate=True)
    loops = tuple(replace(loop, body=()) for loop in term.loops)
    return Product(loops, left, right, prim, term.is_negated, target)


def absorb_loops(body: Statements, context: Context) -> Statements:
    """for i: Product loops ...      =>      Product (i, loops) ..."""
    dependences = Dependences(body)

    def absorbed(loop: For) -> list[Statement]:
        match loop.body:
            case (Product(loops, left, right, target=Store(accumulate=True) as target) as old,):
                accesses = left, right, target
                moves = [each.index.mentions((loop.index,)) for each in accesses]
                is_even = loop.count and not any(loop.index in each.reads for each in loops)
                if is_even and sum(moves) == 2 and dependences.is_free(target, (), loop):
                    new = replace(old, loops=(replace(loop, body=()), *loops))
                    if max(map(len, new.axes)) <= MOST_DIGITS:
                        return [new]
        return [loop]

    return each_loop(body, absorbed)
