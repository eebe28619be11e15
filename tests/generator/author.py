"""Grows a term downwards from its type, keeping track of what is in scope."""

from dataclasses import dataclass, field, replace

from generator.terms import (
    BOOL,
    FLOAT,
    INTEGER,
    Below,
    Tensor,
    Term,
    Tuple,
    constant,
    fits,
    form,
    index_type,
    packed,
    pair,
    sizes_in,
    vec,
    words,
)

NAMES = "cdeijxuv"  # so few that they often hide one another
FLAT, PADDED, DOUBLED = "(mul n m)", "(add n m)", "(mul 2 n)"  # sizes that are made of others


@dataclass(frozen=True)
class Helper:
    name: str
    sizes: tuple
    params: tuple
    result: object
    fuel: str | None = None  # what a call passes to bound the recursion, if there is any


@dataclass(frozen=True)
class Scope:
    variables: dict
    sizes: dict
    recursive: tuple = ()  # the helpers that may be called from within themselves
    order: int = 0  # of the derivatives that are taken of this code

    def bind(self, **variables):
        return replace(self, variables=self.variables | variables)

    def is_positive(self, size):
        return self.sizes.get(size, True)

    def indices(self, size=None):
        """The variables that are below a size, or below any, with the innermost last."""
        below = {name: t for name, t in self.variables.items() if isinstance(t, Below)}
        return [name for name, t in below.items() if size in (None, t.size)]


