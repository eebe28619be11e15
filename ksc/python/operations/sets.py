"""Sets, whose members are known at compile time. The content of one is a dict with them as keys.

Their order is not known: Python's depends on hashes and on the set's history.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

from ksc.python.code.faults import fail
from ksc.python.control.iteration import Body, for_each
from ksc.python.dispatch import intrinsic
from ksc.python.operations.containers import key_of
from ksc.python.values.cells import Value
from ksc.python.values.objects import Mutable, new_set, set_members


def _member(value: Value) -> Hashable:
    if isinstance(value, Mutable) and value.kind.__hash__ is None:
        fail(TypeError, f"unhashable type: {value.kind.__name__!r}")
    return key_of(value, "a member of a set")


@intrinsic(set)
def to_set(iterable: Value = (), /) -> Mutable:
    if (members := set_members(iterable)) is not None:
        return new_set(members)
    made = new_set(())
    for_each(iterable, Body(partial(add, made)))
    return made


@intrinsic(frozenset)
def _frozen(iterable: Value = (), /) -> frozenset[Value]:
    return frozenset(to_set(iterable).fields())


@intrinsic(set.add)
def add(target: Mutable, value: Value, /) -> None:
    if (member := _member(value)) not in target.fields():
        target.set({**target.fields(), member: None})


@intrinsic(set.discard)
def _discard(target: Mutable, value: Value, /) -> None:
    if (member := _member(value)) in target.fields():
        target.set(dict.fromkeys(each for each in target.fields() if each not in {member}))


@intrinsic(set.remove)
def _remove(target: Mutable, value: Value, /) -> None:
    if (member := _member(value)) not in target.fields():
        fail(KeyError, repr(member))
    _discard(target, member)


def _applied(name: str, target: Value, /, *others: Value) -> Value:
    """Python's own method, on a copy."""
    kind = set if isinstance(target, Mutable) else frozenset
    copy = kind(before := _frozen(target))
    result = getattr(copy, name)(*map(_frozen, others))
    has_changed = set(map(repr, copy)) != set(map(repr, before))  # 1 is not 1.0
    if isinstance(target, Mutable) and has_changed:
        target.set(new_set(copy).value)
    return new_set(result) if isinstance(result, set) else result


_COMBINATIONS = "intersection", "difference", "symmetric_difference"
for _name in (*_COMBINATIONS, "union", "copy", "issubset", "issuperset", "isdisjoint"):
    intrinsic(getattr(set, _name), getattr(frozenset, _name))(partial(_applied, _name))
for _name in (*(f"{each}_update" for each in _COMBINATIONS), "update", "clear"):
    intrinsic(getattr(set, _name))(partial(_applied, _name))
