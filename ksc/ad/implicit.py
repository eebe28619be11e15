"""The derivatives of a root, by the implicit function theorem.

Note [Roots]
A function g that has a `residual` r says that r(g(x), x) = 0. Its body is never differentiated.
With y = g(x), and J and K the derivatives of r in y and in x,

    [fwd g] x dx  =  −J⁻¹ K dx              [rev g] x dy  =  −Kᵀ J⁻ᵀ dy

J⁻¹ b is a root too, of J v − b, so the same rules give every order. y is a Float or a vector of
them; the prelude's `implicit` lays any other value out as one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Protocol

from ksc.ad.reverse import Sweeps, run_forward
from ksc.ad.rules import Mask, Rules, with_units, without_units
from ksc.lang.editing import renamed
from ksc.lang.ir import Atom, Body, Function, Var, helper
from ksc.lang.names import Derivation
from ksc.lang.types import Type, has_derivative, tangent
from ksc.opt.builder import Atoms
from ksc.opt.simplify import Simplifier

_Code = Callable[[Simplifier, Sequence[Atom]], Sequence[Atom]]


class Modes(Protocol):
    @property
    def rules(self) -> Rules: ...

    def forward(self, body: Body, wrt: Mask) -> Body: ...

    def reverse(self, body: Body, wrt: Mask, declared: Sequence[Type]) -> Sweeps: ...


class Roots:
    def __init__(self, modes: Modes) -> None:
        self.modes, self.optimiser = modes, modes.rules.optimiser
        self.rule = cache(self._rule)

    def _rule(self, mode: Derivation, root: Function) -> Function:
        residual, types = root.residual, root.arg_leaves
        assert residual
        count, wrt = len(types), (False, *map(has_derivative, types))

        def solved(b: Simplifier, right: Atom, point: Sequence[Atom]) -> Atom:
            (found,) = b.call(self._inverse(mode, residual), [right, *point])
            return _call(b, "neg", found)

        def fwd(b: Simplifier, args: Sequence[Atom]) -> Atoms:
            point = *b.call(root, args[:count]), *args[:count]
            (moved,) = self._slope(b, mode, residual, wrt, point, without_units(args[count:]))
            return (solved(b, moved, point),)

        def rev(b: Simplifier, args: Sequence[Atom]) -> Atoms:
            point = *b.call(root, args[:count]), *args[:count]
            seed = solved(b, args[count], point)
            return with_units(b, self._slope(b, mode, residual, wrt, point, [seed]), args[:count])

        tangents = [tangent(t) for t in types]
        if mode is Derivation.FWD:
            return self._function(root, "fwd", [*types, *tangents], [root.result], fwd)
        return self._function(root, "rev", [*types, root.result], tangents, rev)

    def _slope(
        self,
        b: Simplifier,
        mode: Derivation,
        residual: Function,
        wrt: Mask,
        point: Sequence[Atom],
        seeds: Sequence[Atom],
    ) -> Atoms:
        """The residual's derivative in some parameters, or its transpose, applied to seeds."""
        body = self.optimiser.prepared(residual)
        if mode is Derivation.FWD:
            return b.inline(self.modes.forward(body, wrt), [*point, *seeds])[1:]
        sweeps = self.modes.reverse(body, wrt, [residual.result])
        return run_forward(b, sweeps, point)[1](seeds)

    def _inverse(self, mode: Derivation, residual: Function) -> Function:
        """(b, y, x...) -> J⁻¹ b, or in reverse J⁻ᵀ b"""
        t, types = residual.result, residual.arg_leaves
        wrt = (True, *[False] * (len(types) - 1))

        def apply_jacobian(b: Simplifier, args: Sequence[Atom]) -> Atoms:
            return self._slope(b, mode, residual, wrt, args[1:], args[:1])

        product = self._function(residual, "jacobian", [t, *types], [t], apply_jacobian)

        def excess(b: Simplifier, args: Sequence[Atom]) -> Atoms:
            v, right, *point = args
            return (_call(b, "sub", *b.call(product, [v, *point]), right),)

        def solve(b: Simplifier, args: Sequence[Atom]) -> Atoms:
            """The prelude's solver, with the product in place of its `$operator`."""
            right, *point = args
            code, placeholder = self.optimiser.optimised(product), b.primitive("$operator", [right])
            v, *others = code.params
            operator = Body((v,), renamed(code.block, dict(zip(others, point, strict=True))))
            solver = self.optimiser.prepared(b.primitive("$inverse_operator", [right]))
            b.expand = lambda f: operator if f is placeholder else f
            return b.inline(solver, [right])

        inverse = self._function(residual, "inverse", [t, *types], [t], solve)
        inverse.residual = self._function(residual, "excess", [t, t, *types], [t], excess)
        return inverse

    def _function(
        self, of: Function, role: str, params: Sequence[Type], results: Sequence[Type], code: _Code
    ) -> Function:
        def define() -> Body:
            variables = [Var("x", t) for t in params]
            b = self.modes.rules.builder(variables)
            b.span = of.span
            return b.body(variables, code(b, variables))

        function = helper(f"{of.name.base.name}${role}", params, results)
        function.define, function.span = define, of.span
        self.optimiser.facts.declare_silent(function)
        return function


def _call(b: Simplifier, name: str, *args: Atom) -> Atom:
    return b.apply(b.primitive(name, args), args)[0]
