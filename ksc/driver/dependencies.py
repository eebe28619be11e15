"""The part of a program on which one function's code depends, wherever in its files that stands.

So an edit elsewhere, even one that moves the function's lines, leaves that code in the cache. The
part is found from names alone, and so may be too large, but never too small.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ksc.backends.cache import digest
from ksc.front.reader import Bracketed, Form, Literal, Node, Word, read
from ksc.lang.errors import Source
from ksc.lang.names import Derivation

_WORD = re.compile(r"""[^\s()\[\]"',$\\]+""")
_DERIVATIONS = {derivation.value for derivation in Derivation}


@dataclass(frozen=True, slots=True)
class Part:
    """Parts with one `key` differ only in their `places`, which then correspond one to one."""

    key: str
    places: list[str]


def part_for(name: str, sources: Sequence[Source], is_implicit: Callable[[str], bool]) -> Part:
    """The compiler may ask for a function that `is_implicit`, though no text mentions it."""
    declarations = [node for source in sources for node in read(source)]
    pending, optional = [], dict[str, list[Node]]()
    for node in declarations:
        subject = _subject(node)
        if subject is None or is_implicit(subject):
            pending.append(node)
        else:
            optional.setdefault(subject, []).append(node)
    pending += [node for word in _WORD.findall(name) for node in optional.pop(word, ())]
    needed = set()
    while pending:
        needed.add(declaration := pending.pop())
        pending += [node for word in _mentions(declaration) for node in optional.pop(word, ())]
    places: dict[str, int] = {}
    tokens = [
        (_token(node), places.setdefault(str(node.span), len(places)))
        for declaration in declarations
        if declaration in needed
        for node in _walk(declaration)
    ]
    return Part(digest(tokens), list(places))


def _subject(declaration: Node) -> str | None:
    """The function that is defined, or whose derivative is; None if it may bear on any."""
    match declaration:
        case Form([Word("def" | "edef"), name, *_]) | Form([Word("gdef"), _, name]):
            return _base(name)
    return None


def _base(name: Node) -> str | None:
    """None if the name could be misread, as a type or as several words."""
    match name:
        case Word(text) | Bracketed([Word(text), _]) if text not in _DERIVATIONS:
            return text if _WORD.fullmatch(text) and not text[0].isupper() else None
        case Bracketed([Word(), inner]):
            return _base(inner)
    return None


def _mentions(declaration: Node) -> Iterator[str]:
    for node in _walk(declaration):
        match node:
            case Word(text) | Literal(str(text)):  # a string may be a recipe
                yield from _WORD.findall(text)


def _token(node: Node) -> object:
    match node:
        case Word(text):
            return text
        case Literal(value):
            return (value,)
    return type(node).__name__, len(node.items)


def _walk(root: Node) -> Iterator[Node]:
    """With no recursion, since a chain of `let`s may have any length."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Form | Bracketed):
            pending += reversed(node.items)
