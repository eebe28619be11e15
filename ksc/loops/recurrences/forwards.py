"""Run forwards a loop that walks backwards through its arrays, if its order does not matter.

    for i in 0..n: b[n - 1 - i] += x      =>      for i in 0..n: b[i] += x

The reverse of a loop that updates an array is such a loop, and lanes want rising addresses.
"""

from __future__ import annotations

from ksc.loops.affine import Affine
from ksc.loops.context import Context
from ksc.loops.dependence import Dependences
from ksc.loops.edit import each_loop, substituted
from ksc.loops.ir import For, Load, Statement, Statements, Store, inputs


def run_forwards(body: Statements, context: Context) -> Statements:
    dependences = Dependences(body)

    def change(loop: For) -> list[Statement]:
        places = [each.index for each in loop.inside if isinstance(each, Load | Store)]
        drift = sum(_sign(place.stride(loop.index)) for place in places)
        if drift >= 0 or not isinstance(loop.stop, Affine) or dependences.of(loop).obstacle:
            return [loop]
        mirrored = loop.start + loop.stop - 1 - Affine.of(loop.index)
        turned = substituted(loop, {loop.index: mirrored}, {})
        return [turned if _is_canonical(turned) else loop]

    return each_loop(body, change)


def _sign(stride: Affine) -> int:
    signs = {c > 0 for _, c in stride.terms}
    return (True in signs) - (False in signs)


def _is_canonical(loop: For) -> bool:
    """Its count may hold an outer index, which must not come to multiply another."""
    operands = (operand for each in loop.inside for operand in inputs(each))
    return all(operand.is_canonical() for operand in operands if isinstance(operand, Affine))
