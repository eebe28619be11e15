"""Find matrix products, so that they can be blocked for the cache or sent to BLAS.

    build n (λi. build m (λj. f (sumbuild d (λk. x i k * y j k))))
      =>   let c = $contract n m X Y in build n (λi. build m (λj. f c[i, j]))

X and Y tabulate x and y, unless those only read a matrix. Both outer loops must store their rows,
so `c` is no larger than an array that the program already has. A nest that lies in another parallel
loop is left alone: its products are usually small, and that loop can have the lanes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ksc.lang.ir import (
    FALSE,
    TRUE,
    ZERO,
    Atom,
    Block,
    Body,
    Call,
    Const,
    Loop,
    Stack,
    Sum,
    Var,
    blocks,
    integer,
)
from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT, STRING, Tensor
from ksc.opt.builder import Atoms, Builder, rule
from ksc.opt.dead import prune
from ksc.opt.facts import COSTLY, Facts
from ksc.opt.simplify import Env, Simplifier

_LEAST_EXTENT = 12  # a product with a side known to be shorter is better off in registers
_LARGEST_NEST = 500  # bindings; it bounds compile time
_STRONG_ZEROS = {Prim.MUL: (False, False), Prim.SCALE: (True, False), Prim.BOTH: (True, True)}
_OUT_OF_RANGE = Const("index {} is out of range for size {}", STRING)


@dataclass(frozen=True, slots=True)
class _Factor:
    """`code` computes one element, from `index` and the index of the sum."""

    index: Var
    code: Block
    strong: bool


@dataclass(frozen=True, slots=True)
class _Product:
    rows: Loop
    columns: Loop
    total: Loop
    position: int  # of the slot of `total`
    left: _Factor
    right: _Factor


def find_contractions(body: Body, facts: Facts) -> Body:
    plans: dict[Loop, list[_Product]] = defaultdict(list)

    def visit(block: Block, *, in_parallel_loop: bool) -> None:
        for binding in block.bindings:
            is_parallel = isinstance(rows := binding.op, Loop) and not rows.sequential
            for product in _products(rows, facts) if isinstance(rows, Loop) and is_parallel else ():
                obstacle = "it lies in a parallel loop" if in_parallel_loop else _obstacle(product)
                if obstacle:
                    facts.remark(binding.span, f"a matrix product, left as written: {obstacle}")
                elif not facts.prints(binding):
                    plans[product.rows].append(product)
            for inner in blocks(binding.op):
                visit(inner, in_parallel_loop=in_parallel_loop or is_parallel)

    visit(body.block, in_parallel_loop=False)
    if not plans:
        return body
    b = _Contractor(facts, body, plans)
    return b.body(body.params, b.copy(body.block, {}))


def _products(rows: Loop, facts: Facts) -> Iterator[_Product]:
    for columns in _parallel_loops(rows) if rows.body.size <= _LARGEST_NEST else ():
        for total in _parallel_loops(columns):
            for position in range(len(total.slots)):
                if factors := _factors(rows, columns, total, position, facts):
                    yield _Product(rows, columns, total, position, *factors)


def _parallel_loops(outer: Loop) -> Iterator[Loop]:
    ops = (binding.op for binding in outer.body.bindings)
    return (op for op in ops if isinstance(op, Loop) and not op.sequential)


def _obstacle(product: _Product) -> str | None:
    rows, columns, total = nest = product.rows, product.columns, product.total
    made = next(each.outs for each in rows.body.bindings if each.op is columns)
    if not _stacked(columns) or _stacked(rows).isdisjoint(made):
        return "its elements are not stored, so a whole product could take too much memory"
    if any(loop.directives for loop in nest):
        return "it has a directive"
    if any(loop.count in {integer(n) for n in range(_LEAST_EXTENT)} for loop in nest):
        return "one side is short"
    varying = {rows.index, columns.index} | _bound(rows) | _bound(columns)
    if columns.count in varying or total.count in varying:
        return "its rows may differ in length"
    return None


def _bound(loop: Loop) -> set[Var]:
    return {out for binding in loop.body.bindings for out in binding.outs}


def _stacked(loop: Loop) -> set[Atom]:
    pairs = zip(loop.slots, loop.body.results, strict=True)
    return {row for slot, row in pairs if isinstance(slot, Stack)}


def _factors(
    rows: Loop, columns: Loop, total: Loop, position: int, facts: Facts
) -> tuple[_Factor, _Factor] | None:
    """The two sides of a sum's terms, if one ignores the column and the other the row."""
    slot, term = total.slots[position], total.body.results[position]
    product = next((each.op for each in total.body.bindings if term in each.outs), None)
    is_sum = isinstance(slot, Sum) and slot.init and term.type is FLOAT
    if not (is_sum and isinstance(product, Call) and product.prim in _STRONG_ZEROS):
        return None
    nest = rows.body.bindings + columns.body.bindings + total.body.bindings
    found: dict[Var, _Factor] = {}
    for operand, strong in zip(product.args, _STRONG_ZEROS[product.prim], strict=True):
        code = prune(Block(nest, (operand,)), facts, keep_effects=False)
        indices = [index for index in (rows.index, columns.index) if index in code.free]
        # What the loop over rows computes for itself would now be computed for each term too.
        again = [each for each in code.bindings if not _bound(total).issuperset(each.outs)]
        if len(indices) == 1 and total.index in code.free and sum(map(facts.cost, again)) < COSTLY:
            found[indices[0]] = _Factor(indices[0], code, strong)
    return (found[rows.index], found[columns.index]) if len(found) == 2 else None


