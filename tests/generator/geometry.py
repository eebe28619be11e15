"""Loops over n points, whose m dimensions the optimiser may fix at 2 or 3."""

from generator.contractions import over, times
from generator.nests import formula, nest, read
from generator.productions import only
from generator.terms import FLOAT, Below, form, vec


@nest(4, only(FLOAT, vec("n")))
def points(a, t, s, room):
    """Each point has a length, or a matrix of its own; and then anything at all."""
    i, j, k, name = *(a.fresh("i") for _ in range(3)), a.fresh("t")
    point = s.bind(**{i: Below("n")})
    along, across = point.bind(**{j: Below("m")}), point.bind(**{j: Below("m"), k: Below("m")})

    def length():
        gap = form("sin", form("add", f"(to_float {j})", formula(a, along, room - 1)))
        return form("sqrt", form("add", "0.5", over("sumbuild", "m", j, form("abs", gap))))

    def strain():
        entry = form("sin", form("add", f"(to_float (add {i} (mul {j} {k})))", read(a, across)))
        matrix = over("build", "m", j, over("build", "m", k, entry))
        term = times(a, f"(index {k} (index {j} {name}))", f"(index {j} (index {k} {name}))")
        return form(
            "let", form(name, matrix), over("sumbuild", "m", j, over("sumbuild", "m", k, term))
        )

    found = a.typed(FLOAT, point, a.one_of(length, strain))
    body = form("mul", found, formula(a, point, room - 1))
    return over("sumbuild" if t == FLOAT else "build", "n", i, body)
