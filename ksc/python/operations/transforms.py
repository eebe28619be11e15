"""Transforms of staged functions. `ksc.grad(f)` means the same inside compiled code and outside.

Note [Transforms in text]
The function becomes a definition, whose parameters are the atoms of the arguments that move. Its
derivative is an edef with the association `$is`, which holds a recipe; the driver gives that its
body. So all derivatives come from `ksc.transforms`, and only containers are dealt with here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter

import numpy as np

from ksc.lang.types import FLOAT, Type, has_derivative, leaves, tangent, with_scalar
from ksc.python.code import builder, tensors
from ksc.python.code.faults import Diverges, misuse, refuse, same_size
from ksc.python.code.terms import Atom, Definition, Int, Invoke, Term, type_of
from ksc.python.control.maps import stacked
from ksc.python.dispatch import Named, call, intrinsic, invoke, parameter_names
from ksc.python.operations import indexing
from ksc.python.operations.containers import unpacked
from ksc.python.operations.creation import as_array
from ksc.python.values import lists
from ksc.python.values.arrays import Array, stored
from ksc.python.values.cells import Region, Staged, Value
from ksc.python.values.layouts import Clash, Grid, Layout, Number, Rows, describe, mapped, opened
from ksc.python.values.numbers import FLOAT64, is_number, python_int, scalar
from ksc.python.values.objects import description, known, present
from ksc.python.values.packing import Packed, Unpacker, types_of
from ksc.python.values.tangents import pack_tangent, tangent_layout, tree_map
from ksc.transforms.recipes import Grad, Jacobian, Jvp, Pullback, Transform, Wrt


@dataclass(eq=False, slots=True)
class Derived(Staged):
    function: Value
    run: Callable[[Sequence[Value], Named], Value]


@invoke.register
def _(callee: Derived, args: Sequence[Value], named: Named) -> Value:
    return callee.run(args, named)


@parameter_names.register
def _(callee: Derived) -> Sequence[str]:
    return parameter_names(callee.function)


def is_active(t: Type) -> bool:
    return any(map(has_derivative, leaves(t)))


def _own_sizes(layout: Layout) -> Layout:
    """A parameter's extents are its own, so that the optimiser sees whose they are."""
    if isinstance(layout, Grid):
        return replace(
            layout, extents=tuple(n if isinstance(n, int) else None for n in layout.extents)
        )
    return mapped(_own_sizes, layout)


def layout_of(value: Value, role: str, depth: int | None = None) -> Layout:
    layout = opened(describe(value, builder.depth() if depth is None else depth))
    if isinstance(layout, Clash):
        refuse(f"{role} {layout.cause}", "Use numbers, arrays, and containers of them.")
    return layout


class Outline:
    """A call of a function, as a definition of some of its arguments. Its writes are undone."""

    def __init__(
        self, run: Callable[[tuple[Value, ...]], Value], moving: tuple[Value, ...]
    ) -> None:
        self.span, self.depth = builder.current().span, builder.depth()
        self.layout = layout_of(moving, "an argument")
        self.given = Packed(self.layout, moving)
        self.wrt = tuple(k for k, atom in enumerate(self.given.atoms) if is_active(type_of(atom)))
        self.region = Region.new()
        try:
            with self.region.opened():
                self.params = tuple(map(builder.variable, types_of(self.layout)))
                unpacker = Unpacker(self.params)
                copies = unpacker.take(_own_sizes(self.layout))
                for cell, owners in zip(unpacker.cells, self.given.owners, strict=True):
                    for owner in owners[:1]:
                        cell.name, cell.stands_for = owner.name, owner
                assert isinstance(copies, tuple)
                self.value = run(copies)
        except Diverges:
            self.invoke(self.define(()), [])
            raise

    def part(self, value: Value, role: str) -> tuple[Layout, list[Atom]]:
        """Some part of the function's value."""
        with self.region.opened():
            layout = layout_of(value, role, self.depth)
            return layout, Packed(layout, value).atoms

    def define(self, results: Sequence[Atom]) -> Definition:
        with self.region.opened():
            body = builder.block(self.region, results)
        return Definition("function", self.span, self.params, tuple(map(type_of, results)), body)

    def invoke(
        self,
        callee: Definition,
        types: Sequence[Type],
        *transforms: Transform,
        extras: Sequence[Atom] = (),
    ) -> tuple[Term, ...]:
        operands = tuple(map(builder.operand, self.given.atoms))
        typed = tuple((builder.operand(atom), type_of(atom)) for atom in extras)
        with builder.located(self.span):
            return builder.bind(Invoke(callee, operands, transforms, typed), types)

    def computed(self, value: Value) -> Value:
        """Some part of the function's value, from a call of its own."""
        layout, atoms = self.part(value, "the function's result")
        return Unpacker(self.invoke(self.define(atoms), types_of(layout))).take(layout)

    def gradient(self, terms: Sequence[Term]) -> tuple[Value, ...]:
        found = dict(zip(self.wrt, terms, strict=True))
        atoms = [found.get(k, atom) for k, atom in enumerate(self.given.atoms)]
        values = Unpacker(atoms).take(tangent_layout(self.layout))
        assert isinstance(values, tuple)
        return values

    @property
    def gradient_types(self) -> list[Type]:
        return [self.params[k].type for k in self.wrt]


