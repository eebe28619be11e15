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

    def matrix(access: Load | Store, *axes: For | None) -> str:
        first = access.index.substitute({loop.index: loop.start for loop in loops})
        strides = (access.index.stride(loop.index) if loop else ZERO for loop in axes)
        return ", ".join([f"{text(access.buffer)} + ({text(first)})", *map(text, strides)])

    def digit(loop: For) -> str:
        strides = (each.index.stride(loop.index) for each in (c, a, b))
        return _braced(*map(text, (loop.count or ONE, *strides)))

    i, j, k = (axis[0] if len(axis) == 1 else None for axis in product.axes)
    args = [
        _braced(
            _braced(matrix(c, i, j)),
            _braced(matrix(a, i, k), _bool(product.prim is not Prim.MUL)),
            _braced(matrix(b, j, k), _bool(product.prim is Prim.BOTH)),
            *(text(loop.count if loop and loop.count else ONE) for loop in (i, j, k)),
            "-1" if product.is_negated else "1",
            _bool(c.accumulate),
        )
    ]
    if any(len(axis) > 1 for axis in product.axes):
        args += (_braced(str(len(axis)), _braced(*map(digit, axis))) for axis in product.axes)
    return f"ks::multiply(ctx, {', '.join(args)}, {names.site(loops[0].span)});"


def _braced(*fields: str) -> str:
    return f"{{{', '.join(fields)}}}"


def _bool(flag: bool) -> str:
    return str(flag).lower()
