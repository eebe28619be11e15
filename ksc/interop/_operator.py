"""A function as array frameworks see it: from rectangular arrays to rectangular arrays.

An operator has a parameter for each leaf, and a scalar is an array without axes. Its derivatives
and its batched forms are operators again, so a framework's transforms compose to any order.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ksc.backends import cache
from ksc.backends.leaves import UNITS, Array, Leaf, dtype_of
from ksc.calling.arguments import Conversion
from ksc.calling.kernel import Runner
from ksc.driver.program import Program
from ksc.driver.shapes import Extents, Shapes, as_rectangular, shapes_of, with_row_shapes
from ksc.lang.forks import cached_property
from ksc.lang.types import FLOAT, Type, depth, flattened, leaves, scalar_of
from ksc.transforms.recipes import (
    ForwardPass,
    Pullback,
    Recipe,
    ReversePass,
    Signature,
    Transform,
    argument_type,
)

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

    @cached_property
    def shapes(self) -> Shapes:
        return shapes_of(self.program, self.recipe)

    def leaf(self, position: int, value: object) -> Leaf:
        name, conversion = (
            self.signature.params[position].name,
            Conversion(self.program.settings.dtype),
        )
        [leaf] = conversion.argument(value, name, self.arguments[position])
        return leaf

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        return self._arrays(self._run(arrays))

    def run_forward(self, wrt: Positions, arrays: Sequence[Array]) -> tuple[list[Array], Leaf]:
        """The results, and a BOG. That refers to the arrays, so they must not change."""
        *results, bog = self.applied(ForwardPass(wrt))._run(arrays)
        return self._arrays(results), bog

    def run_reverse(
        self, wrt: Positions, bog: Leaf, shapes: Sequence[Extents], cotangents: Sequence[Array]
    ) -> list[Array]:
        """What the `Pullback` would give. `shapes` are those of the forward pass's results."""
        pullback, reverse = (
            self.applied(Pullback(wrt)),
            self.applied(ReversePass(wrt, self.arguments)),
        )
        found = [pullback.leaf(k, dy) for k, dy in enumerate(cotangents, len(self.arguments))]
        given = dict(zip(self.float_results, found, strict=True))
        seeds = [given[k] if k in given else np.empty(s, UNITS) for k, s in enumerate(shapes)]
        return reverse._arrays(reverse.runner.run([*seeds, bog]).leaves)

    def _run(self, arrays: Sequence[Array]) -> list[Leaf]:
        arguments = [self.leaf(k, array) for k, array in enumerate(arrays)]
        return with_row_shapes(
            self.program, self.recipe, arguments, self.runner.run(arguments).leaves
        )

    def _arrays(self, results: Sequence[Leaf]) -> list[Array]:
        pairs = zip(results, self.results, strict=True)
        return [as_rectangular(leaf, depth(t), self.dtype(t), self.recipe) for leaf, t in pairs]
