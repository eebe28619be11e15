"""Subscripts, iteration and methods of tuples, lists, dicts and ranges."""

from __future__ import annotations

import copy
import operator
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from types import GenericAlias
from typing import Any

from ksc.python.code import builder, integers
from ksc.python.code.faults import fail, refuse, require
from ksc.python.code.terms import Int
from ksc.python.control.branches import branch, by_cases, title
from ksc.python.control.iteration import Body, Items, OneShot, for_each, items_of, prefer_constant
from ksc.python.dispatch import Intrinsic, adopt, attribute, call, has_rule, intrinsic
from ksc.python.hooks import KsModule
from ksc.python.operations import indexing
from ksc.python.operations.creation import as_array
from ksc.python.operations.operators import binary, special, truth
from ksc.python.values import lists
from ksc.python.values.arrays import Array, kept_order
from ksc.python.values.cells import Shared, Staged, Value, region
from ksc.python.values.layouts import Number, Rows
from ksc.python.values.numbers import Origin, Scalar, is_number, python_int, scalar
from ksc.python.values.objects import (
    DICTS,
    Instance,
    Missing,
    Mutable,
    OneOf,
    Range,
    description,
    integer,
    is_constant,
    is_instance,
    known,
    present,
    set_members,
)
from ksc.python.values.packing import as_rows, assembled


def is_dict(value: Value) -> bool:
    return isinstance(value, Mutable) and value.kind in DICTS


def key_of(value: Value, role: str = "a key of a dict") -> Hashable:
    if isinstance(value, Staged):
        for atom in value.unknowns:
            prefer_constant(atom)
    return known(value, role)


@dataclass(eq=False, slots=True)
class Lookup(Staged):
    """A dict of the process's that is read one key at a time. It gives None for a missing one."""

    find: Callable[[Hashable], Value]

    def get(self, key: Value, default: Value = None) -> Value:
        return default if (found := self.find(key_of(key))) is None else found


@attribute.register
def _(table: Lookup, name: str) -> Value:
    methods = {"get": table.get, "__contains__": lambda key: table.get(key) is not None}
    return Intrinsic(methods[name]) if name in methods else NotImplemented  # type: ignore[arg-type]


# Iteration


@items_of.register(tuple)
@items_of.register(str)
def _(items: tuple[Value, ...] | str) -> Items:
    return Items(len(items), lambda i: lists.item_at(list(items), i), len(items))


@items_of.register
def _(box: Mutable) -> Items:
    if is_dict(box):
        return items_of(tuple(box.fields()))
    if box.kind is set:
        return items_of(set_members(box))
    if not lists.is_list(box):
        return _of_instance(box)
    content = lists.content_of(box)
    count = lists.length(content)

    def at(i: Int) -> Value:
        return lists.item_at(lists.content_of(box), i)

    def check() -> None:
        if lists.length(lists.content_of(box)) != count:
            refuse(
                "this loop changes the length of the list that it runs over",
                "Use `while`, with an index.",
            )

    return Items(count, at, len(content) if isinstance(content, list) else None, check)


@items_of.register(frozenset)
def _(members: frozenset[Value]) -> Items:
    if len(members) > 1:
        refuse("ksc does not know the order of a set", "Use sorted(), or a list.")
    return items_of(tuple(members))


@items_of.register(Instance)
def _of_instance(instance: Value) -> Items:
    found = special(instance, "__iter__")
    return items_of.dispatch(object)(instance) if found is NotImplemented else items_of(found)


@items_of.register
def _(array: Array) -> Items:
    if not array.rank:
        fail(TypeError, "iteration over a 0-d array")
    return Items(array.shape[0], lambda i: indexing.read(array, python_int(i)))


@items_of.register
def _(numbers: Range) -> Items:
    return Items(
        numbers.count, lambda i: python_int(numbers.start + integers.times(numbers.step, i))
    )


@items_of.register
def _(iterator: OneShot) -> Items:
    source = iterator.spend()
    return source if isinstance(source, Items) else _run_ahead(OneShot(source))


