"""Find the matrix products in each nest, and run it in blocks that stay in the cache.

A nest may be one whole product. Otherwise its loop over samples can be cut at every product if its
iterations are independent, and only at some if they are not. What is left is a matrix times one
vector, and takes its rows in blocks.
"""

from __future__ import annotations

from ksc.loops.affine import ONE, Reg
from ksc.loops.context import Context
from ksc.loops.edit import Code, if_it_runs, with_nested
from ksc.loops.ir import For, Statement, Statements, walk
from ksc.loops.passes.nests import if_large, in_strips
from ksc.loops.products.lifting import lifted
from ksc.loops.products.outer import with_outer_products_together
from ksc.loops.products.planner import Planner
from ksc.loops.products.samples import over_samples
from ksc.loops.products.steps import Recurrences
from ksc.loops.products.terms import Form, Term, is_plain
from ksc.loops.products.whole import as_whole_products

_ROWS = 32  # in a block of a matrix that multiplies one vector
_COLUMNS = 2048  # in a block of one that a vector multiplies


def block_products(body: Statements, context: Context) -> Statements:
    if not any(isinstance(each, For) and not each.is_innermost for each in walk(body)):
        return body
    planner = Planner(body, context)

    def block(statements: Statements) -> Statements:
        """Of code that no loop around it could run on lanes."""
        done = Code()
        for each in with_outer_products_together(statements, planner.terms, context):
            if isinstance(each, For) and not each.is_innermost:
                done += nest(each)
            else:
                done.append(with_nested(each, block))
        return tuple(done)

    def nest(loop: For) -> list[Statement]:
        if whole := as_whole_products(loop, planner.dependences, context):
            return whole
        if planner.can_have_lanes(loop):
            return over_samples(loop, planner) or _in_rows(loop, planner) or [loop]
        if not is_plain(loop, planner.least):
            return [with_nested(loop, block)]
        steps = Recurrences(planner, block)
        return steps.of_rectangles(loop) or steps.of_triangles(
            loop, _in_rows(loop, planner) or [with_nested(loop, block)]
        )

    return block(body)


def _in_rows(loop: For, planner: Planner) -> list[Statement] | None:
    """A matrix that is walked down its columns does better on lanes, unless it is large."""

    def walked_along(term: Term, index: Reg) -> bool:
        return term.matrix.index.stride(index) == ONE

    context, rows = planner.context, 3 if planner.is_eager else _ROWS
    found = [term for term in planner.terms(loop) if len(term.columns) == 1]
    with_vectors = [term for term in found if term.form is not Form.OUTER]
    if terms := [term for term in with_vectors if walked_along(term, term.inner.index)]:
        return _with_vectors(loop, terms, rows, context)
    if not (terms := [term for term in found if walked_along(term, loop.index)]):
        return None
    if planner.is_eager:
        return _with_vectors(loop, terms, rows, context)
    return if_large(loop, terms[0].inner, tuple(_with_vectors(loop, terms, _COLUMNS, context)))


def _with_vectors(loop: For, terms: list[Term], rows: int, context: Context) -> list[Statement]:
    context.remark(loop, "run in blocks, with a matrix times a vector for each")

    def body(block: For) -> list[Statement]:
        return lifted(block, terms, lambda _: True, context, most=rows)

    return if_it_runs(loop, in_strips(loop, rows, body))
