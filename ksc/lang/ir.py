"""The core IR: typed, first order, and flat.

    Body    = params, Block
    Block   = Binding*, Atom*                  bindings in order, then results
    Binding = Var* = Op
    Op      = Call Function Atom*
            | If Atom Block Block
            | Loop count index Slot* Block     one slot for each result of the block
    Slot    = Carry param init | Sum init | Stack extents | More
    Atom    = Var | Const

Every atom is a leaf (see Note [Leaves] in `types`), and every variable is bound exactly once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias

from ksc.lang.errors import Span
from ksc.lang.forks import cached_property
from ksc.lang.names import BaseFunId, DerivedFun
from ksc.lang.prims import WRITES, Prim
from ksc.lang.types import BOG, BOOL, FLOAT, INTEGER, STRING, UNIT, Type, leaves, packed


@dataclass(frozen=True, slots=True, eq=False)
class Var:
    """A variable is its identity; the name is only a hint for printing."""

    name: str
    type: Type


@dataclass(frozen=True, slots=True, eq=False)
class Const:
    """A scalar literal. The value None is `(tuple)`, or the empty `$Bog`."""

    value: float | int | bool | str | None
    type: Type

    def _identity(self) -> object:
        if isinstance(self.value, float):  # -0.0 is not 0.0, and NaN is NaN
            return self.value.hex(), math.copysign(1, self.value)
        return self.value

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Const)
            and self.type == other.type
            and self._identity() == other._identity()
        )

    def __hash__(self) -> int:
        return hash(self._identity())


Atom: TypeAlias = Var | Const

NOTHING = Const(None, UNIT)
ZERO: dict[Type, Const] = {
    FLOAT: Const(0.0, FLOAT),
    INTEGER: Const(0, INTEGER),
    BOOL: Const(False, BOOL),
    STRING: Const("", STRING),
    BOG: Const(None, BOG),
    UNIT: NOTHING,
}
TRUE, FALSE = Const(True, BOOL), Const(False, BOOL)


def integer(value: int) -> Const:
    return Const(value, INTEGER)


@dataclass(frozen=True, slots=True)
class Call:
    """Matches as `Call(prim, args)`. See Note [Prims]."""

    function: Function
    args: tuple[Atom, ...]

    __match_args__ = ("prim", "args")

    @property
    def prim(self) -> Prim | None:
        return self.function.prim


@dataclass(frozen=True, slots=True, eq=False)
class If:
    condition: Atom
    then: Block
    otherwise: Block


@dataclass(frozen=True, slots=True)
class Carry:
    """`param` starts as `init` and becomes the block's result. The loop gives its last value.

    `keeps_shape` records that the optimiser has shown it to keep the leading extents of `init`.
    """

    param: Var
    init: Atom
    keeps_shape: bool = False


@dataclass(frozen=True, slots=True)
class Sum:
    """The loop gives `init` plus the block's results. With no `init`, an empty loop fails."""

    init: Atom | None


@dataclass(frozen=True, slots=True)
class Stack:
    """The loop gives a tensor whose rows are the block's results.

    `extents`, if there are any, are those of every row's leading axes. The tensor's rank is then
    one more than a row's; otherwise it is a `Vec` of rows, which may be ragged.
    """

    extents: tuple[Atom, ...] = ()


@dataclass(frozen=True, slots=True)
class More:
    """The block's result says whether to go round again. The loop gives the number of rounds."""


Slot: TypeAlias = Carry | Sum | Stack | More


@dataclass(frozen=True, slots=True)
class Directive:
    """What `($with "kind:amount" e)` asks of a region."""

    kind: str
    amount: int | None
    span: Span | None

    def __str__(self) -> str:
        return self.kind if self.amount is None else f"{self.kind}:{self.amount}"


@dataclass(frozen=True, slots=True, eq=False)
class Loop:
    """Run `body` for `index` = 0, 1, ... below `count`, which must not be negative.

    A loop with no count has a `More` slot, its first, and runs at least once.
    """

    count: Atom | None
    index: Var
    slots: tuple[Slot, ...]
    body: Block
    directives: tuple[Directive, ...] = ()

    @property
    def sequential(self) -> bool:
        return any(isinstance(slot, Carry | More) for slot in self.slots)


Op: TypeAlias = Call | If | Loop


@dataclass(frozen=True, slots=True, eq=False)
class Binding:
    """Code from the prelude has no span: inlining gives it the span of the user's call."""

    outs: tuple[Var, ...]
    op: Op
    span: Span | None


