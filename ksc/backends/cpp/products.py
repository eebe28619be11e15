"""The call of the runtime that runs a `Product`: see `cpp_runtime/product.h`."""

from __future__ import annotations

from ksc.backends.cpp.text import Names
from ksc.lang.prims import Prim
from ksc.loops.affine import ONE, ZERO
from ksc.loops.ir import For, Load, Product, Store


def multiplication(product: Product, names: Names) -> str:
    """c(i, j) += Σ_k a(i, k) b(j, k). An axis that has no loop takes one step."""
    text = names.operand
    a, b, c, loops = product.left, product.right, product.target, product.loops

    def shared(*accesses: Load | Store) -> For | None:
        along = (x for x in loops if all(each.index.mentions((x.index,)) for each in accesses))
        return next(along, None)

    def matrix(access: Load | Store, *axes: For | None) -> str:
        first = access.index.substitute({loop.index: loop.start for loop in loops})
        strides = (access.index.stride(loop.index) if loop else ZERO for loop in axes)
        return ", ".join([f"{text(access.buffer)} + ({text(first)})", *map(text, strides)])

    i, j, k = shared(a, c), shared(b, c), shared(a, b)
    fields = (
        f"{{{matrix(c, i, j)}}}",
        f"{{{matrix(a, i, k)}, {_bool(product.prim is not Prim.MUL)}}}",
        f"{{{matrix(b, j, k)}, {_bool(product.prim is Prim.BOTH)}}}",
        *(text(loop.count if loop and loop.count else ONE) for loop in (i, j, k)),
        "-1" if product.is_negated else "1",
        _bool(c.accumulate),
    )
    return f"ks::multiply(ctx, {{{', '.join(fields)}}}, {names.site(loops[0].span)});"


def _bool(flag: bool) -> str:
    return str(flag).lower()
