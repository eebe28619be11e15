"""The code of a Jacobian: a sweep for each result or for each argument, whichever are fewer."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ksc.ad.derivatives import Derivatives, run_forward
from ksc.ad.forward import Mask
from ksc.lang.ir import (
    ZERO,
    Atom,
    Block,
    Body,
    Call,
    Directive,
    Function,
    Origin,
    Sum,
    Var,
    integer,
    reads,
    walk,
)
from ksc.lang.names import Derivation
from ksc.lang.types import (
    FLOAT,
    INTEGER,
    UNIT,
    Tensor,
    depth,
    has_derivative,
    is_flat,
    rank_of,
    scalar_of,
)
from ksc.opt.builder import Atoms
from ksc.opt.dead import prune
from ksc.opt.passes.inline import callees
from ksc.opt.rules.scalars import ONE
from ksc.opt.simplify import Env, Simplifier

Path = tuple[Atom, ...]  # the indices of one scalar of a leaf

_REVERSE_COST = 2  # of a sweep, as a multiple of a forward one
_APART = Directive("apart", None, None)  # loops whose directives differ are not fused


def jacobian(
    b: Simplifier,
    derivatives: Derivatives,
    body: Body,
    args: Sequence[Atom],
    mask: Mask,
    groups: Sequence[Sequence[int]],
) -> Atoms:
    """For each group of argument leaves and each result leaf, a block for each of the group."""
    results = b.inline(derivatives.optimiser.silenced(body), args)
    inputs = [k for k, active in enumerate(mask) if active]
    outputs = [j for j, result in enumerate(results) if scalar_of(result.type) is FLOAT]
    seeded = [j for j, result in enumerate(results) if has_derivative(result.type)]  # boxes too

    def by_rows() -> list[Atom]:
        _, pull_back = run_forward(b, derivatives.reverse(body, mask), args)

        def rows(j: int) -> Atoms:
            def row(path: Path) -> Atoms:
                seeds = [_seed(b, results[n], path if n == j else None) for n in seeded]
                return pull_back(seeds)

            return _over(b, results[j], row)

        return [block for j in outputs for block in rows(j)]

    def by_columns() -> list[Atom]:
        def columns(k: int) -> Atoms:
            dual = derivatives.forward(body, tuple(n == k for n in range(len(mask))))
            tangents = dict(zip(seeded, dual.block.results[len(results) :], strict=True))
            dual = Body(
                dual.params, Block(dual.block.bindings, tuple(tangents[j] for j in outputs))
            )
            return _columns(b, dual, args, args[k], [results[j] for j in outputs])

        found = [columns(k) for k in inputs]
        return [blocks[n] for n in range(len(outputs)) for blocks in found]

    rows, columns = (
        _count(b, atoms) for atoms in ([results[j] for j in outputs], [args[k] for k in inputs])
    )
    is_wide = b.prim(
        "lt",
        b.prim("mul", rows, integer(_REVERSE_COST)),
        b.prim("add", columns, integer(_REVERSE_COST)),
    )
    computed: Sequence[Atom] = ()
    if inputs and outputs:
        if mode := _mode_of_rules(body, derivatives):
            computed = by_columns() if mode is Derivation.FWD else by_rows()
        else:
            computed = b.branch(is_wide, by_rows, by_columns)
    blocks = dict(zip([(j, k) for j in outputs for k in inputs], computed, strict=True))

    def block(j: int, k: int) -> Atom:
        return blocks.get((j, k)) or _over(b, results[j], lambda _: [b.zero_like(args[k], UNIT)])[0]

    return tuple(
        found
        for group in groups
        for j, result in enumerate(results)
        for found in ([block(j, k) for k in group] if j in outputs else [b.zero_like(result, UNIT)])
    )


def _mode_of_rules(body: Body, derivatives: Derivatives) -> Derivation | None:
    """The mode to keep to if a callee has a rule for just one, so that sizes cannot hide it.

    Where callees disagree, an edef wins, since it has no other derivative; and then reverse mode.
    """
    wishes: set[tuple[bool, bool]] = set()
    pending = [body]
    seen: set[Function] = set()
    while pending:
        for binding in walk(pending.pop().block):
            if not isinstance(binding.op, Call) or (function := binding.op.function) in seen:
                continue
            seen.add(function)
            fwd, rev, alias, first, second = (
                derivatives.facts.rule(Derivation(kind), function) is not None
                for kind in ("fwd", "rev", "sufrev", "suffwdpass", "sufrevpass")
            )
            reverse = rev or alias or (first and second)
            # The prelude's rules agree with its bodies.
            if fwd != reverse and function.origin is not Origin.PRELUDE:
                wishes.add((function.define is None, reverse))
            elif function.define and not fwd:
                pending.append(derivatives.optimiser.prepared(function))
    if not wishes:
        return None
    _, reverse = max(wishes)
    return Derivation.REV if reverse else Derivation.FWD


def _at(b: Simplifier, array: Atom, path: Path) -> Atom:
    for index in path:
        array = b.prim("$at", index, array)
    return array


def _over(
    b: Simplifier, like: Atom, code: Callable[[Path], Sequence[Atom]], path: Path = ()
) -> Atoms:
    """Arrays shaped like a leaf, with the results of `code` in place of each scalar."""
    if not isinstance(like.type, Tensor):
        return tuple(code(path))
    shape = b.zero_like(like)
    return b.tabulate(b.size(shape), lambda i: _over(b, _row_shape(b, shape, i), code, (*path, i)))


def _row_shape(b: Simplifier, shape: Atom, index: Atom) -> Atom:
    return b.prim("$at", index, shape) if depth(shape.type) > 1 else ZERO[FLOAT]


def _seed(b: Simplifier, like: Atom, path: Path | None) -> Atom:
    """One at the path and zero elsewhere.

    It is a function of the indices, so it fuses into its readers, and sweeps can share a vector.
    """
    if path is None:
        return b.zero_like(like)

    def element(here: Path) -> list[Atom]:
        value: Atom = ONE
        for pair in zip(path, here, strict=True):
            value = b.prim("$select", b.prim("eq", *pair), value, ZERO[FLOAT])
        return [value]

    return _over(b, like, element)[0]


def _columns(
    b: Simplifier, dual: Body, args: Sequence[Atom], argument: Atom, results: Sequence[Atom]
) -> Atoms:
    """Each sweep adds its tangents to their column, so sweeps in lanes write side by side.

    Calls cannot run in lanes. The part of the sweeps that has them is a loop of its own.
    """
    *params, direction = dual.params
    fixed, early, late = _phases(prune(dual.block, b.facts), direction)
    env: Env = dict(zip(params, args, strict=True))
    b.copy(fixed, env)
    handed = _over(b, argument, lambda at: b.copy(early, env | {direction: _seed(b, argument, at)}))
    zeros = [b.zero_like(_over(b, y, lambda _: [b.zero_like(argument)])[0]) for y in results]

    def sweep(column: Path) -> Sequence[Atom]:
        given = {v: _at(b, a, column) for v, a in zip(early.results, handed, strict=True)}
        seed = {direction: _seed(b, argument, column)}
        found = b.copy(late, env | seed | {v: a for v, a in given.items() if isinstance(v, Var)})
        return [in_column(*pair, column) for pair in zip(results, found, strict=True)]

    def in_column(result: Atom, tangent: Atom, column: Path) -> Atom:
        return _over(b, result, lambda row: [_onehot(b, argument, column, _at(b, tangent, row))])[0]

    def summed(shape: Atom, path: Path) -> Sequence[Atom]:
        if not isinstance(shape.type, Tensor):
            return sweep(path)
        slots = [Sum(zero) for zero in zeros]
        return b.loop(
            b.size(shape), slots, lambda i: summed(_row_shape(b, shape, i), (*path, i)), (_APART,)
        )

    return tuple(summed(b.zero_like(argument), ()))


def _phases(block: Block, direction: Var) -> tuple[Block, Block, Block]:
    """What all sweeps share; a sweep up to its last call, giving what the rest needs; the rest."""
    moving: set[Atom] = {direction}
    fixed, swept = [], []
    for binding in block.bindings:
        if moving.isdisjoint(reads(binding.op)):
            fixed.append(binding)
        else:
            swept.append(binding)
            moving.update(binding.outs)
    cut = max((k + 1 for k, each in enumerate(swept) if callees(Block((each,), ()))), default=0)
    late = Block(tuple(swept[cut:]), block.results)
    handed = tuple(out for binding in swept[:cut] for out in binding.outs if out in late.free)
    return Block(tuple(fixed), ()), Block(tuple(swept[:cut]), handed), late


def _onehot(b: Simplifier, like: Atom, path: Path, value: Atom) -> Atom:
    if not path:
        return value
    shape = b.zero_like(like)
    row = _onehot(b, _row_shape(b, shape, path[0]), path[1:], value)
    return b.prim("$onehot", shape, path[0], row)


def _count(b: Simplifier, arrays: Sequence[Atom]) -> Atom:
    """How many scalars some leaves hold."""
    total: Atom = integer(0)
    for array in arrays:
        count: Atom = integer(1)
        if is_flat(array.type):
            for axis in range(rank_of(array.type)):
                count = b.prim("mul", count, b.size(array, axis))
        elif isinstance(array.type, Tensor):
            count = _count_ragged(b, b.zero_like(array))
        total = b.prim("add", total, count)
    return total


def _count_ragged(b: Simplifier, shape: Atom) -> Atom:
    def row(index: Atom) -> list[Atom]:
        return [_count(b, [b.prim("$at", index, shape)])]

    return b.loop(b.size(shape), [Sum(ZERO[INTEGER])], row)[0]
