"""Matrix products in their less plain spellings: windows, triangles and substitutions."""

from functools import wraps

from generator.nests import formula, nest, read, total
from generator.productions import only
from generator.terms import FLOAT, Below, Tensor, form, vec


def with_matrices(make):
    """A helper function may lack the arrays that these read, and other variables may hide them."""

    @wraps(make)
    def guarded(a, t, s, room):
        has_vectors = (s.variables.get("u"), s.variables.get("v")) == (vec("n"), vec("m"))
        return (make if has_vectors and {"a", "g"} <= set(s.variables) else total)(a, t, s, room)

    return guarded


def over(name, count, index, body):
    return form(name, count, form("lam", f"({index} : Integer)", body))


def tensor(a, names, counts, body):
    if len(names) == 1:
        return over("build", *counts, *names, body)
    at = f"(at : (Tuple{' Integer' * len(names)}))"
    return form(
        "build",
        form("tuple", *counts),
        form("lam", at, form("let", form(form(*names), "at"), body)),
    )


def times(a, left, right):
    left = form("neg", left) if a.chance(0.1) else left
    term = form("mul", *a.random.sample([left, right], 2))
    return form("neg", term) if a.chance(0.1) else term


def part_of(a, i, size):
    """The count and the first index of the part of an axis that a row of a triangle has."""
    return a.pick(
        (i, "0"),
        (f"(add {i} 1)", "0"),
        (f"(sub {size} {i})", "0"),
        (f"(sub {size} {i})", i),
        (f"(sub (sub {size} {i}) 1)", f"(add {i} 1)"),
        (f"(min (add {i} 2) {size})", "0"),
        (f"(max 0 (sub {i} 1))", "1"),
        (f"(min {i} 4)", f"(max 0 (sub {i} 4))"),
        (f"(max 0 (sub (sub {size} 2) {i}))", i),
    )


@nest(3, only(FLOAT))
@with_matrices
def convolved(a, t, s, room):
    """Filters slide along a signal of several channels. The responses are stored, or not."""
    weights, signal, stored = (a.fresh("t") for _ in range(3))
    o, c, k, x = (a.fresh("i") for _ in range(4))
    taps, step = a.pick("2", "3", "m", "5"), a.pick(1, 1, 1, 2)
    counts = {o: a.pick("m", "n"), c: a.pick("m", "m", "n", "2"), k: taps, x: a.pick("n", "m")}

    def filled(names, counts):
        phases = (f"(mul {0.3 + 0.4 * p:.1f} (to_float {name}))" for p, name in enumerate(names))
        value = read(a, s)
        for phase in phases:
            value = form("add", value, phase)
        return tensor(a, names, counts, form("sin", value))

    axes = a.pick([o, c, k], [c, o, k], a.random.sample([o, c, k], 3))
    first, second = a.random.sample([0, 1], 2)
    place = c, f"(add (mul {step} {x}) {a.pick(k, k, f'(sub (sub {taps} 1) {k})')})"
    lengths = counts[c], f"(add (mul {step} {counts[x]}) {taps})"
    response = times(
        a,
        f"(index (tuple {' '.join(axes)}) {weights})",
        f"(index (tuple {place[first]} {place[second]}) {signal})",
    )
    for index in a.random.sample([c, k], 2):
        response = over("sumbuild", counts[index], index, response)
    outer = a.random.sample([o, x], 2)
    if a.chance(0.5):
        found = tensor(a, outer, [counts[index] for index in outer], response)
        i, j = outer
        body = f"(mul (index (tuple {i} {j}) {stored}) (index (tuple (div {i} 2) {j}) {stored}))"
    else:
        found, body = "0.0", form("sin", response)
    for index in reversed(outer):
        body = over("sumbuild", counts[index], index, body)
    body = form("let", form(stored, found), body)
    bindings = form(
        form(weights, filled(axes, [counts[index] for index in axes])),
        form(signal, filled([c, x], [lengths[first], lengths[second]])),
    )
    whole = f"(mul (sum {weights}) (sum {signal}))"  # so that neither is fused away
    return form("let", bindings, form("add", whole, body))


@nest(3, only(FLOAT))
@with_matrices
def triangular(a, t, s, room):
    """Each sample takes its own part of a matrix, or each row of the matrix its own of a sample."""
    i, j, k = (a.fresh("i") for _ in range(3))
    counts, places = {i: "m", j: "m", k: "m"}, {i: i, j: j, k: k}
    for ragged, by in a.pick([(j, i)], [(j, i)], [(k, i)], [(k, j)], [(k, j)], [(j, i), (k, i)]):
        counts[ragged], first = part_of(a, by, "m")
        places[ragged] = f"(add {first} {ragged})"
    vector = a.pick("g", "g", "a") if counts[j] == "m" and i not in counts[k] else "g"
    counts[i] = "n" if vector == "a" else "m"
    matrix = " ".join(a.random.sample([places[j], places[k]], 2))
    term = times(a, f"(index (tuple {matrix}) g)", f"(index (tuple {i} {places[k]}) {vector})")
    inner = form("sin", over("sumbuild", counts[k], k, term))
    if a.chance(0.5):
        inner = form("mul", inner, formula(a, s.bind(**{i: Below(counts[i])}), room - 1))
    row = a.pick(
        over("sumbuild", counts[j], j, inner), form("sum", over("build", counts[j], j, inner))
    )
    return over("sumbuild", counts[i], i, form("sin", row))


