"""The declarations that plugins add to the prelude.

The prelude is checked only where it is used, since the tests check the rest. A plugin's
declarations are checked when it loads, so that a fault in them is never taken for the program's.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from ksc.front import parser, patterns, syntax
from ksc.front.scope import GENERATORS, Scope
from ksc.front.syntax import Assoc, Declaration, Definition
from ksc.front.table import SymbolTable, prelude_declarations
from ksc.lang.errors import CompileError, CompilerBug, Source
from ksc.lang.names import BaseFunId, DerivedFun
from ksc.lang.registry import BUILT_IN, Point
from ksc.lang.symbols import Symbols

DECLARATIONS: Point[Source] = Point("file")


def library() -> list[Source]:
    return list(DECLARATIONS.values())


def check_declarations(owner: str) -> None:
    for name in GENERATORS:
        if GENERATORS.owner(name) == owner and name in _variadic_names():
            raise CompileError(f"the primitive `{name}` belongs to `{BUILT_IN}` already")
    own = [source for name, source in DECLARATIONS.items() if DECLARATIONS.owner(name) == owner]
    if own:
        _Library((), _no_deriver, library()).check(parser.parse(own))


def _variadic_names() -> set[str]:
    """The functions of the prelude that would leave no operands for a generator."""
    prelude = Scope(prelude_declarations())
    variadic = [d for d in prelude_declarations() if isinstance(d, Definition) and d.takes]
    return {d.name.base for d in variadic if not prelude.is_later(d)}


def _no_deriver(symbols: Symbols) -> NoReturn:
    raise CompilerBug("checking a declaration derives nothing")


class _Library(SymbolTable):
    """The table of an empty program, in which every name means the prelude's function."""

    def check(self, declarations: Sequence[Declaration]) -> None:
        for declaration in declarations:
            match declaration:
                case syntax.Gdef() | syntax.Rule() | syntax.Import():
                    cause = "a plugin may declare only def, edef and assoc"
                    raise CompileError(cause, declaration.span)
                case Definition() if not declaration.schema.variables:
                    self._check_definition(declaration)
                case Assoc() if not declaration.schema.variables:
                    self._load_one(declaration)

    def _check_definition(self, definition: Definition) -> None:
        written = definition.name
        assert written.type is not None
        base = BaseFunId(written.base, patterns.evaluate(written.type, {}))
        name = DerivedFun(written.derivations, base)
        first = self._prelude.find(name)
        assert first is not None
        if first.definition.span != definition.span:
            cause = f"`{name}` is defined twice\nThe first definition is at {first.definition.span}"
            raise CompileError(f"{cause}.", definition.span)
        function = self.lookup(name, definition.span)
        if not self.expansion(function):
            function.body  # noqa: B018 - checks it
            for assoc in definition.associations:
                self._load_association(assoc, function)
