"""A call of a Python function, as a `.ks` program and the Python that goes round it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ksc.lang.errors import CompileError, Source
from ksc.python import dispatch, library, operations  # noqa: F401  (they register their rules)
from ksc.python.boundary import inputs, outputs
from ksc.python.boundary.inputs import Inputs, Lent
from ksc.python.code import builder
from ksc.python.code.faults import Diverges, Refusal, refuse
from ksc.python.code.printer import print_program
from ksc.python.code.terms import Atom, Definition, Term, type_of
from ksc.python.dispatch import FOLDED, F, call, has_rule, origin, parameter_names
from ksc.python.evaluator import functions, source  # noqa: F401  (it registers how they are called)
from ksc.python.hooks import Foreign, Memory, Step
from ksc.python.values.arrays import Array, stored
from ksc.python.values.cells import Region, Value
from ksc.python.values.layouts import (
    Clash,
    Grid,
    Layout,
    Number,
    Rows,
    describe,
    opened,
    parts_of,
)
from ksc.python.values.numbers import is_double
from ksc.python.values.objects import Mutable
from ksc.python.values.packing import Packed
from ksc.python.values.tangents import tangent_layout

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
        found = list(outputs.cotangents(self.result, value)) or [None]
        return found[0] if len(found) == 1 else tuple(found)


def translate(
    function: object,
    steps: Sequence[Step],
    args: Sequence[object],
    named: Mapping[str, object],
    memory: Memory,
    *,
    writes: bool = True,
    ending: str = "",
) -> Translation:
    """Unless it `writes`, the function leaves its arguments alone, and returns only new objects.

    With an `ending` for its functions' names, the text may be part of a larger program.
    """
    dispatch.load_pending()
    pinned, twins = set(memory.pinned), set[int]()
    while True:
        taker = Inputs(memory, pinned, twins)
        with builder.building(builder.Builder(Region(0))) as program, inputs.taking(taker):
            program.stretches, program.float_powers = memory.stretches, memory.float_powers
            try:
                translator = _Translator(taker, writes, ending)
                translation = translator.run(function, steps, args, named)
            except Refusal as refusal:
                wishes = (
                    taker.pins_for(refusal.needs),
                    *(taker.pins_for([c]) for c in refusal.conditions),
                    taker.lists,
                )
                if not (more := next(filter(None, (wish - pinned for wish in wishes)), None)):
                    raise refusal.error() from None
                pinned |= more  # see Note [Pins]
            else:
                if translator.twins <= twins:
                    memory.pinned = pinned
                    return translation
                twins |= translator.twins


class _Translator:
    def __init__(self, taker: Inputs, writes: bool, ending: str) -> None:
        self.taker, self.writes, self.ending = taker, writes, ending
        self.writer = outputs.Writer(taker)
        self.results: list[Atom] = []
        self.checks: list[str] = []
        self.twins: set[int] = set()  # see `Inputs`

    def run(
        self,
        function: object,
        steps: Sequence[Step],
        args: Sequence[object],
        named: Mapping[str, object],
    ) -> Translation:
        taker, program = self.taker, builder.current()
        taker.guard(
            f"len(args) == {len(args)} and "
            + (f"tuple(named) == {taker.constant(tuple(named))}" if named else "not named")
        )
        taker.guard(f"len({taker.constant(_overloads)}) == {len(_overloads)}")
        plain = taker.take(function, "function", "function")
        _, span = origin(plain) or ("", None)
        program.span = span
        callee = inputs.transformed(plain, steps)
        names = [
            *parameter_names(callee),
            *(f"argument{k}" for k in range(len(parameter_names(callee)), len(args))),
        ]
        taker.takes_arguments = True
        staged = [taker.take(arg, f"args[{k}]", names[k]) for k, arg in enumerate(args)]
        keywords = {
            key: taker.take(arg, f"named[{taker.constant(key)}]", key) for key, arg in named.items()
        }
        taker.takes_arguments = False
        gradients = self._gradients(tuple(staged))
        lines: list[str] = []
        try:
            value = call(callee, *staged, **keywords)
            program.span = span
            lines = self._repeated(value) if self.writes else []
            layout = self._layout(value)
            result = self._returned(layout, value)
            lines += [
                self._write_back(lent)
                for lent in taker.lent
                if self.writes and self._is_written(lent)
            ]
        except Diverges:
            layout = self._layout(0.0)
            result = self._returned(layout, 0.0)
        self._check_overlap()
        if not self.results:  # a call that gives nothing would be dropped, and its errors with it
            self.results.append(0)
        lines = ["r = (r,)"] * (len(self.results) == 1) + lines
        types, body = (
            tuple(map(type_of, self.results)),
            builder.block(program.scopes[0], self.results),
        )
        title = str(getattr(function, "__name__", "function"))
        entry = Definition(title, span, tuple(taker.params), types, body)
        text, name, has_doubles = print_program(
            entry, has_company=bool(program.sources or self.ending), ending=self.ending or ".py"
        )
        has_singles = any(
            isinstance(each.value, Array) and each.value.dtype.char in "fF" for each in taker.lent
        )
        is_single = has_singles and not (has_doubles or program.has_doubles)
        floats = taker.constants["floats"] = "float32" if is_single else "float64"
        fetch = [f"    {line}" for line in taker.lines]
        given = f"{_tuple(taker.leaves)}, {_tuple(self.writer.objects)}"
        enter = [
            "try:",
            *fetch,
            "except (AttributeError, LookupError, TypeError, ValueError): return None",
            *self.checks,
            f"return {given}",
        ]
        return Translation(
            (*program.sources, text),
            tuple(program.cpp),
            name,
            floats,
            layout,
            program.exceptions,
            entry,
            tuple(names[: len(args)]),
            tuple(
                x.cell.name
                for x in taker.lent
                if x.cell.written_at and x.cell.value is not x.initial
            ),
            outputs.compiled("enter", "function, args, named", enter, taker.constants),
            outputs.compiled("leave", "r, o", [*lines, f"return {result}"], taker.constants),
            outputs.compiled("gradients", "r", [f"return {gradients}"], taker.constants),
        )

    def _gradients(self, args: tuple[Value, ...]) -> str:
        """Each float among the arguments is a parameter, or stands for one that is complex."""
        if self.writes:
            return "None"
        layout = opened(describe(args, 0))
        places = {param: f"r[{k}]" for k, param in enumerate(self.taker.params)}

        def place(atom: Atom) -> str:
            if not isinstance(atom, Term):
                return "None"
            return places.get(atom) or place(atom.call.operands[0] if atom.call else "")

        return self.writer.value(tangent_layout(layout), map(place, Packed(layout, args).atoms))

    def _layout(self, value: Value) -> Layout:
        layout = opened(
            describe(value, 0), lambda each: self.writes and bool(self.writer.name_of(each))
        )
        if isinstance(layout, Clash):
            refuse(f"the result {layout.cause}", "Return numbers, arrays, and containers of them.")
        return layout

    def _returned(self, layout: Layout, value: Value) -> str:
        start, numbers = (
            len(self.results),
            (x for x in parts_of(layout) if isinstance(x, Number | Grid)),
        )
        builder.current().has_doubles |= any(is_double(x.dtype) for x in numbers)
        self.results += map(outputs.exported, Packed(layout, value, trims=True).atoms)
        return self.writer.value(layout, (f"r[{k}]" for k in itertools.count(start)))

    def _repeated(self, value: Value) -> list[str]:
        """An object that is in the result twice is made once, before the rest."""
        lines: list[str] = []
        seen: set[int] = set()

        def visit(part: Value) -> None:
            content = part.get() if isinstance(part, Mutable) and id(part) not in seen else part
            if isinstance(content, tuple | list | dict):
                for member in content.values() if isinstance(content, dict) else content:
                    visit(member)
            if (
                isinstance(part, Array | Mutable)
                and id(part) in seen
                and not self.writer.name_of(part)
            ):
                lines.append(f"m{len(lines)} = {self._returned(self._layout(part), part)}")
                self.writer.made[id(part)] = f"m{len(lines) - 1}"
            seen.add(id(part))

        visit(
            (
                value,
                *(
                    x.cell
                    for x in self.taker.lent
                    if isinstance(x.cell, Mutable) and self._is_written(x)
                ),
            )
        )
        return lines

    def _is_written(self, lent: Lent) -> bool:
        content = lent.cell.get()
        if isinstance(content, Rows):
            content.members.get()
        return content is not lent.initial and lent.cell.written_at is not None

    def _write_back(self, lent: Lent) -> str:
        target = self.writer.object(lent.path)
        if isinstance(lent.value, Array):
            whole = stored(lent.value.base.tensor(), lent.value.base.shape, lent.value.dtype)
            content = self._returned(self._layout(whole), whole)
            return f"{self.taker.constant(outputs.store)}({target}, {content})"
        now, before = lent.cell.value, lent.initial
        if isinstance(before, Rows) and isinstance(before.item, Grid):
            refuse("ksc cannot change this list of arrays", "Return a new list.", before.unknowns)
        if (
            isinstance(now, dict)
            and isinstance(before, dict)
            and list(now)[: len(before)] == list(before)
        ):
            changed = {key: x for key, x in now.items() if before.get(key, now) is not x}
            content = self._returned(self._layout(changed), changed)
            return f"{self.taker.constant(outputs.update)}({target}, {content})"
        content = self._returned(self._layout(lent.cell.value), lent.cell.value)
        return f"{self.taker.constant(outputs.overwrite)}({target}, {content})"

    def _check_overlap(self) -> None:
        """Each of the caller's objects has its own cell, so those that are written must differ."""
        taker = self.taker
        for first, second in itertools.combinations(taker.lent, 2):
            span, a, b = first.cell.written_at or second.cell.written_at, first.path, second.path
            if not span:
                continue
            if self.writes and type(first.value) is type(second.value):
                self.checks.append(f"if {a} is {b}: return None")
                if taker.originals[a] is taker.originals[b]:
                    self.twins.add(id(taker.originals[a]))
            tests = [f"{a} is {b}"] * (type(first.value) is type(second.value) and not self.writes)
            if _has_arrays(first) and _has_arrays(second):
                tests.append(f"{taker.constant(_overlap)}({a}, {b})")
            names = f"`{first.cell.name}` or `{second.cell.name}`"
            cause = f"this writes to {names}, which share their memory in this call"
            error = taker.constant(partial(CompileError, f"{cause}\nPass a copy of one.", span))
            self.checks += [f"if {test}: raise {error}()" for test in tests]


def _has_arrays(lent: Lent) -> bool:
    is_list = isinstance(lent.initial, Rows) and isinstance(lent.initial.item, Grid)
    return is_list or isinstance(lent.value, Array)


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


def _overlap(a: Any, b: Any) -> bool:
    if isinstance(a, list) or isinstance(b, list):
        return any(_overlap(b, x) for x in a) if isinstance(a, list) else _overlap(b, a)
    if isinstance(a, Foreign) or isinstance(b, Foreign):  # it is a value, and nothing writes to it
        return False
    if a.base is None and b.base is None:
        return a is b and bool(a.size)
    return bool(np.shares_memory(a, b))


def overload(target: object) -> Callable[[F], F]:
    """A user's rule wins over the library's, and over translations that were made without it."""
    has_rule(target)  # which loads the library's
    FOLDED.discard(target)
    _overloads.append(target)
    return dispatch.overload(target)