def _run_ahead(generator: OneShot) -> Items:
    """All its items are made at once, which is right unless it and their user share a change."""
    uses, now = region().uses, next(builder.current().serials)
    start = len(uses)
    items = items_of(to_list(generator))
    end, early = len(uses), {(cell, writes) for cell, writes in uses[start:] if cell.born < now}

    def check() -> None:
        for cell, writes in uses[end:]:
            if (cell, True) in early or (writes and (cell, False) in early):
                cause = f"this loop and a generator that it runs over both use {title(cell)}"
                refuse(f"{cause}, which changes", "Run over one generator, or over indices.")

    return replace(items, check=check)


@intrinsic(list)
def to_list(iterable: Value = ()) -> Mutable:
    if isinstance(iterable, tuple) or lists.is_list(iterable):
        return lists.new_list(lists.content_of(iterable))
    made = lists.new_list([])
    for_each(iterable, Body(lambda item: lists.extend(made, [item])))
    return made


def unpacked(iterable: Value, role: str) -> list[Value]:
    """All the items, whose number must be known at compile time."""
    items = items_of(iterable)
    if not isinstance(items.count, int):
        advice = "Use a list or an array, or name each item."
        refuse(f"the length of {role} must be known at compile time", advice, [items.count])
    return [items.at(k) for k in range(items.count)]


@intrinsic(tuple)
def to_tuple(iterable: Value = ()) -> Value:
    return tuple(unpacked(iterable, "a tuple"))


@intrinsic(len)
def length(value: Value) -> Value:
    if (found := special(value, "__len__")) is not NotImplemented:
        return found
    if (members := set_members(value)) is not None:
        return len(members)
    if isinstance(value, OneShot) or (
        is_instance(value) and not hasattr(getattr(value, "kind", tuple), "__len__")
    ):
        fail(TypeError, f"{description(value)} has no len()")
    if isinstance(value, Staged) and value.unknowns and not isinstance(value, Range):
        fail(TypeError, f"{description(value)} has no len()")
    return python_int(items_of(value).count)


# Subscripts


def _position(key: Value, content: lists.Content) -> Int:
    index = integer(key, "an index")
    if isinstance(content, list):
        prefer_constant(index)
        require(bool(content), IndexError, "index {} is out of range for size 0", index)
    return indexing.position(index, lists.length(content))


def _sliced(content: lists.Content, key: slice) -> lists.Content:
    if isinstance(content, list) and is_constant(key):
        return content[key]
    stride = indexing.resolve(key, lists.length(content))
    if content == [] or stride.count == 0:
        return []
    prefer_constant(stride.count + stride.start) if isinstance(content, list) else None
    return lists.gathered(
        as_rows(content, lists.common_item(content, needs=[stride.count])),
        stride.count,
        stride.at,
    )


@intrinsic(operator.getitem)
def get_item(value: Value, key: Value) -> Value:
    if isinstance(value, Array):
        return indexing.read(value, key)
    if is_number(value):
        return _of_number(scalar(value), key)
    if (found := special(value, "__getitem__", key)) is not NotImplemented:
        return found
    if isinstance(value, Mutable) and is_dict(value):
        if isinstance(key, Scalar):
            return _searched(list(value.fields().items()), key)
        if (key := key_of(key)) not in value.fields():
            fail(KeyError, repr(key))
        return value.fields()[key]
    if isinstance(value, Lookup):
        return value.get(key) or fail(KeyError, repr(key))
    if isinstance(value, tuple) and isinstance(key, slice):
        ends = known((key.start, key.stop, key.step), "a slice of a tuple")
        assert isinstance(ends, tuple)
        return value[slice(*ends)]
    if type(key) is int and key == -1 and (last := lists.last_item(value)) is not Missing.UNBOUND:
        return last
    if isinstance(value, tuple) or lists.is_list(value):
        content = lists.content_of(value)
        if isinstance(key, slice):
            return lists.new_list(_sliced(content, key))
        return lists.item_at(content, _position(key, content))
    if isinstance(value, Range):
        if not isinstance(key, slice):
            return items_of(value).at(indexing.position(integer(key, "an index"), value.count))
        stride = indexing.resolve(key, value.count)
        start = value.start + integers.times(value.step, stride.start)
        return Range(start, stride.count, integers.times(value.step, stride.step))
    if isinstance(value, Staged):
        refuse(
            f"ksc cannot take a subscript of {description(value)}",
            "Use an array, a list or a dict.",
        )
    method = getattr(type(value), "__getitem__", None)
    if has_rule(method):
        return call(method, value, key)
    if not isinstance(value, str | bytes | type | GenericAlias | KsModule):
        refuse(
            f"ksc cannot take a subscript of {description(value)}",
            "Use an array, a list or a dict.",
        )
    try:
        constant: Any = value
        return adopt(constant[known(key, "this subscript")])
    except (LookupError, TypeError) as error:
        fail(type(error), str(error))


