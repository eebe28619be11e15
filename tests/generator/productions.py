"""The ways to make a term. Each is given the author, a type, a scope and the room that is left."""

from dataclasses import replace

from generator.terms import (
    BOOL,
    FLOAT,
    INTEGER,
    UNIT,
    Below,
    Tensor,
    Tuple,
    constant,
    fits,
    form,
    index_type,
    is_exact,
    is_summable,
    packed,
    pair,
    sizes_in,
    tangent,
    vec,
)

MAX_ORDER = 2
PRODUCTIONS = []


def production(weight, applies=lambda t: True):
    """Registers a way to make a term. It gives the term's parts, or None if it cannot."""

    def register(make):
        PRODUCTIONS.append((weight, applies, make))
        return make

    return register


def only(*types):
    return lambda t: t in types


def is_tensor(t):
    return isinstance(t, Tensor)


def is_vector(t):
    return is_tensor(t) and len(t.sizes) == 1


# Any type


@production(6)
def let(a, t, s, room):
    bound = a.type(s)
    value = a.term(bound, s, room / 2)
    if isinstance(bound, Tuple) and a.chance(0.6):
        return a.unpack(value, bound, t, s, room / 2)
    [name] = a.names(1)
    return form("let", form(form(name, value)), a.term(t, s.bind(**{name: bound}), room / 2))


@production(4)
def branch(a, t, s, room):
    return form("if", a.term(BOOL, s, room / 6), *a.terms(s, room, t, t))


@production(2)
def new_size(a, t, s, room):
    """Names the size of a ragged row, or one that depends on an index."""
    size, [name] = a.fresh("s"), a.names(1)
    indices = s.indices()
    if indices and a.chance(0.4):
        positive = a.chance(0.5)
        bindings = [form(size, f"(add {a.pick(*indices)} {int(positive)})")]
    else:
        positive, value = False, a.term(vec(None), s, a.pick(0, room / 3))
        bindings = [form(name, value), form(size, f"(size {name})")]
        s = s.bind(**{name: vec(size)})
    inner = replace(s, sizes=s.sizes | {size: positive})
    body = a.term(t, inner, room)
    for binding in reversed(bindings):
        body = form("let", binding, body)
    return body


@production(3)
def index(a, t, s, room):
    sizes = (a.size(s),) if a.chance(0.8) else (a.size(s), a.size(s))
    if not all(map(s.is_positive, sizes)):
        return None
    at = a.term(index_type(sizes), s, room / 4)
    return form("index", at, a.term(Tensor(sizes, t), s, a.pick(0, room)))


@production(3)
def guarded_index(a, t, s, room):
    """An index is used only where a test has shown that it is in range."""
    size, at, [name] = a.size(s), a.fresh("g"), a.names(1)
    near = form(a.pick("add", "sub"), a.term(INTEGER, s, 0), a.pick("0", "1", "1", "2"))
    inside = f"(and (gte {at} 0) (lt {at} {a.extent(size, s)}))"
    body = a.term(t, s.bind(**{name: Below(size)}), room * 0.7)
    then = form("let", f"(({name} {at}))", body)
    return form("let", form(form(at, near)), form("if", inside, then, a.term(t, s, room * 0.2)))


@production(1)
def member(a, t, s, room):
    members = a.pick((t, a.type(s, 1)), (a.type(s, 1), t))
    return form(f"get${members.index(t) + 1}$2", a.term(Tuple(members), s, room))


@production(4)
def fold(a, t, s, room):
    element = a.type(s, 1)
    step = a.lam(pair(t, element), t, s, room * 0.7)
    loop = form("fold", step, *a.terms(s, room * 0.3, t, vec(a.size(s), element)))
    return form("$with", '"checkpoint"', loop) if a.chance(0.1) else loop


@production(1.5)
def scan(a, t, s, room):
    size, state, element, output = a.size(s), a.type(s, 1), a.type(s, 1), a.type(s, 1)
    step = a.lam(pair(state, element), pair(state, output), s, room / 2)
    loop = form("scan", step, *a.terms(s, room / 6, state, vec(size, element)))
    return a.unpack(loop, pair(state, vec(size, output)), t, s, room / 3)


@production(0.5)
def transparent(a, t, s, room):
    value = a.term(t, s, room)
    return a.pick(form("assert", "(gt n 0)", value), form("$copydown", value))


@production(2)
def new_function(a, t, s, room):
    helper = a.helper(s, t, [a.type(s) for _ in range(a.pick(1, 2, 3))])
    a.define(helper, s, lambda inside: a.term(t, inside, room * 0.7))
    a.helpers.append(helper)
    return form(helper.name, *a.operands(helper, s, room * 0.3))


@production(5)
def known_function(a, t, s, room):
    known = [*s.recursive, *a.helpers]
    usable = [h for h in known if fits(h.result, t) and set(h.sizes) <= set(s.sizes)]
    if not usable:
        return None
    helper = a.pick(*usable)
    return form(helper.name, *a.operands(helper, s, room))


