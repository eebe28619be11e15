"""Types, and how a value of any type is laid out as a row of leaves.

Note [Leaves]
The core IR has no tuples. A value is a row of *leaves*, each a scalar or a tensor of one kind of
scalar, and a tensor of tuples is a tuple of tensors:

    (Tuple Integer (Vec (Tuple Float Bool)))   ~   Integer, (Vec Float), (Vec Bool)

So zips and projections cost nothing, and every analysis is exact per member. The empty tuple is a
leaf too, which makes the leaves of a type and of its tangent correspond one to one.

Note [Regularity]
`(Tensor 2 Float)` is a `(Vec (Vec Float))` whose rows are known to be equally long. The two share
one representation, so the first may stand wherever the second is expected (`conforms`). The
optimiser narrows types in this way whenever it can show that an array is rectangular.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import TypeAlias


class Scalar(Enum):
    FLOAT = "Float"
    INTEGER = "Integer"
    BOOL = "Bool"
    STRING = "String"
    BOG = "$Bog"  # an opaque box of leaves: what a forward pass saves for its reverse pass

    __hash__ = object.__hash__

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True, slots=True)
class Tuple:
    members: tuple[Type, ...]

    def __str__(self) -> str:
        return f"({' '.join(['Tuple', *map(str, self.members)])})"


@dataclass(frozen=True, slots=True)
class Tensor:
    rank: int
    element: Type

    def __str__(self) -> str:
        return f"(Vec {self.element})" if self.rank == 1 else f"(Tensor {self.rank} {self.element})"


@dataclass(frozen=True, slots=True)
class Lam:
    argument: Type
    result: Type

    def __str__(self) -> str:
        return f"(Lam {self.argument} {self.result})"


@dataclass(frozen=True, slots=True)
class LinearMap:
    argument: Type
    result: Type

    def __str__(self) -> str:
        return f"(LM {self.argument} {self.result})"


Type: TypeAlias = Scalar | Tuple | Tensor | Lam | LinearMap

FLOAT, INTEGER, BOOL, STRING, BOG = Scalar
UNIT = Tuple(())

# A sparse matrix: the values, their columns, where each row starts, and the number of columns.
CSR = Tuple((Tensor(1, FLOAT), Tensor(1, INTEGER), Tensor(1, INTEGER), INTEGER))


def packed(types: Sequence[Type]) -> Type:
    """The arity rule: one operand is itself, and any other number is their tuple."""
    return types[0] if len(types) == 1 else Tuple(tuple(types))


def index_type(rank: int) -> Type:
    return packed([INTEGER] * rank)


@cache
def tangent(t: Type) -> Type:
    match t:
        case Tuple(members):
            return Tuple(tuple(map(tangent, members)))
        case Tensor(rank, element):
            return Tensor(rank, tangent(element))
    return t if t in (FLOAT, BOG) else UNIT


def shape_type(t: Type) -> Type:
    """The type of `(shape x)`."""
    if not any(isinstance(leaf, Tensor) for leaf in leaves(t)):
        return UNIT
    if isinstance(t, Tensor):
        inner = shape_type(t.element)
        return index_type(t.rank) if inner == UNIT else Tensor(t.rank, inner)
    assert isinstance(t, Tuple)
    return Tuple(tuple(map(shape_type, t.members)))


@cache
def leaves(t: Type) -> tuple[Type, ...]:
    """See Note [Leaves]. Functions and linear maps exist only while checking, and have none."""
    match t:
        case Tuple(members) if members:
            return tuple(leaf for member in members for leaf in leaves(member))
        case Tensor(rank, element):
            return tuple(Tensor(rank, leaf) for leaf in leaves(element))
        case Lam() | LinearMap():
            return ()
    return (t,)


# The rest of this module is about leaves alone.


def scalar_of(leaf: Type) -> Type:
    while isinstance(leaf, Tensor):
        leaf = leaf.element
    return leaf


def with_scalar(leaf: Type, scalar: Type) -> Type:
    return (
        Tensor(leaf.rank, with_scalar(leaf.element, scalar)) if isinstance(leaf, Tensor) else scalar
    )


def depth(leaf: Type) -> int:
    """How many indices it takes to reach a scalar."""
    return leaf.rank + depth(leaf.element) if isinstance(leaf, Tensor) else 0


def rank_of(leaf: Type) -> int:
    """How many leading axes have one extent each."""
    return leaf.rank if isinstance(leaf, Tensor) else 0


def is_flat(leaf: Type) -> bool:
    """Whether this is a tensor that is rectangular all the way down."""
    return isinstance(leaf, Tensor) and not isinstance(leaf.element, Tensor)


def flattened(leaf: Type) -> Type:
    """The narrowest type of the same depth."""
    return Tensor(depth(leaf), scalar_of(leaf)) if isinstance(leaf, Tensor) else leaf


def has_derivative(leaf: Type) -> bool:
    return scalar_of(leaf) in (FLOAT, BOG)


def row_type(t: Type) -> Type:
    """What is left when the first axis is indexed."""
    assert isinstance(t, Tensor)
    return t.element if t.rank == 1 else Tensor(t.rank - 1, t.element)


def stacked_type(row: Type, *, regular: bool) -> Tensor:
    """A tensor of such rows; `regular` says that they all have the same leading extents."""
    if regular and isinstance(row, Tensor):
        return Tensor(row.rank + 1, row.element)
    return Tensor(1, row)


def widest(a: Type, b: Type) -> Type:
    """The type of a value that is an `a` or a `b`. See Note [Regularity]."""
    if a == b or not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        return a
    return stacked_type(widest(row_type(a), row_type(b)), regular=a.rank > 1 and b.rank > 1)


def narrowest(a: Type, b: Type) -> Type:
    """The type of a value that is both an `a` and a `b`. See Note [Regularity]."""
    if a == b or not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        return a
    return stacked_type(narrowest(row_type(a), row_type(b)), regular=a.rank > 1 or b.rank > 1)


def conforms(actual: Type, expected: Type) -> bool:
    """Whether `actual` may stand for `expected`. See Note [Regularity]."""
    return actual == expected or (
        flattened(actual) == flattened(expected) and widest(actual, expected) == expected
    )
