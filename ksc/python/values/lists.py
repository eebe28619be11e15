"""Lists, whose length may be known at compile time or not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ksc.lang.types import BOOL, FLOAT, INTEGER, Tensor
from ksc.python.code import builder, integers, tensors
from ksc.python.code.faults import refuse, require
from ksc.python.code.terms import Atom, Int, Term, terms_in
from ksc.python.values.cells import Region, Shared, Value, Write
from ksc.python.values.layouts import Clash, Layout, Listing, Rows, describe, listing
from ksc.python.values.objects import UNWATCHED, Missing, Mutable, OneOf, Unusable, narrowed
from ksc.python.values.packing import Packed, as_rows, row

Content = list[Value] | Rows

_FLAT = [Tensor(1, t) for t in (FLOAT, INTEGER, BOOL)]


def new_list(items: Sequence[Value] | Rows) -> Mutable:
    return Mutable(list, items if isinstance(items, Rows) else list(items))


def is_list(value: Value) -> bool:
    return isinstance(value, Mutable) and value.kind is list


def content_of(value: Value) -> Content:
    """Of a list or a tuple."""
    content = value.get() if isinstance(value, Mutable) else value
    if isinstance(content, tuple):
        return list(content)
    assert isinstance(content, list | Rows)
    return content


def length(content: Content) -> Int:
    return content.count if isinstance(content, Rows) else len(content)


def common_item(*contents: Content, needs: Sequence[Atom] = ()) -> Layout:
    joined = listing(*(describe(content, builder.depth()) for content in contents))
    if not isinstance(joined, Listing):
        assert isinstance(joined, Clash)
        advice = "Where the data decides a list's length or index, give its items one type."
        counts = [content.count for content in contents if isinstance(content, Rows)]
        refuse(f"this list {joined.cause}", advice, [*needs, *counts])
    return joined.item


def item_at(content: Content, index: Int) -> Value:
    """The index is in range."""
    if isinstance(content, list) and isinstance(index, int):
        return content[index]
    require(content != [], IndexError, "index {} is out of range for size 0", index)
    return row(as_rows(content, common_item(content, needs=[index])), index)


def with_item(content: Content, index: Int, value: Value) -> Content:
    """The index is in range, or just past the end."""
    if isinstance(content, list) and isinstance(index, int):
        return [*content[:index], value, *content[index + 1 :]]
    rows = as_rows(content, common_item(content, [value], needs=[index]))
    packed, is_new = Packed(rows.item, value), index == rows.count
    columns = [
        builder.emit("$append", column.type, index, atom, column)
        if is_new
        else tensors.updated(column, (index,), atom)
        for column, atom in zip(rows.columns, packed.atoms, strict=True)
    ]
    members = _summary([*rows.members.candidates, *packed.candidates])
    is_apart = set(rows.members.candidates).isdisjoint(packed.candidates)
    return Rows(
        rows.count + is_new,
        rows.item,
        _terms(columns),
        members,
        is_apart and is_distinct(content, [value]),
    )


def modify(target: Mutable, index: Int, change: Callable[[Value], object]) -> None:
    """Has an item changed in place. The index is in range.

    `Rows` hold copies, so this is exact only if no other item is the same object. Then whatever
    else may hold the item goes stale, as other lists do that were made from this one.
    """
    content = content_of(target)
    if (isinstance(content, list) and isinstance(index, int)) or not is_distinct(content):
        change(item_at(content, index))
        return
    rows = as_rows(content, common_item(content, needs=[index]))
    change(item := row(rows, index, is_borrowed=True))
    rows.members.get()
    if target.value is not content:
        refuse("this changes a list while it changes one of its items", "Do one after the other.")
    changed = with_item(replace(rows, members=Shared(None), is_distinct=True), index, item)
    rows.members.set(None)
    rows.members.stale.write((Write(None, builder.current().span),))
    target.set(changed)


def is_distinct(*contents: Content) -> bool:
    joined = listing(*(describe(content, builder.depth()) for content in contents))
    return isinstance(joined, Listing) and joined.is_distinct


def gathered(rows: Rows, count: Int, source: Callable[[Int], Int]) -> Rows:
    def column(old: Term) -> Atom:
        return tensors.tabulate((count,), lambda i: tensors.element(old, (source(*i),)))

    rows.members.get()
    return Rows(count, rows.item, _terms(list(map(column, rows.columns))), rows.members)


def concatenated(first: Content, second: Content, *, grows: bool = False) -> Content:
    """If the first `grows`, as it may in every round of a loop, its room is used."""
    if first == [] or second == []:
        return second if first == [] else first
    if isinstance(second, list):
        for value in second:
            first = with_item(first, length(first), value)
        return first
    item = common_item(first, second)
    a, b = as_rows(first, item), as_rows(second, item)
    columns = [
        builder.emit(
            "$append_all" if grows and x.type in _FLAT else "$extend",
            x.type,
            a.count,
            x,
            b.count,
            y,
        )
        for x, y in zip(a.columns, b.columns, strict=True)
    ]
    members = _summary([*a.members.candidates, *b.members.candidates])
    are_apart = set(a.members.candidates).isdisjoint(b.members.candidates)
    return Rows(
        a.count + b.count, item, tuple(columns), members, are_apart and is_distinct(first, second)
    )


def extend(target: Mutable, items: Content, *, knows_last: bool = False) -> None:
    """It does not count as a read of the list. See Note [Growing lists]."""
    if target.stale.value:
        target.get()
    before, last = target.value, target.last.value
    assert isinstance(before, list | Rows)
    target.set(concatenated(before, items, grows=isinstance(before, Rows)))
    if last is not UNWATCHED and (knows_last or isinstance(items, list)):
        target.last.write(items[-1] if items and isinstance(items, list) else last)


def last_item(target: Value) -> Value:
    """A list's last item, if that can be told without reading the list; or `Missing.UNBOUND`."""
    if not (isinstance(target, Mutable) and is_list(target)) or target.stale.value:
        return Missing.UNBOUND
    if len(target.candidates) > 1:
        return Missing.UNBOUND
    content, scopes = target.value, builder.current().scopes
    is_changing = any(isinstance(scope, Region) and target in scope.saved for scope in scopes)
    is_settled = not is_changing and (target.written_in is None or target.written_in in scopes)
    if target.last.value is UNWATCHED and is_settled and isinstance(content, list) and content:
        target.last.value = content[-1]
    last = narrowed(target.last.value)
    cases = [case for _, case in last.cases] if isinstance(last, OneOf) else [last]
    is_lost = any(case is UNWATCHED or isinstance(case, Missing | Unusable) for case in cases)
    return Missing.UNBOUND if is_lost else last


def repeated(content: Content, times: Int) -> Content:
    times = integers.maximum(0, times)
    if content == [] or (isinstance(content, list) and isinstance(times, int) and times <= 64):
        return content * times if isinstance(content, list) and isinstance(times, int) else []
    rows = as_rows(content, common_item(content, needs=[times]))
    count = rows.count
    return gathered(
        rows,
        integers.times(count, times),
        lambda i: 0 if count == 1 else integers.remainder(i, count),
    )


def _summary(cells: Sequence[Shared]) -> Shared:
    members = Shared(None)
    members.link(cells)
    return members


def _terms(columns: Sequence[Atom]) -> tuple[Term, ...]:
    return tuple(term for column in columns for term in terms_in(column))
