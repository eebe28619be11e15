"""C++ for each statement of the loop IR. The arenas' marks and the work counter are added here."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ksc.backends.cpp.compact import is_crowded, run_call
from ksc.backends.cpp.operations import expression
from ksc.backends.cpp.pieces import Cutter, Piece, in_order
from ksc.backends.cpp.products import multiplication
from ksc.backends.cpp.text import Names, element_type, reg_type
from ksc.lang.prims import Prim
from ksc.lang.symbols import Symbols
from ksc.lang.types import BOG, FLOAT, STRING, UNIT
from ksc.loops.affine import ONE, Reg
from ksc.loops.ir import (
    Alloc,
    Assign,
    Check,
    Declare,
    For,
    If,
    Invoke,
    Let,
    Lifetime,
    Load,
    Operand,
    Parallel,
    Product,
    Statement,
    Statements,
    Store,
    Test,
    defined,
    inputs,
    is_vector,
    walk,
)
from ksc.loops.ops import Effect
from ksc.opt.facts import COSTLY

_LOCAL_ARRAY = 64  # elements; a buffer of a fixed size up to this is a C array
_CHECKERS = {
    Test.INDEX: "check_index",
    Test.EXTENT: "check_extent",
    Test.SAME_SIZE: "check_same_size",
    Test.REQUIRE: "require",
}


class Emitter:
    def __init__(self, names: Names, symbols: Symbols, *, runs_once: bool = False) -> None:
        self.names, self.symbols = names, symbols
        self._runs_once = runs_once  # in a call of the kernel
        self._is_compact = runs_once  # see Note [Compact code]
        self.lines: list[str] = []
        self._depth = 0
        self._cutter = Cutter()

    def line(self, text: str) -> None:
        self.lines.append("  " * min(self._depth, 40) + text)

    @contextmanager
    def braces(self, heading: str, closing: str = "}") -> Iterator[None]:
        self.line(f"{heading} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line(closing)

    def text(self, *operands: Operand) -> str:
        return ", ".join(map(self.names.operand, operands))

    def _mark(self, arena: str) -> str:
        mark = self.names.fresh(f"{arena} mark")
        self.line(f"char* const {mark} = ctx.{arena}.mark();")
        return mark

    def procedure_body(self, body: Statements, *, releases: bool) -> None:
        mark = self._mark("stack") if releases and _uses_stack(body) else None
        self._is_compact |= is_crowded(body)
        self.block(body)
        if mark:
            self.line(f"ctx.stack.release({mark});")

    def block(self, statements: Statements) -> None:
        if cut := self._cutter.pieces(statements):
            self._pieces(cut)
        else:
            self._statements(statements)

    def _pieces(self, cut: Sequence[Piece]) -> None:
        """Each piece is a lambda, in which the registers keep their names."""
        text, homes = self.text, dict[Reg, str]()

        def struct(regs: Sequence[Reg], arrays: Sequence[str] = ()) -> str:
            name = self.names.fresh("saved")
            fields = [*(f"{reg_type(reg)} {text(reg)};" for reg in regs), *arrays]
            self.line(f"struct {{ {' '.join(fields)} }} {name};")
            homes.update(dict.fromkeys(regs, name))
            return name

        inner = {reg for piece in cut for reg in piece.exports}
        outer = in_order({reg for piece in cut for reg in piece.imports} - inner)
        given = struct(outer)
        for reg in outer:
            self.line(f"{given}.{text(reg)} = {text(reg)};")
        for piece in cut:
            local = [s for s in piece.statements if isinstance(s, Alloc) and _is_local_array(s)]
            saved = struct(piece.exports, [self._local_array(alloc) for alloc in local])
            with self.braces("[&]() __attribute__((noinline))", "}();"):
                for reg in piece.imports:
                    kind = "auto" if reg in piece.changes else "const auto"
                    self.line(f"{kind} {text(reg)} = {homes[reg]}.{text(reg)};")
                for alloc in local:  # these must outlive the piece
                    self.line(f"auto* const {text(alloc.buffer)} = {saved}.{self._array(alloc)};")
                self._statements([s for s in piece.statements if s not in local])
                for reg in (*piece.changes, *piece.exports):
                    self.line(f"{homes[reg]}.{text(reg)} = {text(reg)};")
        for reg in in_order({reg for piece in cut for reg in piece.changes} - inner):
            self.line(f"{text(reg)} = {given}.{text(reg)};")

    def _statements(self, statements: Sequence[Statement]) -> None:
        text = self.text
        for statement in statements:
            match statement:
                case Let(reg):
                    value = expression(statement, self.names, self.symbols)
                    self.line(
                        f"{reg_type(reg)} const {text(reg)} = {value};" if reg else f"{value};"
                    )
                case Declare(reg, init):
                    self.line(f"{reg_type(reg)} {text(reg)} = {text(init) if init else '{}'};")
                case Assign(reg, value, reduction):
                    self.line(_combined(text(reg), text(value), reduction))
                case Alloc():
                    self._allocate(statement)
                case Load(reg):
                    self.line(
                        f"{reg_type(reg)} const {text(reg)} = {self._access(statement, 'load')};"
                    )
                case Store():
                    self._store(statement)
                case Check():
                    self._check(statement)
                case For() if self._is_compact and (
                    call := run_call(statement, self.names.operand)
                ):
                    self.line(call)
                case For():
                    self._loop(statement)
                case Parallel():
                    self._parallel(statement)
                case Product():
                    self.line(multiplication(statement, self.names))
                case If(condition, then, otherwise):
                    with self.braces(f"if ({text(condition)})"):
                        self.block(then)
                    if otherwise:
                        with self.braces("else"):
                            self.block(otherwise)
                case Invoke(outs, callee, args, span):
                    for out in outs:
                        self.line(f"{reg_type(out)} {text(out)};")
                    function = statement.function
                    leading = ["ctx", self.names.site(span)] if callee is function else ["ctx"]
                    passed = ", ".join([*leading, *map(self.names.operand, (*outs, *args))])
                    self.line(f"{self.names.of(callee, function.name.base.name)}({passed});")

    def _array(self, alloc: Alloc) -> str:
        return f"{self.text(alloc.buffer)}_array"

    def _local_array(self, alloc: Alloc) -> str:
        return f"{element_type(alloc.buffer)} {self._array(alloc)}[{_local_size(alloc)}];"

    def _allocate(self, alloc: Alloc) -> None:
        buffer, element = self.text(alloc.buffer), element_type(alloc.buffer)
        if alloc.buffer.type == UNIT:
            self.line(f"{element}* const {buffer} = nullptr;")
        elif _is_local_array(alloc):
            self.line(self._local_array(alloc))
            self.line(f"{element}* const {buffer} = {self._array(alloc)};")
        else:
            self.line(f"{element}* const {buffer} = {self._allocation(alloc, element)};")

    def _allocation(self, alloc: Alloc, element: str) -> str:
        where, extents = self.names.site(alloc.span), self.text(*alloc.extents)
        arena = "ctx.heap" if alloc.lifetime is Lifetime.HEAP else "ctx.stack"
        if alloc.lifetime is Lifetime.RESULT:
            return f"ctx.alloc_result<{element}>(ks::volume({where}, {extents}), {where})"
        if self._is_compact:
            return f"ks::allocate<{element}>({arena}, {where}, {extents})"
        return f"{arena}.alloc<{element}>(ks::volume({where}, {extents}), {where})"

    def _access(self, access: Load | Store, verb: str, *values: Operand) -> str:
        buffer, index, lanes = self.text(access.buffer), access.index, access.lanes
        if lanes is None:
            return f"{buffer}[{self.text(index)}]"
        rest = [*values, *([lanes.mask] if lanes.mask else [])]
        if is_vector(index):
            kind = "own" if access.buffer.lanes else "each"
            return f"ks::{verb}_{kind}({buffer}, {self.text(index, *rest)})"
        address = f"{buffer} + {self.text(index)}"
        if lanes.stride == -ONE and access.buffer.type is FLOAT:
            verb = f"{verb}_reversed"
        elif lanes.stride != ONE:
            packs = isinstance(access, Load) and access.speculative and lanes.mask
            verb, rest = f"{verb}_{'to_pack' if packs else 'strided'}", [lanes.stride, *rest]
        return f"ks::{verb}({', '.join([address, *map(self.text, rest)])})"

    def _store(self, store: Store) -> None:
        if store.lanes:
            verb = "accumulate" if store.accumulate else "store"
            self.line(f"{self._access(store, verb, store.value)};")
            return
        element, value = self._access(store, ""), self.text(store.value)
        if store.accumulate and store.buffer.type in (BOG, STRING):
            self.line(f"{element} = ks::plus(ctx, {element}, {value}, nullptr);")
        else:
            self.line(f"{element} {'+=' if store.accumulate else '='} {value};")

    def _check(self, check: Check) -> None:
        def scalar(operand: Operand) -> str:
            return (
                f"ks::at({self.text(operand)}, lane)" if is_vector(operand) else self.text(operand)
            )

        args = ", ".join([*map(scalar, check.args), self.names.site(check.span)])
        moving = [sweep for sweep in check.sweeps if sweep[0].constant != 0]
        sweeps = "".join(
            f", ks::Sweep{{{scalar(step)}, {scalar(count)}}}" for step, count in moving
        )
        call = f"ks::{_CHECKERS[check.test]}({args}{sweeps});"
        if check.sweeps:
            counts = dict.fromkeys(f"{scalar(count)} > 0" for _, count in check.sweeps)
            call = f"if ({' && '.join(counts)}) {call}"
        if not any(map(is_vector, inputs(check))):
            self.line(call)
            return
        suspects = self.text(check.mask) if check.mask else "ks::splat(true)"
        if check.test is Test.REQUIRE and is_vector(check.args[0]):
            suspects = f"ks::both({suspects}, ks::negate({self.text(check.args[0])}))"
        elif check.test is Test.INDEX and not moving:
            both = ", ".join(
                self.text(a) if is_vector(a) else f"ks::splat({self.text(a)})" for a in check.args
            )
            suspects = f"ks::both({suspects}, ks::negate(ks::inside({both})))"
        each = f"unsigned lanes = ks::bits({suspects}); KS_UNLIKELY(lanes); lanes &= lanes - 1"
        with self.braces(f"for ({each})"):
            self.line(f"const int lane = __builtin_ctz(lanes); {call}")

    def _loop(self, loop: For) -> None:
        index, count = self.text(loop.index), loop.count
        stack = self._mark("stack") if _uses_stack(loop.body) else None
        manages_heap = _uses_heap(loop.body) and (loop.roots or not loop.keeps_heap)
        heap = self._mark("heap") if manages_heap else None
        if heap and loop.keeps_heap:
            self.line(f"ks::Collector {heap}_collector{{{heap}}};")
        # A loop that walks through memory ends soon, so it can report its work beforehand.
        is_costly = any(isinstance(each, Let) and each.op.cost >= COSTLY for each in loop.inside)
        is_bounded = _is_bounded(loop) and not (self._runs_once and is_costly)
        if is_bounded and count is not None and count.constant is None:
            self.line(f"ctx.spend({self.text(count + 1)});")
        test = f"{index} < {self.text(loop.stop)}" if count is not None else self.text(loop.stop)
        if (unroll := loop.directive("unroll")) and loop.step == 1:
            self.line(f"#pragma GCC unroll {unroll.amount}")
        start = f"ks::Integer {index} = {self.text(loop.start)}"
        with self.braces(f"for ({start}; {test}; {index} += {loop.step})"):
            if not is_bounded and not any(map(_counts_work, loop.body)):
                self.line(f"ctx.spend({loop.step});")
            outer = self._runs_once, self._is_compact
            self._runs_once, self._is_compact = False, is_crowded(loop.body)
            self.block(loop.body)
            self._runs_once, self._is_compact = outer
            if stack:
                self.line(f"ctx.stack.release({stack});")
            if heap and loop.keeps_heap:
                self.line(f"{heap}_collector.keep(ctx, {self.text(*loop.roots)});")
            elif heap:
                self.line(f"ctx.heap.release({heap});")

    def _parallel(self, parallel: Parallel) -> None:
        text, team = self.text, self.names.fresh("team")
        work = " + ".join(" * ".join(f"double({text(x)})" for x in term) for term in parallel.work)
        copied = " + ".join(text(private.size) for private in parallel.buffers) or "0"
        with self.braces(""):
            mark = self._mark("stack")
            split = f"{text(parallel.start, parallel.stop)}, {parallel.grain}, {work}, {copied}"
            tilt = f".tilted({text(*parallel.ends)})" if parallel.ends else ""
            self.line(f"const auto {team} = ks::Split(ctx, {split}, {parallel.least}){tilt};")
            for reg, _ in parallel.reductions:
                parts = f"ctx.stack.alloc<{reg_type(reg)}>({team}.parts, nullptr)"
                self.line(f"auto* const {text(reg)}_parts = {parts};")
            for private in parallel.buffers:
                copies = (
                    f"ctx, {text(private.original, private.size)}, {self.names.site(parallel.span)}"
                )
                self.line(f"const auto {text(private.copy)}_parts = {team}.copies({copies});")
            self._part(parallel, team)
            for reg, reduction in parallel.reductions:
                combined = _combined(text(reg), f"{text(reg)}_parts[part]", reduction)
                self.line(f"for (int part = 0; part < {team}.parts; ++part) {combined}")
            for private in parallel.buffers:
                self.line(f"{text(private.copy)}_parts.merge({team}.parts);")
            self.line(f"ctx.stack.release({mark});")

    def _part(self, parallel: Parallel, team: str) -> None:
        """Each part runs a lambda, in which the registers keep their names."""
        text, reductions = self.text, dict(parallel.reductions)
        shared = [reg for reg in _free(parallel) if reg not in reductions]
        # Locals, unlike captures, are known not to change when the body stores.
        captured = "".join(f", {text(reg)}_outer = {text(reg)}" for reg in [*shared, *reductions])
        heading = f"[={captured}](ks::Context& ctx, int part) __attribute__((noinline))"
        with self.braces(f"{team}.run(ctx, {heading}", "});"):
            for reg in shared:
                self.line(f"const auto {text(reg)} = {text(reg)}_outer;")
            for reg, reduction in reductions.items():
                neutral = "0" if reduction is Prim.ADD else f"{text(reg)}_outer"
                self.line(f"{reg_type(reg)} {text(reg)} = {neutral};")
            for copy in (text(private.copy) for private in parallel.buffers):
                self.line(f"auto* const {copy} = {copy}_parts.cleared(part);")
            for reg, edge in zip(parallel.part, ("part", "part + 1"), strict=True):
                self.line(f"const ks::Integer {text(reg)} = {team}.edge({edge});")
            self.block(parallel.body)
            for reg in reductions:
                self.line(f"{text(reg)}_parts[part] = {text(reg)};")


def _combined(total: str, value: str, reduction: Prim | None) -> str:
    if reduction is None or reduction is Prim.ADD:
        return f"{total} {'+=' if reduction else '='} {value};"
    return f"{total} = ks::{reduction.value}({total}, {value});"


def _free(parallel: Parallel) -> list[Reg]:
    every = list(walk(parallel.body))
    bound = {reg for statement in (parallel, *every) for reg in defined(statement)}
    return in_order({reg for statement in every for reg in statement.reads} - bound)


def _local_size(alloc: Alloc) -> int | None:
    extents = [extent.constant for extent in alloc.extents]
    size = math.prod(extent or 0 for extent in extents)
    fits = alloc.lifetime is Lifetime.BLOCK and 0 < size <= _LOCAL_ARRAY
    return size if fits and all(extent and extent > 0 for extent in extents) else None


def _is_local_array(alloc: Alloc) -> bool:
    return alloc.buffer.type != UNIT and _local_size(alloc) is not None


def _uses_stack(statements: Sequence[Statement]) -> bool:
    """Whether a block allocates on the stack, apart from its loops, which release their own."""
    for statement in statements:
        match statement:
            case Alloc(lifetime=Lifetime.BLOCK | Lifetime.ITERATION) if not _local_size(statement):
                return True
            case If(_, then, otherwise) if _uses_stack(then) or _uses_stack(otherwise):
                return True
    return False


def _uses_heap(statements: Statements) -> bool:
    return any(
        isinstance(statement, Invoke)
        or (isinstance(statement, Alloc) and statement.lifetime is Lifetime.HEAP)
        or (isinstance(statement, Let) and bool(statement.op.effects & Effect.ALLOCATES))
        for statement in walk(statements)
    )


def _counts_work(statement: Statement) -> bool:
    """Whether it adds to the work counter, even if it has no iterations."""
    if not isinstance(statement, For) or statement.count is None:
        return False
    never_negative = all(c > 0 for _, c in statement.count.terms)
    return never_negative and statement.count.constant is None and _is_bounded(statement)


def _is_bounded(loop: For) -> bool:
    """By a small constant or by an array that it walks, so that it need not poll for Ctrl-C."""
    if (count := loop.count) is None or not loop.is_innermost:
        return False
    if count.constant is not None:
        return count.constant <= 1024
    accesses = (each for each in loop.body if isinstance(each, Load | Store))
    return any(access.index.stride(loop.index).constant != 0 for access in accesses)
