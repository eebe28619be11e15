"""Fusion: do away with arrays that one loop writes only for the next to read.

    a = build n (λi. f i)
    b = build n (λi. g a[i])      =>      (a, b) = build n (λi. let x = f i in (x, g x))

No work is repeated, and `a` dies if nothing else reads it. A tape is such an array, so this is
also what joins a forward loop to its reverse when the cotangent is known beforehand.

An array that is read at other indices is instead computed where it is read, if that is cheap.
Reductions of the same vectors are joined too, so that those are read once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Set
from dataclasses import replace
from typing import TypeAlias

from ksc.lang.editing import substitute, with_bindings, with_blocks
from ksc.lang.ir import (
    Atom,
    Binding,
    Block,
    Body,
    Call,
    If,
    Loop,
    Stack,
    Var,
    blocks,
    captures,
    operands,
    reads,
    walk,
)
from ksc.lang.prims import Prim
from ksc.lang.types import depth
from ksc.opt.dead import prune
from ksc.opt.definitions import Definitions
from ksc.opt.facts import COSTLY, Facts
from ksc.opt.passes.stale_reads import with_fresh_reads
from ksc.opt.rules.loops import extrema
from ksc.opt.simplify import simplify
from ksc.opt.updates.states import alone, updates_independently
from ksc.opt.updates.versions import overwritten_by

_REACH = 400  # how many bindings may lie between two loops that fuse; it bounds compile time
_TRIES = 3  # how many earlier branches, or reductions, another may join
_MOST_REDUCTIONS = 4  # in a loop that another joins; more would not stay in registers

# For each Integer that an assertion has shown to equal another, that other.
_Equal: TypeAlias = dict[Atom, Atom]


def fuse(body: Body, facts: Facts) -> Body:
    block = _fuse_block(body.block, facts, {}, {})
    if block is not body.block:
        return simplify(Body(body.params, block), facts)
    views = _cheap_producers(block, facts)
    for binding in walk(block) if views else ():
        if not views.isdisjoint(binding.outs):
            facts.remark(binding.span, "not stored: its elements are computed where they are read")
    return simplify(body, facts, views=views) if views else body


def _fuse_block(block: Block, facts: Facts, outer: _Equal, tests: dict[Atom, Call]) -> Block:
    """`tests` gathers the comparisons, which may have been hoisted far from their assertions."""
    equal = dict(outer)
    done: list[Binding] = []
    producers: dict[Var, Binding] = {}
    reductions: list[Binding] = []
    branches: dict[Atom, list[Binding]] = defaultdict(list)
    for binding in block.bindings:
        later: list[Binding] = []
        if isinstance(binding.op, Loop):
            candidates = dict.fromkeys(producers[v] for v in reads(binding.op) if v in producers)
            if vectors := _reduced_vectors(binding.op):
                candidates.update(dict.fromkeys(_siblings(vectors, reductions, producers)))
            for producer in candidates:
                fused = _fuse_pair(producer, binding, done, equal, facts)
                _remark(producer, binding, fused if isinstance(fused, str) else None, facts)
                if not isinstance(fused, str):
                    binding, moved = fused
                    later = moved + later
                    for out in producer.outs:
                        del producers[out]
            producers.update(dict.fromkeys(binding.outs, binding))
            reductions += [binding] if vectors else []
        elif isinstance(binding.op, If):
            earlier = branches[binding.op.condition]
            for first in earlier[-_TRIES:]:
                if joined := _fuse_branches(first, binding, done, facts):
                    binding, later = joined
                    earlier.remove(first)
                    break
            earlier.append(binding)
        else:
            _note_equality(binding, tests, equal)
        done += [binding, *later]
    equal, inner = dict(outer), []
    for each in done:
        _note_equality(each, tests, equal)
        inner.append(with_blocks(each, lambda nested: _fuse_block(nested, facts, equal, tests)))
    return with_bindings(block, inner)


def _reduced_vectors(loop: Loop) -> frozenset[Atom]:
    """The vectors that it walks along, if it only reduces them to a few numbers."""
    if len(loop.slots) > _MOST_REDUCTIONS or any(depth(x.type) for x in loop.body.results):
        return frozenset()
    inside = [each.op for each in walk(loop.body)]
    if extrema(loop) is None or any(isinstance(x, Stack | Loop) for x in (*loop.slots, *inside)):
        return frozenset()
    read = (op.args[1] for op in inside if isinstance(op, Call) and op.prim is Prim.AT)
    return frozenset(x for x in read if x in loop.body.free and depth(x.type) == 1)


def _siblings(
    vectors: Set[Atom], reductions: list[Binding], producers: dict[Var, Binding]
) -> list[Binding]:
    """The last reduction that reads all of these vectors, or no others. One pass serves both."""
    for each in reversed(reductions[-_TRIES:]):
        assert isinstance(each.op, Loop)
        theirs = _reduced_vectors(each.op)
        is_unfused = each.outs and producers.get(each.outs[0]) is each
        if is_unfused and theirs and (theirs <= vectors or vectors <= theirs):
            return [each]
    return []


def _note_equality(binding: Binding, tests: dict[Atom, Call], equal: _Equal) -> None:
    if not isinstance(call := binding.op, Call):
        return
    if call.prim is Prim.EQ:
        tests[binding.outs[0]] = call
    elif call.prim is Prim.REQUIRE and (test := tests.get(call.args[0])):
        one, other = (_leader(each, equal) for each in test.args)
        equal.update({other: one} if other != one else {})


def _leader(number: Atom, equal: _Equal) -> Atom:
    while number in equal:
        number = equal[number]
    return number


def _remark(producer: Binding, consumer: Binding, obstacle: str | None, facts: Facts) -> None:
    if producer.span and consumer.span:
        same = producer.span == consumer.span
        other = "the other loop made of this one" if same else f"the loop at {producer.span}"
        outcome = f"not fused with {other}: {obstacle}" if obstacle else f"fused with {other}"
        facts.remark(consumer.span, outcome)
        if not (obstacle or same):
            facts.remark(producer.span, f"fused into the loop at {consumer.span}")


def _fuse_pair(
    producer: Binding, consumer: Binding, done: list[Binding], equal: _Equal, facts: Facts
) -> tuple[Binding, list[Binding]] | str:
    """The fused loop and what must now follow it, both taken out of `done`; or the obstacle."""
    first, second = producer.op, consumer.op
    assert isinstance(first, Loop) and isinstance(second, Loop)
    if not (first.count and second.count) or _leader(first.count, equal) != _leader(
        second.count, equal
    ):
        return "they are not known to take the same number of steps"
    if producer not in done[-_REACH:]:
        return "too much lies between them"
    is_sequential = extrema(first) is None, extrema(second) is None
    if is_sequential == (True, False) or (
        is_sequential == (False, True) and not updates_independently(consumer)
    ):
        return "one is sequential, and the other would lose its lanes and threads"
    if first.directives != second.directives:
        return "their directives differ"
    if facts.prints(producer) or facts.prints(consumer):
        return "one of them prints"
    rows = _rows_read(producer, second)
    if rows is None:
        return "a step needs more than the element that the same step of the first makes"

    tail = substitute(second.body, {second.index: first.index, **rows})
    joined = Block(first.body.bindings + tail.bindings, first.body.results + tail.results)
    loop = replace(first, count=second.count, slots=first.slots + second.slots, body=joined)
    fused = Binding(producer.outs + consumer.outs, loop, consumer.span)
    overwritten = set(overwritten_by(consumer, facts)).intersection(reads(first))
    if overwritten:
        (fused,) = with_fresh_reads(alone(fused), facts).bindings
        kept = prune(Block((fused,), fused.outs), facts).bindings[0]
        if not overwritten.isdisjoint(captures(kept.op)):
            return "the second would overwrite what the first has yet to read"
    if isinstance(after := _make_adjacent(producer, consumer, done, facts, overwritten), str):
        return after
    return fused, after


def _make_adjacent(
    first: Binding,
    second: Binding,
    done: list[Binding],
    facts: Facts,
    safe: Set[Atom] = frozenset(),
) -> list[Binding] | str:
    """Take out of `done` the first binding and those that need it, which are returned.

    The first may read the `safe` arrays, although the second overwrites them.
    """
    start = done.index(first, max(0, len(done) - _REACH))
    dependent = set(first.outs)
    before: list[Binding] = []
    after: list[Binding] = []
    for binding in done[start + 1 :]:
        if dependent.isdisjoint(reads(binding.op)):
            before.append(binding)
        else:
            after.append(binding)
            dependent.update(binding.outs)
    if not dependent.difference(first.outs).isdisjoint(reads(second.op)):
        return "the second needs a value that is known only after the first has ended"
    passed = {array for each in before for array in overwritten_by(each, facts)}
    overwritten = passed.union(overwritten_by(second, facts))
    late = [var for each in after for var in reads(each.op)] if overwritten else []
    if not (
        overwritten.isdisjoint(late) and (overwritten - safe | passed).isdisjoint(reads(first.op))
    ):
        return "an array would be overwritten before it is read"
    is_late = facts.checks(first) and any(map(facts.prints, before))  # it would fail after output
    if is_late or any(facts.prints(binding) or facts.checks(binding) for binding in after):
        return "output or an assertion lies between them"
    done[start:] = before
    return after


def _fuse_branches(
    first: Binding, second: Binding, done: list[Binding], facts: Facts
) -> tuple[Binding, list[Binding]] | None:
    """x = if c then a else b;  y = if c then d else e   =>   x, y = if c then (a, d) else (b, e)

    The arms can then share their work.
    """
    if first not in done[-_REACH:] or facts.prints(first) or facts.prints(second):
        return None
    if isinstance(after := _make_adjacent(first, second, done, facts), str):
        return None
    arms = []
    for one, other in zip(blocks(first.op), blocks(second.op), strict=True):
        tail = substitute(other, dict(zip(first.outs, one.results, strict=True)))
        arms.append(Block(one.bindings + tail.bindings, one.results + tail.results))
    assert isinstance(first.op, If)
    return Binding(first.outs + second.outs, If(first.op.condition, *arms), second.span), after


def _rows_read(producer: Binding, consumer: Loop) -> dict[Var, Atom] | None:
    """What the consumer's reads of the producer come to, if each is of the current row."""
    first = producer.op
    assert isinstance(first, Loop)
    outs = set(producer.outs)
    if not outs.isdisjoint([*operands(consumer), *consumer.body.results]):
        return None
    rows: dict[Var, Atom] = {}
    for binding in walk(consumer.body):
        results = [result for inner in blocks(binding.op) for result in inner.results]
        if outs.isdisjoint([*operands(binding.op), *results]):
            continue
        match binding.op:
            case Call(Prim.AT, (consumer.index, Var() as array)):
                position = producer.outs.index(array)
                if not isinstance(first.slots[position], Stack):
                    return None
                rows[binding.outs[0]] = first.body.results[position]
            case _:
                return None
    return rows


