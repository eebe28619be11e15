"""What must hold for every program. The oracle is the interpreter, on code that no pass touched."""

import difflib
import re
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from unittest import mock

import numpy as np

import ksc
from generator.programs import PARAMETERS, SIZES
from generator.terms import FLOAT, Below, Tensor, Tuple
from ksc.api.module import Module
from ksc.calling.kernel import OverBudget
from ksc.driver.listing import listing
from ksc.driver.program import Program, Settings
from ksc.lang import types
from ksc.lang.errors import Source
from ksc.lang.printer import print_program
from ksc.loops import cost, schedule
from ksc.loops.affine import Affine

SMALL = (3, 2, 2), (2, 3, 0), (1, 1, 1), (4, 2, 1)
MEDIUM = (9, 2, 3), (11, 3, 0)  # one vector and a remainder
LARGE = (67, 5, 0), (37, 19, 70), (8, 64, 9), (1, 1, 1)
MODES = "{}", "[fwd {}]", "[rev {}]"

INTERPRETED = Settings(backend="interpreter", threads=1, work_budget=60_000)
COMPILED = Settings(threads=1, work_budget=20_000_000, memory_budget=1 << 30)


class Fault(AssertionError):
    """Its arguments are the property that failed, and how."""


class Unsuitable(Exception):
    """The program is too slow, too large in value or ill typed to tell anything."""


@contextmanager
def stage(name):
    try:
        yield
    except OverBudget:
        raise Unsuitable from None
    except (Fault, Unsuitable):
        raise
    except Exception as error:
        raise Fault(f"{name}: {type(error).__name__}", str(error)) from error


def load(text, settings):
    program = Program((Source("generated.ks", text),), settings)
    return program, Module(program)


def arguments(sizes, rng):
    sizes = dict(zip(SIZES, sizes, strict=True))

    def value(t):
        match t:
            case Tuple(members):
                return tuple(map(value, members))
            case Below(size):
                return int(rng.integers(sizes[size]))
            case Tensor((None,), _):
                return rng.normal(size=rng.integers(4))
            case Tensor(extents, element) if element == FLOAT:
                return rng.normal(size=[sizes[extent] for extent in extents])
            case Tensor((size,), Tensor((inner,), _)) if inner:
                return rng.normal(size=(sizes[size], sizes[inner]))
            case Tensor((size,), element):
                return [value(element) for _ in range(sizes[size])]
        return rng.normal()

    return (*sizes.values(), *map(value, PARAMETERS.values()))


def numbers(value, only_floats=False):
    if isinstance(value, tuple | list):
        return np.concatenate([[], *(numbers(each, only_floats) for each in value)])
    array = np.ravel([] if value is None else value)
    return (
        array.astype(float) if array.dtype.kind in ("f" if only_floats else "fib") else np.empty(0)
    )


def lengths(value):
    """The structure of a value, without its numbers."""
    is_compound = isinstance(value, tuple | list | np.ndarray)
    return [lengths(each) for each in value] if is_compound else None


