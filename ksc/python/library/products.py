"""Products of arrays. `operations.products` has `matmul` and `dot`, and the contraction."""

import numpy as np

from ksc.python.code.faults import Unsupported
from ksc.python.dispatch import RULES, intrinsic, overload
from ksc.python.library.arguments import (
    axis_of,
    check_shapes,
    conjugated,
    integers,
    into,
    numpy_has,
)
from ksc.python.operations import einsum as summation
from ksc.python.operations.primitives import is_known, known
from ksc.python.operations.products import contract
from ksc.python.operations.shapes import axes_of


@overload(np.einsum)
def einsum(*operands, out=None, dtype=None, optimize=False):
    """Whatever `optimize` says, the operands are contracted two at a time."""
    if isinstance(operands[0], str):
        subscripts, arrays = operands[0], operands[1:]
    else:
        subscripts, arrays = summation.spelt(operands), operands[: len(operands) // 2 * 2 : 2]
    if dtype is not None:
        if not all(np.can_cast(np.asarray(a).dtype, dtype) for a in arrays):
            raise TypeError("an operand cannot safely be cast to `dtype`")
        arrays = tuple(np.asarray(a, dtype) for a in arrays)
    return into(out, summation.einsum(subscripts, arrays))


@intrinsic()
def _paired(a, b, left, right):
    """The contraction of some axes of a with as many of b."""
    first = tuple(range(a.rank))
    second = tuple(left[right.index(k)] if k in right else a.rank + k for k in range(b.rank))
    return contract((a, b), (first, second), tuple(k for k in first + second if k not in left))


def _contracted(a, b, left, right):
    a, b = np.asarray(a), np.asarray(b)
    left, right = axes_of(left, a.ndim), axes_of(right, b.ndim)
    check_shapes(tuple(a.shape[k] for k in left), tuple(b.shape[k] for k in right), "the operands")
    return _paired(a, b, left, right)


@overload(np.tensordot)
def tensordot(a, b, axes=2):
    if isinstance(axes, (tuple, list)):
        left, right = axes
    else:
        left, right = tuple(range(-known(axes, "`axes`"), 0)), tuple(range(known(axes)))
    return np.asarray(_contracted(a, b, integers(left), integers(right)))


@overload(np.inner)
def inner(a, b, /):
    return _contracted(a, b, -1, -1) if np.ndim(a) and np.ndim(b) else np.dot(a, b)


@overload(np.vdot)
def vdot(a, b, /):
    return np.dot(conjugated(np.ravel(a)), np.ravel(b))


@overload(np.outer)
def outer(a, b, out=None):
    return np.multiply(np.ravel(a)[:, None], np.ravel(b), out=out)


@overload(np.kron)
def kron(a, b):
    if not (np.ndim(a) and np.ndim(b)):
        return np.multiply(a, np.asarray(b))
    a, b = np.array(a, ndmin=np.ndim(b)), np.array(b, ndmin=np.ndim(a))
    even, odd = tuple(range(0, 2 * a.ndim, 2)), tuple(range(1, 2 * a.ndim, 2))
    blocks = np.expand_dims(a, odd) * np.expand_dims(b, even)
    return blocks.reshape(tuple(m * n for m, n in zip(a.shape, b.shape, strict=True))).copy()


@overload(np.cross)
def cross(a, b, axisa=-1, axisb=-1, axisc=-1, axis=None):
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(a, axisa, 0), np.moveaxis(b, axisb, 0)
    if len(a) == 2 and len(b) == 2:
        if not (is_known(len(a)) and is_known(len(b))):  # the rank of the result depends on them
            raise Unsupported("ksc's `cross` takes vectors of 3: write a[0] * b[1] - a[1] * b[0]")
        return np.asarray(a[0] * b[1] - a[1] * b[0])
    if len(a) == 2 or len(b) == 2:
        raise Unsupported("ksc's `cross` takes vectors of one length: add the missing zero")
    check_shapes((len(a), len(b)), (3, 3), "the vectors of a cross product")
    parts = [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.stack(parts, axisc) if parts[0].ndim else np.array(parts)


# These are ufuncs, but not of single elements.


def vecdot(x1, x2, /, out=None, *, axis=-1):
    a, b = (np.moveaxis(x, axis_of(axis, np.ndim(x)), -1) for x in (conjugated(x1), x2))
    return into(out, (a[..., None, :] @ b[..., None])[..., 0, 0][()])


def matvec(x1, x2, /, out=None):
    return into(out, np.vecdot(conjugated(np.swapaxes(x1, -1, -2).mT), np.expand_dims(x2, -2)))


def vecmat(x1, x2, /, out=None):
    return into(out, np.vecdot(np.expand_dims(x1, -2), np.swapaxes(x2, -1, -2)))


for _rule in (vecdot, matvec, vecmat):
    RULES.update(dict.fromkeys(numpy_has(_rule.__name__), _rule))
