"""What both modes need from hand-written rules: finding them, and inlining them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TypeAlias

from ksc.lang.errors import CompileError, Span
from ksc.lang.ir import TRUE, Atom, Body, Call, Function, Origin, Var
from ksc.lang.names import Derivation
from ksc.lang.prims import Prim
from ksc.lang.types import conforms, has_derivative, tangent
from ksc.opt.builder import Atoms
from ksc.opt.optimiser import Optimiser
from ksc.opt.passes.inline import callees, calls_reached
from ksc.opt.simplify import Simplifier, simplify

Mask: TypeAlias = tuple[bool, ...]

# The classes of rule that serve each mode, in order of preference.
CLASSES = {
    Derivation.FWD: (Derivation.FWD,),
    Derivation.REV: (Derivation.SUFREVPASS, Derivation.REV, Derivation.SUFREV),
}
# Every operand of these counts, and they are so common that reading their rules slows compiling.
_COMMON = {Prim.DUP, Prim.ELIM, Prim.AT, Prim.PLUS, Prim.ADD, Prim.SUB, Prim.MUL, Prim.DIV}
_STRONG_FLAGS = (4, 7)  # the operands of `$contract` that say whose zeros win


class Rules:
    def __init__(self, optimiser: Optimiser) -> None:
        self.optimiser = optimiser
        self.facts = optimiser.facts
        self.differentiable = cache(self._differentiable)
        self._body = cache(self._make_body)
        self.has_singularity = cache(self._find_singularity)

    def written(self, mode: Derivation, function: Function) -> Function | None:
        """The hand-written rule for a mode. Of a pair of passes, this is the second."""
        return next(filter(None, (self.facts.rule(kind, function) for kind in CLASSES[mode])), None)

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

    def apply(
        self, b: Simplifier, rule: Function, args: Sequence[Atom], *, unbounded: bool = False
    ) -> Atoms:
        """Inline a rule. One that is an edef, or that has rules of its own, stays a call."""
        if rule.define is None or (rule.origin is Origin.USER and self.facts.has_rules(rule)):
            return b.call(self.silent(rule), args)
        return b.inline(self._body(rule, unbounded), args)

    def silent(self, rule: Function) -> Function:
        twin = self.optimiser.without_output(rule)
        return twin if isinstance(twin, Function) else rule

    def _make_body(self, rule: Function, unbounded: bool) -> Body:
        body = self.optimiser.prepared(rule)
        if self.facts.traits(rule).prints:
            body = self.optimiser.silenced(body)
        if not unbounded:
            return body
        b = _ZeroSlopesWin(self.facts, body.params, self._expand)
        return b.body(body.params, b.inline(body, body.params))

    def _differentiable(self, function: Function) -> Mask:
        """For each argument leaf, whether the result has a derivative in it.

        The operand that gives `$zero` its shape has none: the forward rule ignores its tangent.
        """
        found = tuple(map(has_derivative, function.arg_leaves))
        if function.is_primitive and any(found) and function.prim not in _COMMON:
            rule = self.facts.rule(Derivation.FWD, function)
            if rule and rule.define:
                body = simplify(self._body(rule, False), self.facts)
                tangents = body.params[len(found) :]
                return tuple(
                    a and d in body.block.free for a, d in zip(found, tangents, strict=True)
                )
        return found

    def is_singular(self, call: Call, mode: Derivation) -> bool:
        """Whether a slope can be infinite where the value is finite. See Note [Zero wins]."""
        match call:
            # `$scale 0 inf` is 0, with an infinite slope. Forwards, the zero's tangent is 0 too.
            case Call(Prim.SCALE | Prim.BOTH | Prim.OVER):
                return mode is Derivation.REV
            case Call(Prim.CONTRACT, args):
                return mode is Derivation.REV and any(args[k] == TRUE for k in _STRONG_FLAGS)
        return self.has_singularity(call.function, mode)

    def is_root(self, function: Function) -> bool:
        """Whether a function is singular only where its value is 0."""
        return self.facts.symbols.associate("$singular", function) == "root"

    def _find_singularity(self, function: Function, mode: Derivation) -> bool:
        if not self.facts.has_rules(function):
            calls = self.opaque_calls(self.optimiser.prepared(function)) if function.define else ()
            return any(self.is_singular(call, mode) for call in calls)
        if function.origin is Origin.PRELUDE:
            return bool(self.facts.symbols.associate("$singular", function))
        return True  # nothing is known of the slopes in a program's own rule

    def opaque_calls(self, body: Body) -> Iterator[Call]:
        """The calls that differentiation meets and does not look into, in a body or its callees."""
        return calls_reached(
            body, lambda f: None if self.facts.has_rules(f) else self.optimiser.prepared(f)
        )


class _ZeroSlopesWin(Simplifier):
    """$scale d x  =>  $both d x,  and likewise for the terms of a matrix product"""

    def apply(self, function: Function, args: Sequence[Atom], hints: Sequence[str] = ()) -> Atoms:
        if function.prim is Prim.SCALE:
            function = self.primitive("$both", args)
        elif function.prim is Prim.CONTRACT:
            args = [TRUE if k in _STRONG_FLAGS else arg for k, arg in enumerate(args)]
        return super().apply(function, args, hints)


class MissingRule(CompileError):
    """An edef has no rule for one mode. The other mode may yet work."""


def missing_rule(
    mode: Derivation, function: Function, span: Span | None, obstacle: str | None
) -> CompileError:
    return MissingRule(
        f"cannot differentiate this call of {function.name.base.name}: it is an edef, and has no "
        f"rule {function.name.derived(mode)}; define one, or apply stop_gradient to its arguments"
        + (f"\n{obstacle}" if obstacle else ""),
        span or function.span,
    )


def derivative_of(var: Var) -> Var:
    """A new variable for a tangent or a cotangent."""
    return Var(f"d{var.name}", tangent(var.type))


def materialised(b: Simplifier, derivative: Atom | None, primal: Atom) -> Atom:
    """A real value for a (co)tangent that may be the symbolic zero, as regular as its primal."""
    if derivative is None:
        return b.zero_tangent(primal)
    if conforms(derivative.type, tangent(primal.type)):
        return derivative
    return b.prim("$plus", b.zero_tangent(primal), derivative)


def symbolic(b: Simplifier, derivative: Atom) -> Atom | None:
    return None if b.is_zero(derivative) else derivative


def with_units(b: Simplifier, derivatives: Sequence[Atom], primals: Sequence[Atom]) -> Atoms:
    """A whole tangent, from the leaves of it that have a derivative."""
    given = iter(derivatives)
    return tuple(
        materialised(b, next(given) if has_derivative(primal.type) else None, primal)
        for primal in primals
    )


def without_units(derivatives: Sequence[Atom]) -> list[Atom]:
    return [atom for atom in derivatives if has_derivative(atom.type)]
