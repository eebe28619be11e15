"""The loop IR as text, for `ksc build --emit loops`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from ksc.lang.ir import Const, Function
from ksc.loops.affine import ZERO, Reg
from ksc.loops.ir import (
    Alloc,
    Assign,
    Check,
    Declare,
    For,
    If,
    Invoke,
    Let,
    Load,
    Operand,
    Parallel,
    Procedure,
    Statement,
    Statements,
    Store,
)


def print_procedures(procedures: Sequence[Procedure]) -> str:
    return "\n".join(line for procedure in procedures for line in _Printer().procedure(procedure))


class _Printer:
    def __init__(self) -> None:
        self._names: dict[Reg, str] = {}
        self._taken: Counter[str] = Counter()

    def name(self, reg: Reg) -> str:
        if reg not in self._names:
            stem = reg.name.replace(" ", "_")
            self._names[reg] = f"{stem}.{self._taken[stem]}" if self._taken[stem] else stem
            self._taken[stem] += 1
        return self._names[reg]

    def text(self, *operands: Operand) -> str:
        def one(operand: Operand) -> str:
            if isinstance(operand, Const):
                return repr(operand.value)
            return self.name(operand) if isinstance(operand, Reg) else operand.text(self.name)

        return ", ".join(map(one, operands))

    def procedure(self, procedure: Procedure) -> Iterator[str]:
        name, params = procedure.function.name.base.name, self.text(*procedure.params)
        yield f"procedure {name}({params}) -> {self.text(*procedure.results)}:"
        yield from self._block(procedure.body)
        yield ""

    def _block(self, statements: Statements) -> Iterator[str]:
        return (f"  {line}" for statement in statements for line in self._lines(statement))

    def _element(self, access: Load | Store) -> str:
        where = self.text(access.index)
        if lanes := access.lanes:
            where += "" if lanes.stride == ZERO else f" by {self.text(lanes.stride)}"
            where += f" where {self.text(lanes.mask)}" if lanes.mask else ""
        return f"{self.name(access.buffer)}[{where}]"

    def _lines(self, statement: Statement) -> Iterator[str]:
        text = self.text
        match statement:
            case Let(reg, name, _, args):
                yield f"{text(reg) + ' = ' if reg else ''}{name}({text(*args)})"
            case Declare(reg, init):
                yield f"var {text(reg)}" + (f" = {text(init)}" if init else "")
            case Assign(reg, value, reduction):
                yield f"{text(reg)} {'+' if reduction == 'add' else reduction or ''}= {text(value)}"
            case Alloc(buffer, extents, lifetime):
                yield f"{text(buffer)} = alloc({text(*extents)}) for the {lifetime.name.lower()}"
            case Load(reg):
                yield f"{text(reg)} = {self._element(statement)}"
            case Store(_, _, value, accumulate):
                yield f"{self._element(statement)} {'+=' if accumulate else '='} {text(value)}"
            case Check(test, args, _, sweeps):
                over = "".join(f", {text(count)} steps of {text(step)}" for step, count in sweeps)
                yield f"check {test.name.lower()}({text(*args)}){over}"
            case For(index, start, stop, body, step=step):
                limit = f" while {text(stop)}" if isinstance(stop, Reg) else text(stop)
                by = f" step {step}" if step > 1 else ""
                yield f"for {text(index)} in {text(start)}..{limit}{by}:"
                yield from self._block(body)
            case Parallel(start, stop, threads, body):
                part = f"{text(threads.start)}..{text(threads.stop)}"
                yield f"on threads, for {part} in parts of {text(start)}..{text(stop)}:"
                yield from self._block(body)
            case If(condition, then, otherwise):
                yield f"if {text(condition)}:"
                yield from self._block(then)
                if otherwise:
                    yield "else:"
                    yield from self._block(otherwise)
            case Invoke(outs, callee, args):
                function = callee if isinstance(callee, Function) else callee.function
                yield f"{text(*outs)} = call {function.name.base.name}({text(*args)})"
