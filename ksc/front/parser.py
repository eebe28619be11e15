"""The parser: forms to declarations and expressions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ksc.front import messages, patterns, syntax
from ksc.front.patterns import Guard, Pattern, Schema, Variable
from ksc.front.reader import Bracketed, Form, Literal, Node, Word, read
from ksc.front.syntax import Assoc, Bind, Declaration, Definition, Expr, LoopSlot, Name, Parameter
from ksc.lang import limits
from ksc.lang.errors import CompileError, Source, Span, together
from ksc.lang.ir import Directive
from ksc.lang.names import Derivation
from ksc.lang.types import Scalar
from ksc.lang.unparser import RESERVED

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
}


def parse(sources: Sequence[Source]) -> list[Declaration]:
    declarations: list[Declaration] = []
    errors = []
    for source in sources:
        try:
            nodes = read(source)
        except CompileError as error:
            errors.append(error)
            continue
        for node in nodes:
            try:
                declarations += _Parser(Schema()).declarations(node)
            except CompileError as error:
                errors.append(error)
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


def _directive(text: str, span: Span) -> Directive:
    if counted := re.fullmatch(r"(.+):([0-9]{1,9})", text):
        return Directive(counted[1], int(counted[2]), span)
    return Directive(text, None, span)


class _Parser:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema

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
                parser = _Parser(_schema(header, node.span))
                for declaration in inner:
                    yield from parser.declarations(declaration)
            case Form([Word("gdef" | "rule" | "forall" as keyword), *_]) if self.schema.variables:
                raise CompileError(f"a `{keyword}` cannot stand inside a `forall`", node.span)
            case Form([Word(keyword), *_]) if keyword in _DECLARATIONS:
                raise CompileError(f"expected {_DECLARATIONS[keyword]}", node.span)
            case _:
                cause = f"expected a declaration: one of {', '.join(_DECLARATIONS)}"
                raise CompileError(cause, node.span)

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
        name = replace(name, type=messages.agreed_base_type(name, argument))
        return Definition(
            name,
            self.type(result),
            parameters,
            None if body is None else self.expression(body, 1),
            tuple(self.inline_association(name, extra) for extra in extras),
            self.schema,
            name_node.span,
        )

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
                    return Name(tuple(derivations), _identifier(base), self.type(argument), span)
                case _:
                    cause = "expected [NAME TYPE] or [DERIVATION NAME]\nThe derivations are "
                    raise CompileError(f"{cause}{', '.join(_DERIVATIONS)}.", node.span)
            if len(derivations) > limits.MAX_DERIVATIONS:
                cause = f"a name may have at most {limits.MAX_DERIVATIONS} derivations"
                raise CompileError(cause, span)
        return Name(tuple(derivations), _identifier(node), None, span)

    def is_type(self, node: Node) -> bool:
        if isinstance(node, Word):
            return node.text in _SCALARS or node.text in self.schema.variables
        return isinstance(node, Form)

    def type(self, node: Node) -> Pattern:
        return self.bare_type([node], node.span, 1)

    def bare_type(self, nodes: list[Node], span: Span, depth: int) -> Pattern:
        """A type without its outer parentheses."""
        if depth > limits.MAX_TYPE_NESTING:
            raise CompileError(f"types may nest at most {limits.MAX_TYPE_NESTING} deep", span)
        match nodes:
            case [Word(word)] if word in self.schema.variables:
                return Variable(word)
            case [Word(word)] if word in _SCALARS:
                return _SCALARS[word]
            case [Form(items, inner)]:
                return self.bare_type(items, inner, depth + 1)
            case [Word("Vec"), element]:
                return patterns.applied("Tensor", [1, self.bare_type([element], span, depth)])
            case [Word(head), *rest] if head in patterns.CONSTRUCTORS or (
                head in patterns.FUNCTIONS and self.schema.variables
            ):
                try:
                    return patterns.applied(head, [self.type_argument(x, depth) for x in rest])
                except patterns.Undefined:
                    raise CompileError(messages.malformed_type(head), span) from None
            case [Word(word, where), *_] if word not in _SCALARS and word != "Vec":
                known = [*_SCALARS, *patterns.CONSTRUCTORS, "Vec"]
                raise CompileError(f"unknown type `{word}`{messages.nearest(word, known)}", where)
        raise CompileError("expected a type, such as Float or (Vec Float)", span)

    def type_argument(self, node: Node, depth: int) -> Pattern:
        if isinstance(node, Literal) and type(node.value) is int:
            return node.value
        return self.bare_type([node], node.span, depth)

    def parameters(self, node: Node) -> tuple[Parameter, ...]:
        if not isinstance(node, Form):
            raise CompileError("expected parameters: (), (x : TYPE) or ((x : TYPE)...)", node.span)
        listed = all(isinstance(item, Form) for item in node.items)
        return tuple(map(self.parameter, node.items if listed else [node]))

    def parameter(self, node: Node) -> Parameter:
        match node:
            case Form([name, Word(":"), *rest], span):
                return Parameter(_identifier(name), self.bare_type(rest, span, 1))
        cause = "expected a parameter: (NAME : TYPE), with a space on each side of the colon"
        raise CompileError(cause, node.span)

    def expression(self, node: Node, depth: int) -> Expr:
        if isinstance(node, Literal):
            return node
        if isinstance(node, Word):
            _identifier(node)
            return node
        if depth > limits.MAX_NESTING:
            cause = f"expressions may nest at most {limits.MAX_NESTING} deep\n"
            raise CompileError(f"{cause}Name the parts with `let`, which has no limit.", node.span)
        if isinstance(node, Bracketed):
            raise CompileError("a function is not a value: call it, as (NAME ...)", node.span)
        return self.compound(node, depth + 1)

    def expressions(self, nodes: list[Node], depth: int) -> tuple[Expr, ...]:
        return tuple([self.expression(node, depth) for node in nodes])

    def compound(self, node: Form, depth: int) -> Expr:
        span = node.span
        match node.items:
            case [Word(word) as head, *rest] if word not in _KEYWORDS:
                return syntax.Apply(self.name(head), self.expressions(rest, depth), span)
            case [Word("let" | "assert"), _, _]:
                return self.chain(node, depth)
            case [Word("if"), condition, then, otherwise]:
                test, yes, no = self.expressions([condition, then, otherwise], depth)
                return syntax.Conditional(test, yes, no, span)
            case [Word("tuple"), *members]:
                return syntax.MakeTuple(self.expressions(members, depth), span)
            case [Word("lam"), Form([Form(), *_]), _]:
                cause = "a `lam` has exactly one parameter: (lam (x : TYPE) BODY)"
                raise CompileError(cause, span)
            case [Word("lam"), Form([_, Word(":"), *_]) as parameter, body]:
                return syntax.Lambda(self.parameter(parameter), self.expression(body, depth), span)
            case [Word("$dummy"), t]:
                return syntax.Dummy(self.type(t), span)
            case [Word("$as"), t, value]:
                return syntax.As(self.type(t), self.expression(value, depth), span)
            case [Word("$inline"), *values]:
                parts = self.expressions(values, depth)
                region = parts[0] if len(parts) == 1 else syntax.MakeTuple(parts, span)
                return syntax.With(_directive("inline", span), region, span)
            case [Word("$with"), Literal(str(text)), inner]:
                return syntax.With(_directive(text, span), self.expression(inner, depth), span)
            case [Word("$prelude"), Form([callee, *rest], inner_span)]:
                operands = self.expressions(rest, depth)
                return syntax.Apply(self.name(callee), operands, inner_span, of_prelude=True)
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
                return syntax.Apply(self.name(callee), self.expressions(rest, depth), span)
        cause = "expected a function's name after `(`\nParentheses never merely group."
        raise CompileError(cause, span)

    def chain(self, first: Form, depth: int) -> Expr:
        steps: list[Bind | syntax.Assert] = []
        node: Node = first
        while True:
            match node:
                case Form([Word("let"), bindings, body]):
                    steps += [self.binding(binding, depth) for binding in _bindings(bindings)]
                case Form([Word("assert"), condition, body], span):
                    steps.append(syntax.Assert(self.expression(condition, depth), span))
                case _:
                    return syntax.Let(tuple(steps), self.expression(node, depth), first.span)
            node = body

    def binding(self, node: Node, depth: int) -> Bind:
        match node:
            case Form([Form(names), value], span):
                return Bind(tuple(map(_identifier, names)), self.expression(value, depth), span)
            case Form([name, value], span):
                return Bind(_identifier(name), self.expression(value, depth), span)
        raise CompileError("expected a binding: (NAME VALUE) or ((NAME...) VALUE)", node.span)

    def slot(self, node: Node, depth: int) -> LoopSlot:
        match node:
            case Form([Word("carry"), name, init], span):
                return LoopSlot("carry", _identifier(name), self.expressions([init], depth), span)
            case Form([Word(kind), *rest], span) if kind == "stack" or (kind, len(rest)) in (
                ("sum", 0),
                ("sum", 1),
                ("more", 0),
            ):
                return LoopSlot(kind, "", self.expressions(rest, depth), span)
        cause = "expected (carry NAME INIT), (sum INIT), (sum), (stack EXTENT...) or (more)"
        raise CompileError(cause, node.span)


_KEYWORDS = frozenset({*_EXPRESSIONS, "tuple", "lam", "$inline"})


def _bindings(node: Node) -> list[Node]:
    """One binding, if it can be read so, and otherwise a list of them."""
    match node:
        case Form([target, value]) if _is_target(target) and _can_be_expression(value):
            return [node]
        case Form(items) if all(isinstance(item, Form) for item in items):
            return items
    return [node]


def _schema(header: list[Node], span: Span) -> Schema:
    variables = frozenset(_identifier(item) for item in header if not isinstance(item, Form))
    if not variables:
        raise CompileError("a `forall` needs a variable", span)
    parser, guards = _Parser(Schema(variables)), []
    for item in header:
        match item:
            case Form([Word("is" | "holds" as test), subject, *choices]):
                allowed = tuple(map(parser.type, choices))
                guards.append(Guard(test == "holds", parser.type(subject), allowed))
            case Form():
                raise CompileError("expected (is T TYPE...) or (holds T SCALAR...)", item.span)
    return Schema(variables, tuple(guards))
