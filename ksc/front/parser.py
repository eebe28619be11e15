"""The parser: forms to declarations and expressions."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import TypeGuard, TypeVar

from ksc.front import messages, patterns, syntax
from ksc.front.patterns import Guard, Pattern, Schema, Variable
from ksc.front.reader import Bracketed, Form, Literal, NestingError, Node, Word, read
from ksc.front.syntax import (
    Assoc,
    Bind,
    Declaration,
    Definition,
    Expr,
    LoopSlot,
    Name,
    Parameter,
    View,
)
from ksc.lang import limits
from ksc.lang.errors import CompileError, Source, Span, together
from ksc.lang.ir import Directive
from ksc.lang.names import Derivation
from ksc.lang.prims import Prim
from ksc.lang.printer.unparser import RESERVED
from ksc.lang.types import Scalar

T = TypeVar("T")

_DERIVATIONS = {derivation.value: derivation for derivation in Derivation}
_SCALARS = {scalar.value: scalar for scalar in Scalar}

_EXPRESSIONS = {
    "let": "(let (NAME VALUE) BODY)",
    "if": "(if CONDITION THEN ELSE)",
    "assert": "(assert CONDITION VALUE)",
    "$dummy": "($dummy TYPE)",
    "$as": "($as TYPE VALUE)",
    "$with": '($with "DIRECTIVE" VALUE)',
    "$prelude": "($prelude (FUNCTION OPERAND...))",
    "$loop": "($loop (INDEX COUNT) (SLOT...) BODY)",
}
_DECLARATIONS = {
    "def": "(def NAME RESULT PARAMETERS BODY)",
    "edef": "(edef NAME RESULT ARGUMENT)",
    "gdef": "(gdef DERIVATION [NAME TYPE])",
    "rule": '(rule "LABEL" PARAMETERS LEFT RIGHT)',
    "assoc": "(assoc CLASS FUNCTION ASSOCIATE)",
    "forall": "(forall (VARIABLE...) DECLARATION...)",
    "import": '(import "FILE")',
}


def parse(sources: Sequence[Source], *, is_builtin: bool = False) -> list[Declaration]:
    """`is_builtin` says that these are ksc's own prelude. See Note [Repetition]."""
    parser = _Parser(Schema(is_builtin=is_builtin))
    declarations: list[Declaration] = []
    errors: list[CompileError] = []

    def take(node: Node) -> None:
        try:
            declarations.extend(parser.declarations(node))
        except NestingError:
            raise
        except CompileError as error:
            errors.append(error)

    for source in sources:
        earlier = len(errors)
        try:
            read(source, take)
        except NestingError as error:
            errors.append(error)
        except CompileError as error:  # such as a stray bracket, which explains the others
            errors[earlier:] = [error]
    if errors:
        raise together(errors)
    return declarations


def parse_name(text: str) -> Name:
    source = Source("<name>", text)
    match read(source):
        case [node]:
            return _Parser(Schema()).name(node)
    raise CompileError("expected one function name", Span(source, 1, 1, len(text)))


def _identifier(node: Node) -> str:
    if not isinstance(node, Word):
        raise CompileError("expected a name", node.span)
    if node.text in RESERVED:
        raise CompileError(f"`{node.text}` is a reserved word, and cannot be a name", node.span)
    return node.text


def _is_target(node: Node) -> bool:
    names = node.items if isinstance(node, Form) else [node]
    return all(isinstance(name, Word) and name.text not in RESERVED for name in names)


def _can_be_expression(node: Node) -> bool:
    return not isinstance(node, Form) or (
        bool(node.items) and isinstance(node.items[0], Word | Bracketed)
    )


def _is_ellipsis(node: Node) -> TypeGuard[Word]:
    return isinstance(node, Word) and node.text.startswith("...")


def _words(node: Node) -> frozenset[str]:
    if isinstance(node, Form | Bracketed):
        return frozenset().union(*map(_words, node.items))
    return frozenset([node.text] if isinstance(node, Word) else [])


def _repeated(item: T, node: Node, count: str | None) -> T | syntax.Repeat[T]:
    return item if count is None else syntax.Repeat(item, _words(node))