@dataclass
class Author:
    """Writes one program. `room` is roughly the number of operations that a term may have."""

    random: object
    productions: list
    name: str
    definitions: list = field(default_factory=list)
    helpers: list = field(default_factory=list)
    count: int = 0
    edges: float = 0  # the chance that an index is a neighbour of a loop's
    gathers: float = 0  # the chance that it is read from an array
    measures: float = 0  # the chance that a count is the size of an array, and not a name
    directives: float = 0  # the chance that a loop has one
    outermost: str | None = None  # the size that the first nest loops over
    mistakes: int = 0  # how many are still to be made

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *makers):
        """Only the chosen one runs, since making a term may define a function."""
        return self.pick(*makers)()

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def names(self, count):
        return self.random.sample(NAMES, count)

    def size(self, s):
        return self.pick(*s.sizes, *s.sizes, "n", "n", self.pick("1", "2", "3", "5"))

    def type(self, s, depth=2):
        kind = self.pick(*"ffffvvvvssttmi") if depth else self.pick(*"fffffffib")
        if kind == "s" and s.variables:
            return self.pick(*s.variables.values())
        if kind == "v":
            return vec(None if self.chance(0.2) else self.size(s), self.type(s, depth - 1))
        if kind == "m":
            return Tensor((self.size(s), self.size(s)), self.type(s, depth - 2 if depth > 1 else 0))
        if kind == "t":
            return pair(*(self.type(s, depth - 1) for _ in range(self.pick(1, 2, 2, 2, 3))))
        return {"i": INTEGER, "b": BOOL}.get(kind, FLOAT)

    def term(self, t, s, room):
        parts = None
        options = [each for each in self.productions if each[1](t)]
        while room >= 1 and parts is None:
            [(_, _, make)] = self.random.choices(options, [each[0] for each in options])
            parts = make(self, t, s, room - 1)
        return self.typed(t, s, parts or self.leaf(t, s))

    def typed(self, t, s, parts):
        """A term that shrinking may replace."""
        variables = [name for name, actual in s.variables.items() if fits(actual, t)]
        return Term(t, parts, (constant(t), *variables[:1], *variables[-2:]))

    def terms(self, s, room, *types):
        return [self.term(t, s, room / len(types)) for t in types]

    def leaf(self, t, s):
        """Mostly a variable or a part of one, and the later it was bound the likelier."""
        paths = [
            path
            for name, actual in s.variables.items()
            for path in self.paths((name,), actual, t, s)
        ]
        if paths and self.chance(0.93):
            return self.random.choices(paths, [1.5**k for k in range(len(paths))])[0]
        match t:
            case Tuple(members):
                return form("tuple", *self.terms(s, 0, *members))
            case Tensor():
                return self.build(t, s, 0)
            case Below(size):
                return (self.pick("0", f"(sub {size} 1)", f"(div {size} 2)"),)
            case "Integer":
                return (self.pick(*s.sizes, "0", "1", "2", "-1", "7"),)
            case "Float":
                return (self.pick("0.0", "1.0", "-1.0", "2.0", "0.3", "-0.7", "1.25"),)
            case "Bool":
                return self.comparison(s, 0)
        return (constant(t),)

    def paths(self, parts, actual, t, s):
        """The ways to reach a `t` inside a value."""
        if fits(actual, t):
            yield parts
        match actual:
            case Tuple(members):
                for k, member in enumerate(members):
                    yield from self.paths(form(f"get${k + 1}${len(members)}", parts), member, t, s)
            case Tensor(sizes, element) if all(indices := [self.index(z, s) for z in sizes]):
                yield from self.paths(form("index", packed(indices), parts), element, t, s)

    def index(self, size, s):
        """The text of an index below a size, if the scope offers one."""
        if size is None:
            return None
        if size in (FLAT, PADDED, DOUBLED):
            return self.compound_index(size, s)
        if self.chance(self.gathers) and (gathered := self.gathered(size, s)):
            return gathered
        if found := s.indices(size):
            if self.chance(0.04 if s.is_positive(size) else 0.3):  # in range only if the loop runs
                return self.pick("0", f"(sub {size} 1)")
            i = self.pick(*found)
            return self.neighbour(i, size) if self.chance(self.edges) else i
        return "0" if s.is_positive(size) and self.chance(0.1) else None

    def neighbour(self, i, size):
        by, last = self.pick(1, 1, 1, 2, 3), f"(sub {size} 1)"
        clamped = self.pick(f"(max 0 (sub {i} {by}))", f"(min (add {i} {by}) {last})")
        return self.pick(
            f"(mod (mul {clamped} {self.pick(clamped, i)}) {size})",  # which is not affine
            f"(max 0 (sub {i} {by}))",
            f"(min (add {i} {by}) {last})",
            f"(min {last} (max (add {i} {self.pick(by, -by)}) 0))",
            f"(mod (add {i} {by}) {size})",
            f"(mod (add (sub {i} 1) {size}) {size})",
            f"(if (eq {i} 0) {last} (sub {i} 1))",
            f"(if (lt {i} {last}) (add {i} 1) 0)",
            self.pick(f"(sub {last} {i})", f"(div {i} 2)"),
        )

    def gathered(self, size, s):
        found = [
            f"(index {i} {name})"
            for name, t in s.variables.items()
            if isinstance(t, Tensor) and t == vec(t.sizes[0], Below(size)) and t.sizes[0]
            for i in s.indices(t.sizes[0])
        ]
        return found and self.pick(*found)

    def compound_index(self, size, s):
        """Flattened matrices, sliding windows and strides."""
        i, j = (self.pick(*s.indices(each) or ["0"]) for each in "nm")
        if i == j == "0":
            return None
        if size == FLAT:
            return self.pick(f"(add (mul {i} m) {j})", f"(add (mul {j} n) {i})")
        if size == PADDED:
            both = f"(add {i} {j})"
            return self.pick(both, both, f"(add {both} 1)", f"(add {i} (sub m {j}))")
        return self.pick(f"(mul 2 {i})", f"(add (mul 2 {i}) 1)", f"(add {i} n)", f"(add {i} 1)", i)

    def extent(self, size, s):
        """A size, by its name or as that of a vector."""
        vectors = [
            v for v, t in s.variables.items() if isinstance(t, Tensor) and t.sizes == (size,)
        ]
        return f"(size {self.pick(*vectors)})" if vectors and self.chance(self.measures) else size

    def extents(self, sizes, s):
        return packed([self.extent(size, s) for size in sizes])

    def lam(self, argument, result, s, room):
        if not isinstance(argument, Tuple) or self.chance(0.15):
            [name] = self.names(1)
            body = self.term(result, s.bind(**{name: argument}), room)
            return form("lam", f"({name} : {argument})", body)
        return form("lam", f"(t : {argument})", self.unpack("t", argument, result, s, room))

    def unpack(self, value, of, result, s, room):
        names = self.names(len(of.members))
        body = self.term(result, s.bind(**dict(zip(names, of.members, strict=True))), room)
        return form("let", form(form(form(*names), value)), body)

    def build(self, t, s, room):
        sizes = [size or self.size(s) for size in t.sizes]
        extents = self.extents(sizes, s)
        return form("build", extents, self.lam(index_type(sizes), t.element, s, room))

    def comparison(self, s, room):
        if self.chance(0.5):
            name = self.pick("lt", "lte", "gt", "gte", "eq", "ne")
            return form(name, *self.terms(s, room, INTEGER, INTEGER))
        left, right = self.terms(s, room, FLOAT, FLOAT)
        # With the offset, rounding cannot decide between two ways of computing one number.
        return form(self.pick("lt", "gt", "gte"), left, form("add", right, "0.0137"))

    def helper(self, s, result, params, *, recursive=False):
        named = [word for t in (result, *params) for size in sizes_in(t) for word in words(size)]
        needed = [word for word in named if word in s.sizes]
        sizes = tuple(dict.fromkeys(["n", *needed]))
        fuel = "(sub fuel 1)" if recursive else None
        return Helper(self.fresh(f"{self.name}_"), sizes, tuple(params), result, fuel)

    def define(self, helper, s, body, recursive=(), order=0):
        """`body` is given the scope of the helper's parameters."""
        variables = dict(zip(self.names(len(helper.params)), helper.params, strict=True))
        sizes = {size: s.sizes[size] for size in helper.sizes}
        declared = dict.fromkeys([*sizes, *["fuel"] * bool(helper.fuel)], INTEGER) | variables
        inside = Scope(variables, sizes, recursive, s.order + order)
        self.declare(helper.name, helper.result, declared, body(inside))

    def declare(self, name, result, params, body):
        self.definitions.append(definition(name, result, params, body))

    def operands(self, helper, s, room):
        fuel = [helper.fuel] if helper.fuel else []
        return [*helper.sizes, *fuel, *self.terms(s, room, *helper.params)]


def definition(name, result, params, body):
    """Its `type` is its name."""
    listed = " ".join(f"({param} : {t})" for param, t in params.items())
    return Term(name, form("def", name, str(result), f"({listed})\n ", body))
