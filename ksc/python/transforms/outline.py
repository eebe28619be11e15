"""A call of a staged function, as a definition that can be transformed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ksc.lang.errors import Span
from ksc.lang.types import Type, has_derivative, leaves
from ksc.python.code import builder
from ksc.python.code.faults import Diverges, misuse, refuse
from ksc.python.code.terms import Atom, Definition, Int, Invoke, Term, terms_in, type_of
from ksc.python.dispatch import Named, call, invoke, origin, parameter_names
from ksc.python.values.arrays import Array
from ksc.python.values.cells import Region, Shared, Staged, Value
from ksc.python.values.layouts import Clash, Grid, Layout, Rows, describe, mapped, opened
from ksc.python.values.numbers import is_number, scalar
from ksc.python.values.objects import description, known
from ksc.python.values.packing import Packed, Unpacker, types_of
from ksc.python.values.sharing import Sharing
from ksc.python.values.tangents import tangent_layout, tree_map
from ksc.transforms.recipes import Transform


@dataclass(eq=False, slots=True)
class Derived(Staged):
    function: Value
    run: Callable[[Sequence[Value], Named], Value]


@invoke.register
def _(callee: Derived, args: Sequence[Value], named: Named) -> Value:
    return callee.run(args, named)


@origin.register
def _(callee: Derived) -> tuple[str, Span] | None:
    return origin(callee.function)


@parameter_names.register
def _(callee: Derived) -> Sequence[str]:
    return parameter_names(callee.function)


def is_active(t: Type) -> bool:
    return any(map(has_derivative, leaves(t)))


def own_sizes(layout: Layout) -> Layout:
    """A parameter's extents are its own, so that the optimiser sees whose they are."""
    if isinstance(layout, Grid):
        return replace(
            layout, extents=tuple(n if isinstance(n, int) else None for n in layout.extents)
        )
    return mapped(own_sizes, layout)


def layout_of(
    value: Value,
    role: str,
    depth: int | None = None,
    keeps: Callable[[Value], bool] = lambda _: False,
) -> Layout:
    layout = opened(describe(value, builder.depth() if depth is None else depth), keeps)
    if isinstance(layout, Clash):
        refuse(f"{role} {layout.cause}", "Use numbers, arrays, and containers of them.")
    return layout


def moving_layout(arguments: Value) -> Layout:
    """Integers and bools stay as they are, since they may be needed at compile time."""
    return layout_of(
        arguments, "an argument", keeps=lambda x: is_number(x) and scalar(x).dtype.kind in "biu"
    )


def _sizes(tree: Value) -> list[Int]:
    found: list[Int] = []

    def note(leaf: Value) -> None:
        found.extend(
            leaf.shape
            if isinstance(leaf, Array)
            else [leaf.count]
            if isinstance(leaf, Rows)
            else []
        )

    tree_map(note, tree)
    return found


class Outline:
    """A call of a function, as a definition of some of its arguments. Its writes are undone."""

    def __init__(
        self, run: Callable[[tuple[Value, ...]], Value], moving: tuple[Value, ...]
    ) -> None:
        self.span, self.depth = builder.current().span, builder.depth()
        self.layout = moving_layout(moving)
        self.given = Packed(self.layout, moving, trims=True)
        self.wrt = tuple(k for k, atom in enumerate(self.given.atoms) if is_active(type_of(atom)))
        self.region = Region.new()
        try:
            with self.region.opened():
                self.params = tuple(map(builder.variable, types_of(self.layout)))
                unpacker = Unpacker(self.params)
                copies = unpacker.take(own_sizes(self.layout))
                sharing = Sharing(self.depth)  # a copy is right only while nothing else is read
                sharing.note(self.given.sources)
                sharing.apply(unpacker.cells, None)
                for cell, source in zip(unpacker.cells, self.given.sources, strict=True):
                    cell.name = "".join(original.name for original in source.candidates[:1])
                assert isinstance(copies, tuple)
                for own, original in zip(_sizes(copies), _sizes(moving), strict=False):
                    for term in terms_in(own):
                        term.original = original
                self.value = run(copies)
        except Diverges:
            self.invoke(self.define(()), [])
            raise
        self.has_written = any(cell.written_at for cell in unpacker.cells) or any(
            isinstance(cell, Shared) for cell in self.region.final
        )

    def part(self, value: Value, role: str) -> tuple[Layout, list[Atom]]:
        """Some part of the function's value."""
        with self.region.opened():
            layout = layout_of(value, role, self.depth)
            return layout, Packed(layout, value, trims=True).atoms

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


def places_of(function: Value, wrt: Value, args: Sequence[Value], named: Named) -> list[int | str]:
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


def outline_of(
    function: Value, places: Sequence[int | str], args: Sequence[Value], named: Named
) -> Outline:
    given: dict[int | str, Value] = dict([*enumerate(args), *named.items()])

    def run(copies: tuple[Value, ...]) -> Value:
        passed = given | dict(zip(places, copies, strict=True))
        return call(
            function, *(passed[k] for k in range(len(args))), **{k: passed[k] for k in named}
        )

    return Outline(run, tuple(given[place] for place in places))


def split_aux(outline: Outline, has_aux: Value) -> tuple[Value, tuple[Value, ...]]:
    """The value to differentiate; and the aux, if there is one."""
    if not known(has_aux, "`has_aux`"):
        return outline.value, ()
    if not (isinstance(outline.value, tuple) and len(outline.value) == 2):
        misuse(f"has_aux needs a result (value, aux), not {description(outline.value)}")
    return outline.value[0], (outline.computed(outline.value[1]),)


def require_floats(outline: Outline, wrt: Value) -> None:
    if not outline.wrt:
        advice = "write 1.0 for 1, and keep parameters in a dataclass, not in a plain object"
        misuse(f"the argument of wrt={wrt!r} has no floats, and so no derivative: {advice}")
