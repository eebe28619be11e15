"""Which arrays are fresh: made element by element in the block that asks.

Copying or storing a fresh array multiplies the block's work by a constant at most. An alias or a
sparse sum takes constant time to make, so copying one can turn a linear program into a quadratic.
"""

from __future__ import annotations

from collections.abc import Container

from ksc.lang.ir import Atom, Call, Carry, If, Stack, Sum, Var
from ksc.lang.prims import Prim
from ksc.opt.definitions import Definitions
from ksc.opt.updates.versions import updated_states


def is_fresh(code: Definitions, array: Atom, local: Container[Var]) -> bool:
    """Whether the block that defines the variables `local` computes every element of an array."""
    if not isinstance(array, Var) or array not in local:
        return False
    match code.op_of(array):
        case Call(Prim.VEC | Prim.STACK | Prim.CONTRACT):
            return True
        case Call() as call if call.function.shaped_like is not None:
            return True
        case Call(Prim.PLUS, terms):
            return any(is_fresh(code, term, local) for term in terms)
        case Call(Prim.SET | Prim.ADD_AT | Prim.MOVE, (earlier, *_)):
            return is_fresh(code, earlier, local)
        case If(_, then, otherwise):
            k = code.position_of(array)
            return all(is_fresh(code, arm.results[k], arm.defined) for arm in (then, otherwise))
    match code.slot_of(array):
        case (_, Stack(), _):
            return True
        case (loop, Carry(_, init, True), _):  # zeros are made before they are written to
            is_made = code.is_zero(init) and code.position_of(array) in updated_states(loop)
            return is_made or is_fresh(code, init, local)
        case (loop, Sum(init), term):
            starts_fresh = init is not None and is_fresh(code, init, local)
            return starts_fresh or is_fresh(code, term, loop.body.defined)
    return False
