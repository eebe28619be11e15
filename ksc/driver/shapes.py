"""The shapes of a recipe's results, without running it.

Array frameworks need them ahead of a call, and a `vmap` over no rows cannot learn them from a row.
A transform's shapes follow from those of its function, which come from `[shape f]`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ksc.backends.leaves import Array, Leaf, dtype_of, narrowed, rectangular
from ksc.driver.program import Program
from ksc.lang.errors import ExecutionError, KscError
from ksc.lang.types import (
    BOG,
    FLOAT,
    INTEGER,
    STRING,
    UNIT,
    Tensor,
    Tuple,
    Type,
    depth,
    flattened,
    has_derivative,
    leaves,
    scalar_of,
    shape_type,
)
from ksc.transforms.recipes import (
    First,
    ForwardPass,
    Jacobian,
    Jvp,
    Leafwise,
    Pullback,
    Pushforward,
    Recipe,
    ReversePass,
    Shape,
    Signature,
    Vmap,
    WithAux,
    argument_type,
)
from ksc.transforms.shape_dependence import shape_dependencies

if TYPE_CHECKING:
    from ksc.driver.compiler import Compiler

Extents: TypeAlias = tuple[Any, ...]  # ints, or a framework's symbols for them

_SHAPED_BY_INNER = Leafwise, Pushforward, Jvp, ForwardPass, Jacobian, Vmap, First, WithAux


class Shapes:
    """Arguments and results are counted by leaves. Get one from `shapes_of`."""

    def __init__(self, program: Program, recipe: Recipe) -> None:
        self.program, self.recipe = program, recipe
        self.transform = recipe.transforms[-1] if recipe.transforms else None
        self.signature: Signature
        if self.transform is None:
            [self.signature] = program.declared(recipe.function).values()
        else:
            self.signature = self.transform.signature(self.inner.signature)
        self.arguments = leaves(argument_type(self.signature))
        self.results = leaves(self.signature.result)
        self._shape_recipe = replace(recipe, transforms=(*recipe.transforms, Shape()))
        self._inputs: tuple[int, ...] | None = None

    @property
    def inner(self) -> Shapes:
        return shapes_of(self.program, replace(self.recipe, transforms=self.recipe.transforms[:-1]))

    @property
    def inputs(self) -> tuple[int, ...]:
        """The arguments whose values, and not only shapes, the results' shapes may depend on."""
        if not any(map(depth, self.results)) or isinstance(self.transform, Pullback):
            return ()
        if isinstance(self.transform, _SHAPED_BY_INNER):
            return self.inner.inputs
        if self._inputs is None:
            self._inputs = self.program.compile(self._analyse)
        return self._inputs

    def _analyse(self, compiler: Compiler) -> tuple[int, ...]:
        staged = compiler.stage(self._shape_recipe, tuple(map(flattened, self.arguments)))
        return shape_dependencies(compiler.optimiser.optimised(staged, final=True))

    def of_results(self, shapes: Sequence[Extents], known: Mapping[int, Leaf]) -> list[Extents]:
        """`known` has some of the arguments. Without all of `inputs`, unknown extents are 0."""
        if not any(map(depth, self.results)):
            return [()] * len(self.results)
        match self.transform:
            case Pullback(wrt):
                return [shapes[k] for position in wrt for k in self._leaves_of(position)]
            case Vmap(mapped):
                return self._batched(mapped, shapes, known)
            case Leafwise():
                return [s for s, t in self._primal(shapes, known) if scalar_of(t) != UNIT]
            case Pushforward():
                return [s for s, t in self._primal(shapes, known) if has_derivative(t)]
            case Jvp():
                return [s for s, _ in self._primal(shapes, known)] * 2
            case ForwardPass():
                return [*(s for s, _ in self._primal(shapes, known)), ()]
            case First():
                return [s for s, _ in self._primal(shapes, known)][: len(self.results)]
            case WithAux(derivative):
                steps = *self.inner.recipe.transforms, First(), derivative
                derived = shapes_of(self.program, replace(self.recipe, transforms=steps))
                aux = [s for s, _ in self._primal(shapes, known)][len(derived.inner.results) :]
                return self.transform.joined(derived.of_results(shapes, known), aux)
            case Jacobian(wrt, blocks):
                primal = self._primal(shapes, known)
                groups = [[shapes[k] for k in self._leaves_of(p)] for p in wrt.positions]
                return [
                    (*rows, *columns)
                    for group in ([list(chain(*groups))] if blocks else groups)
                    for rows, t in primal
                    for columns in (group if scalar_of(t) is FLOAT else [()])
                ]
        return self._evaluated(shapes, known)

    def _leaves_of(self, position: int) -> range:
        starts = [0, *accumulate(len(leaves(param.type)) for param in self.signature.params)]
        return range(starts[position], starts[position + 1])

    def _primal(
        self, shapes: Sequence[Extents], known: Mapping[int, Leaf]
    ) -> list[tuple[Extents, Type]]:
        inner = self.inner
        found = inner.of_results(shapes[: len(inner.arguments)], known)
        return list(zip(found, inner.results, strict=True))

    def _batched(
        self, mapped: Sequence[bool], shapes: Sequence[Extents], known: Mapping[int, Leaf]
    ) -> list[Extents]:
        """The first row speaks for all."""
        batched = [k for p, each in enumerate(mapped) if each for k in self._leaves_of(p)]
        rows = [shape[1:] if k in batched else shape for k, shape in enumerate(shapes)]
        first = {k: x for k, x in known.items() if k not in batched}
        for k in batched:
            if k in known and len(known[k]):
                first[k] = row = known[k].item(0) if known[k].ndim == 1 else known[k][0]
                rows[k] = np.shape(row)
        return [(shapes[batched[0]][0], *row) for row in self.inner.of_results(rows, first)]

    def _evaluated(self, shapes: Sequence[Extents], known: Mapping[int, Leaf]) -> list[Extents]:
        """Runs `[shape f]`, on zeros wherever the value does not matter."""
        if not set(self.inputs) <= set(known):
            return [(0,) * depth(t) for t in self.results]
        arguments = [
            known[k] if k in known else self._zeros(shapes[k], t)
            for k, t in enumerate(self.arguments)
        ]
        types = tuple(map(narrowed, self.arguments, arguments))
        found = self.program.compiled(self._shape_recipe, types).runner.run(arguments).leaves
        return list(self._extents(self.signature.result, iter(found), 0))

    def _zeros(self, shape: Extents, t: Type) -> Leaf:
        """Pages that are never read take no memory. An empty list says nothing of its rows."""
        shape, scalar = (*shape, *[0] * (depth(t) - len(shape))), scalar_of(t)
        if scalar in (STRING, BOG):
            zeros = np.full(shape, "" if scalar is STRING else None, object)
        else:
            zeros = np.zeros(shape, dtype_of(scalar, self.program.settings.dtype))
        return zeros if shape else None if t == UNIT else zeros.item()

    def _extents(self, t: Type, shape: Iterator[Leaf], axes: int) -> Iterator[Extents]:
        """Those of each leaf of a `t` that lies within `axes` axes, read from its shape."""
        match t:
            case Tuple(members) if shape_type(t) != UNIT:
                for member in members:
                    yield from self._extents(member, shape, axes)
                return
            case Tensor(rank, element) if shape_type(element) != UNIT:
                yield from self._extents(element, shape, axes + rank)
                return
        sizes = []
        for part in leaves(shape_type(t)):
            array = as_rectangular(next(shape), axes, dtype_of(part, ""), self.recipe)
            if part is INTEGER:
                first, *others = np.unique(array).tolist() or [0]
                if others:
                    raise _ragged(self.recipe)
                sizes.append(first)
        yield from [(*array.shape, *sizes)] * len(leaves(t))


