"""The loop IR: statements over registers and flat buffers.

    Let r = op x...            Load r = b[index]          Alloc b[extents]
    Declare r = x              Store b[index] = x  (or +=)
    Assign r = x  (or +=, max=, min=)                     Check kind x...
    For i in start..stop       If c                       Invoke procedure

A register is assigned once, unless it comes from `Declare`. Those are copied before they are
used, so that an affine map means the same wherever it is moved.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from typing import Any, TypeAlias

from ksc.lang.errors import Span
from ksc.lang.ir import Const, Directive, Function
from ksc.lang.types import INTEGER
from ksc.loops.affine import Affine, Reg

Operand: TypeAlias = Reg | Const | Affine  # an Integer is always an Affine


@dataclass(frozen=True, slots=True, eq=False)
class Let:
    """`code` is C++, with `{0}`... for the operands, and `{site}` and `{ctx}`.

    `simd` code is right for vectors too. `pure` code may be dropped if its result is not read.
    """

    reg: Reg | None
    name: str
    code: str
    args: tuple[Operand, ...]
    span: Span | None = None
    cost: int = 1
    simd: bool = False
    pure: bool = True


@dataclass(frozen=True, slots=True, eq=False)
class Declare:
    reg: Reg
    init: Operand | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Assign:
    """With a `reduction` (add, max or min), the order of the assignments does not matter."""

    reg: Reg
    value: Operand
    reduction: str | None = None


class Lifetime(Enum):
    BLOCK = auto()  # dies with its block
    ITERATION = auto()  # dies with the iteration of the innermost loop, or with the procedure
    HEAP = auto()  # outlives that
    RESULT = auto()  # goes to the caller of the kernel


@dataclass(frozen=True, slots=True, eq=False)
class Alloc:
    buffer: Reg
    extents: tuple[Affine, ...]
    lifetime: Lifetime
    span: Span | None


@dataclass(frozen=True, slots=True)
class Lanes:
    """A vector access: lane k is at `index + k * stride`, and is left alone unless in `mask`."""

    stride: Affine
    mask: Reg | None


@dataclass(frozen=True, slots=True, eq=False)
class Load:
    reg: Reg
    buffer: Reg
    index: Affine
    lanes: Lanes | None = None
    packs: bool = False  # see `pack`


@dataclass(frozen=True, slots=True, eq=False)
class Store:
    """`path` holds the leading indices into the array that the buffer was allocated for."""

    buffer: Reg
    index: Affine
    value: Operand
    accumulate: bool
    path: tuple[Affine, ...] = ()
    lanes: Lanes | None = None


class Test(Enum):
    INDEX = auto()  # 0 <= index < size
    EXTENT = auto()  # n >= 0
    SAME_SIZE = auto()  # a = b
    REQUIRE = auto()  # the operands of `$require`


@dataclass(frozen=True, slots=True, eq=False)
class Check:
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
class Threads:
    """How a loop is split. Each part has its own copy of the `private` registers and buffers."""

    work: tuple[Affine, ...]  # the factors of an estimate of its cycles
    grain: int
    private_regs: tuple[tuple[Reg, str], ...]
    private_buffers: tuple[tuple[Reg, Affine], ...]
    start: Reg
    stop: Reg


@dataclass(frozen=True, slots=True, eq=False)
class For:
    """With a register as `stop`, the loop runs until its body leaves that register false.

    `obstacle` says why the iterations must run in order; it is None if they need not.
    `keeps_heap` says that what an iteration allocates may outlive it; if it is reachable only
    from the `carried` registers, the loop collects its garbage now and then.
    """

    index: Reg
    start: Affine
    stop: Affine | Reg
    body: Statements
    span: Span | None
    obstacle: str | None = None
    keeps_heap: bool = False
    carried: tuple[Reg, ...] = ()
    directives: tuple[Directive, ...] = ()
    step: int = 1

    @property
    def count(self) -> Affine | None:
        return self.stop - self.start if isinstance(self.stop, Affine) else None

    def directive(self, kind: str) -> Directive | None:
        return next((each for each in self.directives if each.kind == kind), None)


@dataclass(frozen=True, slots=True, eq=False)
class Parallel:
    """Run `body` for each part of `start..stop`, which it finds in `threads.start` and `.stop`."""

    start: Affine
    stop: Affine
    threads: Threads
    body: Statements
    span: Span | None


@dataclass(frozen=True, slots=True, eq=False)
class If:
    condition: Operand
    then: Statements
    otherwise: Statements = ()


@dataclass(frozen=True, slots=True, eq=False)
class Invoke:
    """Call a procedure, or an edef that is implemented in the user's C++."""

    outs: tuple[Reg, ...]
    callee: Procedure | Function
    args: tuple[Operand, ...]
    span: Span | None

    @property
    def function(self) -> Function:
        return self.callee if isinstance(self.callee, Function) else self.callee.function

    @property
    def obstacle(self) -> str:
        """Why a loop that holds this can have neither lanes nor threads."""
        why = "is written in C++"
        if isinstance(self.callee, Procedure):
            why = "is recursive" if self.callee.recurses else "is too large to inline"
        return f"it calls `{self.function.written_name}`, which {why}"


