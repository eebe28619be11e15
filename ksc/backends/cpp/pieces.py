"""Cuts a long block into pieces, each of which becomes a C++ function of its own.

The time that a C++ compiler takes grows with the square of a function's length, or faster. Pieces
keep it linear. A register that is used outside the piece that defines it lives in a struct, from
which each piece that needs it takes a local copy.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ksc.loops.affine import Reg
from ksc.loops.ir import Assign, For, Statement, Statements, defined, nested, walk

LONGEST_BLOCK = 1000  # statements, with the nested ones
LONGEST_PIECE = 250


@dataclass(frozen=True, slots=True)
class Piece:
    statements: Statements
    imports: list[Reg]  # used here, but defined earlier
    changes: list[Reg]  # those of the imports that are assigned here
    exports: list[Reg]  # defined here, and used by a later piece


class Cutter:
    """A block is cut if it is too long once the blocks within it have been."""

    def __init__(self) -> None:
        self._lengths: dict[Statement, int] = {}

    def pieces(self, block: Statements) -> list[Piece]:
        """No pieces, if the block may stay as it is."""
        lengths = list(map(self._length, block))
        return _pieces(block, lengths) if sum(lengths) > LONGEST_BLOCK else []

    def _length(self, statement: Statement) -> int:
        if not (blocks := nested(statement)):
            return 1
        if statement not in self._lengths:
            totals = [sum(map(self._length, block)) for block in blocks]
            left = [n if n <= LONGEST_BLOCK else n // LONGEST_PIECE for n in totals]
            self._lengths[statement] = 1 + sum(left)
        return self._lengths[statement]


def _pieces(block: Statements, lengths: list[int]) -> list[Piece]:
    found: list[Piece] = []
    needed_later: set[Reg] = set()
    for run in reversed(list(_runs(block, lengths))):
        every = list(walk(run))
        own = {reg for statement in every for reg in defined(statement)}
        changed = {reg for statement in every for reg in _assigned(statement)} - own
        imports = ({reg for statement in every for reg in statement.reads} - own) | changed
        exports = own & needed_later
        found.append(Piece(run, in_order(imports), in_order(changed), in_order(exports)))
        needed_later -= own
        needed_later |= imports
    return found[::-1]


def in_order(regs: Iterable[Reg]) -> list[Reg]:
    return sorted(regs, key=lambda reg: reg.number)


def _runs(block: Statements, lengths: list[int]) -> Iterator[Statements]:
    start = total = 0
    for end, length in enumerate(lengths):
        if total and total + length > LONGEST_PIECE:
            yield block[start:end]
            start, total = end, 0
        total += length
    yield block[start:]


def _assigned(statement: Statement) -> Iterable[Reg]:
    match statement:
        case Assign(reg):
            return (reg,)
        case For():
            return statement.roots
    return ()
