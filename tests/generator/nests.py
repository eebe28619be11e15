"""The nests of loops that numerical code is made of, and that the loop passes look for.

A free choice among `productions` seldom gives a loop whose body reads arrays at the loop's index.
These always do. They are productions too, so they also turn up inside any other term.
"""

from dataclasses import replace

from generator.author import PADDED, definition
from generator.productions import is_vector, only, production
from generator.terms import BOOL, FLOAT, INTEGER, Below, Tensor, form, index_type, pair, vec, words

NESTS = []
DIRECTIVES = "vectorize", "parallel", "sequential", "unroll:2", "unroll:3", "tile:2", "tile:3"
FAILS_IF = " ; fails if "  # follows a deliberate mistake, which has a line to itself


def nest(weight, applies):
    def register(make):
        NESTS.append((weight, applies, make))
        return production(weight / 4, applies)(make)

    return register


def is_floats(t):
    return isinstance(t, Tensor) and t.element == FLOAT and None not in t.sizes


def is_row(t):
    return is_floats(t) and is_vector(t)


def is_matrix(t):
    """Of rank 2, or a vector of rows."""
    return (is_floats(t) and len(t.sizes) == 2) or (
        is_vector(t) and t.sizes[0] is not None and is_row(t.element)
    )


# Bodies


def read(a, s):
    """An element of an array, most likely one that moves with the innermost loops."""
    if a.mistakes and a.chance(0.6) and (wrong := mistake(a, s)):
        a.mistakes -= 1
        return a.typed(FLOAT, s, wrong)
    indices, paths, weights = s.indices()[::-1], [], []
    for name, t in s.variables.items():
        for path in a.paths((name,), t, FLOAT, s):
            text = "".join(path)
            moves = sum(8 / (1 + k) for k, i in enumerate(indices) if i in text)
            is_local = name[-1].isdigit()
            paths.append(path)
            weights.append((1 + moves) * (6 if is_local else 1))
    return a.typed(FLOAT, s, a.random.choices(paths, weights)[0] if paths else ("0.3",))


def mistake(a, s):
    """A Float that may fail, and when it does."""
    rows = {name: t.sizes[0] for name, t in s.variables.items() if is_row(t)}
    if not rows:
        return None
    i = a.pick(*s.indices() or ["n"])
    walked = [name for name, size in rows.items() if s.variables.get(i) == Below(size)]
    u, v = a.pick(*walked if walked and a.chance(0.7) else rows), a.pick(*rows)
    at = a.pick(i, *[f"(add {i} 1)"] * 2, f"(sub {i} 1)", f"(mul 2 {i})", f"(sub n {i})")
    outside = f"(or (lt {at} 0) (gte {at} (size {u})))"
    count, differ = f"(sub {a.pick(1, 2, 'n')} (add {i} 1))", f"(ne (size {u}) (size {v}))"
    wrong, condition = a.pick(
        *[(f"(index {at} {u})", outside)] * 4,
        (f"(dot {u} {v})", differ),
        (f"(sum (ts_add {u} {v}))", differ),
        (f"(sumbuild {count} (lam (z : Integer) (to_float z)))", f"(lt {count} 0)"),
        (f"(sum (constVec {count} 0.5))", f"(lt {count} 0)"),
    )
    return (f"\n{wrong}{FAILS_IF}{condition}\n",)


def formula(a, s, room):
    """A Float that is made of about `room` operations on elements of arrays."""
    if room < 1:
        return read(a, s)
    room -= 1

    def operands():
        share = a.pick(0, 0.5, 1)
        return formula(a, s, room * share), formula(a, s, room * (1 - share))

    def quotient():
        left, right = operands()
        return form("div", left, form("add", "1.5", form("abs", right)))

    def inverse_distance():
        """Several derivatives are divided by one number."""
        name, distance = a.fresh("t"), form("sqrt", form("add", "0.5", form("abs", read(a, s))))
        parts = [form("div", top, name) for top in (a.pick("1.0", read(a, s)), read(a, s))]
        return form("let", form(form(name, distance)), form("add", *parts))

    def masked():
        name, value = a.pick("log", "sqrt"), form(form("z", formula(a, s, room)))
        return form("let", value, f"(if (gt z 0.3) ({name} z) z)")

    def function():
        return form(a.pick("sin", "tanh", "abs", "neg", "sigmoid"), formula(a, s, room))

    def shared():
        name = a.fresh("t")
        value, body = formula(a, s, room / 2), formula(a, s.bind(**{name: FLOAT}), room / 2)
        return form("let", form(form(name, value)), form("mul", name, body))

    parts = a.one_of(
        *[lambda: form("mul", *operands())] * 7,
        *[lambda: form(a.pick("add", "add", "sub", "max"), *operands())] * 5,
        *[lambda: form("if", condition(a, s), *operands())] * 2,
        *[lambda: tested_edge(a, s, room) or function()] * (1 + int(8 * a.edges)),
        function,
        lambda: a.one_of(quotient, inverse_distance),
        masked,
        shared,
        lambda: (a.term(FLOAT, s, room + 1),),
    )
    return a.typed(FLOAT, s, parts)


