"""What a call does to the caller's objects, and the Python that does it once the program ends."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ksc.lang.errors import CompileError
from ksc.python.boundary.inputs import Inputs, Lent
from ksc.python.boundary.outputs import Outputs, update
from ksc.python.code import builder
from ksc.python.code.faults import refuse
from ksc.python.hooks import Foreign
from ksc.python.values.arrays import Array, Order, stored
from ksc.python.values.cells import Global, Shared, Value
from ksc.python.values.layouts import Grid, Rows
from ksc.python.values.objects import OneOf, bound, set_members


def written(inputs: Inputs) -> list[Lent]:
    return [x for x in inputs.lent if x.cell.written_at and x.cell.value is not x.initial]


def assigned(inputs: Inputs) -> list[tuple[Global, Value]]:
    """The globals that have new values."""
    changed = [cell for cell in inputs.globals.values() if cell.has_changed]
    lent = {each.cell for each in inputs.lent}
    for cell in changed:
        # It would get a copy, and so part from the other names of the caller's object.
        if any(lent.intersection(part.candidates[1:]) for part in _cells_in(cell.value, set())):
            cause = f"the data decides whether the global `{cell.name}` is left with an old object"
            with builder.located(cell.written_at):
                refuse(cause, "Write into it with `[:]`, or assign a copy on every path.")
    return [(cell, bound(cell.value, f"the global `{cell.name}`")) for cell in changed]


def _cells_in(value: Value, seen: set[Shared]) -> Iterator[Shared]:
    if isinstance(value, Array | Rows):
        yield value.base if isinstance(value, Array) else value.members
    elif isinstance(value, Shared) and value not in seen:
        seen.add(value)
        yield value
        yield from _cells_in(value.value, seen)
    elif isinstance(value, OneOf):
        yield from _cells_in([case for _, case in value.cases], seen)
    elif isinstance(value, tuple | list | dict):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _cells_in(member, seen)


def assign_back(cell: Global, value: Value, outputs: Outputs) -> str:
    with builder.located(cell.written_at):
        made = outputs.returned(value)
    return f"{outputs.constant(cell.home)}[{outputs.constant(cell.name)}] = {made}"


def check_current(inputs: Inputs) -> None:
    """The caller will read all of its objects, and a read of a stale cell is refused."""
    for lent in inputs.lent:
        if isinstance(content := lent.cell.get(), Rows):
            content.members.get()


def write_back(lent: Lent, outputs: Outputs) -> str:
    now, before = lent.cell.value, lent.initial
    if isinstance(before, Rows) and isinstance(before.item, Grid):
        refuse("ksc cannot change this list of arrays", "Return a new list.", before.unknowns)
    action: object = _overwrite
    if isinstance(array := lent.value, Array):
        action, now = _store, stored(array.base.tensor(), array.base.shape, array.dtype)
    elif set_members(lent.value) is not None:
        action = _overwrite
    elif isinstance(now, dict) and isinstance(before, dict) and _keeps_keys(before, now):
        action, now = update, {key: x for key, x in now.items() if before.get(key, now) is not x}
    return f"{outputs.constant(action)}({outputs.object(lent.path)}, {outputs.returned(now)})"


def _keeps_keys(before: dict[Any, Any], now: dict[Any, Any]) -> bool:
    return list(now)[: len(before)] == list(before)


def _store(target: Any, content: Any) -> None:
    """An array that cannot be written is no fault unless the write was reached."""
    try:
        target[...] = content
    except ValueError:
        if not np.array_equal(target, content, equal_nan=True):
            raise


def _overwrite(target: Any, content: Any) -> None:
    if isinstance(target, list):
        target[:] = content
    elif isinstance(target, set):
        target.clear()
        target.update(content)
    else:
        (target if isinstance(target, dict) else vars(target)).clear()
        update(target, content)


def _rivals(inputs: Inputs) -> Iterator[tuple[Lent, Lent]]:
    """Each of the caller's objects has its own cell, so one that is written must be no other."""
    pairs = itertools.combinations(inputs.lent, 2)
    return ((a, b) for a, b in pairs if a.cell.written_at or b.cell.written_at)


def twins(inputs: Inputs) -> set[int]:
    """The `id`s of the objects that should have had one cell, and in this translation have two."""
    ids = {path: id(original) for path, original in inputs.guards.originals.items()}
    return {ids[a.path] for a, b in _rivals(inputs) if ids[a.path] == ids[b.path]}


def overlap_checks(inputs: Inputs, *, allows_twins: bool) -> Iterator[str]:
    constant = inputs.guards.constant
    for lent in written(inputs):
        if isinstance(lent.value, Array) and lent.value.order < Order.CONTIGUOUS:
            cause = f"this writes to `{lent.cell.name}`, whose elements may overlap\nPass a copy."
            error = partial(CompileError, cause, lent.cell.written_at)
            yield f"if {constant(_overlaps_itself)}({lent.path}): raise {constant(error)}()"
    for a, b in _rivals(inputs):
        cause = (
            f"this writes to `{a.cell.name}` or `{b.cell.name}`, "
            "which share their memory in this call\nPass a copy of one."
        )
        error = partial(CompileError, cause, a.cell.written_at or b.cell.written_at)
        fail = f"raise {constant(error)}()"
        if type(a.value) is type(b.value):
            yield f"if {a.path} is {b.path}: {'return None' if allows_twins else fail}"
        if _has_arrays(a) and _has_arrays(b):
            yield f"if {constant(_overlap)}({a.path}, {b.path}): {fail}"


def _has_arrays(lent: Lent) -> bool:
    is_list = isinstance(lent.initial, Rows) and isinstance(lent.initial.item, Grid)
    return is_list or isinstance(lent.value, Array)


def _overlaps_itself(array: Any) -> bool:
    """It cannot if each stride clears all that the smaller ones reach."""
    reach = array.itemsize
    for stride, n in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if n > 1 and stride < reach:
            return bool(array.size and array.flags.writeable)
        reach += stride * (n - 1)
    return False


def _overlap(a: Any, b: Any) -> bool:
    if isinstance(a, list) or isinstance(b, list):
        return any(_overlap(b, x) for x in a) if isinstance(a, list) else _overlap(b, a)
    if isinstance(a, Foreign) or isinstance(b, Foreign):  # it is a value, and nothing writes to it
        return False
    if a.base is None and b.base is None:
        return a is b and bool(a.size)
    return bool(np.shares_memory(a, b))
