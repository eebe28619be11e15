"""Hand-written forward passes, at higher order.

`[suffwdpass f]` gives f's value in place of a call of f, so a second derivative would be that of
the pass's own code, and f's rule would be lost. So the pass is called through a wrapper, which is
inlined only in the end. If it is differentiated or stored before that, it first becomes

    y = f x;  bog = the pass's code, with this y for its own
"""

from __future__ import annotations

from ksc.ad.rules import Rules
from ksc.lang.ir import Binding, Block, Body, Call, Function, Origin, Var, helper
from ksc.lang.names import Derivation
from ksc.lang.types import conforms
from ksc.opt.passes.inline import callees
from ksc.opt.simplify import Env, simplify


class ForwardPasses:
    def __init__(self, rules: Rules) -> None:
        self.rules, self.facts = rules, rules.facts
        self._wrappers: dict[Function, Function] = {}
        self._subjects: dict[Function, Function] = {}

    def of(self, function: Function) -> Function:
        """What to call for the forward pass. One with rules of its own needs no wrapper."""
        first = self._written(function)
        if first.origin is Origin.PRELUDE or self.facts.has_rules(first):
            return first
        if function not in self._wrappers:
            hint = f"{function.name.base.name}$suffwdpass"
            wrapper = self._wrappers[function] = helper(hint, first.arg_leaves, first.result_leaves)
            wrapper.define, wrapper.span = lambda: _call_of(first), first.span
            self.facts.declare_silent(wrapper, rules_from=function)  # which keeps it a call
            self._subjects[wrapper] = function
        return self._wrappers[function]

    def _written(self, function: Function) -> Function:
        first = self.facts.rule(Derivation.SUFFWDPASS, function)
        assert first is not None
        return self.rules.silent(first)

    def unwrapped(self, body: Body) -> Body:
        """An optimised body, ready to be differentiated."""
        while self._subjects and not self._subjects.keys().isdisjoint(callees(body.block)):
            body = simplify(body, self.facts, self._expand)
            body = self.rules.optimiser.optimise(body)
        return body

    def _expand(self, wrapper: Function) -> Body | Function:
        if (function := self._subjects.get(wrapper)) is None:
            return wrapper
        first = self._written(function)
        code = self.rules.optimiser.optimised(first) if first.define else _call_of(first)
        b = self.rules.builder(code.params)
        values = b.call(self.rules.silent(function), code.params)
        made = {out for binding in code.block.bindings for out in binding.outs}
        env: Env = {
            own: value
            for own, value in zip(code.block.results, values, strict=False)
            if isinstance(own, Var) and own in made and conforms(value.type, own.type)
        }
        bindings = tuple(
            Binding(tuple(Var(y.name, y.type) if y in env else y for y in x.outs), x.op, x.span)
            for x in code.block.bindings
        )
        bog = b.copy(Block(bindings, code.block.results[len(values) :]), env)
        return b.body(code.params, [*values, *bog])


def _call_of(function: Function) -> Body:
    params = tuple(Var("x", t) for t in function.arg_leaves)
    outs = tuple(Var("y", t) for t in function.result_leaves)
    return Body(params, Block((Binding(outs, Call(function, params), None),), outs))
