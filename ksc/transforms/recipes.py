"""Recipes: what to compile, as plain data that can be hashed, cached and pickled.

A recipe is a function of the program with transforms applied to it. A transform's `signature`
follows from types alone, so a warm cache needs no front end. `staging` makes the code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from ksc.lang.ir import Param
from ksc.lang.types import (
    BOG,
    CSR,
    FLOAT,
    UNIT,
    Tensor,
    Tuple,
    Type,
    has_derivative,
    leaves,
    packed,
    scalar_of,
    shape_type,
    tangent,
    with_scalar,
)

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Signature:
    params: tuple[Param, ...]
    result: Type


@dataclass(frozen=True, slots=True)
class Wrt:
    """Positions of parameters. Several, or one given as a tuple, make a tuple of derivatives."""

    positions: tuple[int, ...]
    as_tuple: bool

    def tangents(self, inner: Signature) -> Type:
        types = tuple(tangent(inner.params[position].type) for position in self.positions)
        return Tuple(types) if self.as_tuple else types[0]


@dataclass(frozen=True, slots=True)
class Grad:
    """f(x) -> df/dx, or (f(x), df/dx)."""

    wrt: Wrt
    with_value: bool

    def signature(self, inner: Signature) -> Signature:
        gradient = self.wrt.tangents(inner)
        return Signature(inner.params, Tuple((FLOAT, gradient)) if self.with_value else gradient)


@dataclass(frozen=True, slots=True)
class Jvp:
    """f(x..., dx...) -> (y, dy), with a tangent for each parameter in `wrt`."""

    wrt: tuple[int, ...]

    def signature(self, inner: Signature) -> Signature:
        directions = tuple(_direction(inner.params[position]) for position in self.wrt)
        return Signature(inner.params + directions, Tuple((inner.result, tangent(inner.result))))


@dataclass(frozen=True, slots=True)
class ForwardPass:
    """f(x...) -> (y, bog). The BOG may refer to the memory of the arguments."""

    wrt: tuple[int, ...]

    def signature(self, inner: Signature) -> Signature:
        return Signature(inner.params, Tuple((inner.result, BOG)))


@dataclass(frozen=True, slots=True)
class ReversePass:
    """f(dy, bog) -> (dx...), for a BOG from the `ForwardPass` with the same `wrt`.

    `primal_leaves` are the leaf types at which that forward pass was compiled.
    """

    wrt: tuple[int, ...]
    primal_leaves: tuple[Type, ...]

    def signature(self, inner: Signature) -> Signature:
        params = Param("cotangent", tangent(inner.result)), Param("bog", BOG)
        return Signature(params, Wrt(self.wrt, as_tuple=True).tangents(inner))


@dataclass(frozen=True, slots=True)
class Jacobian:
    """f(x) -> the result, with each Float in it replaced by its gradient.

    With `blocks`, all tuples are outside all tensors: the result's, and within them the gradient's.
    """

    wrt: Wrt
    blocks: bool = False

    def signature(self, inner: Signature) -> Signature:
        def blocks_of(y: Type) -> Type:
            if scalar_of(y) is not FLOAT:
                return with_scalar(y, UNIT)
            return _map_leaves(lambda dx: with_scalar(y, dx), self.wrt.tangents(inner))

        if self.blocks:
            return Signature(inner.params, _map_leaves(blocks_of, inner.result))
        blocks = [
            _replace_floats(inner.result, tangent(inner.params[position].type))
            for position in self.wrt.positions
        ]
        return Signature(inner.params, Tuple(tuple(blocks)) if self.wrt.as_tuple else blocks[0])


@dataclass(frozen=True, slots=True)
class SparseJacobian:
    """f(x) -> a CSR matrix, with a row for each Float of the result and a column for each of x."""

    wrt: Wrt

    def signature(self, inner: Signature) -> Signature:
        return Signature(inner.params, CSR)


@dataclass(frozen=True, slots=True)
class Hvp:
    """f(w, v, x) -> the Hessian in w times v. Each direction follows its parameter."""

    wrt: Wrt

    def signature(self, inner: Signature) -> Signature:
        params: list[Param] = []
        for position, param in enumerate(inner.params):
            params += [param, _direction(param)] if position in self.wrt.positions else [param]
        return Signature(tuple(params), self.wrt.tangents(inner))


@dataclass(frozen=True, slots=True)
class First:
    """f(x) -> y, where f gives a pair (y, aux)."""

    def signature(self, inner: Signature) -> Signature:
        return Signature(inner.params, _pair(inner.result)[0])


@dataclass(frozen=True, slots=True)
class WithAux:
    """f(x) -> (a derivative of y, aux), where f gives (y, aux); or ((y, aux), the gradient)."""

    derivative: Grad | Jacobian | SparseJacobian | Jvp | ForwardPass

    @property
    def follows_value(self) -> bool:
        return isinstance(self.derivative, Grad) and self.derivative.with_value

    def signature(self, inner: Signature) -> Signature:
        derived = self.derivative.signature(First().signature(inner))
        if self.follows_value:
            return Signature(derived.params, Tuple((inner.result, _pair(derived.result)[1])))
        return Signature(derived.params, Tuple((derived.result, _pair(inner.result)[1])))

    def joined(self, derived: Sequence[T], aux: Sequence[T]) -> list[T]:
        """The result's leaves, in order."""
        return [derived[0], *aux, *derived[1:]] if self.follows_value else [*derived, *aux]


