"""The loop IR: statements over registers and flat buffers.

    Let r = op x...            Load r = b[index]          Alloc b[extents]
    Declare r = x              Store b[index] = x  (or +=)
    Assign r = x  (or +=, max=, min=)                     Check test x...
    For i in start..stop       If c                       Invoke procedure
    Parallel start..stop       Product c[i, j] += a[i, k] * b[j, k]

A register is assigned once, unless it comes from `Declare`. Those are copied before they are
used, so that an affine map means the same wherever it is moved.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import TypeAlias

from ksc.lang import ir as core
from ksc.lang.errors import Span
from ksc.lang.forks import cached_property
from ksc.lang.ir import Const, Directive, Function
from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT, INTEGER, Tuple, Type
from ksc.loops.affine import Affine, Reg
from ksc.loops.ops import COPY, Effect, Op, arithmetic

Operand: TypeAlias = Reg | Const | Affine  # an Integer is always an Affine

# The elements of a buffer that keeps float32 sums in float64: see Note [Long sums]. They are loaded
# and stored as Floats. No leaf is a tuple of one, so that type is free to stand for them.
WIDE: Type = Tuple((FLOAT,))

MOST_DIGITS = 6  # the loops along one axis of a `Product`: see `Axis` in `cpp_runtime/product.h`


@dataclass(frozen=True, eq=False)
class _Node:
    @cached_property
    def reads(self) -> frozenset[Reg]:
        """The registers that a statement itself reads, outside its nested statements."""
        return frozenset(regs_of(inputs(self)))


@dataclass(frozen=True, eq=False)
class Let(_Node):
    """A `fusable` result need not be rounded: see Note [Fused products]."""

    reg: Reg | None
    op: Op
    args: tuple[Operand, ...]
    span: Span | None = None
    fusable: bool = False


@dataclass(frozen=True, eq=False)
class Declare(_Node):
    reg: Reg
    init: Operand | None = None


@dataclass(frozen=True, eq=False)
class Assign(_Node):
    """With a `reduction` (ADD, MAX or MIN), the order of the assignments does not matter."""

    reg: Reg
    value: Operand
    reduction: Prim | None = None


class Lifetime(Enum):
    BLOCK = auto()  # dies with its block
    ITERATION = auto()  # dies with the iteration of the innermost loop, or with the procedure
    HEAP = auto()  # outlives that
    RESULT = auto()  # goes to the caller of the kernel


@dataclass(frozen=True, eq=False)
class Alloc(_Node):
    buffer: Reg
    extents: tuple[Affine, ...]
    lifetime: Lifetime
    span: Span | None


@dataclass(frozen=True, slots=True)
class Lanes:
    """A vector access: lane k is at `index + k * stride`, and is left alone unless in `mask`."""

    stride: Affine
    mask: Reg | None


@dataclass(frozen=True, eq=False)
class Load(_Node):
    """`subscripts` are some leading indices of the element, in the array that fills the buffer.

    A `speculative` load may read an element that the program does not, or that holds nothing.
    """

    reg: Reg
    buffer: Reg
    index: Affine
    subscripts: tuple[Affine, ...] = ()
    lanes: Lanes | None = None
    speculative: bool = False


@dataclass(frozen=True, eq=False)
class Store(_Node):
    buffer: Reg
    index: Affine
    value: Operand
    accumulate: bool
    subscripts: tuple[Affine, ...] = ()
    lanes: Lanes | None = None


class Test(Enum):
    INDEX = auto()  # 0 <= index < size
    EXTENT = auto()  # n >= 0
    SAME_SIZE = auto()  # a = b
    REQUIRE = auto()  # the operands of `$require`


@dataclass(frozen=True, eq=False)
class Check(_Node):
    """A check that has left loops has a (step, count) in `sweeps` for each of them.

    It is vacuous if any count is not positive. Otherwise it covers every value of its first
    operand plus, for each sweep, less than `count` times `step`.
    """

    test: Test
    args: tuple[Operand, ...]
    span: Span | None
    sweeps: tuple[tuple[Affine, Affine], ...] = ()
    mask: Reg | None = None  # if its operands are vectors, the lanes that count


@dataclass(frozen=True, slots=True)
class Vectors:
    """Marks a loop that `widen` is to run on `count` vectors at a time, an iteration to a lane."""

    count: int = 1
    masked: bool = True  # its last step need not fill them
    resumes: bool = False  # it takes over the reductions of the loop just before it


@dataclass(frozen=True, eq=False)
class For(_Node):
    """With a register as `stop`, the loop runs until its body leaves that register false.

    `keeps_heap` says that what an iteration allocates may outlive it. If that is reachable only
    from the `roots`, the loop collects its garbage now and then.
    """

    index: Reg
    start: Affine
    stop: Affine | Reg
    body: Statements
    span: Span | None = None
    step: int = 1
    directives: tuple[Directive, ...] = ()
    keeps_heap: bool = False
    roots: tuple[Reg, ...] = ()
    is_boundary: bool = False  # it is short, like a stencil's peeled edges, or it rarely runs
    vectors: Vectors | None = None
    is_block: bool = False  # it runs over a block of samples, which most often fills its vectors
    is_strips: bool = False  # it runs over the strips of a loop, which count as much of its work

    @cached_property
    def count(self) -> Affine | None:
        return self.stop - self.start if isinstance(self.stop, Affine) else None

    @cached_property
    def inside(self) -> Statements:
        """All the statements within it, in order."""
        return tuple(walk(self.body))

    @cached_property
    def is_innermost(self) -> bool:
        return not any(isinstance(statement, For) for statement in self.inside)

    @cached_property
    def local(self) -> frozenset[Reg]:
        """The registers that each iteration defines anew."""
        return frozenset([self.index, *(reg for each in self.inside for reg in defined(each))])

    @cached_property
    def changing(self) -> frozenset[Reg]:
        """The registers whose values may differ from one iteration to the next."""
        return self.local.union([each.reg for each in self.inside if isinstance(each, Assign)])

    def directive(self, kind: str) -> Directive | None:
        return next((each for each in self.directives if each.kind == kind), None)


Work: TypeAlias = tuple[tuple[Affine, ...], ...]  # a sum of products, which may outgrow an Integer


@dataclass(frozen=True, slots=True)
class Private:
    """Each part adds to a `copy` of its own, and the copies are then added to the `original`."""

    copy: Reg
    original: Reg
    size: Affine


@dataclass(frozen=True, eq=False)
class Parallel(_Node):
    """Cuts `start..stop` into parts, and runs `body` for each with its two ends in `part`.

    A part has a multiple of `grain` iterations if it can, and its own register for each reduction.
    All but the last have at `least` so many. `work` estimates the cycles that all parts take. If
    that is uneven, `ends` compares the first iteration's with the last's.
    """

    start: Affine
    stop: Affine
    part: tuple[Reg, Reg]
    body: Statements
    span: Span | None
    work: Work
    grain: int
    reductions: tuple[tuple[Reg, Prim], ...]
    buffers: tuple[Private, ...]
    least: int = 1
    ends: tuple[Affine, ...] = ()


@dataclass(frozen=True, eq=False)
class Product(_Node):
    """A nest that the runtime's matrix product runs: in each step, target += ±prim(left, right).

    The `loops` have no bodies. A target that does not `accumulate` is cleared first. Analyses see
    the `nest`, as they would any other, but no pass changes it.
    """

    loops: tuple[For, ...]
    left: Load
    right: Load
    prim: Prim
    is_negated: bool
    target: Store

    @cached_property
    def axes(self) -> tuple[tuple[For, ...], ...]:
        """The loops along its rows, its columns and its depth: each leaves one operand still."""
        return tuple(
            tuple(loop for loop in self.loops if not still.index.mentions((loop.index,)))
            for still in (self.right, self.left, self.target)
        )

    @cached_property
    def nest(self) -> Statements:
        product, term, target = Reg("product", FLOAT), self.target.value, self.target
        assert isinstance(term, Reg)
        sign = arithmetic(Prim.NEG) if self.is_negated else COPY
        step = (
            self.left,
            self.right,
            Let(product, arithmetic(self.prim), (self.left.reg, self.right.reg)),
            Let(term, sign, (product,)),
            replace(target, accumulate=True),
        )
        along = (loop for loop in self.loops if target.index.mentions((loop.index,)))
        clear = within(along, replace(target, value=zero_of(FLOAT)))
        return *(() if target.accumulate else clear), *within(self.loops, *step)


@dataclass(frozen=True, eq=False)
class If(_Node):
    condition: Operand
    then: Statements
    otherwise: Statements = ()


@dataclass(frozen=True, eq=False)
class Invoke(_Node):
    """Call a procedure, or an edef that is implemented in the user's C++."""

    outs: tuple[Reg, ...]
    callee: Signature | Function
    args: tuple[Operand, ...]
    span: Span | None
    prints: bool = False

    @property
    def function(self) -> Function:
        return self.callee if isinstance(self.callee, Function) else self.callee.function