def _directive(text: str, span: Span) -> Directive:
    if counted := re.fullmatch(r"(.+):([0-9]{1,9})", text):
        return Directive(counted[1], int(counted[2]), span)
    return Directive(text, None, span)


class _Parser:
    def __init__(
        self, schema: Schema, packs: frozenset[str] = frozenset(), aliases: Mapping[str, str] = {}
    ) -> None:
        self.schema, self.packs, self.aliases = schema, packs, aliases
        self.is_variadic = schema.is_builtin and bool(schema.variables)

    def repeats(self, nodes: Sequence[Node]) -> list[tuple[Node, str | None]]:
        """Each node, with the count of the ellipsis that follows it, if one does."""
        found: list[tuple[Node, str | None]] = []
        for node in nodes:
            if self.is_variadic and _is_ellipsis(node):
                found[-1] = found[-1][0], node.text.removeprefix("...")
            else:
                found.append((node, None))
        return found

    def declarations(self, node: Node) -> Iterator[Declaration]:
        match node:
            case Form([Word("def"), name, result, parameters, body, *extras]):
                yield self.definition(name, result, self.parameters(parameters), body, extras)
            case Form([Word("edef"), name, result, argument, *extras]):
                operands = enumerate(patterns.operands(self.type(argument)), 1)
                numbered = tuple(Parameter(f"x{position}", t) for position, t in operands)
                yield self.definition(name, result, numbered, None, extras)
            case Form([Word("gdef"), Word() as derivation, name], span) if (
                not self.schema.variables
            ):
                derived = self.name(Bracketed([derivation, name], span))
                if not derived.derivations or derived.derivations[0] is Derivation.D:
                    raise CompileError(f"`gdef` cannot generate `{derivation.text}`", span)
                yield syntax.Gdef(derived, span)
            case Form([Word("rule"), Literal(str(label)), parameters, lhs, rhs], span) if (
                not self.schema.variables
            ):
                sides = self.expression(lhs, 1), self.expression(rhs, 1)
                yield syntax.Rule(label, self.parameters(parameters), *sides, span)
            case Form([Word("assoc"), Word(kind), name, value], span):
                yield Assoc(kind, self.name(name), self.associate(value), self.schema, span)
            case Form([Word("forall"), Form(header), *inner]) if not self.schema.variables:
                parser = self.within(header, node.span)
                for declaration in inner:
                    yield from parser.declarations(declaration)
            case Form([Word("$each"), Form([Word(alias), *words]), *inner]) if (
                self.schema.is_builtin
            ):
                for word in map(_identifier, words):
                    parser = _Parser(self.schema, self.packs, {alias: word})
                    for declaration in inner:
                        yield from parser.declarations(declaration)
            case Form([Word("$original"), *words], span) if self.schema.is_builtin:
                yield syntax.Original(frozenset(map(_identifier, words)), span)
            case Form([Word("import"), Literal(str())], span) if not self.schema.variables:
                yield syntax.Import(span)
            case Form([Word("gdef" | "rule" | "forall" | "import" as keyword), *_]) if (
                self.schema.variables
            ):
                a = "an" if keyword == "import" else "a"
                raise CompileError(f"{a} `{keyword}` cannot stand inside a `forall`", node.span)
            case Form([Word(keyword), *_]) if keyword in _DECLARATIONS:
                raise CompileError(f"expected {_DECLARATIONS[keyword]}", node.span)
            case _:
                cause = f"expected a declaration: one of {', '.join(_DECLARATIONS)}"
                raise CompileError(cause, node.span)

    def within(self, header: list[Node], span: Span) -> _Parser:
        """The parser for the declarations of a `forall`."""
        is_builtin = self.schema.is_builtin
        words = [item for item in header if not isinstance(item, Form)]
        variables = frozenset(_identifier(w) for w in words if not (is_builtin and _is_ellipsis(w)))
        if not variables:
            raise CompileError("a `forall` needs a variable", span)
        packs = [_identifier(a) for a, b in pairwise(words) if is_builtin and _is_ellipsis(b)]
        parser = _Parser(Schema(variables, (), is_builtin), frozenset(packs))
        guards = tuple(parser.guard(item) for item in header if isinstance(item, Form))
        return _Parser(Schema(variables, guards, is_builtin), parser.packs, self.aliases)

    def guard(self, node: Form) -> Guard:
        match node.items:
            case [Word("is" | "holds" as test), subject, *choices]:
                return Guard(test == "holds", self.type(subject), tuple(map(self.type, choices)))
            case [Word("exists"), subject] if self.is_variadic:
                return Guard(False, self.type(subject), None)
        raise CompileError("expected (is T TYPE...) or (holds T SCALAR...)", node.span)

    def definition(
        self,
        name_node: Node,
        result: Node,
        parameters: tuple[Parameter, ...],
        body: Node | None,
        extras: list[Node],
    ) -> Definition:
        name = self.name(name_node)
        argument = patterns.packed([parameter.type for parameter in parameters])
        base_type = messages.agreed_base_type(name, argument)
        name = Name(name.derivations, name.base, base_type, name.span, name.numbers)
        result_type = self.type(result)
        expression = None if body is None else self.body(body)
        inline = [self.inline_association(name, extra) for extra in extras]
        # To a program or a plugin these two are classes like any other.
        reserved = ("$prim", "$takes") if self.schema.is_builtin else ()
        special = {assoc.kind: str(assoc.value) for assoc in inline if assoc.kind in reserved}
        return Definition(
            name,
            result_type,
            parameters,
            expression,
            tuple(assoc for assoc in inline if assoc.kind not in reserved),
            self.schema,
            name_node.span,
            Prim(special["$prim"]) if "$prim" in special else None,
            special.get("$takes", ""),
        )

    def body(self, node: Node) -> Callable[[], Expr]:
        """A program uses little of the prelude, so its bodies are parsed when they are needed."""
        parsed: list[Expr] = [] if self.schema.is_builtin else [self.expression(node, 1)]

        def expression() -> Expr:
            if not parsed:
                parsed.append(self.expression(node, 1))
            return parsed[0]

        return expression

    def inline_association(self, name: Name, node: Node) -> Assoc:
        match node:
            case Form([Word(kind), Literal(str() | int()) | Bracketed() as value], span):
                return Assoc(kind, name, self.associate(value), self.schema, span)
        cause = "the declaration should have ended before this\nIs a bracket misplaced?"
        raise CompileError(cause, node.span)

    def associate(self, node: Node) -> Name | str | int:
        match node:
            case Literal(str(value) | int(value)) if not isinstance(value, bool):
                return value
        return self.name(node)

    def name(self, node: Node) -> Name:
        derivations: list[Derivation] = []
        span = node.span
        while isinstance(node, Bracketed):
            match node.items:
                case [Word(word), inner] if word in _DERIVATIONS and not self.is_type(inner):
                    derivations.append(_DERIVATIONS[word])
                    node = inner
                case [Word() as base, argument] if self.is_type(argument):
                    word, t = _identifier(base), self.type(argument)
                    return Name(tuple(derivations), word, t, span, self.numbers(word))
                case _:
                    cause = "expected [NAME TYPE] or [DERIVATION NAME]\nThe derivations are "
                    raise CompileError(f"{cause}{', '.join(_DERIVATIONS)}.", node.span)
            if len(derivations) > limits.MAX_DERIVATIONS:
                cause = f"a name may have at most {limits.MAX_DERIVATIONS} derivations"
                raise NestingError(cause, span)
        word = _identifier(node)
        word = self.aliases.get(word, word)
        return Name(tuple(derivations), word, None, span, self.numbers(word))

    def numbers(self, word: str) -> tuple[str, ...]:
        """The variables that end a name such as `get$i$n`."""
        if not self.is_variadic or word.find("$") < 1:
            return ()
        return tuple(part for part in word.split("$")[1:] if part in self.schema.variables)

    def is_type(self, node: Node) -> bool:
        if isinstance(node, Word):
            return node.text in _SCALARS or node.text in self.schema.variables
        return isinstance(node, Form)

    def type(self, node: Node) -> Pattern:
        return self.bare_type([node], node.span, 1)

    def bare_type(self, nodes: list[Node], span: Span, depth: int) -> Pattern:
        """A type without its outer parentheses."""
        if depth > limits.MAX_TYPE_NESTING:
            raise NestingError(f"types may nest at most {limits.MAX_TYPE_NESTING} deep", span)
        match nodes:
            case [Word() as word] if self.is_type(word):
                text = word.text
                is_variable = text in self.schema.variables
                return Variable(text, text in self.packs) if is_variable else _SCALARS[text]
            case [Form() as inner]:
                return self.bare_type(inner.items, inner.span, depth + 1)
            case [Word("Vec"), element]:
                return patterns.applied("Tensor", [1, self.bare_type([element], span, depth)])
            case [Word(head), *rest] if self.is_type_operator(head):
                try:
                    return patterns.applied(head, self.type_arguments(rest, depth))
                except patterns.Undefined:
                    raise CompileError(messages.malformed_type(head), span) from None
            case [Word(text, where), *_] if text not in _SCALARS and text != "Vec":
                known = [*_SCALARS, *patterns.CONSTRUCTORS, "Vec"]
                raise CompileError(f"unknown type `{text}`{messages.nearest(text, known)}", where)
        raise CompileError("expected a type, such as Float or (Vec Float)", span)

    def is_type_operator(self, word: str) -> bool:
        return (
            word in patterns.CONSTRUCTORS
            or (word in patterns.FUNCTIONS and bool(self.schema.variables))
            or (word in patterns.BUILTIN_FUNCTIONS and self.is_variadic)
        )

    def type_arguments(self, nodes: list[Node], depth: int) -> list[Pattern]:
        found: list[Pattern] = []
        for node, count in self.repeats(nodes):
            if isinstance(node, Literal) and type(node.value) is int:
                found.append(node.value)
            else:
                t = self.bare_type([node], node.span, depth)
                found.append(t if count is None else patterns.Repeated(t, count))
        return found

    def parameters(self, node: Node) -> tuple[Parameter, ...]:
        if not isinstance(node, Form):
            raise CompileError("expected parameters: (), (x : TYPE) or ((x : TYPE)...)", node.span)
        listed = all(isinstance(item, Form) for item in node.items)
        return tuple(map(self.parameter, node.items if listed else [node]))

    def parameter(self, node: Node) -> Parameter:
        match node:
            case Form([name, Word(":"), *rest], span):
                return Parameter(_identifier(name), self.bare_type(rest, span, 1))
        raise CompileError(f"expected a parameter: {messages.COLON_NEEDS_SPACES}", node.span)

    def expression(self, node: Node, depth: int) -> Expr:
        if isinstance(node, Literal):
            return node
        if isinstance(node, Word):
            _identifier(node)
            return node
        if depth > limits.MAX_NESTING:
            cause = f"expressions may nest at most {limits.MAX_NESTING} deep\n"
            raise NestingError(f"{cause}Name the parts with `let`, which has no limit.", node.span)
        if isinstance(node, Bracketed):
            raise CompileError("a function is not a value: call it, as (NAME ...)", node.span)
        return self.compound(node, depth + 1)

    def operands(self, nodes: list[Node], depth: int) -> tuple[syntax.Operand, ...]:
        if not (self.is_variadic and any(map(_is_ellipsis, nodes))):
            return tuple([self.expression(node, depth) for node in nodes])
        return tuple(_repeated(self.expression(n, depth), n, k) for n, k in self.repeats(nodes))

    def compound(self, node: Form, depth: int) -> Expr:
        span = node.span
        match node.items:
            case [Word("$position"), _] if self.is_variadic:
                return syntax.Position(span)
            case [Word("$member"), Word(number), whole] if self.is_variadic:
                return syntax.Member(number, self.expression(whole, depth), span)
            case [Word(word) as head, *rest] if word not in _KEYWORDS:
                return syntax.Apply(self.name(head), self.operands(rest, depth), span)
            case [Word("let" | "assert"), _, _]:
                return self.chain(node, depth)
            case [Word("if"), condition, then, otherwise]:
                test, yes, no = [self.expression(e, depth) for e in (condition, then, otherwise)]
                return syntax.Conditional(test, yes, no, span)
            case [Word("tuple"), *members]:
                return syntax.MakeTuple(self.operands(members, depth), span)
            case [Word("lam"), Form([_, Word(":"), *_]), Form([_, Word(":"), *_]), *_]:
                cause = "several parameters form one list: (lam ((x : S) (y : T)) BODY)"
                raise CompileError(cause, span)
            case [Word("lam"), Form([] | [Form(), *_] | [_, Word(":"), *_]) as listed, body]:
                return syntax.Lambda(self.parameters(listed), self.expression(body, depth), span)
            case [Word("$dummy"), t]:
                return syntax.Dummy(self.type(t), span)
            case [Word("$as"), t, value]:
                return syntax.As(self.type(t), self.expression(value, depth), span)
            case [Word("$inline"), *values]:
                parts = tuple([self.expression(value, depth) for value in values])
                region = parts[0] if len(parts) == 1 else syntax.MakeTuple(parts, span)
                return syntax.With(_directive("inline", span), region, span)
            case [Word("$with"), Literal(str(text)), inner]:
                return syntax.With(_directive(text, span), self.expression(inner, depth), span)
            case [Word("$prelude"), Form([Word("$prelude"), Form([callee, *rest], at)])]:
                return syntax.Apply(self.name(callee), self.operands(rest, depth), at, View.BUILTIN)
            case [Word("$prelude"), Form([callee, *rest], at)]:
                return syntax.Apply(self.name(callee), self.operands(rest, depth), at, View.PRELUDE)
            case [Word("$loop"), Form([counter, *count]), Form(slots), body] if len(count) <= 1:
                return syntax.CoreLoop(
                    _identifier(counter),
                    self.expression(count[0], depth) if count else None,
                    tuple([self.slot(slot, depth) for slot in slots]),
                    self.expression(body, depth),
                    span,
                )
            case [Word(keyword), *_] if keyword in _EXPRESSIONS:
                raise CompileError(f"expected {_EXPRESSIONS[keyword]}", span)
            case [Word() | Bracketed() as callee, *rest]:
                return syntax.Apply(self.name(callee), self.operands(rest, depth), span)
        cause = "expected a function's name after `(`\nParentheses never merely group."
        raise CompileError(cause, span)

    def chain(self, first: Form, depth: int) -> Expr:
        steps: list[syntax.Step] = []
        node: Node = first
        while True:
            match node:
                case Form([Word("let"), bindings, body]):
                    listed = self.repeats(_bindings(bindings))
                    steps += [_repeated(self.binding(n, depth), n, k) for n, k in listed]
                case Form([Word("assert"), condition, body], span):
                    steps.append(syntax.Assert(self.expression(condition, depth), span))
                case _:
                    return syntax.Let(tuple(steps), self.expression(node, depth), first.span)
            node = body

    def binding(self, node: Node, depth: int) -> Bind:
        match node:
            case Form([Form(names), value], span):
                listed = self.repeats(names)
                target = tuple([_identifier(name) for name, _ in listed])
                packs = [position for position, (_, k) in enumerate(listed) if k is not None]
                return Bind(target, self.expression(value, depth), span, *packs)
            case Form([name, value], span):
                return Bind(_identifier(name), self.expression(value, depth), span)
        raise CompileError("expected a binding: (NAME VALUE) or ((NAME...) VALUE)", node.span)

    def slot(self, node: Node, depth: int) -> LoopSlot:
        match node:
            case Form([Word("carry"), name, init], span):
                return LoopSlot("carry", _identifier(name), self.operands([init], depth), span)
            case Form([Word(kind), *rest], span) if kind == "stack" or (
                (kind, len(self.repeats(rest))) in (("sum", 0), ("sum", 1), ("more", 0))
            ):
                return LoopSlot(kind, "", self.operands(rest, depth), span)
        cause = "expected (carry NAME INIT), (sum INIT), (sum), (stack EXTENT...) or (more)"
        raise CompileError(cause, node.span)


_KEYWORDS = frozenset({*_EXPRESSIONS, "tuple", "lam", "$inline"})


def _bindings(node: Node) -> list[Node]:
    """One binding, if it can be read so, and otherwise a list of them."""
    match node:
        case Form([target, value]) if _is_target(target) and _can_be_expression(value):
            return [node]
        case Form(items) if all(isinstance(item, Form) or _is_ellipsis(item) for item in items):
            return items
    return [node]
