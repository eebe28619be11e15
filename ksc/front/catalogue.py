"""Every function of the program and the prelude, all that derive from them, and their associates.

Note [Two scopes]
The program's declarations hide the prelude's, but only from the program: the prelude and generated
code keep their own. The same goes for rules. If the program writes a rule for a function of the
prelude, it gets a *stand-in*: a function of its own that calls the prelude's and has that rule.

Plugins extend the prelude, and can hide an instance of one of its schemas from themselves and from
the program. ksc's own prelude and generated code never see a plugin's function.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

from ksc.front import messages, patterns
from ksc.front.checker.expressions import check_body, is_leafwise, prelude_view
from ksc.front.checker.values import variables
from ksc.front.patterns import Bindings, Pattern
from ksc.front.scope import GENERATORS, ExtendedScope, Instance, Scope
from ksc.front.signatures import check_associate, check_size, derived_signature, is_data
from ksc.front.syntax import Assoc, Declaration, Definition, Name, View
from ksc.lang.errors import CompileError, Span
from ksc.lang.ir import Binding, Block, Body, Call, Function, Origin, Param
from ksc.lang.names import BaseFunId, Derivation, DerivedFun
from ksc.lang.prims import Prim
from ksc.lang.symbols import Associate, Deriver
from ksc.lang.types import BOG, Lam, Tuple, Type, packed

RULE_CLASSES = {derivation.value: derivation for derivation in Derivation}
_PARTNERS = {
    Derivation.SUFFWDPASS: Derivation.SUFREVPASS,
    Derivation.SUFREVPASS: Derivation.SUFFWDPASS,
}


class Catalogue:
    """Makes each function when it is first asked for, and gives the same one ever after."""

    def __init__(
        self,
        declarations: Sequence[Declaration],
        builtin: Scope,
        prelude: ExtendedScope,
        deriver: Callable[[], Deriver],
    ) -> None:
        self.instances: list[Function] = []  # of schemas and generators, in order of first use
        self._prelude, self._program, self._deriver = prelude, Scope(declarations), deriver
        self._builtin = builtin
        self._views = {View.BUILTIN: builtin, View.PRELUDE: prelude, View.PROGRAM: self._program}
        self._rules = _rules_by_base(declarations)
        self._builtins: dict[tuple[str, tuple[Type, ...], View], Function] = {}
        self._callees: dict[Hashable, Function] = {}
        self._found: dict[tuple[Scope, DerivedFun], Function | None] = {}
        self._derived: dict[tuple[Derivation, Function], Function] = {}
        self._associates: dict[tuple[str, Function], Associate | None] = {}
        self._scopes: dict[Function, Scope] = {}
        self._instances: dict[Function, Instance] = {}
        self._expansions: dict[Function, Instance] = {}
        self._unchecked: list[Function] = []

    # Finding functions

    def builtin(self, name: str, operands: tuple[Type, ...], view: View = View.BUILTIN) -> Function:
        key = name, operands, view
        if (function := self._builtins.get(key)) is None:
            full_name = DerivedFun((), BaseFunId(name, packed(operands)))
            function = self._builtins[key] = self._lookup(self._views[view], full_name, None)
        return function

    def lookup(self, name: DerivedFun, span: Span | None = None) -> Function:
        return self._lookup(self._program, name, span)

    def callee(self, name: Name, argument: Type, view: View) -> Function:
        key = name.derivations, name.base, name.type, argument, view
        if (function := self._callees.get(key)) is None:
            function = self._callees[key] = self._find_callee(name, argument, view)
        return function

    def _find_callee(self, name: Name, argument: Type, view: View) -> Function:
        base = patterns.evaluate(messages.agreed_base_type(name, argument), {})
        full_name = DerivedFun(name.derivations, BaseFunId(name.base, base))
        function = self._lookup(self._views[view], full_name, name.span)
        if function.arg_type != argument:
            wanted, given = (
                messages.operand_list(function.arg_type),
                messages.operand_list(argument),
            )
            raise CompileError(f"`{name}` takes {wanted}, not {given}", name.span)
        return function

    def has_function(self, name: str) -> bool:
        """Whether any function has this name, whatever its type or derivations."""
        return self.prelude_has(name) or self._program.has(name)

    def prelude_has(self, name: str) -> bool:
        return name in GENERATORS or self._prelude.has(name)

    def is_nullary(self, name: str) -> bool:
        overloads = self._program.overloads(name) + self._prelude.overloads(name)
        return any(not overload.parameters for overload in overloads)

    def is_extended(self, name: str) -> bool:
        return self._prelude.is_extended(name)

    def is_overridden(self, function: Function) -> bool:
        return self._scopes.get(function) is self._builtin

    def expansion(self, function: Function) -> Instance | None:
        return self._expansions.get(function)

    def _lookup(self, scope: Scope, name: DerivedFun, span: Span | None) -> Function:
        if name.base.arg_type is None:
            raise CompileError(f"`{name}` needs a type: write [{name.base} TYPE]", span)
        if function := self._declared(scope, name):
            return function
        if name.derivations:
            return self.derived(name.derivations[0], self._lookup(scope, name.inner, span), span)
        scopes = dict.fromkeys([scope, self._prelude])
        word = name.base.name
        overloads = [found for s in scopes for found in s.overloads(word)]
        generated = GENERATORS[word].takes if word in GENERATORS else ""
        if overloads or generated:
            cause = messages.no_overload(word, name.base.arg_type, overloads, generated)
            raise CompileError(cause, span)
        known = [*GENERATORS, *(base for s in scopes for base in s.names)]
        raise CompileError(messages.unknown_function(word, known), span)

    def _declared(self, scope: Scope, name: DerivedFun) -> Function | None:
        """The function of this name that somebody wrote, as `scope` sees it."""
        key = scope, name
        if key not in self._found:
            if scope is self._program:
                self._found[key] = self._declared_for_program(name)
            elif scope is self._prelude:
                self._found[key] = self._declared_for_plugins(name)
            else:
                instance = scope.find(name)
                home = scope if self._prelude.is_overridden(name) else self._prelude
                self._found[key] = self._instantiate(home, name, instance) if instance else None
        return self._found[key]

    def _declared_for_plugins(self, name: DerivedFun) -> Function | None:
        if self._prelude.is_extended(name.base.name):
            if not (instance := self._prelude.find(name)):
                return None
            if not instance.definition.schema.is_builtin:
                return self._instantiate(self._prelude, name, instance)
        return self._declared(self._builtin, name)

    def _declared_for_program(self, name: DerivedFun) -> Function | None:
        """See Note [Two scopes]."""
        own = self._program.find(name)
        if own and not self._means_prelude(name, own):
            return self._instantiate(self._program, name, own)
        if not name.derivations:
            theirs = self._declared(self._prelude, name)
            has_rules = self._has_own_rules(name.base)
            return self._stand_in(name, theirs) if theirs and has_rules else theirs
        if own and self._has_own_rules(name.base) and name.derivations[0] not in _PARTNERS:
            return self._stand_in(name, self._lookup(self._prelude, name, own.definition.span))
        return None

    def _means_prelude(self, name: DerivedFun, own: Instance) -> bool:
        """Whether this is an edef that only repeats what the prelude has, or can derive."""
        if own.definition.body is not None:
            return False
        base = DerivedFun((), name.base)
        theirs = self._declared(self._prelude, base)
        instance = self._prelude.find(base)
        if theirs is None or (instance and self._prelude.is_later(instance.definition)):
            return False
        if not name.derivations:
            return theirs.result == _evaluate(own.definition.result, own)
        own_base = self._program.find(base)
        return own_base is None or self._means_prelude(base, own_base)

    def _has_own_rules(self, base: BaseFunId) -> bool:
        assert base.arg_type is not None
        return any(
            rule.name.type is None
            or patterns.match(rule.schema, rule.name.type, base.arg_type, {}) is not None
            for rule in self._rules.get(base.name, ())
        )

    def _stand_in(self, name: DerivedFun, target: Function) -> Function:
        """The target has another name if it is a rule that serves both modes."""

        def define() -> Body:
            params = variables(target.arg_type, tuple(param.name for param in target.params))
            outs = variables(target.result, ())
            return Body(params, Block((Binding(outs, Call(target, params), None),), outs))

        if not _is_ordinary(target):
            return target
        function = Function(name, target.params, target.result, Origin.USER, None, define)
        function.made_from = None if name.derivations else target
        self._scopes[function] = self._program
        return function

    def _instantiate(self, scope: Scope, name: DerivedFun, instance: Instance) -> Function:
        """The function's rules and associates are then sought in `scope`."""
        definition, in_prelude = instance.definition, scope is not self._program
        params = _parameters(instance)
        function = Function(name, params, _evaluate(definition.result, instance), Origin.USER)
        leafwise = in_prelude and is_leafwise(instance, params)
        if definition.body is not None or leafwise:
            view = prelude_view(instance) if in_prelude else View.PROGRAM
            function.define = partial(check_body, self, function, instance, view)
        if in_prelude:
            function.origin = Origin.PRELUDE
            if function.define is None:
                function.prim, function.shaped_like = definition.prim, _shaped_like(definition)
            elif leafwise or _is_expanded(definition, params):
                self._expansions[function] = instance
        else:
            function.span = definition.span
            check_size(Tuple((function.arg_type, function.result)), definition.span)
            self._unchecked.append(function)
        if instance.generated:
            self.instances.append(function)
        if not leafwise:  # what is declared about the leaves does not hold for the whole
            self._scopes[function], self._instances[function] = scope, instance
        return function

    # Derived functions and associations

    def derived(
        self, derivation: Derivation, function: Function, span: Span | None = None
    ) -> Function:
        key = derivation, function
        if key not in self._derived:
            self._derived[key] = self._derive(derivation, function, span)
        return self._derived[key]

    def _derive(self, derivation: Derivation, function: Function, span: Span | None) -> Function:
        name, bog = function.name.derived(derivation), self._bog(function)
        if not _is_ordinary(function):
            cause = f"`{function.name}` has no derived functions\nDerive a function that calls it."
            raise CompileError(cause, span)
        params, result = derived_signature(derivation, function, bog)
        generated = Function(name, params, result, Origin.DERIVED, span or function.span)
        check_size(Tuple((generated.arg_type, result)), span)
        if function in self._scopes:
            self._scopes[generated] = self._scopes[function]
        written = self._written(derivation, function)
        if written and (written.arg_type, written.result) == (generated.arg_type, result):
            return written
        # A faulty rule is reported only if its body is needed.
        if written:
            cause = (
                f"`{name}` must have the type {messages.signature(generated.arg_type, result)}, "
                f"not {messages.signature(written.arg_type, written.result)}"
            )
            generated.define = partial(_refuse, cause, written.span)
        elif derivation in _PARTNERS and (other := self._written(_PARTNERS[derivation], function)):
            cause = f"`{other.name}` is written by hand, so `{name}` must be too"
            generated.define = partial(_refuse, cause, other.span)
        elif derivation is not Derivation.D:
            generated.define = lambda: self._deriver().derive(derivation, function)
        return generated

    def _bog(self, function: Function) -> Type:
        written = self._written(Derivation.SUFFWDPASS, function)
        match written and written.result:
            case Tuple((_, bog)):
                return bog
        return BOG

    def _written(self, derivation: Derivation, function: Function) -> Function | None:
        """The hand-written rule, whatever its signature."""
        scope = self._scopes.get(function)
        if scope is None:
            return None
        rule = self._declared(scope, function.name.derived(derivation))
        shared = self._declared_associate(derivation.value, function)
        return rule or (shared if isinstance(shared, Function) else None)

    def associate(self, kind: str, function: Function) -> Associate | None:
        key = kind, function
        if key not in self._associates:
            derivation = RULE_CLASSES.get(kind)
            if derivation is None:
                self._associates[key] = self._declared_associate(kind, function)
            else:  # one pass is no rule without the other
                needed = {derivation, _PARTNERS.get(derivation, derivation)}
                is_rule = all(self._written(part, function) for part in needed)
                self._associates[key] = self.derived(derivation, function) if is_rule else None
        return self._associates[key]

    def associates(self, function: Function) -> dict[str, Associate]:
        instance = self._instances.get(function)
        declared = [*instance.definition.associations] if instance else []
        for scope in (self._prelude, self._program):
            declared += [assoc for assoc, _ in scope.associations(function.name)]
        kinds = [*(assoc.kind for assoc in declared), *RULE_CLASSES]
        found = {kind: self.associate(kind, function) for kind in kinds}
        return {kind: value for kind, value in found.items() if value is not None}

    def _assocs(self, kind: str, function: Function) -> Iterator[tuple[Scope, Assoc, Bindings]]:
        """Every declaration that gives `function` an associate in the class `kind`."""
        home = self._scopes.get(function)
        if home is None:
            return
        if instance := self._instances.get(function):
            inline = instance.definition.associations
            yield from ((home, a, instance.bindings) for a in inline if a.kind == kind)
        for scope in self._views.values():
            found = [pair for pair in scope.associations(function.name) if pair[0].kind == kind]
            if found and (scope is home or (scope is self._program and self._sees(function))):
                yield from ((scope, assoc, bindings) for assoc, bindings in found)

    def _sees(self, function: Function) -> bool:
        """Whether the program means this function of the prelude by its name."""
        return self.lookup(function.name) is function

    def _declared_associate(self, kind: str, function: Function) -> Associate | None:
        for scope, assoc, bindings in self._assocs(kind, function):
            return self._value(scope, assoc, bindings, function)
        return None

    def _value(
        self, scope: Scope, assoc: Assoc, bindings: Bindings, subject: Function
    ) -> Associate:
        """The right-hand side of an association, type checked."""
        value, derivation = assoc.value, RULE_CLASSES.get(assoc.kind)
        check_associate(assoc, subject)
        if not isinstance(value, Name):
            return value
        params, result = subject.params, subject.result
        if derivation:
            params, result = derived_signature(derivation, subject, BOG)
        argument = packed([param.type for param in params])
        view = View.PROGRAM if scope is self._program else View.PRELUDE
        view = View.BUILTIN if assoc.schema.is_builtin else view
        if value.type is None:
            other = self.callee(value, argument, view)
        else:
            base = BaseFunId(value.base, _evaluate_at(value.type, bindings, assoc.span))
            other = self._lookup(self._views[view], DerivedFun(value.derivations, base), value.span)
        if derivation not in _PARTNERS and (other.arg_type, other.result) != (argument, result):
            cause = (
                f"`{other.name}` cannot stand for `{subject.name}` in the class `{assoc.kind}`: it "
                f"must have the type {messages.signature(argument, result)}"
            )
            raise CompileError(cause, assoc.span)
        return other