def condition(a, s):
    i, j = (a.pick(*s.indices() or ["n"]) for _ in range(2))
    parts = a.one_of(
        *[lambda: form(a.pick("gt", "lt"), read(a, s), "0.0137")] * 3,
        lambda: form(a.pick("lt", "gte", "eq", "ne"), i, a.pick(j, j, "1", "2", "(sub n 2)")),
        lambda: (f"(eq (mod {i} 2) 0)",),
        lambda: form(
            a.pick("lt", "lte", "gt", "gte"), form("sqrt", form("abs", read(a, s))), "0.61"
        ),
    )
    return a.typed(BOOL, s, parts)


def tested_edge(a, s, room):
    """Neighbours are read only where a test has shown them to exist."""
    if not s.indices():
        return None
    i = a.pick(*s.indices()[-2:])
    below, by = s.variables[i], a.pick(1, 1, 2)
    last = f"(sub {below.size} 1)"
    test, offsets = a.pick(
        (f"(gte {i} {by})", [-by]),
        (f"(gt {i} 0)", [-1]),
        (f"(lt (add {i} {by}) {below.size})", [by]),
        (f"(ne {i} {last})", [1]),
        (f"(and (gt {i} 0) (lt {i} {last}))", [-1, 1]),
        (f"(not (or (eq {i} 0) (eq {i} {last})))", [-1, 1]),
    )
    near = {a.fresh("i"): f"(add {i} {offset})" for offset in offsets}
    body = formula(a, s.bind(**dict.fromkeys(near, below)), max(room, len(offsets) - 1))
    inside = form("let", form(*(form(*binding) for binding in near.items())), body)
    return form("if", test, inside, a.pick("0.0", read(a, s)))


def element(a, s, room):
    """What a loop computes in each iteration: a formula, or one around an inner loop."""
    if room < 2 or len(s.indices()) > 2 or a.chance(0.25):
        return formula(a, s, room)
    inner = a.typed(
        FLOAT, s, a.pick(total, total, total, ragged, recurrence)(a, FLOAT, s, room - 1)
    )
    return a.one_of(
        lambda: inner,
        lambda: inner,
        lambda: a.typed(FLOAT, s, form("sin", inner)),
        lambda: a.typed(FLOAT, s, form("mul", read(a, s), inner)),
        lambda: a.typed(FLOAT, s, form("if", condition(a, s), inner, read(a, s))),
    )


# Loops


def axis(a, s):
    """A size to loop over, most likely one that no loop around has."""
    taken = [s.variables[i].size for i in s.indices()]
    free = [size for size in s.sizes if size not in taken and s.is_positive(size)]
    return a.pick(*s.sizes, *free * 3, a.pick("n", "3"), *s.sizes)


def loop(a, name, size, s, body, count=None):
    """`body` is given the scope inside. `count` is no more than `size`."""
    i, a.outermost = a.fresh("i"), a.outermost or size
    step = form("lam", f"({i} : Integer)", body(s.bind(**{i: Below(size)})))
    return directed(a, form(name, count or a.extent(size, s), step))


def directed(a, parts, choices=DIRECTIVES):
    return form("$with", f'"{a.pick(*choices)}"', parts) if a.chance(a.directives) else parts


def row(a, t, s, room):
    return a.typed(t, s, tabulated(a, t, s, room))


def known_row(a, t, s):
    names = [name for name, actual in s.variables.items() if actual == t]
    return a.typed(t, s, (a.pick(*names),)) if names else row(a, t, s, 0)


@nest(10, only(FLOAT))
def total(a, t, s, room):
    """A sum or an extreme, over an axis or over a triangle."""
    size, count = axis(a, s), None
    if s.indices() and a.chance(0.25):
        i = a.pick(*s.indices())
        size = s.variables[i].size
        count = a.pick(i, f"(add {i} 1)", f"(add {i} 1)", f"(sub {size} {i})")
    elif s.is_positive(size) and a.chance(0.12):
        return form(a.pick("max", "min", "logsumexp"), row(a, vec(size), s, room))
    return loop(a, "sumbuild", size, s, lambda inside: element(a, inside, room), count)


