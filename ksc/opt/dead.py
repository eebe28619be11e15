"""Dead code elimination: mark what the results and effects need, then sweep."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import TypeAlias

from ksc.lang.ir import Atom, Binding, Block, Call, Carry, Const, If, Loop, Slot, Stack, Sum, blocks
from ksc.opt.facts import Facts

_Item: TypeAlias = Atom | Binding | None


def prune(block: Block, facts: Facts, *, keep_effects: bool = True) -> Block:
    """Drop the bindings, and the single outputs of branches and loops, that nothing needs.

    Whatever loses nothing stays the very same object.
    """
    needs: dict[_Item, Sequence[_Item]] = {}
    roots: list[_Item] = list(block.results)

    def trace(inner: Block, parent: Binding | None) -> None:
        for binding in inner.bindings:
            op = binding.op
            if isinstance(op, Call):
                needs[binding] = (parent, *op.args)
                for out in binding.outs:
                    needs[out] = (binding,)
                traits = facts.traits(op.function)
                if keep_effects and (traits.checks or traits.prints):
                    roots.append(binding)
                continue
            if isinstance(op, If):
                needs[binding] = parent, op.condition
                for out, *arms in zip(
                    binding.outs, op.then.results, op.otherwise.results, strict=True
                ):
                    needs[out] = binding, *arms
            else:
                needs[binding] = parent, op.count or binding.outs[0]
                for out, slot, result in zip(binding.outs, op.slots, op.body.results, strict=True):
                    needs[out] = binding, result, *_operands(slot)
                    if isinstance(slot, Carry):
                        needs[slot.param] = (out,)
            for nested in blocks(op):
                trace(nested, binding)

    trace(block, None)
    live: set[_Item] = set()
    while roots:
        if not isinstance(item := roots.pop(), Const) and item not in live:
            live.add(item)
            roots += needs.get(item, ())
    return _sweep(block, block.results, live)


def _operands(slot: Slot) -> Sequence[Atom | None]:
    if isinstance(slot, Stack):
        return slot.extents
    return (slot.init,) if isinstance(slot, (Carry, Sum)) else ()


def _sweep(block: Block, results: tuple[Atom, ...], live: set[_Item]) -> Block:
    bindings = tuple(
        [
            binding if isinstance(binding.op, Call) else _narrowed(binding, binding.op, live)
            for binding in block.bindings
            if binding in live
        ]
    )
    same = len(results) == len(block.results) and bindings == block.bindings
    return block if same else Block(bindings, results)


def _narrowed(binding: Binding, op: If | Loop, live: set[_Item]) -> Binding:
    wanted = [out in live for out in binding.outs]
    inner = [_sweep(each, tuple(compress(each.results, wanted)), live) for each in blocks(op)]
    if tuple(inner) == blocks(op):
        return binding
    if isinstance(op, If):
        op = If(op.condition, *inner)
    else:
        op = Loop(op.count, op.index, tuple(compress(op.slots, wanted)), inner[0], op.directives)
    return Binding(tuple(compress(binding.outs, wanted)), op, binding.span)
