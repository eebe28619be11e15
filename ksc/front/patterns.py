"""Types with variables in them, as schemas use them.

Note [Schemas]
`(forall (n T) (edef size (Index n) (Tensor n T)))` stands for one edef at each rank and element
type. Its argument pattern is matched *one way* against the type of a call. Type functions such as
`Index` are evaluated once the variables are known, and are never inverted.

Note [Repetition]
ksc's own prelude may say more than a program or a plugin can, so that it covers every arity and
rank. `X ...` repeats X, as in Scheme's macros. A variable that is declared as `T ...` is a *pack*,
and takes its next member in each repetition.

    (Tuple (Tensor n T) ...)    a type's last argument may repeat, equally often throughout a schema
    (Tuple Integer ...n)        this one repeats n times
    (let ((x rest ...) t) e)    binds a pack of values; what is no tuple is its own only member
    (f (g rest) ...)            operands, a tuple's members and a `let`'s bindings may repeat
    ($position rest)            counts the repetitions from 0
    get$i$n                     a name may end in variables, which stand for numbers
    ($member i t)               the i-th member of a tuple, counted from 1
    (exists T)                  a guard: the type functions in T have values
    ($each (F exp log) d...)    the declarations d, once with each of these functions for F
    ($takes "TEXT")             describes the operands in messages, where a pattern reads badly

There `(Index n)` also finds n, and there are more type functions: see `BUILTIN_FUNCTIONS`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import repeat
from typing import TypeAlias

from ksc.lang import types
from ksc.lang.limits import MAX_LEAVES, MAX_RANK
from ksc.lang.types import UNIT, Lam, LinearMap, Tensor, Tuple, Type


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    is_pack: bool = False

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class Applied:
    """A type constructor or a type function, with a variable somewhere in its arguments."""

    head: str
    args: tuple[Pattern, ...]

    def __str__(self) -> str:
        words = ("Vec", self.args[1]) if self.head == "Tensor" and self.args[0] == 1 else None
        return f"({' '.join(map(str, words or (self.head, *self.args)))})"


@dataclass(frozen=True, slots=True)
class Repeated:
    """`pattern ...count`. See Note [Repetition]."""

    pattern: Pattern
    count: str

    def __str__(self) -> str:
        return f"{self.pattern} ...{self.count}"


Ground: TypeAlias = Type | int  # a type, or a rank
Pattern: TypeAlias = Ground | Variable | Applied | Repeated
_OPEN = (Variable, Applied, Repeated)
Bindings: TypeAlias = Mapping[str, Ground]  # a pack T is bound as T#0, T#1 and so on


@dataclass(frozen=True, slots=True)
class Guard:
    """`(is T A B...)`: T is one of these types. `(holds T A B...)`: each of its scalars is.

    `(exists T)` has no choices.
    """

    of_scalars: bool
    subject: Pattern
    choices: tuple[Pattern, ...] | None

    def __str__(self) -> str:
        if self.choices is None:
            return f"{self.subject} exists"
        verb = "holds only" if self.of_scalars else "is"
        return f"{self.subject} {verb} {' or '.join(map(str, self.choices))}"


@dataclass(frozen=True, slots=True)
class Schema:
    variables: frozenset[str] = frozenset()
    guards: tuple[Guard, ...] = ()
    is_builtin: bool = False  # it stands in ksc's own prelude


class Undefined(Exception):
    """A type constructor or function has no value for these arguments."""


def _scalars(t: Type) -> Type:
    """T without its tensors: one scalar for each leaf."""
    return types.packed([types.scalar_of(leaf) for leaf in types.leaves(t)])


def _with_leaves(t: Type, scalars: Iterator[Type]) -> Type:
    match t:
        case Tuple(members) if members:
            return Tuple(tuple(_with_leaves(member, scalars) for member in members))
        case Tensor(rank, element):
            return Tensor(rank, _with_leaves(element, scalars))
    return next(scalars)


def _same_layout(a: Type, b: Type) -> bool:
    return types.flattened(a) == types.flattened(b)


def spread(t: Type) -> tuple[Type, ...]:
    """A tuple's members. Any other type is its own only member."""
    return t.members if isinstance(t, Tuple) else (t,)


