"""Loop fission: cut a loop over a block of samples at each product, which then serves them all.

    for i: a; for k: (b; y = M x; c)
      =>   (for i: a); for k: ((for i: b); Y = M X; (for i: c))

What one piece hands to another is expanded: it gets a place for each sample, and those lie side by
side, so that every piece can have the samples in its lanes.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ksc.lang.types import BOOL, FLOAT, INTEGER
from ksc.loops.affine import Affine, Reg
from ksc.loops.context import Target
from ksc.loops.dependence import Mode, access_of
from ksc.loops.edit import Code, cloned, with_accesses, with_nested
from ksc.loops.ir import (
    WIDE,
    Alloc,
    Assign,
    Declare,
    For,
    If,
    Let,
    Lifetime,
    Load,
    Product,
    Statement,
    Statements,
    Store,
    defined,
    operand_of,
    walk,
    zero_of,
)
from ksc.loops.products.lifting import for_all

_NUMBERS = FLOAT, INTEGER, BOOL, WIDE


def own_registers(loop: For) -> set[Reg]:
    """Those that are not plainly the same for every iteration."""
    accesses = filter(None, map(access_of, loop.inside))
    own = {loop.index, *(each.buffer for each in accesses if each.mode is not Mode.READ)}
    own |= loop.changing - loop.local
    for statement in loop.inside:
        is_function = isinstance(statement, Load | For) or (
            isinstance(statement, Let) and statement.op.is_pure
        )
        if not (is_function and own.isdisjoint(statement.reads)):
            own.update(defined(statement))
    return own


def distributed(loop: For, room: Affine, target: Target) -> Statements | None:
    """The pieces of a loop whose iterations are independent, and at most `room` in number."""
    fission = _Fission(loop, room, target)
    pieces = fission.cut(loop.body)
    return fission.joined(pieces) if fission.is_possible(pieces) else None


def _has_product(statement: Statement) -> bool:
    return any(isinstance(each, Product) for each in walk((statement,)))


def _touched(statements: Statements) -> set[Reg]:
    every = list(walk(statements))
    assigned = {each.reg for each in every if isinstance(each, Assign)}
    return assigned.union(*(each.reads for each in every))


class _Fission:
    def __init__(self, loop: For, room: Affine, target: Target) -> None:
        self.loop, self.room, self.target = loop, room, target
        self.own, self.sample = own_registers(loop), Affine.of(loop.index) - loop.start
        self.pieces: set[For] = set()
        self.shared: set[Reg] = set()  # own registers that are used outside the piece that has them
        self.places: dict[Reg, Reg] = {}  # the buffers of those that are numbers

    def cut(self, statements: Statements) -> Statements:
        """A piece is a copy of the loop. What is alike for all samples is made again after it."""
        done, run = Code(), Code()

        def close() -> None:
            if run:
                self.pieces.add(piece := replace(self.loop, body=tuple(run), is_block=True))
                done.extend([piece, *filter(self._is_alike, run)])
                run.clear()

        last_cut = max((k for k, s in enumerate(statements) if _has_product(s)), default=-1)
        for position, statement in enumerate(statements):
            if _has_product(statement):
                close()
                done.append(with_nested(statement, self.cut))
            elif (
                isinstance(statement, Alloc)
                and position < last_cut
                and self._outlasts_piece(statement, statements[position:])
            ):
                if any(not statement.reads.isdisjoint(defined(each)) for each in run):
                    close()
                done.append(statement)
            else:
                run.append(statement)
        close()
        return tuple(done)

    def _is_alike(self, statement: Statement) -> bool:
        made = defined(statement)
        return isinstance(statement, Let | Load) and bool(made) and self.own.isdisjoint(made)

    @staticmethod
    def _outlasts_piece(alloc: Alloc, rest: Statements) -> bool:
        cut = next(k for k, each in enumerate(rest) if _has_product(each))
        return alloc.buffer in _touched(rest[cut:])

    def _skeleton(self, statements: Statements) -> Iterator[Statement]:
        """The pieces, and all that lies outside them."""
        for each in statements:
            yield each
            if isinstance(each, If):
                yield from self._skeleton(each.then + each.otherwise)
            elif isinstance(each, For) and each not in self.pieces:
                yield from self._skeleton(each.body)

    def is_possible(self, statements: Statements) -> bool:
        """Only numbers, and buffers of them, can be expanded."""
        own, expanded = self.own & self.loop.local - {self.loop.index}, set()
        for each in self._skeleton(statements):
            match each:
                case For() if each in self.pieces:
                    self.shared |= own & _touched(each.body) - each.local
                case Product():
                    self.shared |= own & each.reads
                    if any(not reg.pointer for reg in own & each.reads):
                        return False
                case For(keeps_heap=True):
                    return False
                case _ if not self.own.isdisjoint(each.reads):
                    return False
                case Alloc(buffer):
                    expanded.add(buffer)
        self.shared |= expanded
        escapes = any(isinstance(s, Let) and s.reads & expanded for s in self.loop.inside)
        return not escapes and all(
            reg.type in _NUMBERS and reg.pointer == (reg in expanded) for reg in self.shared
        )

    def joined(self, statements: Statements) -> Statements:
        code = Code()
        for each in statements:
            match each:
                case For() if each in self.pieces:
                    code += self._piece(each)
                case Product():
                    code.append(for_all(with_accesses(each, self._expanded), self.loop))
                case Alloc(_, extents):
                    code.append(replace(each, extents=(*extents, self.room)))
                case _:
                    code.append(with_nested(each, self.joined))
        return tuple(code)

    def _expanded(self, access: Load | Store) -> Load | Store:
        if access.buffer not in self.shared:
            return access
        index, subscripts = access.index * self.room + self.sample, access.subscripts
        return replace(access, index=index, subscripts=(self.sample, *subscripts))

    def _piece(self, piece: For) -> Code:
        """It starts by loading the numbers that it is handed, and ends by storing its own."""
        code, start, end = Code(), Code(), Code()
        made = {reg for each in piece.body for reg in defined(each)}
        numbers = (made | _touched(piece.body)) & self.shared
        for reg in _in_order([reg for reg in numbers if not reg.pointer]):
            if reg in made:
                is_wide = reg.is_sum and reg.type is FLOAT and self.target.float32
                self.places[reg] = Reg(reg.name, WIDE if is_wide else reg.type, pointer=True)
                code.append(Alloc(self.places[reg], (self.room,), Lifetime.BLOCK, None))
            place = Store(self.places[reg], self.sample, operand_of(reg), False, (self.sample,))
            load = Load(reg, place.buffer, place.index, place.subscripts)
            if reg in made:
                end.append(place)
            elif reg not in piece.changing:
                start.append(load)
            elif reg.is_sum and not any(reg in each.reads for each in piece.inside):
                start.append(Declare(reg, zero_of(reg.type)))
                end.append(replace(place, accumulate=True))
            else:
                load = replace(load, reg=Reg(reg.name, reg.type))
                start += load, Declare(reg, operand_of(load.reg))
                end.append(place)
        body = [with_accesses(each, self._expanded) for each in piece.body]
        code.append(cloned(replace(piece, body=(*start, *body, *end))))
        return code


def _in_order(regs: Collection[Reg]) -> Sequence[Reg]:
    return sorted(regs, key=lambda reg: reg.number)
