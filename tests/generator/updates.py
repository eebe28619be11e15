"""Code that updates arrays, written as a run of statements, each of which binds some of them again.

Old versions, rows and other aliases stay in scope, so that later statements may read them.
"""

from dataclasses import replace

from generator.author import definition
from generator.nests import (
    condition,
    directed,
    element,
    formula,
    is_floats,
    is_matrix,
    is_row,
    nest,
    row,
)
from generator.terms import FLOAT, INTEGER, Below, Tensor, Term, form, packed, pair, sizes_in, vec

_KINDS = (
    *[vec("n")] * 5,
    *[Tensor(("n", "n"), FLOAT)] * 2,
    Tensor(("n", "m"), FLOAT),
    vec("m"),
    vec("m", vec("n")),
    vec("n", vec(None)),
    vec("n", Below("n")),
    vec("n", pair(FLOAT, FLOAT)),
    FLOAT,
)
STATEMENTS = []


def statement(weight):
    """Each gives some bindings and the scope after them, or None if it cannot."""

    def register(make):
        STATEMENTS.append((weight, make))
        return make

    return register


@nest(8, lambda t: t == FLOAT or is_row(t) or is_matrix(t))
def updating(a, t, s, room):
    known = [kind for kind in _KINDS if {*s.sizes, None}.issuperset(sizes_in(kind))]
    first = (
        a.pick(*(kind for kind in known if is_row(kind) or is_matrix(kind))) if t == FLOAT else t
    )
    kinds = [first, *a.pick([], [], [first], [a.pick(*known)])]
    state = {a.fresh("t"): kind for kind in kinds}
    bindings = [form(name, start(a, kind, s)) for name, kind in state.items()]
    s = s.bind(**state)
    for make in a.pick([counted], [counted], [counted, any_statement], [any_statement] * 2):
        more, s = make(a, state, s, room + 1) or ([], s)
        bindings += more
    first, *_ = state
    whole = [f"(ts_dot {name} {name})" for name in a.random.sample([*state], a.pick(1, len(state)))]
    total = form("add", whole[0], form("mul", whole[-1], formula(a, s, 1)))
    return let(bindings, total if t == FLOAT else first)


def let(bindings, body):
    """One at a time, since `((a b) (c d))` would be read as a single binding."""
    for binding in reversed(bindings):
        body = form("let", form(binding), body)
    return body


def start(a, t, s):
    given = [name for name, actual in s.variables.items() if actual == t]
    if given and a.chance(0.6):
        return a.typed(t, s, (a.pick(*given),))
    if is_floats(t) and a.chance(0.5):
        return a.typed(t, s, form("constVec", packed(t.sizes), "0.0"))
    return a.term(t, s, 0)


def any_statement(a, state, s, room):
    while True:
        [(_, make)] = a.random.choices(STATEMENTS, [weight for weight, _ in STATEMENTS])
        if found := make(a, state, s, room):
            return found


def block(a, state, s, room):
    """An expression that gives the state after some statements."""
    bindings, count = [], a.pick(1, 1, 1, 2, 2, 3)
    for _ in range(count):
        more, s = any_statement(a, state, s, room - (count > 1))
        bindings += more
    return let(bindings, packed([*state]))


def assigned(state, parts, s):
    """Shrinking may leave the state as it was."""
    names = [*state]
    value = Term(None, parts, ("".join(packed(names)) if names[1:] else names[0],))
    return [form(form(*names) if names[1:] else names[0], value)], s


def type_of(state):
    return pair(*state.values()) if len(state) > 1 else next(iter(state.values()))


def place(a, size, s):
    """Most likely the index of a loop around."""
    found = a.index(size, s)
    return found or (a.pick("0", f"(sub {size} 1)") if s.is_positive(size) else None)


def bounded(a, s, room):
    value = element(a, s, room) if a.chance(0.3) else formula(a, s, min(room, 2))
    return form("sin", value) if a.chance(0.5) else value


def changed(a, t, old, s, room):
    """A new value for `old`, which differs from it in one place."""
    match t:
        case Tensor(sizes, inner) if None not in sizes:
            indices = [place(a, size, s) for size in sizes]
            if None in indices:
                return None
            at = "".join(packed(indices))
            if len(sizes) > 1 and a.chance(0.12):
                new = a.pick(row(a, vec(sizes[1]), s, 1), f"($at {place(a, sizes[0], s)} {old})")
                return form("update", indices[0], new, old)
            part = f"(index {at} {old})"
            is_whole = isinstance(inner, Tensor) and a.chance(0.3)
            new = None if is_whole else changed(a, inner, part, s, room)
            return form("update", at, new or a.term(inner, s, 1), old)
        case Tensor():
            return (
                form("concat", old, form("Vec_init", bounded(a, s, 0))) if a.chance(0.3) else None
            )
        case "Float":
            value = bounded(a, s, room)
            return a.pick(value, value, form(a.pick("add", "add", "sub"), old, value))
        case Below(size):
            return place(a, size, s)
    return None


@statement(12)
def write(a, state, s, room):
    name = a.pick(*state, next(iter(state)))
    new = changed(a, state[name], name, s, room)
    return new and assigned({name: state[name]}, new if isinstance(new, tuple) else (new,), s)


@statement(1)
def write_slice(a, state, s, room):
    """All but one element, from the same array or from another."""
    name, t = next(iter(state.items()))
    if not (is_row(t) and s.is_positive(t.sizes[0])):
        return None
    count, i = f"(sub {t.sizes[0]} 1)", a.fresh("i")
    inside = s.bind(**{i: Below(t.sizes[0])})
    own = f"(index (add {i} {a.pick(0, 1)}) {name})"
    body = form(a.pick("add", "mul"), own, formula(a, inside, 0))
    part = form("build", count, form("lam", f"({i} : Integer)", body))
    return assigned({name: t}, form("update_slice", a.pick("0", "1"), part, name), s)


