"""The code of a Jacobian: a sweep for each result or for each argument, whichever are fewer."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ksc.ad.derivatives import Derivatives, run_forward
from ksc.ad.forward import Mask
from ksc.lang.ir import ZERO, Atom, Body, Sum, integer
from ksc.lang.types import FLOAT, INTEGER, UNIT, Tensor, depth, is_flat, rank_of, scalar_of
from ksc.opt.builder import Atoms
from ksc.opt.scalar_rules import ONE
from ksc.opt.simplify import Simplifier

Path = tuple[Atom, ...]  # the indices of one scalar of a leaf

_REVERSE_COST = 2  # of a sweep, as a multiple of a forward one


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

    def by_rows() -> list[Atom]:
        _, pull_back = run_forward(b, derivatives.reverse(body, mask), args)

        def rows(j: int) -> Atoms:
            def row(path: Path) -> Atoms:
                seeds = [_seed(b, results[n], path if n == j else None) for n in outputs]
                return pull_back(seeds)

            return _over(b, results[j], row)

        return [block for j in outputs for block in rows(j)]

    def by_columns() -> list[Atom]:
        def columns(k: int) -> Atoms:
            dual = derivatives.forward(body, tuple(n == k for n in range(len(mask))))

            def column(path: Path) -> Atoms:
                return b.inline(dual, [*args, _seed(b, args[k], path)])[len(results) :]

            return _over(b, args[k], column)

        found = {k: dict(zip(outputs, columns(k), strict=True)) for k in inputs}
        return [_transposed(b, found[k][j], args[k], results[j]) for j in outputs for k in inputs]

    rows, columns = (
        _count(b, atoms) for atoms in ([results[j] for j in outputs], [args[k] for k in inputs])
    )
    is_wide = b.prim(
        "lt",
        b.prim("mul", rows, integer(_REVERSE_COST)),
        b.prim("add", columns, integer(_REVERSE_COST)),
    )
    computed = b.branch(is_wide, by_rows, by_columns) if inputs and outputs else ()
    blocks = dict(zip([(j, k) for j in outputs for k in inputs], computed, strict=True))

    def block(j: int, k: int) -> Atom:
        return blocks.get((j, k)) or _over(b, results[j], lambda _: [b.zero_like(args[k], UNIT)])[0]

    return tuple(
        found
        for group in groups
        for j, result in enumerate(results)
        for found in ([block(j, k) for k in group] if j in outputs else [b.zero_like(result, UNIT)])
    )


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


def _transposed(b: Simplifier, columns: Atom, argument: Atom, result: Atom) -> Atom:
    def gradient(row: Path) -> Atoms:
        return _over(b, argument, lambda column: [_at(b, columns, (*column, *row))])

    return _over(b, result, gradient)[0]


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
