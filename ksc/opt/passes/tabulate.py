"""Tabulate what an inner loop computes alike in every iteration of an outer one.

    loop m (λi. loop n (λj. g i (exp x[j])))
      =>   let t = build (min n (size x)) (λj. exp x[j])
           in loop m (λi. loop n (λj. g i t[$bound j (size x)]))

A table is made ahead of the program's own tests, so making it must be harmless. It holds only
arithmetic that cannot fail, and it stops where the arrays that it reads do; the index is checked
where it was. A nest of inner loops gives it an axis for each, provided that one of those arrays has
them all: a table for all pairs might not fit in memory.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import TypeAlias

from ksc.lang.ir import (
    Atom,
    Binding,
    Block,
    Body,
    Call,
    If,
    Loop,
    Origin,
    Var,
    integer,
    loop_params,
    reads,
    walk,
)
from ksc.lang.prims import Prim
from ksc.lang.types import BOOL, FLOAT, INTEGER, rank_of
from ksc.opt.builder import Atoms
from ksc.opt.dead import prune
from ksc.opt.facts import Facts
from ksc.opt.simplify import Env, Simplifier

_WORTH_A_LOAD = 4  # the cost of a division
_MOST_TABLES = 8  # for one outer loop, each of which may be as large as an argument

_Counts: TypeAlias = dict[Var, Atom]  # of the inner loops, by their indices


@dataclass(frozen=True, slots=True)
class _Position:
    """An inner loop's index, if any, plus some numbers from outside the outer loop."""

    index: Var | None
    offsets: tuple[Atom, ...] = ()


@dataclass(frozen=True, slots=True)
class _Limit:
    """A position must be below the `source`, or below its size if it has an `axis`."""

    position: _Position
    source: Atom
    axis: int | None
    checked_by: Binding


@dataclass(frozen=True, slots=True)
class _Table:
    value: Var
    code: Block
    counts: _Counts
    limits: tuple[_Limit, ...]

    def axis_of(self, limit: _Limit) -> Var:
        """A position that does not move is first reached in the innermost loop, at the latest."""
        return limit.position.index or list(self.counts)[-1]


def tabulate(body: Body, facts: Facts) -> Body:
    loops = [binding.op for binding in walk(body.block) if isinstance(binding.op, Loop)]
    plans = {loop: plan for loop in loops if (plan := _Nest(loop, facts).tables())}
    if not plans:
        return body
    b = _Tabulator(facts, body, plans)
    return b.body(body.params, b.copy(body.block, {}))


class _Nest:
    """Finds the *formulas* of an outer loop: the values that a table could hold."""

    def __init__(self, outer: Loop, facts: Facts) -> None:
        self.outer, self.facts = outer, facts
        self.local: set[Atom] = {*loop_params(outer), *outer.body.defined}
        self.formulas: dict[Atom, Binding] = {}
        self.costly: set[Atom] = set()
        self.positions: dict[Atom, _Position] = {}
        self.limits: dict[Atom, tuple[_Limit, ...]] = {}  # on the way to an element or a position
        self.unchecked: dict[Atom | None, Atom] = {}  # each count, as it was before `$extent`

    def tables(self) -> list[_Table]:
        found = list(self._in_block(self.outer.body, {}))
        if not 0 < len(found) <= _MOST_TABLES or self._may_recur():
            return []
        return [table for each in found if (table := self._table(*each))]

    def _may_recur(self) -> bool:
        """If so, every level would keep tables of its own."""
        called = (each.op.function for each in walk(self.outer.body) if isinstance(each.op, Call))
        return any(each.define and each.origin is not Origin.PRELUDE for each in called)

    def _in_block(self, block: Block, counts: _Counts) -> Iterator[tuple[Var, _Counts]]:
        """The costly formulas that something else reads."""
        wanted = [each for each in block.results if isinstance(each, Var)]
        for binding in block.bindings:
            if counts and self._is_formula(binding):
                self._note(binding)
                continue
            wanted += reads(binding.op)
            match binding.op:
                case Call(Prim.EXTENT, (count,)):
                    self.unchecked[binding.outs[0]] = count
                case Loop(count, index, _, body, ()) as loop:
                    if (count := self.unchecked.get(count, count)) and count not in self.local:
                        self.local |= {*loop_params(loop), *body.defined}
                        self.positions[index] = _Position(index)
                        yield from self._in_block(body, counts | {index: count})
        for value in dict.fromkeys(wanted):
            if value in self.costly and value in block.defined and value.type is FLOAT:
                yield value, counts

    def _position(self, atom: Atom) -> _Position | None:
        return self.positions.get(atom) if atom in self.local else _Position(None, (atom,))

    def _is_formula(self, binding: Binding) -> bool:
        inner = (x for x in reads(binding.op) if x in self.local)
        if not all(x in self.formulas or x in self.positions for x in inner):
            return False
        match binding.op:
            case Call(Prim.BOUND, (at, size)):
                return bool(self._position(at)) and size not in self.local
            case Call(Prim.AT, (at, array)):
                path = self.limits.get(array)
                is_rectangular = not path or len(path) < rank_of(path[0].source.type)
                return bool(self._position(at)) and is_rectangular
        return all(
            (isinstance(each.op, If) or isinstance(each.op, Call) and self.facts.is_total(each.op))
            and all(out.type in (FLOAT, INTEGER, BOOL) for out in each.outs)
            for each in walk(Block((binding,), ()))
        )

    def _note(self, binding: Binding) -> None:
        self.formulas.update(dict.fromkeys(binding.outs, binding))
        match binding.op:
            case Call(Prim.BOUND, (at, size)) if position := self._position(at):
                self.positions[binding.outs[0]] = position
                self.limits[binding.outs[0]] = (_Limit(position, size, None, binding),)
            case Call(Prim.AT, (at, array)) if position := self._position(at):
                path = self.limits.get(array, ())
                last = _Limit(position, path[0].source if path else array, len(path), binding)
                self.limits[binding.outs[0]] = (*path, last)
            case Call(Prim.ADD, (x, y)) if x.type is INTEGER:
                at, offset = (x, y) if x in self.local else (y, x)
                if (position := self._position(at)) and offset not in self.local:
                    moved = _Position(position.index, (*position.offsets, offset))
                    self.positions[binding.outs[0]] = moved
            case op:
                is_slow = self.facts.cost(binding) >= _WORTH_A_LOAD
                if is_slow or not self.costly.isdisjoint(reads(op)):
                    self.costly.update(binding.outs)

    def _table(self, value: Var, counts: _Counts) -> _Table | None:
        code = prune(Block(tuple(dict.fromkeys(self.formulas.values())), (value,)), self.facts)
        paths = [path for each in code.bindings if (path := self.limits.get(each.outs[0]))]
        axes = ({x.position.index for x in path if x.axis is not None} for path in paths)
        fits = any(each >= counts.keys() for each in axes)
        return _Table(value, code, counts, tuple(path[-1] for path in paths)) if fits else None