@nest(10, is_row)
def tabulated(a, t, s, room):
    return loop(a, "build", t.sizes[0], s, lambda inside: element(a, inside, room))


@nest(2.5, lambda t: t == FLOAT or is_row(t))
def stencil(a, t, s, room):
    """Each iteration reads one array at several places close to its index."""
    size, name = axis(a, s) if t == FLOAT else t.sizes[0], a.fresh("t")
    padded = [v for v, of in s.variables.items() if of == vec(PADDED) and size == "n"]

    def body(inside):
        i = inside.indices()[-1]
        places = [f"(add {i} 1)"] if padded else [a.neighbour(i, size) for _ in range(a.pick(1, 2))]
        first, *others = (a.typed(FLOAT, inside, (f"(index {at} {name})",)) for at in (*places, i))
        for other in others:
            first = form(a.pick("add", "sub", "mul"), first, other)
        return form("mul", first, formula(a, inside, room - 3))

    value = a.pick(*padded) if padded else known_row(a, vec(size), s)
    whole = loop(a, "sumbuild" if t == FLOAT else "build", size, s, body)
    return form("let", form(form(name, value)), whole)


@nest(10, is_matrix)
def grid(a, t, s, room):
    if is_vector(t):
        return loop(a, "build", t.sizes[0], s, lambda inside: row(a, t.element, inside, room))
    names = {a.fresh("i"): Below(size) for size in t.sizes}
    body = form("let", form(form(*names), "at"), element(a, s.bind(**names), room))
    step = form("lam", f"(at : {index_type(t.sizes)})", body)
    return directed(a, form("build", a.extents(t.sizes, s), step))


@nest(4, lambda t: is_floats(t) and len(t.sizes) == 2)
def product(a, t, s, room):
    """Each element is a sum of products, in whichever order the operands are laid out."""
    i, j = a.fresh("i"), a.fresh("i")
    outer = s.bind(**{i: Below(t.sizes[0]), j: Below(t.sizes[1])})

    body = form("let", f"(({i} {j}) at)", inner_product(a, outer, axis(a, s)))
    step = form("lam", f"(at : {index_type(t.sizes)})", body)
    return form("build", a.extents(t.sizes, s), step)


@nest(1.5, only(FLOAT, vec("n")))
def layer(a, t, s, room):
    """For each sample, a matrix or a triangle times the sample's row; and a sum over that."""
    if not {"a", "g"} <= set(s.variables):
        return total(a, t, s, room) if t == FLOAT else tabulated(a, t, s, room)

    def output(inside):
        i, j = inside.indices()[-2:]
        count = a.pick(None, None, j, f"(add {j} 1)", f"(add {j} 1)")

        def plain(innermost):
            k = innermost.indices()[-1]
            return f"(mul (index (tuple {j} {k}) g) (index (tuple {i} {k}) a))"

        inner = a.one_of(
            lambda: inner_product(a, inside, "m", count),
            lambda: loop(a, "sumbuild", "m", inside, plain, count),
        )
        return form(a.pick("sin", "abs"), a.typed(FLOAT, inside, inner))

    def sample(inside):
        return loop(a, "sumbuild", "m", inside, output)

    return loop(a, "sumbuild" if t == FLOAT else "build", "n", s, sample)


@nest(1, only(FLOAT))
def flattened(a, t, s, room):
    """One loop over a matrix, whose subscripts are a quotient and a remainder."""
    if "a" not in s.variables:
        return total(a, t, s, room)
    k, i, j, width = a.fresh("k"), a.fresh("i"), a.fresh("i"), "(get$2$2 (size a))"
    subscripts = a.pick(
        f"(({i} (div {k} {width})) ({j} (mod {k} {width})))",
        f"(({i} (mod {k} n)) ({j} (div {k} n)))",
    )
    rest = formula(a, s.bind(**{i: Below("n"), j: Below("m")}), room)
    body = form("let", subscripts, form("mul", f"(index (tuple {i} {j}) a)", rest))
    return form("sumbuild", "(mul n m)", form("lam", f"({k} : Integer)", body))


