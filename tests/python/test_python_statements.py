"""Statements, functions and containers act as in CPython. Each function here is one case."""

import copy
import functools
import itertools
import math
import operator
import sys
from collections import OrderedDict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pytest
from agreeing import agrees, jit, refusal, slope_agrees

from ksc import ExecutionError

CASES = []
INPUTS = [
    np.array([0.7, -1.3, 2.1, 0.4, -0.2]),
    np.array([-0.6, 1.9]),
    np.array([1.1]),
    np.empty(0),
]


def case(function):
    CASES.append(function)
    return function


# Jumps


@case
def breaks_and_continues(x):
    total, i = 0.0, -1
    for i, value in enumerate(x):
        if value < -1:
            continue
        for j in range(i):
            if x[j] > value:
                break
            total += x[j] * value
        else:
            total *= 0.5
            if total > 0.5:
                break
    else:
        total -= 1
    return total, i


@case
def returns_from_a_nest(x):
    for i in range(len(x)):
        j = 0
        while True:
            if j == i:
                break
            if x[i] + x[j] > 2:
                return x[i] * x[j], (i, j)
            j += 1
    return 0.0, (-1, -1)


@case
def endless_loop(x):
    t = abs(x.sum()) + 2
    while True:
        t /= 2
        if t < 0.1:
            return t


@case
def while_else(x):
    k = 0
    while k < len(x) and (value := x[k]) < 2:
        k += 1
    else:
        k = -k
    return k * value


@case
def jumps_in_a_loop_that_is_written_out(x):
    total = 0.0
    for f, limit in (np.sin, 0), (np.cos, 1), (abs, 2):
        if f(x.sum()) > limit:
            continue
        total += f(x[0])
        if total > 0.7:
            break
    return total


@case
def may_return_none(x):
    for value in x:
        if value > 1.5:
            return value * 2


@case
def starts_as_none(x):
    best = previous = None
    for value in x:
        if previous is not None and (best is None or value * previous > best):
            best = value * previous
        previous = value
    return best or 0.0


@case
def may_be_unbound(x):
    for value in x:
        if value > 2:
            found = value
    return found


@case
def starts_as_a_number(x):
    total = 0
    for k in range(len(x) + 1):
        total += x * k
    return total


@case
def dead_variables_may_differ(x):
    for value in x:
        scratch = (value, value) if len(x) > 99 and False else value
        if value > 0:
            scratch = np.ones(3) * scratch
            x = x + scratch[0]
    return x


@case
def raises_its_own(x):
    assert len(x) != 2, f"not {len(x)} of them"
    if len(x) > 3:
        y = x[1:]
    elif len(x):
        raise ArithmeticError
    else:
        raise KeyError("empty")
    y *= 2
    return x


@case
def comparisons_and_connectives(x):
    a, n = x.sum(), len(x)
    return (
        0 < a <= 2 < n,
        n and a,
        a > 0 or n > 1,
        not n,
        n in (1, 2),
        0.4 not in x,
        (n, 1) < (2, 2),
    )


# Assignment


@case
def unpacking(x):
    (a, b), c = x[:2], x[-1]
    first, *middle, last = x
    a, b = b, a + c
    x[0], x[1] = x[1], x[0]
    p = q = x * a
    p += 1
    return a * b + first * last + sum(middle), q


@case
def annotated_and_deleted(x):
    y: np.ndarray = x * 2
    del x
    with np.errstate(divide="ignore"):
        return y / 3


# Functions


class _Shy:
    def __init__(self, k):
        self.__k = k

    @np.errstate(over="ignore")
    def __add__(self, other):
        return self.__k


class _Forward(_Shy):
    def __radd__(self, other):
        return -other._Shy__k


SHY = _Shy(2.0)


@case
def private_names_and_reflected_methods(x):
    return SHY + x, _Shy(x) + SHY, _Shy(x) + _Forward(1.0)


@case
def closures(x):
    count = 0

    def add(value, times=2, *more, scale=1.0, **named):
        nonlocal count
        count += value * times * scale + sum(more) + named.get("extra", 0)

    for value in x:
        add(value)
        add(value, 3, 1, 2, scale=value, **{"extra": 1})
    late = [lambda: k for k in range(3)]  # noqa: B023
    return 1.0 * count + late[0]()


def twice(function):
    @functools.wraps(function)
    def both(value):
        return function(function(value))

    return both


@twice
def wave(value):
    return np.sin(value) + 1


@case
def higher_order(x):
    scaled = functools.partial(operator.mul, 3.0)

    @twice
    def square(v):
        return v * v

    return (
        wave(x),
        list(map(scaled, x)),
        square(x),
        functools.reduce(lambda a, b: a * b + 1, x, 0.5),
    )


