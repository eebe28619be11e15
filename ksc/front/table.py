"""The symbol table: a catalogue of functions, filled by loading a program and checking it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from ksc.front import parser, patterns, syntax
from ksc.front.catalogue import RULE_CLASSES, Catalogue
from ksc.front.checker.expressions import check_expression
from ksc.front.scope import GENERATORS, Chapter, ExtendedScope, Scope
from ksc.front.signatures import is_data
from ksc.front.syntax import Assoc, Declaration, Definition, Name, View
from ksc.lang.errors import CompileError, Source, Span, together
from ksc.lang.ir import Function, Origin, Param
from ksc.lang.names import BaseFunId, DerivedFun
from ksc.lang.resources import PRELUDE
from ksc.lang.symbols import Associate, Deriver, Rewrite, Symbols
from ksc.lang.types import Tuple, Type, packed


def _sources(pattern: str) -> list[Source]:
    paths = sorted(PRELUDE.glob(pattern))
    return [Source(f"prelude/{p.relative_to(PRELUDE)}", p.read_text("utf-8")) for p in paths]


@cache
def prelude_declarations() -> list[Declaration]:
    """Those outside its chapters."""
    return parser.parse(_sources("*.ks"), is_builtin=True)


@cache
def prelude_chapters() -> list[Chapter]:
    return list(map(Chapter, _sources("numerics/*.ks")))


@cache
def _prelude_scopes(library: tuple[Source, ...]) -> tuple[Scope, ExtendedScope]:
    builtin, chapters = prelude_declarations(), prelude_chapters()
    return Scope(builtin, chapters), ExtendedScope(builtin, chapters, parser.parse(library))


class SymbolTable(Catalogue):
    """Loading checks every declaration. `library` extends the prelude."""

    def __init__(
        self,
        sources: Sequence[Source],
        deriver: Callable[[Symbols], Deriver],
        library: Sequence[Source] = (),
    ) -> None:
        self.functions: list[Function] = []  # that the program declares, in order
        self.associations: list[tuple[str, Function, Associate]] = []  # the program's
        self.rewrites: list[Rewrite] = []
        declarations = parser.parse(sources)
        builtin, prelude = _prelude_scopes(tuple(library))
        super().__init__(declarations, builtin, prelude, cache(lambda: deriver(self)))
        self._load(declarations)

    def parse_name(self, text: str) -> DerivedFun:
        """The name as it is written, so perhaps without a type."""
        name = parser.parse_name(text)
        argument = None if name.type is None else patterns.evaluate(name.type, {})
        return DerivedFun(name.derivations, BaseFunId(name.base, argument))

    def resolve(self, name: str | DerivedFun, operands: Sequence[Type]) -> Function:
        """The function that the program would call by this name with such operands."""
        parsed = self.parse_name(name) if isinstance(name, str) else name
        written = Name(parsed.derivations, parsed.base.name, parsed.base.arg_type, None)
        return self.callee(written, packed(operands), View.PROGRAM)

    def _load(self, declarations: Sequence[Declaration]) -> None:
        errors: list[CompileError] = []
        for declaration in declarations:
            with _collecting(errors):
                self._load_one(declaration)
            while self._unchecked:
                with _collecting(errors):
                    self._unchecked.pop().body  # noqa: B018
        if errors:
            order = list(
                dict.fromkeys(declaration.span.source.name for declaration in declarations)
            )
            errors.sort(key=lambda e: (e.file in order and order.index(e.file), e.line or 0))
            raise together(errors)
        self.functions = list(dict.fromkeys(self.functions))
        self.associations = list(dict.fromkeys(self.associations))

    def _load_one(self, declaration: Declaration) -> None:
        match declaration:
            case Definition() if not declaration.schema.variables:
                self._load_definition(declaration)
            case syntax.Gdef(name, span):
                self.functions.append(self._sole(name, span))
            case syntax.Rule(label, parameters, lhs, rhs, span):
                params = [Param(p.name, patterns.evaluate(p.type, {})) for p in parameters]
                left, left_type = check_expression(self, params, lhs)
                right, right_type = check_expression(self, params, rhs)
                if left_type != right_type:
                    cause = f"the sides of this rule give {left_type} and {right_type}"
                    raise CompileError(cause, span)
                self.rewrites.append(Rewrite(label, left, right, span))
            case Assoc() if not declaration.schema.variables:
                self._load_association(declaration, self._sole(declaration.name, declaration.span))

    def _load_definition(self, definition: Definition) -> None:
        name = _full_name(definition.name)
        found = self._program.find(name)
        assert found is not None
        first = found.definition
        repeats_edef = first.body is definition.body is None and first.result == definition.result
        if first is not definition and not repeats_edef:
            cause = f"`{name}` is defined twice\nThe first definition is at {first.span}."
            raise CompileError(cause, definition.span)
        function = self.lookup(name, definition.span)
        only_repeats_a_rule = name.derivations and self._means_prelude(name, found)
        if is_data(function.arg_type) and is_data(function.result) and not only_repeats_a_rule:
            self.functions.append(function)
        is_rule = name.derivations and function.origin is Origin.USER and is_data(function.result)
        if is_rule and self._declared(self._program, DerivedFun((), name.base)):
            inner = self.lookup(name.inner, definition.span)
            self.associations.append((name.derivations[0].value, inner, function))
        for assoc in definition.associations:
            if self._means_prelude(name, found):
                cause = f"this edef means the prelude's `{name}`, so it cannot bring associates"
                raise CompileError(f"{cause}\nGive it another name.", assoc.span)
            self._load_association(assoc, function)

    def _sole(self, name: Name, span: Span) -> Function:
        """The function that a name means. Its type may be left out if it has only one."""
        if name.type is None:
            theirs = self._prelude.overloads(name.base)
            older = [each for each in theirs if not self._prelude.is_later(each)]
            overloads = self._program.overloads(name.base) or older or theirs
            if not overloads and name.base not in GENERATORS:
                return self.lookup(DerivedFun((), BaseFunId(name.base, Tuple(()))), span)
            if len(overloads) != 1 or overloads[0].schema.variables:
                cause = f"`{name.base}` has several types: write [{name.base} TYPE]"
                raise CompileError(cause, span)
            name = replace(name, type=overloads[0].name.type)
        return self.lookup(_full_name(name), span)

    def _load_association(self, assoc: Assoc, function: Function) -> None:
        kind, value = assoc.kind, self._value(self._program, assoc, {}, function)
        if function in self._expansions:
            cause = f"`{function.name}` is expanded where it is called, so it can have no associate"
            raise CompileError(cause, assoc.span)
        if kind in RULE_CLASSES:
            settled: Associate | None = self._written(RULE_CLASSES[kind], function)
        else:
            settled = self.associate(kind, function)
        if settled != value:
            cause = f"`{function.name}` already has an associate in the class `{kind}`: {settled!r}"
            raise CompileError(cause, assoc.span)
        chain = [function]
        while kind not in RULE_CLASSES and isinstance(
            link := self.associate(kind, chain[-1]), Function
        ):
            if link in chain:
                cycle = " -> ".join(str(f.name) for f in [*chain, link])
                raise CompileError(f"the class `{kind}` has a cycle: {cycle}", assoc.span)
            chain.append(link)
        self.associations.append((kind, function, value))


@contextmanager
def _collecting(errors: list[CompileError]) -> Iterator[None]:
    try:
        yield
    except CompileError as error:
        errors.append(error)


def _full_name(name: Name) -> DerivedFun:
    assert name.type is not None
    return DerivedFun(name.derivations, BaseFunId(name.base, patterns.evaluate(name.type, {})))
