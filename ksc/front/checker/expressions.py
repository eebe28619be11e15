"""The type checker, which translates a body into the core IR as it checks it.

An expression denotes a `Value`: a type, and an atom for each leaf. So tuples, `let` and
projections leave no trace. Nothing is simplified.

Note [Expansion]
The core IR is first order. A prelude function that takes a `lam` is therefore expanded where it
is called, and so are those with the association `expand`, which only rearrange leaves. The
expansion takes the span of the call, and the body of the `lam` keeps its own.

Note [Leafwise]
A function with the association `leafwise` is declared for leaves. At other types it is applied
once for each leaf of its result, to the corresponding leaf of each operand whose declared type has
a variable. So `index` into a vector of pairs is two calls of `$at`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Protocol

from ksc.front import messages, patterns, syntax
from ksc.front.checker import loops
from ksc.front.checker.roots import root_of
from ksc.front.checker.values import (
    Builder,
    Hint,
    Jacobian,
    Value,
    argument_of,
    members_of,
    split,
    tuple_of,
    value_of,
    variables,
)
from ksc.front.patterns import Bindings, Pattern
from ksc.front.reader import Literal, Word
from ksc.front.scope import Instance
from ksc.front.signatures import check_size, is_data
from ksc.front.syntax import Expr, Name, Operand, Step, View
from ksc.lang import ir, types
from ksc.lang.editing import renamed
from ksc.lang.errors import CompileError, Span, reworded, together
from ksc.lang.ir import Atom, Body, Call, Const, Function, Param, Var
from ksc.lang.names import BaseFunId, Derivation, DerivedFun
from ksc.lang.prims import Prim
from ksc.lang.types import BOOL, FLOAT, INTEGER, STRING, UNIT, Lam, LinearMap, Tensor, Tuple, Type

_LITERAL_TYPES: dict[type, Type] = {bool: BOOL, int: INTEGER, float: FLOAT, str: STRING}


class Resolver(Protocol):
    """What the checker asks of the symbol table."""

    def builtin(
        self, name: str, operands: tuple[Type, ...], view: View = View.BUILTIN
    ) -> Function: ...

    def derived(
        self, derivation: Derivation, function: Function, span: Span | None = None
    ) -> Function: ...

    def callee(self, name: Name, argument: Type, view: View) -> Function: ...

    def has_function(self, name: str) -> bool: ...

    def is_nullary(self, name: str) -> bool: ...

    def expansion(self, function: Function) -> Instance | None:
        """The definition to put in place of a call. See Note [Expansion]."""


class _Faults(Exception):
    """An expression has no value. With no errors, the cause has been reported elsewhere."""

    def __init__(self, errors: list[CompileError]) -> None:
        self.errors = errors


def is_leafwise(instance: Instance, params: Sequence[Param]) -> bool:
    """See Note [Leafwise]."""
    return any(assoc.kind == "leafwise" for assoc in instance.definition.associations) and any(
        types.leaves(param.type) != (param.type,) and not whole
        for param, whole in zip(params, _passed_whole(instance), strict=True)
    )


def _passed_whole(instance: Instance) -> list[bool]:
    """For each parameter of a leafwise function, whether the calls for all leaves share it."""
    declared = [parameter.type for parameter in instance.definition.parameters]
    return [
        patterns.is_ground(t) or (isinstance(t, patterns.Applied) and t.head == "Index")
        for t, _ in patterns.unrolled(declared, instance.bindings)
    ]


def prelude_view(instance: Instance) -> View:
    """What the body of a function of the prelude or of a plugin can name."""
    return View.BUILTIN if instance.definition.schema.is_builtin else View.PRELUDE


def check_body(resolver: Resolver, function: Function, instance: Instance, view: View) -> Body:
    checker = _Checker(resolver, Builder(), instance.bindings, view, None)
    return checker.closed(function.params, partial(checker.definition, function, instance, ()))[0]


def check_expression(resolver: Resolver, params: Sequence[Param], e: Expr) -> tuple[Body, Type]:
    checker = _Checker(resolver, Builder(), {}, View.PROGRAM, None)

    def fill(operands: Sequence[Value]) -> Value:
        checker.scope.update(zip([param.name for param in params], operands, strict=True))
        return checker.check(e)

    return checker.closed(params, fill)


class _Checker:
    """Checks one definition. The prelude's code has no spans of its own: it takes `site`."""

    def __init__(
        self,
        resolver: Resolver,
        builder: Builder,
        bindings: Bindings,
        view: View,
        site: Span | None,
    ) -> None:
        self.resolver, self.builder, self.bindings = resolver, builder, bindings
        self.view, self.in_prelude, self.site = view, view < View.PROGRAM, site
        self.position = 0  # in the packs, during a repetition
        self.scope: dict[str, Value | None] = {}  # None if the variable's definition is faulty
        self.shadowed: list[tuple[str, bool, Value | None]] = []

    def closed(
        self, params: Sequence[Param], fill: Callable[[Sequence[Value]], Value]
    ) -> tuple[Body, Type]:
        leaves, operands = _variables_of(params)
        try:
            block, result = self.builder.block(partial(fill, operands))
        except _Faults as faults:
            raise together(faults.errors) from None
        return Body(leaves, block), result

    def definition(
        self, function: Function, instance: Instance, hint: Hint, operands: Sequence[Value]
    ) -> Value:
        if is_leafwise(instance, function.params):
            return self.leaf_by_leaf(function, instance, hint, operands)
        assert instance.definition.body is not None
        body = instance.definition.body()
        self.scope.update(zip([param.name for param in function.params], operands, strict=True))
        value = self.check(body, hint)
        if value.type != function.result:
            cause = (
                f"`{function.name.base.name}` is declared to return {function.result}, but its "
                f"body gives {value.type}{messages.mismatch(value.type, function.result)}"
            )
            raise CompileError(cause, (body.body if isinstance(body, syntax.Let) else body).span)
        return value

    def leaf_by_leaf(
        self, function: Function, instance: Instance, hint: Hint, operands: Sequence[Value]
    ) -> Value:
        """See Note [Leafwise]."""
        shared, name = _passed_whole(instance), function.name.base.name
        atoms: list[Atom] = []
        for position, out in enumerate(variables(function.result, hint)):
            parts = [
                value
                if whole
                else Value(types.leaves(value.type)[position], (value.atoms[position],))
                for value, whole in zip(operands, shared, strict=True)
            ]
            for_leaf = self.resolver.builtin(name, tuple([part.type for part in parts]), self.view)
            atoms += self.call(for_leaf, parts, self.site, (out.name,)).atoms
        return Value(function.result, tuple(atoms))

    # Scope

    @contextmanager
    def local_scope(self) -> Iterator[None]:
        mark = len(self.shadowed)
        try:
            yield
        finally:
            while len(self.shadowed) > mark:
                name, was_bound, value = self.shadowed.pop()
                self.scope[name] = value
                if not was_bound:
                    del self.scope[name]

    def declare(self, name: str, value: Value | None) -> None:
        self.shadowed.append((name, name in self.scope, self.scope.get(name)))
        self.scope[name] = value

    def variable(self, word: Word) -> Value:
        if word.text not in self.scope:
            cause = messages.unknown_variable(
                word.text,
                self.scope,
                is_function=self.resolver.has_function(word.text),
                is_nullary=self.resolver.is_nullary(word.text),
            )
            raise CompileError(cause, word.span)
        value = self.scope[word.text]
        if value is None:
            raise _Faults([])
        return value.meaning[self.position] if isinstance(value.meaning, list) else value

    def each(self, check: Callable[..., Value], items: Sequence[Operand | Step]) -> list[Value]:
        """Checks a list of items, some of which may repeat. See Note [Repetition]."""
        checks: list[Callable[[], Value]] = []
        for item in items:
            if isinstance(item, syntax.Repeat):
                values = filter(None, map(self.scope.get, item.words))
                (count,) = {len(v.meaning) for v in values if isinstance(v.meaning, list)}
                checks += [partial(self.repetition, k, check, item.item) for k in range(count)]
            else:
                checks.append(partial(check, item))
        return _all(checks)

    def repetition(self, position: int, check: Callable[..., Value], item: Expr | Step) -> Value:
        self.position = position
        return check(item)

    def number(self, variable: str) -> int:
        value = self.bindings[variable]
        assert isinstance(value, int)
        return value

    def span(self, own: Span) -> Span | None:
        return self.site if self.in_prelude else own

    def type(self, pattern: Pattern, span: Span | None) -> Type:
        try:
            return patterns.evaluate(pattern, self.bindings, self.position)
        except patterns.Undefined:
            raise CompileError(f"{pattern} is not a type here", span) from None

    # Expressions

    def check(self, e: Expr, hint: Hint = ()) -> Value:
        match e:
            case Word():
                value = self.variable(e)
                if isinstance(value.type, Lam):
                    raise CompileError(messages.STRAY_LAMBDA, e.span)
                return value
            case syntax.Apply():
                return self.apply(e, hint)
            case Literal(constant):
                t = _LITERAL_TYPES[type(constant)]
                return Value(t, (Const(constant, t),))
            case syntax.Let():
                return self.let(e, hint)
            case syntax.MakeTuple(members, span):
                value = tuple_of(self.each(self.check, members))
                check_size(value.type, span)
                return value
            case syntax.Conditional():
                return self.conditional(e, hint)
            case syntax.CoreLoop():
                return self.loop(e, hint)
            case syntax.Dummy(pattern, span):
                t = self.type(pattern, span)
                return Value(t, tuple(self.dummy(leaf, span) for leaf in types.leaves(t)))
            case syntax.As(pattern, inner, span):
                value, t = self.check(inner, hint), self.type(pattern, span)
                have, want = types.leaves(value.type), types.leaves(t)
                if len(have) != len(want) or not all(map(types.conforms, have, want)):
                    raise CompileError(f"{value.type} cannot be seen as {t}", span)
                return Value(t, value.atoms)
            case syntax.With():
                return self.outline(e, hint)
            case syntax.Position():
                return Value(INTEGER, (ir.integer(self.position),))
            case syntax.Member(number, whole):
                return members_of(self.check(whole))[self.number(number) - 1]
        raise CompileError(messages.STRAY_LAMBDA, e.span)

    def typed(self, expected: Type, role: str, e: Expr) -> Value:
        value = self.check(e)
        if value.type != expected:
            raise CompileError(f"{role} must be {expected}, not {value.type}", e.span)
        return value

    def let(self, e: syntax.Let, hint: Hint) -> Value:
        steps = [partial(self.step, step) for step in e.steps]
        with self.local_scope():
            return _all([*steps, partial(self.check, e.body, hint)])[-1]

    def step(self, step: Step) -> Value:
        if isinstance(step, syntax.Repeat):
            self.each(self.step, [step])
            return Value(UNIT, (ir.NOTHING,))
        if isinstance(step, syntax.Assert):
            holds = self.typed(BOOL, "the condition of `assert`", step.condition)
            details = [Const("assertion failed", STRING), ir.integer(0), ir.integer(0)]
            return self.builtin("$require", [holds, *_values(details)], self.span(step.span), ())
        names = (step.target,) if isinstance(step.target, str) else step.target
        parts: Sequence[Value | None] = [None] * len(names)
        try:
            value = self.check(step.value, names)
            if isinstance(step.target, str):
                parts = [value]
            elif step.pack is not None:
                members = members_of(value)
                start, end = step.pack, len(members) - len(names) + step.pack + 1
                parts = [*members[:start], Value(UNIT, (), members[start:end]), *members[end:]]
            elif isinstance(value.type, Tuple) and len(value.type.members) == len(names):
                parts = split(value, value.type.members)
            else:
                cause = f"this pattern unpacks a tuple of {len(names)}, but is given {value.type}"
                raise CompileError(cause, step.span)
            return value
        finally:
            for name, part in zip(names, parts, strict=True):
                self.declare(name, part)

    def conditional(self, e: syntax.Conditional, hint: Hint) -> Value:
        def branch(arm: Expr) -> Value:
            block, t = self.builder.block(partial(self.check, arm))
            blocks.append(block)
            return Value(t, ())

        blocks: list[ir.Block] = []
        test = partial(self.typed, BOOL, "the condition of `if`", e.condition)
        condition, yes, no = _all([test, partial(branch, e.then), partial(branch, e.otherwise)])
        if yes.type != no.type:
            mend = messages.mismatch(yes.type, no.type) or messages.mismatch(no.type, yes.type)
            cause = f"the branches of this `if` give {yes.type} and {no.type}{mend}"
            raise CompileError(cause, e.span)
        op = ir.If(condition.atoms[0], blocks[0], blocks[1])
        return self.builder.emit(op, yes.type, self.span(e.span), hint)

    def loop(self, e: syntax.CoreLoop, hint: Hint) -> Value:
        count = self.typed(INTEGER, "the count of a loop", e.rounds).atoms[0] if e.rounds else None
        operands = [self.each(self.check, slot.operands) for slot in e.slots]
        index, params = Var(e.counter, INTEGER), []
        with self.local_scope():
            self.declare(e.counter, Value(INTEGER, (index,)))
            for slot, inits in zip(e.slots, operands, strict=True):
                params.append(variables(inits[0].type, (slot.name,)) if slot.name else ())
                if slot.name:
                    self.declare(slot.name, value_of(inits[0].type, params[-1]))
            body, given = self.builder.block(partial(self.check, e.body))
        typed = list(map(loops.core_slots, e.slots, operands, params, loops.slot_results(e, given)))
        slots = tuple(slot for row, _ in typed for slot in row)
        if not e.slots:
            op = ir.Loop(count, index, (), ir.Block(body.bindings, ()))
            self.builder.bind((), op, self.span(e.span))
            return tuple_of([])
        result = types.packed([t for _, t in typed])
        check_size(result, e.span)
        return self.builder.emit(
            ir.Loop(count, index, slots, body), result, self.span(e.span), hint
        )

    def dummy(self, leaf: Type, span: Span) -> Atom:
        zero = ir.ZERO[types.scalar_of(leaf)]
        if not isinstance(leaf, Tensor):
            return zero
        operands = _values([zero, *[ir.integer(0)] * types.depth(leaf)])
        return self.builtin("$zeros", operands, self.span(span), ()).atoms[0]

    def outline(self, e: syntax.With, hint: Hint) -> Value:
        """($with d e)  =  (g x...), where g has the directive d and x... are free in e"""
        block, result = self.builder.block(partial(self.check, e.region))
        args: tuple[Atom, ...] = tuple(block.free) or (ir.NOTHING,)
        params = tuple(Var(arg.name if isinstance(arg, Var) else "_", arg.type) for arg in args)
        body = Body(params, renamed(block, dict(zip(block.free, params, strict=False))))
        name = DerivedFun((), BaseFunId("region", types.packed([var.type for var in params])))
        declared = tuple(Param(var.name, var.type) for var in params)
        span = self.span(e.span)
        region = Function(name, declared, result, ir.Origin.HELPER, span, lambda: body)
        region.directive = e.directive
        return self.builder.emit(Call(region, args), result, span, hint)

    # Calls

    def operand(self, e: Expr) -> Value:
        if isinstance(e, Word):
            return self.variable(e)
        if not isinstance(e, syntax.Lambda):
            return self.check(e)
        params = [Param(p.name, self.type(p.type, e.span)) for p in e.parameters]
        leaves, operands = _variables_of(params)
        with self.local_scope():
            for param, operand in zip(params, operands, strict=True):
                self.declare(param.name, operand)
            block, result = self.builder.block(partial(self.check, e.body))
        argument = types.packed([param.type for param in params])
        return Value(Lam(argument, result), (), Body(leaves, block))

    def apply(self, e: syntax.Apply, hint: Hint) -> Value:
        word = e.name.base
        is_misread = not self.in_prelude and (word in self.scope or word == "lam")
        if is_misread and not self.resolver.has_function(word):
            raise CompileError(messages.not_a_function(e), e.name.span)
        operands = self.each(self.operand, e.operands)
        argument, name, span = argument_of(operands), e.name, self.span(e.span)
        match self.scope.get(name.base) if self.in_prelude else None:
            case Value(Lam(expected, result), _, Body() as body) if expected == argument.type:
                return Value(result, self.builder.splice(body, argument.atoms))
        for operand in operands:
            t = operand.type
            if isinstance(t, LinearMap) and str(name) in messages.LINEAR_MAP_FORMS:
                return self.apply_linear_map(e, operands, hint)
            if not (
                is_data(t.argument) and is_data(t.result) if isinstance(t, Lam) else is_data(t)
            ):
                raise CompileError(messages.not_an_operand(name.base, t), e.span)
        if name.type is not None:
            name = replace(name, type=self.type(name.type, name.span))
        if name.numbers:
            numbers = [str(self.number(variable)) for variable in name.numbers]
            name = replace(name, base="$".join([name.base.partition("$")[0], *numbers]))
        view = min(self.view, e.view)
        function = self.resolver.callee(name, argument.type, view)
        if name.derivations[:1] == (Derivation.D,):
            name = replace(name, derivations=name.derivations[1:])
            inner = self.resolver.callee(name, argument.type, view)
            linear = LinearMap(inner.arg_type, inner.result)
            return Value(linear, (), Jacobian(inner, argument))
        check_size(function.result, e.span)
        return self.call(function, operands, span, hint)

    def builtin(self, name: str, operands: Sequence[Value], span: Span | None, hint: Hint) -> Value:
        function = self.resolver.builtin(name, tuple([operand.type for operand in operands]))
        return self.call(function, operands, span, hint)

    def call(
        self, function: Function, operands: Sequence[Value], span: Span | None, hint: Hint
    ) -> Value:
        argument = argument_of(operands)
        instance = self.resolver.expansion(function)
        if function.prim is Prim.IMPLICIT and isinstance(residual := operands[0].meaning, Body):
            solution = self.builtin("stop_gradient", operands[1:], span, hint)
            return self.builder.emit(
                root_of(residual, solution.atoms[0], span), solution.type, span, hint
            )
        lambdas = [operand for operand in operands if isinstance(operand.type, Lam)]
        if lambdas and not (instance and all(operand.meaning for operand in lambdas)):
            raise CompileError(messages.STRAY_LAMBDA, span)
        if instance is None:
            if function.prim is Prim.SIZE:
                _check_axis(argument.atoms[0], function.arg_leaves[1], span)
            return self.builder.emit(Call(function, argument.atoms), function.result, span, hint)
        if len(operands) != len(function.params):
            operands = split(argument, [param.type for param in function.params])
        inner = _Checker(
            self.resolver, self.builder, instance.bindings, prelude_view(instance), span
        )
        try:
            return inner.definition(function, instance, hint, operands)
        except (CompileError, _Faults) as fault:
            error = fault.errors[0] if isinstance(fault, _Faults) else fault
            if self.in_prelude:
                raise error from None
            context = f"`{function.name.base.name}` cannot be applied here"
            raise reworded(error, context, span) from None

    def apply_linear_map(self, e: syntax.Apply, operands: Sequence[Value], hint: Hint) -> Value:
        """lmApply ([D f] x) dx = [fwd f] x dx;  lmApplyR dy ([D f] x) = [rev f] x dy

        These are forms of the language, since no function can take a linear map.
        """
        forward = e.name.base == "lmApply"
        match operands if forward else operands[::-1]:
            case [Value(_, _, Jacobian(function, point)), direction]:
                derivation = Derivation.FWD if forward else Derivation.REV
                derivative = self.resolver.derived(derivation, function, e.span)
                expected = types.tangent(function.arg_type if forward else function.result)
                if direction.type != expected:
                    cause = f"this linear map applies to {expected}, not to {direction.type}"
                    raise CompileError(cause, e.span)
                return self.call(derivative, [point, direction], self.span(e.span), hint)
        raise CompileError(messages.misapplied_linear_map(e.name.base), e.span)


def _all(checks: Sequence[Callable[[], Value]]) -> list[Value]:
    """Run every check, also after one fails, so that independent faults are reported together."""
    values, errors = [], []
    for check in checks:
        try:
            values.append(check())
        except CompileError as error:
            errors.append(error)
        except _Faults as faults:
            errors += faults.errors
    if len(values) < len(checks):
        raise _Faults(errors)
    return values


def _variables_of(params: Sequence[Param]) -> tuple[tuple[Var, ...], list[Value]]:
    """A variable for each leaf of the argument, and the value of each parameter."""
    rows = [variables(param.type, (param.name,)) for param in params]
    operands = [value_of(param.type, row) for param, row in zip(params, rows, strict=True)]
    return tuple(var for row in rows for var in row) or (Var("_", UNIT),), operands


def _values(atoms: Sequence[Atom]) -> list[Value]:
    return [Value(atom.type, (atom,)) for atom in atoms]


def _check_axis(axis: Atom, tensor: Type, span: Span | None) -> None:
    if axis not in [ir.integer(k) for k in range(types.rank_of(tensor))]:
        raise CompileError(
            f"the axis of `$size` must be a literal below the rank of {tensor}", span
        )
