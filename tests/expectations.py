"""Checks the expectations that a .ks program states in its comments.

    ; run: pick([2.0, 3.0], [1, 1]) => 6.0
    ; grad: pick([2.0, 3.0], [1, 1]) => ([0.0, 2.0], [(), ()])
    ; fails: pick([2.0], [7]) => index 7 is out of range
    ; prints: show(1.5) => "[1.5]\\n"
    ; smooth: pick([2.0, 3.0], [1, 1])

`smooth` compares both modes with finite differences, and does the same for those derivatives.
All of a program's checks go through one function, so that C++ is built once for them all.
"""

import contextlib
import io
import math
import re
from typing import NamedTuple

import numpy as np
import pytest

import ksc
from ksc.driver.compiler import Compiler
from ksc.driver.listing import listing
from ksc.driver.options import Options
from ksc.lang.errors import Source
from ksc.lang.names import Derivation
from ksc.lang.types import BOOL, FLOAT, INTEGER, STRING, Tensor, Tuple, row_type

LINE = re.compile(r"^; (run|grad|fails|prints|smooth): ([^\s(]+)\((.*?)\)(?: => (.+))?$", re.M)
STEP = 1e-6
FWD, REV = Derivation.FWD, Derivation.REV


class Expectation(NamedTuple):
    kind: str
    function: str
    operands: str
    outcome: str


def expectations(text):
    found = [Expectation(*groups) for groups in LINE.findall(text)]
    assert len(found) == len(re.findall(r"^; [a-z]+: ", text, re.M)), "a malformed expectation"
    return found


def python_value(text):
    return eval(text, {**vars(math), "np": np})


def blank(t):
    match t:
        case Tuple(members):
            return tuple(map(blank, members))
        case Tensor(rank, _):
            return [] if rank == 1 else [blank(row_type(t))]
    return {FLOAT: 0.0, INTEGER: 0, BOOL: False, STRING: ""}[t]


def mapped(t, change, *values):
    """Values of one structure, with `change(scalar type, scalars...)` applied all over."""
    match t:
        case Tuple(members) if members:
            parts = zip(members, *values, strict=True)
            return tuple(mapped(member, change, *rest) for member, *rest in parts)
        case Tensor():
            return [mapped(row_type(t), change, *rows) for rows in zip(*values, strict=True)]
    return change(t, *values)


def floats(t, value):
    found = []
    mapped(t, lambda scalar, x: found.append(x) if scalar is FLOAT else None, value)
    return np.array(found)


def assert_same(t, actual, expected):
    def compare(scalar, got, want):
        if scalar is FLOAT:
            assert got == pytest.approx(want, rel=1e-12, abs=0, nan_ok=True), actual
        elif scalar in (INTEGER, BOOL, STRING):
            assert got == want, actual

    mapped(t, compare, actual, expected)


class Suite:
    """A program, ready to check. `how` is "interpreter", "cpp", or "stored": printed, then read."""

    def __init__(self, text, how, order):
        self.order = order
        self.table = Compiler([Source("program.ks", text)], Options()).table
        self.named = {f.name.base.name: f for f in self.table.functions if not f.name.derivations}
        needed = [f for expectation in expectations(text) for f in self.needs(expectation)]
        self.entries = list(dict.fromkeys(needed))
        text += self.dispatcher()
        if how == "stored":
            compiler = Compiler([Source("program.ks", text)], Options())
            text = listing(compiler, compiler.table.functions[-1:])
        self.text = text
        self.dispatch = ksc.loads(text, backend="cpp" if how == "cpp" else "interpreter").dispatch

    def needs(self, expectation):
        function = self.named[expectation.function]
        if expectation.kind == "grad":
            return [self.table.derived(REV, function)]
        return self.family(function, self.order if expectation.kind == "smooth" else 0)

    def family(self, function, order):
        if order == 0:
            return [function]
        forward, reverse = (self.table.derived(mode, function) for mode in (FWD, REV))
        return [function, forward, *self.family(reverse, order - 1)]

    def dispatcher(self):
        numbered = list(enumerate(self.entries))
        params = " ".join(f"(x{k} : {f.arg_type})" for k, f in numbered)
        calls = "\n".join(
            f"(if (eq which {k}) ({f.name} x{k}) ($dummy {f.result}))" for k, f in numbered
        )
        result = Tuple(tuple(f.result for f in self.entries))
        return f"\n(def dispatch {result} ((which : Integer) {params}) (tuple {calls}))"

    def call(self, function, argument):
        which = self.entries.index(function)
        arguments = [argument if f is function else blank(f.arg_type) for f in self.entries]
        return self.dispatch(which, *arguments)[which]

    def check(self, expectation):
        function, outcome = self.named[expectation.function], expectation.outcome
        argument = python_value(f"({expectation.operands})")
        match expectation.kind:
            case "run":
                assert_same(function.result, self.call(function, argument), python_value(outcome))
            case "grad":
                reverse = self.table.derived(REV, function)
                gradient = self.call(reverse, (argument, 1.0))
                assert_same(reverse.result, gradient, python_value(outcome))
            case "fails":
                with pytest.raises(ksc.ExecutionError, match=rf"^<string>:\d+:\d+: .*{outcome}"):
                    self.call(function, argument)
            case "prints":
                with contextlib.redirect_stdout(io.StringIO()) as output:
                    self.call(function, argument)
                assert output.getvalue() == python_value(outcome)
            case "smooth":
                self.check_derivatives(function, argument, self.order, np.random.default_rng(0))

    def check_derivatives(self, function, x, order, rng):
        def direction(t, value):
            return mapped(t, lambda s, _: rng.uniform(0.5, 1.5) if s is FLOAT else (), value)

        def moved(step):
            point = mapped(S, lambda s, a, da: a + step * da if s is FLOAT else a, x, dx)
            return floats(T, self.call(function, point))

        S, T = function.arg_type, function.result
        forward, reverse = (self.table.derived(mode, function) for mode in (FWD, REV))
        dx, dy = direction(S, x), direction(T, self.call(function, x))
        slope = (moved(STEP) - moved(-STEP)) / (2 * STEP)
        pushed = floats(T, self.call(forward, (x, dx)))
        pulled = floats(S, self.call(reverse, (x, dy)))
        assert pushed == pytest.approx(slope, rel=1e-6, abs=1e-6), forward
        assert pulled @ floats(S, dx) == pytest.approx(pushed @ floats(T, dy), 1e-9, 1e-9), reverse
        if order > 1:
            self.check_derivatives(reverse, (x, dy), order - 1, rng)
