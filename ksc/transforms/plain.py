"""Recipes as plain data, which pickles and programs store."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import astuple
from typing import Any

from ksc.transforms.recipes import (
    Grad,
    Hvp,
    Jacobian,
    Jvp,
    Pullback,
    Recipe,
    SparseJacobian,
    Transform,
    Vmap,
    WithAux,
    Wrt,
)

_TRANSFORMS: dict[str, Callable[..., Any]] = {
    "Grad": lambda wrt, with_value: Grad(Wrt(*wrt), with_value),
    "Jacobian": lambda wrt, blocks=False: Jacobian(Wrt(*wrt), blocks),
    "SparseJacobian": lambda wrt: SparseJacobian(Wrt(*wrt)),
    "Hvp": lambda wrt: Hvp(Wrt(*wrt)),
    "Jvp": Jvp,
    "Pullback": Pullback,
    "Vmap": Vmap,
    "WithAux": lambda kind, fields: WithAux(_TRANSFORMS[kind](*fields)),
}


def plain_recipe(recipe: Recipe) -> tuple[str, list[tuple[str, tuple[Any, ...]]]]:
    return recipe.function, list(map(_plain_transform, recipe.transforms))


def _plain_transform(t: Transform) -> tuple[str, tuple[Any, ...]]:
    fields = _plain_transform(t.derivative) if isinstance(t, WithAux) else astuple(t)
    return type(t).__name__, fields


def recipe_from(plain: Sequence[Any]) -> Recipe:
    function, transforms = plain
    return Recipe(function, tuple(_TRANSFORMS[kind](*fields) for kind, fields in transforms))


def recipe_text(recipe: Recipe) -> str:
    return repr(plain_recipe(recipe))


def recipe_in(text: str) -> Recipe:
    return recipe_from(ast.literal_eval(text))
