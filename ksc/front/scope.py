"""A scope: the declarations of the prelude, or of a program, found by name and type."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeAlias

from ksc.front import patterns
from ksc.front.parser import parse
from ksc.front.patterns import Bindings, Pattern
from ksc.front.syntax import Assoc, Declaration, Definition, Name
from ksc.lang.errors import Source
from ksc.lang.names import Derivation, DerivedFun
from ksc.lang.types import Type

# Given a name and an argument type, the text that declares that function and its rules, or None.
Generator: TypeAlias = Callable[[str, Type], str | None]

_Key: TypeAlias = tuple[tuple[Derivation, ...], str]


@dataclass(frozen=True, slots=True, eq=False)
class Instance:
    """A definition, with values for its type variables."""

    definition: Definition
    bindings: Bindings
    generated: bool


def _key(name: Name) -> _Key:
    return name.derivations, name.base


class Scope:
    """A plain declaration wins over a schema, an earlier schema over a later, and generators
    are asked last."""

    def __init__(
        self, declarations: Iterable[Declaration], generators: Sequence[Generator] = ()
    ) -> None:
        self.definitions: dict[_Key, list[Definition]] = {}
        self._plain: dict[tuple[_Key, Pattern | None], Definition] = {}
        self._schemas: dict[_Key, list[Definition]] = {}
        self._associations: dict[_Key, list[Assoc]] = {}
        self._generators = generators
        for declaration in declarations:
            if isinstance(declaration, Assoc):
                self._associations.setdefault(_key(declaration.name), []).append(declaration)
            elif isinstance(declaration, Definition):
                key = _key(declaration.name)
                self.definitions.setdefault(key, []).append(declaration)
                if declaration.schema.variables:
                    self._schemas.setdefault(key, []).append(declaration)
                else:
                    self._plain.setdefault((key, declaration.name.type), declaration)
        self.names = {name for _, name in self.definitions}

    def find(self, name: DerivedFun) -> Instance | None:
        key, argument = (name.derivations, name.base.name), name.base.arg_type
        assert argument is not None
        if plain := self._plain.get((key, argument)):
            return Instance(plain, {}, generated=False)
        for schema in self._schemas.get(key, ()):
            assert schema.name.type is not None
            bindings = patterns.match(schema.schema, schema.name.type, argument)
            if bindings is not None:
                return Instance(schema, bindings, generated=True)
        for generator in self._generators:
            text = generator(name.base.name, argument)
            if text and (found := _generated(text).find(name)):
                return replace(found, generated=True)
        return None

    def associations(self, name: DerivedFun) -> list[tuple[Assoc, Bindings]]:
        """The `assoc` declarations about a function. An untyped name means every overload."""
        assert name.base.arg_type is not None
        found: list[tuple[Assoc, Bindings]] = []
        for assoc in self._associations.get((name.derivations, name.base.name), ()):
            pattern = name.base.arg_type if assoc.name.type is None else assoc.name.type
            bindings = patterns.match(assoc.schema, pattern, name.base.arg_type)
            if bindings is not None:
                found.append((assoc, bindings))
        return found


@lru_cache(maxsize=1024)
def _generated(text: str) -> Scope:
    return Scope(parse([Source("<generated>", text)]))
