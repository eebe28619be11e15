"""Whether code is linear in some of its parameters, as a rule must be if it is to be transposed.

This is an abstract interpretation, which gives each value its degree in those parameters. Loops and
recursion start from degree zero, and the code is scanned until no degree grows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import Flag
from functools import cache, reduce
from operator import or_
from typing import TypeAlias

from ksc.lang.editing import with_blocks
from ksc.lang.ir import (
    ZERO,
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Carry,
    Const,
    Function,
    If,
    Loop,
    Origin,
    Sum,
    blocks,
    helper,
)
from ksc.lang.prims import WRITES, Prim
from ksc.lang.types import FLOAT, Tensor, has_derivative
from ksc.opt.optimiser import Optimiser
from ksc.opt.rules.scalars import ONE


class Degree(Flag):
    """The degree of a sum, or of a choice, is the union of its terms' degrees."""

    ZERO = 0
    CONSTANT = 1
    LINEAR = 2
    OTHER = 3


Degrees: TypeAlias = tuple[Degree, ...]

_ADDITIVE = frozenset(
    {Prim.ADD, Prim.SUB, Prim.NEG, Prim.PLUS, Prim.SELECT, Prim.AT, Prim.VEC, Prim.STACK}
    | {Prim.BOX, Prim.UNBOX, Prim.DUP, Prim.ELIM, *WRITES}
)


def linear_form(
    body: Body,
    linear: Sequence[bool],
    optimiser: Optimiser,
    has_transpose: Callable[[Function], bool],
) -> Body | None:
    """The same code, ready to be reversed; or None if it is not evidently linear.

    A transpose depends on what the code computes, and not on its callees' rules, which may give any
    slopes at all. So a callee whose body is linear gives way to a copy that has no rules. Any other
    is taken on trust, if `has_transpose` says that it has a reverse rule.
    """
    analysis = _Analysis(optimiser, has_transpose)
    root = analysis.settled(body, linear)
    if any(Degree.CONSTANT in root[y] for y in body.block.results if has_derivative(y.type)):
        return None
    return analysis.opened(root)


def degrees_in(body: Body, linear: Sequence[bool], optimiser: Optimiser) -> Frame:
    """Any callee that may be linear is taken to be, if its body does not show it."""
    return _Analysis(optimiser, lambda _: True).settled(body, linear)


class Frame:
    """The degrees within one body, for one choice of its parameters' degrees."""

    def __init__(self, body: Body, given: Degrees) -> None:
        self.body = body
        self.degrees: dict[Atom, Degree] = defaultdict(lambda: Degree.ZERO)
        self.degrees.update(zip(body.params, given, strict=True))
        self.callees: dict[Binding, tuple[Function, Degrees]] = {}  # to be copied without rules
        self.inner: dict[Binding, Frame] = {}  # of each callee whose body gave its degrees

    def __getitem__(self, atom: Atom) -> Degree:
        if isinstance(atom, Const):
            return Degree.CONSTANT if atom.value else Degree.ZERO
        return self.degrees[atom]


