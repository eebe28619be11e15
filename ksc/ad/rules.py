"""What both modes need from hand-written rules: finding them, and inlining them."""

from __future__ import annotations

from collections.abc import Sequence

from ksc.lang.errors import CompileError, Span
from ksc.lang.ir import Atom, Body, Function, Origin, Var
from ksc.lang.names import Derivation
from ksc.lang.types import conforms, has_derivative, tangent
from ksc.opt.builder import Atoms
from ksc.opt.optimiser import Optimiser
from ksc.opt.passes.inline import callees
from ksc.opt.simplify import Simplifier, simplify


class Rules:
    def __init__(self, optimiser: Optimiser) -> None:
        self.optimiser = optimiser
        self.facts = optimiser.facts
        self._bodies: dict[Function, Body] = {}
        self._differentiable: dict[Function, tuple[bool, ...]] = {}

    def builder(self, params: Sequence[Var]) -> Simplifier:
        return Simplifier(self.facts, params, self._expand)

    def _expand(self, function: Function) -> Body | Function:
        """The prelude's plain helpers are inlined at once, so that zeros fold through them."""
        is_plain = function.origin is Origin.PRELUDE and function.define is not None
        if is_plain and not self.facts.has_rules(function):
            body = self.optimiser.prepared(function)
            if function not in callees(body.block):
                return body
        return function

    def apply(self, b: Simplifier, rule: Function, args: Sequence[Atom]) -> Atoms:
        """Inline a rule. One that is an edef, or that has rules of its own, stays a call."""
        if rule.define is None or (rule.origin is Origin.USER and self.facts.has_rules(rule)):
            return b.call(self.silent(rule), args)
        return b.inline(self._body(rule), args)

    def silent(self, rule: Function) -> Function:
        twin = self.optimiser.without_output(rule)
        return twin if isinstance(twin, Function) else rule

    def _body(self, rule: Function) -> Body:
        if rule not in self._bodies:
            body = self.optimiser.prepared(rule)
            prints = self.facts.traits(rule).prints
            self._bodies[rule] = self.optimiser.silenced(body) if prints else body
        return self._bodies[rule]

    def differentiable(self, function: Function) -> tuple[bool, ...]:
        """For each argument leaf, whether the result has a derivative in it.

        The operand that gives `$zero` its shape has none: the forward rule ignores its tangent.
        """
        if function not in self._differentiable:
            found = [has_derivative(leaf) for leaf in function.arg_leaves]
            if function.is_primitive and any(found):
                rule = self.facts.rule(Derivation.FWD, function)
                if rule and rule.define:
                    body = simplify(self._body(rule), self.facts)
                    tangents = body.params[len(found) :]
                    found = [
                        a and d in body.block.free for a, d in zip(found, tangents, strict=True)
                    ]
            self._differentiable[function] = tuple(found)
        return self._differentiable[function]


class MissingRule(CompileError):
    """An edef has no rule for one mode. The other mode may yet work."""


def missing_rule(derivation: Derivation, function: Function, span: Span | None) -> CompileError:
    wanted = function.name.derived(derivation)
    return MissingRule(
        f"cannot differentiate this call of {function.name.base.name}: it is an edef, and has no "
        f"rule {wanted}; define one, or apply stop_gradient to its arguments",
        span or function.span,
    )


def materialised(b: Simplifier, derivative: Atom | None, primal: Atom) -> Atom:
    """A real value for a (co)tangent that may be the symbolic zero, as regular as its primal."""
    if derivative is None:
        return b.zero_tangent(primal)
    if conforms(derivative.type, tangent(primal.type)):
        return derivative
    return b.prim("$plus", b.zero_tangent(primal), derivative)


def symbolic(b: Simplifier, derivative: Atom) -> Atom | None:
    return None if b.is_zero(derivative) else derivative
