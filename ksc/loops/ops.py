"""The operations of the loop IR, each with its signature, cost and effects.

An edef is an operation too. Passes know one only by its `prim`, and any other edef is opaque.
None has any code here: the emitter and the interpreter each give them their meaning.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, Flag, auto
from functools import cache

from ksc.lang.ir import Function
from ksc.lang.prims import Prim
from ksc.lang.symbols import Symbols
from ksc.lang.types import BOG, BOOL, FLOAT, INTEGER, UNIT, Tensor, Type, scalar_of
from ksc.opt.facts import Traits


class Shape(Enum):
    SCALAR = auto()
    VECTOR = auto()
    ARRAY = auto()  # a handle, whose layout is known only at run time
    BUFFER = auto()


@dataclass(frozen=True, slots=True)
class Sort:
    """What an operand or a result must be. None allows anything.

    The `generic` operands and result of one operation all hold the same kind of scalar.
    """

    shape: Shape | None
    scalar: Type | None = None
    generic: bool = False


_INTEGER, _FLOAT, _BOOL, _BOX = (Sort(Shape.SCALAR, t) for t in (INTEGER, FLOAT, BOOL, BOG))
_INTEGERS, _FLOATS, _MASK = (Sort(Shape.VECTOR, t) for t in (INTEGER, FLOAT, BOOL))
_SCALAR, _VECTOR, _ARRAY, _BUFFER, _VALUE = (Sort(s, generic=True) for s in (*Shape, None))
_ANY, _ANY_ARRAY = Sort(None), Sort(Shape.ARRAY)


class Effect(Flag):
    NONE = 0
    FAILS = auto()  # so it may run only where the program would run it
    ALLOCATES = auto()  # on the heap
    READS = auto()  # the buffer that is its first operand, now or through its result
    ADDS = auto()  # to the buffer or array that is its first operand
    STORES = auto()  # to that buffer or array
    ASSERTS = auto()
    PRINTS = auto()
    HINTS = auto()  # it changes nothing but the speed


_KEPT = Effect.ADDS | Effect.STORES | Effect.ASSERTS | Effect.PRINTS | Effect.HINTS
_MAKES = Effect.ALLOCATES | Effect.FAILS


@dataclass(frozen=True, slots=True, eq=False)
class Op:
    """Takes `operands`, then any number of `rest`. A `lanewise` one takes vectors for scalars."""

    name: str
    operands: tuple[Sort, ...]
    result: Sort | None
    rest: Sort | None = None
    effects: Effect = Effect.NONE
    cost: int = 1
    lanewise: bool = False
    prim: Prim | None = None

    __match_args__ = ("prim",)

    @property
    def is_pure(self) -> bool:
        """Whether it may be dropped if nothing reads its result."""
        return self.result is not None and not self.effects & _KEPT

    @property
    def is_speculable(self) -> bool:
        """Whether it may also run where the program would not have run it."""
        return self.lanewise and not self.effects


# Edefs


@dataclass(frozen=True, slots=True, eq=False, kw_only=True, match_args=False)
class Edef(Op):
    """Its code is an association of the function. `$masked` code takes a mask, then vectors."""

    function: Function
    is_masked: bool = False


def edef(function: Function, traits: Traits, *, lanewise: bool, is_masked: bool) -> Edef:
    def sort(leaf: Type) -> Sort:
        return Sort(Shape.ARRAY if isinstance(leaf, Tensor) else Shape.SCALAR, scalar_of(leaf))

    (result,) = function.result_leaves
    effects = Effect.NONE
    for effect, applies in (
        (Effect.FAILS, traits.partial),
        (Effect.ASSERTS, traits.checks),
        (Effect.PRINTS, traits.prints),
        (Effect.ALLOCATES, isinstance(result, Tensor) or result is BOG),
    ):
        effects |= effect if applies else Effect.NONE
    return Edef(
        function.name.base.name,
        tuple(map(sort, function.arg_leaves)),
        None if result == UNIT else sort(result),
        effects=effects,
        cost=traits.cost,
        lanewise=lanewise,
        prim=function.prim,
        function=function,
        is_masked=is_masked,
    )


def contraction(function: Function) -> Edef:
    """buffer offset n m factors...: adds the matrix product to so much of the buffer."""
    factor = Sort(Shape.ARRAY, FLOAT), _BOOL, _BOOL
    operands = Sort(Shape.BUFFER, FLOAT), _INTEGER, _INTEGER, _INTEGER, *factor, *factor
    name, effects = function.name.base.name, Effect.ADDS | Effect.FAILS
    return Edef(name, operands, None, effects=effects, prim=Prim.CONTRACT, function=function)


@cache
def arithmetic(prim: Prim) -> Op:
    """The prelude's function at whatever type its operands have, for a pass that needs one."""
    operands: tuple[Sort, ...] = _SCALAR, _SCALAR
    result = _SCALAR
    match prim:
        case Prim.EQ | Prim.NE | Prim.LT | Prim.GT | Prim.LTE | Prim.GTE:
            result = _BOOL
        case Prim.NOT | Prim.NEG:
            operands = (_SCALAR,)
        case Prim.SELECT:
            operands = _BOOL, _SCALAR, _SCALAR
    return Op(prim.value, operands, result, lanewise=True, prim=prim)


