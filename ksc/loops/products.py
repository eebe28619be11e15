"""The products of derivatives in a vectorised loop, which get special treatment.

Note [Subnormal derivatives]
On Intel's processors a product with a subnormal factor takes a hundred times as long as any other.
The weights of a softmax often underflow, and inner loops multiply each of them many times; one such
lane in thirty made the gradient of a mixture ten times slower. So in the jammed vectors of a nest,
a derivative that an inner loop uses again and again is first flushed to zero if it is subnormal.
The program's own values never are, and the processor's mode is not touched.
"""

from __future__ import annotations

from ksc.loops.affine import Reg
from ksc.loops.ir import For, Let, Load, Operand, Statements, changing, walk


def lets_named(name: str, body: Statements) -> dict[Operand, Let]:
    """The statements of one operation, by their results."""
    lets = (each for each in walk(body) if isinstance(each, Let) and each.name == name)
    return {let.reg: let for let in lets if let.reg}


def reused_derivatives(body: Statements) -> set[Reg]:
    """Each d of `$scale d x` that is the same throughout an inner loop around that product."""
    found: set[Operand] = set()
    for loop in walk(body):
        if isinstance(loop, For):
            products = lets_named("$scale", loop.body).values()
            found |= {let.args[0] for let in products} - changing(loop)
    made = (each.reg for each in walk(body) if isinstance(each, Let | Load))
    return {reg for reg in made if reg and reg in found}
