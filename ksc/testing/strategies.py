"""Hypothesis strategies. Hypothesis is slow to import, so `ksc check` does without."""

from __future__ import annotations

import io
import math
from contextlib import redirect_stdout
from typing import Any, TypeAlias

import numpy as np

from ksc.api.guard import guarded
from ksc.api.transforms import Differentiable
from ksc.backends.leaves import dtype_of
from ksc.driver.compiler_thread import on_compiler_thread
from ksc.front import parser, patterns
from ksc.lang.errors import ArgumentError, CompileError
from ksc.lang.types import BOOL, FLOAT, INTEGER, STRING, Scalar, Tensor, Tuple, Type
from ksc.testing import modes
from ksc.testing.checker import Plan, require_parameters
from ksc.testing.checks import Ranges, Shapes
from ksc.testing.engines import Engine, Interpreter, Native
from ksc.testing.inputs import Input, Limits, Space, plain
from ksc.testing.search import Search
from ksc.testing.subjects import of_function
from ksc.testing.vectors import value_of

Strategy: TypeAlias = Any  # `hypothesis.strategies.SearchStrategy`


@guarded
def values(type: str, *, max_size: int = 5) -> Strategy:
    """Values of a .ks type, such as "(Vec (Vec Float))", as a function would return them.

    Floats are finite and at most 1000 in size, and Integers at most 100. Each axis has up to
    `max_size` elements, and the rows of a vector of vectors differ in length.
    """
    if max_size < 0:
        raise ArgumentError("max_size must not be negative")
    try:
        written = parser.parse_name(f"[f ({type}\n)]").type
        assert written is not None
        return _values(patterns.evaluate(written, {}), max_size)
    except CompileError as error:
        raise ArgumentError(f"{type!r} is not a type: {error.args[0]}") from None


def _values(t: Type, max_size: int) -> Strategy:
    from hypothesis import strategies as st

    match t:
        case Tuple(members):
            return st.tuples(*(_values(member, max_size) for member in members))
        case Tensor(rank, element):
            elements = _values(element, max_size)

            def filled(shape: tuple[int, ...]) -> Strategy:
                count = math.prod(shape)
                items = st.lists(elements, min_size=count, max_size=count)
                return items.map(lambda found: _tensor(found, shape, element))

            return st.tuples(*[st.integers(0, max_size)] * rank).flatmap(filled)
    scalars: dict[Type, Strategy] = {
        FLOAT: st.floats(-1000, 1000, allow_subnormal=False),
        INTEGER: st.integers(-100, 100),
        BOOL: st.booleans(),
        STRING: st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=max_size),
    }
    if t not in scalars:
        raise ArgumentError(f"no value of the type {t} can be made")
    return scalars[t]


def _tensor(items: list[Any], shape: tuple[int, ...], element: Type) -> Any:
    if isinstance(element, Scalar):
        return np.array(items, dtype_of(element, "float64")).reshape(shape)
    if len(shape) == 1:
        return items
    n = math.prod(shape[1:])
    return [_tensor(items[k * n : (k + 1) * n], shape[1:], element) for k in range(shape[0])]


@guarded
def arguments(
    function: Differentiable, *, ranges: Ranges | None = None, shapes: Shapes | None = None
) -> Strategy:
    """Tuples of arguments on which a function ends, without an error and with a finite result.

    Each is drawn from the parameters' types, and then repaired as `check_gradient` does it.
    `ranges` and `shapes` are as they are there. A Python function needs annotations.
    """
    from hypothesis import strategies as st

    first, *others = of_function(function, Plan(limits=Limits(ranges or {}, shapes or {})))
    program, name, limits = first.program, first.name, first.plan.limits
    if others:
        raise ArgumentError(f"{first.title} has overloads: ask for one, such as {name!r}")
    table = program.compile(lambda compiler: compiler.table)
    subject = on_compiler_thread(lambda: table.lookup(table.parse_name(name)))
    require_parameters([subject], Plan(limits=limits))
    constants = on_compiler_thread(lambda: modes.literals(table, subject))
    is_interpretable = on_compiler_thread(lambda: modes.is_interpretable(table, [subject]))
    engine: Engine = Interpreter(table) if is_interpretable else Native(program)

    @np.errstate(all="ignore")
    def repaired(drawn: Input) -> Any:
        space = Space(subject.params, limits, constants, seed=0)
        with redirect_stdout(io.StringIO()):
            run = Search(subject, space, engine).repaired(plain(drawn), tries=200)
        if run.obstacle:
            return None
        args = value_of(run.x, space.type)
        return first.arguments.unpacked(args) if first.arguments else args

    drawn = st.tuples(*(_values(param.type, 4) for param in subject.params))
    return drawn.map(lambda x: on_compiler_thread(lambda: repaired(x))).filter(
        lambda x: x is not None
    )