def _places(function: Value, wrt: Value, args: Sequence[Value], named: Named) -> list[int | str]:
    """Where each argument of `wrt` is: its position, or its keyword."""
    names, places = list(parameter_names(function)), []
    count = max(len(names), len(args))
    for which in wrt if isinstance(wrt, tuple) else [wrt]:
        if isinstance(which, str):
            is_positional = which in names[: len(args)]
            place: int | str = names.index(which) if is_positional else which
        elif isinstance(which, int) and -count <= which < count:
            place = which % count if which % count < len(args) else names[which % count]
        else:
            misuse(f"wrt is {which}, but the number of parameters is {count}")
        if isinstance(place, str) and place not in named:
            misuse(f"wrt has '{place}', but the call gives no such argument")
        if place in places:
            misuse(f"wrt has parameter {which!r} twice")
        places.append(place)
    if not places:
        misuse("wrt names no parameter")
    return places


def _outline(
    function: Value, places: Sequence[int | str], args: Sequence[Value], named: Named
) -> Outline:
    given: dict[int | str, Value] = dict([*enumerate(args), *named.items()])

    def run(copies: tuple[Value, ...]) -> Value:
        passed = given | dict(zip(places, copies, strict=True))
        return call(
            function, *(passed[k] for k in range(len(args))), **{k: passed[k] for k in named}
        )

    return Outline(run, tuple(given[place] for place in places))


def _split(outline: Outline, has_aux: Value) -> tuple[Value, tuple[Value, ...]]:
    """The value to differentiate; and the aux, if there is one."""
    if not known(has_aux, "`has_aux`"):
        return outline.value, ()
    if not (isinstance(outline.value, tuple) and len(outline.value) == 2):
        misuse(f"has_aux needs a result (value, aux), not {description(outline.value)}")
    return outline.value[0], (outline.computed(outline.value[1]),)


def _require_floats(outline: Outline, wrt: Value) -> None:
    if not outline.wrt and not isinstance(wrt, tuple):
        misuse(f"the argument of wrt={wrt!r} has no floats, and so no derivative: write 1.0 for 1")


def _gradient(
    function: Value,
    wrt: Value,
    has_aux: Value,
    with_value: bool,
    args: Sequence[Value],
    named: Named,
) -> Value:
    outline = _outline(function, _places(function, wrt, args, named), args, named)
    _require_floats(outline, wrt)
    value, aux = _split(outline, has_aux)
    with outline.region.opened():
        value = present(value)
        value = value.item(()) if isinstance(value, Array) and not value.rank else value
        if not is_number(value) or scalar(value).dtype.kind == "c":
            mend = "has_aux, jacobian or vjp" if isinstance(value, tuple) else "jacobian or vjp"
            misuse(f"a gradient needs a real result, not {description(value)}: try {mend}")
        x = scalar(value)
        layout = Number(x.dtype if x.dtype.kind == "f" else FLOAT64, x.origin)
        atoms = Packed(layout, x).atoms
    definition = outline.define(atoms)
    recipe = Grad(Wrt(outline.wrt, as_tuple=True), with_value=True)
    y, *terms = (
        outline.invoke(definition, [FLOAT, *outline.gradient_types], recipe)
        if outline.wrt
        else outline.invoke(definition, [FLOAT])
    )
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
    places = _places(function, tuple(range(len(args))) if wrt is None else wrt, args, named)
    if len(places) != len(tangents):
        misuse(f"there are {len(places)} primals to move, but {len(tangents)} tangents")
    outline = _outline(function, places, args, named)
    value, aux = _split(outline, has_aux)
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
    outline = _outline(function, range(len(primals)), primals, {})
    value, aux = _split(outline, has_aux)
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
        places = _places(function, which, args[count:], named)
        if not all(isinstance(place, int) for place in places):
            misuse("give the arguments of wrt, and their directions, by position")
        rest, directions = list(args), {}
        for place in sorted(map(int, places)):
            directions[place] = rest.pop(place + 1)
        along = [directions[int(place)] for place in places]
        return _jvp(grad(function, which), which, False, rest, named, along)[1]

    return Derived(None, run)


def _as_leaf(value: Value) -> Array:
    if isinstance(value, Rows):
        refuse("a Jacobian needs lists of known length", "Use arrays.", value.unknowns)
    array = as_array(value)
    if array.dtype.kind == "c":
        refuse(
            "ksc has no Jacobians of complex numbers",
            "Split them into their real and imaginary parts.",
        )
    return array


