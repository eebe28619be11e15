"""Choose the products that may be fused into an addition.

Note [Fused products]
A fused multiply-add does not round its product. So a * a - b * b could be negative at a = b, and a
product that is computed twice could differ from itself. The emitter therefore rounds every product
that is not marked `fusable`, and only the terms of an accumulation are marked:

    total += a * b          in a loop, to a register or to an element that it may come back to
    s = s + a * b           or s = s * a + b, where s is the state of a loop
    $plus x (a * b)         unless x may be an equal product
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ksc.lang.prims import Prim
from ksc.loops import ops
from ksc.loops.affine import Reg
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences, Overlap, access_of
from ksc.loops.edit import bottom_up
from ksc.loops.ir import Assign, For, Let, Operand, Statement, Statements, Store, nested, walk

_OF_DERIVATIVES = Prim.SCALE, Prim.BOTH, ops.OVER_BY
_PRODUCTS = Prim.MUL, *_OF_DERIVATIVES
_TERMS = *_PRODUCTS, Prim.NEG, Prim.PLUS


def fuse_products(body: Statements, context: Context) -> Statements:
    fusable = _Terms(body).found

    def marked(statement: Statement) -> Statements:
        if isinstance(statement, Let) and fusable.get(statement.reg):
            return (replace(statement, fusable=True),)
        return (statement,)

    return bottom_up(body, marked)


class _Terms:
    """Finds, for each register, whether every use takes it as a term of an accumulation.

    A sum or a negation of products counts as such a term too, and passes that on.
    """

    def __init__(self, body: Statements) -> None:
        self.found: dict[Operand | None, bool] = {}
        self._lets: dict[Operand | None, Let] = {s.reg: s for s in walk(body) if isinstance(s, Let)}
        self._updates: dict[Operand, Reg] = {}  # the state that each value becomes
        self._states: set[Operand] = set()  # copies of the states of the loops around them
        self._dependences = Dependences(body)
        self._visit(body, ())

    def _visit(self, statements: Statements, loops: tuple[For, ...]) -> None:
        for statement in statements if loops else ():
            match statement:
                case Let(Reg() as reg, ops.COPY, (Reg() as state,)):
                    if state in loops[-1].changing and state not in loops[-1].local:
                        self._states.add(reg)
                case Assign(state, value, None):
                    self._updates[value] = state
        for statement in reversed(statements):
            for block in nested(statement):
                self._visit(block, (*loops, statement) if isinstance(statement, For) else loops)
            terms = [x for x in self._terms(statement, loops) if self._kind(x) in _TERMS]
            for reg in statement.reads:
                self.found[reg] = reg in terms and self.found.get(reg, True)

    def _terms(self, statement: Statement, loops: tuple[For, ...]) -> Iterator[Operand]:
        match statement:
            # Two additions in turn to a register would delay the next iteration.
            case Assign(_, value, Prim.ADD) if self._kind(value) is not Prim.PLUS:
                yield value
            case Store(_, _, value, True) if self._kind(value) in _TERMS and self._revisits(
                statement, loops
            ):
                yield value
            case Let(reg, ops.Op(Prim.NEG | Prim.PLUS), args) if self.found.get(reg):
                yield from args
            case Let(_, ops.Op(Prim.PLUS), (x, y)):
                yield from (a for a, b in ((x, y), (y, x)) if self._cannot_cancel(a, b))
            case Let(Reg() as reg, ops.Op(Prim.ADD | Prim.SUB), (x, y)) if reg in self._updates:
                yield from (
                    a for a, b in ((x, y), (y, x)) if self._is_step(a, b, self._updates[reg])
                )

    def _revisits(self, store: Store, loops: tuple[For, ...]) -> bool:
        """Whether several iterations of some loop may add to one element."""
        for depth, loop in enumerate(loops):
            access = access_of(store, loops[depth + 1 :])
            if access and self._dependences.overlap(access, access, loop) != Overlap(0):
                return True
        return False

    def _cannot_cancel(self, term: Operand, other: Operand) -> bool:
        """A derivative is compared only with other terms; a source's product, with any value."""
        kind, other_kind = (self._kind(self._unsigned(x)) for x in (term, other))
        if kind in _OF_DERIVATIVES:
            return other_kind not in _PRODUCTS
        is_total = other in self._states or self._kind(other) is Prim.PLUS
        return kind is Prim.MUL and (is_total or (self._is_square(term) and self._is_square(other)))

    def _is_step(self, term: Operand, other: Operand, state: Reg) -> bool:
        def is_state(x: Operand) -> bool:
            return x in self._states and self._lets[x].args == (state,)

        if self._kind(term) is not Prim.MUL or self._kind(self._unsigned(other)) in _PRODUCTS:
            return False
        return is_state(other) or sum(map(is_state, self._lets[term].args)) == 1

    def _kind(self, value: Operand) -> Prim | ops.Op | None:
        let = self._lets.get(value)
        return (let.op.prim or let.op) if let else None

    def _unsigned(self, value: Operand) -> Operand:
        return self._lets[value].args[0] if self._kind(value) is Prim.NEG else value

    def _is_square(self, value: Operand) -> bool:
        return self._kind(value) is Prim.MUL and len(set(self._lets[value].args)) == 1
