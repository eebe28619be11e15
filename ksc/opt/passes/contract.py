"""Find matrix products, so that they can be blocked for the cache or sent to BLAS.

    build n (λi. build m (λj. f (sumbuild d (λk. x i k * y j k))))
      =>   let c = $contract n m X Y in build n (λi. build m (λj. f c[i, j]))

A nest that adds such terms into a matrix may have its three loops in any order. It stays as it is,
but that the loop over k takes one step, whose term is c[i, j].

X and Y tabulate x and y, unless those only read a matrix. Both outer loops must store their rows,
so `c` is no larger than an array that the program already has. A nest that lies in another parallel
loop is left alone: its products are usually small, and that loop can have the lanes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from ksc.lang.ir import (
    FALSE,
    TRUE,
    ZERO,
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Carry,
    Const,
    Loop,
    Stack,
    Sum,
    Var,
    blocks,
    integer,
    loop_params,
)
from ksc.lang.prims import WRITES, Prim
from ksc.lang.types import FLOAT, STRING, Tensor
from ksc.opt.builder import Atoms, Builder, rule
from ksc.opt.dead import prune
from ksc.opt.definitions import Definitions
from ksc.opt.facts import COSTLY, Facts
from ksc.opt.ranges import Ranges
from ksc.opt.simplify import Env, Simplifier
from ksc.opt.updates.versions import updated_states

_LEAST_EXTENT = 12  # a product with a side known to be shorter is better off in registers
_LARGEST_NEST = 500  # bindings; it bounds compile time
_STRONG_ZEROS = {Prim.MUL: (False, False), Prim.SCALE: (True, False), Prim.BOTH: (True, True)}
_OUT_OF_RANGE = Const("index {} is out of range for size {}", STRING)

_Nest: TypeAlias = tuple[Loop, Loop, Loop]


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
    term: Atom | None = None  # of a nest that adds its terms into a matrix


def find_contractions(body: Body, facts: Facts) -> Body:
    plans: dict[Loop, list[_Product]] = defaultdict(list)
    code = Definitions.of(body.block)

    def visit(block: Block, *, in_parallel_loop: bool) -> None:
        for binding in block.bindings:
            is_parallel = isinstance(rows := binding.op, Loop) and not rows.sequential
            for product in _products(rows, code, facts) if isinstance(rows, Loop) else ():
                obstacle = "it lies in a parallel loop" if in_parallel_loop else _obstacle(product)
                if obstacle:
                    facts.remark(binding.span, f"a matrix product, left as written: {obstacle}")
                elif isinstance(rows, Loop) and not facts.prints(binding):
                    plans[rows].append(product)
            for inner in blocks(binding.op):
                visit(inner, in_parallel_loop=in_parallel_loop or is_parallel)

    visit(body.block, in_parallel_loop=False)
    if not plans:
        return body
    b = _Contractor(facts, body, plans)
    return b.body(body.params, b.copy(body.block, {}))


def _products(outer: Loop, code: Definitions, facts: Facts) -> Iterator[_Product]:
    if outer.body.size > _LARGEST_NEST or not _only_carries_updates(outer):
        return
    for middle in filter(_only_carries_updates, _loops_in(outer)):
        for inner in (loop for loop in _loops_in(middle) if not loop.sequential):
            nest = outer, middle, inner
            added = _added_product(nest, code, facts)
            yield from [added] if added else _inner_products(nest, facts)


def _inner_products(nest: _Nest, facts: Facts) -> Iterator[_Product]:
    total = nest[2]
    for position, (slot, term) in enumerate(zip(total.slots, total.body.results, strict=True)):
        is_sum = isinstance(slot, Sum) and slot.init and term.type is FLOAT
        if is_sum and (factors := _factors(nest, nest, term, facts)):
            yield _Product(*nest, position, *factors)


def _added_product(nest: _Nest, code: Definitions, facts: Facts) -> _Product | None:
    """Follows the only result of a nest inwards, through all that is linear, to its terms."""
    if any(len(loop.slots) != 1 or loop.sequential for loop in nest) or facts.checks(
        Binding((), nest[0], None)
    ):
        return None
    if nest[0].slots[0] == Sum(None):
        return None
    term = nest[0].body.results[0]
    subscripts: list[Atom] = [nest[0].index] if isinstance(nest[0].slots[0], Stack) else []
    while True:
        match code.op_of(term), code.slot_of(term):
            case Call(Prim.ONEHOT, (_, index, term)), _:
                subscripts.append(index)
            case Call(Prim.NEG, (term,)), _:
                pass
            case _, (loop, Stack(), row) if loop in nest:
                subscripts.append(loop.index)
                term = row
            case _, (loop, Sum(init), inner) if loop in nest and init and code.is_zero(init):
                term = inner
            case _:
                break
    sides = [loop for index in subscripts for loop in _loops_along(index, nest, Ranges(code))]
    rest = [loop for loop in nest if loop not in sides]
    is_inner_product = all(isinstance(loop.slots[0], Stack) for loop in nest[:2])
    if (len(subscripts), len(sides), len(rest)) != (2, 2, 1) or is_inner_product:
        return None
    roles = sides[0], sides[1], rest[0]
    factors = _factors(nest, roles, term, facts)
    return factors and _Product(*roles, 0, *factors, term)


def _loops_along(subscript: Atom, nest: _Nest, ranges: Ranges) -> list[Loop]:
    """The loop of which a subscript is the index, plus something that is fixed."""
    varying = _varying(nest)
    moving = {x: c for x, c in ranges.linear(subscript).items() if x in varying}
    return [loop for loop in nest if moving == {loop.index: 1}]


def _loops_in(outer: Loop) -> list[Loop]:
    return [binding.op for binding in outer.body.bindings if isinstance(binding.op, Loop)]


def _only_carries_updates(loop: Loop) -> bool:
    states = [slot for slot in loop.slots if isinstance(slot, Carry)]
    return loop.count is not None and len(states) == len(updated_states(loop))


def _is_stored(product: _Product) -> bool:
    """Whether there is an array with a place for each element."""
    rows, columns, _ = nest = product.rows, product.columns, product.total
    made = next((each.outs for each in rows.body.bindings if each.op is columns), ())
    if product.term or (_stacked(columns) and _stacked(rows).intersection(made)):
        return True
    ranges = Ranges(Definitions.of(rows.body))
    calls = (each.op for each in columns.body.bindings if isinstance(each.op, Call))
    return any(
        {rows, columns} <= {loop for i in call.args[2:] for loop in _loops_along(i, nest, ranges)}
        for call in calls
        if call.prim in WRITES
    )


def _obstacle(product: _Product) -> str | None:
    nest = product.rows, product.columns, product.total
    if not _is_stored(product):
        return "its elements are not stored, so a whole product could take too much memory"
    if any(loop.directives for loop in nest):
        return "it has a directive"
    if any(loop.count in {integer(n) for n in range(_LEAST_EXTENT)} for loop in nest):
        return "one side is short"
    if not _varying(nest).isdisjoint(loop.count for loop in nest):
        return "its rows may differ in length"
    return None


def _varying(nest: _Nest) -> set[Var]:
    return {var for loop in nest for var in (*loop_params(loop), *_bound(loop))}


def _bound(loop: Loop) -> set[Var]:
    return {out for binding in loop.body.bindings for out in binding.outs}


def _stacked(loop: Loop) -> set[Atom]:
    pairs = zip(loop.slots, loop.body.results, strict=True)
    return {row for slot, row in pairs if isinstance(slot, Stack)}


def _factors(nest: _Nest, roles: _Nest, term: Atom, facts: Facts) -> tuple[_Factor, _Factor] | None:
    """The two sides of a sum's terms, if one ignores the column and the other the row."""
    (rows, columns, total), innermost = roles, nest[2]
    product = next((each.op for each in innermost.body.bindings if term in each.outs), None)
    if not (isinstance(product, Call) and product.prim in _STRONG_ZEROS and term.type is FLOAT):
        return None
    bindings = tuple(each for loop in nest for each in loop.body.bindings)
    states = {var for loop in nest for var in loop_params(loop)[1:]}
    found: dict[Var, _Factor] = {}
    for operand, strong in zip(product.args, _STRONG_ZEROS[product.prim], strict=True):
        code = prune(Block(bindings, (operand,)), facts, keep_effects=False)
        indices = [index for index in (rows.index, columns.index) if index in code.free]
        if not states.isdisjoint(code.free):
            return None
        # What the loop over rows computes for itself would now be computed for each term too.
        again = [each for each in code.bindings if not _bound(innermost).issuperset(each.outs)]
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
        self._terms: dict[Atom, tuple[Atom, Var, Var]] = {}
        self._one_step: set[Loop] = set()
        self._made_for: dict[Loop, dict[int, tuple[Atom, Var, Var]]] = {}

    def copy_loop(self, old: Loop, env: Env, hints: list[str]) -> Atoms:
        for product in self._plans.pop(old, ()):
            made = self._contract(product, env), product.rows.index, product.columns.index
            if product.term:
                self._terms[product.term] = made
                self._one_step.add(product.total)
            else:
                self._made_for.setdefault(product.total, {})[product.position] = made
        if old in self._one_step:
            return self._first_step(old, env)
        outs = list(super().copy_loop(old, env, hints))
        for position, (matrix, i, j) in self._made_for.get(old, {}).items():
            slot = self.copy_slot(old.slots[position], env)
            assert isinstance(slot, Sum) and slot.init
            entry = self.prim("$at", env[j], self.prim("$at", env[i], matrix))
            outs[position] = self.prim("$plus", slot.init, entry)
        return tuple(outs)

    def _first_step(self, loop: Loop, env: Env) -> Atoms:
        slot = self.copy_slot(loop.slots[0], env)
        assert isinstance(slot, Sum) and slot.init and loop.count
        env[loop.index], zero = integer(0), self.zero_like(slot.init)
        runs = self.prim("gt", *self.mapped([loop.count], env), integer(0))
        (term,) = self.branch(runs, lambda: self.copy(loop.body, env), lambda: [zero])
        return (self.prim("$plus", slot.init, term),)

    def _copy_binding(self, binding: Binding, env: Env) -> Atoms:
        if not (binding.outs and binding.outs[0] in self._terms):
            return super()._copy_binding(binding, env)
        matrix, i, j = self._terms[binding.outs[0]]
        return (self.prim("$at", env[j], self.prim("$at", env[i], matrix)),)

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
