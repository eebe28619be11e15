"""Makes a failing program smaller, one term at a time."""

import re
from dataclasses import replace

from generator.terms import Term


def shrunk(program, fails):
    """`fails` takes a text, which may be ill typed, and says whether it still shows the fault."""
    tried, position = set(), 0
    improved = False
    while True:
        terms = [term for term in descendants(program) if term.simpler]
        if position >= len(terms):
            if not improved:
                return program
            position, improved = 0, False
            continue
        for simpler in alternatives(terms[position]):
            candidate = without_unused(substituted(program, terms[position], simpler))
            text = str(candidate)
            if len(text) < len(str(program)) and text not in tried:
                tried.add(text)
                if fails(text):
                    program, improved = candidate, True
                    break
        else:
            position += 1


def descendants(term):
    for part in term.parts:
        if isinstance(part, Term):
            yield part
            yield from descendants(part)


def alternatives(term):
    inner = [each for each in descendants(term) if each.type == term.type]
    return [*(replace(term, parts=(text,)) for text in term.simpler), *inner]


def substituted(term, old, new):
    if term is old or not isinstance(term, Term):
        return new if term is old else term
    return replace(term, parts=tuple(substituted(part, old, new) for part in term.parts))


def without_unused(program):
    """A definition's `type` is its name, and the last definition is the entry."""
    definitions = program.parts[::2]
    used = [definitions[-1]]
    for user in used:
        words = set(re.findall(r"\w+", str(user)))
        used += [each for each in definitions if each.type in words and each not in used]
    return Term(None, tuple(part for d in definitions if d in used for part in (d, "\n")))
