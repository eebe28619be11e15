"""Turn each marked loop into one with an iteration in each lane of some jammed vectors.

Inner loops stay loops, over vectors. Jamming gives them independent chains of arithmetic, and lets
one scalar load or one sum across lanes serve several vectors. Inactive lanes hold rubbish, but they
never load, store or fail, and they are masked out by selection, never by multiplying.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from ksc.lang.prims import Prim
from ksc.lang.types import BOOL, FLOAT
from ksc.loops import ops
from ksc.loops.affine import Affine, Reg
from ksc.loops.context import Context
from ksc.loops.edit import Code, each_block
from ksc.loops.ir import (
    Alloc,
    Assign,
    Check,
    Declare,
    For,
    If,
    Let,
    Load,
    Operand,
    Statement,
    Statements,
    Store,
    operand_of,
    walk,
    zero_of,
)
from ksc.loops.vector.accesses import store_as_rows, widen_load, widen_store
from ksc.loops.vector.values import Masks, Values
from ksc.opt.facts import COSTLY

Partials = dict[tuple[Reg, Prim], Operand]  # for each reduction, a vector of what each lane has


def widen_marked_loops(body: Statements, context: Context) -> Statements:
    def change(block: Statements) -> Statements:
        code = Code()
        partials: Partials = {}
        for statement, following in zip(block, (*block[1:], None), strict=False):
            if not (isinstance(statement, For) and statement.vectors):
                code.append(statement)
                continue
            partials = _widen(code, statement, context.target.width, partials)
            if not (isinstance(following, For) and following.vectors and following.vectors.resumes):
                for (reg, reduction), vector in partials.items():
                    total = code.let(ops.across(reduction), reg.type, vector)
                    code.append(Assign(reg, operand_of(total), reduction))
                partials = {}
        return tuple(code)

    return each_block(body, change)


def _widen(code: Code, loop: For, width: int, earlier: Partials) -> Partials:
    assert loop.vectors and isinstance(loop.stop, Affine)
    v = Values(loop, width, loop.vectors.count)
    if loop.vectors.masked:
        left = loop.stop - Affine.of(loop.index)
        counts = [left - copy * width for copy in range(v.jam)]
        v.in_range = [v.code.let(ops.FIRST_LANES, BOOL, n, lanes=True) for n in counts]
    widener = _Widener(v)
    widener.statements(loop.body, v.in_range)
    body, v.code = tuple(v.code), code
    for reg, reduction in widener.reductions:
        neutral = zero_of(reg.type) if reduction is Prim.ADD else operand_of(reg)
        start = earlier.get((reg, reduction)) or v.splat(neutral)
        code += [Declare(each, start) for each in v.of(reg)]
    code.append(replace(loop, body=body, step=v.jam * width, vectors=None))
    return {
        (reg, reduction): reduce(partial(code.compute, reduction), map(operand_of, v.of(reg)))
        for reg, reduction in widener.reductions
    }


class _Widener:
    def __init__(self, values: Values) -> None:
        self.v, self.divergence = values, values.divergence
        self.reductions: dict[tuple[Reg, Prim], None] = {}  # into registers outside the loop

    def statements(self, statements: Statements, masks: Masks) -> None:
        for statement in statements:
            self._statement(statement, masks)

    def _block(self, statements: Statements, masks: Masks) -> Statements:
        return self.v.block(lambda: self.statements(statements, masks))

    def _statement(self, statement: Statement, masks: Masks) -> None:
        v, varies = self.v, self.divergence.affects(statement)
        match statement:
            case Let(Reg() as reg) if varies:
                self._compute(statement, reg, masks)
            case Declare(reg, init) if self.divergence.varies(reg):
                v.code += map(Declare, v.of(reg), v.vectors(init or zero_of(reg.type)))
            case Assign(reg) if self._is_written_by_lanes(reg):
                self._assign(statement, masks)
            case Alloc(buffer, extents) if self.divergence.varies(buffer):
                extents = *extents, Affine.of(v.jam)
                v.code.append(replace(statement, buffer=v.of(buffer)[0], extents=extents))
            case Load() if varies:
                widen_load(v, statement, masks)
            case Store(buffer) if self._is_written_by_lanes(buffer):
                widen_store(v, statement, masks, in_branch=masks is not v.in_range)
            case Check() if varies:
                self._check(statement, masks)
            case For(body=body):
                if not store_as_rows(v, statement, masks):
                    v.code.append(replace(statement, body=self._block(body, masks)))
            case If() if varies:
                self._masked_branch(statement, masks)
            case If(condition, then, otherwise):
                v.code.append(
                    If(condition, self._block(then, masks), self._block(otherwise, masks))
                )
            case _:
                v.code.append(statement)

    def _is_written_by_lanes(self, reg: Reg) -> bool:
        """All lanes write to what is outside the loop, even if they write the same."""
        return reg in self.divergence.varying or reg not in self.divergence.private

    def _compute(self, let: Let, reg: Reg, masks: Masks) -> None:
        v = self.v
        if let.op is ops.FLUSH:  # masked once here, it needs no mask in the inner loops
            for copy, vector in enumerate(v.of(reg)):
                flushed = v.code.let(ops.FLUSH, FLOAT, v.vector(let.args[0], copy), lanes=True)
                v.code.append(Let(vector, ops.COPY, (v.masked(v.in_range[copy], flushed),)))
            v.zero_out_of_range.add(reg)
        elif let.op.prim is Prim.PLUS and any(map(v.is_fused_scale, let.args)):
            other, product = let.args if v.is_fused_scale(let.args[1]) else let.args[::-1]
            for copy, total in enumerate(v.vectors(other)):
                v.code.append(
                    Let(v.of(reg)[copy], ops.COPY, (v.added(total, product, copy, None),))
                )
        elif let.op.lanewise:
            operands = zip(*map(v.vectors, let.args), strict=True)
            v.code += [
                replace(let, reg=y, args=x) for y, x in zip(v.of(reg), operands, strict=True)
            ]
        else:
            for copy, mask in enumerate(masks):
                args = v.explicit(mask), *(v.as_needed(arg, copy) for arg in let.args)
                v.code.append(Let(v.of(reg)[copy], ops.by_lane(let.op), args, let.span))

    def _assign(self, assign: Assign, masks: Masks) -> None:
        v, reg, reduction = self.v, assign.reg, assign.reduction
        if reg not in self.divergence.private:
            assert reduction
            self.reductions[reg, reduction] = None
        elif masks is v.in_range:
            masks = [None] * v.jam  # the lanes past the end of the loop are never read
        for copy, (mask, vector) in enumerate(zip(masks, v.of(reg), strict=True)):
            old = operand_of(vector)
            if reduction is Prim.ADD:
                v.code.append(Assign(vector, v.added(old, assign.value, copy, mask)))
            else:
                new = v.select(mask, v.vector(assign.value, copy), old)
                v.code.append(Assign(vector, new, reduction))

    def _check(self, check: Check, masks: Masks) -> None:
        """Of each active lane. The emitter tests all lanes at once where it can."""

        def widened(number: Affine, copy: int) -> Affine:
            found = self.v.as_needed(number, copy)
            assert isinstance(found, Affine)
            return found

        for copy, mask in enumerate(masks):
            args = tuple(self.v.as_needed(arg, copy) for arg in check.args)
            sweeps = tuple((widened(a, copy), widened(b, copy)) for a, b in check.sweeps)
            self.v.code.append(replace(check, args=args, sweeps=sweeps, mask=mask))

    def _masked_branch(self, branch: If, masks: Masks) -> None:
        code = self.v.code
        for arm, is_negated in ((branch.then, False), (branch.otherwise, True)):
            if not arm:
                continue
            active = []
            for condition, mask in zip(self.v.vectors(branch.condition), masks, strict=True):
                assert isinstance(condition, Reg)
                taken = code.test(Prim.NOT, condition) if is_negated else condition
                active.append(code.test(Prim.AND, taken, mask) if mask else taken)
            body = self._block(arm, active)
            code += body if _is_harmless(arm) else [If(code.let(ops.ANY, BOOL, *active), body)]


def _is_harmless(statements: Statements) -> bool:
    """Whether an arm is so cheap and safe that it may run when no lane takes it."""
    every = list(walk(statements))
    is_safe = all(
        isinstance(s, Declare | Assign | If) or (isinstance(s, Let) and s.op.lanewise)
        for s in every
    )
    return is_safe and sum(s.op.cost for s in every if isinstance(s, Let)) < COSTLY
