"""Tabulate what an inner loop computes alike in every iteration of an outer one.

    loop m (λi. loop n (λj. g i (exp x[j])))
      =>   let t = build (if m > 0 then n else 0) (λj. exp x[j])
           in loop m (λi. loop n (λj. g i t[j]))

A nest of inner loops gives a table with an axis for each. A value must come from an array that has
those axes too, so that its table is no larger: one for all pairs might not fit in memory.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import TypeAlias

from ksc.lang.editing import substitute, with_bindings, with_blocks
from ksc.lang.ir import (
    Atom,
    Binding,
    Block,
    Body,
    Call,
    Loop,
    Stack,
    Var,
    integer,
    loop_params,
    reads,
)
from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT, Tensor
from ksc.opt.dead import prune
from ksc.opt.facts import Facts
from ksc.opt.simplify import simplify

_WORTH_A_LOAD = 4  # the cost of a division

_Axes: TypeAlias = frozenset[Var]  # loops, by their indices


@dataclass(frozen=True, slots=True)
class _Around:
    """What lies around an inner loop, as far out as the outer one."""

    varying: Set[Atom]  # changes with the outer loop
    local: Set[Atom]  # is defined within it
    indices: _Axes  # of the loops in between
    positions: dict[Atom, _Axes]  # numbers that differ in each step of one of those
    parts: dict[Atom, _Axes]  # of arrays, which were picked out by such positions


def tabulate(body: Body, facts: Facts) -> Body:
    block = _in_block(body.block, facts)
    return body if block is body.block else simplify(Body(body.params, block), facts)


def _in_block(block: Block, facts: Facts) -> Block:
    """Outer loops come first, since their tables are made least often."""
    done = []
    for binding in block.bindings:
        *tables, binding = _after_its_tables(binding, facts)
        done += [*tables, with_blocks(binding, lambda inner: _in_block(inner, facts))]
    return with_bindings(block, done)


def _after_its_tables(binding: Binding, facts: Facts) -> Iterator[Binding]:
    if not isinstance(loop := binding.op, Loop):
        yield binding
        return
    varying = set(loop_params(loop))
    local, fixed, done = varying | loop.body.defined, list[Binding](), list[Binding]()
    for each in loop.body.bindings:
        if varying.isdisjoint(reads(each.op)):
            fixed.append(each)
        else:
            parts = _split(each, _Around(varying, local, frozenset(), {}, {}), facts)
            if parts and not facts.prints(binding):
                table, each = parts
                yield from _before(loop, table, fixed, facts)
            varying.update(each.outs)
        done.append(each)
    yield with_blocks(binding, lambda body: with_bindings(body, done))


def _before(outer: Loop, table: Binding, fixed: Sequence[Binding], facts: Facts) -> list[Binding]:
    """The table is empty if the outer loop does not run, since then nothing may fail.

    So it takes into its own loop what it needs of the outer one's `fixed` bindings.
    """
    assert isinstance(loop := table.op, Loop) and loop.count
    body = prune(Block((*fixed, *loop.body.bindings), loop.body.results), facts)
    runs = _call("gt", (outer.count or integer(1), integer(0)), facts)
    count = _call("$select", (*runs.outs, loop.count, integer(0)), facts)
    return [runs, count, replace(table, op=replace(loop, count=count.outs[0], body=body))]


def _split(binding: Binding, around: _Around, facts: Facts) -> tuple[Binding, Binding] | None:
    """The loop that makes an inner loop's tables, and the inner loop as it reads them."""
    if not isinstance(loop := binding.op, Loop) or loop.directives:
        return None
    if loop.count is None or loop.count in around.local:  # a table must be rectangular
        return None
    varying = {*around.varying, *loop_params(loop)} - {loop.index}
    local = {*around.local, *loop_params(loop), *loop.body.defined}
    positions = around.positions | {loop.index: frozenset({loop.index})}
    inside = _Around(varying, local, around.indices | {loop.index}, positions, dict(around.parts))
    fixed, rest, values = list[Binding](), list[Binding](), list[Var]()
    for each in loop.body.bindings:
        if varying.isdisjoint(reads(each.op)):
            fixed.append(each)
            _note_axes(each, inside)
            continue
        if parts := _split(each, inside, facts):
            table, each = parts
            fixed.append(table)
            values += table.outs
        rest.append(each)
        varying.update(each.outs)

    left = Block(tuple(rest), loop.body.results)
    rows = {part for part, axes in inside.parts.items() if axes == inside.indices}
    values += [each for each in _costly(fixed, rows, facts) if each in left.free]
    if not values:
        return None
    tables = tuple(Var(each.name, Tensor(1, each.type)) for each in values)
    code = prune(Block(tuple(fixed), tuple(values)), facts)
    maker = Loop(loop.count, loop.index, (Stack(),) * len(values), code)

    loads = [_call("$at", (loop.index, table), facts) for table in tables]
    left = substitute(left, {x: load.outs[0] for x, load in zip(values, loads, strict=True)})
    cheap = prune(Block(tuple(fixed), tuple(left.free)), facts, keep_effects=False)
    reader = replace(loop, body=Block((*cheap.bindings, *loads, *left.bindings), left.results))
    return Binding(tables, maker, binding.span), replace(binding, op=reader)


def _note_axes(binding: Binding, around: _Around) -> None:
    positions, parts, none = around.positions, around.parts, _Axes()
    match binding.op:
        case Call(Prim.BOUND, (x, _)) if x in positions:
            positions[binding.outs[0]] = positions[x]
        case Call(Prim.ADD | Prim.SUB, args):
            moving = [x for x in args if x in around.local]
            if len(moving) == 1 and moving[0] in positions:
                positions[binding.outs[0]] = positions[moving[0]]
        case Call(Prim.AT, (x, array)):
            parts[binding.outs[0]] = parts.get(array, none) | positions.get(x, none)


def _costly(bindings: Sequence[Binding], rows: Set[Atom], facts: Facts) -> list[Var]:
    """The numbers that come from some of these rows, by way of more than cheap arithmetic."""
    derived, costly = set(rows), dict[Var, None]()
    for each in bindings:
        if derived.isdisjoint(read := reads(each.op)):
            continue
        derived.update(each.outs)
        is_slow = facts.cost(each) >= _WORTH_A_LOAD and any(x.type is FLOAT for x in each.outs)
        if is_slow or not costly.keys().isdisjoint(read):
            costly.update(dict.fromkeys(each.outs))
    return [each for each in costly if each.type is FLOAT]


def _call(name: str, args: tuple[Atom, ...], facts: Facts) -> Binding:
    function = facts.symbols.builtin(name, tuple(arg.type for arg in args))
    return Binding((Var("t", function.result),), Call(function, args), None)
