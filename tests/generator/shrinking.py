"""Makes a failing program smaller, one term at a time."""

from dataclasses import replace

from generator.terms import Term


def shrunk(program, fails, attempts):
    """`fails` takes a program, which may be ill typed, and says whether it shows the fault."""
    tried, position = set(), 0
    improved = False
    while len(tried) < attempts:
        roots = Term(None, (program.body, *program.called))
        terms = [term for term in descendants(roots) if term.simpler]
        if position >= len(terms):
            if not improved:
                break
            position, improved = 0, False
            continue
        for simpler in alternatives(terms[position]):
            body, *helpers = substituted(roots, terms[position], simpler).parts
            candidate = replace(program, body=body, helpers=tuple(helpers))
            if len(candidate.text) < len(program.text) and candidate.text not in tried:
                tried.add(candidate.text)
                if fails(candidate):
                    program, improved = candidate, True
                    break
        else:
            position += 1
    return program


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
