"""Leaves to Python values.

A type leaves two things open: whether nested tensors come as lists or as one ndarray, and whether
what has no derivative comes as None. A `Form` settles both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, TypeAlias

import numpy as np

from ksc.backends.leaves import Leaf, dtype_of, rectangular
from ksc.calling.arrays import is_array, unless_sparse
from ksc.lang.types import (
    FLOAT,
    UNIT,
    Scalar,
    Tensor,
    Tuple,
    Type,
    depth,
    has_derivative,
    leaves,
    row_type,
    scalar_of,
)


class Nesting(Enum):
    LISTS = auto()  # as the type says
    ARRAYS = auto()  # an ndarray wherever the tensor is rectangular
    ONE_ARRAY = auto()  # and with an axis for a tuple too


# The nesting of a whole value, or of each of its members or rows.
Outline: TypeAlias = Nesting | list["Outline"]


@dataclass(frozen=True, slots=True)
class Part:
    tangent: bool = False
    like: Nesting | int = Nesting.LISTS  # or the position of the argument to mirror
    is_sparse: bool = False  # a CSR matrix, which comes as SciPy's


Form: TypeAlias = Part | tuple["Form", ...]


def with_parts(form: Form, change: Callable[[Part], Part]) -> Form:
    if isinstance(form, Part):
        return change(form)
    return tuple(with_parts(member, change) for member in form)


def as_tangent(form: Form) -> Form:
    return with_parts(form, lambda part: replace(part, tangent=True))


def pair_of(form: Form) -> tuple[Form, ...]:
    """The forms of a pair's members. Neither is like an argument that the whole mirrors."""
    if not isinstance(form, Part):
        return form
    return (form if isinstance(form.like, Nesting) else replace(form, like=Nesting.ARRAYS),) * 2


def outline(value: Any, t: Type) -> Outline:
    """How an argument, which fits its type, is nested."""
    if isinstance(t, Tuple) and t.members:
        value = unless_sparse(value, t)
        return [outline(value[i], member) for i, member in enumerate(t.members)]
    if not isinstance(t, Tensor) or isinstance(t.element, Scalar) or value is None:
        return Nesting.LISTS
    if is_array(value) and (value := np.asarray(value)).dtype.kind != "O":
        return Nesting.ARRAYS if value.dtype.names else Nesting.ONE_ARRAY
    row = row_type(t)
    if isinstance(row, Tensor) and isinstance(row.element, Scalar):
        return Nesting.LISTS
    return [outline(item, row) for item in value]


def assemble(
    t: Type, found: Iterator[Leaf], form: Form, outline_of: Callable[[int], Outline], floats: str
) -> Any:
    """The value of type `t` whose leaves come next in `found`."""
    if isinstance(form, Part) and form.is_sparse:
        return csr_array(*(next(found) for _ in leaves(t)))
    if isinstance(form, Part):
        like = form.like if isinstance(form.like, Nesting) else outline_of(form.like)
        return _Assembly(form.tangent, floats).value(t, found, like)
    assert isinstance(t, Tuple)
    members = zip(t.members, form, strict=True)
    return tuple(assemble(member, found, part, outline_of, floats) for member, part in members)


def csr_array(values: Leaf, indices: Leaf, starts: Leaf, columns: Leaf) -> Any:
    from scipy import sparse  # which is slow to import

    return sparse.csr_array((values, indices, starts), shape=(len(starts) - 1, columns))


@dataclass(frozen=True, slots=True)
class _Assembly:
    tangent: bool
    floats: str

    def value(self, t: Type, found: Iterator[Leaf], like: Outline) -> Any:
        if isinstance(t, Tensor):
            return self._tensor(t, [next(found) for _ in leaves(t)], like)
        if isinstance(t, Tuple) and t.members:
            return tuple([self.value(m, found, _inner(like, i)) for i, m in enumerate(t.members)])
        leaf = next(found)
        return leaf if isinstance(t, Scalar) else None if self.tangent else ()

    def _tensor(self, t: Tensor, own: Sequence[Leaf], like: Outline) -> Any:
        if self.tangent and not any(map(has_derivative, leaves(t))):
            return None
        if isinstance(t.element, Scalar):
            return own[0]
        scalar = scalar_of(t)
        if isinstance(scalar, Scalar) and like in (Nesting.ARRAYS, Nesting.ONE_ARRAY):
            flat = rectangular(own[0], depth(t), dtype_of(scalar, self.floats))
            if flat is not None:
                return flat
        row = row_type(t)
        if isinstance(row, Tensor) and isinstance(row.element, Scalar) and like is Nesting.LISTS:
            return list(own[0])
        columns = [
            list(leaf) if isinstance(row_leaf, Tensor) else _scalars(leaf, row_leaf)
            for leaf, row_leaf in zip(own, leaves(row), strict=True)
        ]
        rows = [
            self.value(row, iter(items), _inner(like, i))
            for i, items in enumerate(zip(*columns, strict=True))
        ]
        if like is Nesting.ONE_ARRAY and all(scalar_of(leaf) is FLOAT for leaf in leaves(t)):
            return np.array(rows, self.floats)
        return rows


def _scalars(leaf: Leaf, scalar: Type) -> Any:
    return [None] * len(leaf) if scalar == UNIT else leaf.tolist()


def _inner(like: Outline, index: int) -> Outline:
    return like if isinstance(like, Nesting) else like[index]
