"""Sets, context managers, globals and the ways in which libraries ask what an object is."""

import contextlib
import functools
import sys
from types import ModuleType

import numpy as np
import pytest
from agreeing import agrees, assert_same, jit, refusal, slope_agrees

import ksc
from ksc.python import dispatch

X = np.array([0.7, -1.3, 2.1])
THIS = sys.modules[__name__]
CASES = []


def case(function):
    CASES.append(function)
    return function


# Sets


@case
def collects_ranks_in_a_set(x):
    ranks = {a.ndim for a in (x, x[None], x * 2)}
    alias = ranks
    alias.add(5)
    ranks.remove(2)
    ranks.discard(9)
    (only,) = {x.dtype, (x + 1).dtype}
    return x * len(ranks), sorted(ranks), max(ranks), ranks, only, bool(set()), len(x) in ranks


@case
def combines_sets(x):
    a, b = {"p", "q"}, frozenset(["q", "r"])
    alias = a
    a |= {"s"}
    a -= {"p"}
    a.update(["t"], ("u",))
    tests = a == alias, a <= b, a.isdisjoint("z"), isinstance(a, set), isinstance(b | a, set)
    return x * len(a & b), alias, b ^ a, a.difference(b), tests


@case
def fills_a_set_in_a_loop(x):
    seen = set()
    for k in range(4):
        if k % 2 not in seen:
            x = x * x
        seen.add(k % 2)
    return x


@case
def removes_what_a_set_lacks(x):
    {1}.remove(2)


@case
def puts_a_list_in_a_set(x):
    return {[1]}


def test_a_set_of_the_caller_is_read_and_written():
    def note(x, seen):
        seen |= {"new"}
        seen.discard("old")
        return x.sum() * len(seen)

    agrees(note, X, {"old", "other"})
    assert_same(ksc.grad(jit(note), wrt=(0, 1))(X, {"old"}), (np.ones(3), None))
    smallest = jit(lambda members: min(members))
    assert repr([smallest({1}), smallest({1.0})]) == "[1, 1.0]"


# Attributes and strings


class Forwarder:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)

    @property
    def size(self):
        raise AttributeError("size")


@case
def forwards_attributes(x):
    proxy = Forwarder(x)
    return proxy.sum(), proxy.size, hasattr(proxy, "no"), getattr(proxy, "no", 2), proxy.inner


class Unfitted:
    @property
    def weights(self):
        raise AttributeError("not fitted")


@case
def lacks_a_property_that_raises(x):
    return x * 2, hasattr(Unfitted(), "weights"), getattr(Unfitted(), "weights", None)


@case
def asks_whether_an_array_has_labels(x):
    y = x * 2
    try:
        y.name = "twice"
    except AttributeError:
        y += 1
    try:
        return y.values
    except AttributeError:
        return y * x


@case
def searches_the_known_part_of_a_string(x):
    words = f"{type(x)} {x}"
    return x * ("NDARRAY" in words.upper()), "numpy" in words.lower(), "b" in "abc"


@case
def subscripts_a_numpy_number(x):
    total = x.sum()
    column = total[..., None]
    column += 1
    return column, total[()], total[...], np.float32(2)[None, None]


@case
def subscripts_a_python_number(x):
    return float(x[0])[None]


@case
def vectorizes_a_function_that_counts(x):
    calls = 0

    def counted(value):
        nonlocal calls
        calls += 1
        return value * calls

    options = {}, {"cache": True}, {"otypes": [float]}
    return [np.vectorize(counted, **each)(x) for each in options], calls


# Context managers


class Logged:
    def __init__(self, log, mark):
        self.log, self.mark = log, mark

    def __enter__(self):
        self.log.append(self.mark)
        return self.mark * 2

    def __exit__(self, kind, error, traceback):
        self.log.append(-self.mark if kind is None else 100.0)
        return False


@case
def leaves_managers_by_every_way(x):
    log = []
    for value in x:
        with Logged(log, value) as twice, Logged(log, twice):
            if value < 0:
                continue
            if value > 2:
                break
            log.append(value * twice)
    try:
        with Logged(log, 1.0):
            raise KeyError
    except KeyError:
        log.append(7.0)
    with Logged(log, 3.0):
        return log


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_it_acts_as_in_python(function):
    if not isinstance(agrees(function, X), Exception):
        slope_agrees(function, X)


# Globals

