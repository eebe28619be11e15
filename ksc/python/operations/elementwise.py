"""Ufuncs: promotion, broadcasting and `out`, around a *kernel* that computes one element.

Note [Broadcasting]
An extent stretches if it is the constant 1, which an argument's is if it is 1 in the call, and that
of `x[:1]` is checked to be. So does a *thin* one, which is at most 1, as that of `x[k : k + 1]` is.
Any two others are checked to be equal, once, so no loop has a test in it. If such a check fails
over a 1, as that of `x[:k] + y` can, the call compiles again with `stretches`, under which every
extent may be 1.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, reduce

import numpy as np

from ksc.python.code import builder, integers
from ksc.python.code.faults import canonical, fail, refuse, require, same_size
from ksc.python.code.logic import either
from ksc.python.code.tensors import Index, Reader, Shape
from ksc.python.code.terms import Atom, Int, as_bool
from ksc.python.control.branches import by_cases
from ksc.python.dispatch import RULES, Named, call, intrinsic, invoke
from ksc.python.operations.creation import as_array, as_shape, dtype_of
from ksc.python.values.arrays import Array, Order, formula, kept_order
from ksc.python.values.cells import Value
from ksc.python.values.masks import common_mask, selected, spread
from ksc.python.values.numbers import (
    BOOLEAN,
    PYTHON_TYPES,
    DType,
    Origin,
    Scalar,
    convert,
    is_number,
    scalar,
)
from ksc.python.values.objects import OneOf, description, is_constant, present, shape_value

Operand = Scalar | Array

COMPARISONS = np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal
_MISMATCH = "operands could not be broadcast together: an axis has the sizes {} and {}"


class Stretch(ValueError):
    """Raised by a check of two extents, of which one may be 1. See Note [Broadcasting]."""


def as_operand(value: Value) -> Operand:
    value = present(value)
    return scalar(value) if is_number(value) else as_array(value)


def shape_of(operand: Operand) -> Shape:
    return operand.shape if isinstance(operand, Array) else ()


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    padded = ((1,) * (rank - len(shape)) + shape for shape in shapes)
    return tuple(reduce(_broadcast, extents) for extents in zip(*padded, strict=True))


def _broadcast(m: Int, n: Int) -> Int:
    if m == 1 or n == 1:
        return n if m == 1 else m
    if not _may_stretch(m, n) and not _may_stretch(n, m):
        if _is_thin(m) == _is_thin(n):
            return same_size(m, n, _MISMATCH, Stretch)
        _require_fit(*((m, n) if _is_thin(m) else (n, m)), Stretch, m, n)
        return n if _is_thin(m) else m
    is_one = integers.equal(m, 1)
    fits = either(integers.equal(m, n), either(is_one, integers.equal(n, 1)))
    require(fits, ValueError, _MISMATCH, m, n)
    return integers.choose(is_one, n, m)


def _is_thin(extent: Int) -> bool:
    return not isinstance(extent, int) and integers.is_natural(1 - extent)


def _require_fit(extent: Int, to: Int, kind: type[ValueError], *shown: Int) -> None:
    fits = either(integers.equal(extent, 1), integers.equal(extent, to))
    require(fits, kind, _MISMATCH, *shown)


def _may_stretch(extent: Int, to: Int) -> bool:
    differs = builder.current().stretches and canonical(extent) != canonical(to)
    return differs and integers.equal(extent, 1) is not False


def stretched(array: Array, shape: Shape) -> Array:
    """A view with this shape, into which the array must broadcast."""
    if array.shape == shape:
        return array
    extra = len(shape) - array.rank
    for n in array.shape[: max(0, -extra)]:
        same_size(n, 1, _MISMATCH)
    steps: list[Int] = []
    for n, target in zip(array.shape[max(0, -extra) :], shape[max(0, extra) :], strict=True):
        if _is_thin(n) and not _is_thin(target) and target != 1:
            _require_fit(n, target, ValueError, n, target)
            steps.append(0)
        elif n == 1 or not _may_stretch(n, target):
            steps.append(int(n != 1))
            same_size(n, n if n == 1 else target, _MISMATCH, Stretch)
        else:
            _require_fit(n, target, ValueError, n, target)
            steps.append(integers.choose(integers.equal(n, 1), 0, 1))
    if extra == 0 and all(step == 1 for step in steps):
        return array
    if extra > 0 or any(
        step != 1 and n != 1 for step, n in zip(steps, shape[max(0, extra) :], strict=True)
    ):
        array.force()

    def locate(index: Index) -> Index:
        return (0,) * -extra + tuple(map(integers.times, index[max(0, extra) :], steps))

    return array.view(shape, locate, min(array.order, Order.ROW_MAJOR))


def reader(operand: Operand, shape: Shape, dtype: DType) -> Reader:
    """Reads an operand as if it had this shape and dtype."""
    if isinstance(operand, Scalar):
        atom = convert(operand, dtype)
        return lambda _: atom
    read, source = stretched(operand, shape).reader(), operand.dtype
    return read if source == dtype else lambda index: convert(Scalar(read(index), source), dtype)


def combined(
    operands: Sequence[Operand],
    dtypes: Sequence[DType],
    result: DType,
    element: Callable[..., Atom],
) -> Array:
    """The formula that applies `element` to the operands, broadcast and converted."""
    shape = broadcast_shapes(*map(shape_of, operands))
    arrays = [x for x in operands if isinstance(x, Array)]

    def over(operands: Sequence[Operand], shape: Shape) -> Reader:
        readers = [reader(x, shape, dtype) for x, dtype in zip(operands, dtypes, strict=True)]
        return lambda index: element(*(read(index) for read in readers))

    if mask := common_mask(arrays):
        dense = [spread(x) if isinstance(x, Array) else x for x in operands]
        forms = over(operands, shape), over(dense, mask.shape)
        return selected(mask, result, *forms, is_computed=True)
    return formula(shape, result, over(operands, shape), kept_order(*arrays))


def promotion_key(operand: Operand) -> DType | type:
    is_weak = isinstance(operand, Scalar) and operand.origin is Origin.PYTHON
    return (
        PYTHON_TYPES[operand.dtype.kind] if is_weak and operand.dtype != BOOLEAN else operand.dtype
    )


@cache
def _loop_dtypes(
    ufunc: np.ufunc, keys: tuple[DType | type, ...], result: DType | None
) -> tuple[DType, ...]:
    if all(isinstance(key, type) for key in keys) and result is None:
        keys = tuple(map(np.dtype, keys))
    signature = (None,) * ufunc.nin + (result,) * ufunc.nout
    found: tuple[DType, ...] = ufunc.resolve_dtypes(
        (*keys, *[None] * ufunc.nout), signature=signature
    )
    return found


def loop_dtypes(
    ufunc: np.ufunc, operands: Sequence[Operand], result: DType | None = None
) -> tuple[DType, ...]:
    """Those in which NumPy computes: of the inputs, and then of the outputs."""
    try:
        found = _loop_dtypes(ufunc, tuple(map(promotion_key, operands)), result)
    except TypeError as error:
        fail(TypeError, str(error))
    if ufunc in COMPARISONS and all(x.dtype.kind in "iu" for x in operands):
        return *(x.dtype for x in operands), BOOLEAN  # whose kernel is exact, as NumPy's is
    return found


def kernel_of(
    ufunc: np.ufunc,
    dtypes: Sequence[DType],
    origin: Origin = Origin.NUMPY,
    on_arrays: bool = False,
) -> Callable[..., Atom]:
    """The function from the atoms of one element of each input to that of the output."""
    rule = RULES.get((ufunc, dtypes[0].kind))
    if on_arrays:
        rule = RULES.get((ufunc, dtypes[0].kind, np.ndarray), rule)
    if rule is None or ufunc.nout != 1:
        cause = f"ksc does not know the ufunc `{ufunc.__name__}` for {dtypes[0]}"
        refuse(cause, "Write it with others, or give it a body with ksc.ext.overload.")

    def element(*atoms: Atom) -> Atom:
        xs = [Scalar(x, t, origin) for x, t in zip(atoms, dtypes, strict=False)]
        result = call(rule, *(xs if rule in RULES else [x.plain() for x in xs]))
        return convert(scalar(present(result)), dtypes[-1])

    return element


def apply(
    ufunc: np.ufunc,
    inputs: Sequence[Value],
    dtype: DType | None = None,
    origin: Origin = Origin.NUMPY,
) -> Operand:
    operands = list(map(as_operand, inputs))
    dtypes = loop_dtypes(ufunc, operands, dtype)
    on_arrays = any(map(shape_of, operands))
    element = kernel_of(ufunc, dtypes, origin, on_arrays)
    if on_arrays:
        result = combined(operands, dtypes[:-1], dtypes[-1], element)
        for total in operands if ufunc is np.add else operands[: ufunc is np.subtract]:
            if isinstance(total, Array):
                result.adds_to(total)
        if not getattr(RULES[ufunc, dtypes[0].kind], "__module__", "").startswith("ksc."):
            result.force()  # a user's kernel may read what is written later
        return result
    atoms = [reader(x, (), t)(()) for x, t in zip(operands, dtypes, strict=False)]
    return Scalar(element(*atoms), dtypes[-1], origin)


def assign(target: Array, value: Value) -> None:
    """target[...] = value"""
    value = present(value)
    source = (
        scalar(value)
        if is_number(value)
        else as_array(value, None if isinstance(value, Array) else target.dtype)
    )
    if isinstance(source, Array):
        fitted = stretched(source, target.shape)
        if source.dtype == target.dtype:
            target.overwrite(fitted)
            return
    is_scalar = isinstance(source, Scalar)
    read = reader(source, target.shape, target.dtype)
    target.overwrite(formula(target.shape, target.dtype, read, is_cheap=is_scalar))


def store(result: Operand, out: Value, name: str) -> Array:
    """What `out=` does."""
    if isinstance(out, tuple) and len(out) == 1:
        [out] = out
    if not isinstance(out, Array):
        fail(TypeError, f"`out` must be an array, not {description(out)}")
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        fail(TypeError, f"cannot cast the output of {name} from {result.dtype} to {out.dtype}")
    if len(shape_of(result)) > out.rank:
        fail(ValueError, f"the output of {name} has more axes than the array that it is put in")
    assign(out, result)
    return out


@invoke.register
def _(ufunc: np.ufunc, args: Sequence[Value], named: Named) -> Value:
    if any(isinstance(arg, OneOf) for arg in args):
        return by_cases(lambda *cases: invoke(ufunc, cases, named), *args)
    inputs, options = args[: ufunc.nin], dict(named)
    out = options.pop("out", args[ufunc.nin] if len(args) > ufunc.nin else None)
    mask, dtype = options.pop("where", True), options.pop("dtype", None)
    if options or not 0 <= len(args) - ufunc.nin <= 1:
        cause = f"ksc cannot make this call of `{ufunc.__name__}`"
        refuse(cause, f"Give it {ufunc.nin} inputs, and at most `out`, `where` and `dtype`.")
    if (
        out is dtype is None
        and mask is True
        and all(is_number(x) and is_constant(x) for x in inputs)
    ):
        try:
            with np.errstate(all="ignore"):
                return ufunc(*inputs)
        except (TypeError, ValueError, OverflowError) as error:
            fail(type(error), str(error))
    result = apply(ufunc, inputs, None if dtype is None else dtype_of(dtype))
    if out is None:
        return result.plain() if isinstance(result, Scalar) else result
    if mask is not True:
        before = as_array(out[0] if isinstance(out, tuple) else out)
        result = where(mask, as_array(result, before.dtype), before)
    return store(result, out, ufunc.__name__)


@intrinsic()
def where(condition: Value, x: Value, y: Value) -> Array:
    """np.where, with all three."""
    operands = [as_operand(value) for value in (condition, x, y)]
    samples = (
        key() if isinstance(key := promotion_key(each), type) else key for each in operands[1:]
    )
    dtype = np.result_type(*samples)
    return combined(
        operands, [BOOLEAN, dtype, dtype], dtype, lambda c, a, b: integers.select(as_bool(c), a, b)
    )


@intrinsic(np.broadcast_to)
def broadcast_to(array: Value, shape: Value) -> Array:
    a, sizes = as_array(array), as_shape(shape)
    if a.rank > len(sizes):
        fail(ValueError, "an array cannot be broadcast to fewer axes")
    wide = stretched(a, sizes)
    return Array(wide.base, sizes, wide.order, wide.locate, wide.whole_axes, is_writeable=False)


@intrinsic(np.broadcast_shapes)
def _(*shapes: Value) -> Value:
    return shape_value(broadcast_shapes((), *map(as_shape, shapes)))
