"""The loop IR as text, for `ksc build --emit loops`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from ksc.lang.ir import Const
from ksc.lang.prims import Prim
from ksc.loops.affine import ZERO, Reg
from ksc.loops.ir import (
    WIDE,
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
    Product,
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
        signature = procedure.signature
        name, params = signature.function.name.base.name, self.text(*signature.params)
        yield f"procedure {name}({params}) -> {self.text(*signature.results)}:"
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

    def _range(self, loop: For) -> str:
        stop = self.text(loop.stop)
        text = f"{self.text(loop.start)}..{stop if loop.count else f' while {stop}'}"
        text += f" step {loop.step}" if loop.step > 1 else ""
        return text + (f" on {loop.vectors.count} vectors" if loop.vectors else "")

    def _lines(self, statement: Statement) -> Iterator[str]:
        text = self.text
        match statement:
            case Let(reg, op, args):
                fused = " unrounded" if statement.fusable else ""
                yield f"{text(reg) + ' = ' if reg else ''}{op.name}({text(*args)}){fused}"
            case Declare(reg, init):
                yield f"var {text(reg)}" + (f" = {text(init)}" if init else "")
            case Assign(reg, value, reduction):
                sign = "+" if reduction is Prim.ADD else reduction.value if reduction else ""
                yield f"{text(reg)} {sign}= {text(value)}"
            case Alloc(buffer, extents, lifetime):
                wide = " in float64" if buffer.type == WIDE else ""
                owner = lifetime.name.lower()
                yield f"{text(buffer)} = alloc({text(*extents)}){wide} for the {owner}"
            case Load(reg):
                yield f"{text(reg)} = {self._element(statement)}"
            case Store(_, _, value, accumulate):
                yield f"{self._element(statement)} {'+=' if accumulate else '='} {text(value)}"
            case Check(test, args, _, sweeps):
                over = "".join(f", {text(count)} steps of {text(step)}" for step, count in sweeps)
                yield f"check {test.name.lower()}({text(*args)}){over}"
            case For(index, body=body):
                yield f"for {text(index)} in {self._range(statement)}:"
                yield from self._block(body)
            case Parallel(start, stop, (first, last), body):
                part = f"{text(first)}..{text(last)} in parts of {text(start)}..{text(stop)}"
                own = "".join(f", {text(b.copy)} for {text(b.original)}" for b in statement.buffers)
                yield f"on threads, for {part}{own}:"
                yield from self._block(body)
            case Product():
                yield "as a matrix product:"
                yield from self._block(statement.nest)
            case If(condition, then, otherwise):
                yield f"if {text(condition)}:"
                yield from self._block(then)
                if otherwise:
                    yield "else:"
                    yield from self._block(otherwise)
            case Invoke(outs, _, args):
                yield f"{text(*outs)} = call {statement.function.name.base.name}({text(*args)})"
