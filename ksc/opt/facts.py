"""What passes need to know about functions: their cost, their effects and their rules."""

from __future__ import annotations

from dataclasses import dataclass

from ksc.lang.errors import Span
from ksc.lang.ir import Binding, Block, Call, Const, Function, Loop, Origin, blocks, walk
from ksc.lang.names import Derivation, DerivedFun
from ksc.lang.prims import Prim
from ksc.lang.symbols import Symbols
from ksc.lang.types import FLOAT

COSTLY = 20  # what a transcendental function costs; cheaper work may be done twice
_UNKNOWN_COST = 100
_ASSUMED_TRIPS = 32
_RULE_CLASSES = (Derivation.FWD, Derivation.REV, Derivation.SUFREV, Derivation.SUFFWDPASS)


@dataclass(frozen=True, slots=True)
class Traits:
    cost: int
    partial: bool  # it can fail, so it must not run where the program would not have run it
    checks: bool  # it is an assertion, which is kept although nothing reads its result
    prints: bool


class Facts:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self._traits: dict[Function, Traits] = {}
        self._silent: set[Function] = set()
        self._writes: dict[Function, bool] = {}
        self._rules_from: dict[Function, Function] = {}
        self.remarks: dict[tuple[Span, str], None] = {}

    def remark(self, span: Span | None, decision: str) -> None:
        """Record what was done with the code at a place, for `ksc explain`."""
        if span:
            self.remarks[span, decision] = None

    def traits(self, function: Function) -> Traits:
        if (known := self._traits.get(function)) is None:
            known = self._traits[function] = self._find_traits(function)
        return known

    def _find_traits(self, function: Function) -> Traits:
        if function.define:
            return Traits(_UNKNOWN_COST, True, False, self._reaches_output(function))
        cost, partial, effect = (
            self.symbols.associate(kind, function) for kind in ("cost", "partial", "effect")
        )
        if not isinstance(cost, int):
            cost = 1 if function.is_primitive else _UNKNOWN_COST
        may_fail = bool(partial or effect) or not function.is_primitive
        return Traits(cost, may_fail, effect == "check", effect == "output")

    def _reaches_output(self, root: Function) -> bool:
        seen, pending = {root}, [root]
        while pending:
            function = pending.pop()
            if function.origin is Origin.DERIVED or function in self._silent:
                continue
            if function.body is None:
                if self.traits(function).prints:
                    return True
                continue
            for binding in walk(function.body.block):
                if isinstance(binding.op, Call) and binding.op.function not in seen:
                    seen.add(binding.op.function)
                    pending.append(binding.op.function)
        self._silent |= seen
        return False

    def writes(self, root: Function) -> bool:
        """Whether a function's source updates an array. A derivative's is that of its function."""
        if root not in self._writes:
            seen, pending, found = {root}, [root], False
            while pending and not found:
                function = pending.pop()
                if function.origin is Origin.DERIVED:
                    others = [self.symbols.lookup(DerivedFun((), function.name.base))]
                elif function.made_from:
                    others = [function.made_from]
                else:
                    body = function.body if self._writes.get(function, True) else None
                    found = body is not None and body.block.has_writes
                    ops = [binding.op for binding in walk(body.block)] if body else []
                    others = [op.function for op in ops if isinstance(op, Call)]
                pending += [each for each in dict.fromkeys(others) if each not in seen]
                seen.update(others)
            self._writes |= {root: True} if found else dict.fromkeys(seen, False)
        return self._writes[root]

    def declare_silent(self, function: Function, rules_from: Function | None = None) -> None:
        """Say that a generated function prints nothing, so that its body need not exist yet."""
        self._silent.add(function)
        if rules_from:
            self._rules_from[function] = rules_from

    def is_total(self, call: Call) -> bool:
        if not self.traits(call.function).partial:
            return True
        match call:
            case Call(Prim.DIV | Prim.MOD, (_, Const(divisor))) if divisor != 0:
                return True
            case Call(Prim.PLUS, (left, _)) if left.type is FLOAT:
                return True
            case Call(Prim.ZEROS):  # its operands are extents: see `shapes.zeros_of_extents`
                return True
        return False

    def prints(self, binding: Binding) -> bool:
        return any(self.traits(call.function).prints for call in _calls(binding))

    def checks(self, binding: Binding) -> bool:
        return any(self.traits(call.function).checks for call in _calls(binding))

    def cost(self, binding: Binding) -> int:
        """Rough cycles for one execution."""
        match binding.op:
            case Call() as call:
                return self.traits(call.function).cost
            case Loop(count, _, _, body):
                trips = count.value if isinstance(count, Const) else _ASSUMED_TRIPS
                assert isinstance(trips, int)
                return max(trips, 1) * (1 + self.block_cost(body))
        return 1 + sum([self.block_cost(block) for block in blocks(binding.op)])

    def block_cost(self, block: Block) -> int:
        return sum([self.cost(binding) for binding in block.bindings])

    def rule(self, derivation: Derivation, function: Function) -> Function | None:
        """The hand-written rule, if there is one."""
        found = self.symbols.associate(derivation.value, self._rules_from.get(function, function))
        return found if isinstance(found, Function) else None

    def has_rules(self, function: Function) -> bool:
        is_root = function.residual is not None
        return is_root or any(self.rule(derivation, function) for derivation in _RULE_CLASSES)


def _calls(binding: Binding) -> list[Call]:
    return [inner.op for inner in walk(Block((binding,), ())) if isinstance(inner.op, Call)]
