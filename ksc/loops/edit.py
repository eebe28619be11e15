"""Making and changing statements. Whatever is left unchanged stays the very same object."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import TypeVar, cast

from ksc.lang.prims import Prim
from ksc.lang.types import BOOL, Type
from ksc.loops import ops
from ksc.loops.affine import ZERO, Affine, Reg
from ksc.loops.ir import (
    For,
    If,
    Let,
    Load,
    Operand,
    Parallel,
    Product,
    Statement,
    Statements,
    Store,
    defined,
    is_vector,
    operand_of,
    type_of,
    walk,
)

S = TypeVar("S", bound=Statement)
Change = Callable[[Statement], Sequence[Statement]]


def with_nested(statement: S, change: Callable[[Statements], Sequence[Statement]]) -> S:
    if isinstance(statement, (For, Parallel)):
        body = tuple(change(statement.body))
        return statement if body == statement.body else cast(S, replace(statement, body=body))
    if isinstance(statement, If):
        arms = tuple(change(statement.then)), tuple(change(statement.otherwise))
        same = arms == (statement.then, statement.otherwise)
        return statement if same else cast(S, If(statement.condition, *arms))
    return statement


def bottom_up(statements: Statements, change: Change) -> Statements:
    """Put what `change` gives in place of each statement, the innermost first."""

    def visit(block: Statements) -> Statements:
        return tuple([new for old in block for new in change(with_nested(old, visit))])

    return visit(statements)


def each_loop(statements: Statements, change: Callable[[For], Sequence[Statement]]) -> Statements:
    return bottom_up(statements, lambda each: change(each) if isinstance(each, For) else (each,))


def scalar_loops(
    statements: Statements, change: Callable[[For], Sequence[Statement]]
) -> Statements:
    """Change the innermost loops that are not marked to run on lanes, nor lie in one that is."""
    done: list[Statement] = []
    for each in statements:
        if isinstance(each, For) and (each.vectors or each.is_innermost):
            done += [each] if each.vectors else change(each)
        else:
            done.append(with_nested(each, lambda block: scalar_loops(block, change)))
    return tuple(done)


def each_block(statements: Statements, change: Callable[[Statements], Statements]) -> Statements:
    """Change every block, the innermost first."""

    def visit(block: Statements) -> Statements:
        return change(tuple([with_nested(statement, visit) for statement in block]))

    return visit(statements)


def with_accesses(statement: S, change: Callable[[Load | Store], Load | Store]) -> S:
    """Change every load into a load and every store into a store, those of products too."""

    def visit(each: Statement) -> Statements:
        match each:
            case Load() | Store():
                return (change(each),)
            case Product(_, left, right, _, _, target):
                left, right = cast(Load, change(left)), cast(Load, change(right))
                return (replace(each, left=left, right=right, target=cast(Store, change(target))),)
        return (each,)

    return cast(S, bottom_up((statement,), visit)[0])


def substituted(statement: S, maps: Mapping[Reg, Affine], regs: Mapping[Reg, Reg]) -> S:
    """Compose all its affine maps with others, and rename the registers outside of those."""

    def visit(part: object) -> object:
        match part:
            case Affine():
                return part.substitute(maps)
            case Reg():
                return regs.get(part, part)
            case tuple():
                return tuple(map(visit, part))
        if not isinstance(part, Statement):
            return part
        return type(part)(*[visit(getattr(part, each.name)) for each in fields(part)])  # type: ignore[arg-type]

    return cast(S, visit(statement))


def renamed(statement: S, regs: Mapping[Reg, Reg]) -> S:
    return substituted(statement, {old: Affine.of(new) for old, new in regs.items()}, regs)


def cloned(statement: S) -> S:
    """A copy that defines registers of its own."""
    return renamed(statement, {r: replace(r) for each in walk((statement,)) for r in defined(each)})


class Code(list[Statement]):
    """A block under construction."""

    def let(self, op: ops.Op, leaf: Type, *args: Operand, lanes: bool = False) -> Reg:
        reg = Reg(op.name, leaf, lanes=lanes)
        self.append(Let(reg, op, args))
        return reg

    def compute(self, prim: Prim, *args: Operand) -> Operand:
        """Arithmetic, on scalars or on vectors."""
        op = ops.arithmetic(prim)
        assert op.result
        leaf = op.result.scalar or type_of(args[-1])
        return operand_of(self.let(op, leaf, *args, lanes=is_vector(args[0])))

    def test(self, prim: Prim, *args: Operand) -> Reg:
        return self.let(ops.arithmetic(prim), BOOL, *args, lanes=is_vector(args[0]))

    def integer(self, op: Prim | ops.Op, *args: Affine) -> Affine:
        op = ops.arithmetic(op) if isinstance(op, Prim) else op
        return Affine.of(self.let(op, type_of(args[0]), *args))

    def canonical(self, value: Affine) -> Affine:
        """A product of loop indices is no affine map, but a product of their copies is."""
        if value.is_canonical():
            return value
        indices = dict.fromkeys(reg for reg in value.regs() if reg.is_index)
        return value.substitute({i: self.integer(ops.COPY, Affine.of(i)) for i in indices})


def if_it_runs(loop: For, statements: list[Statement]) -> list[Statement]:
    """Some statements that may touch only what the loop would."""
    count = loop.count
    if count is None or ((count - 1).is_natural and all(reg.is_index for reg in count.regs())):
        return statements
    code = Code()
    runs = code.test(Prim.GT, count, ZERO)
    return [*code, If(runs, tuple(statements))]
