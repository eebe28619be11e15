"""A body of the core IR as a `.ks` expression.

Leaves are put back together wherever a call or a result has a structured type. Each variable has
exactly its own type in the text, with `$as` wherever the IR relies on `conforms`.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from ksc.lang import ir
from ksc.lang.ir import Atom, Block, Body, Call, Carry, Const, Function, If, Loop, Stack, Sum, Var
from ksc.lang.prims import Prim
from ksc.lang.printer.layout import Doc, Form, form, width
from ksc.lang.types import BOG, UNIT, Tuple, Type, leaves, packed, rank_of, row_type

RESERVED = frozenset({"def", "edef", "rule", "let", "if", "assert", "tuple", ":", "$dummy"})
_WIDEST_NESTED = 60
_ESCAPES = {"\n": "\\n", "\t": "\\t", '"': '\\"', "\\": "\\\\"}


class Naming(Protocol):
    """How a body refers to functions."""

    def call(self, function: Function, operands: Sequence[Doc]) -> Doc: ...

    def is_free(self, name: str) -> bool:
        """Whether this name surely means the prelude's function."""


class Names:
    """Hands out distinct names, as like their hints as they can be."""

    def __init__(self, separator: str) -> None:
        self.separator, self.taken = separator, {"_", "true", "false", *RESERVED}
        self.counts: Counter[str] = Counter()

    def fresh(self, hint: str) -> str:
        stem = re.sub(r'[\s()\[\]{}";#`]', "_", hint)
        name = stem = stem if stem[:1] not in "0123456789+-." else f"x{stem}"
        while name in self.taken:
            self.counts[stem] += 1
            name = f"{stem}{self.separator}{self.counts[stem]}"
        self.taken.add(name)
        return name


def quoted(text: str) -> str:
    escaped = (_ESCAPES.get(c, c if c.isprintable() else f"\\{ord(c)}\\&") for c in text)
    return f'"{"".join(escaped)}"'


def literal(constant: Const) -> str:
    match constant.value:
        case None:
            return f"($dummy {BOG})" if constant.type is BOG else "(tuple)"
        case bool(truth):
            return str(truth).lower()
        case str(text):
            return quoted(text)
        case float(x) if not math.isfinite(x):
            return "+nan.0" if math.isnan(x) else f"{x:+}.0"
    return str(constant.value)


def _seen_as(t: Type, actual: Type, doc: Doc) -> Doc:
    return doc if t == actual else Form(["$as", str(t), doc], indent=2)


def _with(directives: Sequence[ir.Directive], doc: Doc) -> Doc:
    for directive in reversed(directives):
        if directive.span:  # any other is a mark of the compiler's own, which it would not read
            doc = Form(["$with", quoted(str(directive)), doc], indent=2)
    return doc


class _Leaf(NamedTuple):
    doc: Doc
    type: Type


def _assembled(t: Type, parts: Iterator[_Leaf]) -> Doc:
    """The value of type `t` that is made of the next leaves."""
    if isinstance(t, Tuple) and t.members:
        return form("tuple", *[_assembled(member, parts) for member in t.members])
    own = [next(parts) for _ in leaves(t)]
    doc = own[0].doc if len(own) == 1 else form("tuple", *[leaf.doc for leaf in own])
    return _seen_as(t, packed([leaf.type for leaf in own]), doc)


class _Steps:
    """The bindings of one `let`. The latest values wait, in case their only use comes next."""

    def __init__(self) -> None:
        self.done: list[Form] = []
        self.waiting: list[tuple[Var, Doc]] = []


