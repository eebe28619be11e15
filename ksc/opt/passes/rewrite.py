"""Apply the program's `rule` declarations.

Rules see a body as it was written, before anything is inlined. The first rule that matches a
call wins, and its result may be rewritten in turn, but only so often: rules may loop.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ksc.lang.ir import (
    TRUE,
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Function,
    If,
    Loop,
    Op,
    Var,
    blocks,
    loop_params,
    operands,
    walk,
)
from ksc.lang.prims import Prim
from ksc.lang.symbols import Rewrite
from ksc.opt.builder import Atoms
from ksc.opt.dead import prune
from ksc.opt.facts import Facts
from ksc.opt.simplify import Env, Simplifier, simplify

_REWRITES_PER_CALL = 16


def apply_rewrites(body: Body, facts: Facts) -> Body:
    if not facts.symbols.rewrites:
        return body
    b = _Rewriter(facts, body.params)
    return b.body(body.params, b.copy(body.block, {}))


class _Pattern:
    """The left side of a rule, simplified so that it is spelt as the code it should match."""

    def __init__(self, rewrite: Rewrite, facts: Facts) -> None:
        lhs = simplify(rewrite.lhs, facts)
        self.params, self.results, self.rhs = lhs.params, lhs.block.results, rewrite.rhs
        self.definition = {out: binding for binding in walk(lhs.block) for out in binding.outs}
        roots = {self.definition.get(atom) for atom in self.results if isinstance(atom, Var)}
        root = roots.pop() if len(roots) == 1 else None
        self.root = root if root and root.outs == self.results else None
        outer = lhs.block.bindings
        self.conditions = [
            prune(Block(outer, (condition,)), facts, keep_effects=False)
            for condition in map(_asserted, outer)
            if condition
        ]
        self.inner_assertions = [x.op for x in walk(lhs.block) if _asserted(x) and x not in outer]


class _Rewriter(Simplifier):
    def __init__(self, facts: Facts, params: Sequence[Var]) -> None:
        super().__init__(facts, params)
        self._patterns = [_Pattern(rewrite, facts) for rewrite in facts.symbols.rewrites]
        self._allowance = _REWRITES_PER_CALL
        self._is_rewriting = False

    def apply(self, function: Function, args: Sequence[Atom], hints: Sequence[str] = ()) -> Atoms:
        return self._rewritten(Call(function, tuple(args))) or super().apply(function, args, hints)

    def copy_loop(self, old: Loop, env: Env, hints: list[str]) -> Atoms:
        outs = super().copy_loop(old, env, hints)
        # The builder may have merged or removed slots, so that `outs` are not one loop's outputs.
        made = self.definition.get(outs[0]) if outs and isinstance(outs[0], Var) else None
        if made and isinstance(made.op, Loop) and (results := self._rewritten(made.op)):
            return self.mapped(outs, dict(zip(made.outs, results, strict=True)))
        return outs

    def _rewritten(self, op: Op) -> Atoms | None:
        is_outermost = not self._is_rewriting
        if is_outermost:
            self._allowance = _REWRITES_PER_CALL
        for pattern in self._patterns:
            found: Env = {}
            if not (
                self._allowance
                and pattern.root
                and self._matches(pattern, pattern.root.op, op, found)
            ):
                continue
            if self._are_found(_used(pattern), found) and self._assertions_hold(pattern, op, found):
                self._allowance -= 1
                self._is_rewriting = True
                args = [
                    found.get(param) or self.placeholder(param.type) for param in pattern.params
                ]
                results = self.inline(pattern.rhs, args)
                self._is_rewriting = not is_outermost
                return results
        return None

    def _are_found(self, params: Iterable[Var], found: Env) -> bool:
        return all(param in found and self.in_scope(found[param]) for param in params)

    def _assertions_hold(self, pattern: _Pattern, op: Op, found: Env) -> bool:
        """A rule says nothing of the cases in which its left side fails an assertion."""
        matched = [op, *(self.op_of(found[var]) for var in pattern.definition if var in found)]
        inside = [block for each in matched if each for block in blocks(each)]
        made = [each.op for block in inside for each in block.bindings if _asserted(each)]
        return all(self._is_known(code, found) for code in pattern.conditions) and all(
            any(self._matches(pattern, wanted, actual, dict(found)) for actual in made)
            for wanted in pattern.inner_assertions
        )

    def _is_known(self, condition: Block, found: Env) -> bool:
        """Whether a condition is plainly true here, or has been tested or asserted."""
        if not self._are_found(condition.free, found):
            return False
        allowance, is_rewriting = self._allowance, self._is_rewriting
        self._allowance, self._is_rewriting = 0, True
        (holds,) = self.copy(condition, dict(found))
        self._allowance, self._is_rewriting = allowance, is_rewriting
        asserted = (_asserted(each) for scope in self.scopes for each in scope.bindings)
        return self.conditions.get(holds, holds) == TRUE or holds in asserted

    def _matches(self, pattern: _Pattern, wanted: Op, actual: Op, found: Env) -> bool:
        match wanted, actual:
            case Call(), Call() if wanted.function is actual.function:
                pass
            case If(), If():
                pass
            case Loop(), Loop() if list(map(type, wanted.slots)) == list(map(type, actual.slots)):
                found.update(zip(loop_params(wanted), loop_params(actual), strict=True))
            case _:
                return False
        left, right = _parts(wanted), _parts(actual)
        return len(left) == len(right) and all(
            self._matches_atom(pattern, a, b, found) for a, b in zip(left, right, strict=True)
        )

    def _matches_atom(self, pattern: _Pattern, wanted: Atom, actual: Atom, found: Env) -> bool:
        if not isinstance(wanted, Var):
            return wanted == actual
        if wanted in found or wanted not in pattern.definition:
            return found.setdefault(wanted, actual) == actual and wanted.type == actual.type
        binding, op = pattern.definition[wanted], self.op_of(actual)
        if op is None or not isinstance(actual, Var):
            return False
        found[wanted] = actual
        same_output = binding.outs.index(wanted) == self.position_of(actual)
        return same_output and self._matches(pattern, binding.op, op, found)


def _asserted(binding: Binding) -> Atom | None:
    op = binding.op
    return op.args[0] if isinstance(op, Call) and op.prim is Prim.REQUIRE else None


def _parts(op: Op) -> list[Atom]:
    return [*operands(op), *(result for block in blocks(op) for result in block.results)]


def _used(pattern: _Pattern) -> list[Var]:
    """The rule's parameters that its right side reads."""
    pairs = zip(pattern.params, pattern.rhs.params, strict=True)
    return [param for param, twin in pairs if twin in pattern.rhs.block.free]