@nest(3, only(FLOAT, vec("n")))
def network(a, t, s, room):
    """Layers, each a matrix times a vector, for each sample or for each step of a recurrence."""
    if not {"a", "g"} <= set(s.variables):
        return total(a, t, s, room) if t == FLOAT else tabulated(a, t, s, room)

    def times(vector, inside):
        def output(rows):
            def term(columns):
                j, k = columns.indices()[-2:]
                at = a.pick(*[f"{j} {k}"] * 3, f"{k} {j}")
                factors = [f"(index (tuple {at}) g)", vector(k, without(columns, j))]
                product = form("mul", *a.random.sample(factors, 2))
                return form("neg", product) if a.chance(0.1) else product

            found = a.typed(FLOAT, rows, loop(a, "sumbuild", "m", rows, term))
            found = form("add", found, read(a, rows)) if a.chance(0.3) else found
            return form(a.pick("sin", "tanh", "abs"), found)

        return loop(a, "build", "m", inside, output)

    def layers(inside, i, state=None):
        def first(k, columns):
            plain = f"(index (tuple {i} {k}) a)"
            return a.pick(plain, plain, f"(index (tuple (div {i} 2) {k}) a)", read(a, columns))

        h, y = a.fresh("t"), a.fresh("t")
        later = inside.bind(**{h: vec("m")})
        second = times(lambda k, _: f"(index {k} {state or h})", later)
        result = a.pick(f"(add {h} {y})", y) if state or a.chance(0.6) else h
        return form("let", form(form(h, times(first, inside)), form(y, second)), result)

    def sample(inside):
        value = form("sum", layers(inside, inside.indices()[-1]))
        return form("if", condition(a, inside), value, "0.5") if a.chance(0.15) else value

    if t != FLOAT or a.chance(0.6):
        return loop(a, "sumbuild" if t == FLOAT else "build", "n", s, sample)
    i, state = a.fresh("i"), a.fresh("t")
    body = layers(s.bind(**{i: Below("n"), state: vec("m")}), i, state)
    step = form("lam", f"(({state} : (Vec Float)) ({i} : Integer))", body)
    return form("sum", form("fold", step, "(constVec m 0.25)", "n"))


def inner_product(a, s, size, count=None):
    """Of two factors. Each moves with the sum's index, and with one of the two loops around."""
    i, j = s.indices()[-2:]

    def factor(inside, own, other):
        k, inside = inside.indices()[-1], without(inside, other)
        tries = (read(a, inside) for _ in range(6))
        found = next((each for each in tries if {own, k} <= set(words(each))), None)
        return found or form("add", read(a, without(inside, k)), read(a, without(inside, own)))

    def term(inside):
        return form("mul", factor(inside, i, j), factor(inside, j, i))

    return loop(a, "sumbuild", size, s, term, count)


def without(s, name):
    return replace(s, variables={k: t for k, t in s.variables.items() if k != name})


@nest(3, is_row)
def scatter(a, t, s, room):
    """Many iterations add to one array: an element each, or a whole row."""
    [size] = t.sizes

    def place(inside):
        return a.gathered(size, inside) or a.index(size, inside) or "0"

    def one_hot(inside):
        at = a.pick(place(inside), f"(add {inside.indices()[-1]} {a.pick(-1, 0, 1)})")
        return form("deltaVec", size, at, formula(a, inside, room))

    def entry(inside):
        return form("tuple", place(inside), formula(a, inside, room))

    over = a.pick("n", *(each for each in s.sizes if s.is_positive(each)))
    if s.is_positive(size) and a.chance(0.3):
        return loop(a, f"buildFromSparse (constVec {size} (tuple))", over, s, entry)
    term = a.pick(one_hot, lambda inside: row(a, t, inside, room))
    return loop(a, "sumbuild", over, s, term)


@nest(4, lambda t: t == FLOAT or is_row(t))
def staged(a, t, s, room):
    """One loop makes an array, and others read it."""
    name, made = a.fresh("t"), t if is_row(t) and a.chance(0.7) else vec(axis(a, s))
    value = a.pick(tabulated, tabulated, tabulated, scatter, picked)(a, made, s, room / 2)
    bindings, s = [form(name, a.typed(made, s, value))], s.bind(**{name: made})
    if a.chance(0.6):  # a use of the whole array, so that it cannot be fused away
        whole = a.fresh("t")
        bindings.append(form(whole, f"(sum {name})"))
        s = s.bind(**{whole: FLOAT})

    def body(inside):
        at = a.index(made.sizes[0], inside)
        if t == made and a.chance(0.4):
            i, size = inside.indices()[-1], t.sizes[0]
            at = a.pick(a.neighbour(i, size), f"(sub (sub {size} 1) {i})")
        rest = formula(
            a, a.pick(inside, without(inside, name), without(inside, name)), room / 2 - 1
        )
        rest = form("add", whole, rest) if len(bindings) > 1 else rest
        return form("mul", f"(index {at} {name})", rest) if at else rest

    kind, size = ("sumbuild", made.sizes[0]) if t == FLOAT else ("build", t.sizes[0])
    return form("let", form(*bindings), loop(a, kind, size, s, body))


