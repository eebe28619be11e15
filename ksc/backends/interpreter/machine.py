"""The reference interpreter: the core IR, run as it is written. It is the oracle for the rest.

Note [Trampoline]
A program may recurse far deeper than Python can. So running a block is a generator, which yields
the generator of any block that it needs the results of, and `finish` keeps the stack of them. A
block that ends with a call or an `if` returns that generator instead, and so takes no stack. One
that only calls edefs needs none: it gives its results at once.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ksc.backends.interpreter import arrays
from ksc.backends.interpreter.decoding import Code, Decoder, Frame, Implementation, Step
from ksc.backends.leaves import Leaf
from ksc.lang.errors import ExecutionError, Span
from ksc.lang.ir import (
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

Leaves: TypeAlias = tuple[Leaf, ...]
Observer: TypeAlias = Callable[[Function, Leaves, Leaves, Span | None], Leaves | None]
Entry: TypeAlias = Callable[[Function, Leaves], None]
_Task: TypeAlias = Generator[Any, Any, Any]  # where it yields, typeguard needs this spelled out

MAX_DEPTH = 500_000  # of calls, branches and loops that are under way at once


class OutOfSteps(ExecutionError):
    """The program had not ended when its budget of steps did."""

    def __init__(self, cause: str = "the program ran for more steps than it was allowed") -> None:
        super().__init__(cause)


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
    """Run a function on the leaves of its argument, held as `ksc.backends.leaves` describes."""
    return Machine(Decoder(symbols, dtype), max_steps, observe, enter, optimised).run(code, leaves)


def implementations(symbols: Symbols, dtype: str) -> Callable[[Function], Implementation]:
    """The Python of each edef, for the loop IR's interpreter."""
    return Decoder(symbols, dtype).implementation


def _located(cause: object, span: Span | None) -> str:
    return f"{span}: {cause}" if span else str(cause)


class Machine:
    """One run. Many may share a decoder.

    `observe` is given each primitive that runs, with its operands, its results and its place.
    It may give other results in their stead. `enter` is given every call, with its operands.
    `optimised` gives the bodies to run in place of those that were written.
    """

    def __init__(
        self,
        decoder: Decoder,
        max_steps: int | None = None,
        observe: Observer | None = None,
        enter: Entry | None = None,
        optimised: Callable[[Function], Body] | None = None,
    ) -> None:
        self.decoder, self.observe, self.enter, self.optimised = decoder, observe, enter, optimised
        self.steps_left = float("inf") if max_steps is None else max_steps
        self.operations = 0  # the primitives that have run
        self.place: Span | None = None  # of the binding that is running
        self.call_site: Span | None = None  # of the latest call of a function with a body

    def run(self, code: Function | Body, leaves: Sequence[Leaf]) -> Leaves:
        if isinstance(code, Function):
            params = tuple(Var("x", t) for t in code.arg_leaves)
            outs = tuple(Var("y", t) for t in code.result_leaves)
            code = Body(params, Block((Binding(outs, Call(code, params), code.span),), outs))
        admitted, decoded = self.decoder.admitted, self.decoder.decoded(code.block)
        frame = {v: admitted(x, v.type) for v, x in zip(code.params, leaves, strict=True)}
        with np.errstate(all="ignore"):
            results = self.finish(self.steps(decoded, code.block, frame | decoded.constants, None))
        return tuple(x.item() if isinstance(x, np.generic) else x for x in results)

    def finish(self, task: _Task) -> Leaves:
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

    def step(self, span: Span | None) -> None:
        self.place = span
        self.steps_left -= 1
        if self.steps_left < 0:
            raise OutOfSteps

    def block(self, block: Block, frame: Frame, site: Span | None) -> Leaves | _Task:
        """`site` is the program's call that led here, which stands for the prelude's code."""
        code = self.decoder.code(block)
        frame |= code.constants
        if not code.is_straight:
            return self.steps(code, block, frame, site)
        self.edefs(iter(code.steps), frame, site)
        return code.results(frame)

    def edefs(self, steps: Iterable[Step], frame: Frame, site: Span | None) -> Step | None:
        """Runs up to the first step that is no call of an edef, and gives that."""
        known, enter, observe = self.decoder.implementations, self.enter, self.observe
        for step in steps:
            binding, fetch, function = step
            self.place = place = binding.span or site
            self.steps_left -= 1
            if self.steps_left < 0:
                raise OutOfSteps
            if function is None:
                return step
            args = fetch(frame)
            if enter:
                enter(function, args)
            results = (known.get(function) or self.decoder.implementation(function, place))(*args)
            self.operations += 1
            if observe:
                results = observe(function, args, results, place) or results
            if len(results) == 1:
                frame[binding.outs[0]] = results[0]
            else:
                frame.update(zip(binding.outs, results, strict=True))
        return None

    def steps(
        self, code: Code, block: Block, frame: Frame, site: Span | None
    ) -> Generator[Any, Any, Any]:
        left = iter(code.steps)
        while step := self.edefs(left, frame, site):
            binding, args, span = step.binding, step.fetch(frame), self.place
            if isinstance(op := binding.op, Call):
                task = self.call(op.function, args, span)
            elif isinstance(op, If):
                task = self.block(op.then if args[0] else op.otherwise, frame, span)
            else:
                task = self.loop(op, args, binding.outs, frame, span)
            if binding is block.bindings[-1] and binding.outs == block.results:
                return task
            results = task if isinstance(task, tuple) else (yield task)
            frame.update(zip(binding.outs, results, strict=False))
        return code.results(frame)

    def call(self, function: Function, args: Leaves, span: Span | None) -> Leaves | _Task:
        if self.enter:
            self.enter(function, args)
        body = self.optimised(function) if self.optimised else function.body
        assert body is not None
        if function.origin is not Origin.PRELUDE:
            self.call_site = span
        return self.block(body.block, dict(zip(body.params, args, strict=True)), span)

    def loop(
        self, loop: Loop, operands: Leaves, outs: Sequence[Var], frame: Frame, span: Span | None
    ) -> Generator[Any, Any, Any]:
        given, floats = iter(operands), self.decoder.floats
        count = None if loop.count is None else arrays.extent(next(given))
        states: list[Leaf] = []  # a sum's is a `Total`, and a stack's a list of rows
        shapes: dict[int, list[Leaf]] = {}  # of the stacks' rows
        carried: dict[int, Var] = {}
        for k, (slot, out) in enumerate(zip(loop.slots, outs, strict=True)):
            match slot:
                case Carry():
                    carried[k] = slot.param
                    states.append(next(given))
                case Sum():
                    states.append(
                        arrays.Total(out.type, floats, [next(given)] if slot.init else [])
                    )
                case Stack():
                    shapes[k] = [next(given) for _ in slot.extents]
                    arrays.check_room([count or 0, *shapes[k]])
                    states.append([])
                case More():
                    states.append(np.int64(0))

        for index in itertools.count() if count is None else range(count):
            self.step(span)
            frame[loop.index] = np.int64(index)
            for k, param in carried.items():
                frame[param] = states[k]
            task = self.block(loop.body, frame, span)
            results = task if isinstance(task, tuple) else (yield task)
            self.place = span
            for k, x in enumerate(results):
                if k in carried:
                    states[k] = x
                elif k == 0 and count is None:
                    states[k] += 1
                else:
                    states[k].append(x)
            if count is None and not results[0]:
                break

        for k, slot in enumerate(loop.slots):
            if k in shapes:
                states[k] = arrays.stacked(states[k], outs[k].type, shapes[k], floats)
            elif isinstance(slot, Sum):
                states[k] = states[k].value()
        return tuple(states)
