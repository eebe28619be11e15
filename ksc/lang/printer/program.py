"""Prints functions of the core IR as a `.ks` program that stands alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from ksc.lang import ir
from ksc.lang.errors import CompileError
from ksc.lang.ir import Body, Call, Function, Origin, Param
from ksc.lang.limits import FORMAT_VERSION
from ksc.lang.names import BaseFunId, Derivation, DerivedFun
from ksc.lang.printer.layout import WIDTH, Doc, Form, form, render, width
from ksc.lang.printer.unparser import Names, Unparser, quoted
from ksc.lang.symbols import Associate, Rewrite, Symbols
from ksc.lang.types import UNIT, Type, packed


class Program(Symbols, Protocol):
    @property
    def associations(self) -> Sequence[tuple[str, Function, Associate]]:
        """Those that the program declares, its hand-written rules among them."""

    def is_extended(self, name: str) -> bool:
        """Whether a plugin declares anything about a function of this name."""

    def is_overridden(self, function: Function) -> bool:
        """Whether this is ksc's own function, and a plugin has another of that name and type."""


def print_edef(function: Function) -> str:
    return render(_edef(function.name, function))


def print_body(body: Body) -> str:
    """Any body, for people to read. Its parameters and results are leaves."""
    params, expression = Unparser(_PlainNaming(), body).definition(*_leaf_signature(body))
    return render(Form(["lam", params, expression], indent=2))


def print_program(functions: Sequence[tuple[Function, Body | None]], symbols: Program) -> str:
    """These functions with these bodies, and all that they need, with the bodies that those have.

    That is what they call and derive from, and the program's associations and rules.
    """
    printer = _Printer(symbols, dict(functions))
    declarations = [render(declaration) for declaration in printer.declarations()]
    return "\n\n".join([f"; ksc format {FORMAT_VERSION}", *declarations]) + "\n"


def _edef(name: DerivedFun, function: Function) -> Form:
    return Form(["edef", str(name), str(function.result), str(function.arg_type)], indent=2)


def _leaf_signature(body: Body) -> tuple[list[Param], Type]:
    params = [Param(var.name, var.type) for var in body.params]
    return params, packed([atom.type for atom in body.block.results])


def _untyped(name: DerivedFun) -> str:
    """A call's operands imply the type, except for a reverse pass."""
    if Derivation.SUFREVPASS in name.derivations:
        return str(name)
    return str(DerivedFun(name.derivations, BaseFunId(name.base.name, None)))


class _PlainNaming:
    def call(self, function: Function, operands: Sequence[Doc]) -> Doc:
        return form(_untyped(function.name), *operands)

    def is_free(self, name: str) -> bool:
        return True


