"""Dead code elimination: mark what the results and effects need, then sweep."""

from __future__ import annotations

from dataclasses import replace

from ksc.lang.ir import Atom, Binding, Block, Call, Carry, If, More, Stack, Sum, Var, blocks
from ksc.opt.facts import Facts


def prune(block: Block, facts: Facts, *, keep_effects: bool = True) -> Block:
    """Drop the bindings, and the single outputs of branches and loops, that nothing needs."""
    needs: dict[object, list[object]] = {}
    roots: list[object] = list(block.results)

    def trace(inner: Block, parent: Binding | None) -> None:
        for binding in inner.bindings:
            needs[binding] = [parent, *_always_needed(binding)]
            for position, out in enumerate(binding.outs):
                needs[out] = [binding, *_needed_for(binding, position)]
            op = binding.op
            if isinstance(op, Call):
                traits = facts.traits(op.function)
                if keep_effects and (traits.checks or traits.prints):
                    roots.append(binding)
                continue
            if not isinstance(op, If):
                for slot, out in zip(op.slots, binding.outs, strict=True):
                    if isinstance(slot, Carry):
                        needs[slot.param] = [out]
            for nested in blocks(op):
                trace(nested, binding)

    trace(block, None)
    live: set[object] = set()
    while roots:
        if (item := roots.pop()) not in live:
            live.add(item)
            roots += needs.get(item, ())
    return _sweep(block, list(range(len(block.results))), live)


def _always_needed(binding: Binding) -> tuple[Atom, ...]:
    match binding.op:
        case Call(_, args):
            return args
        case If(condition):
            return (condition,)
    return (binding.op.count or binding.outs[0],)


def _needed_for(binding: Binding, position: int) -> list[Atom | None]:
    op = binding.op
    if isinstance(op, Call):
        return []
    needed: list[Atom | None] = [inner.results[position] for inner in blocks(op)]
    match None if isinstance(op, If) else op.slots[position]:
        case Carry(_, init) | Sum(init):
            needed.append(init)
        case Stack(extents):
            needed += extents
        case More() | None:
            pass
    return needed


def _sweep(block: Block, kept: list[int], live: set[object]) -> Block:
    bindings = []
    for binding in block.bindings:
        if binding not in live:
            continue
        op = binding.op
        if not isinstance(op, Call):
            wanted = [position for position, out in enumerate(binding.outs) if out in live]
            inner = [_sweep(nested, wanted, live) for nested in blocks(op)]
            if isinstance(op, If):
                op = If(op.condition, *inner)
            else:
                op = replace(op, slots=tuple(op.slots[k] for k in wanted), body=inner[0])
            outs: tuple[Var, ...] = tuple(binding.outs[k] for k in wanted)
            binding = Binding(outs, op, binding.span)
        bindings.append(binding)
    return Block(tuple(bindings), tuple(block.results[k] for k in kept))
