"""Whole programs. Every one ends, and none fails but by a deliberate mistake."""

import re
from dataclasses import dataclass
from functools import cached_property

from generator import contractions, geometry, updates  # noqa: F401 - they add to the nests
from generator.author import DOUBLED, FLAT, PADDED, Author, Scope, definition
from generator.nests import FAILS_IF, NESTS
from generator.productions import PRODUCTIONS
from generator.terms import FLOAT, INTEGER, Below, Tensor, Term, form, pair, vec, words

SIZES = {"n": True, "m": True, "k": False}  # whether each is known to be positive
PARAMETERS = {
    "x": FLOAT,
    "y": FLOAT,
    "u": vec("n"),
    "o": vec("n"),
    "v": vec("m"),
    "w": vec("k"),
    "a": Tensor(("n", "m"), FLOAT),
    "b": vec("m", vec("n")),
    "g": Tensor(("m", "m"), FLOAT),
    "h": Tensor(("n", "n"), FLOAT),
    "l": Tensor(("k", "m"), FLOAT),
    "r": vec("n", vec(None)),
    "p": vec("n", pair(FLOAT, Below("m"))),
    "q": vec("m", Below("n")),
    "picks": vec("n", Below("m")),
    "order": vec("n", Below("n")),
    "flat": vec(FLAT),
    "padded": vec(PADDED),
    "doubled": vec(DOUBLED),
}
_RESULTS = (
    *[FLOAT] * 8,
    *[vec("n")] * 6,
    vec("m"),
    vec("k"),
    Tensor(("n", "m"), FLOAT),
    Tensor(("n", "n"), FLOAT),
    vec("m", vec("n")),
)


@dataclass(frozen=True)
class Program:
    """The function `name`, which takes whichever of the SIZES and PARAMETERS its body mentions."""

    name: str
    body: Term
    helpers: tuple
    measures: bool  # whether it takes sizes from its arrays where it can
    outermost: str | None  # the size that its first nest loops over

    @cached_property
    def measured(self):
        used, found = set(words(self.body)), {}
        for name, t in PARAMETERS.items():
            if self.measures and name in used and isinstance(t, Tensor):
                for k, size in enumerate(t.sizes, 1):
                    axis = f"(get${k}$2 (size {name}))" if t.sizes[1:] else f"(size {name})"
                    found.setdefault(size, axis)
        return {size: found[size] for size in SIZES if size in found and size in used}

    @cached_property
    def params(self):
        used = {*words(self.body), "x"} - set(self.measured)
        found = {k: t for k, t in (dict.fromkeys(SIZES, INTEGER) | PARAMETERS).items() if k in used}
        if len(found) > 1 and "x" not in words(self.body):
            del found["x"]
        return found

    @cached_property
    def called(self):
        """The helpers that the body needs."""
        users = [self.body]
        for user in users:
            names = set(words(user))
            users += [each for each in self.helpers if each.type in names and each not in users]
        return tuple(each for each in self.helpers if each in users)

    @cached_property
    def text(self):
        sizes = [form(*binding) for binding in self.measured.items()]
        body = form("let", form(*sizes), self.body) if sizes else self.body
        entry = definition(self.name, self.body.type, self.params, body)
        return "".join(f"{each}\n" for each in (*self.called, entry))

    @property
    def mistaken_line(self):
        return self.text[: self.text.index(FAILS_IF)].count("\n") + 1

    @cached_property
    def mended(self):
        """Another program, with a number in place of any failure. See Note [Mistakes]."""
        text = re.sub(f"(?m)^(.*){FAILS_IF}(.*)$", r"(if \2 97.5 \1)", self.text)
        return text.replace(self.name, f"mended_{self.name}") if text != self.text else None


def generate(random, name, order=0):
    """Mostly one small nest of loops; sometimes any term at all, and now and then a large one.

    `order` is that of the derivative that will be taken of it.
    """
    a = Author(random, PRODUCTIONS, name)
    a.edges, a.gathers = a.pick(0, 0, 0.3, 0.7), a.pick(0, 0, 0, 0.4)
    a.directives, a.mistakes = a.pick(*[0] * 7, 0.6), int(a.chance(0.08))
    a.measures = a.pick(0, 0, 0.7)
    # With a few arrays in scope, a program often reads one twice.
    kept = a.pick(0.15, 0.3, 0.6)
    s = Scope(
        {k: t for k, t in PARAMETERS.items() if k in "uvwag" or a.chance(kept)}, SIZES, order=order
    )
    if a.chance(0.8):
        t = a.pick(*_RESULTS)
        nests = [each for each in NESTS if each[1](t)]
        [(_, _, make)] = random.choices(nests, [each[0] for each in nests])
        body = a.typed(t, s, make(a, t, s, a.pick(1, 1, 1, 2, 2, 2, 2, 3, 3, 4)))
    else:
        t = FLOAT if a.chance(0.5) else a.type(s)
        body = a.term(t, s, a.pick(*[2, 3, 4] * 5, 6, 6, 10, a.pick(10, 14, 20, 30)))
    return Program(name, body, tuple(a.definitions), a.chance(0.75), a.outermost)
