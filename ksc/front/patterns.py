"""Types with variables in them, as schemas use them.

Note [Schemas]
`(forall (n T) (edef size (Index n) (Tensor n T)))` stands for one edef at each rank and element
type. Its argument pattern is matched *one way* against the type of a call. Type functions such as
`Index` are evaluated once the variables are known, and are never inverted.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ksc.lang import types
from ksc.lang.limits import MAX_RANK
from ksc.lang.types import UNIT, Lam, LinearMap, Tensor, Tuple, Type


@dataclass(frozen=True, slots=True)
class Variable:
    name: str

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


Ground: TypeAlias = Type | int  # a type, or a rank
Pattern: TypeAlias = Ground | Variable | Applied
Bindings: TypeAlias = Mapping[str, Ground]


@dataclass(frozen=True, slots=True)
class Guard:
    """`(is T A B...)`: T is one of these types. `(holds T A B...)`: each of its scalars is."""

    of_scalars: bool
    subject: Pattern
    choices: tuple[Pattern, ...]

    def __str__(self) -> str:
        verb = "holds only" if self.of_scalars else "is"
        return f"{self.subject} {verb} {' or '.join(map(str, self.choices))}"


@dataclass(frozen=True, slots=True)
class Schema:
    variables: frozenset[str] = frozenset()
    guards: tuple[Guard, ...] = ()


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


def _apply(head: str, args: Sequence[Ground]) -> Ground:
    kinds = [arg for arg in args if not isinstance(arg, int)]
    ranks = [arg for arg in args if isinstance(arg, int) and 1 <= arg <= MAX_RANK]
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
            case _, [], [t] if head in _UNARY:
                return _UNARY[head](t)
    raise Undefined


_UNARY: dict[str, Callable[[Type], Type]] = {
    "Tangent": types.tangent,
    "Shape": types.shape_type,
    "LongShape": lambda t: _with_leaves(t, iter(lambda: UNIT, None)),
    "Scalars": _scalars,
}
CONSTRUCTORS = frozenset({"Tuple", "Tensor", "Lam", "LM"})
FUNCTIONS = frozenset({"Index", "Rank", "Row", "Narrowest", "Refilled", *_UNARY})


def is_ground(pattern: Pattern) -> bool:
    return not isinstance(pattern, Variable | Applied)


def applied(head: str, args: Sequence[Pattern]) -> Pattern:
    """`(head args...)`, which is a plain type if it holds no variable."""
    ground = [arg for arg in args if not isinstance(arg, Variable | Applied)]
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


def _evaluate(pattern: Pattern, bindings: Bindings) -> Ground:
    match pattern:
        case Variable(name):
            if name not in bindings:
                raise Undefined
            return bindings[name]
        case Applied(head, args):
            return _apply(head, [_evaluate(arg, bindings) for arg in args])
    return pattern


def evaluate(pattern: Pattern, bindings: Bindings) -> Type:
    value = _evaluate(pattern, bindings)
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


def match(schema: Schema, pattern: Pattern, actual: Type) -> Bindings | None:
    """The values of the variables for which `pattern` is `actual`. See Note [Schemas]."""
    bindings: dict[str, Ground] = {}
    postponed: list[tuple[Pattern, Ground]] = []

    def fits(part: Pattern, value: Ground) -> bool:
        match part:
            case Variable(name):
                return bindings.setdefault(name, value) == value and not isinstance(value, Lam)
            case Applied(head, args) if head in CONSTRUCTORS:
                constructor, values = _taken_apart(value)
                same = constructor == head and len(values) == len(args)
                return same and all(map(fits, args, values))
            case Applied():
                postponed.append((part, value))
                return True
        return part == value

    def passes(guard: Guard) -> bool:
        subject = evaluate(guard.subject, bindings)
        choices = [evaluate(choice, bindings) for choice in guard.choices]
        tested = types.leaves(_scalars(subject)) if guard.of_scalars else (subject,)
        return all(t in choices for t in tested)

    try:
        found = (
            fits(pattern, actual)
            and all(_evaluate(part, bindings) == value for part, value in postponed)
            and all(map(passes, schema.guards))
        )
    except Undefined:
        return None
    return bindings if found else None