MODE, TOTAL, TABLE = "plain", 0.0, None


class Mode:
    def __init__(self, mode):
        self.mode = mode

    def __enter__(self):
        global MODE
        self.before, MODE = MODE, self.mode

    def __exit__(self, *error):
        THIS.MODE = self.before


def _scaled(x):
    return x * 2 if THIS.MODE == "double" else x


def switches_a_mode(x):
    with Mode("double"):
        inside = _scaled(x)
    return inside * _scaled(x)


def _total():
    return TOTAL


def accumulates(x):
    global TOTAL
    for value in x:
        before = _total()
        if value > 0:
            TOTAL = before * 0.5 + value
    return TOTAL


def fills_a_table_once(x):
    global TABLE
    if TABLE is None:
        TABLE = x * x
    TABLE[0] += 1
    return TABLE


@pytest.mark.parametrize("backend", ["interpreter", "cpp"])
@pytest.mark.parametrize("function", [switches_a_mode, accumulates, fills_a_table_once])
def test_globals_are_assigned(function, backend, monkeypatch):
    def history(f):
        for name, value in {"MODE": "plain", "TOTAL": 0.0, "TABLE": None}.items():
            monkeypatch.setitem(globals(), name, value)
        return [(np.copy(y := f(X * k)), y is TABLE, MODE, TOTAL) for k in (1, 2, 3)]

    assert_same(history(jit(function, backend)), history(function))


def test_a_transform_assigns_to_no_global():
    assert_same(ksc.grad(jit(accumulates))(X), np.array([0.5, 0.0, 1.0]))
    assert TOTAL == 0.0


def _counted(x):
    global TOTAL
    TOTAL += 1
    return x


def _creates_a_global(x):
    global NEW
    NEW = x


STATE = np.zeros(3)


def _may_keep_an_array(x):
    global STATE
    if x[0] < 0:
        STATE = x * 2


class Forgiving(Logged):
    def __exit__(self, kind, error, traceback):
        return kind is IndexError


def _forgives(x):
    with Forgiving([], 1.0):
        return x[7]


def _suppresses(x):
    with contextlib.suppress(IndexError):
        return x[7]


def _calls_back(x):
    with np.errstate(call=print, invalid="call"):
        return np.sqrt(x)


_cached = functools.cache(_counted)
_ruled = ksc.custom_jvp(_counted, lambda x, dx: dx)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: list({1, 2}), "the order of a set"),
        (lambda x: "2.1" in str(x).lower(), "cannot search a string"),
        (lambda x: x.values, "no attribute `values`"),
        (lambda x: ksc.vmap(_counted)(x), "mapped over an array"),
        (lambda x: _cached(1), "cached function assigns"),
        (lambda x: _ruled(x), "that has a rule"),
        (_creates_a_global, "cannot create the global `NEW`"),
        (_may_keep_an_array, "left with an old object"),
        (_forgives, "`__exit__` returns nothing"),
        (_suppresses, "`__exit__` returns nothing"),
        (_calls_back, "follows IEEE"),
    ],
)
def test_what_would_differ_is_refused(function, words):
    assert words in refusal(function, X)


def test_the_solve_of_array_api_compat(monkeypatch):
    """SciPy carries a copy of that package."""
    from scipy._lib.array_api_compat import numpy as xp

    rules = "ksc.python.library.array_api_compat"
    assert rules in sys.modules or dispatch.PENDING["array_api_compat.numpy.linalg"] == rules
    monkeypatch.setitem(dispatch.PENDING, "array_api_compat.numpy.linalg", rules)
    monkeypatch.setitem(sys.modules, "array_api_compat", ModuleType("array_api_compat"))
    monkeypatch.setitem(sys.modules, "array_api_compat.numpy", xp)
    monkeypatch.setitem(sys.modules, "array_api_compat.numpy.linalg", xp.linalg)
    agrees(lambda a, b: (xp.linalg.solve(a, b), xp.linalg.solve(a, a.T)), np.vander(X), X)


def test_equal_keys_of_different_types_are_told_apart():
    def sign(x):
        zeros = {0.0} if x > 0 else {-0.0}
        return np.copysign(1.0, max(zeros))

    def kept(x):
        ints = {1, 2}
        ints.intersection_update({1.0, 2.0})
        return np.array([3]) * max(ints), x

    assert jit(sign)(-1.0) == -1
    agrees(kept, 1.0)
