"""Gradients, and derivatives along a direction."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ksc.lang.types import FLOAT, tangent
from ksc.python.code import builder
from ksc.python.code.faults import misuse
from ksc.python.control.branches import by_cases
from ksc.python.dispatch import Named, intrinsic
from ksc.python.operations.containers import unpacked
from ksc.python.transforms.outline import (
    Derived,
    Outline,
    is_active,
    outline_of,
    places_of,
    require_floats,
    split_aux,
)
from ksc.python.values.arrays import Array
from ksc.python.values.cells import Value
from ksc.python.values.layouts import Number
from ksc.python.values.numbers import FLOAT64, is_number, scalar
from ksc.python.values.objects import description, known, present
from ksc.python.values.packing import Packed, Unpacker, types_of
from ksc.python.values.tangents import pack_tangent, tangent_layout
from ksc.transforms.recipes import Grad, Jvp, Pullback, Wrt


def _as_number(value: Value) -> Value:
    return value.item(()) if isinstance(value, Array) and not value.rank else value


def _gradient(
    function: Value,
    wrt: Value,
    has_aux: Value,
    with_value: bool,
    args: Sequence[Value],
    named: Named,
) -> Value:
    outline = outline_of(function, places_of(function, wrt, args, named), args, named)
    require_floats(outline, wrt)
    value, aux = split_aux(outline, has_aux)
    with outline.region.opened():
        value = present(by_cases(_as_number, value))
        if not is_number(value) or scalar(value).dtype.kind == "c":
            mend = "has_aux, jacobian or vjp" if isinstance(value, tuple) else "jacobian or vjp"
            misuse(f"a gradient needs a real result, not {description(value)}: try {mend}")
        x = scalar(value)
        layout = Number(x.dtype if x.dtype.kind == "f" else FLOAT64, x.origin)
        atoms = Packed(layout, x).atoms
    definition = outline.define(atoms)
    recipe = Grad(Wrt(outline.wrt, as_tuple=True), with_value=True)
    y, *terms = outline.invoke(definition, [FLOAT, *outline.gradient_types], recipe)
    gradients = outline.gradient(terms)
    gradient = gradients if isinstance(wrt, tuple) else gradients[0]
    if with_value:
        value = Unpacker([y]).take(layout)
        return ((value, *aux) if aux else value), gradient
    return (gradient, *aux) if aux else gradient


@intrinsic()
def grad(function: Value, wrt: Value = 0, *, has_aux: Value = False) -> Derived:
    return Derived(function, partial(_gradient, function, known(wrt, "`wrt`"), has_aux, False))


@intrinsic()
def value_and_grad(function: Value, wrt: Value = 0, *, has_aux: Value = False) -> Derived:
    return Derived(function, partial(_gradient, function, known(wrt, "`wrt`"), has_aux, True))


def _along(outline: Outline, value: Value, tangents: tuple[Value, ...]) -> tuple[Value, Value]:
    layout, atoms = outline.part(value, "the function's result")
    directions = pack_tangent(outline.layout, outline.given.atoms, tangents, "its argument")
    moving = tuple(k for k in outline.wrt if directions[k] is not None)
    types = types_of(layout)
    extras = [atom for atom in directions if atom is not None]
    both = outline.invoke(
        outline.define(atoms), [*types, *map(tangent, types)], Jvp(moving), extras=extras
    )
    ys, dys = both[: len(types)], both[len(types) :]
    mixed = [dy if is_active(y.type) else y for y, dy in zip(ys, dys, strict=True)]
    return Unpacker(ys).take(layout), Unpacker(mixed).take(tangent_layout(layout))


def _jvp(
    function: Value,
    wrt: Value,
    has_aux: Value,
    args: Sequence[Value],
    named: Named,
    tangents: Sequence[Value],
) -> tuple[Value, ...]:
    places = places_of(function, tuple(range(len(args))) if wrt is None else wrt, args, named)
    if len(places) != len(tangents):
        misuse(f"there are {len(places)} primals to move, but {len(tangents)} tangents")
    outline = outline_of(function, places, args, named)
    value, aux = split_aux(outline, has_aux)
    return *_along(outline, value, tuple(tangents)), *aux


@intrinsic()
def jvp(
    function: Value, primals: Value, tangents: Value, wrt: Value = None, *, has_aux: Value = False
) -> Value:
    args, directions = unpacked(primals, "the primals"), unpacked(tangents, "the tangents")
    return _jvp(function, known(wrt, "`wrt`"), has_aux, args, {}, directions)


@intrinsic()
def pushed_forward(function: Value, wrt: Value, has_aux: Value) -> Derived:
    """`jvp`, as a function of the primals and the tangents."""
    return Derived(None, lambda args, _: jvp(function, args[0], args[1], wrt, has_aux=has_aux))


@intrinsic(takes_none=True)
def vjp(function: Value, *primals: Value, has_aux: Value = False) -> Value:
    """The pullback runs the function again."""
    outline = outline_of(function, range(len(primals)), primals, {})
    value, aux = split_aux(outline, has_aux)
    layout, atoms = outline.part(value, "the function's result")
    definition = outline.define(atoms)
    ys = outline.invoke(definition, types_of(layout))

    def pullback(args: Sequence[Value], _: Named) -> Value:
        if len(args) != 1:
            misuse("a pullback takes one cotangent")
        seeds = pack_tangent(layout, ys, args[0], "the function's value")
        pairs = [(y, seed) for y, seed in zip(ys, seeds, strict=True) if is_active(y.type)]
        extras = [
            builder.emit("$zero_like", y.type, y) if seed is None else seed for y, seed in pairs
        ]
        return outline.gradient(
            outline.invoke(definition, outline.gradient_types, Pullback(outline.wrt), extras=extras)
        )

    return Unpacker(ys).take(layout), Derived(None, pullback), *aux


@intrinsic()
def hvp(function: Value, wrt: Value = 0) -> Derived:
    which = known(wrt, "`wrt`")

    def run(args: Sequence[Value], named: Named) -> Value:
        count = len(which) if isinstance(which, tuple) else 1
        places = places_of(function, which, args[count:], named)
        if not all(isinstance(place, int) for place in places):
            misuse("give the arguments of wrt, and their directions, by position")
        rest, directions = list(args), {}
        for place in sorted(map(int, places)):
            directions[place] = rest.pop(place + 1)
        along = [directions[int(place)] for place in places]
        return _jvp(grad(function, which), which, False, rest, named, along)[1]

    return Derived(None, run)
