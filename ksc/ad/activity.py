"""Activity: the variables that both depend on a chosen argument and affect a chosen result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from ksc.ad.rules import Rules
from ksc.lang.ir import Atom, Binding, Block, Call, Carry, Loop, Sum, Var, blocks, walk
from ksc.lang.types import has_derivative


def active_variables(
    block: Block, sources: Iterable[Var], sinks: Iterable[Atom], rules: Rules
) -> set[Atom]:
    forwards: dict[Atom, list[Atom]] = defaultdict(list)
    backwards: dict[Atom, list[Atom]] = defaultdict(list)
    for binding in walk(block):
        for source, target in _flows(binding, rules):
            if isinstance(source, Var) and has_derivative(source.type):
                forwards[source].append(target)
                backwards[target].append(source)
    return _reachable(sources, forwards) & _reachable(sinks, backwards)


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
