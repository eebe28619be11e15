"""The grammar of the program that is being written. It is `.ks` with every result named.

    Binding = Term* = Call | Branch | Loop | Directed | Invoke
    Block   = Binding*, Operand*
    Operand = Term | a literal's text

Staging works with *atoms*, which become operands only when something uses them. An Integer atom
is a constant or a `Linear` sum of terms, so `(n - 1) - 1` and `n - 2` are one value.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from ksc.lang.errors import Span
from ksc.lang.types import BOOL, FLOAT, INTEGER, STRING, Tuple, Type
from ksc.transforms.recipes import Transform

COMPLEX = Tuple((FLOAT, FLOAT))
WORD = 2**63  # no Integer is larger in magnitude


@dataclass(eq=False, slots=True)
class Scope:
    """A block under construction. `depth` counts those around it."""

    depth: int
    bindings: list[Binding] = field(default_factory=list)
    assumed: dict[Term, bool] = field(default_factory=dict)  # by all that is written from now on


@dataclass(eq=False, slots=True, repr=False)
class Term:
    """A variable. Later ones have greater serial numbers."""

    type: Type
    scope: Scope
    serial: int
    name: str = ""  # the user's, if it has been given one
    call: Call | None = None  # that defines it
    twin: Operand | None = None  # what stands for it, if it turned out not to be needed
    is_double: bool = False  # see Note [Precision]
    is_inert: bool = False  # it is a global, or the like, which no transform moves
    is_state: bool = False  # a loop carries it, or it is such an array plus something

    # What is known of an Integer
    original: Int | None = None  # if it is a size of a transform's copy of an argument
    magnitude: int = WORD
    floors: tuple[Int, ...] = ()
    ceilings: tuple[Int, ...] = ()
    choices: tuple[Int, ...] = ()  # it equals one of these


@dataclass(frozen=True, slots=True)
class Linear:
    """constant + Σ coefficient * term, in order of serial number. It never overflows."""

    constant: int
    parts: tuple[tuple[Term, int], ...]

    @staticmethod
    def of(term: Term) -> Linear:
        return Linear(0, ((term, 1),))

    def __add__(self, other: Int) -> Int:
        if isinstance(other, int):
            return Linear(self.constant + other, self.parts)
        sums = dict(self.parts)
        for term, coefficient in other.parts:
            sums[term] = sums.get(term, 0) + coefficient
        parts = sorted((part for part in sums.items() if part[1]), key=lambda part: part[0].serial)
        constant = self.constant + other.constant
        return Linear(constant, tuple(parts)) if parts else constant

    def __mul__(self, factor: int) -> Int:
        parts = tuple([(term, factor * coefficient) for term, coefficient in self.parts])
        return Linear(factor * self.constant, parts) if factor else 0

    def __neg__(self) -> Int:
        return self * -1

    def __sub__(self, other: Int) -> Int:
        return self + -other

    def __rsub__(self, other: int) -> Int:
        return -self + other

    __radd__, __rmul__ = __add__, __mul__


Int: TypeAlias = int | Linear
Bool: TypeAlias = bool | Term
Atom: TypeAlias = Term | Linear | bool | int | float | complex | str
Operand: TypeAlias = Term | str


@dataclass(frozen=True, slots=True)
class Call:
    """A function of the prelude, or a form such as `tuple`."""

    function: str
    operands: tuple[Operand, ...]
    floats: bool = False  # it is cheap and cannot fail, so it stands as far out as it can
    has_effect: bool = False


@dataclass(frozen=True, slots=True)
class Block:
    scope: Scope
    results: tuple[Operand, ...]


@dataclass(frozen=True, slots=True)
class Branch:
    condition: Operand
    then: Block
    otherwise: Block


@dataclass(frozen=True, slots=True)
class Slot:
    """`carry`, `sum`, `stack` or `more`, as in `$loop`."""

    kind: str
    operands: tuple[Operand, ...] = ()
    param: Term | None = None


@dataclass(frozen=True, slots=True)
class Loop:
    index: Term
    count: Operand | None
    slots: tuple[Slot, ...]
    body: Block


@dataclass(frozen=True, slots=True)
class Directed:
    """`($with directive body)`"""

    directive: str
    body: Block


@dataclass(eq=False, slots=True)
class Definition:
    """A function. Whatever its body reads from around it is passed too, after `params`."""

    name: str
    span: Span | None
    params: tuple[Term, ...] = ()
    result: tuple[Type, ...] = ()
    body: Block | None = None
    rule: tuple[str, Definition] | None = None  # "rev" or "fwd"; see `_Printer.rule`


@dataclass(frozen=True, slots=True)
class Invoke:
    """A call of a definition, or by its name of a function that was written in `.ks`.

    With `transforms`, the callee is derived from that function, and takes `extras` last.
    """

    callee: Definition | str
    operands: tuple[Operand, ...]
    transforms: tuple[Transform, ...] = ()
    extras: tuple[tuple[Operand, Type], ...] = ()
    is_droppable: bool = False  # if nothing reads its results, whatever it checks or prints
    is_residual: bool = False  # then it is not called: this gives the operands, as its root


Op: TypeAlias = Call | Branch | Loop | Directed | Invoke


@dataclass(frozen=True, slots=True)
class Binding:
    outs: tuple[Term, ...]
    op: Op
    span: Span | None


_LITERAL_TYPES: dict[type, Type] = {
    Linear: INTEGER,
    bool: BOOL,
    int: INTEGER,
    float: FLOAT,
    complex: COMPLEX,
    str: STRING,
}


def type_of(atom: Atom) -> Type:
    return atom.type if isinstance(atom, Term) else _LITERAL_TYPES[type(atom)]


def as_atom(term: Term) -> Atom:
    return Linear.of(term) if term.type is INTEGER else term


def as_int(atom: Atom) -> Int:
    assert isinstance(atom, int | Linear)
    return atom


def as_bool(atom: Atom) -> Bool:
    assert isinstance(atom, bool | Term)
    return atom


def terms_in(atom: Atom) -> list[Term]:
    if isinstance(atom, Linear):
        return [term for term, _ in atom.parts]
    return [atom] if isinstance(atom, Term) else []


def depth_of(atom: Atom) -> int:
    """That of the outermost block in which the atom has a meaning."""
    return max([term.scope.depth for term in terms_in(atom)], default=0)
