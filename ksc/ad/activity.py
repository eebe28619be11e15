"""Which variables need a derivative, and which of those derivatives may be infinite.

Note [Zero wins]
A derivative is a sum of products of slopes, and a product with a zero factor is zero even if
another factor is infinite or NaN. The two modes multiply in opposite orders, so they agree only if
a zero wins from either side. `$both d x` does that, but in the inner loop of a matrix product it
takes twice the instructions of `$scale d x`, whose test of d moves out of the loop.

So rules are written with `$scale`, which serves while the derivative d is finite, and `Rules.apply`
puts `$both` in its place where d is *unbounded*. If the seed and the function's value are finite,
a derivative can be infinite for only two reasons:

- It has passed a *singular* call, whose slope can be infinite at a finite value: `sqrt` at 0.
- It is the tangent of an infinite value, which something later makes finite: `exp` of -inf. A plain
  product cannot do so, and so forward mode takes every other rule's tangent to be unbounded.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from ksc.ad.rules import Rules
from ksc.lang.forks import cached_property
from ksc.lang.ir import Atom, Binding, Block, Call, Carry, Loop, Sum, Var, blocks, walk
from ksc.lang.names import Derivation
from ksc.lang.prims import Prim
from ksc.lang.types import FLOAT, has_derivative

_STRICT = (Prim.ADD, Prim.SUB, Prim.MUL, Prim.NEG, Prim.PLUS)  # finite only if their operands are
_SEARCH_LIMIT = 400  # variables; it keeps compile time linear


@dataclass(frozen=True, slots=True)
class Activity:
    active: set[Atom]  # they depend on a chosen argument, and affect a result
    unbounded: set[Atom]  # see Note [Zero wins]


def activity(
    block: Block,
    sources: Iterable[Var],
    sinks: Iterable[Atom],
    mode: Derivation,
    rules: Rules,
    *,
    unbounded_seeds: bool,
) -> Activity:
    graph = _Graph(block, sinks, rules)
    active = _reachable(sources, graph.forwards) & _reachable(graph.sinks, graph.backwards)
    if unbounded_seeds:
        return Activity(active, active)
    singular = [
        (outs, call)
        for outs, call in graph.calls
        if not active.isdisjoint(outs) and rules.is_singular(call, mode)
        if not (rules.is_root(call.function) and graph.is_pole(outs[0]))
    ]
    if mode is Derivation.FWD:
        starts = [out for outs, _ in singular for out in outs]
        return Activity(active, _reachable(starts, graph.forwards))
    operands = [arg for _, call in singular for arg in call.args]
    return Activity(active, _reachable(operands, graph.backwards))


class _Graph:
    """The paths along which derivatives flow."""

    def __init__(self, block: Block, sinks: Iterable[Atom], rules: Rules) -> None:
        self.sinks = set(sinks)
        self.forwards: dict[Atom, list[Atom]] = defaultdict(list)
        self.backwards: dict[Atom, list[Atom]] = defaultdict(list)
        self.calls: list[tuple[tuple[Var, ...], Call]] = []
        for binding in walk(block):
            if isinstance(binding.op, Call):
                self.calls.append((binding.outs, binding.op))
            for source, target in _flows(binding, rules):
                if isinstance(source, Var) and has_derivative(source.type):
                    self.forwards[source].append(target)
                    self.backwards[target].append(source)

    @cached_property
    def _readers(self) -> dict[Atom, list[tuple[Call, tuple[Var, ...]]]]:
        readers = defaultdict(list)
        for outs, call in self.calls:
            for arg in call.args:
                readers[arg].append((call, outs))
        return readers

    def _uses(self, var: Atom) -> Iterator[tuple[Call, Var]]:
        """The calls that read a Float or a copy of it, and give a Float."""
        for call, outs in self._readers[var]:
            if call.prim is Prim.DUP:
                yield from (use for copy in outs for use in self._uses(copy))
            elif len(outs) == 1 and outs[0].type is FLOAT:
                yield call, outs[0]

    def is_pole(self, root: Var) -> bool:
        """Whether, when `root` is 0, each path from it meets a value that is not finite.

        That is so of 1 / sqrt x. If the function's value is finite then, those paths are masked.
        """
        copies = {root}.union(*(outs for c, outs in self._readers[root] if c.prim is Prim.DUP))
        infinite = [y for c, y in self._uses(root) if c.prim is Prim.DIV and c.args[1] in copies]
        if not (stops := set(infinite)):
            return False
        for var in islice(infinite, _SEARCH_LIMIT):  # the list grows meanwhile
            found = [y for c, y in self._uses(var) if c.prim in _STRICT and y not in stops]
            stops.update(found)
            infinite += found
        finite, seen = [root], {root, *stops}
        for each in islice(finite, _SEARCH_LIMIT):
            found = [y for y in self.forwards[each] if isinstance(y, Var) and y not in seen]
            seen.update(found)
            finite += found
        return len(finite) <= _SEARCH_LIMIT and self.sinks.isdisjoint(finite)


def _flows(binding: Binding, rules: Rules) -> Iterator[tuple[Atom | None, Var]]:
    op = binding.op
    if isinstance(op, Call):
        outs = [out for out in binding.outs if has_derivative(out.type)]
        if outs:
            # One node stands for the call, which keeps the graph linear in the program.
            call = Var("call", outs[0].type) if len(outs) > 1 else outs[0]
            for arg, matters in zip(op.args, rules.differentiable(op.function), strict=True):
                if matters:
                    yield arg, call
            yield from ((call, out) for out in outs)
        return
    for block in blocks(op):
        yield from zip(block.results, binding.outs, strict=True)
    if isinstance(op, Loop):
        for slot, result, out in zip(op.slots, op.body.results, binding.outs, strict=True):
            match slot:
                case Carry(param, init):
                    # A carried value is active everywhere or nowhere.
                    yield from ((init, param), (result, param), (param, out), (out, param))
                case Sum(init):
                    yield init, out


def _reachable(starts: Iterable[Atom], edges: Mapping[Atom, list[Atom]]) -> set[Atom]:
    pending = [atom for atom in starts if isinstance(atom, Var) and has_derivative(atom.type)]
    found: set[Atom] = set(pending)
    while pending:
        for target in edges.get(pending.pop(), ()):
            if isinstance(target, Var) and target not in found:
                found.add(target)
                pending.append(target)
    return found