def _of_number(x: Scalar, key: Value) -> Value:
    """One of NumPy's is read as a new array with no axes."""
    if x.origin is Origin.EITHER:
        refuse("this is Python's number or NumPy's, as the data decides", "Use np.asarray.")
    if x.origin is Origin.PYTHON:
        fail(TypeError, f"{x.python_type.__name__!r} object is not subscriptable")
    return indexing.read(as_array(x), key)


def _searched(items: Sequence[tuple[Value, Value]], key: Scalar) -> Value:
    """For a key that the data decides."""
    prefer_constant(key.atom)
    if not items:
        fail(KeyError, "the dict has no such key")
    (first, value), *rest = items
    return branch(truth(binary("eq", key, first)), lambda: value, lambda: _searched(rest, key))


@intrinsic(operator.setitem, takes_none=True)
def set_item(target: Value, key: Value, value: Value) -> None:
    target = present(target)
    if isinstance(target, Array):
        indexing.write(target, key, present(value))
    elif isinstance(target, Mutable) and is_dict(target):
        if target.fields().get(key := key_of(key), target) is not value:
            target.set({**target.fields(), key: value})
    elif isinstance(target, Mutable) and lists.is_list(target):
        content = lists.content_of(target)
        if isinstance(key, slice):
            _set_slice(target, key, lists.content_of(to_list(value)))
        elif not (
            isinstance(i := _position(key, content), int)
            and isinstance(content, list)
            and content[i] is value
        ):
            target.set(lists.with_item(content, i, value))
    elif special(target, "__setitem__", key, value) is NotImplemented:
        if is_instance(target) and not isinstance(target, tuple):
            refuse(
                f"ksc cannot set an item of {description(target)}",
                "Use an array, a list or a dict.",
            )
        fail(TypeError, f"{description(target)} does not support item assignment")


def modify_item(container: Value, key: Value, change: Callable[[Value], object]) -> None:
    if isinstance(container, Mutable) and lists.is_list(container) and is_number(key):
        lists.modify(container, _position(key, lists.content_of(container)), change)
    else:
        change(by_cases(get_item, container, key))


def _set_slice(target: Mutable, key: slice, items: lists.Content) -> None:
    content = lists.content_of(target)
    if key.step is not None:
        refuse("ksc cannot assign to a slice of a list that has a step", "Use an array, or a loop.")
    stride = indexing.resolve(key, lists.length(content))
    before = _sliced(content, slice(python_int(stride.start)))
    after = _sliced(content, slice(python_int(stride.start + stride.count), None))
    target.set(lists.concatenated(lists.concatenated(before, items), after))


@intrinsic(operator.delitem)
def delete_item(target: Value, key: Value) -> None:
    if isinstance(target, Mutable) and lists.is_list(target) and isinstance(key, slice):
        _set_slice(target, key, [])
    else:
        call(dict.pop if is_dict(target) else list.pop, target, key)


# Methods. Those that need a loop are in the library.


@intrinsic(list.append, takes_none=True)
def append(target: Mutable, item: Value) -> None:
    lists.extend(target, [item])


@intrinsic(list.extend)
def extend(target: Mutable, items: Value) -> None:
    lists.extend(target, lists.content_of(to_list(items)))


@intrinsic(list.pop)
def pop(target: Mutable, index: Value = -1) -> Value:
    content = lists.content_of(target)
    require(integers.less(0, lists.length(content)), IndexError, "pop from empty list")
    i = lists.length(content) - 1 if index == -1 else _position(index, content)
    item = lists.item_at(content, i)
    if isinstance(content, Rows) and i == content.count - 1:
        target.set(Rows(integers.maximum(0, i), content.item, content.columns, content.members))
    else:
        _set_slice(target, slice(python_int(i), python_int(i + 1)), [])
    return item