def direction(value, rng):
    """A random tangent."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return rng.normal(size=value.shape)
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return np.empty(value.shape, [])
    if isinstance(value, tuple | list | np.ndarray):
        parts = [direction(each, rng) for each in value]
        return tuple(parts) if isinstance(value, tuple) else parts
    return rng.normal() if isinstance(value, float) else ()


def moved(x, dx, step):
    if isinstance(x, tuple | list):
        return type(x)(moved(each, d, step) for each, d in zip(x, dx, strict=True))
    return x + step * dx if np.asarray(x).dtype.kind == "f" else x


@dataclass
class Trial:
    """A point, with what the oracle gives there: the value, and both derivatives."""

    oracle: object  # takes a mode, and the point, direction and cotangent
    x: tuple
    rng: np.random.Generator

    def __post_init__(self):
        self.dx = direction(self.x, self.rng)
        value = self.oracle(0, self.x, self.dx, None)
        self.dy = direction(value, self.rng)
        self.expected = [value, *(self.oracle(mode, self.x, self.dx, self.dy) for mode in (1, 2))]
        sizes = np.abs(numbers(value, only_floats=True))
        slopes = np.abs(numbers(self.expected[1:], only_floats=True))
        is_chaotic = np.any(slopes[np.isfinite(slopes)] > 1e15)  # rounding decides the results
        if is_chaotic or not np.all(sizes < 1e12):
            raise Unsuitable

    @cached_property
    def rounding(self):
        """How far each result moves when the point does, by a little more than rounding."""
        nearby = moved(self.x, self.dx, 1e-11)
        return [
            np.max(np.abs(numbers(self.oracle(mode, nearby, self.dx, self.dy)) - numbers(y)))
            if numbers(y).size
            else 0
            for mode, y in enumerate(self.expected)
        ]

    def compare(self, name, run):
        for mode, expected in enumerate(self.expected):
            label = f"{name}: {MODES[mode].format('f')}"
            with stage(label):
                actual = run(mode, self.x, self.dx, self.dy)
            if lengths(actual) != lengths(expected):
                raise Fault(f"{label} has another shape", f"{actual} is not {expected}")
            a, b = numbers(actual), numbers(expected)
            error = np.max(np.abs(a - b), initial=0) - 1e-9 * np.max(np.abs(b), initial=1)
            if not (error <= 0 or error <= 10 * self.rounding[mode]):
                raise Fault(f"{label} differs", f"at sizes {self.x[:3]}, {a} is not {b}")

    def check_derivatives(self):
        _, pushed, pulled = (numbers(each, only_floats=True) for each in self.expected)
        left, right = pushed * numbers(self.dy), pulled * numbers(self.dx)
        if not abs(left.sum() - right.sum()) <= 1e-8 * (1 + abs(left).sum() + abs(right).sum()):
            raise Fault("forward and reverse differ", f"{left.sum()} is not {right.sum()}")
        slopes = []
        for step in 1e-5, 1e-6, 1e-8:
            ends = [self.oracle(0, moved(self.x, self.dx, h), None, None) for h in (step, -step)]
            above, below = (numbers(end, only_floats=True) for end in ends)
            if above.shape != pushed.shape or below.shape != pushed.shape:
                continue
            slopes.append((above - below) / (2 * step))
            tolerance = 1e-5 * np.max(np.abs(pushed), initial=1) + 1e-14 * np.abs(above) / step
            if np.all(np.abs(slopes[-1] - pushed) <= tolerance):
                return
        if len(slopes) > 1 and np.allclose(slopes[0], slopes[1], rtol=1e-4, atol=1e-6):
            raise Fault("forward and finite differences differ", f"{pushed} is not {slopes[0]}")


def by_name(module, name):
    def run(mode, x, dx, dy):
        return module[MODES[mode].format(name)](*(x, (x, dx), (x, dy))[mode])

    return run


def trial_of(text, name, sizes, seed):
    rng = np.random.default_rng(seed)
    try:
        program, module = load(text, replace(INTERPRETED, passes=""))
        x = arguments(sizes, rng)
        module[name](*x)
    except OverBudget:
        raise Unsuitable from None
    except ksc.KscError as error:
        raise Fault("the program is invalid", str(error)) from error
    with stage("no passes"):
        return program, Trial(by_name(module, name), x, rng)


def printed(compiler):
    return print_program([(f, f.body) for f in compiler.table.functions], compiler.table)


def reprinted(text):
    return Program((Source("printed.ks", text),), INTERPRETED).compile(printed)


def declarations(text):
    """Each declaration's words, but for the numbers that tell variables of one name apart."""

    def renumbered(declaration):
        words = re.findall(r"[()]|[^\s()]+", declaration)
        return [(re.sub(r"^([a-z]+)[\d_]*$", r"\1", word), words.index(word)) for word in words]

    return sorted(map(renumbered, text.split("\n\n")))


