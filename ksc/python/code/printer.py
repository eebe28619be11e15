"""The program as `.ks` text, with the place in Python that each line comes from.

Staging writes much that nothing reads, which is dropped here. And it lets a function's body read
the variables around it, which become further parameters here (lambda lifting).
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ksc.lang.errors import Source, Span
from ksc.lang.printer.unparser import Names, quoted
from ksc.lang.types import Type, has_derivative, leaves, packed, tangent
from ksc.python.code.faults import Refusal
from ksc.python.code.terms import (
    Binding,
    Block,
    Branch,
    Call,
    Definition,
    Directed,
    Invoke,
    Loop,
    Op,
    Operand,
    Term,
)
from ksc.transforms.plain import recipe_text
from ksc.transforms.recipes import Recipe

_FORMS = ("tuple", "$dummy", "$as")


class Printed(NamedTuple):
    source: Source
    entry: str
    has_doubles: bool  # among its variables


def print_program(entry: Definition, *, has_company: bool, ending: str) -> Printed:
    """`has_company` says that other sources may hide the prelude."""
    printer = _Printer(_Uses(entry), has_company, ending)
    for definition in printer.uses.captured:
        printer.definition(definition)
    text = "".join(f"{line}\n" for line in printer.lines)
    return Printed(
        Source("<python>", text, tuple(printer.places)), printer.titles[entry], printer.has_doubles
    )


def _resolved(operand: Operand) -> Operand:
    while isinstance(operand, Term) and operand.twin is not None:
        operand = operand.twin
    return operand


def _terms(operands: Iterable[Operand | None]) -> Iterator[Term]:
    return (term for each in operands if each and isinstance(term := _resolved(each), Term))


def _blocks(op: Op) -> tuple[Block, ...]:
    if isinstance(op, Branch):
        return op.then, op.otherwise
    return (op.body,) if isinstance(op, Loop | Directed) else ()


class _Uses:
    """The bindings that are needed, and what each definition takes from around it."""

    def __init__(self, entry: Definition) -> None:
        self.needed: dict[Definition, set[int]] = {}  # two may share their bindings
        self.captured: dict[Definition, list[Term]] = {entry: []}
        self.redone: dict[Definition, list[Term]] = {}
        self._effects: dict[int, bool] = {}
        before = None
        while before != (before := [len(each) for each in self.captured.values()]):
            for definition in reversed(list(self.captured)):
                self._lift(definition)

    def _lift(self, definition: Definition) -> None:
        """Sizes are worked out again inside, so that the optimiser sees whose they are."""
        assert definition.body
        free: set[Term] = set()
        self._needed = self.needed[definition] = set()
        self._mark(definition.body, free)
        if definition.rule:
            free.update(self.captured.setdefault(definition.rule[1], []))
        pending, redone = list(free), set()
        while pending:
            term = pending.pop()
            if term.call and term.call.floats and term not in redone:
                redone.add(term)
                pending += _terms(term.call.operands)
            free.add(term)
        free -= {*redone, *definition.params}
        self.captured[definition] = sorted(free, key=lambda term: term.serial)
        self.redone[definition] = sorted(redone, key=lambda term: term.serial)

    def _mark(self, block: Block, live: set[Term]) -> None:
        live.update(_terms(block.results))
        for binding in reversed(block.scope.bindings):
            if live.isdisjoint(binding.outs) and not self._has_effect(binding.op):
                continue
            self._needed.add(id(binding))
            live.difference_update(binding.outs)
            for inner in _blocks(binding.op):
                self._mark(inner, live)
            match binding.op:
                case Call(_, operands):
                    live.update(_terms(operands))
                case Branch(condition):
                    live.update(_terms([condition]))
                case Loop(index, count, slots):
                    live.difference_update([index, *(slot.param for slot in slots)])
                    live.update(_terms([count, *(each for s in slots for each in s.operands)]))
                case Invoke(callee, operands, _, extras):
                    live.update(_terms([*operands, *(extra for extra, _ in extras)]))
                    if isinstance(callee, Definition):
                        live.update(self.captured.setdefault(callee, []))

    def _has_effect(self, op: Op) -> bool:
        if isinstance(op, Call | Invoke):
            return op.has_effect if isinstance(op, Call) else not op.is_droppable
        if id(op) not in self._effects:
            inner = (binding.op for block in _blocks(op) for binding in block.scope.bindings)
            self._effects[id(op)] = any(map(self._has_effect, inner))
        return self._effects[id(op)]


class _Printer:
    def __init__(self, uses: _Uses, has_company: bool, ending: str) -> None:
        self.uses, self.has_company, self.ending = uses, has_company, ending
        self.has_doubles = False
        self.lines: list[str] = []
        self.places: list[Span | None] = []
        self.functions, self.variables = Names("."), Names(".")
        self.names: dict[Term, str] = {}
        # No name of the prelude's ends in .py, and few of a user's will.
        self.titles = {
            each: self.functions.fresh(f"{_word(each.name)}{ending}") for each in uses.captured
        }
        self.needed: set[int] = set()
        self.derived: dict[Recipe, str] = {}
        self.pending: list[tuple[str, Span | None]] = []

    def line(self, text: str, indent: int, span: Span | None) -> None:
        self.lines.append(" " * min(indent, 40) + text)
        self.places.append(span)

    def name(self, operand: Operand) -> str:
        term = _resolved(operand)
        if not isinstance(term, Term):
            return term
        if term not in self.names:
            self.has_doubles |= term.is_double
            self.names[term] = self.variables.fresh(_word(term.name))
        return self.names[term]

    def form(self, head: str, operands: Iterable[Operand]) -> str:
        return f"({' '.join([head, *map(self.name, operands)])})"

    def packed(self, operands: Sequence[Operand]) -> str:
        return self.name(operands[0]) if len(operands) == 1 else self.form("tuple", operands)

    def params(self, definition: Definition) -> list[Term]:
        return [*definition.params, *self.uses.captured[definition]]

    def definition(self, definition: Definition) -> None:
        assert definition.body
        self.variables, self.names, self.needed = Names("."), {}, self.uses.needed[definition]
        params = " ".join(f"({self.name(p)} : {p.type})" for p in self.params(definition))
        title, span = self.titles[definition], definition.span
        self.line(f"(def {title} {packed(definition.result)} ({params})", 0, span)
        redone = [Binding((t,), t.call, span) for t in self.uses.redone[definition] if t.call]
        self.block(definition.body, 2, span, redone)
        self.lines[-1] += ")"
        if definition.rule:
            self.rule(definition, *definition.rule)
        while self.pending:
            text, span = self.pending.pop()
            self.line(text, 0, span)

    def rule(self, function: Definition, mode: str, rule: Definition) -> None:
        """The derived function that calls a rule, which takes the atoms and then the seeds.

        The rule says nothing of what the function captures, so that must have no derivative.
        """
        params, captured = self.params(function), self.uses.captured[function]
        for term in captured:
            if not _is_inert(term):
                cause = f"a function that has a rule uses `{term.name or 'a float'}` from around it"
                raise Refusal(cause, "Pass it as a positional argument.", function.span, ())
        argument, own = packed([param.type for param in params]), len(function.params)
        seed, result = tangent(packed(function.result)), tangent(argument)
        seed, result = (seed, result) if mode == "rev" else (result, seed)
        seeds = [f"d'{k}" for k in range(len(function.result if mode == "rev" else params))]
        outs = [f"r'{k}" for k in range(len(rule.result))]
        operands: list[Operand] = [
            *function.params,
            *seeds[: len(rule.params) - own],
            *self.uses.captured[rule],
        ]
        zeros = [
            f"($prelude {self.form('$zero_tangent', [term])})" for term in captured if mode == "rev"
        ]
        call = self.form(self.titles[rule], operands)
        steps: list[tuple[Sequence[Operand], str]] = [(params, "x'"), (seeds, "d'"), (outs, call)]
        bindings = " ".join(f"({self.target(names)} {value})" for names, value in steps)
        header = f"(def [{mode} {self.titles[function]}] {result} ((x' : {argument}) (d' : {seed}))"
        self.line(f"{header} (let ({bindings}) {self.packed([*outs, *zeros])}))", 0, rule.span)

    def target(self, operands: Sequence[Operand]) -> str:
        names = list(map(self.name, operands)) or ["_"]
        return names[0] if len(names) == 1 else f"({' '.join(names)})"

    def block(
        self, block: Block, indent: int, span: Span | None, first: Sequence[Binding] = ()
    ) -> None:
        bindings = [*first, *(b for b in block.scope.bindings if id(b) in self.needed)]
        if not bindings:
            self.line(self.packed(block.results), indent, span)
            return
        self.line("(let (", indent, span)
        for binding in bindings:
            self.binding(binding, indent + 2)
        self.lines[-1] += ")"
        self.line(f"{self.packed(block.results)})", indent + 2, span)

    def binding(self, binding: Binding, indent: int) -> None:
        self.line(f"({self.target(binding.outs)} {self.opening(binding)}", indent, binding.span)
        for block in (blocks := _blocks(binding.op)):
            self.block(block, indent + 2, binding.span)
        self.lines[-1] += "))" if blocks else ")"

    def opening(self, binding: Binding) -> str:
        """An operation, up to its first block."""
        match binding.op:
            case Call(function, operands):
                is_hidden = self.has_company and not function.startswith(_FORMS)
                call = self.form(function, operands)
                return f"($prelude {call})" if is_hidden else call
            case Branch(condition):
                return f"(if {self.name(condition)}"
            case Directed(directive):
                return f"($with {quoted(directive)}"
            case Loop(index, count, slots):
                rounds = self.form(self.name(index), [] if count is None else [count])
                each = (self.form(s.kind, filter(None, [s.param, *s.operands])) for s in slots)
                return f"($loop {rounds} ({' '.join(each)})"
            case Invoke(Definition() as residual, operands, is_residual=True):
                unknowns = [f"u'{k}" for k in range(len(operands))]
                call = self.form(self.titles[residual], [*unknowns, *self.uses.captured[residual]])
                body = f"(let (({self.target(unknowns)} u')) {call})"
                function = f"(lam (u' : {packed(residual.result)}) {body})"
                return f"($prelude (implicit {function} {self.packed(operands)}))"
            case Invoke(callee, operands, transforms, extras):
                captured = self.uses.captured[callee] if isinstance(callee, Definition) else []
                title = self.titles[callee] if isinstance(callee, Definition) else callee
                title = self.transformed(title, binding) if transforms else title
                return self.form(title, [*operands, *captured, *(extra for extra, _ in extras)])

    def transformed(self, title: str, binding: Binding) -> str:
        """Declares a function that the compiler derives. See Note [Transforms in text]."""
        op = binding.op
        assert isinstance(op, Invoke)
        params: list[Type] = []
        if isinstance(op.callee, Definition):
            params = [param.type for param in self.params(op.callee)]
            title = f"[{title} {packed(params)}]"
        recipe = Recipe(title, op.transforms)
        if recipe not in self.derived:
            name = self.derived[recipe] = self.functions.fresh(f"derived{self.ending}")
            argument = packed([*params, *(t for _, t in op.extras)])
            result = packed([out.type for out in binding.outs])
            text = f"(edef {name} {result} {argument} ($is {quoted(recipe_text(recipe))}))"
            self.pending.append((text, binding.span))
        return self.derived[recipe]


def _is_inert(term: Term) -> bool:
    """Whether no transform can move it."""
    if term.is_inert or not any(map(has_derivative, leaves(term.type))):
        return True
    call = term.call
    return bool(
        call and (call.function == "stop_gradient" or all(map(_is_inert, _terms(call.operands))))
    )


def _word(name: str) -> str:
    """Python's names may hold marks that `.ks` does not take for letters."""
    return re.sub(r"[^\w.]", "_", name.strip("<>")) or "t"
