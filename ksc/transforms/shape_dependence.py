"""The parameters on whose values a shape depends: a backward slice of `[shape f]`.

The optimiser reduces most `[shape f]` to arithmetic on sizes, but a loop such as h = W h remains,
with all its Floats. If they reach no size, index or trip count, zeros give the same shape.
"""

from __future__ import annotations

from ksc.lang.ir import Atom, Body, Call, Carry, If, Loop, More, Stack, walk
from ksc.lang.prims import Prim
from ksc.lang.types import BOG, FLOAT, Tensor

_CHECKED = Prim.AT, Prim.EXTENT, Prim.BOUND, Prim.REQUIRE, Prim.DIV, Prim.MOD


def shape_dependencies(body: Body) -> tuple[int, ...]:
    """The positions of those whose values reach the result, a size, an index or a loop's end."""
    worklist: list[Atom | None] = list(body.block.results)
    depends_on: dict[Atom | None, list[Atom | None]] = {}
    for binding in walk(body.block):
        has_shape = any(isinstance(y.type, Tensor) or y.type is BOG for y in binding.outs)
        match binding.op:
            case Call(Prim.SIZE | Prim.ZERO):  # these read shapes, and no values
                pass
            case Call(_, args) as call if not call.function.is_primitive:
                worklist += args
            case Call(primitive, args):
                depends_on.update((out, list(args)) for out in binding.outs)
                if has_shape or primitive in _CHECKED:
                    worklist += [x for x in args if not _is_data(x)]
            case If(condition, then, otherwise):
                for out, *arms in zip(binding.outs, then.results, otherwise.results, strict=True):
                    depends_on[out] = [condition, *arms]
                if has_shape:
                    worklist.append(condition)
            case Loop(count, _, slots, block):
                worklist.append(count)
                for out, slot, result in zip(binding.outs, slots, block.results, strict=True):
                    if isinstance(slot, More):
                        worklist.append(result)
                    elif isinstance(slot, Stack):
                        depends_on[out] = [result]
                        worklist += slot.extents
                    else:
                        depends_on[out] = [result, slot.init]
                    if isinstance(slot, Carry):
                        depends_on[slot.param] = [out]
    reached = set()
    while worklist:
        if (atom := worklist.pop()) not in reached:
            reached.add(atom)
            worklist += depends_on.get(atom, ())
    return tuple(k for k, param in enumerate(body.params) if param in reached)


def _is_data(operand: Atom) -> bool:
    """As opposed to an index, a size or a condition."""
    return operand.type is FLOAT or isinstance(operand.type, Tensor)