Statement: TypeAlias = (
    Let | Declare | Assign | Alloc | Load | Store | Check | For | Parallel | If | Invoke
)
Statements: TypeAlias = tuple[Statement, ...]


@dataclass(eq=False)
class Procedure:
    """Its body assigns the `results`. Results that are added to a destination are `params`."""

    function: Function
    params: tuple[Reg, ...] = ()
    results: tuple[Reg, ...] = ()
    body: Statements = field(default=(), repr=False)
    sizes: dict[Reg, Affine] = field(default_factory=dict, repr=False)  # of its buffers
    recurses: bool = False  # whether a cycle of calls can be reached from it


def operand_of(reg: Reg) -> Operand:
    return Affine.of(reg) if reg.type is INTEGER and not reg.pointer else reg


def nested(statement: Statement) -> tuple[Statements, ...]:
    match statement:
        case For() | Parallel():
            return (statement.body,)
        case If(_, then, otherwise):
            return then, otherwise
    return ()


def with_nested(
    statement: Statement, change: Callable[[Statements], Sequence[Statement]]
) -> Statement:
    match statement:
        case For() | Parallel():
            return replace(statement, body=tuple(change(statement.body)))
        case If(condition, then, otherwise):
            return If(condition, tuple(change(then)), tuple(change(otherwise)))
    return statement


def walk(statements: Statements) -> Iterator[Statement]:
    pending = list(reversed(statements))
    while pending:
        statement = pending.pop()
        yield statement
        for inner in reversed(nested(statement)):
            pending += reversed(inner)


def defined(statement: Statement) -> tuple[Reg, ...]:
    match statement:
        case Let(Reg() as reg) | Declare(reg) | Alloc(reg) | Load(reg) | For(reg):
            return (reg,)
        case Invoke(outs):
            return outs
        case Parallel(_, _, threads):
            return threads.start, threads.stop
    return ()


def inputs(statement: Statement) -> list[Operand]:
    """What a statement itself reads, outside its nested statements."""
    match statement:
        case Let() | Invoke():
            return list(statement.args)
        case Declare(_, init):
            return [init] if init else []
        case Assign(_, value) | If(value):
            return [value]
        case Alloc(_, extents):
            return list(extents)
        case Load() | Store():
            found: list[Operand] = [statement.buffer, statement.index]
            if lanes := statement.lanes:
                found += [lanes.stride, *([lanes.mask] if lanes.mask else [])]
            return [*found, statement.value] if isinstance(statement, Store) else found
        case Check(_, args, _, sweeps, mask):
            return [*args, *(part for sweep in sweeps for part in sweep), *([mask] if mask else [])]
        case For():
            return [statement.start, statement.stop, *statement.carried]
    sizes = [size for _, size in statement.threads.private_buffers]
    return [statement.start, statement.stop, *statement.threads.work, *sizes]


def substituted(
    statement: Statement, maps: Mapping[Reg, Affine], regs: Mapping[Reg, Reg]
) -> Statement:
    """Compose all its affine maps with others, and rename the registers outside of those."""

    def visit(part: Any) -> Any:
        match part:
            case Affine():
                return part.substitute(maps)
            case Reg():
                return regs.get(part, part)
            case tuple():
                return tuple(map(visit, part))
        if not isinstance(part, Statement):
            return part
        return replace(part, **{f.name: visit(getattr(part, f.name)) for f in fields(part)})

    changed: Statement = visit(statement)
    return changed


def cloned(statement: Statement, sizes: dict[Reg, Affine]) -> Statement:
    """A copy that defines registers of its own. Its buffers are added to `sizes`."""
    regs = {reg: replace(reg) for each in walk((statement,)) for reg in defined(each)}
    maps = {old: Affine.of(new) for old, new in regs.items()}
    sizes.update({new: sizes[old].substitute(maps) for old, new in regs.items() if old in sizes})
    return substituted(statement, maps, regs)


def regs_of(operands: Sequence[Operand]) -> set[Reg]:
    found: set[Reg] = set()
    for operand in operands:
        if isinstance(operand, Reg):
            found.add(operand)
        elif isinstance(operand, Affine):
            found.update(operand.regs())
    return found


def changing(loop: For) -> set[Reg]:
    """The registers whose values may differ from one iteration to the next."""
    found = {loop.index}
    for statement in walk(loop.body):
        found.update((statement.reg,) if isinstance(statement, Assign) else defined(statement))
    return found


def is_innermost(loop: For) -> bool:
    return not any(isinstance(statement, For) for statement in walk(loop.body))
