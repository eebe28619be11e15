"""A value as a row of atoms, by its layout, and back again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from ksc.lang.types import BOOL, INTEGER, Tensor, Type
from ksc.python.code import builder, integers, tensors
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
    Fixed,
    Grid,
    Group,
    Hidden,
    Layout,
    Leaf,
    Listing,
    Number,
    Partial,
    Rows,
)
from ksc.python.values.numbers import Scalar, convert, element_type, held, scalar
from ksc.python.values.objects import Maybe, Mutable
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
        case Partial(_, present):
            return [BOOL, *types_of(present)]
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
                rows = as_rows(value, item)
                self.sources.append(Source(rows.members.candidates, is_many=True))
                self.atoms.append(rows.count)
                for column in rows.columns:
                    read = partial(tensors.element, column)
                    self.atoms.append(
                        tensors.tabulate((rows.count,), read) if self.trims else column
                    )
            case Partial(absent, present), _ if value is absent:
                self.atoms.append(False)
                self._add_nothing(present)
            case Partial(absent, present), Maybe() as maybe if maybe.absent is absent:
                self.atoms.append(maybe.is_present)
                self.add(present, maybe.value)
            case Partial(_, present), _:
                self.atoms.append(True)
                self.add(present, value)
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
        case Group(_, members):
            return sum(map(_count_mutables, members))
        case Boxed(_, content):
            return 1 + _count_mutables(content)
        case Partial(_, present):
            return _count_mutables(present)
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
            case Number(dtype, origin, magnitude, is_natural):
                atom = held(self._next(name), dtype)
                if isinstance(atom, Linear) and atom == Linear.of(atom.parts[0][0]):
                    integers.bounded(atom.parts[0][0], magnitude, [0] * is_natural)
                return Scalar(atom, dtype, origin).plain()
            case Grid(dtype, extents, order):
                tensor = self._next(name)
                shape = (
                    integers.size(tensor, k) if n is None else n for k, n in enumerate(extents)
                )
                array = stored(tensor, tuple(shape), dtype, order)
                array.base.name = name
                self.cells.append(array.base)
                return array
            case Group(kind, members, keys):
                return assembled(kind, [self.take(member, name) for member in members], keys)
            case Boxed(kind, content):
                self.cells.append(box := Mutable(kind, None))
                box.value, box.name = self.take(content, name), name
                return box
            case Listing(item):
                count = as_int(self._next(name))
                for term in terms_in(count):
                    integers.bounded(term, integers.MODEST, [0])
                columns = [term for _ in types_of(item) for term in terms_in(self._next(name))]
                self.cells.append(Shared(None, name))
                return Rows(count, item, tuple(columns), self.cells[-1])
            case Partial(absent, present):
                return Maybe(as_bool(self._next("")), self.take(present, name), absent)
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


def row(rows: Rows, index: Int) -> Value:
    """The index is in range."""
    rows.members.get()
    unpacker = Unpacker([tensors.element(column, (index,)) for column in rows.columns])
    value = unpacker.take(rows.item)
    candidates = rows.members.candidates
    for cell in unpacker.cells:
        cell.link(candidates)
        cell.link(unpacker.cells if len(candidates) > 1 else ())
    return value


def as_rows(content: Value, item: Layout) -> Rows:
    """A list's content, with this layout for its items."""
    types = types_of(item)
    if isinstance(content, Rows):
        content.members.get()
        if types_of(content.item) == types:
            return Rows(content.count, item, content.columns, content.members)
        with builder.inside(Scope(builder.depth() + 1)) as scope:
            index = builder.counter(content.count)
            body = builder.block(scope, Packed(item, row(content, Linear.of(index))).atoms)
        loop = Loop(index, builder.operand(content.count), (Slot("stack"),) * len(types), body)
        columns = builder.bind(loop, [Tensor(1, t) for t in types])
        return Rows(content.count, item, columns, content.members)
    assert isinstance(content, list | tuple)
    packs, members = [Packed(item, value) for value in content], Shared(None)
    members.link(cell for packed in packs for cell in packed.candidates)
    made = [
        tensors.vector([packed.atoms[k] for packed in packs])
        if packs
        else tensors.placeholder(Tensor(1, t))
        for k, t in enumerate(types)
    ]
    return Rows(len(packs), item, tuple(term for each in made for term in terms_in(each)), members)
