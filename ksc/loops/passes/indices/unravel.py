"""Make a nest of a loop whose index is taken apart into subscripts.

    for k in 0..n: b[k] = a[k mod m, k div m]
      =>   for q in 0..⌈n / m⌉: for r in 0..min(m, n − mq): b[mq + r] = a[r, q]

Nothing is divided then, and the indices are affine. A constant divisor is cheap, and is left alone.
"""

from __future__ import annotations

from dataclasses import replace

from ksc.lang.prims import Prim
from ksc.lang.types import INTEGER
from ksc.loops import ops
from ksc.loops.affine import ZERO, Affine, Reg
from ksc.loops.context import Context
from ksc.loops.edit import Code, bottom_up, cloned, each_loop, substituted
from ksc.loops.ir import For, If, Let, Load, Statement, Statements, Store, inputs

_SMALL = 12  # statements


def unravel_loops(body: Statements, context: Context) -> Statements:
    def split(loop: For) -> list[Statement]:
        """A divisor that is not positive takes the loop as it was."""
        divisor = _divisor(loop)
        code = Code()
        if not (divisor and (nest := _nest(cloned(loop), divisor, code))):
            return [loop]
        context.remark(loop, "split into rows, so that its index need not be divided")
        test = Code()
        is_positive = test.test(Prim.GT, divisor, ZERO)
        return [*test, If(is_positive, (*code, *split(nest)), (replace(loop, is_boundary=True),))]

    return each_loop(body, split)


def _divisions(loop: For) -> dict[Let, Affine]:
    """Those of its index by a number that it does not change, each with that number."""
    found = {}
    for each in loop.inside:
        match each:
            case Let(Reg(), op, (k, Affine() as m)) if op.prim in (Prim.DIV, Prim.MOD):
                if k == Affine.of(loop.index) and not m.mentions(loop.changing):
                    found[each] = m
    return found


def _divisor(loop: For) -> Affine | None:
    """One that gives a subscript, or whose division is much of a small loop's work."""
    is_plain = not (loop.directives or loop.is_boundary or loop.keeps_heap)
    if not (is_plain and loop.start == ZERO and loop.count):
        return None
    places = [each.index for each in loop.inside if isinstance(each, Load | Store)]
    is_small = loop.is_innermost and len(loop.inside) <= _SMALL
    for let, m in _divisions(loop).items():
        is_subscript = let.reg and any(place.mentions((let.reg,)) for place in places)
        if m.constant is None and (is_subscript or is_small):
            return m
    return None


def _nest(loop: For, m: Affine, before: Code) -> For | None:
    """None if some map would multiply two indices."""
    assert loop.count
    row, column = (Reg(name, INTEGER, is_index=True) for name in ("row", "column"))
    gone = [let for let, divisor in _divisions(loop).items() if divisor == m]
    if m.has_index or not m.is_natural:
        width = Reg("width", INTEGER, is_size=True)
        before.append(Let(width, ops.arithmetic(Prim.MAX), (m, ZERO)))
        m = Affine.of(width)
    maps = {
        let.reg: Affine.of(row if let.op.prim is Prim.DIV else column) for let in gone if let.reg
    }
    maps[loop.index] = Affine.of(row) * m + Affine.of(column)
    kept = bottom_up(loop.body, lambda each: () if each in gone else (each,))
    start = Code()
    length = start.integer(Prim.MIN, m, loop.count - Affine.of(row) * m)
    inner = For(
        column, ZERO, length, tuple(substituted(each, maps, {}) for each in kept), loop.span
    )
    used = (x for each in inner.inside for x in inputs(each) if isinstance(x, Affine))
    if not all(x.is_canonical() for x in used):
        return None
    last = before.integer(Prim.DIV, loop.count - 1, m)
    return For(row, ZERO, last + 1, (*start, inner), loop.span)
