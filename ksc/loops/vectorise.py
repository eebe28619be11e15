"""Run a loop with one iteration in each lane of a vector, and several vectors jammed together.

    for i in 0..n: s       =>      for i in 0..m step jam * width:  s, for `jam` whole vectors
                                   for i in m..n step width:        s, for one masked vector

Inner loops stay loops, over vectors. Jamming gives them independent chains of arithmetic, and lets
one scalar load or one sum across lanes serve several vectors. Inactive lanes hold rubbish, but they
never load, store or fail, and they are masked out by selection, never by multiplying.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from ksc.lang.ir import ZERO as ZERO_OF
from ksc.lang.ir import Const
from ksc.lang.types import BOOL, FLOAT, INTEGER, Type
from ksc.loops.affine import ONE, ZERO, Affine, Reg
from ksc.loops.ir import (
    Alloc,
    Assign,
    Check,
    Declare,
    For,
    If,
    Lanes,
    Let,
    Load,
    Operand,
    Statement,
    Statements,
    Store,
    defined,
    inputs,
    is_innermost,
    operand_of,
    walk,
)
from ksc.loops.memory import constant, scalar_type
from ksc.loops.products import lets_named, reused_derivatives
from ksc.loops.shift import align_sums
from ksc.loops.unroll import BOTH_ROWS, pair_rows, with_prefetches
from ksc.loops.varying import Variation, variation
from ksc.opt.facts import COSTLY

Masks = Sequence[Reg | None]  # one for each jammed vector; None where all lanes are active


def vectorise(loop: For, width: int, jam: int) -> list[Statement]:
    """With a `jam` of 0 there is only the masked loop, which is half the code."""
    count, stop = loop.count, loop.stop
    assert count is not None and isinstance(stop, Affine)
    rest = _Widener(loop, width, 1)
    if jam:
        # A nest waits on its inner loops, so several vectors take little longer than one. Masks
        # cost it little, too, if the machine has them.
        masked = not is_innermost(loop) and jam > 1 and width >= 4
        slack, step = ((jam - jam // 2) * width - 1) * masked, jam * width
        code = f"ks::min({{0}}, (ks::max({{0}}, 0l) + {slack}) / {step} * {step})"
        whole = Reg("whole", INTEGER)
        middle = loop.start + Affine.of(whole)
        main = _Widener(pair_rows(loop) if masked else loop, width, jam)
        main.run(loop.start, middle, masked=masked)
        rest.out = [Let(whole, "round", code, (count,)), *main.out]
        rest.resume(main)
    rest.run(middle if jam else loop.start, stop, masked=True)
    for reg, reduction in rest.reduced.items():
        across = rest.across(operand_of(rest.vectors[reg][0]), reg.type, reduction)
        rest.out.append(Assign(reg, across, reduction))
    return rest.out


class _Widener:
    def __init__(self, loop: For, width: int, jam: int) -> None:
        found = variation(loop)
        assert isinstance(found, Variation)
        self.loop, self.variation, self.width, self.jam = loop, found, width, jam
        self.copies = range(jam)
        self.out: list[Statement] = []
        self.vectors: dict[Reg, list[Reg]] = {}
        self.reduced: dict[Reg, str] = {}
        self.starts: dict[Reg, Operand] = {}  # of the reductions that another loop has begun
        self.branches = 0  # how many masked branches enclose the current statement
        self.products = lets_named("$scale", loop.body)
        self.pairs = lets_named(BOTH_ROWS, loop.body)
        self.reused = reused_derivatives(loop.body) if jam > 1 else set()

    def run(self, start: Affine, stop: Affine, *, masked: bool) -> None:
        before, self.out = self.out, []
        left = stop - Affine.of(self.loop.index)
        self.in_range: Masks = [
            self._let(BOOL, "first", "ks::first_lanes({0})", left - copy * self.width)
            if masked
            else None
            for copy in self.copies
        ]
        self._statements(self.loop.body, self.in_range)
        body, self.out = tuple(self.out), before
        for reg, reduction in self.reduced.items():
            neutral = constant(ZERO_OF[reg.type]) if reduction == "add" else operand_of(reg)
            initial = self.starts.get(reg) or self._splat(neutral)
            self.out += [Declare(each, initial) for each in self._of(reg)]
        widened = replace(self.loop, start=start, stop=stop, body=body, step=self.jam * self.width)
        self.out += [widened] if masked else align_sums(widened, self.width)

    def resume(self, earlier: _Widener) -> None:
        for reg, reduction in earlier.reduced.items():
            code = "{0} + {1}" if reduction == "add" else f"ks::{reduction}({{0}}, {{1}})"
            total, *others = map(operand_of, earlier.vectors[reg])
            for other in others:
                total = operand_of(self._let(reg.type, reduction, code, total, other))
            self.starts[reg] = total

    # Values

    def _let(self, leaf: Type, name: str, code: str, *args: Operand, lanes: bool = True) -> Reg:
        reg = Reg(name, leaf, lanes=lanes)
        self.out.append(Let(reg, name, code, args, simd=True))
        return reg

    def _of(self, reg: Reg) -> list[Reg]:
        if reg not in self.vectors:
            count = 1 if reg.pointer else self.jam
            self.vectors[reg] = [
                Reg(reg.name, reg.type, reg.pointer, lanes=True) for _ in range(count)
            ]
        return self.vectors[reg]

    def _splat(self, scalar: Operand) -> Operand:
        leaf = INTEGER if isinstance(scalar, Affine) else scalar.type
        return operand_of(self._let(leaf, "splat", "ks::splat({0})", scalar))

    def _shifted(self, index: Affine, copy: int) -> Affine:
        """The map for lane 0 of one of the jammed vectors."""
        i = self.variation.index
        return index.substitute({i: Affine.of(i) + copy * self.width})

    def _vectors(self, operand: Operand) -> list[Operand]:
        if not self.variation.varies(operand):
            return [self._splat(operand)] * self.jam
        if isinstance(operand, Reg):
            return list(self._of(operand))
        assert isinstance(operand, Affine)
        found: list[Operand] = []
        for copy in self.copies:
            mapping = {
                r: Affine.of(self._of(r)[copy]) for r in operand.regs() if r in self.variation.regs
            }
            if operand.mentions((i := self.variation.index,)):
                ramp = self._let(
                    INTEGER, "ramp", "ks::ramp({0})", self._shifted(Affine.of(i), copy)
                )
                mapping[i] = Affine.of(ramp)
            found.append(operand.substitute(mapping))
        return found

    def _select(self, mask: Reg | None, new: Operand, old: Operand, leaf: Type) -> Operand:
        if mask is None:
            return new
        return operand_of(self._let(leaf, "select", "ks::select({0}, {1}, {2})", mask, new, old))

    def _added(self, total: Operand | None, term: Operand, copy: int, mask: Reg | None) -> Operand:
        """A vector plus the active lanes of a term. A strong zero is itself a mask."""
        if pair := self.pairs.get(term):
            return self._added(
                self._added(total, pair.args[0], copy, mask), pair.args[1], copy, mask
            )
        leaf = INTEGER if isinstance(term, Affine) else term.type
        zero = self._splat(constant(ZERO_OF[leaf]))
        if (product := self.products.get(term)) and self.variation.varies(term):
            d, x = (self._vectors(arg)[copy] for arg in product.args)
            is_masked = product.args[0] in self.reused and mask is self.in_range[copy]
            if not (is_masked and self.variation.varies(product.args[0])):
                d = self._select(mask, d, zero, leaf)
            if total is None:
                return self._let(leaf, product.name, product.code, d, x)
            return self._let(leaf, "add scaled", "ks::add_scaled({0}, {1}, {2})", total, d, x)
        vector = self._select(mask, self._vectors(term)[copy], zero, leaf)
        return operand_of(self._let(leaf, "add", "{0} + {1}", total, vector)) if total else vector

    def across(self, vector: Operand, leaf: Type, reduction: str) -> Operand:
        code = f"ks::{reduction}_across({{0}})"
        return operand_of(self._let(leaf, f"{reduction} across", code, vector, lanes=False))

    def _flush(self, reg: Reg) -> None:
        """See Note [Subnormal derivatives]."""
        zero = self._splat(ZERO_OF[FLOAT])
        kept = [self._let(FLOAT, reg.name, "ks::flush({0})", each) for each in self._of(reg)]
        self.vectors[reg] = [
            self._let(FLOAT, reg.name, "ks::select({0}, {1}, {2})", mask, each, zero)
            if mask
            else each
            for mask, each in zip(self.in_range, kept, strict=True)
        ]

    # Statements

    def _nested(self, statements: Statements, masks: Masks) -> Statements:
        outer, self.out = self.out, []
        self._statements(statements, masks)
        inner, self.out = tuple(self.out), outer
        return inner

    def _statements(self, statements: Statements, masks: Masks) -> None:
        variation = self.variation
        for statement in statements:
            varies = variation.varies(*inputs(statement))
            match statement:
                case Let(Reg() as reg) if varies:
                    self._compute(statement, reg, masks)
                case Declare(reg, init) if reg in variation.regs:
                    inits = self._vectors(init or constant(ZERO_OF[reg.type]))
                    self.out += map(Declare, self._of(reg), inits)
                case Assign(reg) if reg in variation.regs or reg not in variation.local:
                    self._assign(statement, masks)
                case Alloc(buffer, extents) if buffer in variation.regs:
                    wide = (*extents, Affine.of(self.jam))
                    self.out.append(replace(statement, buffer=self._of(buffer)[0], extents=wide))
                case Load(reg, buffer, index) if varies:
                    for copy, mask in zip(self.copies, masks, strict=True):
                        address = self._address(buffer, index, copy, mask)
                        self.out.append(Load(self._of(reg)[copy], *address, statement.packs))
                case Store(buffer) if buffer in variation.regs or buffer not in variation.local:
                    self._store(statement, masks)
                case Check() if varies:
                    self._check(statement, masks)
                case For() if self._stored_as_rows(statement, masks):
                    pass
                case For(body=body):
                    widened = replace(statement, body=self._nested(body, masks))
                    self.out.append(with_prefetches(widened) if statement.step == 2 else widened)
                case If(condition) if varies:
                    self._masked_branch(statement, masks)
                case If(condition, then, otherwise):
                    self.out.append(
                        If(condition, self._nested(then, masks), self._nested(otherwise, masks))
                    )
                case _:
                    self.out.append(statement)
            for reg in self.reused.intersection(defined(statement)) if varies else ():
                self._flush(reg)

    def _compute(self, let: Let, reg: Reg, masks: Masks) -> None:
        if let.name == "$plus" and not self.products.keys().isdisjoint(let.args):
            other, product = let.args if let.args[1] in self.products else let.args[::-1]
            for copy, total in enumerate(self._vectors(other)):
                added = self._added(total, product, copy, None)
                self.out.append(Let(self._of(reg)[copy], "copy", "{0}", (added,)))
            return
        if let.simd:
            operands = zip(*map(self._vectors, let.args), strict=True)
            for vector, args in zip(self._of(reg), operands, strict=True):
                self.out.append(replace(let, reg=vector, args=args))
            return
        code, operands_by_copy = self._by_lane(let.code, let.args, masks)
        one = f"[&](int lane) {{{{ return {code}; }}}}"
        each = f"ks::by_lane<{scalar_type(reg.type)}>({{{len(let.args)}}}, {one})"
        for vector, args in zip(self._of(reg), operands_by_copy, strict=True):
            self.out.append(replace(let, reg=vector, code=each, args=args))

    def _by_lane(
        self, code: str, args: Sequence[Operand], masks: Masks
    ) -> tuple[str, list[tuple[Operand, ...]]]:
        """Scalar code that reads one lane of its varying operands. The mask is one more operand."""
        varying = [self.variation.varies(arg) for arg in args]
        columns = [
            self._vectors(a) if v else [a] * self.jam for a, v in zip(args, varying, strict=True)
        ]
        columns.append([mask or self._splat(Const(True, BOOL)) for mask in masks])
        code = re.sub(
            r"\{(\d+)\}", lambda m: f"ks::at({m[0]}, lane)" if varying[int(m[1])] else m[0], code
        )
        return code, list(zip(*columns, strict=True))

    def _assign(self, assign: Assign, masks: Masks) -> None:
        reg, reduction = assign.reg, assign.reduction
        if reg not in self.variation.local:
            assert reduction
            self.reduced[reg] = reduction
        elif not self.branches:
            masks = [None] * self.jam  # the lanes past the end of the loop are never read
        for copy, (mask, vector) in enumerate(zip(masks, self._of(reg), strict=True)):
            old = operand_of(vector)
            if reduction == "add":
                self.out.append(Assign(vector, self._added(old, assign.value, copy, mask)))
            else:
                new = self._select(mask, self._vectors(assign.value)[copy], old, reg.type)
                self.out.append(Assign(vector, new, reduction))

    def _address(
        self, buffer: Reg, index: Affine, copy: int, mask: Reg | None
    ) -> tuple[Reg, Affine, Lanes | None]:
        variation = self.variation
        stride = variation.stride(index)
        if buffer in variation.regs:
            if stride == ZERO:
                return self._of(buffer)[0], index * self.jam + copy, None
        elif stride is not None:
            return buffer, self._shifted(index, copy), Lanes(stride, mask)
        indices = self._vectors(index)[copy]
        assert isinstance(indices, Affine)
        if buffer in variation.regs:
            return self._of(buffer)[0], indices * self.jam + copy, Lanes(ZERO, mask)
        return buffer, indices, Lanes(ZERO, mask)

    def _store(self, store: Store, masks: Masks) -> None:
        buffer, leaf = store.buffer, store.buffer.type
        is_wide = buffer in self.variation.regs
        if not is_wide and not self.variation.varies(store.index):
            total = None
            for copy, mask in enumerate(masks):
                total = self._added(total, store.value, copy, mask)
            assert total
            self.out.append(replace(store, value=self.across(total, leaf, "add")))
            return
        for copy, mask, value in zip(self.copies, masks, self._vectors(store.value), strict=True):
            target, index, lanes = self._address(buffer, store.index, copy, mask)
            if lanes is None and (self.branches or store.accumulate):
                self.out.append(Load(previous := Reg("old", leaf, lanes=True), target, index))
                old, mask = operand_of(previous), mask if self.branches else None
                if store.accumulate:
                    value = self._added(old, store.value, copy, mask)
                else:
                    value = self._select(mask, value, old, leaf)
            accumulate = store.accumulate and lanes is not None
            self.out.append(Store(target, index, value, accumulate, store.path, lanes))

    def _stored_as_rows(self, loop: For, masks: Masks) -> bool:
        """for k: out[i, k] = local[k]   =>   transpose the vectors, and store whole rows"""
        match loop.body:
            case (Load(x, source, here), Store(target, there, value, False)) if value == operand_of(
                x
            ):
                stride, count = self.variation.stride(there), loop.count
            case _:
                return False
        is_copy = here.stride(loop.index) == there.stride(loop.index) == ONE
        is_wide = source in self.variation.regs and not self.variation.varies(here)
        is_shared = target not in self.variation.local and target.type is not BOOL
        if not (is_copy and is_wide and is_shared and stride and count):
            return False
        here, there = (index.substitute({loop.index: loop.start}) for index in (here, there))
        code = f"ks::store_rows({{0}} + {{1}}, {{2}}, {{3}} + {{4}}, {self.jam}, {{5}}, {{6}})"
        for copy, mask in enumerate(masks):
            rows = target, self._shifted(there, copy), stride
            vectors = self._of(source)[0], here * self.jam + copy, count
            active = mask or self._splat(Const(True, BOOL))
            self.out.append(Let(None, "store rows", code, (*rows, *vectors, active), pure=False))
        return True

    def _check(self, check: Check, masks: Masks) -> None:
        """Check each active lane. The emitter tests all lanes at once where it can."""
        parts = inputs(check)
        columns = [self._vectors(p) if self.variation.varies(p) else [p] * self.jam for p in parts]
        for mask, row in zip(masks, zip(*columns, strict=True), strict=True):
            args, rest = (
                row[: len(check.args)],
                [p for p in row[len(check.args) :] if isinstance(p, Affine)],
            )
            sweeps = tuple(zip(rest[::2], rest[1::2], strict=True))
            self.out.append(replace(check, args=args, sweeps=sweeps, mask=mask))

    def _masked_branch(self, branch: If, masks: Masks) -> None:
        conditions = self._vectors(branch.condition)
        self.branches += 1
        for arm, code in ((branch.then, "{0}"), (branch.otherwise, "ks::negate({0})")):
            if not arm:
                continue
            active = [
                self._let(BOOL, "active", f"ks::both({code}, {{1}})", condition, mask)
                if mask
                else self._let(BOOL, "active", code, condition)
                for condition, mask in zip(conditions, masks, strict=True)
            ]
            body = self._nested(arm, active)
            if _is_harmless(arm):
                self.out += body
            else:
                some = " | ".join(f"{{{k}}}" for k in self.copies)
                self.out.append(
                    If(self._let(BOOL, "some", f"ks::any({some})", *active, lanes=False), body)
                )
        self.branches -= 1


def _is_harmless(statements: Statements) -> bool:
    """Whether an arm is so cheap and safe that it may run when no lane takes it."""
    every = list(walk(statements))
    safe = all(
        isinstance(s, Declare | Assign | If) or (isinstance(s, Let) and s.simd) for s in every
    )
    return safe and sum(s.cost for s in every if isinstance(s, Let)) < COSTLY
