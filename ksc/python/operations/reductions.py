"""`ufunc.reduce`, on which NumPy's sums, products and extremes stand."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ksc.lang.types import FLOAT
from ksc.python.code import builder, integers, tensors
from ksc.python.code.faults import fail, require
from ksc.python.code.tensors import Index, Reader, Shape
from ksc.python.code.terms import Atom, as_int
from ksc.python.dispatch import intrinsic
from ksc.python.operations import elementwise
from ksc.python.operations.creation import as_array, dtype_of
from ksc.python.operations.shapes import axes_of
from ksc.python.values.arrays import Array, formula, kept_order, stored
from ksc.python.values.cells import Value
from ksc.python.values.masks import selection_in, spread
from ksc.python.values.numbers import DType, Scalar, convert, fitted, scalar
from ksc.python.values.objects import known

_EXTREMES: dict[np.ufunc, str] = {np.maximum: "max", np.minimum: "min"}


@intrinsic(np.ufunc.reduce)
def reduce(
    ufunc: np.ufunc,
    array: Value,
    axis: Value = 0,
    dtype: Value = None,
    out: Value = None,
    keepdims: Value = False,
    initial: Value = None,
    where: Value = True,
) -> Value:
    a = as_array(array)
    axes = sorted(axes_of(None if not a.rank and axis in (0, -1) else axis, a.rank))
    if dtype is None and isinstance(out, Array):
        dtype = out.dtype
    result = _result_dtype(ufunc, a.dtype, None if dtype is None else dtype_of(dtype))
    start = _identity(ufunc, result) if initial is None else convert(scalar(initial), result)
    if where is not True:
        if start is None:
            fail(ValueError, f"`{ufunc.__name__}` has no identity, so `where` needs `initial`")
        filling = _identity(ufunc, result)
        a, mask = as_array(a, result), as_array(where)
        if mask.rank > a.rank:
            fail(ValueError, "`where` has more axes than the array")
        a = elementwise.where(
            elementwise.stretched(mask, a.shape),
            a,
            Scalar(start if filling is None else filling, result),
        )
    source = selection_in(a) if axes and not known(keepdims, "`keepdims`") else None
    is_neutral = ufunc is not np.multiply or result.kind != "c"  # (1 + 0j) × ∞ has a NaN
    if source and is_neutral and (nothing := _identity(ufunc, result)) is not None:
        dense = elementwise.reader(spread(a), source.mask.shape, result)
        a = formula(source.mask.shape, result, source.mask.choosing(dense, lambda _: nothing))
        axes = list(range(a.rank))
    kept = [k for k in range(a.rank) if k not in axes]
    read = elementwise.reader(a, a.shape, result)
    along = _reducer(ufunc, result, tuple(a.shape[k] for k in axes), start)

    def element(outer: Index) -> Atom:
        place = dict(zip(kept, outer, strict=True))
        return along(
            lambda inner: read(
                tuple(place[k] if k in place else inner[axes.index(k)] for k in range(a.rank))
            )
        )

    shape = tuple(a.shape[k] for k in kept)
    found = stored(tensors.tabulate(shape, element), shape, result, kept_order(a))
    if known(keepdims, "`keepdims`"):
        wide = tuple(1 if k in axes else n for k, n in enumerate(a.shape))
        found = found.view(wide, lambda index: tuple(index[k] for k in kept), found.order)
    if out is not None:
        return elementwise.store(found, out, ufunc.__name__)
    return found if found.rank else found.item(())


def _result_dtype(ufunc: np.ufunc, source: DType, wanted: DType | None) -> DType:
    try:
        found: DType = ufunc.reduce(np.ones(1, source), dtype=wanted).dtype
    except (TypeError, ValueError) as error:
        fail(TypeError if isinstance(error, TypeError) else ValueError, str(error))
    return found


def _identity(ufunc: np.ufunc, dtype: DType) -> Atom | None:
    return None if ufunc.identity is None else convert(scalar(np.array(ufunc.identity)[()]), dtype)


def _reducer(
    ufunc: np.ufunc, dtype: DType, shape: Shape, start: Atom | None
) -> Callable[[Reader], Atom]:
    """What reduces the elements of one array of this shape."""
    combine = elementwise.kernel_of(
        ufunc, elementwise.loop_dtypes(ufunc, [Scalar(0, dtype)] * 2, dtype)
    )
    if start is None:
        message = f"a reduction of no elements by `{ufunc.__name__}`, which has no identity"
        for n in shape:
            require(integers.less(0, n), ValueError, message)

    def total(read: Reader) -> Atom:
        found = tensors.total(shape, read)
        found = fitted(as_int(found), dtype, wraps=True) if dtype.kind in "iu" else found
        return found if start in (0, None) else combine(start, found)

    def extreme(read: Reader, outer: Index = ()) -> Atom:
        """The prelude's, whose ties share the gradient equally."""
        if len(outer) == len(shape):
            return read(outer)
        row = tensors.tabulate(shape[len(outer) :][:1], lambda i: extreme(read, (*outer, *i)))
        return builder.emit(_EXTREMES[ufunc], FLOAT, row)

    def from_start(read: Reader) -> Atom:
        first = read((0,) * len(shape)) if start is None else start
        return tensors.fold(shape, first, lambda state, index: combine(state, read(index)))

    def from_first(read: Reader) -> Atom:
        rest = (integers.maximum(0, shape[0] - 1),)
        return tensors.fold(rest, read((0,)), lambda state, i: combine(state, read((i[0] + 1,))))

    if ufunc is np.add and dtype.kind != "b":
        return total
    if ufunc in _EXTREMES and dtype.kind == "f" and start is None:
        return extreme
    if start is None and not shape:
        return lambda read: read(())
    if start is not None or ufunc in (*_EXTREMES, np.fmax, np.fmin):
        return from_start
    if len(shape) > 1:
        fail(ValueError, f"`{ufunc.__name__}` can reduce only one axis at a time")
    return from_first