def check_interpreted(text, name, seed):
    """The properties that need no C++ compiler."""
    raw, trial = trial_of(text, name, SMALL[seed % len(SMALL)], seed)
    with stage("derivatives"):
        trial.check_derivatives()
    with stage("printing"):
        # Reading makes ordinary functions of the helpers of any derivative that is called.
        once = raw.compile(printed)
        again = reprinted(once)
        if declarations(again) != declarations(once):
            once, again = again, reprinted(again)
    if declarations(again) != declarations(once):
        changes = difflib.unified_diff(once.split("\n"), again.split("\n"), lineterm="")
        raise Fault("printing is not a fixed point", "\n".join(changes))

    def stored(compiler):
        [typed] = program.interface[name]
        names = [compiler.table.parse_name(mode.format(typed)) for mode in MODES]
        roots = list(map(compiler.table.lookup, names))
        for root in roots:
            compiler.cpp(root)
        return listing(compiler, roots)

    with stage("optimising"):
        program, _ = load(text, replace(INTERPRETED, threads=2))
        kso = program.compile(stored)
    with stage("reading the .kso"):
        _, module = load(kso, INTERPRETED)
    trial.compare(".kso", by_name(module, name))


class Batch:
    """Many programs behind one function, so that one C++ build serves them all."""

    def __init__(self, texts, settings):
        self.names = list(texts)
        source = "".join(texts.values())
        program, _ = load(source, INTERPRETED)
        signatures = [next(iter(program.interface[name].values())) for name in texts]
        self.results = [signature.result for signature in signatures]
        S = types.packed([param.type for param in signatures[0].params])
        seeds = " ".join(f"(dy{k} : {types.tangent(T)})" for k, T in enumerate(self.results))
        calls = [
            (f"({MODES[mode].format(name)} {operands})", result)
            for k, (name, T) in enumerate(zip(texts, self.results, strict=True))
            for mode, (operands, result) in enumerate(
                [("x", T), ("x dx", types.tangent(T)), (f"x dy{k}", types.tangent(S))]
            )
        ]
        arms = [f"(if (eq which {k}) {call} ($dummy {t}))" for k, (call, t) in enumerate(calls)]
        source += f"""
            (def batch {types.Tuple(tuple(t for _, t in calls))}
              ((which : Integer) (x : {S}) (dx : {types.tangent(S)}) {seeds})
              (tuple {" ".join(arms)}))"""
        self.batch = load(source, settings)[1].batch

    def runner(self, name):
        position = self.names.index(name)

        def run(mode, x, dx, dy):
            seeds = [blank(types.tangent(result)) for result in self.results]
            if mode == 2:
                seeds[position] = dy
            which = len(MODES) * position + mode
            return self.batch(which, x, dx, *seeds)[which]

        return run


def blank(t):
    match t:
        case types.Tuple(members):
            return tuple(map(blank, members))
        case types.Tensor(rank, _):
            return [] if rank == 1 else [blank(types.row_type(t))]
    return 0.0


@contextmanager
def eagerly(*, lanes):
    """Every loop that can have threads, or lanes, gets them, however little work it does."""

    def plan_threads(*args, usual=schedule.plan_threads):
        plan = usual(*args)
        return plan if isinstance(plan, str) else replace(plan, work=(Affine.of(2**60),))

    vector_cost = (lambda *_: -1000.0) if lanes else cost.vector_cost
    with (
        mock.patch.object(schedule, "plan_threads", plan_threads),
        mock.patch.object(cost, "vector_cost", vector_cost),
    ):
        yield


def check_compiled(texts, seed):
    """C++ with no passes agrees with the interpreter; and tuned C++ with it, at larger sizes.

    Gives the number of programs that were not set aside.
    """
    compared = 0
    with stage("loading"):
        plain = Batch(texts, replace(COMPILED, passes=""))
        tuned = Batch(texts, replace(COMPILED, threads=(1, 3)[seed % 2]))
    with eagerly(lanes=seed % 4 > 1):
        for name, text in texts.items():
            try:
                _, trial = trial_of(text, name, MEDIUM[seed % len(MEDIUM)], seed)
                trial.compare("tuned C++", tuned.runner(name))
                trial.compare("plain C++", plain.runner(name))
                compared += 1
                for sizes in LARGE:
                    rng = np.random.default_rng(seed)
                    with stage("plain C++"):
                        trial = Trial(plain.runner(name), arguments(sizes, rng), rng)
                    trial.compare("tuned C++", tuned.runner(name))
            except Unsuitable:
                continue
    return compared