def _cheap_producers(block: Block, facts: Facts) -> set[Var]:
    """Vectors whose elements cost less to compute at every read than to store and load."""
    stacked: dict[Var, tuple[int, Loop, Atom]] = {}
    read_at: dict[Atom, list[int]] = defaultdict(list)
    needed_whole: set[Atom] = set()

    def visit(inner: Block, nesting: int) -> None:
        for binding in inner.bindings:
            match op := binding.op:
                case Call(Prim.AT, (_, array)):
                    read_at[array].append(nesting)
                    continue
                case Loop(_, _, slots, body, ()) if not op.sequential:
                    for out, slot, row in zip(binding.outs, slots, body.results, strict=True):
                        if isinstance(slot, Stack) and depth(out.type) == 1:
                            stacked[out] = nesting, op, row
            is_output = isinstance(op, Loop) and facts.prints(binding)
            needed_whole.update(reads(op) if is_output else operands(op))
            for nested in blocks(op):
                visit(nested, nesting + isinstance(op, Loop))
        needed_whole.update(inner.results)

    visit(block, 0)
    chosen: set[Var] = set()
    code_of_block = Definitions.of(block) if stacked else Definitions()
    overwritten = {array for each in block.bindings for array in overwritten_by(each, facts)}
    for array, (nesting, loop, row) in stacked.items():
        if array in needed_whole or not read_at[array] or max(read_at[array]) > nesting + 1:
            continue
        code = prune(Block(loop.body.bindings, (row,)), facts, keep_effects=False)
        cost = facts.block_cost(code)
        if any(code_of_block.path_to(var)[0] in overwritten for var in code.free):
            continue
        # One link of a chain at a time: the next is judged at the cost that it then has.
        if cost < COSTLY and cost * len(read_at[array]) <= COSTLY and chosen.isdisjoint(code.free):
            chosen.add(array)
    return chosen