def _matrix_read(factor: _Factor, depth_index: Var) -> tuple[Atom, bool] | None:
    """The matrix whose element a factor is, and whether it is read transposed."""
    match [binding.op for binding in factor.code.bindings]:
        case [Call(Prim.AT, (outer, matrix)), Call(Prim.AT, (inner, _))] if matrix.type == Tensor(
            2, FLOAT
        ) and {outer, inner} == {factor.index, depth_index}:
            return matrix, outer is depth_index
    return None


class _Contractor(Simplifier):
    def __init__(self, facts: Facts, body: Body, plans: dict[Loop, list[_Product]]) -> None:
        super().__init__(facts, body.params)
        self._plans = plans
        self._made_for: dict[Loop, dict[int, tuple[Atom, Var, Var]]] = {}

    def copy_loop(self, old: Loop, env: Env, hints: list[str]) -> Atoms:
        for product in self._plans.pop(old, ()):
            matrix = self._contract(product, env)
            found = self._made_for.setdefault(product.total, {})
            found[product.position] = matrix, old.index, product.columns.index
        outs = list(super().copy_loop(old, env, hints))
        for position, (matrix, i, j) in self._made_for.get(old, {}).items():
            slot = self.copy_slot(old.slots[position], env)
            assert isinstance(slot, Sum) and slot.init
            entry = self.prim("$at", env[j], self.prim("$at", env[i], matrix))
            outs[position] = self.prim("$plus", slot.init, entry)
        return tuple(outs)

    def _contract(self, product: _Product, env: Env) -> Atom:
        def count(loop: Loop, *, runs: Atom) -> Atom:
            """An inner loop's count matters only if the loops around it run."""
            assert loop.count
            (n,) = self.mapped([loop.count], env)
            checked = n if self.is_non_negative(n) else self.prim("$select", runs, n, integer(0))
            return self.prim("$extent", checked)

        def some(*counts: Atom) -> Atom:
            return self.prim("gt", self.prim("min", counts[0], counts[-1]), integer(0))

        n = count(product.rows, runs=TRUE)
        m = count(product.columns, runs=some(n))
        depth = count(product.total, runs=some(n, m))
        runs = self.prim("and", some(n, m), some(depth))
        operands: list[Atom] = []
        is_exact = False  # whether an operand so far is just as deep as the sum
        for factor, extent in ((product.left, n), (product.right, m)):
            read = _matrix_read(factor, product.total.index)
            if read:
                (matrix,), transposed = self.mapped(read[:1], env), read[1]
                is_exact = is_exact or self.size(matrix, int(not transposed)) == depth
            if read and (is_exact or factor is product.left):
                for axis, wanted in enumerate((depth, extent) if transposed else (extent, depth)):
                    self._require_within(wanted, self.size(matrix, axis), runs)
            else:
                used = self.prim("$select", runs, extent, integer(0))
                matrix, transposed = self._table(factor, used, product, depth, env), False
                is_exact = True
            operands += [matrix, TRUE if transposed else FALSE, TRUE if factor.strong else FALSE]
        return self.prim("$contract", n, m, *operands)

    def _require_within(self, count: Atom, size: Atom, runs: Atom) -> None:
        fits = self.prim("or", self.prim("lte", count, size), self.prim("not", runs))
        self.prim("$require", fits, _OUT_OF_RANGE, size, size)

    def _table(self, factor: _Factor, rows: Atom, product: _Product, depth: Atom, env: Env) -> Atom:
        def row(i: Var) -> Atoms:
            def element(k: Var) -> Atoms:
                return self.copy(factor.code, env | {factor.index: i, product.total.index: k})

            return self.loop(depth, [Stack()], element)

        return self.loop(rows, [Stack((depth,))], row)[0]


@rule(Prim.CONTRACT)
def product_with_zero(b: Builder, call: Call) -> Atom | None:
    """$contract n m 0 y  =  0  where that zero is strong"""
    n, m, left, _, left_is_strong, right, _, right_is_strong = call.args
    for operand, is_strong in ((left, left_is_strong), (right, right_is_strong)):
        if is_strong == TRUE and b.is_zero(operand):
            return b.prim("$zeros", ZERO[FLOAT], n, m)
    return None
