"""Programs and recipes as plain data. A pickle holds no machine code, and none of ksc's classes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, astuple
from functools import lru_cache
from typing import Any

from ksc.driver.program import Program, Settings
from ksc.lang.errors import CompileError, Source
from ksc.lang.limits import FORMAT_VERSION
from ksc.transforms.recipes import Grad, Hvp, Jacobian, Jvp, Recipe, Transform, Vmap, WithAux, Wrt

_TRANSFORMS: dict[str, Callable[..., Any]] = {
    "Grad": lambda wrt, with_value: Grad(Wrt(*wrt), with_value),
    "Jacobian": lambda wrt, blocks=False: Jacobian(Wrt(*wrt), blocks),
    "Hvp": lambda wrt: Hvp(Wrt(*wrt)),
    "Jvp": Jvp,
    "Vmap": Vmap,
    "WithAux": lambda kind, fields: WithAux(_TRANSFORMS[kind](*fields)),
}


def plain_program(program: Program) -> dict[str, Any]:
    sources = [(source.name, source.text) for source in program.sources]
    return {"format": FORMAT_VERSION, "sources": sources, "settings": asdict(program.settings)}


def program_from(plain: Mapping[str, Any]) -> Program:
    if plain["format"] > FORMAT_VERSION:
        raise CompileError(
            f"this pickle has format {plain['format']}, but this ksc reads only up to format "
            f"{FORMAT_VERSION}: upgrade ksc"
        )
    sources = tuple(Source(*source) for source in plain["sources"])
    return _shared_program(sources, Settings(**plain["settings"]))


def plain_recipe(recipe: Recipe) -> tuple[str, list[tuple[str, tuple[Any, ...]]]]:
    return recipe.function, list(map(_plain_transform, recipe.transforms))


def _plain_transform(t: Transform) -> tuple[str, tuple[Any, ...]]:
    return type(t).__name__, _plain_transform(t.derivative) if isinstance(t, WithAux) else astuple(
        t
    )


def recipe_from(plain: Sequence[Any]) -> Recipe:
    function, transforms = plain
    return Recipe(function, tuple(_TRANSFORMS[kind](*fields) for kind, fields in transforms))


# A worker that is sent one function with each task loads its kernels once.
_shared_program = lru_cache(maxsize=32)(Program)