Statement: TypeAlias = (
    Let | Declare | Assign | Alloc | Load | Store | Check | For | Parallel | Product | If | Invoke
)
Statements: TypeAlias = tuple[Statement, ...]


@dataclass(eq=False)
class Signature:
    """Results that are added to a destination are among the `params`. Lowering fills this in."""

    function: Function
    params: tuple[Reg, ...] = ()
    results: tuple[Reg, ...] = ()
    recurses: bool = False  # whether a cycle of calls can be reached from it


@dataclass(frozen=True, slots=True, eq=False)
class Procedure:
    """Its body assigns the results."""

    signature: Signature
    body: Statements = field(repr=False)


Procedures: TypeAlias = tuple[Procedure, ...]  # of one kernel; the first is its entry


def within(loops: Iterable[For], *body: Statement) -> Statements:
    """The perfect nest of some loops, outermost first, around a body."""
    for loop in reversed([*loops]):
        body = (replace(loop, body=body),)
    return body


def perfect_nest(loop: For) -> tuple[For, ...]:
    """A loop, and each that is all the body of the one before."""
    match loop.body:
        case (For() as inner,):
            return loop, *perfect_nest(inner)
    return (loop,)


def operand_of(reg: Reg) -> Operand:
    return Affine.of(reg) if reg.type is INTEGER and not reg.pointer else reg


