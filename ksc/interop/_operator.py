"""A function as array frameworks see it: from rectangular arrays to rectangular arrays.

An operator has a parameter for each leaf, and a scalar is an array without axes. Its derivatives
and its batched forms are operators again, so a framework's transforms compose to any order.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ksc.backends import cache
from ksc.backends.leaves import UNITS, Array, Leaf, dtype_of, rectangular
from ksc.calling.kernel import Runner
from ksc.driver.program import Program
from ksc.interop._steering import steering_params
from ksc.lang.errors import ExecutionError
from ksc.lang.forks import cached_property
from ksc.lang.types import (
    FLOAT,
    INTEGER,
    UNIT,
    Tensor,
    Tuple,
    Type,
    depth,
    flattened,
    leaves,
    scalar_of,
    shape_type,
)
from ksc.transforms.recipes import (
    ForwardPass,
    Leafwise,
    Pullback,
    Pushforward,
    Recipe,
    ReversePass,
    Shape,
    Signature,
    Transform,
    Vmap,
    argument_type,
)

if TYPE_CHECKING:
    from ksc.driver.compiler import Compiler

Extents: TypeAlias = tuple[Any, ...]  # ints, or a framework's symbols for them
Positions: TypeAlias = tuple[int, ...]


class Operator:
    """`inner` is what the last transform of the recipe was applied to."""

    def __init__(
        self, program: Program, recipe: Recipe, signature: Signature, inner: Operator | None = None
    ) -> None:
        self.program, self.recipe, self.signature, self.inner = program, recipe, signature, inner
        self.arguments = tuple(map(flattened, leaves(argument_type(signature))))
        self.results = leaves(signature.result)
        self._applied: dict[Transform, Operator] = {}

    def __repr__(self) -> str:
        return self.recipe.function

    @cached_property
    def key(self) -> str:
        """The same in every process, since frameworks keep it in their caches."""
        return cache.digest(self.program.key, self.program.settings, self.recipe)

    @property
    def transform(self) -> Transform:
        return self.recipe.transforms[-1]

    def applied(self, transform: Transform) -> Operator:
        if transform not in self._applied:
            recipe = Recipe(self.recipe.function, (*self.recipe.transforms, transform))
            made = Operator(self.program, recipe, transform.signature(self.signature), self)
            self._applied.setdefault(transform, made)
        return self._applied[transform]

    @cached_property
    def float_results(self) -> Positions:
        return tuple(k for k, t in enumerate(self.results) if scalar_of(t) is FLOAT)

    def dtype(self, leaf: Type) -> np.dtype[np.generic]:
        return dtype_of(scalar_of(leaf), self.program.settings.dtype)

    @property
    def runner(self) -> Runner:
        return self.program.compiled(self.recipe, self.arguments).runner

    # Running. Arrays are C-contiguous and aligned, and have the dtypes and ranks of `arguments`.

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        return self._arrays(self.runner.run(_leaves(arrays)).leaves)

    def run_forward(self, wrt: Positions, arrays: Sequence[Array]) -> tuple[list[Array], Leaf]:
        """The results, and a BOG. That refers to the arrays, so they must not change."""
        *results, bog = self.applied(ForwardPass(wrt)).runner.run(_leaves(arrays)).leaves
        return self._arrays(results), bog

    def run_reverse(
        self, wrt: Positions, bog: Leaf, shapes: Sequence[Extents], cotangents: Sequence[Array]
    ) -> list[Array]:
        """What the `Pullback` would give. `shapes` are those of the forward pass's results."""
        reverse = self.applied(ReversePass(wrt, self.arguments))
        given = dict(zip(self.float_results, _leaves(cotangents), strict=True))
        seeds = [given[k] if k in given else np.empty(s, UNITS) for k, s in enumerate(shapes)]
        return reverse._arrays(reverse.runner.run([*seeds, bog]).leaves)

    def _arrays(self, results: Sequence[Leaf]) -> list[Array]:
        return [self._array(leaf, t) for leaf, t in zip(results, self.results, strict=True)]

    def _array(self, leaf: Leaf, t: Type) -> Array:
        if not isinstance(t, Tensor):
            return np.array(leaf, self.dtype(t))
        array = rectangular(leaf, depth(t), self.dtype(t))
        if array is None:
            raise self._ragged()
        return array

    def _ragged(self) -> ExecutionError:
        return ExecutionError(f"the result of {self} is ragged: its rows have different sizes")

    # Shapes

    @cached_property
    def shape_inputs(self) -> Positions:
        """The arguments whose values, and not only shapes, the results' shapes may depend on."""
        assert self.inner
        if not any(map(depth, self.results)) or isinstance(self.transform, Pullback):
            return ()
        if not isinstance(self.transform, Leafwise):
            return self.inner.shape_inputs
        shape = self.inner.applied(Shape())

        def analyse(compiler: Compiler) -> Positions:
            staged = compiler.stage(shape.recipe, shape.arguments)
            return steering_params(compiler.optimiser.optimised(staged, final=True))

        return self.program.compile(analyse)

    def result_shapes(self, shapes: Sequence[Extents], known: Mapping[int, Array]) -> list[Extents]:
        """`known` has the value of each of the `shape_inputs`."""
        assert self.inner
        match self.transform:
            case Pullback(wrt):
                return [shapes[k] for k in wrt]
            case Pushforward():
                primal = self.inner.result_shapes(shapes[: len(self.inner.arguments)], known)
                return [primal[k] for k in self.inner.float_results]
            case Vmap(mapped):
                rows = [s[1:] if each else s for s, each in zip(shapes, mapped, strict=True)]
                count = shapes[mapped.index(True)][0]
                return [(count, *row) for row in self.inner.result_shapes(rows, known)]
        if not any(map(depth, self.results)):
            return [()] * len(self.results)
        arrays = [  # pages that are never read take no memory
            np.require(known[k] if k in known else np.zeros(shape, dtype), dtype, ["C", "A"])
            for k, (shape, t) in enumerate(zip(shapes, self.arguments, strict=True))
            for dtype in [self.dtype(t)]
        ]
        found = self.inner.applied(Shape()).runner.run(_leaves(arrays)).leaves
        extents = self._extents(self.inner.signature.result, iter(found), 0)
        pairs = zip(extents, self.inner.results, strict=True)
        return [shape for shape, t in pairs if scalar_of(t) != UNIT]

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
            leaf = next(shape)
            array = self._array(leaf, Tensor(axes, part)) if axes else np.array(leaf)
            if part is INTEGER:
                first, *others = np.unique(array).tolist() or [0]
                if others:
                    raise self._ragged()
                sizes.append(first)
        yield from [(*array.shape, *sizes)] * len(leaves(t))


def _leaves(arrays: Sequence[Array]) -> list[Leaf]:
    return [array if array.ndim else array.item() for array in arrays]