class _Tabulator(Simplifier):
    def __init__(self, facts: Facts, body: Body, plans: dict[Loop, list[_Table]]) -> None:
        super().__init__(facts, body.params)
        self._plans = plans
        self._tables: dict[Var, tuple[_Table, Atom]] = {}
        self._limits: dict[Binding, _Limit] = {}

    def copy_loop(self, old: Loop, env: Env, hints: list[str]) -> Atoms:
        for table in self._plans.get(old, ()):
            if table.value not in self._tables:  # by a loop further out
                (count,) = self.mapped([old.count or integer(1)], env)
                runs = self.prim("gt", count, integer(0))
                extents = [(index, self._extent(table, index, runs, env)) for index in table.counts]
                self._tables[table.value] = table, self._filled(table, extents, env)
                self._limits |= {each.checked_by: each for each in table.limits}
        return super().copy_loop(old, env, hints)

    def _copy_binding(self, binding: Binding, env: Env) -> Atoms:
        if limit := self._limits.get(binding):
            self._zero_if_inside(limit, env)  # made here, where the program would fail
        computed = super()._copy_binding(binding, env)  # dead, if tables have all its outputs
        return tuple(
            self._read(*self._tables[out], env) if out in self._tables else value
            for out, value in zip(binding.outs, computed, strict=True)
        )

    def _offset_and_size(self, limit: _Limit, env: Env) -> tuple[Atom, Atom]:
        source, *offsets = self.mapped([limit.source, *limit.position.offsets], env)
        size = source if limit.axis is None else self.size(source, limit.axis)
        return reduce(partial(self.prim, "add"), offsets or [integer(0)]), size

    def _extent(self, table: _Table, index: Var, runs: Atom, env: Env) -> Atom:
        """The steps that an inner loop takes before it ends, or would fail."""
        zero, steps = integer(0), [*self.mapped([table.counts[index]], env)]
        for limit in table.limits:
            if table.axis_of(limit) is index:
                offset, size = self._offset_and_size(limit, env)
                runs = self.prim("and", runs, self.prim("gte", offset, zero))
                runs = self.prim("and", runs, self.prim("lt", offset, size))
                steps += [self.prim("sub", size, offset)] if limit.position.index else []
        least = reduce(partial(self.prim, "min"), dict.fromkeys(steps))
        return self.prim("max", self.prim("$select", runs, least, zero), zero)

    def _filled(self, table: _Table, extents: Sequence[tuple[Var, Atom]], env: Env) -> Atom:
        if not extents:
            return self.copy(table.code, env)[0]
        (index, extent), *inner = extents
        return self.tabulate(extent, lambda j: [self._filled(table, inner, env | {index: j})])[0]

    def _zero_if_inside(self, limit: _Limit, env: Env) -> Atom:
        at, size = self._offset_and_size(limit, env)
        if index := limit.position.index:
            at = self.prim("add", env[index], at)
        return self.prim("sub", self.prim("$bound", at, size), at)

    def _read(self, table: _Table, array: Atom, env: Env) -> Atom:
        """The places depend on the checks, which would else be dropped."""
        places = {index: env[index] for index in table.counts}
        for limit in table.limits:
            index = table.axis_of(limit)
            places[index] = self.prim("add", places[index], self._zero_if_inside(limit, env))
        return reduce(lambda row, place: self.prim("$at", place, row), places.values(), array)
