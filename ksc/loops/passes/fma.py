"""Choose the products that may be fused into an addition.

Note [Fused products]
A fused multiply-add does not round its product. So a * a - b * b could be negative at a = b, and a
product that is computed twice could differ from itself. The emitter therefore rounds every product
that is not marked `fusable`, and only terms of an accumulation are marked: any product that a loop
adds to a running total, and a product of derivatives that is added to what is no product itself.
"""

from __future__ import annotations

from dataclasses import replace
from enum import IntEnum

from ksc.lang.prims import Prim
from ksc.loops import ops
from ksc.loops.affine import Reg
from ksc.loops.context import Context
from ksc.loops.edit import bottom_up
from ksc.loops.ir import Assign, For, Let, Operand, Statement, Statements, Store, nested, walk


class _Fuses(IntEnum):
    """Which products a use may take unrounded."""

    NONE = 0
    DERIVATIVES = 1
    ALL = 2


_NEEDS = {
    ops.OVER_BY: _Fuses.DERIVATIVES,
    Prim.SCALE: _Fuses.DERIVATIVES,
    Prim.BOTH: _Fuses.DERIVATIVES,
    Prim.MUL: _Fuses.ALL,
    Prim.PLUS: _Fuses.ALL,  # whose terms may then be added to the total one by one
}


def fuse_products(body: Statements, context: Context) -> Statements:
    allowed = _Uses(body).allowed

    def marked(statement: Statement) -> Statements:
        if isinstance(statement, Let) and statement.reg:
            needed = _NEEDS.get(statement.op.prim or statement.op)
            if needed and allowed.get(statement.reg, _Fuses.NONE) >= needed:
                return (replace(statement, fusable=True),)
        return (statement,)

    return bottom_up(body, marked)


class _Uses:
    """For each register, the least that any of its uses allows."""

    def __init__(self, body: Statements) -> None:
        self.allowed: dict[Operand, _Fuses] = {}
        self._lets = {each.reg: each for each in walk(body) if isinstance(each, Let) and each.reg}
        self._visit(body, ())

    def _visit(self, statements: Statements, loops: tuple[For, ...]) -> None:
        for statement in reversed(statements):
            for block in nested(statement):
                self._visit(block, (*loops, statement) if isinstance(statement, For) else loops)
            terms = self._terms(statement, loops)
            for reg in statement.reads:
                self.allowed[reg] = min(
                    terms.get(reg, _Fuses.NONE), self.allowed.get(reg, _Fuses.ALL)
                )

    def _terms(self, statement: Statement, loops: tuple[For, ...]) -> dict[Operand, _Fuses]:
        match statement:
            case Assign(_, value, Prim.ADD):  # two additions in turn would delay the next iteration
                return {value: _Fuses.DERIVATIVES if self._is(value, Prim.PLUS) else _Fuses.ALL}
            case Store(_, _, value, True):
                is_total = any(_revisits(loop, statement) for loop in loops)
                return {value: _Fuses.ALL if is_total else _Fuses.DERIVATIVES}
            case Let(Reg() as reg, ops.Op(Prim.NEG), (x,)):
                return {x: self.allowed.get(reg, _Fuses.NONE)}
            case Let(Reg() as reg, ops.Op(Prim.PLUS), (x, y)):
                if self.allowed.get(reg) is _Fuses.ALL:
                    return {x: _Fuses.ALL, y: _Fuses.ALL}
                pairs = (x, y), (y, x)
                return {a: _Fuses.DERIVATIVES for a, b in pairs if not self._is_product(b)}
        return {}

    def _is(self, value: Operand, prim: Prim) -> bool:
        return isinstance(value, Reg) and value in self._lets and self._lets[value].op.prim is prim

    def _is_product(self, value: Operand) -> bool:
        if not (isinstance(value, Reg) and (let := self._lets.get(value))):
            return False
        if let.op.prim is Prim.NEG:
            return self._is_product(let.args[0])
        return let.op.prim is not Prim.PLUS and (let.op.prim or let.op) in _NEEDS


def _revisits(loop: For, store: Store) -> bool:
    """Whether every iteration adds to the same elements."""
    inner = {each.index for each in loop.inside if isinstance(each, For)}
    return loop.changing.isdisjoint({store.buffer, *store.index.regs()} - inner)
