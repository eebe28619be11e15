"""A call of a Python function, as a `.ks` program and the Python that goes round it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ksc.lang.errors import Source, Span
from ksc.python import dispatch, library, operations  # noqa: F401  (they register their rules)
from ksc.python.boundary import effects, inputs
from ksc.python.boundary.cotangents import cotangents
from ksc.python.boundary.guards import tuple_of
from ksc.python.boundary.inputs import Inputs
from ksc.python.boundary.outputs import Outputs
from ksc.python.boundary.parameters import FLOATS, Parameters
from ksc.python.code import builder
from ksc.python.code.faults import Diverges, Refusal
from ksc.python.code.printer import print_program
from ksc.python.code.terms import Definition, type_of
from ksc.python.dispatch import FOLDED, F, call, has_rule, origin, parameter_names
from ksc.python.evaluator import functions, source  # noqa: F401  (it registers how they are called)
from ksc.python.hooks import Memory, Step, ThreadLocals
from ksc.python.values.arrays import Array
from ksc.python.values.cells import Region, Value
from ksc.python.values.layouts import (
    Layout,
)
from ksc.python.values.objects import Mutable

Objects = tuple[Any, ...]

_overloads: list[object] = []  # the targets of the user's


@dataclass(frozen=True, slots=True)
class Translation:
    """The program's function `entry` has a parameter for each number and array that is read.

    It gives the atoms of `result`, and then those of what was written, by the arity rule.
    """

    sources: tuple[Source, ...]
    cpp: tuple[tuple[str, str], ...]
    entry: str
    floats: str  # see Note [Precision]
    result: Layout
    raised: Mapping[str, type[BaseException]]
    definition: Definition  # of the entry
    arguments: tuple[str, ...]  # the names of the positional ones
    written: tuple[str, ...]  # and of the caller's objects that the function writes to

    # (function, args, named) -> the entry's arguments and the objects for `leave`; or None, if
    # this translation does not serve that call
    enter: Callable[
        [object, Sequence[object], Mapping[str, object]], tuple[Objects, Objects] | None
    ]
    # (the entry's result, the objects) -> the function's value, once its writes have been made
    leave: Callable[[Any, Objects], Any]
    # a cotangent for each of the entry's parameters -> one for each positional argument
    gradients: Callable[[Objects], Objects]

    def cotangents(self, value: object) -> object:
        """A cotangent of the function's value, as one of the entry's result."""
        found = list(cotangents(self.result, value)) or [None]
        return found[0] if len(found) == 1 else tuple(found)


def translate(
    function: object,
    steps: Sequence[Step],
    args: Sequence[object],
    named: Mapping[str, object],
    memory: Memory,
    *,
    thread_locals: ThreadLocals | None = None,
    writes: bool = True,
    ending: str = "",
) -> Translation:
    """Unless it `writes`, the function leaves its arguments alone, and returns only new objects.

    With an `ending` for its functions' names, the text may be part of a larger program.
    """
    dispatch.load_pending()
    pinned, twins = set(memory.pinned), set[int]()
    while True:
        taker = Inputs(memory, pinned, twins, thread_locals)
        with builder.building(builder.Builder(Region(0))) as program, inputs.taking(taker):
            program.stretches, program.negatives = memory.stretches, memory.negatives
            try:
                staged = _take_call(taker, function, steps, args, named)
                translation = _translation(taker, staged, writes, ending)
            except Refusal as refusal:
                if not (more := _pins_against(refusal, taker.parameters)):
                    raise refusal.error() from None
                pinned |= more
                continue
        if not (found := effects.twins(taker) - twins) or not writes:
            memory.pinned = pinned
            return translation
        twins |= found


def _pins_against(refusal: Refusal, parameters: Parameters) -> set[str]:
    """What else to make constant, that it might not happen. See Note [Pins]."""
    wishes = (
        parameters.pins_for(refusal.needs),
        *(parameters.pins_for([condition]) for condition in refusal.conditions),
        parameters.lists,
    )
    return next(filter(None, (wish - parameters.pinned for wish in wishes)), set())


@dataclass(frozen=True, slots=True)
class _Call:
    title: str
    span: Span | None
    callee: Value
    args: tuple[Value, ...]
    names: tuple[str, ...]  # of those
    keywords: dict[str, Value]


def _take_call(
    taker: Inputs,
    function: object,
    steps: Sequence[Step],
    args: Sequence[object],
    named: Mapping[str, object],
) -> _Call:
    guards = taker.guards
    guards.require(f"len(args) == {len(args)}")
    guards.require(f"tuple(named) == {guards.constant(tuple(named))}" if named else "not named")
    guards.require(f"len({guards.constant(_overloads)}) == {len(_overloads)}")
    plain = taker.take(function, "function", "function")
    _, span = origin(plain) or ("", None)
    builder.current().span = span
    callee = inputs.transformed(plain, steps)
    known = parameter_names(callee)
    names = tuple(known[k] if k < len(known) else f"argument{k}" for k in range(len(args)))
    taker.parameters.are_arguments = True
    staged = tuple(taker.take(arg, f"args[{k}]", names[k]) for k, arg in enumerate(args))
    keywords = {
        key: taker.take(arg, f"named[{guards.constant(key)}]", key) for key, arg in named.items()
    }
    taker.parameters.are_arguments = False
    title = str(getattr(function, "__name__", "function"))
    return _Call(title, span, callee, staged, names, keywords)


def _translation(taker: Inputs, staged: _Call, writes: bool, ending: str) -> Translation:
    program, guards, outputs = builder.current(), taker.guards, Outputs(taker, shares=writes)
    gradients = "None" if writes else outputs.gradients(staged.args)
    layout, leave = _run(staged, outputs, writes)
    results = outputs.results or [0]  # a call that gives nothing would be dropped, errors and all
    if len(results) == 1:
        leave.insert(0, "r = (r,)")
    body, sources = builder.block(program.scopes[0], results), taker.parameters.sources
    types = tuple(map(type_of, results))
    entry = Definition(staged.title, staged.span, tuple(sources), types, body)
    text, name, has_doubles = print_program(
        entry, has_company=bool(program.sources or ending), ending=ending or ".py"
    )
    has_singles = any(isinstance(x.value, Array) and x.value.dtype.char in "fF" for x in taker.lent)
    is_single = has_singles and not (has_doubles or program.has_doubles)
    floats = guards.constants[FLOATS] = "float32" if is_single else "float64"
    enter = [
        *guards.tried(),
        *effects.overlap_checks(taker, allows_twins=writes),
        f"return {tuple_of(sources.values())}, {tuple_of(outputs.objects)}",
    ]
    return Translation(
        sources=(*program.sources, text),
        cpp=tuple(program.cpp),
        entry=name,
        floats=floats,
        result=layout,
        raised=program.exceptions,
        definition=entry,
        arguments=staged.names,
        written=(
            *(lent.cell.name for lent in effects.written(taker)),
            *(cell.name for cell in taker.globals.values() if cell.has_changed),
        ),
        enter=guards.compiled("enter", "function, args, named", enter),
        leave=guards.compiled("leave", "r, o", leave),
        gradients=guards.compiled("gradients", "r", [f"return {gradients}"]),
    )


def _run(staged: _Call, outputs: Outputs, writes: bool) -> tuple[Layout, list[str]]:
    """Stages the call. Gives the layout of its value, and the lines of `leave`."""
    try:
        value = call(staged.callee, *staged.args, **staged.keywords)
        builder.current().span = staged.span
        if not writes:
            return outputs.layout(value), [f"return {outputs.returned(value)}"]
        effects.check_current(outputs.inputs)
        written = effects.written(outputs.inputs)
        boxes = [lent.cell for lent in written if isinstance(lent.cell, Mutable)]
        assigned = effects.assigned(outputs.inputs)
        shared = outputs.repeated([value, *boxes, *(each for _, each in assigned)])
        layout, result = outputs.layout(value), outputs.returned(value)
        stores = [effects.write_back(lent, outputs) for lent in written]
        stores += [effects.assign_back(cell, each, outputs) for cell, each in assigned]
        return layout, [*shared, *stores, f"return {result}"]
    except Diverges:
        return outputs.layout(0.0), [f"return {outputs.returned(0.0)}"]


def overload(target: object) -> Callable[[F], F]:
    """A user's rule wins over the library's, and over translations that were made without it."""
    has_rule(target)  # which loads the library's
    FOLDED.discard(target)
    _overloads.append(target)
    return dispatch.overload(target)