def function_of(op: Op, operands: tuple[Type, ...], symbols: Symbols) -> Function:
    """Of an edef, or of arithmetic."""
    if isinstance(op, Edef):
        return op.function
    assert op.prim
    return symbols.builtin(op.prim.value, operands)


# Scalars

COPY = Op("copy", (_VALUE,), _VALUE, cost=0, lanewise=True)
RARELY = Op("rarely", (_BOOL,), _BOOL, cost=0)  # a copy, which is expected to be false
# By a number that is neither 0 nor -1, and the same in every lane, so that they cannot fail.
QUOTIENT = Op("quotient", (_INTEGER, _INTEGER), _INTEGER, cost=4, lanewise=True, prim=Prim.DIV)
REMAINDER = replace(QUOTIENT, name="remainder", prim=Prim.MOD)
# total d x: total + $scale d x
ADD_SCALED = Op("add_scaled", (_FLOATS,) * 3, _FLOATS)
# d x r: $over d x, given r = 1 / x
OVER_BY = Op("over_by", (_FLOAT,) * 3, _FLOAT, lanewise=True)
# Zero in place of a subnormal number.
FLUSH = Op("flush", (_FLOAT,), _FLOAT, lanewise=True)

# Buffers

# buffer offset extents...: the array that lies there
VIEW = Op("view", (_BUFFER, _INTEGER), _ARRAY, _INTEGER, Effect.READS)
VIEW_TO_ADD_TO = replace(VIEW, name="view_to_add_to", effects=Effect.ADDS)
# array extents...: the buffer of a flat array. See Note [Aliasing].
DATA = Op("data", (_ARRAY,), _BUFFER, _INTEGER)
DATA_TO_ADD_TO = replace(DATA, name="data_to_add_to")
DATA_TO_UPDATE = replace(DATA, name="data_to_update")  # of an owned array
# buffer extents...: the array whose rows are the handles in the buffer
OF_ROWS = Op("of_rows", (_BUFFER,), _ARRAY, _INTEGER, Effect.READS)
# buffer n: a buffer that starts with the same n elements, and has room for one more
GROW = Op("grow", (_BUFFER, _INTEGER), _BUFFER, effects=Effect.READS | _MAKES)
PREFETCH = Op("prefetch", (_BUFFER, _INTEGER), None, effects=Effect.HINTS)

# Arrays

