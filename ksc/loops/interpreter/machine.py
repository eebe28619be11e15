"""Runs procedures, as they are after any pass.

The program's own failures are `ExecutionError`s, as in C++. What C++ would get wrong in silence is
a `CompilerBug`: a read of what was never written, an access out of range or after release, a
result that hangs on an inactive lane, and two lanes or threads that meet.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import TypeAlias

import numpy as np

from ksc.lang.errors import CompilerBug, ExecutionError, Span
from ksc.lang.ir import Const, Function
from ksc.lang.prims import Prim
from ksc.lang.symbols import Symbols
from ksc.lang.types import UNIT
from ksc.loops.affine import Affine, Reg
from ksc.loops.context import Target
from ksc.loops.dependence import Mode
from ksc.loops.interpreter.arrays import Runtime, reachable, same_size, volume, wrapped
from ksc.loops.interpreter.memory import POISON, UNWRITTEN, Block, Memory, Pointer, Value
from ksc.loops.interpreter.operations import Implement, Meaning, Operations
from ksc.loops.ir import (
    WIDE,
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
    Procedures,
    Product,
    Signature,
    Statement,
    Statements,
    Store,
    Test,
    inputs,
)

Frame: TypeAlias = dict[Reg, Value]

_PARTS = 3  # of a parallel loop


def run_procedures(
    procedures: Procedures,
    leaves: Sequence[Value],
    target: Target,
    symbols: Symbols,
    implement: Implement,
) -> tuple[Value, ...]:
    """Takes and gives leaves as the core IR's interpreter does, whose edefs `implement` gives."""
    machine, entry = _Machine(procedures, target, symbols, implement), procedures[0].signature
    function, runtime = entry.function, machine.runtime
    given = zip(leaves, function.arg_leaves, strict=True)
    with np.errstate(all="ignore"):
        try:
            args = [runtime.from_leaf(leaf, t) for leaf, t in given if t != UNIT]
            results = iter(machine.call(entry, args))
        except ExecutionError as error:
            where = f"{machine.place}: " if machine.place else ""
            raise ExecutionError(f"{where}{error}") from None
    return tuple(
        None if t == UNIT else runtime.to_leaf(next(results), t) for t in function.result_leaves
    )