@production(2.5)
def recursion(a, t, s, room):
    """One function that calls itself, or two that call each other."""
    params = [t, *(a.type(s) for _ in range(a.pick(0, 1, 2)))]
    ring = [a.helper(s, t, params, recursive=True) for _ in range(a.pick(1, 1, 2))]
    linear, room = a.chance(0.7), room / len(ring)
    for helper, callee in zip(ring, reversed(ring), strict=True):

        def body(inside, callee=callee):
            last = a.term(t, replace(inside, recursive=()), room * 0.2)
            again = form(callee.name, *a.operands(callee, inside, room * 0.5))
            if a.chance(0.5):
                [name] = a.names(1)
                rest = a.term(t, inside.bind(**{name: t}), room * 0.5)
                again = form("let", form(form(name, again)), rest)
            elif a.chance(0.3):
                again = form("if", a.term(BOOL, inside, 0), again, a.term(t, inside, 1))
            return form("if", "(lte fuel 0)", last, again)

        a.define(helper, s, body, () if linear else tuple(ring))
    fuel = a.pick("n", "3", f"(mod (abs {a.term(INTEGER, s, 0)}) 4)") if linear else "2"
    return form(ring[0].name, *a.operands(replace(ring[0], fuel=fuel), s, room * 0.2))


@production(2.5, is_summable)
def derivative(a, t, s, room):
    other = a.type(s)
    if s.order >= MAX_ORDER or not is_exact(other):
        return None
    mode = a.pick("fwd", "rev", "rev", "passes")
    helper = a.helper(s, t, [other, FLOAT]) if mode == "fwd" else a.helper(s, other, [FLOAT, t])
    known, a.helpers = a.helpers, []  # theirs would add to the order
    a.define(helper, s, lambda inside: a.term(helper.result, inside, room * 0.7), order=1)
    a.helpers = known
    point = form("tuple", *a.operands(helper, s, room * 0.2))
    if mode == "fwd":
        directions = a.terms(s, room * 0.1, *map(tangent, helper.params))
        units = [constant(UNIT)] * len(helper.sizes)
        return form(f"[fwd {helper.name}]", point, form("tuple", *units, *directions))
    cotangent, count = a.term(tangent(other), s, room * 0.1), len(helper.sizes) + 2
    gradient = form(f"[rev {helper.name}]", point, cotangent)
    if mode == "passes":
        argument = pair(*[INTEGER] * len(helper.sizes), *helper.params)
        bog = form("get$2$2", form(f"[suffwdpass {helper.name}]", point))
        gradient = form(f"[sufrevpass [{helper.name} {argument}]]", cotangent, bog)
    return form(f"get${count}${count}", gradient)


# Sums


@production(7, lambda t: is_summable(t) or t == INTEGER)
def sumbuild(a, t, s, room):
    sizes = (a.size(s),) if a.chance(0.85) else (a.size(s), a.size(s))
    if sizes_in(t) and not all(map(s.is_positive, sizes)):
        return None
    if a.chance(0.2):
        return form("sum", a.term(Tensor(sizes, t), s, room))
    return form("sumbuild", a.extents(sizes, s), a.lam(index_type(sizes), t, s, room))


@production(3, lambda t: is_exact(t) and isinstance(t, Tensor | Tuple))
def ts_add(a, t, s, room):
    return form("ts_add", *a.terms(s, room, t, tangent(t)))


@production(4, lambda t: is_tensor(t) and is_summable(t))
def twins(a, t, s, room):
    """Two arrays that come from one branch, loop or call, and may end in one sum."""
    both = pair(t, t)
    made = a.pick(branch, branch, fold, sumbuild, new_function, recursion)(a, both, s, room)
    if made and a.chance(0.6):
        return form("ts_add", made)
    return made and a.unpack(made, both, t, s, room / 2)


@production(1, is_summable)
def linear(a, t, s, room):
    return a.one_of(
        lambda: form("ts_scale", *a.terms(s, room, FLOAT, t)),
        lambda: form("ts_neg", a.term(t, s, room)),
        lambda: form("delta", *a.terms(s, 0, INTEGER, INTEGER), a.term(t, s, room)),
    )


# Tensors and tuples


@production(14, is_tensor)
def build(a, t, s, room):
    return a.build(t, s, room)


@production(5, is_tensor)
def mapped(a, t, s, room):
    sizes = tuple(size or a.size(s) for size in t.sizes)
    elements = [a.type(s, 1) for _ in range(a.pick(1, 2))]
    operands = a.terms(s, room * 0.4, *(Tensor(sizes, element) for element in elements))
    name, argument = ("map", elements[0]) if len(elements) == 1 else ("map2", pair(*elements))
    return form(name, a.lam(argument, t.element, s, room * 0.6), *operands)


@production(1, is_tensor)
def const_vec(a, t, s, room):
    sizes = [size or a.size(s) for size in t.sizes]
    return form("constVec", a.extents(sizes, s), a.term(t.element, s, room))