def constant(value: Const) -> Operand:
    number = value.value
    return Affine.of(number) if value.type is INTEGER and isinstance(number, int) else value


def loaded_type(element: Type) -> Type:
    return FLOAT if element == WIDE else element


def zero_of(element: Type) -> Operand:
    return constant(core.ZERO[loaded_type(element)])


def type_of(operand: Operand) -> Type:
    return INTEGER if isinstance(operand, Affine) else operand.type


def is_vector(operand: Operand) -> bool:
    return any(reg.lanes and not reg.pointer for reg in regs_of([operand]))


def regs_of(operands: Iterable[Operand]) -> set[Reg]:
    found: set[Reg] = set()
    for operand in operands:
        if isinstance(operand, Reg):
            found.add(operand)
        elif isinstance(operand, Affine):
            for product, _ in operand.terms:
                found.update(product)
    return found


def prints(statement: Statement) -> bool:
    if isinstance(statement, Let):
        return Effect.PRINTS in statement.op.effects
    return isinstance(statement, Invoke) and statement.prints


def nested(statement: Statement) -> tuple[Statements, ...]:
    if isinstance(statement, If):
        return statement.then, statement.otherwise
    if isinstance(statement, Product):
        return (statement.nest,)
    return (statement.body,) if isinstance(statement, (For, Parallel)) else ()


def walk(statements: Statements) -> Iterator[Statement]:
    pending = list(reversed(statements))
    while pending:
        statement = pending.pop()
        yield statement
        if isinstance(statement, For):
            yield from statement.inside
        elif isinstance(statement, (If, Parallel, Product)):
            for inner in reversed(nested(statement)):
                pending += reversed(inner)


def defined(statement: Statement) -> tuple[Reg, ...]:
    if isinstance(statement, (Let, Load, Declare)):
        return (statement.reg,) if statement.reg else ()
    match statement:
        case Alloc(reg) | For(reg):
            return (reg,)
        case Invoke(outs):
            return outs
        case Parallel():
            return *statement.part, *(private.copy for private in statement.buffers)
    return ()


def inputs(statement: _Node) -> list[Operand]:
    """What a statement itself reads, outside its nested statements."""
    match statement:
        case Let() | Invoke():
            return list(statement.args)
        case Load() | Store():
            found: list[Operand] = [statement.buffer, statement.index, *statement.subscripts]
            if lanes := statement.lanes:
                found += [lanes.stride, *([lanes.mask] if lanes.mask else [])]
            return [*found, statement.value] if isinstance(statement, Store) else found
        case Declare(_, init):
            return [init] if init else []
        case Assign(_, value) | If(value):
            return [value]
        case Alloc(_, extents):
            return list(extents)
        case Check(_, args, _, sweeps, mask):
            return [*args, *(part for sweep in sweeps for part in sweep), *([mask] if mask else [])]
        case For():
            return [statement.start, statement.stop, *statement.roots]
        case Product(loops, left, right, _, _, target):
            regs = {reg for each in (*loops, left, right, target) for reg in each.reads}
            regs -= {target.value, *(loop.index for loop in loops)}
            return [operand_of(reg) for reg in sorted(regs, key=lambda reg: reg.number)]
    assert isinstance(statement, Parallel)
    private: list[Operand] = [x for each in statement.buffers for x in (each.original, each.size)]
    factors = (factor for term in statement.work for factor in term)
    return [statement.start, statement.stop, *factors, *statement.ends, *private]