def _widest(t: Type) -> Type:
    """The type to which all of these operands conform, if they are leaves."""
    rows = types.leaves(t)
    if not rows or types.packed(rows) != t or not all(_same_layout(rows[0], row) for row in rows):
        raise Undefined
    return reduce(types.widest, rows)


def _apply(head: str, args: Sequence[Ground]) -> Ground:
    kinds = [arg for arg in args if not isinstance(arg, int)]
    ranks = [arg for arg in args if isinstance(arg, int) and 1 <= arg <= MAX_RANK]
    if head == "Member" and isinstance(args[0], int) and args[0] <= len(spread(kinds[0])):
        return spread(kinds[0])[args[0] - 1]
    if head == "Part" and isinstance(args[0], int):  # what so many indices lead to
        return _apply("Part", [args[0] - 1, _apply("Row", kinds)]) if args[0] else kinds[0]
    if len(kinds) + len(ranks) == len(args):
        match head, ranks, kinds:
            case "Tuple", [], _:
                return Tuple(tuple(kinds))
            case "Tensor", [rank], [element] if args[0] == rank:
                return Tensor(rank, element)
            case "Lam", [], [argument, result]:
                return Lam(argument, result)
            case "LM", [], [argument, result]:
                return LinearMap(argument, result)
            case "Index", [rank], []:
                return types.index_type(rank)
            case "Rank", [], [index] if index == types.index_type(max(1, len(types.leaves(index)))):
                return len(types.leaves(index))
            case "Row", [], [Tensor() as tensor]:
                return types.row_type(tensor)
            case "Narrowest", [], [a, b] if _same_layout(a, b):
                return types.narrowest(a, b)
            case "Refilled", [], [t, s] if len(types.leaves(t)) == len(types.leaves(s)):
                return _with_leaves(t, iter(types.leaves(s)))
            case "Packed", [], [_, *_]:
                return types.packed(kinds)
            case _, [], [t] if head in _UNARY:
                return _UNARY[head](t)
    raise Undefined


_UNARY: dict[str, Callable[[Type], Type]] = {
    "Tangent": types.tangent,
    "Shape": types.shape_type,
    "LongShape": lambda t: _with_leaves(t, iter(lambda: UNIT, None)),
    "Scalars": _scalars,
    "Widest": _widest,
    "Flat": types.flattened,
    "Stacked": lambda row: types.stacked_type(row, regular=True),
}
CONSTRUCTORS = frozenset({"Tuple", "Tensor", "Lam", "LM"})
FUNCTIONS = frozenset(
    {"Index", "Rank", "Row", "Narrowest", "Refilled", "Tangent", "Shape", "LongShape", "Scalars"}
)
BUILTIN_FUNCTIONS = frozenset({"Member", "Part", "Packed", "Widest", "Flat", "Stacked"})

_NUMBERED = re.compile(r"[^$]+(?:\$[1-9][0-9]{0,5})+")


def family(word: str) -> str:
    """What `get$i$n` and `get$1$2` have in common. No name can hold a `#`."""
    return word.partition("$")[0] + "#" * word.count("$")


@lru_cache(maxsize=4096)
def numbered(word: str) -> tuple[str, tuple[int, ...]]:
    """The family of a name such as `get$1$2`, and its numbers. Any other name has none."""
    numbers = tuple(map(int, word.split("$")[1:])) if _NUMBERED.fullmatch(word) else ()
    return (family(word), numbers) if numbers and max(numbers) <= MAX_LEAVES else (word, ())


def is_ground(pattern: Pattern) -> bool:
    return not isinstance(pattern, _OPEN)


def applied(head: str, args: Sequence[Pattern]) -> Pattern:
    """`(head args...)`, which is a plain type if it holds no variable."""
    ground = [arg for arg in args if not isinstance(arg, _OPEN)]
    return _apply(head, ground) if len(ground) == len(args) else Applied(head, tuple(args))


def packed(patterns: Sequence[Pattern]) -> Pattern:
    return patterns[0] if len(patterns) == 1 else applied("Tuple", patterns)


