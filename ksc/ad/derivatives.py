"""Derived functions, generated when they are first needed."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from ksc.ad.chains import balance_chains
from ksc.ad.checkpoint import segment_checkpoints
from ksc.ad.forward import forward_mode
from ksc.ad.forward_passes import ForwardPasses
from ksc.ad.implicit import Roots
from ksc.ad.overwrites import NO_CONTRACT, Contract, Marker
from ksc.ad.reverse import Sweeps, reverse_mode, run_forward
from ksc.ad.rules import Mask, Rules, missing_rule, with_units, without_units
from ksc.ad.shape import with_shape_rules
from ksc.ad.suf import Erasure, own_sharing, single_use_form
from ksc.ad.tape import boxed
from ksc.ad.transpose import Obstacle, Transposer
from ksc.lang.errors import CompileError, Span
from ksc.lang.ir import Atom, Block, Body, Function, Var, helper
from ksc.lang.limits import MAX_ORDER
from ksc.lang.names import Derivation
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, Type, has_derivative, shape_type, tangent
from ksc.opt.builder import Atoms
from ksc.opt.dead import prune
from ksc.opt.optimiser import Optimiser, checked
from ksc.opt.passes.inline import callees
from ksc.opt.simplify import Env, Simplifier

Trace = Callable[[Simplifier, Sequence[Atom]], Sequence[Atom]]


class Derivatives:
    def __init__(self, optimiser: Optimiser) -> None:
        self.optimiser = optimiser
        self.facts = optimiser.facts
        self.rules = Rules(optimiser)
        self.forward_passes = ForwardPasses(self.rules)
        self._transposer = Transposer(self.rules, self.forward_passes, self._transpose)
        self._marker = Marker(optimiser)
        self._roots = Roots(self)
        self._ready = cache(self._make_ready)  # a Jacobian asks for each mode and each input
        self._dual = cache(self._make_dual)
        self._passes = cache(self._make_passes)
        self._whole_passes = cache(self._make_whole_passes)
        self._warned: set[Obstacle] = set()
        self._deriving: list[tuple[Derivation, Function]] = []
        self._orders: dict[Function, int] = {}

    def trace(self, types: Sequence[Type], code: Trace, names: Sequence[str] = ()) -> Body:
        """The body that `code` builds from parameters of these types."""
        params = [Var(name, t) for name, t in zip(names or ["x"] * len(types), types, strict=True)]
        b = Simplifier(self.facts, params)
        return b.body(params, code(b, params))

    def _make_ready(self, body: Body) -> Body:
        """Differentiating a body that is already optimised keeps the tape small."""
        body = self.optimiser.optimise(self.optimiser.silenced(body))
        return segment_checkpoints(self.forward_passes.unwrapped(body), self.facts)

    def forward(self, body: Body, wrt: Mask, *, unbounded: bool = False) -> Body:
        """Sharing needs no rule in this mode, unless the program has its own for `dup`."""
        body = self._ready(body)
        if own_sharing((suf := single_use_form(body, self.facts.symbols)).block, Prim.DUP):
            body = Body(body.params, Erasure(suf.block).block)
        return checked(forward_mode(body, wrt, self, unbounded=unbounded), "forward mode")

    def reverse(
        self,
        body: Body,
        wrt: Mask,
        declared: Sequence[Type] = (),
        contract: Contract = NO_CONTRACT,
        *,
        unbounded: bool = False,
    ) -> Sweeps:
        declared = declared or [result.type for result in body.block.results]
        # A program's rule for `dup` may rest on a derivative that is generated from `dup` itself.
        own_rules = not (self._deriving and _prelude_sharing(self._deriving[-1][1]))
        body = checked(balance_chains(self._ready(body), self.facts), "balancing chains")
        owned = self._marker.marked(body, contract, declared)
        suf = single_use_form(owned.body, self.facts.symbols, own_rules=own_rules)
        primal = replace(owned, body=suf)
        return reverse_mode(primal, wrt, declared, contract, self, unbounded=unbounded)

    def _transpose(self, linear: Body, wrt: Mask, declared: Sequence[Type]) -> Sweeps:
        owned = self._marker.marked(self._ready(linear), NO_CONTRACT, declared)
        suf = single_use_form(owned.body, self.facts.symbols, own_rules=False)
        primal = replace(owned, body=suf)
        return reverse_mode(primal, wrt, declared, NO_CONTRACT, self, unbounded=False)

    def obstacles(self, mode: Derivation, body: Body) -> list[Function]:
        """The functions that a body reaches whose rules a mode cannot use, even transposed."""
        called = dict.fromkeys(call.function for call in self.rules.opaque_calls(body))
        return [f for f in called if isinstance(self._transposer.rule(mode, f), Obstacle)]

    def split(self, sweeps: Sweeps, *, with_arguments: bool) -> tuple[Body, Body]:
        """x -> (y, bog)  and  (dy, bog) -> dx,  or else  (x, dy, bog) -> dx."""
        unsaved = sweeps.overwritten if with_arguments else sweeps.params
        forward, tape = sweeps.plan(sweeps.forward, unsaved, sweeps.reverse)

        b = Simplifier(self.facts, sweeps.params)
        env: Env = {}
        results = b.copy(forward, env)
        saved = [env.get(var, var) for var in tape.stored]
        first = b.body(sweeps.params, [*results, boxed(b, saved)])

        def second(b: Simplifier, args: Sequence[Atom]) -> Atoms:
            env: Env = dict(zip(given, args, strict=False))
            if tape.stored:
                defaults = [b.placeholder(var.type) for var in tape.stored]
                unbox = self.facts.symbols.builtin("$unbox", (BOG, *(v.type for v in tape.stored)))
                opened = b.call(unbox, [args[-1], *defaults], [var.name for var in tape.stored])
                env.update(zip(tape.stored, opened, strict=True))
            return b.copy(tape.reverse, env)

        given = (*sweeps.params, *sweeps.seeds) if with_arguments else sweeps.seeds
        types, names = [var.type for var in given], [var.name for var in given]
        return first, self.trace([*types, BOG], second, [*names, "bog"])

    # Callees that were not inlined: see `Callees`. The signature of what is made from a body is
    # known before its code, as recursion requires.

    def rule(self, mode: Derivation, function: Function, span: Span | None) -> Function | None:
        if function.residual:
            return self._roots.rule(mode, function)
        found = self._transposer.rule(mode, function)
        if isinstance(found, Function):
            return found
        if isinstance(cause := self.facts.symbols.associate("$no_rule", function), str):
            raise CompileError(cause, span)
        if function.define is None:
            raise missing_rule(mode, function, span, str(found) if found else None)
        if found and found not in self._warned:
            self._warned.add(found)
            _warn(function, mode, found)
        # In single use form, the body of `dup` or `elim` would call this function again.
        theirs = _prelude_sharing(function)
        return theirs and self.facts.rule(mode, theirs)

    def forward_pass(self, function: Function) -> Function:
        return self.forward_passes.of(function)

    def dual(self, function: Function, wrt: Mask, *, unbounded: bool) -> Function:
        return self._dual(function, wrt, unbounded or self._feeds_itself(Derivation.FWD, function))

    def passes(
        self, function: Function, wrt: Mask, contract: Contract, *, unbounded: bool
    ) -> tuple[Function, Function]:
        unbounded = unbounded or self._feeds_itself(Derivation.REV, function)
        return self._passes(function, wrt, contract, unbounded)

    def _feeds_itself(self, mode: Derivation, function: Function) -> bool:
        """A singular recursion needs code for unbounded seeds anyway, and one copy is enough."""
        is_recursive = function in callees(self.optimiser.optimised(function).block)
        return is_recursive and self.rules.has_singularity(function, mode)

    def _helper(
        self, of: Function, suffix: str, params: Sequence[Type], results: Sequence[Type]
    ) -> Function:
        function = helper(f"{of.name.base.name}${suffix}", params, results)
        function.span, function.made_from = of.span, of
        self._orders[function] = self._orders.get(of, 0) + 1
        if self._orders[function] > MAX_ORDER:
            raise _too_deep(of)
        self.facts.declare_silent(function)
        return function

    def _make_dual(self, function: Function, wrt: Mask, unbounded: bool) -> Function:
        args, results = function.arg_leaves, function.result_leaves
        dual = self._helper(
            function, "fwd", [*args, *_tangents(args, wrt)], [*results, *_tangents(results)]
        )
        dual.define = lambda: self.forward(
            self.optimiser.optimised(function), wrt, unbounded=unbounded
        )
        return dual

    def _make_passes(
        self, function: Function, wrt: Mask, contract: Contract, unbounded: bool
    ) -> tuple[Function, Function]:
        args, results = function.arg_leaves, function.result_leaves
        first = self._helper(function, "suffwdpass", args, [*results, BOG])
        second = self._helper(
            function, "sufrevpass", [*args, *_tangents(results), BOG], _tangents(args, wrt)
        )

        @cache
        def both() -> tuple[Body, Body]:
            body = self.optimiser.optimised(function)
            sweeps = self.reverse(body, wrt, results, contract, unbounded=unbounded)
            return self.split(sweeps, with_arguments=True)

        first.define, second.define = lambda: both()[0], lambda: both()[1]
        return first, second

    # The derived functions that a program can name

    def derive(self, derivation: Derivation, function: Function) -> Body:
        derived = self.facts.symbols.derived(derivation, function)
        order = max(len(derived.name.derivations), len(self._deriving) + 1)
        if (derivation, function) in self._deriving or order > MAX_ORDER:
            raise _too_deep(derived)
        self._deriving.append((derivation, function))
        try:
            return checked(self._derive(derivation, function, derived), str(derived.name))
        finally:
            self._deriving.pop()

    def _derive(self, derivation: Derivation, function: Function, derived: Function) -> Body:
        primal = self._call_of(function, derived)
        count = len(primal.params)
        wrt = tuple(map(has_derivative, function.arg_leaves))
        names = [param.name for param in primal.params]

        def fwd(b: Simplifier, args: Sequence[Atom]) -> Atoms:
            both = b.inline(
                self.forward(primal, wrt), [*args[:count], *without_units(args[count:])]
            )
            outputs = len(function.result_leaves)
            return with_units(b, both[outputs:], both[:outputs])

        def rev(b: Simplifier, args: Sequence[Atom]) -> Atoms:
            sweeps = self.reverse(primal, wrt, function.result_leaves)
            _, pull_back = run_forward(b, sweeps, args[:count])
            return with_units(b, pull_back(without_units(args[count:])), args[:count])

        match derivation:
            case Derivation.FWD:
                return self.trace(derived.arg_leaves, fwd, [*names, *(f"d{n}" for n in names)])
            case Derivation.REV | Derivation.SUFREV:
                seeds = ["seed"] * len(function.result_leaves)
                return self.trace(derived.arg_leaves, rev, [*names, *seeds])
            case Derivation.SUFFWDPASS | Derivation.SUFREVPASS:
                return self._whole_passes(function)[derivation is Derivation.SUFREVPASS]
            case Derivation.SHAPE:
                return self.shape(function.result, primal)
            case Derivation.CL:
                return primal
        raise CompileError(f"{derived.name} can only be given to lmApply or lmApplyR", derived.span)

    def _call_of(self, function: Function, derived: Function) -> Body:
        """x -> f x, so that rules apply to f itself; but a rule may rest on a generated sibling."""
        rules = (
            [self.facts.rule(kind, function) for kind in (Derivation.REV, Derivation.SUFREV)]
            if derived.name.derivations[0] is not Derivation.FWD
            else []
        )
        if function.body and any(r and r.body and derived in callees(r.body.block) for r in rules):
            return self.optimiser.prepared(function)

        def call(b: Simplifier, args: Sequence[Atom]) -> Atoms:
            b.span = derived.span or function.span
            return b.call(function, args)

        names = [param.name for param in function.body.params] if function.body else []
        return self.trace(function.arg_leaves, call, names)

    def _make_whole_passes(self, function: Function) -> tuple[Body, Body]:
        derived = self.facts.symbols.derived(Derivation.SUFFWDPASS, function)
        wrt = tuple(map(has_derivative, function.arg_leaves))
        return self.whole_passes(
            self._call_of(function, derived), wrt, [True] * len(wrt), function.result_leaves
        )

    def whole_passes(
        self, primal: Body, wrt: Mask, given: Sequence[bool], declared: Sequence[Type]
    ) -> tuple[Body, Body]:
        """Passes that take a cotangent for every result leaf and give one for each `given` leaf."""
        sweeps = self.reverse(primal, wrt, declared)
        b = Simplifier(self.facts, sweeps.params)
        gradients = iter(sweeps.reverse.results)
        padded = [
            next(gradients) if active else b.zero_tangent(param)
            for param, active, wanted in zip(sweeps.params, wrt, given, strict=True)
            if wanted
        ]
        zeros = tuple(b.scopes[0].bindings)
        reverse = Block((*sweeps.reverse.bindings, *zeros), tuple(padded))
        active_seeds = iter(sweeps.seeds)
        seeds = tuple(
            next(active_seeds) if has_derivative(t) else Var("seed", tangent(t)) for t in declared
        )
        return self.split(replace(sweeps, seeds=seeds, reverse=reverse), with_arguments=False)

    def shape(self, result: Type, primal: Body) -> Body:
        """shape (f x), from which the simplifier drops all that the shape does not need."""

        def shape(b: Simplifier, args: Sequence[Atom]) -> Atoms:
            of_value = self.facts.symbols.builtin("shape", (result,))
            assert of_value.result == shape_type(result)
            ruled = with_shape_rules(self.optimiser.optimise(primal), self.facts)
            return b.call(of_value, b.inline(ruled, args))

        body = self._ready(self.trace([param.type for param in primal.params], shape))
        return Body(body.params, prune(body.block, self.facts, keep_effects=False))


def _prelude_sharing(function: Function) -> Function | None:
    """The `dup$n` or `elim` that a function stands in for. See Note [Two scopes]."""
    theirs = function.made_from
    return theirs if theirs and theirs.prim in (Prim.DUP, Prim.ELIM) else None


def _tangents(types: Sequence[Type], wrt: Mask | None = None) -> list[Type]:
    chosen = wrt or map(has_derivative, types)
    return [tangent(t) for t, wanted in zip(types, chosen, strict=True) if wanted]


def _warn(function: Function, mode: Derivation, obstacle: Obstacle) -> None:
    """The warning is placed at the rule."""
    span = obstacle.rule.span
    text = (
        f"{obstacle}. So the body of `{function.written_name}` is differentiated instead, and the "
        f"two modes may disagree; define `{function.name.derived(mode)}` to choose"
    )
    if span and span.source.is_python:
        seed, other = ("cotangent", "forward") if mode is Derivation.FWD else ("tangent", "reverse")
        text = (
            f"this rule cannot be transposed, since it is not evidently linear in its {seed}. So "
            f"{other} mode differentiates the function's body instead, and the two may disagree. "
            f"Only add the {seed} up, and multiply it by what does not depend on it"
        )
    warnings.warn_explicit(
        text,
        UserWarning,
        *((span.source.name, span.line) if span else ("<prelude>", 0)),
    )


def _too_deep(function: Function) -> CompileError:
    return CompileError(
        f"{function.name} needs derivatives of an order above {MAX_ORDER}; "
        "does a function call its own derivative?",
        function.span,
    )