@production(4, lambda t: is_tensor(t) and is_summable(t))
def delta_vec(a, t, s, room):
    at = packed(a.terms(s, room * 0.2, *[INTEGER] * len(t.sizes)))
    return form("deltaVec", a.extents(t.sizes, s), at, a.term(t.element, s, room * 0.8))


@production(1.5, lambda t: is_tensor(t) and is_exact(t) and t.element == FLOAT)
def sparse(a, t, s, room):
    if not all(map(s.is_positive, t.sizes)):
        return None
    count, shape = a.size(s), constant(Tensor(t.sizes, UNIT))
    entry = a.lam(Below(count), pair(index_type(t.sizes), FLOAT), s, room)
    return form("buildFromSparse", shape, a.extent(count, s), entry)


@production(4, is_vector)
def listed(a, t, s, room):
    [size] = t.sizes
    if size is None and a.chance(0.5):
        return form("concat", *a.terms(s, room, t, vec(a.size(s), t.element)))
    if isinstance(t.element, Tuple) or t.element == UNIT or not (size or "0").isdigit():
        return None
    return form("Vec_init", *a.terms(s, room, *[t.element] * int(size or a.pick(1, 2, 3))))


@production(1, is_vector)
def unzip(a, t, s, room):
    return form("get$1$2", form("unzip", a.term(Tensor(t.sizes, pair(t.element, FLOAT)), s, room)))


@production(3, lambda t: is_tensor(t) and is_exact(t) and t.element == FLOAT)
def linear_algebra(a, t, s, room):
    rows, inner = t.sizes[0], a.size(s)
    left = Tensor((rows, inner), FLOAT)
    if is_vector(t):
        return a.one_of(
            lambda: form("mul", *a.terms(s, room, left, vec(inner))),
            lambda: form(a.pick("softmax", "cumsum"), a.term(t, s, room)),
        )
    return a.one_of(
        lambda: form("matmul", *a.terms(s, room, left, Tensor((inner, t.sizes[1]), FLOAT))),
        lambda: form("transpose", a.term(Tensor(t.sizes[::-1], FLOAT), s, room)),
    )


@production(20, lambda t: isinstance(t, Tuple))
def tuple_of(a, t, s, room):
    return form("tuple", *a.terms(s, room + 1, *t.members))


# Scalars


@production(24, only(FLOAT))
def arithmetic(a, t, s, room):
    name = a.pick("add", "add", "sub", "mul", "mul", "mul", "max", "min", "div")
    left, right = a.terms(s, room, FLOAT, FLOAT)
    return form(name, left, form("add", "2.0", form("sin", right)) if name == "div" else right)


@production(10, only(FLOAT))
def elementary(a, t, s, room):
    x = a.term(FLOAT, s, room)
    plain = ("sin", "cos", "tanh", "tanh", "neg", "abs", "atan", "erf", "sigmoid", "softplus")
    masked = form("if", "(gt z 0.3)", form(a.pick("log", "sqrt"), "z"), "z")
    return a.pick(
        *(form(name, x) for name in plain),
        form("exp", form("sin", x)),
        form("pow", form("tanh", x), a.pick("0", "2", "3")),
        form("let", form(form("z", x)), masked),
    )


@production(4, only(FLOAT))
def reduction(a, t, s, room):
    size, any_type = a.size(s), a.type(s)
    if a.chance(0.3) and is_summable(any_type):
        return form("ts_dot", *a.terms(s, room, any_type, any_type))
    if a.chance(0.5) and s.is_positive(size):
        return form(a.pick("max", "min", "logsumexp"), a.term(vec(size), s, room))
    return form("dot", *a.terms(s, room, vec(size), vec(size)))


@production(1, only(FLOAT))
def converted(a, t, s, room):
    return form("sin", form("to_float", a.term(INTEGER, s, room)))


@production(25, only(INTEGER))
def integer_arithmetic(a, t, s, room):
    left, right = a.terms(s, room, INTEGER, INTEGER)
    divided = form("if", "(eq z 0)", "1", form(a.pick("div", "mod"), left, "z"))
    return a.pick(
        *(form(name, left, right) for name in ("add", "add", "sub", "mul", "max", "min")),
        form(a.pick("div", "mod"), left, a.pick("2", "3", "n")),
        form("let", form(form("z", right)), divided),
        form("size", a.term(vec(None, a.type(s, 1)), s, room)),
    )


@production(25, lambda t: isinstance(t, Below))
def index_arithmetic(a, t, s, room):
    if a.chance(0.3):
        return form("sub", f"(sub {t.size} 1)", a.term(t, s, room))
    any_integer = a.term(INTEGER, s, room)
    return a.pick(
        form("mod", form("abs", form("mod", any_integer, "1000")), a.extent(t.size, s)),
        form("max", "0", form("min", any_integer, f"(sub {t.size} 1)")),
    )


@production(30, only(BOOL))
def comparison(a, t, s, room):
    return a.comparison(s, room)


@production(8, only(BOOL))
def logic(a, t, s, room):
    left, right = a.terms(s, room, BOOL, BOOL)
    return a.pick(form("and", left, right), form("or", left, right), form("not", left))
