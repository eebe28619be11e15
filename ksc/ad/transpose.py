"""The rule for one mode, from a hand-written rule for the other.

A rule is a linear map of its seed, and the other mode's rule is that map's transpose. Reverse mode
gives the transpose of a linear map, at whatever point it is taken:

    [rev f] x dy  =  [rev (λdx. [fwd f] x dx)] 0 dy
    [fwd f] x dx  =  [rev (λdy. [rev f] x dy)] 0 dx
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ksc.ad.forward_passes import ForwardPasses
from ksc.ad.linearity import linear_form
from ksc.ad.reverse import Sweeps, run_forward
from ksc.ad.rules import CLASSES, Mask, Rules, with_units, without_units
from ksc.lang.errors import CompileError
from ksc.lang.ir import Body, Function, Origin, Var, helper
from ksc.lang.names import Derivation
from ksc.lang.types import Type, has_derivative, tangent
from ksc.opt.builder import Atoms
from ksc.opt.passes.inline import calls_reached

Reverser: TypeAlias = Callable[[Body, Mask, Sequence[Type]], Sweeps]

_OTHER = {Derivation.FWD: Derivation.REV, Derivation.REV: Derivation.FWD}


@dataclass(frozen=True, slots=True)
class Obstacle:
    """Why a rule has no transpose."""

    rule: Function
    cause: str

    def __str__(self) -> str:
        return f"`{self.rule.name}` cannot be transposed: {self.cause}"


class Transposer:
    def __init__(self, rules: Rules, forward_passes: ForwardPasses, reverse: Reverser) -> None:
        self.rules, self.forward_passes, self.reverse = rules, forward_passes, reverse
        self._found: dict[tuple[Derivation, Function], Function | Obstacle | None] = {}

    def rule(self, mode: Derivation, function: Function) -> Function | Obstacle | None:
        """The rule for a mode, written or transposed. None says that the body is what is meant."""
        key = mode, function
        if key not in self._found:
            written, other = (self.rules.written(each, function) for each in (mode, _OTHER[mode]))
            if written or not other or self._rests_on(mode, function, other):
                self._found[key] = written
            else:
                self._found[key] = Obstacle(other, "it needs its own transpose")  # meanwhile
                self._found[key] = self._transposed(mode, function, other)
        return self._found[key]

    def _rests_on(self, mode: Derivation, function: Function, rule: Function) -> bool:
        """Whether a rule is written in terms of what this mode generates for the same function."""
        generated = {(function.made_from or function).name.derived(kind) for kind in CLASSES[mode]}
        if rule.origin is Origin.DERIVED or rule.body is None:
            return rule.name in generated
        calls = calls_reached(rule.body, lambda f: None if f.origin is Origin.DERIVED else f.body)
        return any(call.function.name in generated for call in calls)

    def _transposed(
        self, mode: Derivation, function: Function, rule: Function
    ) -> Function | Obstacle:
        optimiser, count = self.rules.optimiser, len(function.arg_leaves)
        inputs, outputs = function.arg_leaves, function.result_leaves
        if mode is Derivation.REV:
            inputs, outputs = outputs, inputs
        seeds, results = [*map(tangent, inputs)], [*map(tangent, outputs)]
        linear = (False,) * count + tuple(map(has_derivative, results))
        try:
            code = optimiser.optimise(self._code(function, rule, results))
            body = linear_form(code, linear, optimiser, self._has_reverse_rule)
            if body is None:
                is_opaque = rule.define is None
                return Obstacle(
                    rule, "it is an edef" if is_opaque else "it is not evidently linear"
                )
            sweeps = self.reverse(body, linear, seeds)
        except CompileError as error:
            return Obstacle(rule, str(error))

        params = [Var("x", t) for t in (*function.arg_leaves, *seeds)]
        b, x = self.rules.builder(params), params[:count]
        like = x if mode is Derivation.REV else b.call(function, x)
        _, pull_back = run_forward(b, sweeps, [*x, *map(b.zero_tangent, like)])
        whole = b.body(params, with_units(b, pull_back(without_units(params[count:])), like))

        hint = f"{function.name.base.name}${mode.value}"
        transposed = helper(hint, [param.type for param in params], results)
        transposed.define, transposed.span = lambda: whole, rule.span
        self.rules.facts.declare_silent(transposed)
        return transposed

    def _has_reverse_rule(self, function: Function) -> bool:
        return isinstance(self.rule(Derivation.REV, function), Function)

    def _code(self, function: Function, rule: Function, seeds: Sequence[Type]) -> Body:
        """(x, seed) -> derivative. A pair of passes runs one after the other."""
        x = [Var("x", t) for t in function.arg_leaves]
        given = [Var("seed", t) for t in seeds]
        b = self.rules.builder([*x, *given])
        args: Atoms = (*x, *given)
        if rule is self.rules.facts.rule(Derivation.SUFREVPASS, function):
            args = (*given, *b.call(self.forward_passes.of(function), x)[len(given) :])
        return b.body([*x, *given], self.rules.apply(b, rule, args))
