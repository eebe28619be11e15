"""What there is to check about a function, as far as the program's text tells."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ksc.ad.rules import CLASSES, MissingRule
from ksc.front.table import SymbolTable
from ksc.lang.ir import Call, Const, Function, Origin, operands, walk
from ksc.lang.names import Derivation, DerivedFun
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, FLOAT, scalar_of

COMPARISONS = frozenset({Prim.EQ, Prim.NE, Prim.LT, Prim.LTE, Prim.GT, Prim.GTE})
_RULE_CLASSES = {derivation.value for derivation in Derivation}


@dataclass(frozen=True, slots=True)
class Mode:
    """One way to get a derivative. A reverse pass has the forward pass that it `follows`."""

    derivation: Derivation
    function: Function
    follows: Function | None = None
    by_hand: bool = False  # whether it meets a rule that was written for it, and not transposed

    @property
    def name(self) -> str:
        return self.derivation.value

    @property
    def is_forward(self) -> bool:
        return self.derivation is Derivation.FWD

    @property
    def functions(self) -> list[Function]:
        return [self.follows, self.function] if self.follows else [self.function]


def has_floats(function: Function) -> bool:
    """Whether it has a derivative to speak of."""
    sides = function.arg_leaves, function.result_leaves
    return all(FLOAT in map(scalar_of, side) for side in sides)


def has_bog(function: Function) -> bool:
    return BOG in map(scalar_of, (*function.arg_leaves, *function.result_leaves))


def written(table: SymbolTable, derivation: Derivation, function: Function) -> Function | None:
    found = table.associate(derivation.value, function)
    return found if isinstance(found, Function) else None


def has_rules(table: SymbolTable, function: Function) -> bool:
    return any(written(table, derivation, function) for derivation in Derivation)


def modes_of(table: SymbolTable, function: Function) -> list[Mode]:
    """Both modes, and any other that is written by hand. An edef may lack one of the two."""
    if not has_floats(function):
        return []
    own = [function, *(f for f in reached([function]) if f.origin is not Origin.PRELUDE)]
    modes = []
    for each, kinds in CLASSES.items():
        by_hand = any(written(table, kind, f) for kind in kinds for f in own)
        modes.append(Mode(each, table.derived(each, function), by_hand=by_hand))
    if alias := written(table, Derivation.SUFREV, function):
        modes.append(Mode(Derivation.SUFREV, alias))
    if first := written(table, Derivation.SUFFWDPASS, function):
        modes.append(
            Mode(Derivation.SUFREVPASS, table.derived(Derivation.SUFREVPASS, function), first)
        )
    possible, missing = [], []
    for mode in modes:
        try:
            reached(mode.functions)
            possible.append(mode)
        except MissingRule as error:
            missing.append(error)
    if not possible:
        raise missing[-1]
    return possible


def equals_of(table: SymbolTable, function: Function) -> dict[str, Function]:
    """By class, the functions that the program says give the same value."""
    return {
        kind: other
        for kind, subject, other in table.associations
        if subject is function and isinstance(other, Function)
        if kind not in _RULE_CLASSES or kind == Derivation.CL.value
    }


def reached(roots: Iterable[Function]) -> list[Function]:
    """The roots and all that they call, callees first. It derives whatever is not yet derived."""
    found: dict[Function, bool] = {}
    order: list[Function] = []

    def visit(function: Function) -> None:
        if function not in found:
            found[function] = True
            for binding in walk(function.body.block) if function.body else ():
                if isinstance(binding.op, Call):
                    visit(binding.op.function)
            order.append(function)

    for root in roots:
        visit(root)
    return order


def outermost(table: SymbolTable, functions: Sequence[Function]) -> list[Function]:
    """Those with a derivative whose code is not part of that of another of them."""

    def within(root: Function) -> set[Function]:
        found, pending = {root}, [root]
        while pending:
            body = pending.pop().body
            calls = [each.op for each in walk(body.block)] if body else []
            for callee in (call.function for call in calls if isinstance(call, Call)):
                if callee.origin is Origin.DERIVED:  # its own body need not be made for this
                    callee = table.lookup(DerivedFun((), callee.name.base))
                if callee not in found:
                    found.add(callee)
                    pending.append(callee)
        return found

    code = {function: within(function) for function in functions if has_floats(function)}
    return [f for f in code if all(other in code[f] for other in code if f in code[other])]


def is_interpretable(table: SymbolTable, roots: Iterable[Function]) -> bool:
    return all(f.body or table.associate("python", f) for f in reached(roots))


def literals(table: SymbolTable, function: Function) -> list[Any]:
    """Those in the user's code for a function, and in its rules; twice if they are compared."""
    own = reached([function])
    rules = [rule for f in own for d in Derivation if (rule := written(table, d, f))]
    found: list[Any] = []
    for each in reached([function, *rules, *equals_of(table, function).values()]):
        if each.origin in (Origin.USER, Origin.HELPER) and each.body:
            for binding in walk(each.body.block):
                prim = binding.op.prim if isinstance(binding.op, Call) else None
                weight = 4 if prim in COMPARISONS | {Prim.MAX, Prim.MIN} else 1
                atoms = [] if prim is Prim.REQUIRE else operands(binding.op)
                found += [atom.value for atom in atoms if isinstance(atom, Const)] * weight
    return found