class _Analysis:
    def __init__(self, optimiser: Optimiser, has_transpose: Callable[[Function], bool]) -> None:
        self.optimiser, self.has_transpose = optimiser, has_transpose
        self.frame = cache(lambda function, given: Frame(optimiser.optimised(function), given))
        self.copy = cache(self._copy)
        self.scanned: set[Frame] = set()
        self.has_grown = True

    def settled(self, body: Body, linear: Sequence[bool]) -> Frame:
        root = Frame(body, tuple(Degree.LINEAR if each else Degree.CONSTANT for each in linear))
        while self.has_grown:
            self.has_grown = False
            self.scanned.clear()
            self.scan(root)
        return root

    def scan(self, frame: Frame) -> Degrees:
        if frame not in self.scanned:
            self.scanned.add(frame)
            self._block(frame, frame.body.block)
        return tuple(frame[result] for result in frame.body.block.results)

    def _join(self, frame: Frame, var: Atom, degree: Degree) -> None:
        if degree not in frame[var]:
            frame.degrees[var] |= degree
            self.has_grown = True

    def _block(self, frame: Frame, block: Block) -> None:
        for binding in block.bindings:
            match binding.op:
                case Call() as call:
                    found = self._call(frame, binding, call)
                case If(condition, then, otherwise):
                    for arm in blocks(binding.op):
                        self._block(frame, arm)
                    pairs = zip(then.results, otherwise.results, strict=True)
                    found = [frame[a] | frame[b] | _as_control(frame[condition]) for a, b in pairs]
                case Loop() as loop:
                    found = self._loop(frame, loop)
            for out, degree in zip(binding.outs, found, strict=True):
                self._join(frame, out, degree)

    def _loop(self, frame: Frame, loop: Loop) -> list[Degree]:
        for slot, result in zip(loop.slots, loop.body.results, strict=True):
            if isinstance(slot, Carry):
                self._join(frame, slot.param, frame[slot.init] | frame[result])
        self._block(frame, loop.body)
        steps = _as_control(frame[loop.count or loop.body.results[0]])
        inits = [slot.init if isinstance(slot, Carry | Sum) else None for slot in loop.slots]
        return [
            frame[result] | frame[init or result] | steps
            for init, result in zip(inits, loop.body.results, strict=True)
        ]

    def _call(self, frame: Frame, binding: Binding, call: Call) -> list[Degree]:
        function, given = call.function, tuple(frame[arg] for arg in call.args)
        frame.callees.pop(binding, None)
        frame.inner.pop(binding, None)
        if is_zero_guard(call) and Degree.OTHER not in given:
            return [Degree.CONSTANT]
        if function.prim:
            return [_of_primitive(call, given)] * len(binding.outs)
        if Degree.LINEAR not in _union(given):
            # A bilinear rule is given zeros for the operand that is held still, and gives zeros.
            if function.define and function.origin is Origin.PRELUDE and _has_zeros(call, given):
                return list(self.scan(self.frame(function, given)))
            return [Degree.CONSTANT] * len(binding.outs)
        if function.define and not (function.name.derivations and self._has_rules(function)):
            found = self.scan(self.frame(function, given))
            if Degree.OTHER not in found or not self._has_rules(function):
                frame.inner[binding] = self.frame(function, given)
                if function.origin is not Origin.PRELUDE:  # whose rules agree with its bodies
                    frame.callees[binding] = function, given
                return list(found)
        is_trusted = Degree.OTHER not in given and _may_be_linear(function)
        degree = Degree.LINEAR if is_trusted and self.has_transpose(function) else Degree.OTHER
        return [degree] * len(binding.outs)

    def _has_rules(self, function: Function) -> bool:
        return self.optimiser.facts.has_rules(function)

    def opened(self, frame: Frame) -> Body:
        def within(block: Block) -> Block:
            return Block(tuple(map(redirected, block.bindings)), block.results)

        def redirected(binding: Binding) -> Binding:
            if not isinstance(call := binding.op, Call):
                return with_blocks(binding, within)
            if binding in frame.callees:
                call = Call(self.copy(*frame.callees[binding]), call.args)
            elif is_zero_guard(call) and Degree.LINEAR in map(frame.__getitem__, call.args):
                call = Call(call.function, (ONE, ZERO[FLOAT]))
            return Binding(binding.outs, call, binding.span)

        return Body(frame.body.params, within(frame.body.block))

    def _copy(self, function: Function, given: Degrees) -> Function:
        hint = f"{function.name.base.name}$linear"
        copy = helper(hint, function.arg_leaves, function.result_leaves)
        copy.define = lambda: self.opened(self.frame(function, given))
        copy.span, copy.made_from = function.span, function
        return copy


def is_zero_guard(call: Call) -> bool:
    """In `if d = 0 then 0 else slope * d`, the second arm is the linear map."""
    return call.prim in (Prim.EQ, Prim.NE) and ZERO[FLOAT] in call.args


def _has_zeros(call: Call, given: Degrees) -> bool:
    pairs = zip(call.args, given, strict=True)
    return any(not d and isinstance(x.type, Tensor) and has_derivative(x.type) for x, d in pairs)


def _may_be_linear(function: Function) -> bool:
    """A rule may be, and so may a solver. A function of scalars, such as `tanh`, is not."""
    return bool(function.name.derivations) or any(
        isinstance(leaf, Tensor) for leaf in function.arg_leaves
    )


def _of_primitive(call: Call, given: Degrees) -> Degree:
    pairs = list(zip(call.args, given, strict=True))
    numbers = [degree for arg, degree in pairs if has_derivative(arg.type)]
    control = _as_control(_union(degree for arg, degree in pairs if not has_derivative(arg.type)))
    match call.prim, numbers:
        case Prim.SIZE | Prim.ZERO | Prim.ZEROS, _:
            return control
        case Prim.ONEHOT, [_, row]:
            return row | control
        case Prim.MUL | Prim.SCALE | Prim.BOTH | Prim.CONTRACT, [left, right]:
            return _product(left, right) | control
        case Prim.DIV | Prim.OVER, [dividend, divisor]:
            return dividend | _as_control(divisor)
    if call.prim in _ADDITIVE:
        return _union(numbers) | control
    return Degree.CONSTANT | _as_control(_union(given))


def _product(left: Degree, right: Degree) -> Degree:
    if not (left and right):
        return Degree.ZERO
    if Degree.CONSTANT in (left, right):
        return right if left is Degree.CONSTANT else left
    return Degree.OTHER


def _as_control(degree: Degree) -> Degree:
    """What a condition, an index or a divisor adds to the degree of the result."""
    return Degree.OTHER if Degree.LINEAR in degree else Degree.ZERO


def _union(degrees: Iterable[Degree]) -> Degree:
    return reduce(or_, degrees, Degree.ZERO)