@intrinsic(dict, takes_none=True)
def to_dict(source: Value = (), /, **named: Value) -> Mutable:
    if isinstance(source, Mutable) and is_dict(source):
        return Mutable(dict, dict([*source.fields().items(), *named.items()]))
    pairs = [unpacked(pair, "an item of a dict") for pair in unpacked(source, "a dict")]
    return Mutable(dict, dict([*((key_of(key), value) for key, value in pairs), *named.items()]))


@intrinsic(OrderedDict, takes_none=True)
def _(source: Value = (), /, **named: Value) -> Mutable:
    return Mutable(OrderedDict, to_dict(source, **named).fields())


@intrinsic(dict.update, takes_none=True)
def update(target: Mutable, source: Value = (), /, **named: Value) -> None:
    target.set({**target.fields(), **to_dict(source, **named).fields()})


@intrinsic(dict.pop, takes_none=True)
def pop_key(target: Mutable, key: Value, *default: Value) -> Value:
    if (key := key_of(key)) not in target.fields():
        return default[0] if default else fail(KeyError, repr(key))
    fields = dict(target.fields())
    found = fields.pop(key)
    target.set(fields)
    return found


@intrinsic(dict.get, takes_none=True)
def get(target: Mutable, key: Value, default: Value = None) -> Value:
    return target.fields().get(key_of(key), default)


@dataclass(eq=False, slots=True)
class _View(Staged):
    """It reads each value when its turn comes."""

    box: Mutable
    pick: Callable[[tuple[Value, Value]], Value]  # from a key and its value

    def __bool__(self) -> bool:
        return bool(self.box.fields())


@items_of.register
def _(view: _View) -> Items:
    keys = list(view.box.fields())

    def at(i: Int) -> Value:
        return lists.item_at(list(map(view.pick, view.box.fields().items())), i)

    def check() -> None:
        if list(view.box.fields()) != keys:
            fail(RuntimeError, "dictionary changed size during iteration")

    return Items(len(keys), at, len(keys), check)


intrinsic(dict.keys)(lambda box: _View(box, operator.itemgetter(0)))
intrinsic(dict.values)(lambda box: _View(box, operator.itemgetter(1)))
intrinsic(dict.items)(lambda box: _View(box, tuple))
intrinsic(dict.copy)(lambda box: Mutable(box.kind, box.fields()))
intrinsic(list.copy)(lambda box: to_list(box))
intrinsic(slice, takes_none=True)(lambda *ends: slice(*ends))


@intrinsic(copy.copy)
def shallow_copy(value: Value) -> Value:
    if isinstance(value, Instance) and not callable(value.original):
        refuse(f"ksc cannot copy {description(value)}", "Make it a dataclass, or copy it outside.")
    if isinstance(value, Mutable):
        return Mutable(value.kind, value.get())
    return value.copy(kept_order(value)) if isinstance(value, Array) else value


@intrinsic(copy.deepcopy)
def deep_copy(value: Value) -> Value:
    copies: dict[int, Value] = {}

    def copied(part: Value) -> Value:
        if id(part) not in copies:
            made = copies[id(part)] = shallow_copy(part)
            if isinstance(made, Mutable):
                made.value = copied(made.value)
            elif isinstance(made, Rows):
                if not (made.is_distinct or isinstance(made.item, Number)):
                    refuse(
                        "ksc cannot copy this list",
                        "Copy its items in a comprehension.",
                        made.unknowns,
                    )
                copies[id(part)] = replace(made, members=Shared(made.members.get()))
            elif isinstance(made, OneOf):
                copies[id(part)] = OneOf(tuple((holds, copied(x)) for holds, x in made.cases))
            elif isinstance(made, dict):
                copies[id(part)] = {key: copied(member) for key, member in made.items()}
            elif isinstance(made, tuple | list):
                copies[id(part)] = assembled(type(made), list(map(copied, made)))
        return copies[id(part)]

    return copied(value)