@nest(1, is_row)
def picked(a, t, s, room):
    """A branch gives one array or another."""
    other = a.one_of(lambda: known_row(a, t, s), lambda: row(a, t, s, room))
    return form("if", condition(a, s), *a.random.sample([known_row(a, t, s), other], 2))


@nest(1.5, only(FLOAT))
def aliased(a, t, s, room):
    """Each iteration picks an array, and reads it."""
    name, made = a.fresh("t"), vec(axis(a, s))

    def body(inside):
        value = a.typed(made, inside, picked(a, made, inside, 0))
        at = a.index(made.sizes[0], inside)
        use = f"(index {at} {name})" if at else f"(dot {name} {name})"
        return form("let", form(form(name, value)), form("mul", use, formula(a, inside, room - 2)))

    return loop(a, "sumbuild", axis(a, s), s, body)


@nest(2.5, lambda t: t == FLOAT or is_row(t))
def recurrence(a, t, s, room):
    """A fold, whose state is a number, an array, or two that change places."""
    step = formula if t == FLOAT else lambda a, s, room: row(a, t, s, room)
    start = read(a, s) if t == FLOAT else known_row(a, t, s)
    old, older, x = a.fresh("t"), a.fresh("t"), a.fresh("t")
    over, inside = known_row(a, vec(axis(a, s)), s), s.bind(**{x: FLOAT, old: t})
    if a.chance(0.75):
        body = form("let", f"(({old} {x}) both)", step(a, inside, max(room - 1, 1)))
        parts = form("fold", form("lam", f"(both : {pair(t, FLOAT)})", body), start, over)
        return directed(a, parts, ("checkpoint", "checkpoint", "unroll:2", "tile:2"))
    new = form("tuple", step(a, inside.bind(**{older: t}), max(room - 1, 1)), old)
    body = form("let", f"(((state {x}) both) (({old} {older}) state))", new)
    lam = form("lam", f"(both : {pair(pair(t, t), FLOAT)})", body)
    return form(a.pick("get$1$2", "get$2$2"), form("fold", lam, form("tuple", start, start), over))


@nest(1, only(FLOAT))
def ragged(a, t, s, room):
    """A sum over a row whose length depends on an outer index."""
    if not s.indices():
        return loop(a, "sumbuild", "n", s, lambda inside: ragged(a, t, inside, room))
    name, size, i = a.fresh("t"), a.fresh("s"), a.pick(*s.indices())
    given = [path for v, of in s.variables.items() for path in a.paths((v,), of, vec(None), s)]
    rows = [path for path in given if i in words("".join(path))]
    value = (
        a.pick(*rows) if rows else loop(a, "build", s.variables[i].size, s, lambda z: read(a, z), i)
    )
    inner = replace(s.bind(**{name: vec(size)}), sizes=s.sizes | {size: False})

    def body(inside):
        return form("mul", f"(index {inside.indices()[-1]} {name})", formula(a, inside, room - 1))

    bindings = form(form(name, value), form(size, f"(size {name})"))
    return form("let", bindings, loop(a, "sumbuild", size, inner, body))


@nest(1, lambda t: t == FLOAT or is_row(t))
def recursive(a, t, s, room):
    """A function that steps a state, before or after it calls itself."""
    name, state, data = a.fresh(f"{a.name}_"), a.fresh("t"), vec(axis(a, s))
    sizes = dict.fromkeys(s.sizes, INTEGER)
    inside = replace(s, variables={"u": data, state: t}, recursive=())
    step = formula(a, inside, max(room, 1)) if t == FLOAT else row(a, t, inside, max(room, 1))
    again = f"{name} {' '.join(sizes)} {a.pick('(sub fuel 1)', '(div fuel 2)')} u"
    deeper = a.pick(form(again, step), form("let", f"({state} ({again} {state}))", step))
    params = sizes | {"fuel": INTEGER, "u": data, state: t}
    a.definitions.append(definition(name, t, params, form("if", "(lte fuel 0)", state, deeper)))
    start = read(a, s) if t == FLOAT else known_row(a, t, s)
    return form(name, *sizes, a.pick("2", "3"), known_row(a, data, s), start)