@dataclass(frozen=True, eq=False)
class Block:
    bindings: tuple[Binding, ...]
    results: tuple[Atom, ...]

    @cached_property
    def free(self) -> dict[Var, None]:
        """The variables that the block reads but does not bind, as an ordered set."""
        found = {atom: None for binding in self.bindings for atom in reads(binding.op)}
        found.update((atom, None) for atom in self.results if isinstance(atom, Var))
        for binding in self.bindings:
            for out in binding.outs:
                found.pop(out, None)
        return found

    @cached_property
    def defined(self) -> frozenset[Var]:
        """The variables that the block's own bindings define."""
        return frozenset(out for binding in self.bindings for out in binding.outs)

    @cached_property
    def has_writes(self) -> bool:
        """Whether it updates an array itself, at any depth."""
        return any(
            b.op.prim in WRITES
            if isinstance(b.op, Call)
            else any(inner.has_writes for inner in blocks(b.op))
            for b in self.bindings
        )

    @cached_property
    def size(self) -> int:
        return sum([1 + sum([inner.size for inner in blocks(b.op)]) for b in self.bindings])


@dataclass(frozen=True, slots=True, eq=False)
class Body:
    params: tuple[Var, ...]
    block: Block


@dataclass(frozen=True, slots=True)
class Param:
    name: str
    type: Type


class Origin(Enum):
    PRELUDE = auto()  # declared by the prelude or a plugin, or an instance of one of their schemas
    USER = auto()  # declared by the program
    DERIVED = auto()  # a derived function that nobody wrote, such as `[rev f]`
    HELPER = auto()  # made by the compiler for its own use; its name is only a hint


@dataclass(eq=False, repr=False)
class Function:
    """An entry of the symbol table. A `Call` passes and returns the leaves of its types.

    `define` makes the body when it is first needed; an edef has none. `directive` marks the
    function that stands for a `$with` region, and `residual` one that gives a root of that: see
    Note [Roots].
    """

    name: DerivedFun
    params: tuple[Param, ...]
    result: Type
    origin: Origin
    span: Span | None = None
    define: Callable[[], Body] | None = None
    prim: Prim | None = None  # see Note [Prims]
    directive: Directive | None = None
    residual: Function | None = None
    made_from: Function | None = None  # of a helper, or of a stand-in
    shaped_like: int | None = None  # an edef of the prelude gives a new array like this operand

    @property
    def is_primitive(self) -> bool:
        """Whether this is an edef of the prelude or of a plugin, and no derived function."""
        return self.origin is Origin.PRELUDE and not (self.define or self.name.derivations)

    @property
    def written_name(self) -> str:
        """The name by which the user knows it."""
        return self.made_from.written_name if self.made_from else self.name.base.name

    @cached_property
    def body(self) -> Body | None:
        return self.define() if self.define else None

    @cached_property
    def arg_type(self) -> Type:
        return packed([param.type for param in self.params])

    @cached_property
    def arg_leaves(self) -> tuple[Type, ...]:
        return leaves(self.arg_type)

    @cached_property
    def result_leaves(self) -> tuple[Type, ...]:
        return leaves(self.result)

    def __repr__(self) -> str:
        return str(self.name)


def operands(op: Op) -> Sequence[Atom]:
    """The atoms that an operation reads itself, outside its blocks."""
    if isinstance(op, Call):
        return op.args
    if isinstance(op, If):
        return (op.condition,)
    found: list[Atom] = [] if op.count is None else [op.count]
    for slot in op.slots:
        if isinstance(slot, Stack):
            found += slot.extents
        elif not isinstance(slot, More) and slot.init is not None:
            found.append(slot.init)
    return found


def blocks(op: Op) -> tuple[Block, ...]:
    if isinstance(op, Call):
        return ()
    return (op.then, op.otherwise) if isinstance(op, If) else (op.body,)


def loop_params(loop: Loop) -> list[Var]:
    return [loop.index, *(slot.param for slot in loop.slots if isinstance(slot, Carry))]


def captures(op: Op) -> list[Var]:
    """The outer variables that an operation's blocks read."""
    match op:
        case Call():
            return []
        case If():
            return list(op.then.free | op.otherwise.free)
    bound = set(loop_params(op))
    return [var for var in op.body.free if var not in bound]


def reads(op: Op) -> list[Var]:
    """Every outer variable that an operation depends on."""
    direct = [atom for atom in operands(op) if isinstance(atom, Var)]
    return direct if isinstance(op, Call) else direct + captures(op)


def walk(block: Block) -> Iterator[Binding]:
    """Every binding in a block, those of nested blocks too, in program order."""
    pending = list(reversed(block.bindings))
    while pending:
        binding = pending.pop()
        yield binding
        if not isinstance(binding.op, Call):
            for inner in reversed(blocks(binding.op)):
                pending += reversed(inner.bindings)


def helper(hint: str, params: Sequence[Type], results: Sequence[Type]) -> Function:
    """A function over leaves, for the compiler's own use. The caller sets `define`."""
    name = DerivedFun((), BaseFunId(hint, packed(params)))
    declared = tuple(Param(f"p{position}", t) for position, t in enumerate(params))
    return Function(name, declared, packed(results), Origin.HELPER)
