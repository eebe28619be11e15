"""Staging: the core IR for a recipe, at the types of the arguments that it is called with.

Each transform is a function from code to code. Code is given a builder and the leaves of its
arguments, and builds the leaves of its result; so transforms compose, and their loops are
optimised together with the program's own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from ksc.ad.derivatives import Derivatives, Trace
from ksc.ad.reverse import run_forward
from ksc.ad.rules import Mask, with_units
from ksc.lang.ir import Atom, Body, Const, Function, Var, integer
from ksc.lang.names import Derivation
from ksc.lang.types import (
    FLOAT,
    INTEGER,
    STRING,
    UNIT,
    Tensor,
    Type,
    has_derivative,
    leaves,
    packed,
    scalar_of,
)
from ksc.opt.builder import Atoms
from ksc.opt.rules.scalars import ONE
from ksc.opt.simplify import Simplifier
from ksc.transforms.jacobian import jacobian
from ksc.transforms.recipes import (
    First,
    ForwardPass,
    Grad,
    Hvp,
    Jacobian,
    Jvp,
    Leafwise,
    Pullback,
    Pushforward,
    ReversePass,
    Shape,
    Signature,
    SparseJacobian,
    Transform,
    Vmap,
    WithAux,
    Wrt,
)
from ksc.transforms.sparse import sparse_matrix

_UNEQUAL_BATCHES = Const("vmap needs arguments of one size, but sizes {} and {} differ", STRING)


@dataclass(frozen=True, slots=True)
class Staged:
    signature: Signature
    code: Trace
    shape_rule: Function | None = None  # a `[shape f]` that was written by hand

    def leaves_of(self, *positions: int) -> list[int]:
        """The positions, among all argument leaves, of the leaves of some parameters."""
        counts = [len(leaves(param.type)) for param in self.signature.params]
        bounds = list(pairwise(accumulate(counts, initial=0)))
        return [k for position in positions for k in range(*bounds[position])]

    @property
    def names(self) -> list[str]:
        return [param.name for param in self.signature.params for _ in leaves(param.type)]


def stage(function: Function, transforms: Sequence[Transform], derivatives: Derivatives) -> Staged:
    def call(b: Simplifier, args: Sequence[Atom]) -> Atoms:
        b.span = function.span
        return b.call(function, args)

    shape_rule = derivatives.facts.rule(Derivation.SHAPE, function)
    staged = Staged(Signature(function.params, function.result), call, shape_rule)
    for transform in transforms:
        staged = _Stager(staged, derivatives).applied(transform)
    return staged


class _Stager:
    def __init__(self, inner: Staged, derivatives: Derivatives) -> None:
        self.inner, self.derivatives = inner, derivatives
        self.arity = len(inner.names) or 1  # with no parameters, the argument is the unit

    def applied(self, transform: Transform) -> Staged:
        return Staged(transform.signature(self.inner.signature), self.code_for(transform))

    def code_for(self, transform: Transform) -> Trace:
        match transform:
            case Grad(wrt, with_value):
                return lambda b, args: self._grad(b, args, wrt, with_value=with_value)
            case Jvp(moving):
                return lambda b, args: self._jvp(b, args[: self.arity], moving, args[self.arity :])
            case ForwardPass(moving):
                return lambda b, args: b.inline(self._passes(_types(args), moving)[0], args)
            case ReversePass(moving, primal_leaves):
                return lambda b, args: self._reverse_pass(b, args, moving, primal_leaves)
            case Jacobian(wrt, blocks):
                return lambda b, args: self._jacobian(b, args, wrt, blocks=blocks)
            case SparseJacobian(wrt):
                return lambda b, args: self._sparse_jacobian(b, args, wrt.positions)
            case Hvp(wrt):
                return lambda b, args: self._hvp(b, args, wrt)
            case First():
                count = len(leaves(transform.signature(self.inner.signature).result))
                return lambda b, args: self.inner.code(b, args)[:count]
            case WithAux():
                return lambda b, args: self._with_aux(b, args, transform)
            case Vmap(mapped):
                return lambda b, args: self._vmap(b, args, mapped)
            case Shape():
                return self._shape
            case Leafwise():
                return lambda b, args: [
                    leaf for leaf in self.inner.code(b, args) if scalar_of(leaf.type) != UNIT
                ]
            case Pushforward(moving):
                return lambda b, args: self._pushforward(b, args, moving)
            case Pullback(moving):
                return lambda b, args: self._vjp(b, args, moving, args[self.arity :])[1]

    def _body(self, types: Sequence[Type]) -> Body:
        return self.derivatives.trace(types, self.inner.code, self.inner.names)

    def _mask(self, types: Sequence[Type], positions: Sequence[int]) -> Mask:
        chosen = self.inner.leaves_of(*positions)
        return tuple(k in chosen and has_derivative(t) for k, t in enumerate(types[: self.arity]))

    def _grad(self, b: Simplifier, args: Sequence[Atom], wrt: Wrt, *, with_value: bool) -> Atoms:
        value, gradient = self._vjp(b, args, wrt.positions, [ONE])
        return (*value, *gradient) if with_value else gradient

    def _vjp(
        self, b: Simplifier, args: Sequence[Atom], wrt: Sequence[int], seeds: Sequence[Atom]
    ) -> tuple[Atoms, Atoms]:
        args = args[: self.arity]
        mask = self._mask(_types(args), wrt)
        value, pull_back = run_forward(
            b, self.derivatives.reverse(self._body(_types(args)), mask), args
        )
        found = dict(
            zip([k for k, active in enumerate(mask) if active], pull_back(seeds), strict=True)
        )
        chosen = self.inner.leaves_of(*wrt)
        gradient = with_units(
            b, [found[k] for k in chosen if k in found], [args[k] for k in chosen]
        )
        return value, gradient

    def _jvp(
        self, b: Simplifier, args: Sequence[Atom], wrt: Sequence[int], directions: Sequence[Atom]
    ) -> Atoms:
        mask = self._mask(_types(args), wrt)
        given = dict(zip(self.inner.leaves_of(*wrt), directions, strict=False))
        # Adding a zero of the argument's shape checks the direction's.
        tangents = [
            b.prim("$plus", b.zero_tangent(args[k]), given[k]) for k in sorted(given) if mask[k]
        ]
        both = b.inline(
            self.derivatives.forward(self._body(_types(args)), mask), [*args, *tangents]
        )
        count = len(leaves(self.inner.signature.result))
        return *both[:count], *with_units(b, both[count:], both[:count])

    def _pushforward(self, b: Simplifier, args: Sequence[Atom], wrt: Sequence[int]) -> Atoms:
        both = self._jvp(b, args[: self.arity], wrt, args[self.arity :])
        return tuple(leaf for leaf in both[len(both) // 2 :] if has_derivative(leaf.type))

    def _shape(self, b: Simplifier, args: Sequence[Atom]) -> Atoms:
        if self.inner.shape_rule:
            return b.call(self.inner.shape_rule, args)
        result = self.inner.signature.result
        return b.inline(self.derivatives.shape(result, self._body(_types(args))), args)

    def _passes(self, types: Sequence[Type], wrt: Sequence[int]) -> tuple[Body, Body]:
        chosen = self.inner.leaves_of(*wrt)
        given = [k in chosen for k in range(self.arity)]
        declared = leaves(self.inner.signature.result)
        return self.derivatives.whole_passes(
            self._body(types), self._mask(types, wrt), given, declared
        )

    def _reverse_pass(
        self, b: Simplifier, args: Sequence[Atom], wrt: Sequence[int], types: Sequence[Type]
    ) -> Atoms:
        chosen = self.inner.leaves_of(*wrt)
        found = dict(
            zip(sorted(set(chosen)), b.inline(self._passes(types, wrt)[1], args), strict=True)
        )
        return tuple(found[k] for k in chosen)

    def _jacobian(self, b: Simplifier, args: Sequence[Atom], wrt: Wrt, *, blocks: bool) -> Atoms:
        groups = [self.inner.leaves_of(position) for position in wrt.positions]
        if blocks:
            groups = [self.inner.leaves_of(*wrt.positions)]
        mask = self._mask(_types(args), wrt.positions)
        return jacobian(b, self.derivatives, self._body(_types(args)), args, mask, groups)

    def _sparse_jacobian(self, b: Simplifier, args: Sequence[Atom], wrt: Sequence[int]) -> Atoms:
        """See Note [Terms]. The direction and the result's tangent are laid out as vectors."""
        signature, chosen, vector = (
            self.inner.signature,
            self.inner.leaves_of(*wrt),
            Tensor(1, FLOAT),
        )
        moving = packed([signature.params[position].type for position in wrt])
        builtin = self.derivatives.facts.symbols.builtin

        def linear(b: Simplifier, given: Sequence[Atom]) -> Atoms:
            *primals, direction = given
            fill = builtin("$filled", (moving, vector, INTEGER))
            tangents = b.call(fill, [*(primals[k] for k in chosen), direction, integer(0)])
            both = self._jvp(b, primals, wrt, tangents)
            pairs = zip(both, both[len(both) // 2 :], strict=False)
            moved = [dy if scalar_of(y.type) is FLOAT else y for y, dy in pairs]
            return b.call(builtin("$numbers", (signature.result,)), moved)

        optimiser = self.derivatives.optimiser
        body = optimiser.optimise(self.derivatives.trace([*_types(args), vector], linear))
        (columns,) = b.call(builtin("$tally", (moving,)), [args[k] for k in chosen])
        return sparse_matrix(b, optimiser, body, args, columns)

    def _hvp(self, b: Simplifier, args: Sequence[Atom], wrt: Wrt) -> Atoms:
        """The derivative of the gradient along the directions."""
        primals: list[Atom] = []
        directions: dict[int, Sequence[Atom]] = {}
        rest = list(args)
        for position, param in enumerate(self.inner.signature.params):
            count = len(leaves(param.type))
            primals += rest[:count]
            del rest[:count]
            if position in wrt.positions:
                directions[position], rest = rest[:count], rest[count:]
        staged = self.applied(Grad(wrt, with_value=False))
        along = [atom for direction in directions.values() for atom in direction]
        both = _Stager(staged, self.derivatives)._jvp(b, primals, list(directions), along)
        return both[len(both) // 2 :]

    def _with_aux(self, b: Simplifier, args: Sequence[Atom], transform: WithAux) -> list[Atom]:
        """The aux comes from the function itself, so it needs no rules and spoils nothing."""
        first, primals = self.applied(First()), args[: self.arity]
        derived = _Stager(first, self.derivatives).code_for(transform.derivative)(b, args)
        both = b.inline(self.derivatives.optimiser.silenced(self._body(_types(primals))), primals)
        return transform.joined(derived, both[len(leaves(first.signature.result)) :])

    def _vmap(self, b: Simplifier, args: Sequence[Atom], mapped: Sequence[bool]) -> Atoms:
        batched = self.inner.leaves_of(*(position for position, each in enumerate(mapped) if each))
        count = b.size(args[batched[0]])
        for k in batched[1:]:
            size = b.size(args[k])
            b.prim("$require", b.prim("eq", count, size), _UNEQUAL_BATCHES, count, size)

        def one(index: Var) -> Sequence[Atom]:
            rows = [
                b.prim("$at", index, arg) if k in batched else arg for k, arg in enumerate(args)
            ]
            return self.inner.code(b, rows)

        return b.tabulate(count, one)


def _types(atoms: Sequence[Atom]) -> list[Type]:
    return [atom.type for atom in atoms]