def _jacobian(
    function: Value, wrt: Value, has_aux: Value, blocks: Value, args: Sequence[Value], named: Named
) -> Value:
    places = _places(function, wrt, args, named)
    outline = _outline(function, places, args, named)
    _require_floats(outline, wrt)
    value, aux = _split(outline, has_aux)
    result, moving = (
        outline.computed(value),
        tuple(args[p] if isinstance(p, int) else named[p] for p in places),
    )
    tree_map(_as_leaf, (result, moving))
    ys = [y for y in outline.part(value, "the function's result")[1] if is_active(type_of(y))]
    types = [with_scalar(type_of(y), x) for y in ys for x in outline.gradient_types]
    recipe = Jacobian(Wrt(outline.wrt, as_tuple=True), blocks=True)
    terms: Iterator[Term] = iter(outline.invoke(outline.define(ys), types, recipe) if types else ())

    def block(y: Array, x: Array) -> Value:
        term, shape = next(terms), y.shape + x.shape
        tensor = (
            tensors.tabulate(shape, lambda index: tensors.element(term, index))
            if y.rank and x.rank
            else term
        )
        array = stored(tensor, shape, np.result_type(y.dtype, x.dtype))
        return array if shape else array.item(())

    def floats(change: Callable[[Array], Value], tree: Value) -> Value:
        return tree_map(
            lambda leaf: change(a) if (a := _as_leaf(leaf)).dtype.kind == "f" else None,
            tree,
            other=None,
        )

    rows: list[tuple[Value, ...]] = []
    floats(lambda y: rows.append(floats(partial(block, y), moving)), result)  # type: ignore[arg-type]

    def nested(pick: Callable[[tuple[Value, ...]], Value]) -> Value:
        each = iter(rows)
        return floats(lambda _: pick(next(each)), result)

    if isinstance(wrt, tuple) and known(blocks, "`blocks`"):
        matrix = nested(lambda row: row)
    else:
        columns = tuple(nested(itemgetter(k)) for k in range(len(places)))
        matrix = columns if isinstance(wrt, tuple) else columns[0]
    return (matrix, *aux) if aux else matrix


@intrinsic()
def jacobian(
    function: Value, wrt: Value = 0, *, has_aux: Value = False, blocks: Value = False
) -> Derived:
    return Derived(function, partial(_jacobian, function, known(wrt, "`wrt`"), has_aux, blocks))


@intrinsic()
def hessian(
    function: Value, wrt: Value = 0, *, has_aux: Value = False, blocks: Value = False
) -> Derived:
    return jacobian(grad(function, wrt, has_aux=has_aux), wrt, has_aux=has_aux, blocks=blocks)


@intrinsic()
def vmap(function: Value, in_axes: Value = 0) -> Derived:
    which = known(in_axes, "`in_axes`")

    def run(args: Sequence[Value], named: Named) -> Value:
        values = [*args, *named.values()]
        axes = list(which) if isinstance(which, tuple) else [which] * len(values)
        if len(axes) != len(values):
            misuse(f"in_axes must have one entry for each argument, so {len(values)}")
        if any(axes):
            misuse("only axis 0 can be mapped: move another there with np.moveaxis")
        counts: list[Int] = []

        def batch(leaf: Value) -> Array:
            array = as_array(lists.new_list(leaf) if isinstance(leaf, Rows) else leaf)
            if not array.rank:
                misuse("a mapped argument must be an array, or a container of arrays")
            counts.append(
                same_size(
                    array.shape[0],
                    (counts or array.shape)[0],
                    "the mapped axes have the sizes {} and {}",
                )
            )
            return array

        values = [
            x if axis is None else tree_map(batch, x) for x, axis in zip(values, axes, strict=True)
        ]
        if not counts:
            misuse("at least one array must be mapped")

        def one(i: Int) -> Value:
            def row(leaf: Value) -> Value:
                return indexing.read(as_array(leaf), python_int(i))

            rows = [
                x if axis is None else tree_map(row, x)
                for x, axis in zip(values, axes, strict=True)
            ]
            return call(
                function, *rows[: len(args)], **dict(zip(named, rows[len(args) :], strict=True))
            )

        return stacked(counts[0], one)

    return Derived(function, run)


@intrinsic()
def jit(function: Value = None, **options: Value) -> Value:
    return Derived(None, lambda args, _: args[0]) if function is None else function


@intrinsic(takes_none=True)
def stop_gradient(value: Value) -> Value:
    layout = layout_of(value, "this value")
    atoms = Packed(layout, value).atoms
    held = [
        builder.emit("stop_gradient", type_of(x), x) if is_active(type_of(x)) else x for x in atoms
    ]
    return Unpacker(held).take(layout)
