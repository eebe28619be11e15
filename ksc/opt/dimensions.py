"""Which of a body's sizes is the number of dimensions of a space, and so probably 2 or 3.

These are the signs that a size d is one:

    each sample has a length           sqrt (sumbuild d ...)
    each sample has a square matrix    m[sample][i][j], in a deepest nest that ends in loops over d
    a nest has a version for it        if d = 3 then loop ..., as `unswitch` makes for a determinant

All of this is a guess, as is which other sizes equal d. A wrong one costs only time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import TypeAlias

from ksc.lang.errors import Span
from ksc.lang.ir import (
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Const,
    If,
    Loop,
    Sum,
    Var,
    blocks,
    integer,
    reads,
    walk,
)
from ksc.lang.prims import Prim
from ksc.lang.types import BOOL, INTEGER, scalar_of
from ksc.opt.definitions import Definitions
from ksc.opt.facts import Facts

DIMENSIONS = integer(3), integer(2)
_UNDER_A_ROOT = frozenset({Prim.ADD, Prim.MAX, Prim.MUL})

_Nest: TypeAlias = tuple[Loop, ...]  # the loops around a binding, outermost first


@dataclass(frozen=True, slots=True)
class Dimension:
    """`sizes` gives, from the body's parameters and without failing, all that should equal it."""

    sizes: Block
    span: Span | None  # of the first sign


def find_dimension(body: Body, facts: Facts) -> Dimension | None:
    classes = _Classes(body, facts)
    nested = list(_nested(body.block, ()))
    if not (signs := list(_signs(nested, classes))):
        return None
    [(size, _)] = Counter(size for size, _ in signs).most_common(1)
    members = classes.members({size, *_companions(size, nested, classes)})
    span = next(span for each, span in signs if each == size)
    return Dimension(Block(tuple(classes.bindings), members), span)


def _nested(block: Block, nest: _Nest) -> Iterator[tuple[Binding, _Nest]]:
    for binding in block.bindings:
        yield binding, nest
        for inner in blocks(op := binding.op):
            yield from _nested(inner, (*nest, op) if isinstance(op, Loop) else nest)


class _Classes:
    """The Integers that are known as a body starts, in classes that it expects to be equal."""

    def __init__(self, body: Body, facts: Facts) -> None:
        self.code = Definitions.of(body.block)
        self.bindings: list[Binding] = []  # that compute them
        self._known: dict[Atom, None] = dict.fromkeys(body.params)
        self._parent: dict[Atom | None, Atom] = {}
        for each in body.block.bindings:
            is_total = isinstance(each.op, Call) and facts.is_total(each.op)
            is_size = len(each.outs) == 1 and each.outs[0].type in (INTEGER, BOOL)
            if is_total and is_size and all(x in self._known for x in reads(each.op)):
                self.bindings.append(each)
                self._known[each.outs[0]] = None
        for each in walk(body.block):
            match each.op:
                case Call(Prim.REQUIRE, (test, *_)):
                    for pair in self.code.equations(test):
                        self._join(*pair)
                case Call(Prim.EXTENT, (n,)) | Call(Prim.SELECT, (_, n, Const(0))):
                    self._join(n, each.outs[0])

    def of(self, size: Atom | None) -> Atom | None:
        """The member that stands for its class."""
        while size in self._parent:
            size = self._parent[size]
        return size if size and size in self._known and size.type is INTEGER else None

    def members(self, classes: Set[Atom | None]) -> tuple[Atom, ...]:
        return tuple(each for each in self._known if self.of(each) in classes)

    def of_indices(self) -> Iterator[Atom | None]:
        """Those that measure an array of Integers, and so count corners or neighbours."""
        for each in self.bindings:
            match each.op:
                case Call(Prim.SIZE, (_, array)) if scalar_of(array.type) is INTEGER:
                    yield self.of(each.outs[0])

    def _join(self, one: Atom, other: Atom) -> None:
        first, second = self.of(one), self.of(other) or other
        if first and first != second and isinstance(second, Var):
            self._parent[second] = first


def _signs(
    nested: Sequence[tuple[Binding, _Nest]], classes: _Classes
) -> Iterator[tuple[Atom, Span | None]]:
    """A class, for each sign that it is a number of dimensions."""
    deepest = max([len(nest) for _, nest in nested], default=0)
    for binding, nest in nested:
        samples = next((loop for loop in nest if not loop.sequential), None)
        found: list[Atom | None] = []
        match binding.op:
            case Call(Prim.SQRT, (square,)) if samples:
                found = _summed_over(square, classes.code)
            case Call(Prim.AT) if samples and len(nest) == deepest:
                found = [_side(binding.outs[0], nest[nest.index(samples) :], classes)]
            case If(test, then) if any(len(loops) > 1 for _, loops in _nested(then, ())):
                found = [n for n, value in classes.code.equations(test) if value in DIMENSIONS]
        for size in filter(None, map(classes.of, found)):
            if size != classes.of(samples.count if samples else None):
                yield size, binding.span


def _summed_over(square: Atom, code: Definitions) -> list[Atom | None]:
    """A length may be softened, as in sqrt (Σ x² + ε), or share its root with another."""
    op = code.op_of(square)
    terms = op.args if isinstance(op, Call) and op.prim in _UNDER_A_ROOT else [square]
    made = filter(None, map(code.slot_of, terms))
    return [loop.count for loop, slot, _ in made if isinstance(slot, Sum)]


def _side(element: Atom, nest: _Nest, classes: _Classes) -> Atom | None:
    """That of a square matrix which is read here, and differs from one sample to the next."""
    array, indices = classes.code.path_to(element)
    size = classes.of(nest[-1].count)
    is_side = [classes.of(loop.count) == size for loop in nest]
    sides = {loop.index for loop in nest[is_side.index(True) :]}
    if is_side != sorted(is_side) or len(sides.intersection(indices[-2:])) < 2:
        return None
    varying: set[Atom] = {nest[0].index}
    for each in walk(nest[0].body):
        if not varying.isdisjoint(reads(each.op)):
            varying.update(each.outs)
    return None if varying.isdisjoint([array, *indices[:-2]]) else size


def _companions(
    size: Atom, nested: Sequence[tuple[Binding, _Nest]], classes: _Classes
) -> set[Atom | None]:
    """The classes of the loops within those over a size: a map into a space is taken for square.

    With one side unrolled, a product would be slower than with neither.
    """
    inside: set[Atom | None] = set()
    others = {None, *classes.of_indices()}
    for nest in {nest for _, nest in nested if nest}:
        outermost, *rest = (classes.of(loop.count) for loop in nest)
        others.add(outermost)
        inside.update(rest[rest.index(size) :] if size in rest else ())
    return inside - others