def _parameters(instance: Instance) -> tuple[Param, ...]:
    """An edef's last parameter may repeat."""
    declared = instance.definition.parameters
    if not (declared and isinstance(declared[-1].type, patterns.Repeated)):
        return tuple(Param(p.name, _evaluate(p.type, instance)) for p in declared)
    argument = _evaluate(patterns.packed([p.type for p in declared]), instance)
    return tuple(Param(f"x{k}", t) for k, t in enumerate(patterns.spread(argument), 1))


def _shaped_like(edef: Definition) -> int | None:
    found = [assoc.value for assoc in edef.associations if assoc.kind == "$shaped_like"]
    return found[0] if edef.schema.is_builtin and found and isinstance(found[0], int) else None


def _refuse(cause: str, span: Span | None) -> Body:
    raise CompileError(cause, span)


def _evaluate(pattern: Pattern, instance: Instance) -> Type:
    return _evaluate_at(pattern, instance.bindings, instance.definition.span)


def _evaluate_at(pattern: Pattern, bindings: Bindings, span: Span) -> Type:
    try:
        return patterns.evaluate(pattern, bindings)
    except patterns.Undefined:
        known = ", ".join(f"{variable} = {value}" for variable, value in bindings.items())
        raise CompileError(
            f"{pattern} is not a type when {known or 'nothing is known'}", span
        ) from None


def _is_ordinary(function: Function) -> bool:
    """Whether its operands and its result are all run-time values."""
    return (
        is_data(function.arg_type) and is_data(function.result) and function.prim is not Prim.SIZE
    )


def _is_expanded(definition: Definition, params: Sequence[Param]) -> bool:
    return any(assoc.kind == "expand" for assoc in definition.associations) or any(
        isinstance(param.type, Lam) for param in params
    )


def _rules_by_base(declarations: Sequence[Declaration]) -> dict[str, list[Definition | Assoc]]:
    """The declarations that give a function, or one derived from it, a hand-written rule."""
    rules: dict[str, list[Definition | Assoc]] = {}
    for declaration in declarations:
        match declaration:
            case Definition(name, _, _, body) if name.derivations and body is not None:
                rules.setdefault(name.base, []).append(declaration)
            case Assoc(kind, name) if kind in RULE_CLASSES:
                rules.setdefault(name.base, []).append(declaration)
    return rules
