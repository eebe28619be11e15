"""Lists, whose length may be known at compile time or not."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ksc.python.code import builder, integers, tensors
from ksc.python.code.faults import refuse
from ksc.python.code.terms import Atom, Int, Term, terms_in
from ksc.python.values.cells import Shared, Value
from ksc.python.values.layouts import Clash, Layout, Listing, Rows, describe, listing
from ksc.python.values.objects import Mutable
from ksc.python.values.packing import Packed, as_rows, row

Content = list[Value] | Rows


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
    return Rows(rows.count + is_new, rows.item, _terms(columns), members)


def gathered(rows: Rows, count: Int, source: Callable[[Int], Int]) -> Rows:
    def column(old: Term) -> Atom:
        return tensors.tabulate((count,), lambda i: tensors.element(old, (source(*i),)))

    rows.members.get()
    return Rows(count, rows.item, _terms(list(map(column, rows.columns))), rows.members)


def concatenated(first: Content, second: Content) -> Content:
    if first == [] or second == []:
        return second if first == [] else first
    if isinstance(second, list):
        for value in second:
            first = with_item(first, length(first), value)
        return first
    item = common_item(first, second)
    a, b = as_rows(first, item), as_rows(second, item)
    columns = [
        builder.emit("$extend", x.type, a.count, x, b.count, y)
        for x, y in zip(a.columns, b.columns, strict=True)
    ]
    members = _summary([*a.members.candidates, *b.members.candidates])
    return Rows(a.count + b.count, item, tuple(columns), members)


def extend(target: Mutable, items: Content) -> None:
    """It does not count as a read of the list. See Note [Growing lists]."""
    if target.stale.value:
        target.get()
    assert isinstance(target.value, list | Rows)
    target.set(concatenated(target.value, items))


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