class Unparser:
    """Prints one body."""

    def __init__(self, naming: Naming, body: Body) -> None:
        self.naming, self.body = naming, body
        self.names = Names("_")
        self.spelling: dict[Var, str] = {}
        self.uses = Counter(body.block.results)
        for binding in ir.walk(body.block):
            self.uses.update(ir.operands(binding.op))
            for inner in ir.blocks(binding.op):
                self.uses.update(inner.results)

    def definition(
        self, params: Sequence[ir.Param], result: Type, directive: ir.Directive | None = None
    ) -> tuple[Doc, Doc]:
        """The parameter list, and the expression."""
        steps, declared, remaining = _Steps(), [], iter(self.body.params)
        for param, name in [(param, self.names.fresh(param.name)) for param in params]:
            declared.append(f"({name} : {param.type})")
            own = [next(remaining) for _ in leaves(param.type)]
            if [var.type for var in own] == [param.type]:
                self.spelling[own[0]] = name
            elif any(self.uses[var] and var.type != UNIT for var in own):
                self.bind(steps, own, param.type, name)
        listed = declared[0] if len(declared) == 1 else Form(declared, 1)
        return listed, _with(
            [directive] if directive else [], self.block(self.body.block, result, steps)
        )

    def name(self, var: Var) -> str:
        if var.type == UNIT or not self.uses[var]:
            return "_"
        self.spelling[var] = self.names.fresh(var.name if var.name != "_" else "t")
        return self.spelling[var]

    def flush(self, steps: _Steps) -> None:
        steps.done += [Form([self.name(var), doc], indent=2) for var, doc in steps.waiting]
        steps.waiting.clear()

    def bind(self, steps: _Steps, outs: Sequence[Var], t: Type, doc: Doc) -> None:
        self.flush(steps)
        if outs:
            doc = _seen_as(packed([out.type for out in outs]), t, doc)
        names = [self.name(out) for out in outs] or ["_"]
        target = names[0] if len(names) == 1 else Form(names, 1)
        on_one_line = width(target) < 16 or width(target) + width(doc) < 70
        steps.done.append(Form([target, doc], 2 if on_one_line else 1, indent=1))

    def operands(self, steps: _Steps, atoms: Sequence[Atom]) -> Iterator[_Leaf]:
        """Nests the waiting values that come last and in order, which keeps the order of work."""
        nested: dict[Atom, Doc] = {}
        for atom in reversed(atoms):
            if steps.waiting and steps.waiting[-1][0] is atom:
                nested[atom] = steps.waiting.pop()[1]
        if not set(atoms).isdisjoint(var for var, _ in steps.waiting):
            self.flush(steps)
        return iter([_Leaf(nested.get(atom) or self.atom(atom), atom.type) for atom in atoms])

    def atom(self, atom: Atom) -> str:
        if isinstance(atom, Const):
            return literal(atom)
        if atom.type == UNIT:
            return "(tuple)"
        if atom not in self.spelling:  # free in the body
            self.name(atom)
        return self.spelling[atom]

    def block(self, block: Block, result: Type, steps: _Steps | None = None) -> Doc:
        steps, value = steps or _Steps(), None
        for binding in block.bindings:
            outs = binding.outs
            doc, t = self.operation(steps, binding.op, outs)
            if binding is block.bindings[-1] and outs and outs == block.results:
                value = _seen_as(result, t, doc)
            elif self.can_nest(binding, t, doc):
                steps.waiting.append((outs[0], doc))
            else:
                self.bind(steps, outs, t, doc)
        if value is None:
            parts = self.operands(steps, block.results or [ir.NOTHING])
            value = _assembled(result, parts) if leaves(result) else form("$dummy", str(result))
        self.flush(steps)
        if not steps.done:
            return value
        bindings = steps.done[0] if len(steps.done) == 1 else Form(steps.done, 1, 1, tall=True)
        return Form(["let", bindings, value], indent=2)

    def can_nest(self, binding: ir.Binding, t: Type, doc: Doc) -> bool:
        match binding:
            case ir.Binding((out,), Call()) if out.type == t != UNIT and self.uses[out] == 1:
                return width(doc) < _WIDEST_NESTED
        return False

    def operation(self, steps: _Steps, op: ir.Op, outs: Sequence[Var]) -> tuple[Doc, Type]:
        """An expression, and the type that the checker will find for it."""
        operands = self.operands(steps, ir.operands(op))
        if isinstance(op, Call):
            return self.call(op, operands), op.function.result
        self.flush(steps)  # the blocks may read what is waiting
        t = packed([out.type for out in outs])
        if isinstance(op, If):
            arms = self.block(op.then, t), self.block(op.otherwise, t)
            return form("if", next(operands).doc, *arms), t
        return _with(op.directives, self.loop(op, outs, operands)), t

    def call(self, call: Call, operands: Iterator[_Leaf]) -> Doc:
        argument = call.function.arg_type
        spread = isinstance(argument, Tuple) and len(argument.members) != 1
        types = argument.members if isinstance(argument, Tuple) and spread else (argument,)
        docs = [_assembled(t, operands) for t in types]
        if call.prim in (Prim.AT, Prim.SIZE) and rank_of(types[1]) == 1:
            sugar = ["index", *docs] if call.prim is Prim.AT else ["size", docs[1]]
            if self.naming.is_free(str(sugar[0])):
                return Form(sugar)
        return self.naming.call(call.function, docs)

    def loop(self, loop: Loop, outs: Sequence[Var], operands: Iterator[_Leaf]) -> Doc:
        count = [next(operands).doc] if loop.count else []
        index = self.spelling[loop.index] = self.names.fresh(loop.index.name)
        slots, given, found = [], [], []
        for slot, out, result in zip(loop.slots, outs, loop.body.results, strict=True):
            wanted, own = result.type, out.type
            match slot:
                case Carry(param):
                    wanted = own = param.type
                    slots.append(form("carry", self.name(param), _assembled(own, operands)))
                case Sum(None):
                    wanted = own
                    slots.append(form("sum"))
                case Sum(init):
                    start = _assembled(own, operands)
                    slots.append(form("sum") if init == ir.ZERO.get(own) else form("sum", start))
                case Stack(extents):
                    wanted = row_type(own)
                    slots.append(form("stack", *[next(operands).doc for _ in extents]))
                case _:
                    slots.append(form("more"))
            given.append(wanted)
            found.append(own)
        body = self.block(loop.body, packed(given))
        sugar = {"stack": "build", "sum": "sumbuild"}.get(str(slots[0].parts[0]) if slots else "")
        if sugar and len(slots) == len(slots[0].parts) == 1 and self.naming.is_free(sugar):
            step = Form(["lam", f"({index} : Integer)", body], indent=2)
            return Form([sugar, *count, step], indent=2)
        whole = Form(["$loop", form(index, *count), Form(slots, 1), body], indent=2)
        return _seen_as(packed([out.type for out in outs]), packed(found), whole)
