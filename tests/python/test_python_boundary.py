"""Arguments and globals are read at every call, and writes and errors go back to the caller."""

import contextlib
import enum
import functools
import importlib
import logging
import pickle
import statistics
import sys
import threading
import warnings
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from agreeing import agrees, assert_same, jit, refusal

import ksc
import ksc.ext
from ksc.python import translation

X = np.array([0.5, -1.0, 2.0])
SCALE, POWER, TABLE, MODE = 2.0, 2, {"shift": np.ones(3)}, "sum"


@pytest.fixture
def translations(monkeypatch):
    made, translate = [], translation.translate
    monkeypatch.setattr(
        translation, "translate", lambda *a, **k: made.append(a) or translate(*a, **k)
    )
    return made


def helper(x):
    return x * SCALE


def uses_globals(x):
    y = helper(x) ** POWER + TABLE["shift"]
    return y.sum() if MODE == "sum" else y


def test_globals_are_never_stale(monkeypatch, translations):
    changes = [("SCALE", 3.0), ("TABLE", {"shift": X.copy()}), *[("POWER", n) for n in (3, 4, 5)]]
    for name, value in [("SCALE", SCALE), *changes, ("MODE", "all"), ("helper", lambda x: -x)]:
        monkeypatch.setitem(globals(), name, value)
        TABLE["shift"][0] += 1
        agrees(uses_globals, X)
    assert len(translations) == 4  # the first call, the first new int, the string, the function


def test_one_translation_serves_all_sizes_values_and_closures(translations):
    for n in range(2, 6):
        data, items = np.arange(float(n)), [0.5] * n
        agrees(lambda w, k, flag, xs: (w * data).sum() * k + flag + sum(xs), data, -n, n > 3, items)  # noqa: B023
    assert len(translations) == 1


def test_what_must_be_known_is_pinned():
    def f(m, axis, params, named, count):
        return m.sum(axis), max(*params), [named[f"w{k}"] for k in range(count)]

    for axis in 0, 1, -1:
        agrees(f, np.ones((2, 3)), axis, X[: axis + 3], {"w0": 1.0, "w1": "b"}, axis % 2 + 1)
    assert_same(ksc.grad(jit(lambda p: max(*p)))(X), np.array([0.0, 0.0, 1.0]))


@dataclass
class State:
    x: np.ndarray
    steps: range
    time: float = 0.0


def test_containers_of_the_caller_are_written():
    def f(state, log, totals):
        for k in state.steps:
            state.x *= 2
            state.time += 0.5
            log.append(k * state.time)
        totals["last"] = totals.pop("first") + 1

    agrees(f, State(X, range(3)), [1.0], {"first": 1})


def test_one_array_given_twice():
    def f(a, b):
        a[0] = 5 * b[1]
        return b[0] * 1.0

    for args in (X, X), (X, X.copy()), (X, X):
        agrees(f, *args)
    x = X.copy()
    assert "share their memory" in refusal(lambda a, rows: f(a, rows[3]), x, [x] * 10)


class Failure(ValueError):
    def __init__(self, size, reason):
        super().__init__(f"{size}: {reason}")


def test_errors_are_also_pythons_and_name_the_line():
    def check(x):
        if x[1] < 0:
            raise Failure(len(x), "is negative")

    for backend in "interpreter", "cpp":
        error = agrees(check, X, backend=backend)
        assert str(error) == f"{__file__}:{check.__code__.co_firstlineno + 2}:13: 3, is negative"
    assert isinstance(pickle.loads(pickle.dumps(error)), Failure)


def test_a_warning_is_refused_only_if_it_is_reached():
    def f(x):
        if x[0] > 1:
            warnings.warn("large", stacklevel=1)
        return x[0]

    agrees(f, X)
    with pytest.raises(ksc.ExecutionError, match="cannot give a warning"):
        jit(f)(X[::-1])


def test_print(capsys):
    def f(x, n):
        print("start", n, (x[0], n > 1), sep="|")
        for value in x:
            print(f"{value} {value:8.3f} {n:03d} {value * 1e20:.2e}", "%d" % n, end="!\n")  # noqa: UP031

    args = np.array([0.1, -2.0, 1e-7, 1e16, 1 / 3, np.inf, np.nan]), 7
    f(*args)
    want = capsys.readouterr().out
    for backend in "interpreter", "cpp":
        jit(f, backend)(*args)
        assert capsys.readouterr().out == want


class Settings:
    def __getattr__(self, name):
        return 3.0


class Level(enum.IntEnum):
    LOW = 1


def test_other_objects():
    agrees(lambda x: x * getattr(OBJECTS[0], "scale", 1.0) + Level.LOW, X)
    assert jit(lambda: Level.LOW)() is Level.LOW
    assert "cannot test a deque" in refusal(lambda x: x if OBJECTS[1] else -x, X)


OBJECTS = Settings(), deque()


def test_what_is_known_of_a_number_holds_only_where_it_was_checked():
    agrees(lambda x, k: (x[np.uint32(k)] if k >= 0 else 0.0, abs(k), k // 2), X, -3)
    agrees(lambda x, k: np.ones((3, 3))[k] + x, X, 7)
    agrees(lambda x, k: x[:, None][:, k], X, 1)
    assert jit(lambda x, t: max(x[0], t))(X.astype(np.float32), 0.6) == 0.6
    agrees(lambda x: np.where(x > 0, np.log(x).astype(int), 0), X)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: np.random.normal(size=3), "cannot call"),
        (lambda x: {x[0], x[1]}, "a set"),
        (lambda x: x.sum(int(x[0])), "an axis must be known"),
        (lambda x: statistics.median(x) + statistics.stdev(x), "cannot call `_ss`"),
        (lambda x: lambda: x, "cannot return a function"),
    ],
)
def test_refusals_name_the_line_and_a_way_round(function, words):
    message = refusal(function, X)
    assert words in message and len(message.splitlines()) >= 4


