"""Which arguments can change a shape by their values.

The optimiser reduces most `[shape f]` to arithmetic on sizes, but a loop such as h = W h remains,
with all its Floats. They are harmless if they steer nothing: zeros then give the same shape.
"""

from __future__ import annotations

from ksc.lang.ir import Atom, Body, Call, Carry, If, Loop, More, Stack, walk
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, FLOAT, Tensor

_CHECKED = Prim.AT, Prim.EXTENT, Prim.BOUND, Prim.REQUIRE, Prim.DIV, Prim.MOD


def steering_params(body: Body) -> tuple[int, ...]:
    """The positions of those whose values reach the result, a size, an index or a loop's end."""
    steering: list[Atom | None] = list(body.block.results)
    sources: dict[Atom | None, list[Atom | None]] = {}
    for binding in walk(body.block):
        has_shape = any(isinstance(y.type, Tensor) or y.type is BOG for y in binding.outs)
        match binding.op:
            case Call(Prim.SIZE | Prim.ZERO):  # every size is known, unless something steers it
                pass
            case Call(_, args) as call if not call.function.is_primitive:
                steering += args
            case Call(primitive, args):
                sources.update((out, list(args)) for out in binding.outs)
                if has_shape or primitive in _CHECKED:
                    steering += [x for x in args if not _is_data(x)]
            case If(condition, then, otherwise):
                for out, *arms in zip(binding.outs, then.results, otherwise.results, strict=True):
                    sources[out] = [condition, *arms]
                if has_shape:
                    steering.append(condition)
            case Loop(count, _, slots, block):
                steering.append(count)
                for out, slot, result in zip(binding.outs, slots, block.results, strict=True):
                    if isinstance(slot, More):
                        steering.append(result)
                    elif isinstance(slot, Stack):
                        sources[out] = [result]
                        steering += slot.extents
                    else:
                        sources[out] = [result, slot.init]
                    if isinstance(slot, Carry):
                        sources[slot.param] = [out]
    reached = set()
    while steering:
        if (atom := steering.pop()) not in reached:
            reached.add(atom)
            steering += sources.get(atom, ())
    return tuple(k for k, param in enumerate(body.params) if param in reached)


def _is_data(operand: Atom) -> bool:
    """As opposed to an index, a size or a condition."""
    return operand.type is FLOAT or isinstance(operand.type, Tensor)
