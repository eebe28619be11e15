"""Dependence analysis against the accesses that small nests really make."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ksc.lang.ir import Const
from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT, INTEGER
from ksc.loops import ops
from ksc.loops.affine import ONE, ZERO, Affine, Reg
from ksc.loops.dependence import Dependences, Overlap, Reason, access_of, fills
from ksc.loops.ir import Assign, For, Let, Load, Store

OUTER, INNER = (Reg(name, INTEGER, is_index=True) for name in "ij")
ROWS, COLUMNS = (Reg(name, INTEGER, is_size=True) for name in "nm")
i, j, n, m = map(Affine.of, (OUTER, INNER, ROWS, COLUMNS))
BUFFER, OTHER = (Reg(name, FLOAT, pointer=True) for name in "ab")
VALUE = Const(1.0, FLOAT)


def read(index, buffer=BUFFER):
    return Load(Reg("x", FLOAT), buffer, index)


def write(index, buffer=BUFFER):
    return Store(buffer, index, VALUE, False)


def add(index, buffer=BUFFER):
    return Store(buffer, index, VALUE, True)


def nest(*body, start=ZERO, stop=m):
    return For(OUTER, ZERO, n, (For(INNER, start, stop, body),))


def summary(loop, *before):
    return Dependences((*before, loop)).of(loop)


strides = st.sampled_from([ZERO, ONE, -ONE, ONE * 2, m, -m, m + 1, m - 1, m * 2, n])
offsets = st.sampled_from([ZERO, ONE, -ONE, ONE * 2, m, m * 2 + 1])


@st.composite
def nests(draw):
    """Two accesses that mostly share their strides, as those are the hard ones."""
    first = i * draw(strides) + j * draw(strides)
    second = draw(st.sampled_from([first, first, i * draw(strides) + j * draw(strides)]))
    body = [draw(st.sampled_from([read, write, add]))(x + draw(offsets)) for x in (first, second)]
    start, stop = draw(st.sampled_from([(ZERO, m), (ONE, m), (ZERO, i), (ZERO, m + 1), (i, m)]))
    return nest(*body, start=start, stop=stop)


def meetings(outer):
    """For small sizes, each two iterations in which two accesses touch one element."""
    (inner,) = outer.body
    for rows, columns in itertools.product(range(4), repeat=2):
        touched = {}
        for row in range(rows):
            at = {ROWS: Affine.of(rows), COLUMNS: Affine.of(columns), OUTER: Affine.of(row)}
            for column in range(
                *(end.substitute(at).constant for end in (inner.start, inner.stop))
            ):
                for statement in inner.body:
                    element = statement.index.substitute(at | {INNER: Affine.of(column)}).constant
                    touched.setdefault(element, []).append((statement, row, column))
        for accesses in touched.values():
            yield from itertools.product(accesses, repeat=2)


@given(nests())
@settings(max_examples=300, deadline=None, derandomize=True)
def test_no_meeting_is_missed(outer):
    (inner,) = outer.body
    dependences = Dependences((outer,))
    across = {
        (a, b): dependences.overlap(access_of(a, (inner,)), access_of(b, (inner,)), outer)
        for a, b in itertools.product(inner.body, repeat=2)
    }
    may_swap = dependences.can_interchange(outer, inner) is None
    for (a, row, column), (b, later_row, later_column) in meetings(outer):
        assert across[a, b] in (Overlap(None), Overlap(later_row - row))
        commute = access_of(a).commutes(access_of(b))
        if row != later_row and not commute:
            assert dependences.of(outer).obstacle
        if row != later_row and commute and isinstance(a, Store):
            assert dependences.of(outer).obstacle or BUFFER in dependences.of(outer).sums
        if row == later_row and column != later_column and not commute:
            assert dependences.of(inner).obstacle
        if row < later_row and column > later_column and not commute:
            assert not may_swap


@pytest.mark.parametrize(
    ("loop", "reason", "sums"),
    [
        (nest(read(i * m + j), write(i * m + j)), None, ()),
        (nest(write(i * 2), read(i * 2 + 1)), None, ()),
        (nest(write(-i * m + j)), None, ()),
        (nest(write(i * m + j), read(j, OTHER)), None, ()),
        (nest(add(j)), None, (BUFFER,)),
        (nest(add(i * m + j), stop=m + 1), None, (BUFFER,)),
        (nest(write(j)), Reason.CARRIED, ()),
        (nest(add(j), read(j)), Reason.CARRIED, ()),
        (nest(read(i * m + j - m), write(i * m + j)), Reason.CARRIED, ()),
        (nest(write(i * 2**62)), Reason.CARRIED, ()),  # it wraps round
    ],
)
def test_what_iterations_share(loop, reason, sums):
    found = summary(loop)
    assert (found.obstacle and found.obstacle.reason, found.sums) == (reason, sums)


def test_the_distance_of_a_recurrence():
    stored, loaded = write(i), read(i - 3)
    loop = For(OUTER, ZERO, n, (loaded, stored))
    assert Dependences((loop,)).overlap(access_of(stored), access_of(loaded), loop) == Overlap(3)


def test_destinations_may_be_one_buffer():
    array = Reg("array", FLOAT)
    opened = [Let(buffer, ops.DATA_TO_ADD_TO, (array, n)) for buffer in (BUFFER, OTHER)]
    loop = For(OUTER, ZERO, n, (add(i), add(i, OTHER)))
    assert summary(loop).sums == ()
    assert set(summary(loop, *opened).sums) == {BUFFER, OTHER}


def test_a_reduction_is_one_operation_on_a_register_that_is_not_read():
    total = Reg("total", FLOAT)
    adds, takes_most = (Assign(total, VALUE, prim) for prim in (Prim.ADD, Prim.MAX))
    assert summary(nest(adds, adds)).reductions == {total: Prim.ADD}
    for other in takes_most, Assign(total, VALUE), Let(Reg("x", FLOAT), ops.COPY, (total,)):
        assert summary(nest(adds, other)).obstacle.reason is Reason.CARRIED


@pytest.mark.parametrize(
    ("index", "expected"),
    [(i * m + j, True), (j * n + i, True), (i * n + j, False), (i + j, False)],
)
def test_whether_a_nest_fills_a_buffer(index, expected):
    outer = nest(write(index))
    assert fills(index, (outer, *outer.body), n * m) == expected
