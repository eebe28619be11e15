"""What changes how a function is differentiated, and not what it computes."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from ksc.lang.types import tangent
from ksc.python.code import builder
from ksc.python.code.faults import misuse, refuse
from ksc.python.code.terms import Definition, Invoke, type_of
from ksc.python.control.branches import directed
from ksc.python.dispatch import call, intrinsic, origin
from ksc.python.operations.creation import as_array, is_sequence
from ksc.python.transforms.outline import (
    Derived,
    Outline,
    is_active,
    layout_of,
    moving_layout,
    own_sizes,
)
from ksc.python.values.arrays import Array
from ksc.python.values.cells import Region, Value
from ksc.python.values.layouts import (
    Layout,
    describe,
    join,
)
from ksc.python.values.objects import is_constant
from ksc.python.values.packing import Packed, Unpacker, types_of
from ksc.python.values.sharing import Sharing
from ksc.python.values.tangents import pack_tangent, tangent_layout


@intrinsic()
def jit(function: Value = None, **options: Value) -> Value:
    return Derived(None, lambda args, _: args[0]) if function is None else function


@intrinsic(takes_none=True)
def stop_gradient(value: Value) -> Value:
    layout = layout_of(value, "this value")
    packed, sharing = Packed(layout, value), Sharing(builder.depth())
    unpacker = Unpacker(
        builder.emit("stop_gradient", type_of(x), x) if is_active(type_of(x)) else x
        for x in packed.atoms
    )
    held = unpacker.take(layout)
    sharing.note(packed.sources)  # in Python it is the same object
    sharing.apply(unpacker.cells, None)  # but to catch up with a write would bring the gradient in
    return held


@intrinsic(takes_none=True)
def checkpointed(function: Value, /, *args: Value, **named: Value) -> Value:
    return directed("checkpoint", lambda: call(function, *args, **named))


@intrinsic()
def checkpoint(function: Value) -> Derived:
    return Derived(function, lambda args, named: checkpointed(function, *args, **named))


@intrinsic()
def implicit(residual: Value, solution: Value) -> Value:
    outline = Outline(lambda copies: call(residual, *copies), (solution,))
    types = types_of(outline.layout)
    if not types or len(outline.wrt) < len(types):
        misuse(
            "a solution must be a float, an array of them, or a container of a fixed few of those"
        )
    with outline.region.opened():
        is_listed = isinstance(solution, Array) and is_sequence(outline.value)  # as for `fsolve`
        value = (as_array(outline.value) if is_listed else outline.value,)
        layout = own_sizes(outline.layout)
        found = pack_tangent(layout, outline.params, value, "the solution", "the residual")
    if None in found:
        misuse("the residual must have the structure of the solution, but has None")
    definition = outline.define([atom for atom in found if atom is not None])
    operands = tuple(map(builder.operand, outline.given.atoms))
    outs = builder.bind(Invoke(definition, operands, is_droppable=True, is_residual=True), types)
    roots = Unpacker(outs).take(outline.layout)
    assert isinstance(roots, tuple)
    return roots[0]


@intrinsic()
def custom_vjp(function: Value, rule: Value) -> Derived:
    return Derived(function, lambda args, named: with_rule("rev", function, rule, *args, **named))


@intrinsic()
def custom_jvp(function: Value, rule: Value) -> Derived:
    return Derived(function, lambda args, named: with_rule("fwd", function, rule, *args, **named))


@dataclass(frozen=True, slots=True)
class _Ruled:
    """A function with a rule, as a definition."""

    function: Value
    keywords: Layout
    outline: Outline
    definition: Definition
    result: Layout


_under_way: ContextVar[tuple[_Ruled, ...]] = ContextVar("rules", default=())


@intrinsic(takes_none=True)
def with_rule(mode: str, function: Value, rule: Value, /, *args: Value, **named: Value) -> Value:
    """Calls a function whose derivative in one mode, "rev" or "fwd", is written by hand."""
    layout, keywords = own_sizes(moving_layout(args)), describe(named, builder.depth())
    for ruled in _under_way.get():  # a rule may call its own function
        known = own_sizes(ruled.outline.layout)
        if (
            ruled.function is function
            and ruled.keywords == keywords
            and join(known, layout) == known
        ):
            operands = tuple(map(builder.operand, Packed(known, args).atoms))
            outs = builder.bind(Invoke(ruled.definition, operands), types_of(ruled.result))
            return Unpacker(outs).take(own_sizes(ruled.result))
    named = {
        key: stop_gradient(value) if _has_floats(value) else value for key, value in named.items()
    }
    outline = Outline(lambda copies: call(function, *copies, **named), args)
    outline.region.check_globals("a function that has a rule")
    if outline.has_written:
        refuse("a function that has a rule must not write to what it is given", "Write to a copy.")
    result, atoms = outline.part(outline.value, "the function's result")
    ruled = _Ruled(
        function, describe(named, builder.depth()), outline, outline.define(atoms), result
    )
    token = _under_way.set((*_under_way.get(), ruled))
    try:
        written = _rule(ruled, mode, lambda *values: call(rule, *values, **named))
    finally:
        _under_way.reset(token)
    ruled.definition.rule = mode, written
    for definition, callee in (ruled.definition, function), (written, rule):
        definition.name, definition.span = origin(callee) or (definition.name, definition.span)
    return Unpacker(outline.invoke(ruled.definition, types_of(result))).take(result)


def _has_floats(value: Value) -> bool:
    return not is_constant(value) and any(map(is_active, types_of(layout_of(value, "a keyword"))))


def _rule(ruled: _Ruled, mode: str, run: Callable[..., Value]) -> Definition:
    """It takes the atoms of the arguments and then the seeds, and gives a tangent for each atom."""
    outline, is_reverse = ruled.outline, mode == "rev"
    arguments = own_sizes(outline.layout)
    with Region.new().opened() as region:
        xs = list(map(builder.variable, types_of(arguments)))
        call_again = Invoke(ruled.definition, tuple(xs), is_droppable=True)
        ys = builder.bind(call_again, types_of(ruled.result))
        sides = [
            (arguments, xs, "its argument"),
            (own_sizes(ruled.result), ys, "the function's value"),
        ]
        (given, primals, _), (wanted, like, role) = sides[::-1] if is_reverse else sides
        seeds = [builder.variable(tangent(x.type)) for x in primals]
        mixed = [seed if is_active(x.type) else x for x, seed in zip(primals, seeds, strict=True)]
        args, seed = Unpacker(xs).take(arguments), Unpacker(mixed).take(tangent_layout(given))
        assert isinstance(args, tuple)
        value = run(*args, seed) if is_reverse or not isinstance(seed, tuple) else run(*args, *seed)
        found = pack_tangent(
            wanted, like, (value,) if is_reverse and len(args) == 1 else value, role
        )
        atoms = [
            builder.emit("$zero_tangent", tangent(x.type), x) if atom is None else atom
            for x, atom in zip(like, found, strict=True)
        ]
        body = builder.block(region, atoms)
    return Definition("rule", outline.span, (*xs, *seeds), tuple(map(type_of, atoms)), body)
