"""The typing of `$loop`: each surface slot becomes one core slot for each of its leaves."""

from __future__ import annotations

from collections.abc import Sequence

from ksc.front.checker.values import Value
from ksc.front.syntax import CoreLoop, LoopSlot
from ksc.lang.errors import CompileError
from ksc.lang.ir import ZERO, Carry, More, Slot, Stack, Sum, Var
from ksc.lang.limits import MAX_RANK
from ksc.lang.types import (
    BOOL,
    INTEGER,
    STRING,
    Tensor,
    Tuple,
    Type,
    flattened,
    leaves,
    rank_of,
    scalar_of,
    stacked_type,
)


def slot_results(loop: CoreLoop, body: Type) -> Sequence[Type]:
    """What the body gives to each slot, by the arity rule."""
    endless = [slot.kind == "more" for slot in loop.slots]
    if sum(endless) != (loop.rounds is None) or any(endless[1:]):
        raise CompileError("a `$loop` has either a count, or `(more)` as its first slot", loop.span)
    if len(loop.slots) == 1:
        return [body]
    if not (isinstance(body, Tuple) and len(body.members) == len(loop.slots)):
        cause = f"this loop has {len(loop.slots)} slots, but its body gives {body}"
        raise CompileError(cause, loop.body.span)
    return body.members


def core_slots(
    slot: LoopSlot, operands: Sequence[Value], params: Sequence[Var], given: Type
) -> tuple[list[Slot], Type]:
    """The core slots for one that is `given` values by the body, and the type of its result."""
    match slot.kind, operands:
        case "more", _ if given == BOOL:
            return [More()], INTEGER
        case "carry", [init] if given == init.type:
            return list(map(Carry, params, init.atoms)), given
        case "sum", _ if any(scalar_of(leaf) in (BOOL, STRING) for leaf in leaves(given)):
            raise CompileError(f"values of type {given} cannot be added", slot.span)
        case "sum", []:
            return [Sum(ZERO.get(leaf)) for leaf in leaves(given)], given
        case "sum", [init] if _layout(init.type) == _layout(given):
            return [Sum(atom) for atom in init.atoms], init.type
        case "stack", _ if all(extent.type == INTEGER for extent in operands) and (
            not operands or len(operands) == rank_of(given) < MAX_RANK
        ):
            stack = Stack(tuple(extent.atoms[0] for extent in operands))
            stacked: Tensor = stacked_type(given, regular=bool(operands))
            return [stack] * len(leaves(given)), stacked
    held = "".join(f" {operand.type}" for operand in operands)
    cause = f"the body gives {given}, which does not fit the slot ({slot.kind}{held})"
    raise CompileError(cause, slot.span)


def _layout(t: Type) -> list[Type]:
    return [flattened(leaf) for leaf in leaves(t)]