def test_source_that_is_missing_or_has_changed(tmp_path, monkeypatch):
    with pytest.raises(ksc.CompileError, match="no source to read"):
        jit(eval("lambda x: x"))(X)
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "edited.py").write_text("def f(x):\n    return x + 1\n")
    module = importlib.import_module("edited")
    monkeypatch.delitem(sys.modules, "edited")
    path.write_text("# moved\ndef f(x):\n    return x + 1\n")
    agrees(module.f, X)
    importlib.reload(sys.modules.setdefault("edited", module))
    del sys.modules["edited"]
    path.write_text("def f(x):\n    return x - 1.5\n")
    with pytest.raises(ksc.CompileError, match="has changed since `f` was defined"):
        jit(module.f)(X)


def test_an_overload_of_the_users():
    def outside(x):
        raise NotImplementedError

    f = jit(lambda x: outside(x))
    with pytest.raises(NotImplementedError):
        f(X)
    ksc.ext.overload(outside)(lambda x: x * SCALE)
    assert_same(ksc.jacobian(f)(X), np.eye(3) * SCALE)


def test_numba():
    numba = pytest.importorskip("numba")

    @numba.vectorize
    def soft(a, b):
        return a * b if a > 0 else b

    @numba.njit(parallel=True)
    def f(x):
        out, kept = np.zeros(len(x), numba.float64), numba.typed.List()
        for i in numba.prange(len(x)):
            out[i] = x[i] ** 2
        kept.append(soft(x, 2.0))
        return out.sum() + kept[0].sum()

    assert_same(ksc.grad(jit(f))(X), 2 * X + [2, 0, 2])


def test_a_logger_is_asked_at_every_call(caplog):
    log = logging.getLogger("model.part")

    @jit
    def double(x):
        log.debug("x is %s", x)
        log.info(f"its sum is {x.sum():.3f}")
        return 2 * x

    assert_same(double(X), 2 * X)
    with caplog.at_level(logging.INFO, "model"), pytest.raises(ksc.ExecutionError, match="a log"):
        double(X)


def test_a_thread_local_is_read_as_the_caller_sees_it():
    local = threading.local()
    scaled = jit(lambda x: x * (2 if getattr(local, "mode", "") == "twice" else 1))
    assert scaled(1.5) == 1.5
    local.mode = "twice"
    assert scaled(1.5) == 3
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(scaled, 1.5).result() == 1.5


def test_numbas_signatures_decide_the_dtype():
    numba = pytest.importorskip("numba")

    @numba.vectorize(["float32(float32)", "float64(float64)"])
    def halved(x):
        return x / 2

    def both(x):
        with numba.objmode(y="float64[:]"):
            y = halved(x)
        return y, halved(x.astype(np.int8))

    agrees(both, X)


def test_a_returned_view_shares_its_memory():
    def views(m, k):
        fresh = m * 2
        of_m = m[k], m.T[::-k, 1:], m.reshape(-1)[1::5], m[k, 2, ...], m[:0], m[:], m.diagonal()
        return *of_m, fresh[1:], fresh[:, ::-1]

    ours, theirs = (np.arange(12.0).reshape(3, 4) for _ in range(2))
    got, want = jit(views)(ours, 2), views(theirs, 2)
    for k, pair in enumerate(zip(got, want, strict=True)):
        assert len({view.flags.writeable for view in pair}) == 1
        for view in pair:
            if view.flags.writeable:
                view += 10**k
    assert_same((got, ours), (want, theirs))
    assert isinstance(agrees(lambda m, k: m[k], ours, 3), IndexError)
    agrees(lambda x: x[1:], np.arange(9)[::-2])


def test_nothing_is_stale_that_compares_equal_or_was_missing():
    class Switch:
        pass

    kinds = enum.Enum("Kinds", {"first": ("weights", [2.0])})
    switch, table = Switch(), {1: None}

    def read():
        return np.array(list(table)), kinds.first.value[1][0], 1 if switch else 2

    agrees(read)
    kinds.first.value[1][0] = 3.0
    agrees(read)
    table = {1.0: None}
    agrees(read)
    Switch.__bool__ = lambda _: False
    agrees(read)


def test_a_write_that_would_reach_further_in_python_is_refused():
    @functools.cache
    def counts():
        return np.zeros(2)

    def bump(x):
        x[0] += 1
        return x.sum()

    assert jit(lambda: bump(counts().copy()))() == 1
    assert "cached function" in refusal(lambda: bump(counts()))
    assert "may overlap" in refusal(bump, np.lib.stride_tricks.as_strided(np.ones(1), (3,), (0,)))
    assert jit(bump)(np.ones((4, 4))[::-2, 1::2].T) == 6


def test_a_manager_may_be_any_expression():
    def quietly(x, is_quiet):
        with np.errstate(all="ignore") if is_quiet else contextlib.nullcontext():
            return np.array(x, copy=np._CopyMode.IF_NEEDED) * 2

    agrees(quietly, X, True)
