"""The loads and stores of a widened loop.

A buffer that all lanes share is accessed at consecutive, evenly spaced or arbitrary places. One
that each iteration has for itself becomes a buffer of vectors, in which each lane has its own.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile
from typing import TypeVar

from ksc.lang.prims import Prim
from ksc.lang.types import BOOL
from ksc.loops import ops
from ksc.loops.affine import ONE, ZERO, Affine, Reg
from ksc.loops.ir import WIDE, For, Lanes, Let, Load, Store, loaded_type, operand_of
from ksc.loops.vector.values import Masks, Values

Access = TypeVar("Access", Load, Store)


def widen_load(v: Values, load: Load, masks: Masks) -> None:
    for copy, mask in enumerate(masks):
        v.code.append(replace(_widened(v, load, copy, mask), reg=v.of(load.reg)[copy]))


def widen_store(v: Values, store: Store, masks: Masks, *, in_branch: bool) -> None:
    """Outside branches, the masks leave out only lanes whose private elements are never read."""
    if not (v.divergence.varies(store.buffer) or v.divergence.varies(store.index)):
        total = None  # all lanes add to one element
        for copy, mask in enumerate(masks):
            total = v.added(total, store.value, copy, mask)
        assert total and store.accumulate
        value, subscripts = v.across(total, Prim.ADD), _uniform(v, store.subscripts)
        v.code.append(replace(store, value=value, subscripts=subscripts))
        return
    for copy, mask in enumerate(masks):
        widened = _widened(v, store, copy, mask)
        if widened.lanes is None:
            v.code.append(_to_whole_vector(v, widened, copy, mask if in_branch else None))
        else:
            v.code.append(replace(widened, value=v.vector(store.value, copy)))


def _to_whole_vector(v: Values, store: Store, copy: int, mask: Reg | None) -> Store:
    if store.accumulate and store.buffer.type == WIDE:
        return replace(store, value=v.added(None, store.value, copy, mask))
    if not (store.accumulate or mask):
        return replace(store, value=v.vector(store.value, copy))
    previous = Reg("old", loaded_type(store.buffer.type), lanes=True)
    v.code.append(Load(previous, store.buffer, store.index))
    if store.accumulate:
        value = v.added(operand_of(previous), store.value, copy, mask)
    else:
        value = v.select(mask, v.vector(store.value, copy), operand_of(previous))
    return replace(store, value=value, accumulate=False)


def _widened(v: Values, access: Access, copy: int, mask: Reg | None) -> Access:
    """With the place that one of the jammed vectors has."""
    buffer, index, stride = access.buffer, access.index, v.divergence.stride(access.index)
    is_private, lanes = v.divergence.varies(buffer), None
    if stride is not None and not is_private:
        index, lanes = v.first_lane(index, copy), Lanes(stride, mask)
    elif stride != ZERO:
        places = v.vector(index, copy)
        assert isinstance(places, Affine)
        index, lanes = places, Lanes(ZERO, mask)
    if is_private:
        buffer, index = v.of(buffer)[0], index * v.jam + copy
    subscripts = () if is_private else _uniform(v, access.subscripts)
    return replace(access, buffer=buffer, index=index, subscripts=subscripts, lanes=lanes)


def _uniform(v: Values, subscripts: tuple[Affine, ...]) -> tuple[Affine, ...]:
    return tuple(takewhile(lambda each: not v.divergence.varies(each), subscripts))


def store_as_rows(v: Values, loop: For, masks: Masks) -> bool:
    """for k: out[i, k] = private[k]   =>   transpose the vectors, and store whole rows"""
    match loop.body:
        case (Load(x, source, here), Store(target, there, value, False)) if value == operand_of(x):
            stride, count = v.divergence.stride(there), loop.count
        case _:
            return False
    is_copy = here.stride(loop.index) == there.stride(loop.index) == ONE
    is_private = v.divergence.varies(source) and not v.divergence.varies(here)
    is_shared = target not in v.divergence.private and target.type == source.type
    if not (is_copy and is_private and is_shared and stride and count):
        return False
    if target.type in (BOOL, WIDE):
        return False
    here, there = (index.substitute({loop.index: loop.start}) for index in (here, there))
    for copy, mask in enumerate(masks):
        rows = target, v.first_lane(there, copy), stride
        vectors = v.of(source)[0], here * v.jam + copy, Affine.of(v.jam), count
        v.code.append(Let(None, ops.STORE_ROWS, (*rows, *vectors, v.explicit(mask))))
    return True
