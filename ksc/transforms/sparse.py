"""The code of a sparse Jacobian.

Note [Terms]
Forward mode is linear in its direction: it only moves tangents, adds them, and scales them. So the
same code runs with a *term* in place of each tangent, where a term is an unknown, a multiple of a
term, or a sum of two. A term is a `$Bog`, which already has a zero and a sum and goes wherever a
Float does.

One run then leaves a graph as large as the function's work, whatever the data made it do, and
`$collected` reads the matrix off that. No pattern is sought beforehand, and nothing is coloured.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from ksc.ad.linearity import Degree, Frame, degrees_in, is_zero_guard
from ksc.lang.errors import CompileError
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
    Slot,
    Sum,
    Var,
    helper,
    reads,
)
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, FLOAT, Tensor, Type, has_derivative, scalar_of, with_scalar
from ksc.opt.builder import Atoms
from ksc.opt.optimiser import Optimiser, checked
from ksc.opt.rules.scalars import ONE
from ksc.opt.simplify import Env, Simplifier
from ksc.transforms.jacobian import Path, element_at, row_shape, shaped_over, unit_seed

_MINUS_ONE = Const(-1.0, FLOAT)


def sparse_matrix(
    b: Simplifier, optimiser: Optimiser, linear: Body, args: Sequence[Atom], columns: Atom
) -> Atoms:
    """The matrix of (args..., a vector of so many columns) -> a vector, in its last parameter."""
    frame = degrees_in(linear, (*[False] * len(args), True), optimiser)
    code = _Rewriter(optimiser).body(frame, as_terms=True)
    (rows,) = b.inline(code, [*args, b.prim("$unknowns", columns)])
    return b.call(b.primitive("$matrix_of_terms", [rows, columns]), [rows, columns])


def _type_in(frame: Frame, atom: Atom) -> Type:
    is_moved = frame[atom] is Degree.LINEAR and scalar_of(atom.type) is FLOAT
    return with_scalar(atom.type, BOG) if is_moved else atom.type


class _Rewriter:
    def __init__(self, optimiser: Optimiser) -> None:
        self.facts = optimiser.facts
        self.function = cache(self._function)

    def body(self, frame: Frame, *, as_terms: bool = False) -> Body:
        params = [Var(param.name, _type_in(frame, param)) for param in frame.body.params]
        b, block = Simplifier(self.facts, params), frame.body.block
        copier = _Copier(self, b, frame, dict(zip(frame.body.params, params, strict=True)))
        results = copier.block(block, block.results)
        results = [*map(copier.terms, block.results)] if as_terms else results
        return checked(b.body(params, results), "terms")

    def _function(self, function: Function, frame: Frame) -> Function:
        params = [_type_in(frame, param) for param in frame.body.params]
        results = [_type_in(frame, result) for result in frame.body.block.results]
        twin = helper(f"{function.name.base.name}$terms", params, results)
        twin.define, twin.span = lambda: self.body(frame), function.span
        self.facts.declare_silent(twin)
        return twin


class _Copier:
    """Copies one body, with terms for the variables that are linear."""

    def __init__(self, rewriter: _Rewriter, b: Simplifier, frame: Frame, env: Env) -> None:
        self.rewriter, self.b, self.frame, self.env = rewriter, b, frame, env

    def is_linear(self, atom: Atom) -> bool:
        return self.frame[atom] is Degree.LINEAR and has_derivative(atom.type)

    def own(self, atom: Atom) -> Atom:
        return self.b.mapped([atom], self.env)[0]

    def terms(self, atom: Atom) -> Atom:
        """For a place that is linear. Whatever else comes there is a zero."""
        if self.is_linear(atom) or not has_derivative(atom.type):
            return self.own(atom)
        return self.b.zero_like(self.own(atom), BOG)

    def numbers(self, atom: Atom) -> Atom:
        """With zeros in place of terms."""
        own = self.own(atom)
        return self.b.zero_like(own, scalar_of(atom.type)) if self.is_linear(atom) else own

    def flowing(self, atom: Atom, into: Atom) -> Atom:
        return self.terms(atom) if self.is_linear(into) else self.own(atom)

    def block(self, block: Block, into: Sequence[Atom]) -> list[Atom]:
        for binding in block.bindings:
            self.b.span = binding.span or self.b.span
            if any(self.frame[out] is Degree.OTHER for out in binding.outs):
                self._refuse(binding)
            if any(map(self.is_linear, (*reads(binding.op), *binding.outs))):
                self.env.update(zip(binding.outs, self._binding(binding), strict=True))
            else:
                self.b.copy(Block((binding,), ()), self.env)
        return [self.flowing(*pair) for pair in zip(block.results, into, strict=True)]

    def _refuse(self, binding: Binding) -> None:
        cause = (
            "a sparse Jacobian needs forward rules that are linear, and this is not evidently so"
        )
        raise CompileError(f"{cause}\nLeave out sparse=True.", binding.span or self.b.span)

    def _binding(self, binding: Binding) -> Sequence[Atom]:
        b, outs = self.b, binding.outs
        match binding.op:
            case If(condition, then, otherwise):
                arms = (lambda: self.block(then, outs)), (lambda: self.block(otherwise, outs))
                return b.branch(self.own(condition), *arms)
            case Loop() as loop:
                return self._loop(loop, outs)
        call = binding.op
        if is_zero_guard(call):
            return b.call(call.function, [ONE, ZERO[FLOAT]])
        if not any(map(self.is_linear, outs)):
            return b.apply(call.function, [*map(self.numbers, call.args)])
        if call.prim:
            return self._primitive(call, len(outs))
        if inner := self.frame.inner.get(binding):
            twin = self.rewriter.function(call.function, inner)
            return b.call(twin, [*map(self.own, call.args)])
        return self._column_by_column(call)

    def _loop(self, loop: Loop, outs: Sequence[Var]) -> Atoms:
        def slot(old: Slot, out: Var) -> Slot:
            match old:
                case Carry(param, init) if self.is_linear(out):
                    fresh = self.env[param] = Var(param.name, _type_in(self.frame, param))
                    return Carry(fresh, self.terms(init))
                case Sum(init) if init and self.is_linear(out):
                    return Sum(self.terms(init))
            return self.b.copy_slot(old, self.env)

        count, slots = loop.count and self.own(loop.count), tuple(map(slot, loop.slots, outs))
        index = self.env[loop.index] = replace(loop.index)
        with self.b.loop_scope(count, index, slots) as scope:
            body = scope.block(self.block(loop.body, outs))
        return self.b.bind_loop(Loop(count, index, slots, body))

    def _primitive(self, call: Call, count: int) -> Sequence[Atom]:
        b, own, terms = self.b, self.own, self.terms
        match call:
            case Call(Prim.ADD | Prim.PLUS, (x, y)) if x.type is FLOAT:
                return [b.prim("$summed", terms(x), terms(y))]
            case Call(Prim.SUB, (x, y)):
                return [b.prim("$summed", terms(x), b.prim("$scaled", _MINUS_ONE, terms(y)))]
            case Call(Prim.NEG, (x,)):
                return [b.prim("$scaled", _MINUS_ONE, terms(x))]
            case Call(Prim.MUL | Prim.SCALE | Prim.BOTH, factors):
                weight, x = sorted(factors, key=self.is_linear)
                return [b.prim("$scaled", own(weight), terms(x))]
            case Call(Prim.DIV | Prim.OVER, (x, divisor)):
                return [b.prim("$scaled", b.prim("$over", ONE, own(divisor)), terms(x))]
            case Call(Prim.CONTRACT, (n, m, x, x_turned, _, y, y_turned, _)):
                return [b.prim("$contract_terms", *map(own, (n, m, x, x_turned, y, y_turned)))]
            case Call(Prim.DUP, args):
                return [*map(terms, args)] * (count // len(args))
        assert call.prim
        moved = [*map(terms, call.args)]
        return b.call(b.primitive(call.prim.value, moved), moved)

    def _column_by_column(self, call: Call) -> Sequence[Atom]:
        """A linear function whose code is opaque is called for each number that it is given."""
        b, zeros = self.b, [*map(self.numbers, call.args)]
        results = b.call(call.function, zeros)
        moved = [j for j, result in enumerate(results) if scalar_of(result.type) is FLOAT]
        blanks = [b.zero_like(results[j], BOG) for j in moved]

        def column(k: int, path: Path) -> Sequence[Atom]:
            term = element_at(b, self.own(call.args[k]), path)

            def multiple(slopes: Atom) -> Atom:
                def one(at: Path) -> list[Atom]:
                    return [b.prim("$scaled", element_at(b, slopes, at), term)]

                return shaped_over(b, slopes, one)[0]

            def multiples() -> list[Atom]:
                seeded = [*zeros[:k], unit_seed(b, zeros[k], path), *zeros[k + 1 :]]
                found = b.call(call.function, seeded)
                return [multiple(found[j]) for j in moved]

            return b.branch(b.prim("$has_terms", term), multiples, lambda: blanks)

        def summed(k: int, shape: Atom, path: Path) -> Sequence[Atom]:
            if not isinstance(shape.type, Tensor):
                return column(k, path)
            slots = [Sum(blank) for blank in blanks]
            return b.loop(
                b.size(shape), slots, lambda i: summed(k, row_shape(b, shape, i), (*path, i))
            )

        totals: Sequence[Atom] = blanks
        for k, arg in enumerate(call.args):
            if self.is_linear(arg):
                pairs = zip(totals, summed(k, zeros[k], ()), strict=True)
                totals = [b.prim("$plus", *pair) for pair in pairs]
        found = dict(zip(moved, totals, strict=True))
        return [found.get(j, result) for j, result in enumerate(results)]
