"""The code of a Jacobian: a sweep for each result or for each argument, whichever are fewer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ksc.ad.derivatives import Derivatives
from ksc.ad.reverse import run_forward
from ksc.ad.rules import Mask
from ksc.lang.ir import (
    FALSE,
    ZERO,
    Atom,
    Block,
    Body,
    Directive,
    Sum,
    Var,
    integer,
    reads,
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
    sweeps = _Sweeps(b, derivatives, body, args, mask)
    pairs = [(j, k) for j in sweeps.outputs for k in sweeps.inputs]
    blocks = dict(zip(pairs, sweeps.blocks() if pairs else (), strict=True))

    def blocks_of(j: int, result: Atom, group: Sequence[int]) -> list[Atom]:
        if j not in sweeps.outputs:
            return [b.zero_like(result, UNIT)]
        return [blocks.get((j, k)) or _units(b, result, args[k]) for k in group]

    return tuple(
        block
        for group in groups
        for j, result in enumerate(sweeps.results)
        for block in blocks_of(j, result, group)
    )


class _Sweeps:
    """The blocks of a Jacobian in either mode: for each output leaf, one for each input leaf."""

    def __init__(
        self, b: Simplifier, derivatives: Derivatives, body: Body, args: Sequence[Atom], mask: Mask
    ) -> None:
        self.b, self.derivatives, self.body, self.args, self.mask = b, derivatives, body, args, mask
        self.results = b.inline(derivatives.optimiser.silenced(body), args)
        types = [result.type for result in self.results]
        self.inputs = [k for k, active in enumerate(mask) if active]
        self.outputs = [j for j, t in enumerate(types) if scalar_of(t) is FLOAT]
        self.seeded = [j for j, t in enumerate(types) if has_derivative(t)]  # boxes too

    def blocks(self) -> Sequence[Atom]:
        """The sizes pick the mode, unless some rule has no transpose."""
        forward, reverse = self._loss(Derivation.FWD), self._loss(Derivation.REV)
        if not (forward or reverse):
            return self.b.branch(self._is_wide(), self._by_rows, self._by_columns)
        return self._by_columns() if forward < reverse else self._by_rows()

    def _loss(self, mode: Derivation) -> int:
        """0 if a mode can use every rule; 1 if it must pass one over; 2 if that is an edef's."""
        passed_over = self.derivatives.obstacles(mode, self.body)
        return max((1 if function.define else 2 for function in passed_over), default=0)

    def _is_wide(self) -> Atom:
        b, cost = self.b, integer(_REVERSE_COST)
        rows = _count(b, [self.results[j] for j in self.outputs])
        columns = _count(b, [self.args[k] for k in self.inputs])
        if rows == columns and isinstance(rows, Var):  # as in a Hessian: one mode is half the code
            return FALSE
        return b.prim("lt", b.prim("mul", rows, cost), b.prim("add", columns, cost))

    def _by_rows(self) -> list[Atom]:
        b, results = self.b, self.results
        _, pull_back = run_forward(b, self.derivatives.reverse(self.body, self.mask), self.args)

        def row(j: int, path: Path) -> Atoms:
            return pull_back(
                [unit_seed(b, results[n], path if n == j else None) for n in self.seeded]
            )

        return [
            block for j in self.outputs for block in shaped_over(b, results[j], partial(row, j))
        ]

    def _by_columns(self) -> list[Atom]:
        results = [self.results[j] for j in self.outputs]
        found = [
            _columns(self.b, self._pushforward(k), self.args, self.args[k], results)
            for k in self.inputs
        ]
        return [blocks[n] for n in range(len(results)) for blocks in found]

    def _pushforward(self, k: int) -> Body:
        """(x..., the tangent of input k) -> the outputs' tangents"""
        dual = self.derivatives.forward(self.body, tuple(n == k for n in range(len(self.mask))))
        tangents = dict(zip(self.seeded, dual.block.results[len(self.results) :], strict=True))
        wanted = tuple(tangents[j] for j in self.outputs)
        return Body(dual.params, Block(dual.block.bindings, wanted))


def _units(b: Simplifier, result: Atom, argument: Atom) -> Atom:
    """The block for an argument that has no derivative."""
    return shaped_over(b, result, lambda _: [b.zero_like(argument, UNIT)])[0]


def element_at(b: Simplifier, array: Atom, path: Path) -> Atom:
    for index in path:
        array = b.prim("$at", index, array)
    return array


def shaped_over(
    b: Simplifier, like: Atom, code: Callable[[Path], Sequence[Atom]], path: Path = ()
) -> Atoms:
    """Arrays shaped like a leaf, with the results of `code` in place of each scalar."""
    if not isinstance(like.type, Tensor):
        return tuple(code(path))
    shape = b.zero_like(like)
    return b.tabulate(
        b.size(shape), lambda i: shaped_over(b, row_shape(b, shape, i), code, (*path, i))
    )


def row_shape(b: Simplifier, shape: Atom, index: Atom) -> Atom:
    return b.prim("$at", index, shape) if depth(shape.type) > 1 else ZERO[FLOAT]


def unit_seed(b: Simplifier, like: Atom, path: Path | None) -> Atom:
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

    return shaped_over(b, like, element)[0]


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
    handed = shaped_over(
        b, argument, lambda at: b.copy(early, env | {direction: unit_seed(b, argument, at)})
    )
    zeros = [b.zero_like(shaped_over(b, y, lambda _: [b.zero_like(argument)])[0]) for y in results]

    def sweep(column: Path) -> Sequence[Atom]:
        given = {v: element_at(b, a, column) for v, a in zip(early.results, handed, strict=True)}
        seed = {direction: unit_seed(b, argument, column)}
        found = b.copy(late, env | seed | {v: a for v, a in given.items() if isinstance(v, Var)})
        return [in_column(*pair, column) for pair in zip(results, found, strict=True)]

    def in_column(result: Atom, tangent: Atom, column: Path) -> Atom:
        return shaped_over(
            b, result, lambda row: [_onehot(b, argument, column, element_at(b, tangent, row))]
        )[0]

    def summed(shape: Atom, path: Path) -> Sequence[Atom]:
        if not isinstance(shape.type, Tensor):
            return sweep(path)
        slots = [Sum(zero) for zero in zeros]
        return b.loop(
            b.size(shape), slots, lambda i: summed(row_shape(b, shape, i), (*path, i)), (_APART,)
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
    row = _onehot(b, row_shape(b, shape, path[0]), path[1:], value)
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