@nest(3, only(FLOAT))
@with_matrices
def substituted(a, t, s, room):
    """A triangular solve for each row of a matrix or for all its columns, or an elimination."""
    step, i, j, k, x = *(a.fresh("i") for _ in range(4)), a.fresh("t")
    count, first = part_of(a, i, "m")
    column = f"(add {first} {k})"

    def folded(kind, start, body):
        turned = form("let", form(i, a.pick(step, f"(sub (sub m 1) {step})")), body)
        return form("fold", form("lam", f"(({x} : {kind}) ({step} : Integer))", turned), start, "m")

    def within(index, count, body):
        return form(
            "fold", form("lam", f"(({x} : (Tensor 2 Float)) ({index} : Integer))", body), x, count
        )

    def solved(at, known):
        term = times(a, f"(index (tuple {i} {column}) g)", f"(index {known} {x})")
        rest = form("sub", f"(index {at} {x})", over("sumbuild", count, k, term))
        return form("update", at, form("sin", rest), x)

    if a.chance(0.35):
        start = over("build", "m", k, f"(index (tuple {j} {k}) a)")
        return over(
            "sumbuild", "n", j, form("sum", folded("(Vec Float)", start, solved(i, column)))
        )
    if a.chance(0.6):
        body = within(j, "m", solved(f"(tuple {i} {j})", f"(tuple {column} {j})"))
    else:
        row = f"(add {first} {j})"
        at = f"(tuple {row} {column})"
        term = times(a, f"(sin (index (tuple {row} {i}) {x}))", f"(index (tuple {i} {column}) {x})")
        body = within(
            j,
            count,
            within(k, count, form("update", at, form("sub", f"(index {at} {x})", term), x)),
        )
    return form("sum", form("sin", folded(str(Tensor(("m", "m"), FLOAT)), "(sin g)", body)))


@nest(1.5, only(FLOAT))
@with_matrices
def reused(a, t, s, room):
    """One matrix multiplies several vectors, from either side."""

    def norm():
        i, j = a.fresh("i"), a.fresh("i")
        counts = {i: "(get$1$2 (size a))", j: "(get$2$2 (size a))"}
        rows, columns = a.random.sample([i, j], 2)
        vector = f"(index {columns} {'u' if columns == i else 'v'})"
        vector = a.pick(vector, form("add", read(a, s), vector))
        term = times(a, f"(index (tuple {i} {j}) a)", vector)
        element = form(a.pick("sin", "tanh"), over("sumbuild", counts[columns], columns, term))
        return over("sumbuild", counts[rows], rows, element)

    found = norm()
    for _ in range(a.pick(1, 1, 2)):
        found = form(a.pick("add", "mul"), found, norm())
    return found


@nest(1.5, only(FLOAT))
@with_matrices
def paired(a, t, s, room):
    """Each pair of rows, of which it reads the first column and the last."""
    i, j = a.fresh("i"), a.fresh("i")
    count, first = part_of(a, i, "n")
    gaps = (
        f"(sub (index (tuple {i} {c}) a) (index (tuple (add {first} {j}) {c}) a))"
        for c in ("0", "(sub m 1)")
    )
    term = form("mul", form("sin", form("mul", *gaps)), formula(a, s.bind(**{i: Below("n")}), 1))
    return over("sumbuild", "n", i, over("sumbuild", count, j, term))


@nest(3, only(FLOAT))
@with_matrices
def spaced(a, t, s, room):
    """Inner products are written to every other row of a matrix."""
    i, j, k, x = *(a.fresh("i") for _ in range(3)), a.fresh("t")
    term = times(a, f"(index (tuple {i} {k}) a)", f"(index (tuple {j} {k}) g)")
    body = form("update", f"(tuple (mul 2 {i}) {j})", over("sumbuild", "m", k, term), x)
    for index, count, start in (j, "m", x), (i, "n", "(constVec (tuple (mul 2 n) m) 0.5)"):
        step = form("lam", f"(({x} : (Tensor 2 Float)) ({index} : Integer))", body)
        body = form("fold", step, start, count)
    return form("sum", form("sin", body))


@nest(2, only(FLOAT))
@with_matrices
def weighted(a, t, s, room):
    """Each step of an outer loop works out the same costly weights."""
    i, j, k, weight = *(a.fresh("i") for _ in range(3)), a.fresh("t")
    element = a.pick(
        f"(index {k} v)",
        f"(index (tuple {j} {k}) a)",
        f"(mul (index {j} u) (index (tuple {j} {k}) a))",
        f"(index (tuple 0 {k}) a)",
    )
    inside = s.bind(**{j: Below("n"), k: Below("m")})
    element = a.pick(element, form("add", element, read(a, inside)))
    costly = a.pick(form("sin", element), form("div", element, "(add 1.5 (abs (index 0 v)))"))
    inside = inside.bind(**{i: Below("n"), weight: FLOAT})
    term = times(a, weight, form("add", f"(index (tuple {i} {k}) a)", formula(a, inside, 1)))
    body = form("let", form(form(weight, costly)), term)
    for index, size in a.random.sample([(j, "n"), (k, "m")], 2):
        skipped, step = a.pick(0, 0, 1), a.fresh("i")
        body = form("let", f"(({index} (add {step} {skipped})))", body)
        body = form("tanh", over("sumbuild", f"(max 0 (sub {size} {skipped}))", step, body))
    return over("sumbuild", a.pick("n", "n", "(max 0 (sub n 2))"), i, body)