def quicksort(a, low, high):
    if high - low < 2:
        return
    pivot, k = a[high - 1], low
    for i in range(low, high):
        if a[i] <= pivot:
            a[i], a[k] = a[k], a[i]
            k += 1
    quicksort(a, low, k - 1)
    quicksort(a, k, high)


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


def halves(a):
    return (
        a.sum() if len(a) < 2 else halves(a[: len(a) // 2]) * 0.5 + np.sin(halves(a[len(a) // 2 :]))
    )


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@case
def recursion(x):
    visits = 0

    def walk(k):
        nonlocal visits
        visits += 1
        return 1.0 if k >= len(x) else x[k] * walk(k + 1) + walk(k + 2)

    value = walk(0)
    quicksort(x, 0, len(x))
    return value, visits, is_even(len(x)), halves(x), fibonacci(12)


# Containers


@case
def lists_that_grow(x):
    kept, pairs, sums = [], [(0, 1.0)], [0.5]
    for i, value in enumerate(x):
        if value > 0:
            kept.append(value)
        for j in range(i):
            pairs.append((j, value * x[j]))
        sums.append(sums[-1] * value)
    kept += [1.0, 2.0]
    return kept, pairs[::-2], sums, np.array(kept), len(pairs)


@case
def a_list_as_a_stack(x):
    stack = []
    for value in x:
        while stack and stack[-1] < value:
            value += stack.pop()
        stack.append(value)
    stack.insert(0, 9.0)
    stack.reverse()
    return stack


@case
def lists_of_arrays(x):
    rows = [x[:k] * k for k in range(len(x))]
    path = [x]
    for _ in x:
        path.append(np.sin(path[-1]))
    return [row.sum() for row in rows], rows, np.array(path)


@case
def last_items(x):
    path, sums = [x * 2], []
    sums.append(1.0)
    for value in x:
        if value > 2:
            sums[0] = 3.0
        elif value > 0:
            sums.append(sums[-1] * value)
        path.append(np.sin(path[-1]) * sums[-1])
        sums += [v for v in x if v > value]
    path[-1] = path[-1] + 1
    return np.array(path), sums, path[-1]


@case
def list_indexed_by_the_data(x):
    counts, weights = [0.0] * (len(x) + 1), (1, 2.5, 4)
    for value in x:
        counts[int(abs(value))] += value * weights[int(value)]
    return counts


@case
def comprehensions(x):
    products = [a * b for i, a in enumerate(x) if a > -1 for b in x[:i] if b]
    table = {name: f(x).sum() for name, f in zip("ab", (np.sin, np.cos), strict=True)}
    return products, table, any(v > 2 for v in x), all(x > -1), max((v * v for v in x), default=0.0)


@case
def extremes(x):
    return max(x, key=abs), min(x), max(x[0], 0.5, -x[-1]), min(len(x), 3), max(range(len(x)))


@case
def ranges(x):
    n, total = len(x), 0.0
    for i in [*range(n - 1, -1, -2), *reversed(range(1, n, 3))]:
        total = 0.5 * total + x[i]
    for a, b, c in zip(x, (1, 2, 3), range(n - 4, 99, n + 1)):  # noqa: B905
        total += a * b * c
    return total, range(2, 3 * n + 4, 3)[-1], len(range(n, 2))


@case
def dicts(x):
    state = {"sum": 0.0, "rows": []}
    for value in x:
        state["sum"] += value
        state["rows"].append(value * state["sum"])
    state.update(last=state.pop("sum"))
    state.setdefault("size", len(x))
    return {**state, "has": "last" in state}, [key for key, _ in state.items()]


class Point(NamedTuple):
    x: float
    y: float = 1.0

    def __add__(self, other):
        return Point(self.x + other.x, self.y * other.y)


@dataclass
class Body:
    place: Point
    trail: list = field(default_factory=list)

    def __post_init__(self):
        self.mass = 2 * self.place.y

    @property
    def moment(self):
        return self.mass * self.place.x

    @staticmethod
    def unit():
        return Point(1.0)

    def move(self, by):
        self.place += Point(by, 0.5)
        self.trail.append(self.moment)


class Counter:
    step = 2

    def __init__(self):
        self.total = 0.0

    def __call__(self, value):
        self.total += self.step * value
        return self.total


@case
def classes(x):
    body, count = Body(Body.unit()._replace(y=3.0)), Counter()
    for value in x:
        body.move(count(value))
    return body.place, body.trail, replace(body, trail=[]).moment, isinstance(body.place, tuple)


class Doubling(Counter):
    def __init__(self, start):
        super().__init__()
        self.total += start

    def __call__(self, value):
        return 2 * super().__call__(value)

    def __iter__(self):
        yield self.total
        yield self.step


@case
def inheritance_and_copies(x):
    first = Doubling(x.sum())
    second, rows = copy.copy(first), copy.deepcopy({"a": [x, x]})
    rows["a"][0] += 1
    return first(1.0), sum(second), rows | {"b": {0: 1.5, 1: x.sum()}[len(x) % 2]}


@case
def a_table_of_lists(x):
    n = len(x)
    table = [[0.5] * (n + 1) for _ in range(n + 1)]
    rows, bins = [x * k for k in range(n)], [[] for _ in range(2)]
    for i in range(n):
        for j in range(n):
            table[i + 1][j + 1] = max(table[i][j + 1], table[i + 1][j]) * x[i]
            table[i][j] += rows[j][i]
        rows[i][0] = table[i][i]
        rows[n - 1 - i] *= 0.5
        bins[int(x[i] > 0)].append(x[i])
    return table, rows, bins


# Values of several sorts


@case
def a_string_or_a_function_by_the_data(x):
    status, step = "empty", (lambda v: v * 2) if x.sum() > 1.2 else np.sin
    for value in x:
        status = "small"
        if value > 2:
            status = "large"
            break
    match status:
        case "empty" | "none":
            return 0.0, status
        case other if other.startswith("s"):
            return step(x[0]), other.upper()
    return step(x), None


@case
def a_number_or_an_array(x):
    weights = x * x if len(x) > 1 else 0.5
    found = x[0] if len(x) > 2 else None
    return x * weights, weights, found == None, found in (None, 1), isinstance(found, float)  # noqa: E711


# Generators


def running(values):
    total = 0.0
    for value in values:
        if value < -1:
            continue
        total += value
        yield total
    yield from (1.0, 2.0)


@case
def generators(x):
    found = []
    for k, (value, count) in enumerate(zip(running(x), itertools.count(5), strict=False), 1):
        if value > 2.5:
            break
        found.append(k * value + count)
    return (
        found,
        next(v for v in running(x) if v > 1),
        list(itertools.islice(itertools.count(), 1, 6, 2)),
    )


@case
def iteration_tools(x):
    pairs = sum(a * b for a, b in itertools.combinations(x, 2))
    grid = [x[i] - j for i, j in itertools.product(range(len(x)), (0, 1))]
    steps = [b - a for a, b in itertools.pairwise(itertools.chain(x, [1.0]))]
    return pairs + 0.0, grid, steps, list(itertools.accumulate(x)), sorted(x, key=abs, reverse=True)


# Numbers


@case
def rounds_to_decimals(x):
    return [round(float(v) * 0 + tie, 2) for v in x for tie in (2.675, 0.125, -1.005)], 1 / len(x)


@case
def powers_of_ints(x):
    n = len(x)
    return (
        sum((-1) ** (k - 1) * 2 ** (k - 2) * x[k] for k in range(n)) + 0.0,
        pow(3, n, 5),
        n.bit_length(),
    )


@case
def integer_arithmetic(x):
    found = []
    for n in range(-len(x), len(x)):
        d = 2 * n + 1
        found.append(
            (7 // d, 7 % d, n // 2, n % -3, d**3, 2 ** abs(n), n << 2, n >> 1, ~n & 5, divmod(n, d))
        )
    return found


@case
def float_arithmetic(x):
    return [
        (v // 0.37, v % -0.37, round(v * 5), int(v), math.floor(v), 2 ** -len(x), abs(v) ** 1.5)
        for v in x
    ]


@case
def outgrows_64_bits(x):
    n = 1
    for _ in range(30 * len(x)):
        n = n * 3 + 1
    return np.int64(n)


@case
def divides_by_zero(x):
    return 10 // len(x), np.int64(10) // (len(x) - 1)


# Exceptions that are settled at compile time


def _as_count(value):
    try:
        count = operator.index(value)
    except (KeyError, TypeError):
        return -1
    else:
        return count


@case
def tries_what_staging_settles(x):
    options, found = {"scale": 2.0}, [x * 1]
    try:
        found.append(x * options["scale"])
        try:
            import no_such_module  # noqa: F401
        except KeyError:
            found.append(x * 5)
    except ImportError as error:  # noqa: F841
        found.append(x * 3)
    try:
        module = sys.modules["no_such_module"]
    except KeyError:
        module = sys.modules.get("numpy")
    return found, module.exp(x), _as_count(None), _as_count(len(x)), "math" in sys.modules


@case
def keeps_what_a_handler_reads(x):
    total = 0.0
    for value in x:
        try:
            y = value
            if value > 0:
                y = value * value
            y = {}["missing"]
        except KeyError:
            if value < -1:
                continue
        total += y
    return total


@case
def raises_through_a_handler(x):
    try:
        try:
            raise KeyError("first")
        except LookupError:
            x = x * x[1]
            raise
    except KeyError:
        return x


# Numbers at their edges


@case
def compares_large_ints_exactly(x):
    n = 2**53 + len(x)
    return x.sum(), n == float(n), float(n) < n, -n >= -float(n), (n << 9) + 1 > float(n << 9)


@case
def gives_zeros_their_signs(x):
    y = 2.0 + len(x)
    return x.sum(), [math.copysign(1, zero) for zero in (-y % y, y % -y, -1.0 // -y, -0.0 // y)]


@case
def sums_exactly(x):
    return math.fsum([1e100, *x, 1e50, -1e100, -1e50]), math.dist([1e200 * len(x)], [0.0]) / 1e200


@case
def takes_a_computed_size_for_the_rest(x):
    return np.outer(x, x).reshape(len(x) - 2 if len(x) < 2 else -1, 1)


# Containers


@case
def sees_a_dict_through_its_keys(x):
    fields = OrderedDict(b=x * 2)
    keys, was_empty = fields.keys(), not {}.values()
    fields["a"] = x.sum()
    return fields.copy(), {"c": 1.0} | fields, len(keys), was_empty


@case
def adds_an_array_to_a_list(x):
    items = [1.0] * len(x)
    items += x
    return items


@case
def takes_pairs_as_they_come(x):
    total = 0.0
    for a, b in itertools.pairwise(x):
        x += 1
        total += a * b
    for a, b in zip((v * 2 for v in x), (v * v for v in x), strict=True):
        total += a * b
    return total


@case
def indexes_a_list_that_starts_empty(x):
    items = []
    for i in range(len(x)):
        total = x[i]
        for k in range(i):
            total = total + items[k]
        items.append(total)
    return items


@case
def sets_the_shape_of_a_copy(x):
    y = np.concatenate([x, x])
    y.shape = (2, len(x))
    return y


def _catches_by_the_data(x):
    try:
        if x[0] > 0:
            raise KeyError
    except KeyError:
        return 0.0


def _catches_a_fault_of_floats(x):
    y = float(x[0])
    try:
        return 1 / y
    except ZeroDivisionError:
        return 0.0


def _catches_an_index(x):
    rows = np.outer(x, x)
    try:
        return rows[7]
    except IndexError:
        return x


def _changes_what_a_generator_reads(x):
    for a, b in zip((v for v in x), (v for v in x)):  # noqa: B905
        x += a * b


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (_catches_by_the_data, "cannot catch this KeyError"),
        (_catches_a_fault_of_floats, "cannot catch this ZeroDivisionError"),
        (_catches_an_index, "cannot catch this IndexError"),
        (_changes_what_a_generator_reads, "both use `x`"),
    ],
)
def test_what_would_differ_is_refused(function, words):
    assert words in refusal(function, INPUTS[0].copy())


@pytest.mark.parametrize("backend", ["interpreter", "cpp"])
def test_round_decides_ties_as_python_does(backend):
    def rounded(values, digits):
        found = [round(x, n) for x in values for n in digits]
        return found, [round(k * 25 + 2**60, -2) for k in digits], [x % -x for x in values]

    values = [0.5, 2.675, 0.285, -1.005, 0.125, 25.0, 35.0, 25.5, -995.0, 5e-324, 1.5e300, 2.5e-30]
    args = values, [0, 1, 2, 30, 323, 400, -1, -3, -300, -400]
    assert repr(jit(rounded, backend)(*args)) == repr(rounded(*args))


def test_a_power_that_turns_out_negative_is_a_float_from_then_on():
    power = jit(lambda base, n: base**n)
    assert repr([power(2, 3), power(2, -2), power(2, 3)]) == "[8, 0.25, 8.0]"
    with pytest.raises(ExecutionError, match="so large an int"):
        power(3, 35)


def test_a_first_guess_does_not_narrow_later_rounds():
    def climbs(small):
        n, seen = 0, 0
        for k in range(len(small)):
            seen = n if k else small[k]
            n += 100
        return int(seen)

    assert agrees(climbs, np.ones(5, np.int8)) == 400


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_it_acts_as_in_python(function):
    found = [agrees(function, x, exact_types=False) for x in INPUTS]
    if not isinstance(found[0], Exception) and function not in (
        integer_arithmetic,
        divides_by_zero,
    ):
        slope_agrees(function, INPUTS[0])
