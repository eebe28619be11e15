"""Recursion that the data ends. Every other call is evaluated in place.

The function becomes a definition. As for a loop, the layouts of its arguments, of its result, and
of the older cells that it changes are a fixed point; those cells are passed in and out.
"""

from __future__ import annotations

from collections.abc import Callable

from ksc.python.code import builder
from ksc.python.code.faults import Diverges, refuse
from ksc.python.code.terms import Definition, Invoke, type_of
from ksc.python.control.branches import layout_in
from ksc.python.values.cells import Cell, Mark, Region, Shared, Value
from ksc.python.values.layouts import Clash, Fixed, Layout, describe, join, mixes
from ksc.python.values.objects import ONE_TYPE
from ksc.python.values.packing import Packed, Unpacker, types_of
from ksc.python.values.sharing import Sharing

_MOST_TRIALS = 40


class _Widened(Exception):
    """A recursive call does not fit the present guess."""

    def __init__(self, recursion: Recursion) -> None:
        self.recursion = recursion


def is_one_call(arguments: Layout) -> bool:
    """Whether one definition suits these arguments. Calls that differ in sort are unfolded."""
    return not (isinstance(arguments, Clash) or mixes(arguments, lambda x: x != Fixed(None, None)))


class Recursion:
    def __init__(self, name: str, arguments: Layout) -> None:
        self.depth = builder.depth()
        self.definition = Definition(name, builder.current().span)
        self.arguments = arguments
        self.result: Layout | None = None  # until some path has returned
        self.state: dict[Cell, Layout] = {}
        self.sharing = Sharing(self.depth)  # of the results
        self.passed: dict[Shared, None] = {}  # the older cells that an argument may be

    def fits(self, arguments: Value) -> bool:
        return is_one_call(join(self.arguments, describe(arguments, self.depth)))

    def define(self, body: Callable[[Value], Value], arguments: Value) -> None:
        """`arguments` are those of the outermost call."""
        self.passed = dict.fromkeys(Packed(self.arguments, arguments).candidates)
        for _ in range(_MOST_TRIALS):
            try:
                if self._settles(body):
                    return
            except _Widened as widened:
                if widened.recursion is not self:
                    raise
            except Diverges:
                refuse("this recursion never returns", "Give it a case that ends it.")
        refuse("the types in this recursion never settle", ONE_TYPE)

    def _settles(self, body: Callable[[Value], Value]) -> bool:
        before = self.arguments, self.result, dict(self.state)
        with Region.new().opened() as region:
            types = [
                t for layout in (self.arguments, *self.state.values()) for t in types_of(layout)
            ]
            params = self.definition.params = tuple(map(builder.variable, types))
            unpacker = Unpacker(params)
            arguments = unpacker.take(self.arguments)
            copies = list(unpacker.cells)
            for copy in copies:
                copy.link(self.passed)
            for cell, layout in self.state.items():
                _read(cell)
                cell.write(unpacker.take(layout, cell.name))
            result = body(arguments)
            for mark in list(region.saved):
                if isinstance(mark, Mark):
                    mark.owner.get()  # a caller could not catch it up
            if any(cell.written_at for cell in copies):
                refuse(
                    "this recursion writes to an array or a list that differs from call to call",
                    "Pass the whole of one array, with the bounds of the part to work on.",
                )
            self.result = self._joined(self.result, describe(result, self.depth), "its result")
            left = {
                cell: layout_in(cell, self.depth)
                for cell in region.saved
                if not isinstance(cell, Mark)
            }
            if (
                before == (self.arguments, self.result, self.state)
                and left.keys() == self.state.keys()
            ):
                self._widen_state()
                if before[2] == self.state:
                    packed = self._packed(self.result, result)
                    self.definition.result = tuple(map(type_of, packed.atoms))
                    self.definition.body = builder.block(region, packed.atoms)
                    return not self.sharing.note(packed.sources)
        for cell, layout in left.items():
            head = self.state.get(cell) or layout_in(cell, self.depth)
            self.state[cell] = self._joined(head, layout, f"`{cell.name}`")
        self.sharing = Sharing(self.depth)
        return False

    def _joined(self, a: Layout | None, b: Layout, what: str) -> Layout:
        joined = join(a, b, widens=True) if a else b
        if isinstance(joined, Clash):
            refuse(f"in this recursion, {what} {joined.cause}", ONE_TYPE)
        return joined

    def _widen_state(self) -> None:
        for cell, layout in self.state.items():
            self.state[cell] = self._joined(layout, layout_in(cell, self.depth), f"`{cell.name}`")

    def _packed(self, layout: Layout, value: Value) -> Packed:
        packed = Packed(layout, value)
        for cell, each in self.state.items():
            packed.add(each, _read(cell))
        return packed

    def call(self, arguments: Value) -> Value:
        before = self.arguments, dict(self.state)
        self.arguments = self._joined(
            self.arguments, describe(arguments, self.depth), "an argument"
        )
        self._widen_state()
        if before != (self.arguments, self.state):
            self.sharing = Sharing(self.depth)
            raise _Widened(self)
        if self.result is None:
            raise Diverges
        packed = self._packed(self.arguments, arguments)
        types = [t for layout in (self.result, *self.state.values()) for t in types_of(layout)]
        operands = tuple(map(builder.operand, packed.atoms))
        unpacker = Unpacker(builder.bind(Invoke(self.definition, operands), types))
        result = unpacker.take(self.result)
        for cell, layout in self.state.items():
            value = unpacker.take(layout, cell.name)
            cell.set(value) if isinstance(cell, Shared) else cell.write(value)
        self.sharing.apply(unpacker.cells, None)
        for cell in unpacker.cells:
            cell.link(packed.candidates)
        return result


def _read(cell: Cell) -> Value:
    return cell.get() if isinstance(cell, Shared) else cell.value