shapes_of = lru_cache(maxsize=256)(Shapes)


def as_rectangular(leaf: Leaf, axes: int, dtype: np.dtype[Any], recipe: Recipe) -> Array:
    if not axes:
        return np.empty((), dtype) if leaf is None else np.array(leaf, dtype)
    array = rectangular(leaf, axes, dtype)
    if array is None:
        raise _ragged(recipe)
    return array


def _ragged(recipe: Recipe) -> ExecutionError:
    return ExecutionError(
        f"the result of {recipe.function} is ragged: its rows have different sizes"
    )


def with_row_shapes(
    program: Program, recipe: Recipe, arguments: Sequence[Leaf], results: list[Leaf]
) -> list[Leaf]:
    """The results of a call, in which an empty batch has the extents that its rows would have."""
    if not recipe.is_batched or isinstance(recipe.transforms[-1], ReversePass):
        return results
    if not any(isinstance(x, np.ndarray) and not x.size for x in arguments):
        return results
    shapes = shapes_of(program, recipe)
    flat = {
        k: array
        for k, (leaf, t) in enumerate(zip(results, shapes.results, strict=True))
        if depth(t) > 1
        and (array := rectangular(leaf, depth(t), dtype_of(scalar_of(t), program.settings.dtype)))
        is not None
        and not array.size
    }
    if not flat:
        return results
    try:
        expected = shapes.of_results(list(map(np.shape, arguments)), dict(enumerate(arguments)))
    except KscError:  # no row would have had a shape, but there is no row to fail
        return results
    reshaped = {k: x.reshape(expected[k]) for k, x in flat.items() if _agree(x.shape, expected[k])}
    return [reshaped.get(k, leaf) for k, leaf in enumerate(results)]


def _agree(empty: Extents, other: Extents) -> bool:
    """Whether they differ only beneath an empty axis."""
    end = empty.index(0) + 1
    return len(empty) == len(other) and empty[:end] == other[:end]