@statement(2.5)
def alias(a, state, s, room):
    name, new = a.pick(*state), a.fresh("t")
    t = state[name]
    others = [other for other, kind in s.variables.items() if kind == t]
    if is_matrix(t) and (i := place(a, t.sizes[0], s)) and a.chance(0.7):
        t, value = t.element if len(t.sizes) == 1 else vec(t.sizes[1]), f"($at {i} {name})"
    else:
        value = a.pick(name, form("if", condition(a, s), name, a.pick(*others)))
    return [form(new, value)], s.bind(**{new: t})


@statement(3)
def swap(a, state, s, room):
    if len(state) < 2 or len(set(state.values())) > 1:
        return None
    return assigned(state, form("tuple", *reversed(state)), s)


@statement(2.5)
def branch(a, state, s, room):
    if room < 1:
        return None
    arms = [block(a, state, s, room - 1), a.pick(packed([*state]), block(a, state, s, room - 2))]
    return assigned(state, form("if", condition(a, s), *a.random.sample(arms, 2)), s)


@statement(7)
def counted(a, state, s, room):
    """Over an axis, a part of one or a triangle, in either direction; or over time."""
    if room < 1 or len(s.indices()) > 3:
        return None
    sizes = [z for t in state.values() if isinstance(t, Tensor) for z in t.sizes if z in s.sizes]
    size, k, i, j = a.pick(*sizes * 3, *s.sizes, "3"), *(a.fresh("i") for _ in range(3))
    a.outermost, outer = a.outermost or size, a.pick(*s.indices(size) or ["0"])
    shapes = [(size, {i: k})] * 4 + [(size, {i: f"(sub (sub {size} 1) {k})"})]
    if s.is_positive(size):
        shapes += [
            *[(f"(sub {size} 1)", {j: k, i: f"(add {k} 1)"})] * 3,
            (f"(sub {size} 1)", {j: f"(add {k} 1)", i: k}),
            (f"(sub (sub {size} 1) {outer})", {i: f"(add (add {outer} 1) {k})"}),
            (outer, {i: k}),
        ]
    count, indices = a.pick(*shapes)
    inside = s.bind(**dict.fromkeys(indices, Below(size)))
    return folded(a, state, s, count, k, indices, block(a, state, inside, room - 1))


def folded(a, state, s, count, k, indices, body):
    bindings = [form(*each) for each in indices.items()]
    bindings += [form(form(*state), "state")] if len(state) > 1 else []
    name = "state" if len(state) > 1 else next(iter(state))
    body = let(bindings, body)
    step = form("lam", f"(({name} : {type_of(state)}) ({k} : Integer))", body)
    loop = directed(a, form("fold", step, packed([*state]), count), ("checkpoint", "unroll:2"))
    return assigned(state, loop, s)


@statement(2)
def sweep(a, state, s, room):
    """Each element of a matrix is made from its neighbours, or is a sum of products."""
    name, t = next(iter(state.items()))
    if not (is_matrix(t) and len(t.sizes) == 2) or len(s.indices()) > 1:
        return None
    a.outermost, own = a.outermost or t.sizes[0], {name: t}
    (i, j, k), margin = (a.fresh("i") for _ in range(3)), a.pick(1, 1, 2)
    inside = s.bind(**{i: Below(t.sizes[0]), j: Below(t.sizes[1])})
    if a.chance(0.3) and t.sizes == ("n", "m") and {"a", "g"} <= set(s.variables):
        at = f"(tuple {i} {j})"
        term = f"(mul (index (tuple {i} {k}) a) (index (tuple {k} {j}) g))"
        body = f"(update {at} ({a.pick('add', 'sub')} (index {at} {name}) {term}) {name})"
        loops = a.random.sample([("n", i), ("m", j), ("m", k)], 3)
    else:

        def near():
            return f"(tuple {' '.join(f'(add {x} {a.pick(*range(margin + 1))})' for x in (i, j))})"

        value = formula(a, inside, 0)
        for _ in range(a.pick(1, 2, 3)):
            value = form(a.pick("add", "add", "min", "mul"), f"(index {near()} {name})", value)
        at = a.pick(f"(tuple (add {i} 1) (add {j} 1))", near())
        body = form("update", at, form(*a.pick(("sin",), ("mul", "0.3")), value), name)
        loops = [
            (f"(max 0 (sub {size} {margin}))", x) for size, x in zip(t.sizes, (i, j), strict=True)
        ]
    for count, index in reversed(loops):
        bindings, _ = folded(a, own, s, count, index, {}, body)
        body = let(bindings, name)
    return bindings, s


@statement(1.2)
def recursion(a, state, s, room):
    """A function that takes the state, and calls itself last, in the middle, or twice."""
    if room < 1:
        return None
    name, around = a.fresh(f"{a.name}_"), s.indices()[-1:]
    kept = {each: s.variables[each] for each in ("u", *around) if s.variables.get(each)}
    params = dict.fromkeys(s.sizes, INTEGER) | {"fuel": INTEGER} | kept | state
    inside = replace(s, variables=kept | state, recursive=())

    def call(fuel):
        return form(name, *(fuel if each == "fuel" else each for each in params))

    def then(first, rest):
        return let(assigned(state, first, s)[0], rest)

    again, step = call(a.pick("(sub fuel 1)", "(div fuel 2)")), block(a, state, inside, room - 2)
    body = a.pick(then(step, again), then(again, step), then(again, then(step, again)))
    whole = form("if", "(lte fuel 0)", packed([*state]), body)
    a.definitions.append(definition(name, type_of(state), params, whole))
    return assigned(state, call(a.pick("1", "2")), s)
