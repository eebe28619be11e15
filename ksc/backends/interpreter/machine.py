"""The reference interpreter: the core IR, run as it is written. It is the oracle for the rest.

Note [Trampoline]
A program may recurse far deeper than Python can. So running a block is a generator, which yields
the generator of any block that it needs the results of, and `finish` keeps the stack of them. A
block that ends with a call or an `if` returns that generator instead, and so takes no stack.
"""

from __future__ import annotations

import itertools
import pkgutil
from collections.abc import Callable, Generator, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from ksc.backends.interpreter import arrays
from ksc.backends.leaves import Leaf, dtype_of
from ksc.backends.missing_code import name_the_pass
from ksc.lang.errors import CompileError, ExecutionError, Span
from ksc.lang.ir import (
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Carry,
    Function,
    If,
    Loop,
    More,
    Origin,
    Stack,
    Sum,
    Var,
)
from ksc.lang.symbols import Symbols
from ksc.lang.types import BOOL, FLOAT, INTEGER, Tensor, Type, is_flat, row_type

Leaves: TypeAlias = tuple[Leaf, ...]
Observer: TypeAlias = Callable[[Function, Leaves, Leaves, Span | None], Leaves | None]
Entry: TypeAlias = Callable[[Function, Leaves], None]

MAX_DEPTH = 500_000  # of calls, branches and loops that are under way at once


class OutOfSteps(ExecutionError):
    """The program had not ended when its budget of steps did."""


def interpret(
    symbols: Symbols,
    code: Function | Body,
    leaves: Sequence[Leaf],
    *,
    dtype: str = "float64",
    max_steps: int | None = None,
    observe: Observer | None = None,
    enter: Entry | None = None,
    optimised: Callable[[Function], Body] | None = None,
) -> Leaves:
    """Run a function on the leaves of its argument, held as `ksc.backends.leaves` describes.

    `observe` is given each primitive that runs, with its operands, its results and its place.
    It may give other results in their stead. `enter` is given every call, with its operands.
    `optimised` gives the bodies to run in place of those that were written.
    """
    machine = _Machine(symbols, dtype, max_steps, observe)
    machine.enter, machine.optimised = enter, optimised
    if isinstance(code, Function):
        params = tuple(Var("x", t) for t in code.arg_leaves)
        outs = tuple(Var("y", t) for t in code.result_leaves)
        code = Body(params, Block((Binding(outs, Call(code, params), code.span),), outs))
    frame = {v: machine.admitted(x, v.type) for v, x in zip(code.params, leaves, strict=True)}
    with np.errstate(all="ignore"):
        results = machine.finish(machine.block(code.block, frame, None))
    return tuple(x.item() if isinstance(x, np.generic) else x for x in results)


def implementations(symbols: Symbols, dtype: str) -> Callable[[Function], Callable[..., Leaves]]:
    """The Python of each edef, for the loop IR's interpreter."""
    return cache(_Machine(symbols, dtype, None, None).implementation)


def _located(cause: object, span: Span | None) -> str:
    return f"{span}: {cause}" if span else str(cause)