EXTENT = Op("extent", (_ANY_ARRAY, _INTEGER), _INTEGER)  # along a constant axis
ROW = Op("row", (_ARRAY, _INTEGER), _ARRAY)  # of an array that is not deferred
ZEROS = Op("zeros", (), _ARRAY, _INTEGER, Effect.FAILS)
ZEROS_LIKE = Op("zeros_like", (_ANY_ARRAY,), _ARRAY, effects=Effect.FAILS)
NEW_ZEROS_LIKE = Op("new_zeros_like", (_ANY_ARRAY,), _ARRAY, effects=_MAKES)  # to be added to
FORCE = Op("force", (_ARRAY,), _ARRAY, effects=_MAKES)  # works out a deferred array's first level
FLATTEN = replace(FORCE, name="flatten")  # or all of it, if its type is rectangular
WITH_EXTENTS = replace(FORCE, name="with_extents")  # fills in every row's, for foreign code
# A copy of a ragged array that shares no memory, and has a list of rows wherever they may differ.
OWNED = replace(FORCE, name="owned")
# array index row: puts another row in an owned array
SET_ROW = Op("set_row", (_ARRAY, _INTEGER, _ARRAY), None, effects=Effect.STORES)
# These two are deferred: see Note [Destinations].
PLUS = Op("plus", (_VALUE, _VALUE), _VALUE, effects=_MAKES)
ONEHOT = Op("onehot", (_ARRAY, _INTEGER, _VALUE), _ARRAY, effects=_MAKES)
ADD_TO = Op("add_to", (_ARRAY, _ARRAY), None, effects=Effect.ADDS | _MAKES)

# Boxes

BOX = Op("box", (), _BOX, _ANY, Effect.ALLOCATES)


@dataclass(frozen=True, slots=True, eq=False, kw_only=True, match_args=False)
class OpenBox(Op):
    """Checks that a box holds these types, and works out a sum of boxes."""

    fields: tuple[Type, ...]


@dataclass(frozen=True, slots=True, eq=False, kw_only=True, match_args=False)
class Field(Op):
    """box default: a field of an opened box, or the default if it is empty."""

    fields: tuple[Type, ...]
    position: int


def open_box(fields: tuple[Type, ...]) -> OpenBox:
    return OpenBox("open_box", (_BOX,), _BOX, effects=_MAKES, fields=fields)


def field(fields: tuple[Type, ...], position: int) -> Field:
    return Field(f"field_{position}", (_BOX, _VALUE), _VALUE, fields=fields, position=position)


# Vectors

SPLAT = Op("splat", (_SCALAR,), _VECTOR)
RAMP = Op("ramp", (_INTEGER,), _INTEGERS)  # i, i + 1, ...
FIRST_LANES = Op("first_lanes", (_INTEGER,), _MASK)
ANY = Op("any", (_MASK,), _BOOL, _MASK)
# count earlier later: the last `count` lanes of one vector, then the first of the next
SHIFT = Op("shift", (_INTEGER, _FLOATS, _FLOATS), _FLOATS)
# target offset stride source start step count mask: lane k of `count` vectors, which lie `step`
# apart in the source, goes to the row of the target that starts at `offset + k * stride`
STORE_ROWS = Op(
    "store_rows",
    (_BUFFER, _INTEGER, _INTEGER, _BUFFER, _INTEGER, _INTEGER, _INTEGER, _MASK),
    None,
    effects=Effect.STORES,
)


@dataclass(frozen=True, slots=True, eq=False, kw_only=True, match_args=False)
class Across(Op):
    """Combines the lanes of a vector."""

    reduction: Prim


@dataclass(frozen=True, slots=True, eq=False, kw_only=True, match_args=False)
class ByLane(Op):
    """mask operands...: runs an operation that has no vector form, for each lane in the mask."""

    inner: Op


def across(reduction: Prim) -> Across:
    return Across(f"{reduction.value}_across", (_VECTOR,), _SCALAR, reduction=reduction)


def by_lane(inner: Op) -> ByLane:
    name, result = f"{inner.name}_by_lane", Sort(Shape.VECTOR)
    return ByLane(name, (_MASK,), result, _ANY, inner.effects, inner.cost, inner=inner)