def members(pattern: Pattern) -> tuple[Pattern, ...] | None:
    """The members of a pattern that is visibly a tuple."""
    match pattern:
        case Tuple(parts) | Applied("Tuple", parts):
            return parts
    return None


def operands(pattern: Pattern) -> tuple[Pattern, ...]:
    """The inverse of `packed`."""
    parts = members(pattern)
    return (pattern,) if parts is None or len(parts) == 1 else parts


def unrolled(
    patterns: Sequence[Pattern], bindings: Bindings, position: int = 0
) -> list[tuple[Pattern, int]]:
    """Patterns with their repetition written out, each with its position in any packs."""
    last = patterns[-1] if patterns else None
    if not isinstance(last, Repeated):
        return [(pattern, position) for pattern in patterns]
    count = bindings.get(last.count)
    if not isinstance(count, int):
        raise Undefined
    return unrolled(patterns[:-1], bindings, position) + [(last.pattern, k) for k in range(count)]


def _evaluate(pattern: Pattern, bindings: Bindings, position: int) -> Ground:
    match pattern:
        case Variable(name, is_pack):
            if (value := bindings.get(f"{name}#{position}" if is_pack else name)) is None:
                raise Undefined
            return value
        case Applied(head, (*_, Repeated()) as args):
            parts = unrolled(args, bindings, position)
            return _apply(head, [_evaluate(arg, bindings, k) for arg, k in parts])
        case Applied(head, args):
            return _apply(head, [_evaluate(arg, bindings, position) for arg in args])
        case Repeated():
            raise Undefined
    return pattern


def evaluate(pattern: Pattern, bindings: Bindings, position: int = 0) -> Type:
    value = _evaluate(pattern, bindings, position)
    if isinstance(value, int):
        raise Undefined
    return value


def _taken_apart(actual: Ground) -> tuple[str, tuple[Ground, ...]]:
    match actual:
        case Tuple(parts):
            return "Tuple", parts
        case Tensor(rank, element):
            return "Tensor", (rank, element)
        case Lam(argument, result):
            return "Lam", (argument, result)
        case LinearMap(argument, result):
            return "LM", (argument, result)
    return "", ()


def match(schema: Schema, pattern: Pattern, actual: Type, given: Bindings) -> Bindings | None:
    """The values of the variables for which `pattern` is `actual`. See Note [Schemas]."""
    bindings = dict(given)
    postponed: list[tuple[Pattern, Ground, int]] = []

    def fits(part: Pattern, value: Ground, position: int) -> bool:
        match part:
            case Variable(name, is_pack):
                key = f"{name}#{position}" if is_pack else name
                return bindings.setdefault(key, value) == value and not isinstance(value, Lam)
            case Applied(head, args) if head in CONSTRUCTORS:
                constructor, values = _taken_apart(value)
                return constructor == head and all_fit(args, values, position)
            case Applied("Index", (rank,)) if schema.is_builtin:
                found = _apply("Rank", [value])
                return _apply("Index", [found]) == value and fits(rank, found, position)
            case Applied():
                postponed.append((part, value, position))
                return True
        return part == value

    def all_fit(args: Sequence[Pattern], values: Sequence[Ground], position: int) -> bool:
        if not isinstance(last := args[-1], Repeated):
            return len(values) == len(args) and all(map(fits, args, values, repeat(position)))
        count = len(values) - len(args) + 1
        if count < 0 or bindings.setdefault(last.count, count) != count:
            return False
        parts = zip(unrolled(args, bindings, position), values, strict=True)
        return all(fits(arg, value, k) for (arg, k), value in parts)

    try:
        found = (
            fits(pattern, actual, 0)
            and all(_evaluate(part, bindings, k) == value for part, value, k in postponed)
            and all(_passes(guard, bindings) for guard in schema.guards)
        )
    except Undefined:
        return None
    return bindings if found else None


def _passes(guard: Guard, bindings: Bindings) -> bool:
    subject = evaluate(guard.subject, bindings)
    if guard.choices is None:
        return True
    choices = [evaluate(choice, bindings) for choice in guard.choices]
    tested = types.leaves(_scalars(subject)) if guard.of_scalars else (subject,)
    return all(t in choices for t in tested)