class _Machine:
    def __init__(
        self, symbols: Symbols, floats: str, max_steps: int | None, observe: Observer | None
    ) -> None:
        self.symbols, self.floats, self.observe = symbols, floats, observe
        self.enter: Entry | None = None
        self.optimised: Callable[[Function], Body] | None = None
        self.steps_left = float("inf") if max_steps is None else max_steps
        self.scalars: dict[Type, Callable[[Any], Leaf]] = {
            FLOAT: np.dtype(floats).type,
            INTEGER: np.int64,
            BOOL: bool,
        }
        self.implementations: dict[Function, Callable[..., Leaves]] = {}
        self.place: Span | None = None  # of the binding that is running
        self.call_site: Span | None = None  # of the latest call of a function with a body

    def admitted(self, x: Leaf, t: Type) -> Leaf:
        if not isinstance(t, Tensor):
            kind = self.scalars.get(t)
            return x if kind is None or type(x) is kind else kind(x)
        if isinstance(x, np.ndarray) and x.dtype.hasobject and x.ndim < t.rank:
            x = arrays.laid_out(x, t, self.floats)  # a row out of a box that held it as nested
        if is_flat(t) and t.element in self.scalars:
            return np.asarray(x, dtype_of(t.element, self.floats))
        if isinstance(x, np.ndarray):
            return x
        rows = [self.admitted(row, row_type(t)) for row in x]
        extents = rows[0].shape[: t.rank - 1] if rows and t.rank > 1 else [0] * (t.rank - 1)
        return arrays.stacked(rows, t, extents, self.floats)

    def finish(self, task: Generator[Any, Any, Any]) -> Leaves:
        """See Note [Trampoline]."""
        stack = [task]
        message: Any = None
        try:
            while stack:
                try:
                    stack.append(stack[-1].send(message))
                    message = None
                except StopIteration as stop:
                    stack.pop()
                    message = stop.value
                    if not isinstance(message, tuple):
                        stack.append(message)
                        message = None
                if len(stack) > MAX_DEPTH:
                    self.place = self.call_site
                    raise ExecutionError(f"recursion is too deep: it has passed {MAX_DEPTH:,}")
        except ExecutionError as error:
            raise type(error)(_located(error, self.place)) from error.__cause__
        except MemoryError:
            raise ExecutionError(_located("out of memory", self.place)) from None
        results: Leaves = message
        return results

    def read(self, atoms: Sequence[Atom], frame: dict[Var, Leaf]) -> Leaves:
        return tuple(
            [frame[a] if isinstance(a, Var) else self.admitted(a.value, a.type) for a in atoms]
        )

    def step(self, span: Span | None) -> None:
        self.place = span
        self.steps_left -= 1
        if self.steps_left < 0:
            raise OutOfSteps("the program ran for more steps than it was allowed")

    def block(
        self, block: Block, frame: dict[Var, Leaf], site: Span | None
    ) -> Generator[Any, Any, Any]:
        """`site` is the program's call that led here, which stands for the prelude's code."""
        for binding in block.bindings:
            op, span = binding.op, binding.span or site
            self.step(span)
            if isinstance(op, Call):
                args, body = self.read(op.args, frame), op.function.body
                if self.enter:
                    self.enter(op.function, args)
                if body is None:
                    frame.update(zip(binding.outs, self.edef(op.function, args), strict=True))
                    continue
                if self.optimised:
                    body = self.optimised(op.function)
                if op.function.origin is not Origin.PRELUDE:
                    self.call_site = span
                task = self.block(body.block, dict(zip(body.params, args, strict=True)), span)
            elif isinstance(op, If):
                (condition,) = self.read([op.condition], frame)
                task = self.block(op.then if condition else op.otherwise, frame, span)
            else:
                task = self.loop(op, binding.outs, frame, span)
            if binding is block.bindings[-1] and binding.outs == block.results:
                return task
            frame.update(zip(binding.outs, (yield task), strict=False))
        return self.read(block.results, frame)

    def loop(
        self, loop: Loop, outs: Sequence[Var], frame: dict[Var, Leaf], span: Span | None
    ) -> Generator[Any, Any, Any]:
        count = None if loop.count is None else arrays.extent(*self.read([loop.count], frame))
        states: list[Leaf] = []  # a sum's is a `Total`, and a stack's a list of rows
        for slot, out in zip(loop.slots, outs, strict=True):
            match slot:
                case Carry(_, init):
                    states += self.read([init], frame)
                case Sum(init):
                    first = self.read([init] if init else [], frame)
                    states.append(arrays.Total(out.type, self.floats, first))
                case Stack(extents):
                    arrays.check_room([count or 0, *self.read(extents, frame)])
                    states.append([])
                case More():
                    states.append(np.int64(0))

        for index in itertools.count() if count is None else range(count):
            self.step(span)
            frame[loop.index] = np.int64(index)
            for slot, state in zip(loop.slots, states, strict=True):
                if isinstance(slot, Carry):
                    frame[slot.param] = state
            results = yield self.block(loop.body, frame, span)
            self.place = span
            for k, (slot, x) in enumerate(zip(loop.slots, results, strict=True)):
                if isinstance(slot, Carry):
                    states[k] = x
                elif isinstance(slot, More):
                    states[k] += 1
                else:
                    states[k].append(x)
            if count is None and not results[0]:
                break

        for k, slot in enumerate(loop.slots):
            if isinstance(slot, Stack):
                shape = self.read(slot.extents, frame)
                states[k] = arrays.stacked(states[k], outs[k].type, shape, self.floats)
            elif isinstance(slot, Sum):
                states[k] = states[k].value()
        return tuple(states)

    def edef(self, function: Function, args: Leaves) -> Leaves:
        if function not in self.implementations:
            self.implementations[function] = self.implementation(function)
        results = self.implementations[function](*args)
        if self.observe:
            return self.observe(function, args, results, self.place) or results
        return results

    def implementation(self, function: Function) -> Callable[..., Leaves]:
        """An edef's Python, which gives one leaf bare and any other number as a tuple."""
        path = self.symbols.associate("python", function)
        if not isinstance(path, str):
            name_the_pass("interpreter", function, self.symbols, self.place)
            cause = (
                f"the interpreter has no implementation of the edef `{function.name}`\n"
                f'Give it one: (assoc python {function.name} "MODULE:FUNCTION")'
            )
            raise CompileError(cause, self.place)
        try:
            found = pkgutil.resolve_name(path)
        except (ImportError, AttributeError, ValueError) as error:
            cause = f"cannot find {path!r}, the implementation of `{function.name}`: {error}"
            raise CompileError(cause, self.place) from error
        run = (
            partial(found.run, function, self.floats) if isinstance(found, arrays.Typed) else found
        )
        types = function.result_leaves

        def call(*args: Leaf) -> Leaves:
            try:
                results = run(*args)
                if len(types) == 1:
                    return (self.admitted(results, types[0]),)
                return tuple([self.admitted(x, t) for x, t in zip(results, types, strict=True)])
            except (ArithmeticError, ValueError, TypeError) as error:
                raise ExecutionError(f"{path} failed: {error}") from error

        return call
