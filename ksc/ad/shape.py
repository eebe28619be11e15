"""Hand-written `shape` rules, which give the shape of an edef's result without calling it."""

from __future__ import annotations

from collections.abc import Sequence

from ksc.lang.ir import Atom, Body, Function, Origin
from ksc.lang.names import Derivation
from ksc.opt.builder import Atoms
from ksc.opt.facts import Facts
from ksc.opt.simplify import Simplifier


def with_shape_rules(body: Body, facts: Facts) -> Body:
    """e x  =  $shaped ([shape e] x) (e x),  whose sizes the simplifier takes from the rule."""
    b = _Shaping(facts, body.params)
    return b.body(body.params, b.inline(body, body.params))


class _Shaping(Simplifier):
    def apply(self, function: Function, args: Sequence[Atom], hints: Sequence[str] = ()) -> Atoms:
        results = super().apply(function, args, hints)
        is_edef = function.origin is Origin.USER and function.define is None
        rule = self.facts.rule(Derivation.SHAPE, function) if is_edef else None
        if rule is None:
            return results
        shaped = self.facts.symbols.builtin("$shaped", (rule.result, function.result))
        return self.call(shaped, [*self.call(rule, args), *results])
