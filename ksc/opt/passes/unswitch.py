"""Unswitching: give a loop a version for a size that one of its branches treats specially.

    loop (λi. ... if n = 3 then a else b ...)
      =>   if n = 3 then loop (λi. ... a ...)[n := 3] else loop (λi. ... b ...)

The first version's short loops then unroll, its arrays become scalars, and it can have the lanes.
That is worth twice the code only where the other arm is very much slower.
"""

from __future__ import annotations

from ksc.lang.ir import Atom, Body, Call, Const, If, Loop, Var, captures, walk
from ksc.lang.types import INTEGER
from ksc.opt.builder import Atoms
from ksc.opt.definitions import Definitions
from ksc.opt.facts import Facts
from ksc.opt.simplify import Env, Simplifier

_SLOW = 1000  # the cost of a library's function
_LARGEST_LOOP = 1500  # bindings


def unswitch(body: Body, facts: Facts) -> Body:
    if not any(isinstance(each.op, If) for each in walk(body.block)):
        return body
    code = Definitions.of(body.block)
    for binding in body.block.bindings:
        if isinstance(loop := binding.op, Loop) and _switches(loop, code, facts):
            b = _Unswitcher(facts, body, code)
            return b.body(body.params, b.copy(body.block, {}))
    return body


def _switches(loop: Loop, code: Definitions, facts: Facts) -> list[Var]:
    """The conditions, the same for all its steps, by which it avoids a slow arm."""
    if loop.body.size > _LARGEST_LOOP or loop.directives:
        return []
    outer = set(captures(loop))
    return [
        op.condition
        for binding in walk(loop.body)
        if isinstance(op := binding.op, If) and isinstance(op.condition, Var)
        if op.condition in outer and _sizes_if(op.condition, code)
        if facts.block_cost(op.then) < _SLOW <= _costliest_call(op, facts)
    ]


def _costliest_call(branch: If, facts: Facts) -> int:
    calls = (each for each in walk(branch.otherwise) if isinstance(each.op, Call))
    return max(map(facts.cost, calls), default=0)


def _sizes_if(condition: Atom, code: Definitions) -> Env:
    """The Integers that are constants if the condition holds."""
    return {
        size: value
        for size, value in code.equations(condition)
        if isinstance(size, Var) and isinstance(value, Const) and value.type is INTEGER
    }


class _Unswitcher(Simplifier):
    def __init__(self, facts: Facts, body: Body, code: Definitions) -> None:
        super().__init__(facts, body.params)
        self._code = code

    def copy_loop(self, old: Loop, env: Env, hints: list[str]) -> Atoms:
        def versions(switches: list[Var]) -> Atoms:
            if not switches:
                return Simplifier.copy_loop(self, old, dict(env), hints)
            first, *rest = switches
            sized = env | _sizes_if(first, self._code)
            return self.branch(
                env.get(first, first),
                lambda: Simplifier.copy_loop(self, old, sized, hints),
                lambda: versions(rest),
                hints,
            )

        if len(self.scopes) > 1:
            return super().copy_loop(old, env, hints)
        return versions([*dict.fromkeys(_switches(old, self._code, self.facts))][:2])
