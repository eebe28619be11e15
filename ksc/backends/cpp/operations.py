"""C++ for each operation of the loop IR. This and the edefs' associations are all that there is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ksc.backends.cpp.text import Names, cpp_type, scalar_type
from ksc.lang.errors import Span
from ksc.lang.prims import Prim
from ksc.lang.symbols import Symbols
from ksc.lang.types import FLOAT, STRING, Tensor, Type, depth, rank_of, scalar_of
from ksc.loops import ops
from ksc.loops.affine import Affine, cannot_wrap
from ksc.loops.ir import Let, Operand, is_vector, type_of

# `{0}`, `{1}`... are operands, `{all}` is all of them and `{rest}` the variadic ones. `{scalar}`,
# `{depth}`, `{ranks}` and `{inner_rank}` are of the result's type.
_CODE: dict[ops.Op, str] = {
    ops.COPY: "{0}",
    ops.RARELY: "KS_UNLIKELY({0})",
    ops.QUOTIENT: "{0} / {1}",
    ops.REMAINDER: "{0} % {1}",
    ops.ADD_SCALED: "ks::add_scaled({all})",
    ops.OVER_BY: "ks::over_by({all})",
    ops.FLUSH: "ks::flush({0})",
    ops.VIEW: "ks::view<{depth}>({0} + {1}, {rest})",
    ops.VIEW_TO_ADD_TO: "ks::view<{depth}>({0} + {1}, {rest})",
    ops.DATA: "ks::data({0})",
    ops.DATA_TO_ADD_TO: "ks::data({0})",
    ops.DATA_TO_UPDATE: "ks::data({0})",
    ops.OF_ROWS: "ks::of_rows({all})",
    ops.GROW: "ks::grow(ctx, {all}, {site})",
    ops.PREFETCH: "__builtin_prefetch({0} + {1})",
    ops.EXTENT: "{0}.dim[{1}]",
    ops.ROW: "ks::row(ctx, {all})",
    ops.ZEROS: "ks::zeros<{scalar}>(ctx, {site}, {all})",
    ops.ZEROS_LIKE: "ks::zero_like<{scalar}>(ctx, {0}, {site})",
    ops.NEW_ZEROS_LIKE: "ks::writable_zeros<{scalar}, {inner_rank}>(ctx, {0}, {site})",
    ops.FORCE: "ks::force(ctx, {0}, {site})",
    ops.FLATTEN: "ks::flatten(ctx, {0}, {site})",
    ops.WITH_EXTENTS: "ks::with_all_extents<{ranks}>(ctx, {0}, {site})",
    ops.OWNED: "ks::owned<{ranks}>(ctx, {0}, {site})",
    ops.SET_ROW: "ks::set_row({all})",
    ops.PLUS: "ks::plus(ctx, {all}, {site})",
    ops.ONEHOT: "ks::onehot(ctx, {all}, {site})",
    ops.ADD_TO: "ks::add_to(ctx, {all}, {site})",
    ops.BOX: "ks::box(ctx, {all})",
    ops.SPLAT: "ks::splat({0})",
    ops.RAMP: "ks::ramp({0})",
    ops.FIRST_LANES: "ks::first_lanes({0})",
    ops.ANY: "ks::any({all})",
    ops.SHIFT: "ks::shift<{0}>({1}, {2})",
    ops.STORE_ROWS: "ks::store_rows({0} + {1}, {2}, {3} + {4}, {5}, {6}, {7})",
}
# The C++ compiler may fuse what ends in a product into an addition, unless it is rounded first.
_PRODUCTS = None, Prim.MUL, Prim.SCALE, Prim.BOTH, Prim.POW


@dataclass(frozen=True, slots=True)
class _Site:
    """It gets an identifier only if it is printed, since most operations cannot fail."""

    names: Names
    span: Span | None

    def __str__(self) -> str:
        return self.names.site(self.span)


def expression(let: Let, names: Names, symbols: Symbols) -> str:
    result = let.reg.type if let.reg else None
    args, where = list(map(names.operand, let.args)), _Site(names, let.span)
    if not isinstance(op := let.op, ops.ByLane):
        return _code(let, op, let.args, args, where, symbols)
    assert result
    mask, *rest = args
    pairs = zip(let.args[1:], rest, strict=True)
    if isinstance(inner := op.inner, ops.Edef) and inner.is_masked:
        vectors = [arg if is_vector(operand) else f"ks::splat({arg})" for operand, arg in pairs]
        template = str(symbols.associate("$masked", inner.function))
        return template.format(mask, *vectors, site=where)
    scalars = [f"ks::at({arg}, lane)" if is_vector(operand) else arg for operand, arg in pairs]
    code = _code(let, op.inner, let.args[1:], scalars, where, symbols)
    return f"ks::by_lane<{scalar_type(result)}>({mask}, [&](int lane) {{ return {code}; }})"


def _code(
    let: Let,
    op: ops.Op,
    operands: Sequence[Operand],
    args: Sequence[str],
    where: _Site,
    symbols: Symbols,
) -> str:
    result = let.reg.type if let.reg else FLOAT
    match op:
        case ops.Edef(Prim.CONTRACT):
            method = symbols.associate("$method", op.function)
            place, a, b = f"{args[0]} + {', '.join(args[1:4])}", args[4:7], args[7:]
            factors = ", ".join(f"{{{', '.join(factor)}}}" for factor in (a, b))
            return f"ks::contract<{method}>(ctx, {place}, {factors}, {where})"
        case ops.OpenBox(fields=fields):
            return f"ks::open<{', '.join(map(cpp_type, fields))}>(ctx, {args[0]}, {where})"
        case ops.Field(fields=fields, position=position):
            word = sum(map(_words, fields[:position]))
            return _with_extents(f"ks::field({args[0]}, {word}, {args[1]})", result)
        case ops.Across(reduction=reduction):
            return f"ks::{reduction.value}_across({args[0]})"
        case ops.QUOTIENT | ops.REMAINDER if all(map(_is_natural, operands)):
            return f"ks::Integer({_CODE[op].format(f'ks::Address({args[0]})', args[1])})"
    if template := _CODE.get(op):
        ranks = _ranks(result)
        code = template.format(
            *args,
            all=", ".join(args),
            rest=", ".join(args[len(op.operands) :]),
            site=where,
            scalar=scalar_type(scalar_of(result)),
            depth=depth(result),
            ranks=", ".join(map(str, ranks)),
            inner_rank=ranks and ranks[-1],
        )
        is_product = op is ops.OVER_BY
    else:
        function = ops.function_of(op, tuple(map(type_of, operands)), symbols)
        declared = symbols.associate("simd", function) or symbols.associate("cpp", function)
        code = str(declared).format(*args, site=where, ctx="ctx")
        is_product = bool(let.reg) and result is FLOAT and op.prim in _PRODUCTS
    if is_product and not let.fusable:
        return f"ks::rounded({code})"
    return _with_extents(code, result) if op is ops.ROW else code


def _is_natural(operand: Operand) -> bool:
    """Unsigned division by a constant takes fewer instructions."""
    is_scalar = isinstance(operand, Affine) and not is_vector(operand)
    return isinstance(operand, Affine) and is_scalar and cannot_wrap(operand) and operand.is_natural


def _ranks(leaf: Type) -> list[int]:
    """Those of the tensors in a leaf, outermost first."""
    return [leaf.rank, *_ranks(leaf.element)] if isinstance(leaf, Tensor) else []


def _with_extents(code: str, leaf: Type) -> str:
    """For a handle that may lack some of the extents that its type promises."""
    return f"ks::with_extents<{rank_of(leaf)}>({code})" if rank_of(leaf) > 1 else code


def _words(leaf: Type) -> int:
    """The room that a leaf takes in a box: see `box.h`."""
    return depth(leaf) + 2 if depth(leaf) else 2 if leaf is STRING else 1