class _Printer:
    def __init__(self, symbols: Program, given: dict[Function, Body | None]) -> None:
        self.symbols, self.given = symbols, given
        self.associations: dict[Function, list[tuple[str, Associate]]] = {}
        for kind, subject, value in symbols.associations:
            self.associations.setdefault(subject, []).append((kind, value))

        self.bodies: dict[Function, Body | None] = {}  # of all that is declared, in order
        self.directives: dict[Function, ir.Directive | None] = {}
        self.reached: dict[Function, None] = {}
        self.gather()

        public = [function for function in self.bodies if self.is_public(function)]
        self.names = {function: function.name for function in public}
        self.hidden = {function.name.base for function in public}
        self.hidden_words = {base.name for base in self.hidden}
        helpers = Names("$")
        helpers.taken |= self.hidden_words
        for function in self.bodies:
            if function not in self.names:
                name = function.name
                words = [name.base.name, *(d.value for d in reversed(name.derivations))]
                hint = "$".join(
                    words if name.derivations or "$" in words[0][1:] else [*words, "fn"]
                )
                self.names[function] = DerivedFun((), BaseFunId(helpers.fresh(hint), None))

    def is_public(self, function: Function) -> bool:
        """Whether a function keeps its name. Any other gets one that means nothing more."""
        if function.origin is not Origin.DERIVED:
            return function.origin is Origin.USER
        try:
            if self.symbols.lookup(function.name) is not function:
                return False
            base = self.symbols.lookup(DerivedFun((), function.name.base))
        except CompileError:  # it derives from a helper
            return False
        return base.origin is Origin.USER or function in self.given

    def gather(self) -> None:
        sides = [side for rule in self.symbols.rewrites for side in (rule.lhs, rule.rhs)]
        pending = [*self.given, *(callee for side in sides for callee in _callees(side))]
        for function in pending:
            if function in self.reached:
                continue
            self.reached[function] = None
            associates = [value for _, value in self.associations.get(function, ())]
            pending += [value for value in associates if isinstance(value, Function)]
            is_rule = bool(function.name.derivations) and function.define is not None
            if function.origin is Origin.PRELUDE and (not is_rule or function in self.given):
                continue
            body = self.given.get(function) or function.body
            if body is function.body and (region := _sole_region(function)):
                body, self.directives[function] = region.body, region.directive
            self.bodies[function] = body
            pending += _callees(body) if body else []
            pending += [function.residual] if function.residual else []
            if function.name.derivations and self.is_public(function):
                pending += self.base_of(function)

    def base_of(self, function: Function) -> list[Function]:
        try:
            return [self.symbols.lookup(DerivedFun((), function.name.base))]
        except CompileError:  # Knossos lets a derived name stand alone
            return []

    def declarations(self) -> list[Doc]:
        found: list[Doc] = [self.declaration(f, body) for f, body in self.bodies.items()]
        for subject in self.reached:
            for kind, value in self.associations.get(subject, ()):
                if not isinstance(value, Function):
                    text = quoted(value) if isinstance(value, str) else str(value)
                elif any(
                    d.value == kind and subject.name.derived(d) == value.name for d in Derivation
                ):
                    continue  # a rule's name says as much
                else:
                    text = str(self.names.get(value, value.name))
                found.append(Form(["assoc", kind, str(subject.name), text], 3, 2))
        return found + [self.rule(rule) for rule in self.symbols.rewrites]

    def declaration(self, function: Function, body: Body | None) -> Form:
        name, result = self.names[function], str(function.result)
        if body is None:
            return _edef(name, function)
        unparser = Unparser(self, body)
        params, expression = unparser.definition(
            function.params, function.result, self.directives.get(function, function.directive)
        )
        if function.residual:
            unknown = unparser.names.fresh("root")
            given = [unparser.spelling[param] for param in body.params]
            residual = self.call(function.residual, [unknown, *given])
            expression = form(
                "$implicit", form("lam", f"({unknown} : {result})", residual), expression
            )
        heading = len(f"(def {name} {result} ") + width(params) < WIDTH
        parts = ["def", str(name), result, params, expression]
        return Form(parts, 4 if heading else 2, 2, tall=True)

    def rule(self, rule: Rewrite) -> Form:
        signature = _leaf_signature(rule.lhs)
        params, lhs = Unparser(self, rule.lhs).definition(*signature)
        _, rhs = Unparser(self, rule.rhs).definition(*signature)
        return Form(["rule", quoted(rule.label), params, lhs, rhs], 3, 2)

    def call(self, function: Function, operands: Sequence[Doc]) -> Doc:
        if function in self.names:
            return form(str(self.names[function]), *operands)
        doc = form(_untyped(function.name), *operands)
        if self.symbols.is_overridden(function):
            return form("$prelude", form("$prelude", doc))
        return form("$prelude", doc) if function.name.base in self.hidden else doc

    def is_free(self, name: str) -> bool:
        return name not in self.hidden_words and not self.symbols.is_extended(name)


def _sole_region(function: Function) -> Function | None:
    """A printed region reads back as a function around a region. The two print as one again."""
    if function.directive or not (body := function.body):
        return None
    match body.block.bindings:
        case [ir.Binding(outs, Call() as call)] if call.function.directive:
            passed_on = _informative(call.args) == _informative(body.params)
            if passed_on and _informative(outs) == _informative(body.block.results):
                return call.function
    return None


def _informative(atoms: Sequence[ir.Atom]) -> list[ir.Atom | None]:
    """All values of the unit type are one, whether a variable or `(tuple)` spells them."""
    return [None if atom.type == UNIT else atom for atom in atoms]


def _callees(body: Body) -> list[Function]:
    return [b.op.function for b in ir.walk(body.block) if isinstance(b.op, Call)]