class _Machine:
    def __init__(
        self, procedures: Procedures, target: Target, symbols: Symbols, implement: Implement
    ) -> None:
        self.bodies = {procedure.signature: procedure.body for procedure in procedures}
        self.memory, self.width = Memory(), target.width
        self.runtime = Runtime(self.memory, np.float32 if target.float32 else np.float64)
        self.operations = Operations(self.runtime, target.width, symbols, implement)
        self.meanings: dict[Statement, Meaning] = {}
        self.frame: Frame = {}
        self.place: Span | None = None
        self.of_block: list[Block] = []  # the memory that dies with the current block
        self.of_iteration: list[Block] = []

    def call(self, signature: Signature, args: Sequence[Value]) -> list[Value]:
        outer, self.frame = self.frame, dict(zip(signature.params, args, strict=True))
        self.block(self.bodies[signature])
        results, self.frame = [self.frame[reg] for reg in signature.results], outer
        return results

    def value(self, operand: Operand) -> Value:
        if isinstance(operand, Reg):
            return self.frame[operand]
        if isinstance(operand, Const):
            return self.runtime.from_leaf(operand.value, operand.type)
        for product, _ in operand.terms:
            for reg in product:
                if reg.lanes:
                    return [self._integer(operand, lane) for lane in range(self.width)]
        return self._integer(operand, 0)

    def _integer(self, value: Affine, lane: int) -> Value:
        total = 0
        for product, term in value.terms:
            for reg in product:
                factor = self.frame[reg][lane] if reg.lanes else self.frame[reg]
                if factor is POISON:
                    return POISON
                term *= factor
            total += term
        return wrapped(total)

    def defined(self, operand: Operand) -> Value:
        if (value := self.value(operand)) is POISON:
            raise CompilerBug("a condition, a size or a count is undefined")
        return value

    def block(self, statements: Statements) -> None:
        mark = len(self.of_block)
        for statement in statements:
            self.statement(statement)
        _release(self.of_block, mark)

    def statement(self, statement: Statement) -> None:
        frame = self.frame
        match statement:
            case Let(reg, _, args, span):
                if (meaning := self.meanings.get(statement)) is None:
                    meaning = self.meanings[statement] = self.operations.meaning(statement)
                self.place = span
                result = meaning(*[self.value(arg) for arg in args])
                if reg:
                    frame[reg] = _as_promised(reg, result)
            case Load(reg):
                frame[reg] = self._load(statement)
            case Store():
                self._store(statement)
            case Assign(reg, value):
                frame[reg] = self._combined(statement, frame.get(reg), self.value(value))
            case Declare(reg, init):
                frame[reg] = self.value(init) if init else POISON
            case Check():
                self._check(statement)
            case For():
                self._loop(statement)
            case If(condition, then, otherwise):
                self.block(then if self.defined(condition) else otherwise)
            case Alloc():
                self._allocate(statement)
            case Parallel():
                self._parallel(statement)
            case Product():
                self.block(statement.nest)
            case Invoke():
                self._invoke(statement)

    def _combined(self, assign: Assign, old: Value, new: Value) -> Value:
        if not assign.reduction:
            return new
        if (combine := self.meanings.get(assign)) is None:
            combine = self.operations.combine(assign.reduction, assign.reg.type)
            self.meanings[assign] = combine
        return list(map(combine, old, new)) if assign.reg.lanes else combine(old, new)

    def _invoke(self, invoke: Invoke) -> None:
        self.place, args = invoke.span, [self.value(arg) for arg in invoke.args]
        if isinstance(callee := invoke.callee, Function):
            given = iter(args)
            leaves = [None if t == UNIT else next(given) for t in callee.arg_leaves]
            pairs = zip(self.operations.call(callee, *leaves), callee.result_leaves, strict=True)
            results = [result for result, t in pairs if t != UNIT]
        else:
            mark = len(self.of_iteration)
            results = self.call(callee, args)
            _release(self.of_iteration, mark)
        self.frame.update(zip(invoke.outs, results, strict=True))

    # Memory. A cell of a buffer of vectors is a list of lanes.

    def _allocate(self, alloc: Alloc) -> None:
        self.place, buffer = alloc.span, alloc.buffer
        count = volume([self.defined(extent) for extent in alloc.extents])
        block = Block(buffer.name, [[POISON] * self.width if buffer.lanes else UNWRITTEN] * count)
        owners = {
            Lifetime.BLOCK: self.of_block,
            Lifetime.ITERATION: self.of_iteration,
            Lifetime.HEAP: self.memory.heap,
        }
        owners.get(alloc.lifetime, []).append(block)
        self.frame[buffer] = Pointer(block)

    def _places(self, access: Load | Store) -> dict[int, Value]:
        """For each active lane of a vector access, its index."""
        if not access.lanes:
            return dict.fromkeys(range(self.width), self._index(access))
        index, stride, mask = (
            self.value(access.index),
            self.defined(access.lanes.stride),
            access.lanes.mask,
        )
        lanes = self.operations.active(self.frame[mask] if mask else None)
        if isinstance(index, list):
            return {lane: index[lane] for lane in lanes}
        return {lane: index + lane * stride for lane in lanes}

    def _index(self, access: Load | Store) -> Value:
        index = self.defined(access.index)
        if access.subscripts:
            subscripts = tuple(map(self.defined, access.subscripts))
            self.memory.check_subscripts(self.frame[access.buffer], index, subscripts)
        return index

    def _load(self, load: Load) -> Value:
        pointer, speculative = self.frame[load.buffer], load.speculative
        if not load.lanes:
            value = self.memory.load(pointer, self._index(load), speculative=speculative)
        else:
            value = [POISON] * self.width
            for lane, index in self._places(load).items():
                cell = self.memory.load(pointer, index, speculative=speculative)
                value[lane] = cell[lane] if load.buffer.lanes else cell
        return _converted(value, self.runtime.real) if load.buffer.type == WIDE else value

    def _store(self, store: Store) -> None:
        pointer, value = self.frame[store.buffer], self.value(store.value)
        value = _converted(value, np.float64) if store.buffer.type == WIDE else value
        write = self.runtime.add_element if store.accumulate else self.memory.store
        if not (store.lanes or store.buffer.lanes):
            write(pointer, self._index(store), value)
        elif store.buffer.lanes:
            for lane, index in self._places(store).items():
                cell, cells = self.memory.cell(pointer, index, Mode.WRITE), pointer.block.cells
                vector = cells[cell] = list(cells[cell])
                vector[lane] = (
                    self.runtime.plus(vector[lane], value[lane])
                    if store.accumulate
                    else value[lane]
                )
        else:
            places = self._places(store)
            if not store.accumulate and len(set(places.values())) < len(places):
                raise CompilerBug(f"two lanes meet in {store.buffer.name}")
            for lane, index in places.items():
                write(pointer, index, value[lane])

    # Checks

    def _check(self, check: Check) -> None:
        self.place, count = check.span, len(check.args)
        values = [self.value(operand) for operand in inputs(check)[: count + 2 * len(check.sweeps)]]
        lanes: Iterable[int] = (0,)
        if any(isinstance(value, list) for value in values):
            lanes = self.operations.active(self.frame[check.mask] if check.mask else None)
        for lane in lanes:
            own = [value[lane] if isinstance(value, list) else value for value in values]
            if POISON in own:
                raise CompilerBug("an operand of a check is undefined")
            sweeps = list(zip(own[count::2], own[count + 1 :: 2], strict=True))
            if all(trips > 0 for _, trips in sweeps):
                _test(check.test, own[:count], sweeps)

    # Loops

    def _loop(self, loop: For) -> None:
        start = self.defined(loop.start)
        indices: Iterable[int] = itertools.takewhile(
            lambda _: self.defined(loop.stop), itertools.count(start)
        )
        if loop.count is not None:
            indices = range(start, self.defined(loop.stop), loop.step)
        stack, heap = len(self.of_iteration), len(self.memory.heap)
        with (
            self.memory.region("lanes", sums_commute=True)
            if loop.vectors
            else nullcontext() as lanes
        ):
            for self.frame[loop.index] in indices:
                if lanes:
                    lanes.current += 1
                _as_promised(loop.index, self.frame[loop.index])
                self.block(loop.body)
                _release(self.of_iteration, stack)
                if loop.roots or not loop.keeps_heap:
                    kept = {block for root in loop.roots for block in reachable(self.frame[root])}
                    _release(self.memory.heap, heap, kept)

    def _parallel(self, parallel: Parallel) -> None:
        """Any cut is right, so it ignores the grain, and even a short loop has several parts."""
        start, stop = self.defined(parallel.start), self.defined(parallel.stop)
        share = max(-((start - stop) // _PARTS), parallel.least)
        outer, heap, copies = self.frame, len(self.memory.heap), []
        with self.memory.region("threads", sums_commute=False) as threads:
            for threads.current in range(start, stop, share):
                self.frame = self._frame_of_part(
                    parallel, outer, threads.current, min(threads.current + share, stop)
                )
                self.block(parallel.body)
                _release(self.memory.heap, heap)
                copies.append(self.frame)
        self.frame = outer
        for part in copies:
            for reg, reduction in parallel.reductions:
                outer[reg] = self.operations.combine(reduction, reg.type)(outer[reg], part[reg])
            for private in parallel.buffers:
                for index, term in enumerate(part[private.copy].block.cells):
                    if term != 0:
                        self.runtime.add_element(outer[private.original], index, term)

    def _frame_of_part(self, parallel: Parallel, outer: Frame, start: int, stop: int) -> Frame:
        frame = outer | dict(zip(parallel.part, (start, stop), strict=True))
        for reg, reduction in parallel.reductions:
            frame[reg] = self.runtime.zero(reg.type) if reduction is Prim.ADD else outer[reg]
        for private in parallel.buffers:
            zeros = [self.runtime.zero(private.copy.type)] * self.defined(private.size)
            frame[private.copy] = Pointer(Block(private.copy.name, zeros))
        return frame


def _as_promised(reg: Reg, value: Value) -> Value:
    """The bounds prover and dependence analysis take sizes and indices not to be negative."""
    if (reg.is_size or reg.is_index) and value is not POISON and value < 0:
        raise CompilerBug(f"{reg.name} is negative")
    return value


def _converted(value: Value, kind: type[np.floating]) -> Value:
    if isinstance(value, list):
        return [_converted(lane, kind) for lane in value]
    return value if value is POISON else kind(value)


def _release(
    blocks: list[Block], mark: int, kept: frozenset[Block] | set[Block] = frozenset()
) -> None:
    for block in blocks[mark:]:
        block.is_alive = block in kept
    blocks[mark:] = [block for block in blocks[mark:] if block.is_alive]


def _test(test: Test, args: Sequence[Value], sweeps: Sequence[tuple[int, int]]) -> None:
    match test, args:
        case Test.INDEX, (start, size):
            for sign in (-1, 1):
                index = start
                for step, trips in [(0, 1), *(sweep for sweep in sweeps if sweep[0] * sign > 0)]:
                    room = (index if sign < 0 else size - 1 - index) // abs(step) if step else 0
                    index += step * min(trips - 1, room + 1)
                    if not 0 <= index < size:
                        raise ExecutionError(f"index {index} is out of range for size {size}")
        case Test.EXTENT, (size,) if size < 0:
            raise ExecutionError(f"size {size} is negative")
        case Test.SAME_SIZE, (a, b):
            same_size(a, b)
        case Test.REQUIRE, (holds, message, a, b) if not holds:
            raise ExecutionError(message.replace("{}", str(a), 1).replace("{}", str(b), 1))
