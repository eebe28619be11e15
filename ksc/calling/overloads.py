"""One function as Python sees it: its recipe, and what its arguments and result look like."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from inspect import Parameter
from keyword import iskeyword

import numpy as np

from ksc.backends.leaves import Leaf, objects, same_shape, units_like
from ksc.calling.arguments import Conversion
from ksc.calling.results import Form, Nesting, Part, as_tangent, pair_of, with_parts
from ksc.lang.errors import ArgumentError, CompileError
from ksc.lang.forks import cached_property
from ksc.lang.ir import Param
from ksc.lang.limits import MAX_ORDER
from ksc.lang.types import UNIT, Tensor, Type, depth, leaves, scalar_of
from ksc.transforms.recipes import (
    First,
    ForwardPass,
    Grad,
    Hvp,
    Jacobian,
    Jvp,
    Recipe,
    ReversePass,
    Signature,
    SparseJacobian,
    Transform,
    Vmap,
    WithAux,
    Wrt,
)


@dataclass(frozen=True, slots=True)
class Direction:
    """The parameter at `tangent` is a tangent of that at `primal`, and must have its shape.

    If a `vmap` maps only one of them, they agree only in the axes of `element`, their type inside.
    """

    tangent: int
    primal: int
    element: Type | None = None


@dataclass(frozen=True)
class Overload:
    recipe: Recipe
    signature: Signature
    form: Form = Part()
    directions: tuple[Direction, ...] = ()
    batched: tuple[int, ...] = ()  # parameters whose first axes must be equally long

    def applied(self, transform: Transform) -> Overload:
        params = self.signature.params
        last = [t.derivative if isinstance(t, WithAux) else t for t in self.recipe.transforms[-1:]]
        if SparseJacobian in map(type, last):
            raise ArgumentError("a sparse Jacobian cannot be transformed again")
        new = replace(
            self,
            recipe=Recipe(self.recipe.function, (*self.recipe.transforms, transform)),
            signature=transform.signature(self.signature),
        )
        if new.recipe.order > MAX_ORDER:
            raise CompileError(f"a derivative's order may be at most {MAX_ORDER}")
        match transform:
            case Grad(wrt, with_value):
                return replace(new, form=(Part(), _mirror(wrt)) if with_value else _mirror(wrt))
            case Jvp(wrt):
                added = [Direction(len(params) + i, primal) for i, primal in enumerate(wrt)]
                form: Form = self.form, as_tangent(self.form)
                return replace(new, form=form, directions=(*self.directions, *added))
            case ForwardPass():
                return replace(new, form=(self.form, Part()))
            case ReversePass(wrt):  # its form refers to the forward pass's arguments
                return Overload(new.recipe, new.signature, _mirror(Wrt(wrt, as_tuple=True)))
            case Jacobian():
                return replace(new, form=Part(tangent=True, like=Nesting.ARRAYS))
            case SparseJacobian():
                return replace(new, form=Part(is_sparse=True))
            case Hvp(wrt):
                moved = [i + sum(p < i for p in wrt.positions) for i in range(len(params))]
                kept = [
                    Direction(moved[d.tangent], moved[d.primal], d.element) for d in self.directions
                ]
                added = [Direction(moved[p] + 1, moved[p]) for p in wrt.positions]
                form = _mirror(Wrt(tuple(moved[p] for p in wrt.positions), wrt.as_tuple))
                batched = tuple(moved[i] for i in self.batched)
                return replace(new, form=form, directions=(*kept, *added), batched=batched)
            case First():
                return replace(new, form=pair_of(self.form)[0])
            case WithAux(derivative):
                derived = self.applied(First()).applied(derivative)
                form = derived.form, pair_of(self.form)[1]
                if transform.follows_value:
                    form = self.form, pair_of(derived.form)[1]
                return replace(new, form=form, directions=derived.directions)
            case Vmap(mapped):
                directions = tuple(
                    replace(d, element=d.element or params[d.primal].type)
                    if mapped[d.tangent] != mapped[d.primal]
                    else d
                    for d in self.directions
                )
                form = with_parts(self.form, lambda part: replace(part, like=Nesting.ARRAYS))
                batched = tuple(i for i in range(len(params)) if mapped[i])
                return replace(new, form=form, directions=directions, batched=batched)
        return new

    @cached_property
    def parameters(self) -> list[Parameter]:
        found: dict[str, Parameter] = {}
        for param in self.signature.params:
            name = python_name(param.name, found)
            kind = Parameter.POSITIONAL_OR_KEYWORD
            found[name] = Parameter(name, kind, annotation=str(param.type))
        return list(found.values())

    def position(self, name: str) -> int:
        declared = [param.name for param in self.signature.params]
        for names in declared, [parameter.name for parameter in self.parameters]:
            if name in names:
                return names.index(name)
        raise ArgumentError(f"there is no parameter '{name}' among ({', '.join(declared)})")

    def bind(self, args: Sequence[object], named: Mapping[str, object]) -> Sequence[object]:
        params = self.signature.params
        if len(args) == len(params) and not named:
            return args
        takes = f"it takes ({', '.join(param.name for param in params)})"
        if len(args) > len(params):
            raise ArgumentError(
                f"{takes}, but was given {len(args)} argument{'s' * (len(args) > 1)}"
            )
        given = dict(enumerate(args))
        for name, value in named.items():
            if self.position(name) in given:
                raise ArgumentError(f"parameter '{name}' was given twice")
            given[self.position(name)] = value
        if missing := [f"'{param.name}'" for i, param in enumerate(params) if i not in given]:
            raise ArgumentError(f"{takes}, but was given no argument for {', '.join(missing)}")
        return [given[i] for i in range(len(params))]

    def convert(self, args: Sequence[object], conversion: Conversion) -> list[Leaf]:
        params = self.signature.params
        tangents = {d.tangent for d in self.directions if d.element is None}
        found = [
            conversion.argument(value, param.name, param.type, tangent=i in tangents)
            for i, (value, param) in enumerate(zip(args, params, strict=True))
        ]
        for d in self.directions:
            tangent, primal = params[d.tangent], f"'{params[d.primal].name}'"
            if d.element is None:
                found[d.tangent] = shaped_like(found[d.tangent], tangent, found[d.primal], primal)
            elif not all(map(_end_alike, found[d.tangent], found[d.primal], leaves(d.element))):
                raise ArgumentError(f"parameter '{tangent.name}' is not shaped like {primal}")
        lengths = {len(leaf): params[i].name for i in self.batched for leaf in found[i]}
        if len(lengths) > 1:
            listed = " and ".join(f"{length} in '{name}'" for length, name in lengths.items())
            raise ArgumentError(f"the mapped axes have different sizes: {listed}")
        return [leaf for argument in found for leaf in argument] or [None]  # the empty tuple


def python_name(name: str, taken: Container[str]) -> str:
    """A name as Python allows it: `x'` is `x_`, and `lambda` is `lambda_`."""
    name = "".join(c if f"_{c}".isidentifier() else "_" for c in name)
    name = name if name.isidentifier() else f"_{name}"
    while iskeyword(name) or name in taken:
        name += "_"
    return name


def shaped_like(tangent: list[Leaf], param: Param, primal: list[Leaf], what: str) -> list[Leaf]:
    """Checks a tangent's leaves. Zeros and those without numbers take the primal's shape."""
    checked = []
    for leaf, like, t in zip(tangent, primal, leaves(param.type), strict=True):
        if isinstance(t, Tensor) and scalar_of(t) == UNIT:
            leaf = units_like(like, depth(t))
        elif isinstance(t, Tensor):
            whole = _with_zeros(leaf, like, depth(t))
            if whole is None or not same_shape(whole, like, depth(t)):
                shapes = f": {leaf.shape}, not {like.shape}" if leaf.shape != like.shape else ""
                raise ArgumentError(f"parameter '{param.name}' is not shaped like {what}{shapes}")
            leaf = whole
        checked.append(leaf)
    return checked


def _with_zeros(leaf: Leaf, like: Leaf, axes: int) -> Leaf:
    """Zeros in place of each tensor that is None. None if the primal has no tensor there."""
    if leaf is None:
        leaf = np.full(like.shape, None) if like.dtype == object else np.zeros_like(like)
    if leaf.ndim == axes or not leaf.size:
        return leaf
    if leaf.shape != like.shape[: leaf.ndim]:
        return None
    parts = [_with_zeros(leaf[at], like[at], axes - leaf.ndim) for at in np.ndindex(leaf.shape)]
    return None if any(part is None for part in parts) else objects(parts, leaf.shape)


def _end_alike(a: Leaf, b: Leaf, element: Type) -> bool:
    axes = depth(element)
    if axes == 0 or object in (a.dtype, b.dtype):
        return True
    return bool(a.shape[-axes:] == b.shape[-axes:])


def _mirror(wrt: Wrt) -> Form:
    parts = tuple(Part(tangent=True, like=position) for position in wrt.positions)
    return parts if wrt.as_tuple else parts[0]
