"""Whole programs. Every one ends, and none fails."""

from hypothesis import strategies as st

from generator.author import Author, Scope
from generator.productions import PRODUCTIONS
from generator.terms import (
    FLOAT,
    INTEGER,
    Below,
    Tensor,
    Term,
    pair,
    vec,
)

SIZES = {"n": True, "m": True, "k": False}  # whether each is known to be positive
PARAMETERS = {
    "x": FLOAT,
    "y": FLOAT,
    "u": vec("n"),
    "v": vec("m"),
    "w": vec("k"),
    "a": Tensor(("n", "m"), FLOAT),
    "b": vec("m", vec("n")),
    "r": vec("n", vec(None)),
    "p": vec("n", pair(FLOAT, Below("m"))),
    "q": vec("m", Below("n")),
}


def programs(name="f"):
    """A Hypothesis strategy. A long campaign calls `generate` itself, so a seed names a program."""
    return st.randoms(use_true_random=False).map(lambda random: generate(random, name))


def generate(random, name="f"):
    """The definitions of a program. The last is `name`, which takes the SIZES and PARAMETERS."""
    author, scope = Author(random, PRODUCTIONS, name), Scope(PARAMETERS, SIZES)
    result = FLOAT if author.chance(0.5) else author.type(scope)
    body = author.term(result, scope, author.pick(6, 10, 14, 20, 30))
    author.declare(name, result, dict.fromkeys(SIZES, INTEGER) | PARAMETERS, body)
    return Term(None, tuple(part for each in author.definitions for part in (each, "\n")))
