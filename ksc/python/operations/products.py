"""Contractions. The optimiser finds the matrix products among them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import reduce

import numpy as np

from ksc.python.code import tensors
from ksc.python.code.faults import fail, same_size
from ksc.python.code.tensors import Index
from ksc.python.code.terms import Atom, Int, as_int
from ksc.python.dispatch import intrinsic
from ksc.python.operations import elementwise
from ksc.python.operations.creation import as_array
from ksc.python.values.arrays import stored
from ksc.python.values.cells import Value
from ksc.python.values.numbers import BOOLEAN, INT64, Scalar, fitted, is_nonzero
from ksc.python.values.objects import known

_MISMATCH = "the operands of a product do not fit: an axis has the sizes {} and {}"


@intrinsic()
def contract(operands: Sequence[Value], labels: Value, output: Value) -> Value:
    """A sum of products, as in `einsum`. Each operand has a label for each axis.

    Axes with one label must be equally long, but for those whose extent is known to be 1. The
    labels that are not in `output` are summed over.
    """
    arrays = list(map(as_array, operands))
    rows, kept = known(labels, "the labels"), known(output, "the labels")
    assert isinstance(rows, tuple) and isinstance(kept, tuple | str)
    sizes: dict[Hashable, Int] = {}
    for array, row in zip(arrays, rows, strict=True):
        for label, n in zip(row, array.shape, strict=True):
            m = sizes.get(label, 1)
            sizes[label] = n if m == 1 else m if n == 1 else same_size(m, n, _MISMATCH)
    summed = [label for label in sizes if label not in kept]
    result = np.result_type(*(array.dtype for array in arrays))
    dtype = INT64 if result == BOOLEAN else result
    multiply = elementwise.kernel_of(np.multiply, [dtype] * 3)
    for array, row in zip(arrays, rows, strict=True):
        if any(n != 1 and label not in row for label, n in sizes.items()):
            array.force()
    readers = [elementwise.reader(array, array.shape, dtype) for array in arrays]

    def term(outer: Index, inner: Index) -> Atom:
        at = dict(zip([*kept, *summed], (*outer, *inner), strict=True))
        places = [
            tuple(0 if n == 1 else at[label] for label, n in zip(row, array.shape, strict=True))
            for array, row in zip(arrays, rows, strict=True)
        ]
        return reduce(multiply, [read(place) for read, place in zip(readers, places, strict=True)])

    def element(outer: Index) -> Atom:
        total = tensors.total(
            tuple(sizes[label] for label in summed), lambda inner: term(outer, inner)
        )
        if result == BOOLEAN:
            return is_nonzero(Scalar(total, dtype))
        return fitted(as_int(total), dtype, wraps=True) if dtype.kind in "iu" else total

    shape = tuple(sizes[label] for label in kept)
    found = stored(tensors.tabulate(shape, element), shape, result)
    return found if shape else found.item(())


@intrinsic(np.matmul)
def matmul(x1: Value, x2: Value, out: Value = None) -> Value:
    a, b = as_array(x1), as_array(x2)
    if not (a.rank and b.rank):
        fail(ValueError, "matmul: an operand has no axes")
    same_size(a.shape[-1], b.shape[-min(2, b.rank)], _MISMATCH)
    batch = elementwise.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (elementwise.stretched(x, batch + x.shape[-2:]) if x.rank > 2 else x for x in (a, b))
    shared = tuple(range(len(batch)))
    left = (*shared * (a.rank > 2), *"i" * (a.rank > 1), "k")
    right = (*shared * (b.rank > 2), "k", *"j" * (b.rank > 1))
    found = contract((a, b), (left, right), (*shared, *"i" * (a.rank > 1), *"j" * (b.rank > 1)))
    return found if out is None else elementwise.store(elementwise.as_operand(found), out, "matmul")


@intrinsic(np.dot, np.ndarray.dot)
def dot(a: Value, b: Value, out: Value = None) -> Value:
    x, y = as_array(a), as_array(b)
    if x.rank and y.rank:
        inner = max(0, y.rank - 2)
        same_size(x.shape[-1], y.shape[inner], _MISMATCH)
        left = (*range(x.rank - 1), "k")
        right = tuple("k" if axis == inner else x.rank + axis for axis in range(y.rank))
        found = contract(
            (x, y), (left, right), tuple(label for label in left + right if label != "k")
        )
    else:
        found = elementwise.apply(np.multiply, [x, y])
    return found if out is None else elementwise.store(elementwise.as_operand(found), out, "dot")
