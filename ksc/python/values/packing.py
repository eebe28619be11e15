"""A value as a row of atoms, by its layout, and back again."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

from ksc.lang.types import BOOL, INTEGER, Tensor, Type
from ksc.python.code import builder, integers, tensors
from ksc.python.code.logic import either, negation
from ksc.python.code.terms import (
    Atom,
    Int,
    Linear,
    Loop,
    Scope,
    Slot,
    Term,
    as_atom,
    as_bool,
    as_int,
    terms_in,
)
from ksc.python.values.arrays import Array, stored, tensor_in
from ksc.python.values.cells import Shared, Value
from ksc.python.values.layouts import (
    Boxed,
    Choice,
    Fixed,
    Grid,
    Group,
    Hidden,
    Layout,
    Leaf,
    Listing,
    Number,
    Rows,
    describe,
    parts_of,
    sort_of,
)
from ksc.python.values.numbers import Scalar, convert, element_type, held, note_range, scalar
from ksc.python.values.objects import Mutable, OneOf, narrowed
from ksc.python.values.sharing import Source


def types_of(layout: Layout) -> list[Type]:
    match layout:
        case Number(dtype):
            return [element_type(dtype)]
        case Grid(dtype, extents):
            return [tensors.tensor_type(len(extents), element_type(dtype))]
        case Group(_, members):
            return [t for member in members for t in types_of(member)]
        case Boxed(_, inner) | Hidden(inner):
            return types_of(inner)
        case Listing(item):
            return [INTEGER, *(Tensor(1, t) for t in types_of(item))]
        case Choice(options):
            return [BOOL] * (len(options) - 1) + [t for option in options for t in types_of(option)]
        case Leaf(t):
            return [t]
    return []


class Packed:
    """Atoms; and where each mutable object among the values comes from."""

    def __init__(
        self, layout: Layout | None = None, value: Value = None, *, trims: bool = False
    ) -> None:
        self.trims = trims  # each list's columns, to its length
        self.atoms: list[Atom] = []
        self.sources: list[Source] = []
        if layout:
            self.add(layout, value)

    def add(self, layout: Layout, value: Value) -> None:
        value = narrowed(value)
        match layout, value:
            case Number(dtype), _:
                x = scalar(value)
                self.atoms.append(
                    x.atom if x.dtype.kind == dtype.kind == "f" else convert(x, dtype)
                )
            case Grid(), Array() as array:
                self.sources.append(Source(array.base.candidates, is_whole=array.locate is None))
                self.atoms.append(array.tensor())
            case Group(_, members), _:
                for member, part in zip(members, _members(value), strict=True):
                    self.add(member, part)
            case Boxed(_, content), Mutable() as box:
                self.sources.append(Source(box.candidates))
                self.add(content, box.get())
            case Listing(item), _:
                rows = as_rows(value, item, trims=self.trims)
                self.sources.append(Source(rows.members.candidates, is_many=True))
                self.atoms.append(rows.count)
                for column in rows.columns:
                    read = partial(tensors.element, column)
                    self.atoms.append(
                        tensors.tabulate((rows.count,), read) if self.trims else column
                    )
            case Choice(options), _:
                cases = value.cases if isinstance(value, OneOf) else ((True, value),)
                given = {
                    sort_of(describe(case, builder.depth())): (holds, case) for holds, case in cases
                }
                found = [given.get(sort_of(option)) for option in options]
                self.atoms += [each[0] if each else False for each in found[:-1]]
                for option, each in zip(options, found, strict=True):
                    self.add(option, each[1]) if each else self._add_nothing(option)
            case Leaf(), _:
                self.atoms.append(tensor_in(value))
            case _:
                self._add_nothing(layout)

    def _add_nothing(self, layout: Layout) -> None:
        self.atoms += map(tensors.placeholder, types_of(layout))
        self.sources += [Source()] * _count_mutables(layout)

    @property
    def candidates(self) -> list[Shared]:
        return [cell for source in self.sources for cell in source.candidates]


def _members(value: Value) -> Iterable[Value]:
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    assert isinstance(value, tuple | list | dict)
    return value.values() if isinstance(value, dict) else value


def _count_mutables(layout: Layout) -> int:
    match layout:
        case Group(_, members) | Choice(members):
            return sum(map(_count_mutables, members))
        case Boxed(_, content):
            return 1 + _count_mutables(content)
    return int(isinstance(layout, Grid | Listing))


class Unpacker:
    """Makes values from atoms. `cells` are those of the new mutable objects, as in `Packed`."""

    def __init__(self, atoms: Iterable[Atom]) -> None:
        self.atoms: Iterator[Atom] = iter(atoms)
        self.cells: list[Shared] = []

    def take(self, layout: Layout, name: str = "") -> Value:
        match layout:
            case Fixed(value):
                return value
            case Number(dtype, origin, magnitude, is_natural, sample):
                given = next(self.atoms)
                if isinstance(given, Term):  # a new variable, of which nothing else is known
                    given.name = given.name or name
                    note_range(given, dtype)
                    integers.bounded(given, magnitude, [0] * is_natural)
                atom = as_atom(given) if isinstance(given, Term) else held(given, dtype)
                return Scalar(atom, dtype, origin, sample).plain()
            case Grid(dtype, extents, order):
                tensor = self._next(name)
                shape = (
                    integers.size(tensor, k) if n is None else n for k, n in enumerate(extents)
                )
                array = stored(tensor, tuple(shape), dtype, order)
                array.base.name, array.order = name, order
                self.cells.append(array.base)
                return array
            case Group(kind, members, keys):
                return assembled(kind, [self.take(member, name) for member in members], keys)
            case Boxed(kind, content):
                self.cells.append(box := Mutable(kind, None))
                box.value, box.name = self.take(content, name), name
                return box
            case Listing(item, is_distinct):
                count = as_int(self._next(name))
                for term in terms_in(count):
                    integers.bounded(term, integers.MODEST, [0])
                columns = [term for _ in types_of(item) for term in terms_in(self._next(name))]
                self.cells.append(Shared(None, name))
                return Rows(count, item, tuple(columns), self.cells[-1], is_distinct)
            case Choice(options):
                flags = [as_bool(self._next("")) for _ in options[1:]]
                flags.append(negation(reduce(either, flags)))
                return OneOf(
                    tuple(zip(flags, [self.take(option, name) for option in options], strict=True))
                )
            case Leaf():
                return self._next(name)
        for _ in types_of(layout):
            next(self.atoms)
        return None

    def _next(self, name: str) -> Atom:
        atom = next(self.atoms)
        if isinstance(atom, Term):
            atom.name = atom.name or name
            return as_atom(atom)
        return atom


def assembled(kind: type, members: Sequence[Value], keys: Sequence[Value] = ()) -> Value:
    if kind is dict:
        return dict(zip(keys, members, strict=True))
    if kind is slice:
        return slice(*members)
    return list(members) if kind is list else tuple.__new__(kind, members)


def row(rows: Rows, index: Int, *, is_borrowed: bool = False) -> Value:
    """The index is in range. An item that is borrowed will be put back before the list is read."""
    rows.members.get()
    unpacker = Unpacker([tensors.element(column, (index,)) for column in rows.columns])
    value = unpacker.take(rows.item)
    candidates = rows.members.candidates
    for cell in () if is_borrowed else unpacker.cells:
        cell.link(candidates)
        cell.link(unpacker.cells if len(candidates) > 1 else ())
    return value


def as_rows(content: Value, item: Layout, *, trims: bool = False) -> Rows:
    """A list's content, with this layout for its items."""
    types = types_of(item)
    if isinstance(content, Rows):
        content.members.get()
        has_slack = trims and any(isinstance(part, Listing) for part in parts_of(item))
        if (
            types_of(content.item) == types
            and _sorts(content.item) == _sorts(item)
            and not has_slack
        ):
            return replace(content, item=item)
        with builder.inside(Scope(builder.depth() + 1)) as scope:
            index = builder.counter(content.count)
            body = builder.block(
                scope, Packed(item, row(content, Linear.of(index)), trims=trims).atoms
            )
        loop = Loop(index, builder.operand(content.count), (Slot("stack"),) * len(types), body)
        columns = builder.bind(loop, [Tensor(1, t) for t in types])
        return replace(content, item=item, columns=columns)
    assert isinstance(content, list | tuple)
    packs, members = [Packed(item, value, trims=trims) for value in content], Shared(None)
    members.link(cell for packed in packs for cell in packed.candidates)
    made = [
        tensors.vector([packed.atoms[k] for packed in packs])
        if packs
        else tensors.placeholder(Tensor(1, t))
        for k, t in enumerate(types)
    ]
    return Rows(len(packs), item, tuple(term for each in made for term in terms_in(each)), members)


def _sorts(layout: Layout) -> list[Hashable]:
    return list(map(sort_of, parts_of(layout)))
