"""Where names are looked up: a call's own cells, those around it, and at last the process's."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable
from dataclasses import dataclass
from types import FunctionType

from ksc.python.boundary import inputs
from ksc.python.code import builder
from ksc.python.code.faults import refuse
from ksc.python.code.terms import Term, terms_in
from ksc.python.dispatch import adopt
from ksc.python.evaluator.scopes import Scope
from ksc.python.evaluator.source import File
from ksc.python.values.arrays import Array, Formula
from ksc.python.values.cells import Cell, Shared, Staged, Value
from ksc.python.values.numbers import Scalar
from ksc.python.values.objects import Instance, Missing, bound, is_constant


class Frame:
    """`outside` is the function of the process's in which this one is nested, or that it is."""

    def __init__(
        self,
        file: File,
        scope: Scope,
        names: Iterable[str],
        parent: Frame | None,
        outside: Instance | FunctionType,
    ) -> None:
        self.file, self.scope, self.parent, self.outside = file, scope, parent, outside
        self.is_library, self.depth = file.is_library, builder.depth()
        self.cells = {name: Cell(Missing.UNBOUND, name) for name in names}

    def at(self, node: ast.expr | ast.stmt) -> None:
        """What is written next comes from this node."""
        if not self.is_library:
            builder.current().span = self.file.span(node)

    def cell(self, name: str) -> Cell | None:
        if name in self.cells or name in self.scope.globals:
            return self.cells.get(name)
        return self.parent.cell(name) if self.parent else None

    def read(self, name: str) -> Value:
        cell = self.cell(name)
        value = cell.read() if cell else _outside(self.outside, name)
        if value is NotImplemented and name != "NotImplemented":
            refuse(
                f"the name `{name}` is not defined", "Define it or import it before the first call."
            )
        return bound(value, f"`{name}`")

    def write(self, name: str, value: Value) -> None:
        if cell := self.cell(name):
            cell.write(named(value, name))
        elif name in self.scope.globals:
            home = original_of(self.outside).__globals__
            inputs.current().assign_global(home, name, named(value, name))
        else:
            refuse(
                f"ksc cannot assign to `{name}`, which lives outside the compiled code",
                "Return the value, or keep it in an array.",
            )


def named(value: Value, name: str = "") -> Value:
    """A value that may now be used any number of times. See Note [Formulas]."""
    if isinstance(value, Array):
        value.force()
        value.base.name = value.base.name or name
        content = value.base.value
        if isinstance(tensor := content.tensor if isinstance(content, Formula) else content, Term):
            tensor.name = tensor.name or name
    elif isinstance(value, Shared):
        value.name = value.name or name
    elif isinstance(value, Scalar) and len(terms := terms_in(value.atom)) == 1:
        terms[0].name = terms[0].name or name
    return value


def original_of(function: Instance | FunctionType) -> FunctionType:
    original = function.original if isinstance(function, Instance) else function
    assert isinstance(original, FunctionType)
    return original


def _outside(function: Instance | FunctionType, name: str) -> Value:
    original = original_of(function)
    if name in original.__code__.co_freevars:
        assert original.__closure__
        k = original.__code__.co_freevars.index(name)
        try:
            value = original.__closure__[k].cell_contents
        except ValueError:
            return NotImplemented
        if not isinstance(function, Instance):
            return adopt(value)
        source = f"{function.path}.__closure__[{k}].cell_contents"
        return inputs.current().take(value, source, f"{function.name}.{name}")
    if isinstance(function, Instance):
        return inputs.current().take_global(function, name)
    return adopt(original.__globals__.get(name, getattr(builtins, name, NotImplemented)))


@dataclass(eq=False, slots=True)
class Closure(Staged):
    """A function that compiled code has defined."""

    scope: Scope
    frame: Frame
    defaults: dict[str, Value]

    def __post_init__(self) -> None:
        """It reads its variables when it is called, so it is good wherever they are."""
        is_plain = is_constant(tuple(self.defaults.values()))
        self.depth = self.frame.depth if is_plain else builder.depth()  # type: ignore[misc]


@dataclass(frozen=True, slots=True)
class Dead:
    """The cells of a frame that nothing reads once the paths through a statement have met."""

    frame: Frame
    statement: ast.stmt

    def __contains__(self, cell: object) -> bool:
        is_own = isinstance(cell, Cell) and self.frame.cells.get(cell.name) is cell
        return (
            isinstance(cell, Cell)
            and is_own
            and not self.frame.scope.is_live(cell.name, self.statement)
        )
