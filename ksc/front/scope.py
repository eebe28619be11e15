"""A scope: the declarations of the prelude, or of a program, found by name and type.

Note [Later functions]
The prelude grows, and must not change what an older program or plugin means. So a function that it
has gained since its first release gives way: an edef of that name and type is not taken to repeat
it, a plugin may define it again, and it makes no untyped name ambiguous.

Note [Chapters]
Every process that compiles must parse the prelude, and few programs use much of `prelude/numerics`.
So each file there is a *chapter*, which is parsed when one of its names is first looked up. It
holds all that ksc declares about those names.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeAlias

from ksc.front import patterns
from ksc.front.parser import parse
from ksc.front.patterns import Bindings, Pattern
from ksc.front.syntax import Assoc, Declaration, Definition, Name, Original
from ksc.lang.errors import Source
from ksc.lang.forks import cached_property
from ksc.lang.names import Derivation, DerivedFun
from ksc.lang.registry import Point
from ksc.lang.types import Type

_Key: TypeAlias = tuple[tuple[Derivation, ...], str]


@dataclass(frozen=True, slots=True, eq=False)
class Instance:
    """A definition, with values for its type variables."""

    definition: Definition
    bindings: Bindings
    generated: bool


@dataclass(frozen=True, slots=True, eq=False)
class Generator:
    """A plugin's primitive. `declare` gives the `.ks` for an argument type, if that type suits."""

    declare: Callable[[Type], str | None]
    takes: str


GENERATORS: Point[Generator] = Point("primitive")


def _key(name: Name) -> _Key:
    return name.derivations, name.base


class Chapter:
    """See Note [Chapters]."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.names = set(re.findall(r"\(e?def ([$a-z]\w*)", source.text))

    @cached_property
    def declarations(self) -> list[Declaration]:
        return parse([self._source], is_builtin=True)

    @cached_property
    def scope(self) -> Scope:
        return Scope(self.declarations)


class Scope:
    """A plain declaration wins over a schema, and an earlier schema over a later.

    The prelude's most general schemas, those that say what they take, come after all others.
    """

    def __init__(
        self, declarations: Iterable[Declaration], chapters: Sequence[Chapter] = ()
    ) -> None:
        self._chapters = {name: chapter for chapter in chapters for name in chapter.names}
        self._definitions: dict[_Key, list[Definition]] = {}
        self._plain: dict[tuple[_Key, Pattern | None], Definition] = {}
        self._associations: dict[_Key, list[Assoc]] = {}
        self._original: frozenset[str] = frozenset()
        for declaration in declarations:
            if isinstance(declaration, Original):
                self._original = declaration.names
            elif isinstance(declaration, Assoc):
                self._associations.setdefault(_key(declaration.name), []).append(declaration)
            elif isinstance(declaration, Definition):
                name = declaration.name
                key = name.derivations, patterns.family(name.base) if name.numbers else name.base
                self._definitions.setdefault(key, []).append(declaration)
                if not declaration.schema.variables:
                    self._plain.setdefault((key, name.type), declaration)
        self._schemas = {
            key: sorted((d for d in found if d.schema.variables), key=lambda d: bool(d.takes))
            for key, found in self._definitions.items()
        }
        self.names = {name for _, name in self._definitions if "#" not in name} | {*self._chapters}

    def is_later(self, definition: Definition) -> bool:
        """See Note [Later functions]. Names with a `$` were always ksc's."""
        word = definition.name.base
        if not definition.schema.is_builtin or "$" in word:
            return False
        return word not in self._original or any(
            a.kind == "$later" for a in definition.associations
        )

    def has(self, word: str) -> bool:
        return word in self.names or bool(self.overloads(word))

    def overloads(self, word: str) -> list[Definition]:
        """The definitions of the function of this name, at any type."""
        family, numbers = patterns.numbered(word)
        members = self._definitions.get(((), family), []) if numbers else []
        theirs = self._chapters[word].scope.overloads(word) if word in self._chapters else []
        return theirs + self._definitions.get(((), word), []) + members

    def find(self, name: DerivedFun) -> Instance | None:
        word, argument = name.base.name, name.base.arg_type
        assert argument is not None
        if word in self._chapters and (found := self._chapters[word].scope.find(name)):
            return found
        if plain := self._plain.get(((name.derivations, word), argument)):
            return Instance(plain, {}, generated=False)
        family, numbers = patterns.numbered(word)
        for spelling in (word, family) if numbers else (word,):
            for schema in self._schemas.get((name.derivations, spelling), ()):
                assert schema.name.type is not None
                given = dict(zip(schema.name.numbers, numbers, strict=False))
                bindings = patterns.match(schema.schema, schema.name.type, argument, given)
                if bindings is not None:
                    return Instance(schema, bindings, generated=True)
        return None

    def associations(self, name: DerivedFun) -> list[tuple[Assoc, Bindings]]:
        """The `assoc` declarations about a function. An untyped name means every overload."""
        assert name.base.arg_type is not None
        chapter = self._chapters.get(name.base.name)
        found = chapter.scope.associations(name) if chapter else []
        for assoc in self._associations.get((name.derivations, name.base.name), ()):
            pattern = name.base.arg_type if assoc.name.type is None else assoc.name.type
            bindings = patterns.match(assoc.schema, pattern, name.base.arg_type, {})
            if bindings is not None:
                found.append((assoc, bindings))
        return found


class ExtendedScope(Scope):
    """ksc's own prelude, and then what plugins add to it. Their generators are asked last."""

    def __init__(
        self, builtin: Iterable[Declaration], chapters: Sequence[Chapter], added: list[Declaration]
    ) -> None:
        super().__init__([*builtin, *added], chapters)
        self._plugins = Scope(added)
        self._added = {each.name.base for each in added if isinstance(each, Definition | Assoc)}

    def is_extended(self, word: str) -> bool:
        """Whether a plugin says anything about a function of this name."""
        return word in self._added or word in GENERATORS

    def find(self, name: DerivedFun) -> Instance | None:
        found = super().find(name)
        if not self.is_extended(name.base.name):
            return found
        if found and name.derivations:
            return self._find_added(name) if self._is_for_another(found.definition, name) else found
        if found and not self.is_later(found.definition):
            return found
        return self._find_added(name) or found

    def _find_added(self, name: DerivedFun) -> Instance | None:
        if found := self._plugins.find(name):
            return found
        assert name.base.arg_type is not None
        generator = GENERATORS.get(name.base.name)
        scope = generator and _generated(generator, name.base.arg_type)
        found = scope.find(name) if scope else None
        return found and replace(found, generated=True)

    def associations(self, name: DerivedFun) -> list[tuple[Assoc, Bindings]]:
        found = super().associations(name)
        return [pair for pair in found if not self._is_for_another(pair[0], name)]

    def is_overridden(self, name: DerivedFun) -> bool:
        """Whether the base of this name is a plugin's function."""
        base = self.is_extended(name.base.name) and self.find(DerivedFun((), name.base))
        return bool(base and not base.definition.schema.is_builtin)

    def _is_for_another(self, declaration: Definition | Assoc, name: DerivedFun) -> bool:
        """The rules and associates that ksc declares are for its own functions only."""
        return declaration.schema.is_builtin and self.is_overridden(name)


@lru_cache(maxsize=1024)
def _generated(generator: Generator, argument: Type) -> Scope | None:
    text = generator.declare(argument)
    return Scope(parse([Source("<generated>", text)])) if text else None