@dataclass(frozen=True, slots=True)
class Vmap:
    """f over a new first axis of the `mapped` parameters, and of each member of the result."""

    mapped: tuple[bool, ...]

    def signature(self, inner: Signature) -> Signature:
        params = tuple(
            Param(param.name, _batched(param.type)) if mapped else param
            for param, mapped in zip(inner.params, self.mapped, strict=True)
        )
        return Signature(params, _batched(inner.result))


@dataclass(frozen=True, slots=True)
class Shape:
    """f(x) -> the shape of f(x), as `[shape f]` gives it."""

    def signature(self, inner: Signature) -> Signature:
        return Signature(inner.params, shape_type(inner.result))


@dataclass(frozen=True, slots=True)
class Leafwise:
    """f with a parameter for each leaf. Its result is a tuple of leaves, less the units."""

    def signature(self, inner: Signature) -> Signature:
        params = tuple(Param(p.name, leaf) for p in inner.params for leaf in leaves(p.type))
        kept = tuple(leaf for leaf in leaves(inner.result) if scalar_of(leaf) != UNIT)
        return Signature(params, Tuple(kept))


@dataclass(frozen=True, slots=True)
class Pushforward:
    """f(x..., dx...) -> (dy...), with a dy for each leaf of the result that has a derivative."""

    wrt: tuple[int, ...]

    def signature(self, inner: Signature) -> Signature:
        return Signature(Jvp(self.wrt).signature(inner).params, Tuple(_result_tangents(inner)))


@dataclass(frozen=True, slots=True)
class Pullback:
    """f(x..., dy...) -> (dx...), the transpose of `Pushforward`. It needs no BOG."""

    wrt: tuple[int, ...]

    def signature(self, inner: Signature) -> Signature:
        cotangents = tuple(Param("cotangent", t) for t in _result_tangents(inner))
        return Signature(inner.params + cotangents, Wrt(self.wrt, as_tuple=True).tangents(inner))


Transform: TypeAlias = (
    Grad
    | Jvp
    | ForwardPass
    | ReversePass
    | Jacobian
    | SparseJacobian
    | Hvp
    | First
    | WithAux
    | Vmap
    | Shape
    | Leafwise
    | Pushforward
    | Pullback
)


@dataclass(frozen=True, slots=True)
class Recipe:
    """`function` is a fully typed name as it prints; `transforms` are innermost first."""

    function: str
    transforms: tuple[Transform, ...] = ()

    @property
    def is_batched(self) -> bool:
        return Vmap in map(type, self.transforms)

    @property
    def order(self) -> int:
        """How many times the transforms differentiate the function."""
        plain = First, Vmap, Shape, Leafwise
        return sum(1 + isinstance(t, Hvp) for t in self.transforms if not isinstance(t, plain))


def argument_type(signature: Signature) -> Type:
    return packed([param.type for param in signature.params])


def _direction(param: Param) -> Param:
    return Param(f"d_{param.name}", tangent(param.type))


def _result_tangents(signature: Signature) -> tuple[Type, ...]:
    return tuple(filter(has_derivative, leaves(signature.result)))


def _replace_floats(t: Type, gradient: Type) -> Type:
    match t:
        case Tuple(members):
            return Tuple(tuple(_replace_floats(member, gradient) for member in members))
        case Tensor(rank, element):
            return Tensor(rank, _replace_floats(element, gradient))
    return gradient if t is FLOAT else UNIT


def _map_leaves(change: Callable[[Type], Type], t: Type) -> Type:
    """A tensor of tuples becomes a tuple of tensors."""
    match t:
        case Tuple(members) if members:
            return Tuple(tuple(_map_leaves(change, member) for member in members))
        case Tensor(rank, element):
            return _map_leaves(lambda leaf: change(Tensor(rank, leaf)), element)
    return change(t)


def _pair(t: Type) -> tuple[Type, ...]:
    assert isinstance(t, Tuple)
    return t.members


def _batched(t: Type) -> Type:
    if isinstance(t, Tuple) and t.members:
        return Tuple(tuple(map(_batched, t.members)))
    return Tensor(1, t)
